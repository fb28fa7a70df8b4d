-- For a timetable office: holding changes, seeing them, and letting them go.

CREATE FUNCTION attendrix_impl.lock_publishing() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_attached();
    PERFORM FROM attendrix_impl.publishing FOR UPDATE;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_publishing IS
    'Waits until nobody else is publishing, and keeps it so.';

CREATE FUNCTION attendrix.hold_changes() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.lock_publishing();
    UPDATE attendrix_impl.publishing SET held_at = coalesce(held_at, now());
END $$;
COMMENT ON FUNCTION attendrix.hold_changes IS
    'Publishes no change to a class, task or academic event until release_changes(). A restart '
    'keeps the hold.';

CREATE FUNCTION attendrix.release_changes(announce boolean DEFAULT true) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require('announce', announce IS NOT NULL);
    PERFORM attendrix_impl.await_source();
    PERFORM attendrix_impl.lock_publishing();
    PERFORM attendrix_impl.follow(attendrix_impl.touched('{course,student}'));
    UPDATE attendrix_impl.publishing SET held_at = NULL;
    RETURN attendrix_impl.publish(
        attendrix_impl.item_kinds(), release => true, may_announce => announce);
END $$;
COMMENT ON FUNCTION attendrix.release_changes IS
    'Publishes all that waits, with pushes or without, and ends a hold. Returns how many items '
    'changed.';

CREATE FUNCTION attendrix_impl.shown(item attendrix_impl.published) RETURNS jsonb
STABLE RETURN CASE WHEN NOT (item).is_gone THEN jsonb_strip_nulls(
    to_jsonb(item) - '{item_id,kind,app_id,is_gone,revision,revised_at}'::text[]
) END;
COMMENT ON FUNCTION attendrix_impl.shown IS 'An item as pending_changes shows it; NULL for none.';

CREATE FUNCTION attendrix_impl.find_pending_changes()
RETURNS TABLE (
    kind text, id uuid, change text, before jsonb, after jsonb, students bigint,
    publishes_at timestamptz, announced boolean
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    state attendrix_impl.publishing := (SELECT publishing FROM attendrix_impl.publishing);
BEGIN
    PERFORM attendrix_impl.require_attached();
    RETURN QUERY
    WITH pending AS MATERIALIZED (
        SELECT verdict.*, jsonb_build_array(
                   attendrix_impl.audience_of(attendrix_impl.stance(was)),
                   attendrix_impl.audience_of(attendrix_impl.stance(becomes))) AS audiences
        FROM attendrix_impl.verdicts(
            attendrix_impl.item_kinds(), everywhere => true, release => false) AS verdict
        WHERE NOT attendrix_impl.is_same(was, becomes)
    ), reach AS (
        SELECT audiences, (
            SELECT count(DISTINCT student)
            FROM jsonb_array_elements(audiences) AS audience,
                 attendrix_impl.students_of(nullif(audience, 'null')) AS student
        ) AS students
        FROM (SELECT DISTINCT audiences FROM pending) AS distinct_audiences
    )
    SELECT (becomes).kind, (becomes).app_id, attendrix_impl.verb(was, becomes),
           attendrix_impl.shown(was), attendrix_impl.shown(becomes), reach.students,
           CASE
               WHEN state.held_at IS NOT NULL THEN NULL
               WHEN NOT waits THEN now()
               WHEN bool_or(unsettles) OVER () THEN attendrix_impl.settles_at(now())
               ELSE attendrix_impl.settles_at(state.unsettled_at)
           END,
           pending.announce
    FROM pending
    FULL JOIN reach USING (audiences)
    ORDER BY least((was).starts_at, (becomes).starts_at), (becomes).app_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.find_pending_changes IS 'The rows of attendrix.pending_changes.';

CREATE VIEW attendrix.pending_changes AS
SELECT kind, id, change, before, after, students, publishes_at, announced
FROM attendrix_impl.find_pending_changes();
COMMENT ON VIEW attendrix.pending_changes IS
    'Each class, task or academic event that the app has otherwise than it is published, the '
    'caller''s own transaction included. It is added, removed, cancelled, restored, moved or '
    'edited. With no publishes_at it waits for release_changes().';
