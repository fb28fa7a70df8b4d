-- The tables of install/push.sql, from 0.1.0.

ALTER TABLE attendrix.notification_log
    ADD COLUMN task_finished boolean NOT NULL DEFAULT false,
    ADD CONSTRAINT outcome_is_known CHECK (outcome IN (
        'pending', 'held', 'sending', 'accepted', 'no_device', 'switched_off', 'quiet_hours',
        'expired', 'superseded', 'obsolete', 'capped', 'before_cutover', 'failed'
    ));
COMMENT ON COLUMN attendrix.notification_log.task_finished IS
    'It was dropped because the student had finished its task, and gets no second chance.';

-- 0.1.0 recorded this in the reason alone.
UPDATE attendrix.notification_log
SET task_finished = true
WHERE outcome OPERATOR(pg_catalog.=) 'obsolete'
  AND reason OPERATOR(pg_catalog.=) 'the student has finished the task';

COMMENT ON COLUMN attendrix.notification_log.change IS
    'For news of the timetable, the number of the change that first called for it.';

CREATE TABLE attendrix_impl.news_cursor (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    change bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 200);
COMMENT ON TABLE attendrix_impl.news_cursor IS
    'The last change whose students have been given a log row.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.news_cursor', '');

CREATE TABLE attendrix_impl.told (
    user_id uuid PRIMARY KEY,
    -- The student knows the timetable as it was after this change, but for their beliefs.
    through bigint NOT NULL,
    -- At most this many items have changed for them since; 0 if no news is owed.
    owed_items integer NOT NULL,
    changed_at timestamptz NOT NULL,
    -- The log row that will tell them, or that last did.
    dedup_key text COLLATE "C" NOT NULL,
    -- Burst in crates/rules/src/news/burst.rs.
    burst jsonb
) WITH (fillfactor = 70);
COMMENT ON TABLE attendrix_impl.told IS 'How far each student has been told of changes.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.told', '');

CREATE TABLE attendrix_impl.belief (
    user_id uuid NOT NULL,
    item_id uuid NOT NULL,
    stance jsonb NOT NULL,
    PRIMARY KEY (user_id, item_id)
);
COMMENT ON TABLE attendrix_impl.belief IS
    'What a student takes an item to be, if they heard that it is off or missed its last news.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.belief', '');

CREATE TABLE attendrix_impl.notice (
    user_id uuid NOT NULL,
    dedup_key text COLLATE "C" NOT NULL,
    -- It tells how these items changed between two changes.
    item_ids uuid[] NOT NULL,
    since bigint NOT NULL,
    through bigint NOT NULL,
    -- The push whose delivery ends the doubt: itself, or a later one that says it all again.
    settled_by text COLLATE "C" NOT NULL,
    PRIMARY KEY (user_id, dedup_key)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
COMMENT ON TABLE attendrix_impl.notice IS
    'News that has been worded, and that may or may not have reached its student.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.notice', '');

-- 0.1.0 kept the latest change of each class, as a verb. At the first publication a class's item_id
-- is its class_id.
INSERT INTO attendrix_impl.news_cursor (change) SELECT change FROM attendrix_impl.publishing;

INSERT INTO attendrix_impl.revision (
    change, item_id, course, verb, before, is_announced, revised_at)
SELECT change, class_id, '', kind,
       CASE kind
           WHEN 'cancelled' THEN '{"is_on": true}'
           WHEN 'restored' THEN '{"is_on": false, "is_heard": true}'
           WHEN 'moved' THEN '{"is_vague": true}'
       END::jsonb,
       true, noted_at
FROM attendrix_impl.class_notice;

INSERT INTO attendrix_impl.told (user_id, through, owed_items, changed_at, dedup_key)
SELECT user_id, min(change) - 1, count(*), max(created_at),
       (array_agg(dedup_key ORDER BY change DESC))[1]
FROM attendrix.notification_log
WHERE change IS NOT NULL AND due_at IS NOT NULL
GROUP BY user_id;

INSERT INTO attendrix_impl.notice (user_id, dedup_key, item_ids, since, through, settled_by)
SELECT log.user_id, log.dedup_key, array_agg(class_notice.class_id), change - 1, change,
       log.dedup_key
FROM attendrix.notification_log AS log
JOIN attendrix_impl.class_notice USING (change)
WHERE log.idempotency_key IN (SELECT idempotency_key FROM attendrix_impl.push_call)
GROUP BY log.user_id, log.dedup_key, change;

-- A digest's row does not say which of its statement's classes were the student's. A belief about
-- another's class does no harm.
INSERT INTO attendrix_impl.belief (user_id, item_id, stance)
SELECT log.user_id, class_notice.class_id, '{"is_on": false, "is_heard": true}'
FROM attendrix.notification_log AS log
JOIN attendrix_impl.class_notice USING (change)
WHERE class_notice.kind = 'cancelled'
  AND log.idempotency_key IS NOT NULL
  AND log.subject IN ('class:' || class_notice.class_id, 'change:' || change);

ALTER EXTENSION attendrix DROP TABLE attendrix_impl.class_notice;
DROP TABLE attendrix_impl.class_notice;

ALTER TABLE attendrix.notification_log ADD COLUMN quiet_until timestamptz;
COMMENT ON COLUMN attendrix.notification_log.quiet_until IS
    'The end of the quiet hours that held it, as they were then.';
ALTER TABLE attendrix_impl.push_call
    ADD COLUMN quiet_until timestamptz,
    ADD COLUMN external_ids jsonb;

UPDATE attendrix.notification_log
SET quiet_until = due_at
WHERE due_at IS NOT NULL AND pg_catalog.starts_with(reason, 'held: quiet hours');

CREATE TABLE attendrix_impl.announcement (
    id bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    title text NOT NULL,
    body text NOT NULL,
    course_id text,
    lab_group text,
    batch_id text,
    urgent boolean NOT NULL,
    not_before timestamptz NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    edited_at timestamptz,
    cancelled_at timestamptz,
    -- When the worker next tries to read its audience; NULL once it has left or is cancelled.
    due_at timestamptz,
    last_error text,
    left_at timestamptz,
    -- The same as that of its log rows, which are found by it.
    expires_at timestamptz,
    CONSTRAINT waits_until_left_or_cancelled
        CHECK ((due_at IS NOT NULL) = (left_at IS NULL AND cancelled_at IS NULL))
);
COMMENT ON TABLE attendrix_impl.announcement IS
    'A notice to a course, a group or a batch. It has log rows from the moment that it leaves.';
CREATE INDEX ON attendrix_impl.announcement (due_at) WHERE due_at IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.announcement', '');
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.announcement_id_seq', '');

CREATE TABLE attendrix_impl.tally (
    provider text NOT NULL,
    notification_type text NOT NULL,
    -- Exactly one of these two: how they ended, or at most how many seconds late they left.
    outcome text,
    late_within float8,
    recipients bigint NOT NULL,
    late_seconds float8
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
COMMENT ON TABLE attendrix_impl.tally IS
    'Counts for the metrics. Workers only append, so no row is hot, and the sweep adds them up.';
