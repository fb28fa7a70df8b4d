CREATE TABLE attendrix_impl.published (
    -- The id under which it was first published. Events, feeds and reminders are named by it.
    item_id uuid PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('class', 'task', 'academic_event')),
    -- Its id in the app now.
    app_id uuid NOT NULL,
    -- A class is for a course_id and a lab_group, a task for a course_code, a lab_group and
    -- batch_ids, and an academic event for batch_ids. No group or batch means all.
    course_id text,
    lab_group text,
    course_code text,
    batch_ids text[],
    course_name text,
    title text,
    task_type text,
    -- Of a class: why it is cancelled.
    description text,
    venue text,
    -- A deadline has no end, and a task may have no time at all.
    starts_at timestamptz,
    ends_at timestamptz,
    is_exam boolean NOT NULL,
    is_extra boolean NOT NULL,
    -- Neither cancelled nor hidden.
    is_on boolean NOT NULL,
    -- Deleted, and kept in case it returns.
    is_gone boolean NOT NULL,
    revision integer NOT NULL,
    revised_at timestamptz NOT NULL,
    -- A class is also this person's, whatever their seats.
    teacher_id uuid,
    -- All that a class only shows, by name.
    details jsonb,
    -- By user id, where those sit an exam who do not sit it at its venue.
    halls jsonb
);
COMMENT ON TABLE attendrix_impl.published IS
    'The published timetable: the classes, tasks and academic events that students are served.';
-- Not unique: a deleted item keeps its id, which the app may give to another row.
CREATE INDEX published_by_app_id ON attendrix_impl.published (app_id);
CREATE INDEX published_by_teacher ON attendrix_impl.published (teacher_id, starts_at)
WHERE teacher_id IS NOT NULL;
CREATE INDEX published_class_by_course ON attendrix_impl.published (course_id, starts_at);
CREATE INDEX published_class_by_start ON attendrix_impl.published (starts_at) WHERE kind = 'class';
CREATE INDEX published_task ON attendrix_impl.published (course_code) WHERE kind = 'task';
CREATE INDEX published_event ON attendrix_impl.published (ends_at) WHERE kind = 'academic_event';
CREATE INDEX published_gone ON attendrix_impl.published ((coalesce(course_code, ''))) WHERE is_gone;
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.published', '');

CREATE TABLE attendrix_impl.revision (
    change bigint NOT NULL,
    item_id uuid NOT NULL,
    -- A class's course_id or a task's code, with a row for each if it changed hands. Empty for
    -- an academic event.
    course text NOT NULL,
    verb text NOT NULL CHECK (verb IN ('added', 'removed', 'cancelled', 'restored', 'moved')),
    -- Its version() until then; NULL if it was new.
    before jsonb,
    is_announced boolean NOT NULL,
    revised_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (item_id, change, course)
);
COMMENT ON TABLE attendrix_impl.revision IS
    'Published changes to whether, when, where or for whom a coming item takes place.';
CREATE INDEX ON attendrix_impl.revision (course, change);
CREATE INDEX ON attendrix_impl.revision (change);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.revision', '');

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

CREATE TABLE attendrix_impl.publishing (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- The number of the latest change that has revisions.
    change bigint NOT NULL DEFAULT 0,
    -- False until the first publication, which is silent.
    has_begun boolean NOT NULL DEFAULT false,
    held_at timestamptz,
    -- When a scan last found anything changed.
    changed_at timestamptz,
    -- When it last found items changed, and how many since the last pause.
    edited_at timestamptz,
    edit_size bigint NOT NULL DEFAULT 0,
    -- When it last found seats changed, and seats back as they are published.
    seats_changed_at timestamptz NOT NULL DEFAULT '-infinity',
    seats_returned_at timestamptz,
    -- All that has waited since then or before is part of an accident, which may have shrunk.
    accident_at timestamptz,
    is_alarming boolean NOT NULL DEFAULT false,
    -- How the accident stands, since when, and for how many seconds it stood in each earlier way.
    fingerprint text,
    stands_since timestamptz,
    stood jsonb NOT NULL DEFAULT '{}',
    -- When something may next leave.
    due_at timestamptz,
    -- door_settings() and attendrix.keep_cancelled, as they were last acted on.
    settings text,
    keeps_cancelled boolean NOT NULL DEFAULT false,
    CONSTRAINT only_an_accident_alarms CHECK (accident_at IS NOT NULL OR NOT is_alarming)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 200);
COMMENT ON TABLE attendrix_impl.publishing IS
    'How publishing stands. Whoever publishes locks this row, so changes commit in order.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.publishing', '');

CREATE TABLE attendrix_impl.attendance_fall (
    user_id uuid NOT NULL,
    course_id text NOT NULL,
    PRIMARY KEY (user_id, course_id)
);
COMMENT ON TABLE attendrix_impl.attendance_fall IS
    'Who is below their target, so that each fall is announced once.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.attendance_fall', '');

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
