-- From a form of the office to the steps that would carry it out. Nothing is written here.

CREATE TYPE attendrix_impl.class_state AS (
    starts_at timestamptz, ends_at timestamptz, venue text, is_cancelled boolean,
    cancellation_reason text
);
COMMENT ON TYPE attendrix_impl.class_state IS 'All of a class that the office edits.';

CREATE TYPE attendrix_impl.step AS (
    class_id uuid,
    -- Its course and audience. For a new class, those of the class that it copies.
    item attendrix_impl.published,
    -- NULL where the class is not there.
    before attendrix_impl.class_state,
    after attendrix_impl.class_state
);
COMMENT ON TYPE attendrix_impl.step IS 'An edit of one class.';

CREATE FUNCTION attendrix_impl.as_they_stand(ids uuid[]) RETURNS SETOF attendrix_impl.step
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT class.class_id, item, state, state
    FROM attendrix_impl.current_classes(ids) AS item
    JOIN attendrix_app.classes AS class ON class.class_id = item.app_id
       AND class.class_id = ANY (ids)
    CROSS JOIN LATERAL (
        SELECT ROW(class.starts_at, class.ends_at, class.venue, class.is_cancelled IS TRUE,
                   class.cancellation_reason)::attendrix_impl.class_state
    ) AS found (state)
    ORDER BY class.starts_at, class.class_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.as_they_stand IS
    'For each of these classes, a step that changes nothing.';

CREATE FUNCTION attendrix_impl.mark_of(step attendrix_impl.step) RETURNS text
STABLE RETURN md5(concat((step).before::text, attendrix_impl.audience_of((step).item)));
COMMENT ON FUNCTION attendrix_impl.mark_of IS
    'What a form sends back, to show how it found a class.';

CREATE FUNCTION attendrix_impl.weekly_slot(first attendrix_impl.step)
RETURNS SETOF attendrix_impl.step
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM attendrix_impl.as_they_stand(ARRAY(
        SELECT class_id FROM attendrix_app.classes
        WHERE course_id = (first.item).course_id AND is_cancelled IS NOT TRUE
          AND attendrix_impl.group_key(lab_group)
              IS NOT DISTINCT FROM attendrix_impl.group_key((first.item).lab_group)
          AND starts_at >= (first.before).starts_at
          AND to_char(starts_at, 'ID HH24:MI') = to_char((first.before).starts_at, 'ID HH24:MI')));
END $$;
COMMENT ON FUNCTION attendrix_impl.weekly_slot IS
    'A class, and the later ones that are on of its course, group, weekday and time.';

