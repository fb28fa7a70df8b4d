-- The wording of pushes.

CREATE TABLE attendrix_impl.stock_template (
    notification_type text NOT NULL REFERENCES attendrix_impl.stock_type,
    tone text NOT NULL,
    variant integer NOT NULL,
    title text NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (notification_type, tone, variant)
);
COMMENT ON TABLE attendrix_impl.stock_template IS 'The English wording that comes with attendrix.';

CREATE TABLE attendrix.notification_templates (
    notification_type text NOT NULL,
    tone text NOT NULL CONSTRAINT tone_is_direct_playful_roast_or_motivational CHECK (tone IN ('direct', 'playful', 'roast', 'motivational')),
    language text NOT NULL DEFAULT 'en' CONSTRAINT language_is_a_tag_like_en_or_en_in CHECK (language ~ '^[a-z]{2,3}(-[a-z0-9]{2,8})*$'),
    variant integer NOT NULL DEFAULT 1,
    title text NOT NULL,
    body text NOT NULL CONSTRAINT body_is_not_blank CHECK (body ~ '\S'),
    deep_link text,
    PRIMARY KEY (notification_type, tone, language, variant)
);
COMMENT ON TABLE attendrix.notification_templates IS 'A team''s wording. Any row for a type, tone and language replaces all stock variants for them.';
SELECT pg_catalog.pg_extension_config_dump('attendrix.notification_templates', '');

CREATE VIEW attendrix.active_notification_templates AS
SELECT notification_type, t.tone, t.language, t.variant, t.title, t.body, coalesce(t.deep_link, kind.deep_link) AS deep_link, t.is_stock
FROM (
    SELECT notification_type, tone, language, variant, title, body, deep_link, false AS is_stock FROM attendrix.notification_templates
    UNION ALL
    SELECT notification_type, tone, 'en', variant, title, body, NULL, true FROM attendrix_impl.stock_template s
    WHERE NOT EXISTS (SELECT FROM attendrix.notification_templates team
                      WHERE (team.notification_type, team.tone, team.language) = (s.notification_type, s.tone, 'en'))
) t JOIN attendrix.active_notification_types kind USING (notification_type);
COMMENT ON VIEW attendrix.active_notification_templates IS 'Every template as it is in force.';

CREATE FUNCTION attendrix_impl.template_fault(source text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'template_fault_wrapper';
COMMENT ON FUNCTION attendrix_impl.template_fault IS 'Why a template may not be saved, or NULL.';

CREATE FUNCTION attendrix_impl.check_wording() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part text;
    fault text;
BEGIN
    NEW.notification_type := attendrix_impl.name_key(NEW.notification_type);
    IF TG_TABLE_NAME = 'notification_types' THEN
        NEW.quiet_hours := attendrix_impl.name_key(NEW.quiet_hours);
        NEW.preference := btrim(NEW.preference, E' \t\r\n');
    ELSE
        PERFORM attendrix_impl.known_type(NEW.notification_type) WHERE current_setting('check_function_bodies')::boolean;
        NEW.tone := attendrix_impl.name_key(NEW.tone);
        NEW.language := replace(attendrix_impl.name_key(NEW.language), '_', '-');
    END IF;
    NEW.deep_link := btrim(NEW.deep_link, E' \t\r\n');
    -- OneSignal refuses the whole push for such a link, and a variable cannot supply the scheme.
    IF NEW.deep_link <> '' AND strpos(NEW.deep_link, '://') = 0 THEN
        RAISE check_violation USING
            MESSAGE = format('the deep_link of %s has no scheme: "%s"', NEW.notification_type, left(NEW.deep_link, 100)),
            HINT = 'Write it in full, such as attendrix://attendrix.app/tasks, or as an empty string for no link.';
    END IF;
    FOREACH part IN ARRAY ARRAY['title', 'body', 'deep_link'] LOOP
        fault := attendrix_impl.template_fault(to_jsonb(NEW) ->> part);
        IF fault IS NOT NULL THEN
            RAISE check_violation USING
                MESSAGE = format('the %s template of %s is broken: %s', part, NEW.notification_type, fault),
                HINT = 'Templates take {{ variables }}, {% if %} and {% for %}, and must work with any variable missing.';
        END IF;
    END LOOP;
    RETURN NEW;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_wording IS
    'Tidies names and refuses a broken template. A restore, which turns check_function_bodies off, may load templates before their type.';

CREATE TRIGGER check_wording BEFORE INSERT OR UPDATE ON attendrix.notification_templates
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.check_wording();
CREATE TRIGGER check_wording BEFORE INSERT OR UPDATE ON attendrix.notification_types
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.check_wording();

CREATE FUNCTION attendrix.render_notification(
    notification_type text, tone text, vars jsonb, language text DEFAULT 'en',
    OUT title text, OUT body text, OUT deep_link text)
RETURNS SETOF record LANGUAGE c STABLE ROWS 1 AS 'MODULE_PATHNAME', 'render_notification_wrapper';
COMMENT ON FUNCTION attendrix.render_notification IS 'The text of a push. A tone may be in any letter case; an unknown or NULL one is playful.';

CREATE FUNCTION attendrix.group_recipients(
    recipients jsonb, OUT title text, OUT body text, OUT deep_link text, OUT data jsonb, OUT user_ids uuid[])
RETURNS SETOF record LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'group_recipients_wrapper';
COMMENT ON FUNCTION attendrix.group_recipients IS
    'Groups an array of {user_id, title, body, deep_link, data}. Users share a group only if all the rest is equal.';
