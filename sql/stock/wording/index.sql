-- The English wording of each stock type: for each tone and variant, a title and then a body.
--
-- Strings on consecutive lines are one string, with nothing put between them, so a space belongs
-- inside the quotes. In one that begins E'...', \n is a line break.

\ir class_reminder.sql
\ir class_cancelled.sql
\ir class_rescheduled.sql
\ir extra_class_added.sql
\ir timetable_changed.sql
\ir academic_event_changed.sql
\ir mess_reminder.sql
\ir task_published.sql
\ir task_changed.sql
\ir task_due_soon.sql
\ir exam_reminder.sql
\ir daily_brief.sql
\ir attendance_alert.sql
\ir weekly_summary.sql
\ir summary_ready.sql
\ir announcements.sql

-- What several types say alike.
\ir phrases.sql
