-- The stock functions of attendrix_app: all that attendrix writes to the app's tables.

DELETE FROM attendrix_impl.adapter_part WHERE signature IS NOT NULL;

INSERT INTO attendrix_impl.adapter_part (name, signature, about, definition) VALUES
('show_google_status',
 '(student uuid, email text, calendar text, status text, error text, '
 'synced_at timestamp with time zone, connecting boolean)',
 'Writes the row that the phone reads, if it differs. Only connecting creates it or switches sync '
 'on.', $body$
    DECLARE
        -- Assigning to a row of the table converts to its own types, enums too.
        typed {user_google_integrations};
        stored {user_google_integrations};
    BEGIN
        typed.user_id := student;
        typed.sync_status := status;
        SELECT * INTO stored FROM {user_google_integrations} AS integration
        WHERE integration.user_id = typed.user_id;
        IF FOUND THEN
            -- Any write may fail a REPEATABLE READ transaction of the app's, so the time of a sync
            -- is worth one only when it is half a day out.
            IF (stored.google_email::text, stored.calendar_id::text, stored.sync_status::text,
                stored.last_error::text, stored.is_sync_enabled::boolean,
                stored.last_synced_at IS NULL)
               IS NOT DISTINCT FROM
               (coalesce(email, stored.google_email::text), calendar, status, error,
                connecting OR (status <> 'disconnected' AND stored.is_sync_enabled IS NOT FALSE),
                synced_at IS NULL)
               AND (stored.last_synced_at::timestamptz < synced_at - interval '12 hours')
                   IS NOT TRUE
            THEN
                RETURN;
            END IF;
            PERFORM FROM {user_google_integrations} AS integration
            WHERE integration.user_id = typed.user_id FOR NO KEY UPDATE NOWAIT;
            UPDATE {user_google_integrations} AS integration
            SET google_email = coalesce(email, integration.google_email),
                calendar_id = calendar,
                sync_status = typed.sync_status,
                last_error = error,
                last_synced_at = synced_at,
                updated_at = now(),
                is_sync_enabled = connecting
                    OR (status <> 'disconnected' AND integration.is_sync_enabled IS NOT FALSE)
            WHERE integration.user_id = typed.user_id;
        ELSIF connecting THEN
            -- The token is not in Vault, but the column may not be NULL.
            INSERT INTO {user_google_integrations}
                (user_id, google_email, calendar_id, is_sync_enabled, vault_secret_id, sync_status)
            VALUES (typed.user_id, email, calendar, true, gen_random_uuid(), typed.sync_status);
        END IF;
    END$body$),

('store_event_ids',
 '(student uuid, class_ids uuid[], event_ids text[])',
 'Replaces a student''s event ids in the app''s table, for the way back.', $body$
    BEGIN
        DELETE FROM {user_calendar_events} AS event
        WHERE event.user_id::uuid = student AND event.class_id::uuid = ANY (class_ids)
          AND (event.class_id::uuid, event.google_event_id::text) NOT IN (
              SELECT * FROM unnest(class_ids, event_ids) AS ours (class_id, event_id)
              WHERE ours.event_id IS NOT NULL);
        INSERT INTO {user_calendar_events} (user_id, class_id, google_event_id)
        SELECT student, event.class_id, event.event_id
        FROM unnest(class_ids, event_ids) AS event (class_id, event_id)
        WHERE event.event_id IS NOT NULL AND NOT EXISTS (
            SELECT FROM {user_calendar_events} AS kept
            WHERE kept.user_id::uuid = student AND kept.class_id::uuid = event.class_id);
    END$body$),

('edit_classes',
 '(edits jsonb)',
 'Changes, adds or removes classes for the office''s pages. A new one copies the class "like_id".',
 $body$
    DECLARE
        edit record;
        -- Filling a row of the table converts to its own types, enums too.
        typed {classes};
        model {classes};
        given jsonb;
        columns text;
    BEGIN
        FOR edit IN
            SELECT * FROM jsonb_to_recordset(edits) AS listed (
                class_id uuid, like_id uuid, is_removed boolean, lab_group text,
                starts_at timestamptz, ends_at timestamptz, venue text, is_cancelled boolean,
                cancellation_reason text)
        LOOP
            given := to_jsonb(edit) || jsonb_build_object(
                'scheduled_start', edit.starts_at, 'scheduled_end', edit.ends_at);
            typed := jsonb_populate_record(typed, given);
            IF edit.is_removed THEN
                DELETE FROM {classes} AS class WHERE class.class_id = typed.class_id;
            ELSIF edit.like_id IS NULL THEN
                UPDATE {classes} AS class
                SET scheduled_start = typed.scheduled_start, scheduled_end = typed.scheduled_end,
                    venue = typed.venue, is_cancelled = typed.is_cancelled,
                    cancellation_reason = typed.cancellation_reason
                WHERE class.class_id = typed.class_id;
            ELSE
                SELECT * INTO model FROM {classes} AS class
                WHERE class.class_id::uuid = edit.like_id;
                SELECT string_agg(name, ', ') INTO columns
                FROM unnest(ARRAY[
                    'class_id', 'course_id', 'batch_id', 'semester_id', 'lab_group',
                    'scheduled_start', 'scheduled_end', 'venue', 'is_extra_class'
                ]) AS name
                WHERE to_jsonb(model) ? name;
                EXECUTE format('INSERT INTO %1$s (%2$s) SELECT %2$s FROM (SELECT ($1).*) AS fresh',
                               pg_typeof(model), columns)
                USING jsonb_populate_record(model, given || '{"is_extra_class": true}');
            END IF;
        END LOOP;
    END$body$),

('store_picture',
 '(picture jsonb)',
 'Inserts or corrects one day''s picture. It writes only columns that exist, and never blanks one.',
 $body$
    DECLARE
        -- Filling a row of the table converts to its own types, enums too.
        stored {apod};
        fresh {apod};
        known boolean;
        columns text;
    BEGIN
        SELECT * INTO stored
        FROM {apod} AS earlier
        WHERE earlier.apod_date::date = (picture ->> 'apod_date')::date;
        known := FOUND;
        picture := jsonb_strip_nulls(picture);
        IF known AND picture ->> 'description' = '' THEN
            picture := picture - 'description';
        END IF;
        IF known AND picture ->> 'media_type' = 'other' THEN
            picture := picture - 'media_type';
        END IF;
        IF known AND to_jsonb(jsonb_populate_record(stored, picture)) = to_jsonb(stored) THEN
            RETURN;
        END IF;

        picture := picture || jsonb_build_object('fetched_at', now());
        fresh := jsonb_populate_record(stored, picture);
        SELECT string_agg(name, ', ') INTO columns
        FROM unnest(ARRAY[
            'apod_date', 'title', 'description', 'media_type', 'image_url', 'hd_image_url',
            'share_url', 'copyright', 'fetched_at'
        ]) AS name
        WHERE picture ? name AND to_jsonb(fresh) ? name;
        IF known THEN
            EXECUTE format(
                'UPDATE %1$s SET (%2$s) = (SELECT %2$s FROM (SELECT ($1).*) AS fresh) '
                'WHERE apod_date = ($1).apod_date', pg_typeof(fresh), columns)
            USING fresh;
        ELSE
            EXECUTE format(
                'INSERT INTO %1$s (%2$s) SELECT %2$s FROM (SELECT ($1).*) AS fresh',
                pg_typeof(fresh), columns)
            USING fresh;
        END IF;
    END$body$);
