-- Notification types, their wording, the log, calls by the channels, and students' devices.

CREATE TABLE attendrix_impl.stock_type (
    notification_type text PRIMARY KEY,
    urgent boolean NOT NULL,
    quiet_hours text NOT NULL,
    lifetime interval NOT NULL,
    preference text,
    path text NOT NULL,
    -- Only the latest push of the type matters, so on the phone it replaces the one before.
    collapses boolean NOT NULL DEFAULT false,
    -- A reminder or a brief, which is neither kept in the inbox nor mailed.
    is_routine boolean NOT NULL DEFAULT false
);
COMMENT ON TABLE attendrix_impl.stock_type IS 'The notification types that come with attendrix.';

CREATE TABLE attendrix.notification_types (
    notification_type text PRIMARY KEY
        CONSTRAINT name_is_lower_snake_case
        CHECK (notification_type ~ '^[a-z][a-z0-9_]{0,62}$'),
    enabled boolean,
    urgent boolean,
    quiet_hours text
        CONSTRAINT quiet_hours_is_bypass_drop_or_hold
        CHECK (quiet_hours IN ('bypass', 'drop', 'hold')),
    lifetime interval
        CONSTRAINT lifetime_is_one_second_to_28_days
        CHECK (lifetime BETWEEN '1 second' AND '28 days'),
    preference text,
    deep_link text,
    channels text[]
);
COMMENT ON TABLE attendrix.notification_types IS
    'A team''s own types, and its changes to stock ones. A NULL column keeps the stock value or '
    'the default.';
COMMENT ON COLUMN attendrix.notification_types.urgent IS
    'Goes ahead of other pushes, at high priority.';
COMMENT ON COLUMN attendrix.notification_types.lifetime IS
    'How long after it is due a push is still worth sending.';
COMMENT ON COLUMN attendrix.notification_types.preference IS
    'A boolean column of user_preferences by which a student switches the type off.';
COMMENT ON COLUMN attendrix.notification_types.deep_link IS
    'A template for where a tap leads, unless the wording has its own.';
COMMENT ON COLUMN attendrix.notification_types.channels IS
    'Narrows attendrix.channels for the type, whose order stays. Empty leaves only the inbox.';
SELECT pg_catalog.pg_extension_config_dump('attendrix.notification_types', '');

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
    tone text NOT NULL
        CONSTRAINT tone_is_direct_playful_roast_or_motivational
        CHECK (tone IN ('direct', 'playful', 'roast', 'motivational')),
    language text NOT NULL DEFAULT 'en'
        CONSTRAINT language_is_a_tag_like_en_or_en_in
        CHECK (language ~ '^[a-z]{2,3}(-[a-z0-9]{2,8})*$'),
    variant integer NOT NULL DEFAULT 1,
    title text NOT NULL,
    body text NOT NULL CONSTRAINT body_is_not_blank CHECK (body ~ '\S'),
    deep_link text,
    PRIMARY KEY (notification_type, tone, language, variant)
);
COMMENT ON TABLE attendrix.notification_templates IS
    'A team''s wording. Any row for a type, tone and language replaces all stock variants for '
    'them.';
SELECT pg_catalog.pg_extension_config_dump('attendrix.notification_templates', '');

CREATE TABLE attendrix.notification_log (
    user_id uuid NOT NULL,
    dedup_key text COLLATE "C" NOT NULL,
    notification_type text NOT NULL,
    outcome text NOT NULL DEFAULT 'pending',
    reason text NOT NULL DEFAULT 'waiting to be sent',
    title text,
    body text,
    created_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz,
    expires_at timestamptz NOT NULL,
    decided_at timestamptz,
    idempotency_key uuid,
    onesignal_id text,
    urgent boolean NOT NULL,
    attempts smallint NOT NULL DEFAULT 0,
    duplicates integer NOT NULL DEFAULT 0,
    subject text,
    subject_at timestamptz,
    change bigint,
    vars jsonb,
    task_finished boolean NOT NULL DEFAULT false,
    quiet_until timestamptz,
    change_lists uuid[],
    channel text,
    PRIMARY KEY (user_id, dedup_key),
    CONSTRAINT outcome_is_known CHECK (outcome IN (
        'pending', 'held', 'sending', 'accepted', 'no_device', 'switched_off', 'quiet_hours',
        'expired', 'superseded', 'obsolete', 'capped', 'before_cutover', 'failed'
    ))
) WITH (autovacuum_vacuum_scale_factor = 0.05);
COMMENT ON TABLE attendrix.notification_log IS
    'One row for each student and notification, skipped ones too, with what became of it and why.';
