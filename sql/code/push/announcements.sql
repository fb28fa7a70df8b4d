-- Writing, correcting and cancelling announcements. announcement_sending.sql has how they leave.

CREATE FUNCTION attendrix_impl.announced_text(argument text, typed text, most integer) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF octet_length(typed) > most THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            '%s is %s bytes long, and a push has room for %s', argument, octet_length(typed), most);
    END IF;
    -- Unicode's spaces, since a push is trimmed of them all.
    PERFORM attendrix_impl.require(argument, typed ~
        '[^\u0001-\u0020\u007f-\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]');
    RETURN attendrix_impl.trimmed(typed);
END $$;
COMMENT ON FUNCTION attendrix_impl.announced_text IS
    'A title or body without spaces around it, or an error if it is blank or would be cut.';

CREATE FUNCTION attendrix_impl.announced_time(not_before timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT isfinite(not_before) OR not_before > now() + interval '1 year' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'not_before must be finite and at most a year ahead, but is ' || not_before;
    END IF;
    RETURN greatest(not_before, clock_timestamp());
END $$;
COMMENT ON FUNCTION attendrix_impl.announced_time IS
    'When an announcement may leave, which is never in the past, or an error.';

CREATE FUNCTION attendrix_impl.warn_if_unheard(made attendrix_impl.announcement) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM attendrix.audience(made.course_id, made.lab_group, made.batch_id))
    THEN
        RAISE WARNING 'no student is in the audience of announcement % at present', made.id
        USING HINT = 'course_id is the id that classes have, and not the course''s code.';
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'the audience of announcement % cannot be read at present: %', made.id, SQLERRM;
END $$;
COMMENT ON FUNCTION attendrix_impl.warn_if_unheard IS
    'Warns of what is probably a mistyped audience. It is no error, since students may yet enrol.';

