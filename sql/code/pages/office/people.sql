-- The answer to "why was this student not told?".

CREATE FUNCTION attendrix_impl.changes_around(person uuid) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN to_json(ARRAY(
        WITH recent AS MATERIALIZED (
            SELECT DISTINCT ON (change, item.starts_at, item.item_id) revision.*, item
            FROM attendrix_impl.revision JOIN attendrix_impl.published AS item USING (item_id)
            WHERE item.kind = 'class' AND course = ANY (ARRAY(
                SELECT course_id FROM attendrix_impl.enrolment WHERE user_id = person
                UNION
                SELECT course_id FROM attendrix_impl.published WHERE teacher_id = person))
            ORDER BY change DESC, item.starts_at, item.item_id LIMIT 30
        ), told AS MATERIALIZED (
            SELECT list.item_ids, list.through, log.outcome, log.reason, log.channel
            FROM attendrix.notification_log AS log
            JOIN attendrix_impl.change_list AS list ON list.id = ANY (log.change_lists)
            WHERE user_id = person
        )
        SELECT json_build_object(
            'at', revised_at, 'verb', verb, 'title', (item).course_name, 'group', (item).lab_group,
            'starts_at', coalesce((before ->> 'starts_at')::timestamptz, (item).starts_at),
            'is_announced', is_announced,
            'is_theirs', person::text IN ((item).teacher_id::text, before ->> 'teacher_id')
               OR EXISTS (
                SELECT FROM attendrix_impl.enrolment
                WHERE user_id = person AND valid_from <= revised_at AND valid_to >= revised_at
                  AND (attendrix_impl.in_group(enrolment, (item).course_id, (item).lab_group)
                       OR attendrix_impl.in_group(enrolment, before ->> 'course',
                           before ->> 'lab_group'))),
            -- News that was never worded lists no changes.
            'logged', (
                SELECT json_build_object('outcome', outcome, 'reason', reason)
                FROM attendrix.notification_log AS log
                WHERE user_id = person AND log.change IS NOT NULL
                  AND coalesce(decided_at, 'infinity') >= revised_at
                ORDER BY log.change LIMIT 1),
            'told', (
                SELECT json_build_object('outcome', outcome, 'reason', reason, 'channel', channel)
                FROM told
                WHERE is_announced AND recent.item_id = ANY (item_ids) AND through >= recent.change
                ORDER BY through LIMIT 1))
        FROM recent ORDER BY change DESC, (item).starts_at));
END $$;
COMMENT ON FUNCTION attendrix_impl.changes_around IS
    'The latest published changes in someone''s courses, each with the message that told of it.';

CREATE FUNCTION attendrix_impl.office_person(person uuid) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names jsonb := attendrix_impl.names_of(ARRAY[person]) -> person::text;
    address text := attendrix_impl.email_address(person);
    since timestamptz := now() - interval '30 days';
BEGIN
    RETURN CASE WHEN names IS NOT NULL THEN json_build_object(
        'name', names -> 0, 'number', names -> 1,
        'account', attendrix.student_account(person)::jsonb #- '{calendar,google_email}',
        'may_sign_in', (attendrix_impl.owner_of(attendrix_impl.name_key(address))).may_sign_in,
        'preferences', attendrix_impl.preferences_of(person),
        'seats', ARRAY(
            SELECT json_build_object(
                'course_id', course_id, 'name', (attendrix_impl.course(course_id)).name,
                'groups', array_remove(array_remove(lab_group || further_groups, NULL), ''),
                'is_teacher', is_teacher)
            FROM attendrix_impl.seat WHERE user_id = person ORDER BY course_id),
        'waiting', attendrix_impl.samples_for(ARRAY(
            SELECT person WHERE EXISTS (SELECT FROM attendrix_impl.waiting
                                        UNION ALL SELECT FROM attendrix_impl.waiting_seat)
        )),
        'changes', attendrix_impl.changes_around(person),
        'messages', ARRAY(
            SELECT to_json(one) FROM attendrix.explain_notifications(person, since) AS one
            WHERE outcome NOT IN ('upcoming', 'duplicate')
            ORDER BY notification_type IN ('class_reminder', 'daily_brief', 'mess_reminder'),
            at DESC
            LIMIT 50))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.office_person IS 'The page "person".';
