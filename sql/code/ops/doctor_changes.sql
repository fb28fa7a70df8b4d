-- doctor()'s look at what waits for time to pass, or for a person.

CREATE VIEW attendrix_impl.waiting_figures AS
SELECT state.held_at,
       attendrix_impl.settles_at(state.unsettled_at) AS settles_at,
       (SELECT count(*) FROM attendrix_impl.waiting WHERE state = 'vanished') AS vanished,
       (SELECT count(*) FROM attendrix_impl.waiting WHERE state = 'changed') AS changed,
       (SELECT count(*) FROM attendrix_impl.touch) AS touches,
       (SELECT count(*) FROM attendrix_impl.missing_student) AS missing_students
FROM (SELECT) AS one_row
LEFT JOIN attendrix_impl.publishing AS state ON true;
COMMENT ON VIEW attendrix_impl.waiting_figures IS 'How much is unpublished or unerased, and why.';

CREATE FUNCTION attendrix_impl.examine_changes() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    figures attendrix_impl.waiting_figures := (
        SELECT counted FROM attendrix_impl.waiting_figures AS counted
    );
    review text := 'attendrix.pending_changes lists them. Undo them in the app, or run SELECT '
                   'attendrix.release_changes().';
BEGIN
    IF figures.held_at IS NOT NULL THEN
        RETURN NEXT attendrix_impl.doubtful('changes',
            format('held since %s, with %s pending', date_trunc('second', figures.held_at),
                   (SELECT count(*) FROM attendrix.pending_changes)),
            review);
    ELSIF figures.vanished + figures.changed > 0 THEN
        RETURN NEXT attendrix_impl.doubtful('changes',
            format('a bulk change looks like an accident: %s vanished and %s changed items wait %s',
                   figures.vanished, figures.changed,
                   coalesce('until ' || date_trunc('second', figures.settles_at), 'for a person')),
            review);
    ELSIF figures.touches > 0 AND to_regclass('attendrix_app.students') IS NOT NULL THEN
        -- Whatever keeps the workers from reading them becomes a finding here.
        RETURN NEXT attendrix_impl.fine('changes',
            format('%s about to be published', (SELECT count(*) FROM attendrix.pending_changes)));
    ELSE
        RETURN NEXT attendrix_impl.fine('changes', 'none waits');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_changes IS
    'Whether changes to the timetable are held, or wait as an accident.';

CREATE FUNCTION attendrix_impl.examine_students() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing bigint := (SELECT count(*) FROM attendrix_impl.missing_student);
    lost_switches text := (
        SELECT string_agg(preference, ', ' ORDER BY preference)
        FROM (SELECT preference FROM attendrix.active_notification_types
              UNION SELECT preference FROM attendrix_impl.meal) AS used
        WHERE attendrix_impl.is_lost_switch(preference)
    );
BEGIN
    IF lost_switches IS NOT NULL THEN
        RETURN NEXT attendrix_impl.broken('switches',
            format('user_preferences has lost %s, so pushes under it wait', lost_switches),
            'Give the column back its name, or name the new one in attendrix.notification_types. '
            'If the switch is gone for good, run SELECT attendrix.setup().');
    END IF;
    IF missing = 0 OR to_regclass('attendrix_app.students') IS NULL THEN
        RETURN;
    ELSIF attendrix_impl.too_many_are_missing() THEN
        RETURN NEXT attendrix_impl.broken('missing students',
            format('%s students are missing from attendrix_app.students, which is too many to '
                   'believe: they get nothing, and nobody is erased', missing),
            'Mend the view or the table. If they have really left, run SELECT '
            'attendrix.erase_missing_students().');
    ELSE
        RETURN NEXT attendrix_impl.doubtful('missing students',
            format('%s missing from attendrix_app.students, to be erased after %s',
                   missing, current_setting('attendrix.erasure_delay')),
            'If they were not deleted, mend the view or the table before then.');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_students IS
    'Whether students, or their switches, have gone from the app.';
