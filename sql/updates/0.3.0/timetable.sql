-- The tables of install/timetable.sql, from 0.2.0.

-- A row that cannot be right now leaves its last good version published, if it had one.
DELETE FROM attendrix_impl.revision
WHERE item_id IN (
    SELECT item_id FROM attendrix_impl.published WHERE is_faulty AND starts_at IS NULL);
DELETE FROM attendrix_impl.published WHERE is_faulty AND starts_at IS NULL;

ALTER TABLE attendrix_impl.published
    DROP COLUMN is_faulty,
    DROP CONSTRAINT published_app_id_kind_key,
    ADD COLUMN teacher_id uuid,
    ADD COLUMN details jsonb,
    ADD COLUMN halls jsonb;
-- Not unique: a deleted item keeps its id, which the app may give to another row.
CREATE INDEX published_by_app_id ON attendrix_impl.published (app_id);
CREATE INDEX published_by_teacher ON attendrix_impl.published (teacher_id, starts_at)
WHERE teacher_id IS NOT NULL;

COMMENT ON TABLE attendrix_impl.revision IS
    'Published changes to whether, when, where or for whom a coming item takes place.';

-- What waited is found again in the app. These touches keep which of it is to be announced.
INSERT INTO attendrix_impl.touch (source, keys, announce)
SELECT kind, array_agg(app_id::text), announce FROM attendrix_impl.waiting GROUP BY kind, announce;
ALTER EXTENSION attendrix DROP TABLE attendrix_impl.waiting;
DROP TABLE attendrix_impl.waiting;

CREATE TABLE attendrix_impl.seat_revision (
    user_id uuid NOT NULL,
    change bigint NOT NULL,
    -- By course id, the seat_version() until then, or null.
    before jsonb NOT NULL,
    is_announced boolean NOT NULL,
    revised_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (user_id, change)
);
COMMENT ON TABLE attendrix_impl.seat_revision IS 'Published changes to a student''s seats.';
CREATE INDEX ON attendrix_impl.seat_revision (change);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.seat_revision', '');

CREATE TABLE attendrix_impl.waiting (
    app_id uuid NOT NULL,
    kind text NOT NULL CHECK (kind IN ('class', 'task', 'academic_event')),
    -- An undone row is as published again, or else is_marker(). A faulty one cannot be right, and a
    -- kept one has vanished in favour of a faulty one.
    state text NOT NULL CHECK (state IN ('changed', 'vanished', 'undone', 'faulty', 'kept')),
    -- The row as it was last seen in the app, in the form of a published one.
    seen jsonb,
    announce boolean NOT NULL,
    since timestamptz NOT NULL,
    changed_at timestamptz NOT NULL,
    -- The rest is worked out once from that row and from the published ("was") item: the ids and
    -- names of their courses, the hashes of versions.sql, and their audience_key().
    courses text[] NOT NULL,
    content bigint,
    was_content bigint,
    plan bigint,
    entry bigint,
    was_entry bigint,
    audience text,
    was_audience text,
    -- The published item was to come, and is not so any more.
    is_lost boolean NOT NULL,
    -- The class has gone to the past, or a year ahead.
    is_astray boolean NOT NULL,
    PRIMARY KEY (app_id, kind)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
COMMENT ON TABLE attendrix_impl.waiting IS 'The app''s rows that wait to be published.';
CREATE INDEX ON attendrix_impl.waiting (since);
CREATE INDEX waiting_problem ON attendrix_impl.waiting (state) WHERE state IN ('faulty', 'kept');
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.waiting', '');

CREATE TABLE attendrix_impl.waiting_seat (
    user_id uuid PRIMARY KEY,
    -- The courses whose enrolments end, and the enrolments that begin.
    ended text[] NOT NULL,
    begun jsonb NOT NULL,
    announce boolean NOT NULL,
    since timestamptz NOT NULL,
    changed_at timestamptz NOT NULL,
    -- Those in which a seat is lost or gained.
    courses text[] NOT NULL,
    loses boolean NOT NULL,
    -- The student only loses seats, or only gains, and among them a second in one course.
    is_incomplete boolean NOT NULL,
    -- The seats that are gained in place of others.
    moves_to jsonb
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
COMMENT ON TABLE attendrix_impl.waiting_seat IS 'Students whose seats wait to be published.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.waiting_seat', '');

ALTER TABLE attendrix_impl.publishing
    DROP COLUMN unsettled_at,
    ADD COLUMN changed_at timestamptz,
    ADD COLUMN edited_at timestamptz,
    ADD COLUMN edit_size bigint NOT NULL DEFAULT 0,
    ADD COLUMN seats_changed_at timestamptz NOT NULL DEFAULT '-infinity',
    ADD COLUMN seats_returned_at timestamptz,
    ADD COLUMN accident_at timestamptz,
    ADD COLUMN is_alarming boolean NOT NULL DEFAULT false,
    ADD COLUMN fingerprint text,
    ADD COLUMN stands_since timestamptz,
    ADD COLUMN stood jsonb NOT NULL DEFAULT '{}',
    ADD COLUMN due_at timestamptz,
    ADD COLUMN settings text,
    ADD COLUMN keeps_cancelled boolean NOT NULL DEFAULT false;
ALTER TABLE attendrix_impl.publishing
    ADD CONSTRAINT only_an_accident_alarms CHECK (accident_at IS NOT NULL OR NOT is_alarming);

CREATE TABLE attendrix_impl.former_label (
    item_id uuid PRIMARY KEY,
    course_id text NOT NULL,
    lab_group text
);
COMMENT ON TABLE attendrix_impl.former_label IS
    'The course and group under which a class was held, where it has been renamed since.';
CREATE INDEX ON attendrix_impl.former_label (course_id);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.former_label', '');

CREATE TABLE attendrix_impl.attendance_check (
    user_id uuid PRIMARY KEY,
    -- A hash of their absences, by which the sweep finds what no trigger saw.
    absences numeric,
    -- When to count again. NULL while only a change in the app can take them over their target.
    due_at timestamptz
) WITH (fillfactor = 70);
COMMENT ON TABLE attendrix_impl.attendance_check IS
    'Each student who has an absence, and when they may next fall below a target or recover.';
CREATE INDEX ON attendrix_impl.attendance_check (due_at) WHERE due_at IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.attendance_check', '');

-- Those who were below their target are counted again, and so is everyone who has an absence.
INSERT INTO attendrix_impl.attendance_check (user_id, due_at)
SELECT DISTINCT user_id, now() FROM attendrix_impl.attendance_fall;

CREATE TABLE attendrix_impl.class_edit (
    action_id bigint NOT NULL,
    class_id uuid NOT NULL,
    -- Each is a class_state, or NULL where the class is not there.
    before jsonb,
    after jsonb,
    reason text,
    made_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (action_id, class_id)
);
COMMENT ON TABLE attendrix_impl.class_edit IS
    'What the office''s pages did to each class, and why. An app keeps no reason for a move.';
CREATE INDEX ON attendrix_impl.class_edit (class_id, action_id);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.class_edit', '');
