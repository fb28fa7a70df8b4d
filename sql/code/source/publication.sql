-- What we put at the source, and how it is taken away. It is plain SQL, and none of it is on
-- the app's tables.

CREATE FUNCTION attendrix_impl.writer_statement() RETURNS text
IMMUTABLE RETURN
$sql$CREATE OR REPLACE FUNCTION attendrix_source.write(writes jsonb) RETURNS jsonb
-- It holds some of the app's rows, so it waits for no other.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    next record;
    failures jsonb := '[]';
BEGIN
    -- At the commit, one write's fault would fail them all.
    SET CONSTRAINTS ALL IMMEDIATE;
    FOR next IN
        SELECT * FROM jsonb_to_recordset(writes) AS listed (id bigint, part text, arguments text[])
    LOOP
        BEGIN
            EXECUTE format('SELECT attendrix_source.%I(%s)', next.part, (
                SELECT string_agg(quote_nullable(argument), ', ')
                FROM unnest(next.arguments) AS argument));
        EXCEPTION WHEN OTHERS THEN
            failures := failures
                || jsonb_build_object('id', next.id, 'code', SQLSTATE, 'message', SQLERRM);
        END;
    END LOOP;
    RETURN failures;
END $$$sql$;
COMMENT ON FUNCTION attendrix_impl.writer_statement IS
    'Makes the function at the source that makes a batch of writes, and returns those that failed.';

CREATE FUNCTION attendrix_impl.publication_statements(
    plan attendrix_impl.mirror[], slot text, is_there boolean
) RETURNS text[]
STABLE RETURN ARRAY[
    format(
        CASE WHEN is_there THEN 'ALTER PUBLICATION attendrix SET TABLE%s'
             ELSE E'CREATE PUBLICATION attendrix FOR TABLE%s\n'
                  'WITH (publish_via_partition_root = true)'
        END,
        (SELECT string_agg(
             format(E'\n    %I.%I', schema_name, table_name) || CASE WHEN is_whole THEN '' ELSE (
                 SELECT ' (' || string_agg(quote_ident(name), ', ') || ')'
                 FROM unnest(columns) AS name) END,
             ',')
         FROM unnest(plan))),
    -- This is how a companion knows that another has taken its place.
    format('COMMENT ON PUBLICATION attendrix IS %L', slot),
    'REVOKE ALL ON ALL FUNCTIONS IN SCHEMA attendrix, attendrix_source FROM PUBLIC'
];
COMMENT ON FUNCTION attendrix_impl.publication_statements IS
    'Publishes the columns of these mirrors, for the companion that has this slot.';

CREATE FUNCTION attendrix_impl.drop_slots_statement(slot text, with_others boolean) RETURNS text
STABLE RETURN format(
$sql$DO $$
DECLARE
    slot record;
BEGIN
    LOOP
        SELECT slot_name, active_pid INTO slot FROM pg_replication_slots
        WHERE database = current_database() AND slot_name ~ %L;
        EXIT WHEN NOT FOUND;
        BEGIN
            PERFORM pg_terminate_backend(slot.active_pid, 5000);
            PERFORM pg_drop_replication_slot(slot.slot_name);
        EXCEPTION WHEN object_in_use OR undefined_object THEN
            PERFORM pg_sleep(0.1);
        END;
    END LOOP;
END $$$sql$,
    -- A copy that is cut short leaves a slot for each table, named after the subscribing server.
    format('^(%s|pg_[0-9]+_sync_(%s)_%s)$',
           CASE WHEN with_others THEN 'attendrix_[0-9a-f]{32}' ELSE slot END,
           (SELECT string_agg(to_regclass(format('%I.%I', schema_name, table_name))::oid::text, '|')
            FROM attendrix_impl.mirror),
           (pg_control_system()).system_identifier));
COMMENT ON FUNCTION attendrix_impl.drop_slots_statement IS
    'Drops our slots at the source and, if asked, those of the companions that were before us.';

CREATE FUNCTION attendrix_impl.removal_statement(slot text) RETURNS text
STABLE RETURN format(
$sql$DO $$
DECLARE
    routine regprocedure;
BEGIN
    -- Unless another companion has taken over.
    IF EXISTS (SELECT FROM pg_publication
               WHERE pubname = 'attendrix' AND obj_description(oid, 'pg_publication') <> %L) THEN
        RETURN;
    END IF;
    DROP PUBLICATION IF EXISTS attendrix;
    -- Without CASCADE, which would take whatever the app has built on them.
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace IN (to_regnamespace('attendrix'), to_regnamespace('attendrix_source'))
    LOOP
        EXECUTE 'DROP FUNCTION ' || routine::text;
    END LOOP;
    DROP TABLE IF EXISTS attendrix_source.outbox;
    DROP SCHEMA IF EXISTS attendrix, attendrix_source;
END $$$sql$, slot);
COMMENT ON FUNCTION attendrix_impl.removal_statement IS
    'Drops the publication, the outbox and our functions at the source.';
