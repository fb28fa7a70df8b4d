-- What 0.3.0 changes in tables. Functions, views and stock rows follow from code/ and stock/.

\ir 0.3.0/queue.sql
\ir 0.3.0/source.sql
\ir 0.3.0/app.sql
\ir 0.3.0/timetable.sql
\ir 0.3.0/push.sql
\ir 0.3.0/calendar.sql
\ir 0.3.0/ops.sql
\ir 0.3.0/scheduled.sql
\ir 0.3.0/pages.sql
