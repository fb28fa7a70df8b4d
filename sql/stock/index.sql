-- The rows that come with attendrix. Every update writes them afresh.

\ir api.sql
\ir ticks.sql
\ir app_tables.sql
\ir adapter_views.sql
\ir adapter_reports.sql
\ir adapter_functions.sql
\ir notifications.sql
