-- The functions that the app may call at the source. relay.sql is their other half.

CREATE FUNCTION attendrix_impl.outbox_statements() RETURNS text[]
STABLE RETURN ARRAY(
    -- Our own checks, so that the source accepts no announcement that we would refuse, and id() for
    -- a team's functions.
    SELECT regexp_replace(
        rtrim(replace(pg_get_functiondef(oid), 'attendrix_impl.', 'attendrix_source.'), E'\n'),
        -- PostgreSQL 13 takes a body only as a string.
        '\nRETURN (.*)$', E'\n SET search_path = pg_catalog, pg_temp\nAS $body$SELECT \\1$body$')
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
'CREATE SEQUENCE IF NOT EXISTS attendrix_source.announcements',
$sql$CREATE OR REPLACE FUNCTION attendrix_source.post(call text, arguments jsonb, fault text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF octet_length(arguments::text) > 8 * 1024 * 1024 THEN
        fault := 'the message is too large: the limit is 8 MB';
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
    -- From the clock, so that neither the companion nor a restored source gives it out again.
    WITH made (id) AS MATERIALIZED (
        SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint * 1000
            + nextval('attendrix_source.announcements') % 1000)
    SELECT id FROM made, attendrix_source.post(
        'announce',
        jsonb_build_object(
            'id', id,
            'title', attendrix_source.announced_text('title', coalesce(title, ''), 200),
            'body', attendrix_source.announced_text('body', coalesce(body, ''), 1000),
            'course_id', attendrix_source.audience_part('course_id', course_id),
            'lab_group', attendrix_source.audience_part('lab_group', lab_group),
            'batch_id', attendrix_source.audience_part('batch_id', batch_id),
            'not_before', attendrix_source.announced_time(not_before),
            'urgent', urgent),
        CASE WHEN num_nonnulls(course_id, lab_group, batch_id) = 0
             THEN 'an announcement needs a course_id, a lab_group or a batch_id'
        END)
$$$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix.edit_announcement(
    id bigint, title text DEFAULT NULL, body text DEFAULT NULL, not_before timestamptz DEFAULT NULL
) RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT attendrix_source.post(
        'edit_announcement',
        jsonb_build_object(
            'id', id,
            'title', attendrix_source.announced_text('title', title, 200),
            'body', attendrix_source.announced_text('body', body, 1000),
            'not_before', attendrix_source.announced_time(not_before)),
        CASE WHEN id IS NULL THEN 'id must not be NULL or empty' END)
$$$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix.cancel_announcement(
    id bigint, stop_rest boolean DEFAULT false
) RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT attendrix_source.post(
        'cancel_announcement', jsonb_build_object('id', id, 'stop_rest', stop_rest),
        CASE WHEN id IS NULL THEN 'id must not be NULL or empty' END)
$$$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix.hold_changes()
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT attendrix_source.post('hold_changes', attendrix_source.tallies(), NULL)
$$$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix.release_changes(announce boolean DEFAULT true)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_source.post(
        'release_changes', jsonb_build_object('announce', announce) || attendrix_source.tallies(),
        CASE WHEN announce IS NULL THEN 'announce must not be NULL or empty' END);
    RETURN NULL;
-- This makes it a subtransaction, whose id is later than that of every row written so far.
EXCEPTION WHEN OTHERS THEN
    RAISE;
END $$$sql$
];
COMMENT ON FUNCTION attendrix_impl.outbox_statements IS
    'Makes the outbox at the source, and the functions by which the app appends to it.';

CREATE FUNCTION attendrix_impl.tallies_statement() RETURNS text
STABLE RETURN format(
$sql$CREATE OR REPLACE FUNCTION attendrix_source.tallies() RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = 100 SET jit = off
%s AS $tallies$
DECLARE
    counted record;
    tally jsonb;
    tallies jsonb := '{}';
BEGIN
    FOR counted IN SELECT * FROM jsonb_each_text(%L) LOOP
        BEGIN
            EXECUTE counted.value INTO tally;
            tallies := tallies || jsonb_build_object(counted.key, tally);
        EXCEPTION WHEN OTHERS THEN
            NULL;
        END;
    END LOOP;
    RETURN jsonb_build_object('tallies', tallies);
END $tallies$$sql$,
    translate(replace(attendrix_impl.printing_settings(), 'LOCAL ', ''), ';', ''),
    (SELECT jsonb_object_agg(name, attendrix_impl.summary_query(shape, with_digest => true))
     FROM attendrix_impl.shapes() AS shape WHERE NOT is_slow AND NOT is_stopped));
COMMENT ON FUNCTION attendrix_impl.tallies_statement IS
    'Makes the function by which a hold or a release says how it found the tables.';

CREATE FUNCTION attendrix_impl.source_statements(survey jsonb) RETURNS text[]
STABLE RETURN attendrix_impl.closed(
    attendrix_impl.tallies_statement() || attendrix_impl.outbox_statements()
        || attendrix_impl.lease_table_statement() || attendrix_impl.twin_statements()
        || attendrix_impl.writer_statement(),
    owners => ARRAY(
        SELECT DISTINCT owner FROM attendrix_impl.surveyed(survey) WHERE owner IS NOT NULL));
COMMENT ON FUNCTION attendrix_impl.source_statements IS 'All that follow() runs at the source.';
