-- Who gets their reports by e-mail.

CREATE FUNCTION attendrix_impl.email_is_on() RETURNS boolean
STABLE RETURN (btrim(current_setting('attendrix.smtp_url', true)) <> '') IS TRUE;
COMMENT ON FUNCTION attendrix_impl.email_is_on IS 'Whether a mail server is named.';

CREATE FUNCTION attendrix_impl.wants_email(reader uuid, figures jsonb) RETURNS boolean
STABLE RETURN coalesce(
    (SELECT is_wanted FROM attendrix_impl.email_choice WHERE user_id = reader),
    (figures -> 'is_coordinator')::boolean
);
COMMENT ON FUNCTION attendrix_impl.wants_email IS
    'Whether the report with these figures is mailed: by its reader''s choice, else their role.';

CREATE FUNCTION attendrix.set_report_email(user_id uuid, wanted boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_student(user_id);
    INSERT INTO attendrix_impl.email_choice (user_id, is_wanted) VALUES (user_id, wanted)
    ON CONFLICT ON CONSTRAINT email_choice_pkey DO UPDATE SET is_wanted = excluded.is_wanted;
END $$;
COMMENT ON FUNCTION attendrix.set_report_email IS
    'Sets whether this user gets reports by e-mail. NULL means only as a coordinator.';

CREATE FUNCTION attendrix.subscribe_to_reports(secret text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reader uuid := (attendrix_impl.linked_report(secret)).user_id;
BEGIN
    PERFORM attendrix_impl.require_attached();
    PERFORM attendrix.set_report_email(reader, true)
    WHERE EXISTS (SELECT FROM attendrix_app.students WHERE user_id = reader);
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix.subscribe_to_reports IS
    'Has reports mailed to the reader of the report with this secret. False if there is none.';

CREATE FUNCTION attendrix.unsubscribe_from_reports(secret text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix_impl.email_choice (user_id, is_wanted)
    SELECT user_id, false FROM attendrix_impl.email_choice
    WHERE link_id = attendrix_impl.link_with(secret)
    UNION
    SELECT user_id, false FROM attendrix_impl.linked_report(secret) WHERE user_id IS NOT NULL
    ON CONFLICT (user_id) DO UPDATE SET is_wanted = false;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix.unsubscribe_from_reports IS
    'Stops the mail to the reader whose unsubscribe link, or report, has this secret. False if '
    'there is none.';

CREATE FUNCTION attendrix_impl.unsubscribe_url(reader uuid) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id text;
BEGIN
    INSERT INTO attendrix_impl.email_choice AS choice (user_id, link_id)
    VALUES (reader, attendrix_impl.new_link_id())
    ON CONFLICT (user_id) DO UPDATE SET link_id = coalesce(choice.link_id, excluded.link_id)
    RETURNING choice.link_id INTO id;
    RETURN attendrix_impl.public_url() || '/unsubscribe/' || attendrix_impl.secret_of(id);
END $$;
COMMENT ON FUNCTION attendrix_impl.unsubscribe_url IS
    'A reader''s link to stop the mail. It never expires, and opens no report.';
