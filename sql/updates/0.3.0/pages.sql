-- The tables of the pages are all new.

\ir ../../install/ops/pages.sql
