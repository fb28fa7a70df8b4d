CREATE TABLE attendrix_impl.attendance_fall (
    user_id uuid NOT NULL,
    course_id text NOT NULL,
    PRIMARY KEY (user_id, course_id)
);
COMMENT ON TABLE attendrix_impl.attendance_fall IS
    'Who is below their target, so that each fall is announced once.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.attendance_fall', '');
