-- One student's own data, which the gateway serves under /me/. crates/gateway/src/openapi.json
-- describes the fields.

CREATE FUNCTION attendrix.student_week(user_id uuid, day date DEFAULT NULL) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    student uuid := user_id;
    zone text;
    monday date;
    since timestamptz;
    until timestamptz;
BEGIN
    PERFORM attendrix_impl.require_student(student);
    IF day NOT BETWEEN '1900-01-01' AND '2999-12-31' THEN
        RAISE invalid_parameter_value
        USING MESSAGE = format('day must be from 1900 to 2999, but is %s', day);
    END IF;
    zone := coalesce(
        (SELECT min(known.time_zone) FROM attendrix_app.students AS known
         WHERE known.user_id = student AND attendrix_impl.is_time_zone(known.time_zone)),
        current_setting('attendrix.default_time_zone'));
    monday := date_trunc('week', coalesce(day, attendrix_impl.local_date(now(), zone)));
    since := attendrix_impl.local_instant(monday, zone);
    until := attendrix_impl.local_instant(monday + 7, zone);
    RETURN json_build_object(
        'first_day', monday, 'last_day', monday + 6, 'time_zone', zone,
        'items', ARRAY(
            SELECT json_build_object(
                'id', published.app_id, 'kind', item.kind, 'title', item.title,
                'location', item.location, 'description', nullif(item.description, ''),
                'starts_at', item.starts_at, 'ends_at', item.ends_at, 'all_day', item.all_day,
                'is_cancelled', item.is_cancelled)
            FROM attendrix_impl.timetable(
                student, least(since, monday), with_cancelled => true,
                until => greatest(until, monday + 7)) AS item
            JOIN attendrix_impl.published USING (item_id)
            WHERE CASE WHEN item.all_day THEN item.ends_at > monday AND item.starts_at < monday + 7
                       ELSE item.ends_at > since AND item.starts_at < until
                  END
            ORDER BY item.starts_at, item.title, item.item_id));
END $$;
COMMENT ON FUNCTION attendrix.student_week IS
    'A student''s published timetable from Monday to Sunday around a day, by default today, with '
    'cancelled classes marked.';

CREATE FUNCTION attendrix.student_account(user_id uuid) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    student uuid := user_id;
    in_use text[] := attendrix_impl.channels_in_use();
BEGIN
    PERFORM attendrix_impl.require_student(student);
    RETURN json_build_object(
        'devices', json_build_object(
            'channels', in_use,
            'web_push_key', CASE WHEN 'webpush' = ANY (in_use) THEN attendrix.web_push_key() END,
            'devices', ARRAY(
                SELECT to_jsonb(device) - '{user_id,refusal}'::text[]
                FROM attendrix.devices AS device
                WHERE device.user_id = student ORDER BY added_at DESC)),
        'email', json_build_object(
            'address', attendrix_impl.email_address(student),
            'news', attendrix_impl.wants_news_email(student)),
        'feed', json_build_object(
            'has_feed', EXISTS (SELECT FROM attendrix_impl.feed WHERE feed.user_id = student)),
        'calendar', (
            SELECT json_build_object(
                'status', coalesce(calendar.status, 'disconnected'),
                'google_email', CASE WHEN link.status <> 'disconnected' THEN link.google_email END,
                'upcoming_events', coalesce(calendar.upcoming_events, 0),
                'last_synced_at', calendar.last_synced_at)
            FROM (SELECT) AS always
            LEFT JOIN attendrix.calendars AS calendar ON calendar.user_id = student
            LEFT JOIN attendrix_impl.connection AS link ON link.user_id = student));
END $$;
COMMENT ON FUNCTION attendrix.student_account IS
    'How a student is reached: their devices, e-mail, feed and Google Calendar. It has no secret.';

CREATE FUNCTION attendrix.student_reports(user_id uuid, period_key text DEFAULT NULL) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    reader uuid := user_id;
    period text := upper(attendrix_impl.trimmed(period_key));
BEGIN
    PERFORM attendrix_impl.require_student(reader);
    IF period IS NOT NULL THEN
        RETURN attendrix_impl.report_contents(reader, period, whole => true);
    END IF;
    RETURN to_json(ARRAY(
        SELECT json_build_object(
            'period_key', own.key, 'period_name', figures -> 'period_name',
            'is_coordinator', figures -> 'is_coordinator', 'attended', figures -> 'attended',
            'held', figures -> 'held', 'percent', figures -> 'percent')
        FROM (
            SELECT summary.period_key, max(sheet.last_day)
            FROM attendrix.summaries AS summary
            JOIN attendrix_impl.summary_sheet AS sheet USING (organisation_id, period_key)
            WHERE summary.user_id = reader
            GROUP BY summary.period_key
        ) AS own (key, last_day), attendrix_impl.report_figures(reader, own.key) AS figures
        WHERE figures IS NOT NULL
        ORDER BY own.last_day DESC, own.key));
END $$;
COMMENT ON FUNCTION attendrix.student_reports IS
    'Someone''s reports, newest first; or with a period, that whole report, or NULL if they have '
    'none.';
