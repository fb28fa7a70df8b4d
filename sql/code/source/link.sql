-- The way to speak to the source. Each message is one transaction, and leaves nothing in its
-- session, so any pooler will do.

CREATE FUNCTION attendrix_impl.source_conninfo(source text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'source_conninfo_wrapper';
COMMENT ON FUNCTION attendrix_impl.source_conninfo IS
    'A connection string as keywords and values, if it is safe. Hides the caller''s statement.';

CREATE FUNCTION attendrix_impl.lacks_sslmode(conninfo text) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'lacks_sslmode_wrapper';
COMMENT ON FUNCTION attendrix_impl.lacks_sslmode IS
    'Whether an address names another machine and no sslmode, as 0.2.0 allowed.';

CREATE FUNCTION attendrix_impl.keep_source_password(conninfo text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'keep_source_password_wrapper';
COMMENT ON FUNCTION attendrix_impl.keep_source_password IS
    'Moves a connection string''s password to a file in the data directory, and returns the rest.';

CREATE FUNCTION attendrix_impl.forget_source_password() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'forget_source_password_wrapper';
COMMENT ON FUNCTION attendrix_impl.forget_source_password IS 'Removes that file.';

CREATE FUNCTION attendrix_impl.ask_source(conninfo text, statements text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ask_source_wrapper';
COMMENT ON FUNCTION attendrix_impl.ask_source IS
    'Runs statements at the source as one transaction, and returns the first value that they give.';

CREATE FUNCTION attendrix_impl.printing_settings() RETURNS text
IMMUTABLE RETURN 'SET LOCAL timezone = UTC; SET LOCAL datestyle = ISO; '
    'SET LOCAL intervalstyle = postgres; SET LOCAL extra_float_digits = 3; '
    'SET LOCAL bytea_output = hex; SET LOCAL lc_monetary = "C"';
COMMENT ON FUNCTION attendrix_impl.printing_settings IS
    'Makes a row print alike on both servers, for the rest of the transaction.';

CREATE FUNCTION attendrix_impl.at_source(VARIADIC statements text[]) RETURNS text
IMMUTABLE RETURN 'SET TRANSACTION ISOLATION LEVEL READ COMMITTED; '
    -- A policy that would hide rows raises an error instead.
    || 'SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL row_security = off; '
    'SET LOCAL standard_conforming_strings = on; '
    'SET LOCAL jit = off; SET LOCAL lock_timeout = 2000; SET LOCAL statement_timeout = 10000; '
    -- No timeout ends a statement that is stuck in sending to a companion that has gone.
    || 'SET LOCAL tcp_user_timeout = 5000; ' || array_to_string(statements, '; ');
COMMENT ON FUNCTION attendrix_impl.at_source IS
    'Statements for the source, under settings that its role cannot change. NULLs are left out.';

-- At READ COMMITTED a statement takes its snapshot once it has its locks, so it never sees a
-- rewritten table as empty. LOCK would need rights on whole tables, and takes no materialized view.
CREATE FUNCTION attendrix_impl.as_look(query text, is_by_index boolean DEFAULT false) RETURNS text
IMMUTABLE RETURN attendrix_impl.at_source(
    'SET TRANSACTION READ ONLY; SET LOCAL lock_timeout = 1',
    'SET LOCAL max_parallel_workers_per_gather = 0',
    CASE WHEN is_by_index THEN 'SET LOCAL enable_sort = off; SET LOCAL statement_timeout = 1000'
    END,
    attendrix_impl.printing_settings(),
    query,
    'SELECT ''cost'' a, '
    'round(1e6 * date_part(''epoch'', clock_timestamp() - statement_timestamp())) b');
COMMENT ON FUNCTION attendrix_impl.as_look IS
    'A query as a look, which queues for no lock, and ends with the microseconds that it took. '
    'Each row is a tag and a value.';
