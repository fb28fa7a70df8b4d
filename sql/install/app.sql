-- Who is enrolled in what, and the adapter: as it comes, and as setup() attached it.

CREATE TABLE attendrix_impl.enrolment (
    user_id uuid NOT NULL,
    course_id text NOT NULL,
    lab_group text,
    required smallint,
    batch_id text,
    -- A student's first enrolment has no known start, and is taken to have always held.
    valid_from timestamptz NOT NULL,
    valid_to timestamptz NOT NULL,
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
    table_name text PRIMARY KEY REFERENCES attendrix_impl.app_table,
    function_name text NOT NULL,
    events text[] NOT NULL DEFAULT '{INSERT,UPDATE,DELETE,TRUNCATE}'
        CONSTRAINT app_trigger_events_check CHECK (events <@ '{INSERT,UPDATE,DELETE,TRUNCATE}')
);
COMMENT ON TABLE attendrix_impl.app_trigger IS
    'The triggers that setup() creates, one for each table and event.';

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
    saved text
);
COMMENT ON TABLE attendrix_impl.attached_part IS 'The parts of attendrix_app as setup() made them.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.attached_part', '');
