-- The way to the app's tables, and who is enrolled in what.

\ir enrolment.sql
\ir students.sql
\ir switches.sql
\ir touches.sql
\ir obstacle.sql
\ir default_grants.sql
\ir stock_parts.sql
\ir attached_parts.sql
\ir writing_parts.sql
\ir app_triggers.sql
\ir adapter.sql
