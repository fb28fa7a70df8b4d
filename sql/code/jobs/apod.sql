-- NASA's picture of the day: the tick, and storing what src/jobs/apod.rs fetched.

CREATE FUNCTION attendrix_impl.apod_today() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'apod_today_wrapper';
COMMENT ON FUNCTION attendrix_impl.apod_today IS 'The newest day that NASA should have published.';

CREATE FUNCTION attendrix_impl.hasten_apod(wanted jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waiting bigint[] := ARRAY(
        SELECT msg_id FROM attendrix_impl.messages('scheduled_job_queue')
        WHERE body ->> 'job' = 'apod'
    );
    message attendrix_impl.message;
BEGIN
    IF waiting = '{}' THEN
        RETURN false;
    END IF;
    FOR message IN SELECT * FROM attendrix_impl.lock_messages('scheduled_job_queue', waiting) LOOP
        message.body := message.body || wanted;
        IF attendrix_impl.claim_in(message.headers) IS NULL THEN
            message.vt := least(message.vt, clock_timestamp());
        END IF;
        PERFORM attendrix_impl.rewrite_message('scheduled_job_queue', message);
        PERFORM attendrix_impl.wake('scheduled_job_queue');
    END LOOP;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix_impl.hasten_apod IS
    'Makes a fetch that is already queued stand in for the wanted one, and try again now unless it '
    'is running. False if there is none.';

CREATE FUNCTION attendrix.fetch_apod() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted jsonb := jsonb_build_object('job', 'apod', 'day', attendrix_impl.apod_today());
BEGIN
    PERFORM attendrix_impl.note_tick('attendrix_fetch_apod');
    IF NOT attendrix_impl.may_write('store_picture') THEN
        RETURN false;
    END IF;
    IF NOT attendrix_impl.hasten_apod(wanted) THEN
        PERFORM attendrix_impl.enqueue('scheduled_job_queue', wanted);
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix.fetch_apod IS
    'The tick: queues a fetch of the last week''s pictures and any days missed. False if the app '
    'has no apod table, or a companion may not write to it.';

CREATE FUNCTION attendrix_impl.settle_apod(
    msg_id bigint, claim uuid, pictures jsonb, refusals text[], finished boolean
) RETURNS void
-- If the app holds a row, the worker keeps the pictures and stores them on a later turn.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    picture jsonb;
    refusal text;
BEGIN
    IF attendrix_impl.hold_job(msg_id, claim) IS NULL THEN
        RETURN;
    END IF;
    FOR picture IN SELECT jsonb_array_elements(pictures) LOOP
        BEGIN
            PERFORM attendrix_impl.write_to_app(
                'store_picture', picture ->> 'apod_date', picture::text);
        EXCEPTION WHEN data_exception OR integrity_constraint_violation OR raise_exception THEN
            -- One day that the app's table will not take must not cost the others.
            refusals := refusals
                || format('the app''s table refused %s: %s', picture ->> 'apod_date', SQLERRM);
        END;
    END LOOP;
    FOREACH refusal IN ARRAY refusals LOOP
        RAISE WARNING 'attendrix did not store a picture of the day: %', refusal;
    END LOOP;
    IF finished THEN
        PERFORM attendrix_impl.end_job(msg_id, claim);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_apod IS
    'Stores fetched pictures, and ends the fetch unless it waits for today''s. A lost claim '
    'changes nothing.';
