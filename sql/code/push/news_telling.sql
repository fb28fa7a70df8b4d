-- What a student was told and what is true now, for crates/rules/src/news to make a push of.

CREATE FUNCTION attendrix_impl.stance_for(seats attendrix_impl.seat[], stance jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seat attendrix_impl.seat;
BEGIN
    FOREACH seat IN ARRAY seats LOOP
        IF attendrix_impl.covers(seat, stance) THEN
            RETURN stance || '{"is_mine": true}';
        END IF;
    END LOOP;
    RETURN stance || '{"is_mine": false}';
END $$;
COMMENT ON FUNCTION attendrix_impl.stance_for IS
    'A stance, with whether it is for a student who holds these seats. Seats are always those of '
    'now, so a student''s own add or drop is no news.';

CREATE FUNCTION attendrix_impl.stance_after(item attendrix_impl.published, number bigint)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier jsonb;
BEGIN
    SELECT before INTO earlier FROM attendrix_impl.revision
    WHERE item_id = item.item_id AND change > number
    ORDER BY item_id, change
    LIMIT 1;
    RETURN attendrix_impl.stance(item) || CASE WHEN FOUND THEN earlier ELSE '{}' END;
END $$;
COMMENT ON FUNCTION attendrix_impl.stance_after IS
    'An item''s stance as a change left it; NULL if it did not exist yet.';

CREATE FUNCTION attendrix_impl.is_overtaken(notice attendrix_impl.notice) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.revision
    WHERE item_id = ANY ((notice).item_ids) AND (change > (notice).through) IS TRUE
);
COMMENT ON FUNCTION attendrix_impl.is_overtaken IS
    'Whether any item that a notice tells of has changed again.';

CREATE FUNCTION attendrix_impl.doubts(student uuid, OUT notices attendrix_impl.notice[],
                                      OUT is_under_way boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Those that will not be tried again: they have ended unanswered, or are about to.
    SELECT array_agg(notice ORDER BY notice.through DESC), bool_or(call.claimed) IS TRUE
    INTO notices, is_under_way
    FROM attendrix_impl.notice
    LEFT JOIN LATERAL (
        SELECT push_call.claimed, push_call.due_at
        FROM attendrix.notification_log AS log
        JOIN attendrix_impl.push_call
          ON push_call.idempotency_key = ANY (ARRAY[log.idempotency_key])
        WHERE log.user_id = notice.user_id AND log.dedup_key = notice.settled_by
    ) AS call ON true
    WHERE notice.user_id = student
      AND (call.due_at IS NULL OR EXISTS (
          SELECT FROM attendrix_impl.notice AS telling
          WHERE telling.user_id = student AND telling.dedup_key = notice.settled_by
            AND attendrix_impl.is_overtaken(telling)));
END $$;
COMMENT ON FUNCTION attendrix_impl.doubts IS
    'The notices that a student''s next news must say again, latest first, and whether one of '
    'them is with OneSignal this moment.';

CREATE FUNCTION attendrix_impl.dossier_items(
    student uuid, since bigint, doubts attendrix_impl.notice[]
) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seats attendrix_impl.seat[] :=
        ARRAY(SELECT seat FROM attendrix_impl.seat WHERE seat.user_id = student);
    courses text[] :=
        ARRAY(SELECT unnest(ARRAY[course_id, course_code]) FROM unnest(seats)) || '{""}';
BEGIN
    RETURN (
        WITH concerned AS (
            -- What was published in silence counts as known.
            SELECT item_id, change FROM attendrix_impl.revision
            WHERE course = ANY (courses) AND change > since AND is_announced
            UNION ALL
            SELECT unnest(item_ids), NULL FROM unnest(doubts)
        ), earliest AS (
            SELECT item_id, min(change) AS change FROM concerned GROUP BY item_id
        )
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'item_id', item.item_id,
            'app_id', item.app_id,
            'kind', CASE WHEN item.is_exam THEN 'exam' ELSE item.kind END,
            'is_extra', item.is_extra,
            'title', item.title,
            'task_type', item.task_type,
            'reason', CASE WHEN item.kind = 'class' THEN item.description END,
            'now', attendrix_impl.stance_for(seats, attendrix_impl.stance(item)),
            'told', ARRAY(
                SELECT attendrix_impl.stance_for(
                    seats, attendrix_impl.stance_after(item, point) || '{"is_heard": true}')
                FROM unnest(doubts) AS doubt, unnest(ARRAY[doubt.through, doubt.since]) AS point
                WHERE item.item_id = ANY (doubt.item_ids)
            ) || attendrix_impl.stance_for(seats, coalesce(
                attendrix_impl.stance(item) || (
                    SELECT stance FROM attendrix_impl.belief
                    WHERE belief.user_id = student AND belief.item_id = item.item_id),
                attendrix_impl.stance_after(item, coalesce(earliest.change - 1, since))))
        )), '[]')
        FROM earliest
        JOIN attendrix_impl.published AS item ON item.item_id = ANY (ARRAY[earliest.item_id])
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.dossier_items IS
    'The items that may have changed for a student: each as it is, and as they may believe it.';

