-- The messages that 0.3.0 no longer reads. The workers make jobs of the rest.

-- Only now has the public view stopped reading them.
ALTER TABLE attendrix_impl.announcement DROP due_at, DROP last_error;

-- 0.1.0's triggers said what had happened to classes and tasks. That becomes revisions.
CREATE FUNCTION attendrix_retired.declare_changes(of_kind text, verbs jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    number bigint;
BEGIN
    UPDATE attendrix_impl.publishing SET change = change + 1 RETURNING change INTO number;
    INSERT INTO attendrix_impl.revision (change, item_id, course, verb, before, is_announced)
    SELECT number, item.item_id, attendrix_impl.course_of(item), declared.verb,
           attendrix_impl.version(item) || CASE declared.verb
               WHEN 'cancelled' THEN '{"is_on": true}'
               WHEN 'restored' THEN '{"is_on": false, "is_heard": true}'
               WHEN 'moved' THEN '{"is_vague": true}'
               WHEN 'added' THEN '{"is_on": false, "is_vague": true}'
           END::jsonb,
           true
    FROM jsonb_each_text(verbs) AS declared (id, verb)
    JOIN attendrix_impl.published AS item
      ON item.app_id = ANY (ARRAY[declared.id::uuid]) AND item.kind = of_kind AND NOT item.is_gone
    -- A task is new only once.
    WHERE of_kind = 'class' OR NOT EXISTS (
        SELECT FROM attendrix_impl.revision WHERE revision.item_id = item.item_id AND is_announced
    );
END $$;

DO $$
DECLARE
    message attendrix_impl.message;
    errand uuid;
    archived boolean;
    queue_name text;
BEGIN
    FOR message IN
        SELECT * FROM attendrix_impl.messages('notification_queue')
        WHERE jsonb_typeof(body) = 'object' AND body ?| '{class_changes,published_tasks}'
        ORDER BY msg_id
    LOOP
        BEGIN
            PERFORM attendrix_retired.declare_changes('class', message.body -> 'class_changes')
            WHERE message.body ? 'class_changes';
            PERFORM attendrix_retired.declare_changes('task', jsonb_object_agg(id, 'added'::text))
            FROM jsonb_array_elements_text(message.body -> 'published_tasks') AS id
            HAVING count(*) > 0;
            PERFORM attendrix_impl.delete_messages('notification_queue', ARRAY[message.msg_id]);
        EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
            -- It stays, and becomes a dead letter as it would have.
            NULL;
        END;
    END LOOP;

    -- An errand named a consent or a farewell, and "next" was a sync's priority.
    FOREACH archived IN ARRAY '{false,true}'::boolean[] LOOP
        FOR message IN
            SELECT * FROM attendrix_impl.messages('gcal_sync_queue', archived => archived)
            WHERE jsonb_typeof(body) = 'object' AND body ?| '{errand,next}'
        LOOP
            errand := attendrix_impl.as_uuid(message.body ->> 'errand');
            IF errand IS NULL THEN
                message.body := message.body - 'next';
                PERFORM attendrix_impl.rewrite_message('gcal_sync_queue', message, archived);
            ELSIF archived THEN
                UPDATE attendrix_impl.dead_letter SET job = 'revoke_grant', subject = errand
                WHERE queue = 'gcal_sync_queue' AND msg_id = message.msg_id;
            ELSE
                PERFORM attendrix_impl.delete_messages('gcal_sync_queue', ARRAY[message.msg_id]);
            END IF;
        END LOOP;
    END LOOP;
    INSERT INTO attendrix_impl.job (kind, subject)
    SELECT 'connect_google', id FROM attendrix_impl.consent WHERE status = 'pending'
    UNION ALL
    SELECT 'revoke_grant', id FROM attendrix_impl.revocation
    WHERE id::text NOT IN (SELECT subject FROM attendrix_impl.dead_letter WHERE job IS NOT NULL);

    -- A message that an old worker had claimed is hidden, and so is its run or its student.
    FOREACH queue_name IN ARRAY '{gcal_sync_queue,scheduled_job_queue}'::text[] LOOP
        FOR message IN
            SELECT * FROM attendrix_impl.messages(queue_name) WHERE headers ? 'attendrix_claim'
        LOOP
            PERFORM attendrix_impl.release_locks(
                attendrix_impl.as_uuid(message.headers ->> 'attendrix_claim'));
            message.vt := now();
            PERFORM attendrix_impl.rewrite_message(queue_name, message);
        END LOOP;
    END LOOP;
END $$;
DROP FUNCTION attendrix_retired.declare_changes;
