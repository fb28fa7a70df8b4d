-- doctor()'s checks of what waits for time to pass, or for a person.

CREATE VIEW attendrix_impl.waiting_figures AS
SELECT door.held_at,
       CASE WHEN door.is_alarming THEN attendrix_impl.accident_ends_at(door)
            ELSE seats.leave_at
       END AS settles_at,
       items.vanished, items.changed, seats.students,
       (SELECT count(*) FROM attendrix_impl.touch WHERE source <> 'attendance') AS touches,
       (SELECT count(*) FROM attendrix_impl.missing_student) AS missing_students
FROM (SELECT) AS one_row
LEFT JOIN attendrix_impl.publishing AS door ON true
CROSS JOIN LATERAL (
    SELECT count(*) FILTER (WHERE state = 'vanished') AS vanished,
           count(*) FILTER (WHERE state = 'changed') AS changed
    FROM attendrix_impl.waiting
    WHERE door.is_alarming AND since <= door.accident_at
) AS items
CROSS JOIN LATERAL (
    SELECT count(*) AS students, max(leaves_at) AS leave_at
    FROM attendrix_impl.seat_waits(door, '{}')
    WHERE why = 'accident'
) AS seats;
COMMENT ON VIEW attendrix_impl.waiting_figures IS
    'How much waits as an accident, and how much is unread or unerased.';

CREATE FUNCTION attendrix_impl.reading_fault(of_kind text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE of_kind
        WHEN 'class' THEN PERFORM count(*) FROM attendrix_impl.cleaned_classes(NULL);
        WHEN 'task' THEN PERFORM count(*) FROM attendrix_impl.cleaned_tasks(NULL);
        ELSE PERFORM count(*) FROM attendrix_impl.cleaned_events(NULL);
    END CASE;
    RETURN NULL;
EXCEPTION WHEN data_exception OR raise_exception OR cardinality_violation THEN
    RETURN SQLERRM;
END $$;
COMMENT ON FUNCTION attendrix_impl.reading_fault IS
    'The error that some value raises in the view of a kind of item, or NULL.';

CREATE FUNCTION attendrix_impl.check_80_changes() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    figures attendrix_impl.waiting_figures := (
        SELECT counted FROM attendrix_impl.waiting_figures AS counted
    );
    review text := 'attendrix.pending_changes lists them. Undo them in the app, or run SELECT '
                   'attendrix.release_changes().';
    is_accident boolean :=
        figures.held_at IS NULL AND figures.vanished + figures.changed + figures.students > 0;
    pending bigint := 0;
BEGIN
    IF attendrix_impl.is_attached() THEN
        RETURN QUERY
        SELECT (attendrix_impl.error('changes',
            format('a value makes attendrix_app.%s fail, so changes to it are not published: %s',
                   listed.part, fault),
            'Correct that value, or make the view cope with it. What waits then leaves.')).*
        FROM unnest(attendrix_impl.item_kinds(), '{classes,tasks,academic_events}'::text[])
                 AS listed (kind, part),
             attendrix_impl.reading_fault(kind) AS fault
        WHERE fault IS NOT NULL;
        IF FOUND THEN
            RETURN;
        END IF;
        IF NOT is_accident THEN
            SELECT coalesce(sum(changes), 0) INTO pending FROM attendrix_impl.waiting_courses();
            -- Listing a whole semester takes too long.
            IF pending <= attendrix_impl.bulk_size() THEN
                -- Whatever keeps the workers from reading them becomes a finding here.
                SELECT count(*) INTO pending FROM attendrix.pending_changes WHERE why <> 'problem';
            END IF;
        END IF;
    END IF;

    IF figures.held_at IS NOT NULL THEN
        RETURN NEXT attendrix_impl.warning('changes',
            format('held since %s, with %s pending',
                   date_trunc('second', figures.held_at), pending),
            review);
    ELSIF is_accident THEN
        RETURN NEXT attendrix_impl.warning('changes',
            format('a change looks like an accident: %s vanished and %s changed items, and the '
                   'seats of %s students, wait %s',
                   figures.vanished, figures.changed, figures.students,
                   coalesce('until ' || date_trunc('second', figures.settles_at), 'for a person')),
            review);
    ELSIF pending > 0 THEN
        RETURN NEXT attendrix_impl.ok('changes', format('%s about to be published', pending));
    ELSE
        RETURN NEXT attendrix_impl.ok('changes', 'none waits');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_80_changes IS
    'Whether changes to the timetable cannot be read, are held, or wait as an accident.';

CREATE FUNCTION attendrix_impl.check_85_students() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing bigint := (SELECT count(*) FROM attendrix_impl.missing_student);
    deleted bigint := (SELECT count(*) FROM attendrix_impl.missing_student WHERE is_deleted);
    lost_switches text := (
        SELECT string_agg(preference, ', ' ORDER BY preference)
        FROM (SELECT preference FROM attendrix.active_notification_types
              UNION SELECT preference FROM attendrix_impl.meal) AS used
        WHERE attendrix_impl.is_lost_switch(preference)
    );
BEGIN
    IF lost_switches IS NOT NULL THEN
        RETURN NEXT attendrix_impl.error('switches',
            format('user_preferences has lost %s, so pushes under it wait', lost_switches),
            'Give the column back its name, or name the new one in attendrix.notification_types. '
            'If the switch is gone for good, run SELECT attendrix.setup().');
    END IF;
    IF missing = 0 OR NOT attendrix_impl.is_attached() THEN
        RETURN;
    ELSIF attendrix_impl.too_many_are_missing(only_deleted => false) THEN
        RETURN NEXT attendrix_impl.error('missing students',
            format('%s students are missing from attendrix_app.students, which is too many to '
                   'believe: they get nothing, and are not erased', missing),
            'Fix the view or the table. If they have really left, run SELECT '
            'attendrix.erase_missing_students().');
        RETURN;
    END IF;
    IF deleted > 0 THEN
        RETURN NEXT attendrix_impl.warning('missing students',
            format('%s deleted from the app, to be erased after %s',
                   deleted, current_setting('attendrix.erasure_delay')),
            'If that was a mistake, fix the table before then.');
    END IF;
    IF missing > deleted THEN
        RETURN NEXT attendrix_impl.warning('missing students',
            format('%s hidden by attendrix_app.students: they get nothing, and are not erased',
                   missing - deleted),
            'Fix the view, or run SELECT attendrix.erase_missing_students() if they have left. If '
            'they were deleted, watch() their table with its id column.');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_85_students IS
    'Whether students, or their switches, have gone from the app.';