CREATE FUNCTION attendrix_impl.dossier(told attendrix_impl.told, first_changed_at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    doubts record := attendrix_impl.doubts(told.user_id);
    switches jsonb := (
        SELECT own.switches FROM attendrix_app.switches AS own WHERE user_id = told.user_id LIMIT 1
    );
BEGIN
    RETURN jsonb_build_object('news', jsonb_build_object(
        'since', told.through,
        'through', (SELECT change FROM attendrix_impl.publishing),
        'items', attendrix_impl.dossier_items(told.user_id, told.through, doubts.notices),
        'doubts', ARRAY(SELECT dedup_key FROM unnest(doubts.notices)),
        'is_under_way', doubts.is_under_way,
        'switches', (
            SELECT coalesce(jsonb_strip_nulls(jsonb_object_agg(
                notification_type, attendrix_impl.switch_verdict(switches, preference))), '{}')
            FROM attendrix.active_notification_types
            WHERE switches IS NOT NULL AND switches -> preference IS DISTINCT FROM 'true'
        ),
        'first_changed_at', first_changed_at,
        'changed_at', told.changed_at,
        'burst', told.burst));
END $$;
COMMENT ON FUNCTION attendrix_impl.dossier IS
    'The facts of a student''s news: Dossier in crates/rules/src/news/mod.rs.';

CREATE FUNCTION attendrix_impl.news_facts(push attendrix.notification_log) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state attendrix_impl.told;
BEGIN
    IF push.idempotency_key IS NULL THEN
        SELECT * INTO state FROM attendrix_impl.told
        WHERE user_id = push.user_id AND (dedup_key = push.dedup_key) IS TRUE;
        IF FOUND THEN
            RETURN attendrix_impl.dossier(state, push.created_at);
        END IF;
    ELSIF EXISTS (
        -- Its words are frozen, and stand until what they tell of changes again.
        SELECT FROM attendrix_impl.notice
        WHERE user_id = push.user_id AND dedup_key = push.dedup_key AND settled_by = dedup_key
          AND NOT attendrix_impl.is_overtaken(notice)
    ) THEN
        RETURN '{"vars": {}}';
    END IF;
    RETURN '{"superseded": "a newer change took its place"}';
END $$;
COMMENT ON FUNCTION attendrix_impl.news_facts IS 'The facts of a log row that is news.';

CREATE TYPE attendrix_impl.telling AS (
    user_id uuid,
    dedup_key text,
    notification_type text,
    urgent boolean,
    is_sent boolean,
    since bigint,
    through bigint,
    burst jsonb,
    item_ids uuid[],
    doubts text[],
    -- By item_id; a null ends one.
    beliefs jsonb
);
COMMENT ON TYPE attendrix_impl.telling IS 'What a student is being told, or will never be.';

CREATE FUNCTION attendrix_impl.record_news(tellings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH telling AS MATERIALIZED (
        SELECT * FROM jsonb_populate_recordset(NULL::attendrix_impl.telling, tellings)
    ), advanced AS (
        UPDATE attendrix_impl.told
        SET through = telling.through, owed_items = 0, burst = telling.burst
        FROM telling
        WHERE told.user_id = ANY (ARRAY[telling.user_id])
    ), retyped AS (
        UPDATE attendrix.notification_log AS log
        SET notification_type = telling.notification_type, urgent = telling.urgent
        FROM telling
        WHERE log.user_id = ANY (ARRAY[telling.user_id]) AND log.dedup_key = telling.dedup_key
          AND (log.notification_type, log.urgent) <> (telling.notification_type, telling.urgent)
    ), absorbed AS (
        UPDATE attendrix_impl.notice
        SET settled_by = telling.dedup_key
        FROM telling
        WHERE notice.user_id = ANY (ARRAY[telling.user_id]) AND telling.is_sent
          AND notice.dedup_key = ANY (array_remove(telling.doubts, telling.dedup_key))
    ), dropped AS (
        DELETE FROM attendrix_impl.notice USING telling
        WHERE notice.user_id = ANY (ARRAY[telling.user_id]) AND NOT telling.is_sent
          AND notice.dedup_key = ANY (telling.doubts)
    ), noticed AS (
        INSERT INTO attendrix_impl.notice (user_id, dedup_key, item_ids, since, through, settled_by)
        SELECT user_id, dedup_key, item_ids, since, through, dedup_key FROM telling WHERE is_sent
        ON CONFLICT (user_id, dedup_key) DO UPDATE
        SET item_ids = excluded.item_ids, through = excluded.through
    ), changed AS MATERIALIZED (
        SELECT user_id, key::uuid AS item_id, nullif(value, 'null') AS stance
        FROM telling, jsonb_each(beliefs)
    ), ended AS (
        DELETE FROM attendrix_impl.belief USING changed
        WHERE belief.user_id = ANY (ARRAY[changed.user_id]) AND belief.item_id = changed.item_id
          AND changed.stance IS NULL
    )
    INSERT INTO attendrix_impl.belief (user_id, item_id, stance)
    SELECT user_id, item_id, stance FROM changed WHERE stance IS NOT NULL
    ON CONFLICT (user_id, item_id) DO UPDATE SET stance = excluded.stance;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_news IS
    'Notes what students now know, in the transaction that freezes or drops their news.';
