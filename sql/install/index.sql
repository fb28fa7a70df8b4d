-- What is made once and holds data. A change here needs its twin in updates/.

\ir schemas.sql
\ir base.sql
\ir queue.sql
\ir source.sql
\ir app.sql
\ir timetable.sql
\ir calendar.sql
\ir push.sql
\ir scheduled.sql
\ir ops.sql
\ir ops/pages.sql