CREATE FUNCTION attendrix_impl.schedule_announcement(wanted bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.cancel_jobs(
        ARRAY(SELECT id FROM attendrix_impl.jobs_of('send_announcement', wanted::text)));
    DELETE FROM attendrix_impl.dead_letter WHERE id = ANY (ARRAY(
        SELECT id FROM attendrix_impl.dead_letter
        WHERE job = 'send_announcement' AND subject = wanted::text FOR UPDATE SKIP LOCKED));
    PERFORM attendrix_impl.add_job(
        'send_announcement', id::text, run_at => not_before,
        with_priority => CASE WHEN urgent THEN '-infinity' ELSE not_before END)
    FROM attendrix_impl.announcement
    WHERE id = wanted AND left_at IS NULL AND cancelled_at IS NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.schedule_announcement IS
    'Gives an announcement the job that it now needs, if any, in place of an earlier one.';

CREATE FUNCTION attendrix_impl.add_announcement(
    title text, body text, course_id text, lab_group text, batch_id text, not_before timestamptz,
    urgent boolean
) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leaves_at timestamptz :=
        attendrix_impl.announced_time(coalesce(not_before, clock_timestamp()));
    made attendrix_impl.announcement;
BEGIN
    PERFORM attendrix_impl.require_attached();
    INSERT INTO attendrix_impl.announcement (
        title, body, course_id, lab_group, batch_id, urgent, not_before)
    VALUES (
        attendrix_impl.announced_text('title', title, most => 200),
        attendrix_impl.announced_text('body', body, most => 1000),
        attendrix_impl.audience_part('course_id', course_id),
        attendrix_impl.audience_part('lab_group', lab_group),
        attendrix_impl.audience_part('batch_id', batch_id),
        urgent IS TRUE, leaves_at)
    RETURNING * INTO made;
    PERFORM attendrix_impl.warn_if_unheard(made), attendrix_impl.schedule_announcement(made.id);
    RETURN made.id;
END $$;
COMMENT ON FUNCTION attendrix_impl.add_announcement IS
    'announce(), which with no audience is for every student.';

CREATE FUNCTION attendrix.announce(
    title text, body text, course_id text DEFAULT NULL, lab_group text DEFAULT NULL,
    batch_id text DEFAULT NULL, not_before timestamptz DEFAULT NULL, urgent boolean DEFAULT false
) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require('title', title IS NOT NULL);
    PERFORM attendrix_impl.require('body', body IS NOT NULL);
    IF num_nonnulls(course_id, lab_group, batch_id) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'an announcement needs a course_id, a lab_group or a batch_id',
            HINT = 'attendrix.audience() shows whom they would reach.';
    END IF;
    RETURN attendrix_impl.add_announcement(
        title, body, course_id, lab_group, batch_id, not_before, urgent);
END $$;
COMMENT ON FUNCTION attendrix.announce IS
    'Queues a push to a course, group or batch, whose students are read when it leaves. Returns '
    'its id.';

CREATE FUNCTION attendrix_impl.locked_announcement(wanted bigint, may_have_left boolean)
RETURNS attendrix_impl.announcement
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    locked attendrix_impl.announcement;
BEGIN
    PERFORM attendrix_impl.require('id', wanted IS NOT NULL);
    -- The worker holds this lock while it leaves, and tries later if someone else holds it.
    SELECT * INTO locked FROM attendrix_impl.announcement WHERE id = wanted FOR UPDATE;
    IF NOT FOUND THEN
        RAISE no_data_found USING MESSAGE = format('there is no announcement with id %s', wanted);
    ELSIF locked.left_at IS NOT NULL AND NOT may_have_left THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('announcement %s has already left', wanted),
            HINT = format('attendrix.cancel_announcement(%s, stop_rest => true) stops it for the '
                          'students who have yet to get it. Then announce a correction.', wanted);
    END IF;
    RETURN locked;
END $$;
COMMENT ON FUNCTION attendrix_impl.locked_announcement IS
    'An announcement that cannot leave before this transaction ends, or an error.';

CREATE FUNCTION attendrix.edit_announcement(
    id bigint, title text DEFAULT NULL, body text DEFAULT NULL, not_before timestamptz DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_title text := attendrix_impl.announced_text('title', title, most => 200);
    new_body text := attendrix_impl.announced_text('body', body, most => 1000);
    leaves_at timestamptz := attendrix_impl.announced_time(not_before);
    earlier attendrix_impl.announcement :=
        attendrix_impl.locked_announcement(id, may_have_left => false);
BEGIN
    IF earlier.cancelled_at IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('announcement %s was cancelled', id),
            HINT = 'Announce it anew.';
    END IF;
    UPDATE attendrix_impl.announcement
    SET title = coalesce(new_title, earlier.title),
        body = coalesce(new_body, earlier.body),
        not_before = coalesce(leaves_at, earlier.not_before),
        edited_at = now()
    WHERE announcement.id = earlier.id;
    PERFORM attendrix_impl.schedule_announcement(earlier.id);
END $$;
COMMENT ON FUNCTION attendrix.edit_announcement IS
    'Changes an announcement that has not left. NULL keeps what it has.';

CREATE FUNCTION attendrix.cancel_announcement(id bigint, stop_rest boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier attendrix_impl.announcement :=
        attendrix_impl.locked_announcement(id, may_have_left => stop_rest IS TRUE);
BEGIN
    UPDATE attendrix_impl.announcement
    SET cancelled_at = now()
    WHERE announcement.id = earlier.id AND cancelled_at IS NULL;
    PERFORM attendrix_impl.schedule_announcement(earlier.id);
    -- Or they would seem to wait until quiet hours end.
    UPDATE attendrix.notification_log SET due_at = now()
    WHERE (user_id, dedup_key) IN (
        SELECT user_id, dedup_key FROM attendrix.notification_log
        WHERE expires_at = earlier.expires_at AND subject = 'announcement:' || earlier.id
          AND due_at > now() AND outcome = 'held'
        FOR UPDATE SKIP LOCKED);
END $$;
COMMENT ON FUNCTION attendrix.cancel_announcement IS
    'Cancels an announcement that has not left. With stop_rest it may have, and those who are '
    'still waiting for it do not get it.';

CREATE VIEW attendrix.announcements AS
SELECT announcement.id,
       CASE WHEN announcement.left_at IS NULL AND announcement.cancelled_at IS NULL THEN
                CASE WHEN EXISTS (SELECT FROM attendrix_impl.job
                                  WHERE subject = announcement.id::text
                                    AND kind = 'send_announcement')
                     THEN 'waiting' ELSE 'failed'
                END
            WHEN announcement.left_at IS NULL THEN 'cancelled'
            WHEN announcement.cancelled_at IS NOT NULL THEN 'stopped'
            WHEN tally.pending + tally.held + tally.sending > 0 THEN 'sending'
            ELSE 'sent'
       END AS state,
       announcement.title, announcement.body, announcement.course_id, announcement.lab_group,
       announcement.batch_id, announcement.urgent, announcement.not_before,
       announcement.created_at, announcement.edited_at, announcement.cancelled_at,
       announcement.left_at,
       CASE WHEN announcement.left_at IS NULL THEN coalesce(
           (SELECT max(last_error) FROM attendrix_impl.job
            WHERE subject = announcement.id::text AND kind = 'send_announcement'),
           (SELECT max(reason) FROM attendrix_impl.dead_letter
            WHERE subject = announcement.id::text AND job = 'send_announcement'))
       END AS last_error,
       tally.*
FROM attendrix_impl.announcement,
     LATERAL (
         SELECT count(*) AS students,
                count(*) FILTER (WHERE outcome = 'pending') AS pending,
                count(*) FILTER (WHERE outcome = 'held') AS held,
                count(*) FILTER (WHERE outcome = 'sending') AS sending,
                count(*) FILTER (WHERE outcome = 'accepted') AS accepted,
                count(*) FILTER (WHERE outcome = 'no_device') AS no_device,
                count(*) FILTER (WHERE outcome = 'switched_off') AS switched_off,
                count(*) FILTER (WHERE outcome = 'quiet_hours') AS quiet_hours,
                count(*) FILTER (WHERE outcome = 'capped') AS capped,
                count(*) FILTER (WHERE outcome = 'expired') AS expired,
                count(*) FILTER (WHERE outcome = 'obsolete') AS obsolete,
                count(*) FILTER (WHERE outcome = 'before_cutover') AS before_cutover,
                count(*) FILTER (WHERE outcome = 'failed') AS failed
         FROM attendrix.notification_log AS log
         WHERE log.expires_at = announcement.expires_at
           AND log.subject = 'announcement:' || announcement.id
     ) AS tally;
COMMENT ON VIEW attendrix.announcements IS
    'Each announcement with its state (waiting, failed, cancelled, sending, sent or stopped) and a '
    'count for each outcome.';
