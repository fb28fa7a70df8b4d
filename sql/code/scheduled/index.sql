-- Summaries, reports, e-mail and the picture of the day.

\ir periods.sql
\ir semesters.sql
\ir organisations.sql
\ir summary_schedule.sql
\ir summary_runs.sql
\ir intake.sql
\ir summary_events.sql
\ir summary_queueing.sql
\ir summary_tick.sql
\ir summary_generator.sql
\ir summary_work.sql
\ir summary_attendance.sql
\ir summary_sheets.sql
\ir report_contents.sql
\ir report_links.sql
\ir email_choices.sql
\ir report_delivery.sql
\ir email_work.sql
\ir news_email.sql
\ir apod.sql
