-- What every layer uses: checks of arguments, sizes, names, times, secrets, ticks and leases.

\ir arguments.sql
\ir sizes.sql
\ir library.sql
\ir time.sql
\ir secrets.sql
\ir ticks.sql
\ir leases.sql
