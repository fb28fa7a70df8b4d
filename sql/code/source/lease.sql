-- The lease: a row at the source that names the one companion that may send.

CREATE FUNCTION attendrix_impl.lease_table_statement() RETURNS text
-- Unlogged, so that its renewals reach no standby, archive or publication of the app's.
IMMUTABLE RETURN $sql$CREATE UNLOGGED TABLE IF NOT EXISTS attendrix_source.lease (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    place text NOT NULL,
    started_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
)$sql$;
COMMENT ON FUNCTION attendrix_impl.lease_table_statement IS 'Makes its table at the source.';

-- A server that has restarted need not wait for its own lease. Of two copies of one machine, the
-- one that started later has it.
CREATE FUNCTION attendrix_impl.lease_query(lifetime interval) RETURNS text
STABLE RETURN attendrix_impl.at_source('SET LOCAL synchronous_commit = off', format($query$
    WITH taken AS (
        INSERT INTO attendrix_source.lease VALUES (true, %L, %L, now() + %s * interval '1 second')
        ON CONFLICT (only_row) DO UPDATE
        SET (place, started_at, expires_at)
            = (excluded.place, excluded.started_at, excluded.expires_at)
        WHERE lease.expires_at <= now()
           OR lease.place = excluded.place AND lease.started_at <= excluded.started_at
        RETURNING pg_current_xact_id() AS id)
    SELECT json_build_object(
        'transaction', (SELECT id::text::int8 FROM taken),
        'holder', (SELECT ARRAY[place, expires_at::text] FROM attendrix_source.lease
                   WHERE NOT EXISTS (TABLE taken))) a
$query$, attendrix_impl.place(), to_json(pg_postmaster_start_time()) #>> '{}',
    extract(epoch FROM lifetime)));
COMMENT ON FUNCTION attendrix_impl.lease_query IS
    'Takes or renews the lease or, with no lifetime, gives it up. Otherwise says who has it.';

CREATE FUNCTION attendrix_impl.holder_query() RETURNS text
STABLE RETURN attendrix_impl.at_source(format(
    'SELECT split_part(place, '' '', 1) FROM attendrix_source.lease '
    'WHERE expires_at > now() AND place <> %L', attendrix_impl.place()));
COMMENT ON FUNCTION attendrix_impl.holder_query IS 'Asks which other companion has the lease.';

CREATE FUNCTION attendrix_impl.note_lease(id uuid, holder text, is_renewing boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.lock_follow(id);
    UPDATE attendrix_impl.source
    SET lease_holder = split_part(holder, ' ', 1),
        is_disowned = is_renewing,
        -- What a copy knew of the source is not to be sent on.
        news_at = CASE WHEN place = attendrix_impl.place() THEN news_at END,
        place = CASE WHEN holder IS NULL THEN attendrix_impl.place() END,
        heard_at = clock_timestamp(),
        trouble = NULL;
    IF is_renewing THEN
        RAISE WARNING 'attendrix stops: the companion at % has the source',
            split_part(holder, ' ', 1);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_lease IS
    'Records that this server may send, or who may. A holder that renews is alive, and is not '
    'waited for: by the time that it ends, this companion will not know what has been sent.';
