-- The way to the app's tables, and who is enrolled in what.

\ir ids.sql
\ir reading.sql
\ir enrolment.sql
\ir enrolling.sql
\ir students.sql
\ir switches.sql
\ir touches.sql
\ir preferences.sql
\ir blocker.sql
\ir default_grants.sql
\ir stock_parts.sql
\ir attached_parts.sql
\ir writing_parts.sql
\ir own_views.sql
\ir app_triggers.sql
\ir watching.sql
\ir missing_students.sql
\ir adapter.sql
\ir writing_back.sql
