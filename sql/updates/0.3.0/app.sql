-- The tables of install/app.sql, from 0.2.0.

CREATE INDEX enrolment_of_teacher ON attendrix_impl.enrolment (user_id) WHERE is_teacher;

ALTER TABLE attendrix_impl.touch DROP CONSTRAINT touch_source_check;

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

-- The sweep finds which of them are.
ALTER TABLE attendrix_impl.missing_student ADD is_deleted boolean NOT NULL DEFAULT false;
