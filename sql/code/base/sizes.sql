-- A small jsonb can be gigabytes of text. One that others wrote passes through here before it is
-- cast to text, read with ->> or handed to a worker.

CREATE FUNCTION attendrix_impl.fits(value jsonb, bytes integer) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'fits_wrapper';
COMMENT ON FUNCTION attendrix_impl.fits IS
    'Whether a value stays within this size when it is unpacked, printed or parsed. Quick for any.';

CREATE FUNCTION attendrix_impl.is_usable_id(id text) RETURNS boolean
IMMUTABLE RETURN octet_length(id) <= 200;
COMMENT ON FUNCTION attendrix_impl.is_usable_id IS
    'Whether an id of the app''s is short enough to be part of our keys.';
