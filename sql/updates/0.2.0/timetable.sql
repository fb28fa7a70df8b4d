-- The tables of install/timetable.sql, from 0.1.0.

CREATE TABLE attendrix_impl.published (
    -- The id under which it was first published. Events, feeds and reminders are named by it.
    item_id uuid PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('class', 'task', 'academic_event')),
    -- Its id in the app now.
    app_id uuid NOT NULL,
    -- A class is for a course_id and a lab_group, a task for a course_code and batch_ids, and an
    -- academic event for batch_ids. No group or batch means all.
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
    -- The app's row cannot be served. The times here are the last good ones, if it had any.
    is_faulty boolean NOT NULL,
    -- Deleted, and kept in case it returns.
    is_gone boolean NOT NULL,
    revision integer NOT NULL,
    revised_at timestamptz NOT NULL,
    UNIQUE (app_id, kind)
);
COMMENT ON TABLE attendrix_impl.published IS
    'The published timetable: the classes, tasks and academic events that students are served.';
CREATE INDEX published_class_by_course ON attendrix_impl.published (course_id, starts_at);
CREATE INDEX published_class_by_start ON attendrix_impl.published (starts_at) WHERE kind = 'class';
CREATE INDEX published_task ON attendrix_impl.published (course_code) WHERE kind = 'task';
CREATE INDEX published_event ON attendrix_impl.published (ends_at) WHERE kind = 'academic_event';
CREATE INDEX published_gone ON attendrix_impl.published ((coalesce(course_code, ''))) WHERE is_gone;
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.published', '');

CREATE TABLE attendrix_impl.revision (
    change bigint NOT NULL,
    item_id uuid NOT NULL,
    -- A class's course_id or a task's code, with a row for each if it changed hands. Empty where
    -- it is not known.
    course text NOT NULL,
    verb text NOT NULL CHECK (verb IN ('added', 'removed', 'cancelled', 'restored', 'moved')),
    -- The fields of its stance as they were; one that is left out is as it is now. NULL if new.
    before jsonb,
    is_announced boolean NOT NULL,
    revised_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (item_id, change, course)
);
COMMENT ON TABLE attendrix_impl.revision IS
    'Published changes to whether, when, where or for whom a coming class or task takes place.';
CREATE INDEX ON attendrix_impl.revision (course, change);
CREATE INDEX ON attendrix_impl.revision (change);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.revision', '');

CREATE TABLE attendrix_impl.waiting (
    app_id uuid NOT NULL,
    kind text NOT NULL CHECK (kind IN ('class', 'task', 'academic_event')),
    -- The row as it was last seen in the app, in the form of a published one.
    seen jsonb NOT NULL,
    -- A vanished one counts as replaced while another row is taken for it.
    state text NOT NULL CHECK (state IN ('changed', 'vanished', 'replaced')),
    announce boolean NOT NULL,
    PRIMARY KEY (app_id, kind)
);
COMMENT ON TABLE attendrix_impl.waiting IS 'The rows of changes that look like accidents.';
CREATE INDEX ON attendrix_impl.waiting (kind);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.waiting', '');

CREATE TABLE attendrix_impl.publishing (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- The number of the latest change that has revisions.
    change bigint NOT NULL DEFAULT 0,
    -- False until the first publication, which is silent.
    has_begun boolean NOT NULL DEFAULT false,
    held_at timestamptz,
    -- When what waits last grew or was loaded further; NULL if nothing waits.
    unsettled_at timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 200);
COMMENT ON TABLE attendrix_impl.publishing IS
    'How publishing stands. Whoever publishes locks this row, so changes commit in order.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.publishing', '');

-- Numbers go on from 0.1.0's, since they are part of dedup keys.
INSERT INTO attendrix_impl.publishing (change) SELECT last_value FROM attendrix_impl.change_number;
-- Otherwise the extension would go on listing it for pg_dump.
ALTER EXTENSION attendrix DROP SEQUENCE attendrix_impl.change_number;
DROP SEQUENCE attendrix_impl.change_number;
