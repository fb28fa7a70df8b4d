-- Pushes, by any channel. src/push/store.rs is the other half, and src/worker/planner.rs says
-- why batches are joined with "= ANY (ARRAY[...])".

-- What can be sent, and in which words.
\ir channels.sql
\ir types.sql
\ir templates.sql
\ir meals.sql

-- How a push gets its row in the log.
\ir intake.sql
\ir news_owed.sql
\ir reminders.sql
\ir evaluator.sql
\ir audience.sql
\ir announcements.sql
\ir announcement_sending.sql

-- What is looked up when it is due.
\ir timetable_facts.sql
\ir routine_facts.sql
\ir news_input.sql
\ir news_told.sql
\ir candidates.sql

-- Its call by a channel.
\ir addresses.sql
\ir tally.sql
\ir backlog.sql
\ir sending.sql
\ir settling.sql
\ir claims.sql
\ir retries.sql
\ir quiet_hours.sql

-- Questions about it.
\ir preview.sql
\ir news_preview.sql
\ir explain.sql
\ir inbox.sql
