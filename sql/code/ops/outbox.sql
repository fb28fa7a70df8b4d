-- The functions that the app may call at the source. relay.sql is their other half.

CREATE FUNCTION attendrix_impl.outbox_statements() RETURNS text[]
STABLE RETURN ARRAY[
    'CREATE SCHEMA IF NOT EXISTS attendrix',
    'COMMENT ON SCHEMA attendrix IS ''Made by attendrix.follow()''',
    'CREATE SCHEMA IF NOT EXISTS attendrix_source',
    'COMMENT ON SCHEMA attendrix_source IS ''Made by attendrix.follow()'''
] || ARRAY(
    -- Our own checks, so that the source accepts no announcement that we would refuse, and id() for
    -- a team's functions.
    SELECT rtrim(replace(pg_get_functiondef(oid), 'attendrix_impl.', 'attendrix_source.'), E'\n')
    FROM pg_catalog.pg_proc
    WHERE pronamespace::regnamespace::text || '.' || proname = ANY (ARRAY[
        'attendrix.id', 'attendrix_impl.announced_text', 'attendrix_impl.announced_time',
        'attendrix_impl.audience_part', 'attendrix_impl.is_usable_id', 'attendrix_impl.require',
        'attendrix_impl.trimmed'])
    ORDER BY oid
) || ARRAY[
$sql$CREATE TABLE IF NOT EXISTS attendrix_source.outbox (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    made_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    call text NOT NULL,
    arguments jsonb NOT NULL
)$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix_source.post(call text, arguments jsonb, fault text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF octet_length(arguments::text) > 16 * 1024 * 1024 THEN
        fault := 'the message is too large: the limit is 16 MB';
    END IF;
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    END IF;
    INSERT INTO attendrix_source.outbox (call, arguments) VALUES (call, arguments);
END $$$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix.notify(
    user_ids uuid[], notification_type text, vars jsonb, dedup_key text,
    not_before timestamptz DEFAULT NULL
) RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT attendrix_source.post(
        'notify',
        jsonb_build_object('user_ids', user_ids, 'notification_type', notification_type,
                           'vars', vars, 'dedup_key', dedup_key, 'not_before', not_before),
        CASE WHEN user_ids IS NULL OR array_ndims(user_ids) > 1
                 THEN 'user_ids must be a list of ids'
             WHEN array_position(user_ids, NULL) IS NOT NULL THEN 'user_ids must not hold a NULL'
             WHEN notification_type IS NULL THEN 'notification_type must not be NULL'
             WHEN coalesce(dedup_key, '') = '' THEN 'dedup_key must not be NULL or empty'
             WHEN NOT isfinite(not_before) THEN 'not_before must be finite'
        END)
$$$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix.request_calendar_sync(
    user_id uuid, repair boolean DEFAULT false
) RETURNS boolean LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT attendrix_source.post(
        'request_calendar_sync', jsonb_build_object('user_id', user_id, 'repair', repair),
        CASE WHEN user_id IS NULL THEN 'user_id must not be NULL or empty' END);
    SELECT true
$$$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix.announce(
    title text, body text, course_id text DEFAULT NULL, lab_group text DEFAULT NULL,
    batch_id text DEFAULT NULL, not_before timestamptz DEFAULT NULL, urgent boolean DEFAULT false
) RETURNS bigint LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT attendrix_source.post(
        'announce',
        jsonb_build_object(
            'title', attendrix_source.announced_text('title', coalesce(title, ''), 200),
            'body', attendrix_source.announced_text('body', coalesce(body, ''), 1000),
            'course_id', attendrix_source.audience_part('course_id', course_id),
            'lab_group', attendrix_source.audience_part('lab_group', lab_group),
            'batch_id', attendrix_source.audience_part('batch_id', batch_id),
            'not_before', attendrix_source.announced_time(not_before),
            'urgent', urgent),
        CASE WHEN num_nonnulls(course_id, lab_group, batch_id) = 0
             THEN 'an announcement needs a course_id, a lab_group or a batch_id'
        END);
    SELECT NULL::bigint
$$$sql$
];
COMMENT ON FUNCTION attendrix_impl.outbox_statements IS
    'Makes the outbox at the source, and the functions by which the app appends to it.';
