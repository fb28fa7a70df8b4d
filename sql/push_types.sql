-- Notification types. Stock rows belong to the extension and are replaced by upgrades; a team's
-- rows are dumped, and override them.

CREATE TABLE attendrix_impl.stock_type (
    notification_type text PRIMARY KEY,
    urgent boolean NOT NULL,
    quiet_hours text NOT NULL,
    lifetime interval NOT NULL,
    preference text,
    path text NOT NULL
);
COMMENT ON TABLE attendrix_impl.stock_type IS 'The notification types that come with attendrix.';

INSERT INTO attendrix_impl.stock_type VALUES
    ('class_reminder',    true,  'bypass', '1 hour',   'notif_class_reminder',    'classes'),
    ('class_cancelled',   true,  'bypass', '7 days',   'notif_class_cancelled',   'classes'),
    ('class_rescheduled', true,  'bypass', '7 days',   'notif_class_rescheduled', 'classes'),
    ('extra_class_added', true,  'bypass', '7 days',   NULL,                      'classes'),
    ('timetable_changed', true,  'bypass', '7 days',   NULL,                      'calendar'),
    ('mess_reminder',     false, 'bypass', '3 hours',  'notif_mess_reminder',     'dashboard'),
    ('task_published',    false, 'hold',   '2 days',   'notif_task_published',    'tasks'),
    ('task_due_soon',     false, 'hold',   '1 day',    'notif_task_due_soon',     'tasks'),
    ('exam_reminder',     true,  'hold',   '2 days',   'notif_exam_reminder',     'tasks'),
    ('daily_brief',       false, 'hold',   '3 hours',  'notif_daily_brief',       'dashboard'),
    ('attendance_alert',  false, 'hold',   '2 days',   'notif_attendance_alert',  'attendance'),
    ('weekly_summary',    false, 'hold',   '18 hours', 'notif_weekly_summary',    'attendance'),
    ('summary_ready',     false, 'hold',   '7 days',   NULL,                      'attendance');

CREATE TABLE attendrix.notification_types (
    notification_type text PRIMARY KEY CONSTRAINT name_is_lower_snake_case CHECK (notification_type ~ '^[a-z][a-z0-9_]{0,62}$'),
    enabled boolean,
    urgent boolean,
    quiet_hours text CONSTRAINT quiet_hours_is_bypass_drop_or_hold CHECK (quiet_hours IN ('bypass', 'drop', 'hold')),
    lifetime interval CONSTRAINT lifetime_is_one_second_to_28_days CHECK (lifetime BETWEEN '1 second' AND '28 days'),
    preference text,
    deep_link text
);
COMMENT ON TABLE attendrix.notification_types IS 'A team''s own types, and its changes to stock ones. A NULL column keeps the stock value or the default.';
COMMENT ON COLUMN attendrix.notification_types.urgent IS 'Goes ahead of other pushes, at high priority.';
COMMENT ON COLUMN attendrix.notification_types.lifetime IS 'How long after it is due a push is still worth sending.';
COMMENT ON COLUMN attendrix.notification_types.preference IS 'A boolean column of user_preferences by which a student switches the type off.';
COMMENT ON COLUMN attendrix.notification_types.deep_link IS 'A template for where a tap leads, unless the wording has its own.';
SELECT pg_catalog.pg_extension_config_dump('attendrix.notification_types', '');

CREATE VIEW attendrix.active_notification_types AS
SELECT notification_type,
       coalesce(team.enabled, true) AS enabled,
       coalesce(team.urgent, stock.urgent, false) AS urgent,
       coalesce(team.quiet_hours, stock.quiet_hours, 'hold') AS quiet_hours,
       coalesce(team.lifetime, stock.lifetime, '1 day') AS lifetime,
       coalesce(team.preference, stock.preference) AS preference,
       coalesce(team.deep_link, 'attendrix://attendrix.app/' || coalesce(stock.path, 'dashboard')) AS deep_link
FROM attendrix_impl.stock_type stock FULL JOIN attendrix.notification_types team USING (notification_type);
COMMENT ON VIEW attendrix.active_notification_types IS 'Every notification type as it is in force.';

CREATE FUNCTION attendrix_impl.name_key(name text) RETURNS text
IMMUTABLE RETURN lower(btrim(name, E' \t\r\n'));
COMMENT ON FUNCTION attendrix_impl.name_key IS 'A name as it is compared: in lower case, without spaces or line ends around it.';

CREATE FUNCTION attendrix_impl.known_type(name text) RETURNS attendrix.active_notification_types
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind attendrix.active_notification_types;
BEGIN
    SELECT * INTO kind FROM attendrix.active_notification_types WHERE notification_type = attendrix_impl.name_key(name);
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown notification type "%s"', coalesce(left(name, 100), 'NULL')),
            HINT = 'attendrix.active_notification_types lists the types; add your own to attendrix.notification_types.';
    END IF;
    RETURN kind;
END $$;
COMMENT ON FUNCTION attendrix_impl.known_type IS 'A type by its name in any letter case, or an error.';

CREATE FUNCTION attendrix.quiet_hours_allows(
    notification_type text, at timestamptz, quiet_start time, quiet_end time, time_zone text DEFAULT 'Asia/Kolkata')
RETURNS boolean LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'quiet_hours_allows_wrapper';
COMMENT ON FUNCTION attendrix.quiet_hours_allows IS
    'Whether this type may be sent at this instant. The start is included and the end is not; equal or NULL ends mean no window.';
