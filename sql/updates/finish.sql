-- The parts of this version's update that need its own code.

\ir 0.3.0/finish_news.sql
\ir 0.3.0/finish_jobs.sql
\ir 0.3.0/finish_links.sql
\ir 0.3.0/finish_source.sql
