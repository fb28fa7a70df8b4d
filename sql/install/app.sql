-- Who is enrolled in what, and the adapter: as it comes, and as setup() attached it.

CREATE TABLE attendrix_impl.enrolment (
    user_id uuid NOT NULL,
    course_id text NOT NULL,
    lab_group text,
    required smallint,
    batch_id text,
    -- Those that came before any class was known to be held are taken to have always held.
    valid_from timestamptz NOT NULL,
    valid_to timestamptz NOT NULL,
    -- The groups after lab_group, for someone who is in several. Among a teacher's, '' stands for
    -- the classes of no group and '*' for all.
    further_groups text[],
    is_teacher boolean NOT NULL DEFAULT false,
    PRIMARY KEY (user_id, course_id, valid_to)
);
COMMENT ON TABLE attendrix_impl.enrolment IS
    'Each student''s courses over time. Current rows are valid to infinity.';
CREATE INDEX ON attendrix_impl.enrolment (course_id, valid_to);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.enrolment', '');

CREATE TABLE attendrix_impl.offering (
    course_id text PRIMARY KEY,
    course_code text NOT NULL
);
COMMENT ON TABLE attendrix_impl.offering IS
    'A copy of attendrix_app.offerings, which the app does not index by course_id.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.offering', '');

CREATE TABLE attendrix_impl.app_table (
    name text PRIMARY KEY,
    required boolean NOT NULL,
    feature text NOT NULL,
    -- 'name type, name type', each type in one word.
    columns text NOT NULL
);
COMMENT ON TABLE attendrix_impl.app_table IS
    'The app''s tables and columns that the stock adapter reads, and what needs each.';

CREATE TABLE attendrix_impl.adapter_part (
    name text PRIMARY KEY,
    -- NULL for a view, whose definition is its query. A function's is a PL/pgSQL body. In both,
    -- {name} stands for that table of the app. A signature is spelt as Postgres prints it.
    signature text,
    about text NOT NULL,
    definition text NOT NULL
);
COMMENT ON TABLE attendrix_impl.adapter_part IS
    'The stock views and functions of attendrix_app. A function whose table is missing does '
    'nothing.';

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

-- It is never truncated, for which vacuum would take a lock that a trigger could meet. It has no
-- check, which each of the app's statements would pay for.
CREATE TABLE attendrix_impl.touch (
    -- One of those in attendrix_impl.followed_view.
    source text NOT NULL,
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
    since timestamptz NOT NULL DEFAULT now(),
    -- Their row has gone from the app's table. Otherwise a view may only be hiding them.
    is_deleted boolean NOT NULL DEFAULT false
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
CREATE INDEX enrolment_of_teacher ON attendrix_impl.enrolment (user_id) WHERE is_teacher;
CREATE INDEX enrolment_by_prefix ON attendrix_impl.enrolment (split_part(course_id, '_', 1));

CREATE TABLE attendrix_impl.attachment (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    app_schema text NOT NULL
);
COMMENT ON TABLE attendrix_impl.attachment IS 'The schema that holds the app''s tables.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.attachment', '');

CREATE TABLE attendrix_impl.attached_part (
    name text PRIMARY KEY,
    -- What setup() ran, and how Postgres then printed the object. A different print is a team's own
    -- version. The print is empty where what setup() ran was a team's own.
    source text NOT NULL,
    printed text NOT NULL,
    -- A team's view, kept by detach() for the next setup().
    saved text,
    -- A hash of a stock view's parsed query, which a rename of the app's tables leaves as it is.
    tree text
);
COMMENT ON TABLE attendrix_impl.attached_part IS 'The parts of attendrix_app as setup() made them.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.attached_part', '');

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

CREATE TABLE attendrix_impl.preference (
    user_id uuid PRIMARY KEY,
    -- Their routine_of(), by which the minute tick knows when anyone can be due.
    routine jsonb NOT NULL,
    attendance_target integer,
    -- The choices() of their last row in attendrix_app.switches. NULL if they never had one.
    choices jsonb,
    -- When that row was written, and had gone again before it could be read.
    unread_at timestamptz
);
COMMENT ON TABLE attendrix_impl.preference IS
    'What each student last chose in the app. It stands in for a row that has gone.';
CREATE INDEX ON attendrix_impl.preference (routine);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.preference', '');
