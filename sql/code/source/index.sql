-- A companion's side of logical replication: the source, its mirrors and the subscription.

\ir state.sql
\ir survey.sql
\ir refusals.sql
\ir publication.sql
\ir mirrors.sql
\ir subscription.sql
\ir writes.sql
