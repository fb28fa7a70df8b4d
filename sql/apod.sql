-- NASA's picture of the day: the tick, and storing what the job worker fetched.

INSERT INTO attendrix_impl.adapter_part VALUES
('pictures', NULL, 'The days that have a picture of the day.', $view$
    SELECT a.apod_date::date FROM {apod} a$view$),
('store_picture', '(picture jsonb)',
 'Inserts or corrects one day''s picture. It writes only columns that exist, and never blanks one.', $body$
    DECLARE
        -- Filling a row of the table converts to its own types, enums too.
        stored {apod};
        fresh {apod};
        known boolean;
        columns text;
    BEGIN
        SELECT * INTO stored FROM {apod} a WHERE a.apod_date::date = (picture ->> 'apod_date')::date;
        known := FOUND;
        picture := jsonb_strip_nulls(picture) - CASE WHEN known AND picture ->> 'description' = '' THEN 'description' ELSE '' END
                                              - CASE WHEN known AND picture ->> 'media_type' = 'other' THEN 'media_type' ELSE '' END;
        IF known AND to_jsonb(jsonb_populate_record(stored, picture)) = to_jsonb(stored) THEN
            RETURN;
        END IF;
        picture := picture || jsonb_build_object('fetched_at', now());
        fresh := jsonb_populate_record(stored, picture);
        SELECT string_agg(name, ', ') INTO columns
        FROM unnest('{apod_date, title, description, media_type, image_url, hd_image_url, share_url, copyright, fetched_at}'::text[]) name
        WHERE picture ? name AND to_jsonb(fresh) ? name;
        EXECUTE format(CASE WHEN known THEN 'UPDATE %1$s SET (%2$s) = (SELECT %2$s FROM (SELECT ($1).*) fresh) WHERE apod_date = ($1).apod_date'
                            ELSE 'INSERT INTO %1$s (%2$s) SELECT %2$s FROM (SELECT ($1).*) fresh' END, pg_typeof(fresh), columns) USING fresh;
    END$body$);

CREATE FUNCTION attendrix_impl.apod_today() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'apod_today_wrapper';
COMMENT ON FUNCTION attendrix_impl.apod_today IS 'The newest day that NASA should have published.';

CREATE FUNCTION attendrix.fetch_apod() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted jsonb := jsonb_build_object('job', 'apod', 'day', attendrix_impl.apod_today());
BEGIN
    PERFORM attendrix_impl.note_tick('attendrix_fetch_apod');
    -- The adapter's function is empty where the app has no table for it.
    IF (SELECT attendrix_impl.printed_part(p) FROM attendrix_impl.adapter_part p WHERE p.name = 'store_picture') = 'BEGIN END' THEN
        RETURN false;
    END IF;
    IF to_regclass('pgmq.q_scheduled_job_queue') IS NOT NULL THEN
        -- A fetch that is waiting to try again does so now, and stands in for this one.
        UPDATE pgmq.q_scheduled_job_queue
        SET message = message || wanted, vt = CASE WHEN headers ? 'attendrix_claim' THEN vt ELSE least(vt, clock_timestamp()) END
        WHERE message ->> 'job' = 'apod';
        IF FOUND THEN
            PERFORM attendrix_impl.wake('scheduled_job_queue');
            RETURN true;
        END IF;
    END IF;
    PERFORM attendrix_impl.enqueue('scheduled_job_queue', wanted);
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix.fetch_apod IS 'The tick: queues a fetch of the last week''s pictures and any days missed. False if the app has no apod table.';

-- NASA publishes at 00:05 in New York: 04:05 UTC in summer, 05:05 in winter.
INSERT INTO attendrix_impl.tick VALUES ('attendrix_fetch_apod', '15 5 * * *', 'SELECT attendrix.fetch_apod()', '1 day');

CREATE FUNCTION attendrix_impl.settle_apod(ticket jsonb, pictures jsonb, refusals jsonb, finished boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    picture jsonb;
    refusal text;
BEGIN
    IF attendrix_impl.hold_job(ticket) IS NULL THEN
        RETURN;
    END IF;
    FOR picture IN SELECT jsonb_array_elements(pictures) LOOP
        BEGIN
            PERFORM attendrix_app.store_picture(picture);
        EXCEPTION WHEN data_exception OR integrity_constraint_violation OR raise_exception THEN
            -- One day that the app's table will not take must not cost the others.
            refusals := refusals || to_jsonb(format('the app''s table refused %s: %s', picture ->> 'apod_date', SQLERRM));
        END;
    END LOOP;
    FOR refusal IN SELECT jsonb_array_elements_text(refusals) LOOP
        RAISE WARNING 'attendrix did not store a picture of the day: %', refusal;
    END LOOP;
    IF finished THEN
        PERFORM attendrix_impl.end_job(ticket);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_apod IS 'Stores fetched pictures, and ends the fetch unless it waits for today''s. A lost claim changes nothing.';
