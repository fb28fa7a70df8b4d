-- The three queues, which are the way in, and jobs.

\ir messages.sql
\ir pgmq.sql
\ir access.sql
\ir queues.sql
\ir retries.sql
\ir jobs.sql
