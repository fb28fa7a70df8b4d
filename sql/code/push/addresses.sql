-- Where students can be reached: their devices, and their mail.

CREATE FUNCTION attendrix_impl.read_device(channel text, address jsonb) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'read_device_wrapper';
COMMENT ON FUNCTION attendrix_impl.read_device IS
    'NewDevice of crates/rules/src/push/device.rs, or an error that says what is wrong.';

CREATE FUNCTION attendrix.add_device(user_id uuid, channel text, address jsonb) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most constant integer := 20;
    owner uuid := user_id;
    checked jsonb;
    device_id bigint;
BEGIN
    PERFORM attendrix_impl.require_student(owner);
    PERFORM attendrix_impl.require('channel', channel IS NOT NULL),
            attendrix_impl.require('address', address IS NOT NULL);
    checked := attendrix_impl.read_device(channel, address);
    INSERT INTO attendrix_impl.device (user_id, channel, identity_hash, address, service)
    VALUES (owner, checked ->> 'channel', attendrix_impl.hashed(checked ->> 'identity'),
            checked -> 'address', checked ->> 'service')
    ON CONFLICT (identity_hash) DO UPDATE
    SET user_id = owner, channel = excluded.channel, address = excluded.address,
        service = excluded.service, added_at = excluded.added_at,
        refusal = CASE WHEN device.address = excluded.address THEN device.refusal END
    RETURNING id INTO device_id;
    DELETE FROM attendrix_impl.device WHERE id = ANY (ARRAY(
        SELECT id FROM attendrix_impl.device AS own
        WHERE own.user_id = owner
        ORDER BY added_at DESC, id DESC
        OFFSET most));
    RETURN device_id;
END $$;
COMMENT ON FUNCTION attendrix.add_device IS
    'Adds an FCM token or a browser''s subscription, and returns its id. An address belongs to '
    'whoever added it last, and a person keeps their newest 20.';

CREATE FUNCTION attendrix.remove_device(user_id uuid, id bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM attendrix_impl.device
    WHERE device.user_id = remove_device.user_id AND device.id = remove_device.id;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix.remove_device IS
    'Removes one of this person''s devices. False if they have none with that id.';

CREATE VIEW attendrix.devices AS
SELECT id, user_id, channel, service, added_at, refusal FROM attendrix_impl.device;
COMMENT ON VIEW attendrix.devices IS
    'Each device, without its address. service is the host of a browser''s push service, and '
    'refusal why the device could not have its last push.';

CREATE FUNCTION attendrix_impl.remove_dead_devices(call_key uuid, ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM attendrix_impl.device WHERE id = ANY (ARRAY(
        SELECT id FROM attendrix_impl.device
        WHERE id = ANY (ids) AND added_at < (
            SELECT tried_at FROM attendrix_impl.push_call WHERE idempotency_key = call_key)
        FOR UPDATE SKIP LOCKED));
END $$;
COMMENT ON FUNCTION attendrix_impl.remove_dead_devices IS
    'Removes the devices that an attempt found dead, but for one that has been added again since.';

CREATE FUNCTION attendrix_impl.note_refusals(refusals jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.device SET refusal = refusals ->> id::text
    WHERE id = ANY (ARRAY(
        SELECT id FROM attendrix_impl.device
        WHERE id = ANY (ARRAY(SELECT jsonb_object_keys(refusals)::bigint))
        FOR UPDATE SKIP LOCKED));
END $$;
COMMENT ON FUNCTION attendrix_impl.note_refusals IS
    'Notes, by id, why devices could not have a push, or with a null that they can again.';

CREATE FUNCTION attendrix_impl.email_address(reader uuid) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT min(nullif(attendrix_impl.trimmed(address), ''))
            FROM attendrix_app.email_addresses WHERE user_id = reader);
END $$;
COMMENT ON FUNCTION attendrix_impl.email_address IS 'Where someone''s mail would go now, or NULL.';

CREATE FUNCTION attendrix_impl.has_email_addresses() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM attendrix_app.email_addresses WHERE address <> '');
END $$;
COMMENT ON FUNCTION attendrix_impl.has_email_addresses IS
    'Whether anyone has an address. If not, their column is gone or is being loaded, and it cannot '
    'be said that a student has none.';

CREATE FUNCTION attendrix_impl.wants_news_email(student uuid) RETURNS boolean
STABLE RETURN NOT EXISTS (
    SELECT FROM attendrix_impl.news_email_choice WHERE user_id = student AND NOT is_wanted
);
COMMENT ON FUNCTION attendrix_impl.wants_news_email IS 'True until they unsubscribe.';

CREATE FUNCTION attendrix.set_news_email(user_id uuid, wanted boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_student(user_id);
    INSERT INTO attendrix_impl.news_email_choice (user_id, is_wanted)
    VALUES (user_id, wanted IS NOT FALSE)
    ON CONFLICT ON CONSTRAINT news_email_choice_pkey DO UPDATE SET is_wanted = excluded.is_wanted;
END $$;
COMMENT ON FUNCTION attendrix.set_news_email IS
    'Sets whether the channel email may reach this person, as it may at first. Reports are apart.';

CREATE FUNCTION attendrix_impl.addresses(students uuid[], in_use text[]) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    awaits_email boolean;
BEGIN
    IF 'email' = ANY (in_use) THEN
        awaits_email := NOT attendrix_impl.has_email_addresses();
    END IF;
    RETURN (
        SELECT coalesce(json_strip_nulls(json_object_agg(student, json_build_object(
            'devices', CASE WHEN in_use && '{fcm,webpush}' THEN (
                SELECT json_agg(address || jsonb_build_object('id', id, 'refusal', refusal))
                FROM attendrix_impl.device WHERE user_id = student
            ) END,
            'email', CASE WHEN 'email' = ANY (in_use) AND attendrix_impl.wants_news_email(student)
                          THEN left(attendrix_impl.email_address(student), 1000)
                     END,
            'awaits_email',
            CASE WHEN awaits_email THEN attendrix_impl.wants_news_email(student) END,
            'full_name', CASE WHEN 'webhook' = ANY (in_use) THEN (
                SELECT left(full_name, 200) FROM attendrix_app.students
                WHERE user_id = student LIMIT 1
            ) END))), '{}')
        FROM unnest(students) AS student);
END $$;
COMMENT ON FUNCTION attendrix_impl.addresses IS
    'By user id, Addresses of crates/rules/src/push/route.rs, as far as these channels need them.';
