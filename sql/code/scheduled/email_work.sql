-- The SQL of a send_mail job. crates/rules/src/mail.rs decides whether the mail is still to go.

CREATE FUNCTION attendrix_impl.mail_facts(reader uuid, period text) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mail attendrix.email_log;
    figures jsonb;
BEGIN
    -- One that has failed is here because its dead letter was retried.
    UPDATE attendrix.email_log
    SET outcome = DEFAULT, reason = DEFAULT, attempts = DEFAULT, expires_at = DEFAULT,
        decided_at = NULL
    WHERE user_id = reader AND period_key = period AND outcome = 'failed';
    UPDATE attendrix.email_log
    SET address = attendrix_impl.email_address(reader)
    WHERE user_id = reader AND period_key = period AND outcome = 'pending'
    RETURNING * INTO mail;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    figures := attendrix_impl.report_figures(reader, period);
    RETURN json_build_object(
        'has_expired', mail.expires_at <= now(),
        'last_reason', mail.reason,
        'email_is_on', attendrix_impl.email_is_on(),
        'is_known', EXISTS (SELECT FROM attendrix_app.students WHERE user_id = reader),
        'has_report', figures IS NOT NULL,
        'is_wanted', attendrix_impl.wants_email(reader, figures) IS TRUE,
        'has_address', mail.address IS NOT NULL);
END $$;
COMMENT ON FUNCTION attendrix_impl.mail_facts IS
    'The reader and the report as they are now; NULL if the mail has an outcome already.';

CREATE FUNCTION attendrix_impl.mail_contents(reader uuid, period text) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mail attendrix.email_log := (
        SELECT log FROM attendrix.email_log AS log WHERE user_id = reader AND period_key = period);
    figures jsonb := attendrix_impl.report_figures(reader, period);
    wording record;
BEGIN
    SELECT rendered.title, rendered.body INTO wording
    FROM attendrix_app.students AS person
    CROSS JOIN attendrix.render_notification(
        'summary_ready', 'direct', figures || '{"by_email": true}', person.language) AS rendered
    WHERE person.user_id = reader;
    RETURN json_build_object(
        'id', mail.mail_id,
        'address', mail.address,
        'subject', coalesce(nullif(wording.title, ''), figures ->> 'period_name'),
        'opening', wording.body,
        'report_url', attendrix_impl.report_url(reader, period),
        'unsubscribe_url', attendrix_impl.unsubscribe_url(reader),
        'report', attendrix_impl.report_contents(reader, period, whole => true));
END $$;
COMMENT ON FUNCTION attendrix_impl.mail_contents IS 'All that a mail is written from.';

CREATE FUNCTION attendrix_impl.note_mail(
    reader uuid, period text, result text, cause text, failures integer
) RETURNS void
BEGIN ATOMIC
    UPDATE attendrix.email_log
    SET outcome = result, reason = cause, attempts = coalesce(failures, attempts),
        decided_at = CASE WHEN result <> 'pending' THEN clock_timestamp() END
    WHERE user_id = reader AND period_key = period AND outcome = 'pending';
END;
COMMENT ON FUNCTION attendrix_impl.note_mail IS 'Logs what became of a pending mail.';