CREATE FUNCTION attendrix_impl.typed_text(form jsonb, field text, most integer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF length(attendrix_impl.typed(form, field)) > most THEN
        PERFORM attendrix_impl.refuse(
            format('The %s may have at most %s characters.', field, most));
    END IF;
    RETURN attendrix_impl.typed(form, field);
END $$;
COMMENT ON FUNCTION attendrix_impl.typed_text IS
    'A field of a form, or a refusal if it would be cut.';

CREATE FUNCTION attendrix_impl.typed_state(form jsonb, was attendrix_impl.class_state)
RETURNS attendrix_impl.class_state
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    day date := attendrix_impl.typed_day(form);
    -- Only a class that ran past midnight is taken to do so again.
    nights integer := CASE WHEN attendrix_impl.typed_time(form, 'end')
        < attendrix_impl.typed_time(form, 'start')
                           THEN coalesce(was.ends_at::date - was.starts_at::date, 0) ELSE 0
                      END;
    state attendrix_impl.class_state := ROW(
        attendrix_impl.typed_instant(day, attendrix_impl.typed_time(form, 'start')),
        attendrix_impl.typed_instant(day + nights, attendrix_impl.typed_time(form, 'end')),
        attendrix_impl.typed_text(form, 'room', 100), false, NULL);
BEGIN
    IF state.ends_at <= state.starts_at THEN
        PERFORM attendrix_impl.refuse('The class must end after it starts.');
    ELSIF state.ends_at <= now() THEN
        PERFORM attendrix_impl.refuse('That time is over. Choose one that is to come.');
    ELSIF state.starts_at > greatest(was.starts_at, now()) + interval '300 days' THEN
        PERFORM attendrix_impl.refuse('That is over 300 days later. Check the year.');
    END IF;
    RETURN state;
END $$;
COMMENT ON FUNCTION attendrix_impl.typed_state IS
    'The day, times and room of a form, or a refusal.';

CREATE FUNCTION attendrix_impl.plan_change(first attendrix_impl.step, action text, form jsonb)
RETURNS SETOF attendrix_impl.step
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was attendrix_impl.class_state := first.before;
    wanted attendrix_impl.class_state;
    step attendrix_impl.step;
    start timestamp;
    length interval;
BEGIN
    IF was.ends_at <= now() THEN
        PERFORM attendrix_impl.refuse('This class is over, so it cannot be changed here.');
    ELSIF action = 'move' THEN
        wanted := attendrix_impl.typed_state(form, was);
    END IF;
    FOR step IN
        SELECT (first).* UNION SELECT * FROM attendrix_impl.weekly_slot(first)
        WHERE form ->> 'scope' = 'weekly'
    LOOP
        IF action = 'cancel' THEN
            step.after := ROW((step.before).starts_at, (step.before).ends_at, (step.before).venue,
                              true, attendrix_impl.typed(form, 'reason'));
        ELSE
            -- By the clock on the wall. What the form leaves as it was stays each week's own.
            start := (step.before).starts_at::timestamp
                + (wanted.starts_at::timestamp - was.starts_at::timestamp);
            length := CASE WHEN wanted.ends_at - wanted.starts_at = was.ends_at - was.starts_at
                           THEN (step.before).ends_at - (step.before).starts_at
                           ELSE wanted.ends_at - wanted.starts_at
                      END;
            step.after := ROW(
                attendrix_impl.typed_instant(start::date, start::time),
                (start + length)::timestamptz,
                CASE WHEN wanted.venue IS NOT DISTINCT FROM nullif(
                    attendrix_impl.trimmed(was.venue), '')
                     THEN (step.before).venue ELSE wanted.venue
                END,
                false, CASE WHEN NOT (step.before).is_cancelled
                            THEN (step.before).cancellation_reason
                       END);
        END IF;
        RETURN NEXT step;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_change IS
    'Moving, restoring or cancelling a class, or its slot.';

CREATE FUNCTION attendrix_impl.plan_addition(form jsonb, id uuid) RETURNS attendrix_impl.step
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The class to copy, and after it "all" if the new one is for every group.
    model text[] := string_to_array(form ->> 'like', ' ');
    item attendrix_impl.published;
    wanted attendrix_impl.class_state;
BEGIN
    SELECT * INTO item FROM attendrix_impl.current_classes(ARRAY[attendrix_impl.as_uuid(model[1])]);
    IF NOT FOUND THEN
        PERFORM attendrix_impl.refuse(
            'Choose again whom the class is for. The timetable has changed.');
    END IF;
    item.lab_group := CASE WHEN model[2] IS NULL THEN item.lab_group END;
    wanted := attendrix_impl.typed_state(form,
                                         ROW(item.starts_at, item.starts_at, NULL, NULL, NULL));
    IF EXISTS (
        SELECT FROM attendrix_app.classes
        WHERE course_id = item.course_id AND starts_at = wanted.starts_at AND NOT is_cancelled
          AND attendrix_impl.group_key(lab_group)
              IS NOT DISTINCT FROM attendrix_impl.group_key(item.lab_group))
    THEN
        PERFORM attendrix_impl.refuse('They have a class of this course at that time already.');
    END IF;
    RETURN ROW(id, item, NULL::attendrix_impl.class_state, wanted)::attendrix_impl.step;
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_addition IS 'Adding one class.';

CREATE FUNCTION attendrix_impl.closed_since(form jsonb) RETURNS timestamptz
STABLE RETURN attendrix_impl.typed_day(form)
    + coalesce(attendrix_impl.typed_time(form, 'start'), '00:00');
COMMENT ON FUNCTION attendrix_impl.closed_since IS 'From when a form closes its day.';

CREATE FUNCTION attendrix_impl.plan_closure(form jsonb) RETURNS SETOF attendrix_impl.step
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    day date := attendrix_impl.typed_day(form);
BEGIN
    IF day IS NULL THEN
        PERFORM attendrix_impl.refuse('Choose the day to close.');
    END IF;
    RETURN QUERY
    SELECT class_id, item, before,
           ROW((before).starts_at, (before).ends_at, (before).venue, true,
               attendrix_impl.typed(form, 'reason'))::attendrix_impl.class_state
    FROM attendrix_impl.as_they_stand(ARRAY(
        SELECT class_id FROM attendrix_app.classes
        WHERE starts_at >= day AND starts_at < day + 1 AND is_cancelled IS NOT TRUE
          AND ends_at > greatest(now(), attendrix_impl.closed_since(form))));
    -- A day with no class is closed all the same, so that none is put on it unawares.
    IF FOUND THEN
        RETURN;
    ELSIF day < current_date THEN
        PERFORM attendrix_impl.refuse('That day is over.');
    ELSIF EXISTS (SELECT FROM attendrix_impl.closures()
                  WHERE since <= attendrix_impl.closed_since(form) AND since::date = day) THEN
        PERFORM attendrix_impl.refuse('That day is closed already.');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_closure IS
    'Cancelling all that is left of a day, or from a time on.';

CREATE FUNCTION attendrix_impl.edited_fields(edit attendrix_impl.class_edit) RETURNS text[]
IMMUTABLE RETURN ARRAY(
    SELECT unnest(fields)
    FROM (VALUES ('{starts_at,ends_at}'::text[]), ('{venue}'),
                 ('{is_cancelled,cancellation_reason}')) AS together (fields)
    WHERE EXISTS (SELECT FROM unnest(fields) AS one
                  WHERE (edit).before -> one IS DISTINCT FROM (edit).after -> one));
COMMENT ON FUNCTION attendrix_impl.edited_fields IS
    'The fields that an edit changed, and those that go with them.';

CREATE FUNCTION attendrix_impl.undoing_steps(undone bigint) RETURNS SETOF attendrix_impl.step
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.undoing_of(undone) IS NOT NULL
       OR (SELECT action = 'undo' FROM attendrix_impl.office_action WHERE id = undone)
    THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT stands.class_id, item, stands.before, CASE WHEN edit.before IS NOT NULL THEN earlier END
    FROM attendrix_impl.as_they_stand(ARRAY(
        SELECT class_id FROM attendrix_impl.class_edit WHERE action_id = undone)) AS stands
    JOIN attendrix_impl.class_edit AS edit
      ON edit.class_id = stands.class_id AND edit.action_id = undone
    CROSS JOIN attendrix_impl.edited_fields(edit) AS fields
    CROSS JOIN jsonb_populate_record(stands.before, (
        SELECT jsonb_object_agg(field, edit.before -> field) FROM unnest(fields) AS field
    )) AS earlier
    WHERE (stands.before).ends_at > now() AND (edit.before IS NULL OR earlier.ends_at > now())
      AND (SELECT bool_and(to_jsonb(stands.before) -> field = edit.after -> field)
           FROM unnest(fields) AS field)
      -- What has called it off since is a matter of its new day.
      AND (earlier.is_cancelled AND edit.before -> 'is_cancelled' = 'false'
           AND earlier.starts_at::date <> (stands.before).starts_at::date) IS NOT TRUE
      -- A later edit may have chosen the very same.
      AND NOT EXISTS (
          SELECT FROM attendrix_impl.class_edit AS later
          JOIN attendrix_impl.office_action AS done ON done.id = later.action_id
          WHERE later.class_id = edit.class_id AND later.action_id > undone
            AND done.action <> 'undo' AND attendrix_impl.undoing_of(done.id) IS NULL
            AND attendrix_impl.edited_fields(later) && fields);
END $$;
COMMENT ON FUNCTION attendrix_impl.undoing_steps IS
    'Putting back what an action changed, in those of its classes that are to come and still so.';

CREATE FUNCTION attendrix_impl.is_closure(action bigint) RETURNS boolean
STABLE RETURN EXISTS (SELECT FROM attendrix_impl.closures() WHERE id = action);
COMMENT ON FUNCTION attendrix_impl.is_closure IS
    'Whether an action keeps a day closed. It can then be undone though no class would change.';

CREATE FUNCTION attendrix_impl.plan_undoing(undone bigint) RETURNS SETOF attendrix_impl.step
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM attendrix_impl.undoing_steps(undone);
    IF NOT FOUND AND NOT attendrix_impl.is_closure(undone) THEN
        PERFORM attendrix_impl.refuse('It cannot be undone: that has been done already, or its '
                                      'classes are over or have changed again.');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_undoing IS 'undoing_steps(), or a refusal.';

CREATE FUNCTION attendrix_impl.planned_steps(
    action text, form jsonb, class attendrix_impl.step, new_id uuid
) RETURNS SETOF attendrix_impl.step
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE action
    WHEN 'add' THEN
        RETURN NEXT attendrix_impl.plan_addition(form, new_id);
    WHEN 'close' THEN
        RETURN QUERY SELECT * FROM attendrix_impl.plan_closure(form);
    WHEN 'undo' THEN
        RETURN QUERY SELECT * FROM attendrix_impl.plan_undoing((form ->> 'id')::bigint);
    ELSE
        RETURN QUERY SELECT * FROM attendrix_impl.plan_change(class, action, form);
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.planned_steps IS 'The steps of any action that edits classes.';