COMMENT ON COLUMN attendrix.notification_log.outcome IS
    'pending, held or sending; then accepted, no_device, switched_off, quiet_hours, expired, '
    'superseded, obsolete, capped, before_cutover or failed.';
COMMENT ON COLUMN attendrix.notification_log.due_at IS
    'When it will next be decided; NULL once it has been.';
COMMENT ON COLUMN attendrix.notification_log.duplicates IS
    'How many later requests with this key were ignored.';
COMMENT ON COLUMN attendrix.notification_log.subject IS
    'What it is about, such as class:<id>. That is looked at again at send time.';
COMMENT ON COLUMN attendrix.notification_log.subject_at IS
    'The subject''s own time when the row was made, to notice that it has moved.';
COMMENT ON COLUMN attendrix.notification_log.change IS
    'For news of the timetable, the number of the change that first called for it.';
COMMENT ON COLUMN attendrix.notification_log.task_finished IS
    'It was dropped because the student had finished its task, and gets no second chance.';
COMMENT ON COLUMN attendrix.notification_log.quiet_until IS
    'The end of the quiet hours that held it, as they were then.';
COMMENT ON COLUMN attendrix.notification_log.change_lists IS
    'For news of the timetable, what attendrix.notification_changes shows of it.';
COMMENT ON COLUMN attendrix.notification_log.channel IS
    'The channel that took it, or that it was on its way by; NULL if none could or did.';
CREATE INDEX notification_log_due ON attendrix.notification_log (urgent, due_at)
WHERE due_at IS NOT NULL;
CREATE INDEX notification_log_expiry ON attendrix.notification_log (expires_at);
SELECT pg_catalog.pg_extension_config_dump('attendrix.notification_log', '');

CREATE TABLE attendrix_impl.push_call (
    idempotency_key uuid PRIMARY KEY,
    content jsonb NOT NULL,
    user_ids uuid[] NOT NULL,
    dedup_keys text[] NOT NULL,
    frozen_at timestamptz NOT NULL,
    tried_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    -- Its next try, or the end of its claim; NULL for a dead letter.
    due_at timestamptz,
    claimed boolean NOT NULL DEFAULT true,
    suspect boolean NOT NULL DEFAULT false,
    history jsonb NOT NULL DEFAULT '{}',
    -- The same as due_at while quiet hours hold it.
    quiet_until timestamptz,
    -- By user id, for the recipients whom OneSignal does not know by that.
    external_ids jsonb,
    channel text NOT NULL,
    -- Those before it, which had no live address.
    passed_channels text[] NOT NULL DEFAULT '{}',
    -- The devices that have had it, while another waits for a retry.
    reached_devices bigint[] NOT NULL DEFAULT '{}',
    -- Its recipients' log rows say so. Until then they are still due: see src/push/marks.rs.
    is_marked boolean NOT NULL DEFAULT true,
    CONSTRAINT only_a_claim_stands_for_a_mark CHECK (is_marked OR claimed)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
COMMENT ON TABLE attendrix_impl.push_call IS
    'Pushes on their way by a channel. Their key and text never change, and they gain no '
    'recipient.';
-- Most calls are claimed all their short life, and leave no dead entries here for each turn to
-- step over.
CREATE INDEX push_call_waiting
ON attendrix_impl.push_call (channel, (content -> 'urgent' = 'true'), due_at)
WHERE NOT claimed;
-- Compressing them costs more than writing them.
ALTER TABLE attendrix_impl.push_call
    ALTER user_ids SET STORAGE EXTERNAL,
    ALTER dedup_keys SET STORAGE EXTERNAL;
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.push_call', '');

CREATE TABLE attendrix_impl.device (
    id bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    user_id uuid NOT NULL,
    channel text NOT NULL CHECK (channel IN ('fcm', 'webpush')),
    -- Of the token or the endpoint, which has one owner at a time.
    identity_hash bytea NOT NULL UNIQUE,
    -- Address of crates/rules/src/push/device.rs.
    address jsonb NOT NULL,
    -- The host of a subscription's endpoint.
    service text,
    added_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- Why it could not have its last push, though it is not dead.
    refusal text
);
COMMENT ON TABLE attendrix_impl.device IS 'The phones and browsers that FCM and Web Push reach.';
CREATE INDEX ON attendrix_impl.device (user_id);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.device', '');
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.device_id_seq', '');

CREATE TABLE attendrix_impl.news_email_choice (
    user_id uuid PRIMARY KEY,
    is_wanted boolean NOT NULL DEFAULT true,
    -- Of the link that stops the mail.
    link_id text UNIQUE
);
COMMENT ON TABLE attendrix_impl.news_email_choice IS
    'Who has had news by e-mail, or has asked for none.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.news_email_choice', '');

