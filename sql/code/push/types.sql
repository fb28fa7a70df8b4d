-- Notification types. Stock rows belong to the extension and are replaced by upgrades; a team's
-- rows are dumped, and override them.

CREATE VIEW attendrix.active_notification_types AS
SELECT notification_type,
       coalesce(team.enabled, true) AS enabled,
       coalesce(team.urgent, stock.urgent, false) AS urgent,
       coalesce(team.quiet_hours, stock.quiet_hours, 'hold') AS quiet_hours,
       coalesce(team.lifetime, stock.lifetime, '1 day') AS lifetime,
       coalesce(left(team.preference, 63), stock.preference) AS preference,
       coalesce(left(team.deep_link, 2000),
                CASE WHEN notification_type = 'summary_ready' AND gateway.url <> ''
                     THEN '{% if report_secret %}' || gateway.url || '/reports/{{ report_secret }}'
                          || '{% else %}attendrix://attendrix.app/' || stock.path || '{% endif %}'
                END,
                'attendrix://attendrix.app/' || coalesce(stock.path, 'dashboard')) AS deep_link,
       stock.collapses IS TRUE AS collapses,
       array_remove(
           coalesce(team.channels, '{onesignal,fcm,webpush,webhook,email}'),
           -- A report has a mail of its own.
           CASE WHEN stock.is_routine OR notification_type = 'summary_ready' THEN 'email' END
       ) AS channels,
       stock.is_routine IS NOT TRUE AS in_inbox
FROM attendrix_impl.stock_type AS stock
FULL JOIN attendrix.notification_types AS team USING (notification_type)
CROSS JOIN rtrim(btrim(current_setting('attendrix.public_url', true)), '/') AS gateway (url);
COMMENT ON VIEW attendrix.active_notification_types IS 'Every notification type as it is in force.';

CREATE FUNCTION attendrix_impl.known_type(name text) RETURNS attendrix.active_notification_types
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind attendrix.active_notification_types;
BEGIN
    SELECT * INTO kind FROM attendrix.active_notification_types
    WHERE notification_type = attendrix_impl.name_key(name);
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown notification type "%s"', coalesce(left(name, 100), 'NULL')),
            HINT = 'attendrix.active_notification_types lists the types; add your own to '
                   'attendrix.notification_types.';
    END IF;
    RETURN kind;
END $$;
COMMENT ON FUNCTION attendrix_impl.known_type IS
    'A type by its name in any letter case, or an error.';

CREATE FUNCTION attendrix.quiet_hours_allows(
    notification_type text, at timestamptz, quiet_start time, quiet_end time,
    time_zone text DEFAULT 'Asia/Kolkata'
) RETURNS boolean
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'quiet_hours_allows_wrapper';
COMMENT ON FUNCTION attendrix.quiet_hours_allows IS
    'Whether this type may be sent at this instant. The start is included and the end is not; '
    'equal or NULL ends mean no window.';
