-- Each student's classes, tasks and events, and their attendance.

\ir attendance.sql
\ir items.sql
