-- The tables of install/jobs.sql, from 0.1.0.

CREATE TABLE attendrix_impl.summary_sheet (
    organisation_id text NOT NULL,
    period_key text NOT NULL,
    organisation_name text,
    period_name text NOT NULL,
    previous_name text,
    first_day date NOT NULL,
    last_day date NOT NULL,
    time_zone text NOT NULL,
    -- As a report shows them.
    courses jsonb NOT NULL,
    generated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (organisation_id, period_key)
);
COMMENT ON TABLE attendrix_impl.summary_sheet IS
    'What a report shows of an organisation and period beyond its summaries. It names nobody.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.summary_sheet', '');

CREATE TABLE attendrix_impl.report (
    user_id uuid NOT NULL,
    period_key text NOT NULL,
    is_told boolean NOT NULL,
    -- Not hashed, since the push and each try of the mail must give the same link.
    secret text UNIQUE,
    link_expires_at timestamptz,
    PRIMARY KEY (user_id, period_key)
);
COMMENT ON TABLE attendrix_impl.report IS
    'A reader''s summaries of one period, taken together: whether they were told, and their link.';
CREATE INDEX report_untold ON attendrix_impl.report (period_key) WHERE NOT is_told;
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.report', '');

CREATE TABLE attendrix_impl.email_choice (
    user_id uuid PRIMARY KEY,
    -- NULL means yes for a coordinator and no for a student.
    is_wanted boolean,
    unsubscribe_secret text UNIQUE
);
COMMENT ON TABLE attendrix_impl.email_choice IS 'Who has asked for reports by e-mail, or for none.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.email_choice', '');

CREATE TABLE attendrix.email_log (
    user_id uuid NOT NULL,
    period_key text NOT NULL,
    outcome text NOT NULL DEFAULT 'pending',
    reason text NOT NULL DEFAULT 'waiting to be sent',
    address text,
    mail_id uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid(),
    attempts integer NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL DEFAULT now() + interval '7 days',
    decided_at timestamptz,
    PRIMARY KEY (user_id, period_key),
    CONSTRAINT outcome_is_known CHECK (outcome IN (
        'pending', 'accepted', 'switched_off', 'no_address', 'obsolete', 'expired', 'failed'
    ))
);
COMMENT ON TABLE attendrix.email_log IS
    'One row for each reader and report that was to be mailed, with what became of it and why.';
COMMENT ON COLUMN attendrix.email_log.mail_id IS 'Its Message-ID, up to the @.';
COMMENT ON COLUMN attendrix.email_log.attempts IS 'Failed attempts. An outage is none.';
SELECT pg_catalog.pg_extension_config_dump('attendrix.email_log', '');
