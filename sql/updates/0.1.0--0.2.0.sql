-- What 0.2.0 changes in tables. Functions, views and stock rows follow from code/ and stock/.

\ir 0.2.0/base.sql
\ir 0.2.0/queue.sql
\ir 0.2.0/source.sql
\ir 0.2.0/app.sql
\ir 0.2.0/timetable.sql
\ir 0.2.0/calendar.sql
\ir 0.2.0/push.sql
\ir 0.2.0/jobs.sql
\ir 0.2.0/ops.sql
