-- The wording of pushes.

CREATE VIEW attendrix.active_notification_templates AS
SELECT notification_type, wording.tone, wording.language, wording.variant, wording.title,
       wording.body, coalesce(wording.deep_link, kind.deep_link) AS deep_link, wording.is_stock
FROM (
    -- A longer one is refused, unless it is loaded with the triggers off.
    SELECT notification_type, tone, language, variant, left(title, 2000) AS title,
           left(body, 2000) AS body, left(deep_link, 2000) AS deep_link, false AS is_stock
    FROM attendrix.notification_templates
    UNION ALL
    SELECT notification_type, tone, 'en', variant, title, body, NULL, true
    FROM attendrix_impl.stock_template AS stock
    WHERE NOT EXISTS (
        SELECT FROM attendrix.notification_templates AS team
        WHERE team.notification_type = stock.notification_type
          AND team.tone = stock.tone
          AND team.language = 'en'
    )
) AS wording
JOIN attendrix.active_notification_types AS kind USING (notification_type);
COMMENT ON VIEW attendrix.active_notification_templates IS 'Every template as it is in force.';

CREATE FUNCTION attendrix_impl.template_fault(source text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'template_fault_wrapper';
COMMENT ON FUNCTION attendrix_impl.template_fault IS 'Why a template may not be saved, or NULL.';

CREATE FUNCTION attendrix_impl.check_type_names() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.quiet_hours := attendrix_impl.name_key(NEW.quiet_hours);
    NEW.channels := attendrix_impl.channel_list(array_to_string(NEW.channels, ','));
    NEW.preference := attendrix_impl.trimmed(NEW.preference);
    IF octet_length(NEW.preference) > 63 THEN
        RAISE check_violation
        USING MESSAGE = 'preference is too long for a column''s name: the limit is 63 bytes';
    END IF;
    RETURN NEW;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_type_names IS 'Tidies the names in a team''s type.';

CREATE TRIGGER check_names BEFORE INSERT OR UPDATE ON attendrix.notification_types
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.check_type_names();

CREATE FUNCTION attendrix_impl.check_template_names() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A restore, which turns this setting off, may load templates before their type.
    IF current_setting('check_function_bodies')::boolean THEN
        PERFORM attendrix_impl.known_type(attendrix_impl.name_key(NEW.notification_type));
    END IF;
    NEW.tone := attendrix_impl.name_key(NEW.tone);
    NEW.language := replace(attendrix_impl.name_key(NEW.language), '_', '-');
    RETURN NEW;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_template_names IS
    'Tidies the names in a team''s template, and refuses one of an unknown type.';

CREATE TRIGGER check_names BEFORE INSERT OR UPDATE ON attendrix.notification_templates
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.check_template_names();

CREATE FUNCTION attendrix_impl.check_wording() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part text;
    fault text;
BEGIN
    NEW.notification_type := attendrix_impl.name_key(NEW.notification_type);
    NEW.deep_link := attendrix_impl.trimmed(NEW.deep_link);
    -- OneSignal refuses the whole push for such a link, and a variable cannot supply the scheme.
    IF NEW.deep_link <> '' AND strpos(NEW.deep_link, '://') = 0 THEN
        RAISE check_violation USING
            MESSAGE = format('the deep_link of %s has no scheme: "%s"',
                             NEW.notification_type, left(NEW.deep_link, 100)),
            HINT = 'Write it in full, such as attendrix://attendrix.app/tasks, or as an empty '
                   'string for no link.';
    END IF;
    FOREACH part IN ARRAY ARRAY['title', 'body', 'deep_link'] LOOP
        fault := attendrix_impl.template_fault(to_jsonb(NEW) ->> part);
        IF fault IS NOT NULL THEN
            RAISE check_violation USING
                MESSAGE = format('the %s template of %s is broken: %s',
                                 part, NEW.notification_type, fault),
                HINT = 'Templates take {{ variables }}, {% if %} and {% for %}, and must work '
                       'with any variable missing.';
        END IF;
    END LOOP;
    RETURN NEW;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_wording IS
    'Tidies what types and templates both have, and refuses a broken template or link.';

CREATE TRIGGER check_wording BEFORE INSERT OR UPDATE ON attendrix.notification_templates
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.check_wording();
CREATE TRIGGER check_wording BEFORE INSERT OR UPDATE ON attendrix.notification_types
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.check_wording();

CREATE FUNCTION attendrix.render_notification(
    notification_type text, tone text, vars jsonb, language text DEFAULT 'en',
    OUT title text, OUT body text, OUT deep_link text
) RETURNS SETOF record
LANGUAGE c STABLE ROWS 1 AS 'MODULE_PATHNAME', 'render_notification_wrapper';
COMMENT ON FUNCTION attendrix.render_notification IS
    'The text of a push. A tone may be in any letter case; an unknown or NULL one is playful.';

CREATE FUNCTION attendrix.group_recipients(
    recipients jsonb,
    OUT title text, OUT body text, OUT deep_link text, OUT data jsonb, OUT user_ids uuid[]
) RETURNS SETOF record
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'group_recipients_wrapper';
COMMENT ON FUNCTION attendrix.group_recipients IS
    'Groups an array of {user_id, title, body, deep_link, data}. Users share a group only if all '
    'the rest is equal.';
