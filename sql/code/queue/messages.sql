-- A message, and what we know about it. Its history and last error are kept in its headers, and so
-- follow it into the archive.

CREATE TYPE attendrix_impl.message AS (
    msg_id bigint,
    read_ct integer,
    enqueued_at timestamptz,
    vt timestamptz,
    body jsonb,
    headers jsonb
);
COMMENT ON TYPE attendrix_impl.message IS
    'A message of a queue or an archive, hidden until vt. Its body is NULL if it is too large.';

CREATE FUNCTION attendrix_impl.readable_body(body jsonb) RETURNS jsonb
IMMUTABLE RETURN CASE
    WHEN body IS NULL THEN 'null'
    WHEN attendrix_impl.fits(body, 8 * 1024 * 1024) THEN body
END;
COMMENT ON FUNCTION attendrix_impl.readable_body IS 'A stored body, or NULL past 8 MB.';

CREATE FUNCTION attendrix_impl.readable_headers(headers jsonb) RETURNS jsonb
IMMUTABLE RETURN CASE WHEN attendrix_impl.fits(headers, 1024 * 1024) THEN headers END;
COMMENT ON FUNCTION attendrix_impl.readable_headers IS 'Stored headers, or NULL past 1 MB.';

CREATE FUNCTION attendrix_impl.with_headers(headers jsonb, notes jsonb) RETURNS jsonb
IMMUTABLE RETURN jsonb_strip_nulls(
    -- With room to spare, since headers that the notes made unreadable would lose the history.
    CASE WHEN attendrix_impl.fits(headers, 1000 * 1024) AND jsonb_typeof(headers) = 'object'
         THEN headers ELSE '{}'
    END || notes
);
COMMENT ON FUNCTION attendrix_impl.with_headers IS
    'A message''s headers with these notes added; a null removes one.';

-- Anyone may send a message with any headers. Those that a worker could not have written count as
-- absent.
CREATE FUNCTION attendrix_impl.history_in(headers jsonb) RETURNS jsonb
IMMUTABLE RETURN CASE
    WHEN jsonb_typeof(headers -> 'attendrix_history') = 'object'
     AND NOT jsonb_path_exists(headers, 'strict $.attendrix_history.**{2}', silent => true)
     AND coalesce(headers #>> '{attendrix_history,attempts}', '0') ~ '^[0-9]{1,6}$'
    THEN headers -> 'attendrix_history'
END;
COMMENT ON FUNCTION attendrix_impl.history_in IS 'The attempts and waits in a message''s headers.';
