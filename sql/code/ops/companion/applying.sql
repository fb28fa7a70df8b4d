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
    UPDATE attendrix_impl.source SET is_copying = false;
    -- If the app is detached, setup() does this.
    IF attendrix_impl.is_attached() THEN
        PERFORM attendrix_impl.catch_up_with_app(attendrix_impl.begin_publishing());
    END IF;
    RAISE LOG 'attendrix has copied the source';
END $$;
COMMENT ON FUNCTION attendrix_impl.finish_copy IS
    'Lets work go on. The first copy is published in silence; after an unfollow(), what differs.';

-- Users who are deleted and inserted between two looks seem never to have gone, while their Google
-- rows, which went with them, seem deleted by their own choice.
CREATE FUNCTION attendrix_impl.note_reloaded_users(of_lane text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deleted uuid[] := ARRAY(
        SELECT id FROM attendrix_impl.touches('{integration}')
        WHERE xact = pg_current_xact_id()::text::bigint AND id IS NOT NULL);
    users record;
BEGIN
    IF deleted = '{}' OR NOT attendrix_impl.may_relay() THEN
        RETURN;
    END IF;
    FOR users IN
        SELECT name, arguments[3] AS key_column
        FROM attendrix_impl.followed_table JOIN attendrix.mirrors ON to_regclass(name) = relation
        WHERE arguments[1] = 'presence' AND arguments[3] <> ''
    LOOP
        EXECUTE format($query$
            INSERT INTO attendrix_impl.touch (source, keys)
            SELECT 'presence', array_agg(written.%I::text)
            FROM attendrix_impl.staged, unnest(staged.lines::%2$s[]) AS written
            WHERE staged.lane = $1 AND staged.mirror = %2$L AND staged.slice IS NULL
            HAVING count(*) > 0
        $query$, users.key_column, users.name) USING of_lane;
    END LOOP;
    -- After a bulk change it is not known which users were written.
    PERFORM attendrix_impl.request_scan('presence', deleted)
    WHERE cardinality(deleted)
        > greatest(1, (SELECT count(*) FROM attendrix_app.google_integrations));
END $$;
COMMENT ON FUNCTION attendrix_impl.note_reloaded_users IS
    'Has a deleted Google row put back if its user was written in this pass too, or if most went. '
    'A revoked grant could not be undone.';

CREATE FUNCTION attendrix_impl.apply_pass(id uuid, lane text, pass jsonb) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' SET jit = off AS $$
DECLARE
    was_attached boolean := attendrix_impl.is_attached();
    change record;
    shape attendrix_impl.shape;
    culprit text;
    reshaped text;
    differing text[] := '{}';
    verified text[] := '{}';
    must_repeat boolean := false;
    found_here jsonb;
BEGIN
    PERFORM attendrix_impl.lock_follow(id);
    EXECUTE attendrix_impl.printing_settings();
    BEGIN
        PERFORM attendrix_impl.begin_hold(lane);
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
                "table" text, summary jsonb, may_differ boolean, "check" jsonb, since text)
        LOOP
            shape := attendrix_impl.shape_of(change."table");
            PERFORM attendrix_impl.apply_lines(shape, later, NULL, NULL)
            FROM attendrix_impl.later_lines(lane, shape.name) AS later WHERE later IS NOT NULL;
            UPDATE attendrix_impl.mirror SET since = change.since, signature = shape.signature
            WHERE attendrix_impl.mirror_name(mirror) = shape.name;
            found_here := attendrix_impl.summary_of(
                shape, with_digest => NOT shape.has_xmin OR change."check" IS NOT NULL);
            IF found_here -> 'digest' = change."check" THEN
                verified := verified || shape.name;
            ELSIF found_here -> 'rows' <> change.summary -> 'rows'
                  OR NOT shape.has_xmin AND found_here <> change.summary
            THEN
                differing := differing || shape.name;
                must_repeat := must_repeat OR NOT change.may_differ;
            END IF;
        END LOOP;
        PERFORM attendrix_impl.undo() WHERE must_repeat;
    EXCEPTION
        WHEN triggered_action_exception THEN
            RETURN json_build_object(
                'is_done', false, 'differing', differing, 'verified', verified);
        WHEN lock_not_available OR transaction_rollback OR insufficient_resources THEN
            RAISE;
        WHEN OTHERS THEN
            IF culprit IS NULL THEN
                RAISE;
            END IF;
            RETURN json_build_object('culprit', culprit, 'why', SQLERRM);
    END;
    PERFORM attendrix_impl.note_reloaded_users(lane);
    PERFORM attendrix_impl.finish_copy()
    WHERE attendrix_impl.is_copying()
      AND NOT EXISTS (SELECT FROM attendrix_impl.mirror WHERE NOT is_copied);
    PERFORM attendrix_impl.relay_staged(lane), attendrix_impl.unstage(lane);
    RETURN json_build_object('is_done', true, 'differing', differing, 'verified', verified);
END $$;
COMMENT ON FUNCTION attendrix_impl.apply_pass IS
    'Applies a pass, unless a mirror would then differ from what the last glance found, or a table '
    'does not fit. Says which.';
