-- The tables of install/push.sql, from 0.2.0. finish.sql fills their new columns, and then drops
-- the old ones.

ALTER TABLE attendrix.notification_log ADD COLUMN change_lists uuid[];
COMMENT ON COLUMN attendrix.notification_log.change_lists IS
    'For news of the timetable, what attendrix.notification_changes shows of it.';

ALTER TABLE attendrix_impl.told
    ADD COLUMN is_owed boolean NOT NULL DEFAULT false,
    ADD COLUMN courses text[] NOT NULL DEFAULT '{}',
    ADD COLUMN memory jsonb;

CREATE TABLE attendrix_impl.change_list (
    -- A hash of the rest.
    id uuid PRIMARY KEY,
    -- It is true as of this change.
    through bigint NOT NULL,
    item_ids uuid[] NOT NULL,
    courses text[] NOT NULL,
    -- Each is a Change of crates/rules/src/news/mod.rs.
    changes jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
COMMENT ON TABLE attendrix_impl.change_list IS
    'The changes to one course that a push stands for. All who are told the same share a row.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.change_list', '');

ALTER TABLE attendrix_impl.notice ADD COLUMN change_lists uuid[];

-- It has no key, without which a publication of all tables would refuse its deletes.
ALTER TABLE attendrix_impl.tally REPLICA IDENTITY FULL;

COMMENT ON TABLE attendrix_impl.push_call IS
    'Calls to OneSignal that are not settled. Their key and text never change, and they gain no '
    'recipient.';

INSERT INTO attendrix_impl.job (kind, subject, due_at, priority)
SELECT 'send_announcement', id, not_before, CASE WHEN urgent THEN '-infinity' ELSE not_before END
FROM attendrix_impl.announcement
WHERE due_at IS NOT NULL;
ALTER TABLE attendrix_impl.announcement DROP CONSTRAINT waits_until_left_or_cancelled;

ALTER TABLE attendrix_impl.stock_type ADD collapses boolean NOT NULL DEFAULT false;
UPDATE attendrix_impl.push_call
SET content = content || pg_catalog.jsonb_build_object(
    'collapses', content ->> 'subject' IS NOT NULL AND content ->> 'notification_type'
        IN ('class_reminder', 'mess_reminder', 'daily_brief', 'weekly_summary'));

COMMENT ON TABLE attendrix_impl.announcement IS
    'A push to a course, a group or a batch. It has log rows from the moment that it leaves.';
