-- A companion's side of its source: the link, the looks, the mirrors and the writes.

\ir link.sql
\ir state.sql
\ir survey.sql
\ir shapes.sql
\ir looks.sql
\ir mirrors.sql
\ir staging.sql
\ir refusals.sql
\ir schemas.sql
\ir lease.sql
\ir writes.sql
\ir replication.sql
