-- The tables of install/base.sql, from 0.1.0.

CREATE TABLE attendrix_impl.cron_job (
    job_name text PRIMARY KEY,
    schedule text NOT NULL,
    command text NOT NULL
);
COMMENT ON TABLE attendrix_impl.cron_job IS
    'What setup() last gave each pg_cron job. Where the job differs, a team has changed it.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.cron_job', '');

-- The ticks are still 0.1.0's here.
INSERT INTO attendrix_impl.cron_job (job_name, schedule, command)
SELECT job_name, schedule, command || ' WHERE NOT attendrix_impl.is_restoring()'
FROM attendrix_impl.tick;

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
