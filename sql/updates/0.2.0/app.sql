-- The tables of install/app.sql, from 0.1.0.

ALTER TABLE attendrix_impl.attached_part ADD COLUMN tree text;

DROP TABLE attendrix_impl.app_trigger;

CREATE TABLE attendrix_impl.app_trigger (
    table_name text NOT NULL REFERENCES attendrix_impl.app_table,
    -- What its touches are filed under, and the queue whose worker it wakes.
    source text NOT NULL,
    queue text NOT NULL,
    -- NULL where a change may concern anything of its source.
    key_column text,
    -- An update counts only if it changes the key or one of these. With none, any update does.
    watched text[] NOT NULL,
    events text[] NOT NULL CHECK (events <@ '{INSERT,UPDATE,DELETE,TRUNCATE}'),
    PRIMARY KEY (table_name, source)
);
COMMENT ON TABLE attendrix_impl.app_trigger IS
    'The triggers that setup() creates, one for each table and event.';

-- src/app/trigger.rs writes its rows without SQL, so its columns keep this order. It is never
-- truncated, for which vacuum would take a lock that a trigger could meet.
CREATE TABLE attendrix_impl.touch (
    source text NOT NULL CHECK (source IN (
        'class', 'task', 'academic_event', 'course', 'student', 'presence', 'wishes', 'integration'
    )),
    -- NULL: look everywhere.
    keys text[],
    -- The writer's transaction and its attendrix.announce; both NULL from the sweep.
    xact bigint,
    announce boolean
) WITH (
    vacuum_truncate = false, toast.vacuum_truncate = false,
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000
);
COMMENT ON TABLE attendrix_impl.touch IS
    'Where the app''s tables may have changed. A touch never says how.';
CREATE INDEX ON attendrix_impl.touch (source);
ALTER TABLE attendrix_impl.touch ALTER keys SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.touch', '');

CREATE TABLE attendrix_impl.missing_student (
    user_id uuid PRIMARY KEY,
    since timestamptz NOT NULL DEFAULT now()
);
COMMENT ON TABLE attendrix_impl.missing_student IS
    'Students whom the app no longer knows, and who are not erased yet.';
CREATE INDEX ON attendrix_impl.missing_student (since);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.missing_student', '');

CREATE TABLE attendrix_impl.known_switch (name text PRIMARY KEY);
COMMENT ON TABLE attendrix_impl.known_switch IS
    'The switches that students had at the last setup(). One that has gone since is not "on".';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.known_switch', '');

CREATE INDEX ON attendrix_impl.offering (course_code);
CREATE INDEX enrolment_by_prefix ON attendrix_impl.enrolment (split_part(course_id, '_', 1));

ALTER TABLE attendrix_impl.enrolment
    ADD COLUMN further_groups text[],
    ADD COLUMN is_teacher boolean NOT NULL DEFAULT false;

CREATE TABLE attendrix_impl.watched_table (
    -- By name, which outlasts a dump and follows a table that is swapped for another.
    schema_name text NOT NULL,
    table_name text NOT NULL,
    -- The view of the adapter that reads it, and the column that holds that view's id.
    part text NOT NULL,
    key_name text,
    PRIMARY KEY (schema_name, table_name, part)
);
COMMENT ON TABLE attendrix_impl.watched_table IS 'A team''s own tables that watch() was given.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.watched_table', '');
