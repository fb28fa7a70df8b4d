-- What every layer uses: checks of arguments, names, times, secrets, ticks and leases.

\ir arguments.sql
\ir library.sql
\ir time.sql
\ir secrets.sql
\ir ticks.sql
\ir leases.sql
