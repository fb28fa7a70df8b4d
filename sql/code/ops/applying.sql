-- The end of a pass: what it has staged goes into the mirrors, whose triggers fire as on one
-- server, and the calls of the outbox are made, all in one transaction.

CREATE FUNCTION attendrix_impl.reshape_mirror(shape attendrix_impl.shape) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix.detach()
    WHERE EXISTS (SELECT FROM attendrix_impl.misfit_columns(shape) WHERE is_read);
    PERFORM attendrix_impl.shape_mirror(shape);
END $$;
COMMENT ON FUNCTION attendrix_impl.reshape_mirror IS
    'shape_mirror(), with the adapter out of its way. setup() must follow in the same transaction.';

CREATE FUNCTION attendrix_impl.finish_copy() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.set_copying(false);
    -- If the app is detached, setup() does this.
    IF to_regclass('attendrix_app.students') IS NOT NULL THEN
        PERFORM attendrix_impl.begin_publishing();
        PERFORM attendrix_impl.catch_up_with_app();
    END IF;
    RAISE LOG 'attendrix has copied the source';
END $$;
COMMENT ON FUNCTION attendrix_impl.finish_copy IS
    'Lets work go on. The first copy is published in silence; after an unfollow(), what differs.';

CREATE FUNCTION attendrix_impl.apply_pass(id uuid, lane text, pass jsonb) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' SET jit = off AS $$
DECLARE
    was_attached boolean := to_regclass('attendrix_app.students') IS NOT NULL;
    change record;
    shape attendrix_impl.shape;
    culprit text;
    reshaped text;
    differing text[] := '{}';
    must_repeat boolean := false;
BEGIN
    PERFORM attendrix_impl.lock_follow(id);
    EXECUTE attendrix_impl.printing_settings();
    BEGIN
        FOR change IN
            SELECT * FROM jsonb_to_recordset(pass -> 'tables') AS listed (
                "table" text, comparison integer)
        LOOP
            shape := attendrix_impl.shape_of(change."table");
            culprit := shape.name;
            IF shape.needs_copy AND NOT attendrix_impl.has_shape(shape) THEN
                PERFORM attendrix_impl.reshape_mirror(shape);
                reshaped := shape.name;
            END IF;
            PERFORM attendrix_impl.apply_staged(lane, shape, change.comparison);
            UPDATE attendrix_impl.mirror SET is_copied = true
            WHERE attendrix_impl.mirror_name(mirror) = shape.name AND NOT is_copied;
            IF FOUND THEN
                EXECUTE 'ANALYZE ' || shape.name;
            END IF;
        END LOOP;
        culprit := reshaped;
        -- follow() sets up when it has done the rest.
        PERFORM attendrix.setup() WHERE was_attached AND reshaped IS NOT NULL AND lane <> 'follow';
        culprit := NULL;

        PERFORM attendrix_impl.relay_silence(lane, is_exact => pass -> 'is_exact' = 'true');
        FOR change IN
            SELECT * FROM jsonb_to_recordset(pass -> 'tables') AS listed (
                "table" text, summary jsonb, may_differ boolean)
        LOOP
            shape := attendrix_impl.shape_of(change."table");
            PERFORM attendrix_impl.apply_lines(shape, later, NULL, NULL)
            FROM attendrix_impl.later_lines(lane, shape.name) AS later WHERE later IS NOT NULL;
            IF attendrix_impl.summary_of(shape) <> change.summary THEN
                differing := differing || shape.name;
                must_repeat := must_repeat OR NOT change.may_differ;
            END IF;
        END LOOP;
        PERFORM attendrix_impl.undo() WHERE must_repeat;
    EXCEPTION
        WHEN triggered_action_exception THEN
            RETURN json_build_object('is_done', false, 'differing', differing);
        WHEN lock_not_available OR transaction_rollback OR insufficient_resources THEN
            RAISE;
        WHEN OTHERS THEN
            IF culprit IS NULL THEN
                RAISE;
            END IF;
            RETURN json_build_object('culprit', culprit, 'why', SQLERRM);
    END;
    PERFORM attendrix_impl.finish_copy()
    WHERE attendrix_impl.is_copying()
      AND NOT EXISTS (SELECT FROM attendrix_impl.mirror WHERE NOT is_copied);
    PERFORM attendrix_impl.relay_staged(lane), attendrix_impl.unstage(lane);
    RETURN json_build_object('is_done', true, 'differing', differing);
END $$;
COMMENT ON FUNCTION attendrix_impl.apply_pass IS
    'Applies a pass, unless a mirror would then differ from what the last glance found, or a table '
    'does not fit. Says which.';
