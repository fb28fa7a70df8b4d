-- What a channel's answer makes of a call. src/push/settle.rs is the other half.

CREATE FUNCTION attendrix_impl.accepted_by(channel text, remark text) RETURNS text
IMMUTABLE RETURN 'accepted by ' || attendrix_impl.channel_title(channel) || coalesce(remark, '');
COMMENT ON FUNCTION attendrix_impl.accepted_by IS 'What the log says of a push that was taken.';

CREATE FUNCTION attendrix_impl.settle_pushes(answers jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH settled AS (
        DELETE FROM attendrix_impl.push_call
        USING jsonb_to_recordset(answers) AS answer (
            idempotency_key uuid, onesignal_id text, remark text, unreached jsonb, cause text)
        WHERE push_call.idempotency_key = ANY (ARRAY[answer.idempotency_key])
        RETURNING push_call.idempotency_key, push_call.user_ids, push_call.dedup_keys,
                  push_call.channel, push_call.reached_devices <> '{}' AS is_counted,
                  push_call.is_marked, push_call.content ->> 'title' AS title,
                  push_call.content ->> 'body' AS body,
                  attendrix_impl.accepted_by(push_call.channel, answer.remark) AS reason,
                  answer.onesignal_id, answer.unreached, answer.cause
    ), recipient AS (
        SELECT *, unreached IS NULL OR NOT unreached ? user_id::text AS is_reached FROM (
            SELECT idempotency_key, channel, is_counted, is_marked, title, body, reason,
                   onesignal_id, unreached, cause,
                   unnest(user_ids) AS user_id, unnest(dedup_keys) AS dedup_key
            FROM settled
        ) AS listed
    ), answered AS (
        UPDATE attendrix.notification_log AS log
        SET onesignal_id = recipient.onesignal_id,
            decided_at = now(),
            due_at = NULL,
            idempotency_key = recipient.idempotency_key,
            -- A marked row has its words, unless its student has been erased.
            title = CASE WHEN is_marked THEN log.title ELSE recipient.title END,
            body = CASE WHEN is_marked THEN log.body ELSE recipient.body END,
            outcome = CASE WHEN is_reached THEN 'accepted' ELSE 'no_device' END,
            reason = CASE WHEN is_reached THEN recipient.reason
                          ELSE concat_ws(': ', 'no subscribed device', recipient.cause)
                     END,
            channel = CASE WHEN is_reached THEN recipient.channel END
        FROM recipient
        WHERE log.user_id = ANY (ARRAY[recipient.user_id]) AND log.dedup_key = recipient.dedup_key
          -- One that was passed on has the key of its next call.
          AND CASE WHEN is_marked THEN log.idempotency_key = recipient.idempotency_key
                   ELSE log.outcome IN ('pending', 'held')
              END
        RETURNING log.user_id, log.dedup_key, log.change, log.notification_type, log.outcome,
                  recipient.channel, recipient.is_counted
    ), known AS (
        DELETE FROM attendrix_impl.notice USING answered
        WHERE answered.change IS NOT NULL
          AND notice.user_id = ANY (ARRAY[answered.user_id])
          AND notice.dedup_key = answered.dedup_key
    )
    INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
    SELECT channel, notification_type, outcome, count(*) FROM answered
    WHERE NOT is_counted
    GROUP BY channel, notification_type, outcome;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_pushes IS
    'Records the channels'' answers in the log, and deletes their calls.';

CREATE FUNCTION attendrix_impl.pass_on_pushes(onward jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.mark_calls(ARRAY(
        SELECT DISTINCT (pair ->> 0)::uuid FROM jsonb_array_elements(onward) AS pair));
    WITH planned AS MATERIALIZED (
        SELECT earlier.idempotency_key AS earlier_key, earlier.content, earlier.frozen_at,
               earlier.tried_at, earlier.expires_at, next.*
        FROM jsonb_array_elements(onward) AS pair,
             jsonb_to_record(pair -> 1) AS next (
                 idempotency_key uuid, user_ids uuid[], dedup_keys text[], external_ids jsonb,
                 channel text, passed_channels text[]),
             -- Its stored words, which hold no link's secret.
             attendrix_impl.push_call AS earlier
        WHERE earlier.idempotency_key = ANY (ARRAY[(pair ->> 0)::uuid])
    ), moved AS (
        UPDATE attendrix.notification_log AS log
        SET idempotency_key = planned.idempotency_key,
            channel = planned.channel,
            outcome = 'sending',
            reason = 'on its way to ' || attendrix_impl.channel_title(planned.channel)
        FROM planned
        WHERE log.user_id = ANY (planned.user_ids) AND log.dedup_key = planned.dedup_keys[1]
          AND log.idempotency_key = planned.earlier_key
          -- An erased student's row has no words.
          AND log.body IS NOT NULL
        RETURNING planned.*
    )
    INSERT INTO attendrix_impl.push_call (
        idempotency_key, content, user_ids, dedup_keys, frozen_at, tried_at, expires_at, due_at,
        claimed, history, external_ids, channel, passed_channels)
    SELECT idempotency_key, content, user_ids, dedup_keys, frozen_at, tried_at, expires_at, now(),
           false, '{"untried": true}', external_ids, channel, passed_channels
    FROM moved;
END $$;
COMMENT ON FUNCTION attendrix_impl.pass_on_pushes IS
    'Gives recipients whom a call could not reach a call by their next channel, in the same words.';

CREATE FUNCTION attendrix_impl.note_reached_devices(call_key uuid, ids bigint[], remark text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.mark_calls(ARRAY[call_key]);
    WITH noted AS (
        UPDATE attendrix_impl.push_call SET reached_devices = reached_devices || ids
        WHERE idempotency_key = call_key
        RETURNING user_ids, dedup_keys, channel
    ), accepted AS (
        UPDATE attendrix.notification_log AS log
        SET outcome = 'accepted', decided_at = now(),
            reason = attendrix_impl.accepted_by(noted.channel, remark)
        FROM noted
        WHERE log.user_id = ANY (noted.user_ids) AND log.dedup_key = noted.dedup_keys[1]
          AND log.outcome <> 'accepted' AND log.body IS NOT NULL
        RETURNING log.channel, log.notification_type
    )
    INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
    SELECT channel, notification_type, 'accepted', 1 FROM accepted;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_reached_devices IS
    'Notes the devices that a call has reached while it goes on for others. The log says accepted '
    'from then on, whatever becomes of those.';
