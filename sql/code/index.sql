-- Functions, views and the types of their arguments. A layer calls only those before it.

\ir base/index.sql
\ir queue/index.sql
\ir source/index.sql
\ir app/index.sql
\ir timetable/index.sql
\ir calendar/index.sql
\ir push/index.sql
\ir scheduled/index.sql
\ir ops/index.sql
\ir pages/index.sql
