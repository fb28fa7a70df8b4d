-- The notification log, which is also the list of pushes that wait, and the calls frozen from it.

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
    PRIMARY KEY (user_id, dedup_key)
) WITH (autovacuum_vacuum_scale_factor = 0.05);
COMMENT ON TABLE attendrix.notification_log IS 'One row for each student and notification, skipped ones too, with what became of it and why.';
COMMENT ON COLUMN attendrix.notification_log.outcome IS
    'pending, held or sending; then accepted, no_device, switched_off, quiet_hours, expired, superseded, obsolete, capped, before_cutover or failed.';
COMMENT ON COLUMN attendrix.notification_log.due_at IS 'When it will next be decided; NULL once it has been.';
COMMENT ON COLUMN attendrix.notification_log.duplicates IS 'How many later requests with this key were ignored.';
COMMENT ON COLUMN attendrix.notification_log.subject IS 'What it is about, such as class:<id>. That is looked at again at send time.';
COMMENT ON COLUMN attendrix.notification_log.subject_at IS 'The subject''s own time when the row was made, to notice that it has moved.';
COMMENT ON COLUMN attendrix.notification_log.change IS 'The number of the class change that it announces.';
CREATE INDEX notification_log_due ON attendrix.notification_log (urgent, due_at) WHERE due_at IS NOT NULL;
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
    history jsonb NOT NULL DEFAULT '{}'
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
COMMENT ON TABLE attendrix_impl.push_call IS 'Calls to OneSignal that are not settled. Their key, recipients and text never change.';
-- Most calls are claimed all their short life, and leave no dead entries here for each turn to step over.
CREATE INDEX ON attendrix_impl.push_call (due_at) WHERE NOT claimed;
-- Compressing them costs more than writing them.
ALTER TABLE attendrix_impl.push_call ALTER user_ids SET STORAGE EXTERNAL, ALTER dedup_keys SET STORAGE EXTERNAL;
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.push_call', '');

CREATE SEQUENCE attendrix_impl.change_number;
COMMENT ON SEQUENCE attendrix_impl.change_number IS 'Numbers the statements that change classes.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.change_number', '');

CREATE TABLE attendrix_impl.class_notice (
    class_id uuid PRIMARY KEY,
    change bigint NOT NULL,
    kind text NOT NULL,
    noted_at timestamptz NOT NULL DEFAULT now()
);
COMMENT ON TABLE attendrix_impl.class_notice IS 'The latest announced change of each class. A notice of any other is superseded.';
CREATE INDEX ON attendrix_impl.class_notice (change);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.class_notice', '');

CREATE FUNCTION attendrix_impl.type_of_change(kind text) RETURNS text
IMMUTABLE RETURN CASE kind WHEN 'cancelled' THEN 'class_cancelled' WHEN 'added' THEN 'extra_class_added' ELSE 'class_rescheduled' END;
COMMENT ON FUNCTION attendrix_impl.type_of_change IS 'The notification type that announces a change to a class.';

CREATE FUNCTION attendrix_impl.subject_id(subject text) RETURNS text
IMMUTABLE RETURN substr(subject, strpos(subject, ':') + 1);
COMMENT ON FUNCTION attendrix_impl.subject_id IS 'The id in a subject such as class:<id>.';
