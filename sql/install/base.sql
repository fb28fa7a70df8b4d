CREATE TABLE attendrix.gcal_user_sync_leases (
    user_id uuid PRIMARY KEY,
    worker_id text NOT NULL,
    expires_at timestamptz NOT NULL
);
COMMENT ON TABLE attendrix.gcal_user_sync_leases IS
    'Who is syncing each student''s calendar. An expired row holds nothing.';

CREATE TABLE attendrix.scheduler_locks (
    job_id text PRIMARY KEY,
    holder text NOT NULL,
    acquired_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
);
COMMENT ON TABLE attendrix.scheduler_locks IS
    'Who is running each job. A row holds until it expires, or while a transaction has it locked.';

CREATE TABLE attendrix_impl.cutover (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    at timestamptz NOT NULL
);
COMMENT ON TABLE attendrix_impl.cutover IS
    'The instant from which attendrix, and not its predecessor, speaks to students.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.cutover', '');

CREATE TABLE attendrix_impl.tick (
    job_name text PRIMARY KEY,
    schedule text NOT NULL,
    command text NOT NULL,
    period interval NOT NULL,
    expected_since timestamptz,
    ran_at timestamptz
);
COMMENT ON TABLE attendrix_impl.tick IS 'The jobs that setup() gives pg_cron.';

CREATE TABLE attendrix_impl.cron_job (
    job_name text PRIMARY KEY,
    schedule text NOT NULL,
    command text NOT NULL
);
COMMENT ON TABLE attendrix_impl.cron_job IS
    'What setup() last gave each pg_cron job. Where the job differs, a team has changed it.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.cron_job', '');

CREATE TABLE attendrix_impl.api (
    -- With its schema. It covers every function of that name, and schema.* the whole schema.
    name text NOT NULL,
    privileges text[] NOT NULL
        CHECK (privileges = '{EXECUTE}' OR privileges <@ '{SELECT, INSERT, UPDATE, DELETE}'),
    -- Our roles without their prefix. None leaves it to a superuser.
    roles text[] NOT NULL CHECK (roles = '{public}' OR roles <@ '{worker, app, gateway, monitor}'),
    PRIMARY KEY (name, privileges)
);
COMMENT ON TABLE attendrix_impl.api IS 'Who may do what with each function, table and view.';
