-- NASA's picture of the day: the tick, and storing what src/scheduled/apod.rs fetched.

CREATE FUNCTION attendrix_impl.apod_today() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'apod_today_wrapper';
COMMENT ON FUNCTION attendrix_impl.apod_today IS 'The newest day that NASA should have published.';

CREATE FUNCTION attendrix.fetch_apod() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.note_tick('attendrix_fetch_apod');
    IF NOT attendrix_impl.may_write('store_picture') THEN
        RETURN false;
    END IF;
    PERFORM attendrix_impl.queue_scheduled_job(
        jsonb_build_object('job', 'apod', 'day', attendrix_impl.apod_today()));
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix.fetch_apod IS
    'The tick: queues a fetch of the last week''s pictures and any days missed. False if the app '
    'has no apod table, or a companion may not write to it.';

CREATE FUNCTION attendrix_impl.store_pictures(pictures jsonb, refusals text[]) RETURNS void
-- If the app holds a row, the worker keeps the pictures and stores them on a later turn.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    picture jsonb;
    refusal text;
BEGIN
    FOR picture IN SELECT jsonb_array_elements(pictures) LOOP
        BEGIN
            PERFORM attendrix_impl.write_to_app(
                'store_picture', picture ->> 'apod_date', picture::text);
        EXCEPTION WHEN data_exception OR integrity_constraint_violation OR raise_exception THEN
            -- One day that the app's table will not take must not cost the others. It is retried
            -- by itself.
            PERFORM attendrix_impl.add_job('store_picture', picture ->> 'apod_date',
                jsonb_build_object('arguments', ARRAY[picture::text]));
            refusals := refusals
                || format('the app''s table refused %s: %s', picture ->> 'apod_date', SQLERRM);
        END;
    END LOOP;
    FOREACH refusal IN ARRAY refusals LOOP
        RAISE WARNING 'attendrix did not store a picture of the day: %', refusal;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.store_pictures IS 'Writes fetched pictures to the app.';
