-- The tables of install/scheduled.sql, from 0.2.0.

-- Lines that are stored stay as they were judged.
ALTER TABLE attendrix.summary_courses
    ADD required integer, ADD below_required boolean, ADD left_on date;
UPDATE attendrix.summary_courses SET required = target, below_required = below_target;
ALTER TABLE attendrix.summary_courses
    ALTER required SET NOT NULL, ALTER below_required SET NOT NULL;
COMMENT ON COLUMN attendrix.summary_courses.target IS
    'The student''s own goal, or else the college''s rule. Only their own report goes by it.';
COMMENT ON COLUMN attendrix.summary_courses.required IS
    'The college''s rule, by which a coordinator''s report judges.';
COMMENT ON COLUMN attendrix.summary_courses.left_on IS
    'When the student left the course, if they had by the count and it went on without them.';

-- finish.sql puts ids in place of these secrets.
ALTER TABLE attendrix_impl.report RENAME secret TO link_id;
ALTER TABLE attendrix_impl.report RENAME CONSTRAINT report_secret_key TO report_link_id_key;
ALTER TABLE attendrix_impl.email_choice RENAME unsubscribe_secret TO link_id;
ALTER TABLE attendrix_impl.email_choice
    RENAME CONSTRAINT email_choice_unsubscribe_secret_key TO email_choice_link_id_key;

CREATE TABLE attendrix_impl.link (
    secret_hash bytea PRIMARY KEY,
    id text NOT NULL
);
COMMENT ON TABLE attendrix_impl.link IS
    'What recognises the links that have been given out. All else names a link by its id, which '
    'opens nothing.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.link', '');

CREATE TABLE attendrix_impl.link_secret (
    id text PRIMARY KEY,
    secret text NOT NULL
);
COMMENT ON TABLE attendrix_impl.link_secret IS
    'Lets the push and each try of the mail give the same link. It is never dumped, so after a '
    'restore a link gets a second secret.';
