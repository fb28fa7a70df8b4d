-- Google Calendar and iCalendar feeds. src/calendar/store.rs is the worker's half.

\ir requests.sql
\ir kinds.sql
\ir ledger.sql
\ir status.sql
\ir tokens.sql
\ir revocations.sql
\ir connections.sql
\ir choices.sql
\ir consent.sql
\ir intake.sql
\ir pass_plans.sql
\ir pass_results.sql
\ir feed.sql
\ir cutover.sql
