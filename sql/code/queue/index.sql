-- The three queues, and claims on their messages.

\ir messages.sql
\ir pgmq.sql
\ir access.sql
\ir queues.sql
\ir claims.sql