-- Not a column of the log, whose rows an app's open transaction must never keep from the worker.
CREATE TABLE attendrix_impl.read_mark (
    user_id uuid NOT NULL,
    dedup_key text COLLATE "C" NOT NULL,
    read_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (user_id, dedup_key)
);
COMMENT ON TABLE attendrix_impl.read_mark IS 'What each student has read in their inbox.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.read_mark', '');

CREATE TABLE attendrix_impl.news_cursor (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    change bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 200);
COMMENT ON TABLE attendrix_impl.news_cursor IS
    'The last change whose students have been given a log row.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.news_cursor', '');

CREATE TABLE attendrix_impl.told (
    user_id uuid PRIMARY KEY,
    -- The student knows the timetable as it was after this change, but for their memory.
    through bigint NOT NULL,
    -- The log row that will tell them, or that last did.
    dedup_key text COLLATE "C" NOT NULL,
    is_owed boolean NOT NULL DEFAULT false,
    -- The ids and codes of the courses that their next news must look at.
    courses text[] NOT NULL DEFAULT '{}',
    -- What they heard is off, and what they missed: Memory in crates/rules/src/news/input.rs.
    memory jsonb
) WITH (fillfactor = 70);
COMMENT ON TABLE attendrix_impl.told IS 'How far each student has been told of changes.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.told', '');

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

CREATE TABLE attendrix_impl.notice (
    user_id uuid NOT NULL,
    dedup_key text COLLATE "C" NOT NULL,
    change_lists uuid[] NOT NULL,
    PRIMARY KEY (user_id, dedup_key)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
COMMENT ON TABLE attendrix_impl.notice IS
    'News that has been worded, and that may or may not have reached its student.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.notice', '');

CREATE TABLE attendrix.meal_times (
    meal text PRIMARY KEY
        CONSTRAINT meal_is_breakfast_lunch_eveningtea_or_dinner
        CHECK (meal IN ('breakfast', 'lunch', 'eveningTea', 'dinner')),
    served_at time NOT NULL
);
COMMENT ON TABLE attendrix.meal_times IS
    'A team''s meal times, in place of 07:30, 12:00, 16:30 and 19:30.';
SELECT pg_catalog.pg_extension_config_dump('attendrix.meal_times', '');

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
    left_at timestamptz,
    -- The same as that of its log rows, which are found by it.
    expires_at timestamptz
);
COMMENT ON TABLE attendrix_impl.announcement IS
    'A push to a course, a group or a batch. It has log rows from the moment that it leaves.';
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
-- It has no key, without which a publication of all tables would refuse its deletes.
ALTER TABLE attendrix_impl.tally REPLICA IDENTITY FULL;
