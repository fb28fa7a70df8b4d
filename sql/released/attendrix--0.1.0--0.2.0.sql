SET LOCAL search_path = pg_catalog, pg_temp;

-- Every update begins by clearing away the old code of attendrix_impl, so that the new code may
-- rename or reshape anything there without a line in the update's own file.

-- The app's writes must end before anything of ours is locked. An old trigger that deadlocked
-- with this script would only warn, and its change would then be published in silence.
DO $$
DECLARE
    callers_limit text := pg_catalog.current_setting('lock_timeout');
    deadline timestamptz := pg_catalog.clock_timestamp() + interval '1 minute';
    tables text := (
        SELECT pg_catalog.string_agg(DISTINCT relation.oid::regclass::text, ', ')
        FROM pg_catalog.pg_trigger AS existing
        JOIN pg_catalog.pg_proc AS routine ON routine.oid = existing.tgfoid
        JOIN pg_catalog.pg_class AS relation ON relation.oid = existing.tgrelid
        WHERE routine.pronamespace = 'attendrix_impl'::regnamespace
          AND relation.relkind IN ('r', 'p')
          AND relation.relnamespace::regnamespace::text
              NOT IN ('attendrix', 'attendrix_impl', 'pgmq'));
BEGIN
    -- All or none, so that a transaction that takes them in another order is not the one to fail.
    PERFORM pg_catalog.set_config('lock_timeout', '100ms', true);
    WHILE tables IS NOT NULL LOOP
        BEGIN
            EXECUTE pg_catalog.format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', tables);
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF pg_catalog.clock_timestamp() > deadline THEN
                RAISE lock_not_available USING
                    MESSAGE = 'for a minute, some transaction was always writing to ' || tables,
                    HINT = 'Nothing has changed. End the long transactions, and update again.';
            END IF;
        END;
        PERFORM pg_catalog.pg_sleep(0.1);
    END LOOP;
    PERFORM pg_catalog.set_config('lock_timeout', callers_limit, true);
END $$;

CREATE SCHEMA attendrix_retired;

-- privileges.sql leaves these alone: their rights are whatever the team has made them.
CREATE TABLE attendrix_retired.earlier_object AS
SELECT member.classid, member.objid
FROM pg_catalog.pg_depend AS member
JOIN pg_catalog.pg_extension AS ours ON ours.oid = member.refobjid
WHERE member.deptype = 'e' AND ours.extname = 'attendrix';

-- A function that a trigger calls stays, and is replaced in place.
CREATE FUNCTION attendrix_retired.code_in(schema regnamespace) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT 'FUNCTION ' || routine.oid::regprocedure::text
    FROM pg_proc AS routine
    JOIN attendrix_retired.earlier_object AS earlier
      ON earlier.classid = routine.tableoid AND earlier.objid = routine.oid
    WHERE routine.pronamespace = schema
      AND routine.oid NOT IN (SELECT tgfoid FROM pg_trigger)
    UNION ALL
    SELECT CASE relkind WHEN 'v' THEN 'VIEW ' ELSE 'TYPE ' END || reltype::regtype::text
    FROM pg_class
    WHERE relnamespace = schema AND relkind IN ('v', 'c');
END $$;

CREATE FUNCTION attendrix_retired.drop_unused(schema regnamespace) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    object text;
    dropped_any boolean := true;
BEGIN
    WHILE dropped_any LOOP
        dropped_any := false;
        FOREACH object IN ARRAY ARRAY(SELECT attendrix_retired.code_in(schema)) LOOP
            BEGIN
                EXECUTE 'DROP ' || object;
                dropped_any := true;
            EXCEPTION WHEN dependent_objects_still_exist THEN
                NULL;
            END;
        END LOOP;
    END LOOP;
END $$;

DO $$
DECLARE
    object text;
BEGIN
    PERFORM attendrix_retired.drop_unused('attendrix_impl');
    -- What is left is read by a public view, which cannot be dropped under a team's own views. It
    -- steps aside until that view has been replaced. Types go last, since signatures name them.
    FOREACH object IN ARRAY ARRAY(SELECT attendrix_retired.code_in('attendrix_impl')) LOOP
        EXECUTE pg_catalog.format('ALTER %s SET SCHEMA attendrix_retired', object);
    END LOOP;
END $$;
-- What 0.2.0 changes in tables. Functions, views and stock rows follow from code/ and stock/.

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

-- The tables of install/queue.sql, from 0.1.0.

-- The tables of install/source.sql, which are all new.

CREATE TABLE attendrix_impl.source (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- Never with a password.
    conninfo text NOT NULL,
    slot text NOT NULL,
    -- What follow() was asked for; NULL for the stock tables.
    tables text[],
    wanted jsonb NOT NULL,
    -- Changes with each fresh copy, so that a reply from before it is known to be out of date.
    copy_id uuid NOT NULL DEFAULT gen_random_uuid(),
    -- The worker makes the slot, so that a follow() which is rolled back leaves none.
    needs_slot boolean NOT NULL DEFAULT true,
    -- The publication is gone, or is another companion's.
    is_disowned boolean NOT NULL DEFAULT false,
    survey jsonb,
    surveyed_at timestamptz,
    -- What the source last said of the slot.
    heard_at timestamptz,
    slot_state jsonb,
    -- Where the source's WAL ended at mark_at. Once the slot has passed it, that is current_at.
    mark pg_lsn,
    mark_at timestamptz,
    current_at timestamptz,
    -- The subscription's count of errors when the slot last moved.
    errors_before bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 10);
COMMENT ON TABLE attendrix_impl.source IS 'The database that this one follows, if any.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.source', '');

CREATE TABLE attendrix_impl.mirror (
    schema_name text,
    table_name text,
    columns text[] NOT NULL,
    types text[] NOT NULL,
    key text[] NOT NULL,
    -- With REPLICA IDENTITY FULL a table can only be published with all its columns.
    is_whole boolean NOT NULL,
    PRIMARY KEY (schema_name, table_name)
);
COMMENT ON TABLE attendrix_impl.mirror IS
    'The tables that follow() made, and the subscription fills.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.mirror', '');

CREATE TABLE attendrix_impl.source_write (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    part text NOT NULL,
    -- A student or a day. The writes about one keep their order.
    subject text NOT NULL,
    arguments text[] NOT NULL,
    due_at timestamptz NOT NULL DEFAULT '-infinity',
    refusals integer NOT NULL DEFAULT 0,
    last_error text
);
COMMENT ON TABLE attendrix_impl.source_write IS
    'Calls of the adapter''s functions that are yet to be made at the source.';
CREATE INDEX ON attendrix_impl.source_write (subject, id);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.source_write', '');
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.source_write_id_seq', '');

CREATE TABLE attendrix_impl.source_call (
    id uuid PRIMARY KEY,
    taken_at timestamptz NOT NULL DEFAULT now(),
    is_deleted boolean NOT NULL DEFAULT false,
    refusal text
);
COMMENT ON TABLE attendrix_impl.source_call IS
    'The rows of the source''s outbox that have been relayed, so that a fresh copy repeats none.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.source_call', '');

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

-- The tables of install/calendar.sql, from 0.1.0.

ALTER TABLE attendrix_impl.calendar_event
    ADD CONSTRAINT calendar_event_id_state_check
    CHECK (id_state IN ('free', 'taken', 'behind', 'barred'));

ALTER TABLE attendrix_impl.calendar_switch
    ADD CONSTRAINT calendar_switch_kind_check
    CHECK (kind IN ('class', 'exam', 'task', 'academic_event'));

ALTER TABLE attendrix_impl.connection
    ADD COLUMN show_after timestamptz NOT NULL DEFAULT '-infinity',
    ADD COLUMN newly_connected boolean NOT NULL DEFAULT false;
CREATE INDEX connection_unshown ON attendrix_impl.connection (show_after) WHERE NOT shown;

-- The tables of install/push.sql, from 0.1.0.

ALTER TABLE attendrix.notification_log
    ADD COLUMN task_finished boolean NOT NULL DEFAULT false,
    ADD CONSTRAINT outcome_is_known CHECK (outcome IN (
        'pending', 'held', 'sending', 'accepted', 'no_device', 'switched_off', 'quiet_hours',
        'expired', 'superseded', 'obsolete', 'capped', 'before_cutover', 'failed'
    ));
COMMENT ON COLUMN attendrix.notification_log.task_finished IS
    'It was dropped because the student had finished its task, and gets no second chance.';

-- 0.1.0 recorded this in the reason alone.
UPDATE attendrix.notification_log
SET task_finished = true
WHERE outcome OPERATOR(pg_catalog.=) 'obsolete'
  AND reason OPERATOR(pg_catalog.=) 'the student has finished the task';

COMMENT ON COLUMN attendrix.notification_log.change IS
    'For news of the timetable, the number of the change that first called for it.';

CREATE TABLE attendrix_impl.news_cursor (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    change bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 200);
COMMENT ON TABLE attendrix_impl.news_cursor IS
    'The last change whose students have been given a log row.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.news_cursor', '');

CREATE TABLE attendrix_impl.told (
    user_id uuid PRIMARY KEY,
    -- The student knows the timetable as it was after this change, but for their beliefs.
    through bigint NOT NULL,
    -- At most this many items have changed for them since; 0 if no news is owed.
    owed_items integer NOT NULL,
    changed_at timestamptz NOT NULL,
    -- The log row that will tell them, or that last did.
    dedup_key text COLLATE "C" NOT NULL,
    -- Burst in crates/rules/src/news/burst.rs.
    burst jsonb
) WITH (fillfactor = 70);
COMMENT ON TABLE attendrix_impl.told IS 'How far each student has been told of changes.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.told', '');

CREATE TABLE attendrix_impl.belief (
    user_id uuid NOT NULL,
    item_id uuid NOT NULL,
    stance jsonb NOT NULL,
    PRIMARY KEY (user_id, item_id)
);
COMMENT ON TABLE attendrix_impl.belief IS
    'What a student takes an item to be, if they heard that it is off or missed its last news.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.belief', '');

CREATE TABLE attendrix_impl.notice (
    user_id uuid NOT NULL,
    dedup_key text COLLATE "C" NOT NULL,
    -- It tells how these items changed between two changes.
    item_ids uuid[] NOT NULL,
    since bigint NOT NULL,
    through bigint NOT NULL,
    -- The push whose delivery ends the doubt: itself, or a later one that says it all again.
    settled_by text COLLATE "C" NOT NULL,
    PRIMARY KEY (user_id, dedup_key)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
COMMENT ON TABLE attendrix_impl.notice IS
    'News that has been worded, and that may or may not have reached its student.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.notice', '');

-- 0.1.0 kept the latest change of each class, as a verb. At the first publication a class's item_id
-- is its class_id.
INSERT INTO attendrix_impl.news_cursor (change) SELECT change FROM attendrix_impl.publishing;

INSERT INTO attendrix_impl.revision (
    change, item_id, course, verb, before, is_announced, revised_at)
SELECT change, class_id, '', kind,
       CASE kind
           WHEN 'cancelled' THEN '{"is_on": true}'
           WHEN 'restored' THEN '{"is_on": false, "is_heard": true}'
           WHEN 'moved' THEN '{"is_vague": true}'
       END::jsonb,
       true, noted_at
FROM attendrix_impl.class_notice;

INSERT INTO attendrix_impl.told (user_id, through, owed_items, changed_at, dedup_key)
SELECT user_id, min(change) - 1, count(*), max(created_at),
       (array_agg(dedup_key ORDER BY change DESC))[1]
FROM attendrix.notification_log
WHERE change IS NOT NULL AND due_at IS NOT NULL
GROUP BY user_id;

INSERT INTO attendrix_impl.notice (user_id, dedup_key, item_ids, since, through, settled_by)
SELECT log.user_id, log.dedup_key, array_agg(class_notice.class_id), change - 1, change,
       log.dedup_key
FROM attendrix.notification_log AS log
JOIN attendrix_impl.class_notice USING (change)
WHERE log.idempotency_key IN (SELECT idempotency_key FROM attendrix_impl.push_call)
GROUP BY log.user_id, log.dedup_key, change;

-- A digest's row does not say which of its statement's classes were the student's. A belief about
-- another's class does no harm.
INSERT INTO attendrix_impl.belief (user_id, item_id, stance)
SELECT log.user_id, class_notice.class_id, '{"is_on": false, "is_heard": true}'
FROM attendrix.notification_log AS log
JOIN attendrix_impl.class_notice USING (change)
WHERE class_notice.kind = 'cancelled'
  AND log.idempotency_key IS NOT NULL
  AND log.subject IN ('class:' || class_notice.class_id, 'change:' || change);

ALTER EXTENSION attendrix DROP TABLE attendrix_impl.class_notice;
DROP TABLE attendrix_impl.class_notice;

ALTER TABLE attendrix.notification_log ADD COLUMN quiet_until timestamptz;
COMMENT ON COLUMN attendrix.notification_log.quiet_until IS
    'The end of the quiet hours that held it, as they were then.';
ALTER TABLE attendrix_impl.push_call
    ADD COLUMN quiet_until timestamptz,
    ADD COLUMN external_ids jsonb;

UPDATE attendrix.notification_log
SET quiet_until = due_at
WHERE due_at IS NOT NULL AND pg_catalog.starts_with(reason, 'held: quiet hours');

CREATE TABLE attendrix_impl.announcement (
    id bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    title text NOT NULL,
    body text NOT NULL,
    course_id text,
    lab_group text,
    batch_id text,
    urgent boolean NOT NULL,
    not_before timestamptz NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    edited_at timestamptz,
    cancelled_at timestamptz,
    -- When the worker next tries to read its audience; NULL once it has left or is cancelled.
    due_at timestamptz,
    last_error text,
    left_at timestamptz,
    -- The same as that of its log rows, which are found by it.
    expires_at timestamptz,
    CONSTRAINT waits_until_left_or_cancelled
        CHECK ((due_at IS NOT NULL) = (left_at IS NULL AND cancelled_at IS NULL))
);
COMMENT ON TABLE attendrix_impl.announcement IS
    'A notice to a course, a group or a batch. It has log rows from the moment that it leaves.';
CREATE INDEX ON attendrix_impl.announcement (due_at) WHERE due_at IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.announcement', '');
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.announcement_id_seq', '');

CREATE TABLE attendrix_impl.tally (
    provider text NOT NULL,
    notification_type text NOT NULL,
    -- Exactly one of these two: how they ended, or at most how many seconds late they left.
    outcome text,
    late_within float8,
    recipients bigint NOT NULL,
    late_seconds float8
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
COMMENT ON TABLE attendrix_impl.tally IS
    'Counts for the metrics. Workers only append, so no row is hot, and the sweep adds them up.';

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

-- The tables of install/ops.sql, from 0.1.0.

DROP TABLE attendrix_impl.fingerprint;

ALTER TABLE attendrix_impl.sweep_cursor
    ALTER after_user SET DEFAULT '00000000-0000-0000-0000-000000000000',
    ADD COLUMN resynced_at timestamptz;

-- Functions, views and the types of their arguments. A layer calls only those before it.

-- What every layer uses: checks of arguments, sizes, names, times, secrets, ticks and leases.

-- Checking and tidying what callers pass.

CREATE OR REPLACE FUNCTION attendrix_impl.require(argument text, is_given boolean) RETURNS void
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF is_given IS NOT TRUE THEN
        RAISE null_value_not_allowed
        USING MESSAGE = format('%s must not be NULL or empty', argument);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require IS 'Raises an error for a missing argument.';

CREATE OR REPLACE FUNCTION attendrix_impl.require_instant(at timestamptz) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (at BETWEEN now() - interval '100 years' AND now() + interval '100 years') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE =
            'at must be a finite instant within 100 years of now, but is '
            || coalesce(at::text, 'NULL');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_instant IS
    'Raises an error for an argument "at" that is NULL, infinite or absurdly far off.';

CREATE OR REPLACE FUNCTION attendrix_impl.require_superuser(action text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RAISE insufficient_privilege
        USING MESSAGE = format('only a superuser may run attendrix.%s()', action);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_superuser IS
    'Raises an error unless the caller is a superuser.';

CREATE OR REPLACE FUNCTION attendrix_impl.trimmed(typed text) RETURNS text
IMMUTABLE RETURN btrim(typed, E' \t\r\n');
COMMENT ON FUNCTION attendrix_impl.trimmed IS 'A text without spaces or line ends around it.';

CREATE OR REPLACE FUNCTION attendrix_impl.name_key(name text) RETURNS text
IMMUTABLE RETURN lower(attendrix_impl.trimmed(name));
COMMENT ON FUNCTION attendrix_impl.name_key IS
    'A name as it is compared: in lower case, without spaces or line ends around it.';

CREATE OR REPLACE FUNCTION attendrix_impl.as_uuid(id text) RETURNS uuid
IMMUTABLE RETURN (CASE WHEN id ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN id END)::uuid;
COMMENT ON FUNCTION attendrix_impl.as_uuid IS 'The uuid that a text spells, or NULL.';

-- A small jsonb can be gigabytes of text. One that others wrote passes through here before it is
-- cast to text, read with ->> or handed to a worker.

CREATE OR REPLACE FUNCTION attendrix_impl.fits(value jsonb, bytes integer) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'fits_wrapper';
COMMENT ON FUNCTION attendrix_impl.fits IS
    'Whether a value stays within this size when it is unpacked, printed or parsed. Quick for any.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_usable_id(id text) RETURNS boolean
IMMUTABLE RETURN octet_length(id) <= 200;
COMMENT ON FUNCTION attendrix_impl.is_usable_id IS
    'Whether an id of the app''s is short enough to be part of our keys.';

-- What the library knows: its settings, and how the workers are.

CREATE OR REPLACE FUNCTION attendrix_impl.setting(name text) RETURNS interval
STABLE RETURN current_setting('attendrix.' || name)::interval;
COMMENT ON FUNCTION attendrix_impl.setting IS 'One of our settings that is a length of time.';

CREATE OR REPLACE FUNCTION attendrix_impl.worker_status() RETURNS jsonb
LANGUAGE c AS 'MODULE_PATHNAME', 'worker_status_wrapper';
COMMENT ON FUNCTION attendrix_impl.worker_status IS
    'The library''s version, and what each worker last reported.';

CREATE OR REPLACE FUNCTION attendrix_impl.configuration_faults() RETURNS jsonb
LANGUAGE c AS 'MODULE_PATHNAME', 'configuration_faults_wrapper';
COMMENT ON FUNCTION attendrix_impl.configuration_faults IS
    'What is wrong with each part of the settings and secrets, or null.';

-- Local times.

CREATE OR REPLACE FUNCTION attendrix_impl.is_time_zone(name text) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'is_time_zone_wrapper';
COMMENT ON FUNCTION attendrix_impl.is_time_zone IS 'Whether this is an IANA region name or UTC.';

CREATE OR REPLACE FUNCTION attendrix_impl.local_instant(local timestamp, time_zone text) RETURNS timestamptz
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'local_instant_wrapper';
COMMENT ON FUNCTION attendrix_impl.local_instant IS
    'When clocks in the zone first show this time or later. A bad zone means the default.';

CREATE OR REPLACE FUNCTION attendrix_impl.local_date(at timestamptz, time_zone text) RETURNS date
STABLE RETURN (
    SELECT max(candidate.day)
    FROM generate_series(-1, 1) AS shift,
         LATERAL (SELECT (at AT TIME ZONE 'UTC')::date + shift) AS candidate (day)
    WHERE attendrix_impl.local_instant(candidate.day, time_zone) <= at
);
COMMENT ON FUNCTION attendrix_impl.local_date IS 'The date in a zone at an instant.';

-- Secrets that we hand out, and only have to recognise.

CREATE OR REPLACE FUNCTION attendrix_impl.new_secret() RETURNS text
RETURN replace(gen_random_uuid()::text || gen_random_uuid()::text, '-', '');
COMMENT ON FUNCTION attendrix_impl.new_secret IS '244 random bits as hexadecimal digits.';

CREATE OR REPLACE FUNCTION attendrix_impl.hashed(secret text) RETURNS bytea
STABLE RETURN sha256(convert_to(secret, 'UTF8'));
COMMENT ON FUNCTION attendrix_impl.hashed IS
    'What is stored of a secret that only has to be recognised.';

-- A tick is a function that a scheduler calls. stock/ticks.sql lists them.

CREATE OR REPLACE FUNCTION attendrix_impl.note_tick(job text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.tick
    SET ran_at = now()
    WHERE job_name = (
        SELECT job_name FROM attendrix_impl.tick WHERE job_name = job FOR UPDATE SKIP LOCKED
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.note_tick IS
    'Records that a tick ran, whoever called it, if its transaction commits. Never waits.';

-- The per-student sync lease and the run lock. Neither ever waits for another transaction: a short
-- lock timeout turns "someone is changing that row" into false.

CREATE OR REPLACE FUNCTION attendrix_impl.expiry(ttl_seconds integer) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (ttl_seconds > 0) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE =
            'ttl_seconds must be positive, but is ' || coalesce(ttl_seconds::text, 'NULL');
    END IF;
    RETURN clock_timestamp() + make_interval(secs => ttl_seconds);
END $$;
COMMENT ON FUNCTION attendrix_impl.expiry IS 'The end of a lease that starts now.';

CREATE OR REPLACE FUNCTION attendrix.acquire_gcal_user_sync_lease(
    user_id uuid, worker_id text, ttl_seconds integer DEFAULT 45
) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
    student uuid := user_id;
    caller text := worker_id;
    until timestamptz := attendrix_impl.expiry(ttl_seconds);
BEGIN
    PERFORM attendrix_impl.require('user_id', student IS NOT NULL),
            attendrix_impl.require('worker_id', caller <> '');
    -- Looking first keeps a refused caller from locking the row even for a moment.
    IF EXISTS (
        SELECT FROM attendrix.gcal_user_sync_leases AS lease
        WHERE lease.user_id = student
          AND lease.worker_id <> caller
          AND lease.expires_at > clock_timestamp()
    ) THEN
        RETURN false;
    END IF;
    INSERT INTO attendrix.gcal_user_sync_leases AS lease (user_id, worker_id, expires_at)
    VALUES (student, caller, until)
    ON CONFLICT ON CONSTRAINT gcal_user_sync_leases_pkey DO UPDATE
    SET worker_id = caller, expires_at = until
    WHERE lease.worker_id = caller OR lease.expires_at <= clock_timestamp();
    IF NOT FOUND THEN
        -- Rolling back frees the row, which would otherwise block its holder until we commit.
        RAISE lock_not_available;
    END IF;
    RETURN true;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.acquire_gcal_user_sync_lease IS
    'Takes or renews the lease on a student''s calendar. False at once if another worker holds it, '
    'even uncommitted.';

CREATE OR REPLACE FUNCTION attendrix.release_gcal_user_sync_lease(user_id uuid, worker_id text)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
    student uuid := user_id;
    caller text := worker_id;
BEGIN
    DELETE FROM attendrix.gcal_user_sync_leases AS lease
    WHERE lease.user_id = student AND lease.worker_id = caller;
    RETURN FOUND;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.release_gcal_user_sync_lease IS
    'Ends a lease. False unless the caller is its holder.';

CREATE OR REPLACE FUNCTION attendrix.acquire_run_lock(
    job_id text, ttl_seconds integer DEFAULT 900, holder text DEFAULT ''
) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
    job text := job_id;
    caller text := coalesce(holder, '');
    until timestamptz := attendrix_impl.expiry(ttl_seconds);
BEGIN
    PERFORM attendrix_impl.require('job_id', job <> '');
    IF EXISTS (
        SELECT FROM attendrix.scheduler_locks AS run_lock
        WHERE run_lock.job_id = job
          AND (run_lock.holder <> caller OR caller = '')
          AND run_lock.expires_at > clock_timestamp()
    ) THEN
        RETURN false;
    END IF;
    INSERT INTO attendrix.scheduler_locks AS run_lock (job_id, holder, acquired_at, expires_at)
    VALUES (job, caller, clock_timestamp(), until)
    ON CONFLICT ON CONSTRAINT scheduler_locks_pkey DO UPDATE
    SET holder = caller,
        expires_at = until,
        acquired_at = CASE
            WHEN run_lock.holder = caller AND caller <> '' THEN run_lock.acquired_at
            ELSE excluded.acquired_at
        END
    WHERE (run_lock.holder = caller AND caller <> '') OR run_lock.expires_at <= clock_timestamp();
    IF NOT FOUND THEN
        RAISE lock_not_available;
    END IF;
    RETURN true;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.acquire_run_lock IS
    'Takes a job''s lock, or an expired one over. Never waits. Only a named holder can renew.';

CREATE OR REPLACE FUNCTION attendrix.release_run_lock(job_id text, holder text DEFAULT '') RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
    job text := job_id;
    caller text := coalesce(holder, '');
BEGIN
    DELETE FROM attendrix.scheduler_locks AS run_lock
    WHERE run_lock.job_id = job AND run_lock.holder = caller;
    RETURN FOUND;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix.release_run_lock IS
    'Deletes a job''s lock. False unless the holder matches.';


-- The three queues, and claims on their messages.

-- A message, and what we know about it. Its claim, history and last error are kept in its headers,
-- and so follow it into the archive.

CREATE TYPE attendrix_impl.message AS (
    msg_id bigint,
    read_ct integer,
    enqueued_at timestamptz,
    vt timestamptz,
    body jsonb,
    headers jsonb
);
COMMENT ON TYPE attendrix_impl.message IS
    'A message of a queue or an archive, hidden until vt. Its body is NULL if it is too large.';

CREATE OR REPLACE FUNCTION attendrix_impl.readable_body(body jsonb) RETURNS jsonb
IMMUTABLE RETURN CASE
    WHEN body IS NULL THEN 'null'
    WHEN attendrix_impl.fits(body, 16 * 1024 * 1024) THEN body
END;
COMMENT ON FUNCTION attendrix_impl.readable_body IS 'A stored body, or NULL past 16 MB.';

CREATE OR REPLACE FUNCTION attendrix_impl.readable_headers(headers jsonb) RETURNS jsonb
IMMUTABLE RETURN CASE WHEN attendrix_impl.fits(headers, 1024 * 1024) THEN headers END;
COMMENT ON FUNCTION attendrix_impl.readable_headers IS 'Stored headers, or NULL past 1 MB.';

CREATE OR REPLACE FUNCTION attendrix_impl.label(body jsonb, field text) RETURNS text
IMMUTABLE RETURN CASE WHEN jsonb_typeof(body -> field) = 'string' THEN left(body ->> field, 40) END;
COMMENT ON FUNCTION attendrix_impl.label IS
    'A short text field of a body, by which messages are sorted. No other value is printed.';

CREATE OR REPLACE FUNCTION attendrix_impl.noted(headers jsonb, notes jsonb) RETURNS jsonb
IMMUTABLE RETURN jsonb_strip_nulls(
    -- With room to spare, since headers that the notes made unreadable would lose the claim.
    CASE WHEN attendrix_impl.fits(headers, 1000 * 1024) AND jsonb_typeof(headers) = 'object'
         THEN headers ELSE '{}'
    END || notes
);
COMMENT ON FUNCTION attendrix_impl.noted IS
    'A message''s headers with these notes added; a null removes one.';

-- Anyone may send a message with any headers. Those that a worker could not have written count as
-- absent.
CREATE OR REPLACE FUNCTION attendrix_impl.claim_in(headers jsonb) RETURNS uuid
IMMUTABLE RETURN attendrix_impl.as_uuid(headers ->> 'attendrix_claim');
COMMENT ON FUNCTION attendrix_impl.claim_in IS 'The claim in a message''s headers.';

CREATE OR REPLACE FUNCTION attendrix_impl.history_in(headers jsonb) RETURNS jsonb
IMMUTABLE RETURN CASE
    WHEN jsonb_typeof(headers -> 'attendrix_history') = 'object'
     AND NOT jsonb_path_exists(headers, 'strict $.attendrix_history.**{2}', silent => true)
     AND coalesce(headers #>> '{attendrix_history,attempts}', '0') ~ '^[0-9]{1,6}$'
    THEN headers -> 'attendrix_history'
END;
COMMENT ON FUNCTION attendrix_impl.history_in IS 'The attempts and waits in a message''s headers.';

CREATE OR REPLACE FUNCTION attendrix_impl.ticket(msg_id bigint, headers jsonb) RETURNS jsonb
STABLE RETURN jsonb_strip_nulls(jsonb_build_object(
    'msg_id', msg_id,
    'claim', attendrix_impl.claim_in(headers),
    'history', attendrix_impl.history_in(headers)
));
COMMENT ON FUNCTION attendrix_impl.ticket IS 'What a worker knows a message by.';

CREATE OR REPLACE FUNCTION attendrix_impl.envelope(msg_id bigint, body text, headers jsonb) RETURNS json
STABLE RETURN json_build_object(
    'msg_id', msg_id,
    'claim', attendrix_impl.claim_in(headers),
    'history', attendrix_impl.history_in(headers),
    'body', body
);
COMMENT ON FUNCTION attendrix_impl.envelope IS
    'A message for a worker. Its body is text, so that one which cannot be parsed spoils no other.';

-- The only file that knows PGMQ: versions from 1.11.
--
-- It uses PGMQ's tables where PGMQ's functions cannot choose messages as we need, or would plan a
-- hot statement afresh each time. Whatever those functions keep up to date is kept here too: a
-- claim counts as a read, in read_ct and last_read_at.

-- The extension ---------------------------------------------------------------------------------

CREATE OR REPLACE FUNCTION attendrix_impl.pgmq_state(
    OUT is_available boolean, OUT version text, OUT is_recent boolean, OUT oldest_version text
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    is_available := EXISTS (SELECT FROM pg_available_extensions WHERE name = 'pgmq');
    version := (SELECT extversion FROM pg_extension WHERE extname = 'pgmq');
    is_recent := to_regprocedure('pgmq.set_vt(text, bigint, timestamptz)') IS NOT NULL;
    oldest_version := '1.11';
END $$;
COMMENT ON FUNCTION attendrix_impl.pgmq_state IS
    'Whether the server has PGMQ, its version in this database, and whether that will do.';

CREATE OR REPLACE FUNCTION attendrix_impl.install_pgmq() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    state record := attendrix_impl.pgmq_state();
BEGIN
    IF NOT state.is_available THEN
        RAISE feature_not_supported USING
            MESSAGE = 'the pgmq extension is not installed on this server',
            HINT = format('Install PGMQ %s or later.', state.oldest_version);
    END IF;
    -- We write to its tables with a superuser's rights. Where PGMQ is there already, a superuser
    -- has chosen its owner.
    IF state.version IS NULL AND EXISTS (
        SELECT FROM pg_namespace AS schema
        JOIN pg_roles AS owner ON owner.oid = schema.nspowner
        WHERE schema.nspname = 'pgmq' AND NOT owner.rolsuper
    ) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "pgmq" exists without its extension, and its owner is not a '
                      'superuser',
            HINT = 'Drop that schema or, if you trust its owner, run CREATE EXTENSION pgmq '
                   'yourself.';
    END IF;
    CREATE EXTENSION IF NOT EXISTS pgmq;
    IF NOT (attendrix_impl.pgmq_state()).is_recent THEN
        RAISE feature_not_supported USING
            MESSAGE = 'this version of PGMQ is too old',
            HINT = format('Install PGMQ %s or later, and run ALTER EXTENSION pgmq UPDATE.',
                          state.oldest_version);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.install_pgmq IS 'Creates the pgmq extension if it is absent.';

-- Queues ----------------------------------------------------------------------------------------

CREATE OR REPLACE FUNCTION attendrix_impl.queue_table(queue text, archived boolean DEFAULT false) RETURNS text
IMMUTABLE RETURN 'pgmq.' || quote_ident(CASE WHEN archived THEN 'a_' ELSE 'q_' END || queue);
COMMENT ON FUNCTION attendrix_impl.queue_table IS
    'The name of a queue''s table, or its archive''s.';

CREATE OR REPLACE FUNCTION attendrix_impl.queue_exists(queue text, archived boolean DEFAULT false)
RETURNS boolean
STABLE RETURN to_regclass(attendrix_impl.queue_table(queue, archived)) IS NOT NULL;
COMMENT ON FUNCTION attendrix_impl.queue_exists IS 'Whether a queue, or its archive, is there.';

CREATE OR REPLACE FUNCTION attendrix_impl.queue_parts(queue text) RETURNS regclass[]
STABLE RETURN array_remove(ARRAY[
    to_regclass(attendrix_impl.queue_table(queue)),
    to_regclass(attendrix_impl.queue_table(queue, archived => true)),
    to_regclass(attendrix_impl.queue_table(queue || '_msg_id_seq'))
], NULL);
COMMENT ON FUNCTION attendrix_impl.queue_parts IS
    'A queue''s table, archive and sequence, where they are there.';

CREATE OR REPLACE FUNCTION attendrix_impl.create_queue(queue text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    PERFORM pgmq.create(queue);
    -- A queue is small and turns over all the time.
    EXECUTE format(
        'ALTER TABLE %s '
        'SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000)',
        attendrix_impl.queue_table(queue));
END $$;
COMMENT ON FUNCTION attendrix_impl.create_queue IS 'Creates a queue and its archive.';

CREATE OR REPLACE FUNCTION attendrix_impl.drop_queue(queue text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    IF attendrix_impl.queue_exists(queue) THEN
        PERFORM pgmq.drop_queue(queue);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.drop_queue IS
    'Drops a queue and its archive, if they are there.';

CREATE OR REPLACE FUNCTION attendrix_impl.index_queues() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Not IF NOT EXISTS, which would first wait for every writer of the queue.
    IF to_regclass('pgmq.attendrix_of_student') IS NOT NULL
       AND to_regclass('pgmq.attendrix_in_turn') IS NOT NULL THEN
        RETURN;
    END IF;
    PERFORM attendrix_impl.unindex_queues();
    -- These spell out attendrix_impl.label, since an index that named it would block an update.
    CREATE INDEX attendrix_of_student ON pgmq.q_gcal_sync_queue ((
        CASE WHEN jsonb_typeof(message -> 'user_id') = 'string'
             THEN left(message ->> 'user_id', 40) END));
    CREATE INDEX attendrix_in_turn ON pgmq.q_gcal_sync_queue ((
        CASE WHEN jsonb_typeof(message -> 'next') = 'string'
             THEN left(message ->> 'next', 40) END) COLLATE "C" NULLS FIRST, msg_id)
    WHERE CASE WHEN jsonb_typeof(message -> 'user_id') = 'string'
               THEN left(message ->> 'user_id', 40) END IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.index_queues IS 'Adds our own indexes to the calendar queue.';

CREATE OR REPLACE FUNCTION attendrix_impl.unindex_queues() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    DROP INDEX IF EXISTS pgmq.attendrix_of_student, pgmq.attendrix_in_turn;
    -- Those of 0.1.0.
    DROP INDEX IF EXISTS pgmq.attendrix_by_student, pgmq.attendrix_soonest_first;
END $$;
COMMENT ON FUNCTION attendrix_impl.unindex_queues IS 'Takes our own indexes off the queues.';

CREATE OR REPLACE FUNCTION attendrix_impl.grant_queue(queue text, role name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('GRANT USAGE ON SCHEMA pgmq TO %I', role);
    EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s, %s TO %I',
                   attendrix_impl.queue_table(queue),
                   attendrix_impl.queue_table(queue, archived => true), role);
END $$;
COMMENT ON FUNCTION attendrix_impl.grant_queue IS 'Lets a role work a queue and its archive.';

CREATE OR REPLACE FUNCTION attendrix_impl.may_read_queue(queue text, role oid) RETURNS boolean
STABLE RETURN has_schema_privilege(role, to_regnamespace('pgmq'), 'USAGE')
    AND has_table_privilege(role, to_regclass(attendrix_impl.queue_table(queue)), 'SELECT');
COMMENT ON FUNCTION attendrix_impl.may_read_queue IS
    'Whether a role may read a queue; not true of one that is missing.';

-- Messages of any queue -------------------------------------------------------------------------

CREATE OR REPLACE FUNCTION attendrix_impl.post(
    queue text, bodies jsonb[], visible_at timestamptz, notes jsonb DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE queue
        WHEN 'gcal_sync_queue' THEN
            INSERT INTO pgmq.q_gcal_sync_queue (vt, message, headers)
            SELECT visible_at, unnest(bodies), notes;
        WHEN 'notification_queue' THEN
            INSERT INTO pgmq.q_notification_queue (vt, message, headers)
            SELECT visible_at, unnest(bodies), notes;
        WHEN 'scheduled_job_queue' THEN
            INSERT INTO pgmq.q_scheduled_job_queue (vt, message, headers)
            SELECT visible_at, unnest(bodies), notes;
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.post IS
    'Adds messages as they are, with notes as their headers.';

CREATE OR REPLACE FUNCTION attendrix_impl.messages(
    queue text, msg_ids bigint[] DEFAULT NULL, archived boolean DEFAULT false
) RETURNS SETOF attendrix_impl.message
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.queue_exists(queue, archived) THEN
        RETURN QUERY EXECUTE format($query$
            SELECT msg_id, read_ct, enqueued_at, vt,
                   attendrix_impl.readable_body(message), attendrix_impl.readable_headers(headers)
            FROM %s
            WHERE $1 IS NULL OR msg_id = ANY ($1)
        $query$, attendrix_impl.queue_table(queue, archived)) USING msg_ids;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.messages IS
    'These messages of a queue or of its archive, or else all. A missing queue has none.';

CREATE OR REPLACE FUNCTION attendrix_impl.lock_messages(queue text, msg_ids bigint[])
RETURNS SETOF attendrix_impl.message
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY EXECUTE format($query$
        SELECT msg_id, read_ct, enqueued_at, vt,
               attendrix_impl.readable_body(message), attendrix_impl.readable_headers(headers)
        FROM %s
        WHERE msg_id = ANY ($1) FOR UPDATE
    $query$, attendrix_impl.queue_table(queue)) USING msg_ids;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_messages IS 'Locks these messages, to be rewritten.';

CREATE OR REPLACE FUNCTION attendrix_impl.rewrite_message(
    queue text, changed attendrix_impl.message, archived boolean DEFAULT false
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'UPDATE %s SET vt = $2, message = coalesce($3, message), headers = $4 WHERE msg_id = $1',
        attendrix_impl.queue_table(queue, archived))
    USING changed.msg_id, changed.vt, changed.body, changed.headers;
END $$;
COMMENT ON FUNCTION attendrix_impl.rewrite_message IS
    'Stores a message''s vt, body and headers. A body that was too large to read stays as it is.';

CREATE OR REPLACE FUNCTION attendrix_impl.claim_messages(queue text, msg_ids bigint[], as_suspects boolean)
RETURNS SETOF attendrix_impl.message
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF msg_ids <> '{}' THEN
        RETURN QUERY EXECUTE format($query$
            UPDATE %s
            SET vt = clock_timestamp() + attendrix_impl.setting('visibility_timeout'),
                read_ct = read_ct + 1,
                last_read_at = clock_timestamp(),
                headers = attendrix_impl.noted(headers, jsonb_build_object(
                    'attendrix_claim', gen_random_uuid(), 'attendrix_suspect', nullif($2, false)))
            WHERE msg_id = ANY ($1)
            RETURNING msg_id, read_ct, enqueued_at, vt,
                      attendrix_impl.readable_body(message), headers
        $query$, attendrix_impl.queue_table(queue)) USING msg_ids, as_suspects;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_messages IS
    'Hides these messages, each under a new claim.';

CREATE OR REPLACE FUNCTION attendrix_impl.delete_messages(
    queue text, msg_ids bigint[], archived boolean DEFAULT false
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF msg_ids <> '{}' AND attendrix_impl.queue_exists(queue, archived) THEN
        EXECUTE format('DELETE FROM %s WHERE msg_id = ANY ($1)',
                       attendrix_impl.queue_table(queue, archived)) USING msg_ids;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.delete_messages IS 'Deletes from a queue, or from its archive.';

CREATE OR REPLACE FUNCTION attendrix_impl.archive_message(queue text, msg_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pgmq.archive(queue, msg_id);
END $$;
COMMENT ON FUNCTION attendrix_impl.archive_message IS 'Moves a message to its queue''s archive.';

CREATE OR REPLACE FUNCTION attendrix_impl.prune_archive(queue text, before timestamptz, most integer)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deleted bigint;
BEGIN
    EXECUTE format($query$
        DELETE FROM %1$s WHERE archived_at < $2 AND msg_id = ANY (ARRAY(
            SELECT old.msg_id FROM %1$s AS old
            WHERE old.archived_at < $2 AND NOT EXISTS (
                SELECT FROM attendrix_impl.dead_letter AS letter
                WHERE letter.queue = $1 AND letter.msg_id = old.msg_id)
            LIMIT $3 FOR UPDATE SKIP LOCKED))
    $query$, attendrix_impl.queue_table(queue, archived => true)) USING queue, before, most;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END $$;
COMMENT ON FUNCTION attendrix_impl.prune_archive IS
    'Deletes old archived messages that no dead letter needs. Returns how many.';

CREATE OR REPLACE FUNCTION attendrix_impl.take_messages(queue text, msg_ids bigint[])
RETURNS TABLE (msg_id bigint, vt timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE queue
        WHEN 'gcal_sync_queue' THEN
            RETURN QUERY DELETE FROM pgmq.q_gcal_sync_queue AS taken
            WHERE taken.msg_id = ANY (msg_ids) RETURNING taken.msg_id, taken.vt;
        WHEN 'notification_queue' THEN
            RETURN QUERY DELETE FROM pgmq.q_notification_queue AS taken
            WHERE taken.msg_id = ANY (msg_ids) RETURNING taken.msg_id, taken.vt;
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.take_messages IS
    'Deletes messages that are being split, and returns those that were still there.';

-- Choosing messages -----------------------------------------------------------------------------

CREATE OR REPLACE FUNCTION attendrix_impl.next_visible(queue text, at timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF queue = 'gcal_sync_queue' THEN
        RETURN (SELECT vt FROM pgmq.q_gcal_sync_queue
                WHERE vt > at AND vt < '9999-01-01' ORDER BY vt LIMIT 1);
    END IF;
    RETURN (SELECT vt FROM pgmq.q_notification_queue
            WHERE vt > at AND vt < '9999-01-01' ORDER BY vt LIMIT 1);
END $$;
COMMENT ON FUNCTION attendrix_impl.next_visible IS
    'When the next hidden message of the calendar or the notification queue appears.';

CREATE OR REPLACE FUNCTION attendrix_impl.messages_to_split(
    queue text, at timestamptz, most integer, OUT envelopes json[], OUT more boolean
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due refcursor;
    next record;
    body text;
    bytes bigint := 0;
BEGIN
    IF queue = 'gcal_sync_queue' THEN
        OPEN due FOR
        SELECT msg_id, attendrix_impl.readable_body(message) AS message,
               attendrix_impl.readable_headers(headers) AS headers
        FROM pgmq.q_gcal_sync_queue
        WHERE attendrix_impl.label(message, 'user_id') IS NULL
          AND attendrix_impl.readable_body(message) ->> 'errand' IS NULL
          AND (vt <= at) IS TRUE
        FOR UPDATE SKIP LOCKED;
    ELSE
        OPEN due FOR
        SELECT msg_id, attendrix_impl.readable_body(message) AS message,
               attendrix_impl.readable_headers(headers) AS headers
        FROM pgmq.q_notification_queue
        WHERE vt <= at ORDER BY vt
        FOR UPDATE SKIP LOCKED;
    END IF;
    envelopes := '{}';
    LOOP
        FETCH due INTO next;
        more := FOUND;
        -- Memory, and the time for which an urgent message may have to wait, stay bounded.
        EXIT WHEN NOT more OR cardinality(envelopes) >= most OR bytes > 1000000;
        body := next.message;
        envelopes := envelopes || attendrix_impl.envelope(next.msg_id, body, next.headers);
        -- Finding that one is too large takes time too.
        bytes := bytes + coalesce(octet_length(body), 100000);
    END LOOP;
    CLOSE due;
END $$;
COMMENT ON FUNCTION attendrix_impl.messages_to_split IS
    'Due messages about many students that nobody has locked, and whether there are more. They '
    'need no claim: splitting deletes them or does nothing.';

CREATE OR REPLACE FUNCTION attendrix_impl.calendar_work_due(
    at timestamptz, OUT errands boolean, OUT anything boolean
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    errands := EXISTS (
        SELECT FROM pgmq.q_gcal_sync_queue
        WHERE attendrix_impl.label(message, 'user_id') IS NULL
          AND attendrix_impl.readable_body(message) ->> 'errand' IS NOT NULL
          AND (vt <= at) IS TRUE
    );
    anything := EXISTS (SELECT FROM pgmq.q_gcal_sync_queue WHERE vt <= at);
END $$;
COMMENT ON FUNCTION attendrix_impl.calendar_work_due IS
    'Whether an errand, and whether any message, is due on the calendar queue.';

CREATE OR REPLACE FUNCTION attendrix_impl.messages_of_student(student uuid)
RETURNS SETOF attendrix_impl.message
LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp SET enable_sort = off AS $$
BEGIN
    -- Only attendrix_of_student gives this order. If the queue was analysed as empty, reading all
    -- of attendrix_in_turn looks as cheap; and a plain = would make the order needless.
    RETURN QUERY
    SELECT msg_id, read_ct, enqueued_at, vt,
           attendrix_impl.readable_body(message), attendrix_impl.readable_headers(headers)
    FROM pgmq.q_gcal_sync_queue
    WHERE attendrix_impl.label(message, 'user_id') = ANY (ARRAY[student::text])
    ORDER BY attendrix_impl.label(message, 'user_id');
END $$;
COMMENT ON FUNCTION attendrix_impl.messages_of_student IS
    'The messages on the calendar queue that are about this student alone.';

CREATE OR REPLACE FUNCTION attendrix_impl.soonest_student_messages(
    room integer, busy uuid[], suspects_only boolean
) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_sort = off AS $$
DECLARE
    at timestamptz := clock_timestamp();
    chosen bigint[];
BEGIN
    WITH due AS (
        SELECT msg_id, attendrix_impl.label(message, 'user_id') AS user_id
        FROM pgmq.q_gcal_sync_queue
        WHERE attendrix_impl.label(message, 'user_id') IS NOT NULL
          AND vt <= at
          AND lower(attendrix_impl.label(message, 'user_id')) <> ALL (busy::text[])
          AND (NOT suspects_only OR headers ? 'attendrix_suspect')
        ORDER BY attendrix_impl.label(message, 'next') COLLATE "C" NULLS FIRST, msg_id
        LIMIT room FOR UPDATE SKIP LOCKED
    )
    SELECT ARRAY(SELECT min(msg_id) FROM due GROUP BY user_id) INTO chosen;
    RETURN chosen;
END $$;
COMMENT ON FUNCTION attendrix_impl.soonest_student_messages IS
    'Locks one due message each for students who are not busy: fresh news first, and then whoever '
    'has the soonest event still to be written.';

CREATE OR REPLACE FUNCTION attendrix_impl.due_errands(room integer, busy bigint[], suspects_only boolean)
RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT msg_id FROM pgmq.q_gcal_sync_queue
        WHERE attendrix_impl.label(message, 'user_id') IS NULL
          AND attendrix_impl.readable_body(message) ->> 'errand' IS NOT NULL
          AND vt <= clock_timestamp()
          AND msg_id <> ALL (busy)
          AND (NOT suspects_only OR headers ? 'attendrix_suspect')
        ORDER BY read_ct, msg_id
        LIMIT room FOR UPDATE SKIP LOCKED
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.due_errands IS 'Locks the due errands that were tried least.';

CREATE OR REPLACE FUNCTION attendrix_impl.due_job(barred_jobs text[], busy bigint[], suspects_only boolean)
RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT msg_id FROM pgmq.q_scheduled_job_queue
        WHERE vt <= clock_timestamp()
          AND msg_id <> ALL (busy)
          AND (NOT suspects_only OR headers ? 'attendrix_suspect')
          AND (attendrix_impl.readable_body(message) ->> 'job' = ANY (barred_jobs)) IS NOT TRUE
        ORDER BY vt, msg_id
        LIMIT 1 FOR UPDATE SKIP LOCKED
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.due_job IS
    'Locks the job that has been due longest, if there is one of a kind that is not barred.';

-- Who can reach the queues. Whoever may write to one can send any student any push.

CREATE OR REPLACE FUNCTION attendrix_impl.queue_grants(queue text)
RETURNS TABLE (relation regclass, grantee text, role oid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH list (relation, owner, rights) AS (
        SELECT part.oid, part.relowner, part.relacl
        FROM pg_class AS part
        WHERE part.oid = ANY (attendrix_impl.queue_parts(queue))
        UNION ALL
        SELECT part.oid, part.relowner, field.attacl
        FROM pg_class AS part
        JOIN pg_attribute AS field ON field.attrelid = part.oid AND NOT field.attisdropped
        WHERE part.oid = ANY (attendrix_impl.queue_parts(queue))
    )
    SELECT DISTINCT list.relation::regclass,
           CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END,
           given.grantee
    FROM list
    CROSS JOIN aclexplode(list.rights) AS given
    WHERE given.grantee <> list.owner
      -- PGMQ gives this one itself, for its metrics.
      AND (given.grantee, given.privilege_type) <> ('pg_monitor'::regrole::oid, 'SELECT');
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_grants IS
    'Who besides the owner has a right on a part of a queue. The role of PUBLIC is 0.';

CREATE OR REPLACE FUNCTION attendrix_impl.close_queue(queue text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given record;
BEGIN
    FOR given IN SELECT relation, grantee FROM attendrix_impl.queue_grants(queue) LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', given.relation, given.grantee);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.close_queue IS
    'Takes back what ALTER DEFAULT PRIVILEGES gave on a new queue.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_queue_guarded(queue text) RETURNS boolean
STABLE RETURN row_security_active(to_regclass(attendrix_impl.queue_table(queue)))
    OR row_security_active(to_regclass(attendrix_impl.queue_table(queue, archived => true)));
COMMENT ON FUNCTION attendrix_impl.is_queue_guarded IS
    'Whether row security on a queue or its archive applies to the current role.';

-- Our three queues: making them, sending to them, and what keeps a worker from reading one.

CREATE OR REPLACE VIEW attendrix_impl.known_queue (name, worker) AS
VALUES ('gcal_sync_queue', 'calendar'),
       ('notification_queue', 'notify'),
       ('scheduled_job_queue', 'job');
COMMENT ON VIEW attendrix_impl.known_queue IS
    'The three queues, whether they exist or not, and who drains each.';

CREATE OR REPLACE FUNCTION attendrix.backoff_vt(read_ct integer) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'backoff_vt_wrapper';
COMMENT ON FUNCTION attendrix.backoff_vt IS
    'Seconds to wait after this many failed attempts: min(60 * 2^n, 3600).';

CREATE OR REPLACE FUNCTION attendrix_impl.wake(queue text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'wake_wrapper';
COMMENT ON FUNCTION attendrix_impl.wake IS
    'Wakes the queue''s worker when this transaction commits.';

CREATE OR REPLACE FUNCTION attendrix_impl.enqueue(
    queue text, message jsonb, visible_at timestamptz DEFAULT clock_timestamp()
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.queue_exists(queue) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('queue "%s" does not exist', queue),
            HINT = 'Run SELECT attendrix.setup().';
    END IF;
    PERFORM attendrix_impl.post(queue, ARRAY[message || '{"v": 1}'], visible_at),
            attendrix_impl.wake(queue);
END $$;
COMMENT ON FUNCTION attendrix_impl.enqueue IS
    'Sends a message in the caller''s transaction, and wakes its worker at commit.';

CREATE OR REPLACE FUNCTION attendrix_impl.queue_audience(audience jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    audience := jsonb_strip_nulls(audience);
    IF jsonb_path_exists(audience, '$.*[*]') THEN
        PERFORM attendrix_impl.enqueue('gcal_sync_queue', audience);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_audience IS
    'One message about many students'' calendars, unless it names none.';

CREATE OR REPLACE FUNCTION attendrix_impl.adopt_queue(queue text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waiting bigint := (
        SELECT count(*) FROM attendrix_impl.messages(queue) WHERE body -> 'v' IS DISTINCT FROM '1'
    );
BEGIN
    IF waiting > 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('queue "%s" holds %s messages from before attendrix', queue, waiting),
            HINT = 'Let their own workers drain them, or purge the queue, then run setup() again.';
    END IF;
    INSERT INTO attendrix_impl.queue (name, made_by_setup) VALUES (queue, false);
END $$;
COMMENT ON FUNCTION attendrix_impl.adopt_queue IS 'Takes over a queue that was there before us.';

CREATE OR REPLACE FUNCTION attendrix_impl.create_queues() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text;
    made boolean := false;
BEGIN
    PERFORM attendrix_impl.install_pgmq();
    FOR wanted IN SELECT name FROM attendrix_impl.known_queue LOOP
        IF NOT attendrix_impl.queue_exists(wanted) THEN
            PERFORM attendrix_impl.create_queue(wanted);
            PERFORM attendrix_impl.close_queue(wanted);
            -- Their messages went with the old archive, and this queue numbers its own from 1.
            DELETE FROM attendrix_impl.dead_letter WHERE queue = wanted AND msg_id IS NOT NULL;
            INSERT INTO attendrix_impl.queue (name, made_by_setup) VALUES (wanted, true)
            ON CONFLICT (name) DO UPDATE SET made_by_setup = true;
            made := true;
        ELSIF NOT EXISTS (SELECT FROM attendrix_impl.queue WHERE name = wanted) THEN
            PERFORM attendrix_impl.adopt_queue(wanted);
        END IF;
    END LOOP;
    PERFORM attendrix_impl.index_queues();
    RETURN made;
END $$;
COMMENT ON FUNCTION attendrix_impl.create_queues IS
    'Creates PGMQ and the queues where they are absent. True if a queue was.';

CREATE OR REPLACE FUNCTION attendrix_impl.drop_queues() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.unindex_queues();
    PERFORM attendrix_impl.drop_queue(name) FROM attendrix_impl.queue WHERE made_by_setup;
    -- Their messages went with the archives, and a new queue numbers its own from 1.
    DELETE FROM attendrix_impl.dead_letter AS letter
    USING attendrix_impl.queue AS dropped
    WHERE letter.queue = dropped.name AND dropped.made_by_setup AND letter.msg_id IS NOT NULL;
    DELETE FROM attendrix_impl.queue;
END $$;
COMMENT ON FUNCTION attendrix_impl.drop_queues IS
    'Drops the queues that setup() made, and lets go of those that it adopted.';

-- What happens to a claimed message in the same way for all workers: renewal, release, setbacks.
-- src/worker/store.rs is the other half.

CREATE OR REPLACE FUNCTION attendrix_impl.holder(claim uuid) RETURNS text
IMMUTABLE RETURN 'attendrix:' || claim::text;
COMMENT ON FUNCTION attendrix_impl.holder IS
    'The name in which a claim holds leases and run locks. They end with it.';

CREATE OR REPLACE FUNCTION attendrix_impl.drop_holds(claim uuid) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM attendrix.gcal_user_sync_leases WHERE worker_id = attendrix_impl.holder(claim);
    DELETE FROM attendrix.scheduler_locks WHERE holder = attendrix_impl.holder(claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.drop_holds IS 'Releases the leases and run locks of a claim.';

CREATE OR REPLACE FUNCTION attendrix_impl.claimed_message(queue text, msg_id bigint, claim uuid)
RETURNS attendrix_impl.message
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT message FROM attendrix_impl.lock_messages(queue, ARRAY[msg_id]) AS message
        WHERE claim IS NULL OR attendrix_impl.claim_in(message.headers) = claim
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.claimed_message IS
    'Locks a message; NULL if the claim on it is lost. One that needs no claim is given none.';

CREATE OR REPLACE FUNCTION attendrix_impl.renew_claim(queue text, msg_id bigint, claim uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message := attendrix_impl.claimed_message(queue, msg_id, claim);
BEGIN
    message.vt := clock_timestamp() + attendrix_impl.setting('visibility_timeout');
    PERFORM attendrix_impl.rewrite_message(queue, message) WHERE message.msg_id IS NOT NULL;
    UPDATE attendrix.gcal_user_sync_leases
    SET expires_at = clock_timestamp() + attendrix_impl.setting('lease_ttl')
    WHERE worker_id = attendrix_impl.holder(claim);
    UPDATE attendrix.scheduler_locks
    SET expires_at = greatest(expires_at, message.vt)
    WHERE holder = attendrix_impl.holder(claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.renew_claim IS
    'Extends the visibility, leases and locks of work that is still running.';

CREATE OR REPLACE FUNCTION attendrix_impl.set_back_message(
    queue text, msg_id bigint, claim uuid, history jsonb, reason text, delay_seconds float8,
    suspect boolean
) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message := attendrix_impl.claimed_message(queue, msg_id, claim);
BEGIN
    PERFORM attendrix_impl.drop_holds(claim);
    IF message.msg_id IS NULL THEN
        RETURN false;
    END IF;
    message.vt := coalesce(clock_timestamp() + make_interval(secs => delay_seconds), message.vt);
    message.headers := attendrix_impl.noted(message.headers, jsonb_build_object(
        'attendrix_claim', NULL,
        'attendrix_suspect', nullif(suspect, false),
        'attendrix_history', history,
        'attendrix_error', reason));
    PERFORM attendrix_impl.rewrite_message(queue, message);
    IF delay_seconds IS NULL THEN
        INSERT INTO attendrix_impl.dead_letter (queue, msg_id, user_id, reason, attempts)
        VALUES (queue, msg_id, attendrix_impl.as_uuid(message.body ->> 'user_id'), reason,
                (history -> 'attempts')::integer);
        PERFORM attendrix_impl.archive_message(queue, msg_id);
        RAISE WARNING 'attendrix archived message % of %: %', msg_id, queue, reason;
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_back_message IS
    'Hides a message until its next try or, with no delay, archives it as a dead letter. False if '
    'the claim was lost, which changes nothing.';

CREATE OR REPLACE FUNCTION attendrix_impl.stray_messages(queue text, kept uuid[])
RETURNS SETOF attendrix_impl.message
STABLE BEGIN ATOMIC
    SELECT * FROM attendrix_impl.messages(queue)
    WHERE headers ? 'attendrix_claim' AND headers ->> 'attendrix_claim' <> ALL (kept::text[]);
END;
COMMENT ON FUNCTION attendrix_impl.stray_messages IS 'The claimed messages but for those kept.';

CREATE OR REPLACE FUNCTION attendrix_impl.stray_suspects(queue text, kept uuid[]) RETURNS json
STABLE RETURN to_json(ARRAY(
    SELECT attendrix_impl.ticket(msg_id, headers) FROM attendrix_impl.stray_messages(queue, kept)
    WHERE headers ? 'attendrix_suspect'
));
COMMENT ON FUNCTION attendrix_impl.stray_suspects IS
    'The tickets of messages that were running alone when the last worker ended.';

CREATE OR REPLACE FUNCTION attendrix_impl.release_claims(queue text, kept uuid[], crashed boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message;
BEGIN
    FOR message IN
        SELECT * FROM attendrix_impl.lock_messages(
            queue, ARRAY(SELECT msg_id FROM attendrix_impl.stray_messages(queue, kept)))
    LOOP
        PERFORM attendrix_impl.drop_holds(attendrix_impl.claim_in(message.headers));
        message.vt := clock_timestamp();
        message.headers := attendrix_impl.noted(message.headers, jsonb_build_object(
            'attendrix_claim', NULL,
            'attendrix_suspect', nullif(crashed OR message.headers ? 'attendrix_suspect', false)));
        PERFORM attendrix_impl.rewrite_message(queue, message);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.release_claims IS
    'Frees every claim but those kept. After a crash they become suspects, to be retried alone.';

CREATE OR REPLACE FUNCTION attendrix_impl.next_suspect(queue text) RETURNS timestamptz
STABLE RETURN (
    SELECT min(greatest(vt, 'epoch')) FROM attendrix_impl.messages(queue)
    WHERE headers ? 'attendrix_suspect' AND vt < '9999-01-01'
);
COMMENT ON FUNCTION attendrix_impl.next_suspect IS
    'When a message that was unsettled at a crash is next due.';


-- A companion's side of logical replication: the source, its mirrors and the subscription.

-- Whether this database follows another, how that is going, and the way to speak to it.

CREATE OR REPLACE FUNCTION attendrix_impl.source_conninfo(source text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'source_conninfo_wrapper';
COMMENT ON FUNCTION attendrix_impl.source_conninfo IS
    'A connection string as keywords and values, with our options. Hides the caller''s statement.';

CREATE OR REPLACE FUNCTION attendrix_impl.keep_source_password(conninfo text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'keep_source_password_wrapper';
COMMENT ON FUNCTION attendrix_impl.keep_source_password IS
    'Moves a connection string''s password to a file in the data directory, and returns the rest.';

CREATE OR REPLACE FUNCTION attendrix_impl.forget_source_password() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'forget_source_password_wrapper';
COMMENT ON FUNCTION attendrix_impl.forget_source_password IS 'Removes that file.';

CREATE OR REPLACE FUNCTION attendrix_impl.ask_source(conninfo text, statements text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ask_source_wrapper';
COMMENT ON FUNCTION attendrix_impl.ask_source IS
    'Runs statements at the source as one transaction, and returns the first value of the last.';

CREATE OR REPLACE FUNCTION attendrix_impl.at_source(VARIADIC statements text[]) RETURNS text
IMMUTABLE RETURN 'SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL lock_timeout = 5000; '
    || 'SET LOCAL jit = off; ' || array_to_string(statements, '; ');
COMMENT ON FUNCTION attendrix_impl.at_source IS
    'Statements for the source, under settings that its role cannot change. NULLs are left out.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_following() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM attendrix_impl.source);
END $$;
COMMENT ON FUNCTION attendrix_impl.is_following IS 'Whether this database is a companion.';

-- src/app/reads.rs looks for the same sign, and needs one that no snapshot can be too old to see.
CREATE OR REPLACE FUNCTION attendrix_impl.is_copying() RETURNS boolean
STABLE RETURN to_regclass('attendrix_impl.copy_under_way') IS NOT NULL;
COMMENT ON FUNCTION attendrix_impl.is_copying IS
    'Whether the mirrors are not to be believed, because they wait for a fresh copy or its end.';

CREATE OR REPLACE FUNCTION attendrix_impl.set_copying(is_so boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF is_so <> attendrix_impl.is_copying() THEN
        EXECUTE CASE WHEN is_so THEN 'CREATE VIEW attendrix_impl.copy_under_way AS SELECT'
                     ELSE 'DROP VIEW attendrix_impl.copy_under_way'
                END;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_copying IS 'Puts up the sign of a copy, or takes it down.';

CREATE OR REPLACE FUNCTION attendrix_impl.source_obstacle() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT CASE
            WHEN is_disowned THEN 'the source has no publication for this companion; see doctor()'
            WHEN attendrix_impl.is_copying()
                THEN 'the app''s tables are being copied from the source'
            -- As after a restore, whose mirrors are as old as the dump.
            WHEN NOT EXISTS (SELECT FROM attendrix_impl.subscription
                             WHERE is_enabled AND tables > 0)
                THEN 'the subscription is stopped; run attendrix.follow()'
            -- What was due while the server was down may have been cancelled since.
            WHEN current_at < pg_postmaster_start_time()
             AND now() < pg_postmaster_start_time() + interval '30 seconds'
                THEN 'the mirrors are catching up with the source'
        END
        FROM attendrix_impl.source
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.source_obstacle IS
    'Why a companion''s workers may not go by its mirrors, or NULL.';

CREATE OR REPLACE FUNCTION attendrix_impl.await_source() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since timestamptz := clock_timestamp();
BEGIN
    WHILE EXISTS (SELECT FROM attendrix_impl.source WHERE (current_at > since) IS NOT TRUE) LOOP
        IF clock_timestamp() > since + interval '30 seconds'
           OR current_setting('transaction_isolation') <> 'read committed'
        THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'the mirrors may lack the last edits at the source',
                HINT = 'Call this at READ COMMITTED, while attendrix.source is streaming.';
        END IF;
        PERFORM pg_sleep(0.05);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.await_source IS
    'On a companion, waits until the mirrors hold all that was committed before this call.';

CREATE OR REPLACE VIEW attendrix_impl.subscription AS
SELECT ours.oid,
       ours.subenabled AS is_enabled,
       count(member.srrelid) AS tables,
       count(*) FILTER (WHERE member.srsubstate = 'r') AS tables_copied,
       (SELECT apply_error_count FROM pg_catalog.pg_stat_subscription_stats WHERE subid = ours.oid)
           AS apply_errors,
       (SELECT sync_error_count FROM pg_catalog.pg_stat_subscription_stats WHERE subid = ours.oid)
           AS copy_errors
FROM pg_catalog.pg_subscription AS ours
JOIN pg_catalog.pg_database AS here ON here.oid = ours.subdbid
LEFT JOIN pg_catalog.pg_subscription_rel AS member ON member.srsubid = ours.oid
WHERE ours.subname = 'attendrix' AND here.datname = current_database()
GROUP BY ours.oid, ours.subenabled;
COMMENT ON VIEW attendrix_impl.subscription IS
    'Our subscription. One that came from a dump is disabled, and has no tables.';

CREATE OR REPLACE VIEW attendrix.source AS
SELECT CASE
           WHEN is_disowned THEN 'disowned'
           WHEN coalesce(ours.tables, 0) = 0 OR NOT (ours.is_enabled OR needs_slot) THEN 'stopped'
           WHEN heard_at < clock_timestamp() - interval '5 seconds'
                           - 3 * current_setting('attendrix.poll_interval')::interval
               THEN 'unreachable'
           -- is_copying(), for a reader who has no rights in our schema.
           WHEN EXISTS (SELECT FROM pg_catalog.pg_views
                        WHERE schemaname = 'attendrix_impl' AND viewname = 'copy_under_way')
               THEN 'copying'
           WHEN slot_state -> 'is_active' = 'true' THEN 'streaming'
           ELSE 'stalled'
       END AS state,
       (slot_state ->> 'lag_bytes')::bigint AS lag_bytes,
       extract(epoch FROM clock_timestamp() - current_at)::float8 AS lag_seconds,
       (slot_state ->> 'retained_bytes')::bigint AS retained_bytes,
       (slot_state ->> 'limit_bytes')::bigint AS retained_limit_bytes,
       (SELECT count(*) FROM attendrix_impl.source_write) AS writes_waiting,
       current_at,
       heard_at,
       slot,
       ours.tables_copied,
       ARRAY(
           SELECT format('%I.%I(%s)', schema_name, table_name, (
               SELECT string_agg(quote_ident(name), ', ') FROM unnest(columns) AS name))
           FROM attendrix_impl.mirror WHERE schema_name <> 'attendrix_source' ORDER BY 1
       ) AS tables
FROM attendrix_impl.source
LEFT JOIN attendrix_impl.subscription AS ours ON true;
COMMENT ON VIEW attendrix.source IS
    'On a companion, one row: copying, streaming, stalled, unreachable, stopped or disowned; the '
    'lag, the WAL that the source retains for us, and the writes that wait. The mirrors hold all '
    'that was committed before current_at.';

-- What the source looks like. follow() asks before it does anything, and the worker asks again now
-- and then.

CREATE TYPE attendrix_impl.surveyed_table AS (
    schema_name text,
    table_name text,
    -- A stock table or column that is absent is no fault here: setup() knows which it needs.
    is_stock boolean,
    kind text,
    is_logged boolean,
    is_owned boolean,
    is_filtered boolean,
    has_heirs boolean,
    is_whole boolean,
    key text[],
    -- Those to mirror, by name.
    columns text[],
    types text[],
    absent text[],
    generated text[],
    indexes jsonb,
    is_published boolean,
    -- NULL where the whole table is published.
    published text[]
);
COMMENT ON TYPE attendrix_impl.surveyed_table IS
    'A table that is wanted, as the source has it. Its kind is NULL if it has none such.';

CREATE OR REPLACE FUNCTION attendrix_impl.survey_query(wanted jsonb) RETURNS text
STABLE RETURN format($query$
    WITH RECURSIVE base (type, base) AS (
        SELECT oid, oid FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace
        UNION ALL
        SELECT domain.oid, base.base
        FROM pg_type AS domain JOIN base ON domain.typbasetype = base.type
    ), surveyed AS (
        SELECT wanted.schema_name, wanted.table_name, wanted.is_stock,
               class.relkind AS kind,
               class.relpersistence = 'p' AS is_logged,
               pg_has_role(class.relowner, 'USAGE') AS is_owned,
               row_security_active(class.oid) AS is_filtered,
               class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = class.oid)
                   AS has_heirs,
               whole.is_whole, fields.key, fields.columns, fields.types, fields.generated,
               ARRAY(SELECT unnest(wanted.columns) EXCEPT SELECT unnest(fields.present)) AS absent,
               (SELECT jsonb_agg(DISTINCT names)
                FROM pg_index AS index
                JOIN pg_class AS stored ON stored.oid = index.indexrelid
                JOIN pg_am AS method ON method.oid = stored.relam AND method.amname = 'btree'
                CROSS JOIN LATERAL (
                    SELECT array_agg(attname::text ORDER BY place) AS names
                    FROM unnest(index.indkey[:index.indnkeyatts - 1])
                         WITH ORDINALITY AS part (attnum, place)
                    LEFT JOIN pg_attribute ON attrelid = class.oid
                                          AND pg_attribute.attnum = part.attnum
                ) AS listed
                WHERE index.indrelid = class.oid AND names <@ fields.columns
                  AND index.indexrelid IS DISTINCT FROM identity.indexrelid) AS indexes,
               member.oid IS NOT NULL AS is_published, fields.published
        FROM jsonb_to_recordset(%L) AS wanted (
            schema_name text, table_name text, columns text[], is_stock boolean, switches boolean)
        LEFT JOIN pg_namespace AS schema ON schema.nspname = wanted.schema_name::name
        LEFT JOIN pg_class AS class
               ON class.relnamespace = schema.oid AND class.relname = wanted.table_name::name
        CROSS JOIN LATERAL (SELECT class.relreplident = 'f') AS whole (is_whole)
        LEFT JOIN pg_index AS identity
               ON identity.indrelid = class.oid AND identity.indisvalid AND identity.indimmediate
              AND CASE class.relreplident WHEN 'i' THEN identity.indisreplident
                                          WHEN 'n' THEN false
                                          ELSE identity.indisprimary
                  END
        LEFT JOIN pg_publication_rel AS member
               ON member.prrelid = class.oid
              AND member.prpubid = (SELECT oid FROM pg_publication WHERE pubname = 'attendrix')
        CROSS JOIN LATERAL (
            SELECT array_agg(name) AS present,
                   coalesce(array_agg(name ORDER BY array_position(identity.indkey, attnum))
                            FILTER (WHERE is_key), '{}') AS key,
                   array_agg(name ORDER BY name) FILTER (WHERE is_mirrored) AS columns,
                   -- Text takes any value, so the app's own types and their changes need no copy.
                   array_agg(CASE WHEN is_read THEN type ELSE 'text' END ORDER BY name)
                       FILTER (WHERE is_mirrored) AS types,
                   array_agg(name) FILTER (WHERE is_generated AND (is_key OR is_named))
                       AS generated,
                   array_agg(name ORDER BY name) FILTER (WHERE attnum = ANY (member.prattrs))
                       AS published
            FROM (
                SELECT attnum, attname::text COLLATE "C" AS name,
                       attgenerated <> '' AS is_generated,
                       attnum = ANY (identity.indkey[:identity.indnkeyatts - 1]) AS is_key,
                       attname = ANY (wanted.columns) AS is_named,
                       coalesce((SELECT typname::text FROM base
                                 JOIN pg_type AS plain ON plain.oid = base.base
                                 WHERE base.type = atttypid),
                                CASE own.typcategory WHEN 'A' THEN '_text' ELSE 'text' END) AS type
                FROM pg_attribute
                JOIN pg_type AS own ON own.oid = atttypid
                WHERE attrelid = class.oid AND attnum > 0 AND NOT attisdropped
            ) AS field
            CROSS JOIN LATERAL (
                SELECT is_key OR is_named OR wanted.columns IS NULL
                       OR wanted.switches AND type = 'bool'
            ) AS reading (is_read)
            CROSS JOIN LATERAL (SELECT (is_read OR whole.is_whole) AND NOT is_generated)
                AS mirroring (is_mirrored)
        ) AS fields
    )
    SELECT jsonb_agg(surveyed) FROM surveyed
$query$, wanted);
COMMENT ON FUNCTION attendrix_impl.survey_query IS
    'The query that asks the source about these tables. It reads only the catalogue.';

CREATE OR REPLACE FUNCTION attendrix_impl.surveyed(survey jsonb) RETURNS SETOF attendrix_impl.surveyed_table
STABLE BEGIN ATOMIC
    SELECT * FROM jsonb_populate_recordset(NULL::attendrix_impl.surveyed_table, survey);
END;
COMMENT ON FUNCTION attendrix_impl.surveyed IS 'The answer to that query, as rows.';

CREATE OR REPLACE FUNCTION attendrix_impl.server_query() RETURNS text
IMMUTABLE RETURN $query$
    SELECT jsonb_build_object(
        'version', current_setting('server_version_num')::integer,
        'role', current_user,
        'database', current_database(),
        'wal_level', current_setting('wal_level'),
        'is_standby', pg_is_in_recovery(),
        'may_create', has_database_privilege(current_database(), 'CREATE'),
        'has_extension', EXISTS (SELECT FROM pg_extension WHERE extname = 'attendrix'),
        'free_slots', current_setting('max_replication_slots')::integer - (
            SELECT count(*) FROM pg_replication_slots
            WHERE NOT (slot_name ~ '^attendrix_[0-9a-f]{32}$' AND database = current_database())),
        'active_slots', ARRAY(
            SELECT slot_name FROM pg_replication_slots
            WHERE slot_name ~ '^attendrix_[0-9a-f]{32}$' AND database = current_database()
              AND active),
        'slot', (SELECT coalesce(obj_description(oid, 'pg_publication'), '')
                 FROM pg_publication WHERE pubname = 'attendrix'),
        'others_schemas', ARRAY(
            SELECT nspname FROM pg_namespace
            WHERE nspname IN ('attendrix', 'attendrix_source')
              AND obj_description(oid, 'pg_namespace')
                  IS DISTINCT FROM 'Made by attendrix.follow()'))
$query$;
COMMENT ON FUNCTION attendrix_impl.server_query IS 'The query that asks the source about itself.';

-- What would go wrong silently, or harm the app, if we followed a source: each with its mend.

CREATE OR REPLACE FUNCTION attendrix_impl.server_refusals(server jsonb, our_slot text)
RETURNS TABLE (fault text, mend text)
STABLE BEGIN ATOMIC
    SELECT fault, mend
    FROM (VALUES
        ((server ->> 'version')::integer < 150000,
         'the source is older than PostgreSQL 15, and cannot publish only some columns',
         'Upgrade it.'),
        (server -> 'has_extension' = 'true',
         'the source has the attendrix extension itself',
         'Name the hosted database. Where the extension is, setup() is all that it needs.'),
        (server -> 'is_standby' = 'true',
         'the source is a read replica',
         'Name the primary.'),
        (server ->> 'wal_level' <> 'logical',
         format('the source has wal_level = %s', server ->> 'wal_level'),
         'Set wal_level = logical there, and restart it. A provider calls this logical '
         'replication or logical decoding.'),
        (server -> 'may_create' = 'false',
         'the source''s role may not create a publication or a schema',
         format('At the source: GRANT CREATE ON DATABASE %I TO %I.',
                server ->> 'database', server ->> 'role')),
        ((server ->> 'free_slots')::integer < 2,
         'the source has too few free replication slots',
         'Raise max_replication_slots there: we need one, and one or two more during a copy.'),
        (jsonb_array_length((server -> 'active_slots') - coalesce(our_slot, '')) > 0,
         'another companion is following the source, and both would send every push',
         'Run attendrix.unfollow() on that one, or stop it.'),
        (server -> 'others_schemas' <> '[]' AND server -> 'has_extension' = 'false',
         format('the source has a schema %s that is not ours', server #>> '{others_schemas,0}'),
         'Rename that schema.'),
        (server ->> 'slot' !~ '^attendrix_[0-9a-f]{32}$',
         'the source has a publication attendrix that is not ours',
         'Rename that publication.')
    ) AS checked (is_so, fault, mend)
    WHERE is_so;
END;
COMMENT ON FUNCTION attendrix_impl.server_refusals IS 'What is wrong with the source as a whole.';

CREATE OR REPLACE FUNCTION attendrix_impl.table_refusals(survey jsonb) RETURNS TABLE (fault text, mend text)
STABLE BEGIN ATOMIC
    SELECT format('%s %s', name, checked.fault), checked.mend
    FROM attendrix_impl.surveyed(survey) AS found
    CROSS JOIN format('%I.%I', schema_name, table_name) AS name
    CROSS JOIN LATERAL (
        SELECT fault, mend
        FROM (VALUES
            (1, kind IS NULL AND NOT is_stock,
             'is not at the source',
             'Check its spelling and its schema.'),
            (2, kind NOT IN ('r', 'p') OR NOT is_logged OR has_heirs,
             'is a view, or a table that is unlogged, foreign or inherited from',
             'Only plain and partitioned tables are replicated. Name those in the argument '
             '"tables", and make the view on the companion.'),
            (3, NOT is_owned,
             'belongs to another role, and only its owner may publish it',
             'Connect as the owner of the app''s tables, or as a member of that role.'),
            (4, is_filtered,
             'has row security that binds our role, so the copy would silently lack rows',
             format('At the source: ALTER TABLE %s NO FORCE ROW LEVEL SECURITY, or give the role '
                    'BYPASSRLS.', name)),
            (5, kind IS NOT NULL AND key = '{}' AND NOT (is_whole AND kind = 'r'),
             'has no replica identity, so publishing it would make the app''s own updates fail',
             format('At the source: give it a primary key, or ALTER TABLE %s REPLICA IDENTITY '
                    'FULL.', name)),
            (6, absent <> '{}' AND NOT is_stock,
             'has no column ' || array_to_string(absent, ', '),
             'Name the columns that it has in the argument "tables".'),
            (7, generated IS NOT NULL,
             'generates ' || array_to_string(generated, ', ') || ', which is not replicated',
             'Name the columns that it is made from in the argument "tables", and compute it in '
             'a view on the companion.')
        ) AS listed (place, is_so, fault, mend)
        WHERE is_so
        ORDER BY place
        LIMIT 1
    ) AS checked
    ORDER BY name;
END;
COMMENT ON FUNCTION attendrix_impl.table_refusals IS 'The first thing wrong with each table.';

CREATE OR REPLACE FUNCTION attendrix_impl.local_refusals(survey jsonb) RETURNS TABLE (fault text, mend text)
STABLE BEGIN ATOMIC
    SELECT format('this database has a table %I.%I of its own', schema_name, table_name),
           'A companion begins empty: follow() makes the app''s tables. Use a new database.'
    FROM attendrix_impl.surveyed(survey) AS found
    WHERE kind IS NOT NULL
      AND to_regclass(format('%I.%I', schema_name, table_name)) IS NOT NULL
      AND (schema_name, table_name)
          NOT IN (SELECT schema_name, table_name FROM attendrix_impl.mirror)
    UNION ALL
    SELECT 'this server has too few workers for logical replication',
           'Set max_logical_replication_workers and max_replication_slots to at least 4, and '
           'max_worker_processes to at least 16, and restart it.'
    WHERE current_setting('max_logical_replication_workers')::integer < 2
       OR current_setting('max_replication_slots')::integer < 2
       -- Our five, pg_cron's launcher and a job, and replication's launcher and two workers.
       OR current_setting('max_worker_processes')::integer < 10
    UNION ALL
    SELECT 'this database has a subscription attendrix that is not ours', 'Rename it.'
    FROM attendrix_impl.subscription
    WHERE NOT attendrix_impl.is_following();
END;
COMMENT ON FUNCTION attendrix_impl.local_refusals IS
    'What is wrong with this server as a companion.';

CREATE OR REPLACE FUNCTION attendrix_impl.replication_refusal(conninfo text)
RETURNS TABLE (fault text, mend text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Trying is the only test: a provider may grant it through a role of its own.
    PERFORM attendrix_impl.ask_source(conninfo || ' replication=database', 'IDENTIFY_SYSTEM');
EXCEPTION WHEN connection_failure OR external_routine_exception THEN
    fault := 'this address and role take no replication connection (' || SQLERRM || ')';
    mend := 'Use the direct address of the database, not a pooler''s, and a role with REPLICATION.';
    RETURN NEXT;
END $$;
COMMENT ON FUNCTION attendrix_impl.replication_refusal IS
    'Why the source takes no replication connection, if it takes none.';

CREATE OR REPLACE FUNCTION attendrix_impl.drift(survey jsonb) RETURNS TABLE (fault text)
STABLE BEGIN ATOMIC
    SELECT format('%I.%I %s', schema_name, table_name, checked.fault)
    FROM attendrix_impl.mirror
    JOIN attendrix_impl.surveyed(survey) AS found USING (schema_name, table_name)
    CROSS JOIN array_to_string(
        ARRAY(SELECT unnest(mirror.columns) EXCEPT SELECT unnest(found.columns) ORDER BY 1), ', '
    ) AS lost
    CROSS JOIN array_to_string(
        ARRAY(SELECT name FROM unnest(mirror.columns, mirror.types) AS ours (name, type)
              WHERE type <> found.types[array_position(found.columns, name)]), ', '
    ) AS retyped
    CROSS JOIN LATERAL (
        SELECT CASE
            WHEN found.kind IS NULL THEN 'was renamed or dropped at the source'
            WHEN lost <> '' THEN format('has lost the column %s, renamed or dropped', lost)
            WHEN retyped <> '' THEN 'has another type for ' || retyped
            WHEN NOT found.is_published THEN 'is no longer published'
            WHEN found.is_whole AND found.published IS NOT NULL OR found.key <> mirror.key
                THEN 'has another replica identity, and the app''s updates of it may fail'
            WHEN found.published <> mirror.columns THEN 'is published with other columns'
        END
    ) AS checked (fault)
    WHERE checked.fault IS NOT NULL
    ORDER BY 1;
END;
COMMENT ON FUNCTION attendrix_impl.drift IS 'How migrations have left the mirrors behind.';

-- What we put at the source, and how it is taken away. It is plain SQL, and none of it is on
-- the app's tables.

CREATE OR REPLACE FUNCTION attendrix_impl.writer_statement() RETURNS text
IMMUTABLE RETURN
$sql$CREATE OR REPLACE FUNCTION attendrix_source.write(writes jsonb) RETURNS jsonb
-- It holds some of the app's rows, so it waits for no other.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    next record;
    failures jsonb := '[]';
BEGIN
    -- At the commit, one write's fault would fail them all.
    SET CONSTRAINTS ALL IMMEDIATE;
    FOR next IN
        SELECT * FROM jsonb_to_recordset(writes) AS listed (id bigint, part text, arguments text[])
    LOOP
        BEGIN
            EXECUTE format('SELECT attendrix_source.%I(%s)', next.part, (
                SELECT string_agg(quote_nullable(argument), ', ')
                FROM unnest(next.arguments) AS argument));
        EXCEPTION WHEN OTHERS THEN
            failures := failures
                || jsonb_build_object('id', next.id, 'code', SQLSTATE, 'message', SQLERRM);
        END;
    END LOOP;
    RETURN failures;
END $$$sql$;
COMMENT ON FUNCTION attendrix_impl.writer_statement IS
    'Makes the function at the source that makes a batch of writes, and returns those that failed.';

CREATE OR REPLACE FUNCTION attendrix_impl.publication_statements(
    plan attendrix_impl.mirror[], slot text, is_there boolean
) RETURNS text[]
STABLE RETURN ARRAY[
    format(
        CASE WHEN is_there THEN 'ALTER PUBLICATION attendrix SET TABLE%s'
             ELSE E'CREATE PUBLICATION attendrix FOR TABLE%s\n'
                  'WITH (publish_via_partition_root = true)'
        END,
        (SELECT string_agg(
             format(E'\n    %I.%I', schema_name, table_name) || CASE WHEN is_whole THEN '' ELSE (
                 SELECT ' (' || string_agg(quote_ident(name), ', ') || ')'
                 FROM unnest(columns) AS name) END,
             ',')
         FROM unnest(plan))),
    -- This is how a companion knows that another has taken its place.
    format('COMMENT ON PUBLICATION attendrix IS %L', slot),
    'REVOKE ALL ON ALL FUNCTIONS IN SCHEMA attendrix, attendrix_source FROM PUBLIC'
];
COMMENT ON FUNCTION attendrix_impl.publication_statements IS
    'Publishes the columns of these mirrors, for the companion that has this slot.';

CREATE OR REPLACE FUNCTION attendrix_impl.drop_slots_statement(slot text, with_others boolean) RETURNS text
STABLE RETURN format(
$sql$DO $$
DECLARE
    slot record;
BEGIN
    LOOP
        SELECT slot_name, active_pid INTO slot FROM pg_replication_slots
        WHERE database = current_database() AND slot_name ~ %L;
        EXIT WHEN NOT FOUND;
        BEGIN
            PERFORM pg_terminate_backend(slot.active_pid, 5000);
            PERFORM pg_drop_replication_slot(slot.slot_name);
        EXCEPTION WHEN object_in_use OR undefined_object THEN
            PERFORM pg_sleep(0.1);
        END;
    END LOOP;
END $$$sql$,
    -- A copy that is cut short leaves a slot for each table, named after the subscribing server.
    format('^(%s|pg_[0-9]+_sync_(%s)_%s)$',
           CASE WHEN with_others THEN 'attendrix_[0-9a-f]{32}' ELSE slot END,
           (SELECT string_agg(to_regclass(format('%I.%I', schema_name, table_name))::oid::text, '|')
            FROM attendrix_impl.mirror),
           (pg_control_system()).system_identifier));
COMMENT ON FUNCTION attendrix_impl.drop_slots_statement IS
    'Drops our slots at the source and, if asked, those of the companions that were before us.';

CREATE OR REPLACE FUNCTION attendrix_impl.removal_statement(slot text) RETURNS text
STABLE RETURN format(
$sql$DO $$
DECLARE
    routine regprocedure;
BEGIN
    -- Unless another companion has taken over.
    IF EXISTS (SELECT FROM pg_publication
               WHERE pubname = 'attendrix' AND obj_description(oid, 'pg_publication') <> %L) THEN
        RETURN;
    END IF;
    DROP PUBLICATION IF EXISTS attendrix;
    -- Without CASCADE, which would take whatever the app has built on them.
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace IN (to_regnamespace('attendrix'), to_regnamespace('attendrix_source'))
    LOOP
        EXECUTE 'DROP FUNCTION ' || routine::text;
    END LOOP;
    DROP TABLE IF EXISTS attendrix_source.outbox;
    DROP SCHEMA IF EXISTS attendrix, attendrix_source;
END $$$sql$, slot);
COMMENT ON FUNCTION attendrix_impl.removal_statement IS
    'Drops the publication, the outbox and our functions at the source.';

-- The mirrors: tables with the source's names, only the columns that we read, and no constraint but
-- the key by which a change finds its row.

CREATE OR REPLACE FUNCTION attendrix_impl.mirror_name(mirror attendrix_impl.mirror) RETURNS text
STABLE RETURN format('%I.%I', (mirror).schema_name, (mirror).table_name);
COMMENT ON FUNCTION attendrix_impl.mirror_name IS 'A mirror''s name, for a statement.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_mirror(relation regclass) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.mirror
    WHERE to_regclass(attendrix_impl.mirror_name(mirror)) = relation
);
COMMENT ON FUNCTION attendrix_impl.is_mirror IS 'Whether follow() made this table.';

CREATE OR REPLACE FUNCTION attendrix_impl.planned_mirrors(survey jsonb) RETURNS attendrix_impl.mirror[]
STABLE RETURN ARRAY(
    SELECT ROW(schema_name, table_name, columns, types, key, is_whole)::attendrix_impl.mirror
    FROM attendrix_impl.surveyed(survey)
    WHERE kind IS NOT NULL AND schema_name <> 'attendrix_source'
    ORDER BY schema_name, table_name
) || ROW('attendrix_source', 'outbox', '{arguments,call,id,made_at}',
         '{jsonb,text,uuid,timestamptz}', '{id}', false)::attendrix_impl.mirror;
COMMENT ON FUNCTION attendrix_impl.planned_mirrors IS
    'The mirrors for what a survey found, and one for the outbox.';

CREATE OR REPLACE FUNCTION attendrix_impl.name_list(names text[]) RETURNS text
IMMUTABLE RETURN (SELECT string_agg(quote_ident(name), ', ') FROM unnest(names) AS name);
COMMENT ON FUNCTION attendrix_impl.name_list IS 'Names of columns, for a statement.';

CREATE OR REPLACE FUNCTION attendrix_impl.note_call() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'note_call_wrapper';
COMMENT ON FUNCTION attendrix_impl.note_call IS 'Wakes the source worker at commit.';

CREATE OR REPLACE FUNCTION attendrix_impl.add_mirror_columns(planned attendrix_impl.mirror) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s %s', attendrix_impl.mirror_name(planned), (
        SELECT string_agg(format('ADD COLUMN IF NOT EXISTS %I pg_catalog.%I', name, type), ', ')
        FROM unnest(planned.columns, planned.types) AS field (name, type)));
    INSERT INTO attendrix_impl.mirror SELECT planned.*
    ON CONFLICT (schema_name, table_name) DO UPDATE
    SET columns = excluded.columns, types = excluded.types;
END $$;
COMMENT ON FUNCTION attendrix_impl.add_mirror_columns IS
    'Gives a mirror the columns that it lacks.';

CREATE OR REPLACE FUNCTION attendrix_impl.create_mirror(planned attendrix_impl.mirror, indexes jsonb)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    name text := attendrix_impl.mirror_name(planned);
    index jsonb;
BEGIN
    EXECUTE format('CREATE SCHEMA IF NOT EXISTS %I', planned.schema_name);
    EXECUTE format('CREATE TABLE %s ()', name);
    EXECUTE format('COMMENT ON TABLE %s IS %L', name, 'A mirror. Edit it at the source.');
    PERFORM attendrix_impl.add_mirror_columns(planned);
    EXECUTE format('ALTER TABLE %s %s', name, coalesce(
        'ADD PRIMARY KEY (' || attendrix_impl.name_list(planned.key) || ')',
        'REPLICA IDENTITY FULL'));
    -- The source's plain indexes, but never unique: the source has seen to that.
    FOR index IN SELECT jsonb_array_elements(indexes) LOOP
        EXECUTE format('CREATE INDEX ON %s (%s)', name,
                       attendrix_impl.name_list(ARRAY(SELECT jsonb_array_elements_text(index))));
    END LOOP;
    IF planned.schema_name = 'attendrix_source' THEN
        EXECUTE format(
            'CREATE INDEX ON %1$s (made_at);'
            'CREATE TRIGGER note_call AFTER INSERT ON %1$s FOR EACH ROW '
            'EXECUTE FUNCTION attendrix_impl.note_call();'
            'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER note_call', name);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.create_mirror IS 'Makes an empty mirror.';

CREATE OR REPLACE FUNCTION attendrix_impl.unfit_mirrors(plan attendrix_impl.mirror[])
RETURNS SETOF attendrix_impl.mirror
STABLE BEGIN ATOMIC
    SELECT * FROM attendrix_impl.mirror
    WHERE mirror <> ALL (plan) OR to_regclass(attendrix_impl.mirror_name(mirror)) IS NULL;
END;
COMMENT ON FUNCTION attendrix_impl.unfit_mirrors IS 'The mirrors that are not as planned.';

CREATE OR REPLACE FUNCTION attendrix_impl.shape_mirrors(plan attendrix_impl.mirror[], survey jsonb)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    unfit attendrix_impl.mirror;
BEGIN
    FOR unfit IN SELECT * FROM attendrix_impl.unfit_mirrors(plan) LOOP
        EXECUTE format('DROP TABLE IF EXISTS %s', attendrix_impl.mirror_name(unfit));
        DELETE FROM attendrix_impl.mirror WHERE mirror = unfit;
    END LOOP;
    PERFORM attendrix_impl.create_mirror(planned, (
        SELECT indexes FROM attendrix_impl.surveyed(survey) AS surveyed
        WHERE (surveyed.schema_name, surveyed.table_name)
            = (planned.schema_name, planned.table_name)
          AND surveyed.schema_name <> 'attendrix_source'))
    FROM unnest(plan) AS planned
    WHERE planned <> ALL (ARRAY(SELECT mirror FROM attendrix_impl.mirror));
END $$;
COMMENT ON FUNCTION attendrix_impl.shape_mirrors IS
    'Drops the mirrors that are not as planned, and makes those that are absent.';

CREATE OR REPLACE FUNCTION attendrix_impl.all_mirrors() RETURNS text
STABLE RETURN (
    SELECT string_agg(attendrix_impl.mirror_name(mirror), ', ') FROM attendrix_impl.mirror
);
COMMENT ON FUNCTION attendrix_impl.all_mirrors IS 'The names of all mirrors, for a statement.';

-- The subscription. A first copy, a lost slot and a changed shape all take one way: empty the
-- mirrors and subscribe anew, then the worker makes a slot and starts the subscription.

CREATE OR REPLACE FUNCTION attendrix_impl.drop_subscription() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    IF EXISTS (SELECT FROM attendrix_impl.subscription) THEN
        -- Only without its slot can it be dropped inside a transaction.
        ALTER SUBSCRIPTION attendrix DISABLE;
        ALTER SUBSCRIPTION attendrix SET (slot_name = NONE);
        DROP SUBSCRIPTION attendrix;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.drop_subscription IS
    'Stops the subscription''s workers and drops it. Its slot stays at the source.';

CREATE OR REPLACE FUNCTION attendrix_impl.subscribe() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    followed attendrix_impl.source;
BEGIN
    UPDATE attendrix_impl.source
    SET copy_id = DEFAULT, needs_slot = true, is_disowned = false, errors_before = 0, mark = NULL,
        slot_state = NULL, heard_at = clock_timestamp()
    RETURNING * INTO STRICT followed;
    PERFORM attendrix_impl.set_copying(true);
    EXECUTE format(
        'CREATE SUBSCRIPTION attendrix CONNECTION %L PUBLICATION attendrix '
        'WITH (create_slot = false, enabled = false, slot_name = %L)',
        followed.conninfo, followed.slot);
    EXECUTE 'TRUNCATE ' || attendrix_impl.all_mirrors();
    PERFORM attendrix_impl.wake('source');
END $$;
COMMENT ON FUNCTION attendrix_impl.subscribe IS
    'Empties the mirrors, and makes a subscription that waits for its slot.';

CREATE OR REPLACE FUNCTION attendrix_impl.slot_statements(slot text) RETURNS text[]
STABLE RETURN ARRAY[
    format($sql$DO $$ BEGIN
        IF NOT EXISTS (SELECT FROM pg_publication
                       WHERE pubname = 'attendrix' AND obj_description(oid, 'pg_publication') = %L)
        THEN
            RAISE 'the publication is not this companion''s';
        END IF;
    END $$$sql$, slot),
    attendrix_impl.drop_slots_statement(slot, with_others => true),
    -- It waits for the transactions that are open at the source, and holds up none.
    format('SELECT pg_create_logical_replication_slot(%L, ''pgoutput'')', slot)
];
COMMENT ON FUNCTION attendrix_impl.slot_statements IS 'Makes our slot at the source anew.';

CREATE OR REPLACE FUNCTION attendrix_impl.slot_query(slot text) RETURNS text
STABLE RETURN format($query$
    SELECT jsonb_build_object(
        'is_ours', EXISTS (
            SELECT FROM pg_publication
            WHERE pubname = 'attendrix' AND obj_description(oid, 'pg_publication') = %1$L),
        'is_lost', slot.slot_name IS NULL OR slot.wal_status = 'lost',
        'is_active', slot.active,
        'wal_end', wal_end,
        'confirmed', slot.confirmed_flush_lsn,
        'lag_bytes', greatest(wal_end - slot.confirmed_flush_lsn, 0),
        'retained_bytes', wal_end - slot.restart_lsn,
        'limit_bytes', nullif(pg_size_bytes(current_setting('max_slot_wal_keep_size')), -1))
    FROM pg_current_wal_flush_lsn() AS wal_end
    LEFT JOIN pg_replication_slots AS slot ON slot.slot_name = %1$L
$query$, slot);
COMMENT ON FUNCTION attendrix_impl.slot_query IS 'The query that asks the source about our slot.';

CREATE OR REPLACE FUNCTION attendrix_impl.note_slot(state jsonb, asked_at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    confirmed pg_lsn := state ->> 'confirmed';
    wal_end pg_lsn := state ->> 'wal_end';
BEGIN
    UPDATE attendrix_impl.source
    SET heard_at = clock_timestamp(),
        slot_state = state,
        errors_before = CASE
            WHEN state -> 'confirmed' = slot_state -> 'confirmed' THEN errors_before
            ELSE coalesce((SELECT apply_errors FROM attendrix_impl.subscription), 0)
        END,
        current_at = CASE
            WHEN attendrix_impl.is_copying() THEN current_at
            WHEN confirmed >= wal_end THEN asked_at
            WHEN confirmed >= mark THEN greatest(mark_at, current_at)
            ELSE current_at
        END,
        mark = CASE WHEN confirmed < mark THEN mark ELSE wal_end END,
        mark_at = CASE WHEN confirmed < mark THEN mark_at ELSE asked_at END;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_slot IS
    'Keeps what the source said of our slot. Lag is measured on this server''s clock alone.';

CREATE OR REPLACE FUNCTION attendrix_impl.widened_mirrors() RETURNS SETOF attendrix_impl.mirror
STABLE BEGIN ATOMIC
    SELECT planned.*
    FROM attendrix_impl.source
    CROSS JOIN unnest(attendrix_impl.planned_mirrors(survey)) AS planned
    JOIN attendrix_impl.mirror USING (schema_name, table_name)
    WHERE mirror.is_whole AND planned.columns <> mirror.columns;
END;
COMMENT ON FUNCTION attendrix_impl.widened_mirrors IS
    'The tables that are published whole, and have gained a column that would stop the stream.';

CREATE OR REPLACE FUNCTION attendrix_impl.reason_to_copy() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    followed attendrix_impl.source := (SELECT source FROM attendrix_impl.source);
    ours record;
BEGIN
    SELECT * INTO ours FROM attendrix_impl.subscription;
    IF ours.is_enabled IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    RETURN CASE
        WHEN followed.slot_state -> 'is_lost' = 'true' THEN 'its slot at the source is lost'
        WHEN EXISTS (SELECT FROM attendrix_impl.widened_mirrors()) THEN 'a table has a new column'
        -- As after a column was renamed and renamed back: what is in the WAL stays there.
        WHEN ours.apply_errors >= followed.errors_before + 5 THEN 'a change cannot be applied'
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.reason_to_copy IS 'Why the stream cannot go on, or NULL.';

CREATE OR REPLACE FUNCTION attendrix_impl.may_copy(survey jsonb) RETURNS boolean
STABLE RETURN NOT EXISTS (SELECT FROM attendrix_impl.drift(survey))
          AND NOT EXISTS (SELECT FROM attendrix_impl.table_refusals(survey));
COMMENT ON FUNCTION attendrix_impl.may_copy IS
    'Whether a copy of the source as surveyed would fit the mirrors, and lack no row.';

-- What we write to the app waits here for the source worker, through any outage.

CREATE OR REPLACE FUNCTION attendrix_impl.due_writes() RETURNS jsonb
STABLE RETURN (
    SELECT jsonb_agg(due ORDER BY id)
    FROM (
        SELECT id, part, arguments FROM attendrix_impl.source_write AS waiting
        WHERE due_at <= now() AND id = (
            SELECT min(id) FROM attendrix_impl.source_write WHERE subject = waiting.subject)
        ORDER BY id
        -- Each takes a subtransaction at the source, and Postgres keeps 64 in memory.
        LIMIT 50
    ) AS due
);
COMMENT ON FUNCTION attendrix_impl.due_writes IS
    'A batch of writes, with at most one about each subject; NULL if none is due.';

CREATE OR REPLACE FUNCTION attendrix_impl.settle_writes(sent bigint[], failures jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most_refusals constant integer := 10;
    given_up record;
BEGIN
    WITH failed AS (
        UPDATE attendrix_impl.source_write AS waiting
        SET due_at = clock_timestamp() + attendrix_impl.setting('poll_interval')
                * CASE WHEN code = '55P03' THEN 1 ELSE 60 END,
            -- A lock or a migration will pass. What the app's table refuses may not.
            refusals = refusals + (left(code, 2) IN ('22', '23', 'P0'))::integer,
            last_error = CASE WHEN code <> '55P03' THEN left(message, 500) END
        FROM jsonb_to_recordset(failures) AS failure (id bigint, code text, message text)
        WHERE waiting.id = failure.id
        RETURNING waiting.id
    )
    DELETE FROM attendrix_impl.source_write WHERE id = ANY (sent) AND id NOT IN (TABLE failed);

    FOR given_up IN
        DELETE FROM attendrix_impl.source_write
        WHERE id = ANY (sent) AND refusals >= most_refusals
        RETURNING part, subject, last_error
    LOOP
        RAISE WARNING 'attendrix gave up % for %, which the source refuses: %',
            given_up.part, given_up.subject, given_up.last_error;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_writes IS
    'Forgets the writes that were made, and has the others tried again.';


-- The way to the app's tables, and who is enrolled in what.

-- Our ids are uuids. An app's other ids become uuids by a fixed rule, so nothing has to be stored.
-- Views and indexes of the app's call these, so they name nothing internal and never change.

CREATE OR REPLACE FUNCTION attendrix.id(app_id text) RETURNS uuid
IMMUTABLE PARALLEL SAFE RETURN CASE
    WHEN app_id COLLATE "C" ~ '^(0|[1-9][0-9]{0,31})$' THEN lpad(app_id, 32, '0')
    WHEN app_id COLLATE "C" ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN app_id
    ELSE md5(app_id)
END::uuid;
COMMENT ON FUNCTION attendrix.id(text) IS
    'The uuid by which attendrix knows an id of the app''s. A uuid stays, a whole number is padded '
    'with zeros, and any other text gives its MD5.';

CREATE OR REPLACE FUNCTION attendrix.id(app_id bigint) RETURNS uuid
IMMUTABLE PARALLEL SAFE RETURN CASE
    WHEN app_id >= 0 THEN lpad(app_id::text, 32, '0')
    ELSE md5(app_id::text)
END::uuid;
COMMENT ON FUNCTION attendrix.id(bigint) IS
    'The same for a number: 42 gives 00000000-0000-0000-0000-000000000042.';

CREATE OR REPLACE FUNCTION attendrix_impl.id_expression(value text, type regtype) RETURNS text
STABLE RETURN format(CASE
    WHEN type = 'uuid'::regtype THEN '%s'
    WHEN type IN ('smallint'::regtype, 'integer'::regtype, 'bigint'::regtype)
        THEN 'attendrix.id(%s)'
    ELSE 'attendrix.id(%s::text)'
END, value);
COMMENT ON FUNCTION attendrix_impl.id_expression IS
    'The SQL that makes a uuid of a value of this type, the same in a view as in an index.';

-- Who attends or teaches what, normalised and dated.

CREATE OR REPLACE FUNCTION attendrix_impl.read_enrolment(enrolled_courses text) RETURNS jsonb
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'read_enrolment_wrapper';
COMMENT ON FUNCTION attendrix_impl.read_enrolment IS
    'The readable courses of users.enrolled_courses, and its first fault.';

CREATE OR REPLACE FUNCTION attendrix_impl.group_key(lab_group text) RETURNS text
IMMUTABLE RETURN nullif(upper(attendrix_impl.trimmed(lab_group)), '');
COMMENT ON FUNCTION attendrix_impl.group_key IS
    'A lab group as it is compared: trimmed and in one case. Blank is none.';

CREATE OR REPLACE FUNCTION attendrix_impl.has_group(
    first_group text, further_groups text[], is_teacher boolean, key text
) RETURNS boolean
IMMUTABLE RETURN CASE
    WHEN is_teacher THEN ARRAY[coalesce(key, ''), '*'] && (first_group || further_groups)
    ELSE key IS NULL OR key = first_group OR key = ANY (further_groups)
END;
COMMENT ON FUNCTION attendrix_impl.has_group IS
    'Whether these groups cover the classes of a group. Every student has those of no group.';

CREATE OR REPLACE FUNCTION attendrix_impl.in_group(
    entry attendrix_impl.enrolment, course_id text, lab_group text
) RETURNS boolean
IMMUTABLE RETURN (entry).course_id = course_id AND CASE
    WHEN lab_group IS NULL AND NOT (entry).is_teacher THEN true
    ELSE attendrix_impl.has_group((entry).lab_group, (entry).further_groups, (entry).is_teacher,
                                  attendrix_impl.group_key(lab_group))
END;
COMMENT ON FUNCTION attendrix_impl.in_group IS
    'Whether an enrolment covers the classes of this course and lab group.';

CREATE OR REPLACE FUNCTION attendrix_impl.attends(
    entry attendrix_impl.enrolment, course_id text, lab_group text, ends_at timestamptz
) RETURNS boolean
IMMUTABLE RETURN attendrix_impl.in_group(entry, course_id, lab_group)
    AND ends_at > (entry).valid_from
    AND ends_at <= (entry).valid_to;
COMMENT ON FUNCTION attendrix_impl.attends IS
    'Whether an enrolment covers a class: it must hold when the class ends.';

CREATE OR REPLACE FUNCTION attendrix_impl.cut(typed text, most integer) RETURNS text
IMMUTABLE RETURN nullif(btrim(left(typed, most)), '');
COMMENT ON FUNCTION attendrix_impl.cut IS
    'The beginning of a text, of which no more is read, without spaces around it. Blank is NULL.';

CREATE OR REPLACE FUNCTION attendrix_impl.course_name(code text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(
        (SELECT attendrix_impl.cut(course.course_name, 1000) FROM attendrix_app.courses AS course
         WHERE course.course_code = code LIMIT 1),
        code);
END $$;
COMMENT ON FUNCTION attendrix_impl.course_name IS 'A course''s name or, without one, its code.';

CREATE OR REPLACE FUNCTION attendrix_impl.course(course_id text, OUT code text, OUT name text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    offered text := course_id;
BEGIN
    code := coalesce(
        (SELECT course_code FROM attendrix_impl.offering WHERE offering.course_id = offered),
        split_part(offered, '_', 1));
    name := attendrix_impl.course_name(code);
END $$;
COMMENT ON FUNCTION attendrix_impl.course IS
    'An offering''s code and name. Without a row, the code is its id up to the first _.';

CREATE OR REPLACE VIEW attendrix_impl.seat AS
SELECT enrolment.user_id, enrolment.course_id, enrolment.lab_group, enrolment.batch_id,
       CASE WHEN NOT enrolment.is_teacher
            THEN coalesce(offering.course_code, split_part(enrolment.course_id, '_', 1))
       END AS course_code,
       enrolment.further_groups, enrolment.is_teacher
FROM attendrix_impl.enrolment
LEFT JOIN attendrix_impl.offering USING (course_id)
WHERE enrolment.valid_to = 'infinity';
COMMENT ON VIEW attendrix_impl.seat IS
    'Current enrolments with their course codes, by which tasks and exams name a course. Those '
    'are not for its teachers, whose seats have no code.';

CREATE OR REPLACE FUNCTION attendrix_impl.seats_of_course(code text) RETURNS SETOF attendrix_impl.seat
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    offered text[] := ARRAY(SELECT course_id FROM attendrix_impl.offering WHERE course_code = code);
BEGIN
    RETURN QUERY
    SELECT * FROM attendrix_impl.seat WHERE course_id = ANY (offered) AND NOT is_teacher
    UNION
    SELECT * FROM attendrix_impl.seat
    WHERE split_part(course_id, '_', 1) = code AND course_code = code;
END $$;
COMMENT ON FUNCTION attendrix_impl.seats_of_course IS
    'The seats in every offering of a course, found by index.';

CREATE OR REPLACE FUNCTION attendrix_impl.offering_changes() RETURNS SETOF attendrix_impl.offering
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH wanted AS (
        SELECT course_id, min(course_code) AS course_code FROM attendrix_app.offerings
        WHERE attendrix_impl.is_usable_id(course_id) AND attendrix_impl.is_usable_id(course_code)
        GROUP BY course_id
    )
    SELECT course_id, wanted.course_code
    FROM wanted
    FULL JOIN attendrix_impl.offering AS held USING (course_id)
    WHERE wanted.course_code IS DISTINCT FROM held.course_code;
END $$;
COMMENT ON FUNCTION attendrix_impl.offering_changes IS
    'The offerings that differ from our copy, each with its code now, or NULL if it is gone.';

CREATE OR REPLACE FUNCTION attendrix_impl.refresh_offerings() RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changes attendrix_impl.offering[] := ARRAY(SELECT attendrix_impl.offering_changes());
    changed text[] := ARRAY(SELECT course_id FROM unnest(changes));
BEGIN
    DELETE FROM attendrix_impl.offering WHERE course_id = ANY (changed);
    INSERT INTO attendrix_impl.offering (course_id, course_code)
    SELECT course_id, course_code FROM unnest(changes) WHERE course_code IS NOT NULL;
    RETURN changed;
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_offerings IS
    'Copies the offerings from the app. Returns those that changed.';

-- Bringing our enrolments in line with the app, which keeps them as JSON on each user or as rows.

CREATE OR REPLACE FUNCTION attendrix_impl.enrolment_rows(user_ids uuid[])
RETURNS TABLE (user_id uuid, course_id text, lab_group text, required smallint, is_teacher boolean)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.awaits_setup('enrolments') THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT listed.user_id, listed.course_id, left(listed.lab_group, 200),
           CASE WHEN listed.target BETWEEN 1 AND 100 THEN listed.target::smallint END,
           listed.is_teacher
    FROM (
        SELECT taking.user_id, taking.course_id::text, taking.lab_group::text,
               taking.attendance_target, false
        FROM attendrix_app.enrolments AS taking
        UNION ALL
        SELECT teaching.user_id, teaching.course_id, teaching.lab_group, NULL, true
        FROM attendrix_app.teachers AS teaching
    ) AS listed (user_id, course_id, lab_group, target, is_teacher)
    WHERE listed.user_id = ANY (user_ids)
      AND listed.course_id <> '' AND attendrix_impl.is_usable_id(listed.course_id);
END $$;
COMMENT ON FUNCTION attendrix_impl.enrolment_rows IS
    'The courses that these people take or teach, as far as the app keeps them as rows.';

CREATE OR REPLACE FUNCTION attendrix_impl.enrolment_changes(
    user_ids uuid[], at timestamptz,
    OUT ended attendrix_impl.enrolment[], OUT begun attendrix_impl.enrolment[]
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH student AS MATERIALIZED (
        SELECT listed.user_id, listed.batch_id, listed.lab_group,
               attendrix_impl.read_enrolment(listed.enrolled_courses) AS parsed,
               (SELECT true FROM attendrix_impl.enrolment
                WHERE enrolment.user_id = listed.user_id LIMIT 1) AS has_history
        FROM attendrix_app.students AS listed
        WHERE listed.user_id = ANY (user_ids)
    ), place AS (
        SELECT student.user_id, course.course_id, course.required, false AS is_teacher,
               attendrix_impl.group_key(coalesce(course.sub_batch, student.lab_group)) AS lab_group,
               student.batch_id, student.has_history
        FROM student,
             jsonb_to_recordset(student.parsed -> 'courses')
                 AS course (course_id text, sub_batch text, required smallint)
        UNION ALL
        SELECT student.user_id, listed.course_id, listed.required, listed.is_teacher,
               CASE WHEN listed.is_teacher
                    THEN coalesce(attendrix_impl.group_key(listed.lab_group), '')
                    ELSE attendrix_impl.group_key(coalesce(listed.lab_group, student.lab_group))
               END,
               student.batch_id, student.has_history
        FROM attendrix_impl.enrolment_rows(user_ids) AS listed
        FULL JOIN student USING (user_id)
        WHERE concat(student.user_id) <> '' AND concat(listed.user_id) <> ''
    ), grouped AS (
        -- Whoever both takes and teaches a course is a student of it.
        SELECT DISTINCT ON (user_id, course_id)
               user_id, course_id, is_teacher, max(required) AS required,
               -- A batch's summaries count the enrolments that name it.
               min(batch_id) FILTER (WHERE NOT is_teacher) AS batch_id,
               bool_or(has_history) AS has_history,
               array_remove(array_agg(DISTINCT lab_group), NULL) AS groups
        FROM place
        GROUP BY user_id, course_id, is_teacher
        ORDER BY user_id, course_id, is_teacher
    ), wanted AS (
        SELECT user_id, course_id, groups[1] AS lab_group, required, batch_id,
               CASE WHEN has_history THEN at ELSE '-infinity' END AS valid_from,
               'infinity'::timestamptz AS valid_to,
               nullif(groups[2:], '{}') AS further_groups, is_teacher
        FROM grouped
    ), held AS (
        SELECT entry, entry.*, student.parsed ->> 'fault' IS NOT NULL AS in_doubt
        FROM student
        JOIN attendrix_impl.enrolment AS entry USING (user_id)
        WHERE entry.valid_to = 'infinity'
    )
    SELECT array_agg(held.entry) FILTER (WHERE held.user_id IS NOT NULL),
           array_agg(ROW(wanted.*)::attendrix_impl.enrolment)
               FILTER (WHERE wanted.user_id IS NOT NULL)
    INTO ended, begun
    FROM wanted
    FULL JOIN held ON (held.user_id, held.course_id) = (wanted.user_id, wanted.course_id)
    WHERE CASE
        -- A list that cannot be read in full is no proof that a course was dropped.
        WHEN wanted.user_id IS NULL THEN NOT held.in_doubt
        WHEN held.user_id IS NULL THEN true
        ELSE (wanted.lab_group, wanted.further_groups, wanted.is_teacher, wanted.required,
              wanted.batch_id)
             IS DISTINCT FROM
             (held.lab_group, held.further_groups, held.is_teacher, held.required, held.batch_id)
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.enrolment_changes IS
    'The enrolments of these students that must end, and those that must begin, to match the app.';

CREATE OR REPLACE FUNCTION attendrix_impl.refresh_enrolments(user_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    ended attendrix_impl.enrolment[];
    begun attendrix_impl.enrolment[];
BEGIN
    SELECT changes.ended, changes.begun INTO ended, begun
    FROM attendrix_impl.enrolment_changes(user_ids, at) AS changes;
    IF ended IS NULL AND begun IS NULL THEN
        RETURN '{}';
    END IF;
    UPDATE attendrix_impl.enrolment
    SET valid_to = at
    FROM unnest(ended) AS ending
    WHERE enrolment.user_id = ANY (ARRAY[ending.user_id])
      AND enrolment.course_id = ending.course_id
      AND enrolment.valid_to = 'infinity';
    INSERT INTO attendrix_impl.enrolment (
        user_id, course_id, lab_group, required, batch_id, valid_from, valid_to, further_groups,
        is_teacher
    )
    SELECT * FROM unnest(begun)
    ON CONFLICT DO NOTHING;
    RETURN ARRAY(SELECT DISTINCT user_id FROM unnest(ended || begun));
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_enrolments IS
    'Brings these students'' enrolments in line with the app. Returns those that changed.';

-- The students whom the app knows.

CREATE OR REPLACE FUNCTION attendrix_impl.require_attached() RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('attendrix_app.students') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the app''s tables are not attached',
            HINT = 'Run SELECT attendrix.setup().';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_attached IS
    'Raises an error unless the adapter is there.';

CREATE OR REPLACE FUNCTION attendrix_impl.require_student(student uuid) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_attached();
    IF NOT EXISTS (SELECT FROM attendrix_app.students AS known WHERE known.user_id = student) THEN
        RAISE no_data_found
        USING MESSAGE = format('there is no student with id %s', coalesce(student::text, 'NULL'));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_student IS
    'Raises an error unless the app knows this student.';

CREATE OR REPLACE FUNCTION attendrix_impl.awaits_setup(part_name text) RETURNS boolean
STABLE RETURN to_regclass('attendrix_app.' || part_name) IS NULL
    AND NOT EXISTS (SELECT FROM attendrix_impl.attached_part WHERE name = part_name);
COMMENT ON FUNCTION attendrix_impl.awaits_setup IS
    'Whether a view came with an update, and setup() has yet to make it. It counts as empty.';

CREATE OR REPLACE FUNCTION attendrix_impl.external_ids(students uuid[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.awaits_setup('push_ids') THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT jsonb_object_agg(user_id, external_id) FROM attendrix_app.push_ids
        WHERE user_id = ANY (students)
          AND external_id <> '' AND attendrix_impl.is_usable_id(external_id)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.external_ids IS
    'By user id, what OneSignal knows these students by, where that is not their uuid.';

-- The switches by which students turn pushes off. One that the app never had is on. One that it had
-- and has lost, as to a rename, is unknown, and pushes under it wait.

CREATE OR REPLACE FUNCTION attendrix_impl.present_switches() RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A team's own view may leave out a switch for some students, so only stock columns count.
    RETURN ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = attendrix_impl.app_relation('user_preferences')
          AND attnum > 0
          AND NOT attisdropped
          AND NOT (SELECT attendrix_impl.is_own(part) FROM attendrix_impl.adapter_part AS part
                   WHERE part.name = 'switches')
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.present_switches IS 'The switches that students have now.';

CREATE OR REPLACE FUNCTION attendrix_impl.learn_switches() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    present text[] := attendrix_impl.present_switches();
BEGIN
    DELETE FROM attendrix_impl.known_switch WHERE name <> ALL (present);
    INSERT INTO attendrix_impl.known_switch (name) SELECT unnest(present) ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION attendrix_impl.learn_switches IS
    'Takes the switches that students have now for all there are.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_lost_switch(switch text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    present text[];
BEGIN
    IF NOT EXISTS (SELECT FROM attendrix_impl.known_switch WHERE name = switch) THEN
        RETURN false;
    END IF;
    present := attendrix_impl.present_switches();
    RETURN present <> '{}' AND switch <> ALL (present);
END $$;
COMMENT ON FUNCTION attendrix_impl.is_lost_switch IS
    'Whether the app had this switch at the last setup(), and has it no longer.';

CREATE OR REPLACE FUNCTION attendrix_impl.switch_verdict(switches jsonb, switch text) RETURNS jsonb
STABLE RETURN CASE
    WHEN switches -> switch = 'false'
        THEN jsonb_build_object('switched_off', 'the student has switched off ' || switch)
    WHEN switches ? switch IS NOT FALSE THEN NULL
    WHEN attendrix_impl.is_lost_switch(switch)
        THEN jsonb_build_object('unknown', format('the switch %s has gone from the app', switch))
END;
COMMENT ON FUNCTION attendrix_impl.switch_verdict IS
    'Why a student''s switch stops a push, as a verdict of Facts; NULL if it does not.';

-- Touches say where to look. The triggers append them, and so does the sweep.

CREATE OR REPLACE FUNCTION attendrix_impl.note_touch() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'note_touch_wrapper';
COMMENT ON FUNCTION attendrix_impl.note_touch IS
    'Appends the keys that a statement wrote, and wakes a worker at commit. Its arguments are a '
    'source, a queue, the key''s column and any watched columns.';

CREATE OR REPLACE FUNCTION attendrix_impl.look_at(of_source text, ids uuid[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ids IS DISTINCT FROM '{}' THEN
        INSERT INTO attendrix_impl.touch (source, keys) VALUES (of_source, ids::text[]);
        PERFORM attendrix_impl.wake('notification_queue'), attendrix_impl.wake('gcal_sync_queue');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.look_at IS
    'Has a worker look at these rows of a source, or at all, as if a trigger had seen them change.';

CREATE OR REPLACE FUNCTION attendrix_impl.touched(sources text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT wanted FROM unnest(sources) AS wanted
        WHERE (SELECT true FROM attendrix_impl.touch WHERE source = wanted LIMIT 1)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.touched IS 'Those of these sources that have a touch.';

CREATE OR REPLACE FUNCTION attendrix_impl.touches(sources text[])
RETURNS TABLE (source text, id uuid, xact bigint, announce boolean)
STABLE BEGIN ATOMIC
    SELECT touch.source,
           -- Without watch(), a team's view may make its uuids by any rule.
           CASE WHEN EXISTS (SELECT FROM attendrix_impl.watched_table) THEN attendrix.id(key)
                ELSE attendrix_impl.as_uuid(key)
           END,
           touch.xact, touch.announce
    FROM attendrix_impl.touch
    LEFT JOIN LATERAL unnest(touch.keys) AS key ON true
    WHERE touch.source = ANY (sources);
END;
COMMENT ON FUNCTION attendrix_impl.touches IS
    'Each key of these sources'' touches. A NULL id stands for all.';

CREATE OR REPLACE FUNCTION attendrix_impl.take_touched_students(of_source text) RETURNS uuid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids uuid[];
BEGIN
    WITH taken AS (DELETE FROM attendrix_impl.touch WHERE source = of_source)
    SELECT coalesce(array_agg(DISTINCT id), '{}') INTO ids
    FROM attendrix_impl.touches(ARRAY[of_source]);
    IF array_position(ids, NULL) IS NULL THEN
        RETURN ids;
    END IF;
    RETURN ARRAY(SELECT DISTINCT user_id FROM attendrix_app.students WHERE user_id IS NOT NULL);
END $$;
COMMENT ON FUNCTION attendrix_impl.take_touched_students IS
    'Deletes the touches of a source whose keys are students, and returns those students.';

-- What keeps a worker from working: its queue, or the way to the app's tables.

CREATE OR REPLACE FUNCTION attendrix_impl.obstacle(queue text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.queue_exists(queue) THEN
        RETURN format('queue "%s" does not exist; run attendrix.setup()', queue);
    ELSIF attendrix_impl.is_queue_guarded(queue) THEN
        RETURN format('row security is on for queue "%s"; switch it off, or run ALTER ROLE '
                      'attendrix_worker BYPASSRLS', queue);
    ELSIF to_regclass('attendrix_app.students') IS NULL THEN
        RETURN 'the app''s tables are not attached; run attendrix.setup()';
    ELSIF attendrix_impl.source_obstacle() IS NOT NULL THEN
        RETURN attendrix_impl.source_obstacle();
    END IF;
    RETURN (
        SELECT 'the queue is paused' FROM attendrix_impl.queue AS known
        WHERE known.name = queue AND known.paused_at IS NOT NULL
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.obstacle IS
    'Why the queue''s worker may take no new work, or NULL.';

-- Postgres gives rights on a new object that nobody asked for. Ours begin with none.

CREATE OR REPLACE FUNCTION attendrix_impl.revoke_default_grants(targets text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantees text := (
        SELECT concat_ws(', ', 'PUBLIC', string_agg(DISTINCT acl.grantee::regrole::text, ', '))
        FROM pg_default_acl AS defaults
        CROSS JOIN aclexplode(defaults.defaclacl) AS acl
        WHERE defaults.defaclnamespace = 0
          AND pg_get_userbyid(defaults.defaclrole) = current_user
          AND acl.grantee NOT IN (0, defaults.defaclrole)
    );
    target text;
BEGIN
    FOREACH target IN ARRAY targets LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', target, grantees);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.revoke_default_grants IS
    'Takes back what PUBLIC and ALTER DEFAULT PRIVILEGES get of new objects, which are named as in '
    'a GRANT.';

-- A part of the adapter is a view or a function of attendrix_app. This is how a stock one is fitted
-- to the app's tables, and what any version of a view has to provide.

CREATE OR REPLACE FUNCTION attendrix_impl.app_relation(table_name text) RETURNS regclass
STABLE RETURN (
    SELECT to_regclass(format('%I.%I', app_schema, table_name)) FROM attendrix_impl.attachment
);
COMMENT ON FUNCTION attendrix_impl.app_relation IS
    'One of the app''s tables; NULL if it is missing.';

CREATE OR REPLACE FUNCTION attendrix_impl.empty_relation(columns text) RETURNS text
STABLE RETURN format(
    -- Without the OFFSET, PostgreSQL 16 cannot plan some outer joins of these.
    '(SELECT %s WHERE false OFFSET 0)',
    regexp_replace(columns, '(\w+) (\w+)', 'NULL::\2 AS \1', 'g')
);
COMMENT ON FUNCTION attendrix_impl.empty_relation IS 'A subquery with these columns and no rows.';

CREATE OR REPLACE FUNCTION attendrix_impl.idle_body() RETURNS text
IMMUTABLE RETURN 'BEGIN END';
COMMENT ON FUNCTION attendrix_impl.idle_body IS
    'The body of a stock function whose table is missing.';

CREATE OR REPLACE FUNCTION attendrix_impl.part_source(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source text := part.definition;
    used attendrix_impl.app_table;
    relation regclass;
BEGIN
    FOR used IN
        SELECT * FROM attendrix_impl.app_table WHERE strpos(part.definition, '{' || name || '}') > 0
    LOOP
        relation := attendrix_impl.app_relation(used.name);
        -- A team whose table has another name replaces these two views, and need know no other.
        IF relation IS NULL AND used.required AND part.name IN ('students', 'classes') THEN
            RAISE undefined_table USING
                MESSAGE = format('the app''s table "%s" is not in schema "%s"',
                                 used.name, (SELECT app_schema FROM attendrix_impl.attachment)),
                HINT = 'Create the app''s tables first, or name their schema: '
                       'SELECT attendrix.setup(''my_schema'').';
        ELSIF relation IS NULL AND part.signature IS NOT NULL THEN
            RETURN attendrix_impl.idle_body();
        END IF;
        source := replace(source, '{' || used.name || '}',
                          coalesce(relation::text, attendrix_impl.empty_relation(used.columns)));
    END LOOP;
    RETURN source;
END $$;
COMMENT ON FUNCTION attendrix_impl.part_source IS
    'A stock part of the adapter for the tables that exist now.';

CREATE OR REPLACE FUNCTION attendrix_impl.part_shape(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shape text := part.definition;
    used attendrix_impl.app_table;
BEGIN
    FOR used IN SELECT * FROM attendrix_impl.app_table LOOP
        shape := replace(
            shape, '{' || used.name || '}', attendrix_impl.empty_relation(used.columns));
    END LOOP;
    RETURN shape;
END $$;
COMMENT ON FUNCTION attendrix_impl.part_shape IS
    'A stock view over no table at all: only its columns and their types are left.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_optional(part attendrix_impl.adapter_part) RETURNS boolean
IMMUTABLE RETURN (part).name
    IN ('earlier_classes', 'department_admins', 'email_addresses', 'semesters');
COMMENT ON FUNCTION attendrix_impl.is_optional IS
    'Whether a view reads columns that 0.1.0 did not ask for. It is empty where it does not fit.';

CREATE OR REPLACE FUNCTION attendrix_impl.view_fault(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    shape text := attendrix_impl.part_shape(part);
    columns text;
BEGIN
    IF part.signature IS NOT NULL THEN
        RETURN NULL;
    END IF;
    EXECUTE format($query$
        SELECT string_agg(quote_ident(field.name), ', ')
        FROM (SELECT shape.* FROM (SELECT) AS one_row LEFT JOIN (%s) AS shape ON false) AS blank
        CROSS JOIN json_object_keys(to_json(blank)) AS field (name)
    $query$, shape) INTO columns;
    -- The union fails for a column that is missing or of another type, and row security fails even
    -- with no row read.
    EXECUTE format(
        'SELECT %s FROM attendrix_app.%I UNION ALL (%s) LIMIT 0', columns, part.name, shape);
    RETURN NULL;
EXCEPTION
    WHEN syntax_error_or_access_rule_violation THEN
        RETURN format('attendrix_app.%s cannot be read: %s', part.name, SQLERRM);
    WHEN object_not_in_prerequisite_state THEN
        -- It fits, and only reading it is refused, during a copy.
        RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.view_fault IS
    'Why a view of the adapter cannot serve in place of the stock one, or NULL.';

-- Telling a stock part from a team's own. A part is stock while Postgres prints it as it did when
-- setup() made it, whichever release that was, or while only a rename has changed that print.

CREATE OR REPLACE FUNCTION attendrix_impl.adapter_function(name text) RETURNS regprocedure
STABLE RETURN (
    SELECT min(routine.oid)::regprocedure
    FROM pg_catalog.pg_proc AS routine
    WHERE routine.pronamespace = to_regnamespace('attendrix_app')
      AND routine.proname = adapter_function.name::name
);
COMMENT ON FUNCTION attendrix_impl.adapter_function IS
    'The function of attendrix_app with this name, whatever its arguments; NULL if it is absent.';

CREATE OR REPLACE FUNCTION attendrix_impl.printed_part(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    routine oid;
BEGIN
    IF part.signature IS NULL THEN
        RETURN pg_get_viewdef(to_regclass('attendrix_app.' || part.name));
    END IF;
    routine := attendrix_impl.adapter_function(part.name);
    RETURN (SELECT prosrc FROM pg_proc WHERE oid = routine);
END $$;
COMMENT ON FUNCTION attendrix_impl.printed_part IS
    'A part of the adapter as Postgres prints it; NULL if it is absent.';

CREATE OR REPLACE FUNCTION attendrix_impl.view_tree(name text) RETURNS text
STABLE RETURN (
    SELECT md5(ev_action::text) FROM pg_catalog.pg_rewrite
    WHERE ev_class = to_regclass('attendrix_app.' || name) AND rulename = '_RETURN'
);
COMMENT ON FUNCTION attendrix_impl.view_tree IS
    'A hash of a view as Postgres stores it, which names tables and columns by number.';

CREATE OR REPLACE FUNCTION attendrix_impl.part_is_idle(name text) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.adapter_part AS part
    WHERE part.name = part_is_idle.name
      AND attendrix_impl.printed_part(part) = attendrix_impl.idle_body()
);
COMMENT ON FUNCTION attendrix_impl.part_is_idle IS
    'Whether a function of the adapter does nothing, because its table is missing.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_own(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    print text := attendrix_impl.printed_part(part);
    known attendrix_impl.attached_part;
BEGIN
    SELECT * INTO known FROM attendrix_impl.attached_part WHERE name = part.name;
    IF print IS NULL THEN
        RETURN known.saved IS NOT NULL;
    END IF;
    RETURN print IS DISTINCT FROM known.printed
       AND (known.tree = attendrix_impl.view_tree(part.name)) IS NOT TRUE;
END $$;
COMMENT ON FUNCTION attendrix_impl.is_own IS
    'Whether a team has replaced this part of the adapter.';

CREATE OR REPLACE FUNCTION attendrix_impl.record_part(part_name text, made_from text, print text) RETURNS void
BEGIN ATOMIC
    INSERT INTO attendrix_impl.attached_part (name, source, printed, tree)
    VALUES (part_name, made_from, print,
            CASE WHEN print <> '' THEN attendrix_impl.view_tree(part_name) END)
    ON CONFLICT (name) DO UPDATE
    SET source = excluded.source, printed = excluded.printed, tree = excluded.tree, saved = NULL;
END;
COMMENT ON FUNCTION attendrix_impl.record_part IS
    'Notes what a part was made from, and how Postgres prints it.';

CREATE OR REPLACE FUNCTION attendrix_impl.printed_query(query text) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    print text;
BEGIN
    EXECUTE 'CREATE VIEW attendrix_impl.specimen AS ' || query;
    print := pg_get_viewdef(to_regclass('attendrix_impl.specimen'));
    DROP VIEW attendrix_impl.specimen;
    RETURN print;
EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.printed_query IS
    'How Postgres would print a view of this query; NULL if it does not fit the app''s tables.';

CREATE OR REPLACE FUNCTION attendrix_impl.printed_stock(part attendrix_impl.adapter_part) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF part.signature IS NULL THEN
        RETURN attendrix_impl.printed_query(attendrix_impl.part_source(part));
    END IF;
    RETURN attendrix_impl.part_source(part);
EXCEPTION WHEN undefined_table THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.printed_stock IS
    'How Postgres would print the stock part; NULL if that does not fit the app''s tables.';

CREATE OR REPLACE FUNCTION attendrix_impl.recognise_part(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    print text := attendrix_impl.printed_part(part);
    earlier_print text := (
        SELECT nullif(printed, '') FROM attendrix_impl.attached_part WHERE name = part.name
    );
BEGIN
    IF print IS NULL OR print = earlier_print THEN
        RETURN false;
    END IF;
    -- One that DROP EXTENSION left behind, or whose tables have moved to another schema.
    IF print = attendrix_impl.printed_stock(part) THEN
        PERFORM attendrix_impl.record_part(part.name, attendrix_impl.part_source(part), print);
        RETURN true;
    END IF;
    -- A restore makes a view from its print, which may then be printed in another way.
    IF part.signature IS NULL THEN
        IF print = attendrix_impl.printed_query(earlier_print) THEN
            UPDATE attendrix_impl.attached_part SET printed = print WHERE name = part.name;
            RETURN true;
        END IF;
    END IF;
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix_impl.recognise_part IS
    'Mends the record of a stock part that would pass for a team''s own. True if it did.';

-- Creating a part of the adapter, or replacing the one that is there.

CREATE OR REPLACE FUNCTION attendrix_impl.remake_view(view regclass, query text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    view_name text := view::text;
    grants text[] := ARRAY(
        SELECT format(
            'GRANT %s ON %s TO %s %s', acl.privilege_type, view_name,
            CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END,
            CASE WHEN acl.is_grantable THEN 'WITH GRANT OPTION' END)
        FROM pg_class AS relation
        CROSS JOIN aclexplode(relation.relacl) AS acl
        WHERE relation.oid = view AND acl.grantee <> relation.relowner
    );
    statement text;
BEGIN
    EXECUTE format('DROP VIEW %s', view_name);
    EXECUTE format('CREATE VIEW %s AS %s', view_name, query);
    PERFORM attendrix_impl.revoke_default_grants(ARRAY['TABLE ' || view_name]);
    FOREACH statement IN ARRAY grants LOOP
        EXECUTE statement;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.remake_view IS
    'Drops a view and creates it from another query, with the grants that it had.';

CREATE OR REPLACE FUNCTION attendrix_impl.write_view(part attendrix_impl.adapter_part, query text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    view_name text := format('attendrix_app.%I', part.name);
BEGIN
    BEGIN
        EXECUTE format('CREATE OR REPLACE VIEW %s AS %s', view_name, query);
    EXCEPTION WHEN invalid_table_definition THEN
        -- A column has gone, or has another name, type or place.
        PERFORM attendrix_impl.remake_view(view_name::regclass, query);
    END;
    EXECUTE format('COMMENT ON VIEW %s IS %L', view_name, part.about);
END $$;
COMMENT ON FUNCTION attendrix_impl.write_view IS 'Creates or replaces a view of the adapter.';

CREATE OR REPLACE FUNCTION attendrix_impl.has_other_signature(part attendrix_impl.adapter_part) RETURNS boolean
STABLE RETURN coalesce(
    '(' || pg_get_function_arguments(attendrix_impl.adapter_function((part).name)) || ')'
        <> (part).signature,
    false
);
COMMENT ON FUNCTION attendrix_impl.has_other_signature IS
    'Whether a function of the adapter is there, with other arguments than the stock ones.';

CREATE OR REPLACE FUNCTION attendrix_impl.write_function(part attendrix_impl.adapter_part, body text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    function_name text := format('attendrix_app.%I%s', part.name, part.signature);
    is_remade boolean := attendrix_impl.has_other_signature(part);
BEGIN
    IF is_remade THEN
        EXECUTE format('DROP FUNCTION %s', attendrix_impl.adapter_function(part.name));
    END IF;
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION %s RETURNS void '
        'LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %L',
        function_name, body);
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', function_name, part.about);
    IF is_remade THEN
        PERFORM attendrix_impl.revoke_default_grants(ARRAY['FUNCTION ' || function_name]);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.write_function IS
    'Creates or replaces a function of the adapter.';

CREATE OR REPLACE FUNCTION attendrix_impl.write_part(part attendrix_impl.adapter_part, source text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dependents text;
BEGIN
    IF part.signature IS NULL THEN
        PERFORM attendrix_impl.write_view(part, source);
    ELSE
        PERFORM attendrix_impl.write_function(part, source);
    END IF;
EXCEPTION
    WHEN undefined_column OR cannot_coerce OR undefined_function OR datatype_mismatch THEN
        RAISE USING
            ERRCODE = SQLSTATE,
            MESSAGE = format(
                'attendrix_app.%s does not fit the app''s tables: %s', part.name, SQLERRM),
            DETAIL = 'Its definition is: ' || source,
            HINT = 'Add the column, or create your own version with the same columns and run '
                   'setup() again. detach(keep_own_views => false) forgets an old version of '
                   'yours.';
    WHEN dependent_objects_still_exist THEN
        GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
        RAISE dependent_objects_still_exist USING
            MESSAGE = format(
                'attendrix_app.%s has to be made anew, but objects of yours depend on it',
                part.name),
            DETAIL = dependents,
            HINT = 'Drop them, run setup() again, then create them again.';
END $$;
COMMENT ON FUNCTION attendrix_impl.write_part IS
    'Creates or replaces a part of the adapter, or says what stands in the way.';

-- A team's view need have only the columns that it has a use for, in types of its own. setup()
-- wraps its query in one that has the stock columns, so no reader needs to know.

CREATE OR REPLACE VIEW attendrix_impl.optional_column (part, name, fallback) AS
VALUES
    ('students', 'full_name', NULL),
    ('students', 'role', 'student'),
    ('students', 'batch_id', NULL),
    ('students', 'lab_group', NULL),
    ('students', 'enrolled_courses', NULL),
    ('students', 'tone', NULL),
    ('students', 'language', NULL),
    ('students', 'time_zone', NULL),
    ('students', 'time_format', NULL),
    ('students', 'notifications_enabled', 'true'),
    ('students', 'quiet_start', '22:00'),
    ('students', 'quiet_end', '07:00'),
    ('students', 'brief_time', '07:00'),
    ('students', 'reminder_minutes', '10'),
    ('students', 'mess_minutes', '30'),
    ('students', 'mess', NULL),
    ('students', 'attendance_target', NULL),
    ('enrolments', 'lab_group', NULL),
    ('enrolments', 'attendance_target', NULL),
    ('teachers', 'lab_group', '*'),
    ('classes', 'lab_group', NULL),
    ('classes', 'venue', NULL),
    ('classes', 'is_cancelled', 'false'),
    ('classes', 'is_extra_class', 'false'),
    ('classes', 'cancellation_reason', NULL),
    ('organisations', 'name', NULL),
    ('tasks', 'batch_id', NULL),
    ('tasks', 'task_type', NULL),
    ('tasks', 'description', NULL),
    ('tasks', 'due_at', NULL),
    ('tasks', 'exam_starts_at', NULL),
    ('tasks', 'exam_ends_at', NULL),
    ('tasks', 'venue', NULL),
    ('tasks', 'is_visible', 'true'),
    ('academic_events', 'description', NULL),
    ('google_integrations', 'google_email', NULL),
    ('google_integrations', 'calendar_id', NULL),
    ('google_integrations', 'colour', NULL),
    ('google_integrations', 'is_sync_enabled', 'true'),
    ('google_integrations', 'sync_status', NULL),
    ('google_integrations', 'vault_secret_id', NULL);
COMMENT ON VIEW attendrix_impl.optional_column IS
    'The columns that a team''s view may leave out, each with the value that it then has.';

CREATE OR REPLACE FUNCTION attendrix_impl.columns_of(relation regclass)
RETURNS TABLE (place smallint, name text, type regtype)
STABLE BEGIN ATOMIC
    SELECT attnum, attname::text, atttypid::regtype FROM pg_catalog.pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped;
END;
COMMENT ON FUNCTION attendrix_impl.columns_of IS 'The columns of a table or view.';

CREATE OR REPLACE FUNCTION attendrix_impl.stock_columns(part attendrix_impl.adapter_part)
RETURNS TABLE (place smallint, name text, type regtype)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE 'CREATE VIEW attendrix_impl.specimen AS ' || attendrix_impl.part_shape(part);
    RETURN QUERY SELECT * FROM attendrix_impl.columns_of(to_regclass('attendrix_impl.specimen'));
    DROP VIEW attendrix_impl.specimen;
END $$;
COMMENT ON FUNCTION attendrix_impl.stock_columns IS 'The columns of a stock view.';

CREATE OR REPLACE FUNCTION attendrix_impl.fitted_column(
    name text, own_type regtype, stock_type regtype, fallback text
) RETURNS text
STABLE RETURN CASE
    WHEN own_type IS NULL THEN format('%L::%s', fallback, stock_type)
    WHEN stock_type = 'uuid'::regtype
        THEN attendrix_impl.id_expression(format('own.%I', name), own_type)
    -- In these a NULL has a meaning of its own: no quiet hours, or no group.
    WHEN fallback IS NULL OR name IN ('quiet_start', 'quiet_end', 'lab_group')
        THEN format('own.%I::%s', name, stock_type)
    ELSE format('coalesce(own.%I::%s, %L)', name, stock_type, fallback)
END || format(' AS %I', name);
COMMENT ON FUNCTION attendrix_impl.fitted_column IS
    'The SQL for a stock column, from the team''s column of that name or without one.';

CREATE OR REPLACE FUNCTION attendrix_impl.fit_own_view(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    view regclass := to_regclass('attendrix_app.' || part.name);
    fit record;
BEGIN
    IF attendrix_impl.view_fault(part) IS NULL THEN
        RETURN false;
    END IF;
    SELECT string_agg(attendrix_impl.fitted_column(name, own.type, stock.type, optional.fallback),
                      ', ' ORDER BY own.place, stock.place) AS columns,
           string_agg(stock.name, ', ' ORDER BY stock.place) AS known,
           bool_or(own.type IS DISTINCT FROM stock.type) AS differs,
           min(name) FILTER (WHERE own.type IS NULL AND optional.part IS NULL) AS lacking,
           min(name) FILTER (WHERE stock.type IS NULL) AS stray,
           min(name) FILTER (WHERE stock.type = 'timestamptz'::regtype
                               AND own.type IN ('timestamp'::regtype, 'date'::regtype)) AS zoneless
    INTO fit
    FROM attendrix_impl.stock_columns(part) AS stock
    FULL JOIN attendrix_impl.columns_of(view) AS own USING (name)
    LEFT JOIN (
        SELECT * FROM attendrix_impl.optional_column AS listed
        WHERE listed.part = (fit_own_view.part).name
    ) AS optional USING (name);

    IF fit.lacking IS NOT NULL THEN
        RAISE invalid_object_definition USING
            MESSAGE = format('%s cannot be read: column "%s" does not exist', view, fit.lacking),
            HINT = 'That column is not optional. Create the view again with it.';
    ELSIF fit.stray IS NOT NULL THEN
        -- A misspelt column would pass for one that was left out.
        RAISE invalid_object_definition USING
            MESSAGE = format('%s has a column "%s" that attendrix does not know', view, fit.stray),
            HINT = format('Rename it or leave it out. The columns are: %s.', fit.known);
    ELSIF fit.zoneless IS NOT NULL THEN
        RAISE invalid_object_definition USING
            MESSAGE = format('column "%s" of %s has no time zone', fit.zoneless, view),
            HINT = 'Name its zone, as in: starts::timestamp AT TIME ZONE ''Asia/Kolkata''.';
    ELSIF fit.differs THEN
        PERFORM attendrix_impl.write_part(part, format(
            'SELECT %s FROM (%s) AS own', fit.columns, rtrim(pg_get_viewdef(view), ';')));
    END IF;
    RETURN fit.differs;
END $$;
COMMENT ON FUNCTION attendrix_impl.fit_own_view IS
    'Gives a team''s view the stock columns and types, unless it serves as it is. True if it did.';

CREATE OR REPLACE FUNCTION attendrix_impl.has_own_tables() RETURNS boolean
STABLE RETURN (
    SELECT bool_and(attendrix_impl.is_own(part)) FROM attendrix_impl.adapter_part AS part
    WHERE part.name IN ('students', 'classes')
);
COMMENT ON FUNCTION attendrix_impl.has_own_tables IS
    'Whether the app''s schema is a team''s own, so that a stock name may mean something else.';

CREATE OR REPLACE FUNCTION attendrix_impl.may_be_empty(part attendrix_impl.adapter_part) RETURNS boolean
STABLE RETURN attendrix_impl.is_optional(part) OR (
    (part).signature IS NULL AND attendrix_impl.has_own_tables() AND NOT EXISTS (
        -- One that has read a table must not lose its rows to a migration.
        SELECT FROM attendrix_impl.attached_part AS known
        WHERE known.name = (part).name AND known.source <> '' AND known.printed <> ''
          AND known.source <> attendrix_impl.part_shape(part))
);
COMMENT ON FUNCTION attendrix_impl.may_be_empty IS
    'Whether a stock view that does not fit the app''s tables is left empty instead of refused.';

CREATE OR REPLACE FUNCTION attendrix_impl.read_by(part_name text)
RETURNS TABLE (relation regclass, column_name text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE reached (relation_id, place) AS (
        SELECT to_regclass('attendrix_app.' || part_name)::oid, 0
        UNION
        SELECT used.refobjid, used.refobjsubid
        FROM reached
        JOIN pg_rewrite AS definition ON definition.ev_class = reached.relation_id
        JOIN pg_depend AS used
          ON used.classid = 'pg_rewrite'::regclass AND used.objid = definition.oid
        WHERE definition.rulename = '_RETURN' AND used.refclassid = 'pg_class'::regclass
    )
    SELECT stored.oid::regclass, attribute.attname::text
    FROM reached
    JOIN pg_class AS stored ON stored.oid = reached.relation_id AND stored.relkind <> 'v'
    LEFT JOIN pg_attribute AS attribute
      ON attribute.attrelid = stored.oid AND attribute.attnum = reached.place;
END $$;
COMMENT ON FUNCTION attendrix_impl.read_by IS
    'The tables and columns that a view of the adapter reads, also through other views, but not '
    'through functions.';

-- Putting our triggers on the app's tables, and taking them off.

CREATE OR REPLACE VIEW attendrix_impl.followed_view (part, source, queue, events) AS
VALUES
    ('classes', 'class', 'notification_queue', '{INSERT,UPDATE,DELETE,TRUNCATE}'::text[]),
    ('tasks', 'task', 'notification_queue', '{INSERT,UPDATE,DELETE,TRUNCATE}'),
    ('academic_events', 'academic_event', 'notification_queue', '{INSERT,UPDATE,DELETE,TRUNCATE}'),
    ('courses', 'course', 'notification_queue', '{INSERT,UPDATE,DELETE,TRUNCATE}'),
    ('offerings', 'course', 'notification_queue', '{INSERT,UPDATE,DELETE,TRUNCATE}'),
    ('enrolments', 'student', 'notification_queue', '{INSERT,UPDATE,DELETE,TRUNCATE}'),
    ('teachers', 'student', 'notification_queue', '{INSERT,UPDATE,DELETE,TRUNCATE}'),
    ('students', 'student', 'notification_queue', '{INSERT,UPDATE}'),
    ('students', 'presence', 'gcal_sync_queue', '{DELETE,TRUNCATE}'),
    ('google_integrations', 'wishes', 'gcal_sync_queue', '{UPDATE}'),
    ('google_integrations', 'integration', 'gcal_sync_queue', '{DELETE}');
COMMENT ON VIEW attendrix_impl.followed_view IS
    'The views that a team''s table may be watched for, and what its events are filed under.';

CREATE OR REPLACE VIEW attendrix_impl.watch AS
SELECT format('%I.%I', schema_name, table_name) AS table_name, part, key_name,
       to_regclass(format('%I.%I', schema_name, table_name)) AS relation
FROM attendrix_impl.watched_table;
COMMENT ON VIEW attendrix_impl.watch IS
    'Each call of watch(), with the table that bears the name now, if any.';

CREATE OR REPLACE VIEW attendrix_impl.followed_table AS
SELECT stock.table_name, relation, 'attendrix_' AS prefix, stock.events,
       ARRAY[stock.source, stock.queue, coalesce(stock.key_column, '')] || stock.watched
           AS arguments,
       stock.table_name IN ('users', 'classes') AS is_essential
FROM attendrix_impl.app_trigger AS stock
CROSS JOIN attendrix_impl.app_relation(stock.table_name) AS relation
-- Among a team's own tables, one with a stock name may be about something else.
WHERE NOT EXISTS (SELECT FROM attendrix_impl.watch) OR relation IN (
    SELECT used.relation
    FROM attendrix_impl.followed_view AS followed, attendrix_impl.read_by(followed.part) AS used
    EXCEPT
    SELECT watch.relation FROM attendrix_impl.watch WHERE watch.part <> 'teachers')
UNION ALL
SELECT watch.table_name, watch.relation, format('attendrix_%s_', part), followed.events,
       ARRAY[followed.source, followed.queue, coalesce(watch.key_name, '')] || ARRAY(
           SELECT used.column_name FROM attendrix_impl.read_by(part) AS used
           WHERE used.relation = watch.relation AND used.column_name IS NOT NULL
           ORDER BY used.column_name),
       part IN ('students', 'classes', 'enrolments')
FROM attendrix_impl.watch
JOIN attendrix_impl.followed_view AS followed USING (part);
COMMENT ON VIEW attendrix_impl.followed_table IS
    'The stock tables and the watched ones, with the arguments of note_touch() for some events.';

CREATE OR REPLACE VIEW attendrix_impl.wanted_trigger AS
WITH wanted AS (
    SELECT listed.table_name, listed.relation, event, listed.is_essential,
           listed.prefix || lower(event) AS trigger_name,
           ARRAY(SELECT replace(unnest(listed.arguments), '''', '''''')) AS arguments,
           -- Logical replication fires no statement trigger for a row that it applies.
           attendrix_impl.is_mirror(relation.oid)
           OR EXISTS (SELECT FROM pg_catalog.pg_subscription_rel WHERE srrelid = relation.oid)
               AS is_replicated
    FROM attendrix_impl.followed_table AS listed
    CROSS JOIN unnest(listed.events) AS event
    JOIN pg_catalog.pg_class AS relation ON relation.oid = listed.relation
    WHERE relation.relkind IN ('r', 'p')
)
SELECT wanted.table_name, wanted.relation, wanted.event, wanted.trigger_name,
       existing.tgenabled AS enabled,
       -- Word for word what pg_get_triggerdef() prints after CREATE, to be compared with that.
       format(
           'TRIGGER %I AFTER %s ON %s %s '
           'EXECUTE FUNCTION attendrix_impl.note_touch(''%s'')',
           wanted.trigger_name, wanted.event, wanted.relation,
           CASE
               WHEN wanted.event = 'TRUNCATE' THEN 'FOR EACH STATEMENT'
               WHEN wanted.is_replicated THEN 'FOR EACH ROW'
               ELSE CASE wanted.event
                   WHEN 'INSERT' THEN 'REFERENCING NEW TABLE AS new_rows'
                   WHEN 'UPDATE' THEN 'REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows'
                   WHEN 'DELETE' THEN 'REFERENCING OLD TABLE AS old_rows'
               END || ' FOR EACH STATEMENT'
           END,
           array_to_string(wanted.arguments, ''', ''')
       ) AS definition,
       wanted.is_replicated, wanted.is_essential
FROM wanted
LEFT JOIN pg_catalog.pg_trigger AS existing
  ON existing.tgrelid = wanted.relation AND existing.tgname = wanted.trigger_name;
COMMENT ON VIEW attendrix_impl.wanted_trigger IS
    'The triggers that should exist; enabled is NULL for one that does not.';

CREATE OR REPLACE VIEW attendrix_impl.attached_trigger AS
SELECT existing.tgrelid::regclass AS relation,
       existing.tgname::text AS trigger_name,
       starts_with(existing.tgname, 'attendrix_') AS is_ours,
       pg_get_triggerdef(existing.oid) AS printed
FROM pg_catalog.pg_trigger AS existing
JOIN pg_catalog.pg_proc AS routine ON routine.oid = existing.tgfoid
JOIN pg_catalog.pg_class AS relation ON relation.oid = existing.tgrelid
WHERE routine.pronamespace = to_regnamespace('attendrix_impl')
  AND routine.proname <> 'note_call'
  AND relation.relnamespace NOT IN (routine.pronamespace, to_regnamespace('attendrix'));
COMMENT ON VIEW attendrix_impl.attached_trigger IS
    'The triggers on the app''s tables that call a function of ours. Ours also bear our name.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_restoring() RETURNS boolean
STABLE RETURN attendrix_impl.is_copying() OR to_regclass('attendrix_app.students') IS NOT NULL AND (
    NOT EXISTS (SELECT FROM attendrix_impl.attachment)
    OR EXISTS (
        SELECT FROM attendrix_impl.wanted_trigger
        WHERE is_essential
        GROUP BY table_name
        HAVING bool_and(enabled IS NULL)
    )
);
COMMENT ON FUNCTION attendrix_impl.is_restoring IS
    'Whether the adapter is there without its triggers. A restore makes them last, and until then '
    'any table may be empty while pg_cron already runs our jobs. So may a mirror in a copy.';

CREATE OR REPLACE FUNCTION attendrix_impl.attach_triggers() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unwanted record;
    due record;
BEGIN
    FOR unwanted IN
        SELECT relation, trigger_name FROM attendrix_impl.attached_trigger WHERE is_ours
        EXCEPT
        SELECT relation, trigger_name FROM attendrix_impl.wanted_trigger
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', unwanted.trigger_name, unwanted.relation);
    END LOOP;

    FOR due IN
        SELECT wanted.*
        FROM attendrix_impl.wanted_trigger AS wanted
        LEFT JOIN attendrix_impl.attached_trigger AS attached USING (relation, trigger_name)
        WHERE wanted.enabled IS NULL OR attached.printed <> 'CREATE ' || wanted.definition
    LOOP
        EXECUTE 'CREATE OR REPLACE ' || due.definition;
        -- Replacing a trigger resets when it fires, which is the team's to say.
        IF due.is_replicated AND due.enabled IS DISTINCT FROM 'D' THEN
            due.enabled := 'A';
        END IF;
        IF due.enabled <> 'O' THEN
            EXECUTE format(
                'ALTER TABLE %s %s TRIGGER %I', due.relation,
                CASE due.enabled
                    WHEN 'D' THEN 'DISABLE'
                    WHEN 'A' THEN 'ENABLE ALWAYS'
                    WHEN 'R' THEN 'ENABLE REPLICA'
                END,
                due.trigger_name);
        END IF;
    END LOOP;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix_impl.attach_triggers IS
    'Makes our triggers the wanted ones. True if one was created or replaced.';

CREATE OR REPLACE FUNCTION attendrix_impl.detach_triggers() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attached record;
BEGIN
    FOR attached IN SELECT relation, trigger_name FROM attendrix_impl.attached_trigger LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', attached.trigger_name, attached.relation);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.detach_triggers IS
    'Drops our triggers, and any other that calls their function.';

-- Triggers on a team's own tables.

CREATE OR REPLACE FUNCTION attendrix.watch(relation regclass, view_name text, key_column text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target record;
BEGIN
    PERFORM attendrix_impl.require_superuser('watch'),
            attendrix_impl.require('relation', relation IS NOT NULL),
            attendrix_impl.require('view_name', view_name <> '');
    SELECT nspname, relname, relkind, relpersistence INTO target
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid = relation;

    IF NOT FOUND OR target.relkind NOT IN ('r', 'p') OR target.relpersistence = 't'
       OR target.nspname IN ('attendrix', 'attendrix_impl')
    THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table of the app''s', relation),
            HINT = 'Name the table that the view reads first, and the view second.';
    ELSIF view_name NOT IN (SELECT part FROM attendrix_impl.followed_view) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('"%s" is not a view whose changes attendrix follows', view_name),
            HINT = format('Those are: %s. The others are read when they are needed.', (
                SELECT string_agg(DISTINCT part, ', ') FROM attendrix_impl.followed_view));
    ELSIF key_column NOT IN (SELECT name FROM attendrix_impl.columns_of(relation)) THEN
        RAISE undefined_column
        USING MESSAGE = format('%s has no column "%s"', relation, key_column);
    END IF;

    INSERT INTO attendrix_impl.watched_table (schema_name, table_name, part, key_name)
    VALUES (target.nspname, target.relname, view_name, key_column)
    ON CONFLICT (schema_name, table_name, part) DO UPDATE SET key_name = excluded.key_name;
    IF attendrix_impl.renew_triggers() THEN
        -- It may have changed since the last sweep.
        PERFORM attendrix_impl.look_at(source) FROM attendrix_impl.followed_view
        WHERE part = view_name AND 'UPDATE' = ANY (events);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.watch IS
    'Has changes to a table of your own followed at once. view_name is the view of attendrix_app '
    'that reads it. key_column holds that view''s id; without one, each change has the whole view '
    'compared. Safe to repeat.';

CREATE OR REPLACE FUNCTION attendrix.unwatch(relation text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- By name, since the table may be gone.
    names text[] := parse_ident(relation);
    was_watched boolean;
BEGIN
    PERFORM attendrix_impl.require_superuser('unwatch'),
            attendrix_impl.require('relation', relation IS NOT NULL);
    DELETE FROM attendrix_impl.watched_table
    WHERE names IN (ARRAY[table_name], ARRAY[schema_name, table_name]);
    was_watched := FOUND;
    PERFORM attendrix_impl.renew_triggers();
    RETURN was_watched;
END $$;
COMMENT ON FUNCTION attendrix.unwatch IS
    'Undoes watch() for a table, which need not exist any more. A name without a schema means any '
    'schema. False if it was not watched.';

CREATE OR REPLACE FUNCTION attendrix_impl.renew_triggers() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Takes turns with setup(), which makes the triggers if the adapter is not attached now.
    PERFORM FROM attendrix_impl.attachment FOR UPDATE;
    IF NOT FOUND OR to_regclass('attendrix_app.students') IS NULL THEN
        RETURN false;
    END IF;
    RETURN attendrix_impl.attach_triggers();
END $$;
COMMENT ON FUNCTION attendrix_impl.renew_triggers IS
    'attach_triggers(), once setup() has run. True if a trigger was created or replaced.';

-- Attaching the adapter to the app's tables, and taking it off again.

CREATE OR REPLACE FUNCTION attendrix_impl.attach_part(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was_recognised boolean := attendrix_impl.recognise_part(part);
    old_print text := attendrix_impl.printed_part(part);
    new_print text;
    known attendrix_impl.attached_part;
    wanted text;
    was_saved boolean;
BEGIN
    IF old_print IS NOT NULL AND attendrix_impl.is_own(part) THEN
        -- The team has made it again since detach(), so the saved version is out of date.
        UPDATE attendrix_impl.attached_part
        SET saved = NULL
        WHERE name = part.name AND saved IS NOT NULL;
        was_saved := FOUND;
        RETURN attendrix_impl.fit_own_view(part) OR was_saved;
    END IF;

    SELECT * INTO known FROM attendrix_impl.attached_part WHERE name = part.name;
    wanted := coalesce(known.saved, attendrix_impl.part_source(part));
    IF known.saved IS NULL AND attendrix_impl.may_be_empty(part) THEN
        wanted := CASE WHEN attendrix_impl.printed_query(wanted) IS NULL
                       THEN attendrix_impl.part_shape(part) ELSE wanted
                  END;
    END IF;
    IF old_print IS NOT NULL
       AND wanted = known.source
       AND old_print = known.printed
       AND NOT attendrix_impl.has_other_signature(part)
    THEN
        -- A restore, or an update from 0.1.0, leaves its tree to be noted.
        PERFORM attendrix_impl.record_part(part.name, wanted, old_print)
        WHERE known.tree IS DISTINCT FROM attendrix_impl.view_tree(part.name);
        RETURN was_recognised;
    END IF;

    PERFORM attendrix_impl.write_part(part, wanted);
    new_print := attendrix_impl.printed_part(part);
    PERFORM attendrix_impl.record_part(
        part.name, wanted, CASE WHEN known.saved IS NULL THEN new_print ELSE '' END);
    RETURN was_recognised OR new_print IS DISTINCT FROM old_print;
END $$;
COMMENT ON FUNCTION attendrix_impl.attach_part IS
    'Creates a part of the adapter, or renews a stock one. A team''s own is left alone. True if it '
    'may show something else than before.';

CREATE OR REPLACE FUNCTION attendrix_impl.attach_parts() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waiting attendrix_impl.adapter_part[] := ARRAY(
        SELECT listed FROM attendrix_impl.adapter_part AS listed ORDER BY listed.name
    );
    part attendrix_impl.adapter_part;
    failures_in_a_row integer := 0;
    changed boolean := false;
BEGIN
    WHILE cardinality(waiting) > 0 LOOP
        part := waiting[1];
        waiting := waiting[2:];
        BEGIN
            -- Not in one OR, from which the planner would drop the call.
            IF attendrix_impl.attach_part(part) THEN
                changed := true;
            END IF;
            failures_in_a_row := 0;
        EXCEPTION WHEN undefined_table THEN
            -- A team's view may read another that is still to be made.
            failures_in_a_row := failures_in_a_row + 1;
            IF failures_in_a_row > cardinality(waiting) THEN
                RAISE;
            END IF;
            waiting := waiting || part;
        END;
    END LOOP;
    RETURN changed;
END $$;
COMMENT ON FUNCTION attendrix_impl.attach_parts IS
    'attach_part for every part. True if any changed.';

CREATE OR REPLACE FUNCTION attendrix_impl.require_readable_views() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fault text := (
        SELECT min(attendrix_impl.view_fault(part)) FROM attendrix_impl.adapter_part AS part
    );
BEGIN
    IF fault IS NOT NULL THEN
        RAISE invalid_object_definition USING
            MESSAGE = fault,
            HINT = 'Give the view its stock columns and an owner whom row security does not bind, '
                   'or drop it to get the stock one.';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_readable_views IS
    'Raises an error for a view of the adapter that cannot serve.';

CREATE OR REPLACE FUNCTION attendrix_impl.create_adapter_schema() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    has_superuser_owner boolean := (
        SELECT owner.rolsuper
        FROM pg_namespace AS schema
        JOIN pg_roles AS owner ON owner.oid = schema.nspowner
        WHERE schema.nspname = 'attendrix_app'
    );
BEGIN
    IF has_superuser_owner IS NULL THEN
        CREATE SCHEMA attendrix_app;
        COMMENT ON SCHEMA attendrix_app IS
            'How attendrix sees the app''s tables. A team may replace any view or function here.';
    ELSIF NOT has_superuser_owner THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "attendrix_app" is owned by a role that is not a superuser',
            HINT = 'The ticks run its views with a superuser''s rights. Drop it, or check it and '
                   'change its owner.';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.create_adapter_schema IS
    'Creates attendrix_app, or checks the owner of the one that is there.';

CREATE OR REPLACE FUNCTION attendrix_impl.attach() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was_attached boolean := to_regclass('attendrix_app.students') IS NOT NULL
        AND EXISTS (SELECT FROM attendrix_impl.attached_part);
    new_parts text[] := ARRAY(
        SELECT format('%s attendrix_app.%I%s',
                      CASE WHEN signature IS NULL THEN 'TABLE' ELSE 'FUNCTION' END, name, signature)
        FROM attendrix_impl.adapter_part AS part
        WHERE attendrix_impl.printed_part(part) IS NULL
    );
    parts_changed boolean;
    triggers_changed boolean;
BEGIN
    PERFORM attendrix_impl.create_adapter_schema();
    parts_changed := attendrix_impl.attach_parts();
    PERFORM attendrix_impl.require_readable_views();
    IF new_parts <> '{}' AND was_attached THEN
        -- The rights on the other parts are whatever the team has made them.
        PERFORM attendrix_impl.revoke_default_grants(new_parts);
    ELSIF new_parts <> '{}' THEN
        PERFORM attendrix_impl.revoke_default_grants(ARRAY[
            'SCHEMA attendrix_app',
            'ALL FUNCTIONS IN SCHEMA attendrix_app',
            'ALL TABLES IN SCHEMA attendrix_app',
            'ALL SEQUENCES IN SCHEMA attendrix_app'
        ]);
    END IF;
    triggers_changed := attendrix_impl.attach_triggers();
    RETURN parts_changed OR triggers_changed;
END $$;
COMMENT ON FUNCTION attendrix_impl.attach IS
    'Brings the adapter and the triggers up to date. True if changes may have been missed.';

CREATE OR REPLACE FUNCTION attendrix_impl.save_own_views() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix_impl.attached_part (name, source, printed, saved)
    SELECT part.name, '', '', CASE WHEN attendrix_impl.is_own(part) THEN print END
    FROM attendrix_impl.adapter_part AS part
    CROSS JOIN attendrix_impl.printed_part(part) AS print
    WHERE part.signature IS NULL AND print IS NOT NULL
    ON CONFLICT (name) DO UPDATE SET saved = excluded.saved;
END $$;
COMMENT ON FUNCTION attendrix_impl.save_own_views IS
    'Keeps the text of a team''s own views for the next setup().';

CREATE OR REPLACE FUNCTION attendrix.detach(keep_own_views boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    PERFORM attendrix_impl.require_superuser('detach');
    PERFORM attendrix_impl.detach_triggers();
    PERFORM attendrix_impl.recognise_part(part) FROM attendrix_impl.adapter_part AS part;
    PERFORM attendrix_impl.save_own_views();
    IF NOT keep_own_views THEN
        UPDATE attendrix_impl.attached_part SET saved = NULL WHERE saved IS NOT NULL;
        DELETE FROM attendrix_impl.watched_table;
    END IF;
    -- In one statement, since a team's view may read another.
    EXECUTE (
        SELECT 'DROP VIEW IF EXISTS ' || string_agg(format('attendrix_app.%I', name), ', ')
        FROM attendrix_impl.adapter_part
        WHERE signature IS NULL
    );
END $$;
COMMENT ON FUNCTION attendrix.detach IS
    'Drops our views and triggers, for an app migration. setup() brings them back, a team''s own '
    'views too if kept, and resyncs.';

CREATE OR REPLACE FUNCTION attendrix_impl.drop_adapter_schema() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    stock_function regprocedure;
BEGIN
    FOR stock_function IN
        SELECT attendrix_impl.adapter_function(part.name)
        FROM attendrix_impl.adapter_part AS part
        JOIN attendrix_impl.attached_part AS known USING (name)
        WHERE part.signature IS NOT NULL AND attendrix_impl.printed_part(part) = known.printed
    LOOP
        EXECUTE format('DROP FUNCTION %s', stock_function);
    END LOOP;
    BEGIN
        DROP SCHEMA IF EXISTS attendrix_app;
    EXCEPTION WHEN dependent_objects_still_exist THEN
        RAISE WARNING 'schema attendrix_app was kept, because it holds objects of your own';
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.drop_adapter_schema IS
    'Drops what detach() leaves: the stock functions, and the schema if it is then empty.';

-- The one way to the adapter's functions, which are all that we write to the app's tables.

CREATE OR REPLACE FUNCTION attendrix_impl.write_to_app(part text, subject text, VARIADIC arguments text[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.is_following() THEN
        EXECUTE format('SELECT attendrix_app.%I(%s)', part, (
            SELECT string_agg(quote_nullable(argument), ', ') FROM unnest(arguments) AS argument));
    ELSIF NOT attendrix_impl.part_is_idle(part) THEN
        INSERT INTO attendrix_impl.source_write (part, subject, arguments)
        VALUES (part, subject, arguments);
        PERFORM attendrix_impl.wake('source');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.write_to_app IS
    'Calls a function of the adapter or, on a companion, has its twin at the source called.';

CREATE OR REPLACE FUNCTION attendrix_impl.twin_statements() RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A mirror has its table's name, so a function that is written for one fits the other.
    RETURN ARRAY(
        SELECT rtrim(regexp_replace(pg_get_functiondef(routine), ' attendrix_app\.',
                                    ' attendrix_source.'), E'\n')
        FROM attendrix_impl.adapter_part AS part
        CROSS JOIN attendrix_impl.adapter_function(part.name) AS routine
        WHERE part.signature IS NOT NULL AND routine IS NOT NULL
        ORDER BY part.name
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.twin_statements IS
    'Makes the adapter''s functions, stock or a team''s own, at the source.';


-- The published timetable, and attendance.

-- How the app's rows differ from what is published.
-- The app's classes, tasks and academic events in the form in which they are published: text cut to
-- its limits, and a row that cannot be served marked as faulty. Each function gives the rows with
-- these ids, or with NULL all.

CREATE OR REPLACE FUNCTION attendrix_impl.is_time_range(starts_at timestamptz, ends_at timestamptz)
RETURNS boolean
IMMUTABLE RETURN CASE
    WHEN starts_at > '1970-01-01Z' AND starts_at < '9999-01-01Z' AND ends_at < '9999-01-01Z'
    THEN ends_at AT TIME ZONE 'UTC' >= starts_at AT TIME ZONE 'UTC' + interval '1 second'
    ELSE false
END;
COMMENT ON FUNCTION attendrix_impl.is_time_range IS
    'Whether a calendar can hold an event with these times.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_instant(at timestamptz) RETURNS boolean
IMMUTABLE RETURN at > '1970-01-01Z' AND at < '9998-12-31Z';
COMMENT ON FUNCTION attendrix_impl.is_instant IS
    'Whether a calendar can hold an event at this time.';

CREATE OR REPLACE FUNCTION attendrix_impl.cleaned_classes(ids uuid[]) RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH class AS MATERIALIZED (
        SELECT DISTINCT ON (class_id)
               class_id,
               CASE WHEN attendrix_impl.is_usable_id(course_id) THEN course_id ELSE '' END
                   AS course_id,
               attendrix_impl.cut(lab_group, 500) AS lab_group,
               CASE WHEN is_cancelled THEN attendrix_impl.cut(cancellation_reason, 1000) END
                   AS reason,
               attendrix_impl.cut(venue, 500) AS venue,
               starts_at, ends_at,
               is_extra_class IS TRUE AS is_extra,
               is_cancelled IS NOT TRUE AS is_on,
               attendrix_impl.is_time_range(starts_at, ends_at) AS is_sound
        FROM attendrix_app.classes
        WHERE class_id IS NOT NULL AND (ids IS NULL OR class_id = ANY (ids))
    ), named AS (
        SELECT course_id, course.code, course.name
        FROM (SELECT DISTINCT course_id FROM class) AS offered,
             attendrix_impl.course(course_id) AS course
    )
    SELECT NULL::uuid, 'class', class_id, course_id, lab_group, named.code, NULL::text[],
           named.name, NULL, NULL, reason, venue,
           CASE WHEN is_sound THEN starts_at END, CASE WHEN is_sound THEN ends_at END,
           false AS is_exam, is_extra, is_on, NOT is_sound AS is_faulty, false AS is_gone,
           0 AS revision, now()
    FROM class
    FULL JOIN named USING (course_id);
END $$;
COMMENT ON FUNCTION attendrix_impl.cleaned_classes IS 'The app''s classes, fit to be published.';

-- It must look at all that cleaned_classes() and course() do, at a fraction of the cost.
CREATE OR REPLACE FUNCTION attendrix_impl.suspect_classes() RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = on SET enable_hashjoin = on AS $$
DECLARE
    most constant integer := 2000;
    ids uuid[];
BEGIN
    ids := ARRAY(
        SELECT coalesce(class.class_id, item.app_id)
        FROM attendrix_app.classes AS class
        FULL JOIN (SELECT * FROM attendrix_impl.published WHERE kind = 'class' AND NOT is_gone)
            AS item ON item.app_id = class.class_id
        WHERE item.is_faulty IS NOT FALSE OR class.class_id IS NULL OR (
            class.course_id, attendrix_impl.cut(class.lab_group, 500),
            CASE WHEN is_cancelled THEN attendrix_impl.cut(cancellation_reason, 1000) END,
            attendrix_impl.cut(class.venue, 500), class.starts_at, class.ends_at,
            is_extra_class IS TRUE, is_cancelled IS NOT TRUE
        ) IS DISTINCT FROM (
            item.course_id, item.lab_group, item.description, item.venue, item.starts_at,
            item.ends_at, item.is_extra, item.is_on)
        UNION ALL
        SELECT app_id FROM attendrix_impl.published
        WHERE kind = 'class' AND course_id = ANY (ARRAY(
            SELECT course_id
            FROM (SELECT DISTINCT course_id, course_code, course_name FROM attendrix_impl.published
                  WHERE kind = 'class' AND NOT is_gone) AS named
            LEFT JOIN attendrix_impl.offering USING (course_id)
            LEFT JOIN attendrix_app.courses AS course ON course.course_code = named.course_code
            WHERE (named.course_code, named.course_name) IS DISTINCT FROM (
                coalesce(offering.course_code, split_part(course_id, '_', 1)),
                coalesce(attendrix_impl.cut(course.course_name, 1000), named.course_code))))
        LIMIT most + 1);
    RETURN CASE WHEN cardinality(ids) <= most THEN array_remove(ids, NULL) END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.suspect_classes IS
    'The few classes outside which the app is as published; NULL if they are not few.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_sound_task(
    due_at timestamptz, exam_starts_at timestamptz, exam_ends_at timestamptz
) RETURNS boolean
IMMUTABLE RETURN CASE
    WHEN exam_starts_at IS NULL THEN attendrix_impl.is_instant(due_at) IS NOT FALSE
    WHEN exam_ends_at IS NULL THEN attendrix_impl.is_instant(exam_starts_at)
    ELSE attendrix_impl.is_time_range(exam_starts_at, exam_ends_at)
END;
COMMENT ON FUNCTION attendrix_impl.is_sound_task IS
    'Whether a task''s times, if any, can be served.';

CREATE OR REPLACE FUNCTION attendrix_impl.cleaned_tasks(ids uuid[]) RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT ON (task_id)
           NULL::uuid, 'task', task_id, NULL, NULL, judged.code,
           CASE WHEN batch_id IS NOT NULL THEN ARRAY[left(batch_id, 500)] END,
           attendrix_impl.course_name(judged.code),
           attendrix_impl.cut(title, 500),
           left(task_type, 100),
           left(description, 4000),
           attendrix_impl.cut(venue, 500),
           CASE WHEN judged.is_sound THEN coalesce(exam_starts_at, due_at) END,
           CASE WHEN judged.is_sound AND exam_starts_at IS NOT NULL
                THEN coalesce(exam_ends_at, exam_starts_at + interval '1 hour')
           END,
           exam_starts_at IS NOT NULL AS is_exam, false AS is_extra, is_visible IS TRUE AS is_on,
           NOT judged.is_sound AS is_faulty, false AS is_gone, 0 AS revision, now()
    FROM attendrix_app.tasks
    CROSS JOIN LATERAL (
        SELECT CASE WHEN attendrix_impl.is_usable_id(course_code) THEN course_code ELSE '' END,
               attendrix_impl.is_sound_task(due_at, exam_starts_at, exam_ends_at)
    ) AS judged (code, is_sound)
    WHERE task_id IS NOT NULL AND (ids IS NULL OR task_id = ANY (ids));
END $$;
COMMENT ON FUNCTION attendrix_impl.cleaned_tasks IS 'The app''s tasks, fit to be published.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_date_range(first_day date, last_day date) RETURNS boolean
IMMUTABLE RETURN (first_day > '1970-01-01' AND last_day >= first_day AND last_day < '9998-12-31')
    IS TRUE;
COMMENT ON FUNCTION attendrix_impl.is_date_range IS
    'Whether a calendar can hold an event on these days.';

CREATE OR REPLACE FUNCTION attendrix_impl.cleaned_events(ids uuid[]) RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH event AS (
        SELECT event_id,
               array_agg(DISTINCT left(batch_id, 500)) AS batch_ids,
               min(left(title, 500)) AS title,
               min(left(description, 4000)) AS description,
               min(first_day) AS first_day,
               min(last_day) AS last_day
        FROM attendrix_app.academic_events
        WHERE event_id IS NOT NULL AND (ids IS NULL OR event_id = ANY (ids))
        GROUP BY event_id
    )
    SELECT NULL::uuid, 'academic_event', event_id, NULL, NULL, NULL, batch_ids, NULL, title, NULL,
           description, NULL,
           CASE WHEN is_sound THEN first_day::timestamp AT TIME ZONE 'UTC' END,
           CASE WHEN is_sound THEN (last_day + 1)::timestamp AT TIME ZONE 'UTC' END,
           false AS is_exam, false AS is_extra, true AS is_on, NOT is_sound AS is_faulty,
           false AS is_gone, 0 AS revision, now()
    FROM event, attendrix_impl.is_date_range(first_day, last_day) AS is_sound;
END $$;
COMMENT ON FUNCTION attendrix_impl.cleaned_events IS
    'The app''s academic events, fit to be published. They run between midnights UTC.';

CREATE OR REPLACE FUNCTION attendrix_impl.app_ids(of_kind text) RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE of_kind
        WHEN 'class' THEN RETURN ARRAY(SELECT class_id FROM attendrix_app.classes);
        WHEN 'task' THEN RETURN ARRAY(SELECT task_id FROM attendrix_app.tasks);
        ELSE RETURN ARRAY(SELECT event_id FROM attendrix_app.academic_events);
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.app_ids IS 'The ids of all the app''s rows of a kind.';

CREATE OR REPLACE FUNCTION attendrix_impl.cleaned(of_kind text, ids uuid[])
RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = on SET enable_hashjoin = on AS $$
BEGIN
    CASE of_kind
        WHEN 'class' THEN RETURN QUERY SELECT * FROM attendrix_impl.cleaned_classes(ids);
        WHEN 'task' THEN RETURN QUERY SELECT * FROM attendrix_impl.cleaned_tasks(ids);
        WHEN 'academic_event' THEN RETURN QUERY SELECT * FROM attendrix_impl.cleaned_events(ids);
    END CASE;
EXCEPTION WHEN data_exception THEN
    -- Such as a value that the adapter cannot cast. Halving finds its row, which stays as it is.
    ids := ARRAY(SELECT DISTINCT unnest(coalesce(ids, attendrix_impl.app_ids(of_kind))));
    IF cardinality(ids) <= 1 THEN
        RETURN QUERY
        SELECT * FROM attendrix_impl.published WHERE app_id = ANY (ids) AND kind = of_kind;
    ELSE
        RETURN QUERY
        SELECT * FROM attendrix_impl.cleaned(of_kind, ids[:cardinality(ids) / 2])
        UNION ALL
        SELECT * FROM attendrix_impl.cleaned(of_kind, ids[cardinality(ids) / 2 + 1:]);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.cleaned IS 'The app''s rows of one kind, fit to be published.';

CREATE OR REPLACE FUNCTION attendrix_impl.lock_source(of_kind text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE of_kind
        WHEN 'class' THEN PERFORM FROM attendrix_app.classes, attendrix_app.courses LIMIT 0;
        WHEN 'task' THEN PERFORM FROM attendrix_app.tasks, attendrix_app.courses LIMIT 0;
        WHEN 'academic_event' THEN PERFORM FROM attendrix_app.academic_events LIMIT 0;
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_source IS
    'Takes a reader''s locks on what a kind is read from, so that a later snapshot has any '
    'TRUNCATE together with its touch.';

CREATE OR REPLACE FUNCTION attendrix_impl.item_kinds() RETURNS text[]
IMMUTABLE RETURN ARRAY['class', 'task', 'academic_event'];
COMMENT ON FUNCTION attendrix_impl.item_kinds IS 'The kinds of item that are published.';

-- Comparing items. An item's stance is what a student plans by: whether, when, where and for whom
-- it takes place. Only a change of stance can be news.

CREATE OR REPLACE FUNCTION attendrix_impl.folded(typed text) RETURNS text
IMMUTABLE RETURN lower(regexp_replace(coalesce(typed, ''), '[\s\u00a0]', '', 'g'));
COMMENT ON FUNCTION attendrix_impl.folded IS 'A text without its letter case and spaces.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_same(one attendrix_impl.published, other attendrix_impl.published)
RETURNS boolean
IMMUTABLE RETURN (
    (one).course_id, (one).lab_group, (one).course_code, (one).batch_ids, (one).course_name,
    (one).title, (one).task_type, (one).description, (one).venue, (one).is_exam, (one).is_extra,
    (one).is_on, (one).is_faulty, (one).is_gone
) IS NOT DISTINCT FROM (
    (other).course_id, (other).lab_group, (other).course_code, (other).batch_ids,
    (other).course_name, (other).title, (other).task_type, (other).description, (other).venue,
    (other).is_exam, (other).is_extra, (other).is_on, (other).is_faulty, (other).is_gone
) AND (
    (one).is_faulty
    OR ((one).starts_at, (one).ends_at) IS NOT DISTINCT FROM ((other).starts_at, (other).ends_at)
);
COMMENT ON FUNCTION attendrix_impl.is_same IS 'Whether two items are equal but for their ids.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_upcoming(item attendrix_impl.published) RETURNS boolean
STABLE RETURN (item).kind IS NOT NULL AND coalesce(
    greatest((item).starts_at, (item).ends_at) > now(), NOT (item).is_faulty
);
COMMENT ON FUNCTION attendrix_impl.is_upcoming IS 'Whether an item is not over, or has no date.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_served(item attendrix_impl.published) RETURNS boolean
IMMUTABLE RETURN (item).is_on AND NOT (item).is_faulty AND NOT (item).is_gone;
COMMENT ON FUNCTION attendrix_impl.is_served IS
    'Whether an item belongs in calendars and gets reminders.';

CREATE OR REPLACE FUNCTION attendrix_impl.stance(item attendrix_impl.published) RETURNS jsonb
STABLE RETURN CASE WHEN (item).kind IS NOT NULL THEN jsonb_build_object(
    -- One that has never had times to tell of is not on yet.
    'is_on', (item).is_on AND NOT (item).is_gone
             AND NOT ((item).is_faulty AND (item).starts_at IS NULL),
    'course_id', (item).course_id,
    'lab_group', attendrix_impl.group_key((item).lab_group),
    'course_code', (item).course_code,
    'batch_ids', (item).batch_ids,
    'starts_at', (item).starts_at,
    'ends_at', (item).ends_at,
    'place', attendrix_impl.folded((item).venue),
    -- These two are only for wording.
    'venue', (item).venue,
    'course_name', (item).course_name
) END;
COMMENT ON FUNCTION attendrix_impl.stance IS 'An item''s stance; NULL for no item.';

CREATE OR REPLACE FUNCTION attendrix_impl.verb(was attendrix_impl.published, becomes attendrix_impl.published)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier jsonb := attendrix_impl.stance(was) - '{venue,course_name}'::text[];
    later jsonb := attendrix_impl.stance(becomes) - '{venue,course_name}'::text[];
BEGIN
    RETURN CASE
        WHEN earlier IS NULL THEN 'added'
        WHEN becomes.is_gone THEN 'removed'
        WHEN earlier = later THEN 'edited'
        WHEN earlier -> 'is_on' = later -> 'is_on' THEN 'moved'
        WHEN later -> 'is_on' = 'true' THEN 'restored'
        ELSE 'cancelled'
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.verb IS
    'A change in one word. One that is only "edited" leaves the stance as it was.';

CREATE OR REPLACE FUNCTION attendrix_impl.covers(seat attendrix_impl.seat, stance jsonb) RETURNS boolean
IMMUTABLE RETURN CASE
    WHEN stance ->> 'course_id' IS NOT NULL
    THEN (seat).course_id = stance ->> 'course_id'
         AND attendrix_impl.has_group(
             (seat).lab_group, (seat).further_groups, (seat).is_teacher, stance ->> 'lab_group')
    ELSE (seat).course_code = stance ->> 'course_code'
         AND (stance ->> 'batch_ids' IS NULL OR stance -> 'batch_ids' ? (seat).batch_id)
END IS TRUE;
COMMENT ON FUNCTION attendrix_impl.covers IS 'Whether a class or task is for the holder of a seat.';

CREATE OR REPLACE FUNCTION attendrix_impl.students_of(stance jsonb) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF stance ->> 'course_id' IS NOT NULL THEN
        RETURN QUERY
        SELECT seat.user_id FROM attendrix_impl.seat
        WHERE seat.course_id = stance ->> 'course_id' AND attendrix_impl.covers(seat, stance);
    ELSIF stance ->> 'course_code' IS NOT NULL THEN
        RETURN QUERY
        SELECT DISTINCT seat.user_id
        FROM attendrix_impl.seats_of_course(stance ->> 'course_code') AS seat
        WHERE attendrix_impl.covers(seat, stance);
    ELSE
        RETURN QUERY
        SELECT user_id FROM attendrix_app.students WHERE stance -> 'batch_ids' ? batch_id;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.students_of IS 'The students whom an item is for.';

CREATE OR REPLACE FUNCTION attendrix_impl.audience_of(stance jsonb) RETURNS jsonb
IMMUTABLE RETURN stance - '{is_on,starts_at,ends_at,place,venue,course_name}'::text[];
COMMENT ON FUNCTION attendrix_impl.audience_of IS
    'The part of a stance that says whom it is for, which many items share.';

-- Telling that a row which has appeared is one that has vanished, under a new id.

CREATE TYPE attendrix_impl.mark AS (
    app_id uuid,
    starts_at timestamptz,
    was_gone boolean,
    -- Hashes of what it may be known by, the surest first.
    likeness bigint[]
);
COMMENT ON TYPE attendrix_impl.mark IS 'What a vanished or a new row can be matched by.';

CREATE OR REPLACE FUNCTION attendrix_impl.mark(item attendrix_impl.published, zone text)
RETURNS attendrix_impl.mark
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    start text := extract(epoch FROM item.starts_at);
    local timestamp := item.starts_at AT TIME ZONE zone;
    name text := concat_ws(E'\x1f',
        coalesce(item.course_id, item.course_code), attendrix_impl.group_key(item.lab_group),
        attendrix_impl.folded(item.task_type), attendrix_impl.folded(item.title));
    keys text[] := CASE item.kind
        WHEN 'class' THEN ARRAY[
            name || start,
            -- An extra class beside a dropped one is an extra class.
            name || item.is_extra || date_trunc('day', local),
            name || item.is_extra || date_trunc('week', local),
            -- Given to another group, and to another course.
            item.course_id || E'\x1f' || start,
            nullif(attendrix_impl.folded(item.venue), '') || E'\x1f' || start]
        ELSE ARRAY[concat(name, item.batch_ids, start), concat(name, item.batch_ids), name]
    END;
BEGIN
    -- What went long ago returns only as it was.
    IF item.is_gone AND item.revised_at < now() - interval '1 day' THEN
        keys := keys[:1];
    END IF;
    RETURN ROW(item.app_id, item.starts_at, item.is_gone,
               ARRAY(SELECT hashtextextended(key, 0) FROM unnest(keys) AS key));
END $$;
COMMENT ON FUNCTION attendrix_impl.mark IS 'An item''s mark. Days and weeks are those of the zone.';

CREATE OR REPLACE FUNCTION attendrix_impl.pair_up(gone attendrix_impl.mark[], come attendrix_impl.mark[])
RETURNS TABLE (gone_id uuid, come_id uuid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gone_ids uuid[];
    come_ids uuid[];
BEGIN
    FOR tier IN 1..5 LOOP
        EXIT WHEN cardinality(gone) = 0 OR cardinality(come) = 0;
        -- Among rows that are equally alike, the nth that went is the nth that came.
        WITH went AS (
            SELECT one, one.app_id, one.likeness[tier] AS key, row_number() OVER (
                PARTITION BY one.likeness[tier] ORDER BY one.was_gone, one.starts_at, one.app_id
            ) AS place
            FROM unnest(gone) AS one
        ), came AS (
            SELECT one, one.app_id, one.likeness[tier] AS key, row_number() OVER (
                PARTITION BY one.likeness[tier] ORDER BY one.starts_at, one.app_id
            ) AS place
            FROM unnest(come) AS one
        )
        SELECT array_agg(went.app_id) FILTER (WHERE went.key = came.key),
               array_agg(came.app_id) FILTER (WHERE went.key = came.key),
               coalesce(array_agg(went.one) FILTER (WHERE came.app_id IS NULL), '{}'),
               coalesce(array_agg(came.one) FILTER (WHERE went.app_id IS NULL), '{}')
        INTO gone_ids, come_ids, gone, come
        FROM went
        FULL JOIN came ON came.key = went.key AND came.place = went.place;
        RETURN QUERY SELECT * FROM unnest(gone_ids, come_ids);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.pair_up IS 'Which new row is which vanished one.';

-- How the app differs from the published timetable. Sets meet in a FULL JOIN, which Postgres can
-- only hash or merge: a plan that was made for one row then stays linear for a whole semester.

CREATE TYPE attendrix_impl.difference AS (
    was attendrix_impl.published,
    becomes attendrix_impl.published
);
COMMENT ON TYPE attendrix_impl.difference IS
    'An item as it is published, or NULL, and as the app has it. A deleted one becomes gone.';

CREATE OR REPLACE FUNCTION attendrix_impl.published_rows(of_kind text, ids uuid[])
RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ids IS NULL THEN
        RETURN QUERY SELECT * FROM attendrix_impl.published WHERE (kind = of_kind) IS TRUE;
    ELSE
        RETURN QUERY
        SELECT * FROM attendrix_impl.published
        WHERE app_id = ANY (ids) AND (kind = of_kind) IS TRUE;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.published_rows IS
    'The published items of a kind that have these ids in the app, or with NULL all.';

CREATE OR REPLACE FUNCTION attendrix_impl.difference(
    was attendrix_impl.published, becomes attendrix_impl.published
) RETURNS attendrix_impl.difference
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF becomes.app_id IS NULL THEN
        becomes := was;
        becomes.is_gone := true;
    ELSIF becomes.is_faulty THEN
        becomes.starts_at := was.starts_at;
        becomes.ends_at := was.ends_at;
    END IF;
    becomes.item_id := was.item_id;
    RETURN ROW(was, becomes);
END $$;
COMMENT ON FUNCTION attendrix_impl.difference IS
    'What a published item becomes, given the app''s row for it or none.';

CREATE OR REPLACE FUNCTION attendrix_impl.differences(of_kind text, ids uuid[])
RETURNS SETOF attendrix_impl.difference
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_hashjoin = on AS $$
DECLARE
    named_zone text := btrim(current_setting('attendrix.default_time_zone', true));
    zone text := CASE WHEN attendrix_impl.is_time_zone(named_zone) THEN named_zone ELSE 'UTC' END;
BEGIN
    IF ids IS NULL AND of_kind = 'class' THEN
        ids := attendrix_impl.suspect_classes();
    END IF;
    RETURN QUERY
    WITH compared AS MATERIALIZED (
        SELECT was, becomes, was.app_id IS NULL AS has_come, becomes.app_id IS NULL AS has_gone
        FROM attendrix_impl.published_rows(of_kind, ids) AS was
        FULL JOIN attendrix_impl.cleaned(of_kind, ids) AS becomes ON becomes.app_id = was.app_id
        WHERE CASE WHEN becomes.app_id IS NULL THEN NOT was.is_gone
                   ELSE NOT attendrix_impl.is_same(was, becomes)
              END
    ), come AS MATERIALIZED (
        SELECT becomes FROM compared WHERE has_come
    ), gone AS MATERIALIZED (
        SELECT was FROM compared WHERE has_gone
        UNION ALL (
            -- Those whose going was published, unless they are back under their own id.
            SELECT item FROM attendrix_impl.published AS item
            WHERE item.is_gone
              AND coalesce(item.course_code, '') = ANY (ARRAY(
                  SELECT DISTINCT coalesce((becomes).course_code, '') FROM come))
              AND (item.kind = of_kind) IS TRUE
            EXCEPT
            SELECT was FROM compared WHERE (was).is_gone
        )
    ), pair AS (
        SELECT * FROM attendrix_impl.pair_up(
            ARRAY(SELECT attendrix_impl.mark(was, zone) FROM gone WHERE EXISTS (SELECT FROM come)),
            ARRAY(SELECT attendrix_impl.mark(becomes, zone) FROM come
                  WHERE EXISTS (SELECT FROM gone)))
    ), matched AS (
        SELECT was, becomes FROM compared WHERE NOT has_come AND NOT has_gone
        UNION ALL
        SELECT gone.was, come.becomes
        FROM gone
        FULL JOIN pair ON pair.gone_id = (gone.was).app_id
        FULL JOIN come ON (come.becomes).app_id = pair.come_id
        WHERE (come.becomes).app_id IS NOT NULL OR NOT (gone.was).is_gone
    )
    SELECT difference.* FROM matched, attendrix_impl.difference(was, becomes) AS difference;
END $$;
COMMENT ON FUNCTION attendrix_impl.differences IS
    'The items of a kind, among those with these ids or all, that the app has otherwise or under '
    'another id.';


-- Which differences are published, and when.
-- Which differences are published now, and which wait. Each transaction of the app's is judged by
-- itself, so a lone edit leaves while an accident waits.

CREATE TYPE attendrix_impl.verdict AS (
    was attendrix_impl.published,
    becomes attendrix_impl.published,
    -- What is published now: all of it, a part, or NULL.
    applied attendrix_impl.published,
    waits boolean,
    announce boolean,
    -- It has changed since it was last looked at.
    is_fresh boolean,
    -- It keeps all that waits waiting for another attendrix.bulk_delay.
    unsettles boolean
);
COMMENT ON TYPE attendrix_impl.verdict IS 'What is to become of a difference.';

CREATE OR REPLACE FUNCTION attendrix_impl.settles_at(unsettled_at timestamptz) RETURNS timestamptz
STABLE RETURN CASE
    WHEN attendrix_impl.setting('bulk_delay') >= '0' THEN
        unsettled_at + attendrix_impl.setting('bulk_delay')
END;
COMMENT ON FUNCTION attendrix_impl.settles_at IS
    'When what waits is published by itself; NULL if it waits for a person.';

CREATE OR REPLACE FUNCTION attendrix_impl.with_edit(
    was attendrix_impl.published, seen attendrix_impl.published, becomes attendrix_impl.published
) RETURNS attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier jsonb := to_jsonb(seen);
    result attendrix_impl.published := jsonb_populate_record(was, (
        SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(becomes))
        WHERE value <> earlier -> key OR key = 'app_id'
    ));
BEGIN
    -- One end of each would make a class that never was.
    IF (seen.starts_at, seen.ends_at) IS DISTINCT FROM (becomes.starts_at, becomes.ends_at) THEN
        result.starts_at := becomes.starts_at;
        result.ends_at := becomes.ends_at;
        result.is_faulty := becomes.is_faulty;
    END IF;
    RETURN result;
END $$;
COMMENT ON FUNCTION attendrix_impl.with_edit IS
    'A published item with only those columns changed that differ between two sights of it.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_alike(
    one attendrix_impl.published, other attendrix_impl.published
)
RETURNS boolean
STABLE RETURN attendrix_impl.verb(one, other) = 'edited' AND
    attendrix_impl.folded(concat((one).title, (one).description))
    = attendrix_impl.folded(concat((other).title, (other).description));
COMMENT ON FUNCTION attendrix_impl.is_alike IS
    'Whether two items read the same, up to letter case, spaces and their course''s name.';

CREATE OR REPLACE FUNCTION attendrix_impl.touched_ids(of_kind text) RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most constant integer := 2000;
    ids uuid[];
BEGIN
    IF (SELECT sum(cardinality(keys)) FROM attendrix_impl.touch WHERE source = of_kind) > most THEN
        RETURN NULL;
    END IF;
    ids := ARRAY(
        SELECT id FROM attendrix_impl.touches(ARRAY[of_kind])
        UNION
        -- Which row replaces which is worked out afresh for all that waits.
        SELECT app_id FROM attendrix_impl.waiting WHERE kind = of_kind);
    RETURN CASE WHEN cardinality(ids) <= most AND array_position(ids, NULL) IS NULL THEN ids END;
END $$;
COMMENT ON FUNCTION attendrix_impl.touched_ids IS
    'The ids of a kind that have a touch or are waiting; NULL if it is better to look at all.';

CREATE OR REPLACE FUNCTION attendrix_impl.touched_differences(kinds text[], everywhere boolean)
RETURNS TABLE (
    was attendrix_impl.published, becomes attendrix_impl.published, xact bigint, announce boolean
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    of_kind text;
    -- The last transaction that touched each id, and under '' that touched all.
    causes jsonb;
    cause jsonb;
    differing attendrix_impl.difference;
BEGIN
    FOREACH of_kind IN ARRAY kinds LOOP
        causes := NULL;
        FOR differing IN
            SELECT * FROM attendrix_impl.differences(
                of_kind, CASE WHEN NOT everywhere THEN attendrix_impl.touched_ids(of_kind) END)
        LOOP
            was := differing.was;
            becomes := differing.becomes;
            -- Only now, since a reload touches every row and may change none.
            IF causes IS NULL THEN
                SELECT coalesce(jsonb_object_agg(concat(id), last), '{}') INTO causes
                FROM (
                    SELECT id, max(touch.xact) AS xact, bool_or(touch.announce) AS announce
                    FROM attendrix_impl.touches(ARRAY[of_kind]) AS touch
                    GROUP BY id
                ) AS last;
            END IF;
            cause := coalesce(causes -> becomes.app_id::text, causes -> was.app_id::text);
            -- A TRUNCATE names no row, and also took those that were edited just before it.
            IF cause IS NULL OR becomes.is_gone AND causes -> '' -> 'xact' > cause -> 'xact' THEN
                cause := causes -> '';
            END IF;
            announce := cause ->> 'announce';
            xact := coalesce(
                -- A row under a new id is judged with the write that took the old one.
                CASE WHEN was.app_id <> becomes.app_id
                     THEN coalesce(causes -> was.app_id::text, causes -> '') ->> 'xact'
                END,
                cause ->> 'xact');
            RETURN NEXT;
        END LOOP;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.touched_differences IS
    'The differences that have a touch or are waiting, or all, each with the write that caused it.';

CREATE OR REPLACE FUNCTION attendrix_impl.verdicts(kinds text[], everywhere boolean, release boolean)
RETURNS SETOF attendrix_impl.verdict
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    threshold integer := current_setting('attendrix.bulk_threshold');
    is_due boolean := (
        SELECT attendrix_impl.settles_at(unsettled_at) <= clock_timestamp()
        FROM attendrix_impl.publishing
    ) IS TRUE;
BEGIN
    RETURN QUERY
    WITH traced AS MATERIALIZED (
        SELECT found.was, found.becomes, found.xact, found.announce,
               earlier.seen IS NOT NULL AS was_waiting,
               earlier.announce AS waited_to_announce,
               CASE WHEN earlier.seen IS NULL THEN found.was
                    ELSE jsonb_populate_record(NULL::attendrix_impl.published, earlier.seen)
               END AS seen
        FROM attendrix_impl.touched_differences(kinds, everywhere) AS found
        LEFT JOIN LATERAL (
            SELECT waiting.seen, waiting.announce FROM attendrix_impl.waiting
            WHERE waiting.app_id = ANY (ARRAY[(found.becomes).app_id, (found.was).app_id])
              AND (waiting.kind = (found.becomes).kind) IS TRUE
            ORDER BY waiting.app_id = (found.becomes).app_id DESC
            LIMIT 1
        ) AS earlier ON true
    ), weighed AS MATERIALIZED (
        SELECT *,
               attendrix_impl.is_same(was, becomes) AS is_renamed,
               NOT attendrix_impl.is_same(seen, becomes) AS is_fresh,
               CASE WHEN attendrix_impl.is_same(seen, becomes) THEN false
                    WHEN (seen).is_gone OR NOT attendrix_impl.is_upcoming(seen) THEN false
                    ELSE NOT attendrix_impl.is_alike(seen, becomes)
               END AS counts
        FROM traced
    ), accident AS MATERIALIZED (
        SELECT coalesce(array_agg(xact), '{}') AS xacts FROM (
            SELECT coalesce(xact, 0) AS xact FROM weighed
            WHERE counts
            GROUP BY xact
            HAVING CASE
                WHEN count(*) <= threshold THEN false
                WHEN count(*) FILTER (WHERE (becomes).is_gone) > threshold THEN true
                ELSE 4 * count(*) > (
                    SELECT count(*) FROM attendrix_impl.published AS item
                    WHERE attendrix_impl.is_upcoming(item) AND item.is_gone IS NOT TRUE)
            END
        ) AS bulk
    ), judged AS MATERIALIZED (
        SELECT weighed.*,
               is_fresh AND NOT is_renamed AND (
                   coalesce(xact, 0) = ANY (accident.xacts)
                   -- A row that comes back while its going waits is part of a load.
                   OR (was_waiting AND (seen).is_gone)
               ) AS unsettles
        FROM weighed, accident
    ), ruled AS MATERIALIZED (
        SELECT judged.*, CASE
            WHEN release OR is_renamed THEN becomes
            WHEN unsettles THEN NULL
            WHEN NOT was_waiting THEN becomes
            WHEN is_due AND NOT EXISTS (SELECT FROM judged WHERE judged.unsettles) THEN becomes
            WHEN NOT is_fresh THEN NULL
            WHEN (was).kind IS NULL OR (becomes).is_gone THEN becomes
            ELSE attendrix_impl.with_edit(was, seen, becomes)
        END AS applied
        FROM judged
    )
    SELECT was, becomes, applied, NOT attendrix_impl.is_same(applied, becomes),
           coalesce(CASE WHEN is_fresh THEN announce END, waited_to_announce, true),
           is_fresh, unsettles
    FROM ruled;
END $$;
COMMENT ON FUNCTION attendrix_impl.verdicts IS
    'A verdict on each difference of these kinds that has a touch or is waiting, or on all. With '
    'release, none waits.';

-- Acting on the verdicts. The caller has locked the row of attendrix_impl.publishing.

CREATE OR REPLACE FUNCTION attendrix_impl.has_twin(item attendrix_impl.published, changing uuid[])
RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.published AS twin
    WHERE twin.course_id = (item).course_id
      AND twin.starts_at = (item).starts_at
      AND twin.item_id <> ALL (changing)
      AND attendrix_impl.stance(twin) = attendrix_impl.stance(item)
);
COMMENT ON FUNCTION attendrix_impl.has_twin IS
    'Whether a class that stays is the same to a student, so that deleting this one is no news.';

CREATE OR REPLACE FUNCTION attendrix_impl.calendar_audience_of(items attendrix_impl.published[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'groups', jsonb_agg(jsonb_build_array(course_id, lab_group))
                FILTER (WHERE kind = 'class'),
            'course_codes', jsonb_agg(course_code) FILTER (WHERE kind = 'task'),
            'everyone', nullif(bool_or(kind = 'academic_event'), false))
        FROM unnest(items)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.calendar_audience_of IS
    'The message that syncs the calendars of these items'' students.';

CREATE OR REPLACE FUNCTION attendrix_impl.publish(
    kinds text[], release boolean DEFAULT false, may_announce boolean DEFAULT true
) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    next_change bigint := (SELECT change + 1 FROM attendrix_impl.publishing);
    result record;
BEGIN
    PERFORM attendrix_impl.lock_source(kind) FROM unnest(kinds) AS kind;

    -- One statement, so that the touches that it deletes are those of the rows that it sees.
    WITH taken AS (
        DELETE FROM attendrix_impl.touch WHERE source = ANY (kinds)
    ), verdict AS MATERIALIZED (
        SELECT * FROM attendrix_impl.verdicts(kinds, everywhere => release, release => release)
    ), step AS MATERIALIZED (
        SELECT was, applied, announce AND may_announce AS announce,
               CASE WHEN NOT attendrix_impl.is_same(was, applied)
                    THEN attendrix_impl.verb(was, applied)
               END AS verb,
               CASE WHEN (was).item_id IS NOT NULL THEN (was).item_id
                    -- Its id may have been another item's first.
                    WHEN row_number() OVER (PARTITION BY (applied).app_id) > 1 OR (
                        SELECT true FROM attendrix_impl.published WHERE item_id = (applied).app_id
                    ) THEN gen_random_uuid()
                    ELSE (applied).app_id
               END AS item_id
        FROM verdict
        WHERE (applied).kind IS NOT NULL
    ), stored AS (
        INSERT INTO attendrix_impl.published (
            item_id, kind, app_id, course_id, lab_group, course_code, batch_ids, course_name, title,
            task_type, description, venue, starts_at, ends_at, is_exam, is_extra, is_on, is_faulty,
            is_gone, revision, revised_at)
        SELECT step.item_id, kind, app_id, course_id, lab_group, course_code, batch_ids,
               course_name, title, task_type, description, venue, starts_at, ends_at, is_exam,
               is_extra, is_on, is_faulty, is_gone,
               coalesce((was).revision + (verb IS NOT NULL)::integer, 0),
               CASE WHEN verb IS NULL THEN (was).revised_at ELSE clock_timestamp() END
        FROM step, LATERAL (SELECT (applied).*) AS item
        ON CONFLICT (item_id) DO UPDATE
        SET app_id = excluded.app_id, course_id = excluded.course_id,
            lab_group = excluded.lab_group, course_code = excluded.course_code,
            batch_ids = excluded.batch_ids, course_name = excluded.course_name,
            title = excluded.title, task_type = excluded.task_type,
            description = excluded.description, venue = excluded.venue,
            starts_at = excluded.starts_at, ends_at = excluded.ends_at, is_exam = excluded.is_exam,
            is_extra = excluded.is_extra, is_on = excluded.is_on, is_faulty = excluded.is_faulty,
            is_gone = excluded.is_gone, revision = excluded.revision,
            revised_at = excluded.revised_at
    ), side AS MATERIALIZED (
        -- Both those who had it and those who get it.
        SELECT step.*, item FROM step, unnest(ARRAY[was, applied]) AS item
        WHERE verb IS NOT NULL
          AND item.kind IS NOT NULL
          AND (attendrix_impl.is_upcoming(was) OR attendrix_impl.is_upcoming(applied))
    ), revised AS (
        INSERT INTO attendrix_impl.revision (change, item_id, course, verb, before, is_announced)
        SELECT next_change, item_id, coalesce((item).course_id, (item).course_code), verb,
               attendrix_impl.stance(was),
               announce AND NOT (verb = 'removed' AND attendrix_impl.has_twin(
                   was, ARRAY(SELECT item_id FROM step WHERE verb IS NOT NULL)))
        FROM side
        WHERE (item).kind <> 'academic_event' AND verb <> 'edited' AND (announce OR verb <> 'added')
        ON CONFLICT DO NOTHING
        RETURNING 1
    ), to_wait AS MATERIALIZED (
        SELECT (becomes).app_id, (becomes).kind, to_jsonb(becomes) AS seen, announce,
               CASE WHEN (becomes).is_gone THEN 'vanished' ELSE 'changed' END AS state
        FROM verdict WHERE waits
        UNION ALL
        SELECT (was).app_id, (was).kind, to_jsonb(was) || '{"is_gone": true}', announce, 'replaced'
        FROM verdict WHERE waits AND (applied).kind IS NULL AND (was).app_id <> (becomes).app_id
    ), wait AS MATERIALIZED (
        SELECT app_id, kind, to_wait.seen, to_wait.announce, to_wait.state,
               held.state AS earlier_state,
               to_wait.seen - 'revised_at' = held.seen - 'revised_at'
                   AND to_wait.state = held.state AS is_unchanged
        FROM to_wait
        FULL JOIN (SELECT * FROM attendrix_impl.waiting WHERE kind = ANY (kinds)) AS held
            USING (app_id, kind)
    ), ended AS (
        DELETE FROM attendrix_impl.waiting USING wait
        WHERE waiting.app_id = ANY (ARRAY[wait.app_id]) AND (waiting.kind = wait.kind) IS TRUE
          AND wait.state IS NULL
    ), noted AS (
        INSERT INTO attendrix_impl.waiting (app_id, kind, seen, state, announce)
        SELECT app_id, kind, seen, state, announce FROM wait
        WHERE state IS NOT NULL AND is_unchanged IS NOT TRUE
        ON CONFLICT (app_id, kind) DO UPDATE
        SET seen = excluded.seen, state = excluded.state, announce = excluded.announce
    )
    SELECT (SELECT count(verb) FROM step) AS published,
           EXISTS (SELECT FROM revised) AS has_revisions,
           EXISTS (SELECT FROM verdict WHERE unsettles) OR EXISTS (
               SELECT FROM wait
               WHERE earlier_state = 'vanished' AND state IS DISTINCT FROM 'vanished'
           ) AS is_unsettled,
           attendrix_impl.calendar_audience_of(ARRAY(
               SELECT DISTINCT ON (
                   (item).kind, (item).course_id, (item).lab_group, (item).course_code) item
               FROM side)) AS audience
    INTO result;

    UPDATE attendrix_impl.publishing
    SET change = change + result.has_revisions::integer,
        unsettled_at = CASE
            WHEN (SELECT kind FROM attendrix_impl.waiting ORDER BY kind LIMIT 1) IS NULL THEN NULL
            WHEN result.is_unsettled THEN clock_timestamp()
            ELSE coalesce(unsettled_at, clock_timestamp())
        END;
    PERFORM attendrix_impl.resync(result.audience);
    PERFORM attendrix_impl.wake('notification_queue') WHERE result.has_revisions;
    RETURN result.published;
END $$;
COMMENT ON FUNCTION attendrix_impl.publish IS
    'Publishes the touched differences of these kinds that need not wait or, with release, all. '
    'Returns how many items changed.';

CREATE OR REPLACE FUNCTION attendrix_impl.resync(audience jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- setup() resyncs everyone when it makes the queue again, and after the first publication.
    IF attendrix_impl.queue_exists('gcal_sync_queue')
       AND (SELECT has_begun FROM attendrix_impl.publishing)
    THEN
        PERFORM attendrix_impl.queue_audience(audience);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.resync IS
    'Tells the calendar worker whose timetable has changed.';

CREATE OR REPLACE FUNCTION attendrix_impl.declare_changes(of_kind text, verbs jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    number bigint;
BEGIN
    UPDATE attendrix_impl.publishing SET change = change + 1 RETURNING change INTO number;
    INSERT INTO attendrix_impl.revision (change, item_id, course, verb, before, is_announced)
    SELECT number, item.item_id, coalesce(item.course_id, item.course_code), declared.verb,
           CASE declared.verb
               WHEN 'cancelled' THEN '{"is_on": true}'
               WHEN 'restored' THEN '{"is_on": false, "is_heard": true}'
               WHEN 'moved' THEN '{"is_vague": true}'
               -- As if it had been nobody's.
               WHEN 'added' THEN '{"course_id": ""}'
           END::jsonb,
           true
    FROM jsonb_each_text(verbs) AS declared (id, verb)
    JOIN attendrix_impl.published AS item
      ON item.app_id = ANY (ARRAY[declared.id::uuid]) AND item.kind = of_kind
    -- A task is new only once.
    WHERE of_kind = 'class' OR NOT EXISTS (
        SELECT FROM attendrix_impl.revision WHERE revision.item_id = item.item_id AND is_announced
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.declare_changes IS
    'Makes revisions of what a queue message says happened to published items, by their ids.';

-- Keeping up with the app: enrolments first, then the timetable. Every worker that is not paused
-- does this, and so does a tick that must see its caller's own writes.

CREATE OR REPLACE FUNCTION attendrix_impl.follow_courses() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Classes and tasks carry their course's code and name.
    WITH taken AS (
        DELETE FROM attendrix_impl.touch WHERE source = 'course' RETURNING xact, announce
    )
    INSERT INTO attendrix_impl.touch (source, xact, announce)
    SELECT DISTINCT kind, xact, announce FROM taken, unnest(ARRAY['class', 'task']) AS kind;

    PERFORM attendrix_impl.resync(
        jsonb_build_object('groups', jsonb_agg(jsonb_build_array(course_id, NULL))))
    FROM unnest(attendrix_impl.refresh_offerings()) AS course_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.follow_courses IS
    'Acts on the touches of courses and offerings.';

CREATE OR REPLACE FUNCTION attendrix_impl.refresh_readable(students uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.refresh_enrolments(students);
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    IF cardinality(students) = 1 THEN
        RAISE WARNING 'attendrix could not read the enrolment of %: %', students[1], SQLERRM;
    ELSE
        PERFORM attendrix_impl.refresh_readable(students[:cardinality(students) / 2]);
        PERFORM attendrix_impl.refresh_readable(students[cardinality(students) / 2 + 1:]);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_readable IS
    'refresh_enrolments() for all of these students but those for whom it fails.';

CREATE OR REPLACE FUNCTION attendrix_impl.follow_students() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    students uuid[] := attendrix_impl.take_touched_students('student');
    part uuid[];
BEGIN
    -- A part at a time, which bounds the memory.
    FOR place IN 1..cardinality(students) BY 2000 LOOP
        part := students[place:place + 1999];
        PERFORM attendrix_impl.refresh_readable(part);
        -- A new batch brings other academic events, also to a student who has no courses.
        PERFORM attendrix_impl.resync(jsonb_build_object('user_ids', part));
        PERFORM attendrix_impl.look_at('presence', ARRAY(
            SELECT user_id FROM attendrix_impl.missing_student WHERE user_id = ANY (part)));
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.follow_students IS 'Acts on the touches of students.';

CREATE OR REPLACE FUNCTION attendrix_impl.due_sources() RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state attendrix_impl.publishing := (SELECT publishing FROM attendrix_impl.publishing);
BEGIN
    RETURN CASE
        WHEN state.has_begun IS NOT TRUE THEN '{}'
        WHEN state.held_at IS NOT NULL THEN attendrix_impl.touched('{course,student}')
        WHEN state.unsettled_at IS NOT NULL
         AND attendrix_impl.settles_at(state.unsettled_at) <= clock_timestamp()
            THEN attendrix_impl.touched('{course,student}') || attendrix_impl.item_kinds()
        ELSE attendrix_impl.touched('{course,student}' || attendrix_impl.item_kinds())
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.due_sources IS
    'The sources that there is reason to look at now.';

CREATE OR REPLACE FUNCTION attendrix_impl.follow(sources text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kinds text[];
BEGIN
    PERFORM attendrix_impl.follow_courses() WHERE 'course' = ANY (sources);
    PERFORM attendrix_impl.follow_students() WHERE 'student' = ANY (sources);
    kinds := ARRAY(
        SELECT kind FROM unnest(attendrix_impl.due_sources()) AS kind
        WHERE kind = ANY (attendrix_impl.item_kinds()) AND kind = ANY (sources)
    );
    PERFORM attendrix_impl.publish(kinds) WHERE kinds <> '{}';
END $$;
COMMENT ON FUNCTION attendrix_impl.follow IS
    'Acts on what is due of these sources. The caller has locked attendrix_impl.publishing.';

CREATE OR REPLACE FUNCTION attendrix_impl.try_to_follow(sources text[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM attendrix_impl.publishing FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM attendrix_impl.follow(sources);
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.try_to_follow IS
    'follow() for a worker. False at once if someone else is publishing.';

CREATE OR REPLACE FUNCTION attendrix_impl.catch_up() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
BEGIN
    IF attendrix_impl.due_sources() = '{}'
       OR to_regclass('attendrix_app.students') IS NULL
       OR current_setting('transaction_read_only')::boolean
       -- An old snapshot may lack the touches of rows that the adapter shows.
       OR current_setting('transaction_isolation') <> 'read committed'
          AND pg_current_xact_id_if_assigned() IS NULL
    THEN
        RETURN;
    END IF;
    BEGIN
        PERFORM FROM attendrix_impl.publishing FOR UPDATE;
        PERFORM attendrix_impl.follow('{course,student}' || attendrix_impl.item_kinds());
    EXCEPTION WHEN OTHERS THEN
        -- The workers will publish it, and report what stops them.
        RAISE LOG 'attendrix goes by the timetable as last published: %', SQLERRM;
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.catch_up IS
    'Publishes what the workers have yet to, the caller''s own writes too.';

CREATE OR REPLACE FUNCTION attendrix_impl.undo() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE triggered_action_exception;
END $$;
COMMENT ON FUNCTION attendrix_impl.undo IS
    'Ends a block that catches triggered_action_exception, and with it its writes and locks. This '
    'is how a preview can publish.';

CREATE OR REPLACE FUNCTION attendrix_impl.begin_publishing() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix_impl.publishing DEFAULT VALUES ON CONFLICT DO NOTHING;
    PERFORM FROM attendrix_impl.publishing WHERE NOT has_begun FOR UPDATE;
    IF FOUND THEN
        PERFORM attendrix_impl.look_at('student');
        PERFORM attendrix_impl.follow('{course,student}');
        PERFORM attendrix_impl.publish(
            attendrix_impl.item_kinds(), release => true, may_announce => false);
        UPDATE attendrix_impl.publishing SET has_begun = true;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_publishing IS
    'Publishes in silence all that the app has, unless that has been done.';

-- For a timetable office: holding changes, seeing them, and letting them go.

CREATE OR REPLACE FUNCTION attendrix_impl.lock_publishing() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_attached();
    PERFORM FROM attendrix_impl.publishing FOR UPDATE;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_publishing IS
    'Waits until nobody else is publishing, and keeps it so.';

CREATE OR REPLACE FUNCTION attendrix.hold_changes() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.lock_publishing();
    UPDATE attendrix_impl.publishing SET held_at = coalesce(held_at, now());
END $$;
COMMENT ON FUNCTION attendrix.hold_changes IS
    'Publishes no change to a class, task or academic event until release_changes(). A restart '
    'keeps the hold.';

CREATE OR REPLACE FUNCTION attendrix.release_changes(announce boolean DEFAULT true) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require('announce', announce IS NOT NULL);
    PERFORM attendrix_impl.await_source();
    PERFORM attendrix_impl.lock_publishing();
    PERFORM attendrix_impl.follow(attendrix_impl.touched('{course,student}'));
    UPDATE attendrix_impl.publishing SET held_at = NULL;
    RETURN attendrix_impl.publish(
        attendrix_impl.item_kinds(), release => true, may_announce => announce);
END $$;
COMMENT ON FUNCTION attendrix.release_changes IS
    'Publishes all that waits, with pushes or without, and ends a hold. Returns how many items '
    'changed.';

CREATE OR REPLACE FUNCTION attendrix_impl.shown(item attendrix_impl.published) RETURNS jsonb
STABLE RETURN CASE WHEN NOT (item).is_gone THEN jsonb_strip_nulls(
    to_jsonb(item) - '{item_id,kind,app_id,is_gone,revision,revised_at}'::text[]
) END;
COMMENT ON FUNCTION attendrix_impl.shown IS 'An item as pending_changes shows it; NULL for none.';

CREATE OR REPLACE FUNCTION attendrix_impl.find_pending_changes()
RETURNS TABLE (
    kind text, id uuid, change text, before jsonb, after jsonb, students bigint,
    publishes_at timestamptz, announced boolean
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    state attendrix_impl.publishing := (SELECT publishing FROM attendrix_impl.publishing);
BEGIN
    PERFORM attendrix_impl.require_attached();
    RETURN QUERY
    WITH pending AS MATERIALIZED (
        SELECT verdict.*, jsonb_build_array(
                   attendrix_impl.audience_of(attendrix_impl.stance(was)),
                   attendrix_impl.audience_of(attendrix_impl.stance(becomes))) AS audiences
        FROM attendrix_impl.verdicts(
            attendrix_impl.item_kinds(), everywhere => true, release => false) AS verdict
        WHERE NOT attendrix_impl.is_same(was, becomes)
    ), reach AS (
        SELECT audiences, (
            SELECT count(DISTINCT student)
            FROM jsonb_array_elements(audiences) AS audience,
                 attendrix_impl.students_of(nullif(audience, 'null')) AS student
        ) AS students
        FROM (SELECT DISTINCT audiences FROM pending) AS distinct_audiences
    )
    SELECT (becomes).kind, (becomes).app_id, attendrix_impl.verb(was, becomes),
           attendrix_impl.shown(was), attendrix_impl.shown(becomes), reach.students,
           CASE
               WHEN state.held_at IS NOT NULL THEN NULL
               WHEN NOT waits THEN now()
               WHEN bool_or(unsettles) OVER () THEN attendrix_impl.settles_at(now())
               ELSE attendrix_impl.settles_at(state.unsettled_at)
           END,
           pending.announce
    FROM pending
    FULL JOIN reach USING (audiences)
    ORDER BY least((was).starts_at, (becomes).starts_at), (becomes).app_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.find_pending_changes IS 'The rows of attendrix.pending_changes.';

CREATE OR REPLACE VIEW attendrix.pending_changes AS
SELECT kind, id, change, before, after, students, publishes_at, announced
FROM attendrix_impl.find_pending_changes();
COMMENT ON VIEW attendrix.pending_changes IS
    'Each class, task or academic event that the app has otherwise than it is published, the '
    'caller''s own transaction included. It is added, removed, cancelled, restored, moved or '
    'edited. With no publishes_at it waits for release_changes().';


-- What a student has.
-- A student's part of the published timetable, as calendars, feeds and daily briefs show it.

CREATE TYPE attendrix_impl.item AS (
    item_id uuid,
    kind text,
    title text,
    location text,
    description text,
    starts_at timestamptz,
    ends_at timestamptz,
    all_day boolean,
    revision integer,
    revised_at timestamptz
);
COMMENT ON TYPE attendrix_impl.item IS
    'Something in a student''s timetable. An all-day item runs between midnights UTC.';

CREATE OR REPLACE FUNCTION attendrix_impl.deadline_end(due_at timestamptz, zone text) RETURNS timestamptz
STABLE RETURN greatest(
    due_at + interval '1 second',
    least(due_at + interval '15 minutes',
          attendrix_impl.local_instant(attendrix_impl.local_date(due_at, zone) + 1, zone))
);
COMMENT ON FUNCTION attendrix_impl.deadline_end IS
    'When a deadline''s event ends, since Google refuses one of no length. It stays on its day.';

CREATE OR REPLACE FUNCTION attendrix_impl.timetable(student uuid, since timestamptz)
RETURNS SETOF attendrix_impl.item
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    codes text[] := ARRAY(SELECT course_code FROM attendrix_impl.seat WHERE user_id = student);
    batch text;
    zone text;
BEGIN
    SELECT batch_id, time_zone INTO batch, zone FROM attendrix_app.students WHERE user_id = student;

    RETURN QUERY
    SELECT class.item_id, 'class', class.course_name, class.venue,
           concat_ws(E'\n', class.course_code, 'Group ' || class.lab_group,
                     CASE WHEN class.is_extra THEN 'Extra class' END),
           class.starts_at, class.ends_at, false, class.revision, class.revised_at
    FROM attendrix_impl.enrolment,
         LATERAL (
             SELECT * FROM attendrix_impl.published AS item
             WHERE attendrix_impl.attends(enrolment, item.course_id, item.lab_group, item.ends_at)
               AND attendrix_impl.is_served(item)
               AND item.starts_at > since - interval '7 days'
               AND item.ends_at > since
             OFFSET 0
         ) AS class
    WHERE enrolment.user_id = student AND enrolment.valid_to > since;

    RETURN QUERY
    SELECT task.item_id,
           CASE WHEN task.is_exam THEN 'exam' ELSE 'task' END,
           CASE WHEN task.is_exam THEN 'Exam: ' ELSE 'Due: ' END
               || coalesce(task.title, task.course_code),
           task.venue,
           concat_ws(E'\n', task.course_name, task.description),
           task.starts_at, event.ends_at, false, task.revision, task.revised_at
    FROM attendrix_impl.published AS task,
         coalesce(task.ends_at, attendrix_impl.deadline_end(task.starts_at, zone))
             AS event (ends_at)
    WHERE task.kind = 'task'
      AND task.course_code = ANY (codes)
      AND attendrix_impl.is_served(task)
      AND (task.batch_ids IS NULL OR batch = ANY (task.batch_ids))
      AND coalesce(task.ends_at, task.starts_at + interval '15 minutes') > since
      AND event.ends_at > since;

    RETURN QUERY
    SELECT event.item_id, 'academic_event', coalesce(event.title, 'Academic event'), NULL,
           event.description, event.starts_at, event.ends_at, true, event.revision, event.revised_at
    FROM attendrix_impl.published AS event
    WHERE event.kind = 'academic_event'
      AND event.ends_at > since
      AND attendrix_impl.is_served(event)
      AND batch = ANY (event.batch_ids);
END $$;
COMMENT ON FUNCTION attendrix_impl.timetable IS
    'A student''s classes, exams, deadlines and academic events that end after an instant.';

CREATE OR REPLACE FUNCTION attendrix_impl.published_item(of_kind text, id text)
RETURNS attendrix_impl.published
STABLE RETURN (
    SELECT item FROM attendrix_impl.published AS item
    WHERE item.app_id = attendrix_impl.as_uuid(id) AND item.kind = of_kind AND NOT item.is_gone
);
COMMENT ON FUNCTION attendrix_impl.published_item IS
    'The item that the app knows by this id; NULL if the text names none.';

-- Attendance figures, counted as the app counts them: over this semester's past, uncancelled
-- classes of a student's current courses, of which only the absences are stored.

CREATE OR REPLACE FUNCTION attendrix_impl.figures(attended bigint, held bigint, target integer) RETURNS jsonb
IMMUTABLE RETURN jsonb_build_object(
    'attended', attended, 'held', held, 'target', target,
    -- Rounded down, so that a student just under 80 never reads "80%".
    'percent', 100 * attended / nullif(held, 0),
    'below', 100 * attended < target * held,
    'can_skip', greatest(100 * attended / target - held, 0),
    -- A target of 100 cannot be regained.
    'must_attend', CASE WHEN 100 * attended >= target * held THEN 0
                        ELSE ceil((target * held - 100 * attended)::numeric / nullif(100 - target,
                            0)) END);
COMMENT ON FUNCTION attendrix_impl.figures IS
    'A percentage, and how many classes may be skipped or must be attended in a row.';

CREATE OR REPLACE FUNCTION attendrix_impl.target(preference integer, required smallint) RETURNS integer
IMMUTABLE RETURN CASE WHEN preference BETWEEN 1 AND 100 THEN preference ELSE coalesce(required,
    80) END;
COMMENT ON FUNCTION attendrix_impl.target IS
    'The attendance target in percent: the student''s own, else the course''s, else 80.';

CREATE OR REPLACE FUNCTION attendrix_impl.earlier_classes(course text) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- After an update from 0.1.0, the ticks run before setup() has made the view.
    IF to_regclass('attendrix_app.earlier_classes') IS NULL THEN
        RETURN;
    ELSIF course IS NULL THEN
        RETURN QUERY SELECT class_id FROM attendrix_app.earlier_classes;
    ELSE
        RETURN QUERY SELECT class_id FROM attendrix_app.earlier_classes
        WHERE course_id = course AND class_id IS NOT NULL;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.earlier_classes IS
    'The classes of semesters that are over, of one course or, for NULL, of all.';

CREATE OR REPLACE FUNCTION attendrix_impl.attendance(student uuid, at timestamptz)
RETURNS TABLE (course_id text, attended bigint, held bigint, target integer)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT e.course_id, n.held - n.missed, n.held, attendrix_impl.target(s.attendance_target,
        e.required)
    FROM attendrix_app.students s
    JOIN attendrix_impl.enrolment e ON e.user_id = s.user_id AND e.valid_to = 'infinity',
    LATERAL (
        SELECT count(*) AS held,
               count((SELECT true FROM attendrix_app.absences a WHERE (a.user_id,
                   a.class_id) = (student, c.class_id) LIMIT 1)) AS missed
        FROM attendrix_app.classes c
        WHERE attendrix_impl.in_group(e, c.course_id, c.lab_group) AND NOT c.is_cancelled
            AND c.starts_at < at AND c.ends_at <= at
            AND c.class_id NOT IN (SELECT * FROM attendrix_impl.earlier_classes(e.course_id))
    ) n
    WHERE s.user_id = student AND n.held > 0 AND NOT e.is_teacher;
END $$;
COMMENT ON FUNCTION attendrix_impl.attendance IS
    'A student''s attendance in each course that has had a class.';

CREATE OR REPLACE FUNCTION attendrix_impl.record_falls(at timestamptz)
RETURNS SETOF attendrix_impl.attendance_fall
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    WITH past AS MATERIALIZED (
        SELECT c.class_id, c.course_id, attendrix_impl.group_key(c.lab_group) AS lab_group
            FROM attendrix_app.classes c
        WHERE NOT c.is_cancelled AND c.starts_at < at AND c.ends_at <= at
          AND NOT EXISTS (
              SELECT FROM attendrix_impl.earlier_classes(NULL) AS earlier (class_id)
              WHERE earlier.class_id = c.class_id)
    ), held AS (
        SELECT course_id, lab_group, count(*) AS classes FROM past GROUP BY 1, 2
    ), missed AS (
        -- Nobody can be below a target without an absence.
        SELECT e.user_id, e.course_id, e.lab_group, e.further_groups, e.required,
               count(*) AS classes
        FROM (SELECT DISTINCT user_id, class_id FROM attendrix_app.absences) a JOIN past p
            USING (class_id)
        JOIN attendrix_impl.enrolment e ON e.user_id = a.user_id AND e.valid_to = 'infinity'
            AND attendrix_impl.in_group(e, p.course_id, p.lab_group) AND NOT e.is_teacher
        GROUP BY 1, 2, 3, 4, 5
    ), below AS (
        SELECT m.user_id, m.course_id
        FROM missed m JOIN attendrix_app.students s USING (user_id)
        JOIN held ON held.course_id = m.course_id
            AND attendrix_impl.has_group(m.lab_group, m.further_groups, false, held.lab_group)
        GROUP BY m.user_id, m.course_id, m.classes, m.required, s.attendance_target
        HAVING 100 * (sum(held.classes) - m.classes)
            < attendrix_impl.target(s.attendance_target, m.required) * sum(held.classes)
    ), difference AS (
        SELECT user_id, course_id, f.user_id IS NULL AS fell
        FROM below b FULL JOIN attendrix_impl.attendance_fall f USING (user_id, course_id)
        WHERE b.user_id IS NULL OR f.user_id IS NULL
    ), recovered AS (
        DELETE FROM attendrix_impl.attendance_fall f USING difference d
        WHERE (f.user_id, f.course_id) = (d.user_id, d.course_id) AND NOT d.fell
    )
    INSERT INTO attendrix_impl.attendance_fall SELECT user_id, course_id FROM difference WHERE fell
    ON CONFLICT DO NOTHING RETURNING *;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_falls IS
    'Notes who is below their target now. Returns those who were not before.';


-- Google Calendar and iCalendar feeds. src/calendar/store.rs is the worker's half.

-- Asking for syncs. A message says who may be out of date, never what to write.

CREATE OR REPLACE FUNCTION attendrix_impl.sync_request(student uuid, repair boolean DEFAULT false)
RETURNS jsonb
STABLE RETURN jsonb_strip_nulls(
    jsonb_build_object('v', 1, 'user_id', student, 'repair', nullif(repair, false))
);
COMMENT ON FUNCTION attendrix_impl.sync_request IS 'The message that asks for one student''s sync.';

CREATE OR REPLACE FUNCTION attendrix_impl.queue_students(user_ids uuid[], repair boolean DEFAULT false)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    requests jsonb[] := ARRAY(
        SELECT attendrix_impl.sync_request(user_id, repair) FROM attendrix_impl.connection
        WHERE user_id = ANY (user_ids) AND status = 'active'
    );
BEGIN
    PERFORM attendrix_impl.post('gcal_sync_queue', requests, clock_timestamp()),
            attendrix_impl.wake('gcal_sync_queue');
    RETURN cardinality(requests);
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_students IS
    'A message for each of these students who is connected. Returns how many.';

CREATE OR REPLACE FUNCTION attendrix.request_calendar_sync(user_id uuid, repair boolean DEFAULT false)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid := user_id;
BEGIN
    PERFORM attendrix_impl.require('user_id', student IS NOT NULL);
    IF NOT EXISTS (
        SELECT FROM attendrix_impl.connection AS link
        WHERE link.user_id = student AND link.status = 'active'
    ) THEN
        RETURN false;
    END IF;
    PERFORM attendrix_impl.enqueue('gcal_sync_queue', attendrix_impl.sync_request(student, repair));
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix.request_calendar_sync IS
    'Queues a student''s sync in the caller''s transaction; false if they are not connected. With '
    'repair, hand edits are undone too.';

-- Which kinds of event go into a student's calendar and feed.

CREATE OR REPLACE FUNCTION attendrix_impl.switch_owner(student uuid) RETURNS uuid
IMMUTABLE RETURN coalesce(student, '00000000-0000-0000-0000-000000000000');
COMMENT ON FUNCTION attendrix_impl.switch_owner IS
    'The user_id of a student''s calendar switches or, for NULL, of everyone''s.';

CREATE OR REPLACE FUNCTION attendrix.set_calendar_kind(kind text, enabled boolean, user_id uuid DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require('enabled', enabled IS NOT NULL);
    PERFORM attendrix_impl.require_student(user_id) WHERE user_id IS NOT NULL;
    kind := attendrix_impl.name_key(kind);
    IF (kind IN ('class', 'exam', 'task', 'academic_event')) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown kind of event "%s"', kind),
            HINT = 'The kinds are class, exam, task and academic_event.';
    END IF;
    INSERT INTO attendrix_impl.calendar_switch (user_id, kind, enabled)
    VALUES (attendrix_impl.switch_owner(user_id), kind, enabled)
    ON CONFLICT ON CONSTRAINT calendar_switch_pkey DO UPDATE SET enabled = excluded.enabled;
    PERFORM attendrix_impl.queue_audience(CASE
        WHEN user_id IS NULL THEN '{"everyone": true}'
        ELSE jsonb_build_object('user_ids', ARRAY[user_id])
    END);
END $$;
COMMENT ON FUNCTION attendrix.set_calendar_kind IS
    'Switches a kind of event on or off, for one student or for everyone. Either off wins.';

CREATE OR REPLACE FUNCTION attendrix_impl.calendar_items(student uuid, since timestamptz)
RETURNS SETOF attendrix_impl.item
STABLE BEGIN ATOMIC
    SELECT * FROM attendrix_impl.timetable(student, since) AS item
    WHERE item.kind <> ALL (ARRAY(
        SELECT switch.kind FROM attendrix_impl.calendar_switch AS switch
        WHERE switch.user_id IN (student, attendrix_impl.switch_owner(NULL)) AND NOT switch.enabled
    ));
END;
COMMENT ON FUNCTION attendrix_impl.calendar_items IS
    'The timetable without the kinds that are switched off: what Google and the feed both get.';

-- The ledger (calendar_event) is what Google is known to hold. Here is how it differs from the
-- timetable, and how it follows what we write and what Google lists.

CREATE OR REPLACE FUNCTION attendrix.gcal_event_id(user_id text, class_id text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'gcal_event_id_wrapper';
COMMENT ON FUNCTION attendrix.gcal_event_id(text, text) IS
    'The id of a student''s event for a class: "attendri" and 40 characters of base32hex of '
    'SHA-256 of user_id:class_id.';

CREATE OR REPLACE FUNCTION attendrix.gcal_event_id(user_id uuid, class_id uuid) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'gcal_event_id_of_uuids_wrapper';
COMMENT ON FUNCTION attendrix.gcal_event_id(uuid, uuid) IS 'The same for two uuids.';

CREATE TYPE attendrix_impl.change AS (
    item_id uuid,
    event_id text,
    id_state text,
    sequence integer,
    detours smallint,
    content_hash bigint,
    happens_at timestamptz,
    ends_at timestamptz,
    event attendrix_impl.item
);
COMMENT ON TYPE attendrix_impl.change IS
    'A difference between timetable and ledger. With no event, it is a deletion; with no event_id, '
    'an addition.';

CREATE OR REPLACE FUNCTION attendrix_impl.calendar_changes(student uuid) RETURNS SETOF attendrix_impl.change
STABLE BEGIN ATOMIC
    WITH wanted AS (
        SELECT item.item_id, item.starts_at, item.ends_at, item AS event,
               -- Ledgers store this hash, so another formula would rewrite every event at Google.
               hashtextextended(
                   concat(item.title, E'\x1f', item.location, E'\x1f', item.description, E'\x1f',
                          item.all_day),
                   timestamp_hash_extended(
                       item.starts_at AT TIME ZONE 'UTC',
                       timestamp_hash_extended(item.ends_at AT TIME ZONE 'UTC', 0))
               ) AS content_hash
        -- The past week too, for a class that was moved into it.
        FROM attendrix_impl.calendar_items(student, now() - interval '7 days') AS item
    ), held AS (
        SELECT * FROM attendrix_impl.calendar_event WHERE user_id = student
    )
    SELECT item_id,
           held.event_id,
           coalesce(held.id_state, 'free'),
           coalesce(held.sequence, 0),
           coalesce(CASE WHEN held.refusal IS NULL THEN held.detours END, 0::smallint),
           coalesce(wanted.content_hash, 0),
           least(wanted.starts_at, held.ends_at),
           coalesce(wanted.ends_at, held.ends_at),
           wanted.event
    FROM wanted
    FULL JOIN held USING (item_id)
    WHERE coalesce(wanted.content_hash, 0) IS DISTINCT FROM held.content_hash
      -- Past events stay as they are, but for recent ones of which we are unsure.
      AND (wanted.ends_at > now()
           OR held.ends_at > now()
           OR (held.content_hash IS NULL AND held.ends_at > now() - interval '7 days'));
END;
COMMENT ON FUNCTION attendrix_impl.calendar_changes IS
    'What must be written to make a student''s calendar equal to the timetable.';

CREATE OR REPLACE FUNCTION attendrix_impl.begin_writes(
    student uuid, batch_size integer, first_week_only boolean,
    OUT changes json, OUT rest_at timestamptz
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH soonest AS (
        -- One more than fits, to learn when the rest begins.
        SELECT * FROM attendrix_impl.calendar_changes(student)
        ORDER BY happens_at, item_id
        LIMIT batch_size + 1
    ), judged AS (
        SELECT item_id, id_state, sequence, detours, content_hash, happens_at, ends_at, event,
               coalesce(event_id, attendrix.gcal_event_id(student, item_id)) AS event_id,
               row_number() OVER () <= batch_size AND (
                   -- Quota goes to everyone's first week before anyone's second, unless there is
                   -- little to do.
                   NOT first_week_only
                   OR count(*) OVER () <= 10
                   OR happens_at < greatest(min(happens_at) OVER (), now()) + interval '7 days'
               ) AS in_batch
        FROM soonest
    ), marked_unsure AS (
        INSERT INTO attendrix_impl.calendar_event (user_id, item_id, ends_at, event_id)
        SELECT student, item_id, ends_at, event_id FROM judged WHERE in_batch
        ON CONFLICT (user_id, item_id) DO UPDATE SET content_hash = NULL, ends_at = excluded.ends_at
    )
    SELECT json_agg(judged) FILTER (WHERE in_batch), min(happens_at) FILTER (WHERE NOT in_batch)
    INTO changes, rest_at
    FROM judged;
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_writes IS
    'The soonest changes that fit a batch, marked as unsure in the ledger, and when the first of '
    'the rest happens.';

CREATE OR REPLACE FUNCTION attendrix_impl.record_writes(
    student uuid, entries jsonb, OUT unsure_at timestamptz
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH saved AS (
        UPDATE attendrix_impl.calendar_event AS held
        SET event_id = entry.event_id,
            id_state = entry.id_state,
            sequence = entry.sequence,
            detours = entry.detours,
            content_hash = entry.content_hash,
            etag = entry.etag,
            refusal = entry.refusal
        FROM jsonb_populate_recordset(NULL::attendrix_impl.calendar_event, entries) AS entry
        WHERE held.user_id = student AND held.item_id = entry.item_id
        RETURNING held.ends_at, held.content_hash
    )
    SELECT min(ends_at) INTO unsure_at FROM saved WHERE content_hash IS NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_writes IS
    'Saves what Google''s answers made of a batch. Returns when the first event ends that is still '
    'unsure.';

CREATE OR REPLACE FUNCTION attendrix_impl.record_listing(student uuid, listing jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH upcoming AS (
        SELECT * FROM attendrix_impl.calendar_event WHERE user_id = student AND ends_at > now()
    ), astray AS (
        SELECT upcoming.item_id, listed.id IS NOT NULL AS is_listed, listed.sequence
        FROM upcoming
        -- Ids that are not in the ledger are not ours, and match no row below.
        FULL JOIN jsonb_to_recordset(listing -> 'events')
            AS listed (id text, status text, etag text, sequence integer)
            ON listed.id = upcoming.event_id
        WHERE CASE
            -- Content that Google called invalid is never sent again; an event that it only kept
            -- turning down is.
            WHEN upcoming.refusal IS NOT NULL THEN upcoming.detours > 0
            WHEN upcoming.content_hash = 0 THEN listed.status <> 'cancelled'
            WHEN listed.id IS NULL THEN listing -> 'whole' = 'true'
            -- Our own writes are listed too, with the etag that we noted.
            ELSE listed.status = 'cancelled' OR listed.etag IS DISTINCT FROM upcoming.etag
        END
    )
    UPDATE attendrix_impl.calendar_event AS held
    SET content_hash = NULL,
        refusal = NULL,
        detours = 0,
        sequence = coalesce(astray.sequence, held.sequence),
        id_state = CASE WHEN astray.is_listed THEN 'taken' ELSE 'free' END
    FROM astray
    WHERE held.user_id = student AND held.item_id = astray.item_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_listing IS
    'Marks the events that were edited, deleted or restored by hand, to be written again.';

-- What the phone is told about a student's sync. A change clears connection.shown, and the worker
-- copies it to the app's row as the last step of a transaction, so that it holds that row only for
-- a moment and waits for nothing meanwhile.

CREATE OR REPLACE FUNCTION attendrix_impl.show_status(student uuid) RETURNS void
-- The stock function does not wait for its row. This covers the table, and a team's own function.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    link attendrix_impl.connection;
BEGIN
    SELECT * INTO STRICT link FROM attendrix_impl.connection WHERE user_id = student;
    PERFORM attendrix_impl.write_to_app(
        'show_google_status', student::text,
        student::text, link.google_email, link.calendar_id, link.status, link.last_error,
        to_json(link.last_synced_at) #>> '{}',
        (link.newly_connected AND link.status <> 'disconnected')::text);
    UPDATE attendrix_impl.connection
    SET shown = true, show_after = DEFAULT, newly_connected = false
    WHERE user_id = student;
EXCEPTION WHEN lock_not_available THEN
    UPDATE attendrix_impl.connection
    SET shown = false, show_after = clock_timestamp() + attendrix_impl.setting('poll_interval')
    WHERE user_id = student;
END $$;
COMMENT ON FUNCTION attendrix_impl.show_status IS
    'Copies a locked connection''s state to the row that the phone reads or, if the app holds that '
    'row, leaves it for the worker.';

CREATE OR REPLACE FUNCTION attendrix_impl.show_statuses() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + interval '100 milliseconds';
    student uuid;
BEGIN
    -- Each takes two subtransactions, and Postgres keeps 64 in memory.
    FOREACH student IN ARRAY ARRAY(
        SELECT user_id FROM attendrix_impl.connection
        WHERE NOT shown AND show_after <= now()
        ORDER BY show_after LIMIT 30 FOR UPDATE SKIP LOCKED
    ) LOOP
        BEGIN
            PERFORM attendrix_impl.show_status(student);
        EXCEPTION WHEN OTHERS THEN
            RAISE WARNING 'attendrix could not update the Google status of student %: %',
                student, SQLERRM;
            UPDATE attendrix_impl.connection
            SET show_after = now() + 60 * attendrix_impl.setting('poll_interval')
            WHERE user_id = student;
        END;
        EXIT WHEN clock_timestamp() > deadline;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.show_statuses IS
    'Shows a few statuses that are due. A row that the app''s table refuses holds up no other.';

CREATE OR REPLACE FUNCTION attendrix_impl.note_synced(student uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    refused bigint := (
        SELECT count(*) FROM attendrix_impl.calendar_event
        WHERE user_id = student AND refusal IS NOT NULL AND ends_at > now()
    );
BEGIN
    UPDATE attendrix_impl.connection
    SET last_synced_at = now(),
        last_error = CASE WHEN refused > 0 THEN format('Google refused %s of the events.', refused)
                     END,
        shown = false
    WHERE user_id = student;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_synced IS
    'Records that nothing is left to write for a student.';

CREATE OR REPLACE FUNCTION attendrix_impl.note_grant_lost(student uuid, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.connection
    SET status = 'error', refresh_token = NULL, last_error = reason, shown = false
    WHERE user_id = student;
    RAISE WARNING 'attendrix stopped syncing the calendar of student %: %', student, reason;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_grant_lost IS
    'Stops a student''s sync until they connect again.';

CREATE OR REPLACE FUNCTION attendrix_impl.note_sync_given_up(archived_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid := (
        SELECT attendrix_impl.as_uuid(body ->> 'user_id')
        FROM attendrix_impl.messages('gcal_sync_queue', ARRAY[archived_id], archived => true)
    );
BEGIN
    UPDATE attendrix_impl.connection
    SET last_error = 'The calendar could not be updated. It will be tried again.', shown = false
    WHERE user_id = student AND status = 'active';
END $$;
COMMENT ON FUNCTION attendrix_impl.note_sync_given_up IS
    'Tells the student, if there is one, whose message became a dead letter.';

-- Sealing students' secrets. No SQL function opens one.

CREATE OR REPLACE FUNCTION attendrix_impl.seal(owner uuid, secret text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'seal_wrapper';
COMMENT ON FUNCTION attendrix_impl.seal IS
    'Encrypts a student''s secret with the key in the secrets file.';

CREATE OR REPLACE FUNCTION attendrix_impl.reseal(owner uuid, sealed text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'reseal_wrapper';
COMMENT ON FUNCTION attendrix_impl.reseal IS
    'A sealed value under the current key; NULL if no key in the file opens it.';

CREATE OR REPLACE FUNCTION attendrix_impl.key_prefixes() RETURNS text[]
LANGUAGE c AS 'MODULE_PATHNAME', 'key_prefixes_wrapper';
COMMENT ON FUNCTION attendrix_impl.key_prefixes IS
    'How values sealed with each key in the file begin, the current key first.';

CREATE OR REPLACE FUNCTION attendrix.rotate_token_key(OUT rotated bigint, OUT unreadable bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    current_prefix text := (attendrix_impl.key_prefixes())[1];
BEGIN
    WITH tried AS (
        UPDATE attendrix_impl.connection
        SET refresh_token = coalesce(attendrix_impl.reseal(user_id, refresh_token), refresh_token)
        WHERE NOT starts_with(refresh_token, current_prefix)
        RETURNING starts_with(refresh_token, current_prefix) AS is_current
    )
    SELECT count(*) FILTER (WHERE is_current), count(*) FILTER (WHERE NOT is_current)
    INTO rotated, unreadable
    FROM tried;

    UPDATE attendrix_impl.farewell
    SET refresh_token = coalesce(attendrix_impl.reseal(user_id, refresh_token), refresh_token)
    WHERE refresh_token IS NOT NULL;

    UPDATE attendrix_impl.consent
    SET verifier = coalesce(attendrix_impl.reseal(user_id, verifier), verifier),
        code = coalesce(attendrix_impl.reseal(user_id, code), code)
    WHERE verifier IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix.rotate_token_key IS
    'Encrypts every stored token with TOKEN_ENCRYPTION_KEY, opening it with '
    'TOKEN_ENCRYPTION_KEY_OLD.';

-- A student's link to Google: making it and ending it.

CREATE OR REPLACE FUNCTION attendrix_impl.same_account(
    link attendrix_impl.connection, email text, subject text
) RETURNS boolean
IMMUTABLE RETURN coalesce(
    (link).google_subject = subject, lower((link).google_email) = lower(email)
);
COMMENT ON FUNCTION attendrix_impl.same_account IS
    'Compares Google accounts by id, or by address where an import left the id unknown.';

CREATE OR REPLACE FUNCTION attendrix_impl.bid_farewell(link attendrix_impl.connection, remove_calendar boolean)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF link.refresh_token IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO attendrix_impl.farewell (
        id, user_id, google_email, google_subject, refresh_token, remove_calendar, calendar_id)
    VALUES (link.grant_id, link.user_id, link.google_email, link.google_subject, link.refresh_token,
            remove_calendar, link.calendar_id);
    PERFORM attendrix_impl.enqueue('gcal_sync_queue', jsonb_build_object('errand', link.grant_id));
END $$;
COMMENT ON FUNCTION attendrix_impl.bid_farewell IS 'Hands a grant to the worker to be revoked.';

CREATE OR REPLACE FUNCTION attendrix_impl.connect(
    student uuid, email text, subject text, sealed_token text, calendar text DEFAULT NULL
) RETURNS void
-- One statement may import a college into tables that were last analysed as empty.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    earlier attendrix_impl.connection;
    is_same_account boolean;
    is_same_calendar boolean;
    synced_at timestamptz;
BEGIN
    SELECT * INTO earlier FROM attendrix_impl.connection WHERE user_id = student FOR UPDATE;
    is_same_account := attendrix_impl.same_account(earlier, email, subject) IS TRUE;
    IF is_same_account THEN
        -- Its old token is not revoked, which would end the new grant with it.
        subject := coalesce(subject, earlier.google_subject);
        calendar := coalesce(calendar, earlier.calendar_id);
    ELSIF earlier.user_id IS NOT NULL THEN
        PERFORM attendrix_impl.bid_farewell(earlier, remove_calendar => false);
    ELSIF calendar IS NULL THEN
        -- The account may have one from before attendrix.
        calendar := (
            SELECT nullif(btrim(calendar_id), '') FROM attendrix_app.google_integrations
            WHERE user_id = student AND lower(google_email) = lower(email)
        );
    END IF;

    is_same_calendar := is_same_account AND (calendar = earlier.calendar_id) IS TRUE;
    IF is_same_calendar THEN
        synced_at := earlier.last_synced_at;
    ELSE
        DELETE FROM attendrix_impl.calendar_event WHERE user_id = student;
    END IF;
    PERFORM attendrix_impl.adopt_event_ids(student) WHERE calendar IS NOT NULL;

    DELETE FROM attendrix_impl.connection WHERE user_id = student;
    INSERT INTO attendrix_impl.connection (
        user_id, status, google_email, google_subject, refresh_token, calendar_id, repair_wanted,
        last_synced_at, newly_connected)
    VALUES (student, 'active', email, subject, sealed_token, calendar, is_same_calendar,
            synced_at, true);
    PERFORM attendrix_impl.show_status(student);
    PERFORM attendrix.request_calendar_sync(student);
END $$;
COMMENT ON FUNCTION attendrix_impl.connect IS
    'Stores a grant and queues the first sync. The same account goes on with its calendar.';

CREATE OR REPLACE FUNCTION attendrix.import_google_connection(
    user_id uuid, google_email text, refresh_token text, calendar_id text DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_student(user_id),
            attendrix_impl.require('google_email', attendrix_impl.trimmed(google_email) <> ''),
            attendrix_impl.require('refresh_token', attendrix_impl.trimmed(refresh_token) <> '');
    IF 2048 < greatest(
        octet_length(google_email), octet_length(refresh_token), octet_length(calendar_id)
    ) THEN
        RAISE invalid_parameter_value USING MESSAGE =
            'google_email, refresh_token and calendar_id may each be at most 2048 bytes long';
    END IF;
    PERFORM attendrix_impl.connect(
        student => user_id,
        email => attendrix_impl.trimmed(google_email),
        subject => NULL,
        sealed_token => attendrix_impl.seal(user_id, attendrix_impl.trimmed(refresh_token)),
        calendar => nullif(attendrix_impl.trimmed(calendar_id), ''));
END $$;
COMMENT ON FUNCTION attendrix.import_google_connection IS
    'Adopts a grant made before attendrix, with its calendar and event ids, and queues a sync.';

CREATE OR REPLACE FUNCTION attendrix.disconnect_google(user_id uuid, remove_calendar boolean DEFAULT false)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid := user_id;
    earlier attendrix_impl.connection;
    removing boolean;
    kept_calendar text;
BEGIN
    PERFORM attendrix_impl.require('user_id', student IS NOT NULL);
    UPDATE attendrix_impl.consent AS attempt
    SET status = 'failed', error = 'disconnected', code = NULL, verifier = NULL
    WHERE attempt.user_id = student AND attempt.status IN ('begun', 'pending');

    SELECT * INTO earlier FROM attendrix_impl.connection AS link
    WHERE link.user_id = student FOR UPDATE;
    -- Without a token, the calendar cannot be removed, so its id is still worth keeping.
    removing := remove_calendar IS TRUE AND earlier.refresh_token IS NOT NULL;
    PERFORM attendrix_impl.bid_farewell(earlier, remove_calendar => removing);
    IF removing THEN
        DELETE FROM attendrix_impl.calendar_event AS held WHERE held.user_id = student;
    ELSE
        kept_calendar := earlier.calendar_id;
    END IF;
    UPDATE attendrix_impl.connection AS link
    SET status = 'disconnected',
        grant_id = DEFAULT,
        refresh_token = NULL,
        last_error = NULL,
        calendar_id = kept_calendar
    WHERE link.user_id = student;
    IF FOUND THEN
        PERFORM attendrix_impl.show_status(student);
    ELSE
        -- A row from before attendrix has no connection here.
        PERFORM attendrix_impl.write_to_app(
            'show_google_status', student::text,
            student::text, NULL, NULL, 'disconnected', NULL, NULL, 'false');
    END IF;
    RETURN (earlier.status <> 'disconnected') IS TRUE;
END $$;
COMMENT ON FUNCTION attendrix.disconnect_google IS
    'Stops a student''s sync. The worker removes the calendar if asked, revokes the grant and '
    'erases the token. False if not connected.';

-- What students change about their Google connection in the app's own table.

CREATE OR REPLACE FUNCTION attendrix_impl.follow_wishes() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.queue_students(attendrix_impl.take_touched_students('wishes'));
END $$;
COMMENT ON FUNCTION attendrix_impl.follow_wishes IS
    'Syncs the students who have changed their colour or their sync switch.';

CREATE OR REPLACE FUNCTION attendrix_impl.follow_deleted_integrations(students uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix.disconnect_google(student)
    FROM unnest(students) AS student
    WHERE NOT EXISTS (SELECT FROM attendrix_app.google_integrations WHERE user_id = student);
END $$;
COMMENT ON FUNCTION attendrix_impl.follow_deleted_integrations IS
    'Disconnects those of these students whose row in the app has not come back.';

CREATE OR REPLACE FUNCTION attendrix_impl.restore_integrations(students uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.connection AS link
    SET newly_connected = true, shown = false
    WHERE link.user_id = ANY (students)
      AND link.status <> 'disconnected'
      AND NOT EXISTS (
          SELECT FROM attendrix_app.google_integrations WHERE user_id = link.user_id);
    PERFORM attendrix_impl.queue_students(students);
END $$;
COMMENT ON FUNCTION attendrix_impl.restore_integrations IS
    'Gives students who have come back the row that went with them, and syncs them.';

-- Connecting through Google's consent page. An attempt is begun, is pending once Google has called
-- back, and is connected or failed when the worker has traded its code (errands.sql).

CREATE OR REPLACE FUNCTION attendrix_impl.consent_request(
    owner uuid, state text, OUT url text, OUT verifier text, OUT redirect_uri text
) RETURNS SETOF record
LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'consent_request_wrapper';
COMMENT ON FUNCTION attendrix_impl.consent_request IS
    'The address of Google''s consent page, with a new PKCE verifier, sealed.';

CREATE OR REPLACE FUNCTION attendrix.begin_google_connect(user_id uuid, landing_url text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid := user_id;
    state text := attendrix_impl.new_secret();
    request record;
BEGIN
    PERFORM attendrix_impl.require_student(student),
            attendrix_impl.require('landing_url', landing_url <> '');
    IF octet_length(landing_url) > 2048 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'landing_url may be at most 2048 bytes long';
    END IF;
    IF 20 <= (
        SELECT count(*) FROM attendrix_impl.consent AS attempt
        WHERE attempt.user_id = student AND attempt.status = 'begun' AND attempt.expires_at > now()
    ) THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'this student has 20 unfinished attempts to connect',
            HINT = 'Each ends after 10 minutes.';
    END IF;
    SELECT * INTO request FROM attendrix_impl.consent_request(student, state);
    INSERT INTO attendrix_impl.consent (state_hash, user_id, landing_url, redirect_uri, verifier)
    VALUES (attendrix_impl.hashed(state), student, landing_url, request.redirect_uri,
            request.verifier);
    RETURN request.url;
END $$;
COMMENT ON FUNCTION attendrix.begin_google_connect IS
    'The address of Google''s consent page for a student. Its state works once, for 10 minutes.';

CREATE OR REPLACE FUNCTION attendrix.complete_google_connect(state text, code text, error text DEFAULT NULL)
RETURNS SETOF attendrix.google_connect_result
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given_code text := code;
    attempt attendrix_impl.consent;
    fault text;
BEGIN
    SELECT * INTO attempt FROM attendrix_impl.consent
    WHERE state_hash = attendrix_impl.hashed(state) FOR UPDATE;
    IF attempt.status IS DISTINCT FROM 'begun' THEN
        RETURN QUERY SELECT 'failed', 'invalid_state', attempt.landing_url;
        RETURN;
    END IF;
    fault := CASE
        WHEN attempt.expires_at <= now() THEN 'expired_state'
        -- The error comes from a browser and goes back to one, so only a plain code is kept.
        WHEN error IS NOT NULL
            THEN coalesce(substring(error FROM '^[a-z_]{1,40}$'), 'access_denied')
        WHEN (octet_length(given_code) BETWEEN 1 AND 2048) IS NOT TRUE THEN 'invalid_code'
    END;
    IF fault IS NOT NULL THEN
        UPDATE attendrix_impl.consent
        SET status = 'failed', error = fault, verifier = NULL
        WHERE id = attempt.id;
        RETURN QUERY SELECT 'failed', fault, attempt.landing_url;
        RETURN;
    END IF;
    UPDATE attendrix_impl.consent
    SET status = 'pending',
        code = attendrix_impl.seal(attempt.user_id, given_code),
        expires_at = now() + interval '1 minute'
    WHERE id = attempt.id;
    PERFORM attendrix_impl.enqueue('gcal_sync_queue', jsonb_build_object('errand', attempt.id));
    RETURN QUERY SELECT 'pending', NULL, attempt.landing_url;
END $$;
COMMENT ON FUNCTION attendrix.complete_google_connect IS
    'Takes Google''s callback, spends its state, and hands the code to the worker.';

CREATE OR REPLACE FUNCTION attendrix_impl.end_consent(attempt_id uuid, fault text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.consent
    SET status = CASE WHEN fault IS NULL THEN 'connected' ELSE 'failed' END,
        error = fault,
        code = NULL,
        verifier = NULL
    WHERE id = attempt_id AND status = 'pending';
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix_impl.end_consent IS
    'Ends a pending attempt, as connected if there is no fault. False if it is pending no longer.';

CREATE OR REPLACE FUNCTION attendrix.google_connect_status(
    state text, OUT status text, OUT error text, OUT landing_url text
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attempt attendrix_impl.consent;
BEGIN
    SELECT * INTO attempt FROM attendrix_impl.consent
    WHERE state_hash = attendrix_impl.hashed(state);
    error := CASE
        WHEN NOT FOUND THEN 'invalid_state'
        WHEN attempt.status = 'begun' AND attempt.expires_at <= now() THEN 'expired_state'
        WHEN attempt.status = 'pending' AND attempt.expires_at <= now() THEN 'google_unavailable'
        ELSE attempt.error
    END;
    status := CASE
        WHEN error IS NOT NULL THEN 'failed'
        WHEN attempt.status = 'connected' THEN 'connected'
        ELSE 'pending'
    END;
    landing_url := attempt.landing_url;
END $$;
COMMENT ON FUNCTION attendrix.google_connect_status IS
    'How an attempt to connect stands: pending, connected, or failed with a short code.';

-- The worker's errands at Google: an exchange trades a code for a grant, and a farewell revokes
-- one. An errand's message holds the id of its consent or its farewell.

CREATE OR REPLACE FUNCTION attendrix_impl.plan_exchange(errand uuid) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attempt attendrix_impl.consent;
BEGIN
    SELECT * INTO attempt FROM attendrix_impl.consent WHERE id = errand AND status = 'pending';
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF attempt.expires_at <= now() THEN
        PERFORM attendrix_impl.end_consent(errand, fault => 'google_unavailable');
        RETURN NULL;
    END IF;
    RETURN json_build_object(
        'do', 'exchange',
        'id', attempt.id,
        'user_id', attempt.user_id,
        'code', attempt.code,
        'verifier', attempt.verifier,
        'redirect_uri', attempt.redirect_uri);
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_exchange IS
    'What the worker needs to trade a code; NULL if there is none, or it is too late.';

CREATE OR REPLACE FUNCTION attendrix_impl.plan_farewell(errand uuid, key_prefixes text[]) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parting attendrix_impl.farewell;
BEGIN
    SELECT * INTO parting FROM attendrix_impl.farewell WHERE id = errand;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    -- A token that the worker has no key for stays until the key is back, or the sweep erases it.
    UPDATE attendrix_impl.farewell
    SET refresh_token = NULL
    WHERE id = errand AND refresh_token ^@ ANY (key_prefixes);
    RETURN json_build_object(
        'do', 'farewell',
        'id', parting.id,
        'user_id', parting.user_id,
        'refresh_token', parting.refresh_token,
        'give_up_at', parting.give_up_at,
        'calendar_id', CASE WHEN parting.remove_calendar THEN parting.calendar_id END,
        -- Revoking ends the account's whole grant, also one that has been given again since.
        'revoke', NOT EXISTS (
            SELECT FROM attendrix_impl.connection AS link
            WHERE link.status = 'active'
              AND attendrix_impl.same_account(link, parting.google_email, parting.google_subject)
        ),
        'wait', CASE
            WHEN EXISTS (
                SELECT FROM attendrix.gcal_user_sync_leases
                WHERE user_id = parting.user_id AND expires_at > now()
            ) THEN 'a sync is still running'
            WHEN EXISTS (
                SELECT FROM attendrix_impl.consent
                WHERE user_id = parting.user_id
                  AND status IN ('begun', 'pending')
                  AND expires_at > now()
            ) THEN 'the student is connecting again'
        END);
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_farewell IS
    'What the worker needs to revoke a grant, whose token is erased here; NULL if there is none.';

CREATE OR REPLACE FUNCTION attendrix_impl.claim_errands(
    room integer, busy bigint[], suspects_only boolean, key_prefixes text[]
) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due bigint[] := attendrix_impl.due_errands(room, busy, suspects_only);
    message attendrix_impl.message;
    errand uuid;
    plan json;
    claimed json[] := '{}';
BEGIN
    FOR message IN
        SELECT * FROM attendrix_impl.claim_messages('gcal_sync_queue', due, suspects_only)
    LOOP
        errand := attendrix_impl.as_uuid(message.body ->> 'errand');
        plan := coalesce(attendrix_impl.plan_exchange(errand),
                         attendrix_impl.plan_farewell(errand, key_prefixes));
        IF plan IS NULL THEN
            PERFORM attendrix_impl.delete_messages('gcal_sync_queue', ARRAY[message.msg_id]);
        END IF;
        claimed := claimed || json_build_object(
            'ticket', attendrix_impl.ticket(message.msg_id, message.headers), 'errand', plan);
    END LOOP;
    RETURN to_json(claimed);
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_errands IS
    'Claims errands, which never wait behind syncs. One with nothing left to do is deleted, and '
    'comes back as null.';

CREATE OR REPLACE FUNCTION attendrix_impl.end_errand(msg_id bigint, claim uuid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (attendrix_impl.claimed_message('gcal_sync_queue', msg_id, claim)).msg_id IS NULL THEN
        RETURN false;
    END IF;
    PERFORM attendrix_impl.delete_messages('gcal_sync_queue', ARRAY[msg_id]);
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.end_errand IS
    'Deletes an errand''s message. False if the claim was lost: its outcome does not count.';

CREATE OR REPLACE FUNCTION attendrix_impl.accept_grant(
    attempt_id uuid, student uuid, email text, subject text, sealed_token text
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unwanted attendrix_impl.connection;
BEGIN
    IF attendrix_impl.end_consent(attempt_id, fault => NULL) THEN
        PERFORM attendrix_impl.connect(student, email, subject, sealed_token);
        RETURN;
    END IF;
    -- The student disconnected or was deleted during the exchange.
    unwanted.grant_id := attempt_id;
    unwanted.user_id := student;
    unwanted.google_email := email;
    unwanted.google_subject := subject;
    unwanted.refresh_token := sealed_token;
    PERFORM attendrix_impl.bid_farewell(unwanted, remove_calendar => false);
END $$;
COMMENT ON FUNCTION attendrix_impl.accept_grant IS
    'Connects the student whose exchange brought a grant, or revokes it if it came too late.';

CREATE OR REPLACE FUNCTION attendrix_impl.end_farewell(errand uuid) RETURNS void
BEGIN ATOMIC
    DELETE FROM attendrix_impl.farewell WHERE id = errand;
END;
COMMENT ON FUNCTION attendrix_impl.end_farewell IS 'Forgets a grant that needs no more revoking.';

-- Reading the calendar queue. A message about many students is split into one for each, and those
-- are claimed.

CREATE OR REPLACE FUNCTION attendrix_impl.calendar_outlook(most_audiences integer) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    looked_at timestamptz := clock_timestamp();
    held_until timestamptz := (SELECT at FROM attendrix_impl.cutover WHERE at > now());
    to_split record :=
        attendrix_impl.messages_to_split('gcal_sync_queue', looked_at, most_audiences);
    due record := attendrix_impl.calendar_work_due(looked_at);
BEGIN
    RETURN json_build_object(
        'audiences', to_split.envelopes,
        'errands_due', due.errands,
        'syncs_due', due.anything AND held_until IS NULL,
        'statuses_due', EXISTS (
            SELECT FROM attendrix_impl.connection WHERE NOT shown AND show_after <= now()),
        'next_at', least(held_until, attendrix_impl.next_visible('gcal_sync_queue', looked_at)));
END $$;
COMMENT ON FUNCTION attendrix_impl.calendar_outlook IS
    'The messages to split, and what else is due. No calendar is written before the cut-over.';

CREATE TYPE attendrix_impl.calendar_audience AS (
    msg_id bigint,
    user_ids uuid[],
    groups jsonb,
    course_codes text[],
    everyone boolean
);
COMMENT ON TYPE attendrix_impl.calendar_audience IS
    'A message about all students who match any field. A group is a course_id and a lab_group.';

CREATE OR REPLACE FUNCTION attendrix_impl.students_in_audiences(audiences attendrix_impl.calendar_audience[])
RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    codes text[] := ARRAY(SELECT DISTINCT unnest(course_codes) FROM unnest(audiences));
BEGIN
    RETURN ARRAY(
        WITH named_group AS (
            SELECT DISTINCT named.course_id, named.lab_group
            FROM unnest(audiences) AS audience,
                 jsonb_to_recordset(audience.groups) AS named (course_id text, lab_group text)
        )
        SELECT unnest(user_ids) FROM unnest(audiences)
        UNION
        SELECT enrolment.user_id
        FROM named_group
        JOIN attendrix_impl.enrolment
            ON attendrix_impl.in_group(enrolment, named_group.course_id, named_group.lab_group)
        WHERE enrolment.valid_to = 'infinity'
        UNION
        SELECT user_id FROM attendrix_impl.seat WHERE codes <> '{}' AND course_code = ANY (codes)
        UNION
        SELECT user_id FROM attendrix_impl.connection
        WHERE EXISTS (SELECT FROM unnest(audiences) WHERE everyone)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.students_in_audiences IS 'Each student of any of them, once.';

CREATE OR REPLACE FUNCTION attendrix_impl.split_calendar_messages(messages jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    audiences attendrix_impl.calendar_audience[] := ARRAY(
        SELECT jsonb_populate_recordset(NULL::attendrix_impl.calendar_audience, messages)
    );
    taken bigint[] := ARRAY(
        SELECT msg_id FROM attendrix_impl.take_messages(
            'gcal_sync_queue', ARRAY(SELECT msg_id FROM unnest(audiences)))
    );
    students uuid[] := attendrix_impl.students_in_audiences(ARRAY(
        SELECT audience FROM unnest(audiences) AS audience WHERE audience.msg_id = ANY (taken)
    ));
BEGIN
    -- A student whose message still waits untouched needs no second one, so an outage cannot pile
    -- them up.
    PERFORM attendrix_impl.queue_students(ARRAY(
        SELECT student FROM unnest(students) AS student
        WHERE NOT EXISTS (
            SELECT FROM attendrix_impl.messages_of_student(student) AS waiting
            WHERE waiting.read_ct = 0
              AND waiting.vt <= now()
              AND waiting.body - 'repair' = attendrix_impl.sync_request(student)
        )
    ));
END $$;
COMMENT ON FUNCTION attendrix_impl.split_calendar_messages IS
    'Deletes messages about many students, and sends one for each.';

CREATE OR REPLACE FUNCTION attendrix_impl.claim_syncs(room integer, busy uuid[], suspects_only boolean)
RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due bigint[] := attendrix_impl.soonest_student_messages(room, busy, suspects_only);
BEGIN
    RETURN to_json(ARRAY(
        SELECT attendrix_impl.envelope(msg_id, body::text, headers)
        FROM attendrix_impl.claim_messages('gcal_sync_queue', due, suspects_only)
    ));
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_syncs IS
    'Claims one message each for students who are not being synced.';

-- A student's message stays on the queue until their sync is done. Its field "next" is its place in
-- line: when the first event happens that is still to be written.

CREATE OR REPLACE FUNCTION attendrix_impl.with_next(body jsonb, next_at timestamptz) RETURNS jsonb
STABLE RETURN body || jsonb_strip_nulls(jsonb_build_object(
    'next', to_char(next_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
));
COMMENT ON FUNCTION attendrix_impl.with_next IS
    'A student''s message with this place in line, as text that sorts in time order. NULL leaves '
    'it as it is.';

CREATE OR REPLACE FUNCTION attendrix_impl.absorb_syncs(student uuid, kept_id bigint, OUT repair boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    absorbed bigint[];
BEGIN
    SELECT array_agg(msg_id), bool_or(body -> 'repair' = 'true') IS TRUE
    INTO absorbed, repair
    FROM attendrix_impl.messages_of_student(student)
    WHERE msg_id <> kept_id
      AND enqueued_at <= now()
      -- One that was sent for later keeps its time.
      AND (vt <= now() OR read_ct > 0)
      AND body - ARRAY['repair', 'next'] = attendrix_impl.sync_request(student);
    PERFORM attendrix_impl.delete_messages('gcal_sync_queue', absorbed);
END $$;
COMMENT ON FUNCTION attendrix_impl.absorb_syncs IS
    'Deletes a student''s other waiting messages, since a pass that starts now sees all that they '
    'announce. True if one asked for a repair.';

CREATE OR REPLACE FUNCTION attendrix_impl.finish_sync(msg_id bigint, claim uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.delete_messages('gcal_sync_queue', ARRAY[msg_id]),
            attendrix_impl.drop_holds(claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.finish_sync IS
    'Deletes a student''s message, and releases their lease.';

CREATE OR REPLACE FUNCTION attendrix_impl.put_back_sync(
    message attendrix_impl.message, claim uuid, resume_at timestamptz
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    message.vt := greatest(resume_at, now());
    message.headers := message.headers - ARRAY['attendrix_claim', 'attendrix_suspect'];
    PERFORM attendrix_impl.rewrite_message('gcal_sync_queue', message),
            attendrix_impl.drop_holds(claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.put_back_sync IS
    'Leaves a student''s message for another pass, and releases their lease.';

CREATE OR REPLACE FUNCTION attendrix_impl.move_sync_to_back(msg_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message :=
        attendrix_impl.claimed_message('gcal_sync_queue', msg_id, claim => NULL);
BEGIN
    IF message.body ->> 'user_id' IS NOT NULL THEN
        message.body := attendrix_impl.with_next(message.body, now() + interval '10 years');
        PERFORM attendrix_impl.rewrite_message('gcal_sync_queue', message);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.move_sync_to_back IS
    'Puts a message behind all others, if it is a student''s and is still on the queue.';

-- A student's sync is a series of passes. Each takes the lease, makes one step at Google, saves
-- what came of it (pass_results.sql), and puts the student's message back if more is left.

CREATE OR REPLACE FUNCTION attendrix_impl.calendar_wishes(student uuid)
RETURNS TABLE (is_enabled boolean, time_zone text, colour text)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT coalesce(integration.is_sync_enabled, true),
           person.time_zone::text,
           -- An RGB value, or one of Google's 24 numbered colours.
           substring(lower(integration.colour) FROM '^\s*0?(#[0-9a-f]{6}|[1-9]|1[0-9]|2[0-4])\s*$')
    FROM attendrix_app.students AS person
    LEFT JOIN attendrix_app.google_integrations AS integration USING (user_id)
    WHERE person.user_id = student;
END $$;
COMMENT ON FUNCTION attendrix_impl.calendar_wishes IS
    'What a student has chosen in the app; no row if the app does not know them.';

CREATE OR REPLACE FUNCTION attendrix_impl.step_before_writes(
    link attendrix_impl.connection, time_zone text, colour text
) RETURNS json
STABLE RETURN CASE
    WHEN (link).calendar_id IS NULL OR (link).calendar_in_doubt THEN json_build_object(
        'do', 'create', 'instead_of', (link).calendar_id, 'time_zone', time_zone)
    WHEN (link).repair_wanted THEN json_build_object(
        'do', 'list', 'calendar_id', (link).calendar_id, 'sync_token', (link).sync_token)
    WHEN colour <> coalesce((link).colour, '') THEN json_build_object(
        'do', 'colour', 'calendar_id', (link).calendar_id, 'colour', colour)
END;
COMMENT ON FUNCTION attendrix_impl.step_before_writes IS
    'What a calendar needs before events are written to it, or NULL.';

CREATE OR REPLACE FUNCTION attendrix_impl.note_repair_wanted(student uuid, msg_id bigint, claim uuid)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message :=
        attendrix_impl.claimed_message('gcal_sync_queue', msg_id, claim);
BEGIN
    UPDATE attendrix_impl.connection SET repair_wanted = true WHERE user_id = student;
    message.body := message.body - 'repair';
    PERFORM attendrix_impl.rewrite_message('gcal_sync_queue', message);
END $$;
COMMENT ON FUNCTION attendrix_impl.note_repair_wanted IS
    'Moves the wish for a repair from the message to the connection, so that it is met only once.';

CREATE OR REPLACE FUNCTION attendrix_impl.plan_pass(
    msg_id bigint, claim uuid, student uuid, repair boolean, first_week_only boolean,
    batch_size integer
) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lease_seconds integer := ceil(extract(epoch FROM attendrix_impl.setting('lease_ttl')));
    link attendrix_impl.connection;
    wishes record;
    step json;
    changes json;
    rest_at timestamptz;
BEGIN
    IF NOT attendrix.acquire_gcal_user_sync_lease(
        student, attendrix_impl.holder(claim), lease_seconds
    ) THEN
        RETURN json_build_object('plan', 'lease_held');
    END IF;
    IF attendrix_impl.absorb_syncs(student, kept_id => msg_id) THEN
        repair := true;
    END IF;
    PERFORM attendrix_impl.note_repair_wanted(student, msg_id, claim) WHERE repair;

    SELECT * INTO link FROM attendrix_impl.connection WHERE user_id = student AND status = 'active';
    SELECT * INTO wishes FROM attendrix_impl.calendar_wishes(student);
    IF link.user_id IS NULL OR wishes.is_enabled IS NOT TRUE THEN
        PERFORM attendrix_impl.finish_sync(msg_id, claim);
        RETURN json_build_object('plan', 'nothing');
    ELSIF link.paused_until > clock_timestamp() THEN
        PERFORM attendrix_impl.put_back_sync(
            attendrix_impl.claimed_message('gcal_sync_queue', msg_id, claim), claim,
            resume_at => link.paused_until);
        RETURN json_build_object('plan', 'nothing');
    END IF;

    step := attendrix_impl.step_before_writes(link, wishes.time_zone, wishes.colour);
    IF step IS NULL THEN
        SELECT batch.changes, batch.rest_at INTO changes, rest_at
        FROM attendrix_impl.begin_writes(student, batch_size, first_week_only) AS batch;
        IF changes IS NULL THEN
            PERFORM attendrix_impl.finish_sync(msg_id, claim), attendrix_impl.note_synced(student);
            RETURN json_build_object('plan', 'nothing');
        END IF;
        step := json_build_object(
            'do', 'write', 'calendar_id', link.calendar_id, 'changes', changes);
    END IF;
    RETURN json_build_object(
        'plan', 'pass',
        'user_id', student,
        'grant_id', link.grant_id,
        'refresh_token', link.refresh_token,
        'step', step,
        'rest_at', rest_at);
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_pass IS
    'Takes a student''s lease and chooses the next step at Google, or finds that none is needed.';

-- Saving what came of a pass.

CREATE TYPE attendrix_impl.pass_outcome AS (
    -- What the step brought: a new calendar, the colour that was set, a listing, or ledger entries.
    calendar_id text,
    colour text,
    listing jsonb,
    entries jsonb,
    -- What any step may learn.
    calendar_gone boolean,
    grant_lost text,
    refresh_token text,
    pause_seconds float8
);
COMMENT ON TYPE attendrix_impl.pass_outcome IS 'What came of a step at Google.';

CREATE OR REPLACE FUNCTION attendrix_impl.update_connection(
    student uuid, pass_grant uuid, claim uuid, outcome attendrix_impl.pass_outcome,
    resume_at timestamptz, set_back boolean
) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_new_calendar boolean := outcome.calendar_id IS NOT NULL;
BEGIN
    UPDATE attendrix_impl.connection AS link
    SET paused_until = resume_at,
        refresh_token = coalesce(outcome.refresh_token, link.refresh_token),
        calendar_id = coalesce(outcome.calendar_id, link.calendar_id),
        calendar_in_doubt = outcome.calendar_gone OR (link.calendar_in_doubt AND set_back),
        colour = CASE WHEN NOT is_new_calendar THEN coalesce(outcome.colour, link.colour) END,
        sync_token = CASE
            WHEN NOT is_new_calendar
            THEN coalesce(outcome.listing ->> 'sync_token', link.sync_token)
        END,
        repair_wanted = link.repair_wanted AND outcome.listing IS NULL AND NOT is_new_calendar
    WHERE link.user_id = student
      AND link.grant_id = pass_grant
      -- A calendar's id is kept even if the lease was lost: it could never be found again.
      AND (is_new_calendar OR EXISTS (
          SELECT FROM attendrix.gcal_user_sync_leases AS lease
          WHERE lease.user_id = student AND lease.worker_id = attendrix_impl.holder(claim)
      ));
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix_impl.update_connection IS
    'Saves what a pass learnt about a connection. False if the student has disconnected or '
    'reconnected since, or the lease went to another.';

CREATE OR REPLACE FUNCTION attendrix_impl.adopt_late_calendar(student uuid, old_grant uuid, calendar text)
RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.farewell
    SET calendar_id = calendar
    WHERE id = old_grant AND remove_calendar;
    IF NOT FOUND THEN
        -- If the student has since chosen another account, the id proves foreign and is replaced.
        UPDATE attendrix_impl.connection
        SET calendar_id = calendar
        WHERE user_id = student AND calendar_id IS NULL;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.adopt_late_calendar IS
    'Keeps track of any calendar that was being made when its student disconnected or reconnected.';

CREATE OR REPLACE FUNCTION attendrix_impl.settle_pass(
    msg_id bigint, claim uuid, student uuid, grant_id uuid, rest_at timestamptz,
    outcome attendrix_impl.pass_outcome, set_back boolean
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message :=
        attendrix_impl.claimed_message('gcal_sync_queue', msg_id, claim);
    resume_at timestamptz := clock_timestamp() + make_interval(secs => outcome.pause_seconds);
    is_finished boolean := false;
BEGIN
    IF message.msg_id IS NULL THEN
        PERFORM attendrix_impl.drop_holds(claim);
        RETURN;
    END IF;

    IF NOT attendrix_impl.update_connection(student, grant_id, claim, outcome, resume_at, set_back)
    THEN
        PERFORM attendrix_impl.adopt_late_calendar(student, grant_id, outcome.calendar_id);
        resume_at := NULL;
    ELSIF outcome.grant_lost IS NOT NULL THEN
        PERFORM attendrix_impl.note_grant_lost(student, outcome.grant_lost);
        is_finished := true;
    ELSIF outcome.calendar_id IS NOT NULL THEN
        DELETE FROM attendrix_impl.calendar_event WHERE user_id = student;
        message.body := message.body - 'next';
    ELSIF outcome.listing IS NOT NULL THEN
        PERFORM attendrix_impl.record_listing(student, outcome.listing);
    ELSIF outcome.entries IS NOT NULL THEN
        rest_at := least(rest_at, attendrix_impl.record_writes(student, outcome.entries));
        is_finished := rest_at IS NULL;
        IF is_finished THEN
            PERFORM attendrix_impl.note_synced(student);
        ELSIF set_back THEN
            -- Otherwise one event that keeps failing would hold the sync to its first week.
            message.body := attendrix_impl.with_next(message.body, rest_at);
        ELSE
            message.headers := message.headers - ARRAY['attendrix_history', 'attendrix_error'];
        END IF;
    END IF;

    IF set_back THEN
        -- The claim stands until the worker's loop reschedules the message.
        PERFORM attendrix_impl.rewrite_message('gcal_sync_queue', message);
    ELSIF is_finished THEN
        PERFORM attendrix_impl.finish_sync(msg_id, claim);
    ELSE
        message.body := attendrix_impl.with_next(message.body, rest_at);
        PERFORM attendrix_impl.put_back_sync(message, claim, resume_at);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_pass IS
    'Saves what came of a pass, if its claim, its lease and its grant still stand.';

-- A private iCalendar feed for each student, which the gateway serves.

CREATE OR REPLACE FUNCTION attendrix.create_calendar_feed(user_id uuid) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secret text := attendrix_impl.new_secret();
BEGIN
    PERFORM attendrix_impl.require_student(user_id);
    INSERT INTO attendrix_impl.feed (user_id, secret_hash)
    VALUES (user_id, attendrix_impl.hashed(secret))
    ON CONFLICT ON CONSTRAINT feed_pkey DO UPDATE SET secret_hash = excluded.secret_hash;
    RETURN secret;
END $$;
COMMENT ON FUNCTION attendrix.create_calendar_feed IS
    'A new secret for the student''s feed address. The one before it stops working.';

CREATE OR REPLACE FUNCTION attendrix.revoke_calendar_feed(user_id uuid) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    student uuid := user_id;
BEGIN
    DELETE FROM attendrix_impl.feed WHERE feed.user_id = student;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix.revoke_calendar_feed IS
    'Ends the student''s feed. False if there was none.';

CREATE OR REPLACE FUNCTION attendrix.calendar_feed(secret text) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    student uuid := (
        SELECT user_id FROM attendrix_impl.feed WHERE secret_hash = attendrix_impl.hashed(secret)
    );
    since timestamptz := date_trunc('month', now()) - interval '6 months';
BEGIN
    IF NOT EXISTS (SELECT FROM attendrix_app.students WHERE user_id = student) THEN
        RETURN NULL;
    END IF;
    RETURN to_jsonb(ARRAY(
        SELECT to_jsonb(item) - 'item_id' || jsonb_build_object(
            'uid', attendrix.gcal_event_id(student, item.item_id) || '@attendrix')
        FROM attendrix_impl.calendar_items(student, since) AS item
        ORDER BY item.starts_at, item.item_id
    ));
END $$;
COMMENT ON FUNCTION attendrix.calendar_feed IS
    'The events of the feed with this secret, from six months back; NULL if there is none.';

-- Taking over from the Edge Functions, and the way back.

CREATE OR REPLACE FUNCTION attendrix.set_cutover(at timestamptz) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF at > '9999-01-01' OR NOT isfinite(at) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the cut-over must be a finite instant',
            HINT = 'NULL removes it.';
    END IF;
    DELETE FROM attendrix_impl.cutover;
    IF at IS NOT NULL THEN
        INSERT INTO attendrix_impl.cutover (at) VALUES (at);
        -- Students who are below their target already have been told by the old system.
        IF to_regclass('attendrix_app.students') IS NOT NULL THEN
            PERFORM attendrix_impl.catch_up();
            PERFORM attendrix_impl.record_falls(now());
        END IF;
    END IF;
    PERFORM attendrix_impl.wake('gcal_sync_queue');
END $$;
COMMENT ON FUNCTION attendrix.set_cutover IS
    'No push that is due before this instant is sent, and no calendar is written until then. NULL '
    'removes it.';

CREATE OR REPLACE FUNCTION attendrix_impl.adopt_event_ids(student uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH upcoming AS (
        SELECT class.item_id AS class_id, class.ends_at, NOT class.is_on AS is_cancelled,
               attendrix_impl.trimmed(legacy.event_id) AS event_id
        FROM attendrix_app.legacy_events AS legacy
        JOIN attendrix_impl.published AS class
          ON class.app_id = legacy.class_id AND class.kind = 'class'
        WHERE legacy.user_id = student AND class.ends_at > now()
    ), usable AS (
        -- An id that two classes share can serve only one.
        SELECT DISTINCT ON (event_id) class_id, ends_at, event_id
        FROM upcoming
        -- An id that Google does not allow names no event.
        WHERE event_id ~ '^[a-v0-9]{5,}$'
          AND length(event_id) <= 1024
          AND event_id NOT IN (
              SELECT known.event_id FROM attendrix_impl.calendar_event AS known
              WHERE known.user_id = student
          )
        ORDER BY event_id, is_cancelled, ends_at
    )
    INSERT INTO attendrix_impl.calendar_event AS held (
        user_id, item_id, ends_at, event_id, id_state)
    SELECT DISTINCT ON (class_id) student, class_id, ends_at, event_id, 'taken' FROM usable
    ON CONFLICT (user_id, item_id) DO UPDATE
    SET event_id = excluded.event_id, id_state = 'taken', sequence = 0, content_hash = NULL
    WHERE held.content_hash = 0;
END $$;
COMMENT ON FUNCTION attendrix_impl.adopt_event_ids IS
    'Enters the events from before attendrix in the ledger under their own ids, so that each is '
    'rewritten and none doubled.';

CREATE OR REPLACE FUNCTION attendrix.adopt_google_connections(secrets regclass DEFAULT NULL)
RETURNS TABLE (user_id uuid, outcome text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tokens jsonb;
    legacy record;
BEGIN
    secrets := coalesce(secrets, to_regclass('vault.decrypted_secrets'));
    IF secrets IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = 'vault.decrypted_secrets does not exist',
            HINT = 'Pass a table or view with the columns id and decrypted_secret.';
    END IF;
    EXECUTE format($query$
        SELECT jsonb_object_agg(secret.id::text, secret.decrypted_secret::text)
        FROM %s AS secret
        WHERE secret.id::text IN (SELECT vault_secret_id FROM attendrix_app.google_integrations)
    $query$, secrets) INTO tokens;
    FOR legacy IN
        SELECT integration.*,
               nullif(attendrix_impl.trimmed(tokens ->> integration.vault_secret_id), '') AS token,
               link.user_id IS NOT NULL AS is_known,
               link.calendar_id = btrim(integration.calendar_id) AS is_same_calendar
        FROM attendrix_app.google_integrations AS integration
        LEFT JOIN attendrix_impl.connection AS link ON link.user_id = integration.user_id
        ORDER BY integration.user_id
    LOOP
        user_id := legacy.user_id;
        IF legacy.is_known THEN
            outcome := 'already known';
            -- After a return to the old system, which may have added and changed events since.
            IF legacy.is_same_calendar THEN
                PERFORM attendrix_impl.adopt_event_ids(legacy.user_id),
                        attendrix.request_calendar_sync(legacy.user_id, repair => true);
            END IF;
        ELSIF NOT legacy.is_sync_enabled OR legacy.sync_status = 'disconnected' THEN
            outcome := 'skipped: sync is off';
        ELSIF legacy.token IS NULL THEN
            outcome := 'skipped: no token';
        ELSE
            BEGIN
                PERFORM attendrix.import_google_connection(
                    legacy.user_id, legacy.google_email, legacy.token, legacy.calendar_id);
                outcome := 'adopted';
            EXCEPTION WHEN data_exception THEN
                outcome := 'skipped: ' || SQLERRM;
            END;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.adopt_google_connections IS
    'Imports each connection in the app''s table, with its token from Supabase Vault. Safe to '
    'repeat.';

CREATE OR REPLACE FUNCTION attendrix.plan_calendar_sync(student uuid DEFAULT NULL)
RETURNS TABLE (
    user_id uuid, action text, item_id uuid, event_id text, title text, starts_at timestamptz
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    PERFORM attendrix_impl.catch_up();
    RETURN QUERY
    SELECT link.user_id, step.*
    FROM attendrix_impl.connection AS link
    LEFT JOIN attendrix_app.google_integrations AS integration USING (user_id)
    CROSS JOIN LATERAL (
        SELECT 'create calendar', NULL::uuid, NULL, NULL, NULL::timestamptz
        WHERE link.calendar_id IS NULL
        UNION ALL (
            SELECT CASE
                       WHEN change.content_hash = 0 THEN 'delete'
                       WHEN change.id_state = 'free' THEN 'insert'
                       ELSE 'update'
                   END,
                   change.item_id,
                   coalesce(change.event_id, attendrix.gcal_event_id(link.user_id, change.item_id)),
                   (change.event).title,
                   (change.event).starts_at
            FROM attendrix_impl.calendar_changes(link.user_id) AS change
            ORDER BY change.happens_at, change.item_id
        )
    ) AS step
    WHERE link.status = 'active'
      AND integration.is_sync_enabled IS NOT FALSE
      AND (student IS NULL OR link.user_id = student);
    PERFORM attendrix_impl.undo();
EXCEPTION WHEN triggered_action_exception THEN
    RETURN;
END $$;
COMMENT ON FUNCTION attendrix.plan_calendar_sync IS
    'What a sync would write now, for one student or for all. Writes nothing.';

CREATE OR REPLACE FUNCTION attendrix.export_calendar_event_ids() RETURNS bigint
-- It holds many of the app's rows, so it must fail rather than wait for one.
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    students bigint;
BEGIN
    PERFORM attendrix_impl.write_to_app(
        'store_event_ids', held.user_id::text,
        held.user_id::text,
        array_agg(class.app_id)::text,
        array_agg(CASE WHEN held.content_hash IS DISTINCT FROM 0 THEN held.event_id END)::text)
    FROM attendrix_impl.calendar_event AS held
    JOIN attendrix_impl.published AS class USING (item_id)
    WHERE class.kind = 'class' AND NOT class.is_gone
    GROUP BY held.user_id;
    GET DIAGNOSTICS students = ROW_COUNT;
    RETURN students;
END $$;
COMMENT ON FUNCTION attendrix.export_calendar_event_ids IS
    'Writes our class events'' ids into the app''s user_calendar_events. Returns the number of '
    'students.';


-- Pushes through OneSignal. src/push/store.rs is the other half, and src/worker/planner.rs says
-- why batches are joined with "= ANY (ARRAY[...])".

-- What can be sent, and in which words.
-- Notification types. Stock rows belong to the extension and are replaced by upgrades; a team's
-- rows are dumped, and override them.

CREATE OR REPLACE VIEW attendrix.active_notification_types AS
SELECT notification_type,
       coalesce(team.enabled, true) AS enabled,
       coalesce(team.urgent, stock.urgent, false) AS urgent,
       coalesce(team.quiet_hours, stock.quiet_hours, 'hold') AS quiet_hours,
       coalesce(team.lifetime, stock.lifetime, '1 day') AS lifetime,
       coalesce(left(team.preference, 63), stock.preference) AS preference,
       coalesce(left(team.deep_link, 2000),
                CASE WHEN notification_type = 'summary_ready' AND gateway.url <> ''
                     THEN '{% if report_secret %}' || gateway.url || '/reports/{{ report_secret }}'
                          || '{% else %}attendrix://attendrix.app/' || stock.path || '{% endif %}'
                END,
                'attendrix://attendrix.app/' || coalesce(stock.path, 'dashboard')) AS deep_link
FROM attendrix_impl.stock_type AS stock
FULL JOIN attendrix.notification_types AS team USING (notification_type)
CROSS JOIN rtrim(btrim(current_setting('attendrix.public_url', true)), '/') AS gateway (url);
COMMENT ON VIEW attendrix.active_notification_types IS 'Every notification type as it is in force.';

CREATE OR REPLACE FUNCTION attendrix_impl.known_type(name text) RETURNS attendrix.active_notification_types
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind attendrix.active_notification_types;
BEGIN
    SELECT * INTO kind FROM attendrix.active_notification_types
    WHERE notification_type = attendrix_impl.name_key(name);
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown notification type "%s"', coalesce(left(name, 100), 'NULL')),
            HINT = 'attendrix.active_notification_types lists the types; add your own to '
                   'attendrix.notification_types.';
    END IF;
    RETURN kind;
END $$;
COMMENT ON FUNCTION attendrix_impl.known_type IS
    'A type by its name in any letter case, or an error.';

CREATE OR REPLACE FUNCTION attendrix.quiet_hours_allows(
    notification_type text, at timestamptz, quiet_start time, quiet_end time,
    time_zone text DEFAULT 'Asia/Kolkata'
) RETURNS boolean
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'quiet_hours_allows_wrapper';
COMMENT ON FUNCTION attendrix.quiet_hours_allows IS
    'Whether this type may be sent at this instant. The start is included and the end is not; '
    'equal or NULL ends mean no window.';

-- The wording of pushes.

CREATE OR REPLACE VIEW attendrix.active_notification_templates AS
SELECT notification_type, wording.tone, wording.language, wording.variant, wording.title,
       wording.body, coalesce(wording.deep_link, kind.deep_link) AS deep_link, wording.is_stock
FROM (
    -- A longer one is refused, unless it is loaded with the triggers off.
    SELECT notification_type, tone, language, variant, left(title, 2000) AS title,
           left(body, 2000) AS body, left(deep_link, 2000) AS deep_link, false AS is_stock
    FROM attendrix.notification_templates
    UNION ALL
    SELECT notification_type, tone, 'en', variant, title, body, NULL, true
    FROM attendrix_impl.stock_template AS stock
    WHERE NOT EXISTS (
        SELECT FROM attendrix.notification_templates AS team
        WHERE team.notification_type = stock.notification_type
          AND team.tone = stock.tone
          AND team.language = 'en'
    )
) AS wording
JOIN attendrix.active_notification_types AS kind USING (notification_type);
COMMENT ON VIEW attendrix.active_notification_templates IS 'Every template as it is in force.';

CREATE OR REPLACE FUNCTION attendrix_impl.template_fault(source text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'template_fault_wrapper';
COMMENT ON FUNCTION attendrix_impl.template_fault IS 'Why a template may not be saved, or NULL.';

CREATE OR REPLACE FUNCTION attendrix_impl.check_type_names() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.quiet_hours := attendrix_impl.name_key(NEW.quiet_hours);
    NEW.preference := attendrix_impl.trimmed(NEW.preference);
    IF octet_length(NEW.preference) > 63 THEN
        RAISE check_violation
        USING MESSAGE = 'preference is too long for a column''s name: the limit is 63 bytes';
    END IF;
    RETURN NEW;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_type_names IS 'Tidies the names in a team''s type.';

CREATE OR REPLACE TRIGGER check_names BEFORE INSERT OR UPDATE ON attendrix.notification_types
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.check_type_names();

CREATE OR REPLACE FUNCTION attendrix_impl.check_template_names() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A restore, which turns this setting off, may load templates before their type.
    IF current_setting('check_function_bodies')::boolean THEN
        PERFORM attendrix_impl.known_type(attendrix_impl.name_key(NEW.notification_type));
    END IF;
    NEW.tone := attendrix_impl.name_key(NEW.tone);
    NEW.language := replace(attendrix_impl.name_key(NEW.language), '_', '-');
    RETURN NEW;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_template_names IS
    'Tidies the names in a team''s template, and refuses one of an unknown type.';

CREATE OR REPLACE TRIGGER check_names BEFORE INSERT OR UPDATE ON attendrix.notification_templates
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.check_template_names();

CREATE OR REPLACE FUNCTION attendrix_impl.check_wording() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part text;
    fault text;
BEGIN
    NEW.notification_type := attendrix_impl.name_key(NEW.notification_type);
    NEW.deep_link := attendrix_impl.trimmed(NEW.deep_link);
    -- OneSignal refuses the whole push for such a link, and a variable cannot supply the scheme.
    IF NEW.deep_link <> '' AND strpos(NEW.deep_link, '://') = 0 THEN
        RAISE check_violation USING
            MESSAGE = format('the deep_link of %s has no scheme: "%s"',
                             NEW.notification_type, left(NEW.deep_link, 100)),
            HINT = 'Write it in full, such as attendrix://attendrix.app/tasks, or as an empty '
                   'string for no link.';
    END IF;
    FOREACH part IN ARRAY ARRAY['title', 'body', 'deep_link'] LOOP
        fault := attendrix_impl.template_fault(to_jsonb(NEW) ->> part);
        IF fault IS NOT NULL THEN
            RAISE check_violation USING
                MESSAGE = format('the %s template of %s is broken: %s',
                                 part, NEW.notification_type, fault),
                HINT = 'Templates take {{ variables }}, {% if %} and {% for %}, and must work '
                       'with any variable missing.';
        END IF;
    END LOOP;
    RETURN NEW;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_wording IS
    'Tidies what types and templates both have, and refuses a broken template or link.';

CREATE OR REPLACE TRIGGER check_wording BEFORE INSERT OR UPDATE ON attendrix.notification_templates
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.check_wording();
CREATE OR REPLACE TRIGGER check_wording BEFORE INSERT OR UPDATE ON attendrix.notification_types
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.check_wording();

CREATE OR REPLACE FUNCTION attendrix.render_notification(
    notification_type text, tone text, vars jsonb, language text DEFAULT 'en',
    OUT title text, OUT body text, OUT deep_link text
) RETURNS SETOF record
LANGUAGE c STABLE ROWS 1 AS 'MODULE_PATHNAME', 'render_notification_wrapper';
COMMENT ON FUNCTION attendrix.render_notification IS
    'The text of a push. A tone may be in any letter case; an unknown or NULL one is playful.';

CREATE OR REPLACE FUNCTION attendrix.group_recipients(
    recipients jsonb,
    OUT title text, OUT body text, OUT deep_link text, OUT data jsonb, OUT user_ids uuid[]
) RETURNS SETOF record
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'group_recipients_wrapper';
COMMENT ON FUNCTION attendrix.group_recipients IS
    'Groups an array of {user_id, title, body, deep_link, data}. Users share a group only if all '
    'the rest is equal.';

-- The four meals of a mess.

CREATE OR REPLACE FUNCTION attendrix_impl.meal_key(name text) RETURNS text
IMMUTABLE RETURN translate(lower(name), E' _-\t\r\n', '');
COMMENT ON FUNCTION attendrix_impl.meal_key IS 'A meal''s name as it is compared.';

CREATE OR REPLACE VIEW attendrix_impl.meal AS
SELECT attendrix_impl.meal_key(meal) AS meal,
       stock.name,
       coalesce(team.served_at, stock.served_at) AS served_at,
       stock.preference
FROM (
    VALUES ('breakfast', 'breakfast', time '07:30', 'notif_breakfast_reminder'),
           ('lunch', 'lunch', '12:00', 'notif_lunch_reminder'),
           ('eveningTea', 'evening tea', '16:30', 'notif_evening_tea_reminder'),
           ('dinner', 'dinner', '19:30', 'notif_dinner_reminder')
) AS stock (meal, name, served_at, preference)
LEFT JOIN attendrix.meal_times AS team USING (meal);
COMMENT ON VIEW attendrix_impl.meal IS 'The meals as they are in force.';


-- How a push gets its row in the log.
-- How a notice reaches the log: notify() queues it, and the worker splits it by student.

CREATE OR REPLACE FUNCTION attendrix_impl.push_message_fault(message text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'push_message_fault_wrapper';
COMMENT ON FUNCTION attendrix_impl.push_message_fault IS
    'Why the worker would not accept this message, or NULL.';

CREATE OR REPLACE FUNCTION attendrix_impl.vars_fault(vars jsonb) RETURNS text
IMMUTABLE RETURN CASE
    -- The exact limit is checked on their text, for which this makes it safe to ask.
    WHEN NOT attendrix_impl.fits(vars, 1024 * 1024)
        THEN 'vars is too large: the limit is 4096 bytes'
    WHEN jsonb_typeof(vars) NOT IN ('object', 'null')
        THEN 'vars must be a JSON object, not a JSON ' || jsonb_typeof(vars)
END;
COMMENT ON FUNCTION attendrix_impl.vars_fault IS 'Why this cannot be a push''s variables, or NULL.';

CREATE OR REPLACE FUNCTION attendrix.notify(
    user_ids uuid[], notification_type text, vars jsonb, dedup_key text,
    not_before timestamptz DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message jsonb := jsonb_build_object(
        'user_ids', user_ids,
        'notification_type', (attendrix_impl.known_type(notification_type)).notification_type,
        'vars', vars,
        'dedup_key', dedup_key);
    fault text := coalesce(
        CASE WHEN user_ids IS NULL OR array_ndims(user_ids) > 1
                 THEN 'user_ids must be a list of ids'
             WHEN array_position(user_ids, NULL) IS NOT NULL THEN 'user_ids must not hold a NULL'
        END,
        attendrix_impl.vars_fault(vars),
        CASE WHEN NOT isfinite(not_before) THEN 'not_before must be finite' END,
        CASE WHEN attendrix_impl.readable_body(message) IS NULL
             THEN 'the message is too large: the limit is 16 MB'
        END,
        attendrix_impl.push_message_fault(message::text));
BEGIN
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    END IF;
    IF cardinality(user_ids) > 0 THEN
        PERFORM attendrix_impl.enqueue(
            'notification_queue', message, greatest(not_before, clock_timestamp()));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.notify IS
    'Queues a push in the caller''s transaction. A student gets each dedup_key once.';

CREATE OR REPLACE FUNCTION attendrix_impl.read_push_messages(most integer) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    due record := attendrix_impl.messages_to_split('notification_queue', at, most);
BEGIN
    RETURN json_build_object(
        'messages', due.envelopes,
        'more', due.more,
        'next_at',
        CASE WHEN NOT due.more THEN attendrix_impl.next_visible('notification_queue', at) END);
END $$;
COMMENT ON FUNCTION attendrix_impl.read_push_messages IS
    'The oldest due messages, and when to look for the next.';

CREATE OR REPLACE FUNCTION attendrix_impl.count_duplicates(notices jsonb, msg_ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH asked AS (
        SELECT user_id, notice.dedup_key, count(*) AS times
        FROM jsonb_to_recordset(notices) AS notice (msg_id bigint, user_ids uuid[], dedup_key text),
             unnest(notice.user_ids) AS user_id
        WHERE notice.msg_id = ANY (msg_ids)
        GROUP BY user_id, notice.dedup_key
    )
    -- If the row is new, one of the requests made it.
    UPDATE attendrix.notification_log AS log
    SET duplicates = log.duplicates + asked.times - (log.created_at = now())::integer
    FROM asked
    WHERE log.user_id = ANY (ARRAY[asked.user_id]) AND log.dedup_key = asked.dedup_key
      AND asked.times > (log.created_at = now())::integer;
END $$;
COMMENT ON FUNCTION attendrix_impl.count_duplicates IS
    'Notes on log rows how many of these notices, just split, were ignored in their favour.';

CREATE OR REPLACE FUNCTION attendrix_impl.split_notices(notices jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    refused json;
    with_duplicates bigint[];
BEGIN
    WITH typed AS MATERIALIZED (
        SELECT notice.*, kind.notification_type IS NOT NULL AS is_known, kind.urgent, kind.lifetime
        FROM jsonb_to_recordset(notices) AS notice (
            msg_id bigint, user_ids uuid[], notification_type text, vars jsonb, dedup_key text)
        LEFT JOIN LATERAL (
            SELECT * FROM attendrix.active_notification_types AS active
            WHERE active.notification_type = notice.notification_type OFFSET 0
        ) AS kind ON true
    ), taken AS MATERIALIZED (
        -- A map, since a join would compare each message with every other, or lose their order.
        SELECT jsonb_object_agg(message.msg_id, greatest(message.vt, 'epoch')) AS due_by_id
        FROM attendrix_impl.take_messages(
            'notification_queue', ARRAY(SELECT msg_id FROM typed WHERE is_known)) AS message
    ), ready AS MATERIALIZED (
        SELECT typed.*,
               ((SELECT due_by_id FROM taken) ->> msg_id::text)::timestamptz AS due_at,
               -- A reminder that names a real class is checked against it like our own.
               CASE WHEN notification_type = 'class_reminder'
                    THEN attendrix_impl.published_item('class', vars ->> 'class_id')
               END AS class
        FROM typed
        WHERE (SELECT due_by_id FROM taken) ? msg_id::text
    ), logged AS (
        INSERT INTO attendrix.notification_log (
            user_id, dedup_key, notification_type, urgent, due_at, expires_at, vars, subject,
            subject_at)
        SELECT user_id, dedup_key, notification_type, urgent, due_at,
               least(due_at + lifetime, (class).starts_at),
               nullif(vars, '{}'),
               'class:' || (class).item_id,
               (class).starts_at
        FROM ready, unnest(user_ids) AS user_id
        ON CONFLICT DO NOTHING
        RETURNING 1
    )
    SELECT (SELECT json_agg(json_build_object(
                'msg_id', msg_id,
                'reason', format('unknown notification type "%s"', left(notification_type, 100))))
            FROM typed WHERE NOT is_known),
           CASE WHEN (SELECT count(*) FROM logged) < (SELECT sum(cardinality(user_ids)) FROM ready)
                THEN ARRAY(SELECT msg_id FROM ready)
           END
    INTO refused, with_duplicates;
    -- They are rare, so only now is it worked out whose they were.
    IF with_duplicates IS NOT NULL THEN
        PERFORM attendrix_impl.count_duplicates(notices, with_duplicates);
    END IF;
    RETURN coalesce(refused, '[]');
END $$;
COMMENT ON FUNCTION attendrix_impl.split_notices IS
    'Deletes messages and makes their log rows. Returns those of an unknown type, which it leaves.';

-- Who is owed news of the timetable. Each such student has one waiting log row, however many
-- changes there are. What it says is worked out when it is due (news_telling.sql).

CREATE OR REPLACE FUNCTION attendrix_impl.likely_type(kind text, verb text) RETURNS text
IMMUTABLE RETURN CASE
    WHEN kind = 'task' THEN CASE verb WHEN 'added' THEN 'task_published' ELSE 'task_changed' END
    WHEN verb IN ('cancelled', 'removed') THEN 'class_cancelled'
    WHEN verb = 'added' THEN 'extra_class_added'
    ELSE 'class_rescheduled'
END;
COMMENT ON FUNCTION attendrix_impl.likely_type IS
    'The type that a log row shows until its news is worded.';

CREATE OR REPLACE FUNCTION attendrix_impl.news_since(number bigint)
RETURNS TABLE (user_id uuid, notification_type text, items integer, changed_at timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH revised AS MATERIALIZED (
        SELECT revision.*, item.kind, item.is_extra, attendrix_impl.stance(item) AS after
        FROM attendrix_impl.revision
        JOIN attendrix_impl.published AS item ON item.item_id = ANY (ARRAY[revision.item_id])
        WHERE revision.change > number
    ), audience AS MATERIALIZED (
        SELECT attendrix_impl.audience_of(side) AS audience,
               attendrix_impl.likely_type(kind, verb) AS notification_type,
               count(DISTINCT item_id) AS items,
               max(revised_at) AS changed_at
        FROM revised, unnest(ARRAY[after, after || before]) AS side
        WHERE is_announced
          AND side IS NOT NULL
          -- Whoever loads a semester should not fill the log.
          AND (before IS NOT NULL OR (after -> 'is_on' = 'true' AND (is_extra OR kind = 'task')))
        GROUP BY 1, 2
    ), owed AS (
        SELECT student, audience.notification_type, audience.items, audience.changed_at
        FROM audience, attendrix_impl.students_of(audience.audience) AS student
        UNION ALL
        -- A push that has been overtaken on its way is withdrawn, and its news must be told anew.
        SELECT notice.user_id, NULL, cardinality(notice.item_ids), now()
        FROM attendrix_impl.notice
        WHERE EXISTS (
            SELECT FROM attendrix_impl.revision
            WHERE revision.item_id = ANY (notice.item_ids)
              AND (revision.change > greatest(number, notice.through)) IS TRUE
        )
    )
    SELECT student,
           CASE WHEN count(DISTINCT owed.notification_type) = 1
                 AND (min(owed.notification_type) ^@ 'task'
                      OR sum(owed.items) FILTER (WHERE owed.notification_type IS NOT NULL) = 1)
                THEN min(owed.notification_type)
                ELSE 'timetable_changed'
           END,
           sum(owed.items)::integer,
           max(owed.changed_at)
    FROM owed
    GROUP BY student;
END $$;
COMMENT ON FUNCTION attendrix_impl.news_since IS
    'The students whom the changes after this one may concern.';

CREATE OR REPLACE FUNCTION attendrix_impl.news_logged_through() RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((SELECT change FROM attendrix_impl.news_cursor), 0);
END $$;
COMMENT ON FUNCTION attendrix_impl.news_logged_through IS
    'The last change whose students have their log rows.';

CREATE OR REPLACE FUNCTION attendrix_impl.log_news() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since bigint := attendrix_impl.news_logged_through();
BEGIN
    WITH latest AS (
        INSERT INTO attendrix_impl.news_cursor (change)
        SELECT change FROM attendrix_impl.publishing
        ON CONFLICT (only_row) DO UPDATE SET change = excluded.change
        RETURNING change
    ), owed AS MATERIALIZED (
        SELECT * FROM attendrix_impl.news_since(since)
    ), noted AS (
        INSERT INTO attendrix_impl.told (user_id, through, owed_items, changed_at, dedup_key)
        SELECT user_id, since, items, changed_at, 'class_change:' || (SELECT change FROM latest)
        FROM owed
        ON CONFLICT (user_id) DO UPDATE
        SET through = CASE WHEN told.owed_items > 0 THEN told.through
                           ELSE greatest(told.through, since)
                      END,
            owed_items = least(told.owed_items + excluded.owed_items, 10000),
            changed_at = excluded.changed_at,
            dedup_key = coalesce(
                (SELECT log.dedup_key FROM attendrix.notification_log AS log
                 WHERE log.user_id = told.user_id AND log.dedup_key = told.dedup_key
                   AND (log.due_at IS NOT NULL) IS TRUE),
                excluded.dedup_key)
        -- A push that was worded a moment ago may have told it all.
        WHERE told.owed_items > 0 OR told.through < (SELECT change FROM latest)
        RETURNING user_id, dedup_key
    ), typed AS (
        SELECT jsonb_object_agg(notification_type, jsonb_build_object(
            'urgent', urgent, 'lifetime', lifetime)) AS kinds
        FROM attendrix.active_notification_types
    )
    INSERT INTO attendrix.notification_log AS log (
        user_id, dedup_key, notification_type, urgent, created_at, due_at, expires_at, subject,
        change)
    SELECT user_id, noted.dedup_key, notification_type,
           -- A flood of digests waits among the bulk, so that reminders and later news overtake it.
           (kind -> 'urgent')::boolean
           AND (notification_type <> 'timetable_changed' OR (SELECT count(*) FROM owed) <= 1000),
           changed_at, changed_at, changed_at + (kind ->> 'lifetime')::interval, 'news',
           (SELECT change FROM latest)
    FROM noted
    FULL JOIN owed USING (user_id)
    CROSS JOIN LATERAL (SELECT (SELECT kinds FROM typed) -> notification_type) AS found (kind)
    WHERE concat(noted.dedup_key) <> ''
    ON CONFLICT (user_id, dedup_key) DO UPDATE
    SET urgent = log.urgent OR excluded.urgent,
        due_at = excluded.due_at,
        expires_at = greatest(log.expires_at, excluded.expires_at)
    WHERE log.due_at IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_news IS
    'Gives each student of the latest changes a log row that is due, or makes theirs due again.';

CREATE OR REPLACE FUNCTION attendrix_impl.split_changes(messages jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message record;
BEGIN
    FOR message IN
        SELECT * FROM jsonb_to_recordset(messages)
            AS listed (msg_id bigint, class_changes jsonb, published_tasks uuid[])
    LOOP
        PERFORM attendrix_impl.take_messages('notification_queue', ARRAY[message.msg_id]);
        CONTINUE WHEN NOT FOUND;
        IF message.class_changes IS NOT NULL THEN
            PERFORM attendrix_impl.declare_changes('class', message.class_changes);
        ELSE
            PERFORM attendrix_impl.look_at('task', message.published_tasks);
            PERFORM attendrix_impl.catch_up();
            PERFORM attendrix_impl.declare_changes('task', jsonb_object_agg(id, 'added'::text))
            FROM unnest(message.published_tasks) AS id;
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.split_changes IS
    'Deletes messages that say what happened to classes and tasks, and makes revisions of them.';

-- Pushes that follow from the clock. Each function gives those around the span from "at" to
-- "until", for one student or, with NULL, for all.

CREATE TYPE attendrix_impl.occasion AS (
    user_id uuid,
    notification_type text,
    dedup_key text,
    due_at timestamptz,
    ends_at timestamptz,
    subject text,
    subject_at timestamptz
);
COMMENT ON TYPE attendrix_impl.occasion IS
    'A push that a student should get from due_at, and no later than ends_at.';

CREATE OR REPLACE FUNCTION attendrix_impl.class_occasions(at timestamptz, until timestamptz, only_for uuid)
RETURNS SETOF attendrix_impl.occasion
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    SELECT enrolled.user_id,
           'class_reminder',
           format('class_reminder:%s:%s',
                  class.item_id, extract(epoch FROM class.starts_at)::bigint),
           class.starts_at
               - make_interval(mins => least(greatest(student.reminder_minutes, 1), 60)),
           class.starts_at,
           'class:' || class.item_id,
           class.starts_at
    FROM attendrix_impl.published AS class
    JOIN attendrix_impl.enrolment AS enrolled
      ON enrolled.valid_to = 'infinity'
     AND attendrix_impl.in_group(enrolled, class.course_id, class.lab_group)
    JOIN attendrix_app.students AS student USING (user_id)
    WHERE class.kind = 'class'
      AND class.starts_at > at
      AND class.starts_at <= until + interval '1 hour'
      AND attendrix_impl.is_served(class)
      AND (only_for IS NULL OR enrolled.user_id = only_for);
END $$;
COMMENT ON FUNCTION attendrix_impl.class_occasions IS
    'Class reminders, each with the student''s own lead of 1 to 60 minutes.';

CREATE OR REPLACE FUNCTION attendrix_impl.task_occasions(at timestamptz, until timestamptz, only_for uuid)
RETURNS SETOF attendrix_impl.occasion
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    WITH task AS (
        SELECT item_id, course_code, batch_ids, starts_at AS happens_at, is_exam
        FROM attendrix_impl.published AS item
        WHERE kind = 'task' AND attendrix_impl.is_served(item)
    ), stage (notification_type, from_hours, to_hours) AS (
        -- A stage ends where the next begins, so an exam announced late gets one reminder, not
        -- three.
        VALUES ('task_due_soon', 24, 0),
               ('exam_reminder', 72, 24),
               ('exam_reminder', 24, 1),
               ('exam_reminder', 1, 0)
    )
    SELECT DISTINCT
           seat.user_id,
           stage.notification_type,
           format('%s:%s:%s:%s', stage.notification_type, task.item_id,
                  extract(epoch FROM task.happens_at)::bigint, stage.from_hours),
           task.happens_at - make_interval(hours => stage.from_hours),
           task.happens_at - make_interval(hours => stage.to_hours),
           'task:' || task.item_id,
           task.happens_at
    FROM task
    JOIN stage
      ON (stage.notification_type = 'exam_reminder') = task.is_exam
     AND task.happens_at > at + make_interval(hours => stage.to_hours)
     AND task.happens_at <= until + make_interval(hours => stage.from_hours)
    JOIN attendrix_impl.seat
      ON seat.course_code = task.course_code
     AND (task.batch_ids IS NULL OR seat.batch_id = ANY (task.batch_ids))
    WHERE only_for IS NULL OR seat.user_id = only_for;
END $$;
COMMENT ON FUNCTION attendrix_impl.task_occasions IS
    'Reminders a day before a deadline, and three days, a day and an hour before an exam.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_holiday(at timestamptz, until timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    -- A weekly summary that is still worth sending looks furthest back, and a brief ahead.
    since timestamptz := at - interval '8 days' - (
        SELECT coalesce(max(lifetime), '0') FROM attendrix.active_notification_types
        WHERE notification_type = 'weekly_summary');
    horizon timestamptz := until + interval '26 hours';
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM attendrix_impl.published
        WHERE kind = 'class' AND starts_at BETWEEN since AND horizon
    ) AND NOT EXISTS (
        SELECT FROM attendrix_impl.published
        WHERE kind = 'task' AND starts_at BETWEEN at - interval '26 hours' AND horizon
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.is_holiday IS
    'Whether no class or task is near enough for a brief or a weekly summary, in any zone.';

CREATE OR REPLACE FUNCTION attendrix_impl.daily_occasions(at timestamptz, until timestamptz, only_for uuid)
RETURNS SETOF attendrix_impl.occasion
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    IF attendrix_impl.is_holiday(at, until) AND NOT EXISTS (SELECT FROM attendrix_app.messes) THEN
        RETURN;
    END IF;
    RETURN QUERY
    -- Students who share their settings share the working out of local times.
    WITH habit AS MATERIALIZED (
        SELECT time_zone, brief_time,
               CASE WHEN attendrix_impl.name_key(mess) <> ''
                    THEN least(greatest(mess_minutes, 1), 180)
               END AS meal_lead,
               array_agg(user_id) AS user_ids
        FROM attendrix_app.students
        WHERE only_for IS NULL OR user_id = only_for
        GROUP BY time_zone, brief_time, meal_lead
    ), nearby AS (
        SELECT (at AT TIME ZONE 'UTC')::date + shift AS day
        FROM generate_series(-2, until::date - at::date + 2) AS shift
    ), slot AS MATERIALIZED (
        SELECT habit.user_ids, daily.*, nearby.day,
               attendrix_impl.local_instant(nearby.day + daily.local_time, habit.time_zone)
                   AS happens_at,
               attendrix_impl.local_instant(nearby.day + 1, habit.time_zone) AS midnight
        FROM habit, nearby, LATERAL (
            SELECT 'mess_reminder', 'meal:' || meal.meal, meal.served_at, habit.meal_lead
            FROM attendrix_impl.meal
            WHERE habit.meal_lead IS NOT NULL
            UNION ALL
            SELECT 'daily_brief', 'day', habit.brief_time, 0
            UNION ALL
            SELECT 'weekly_summary', 'week', '18:00', 0
            WHERE extract(isodow FROM nearby.day) = 7
        ) AS daily (notification_type, subject, local_time, lead_minutes)
    )
    SELECT unnest(slot.user_ids),
           slot.notification_type,
           concat_ws(':', slot.notification_type, nullif(split_part(slot.subject, ':', 2), ''),
                     to_char(slot.day, 'YYYY-MM-DD')),
           slot.happens_at - make_interval(mins => slot.lead_minutes),
           CASE slot.notification_type
               WHEN 'mess_reminder' THEN slot.happens_at
               WHEN 'daily_brief' THEN slot.midnight
           END,
           slot.subject,
           slot.happens_at
    FROM slot
    JOIN attendrix.active_notification_types AS kind USING (notification_type)
    WHERE slot.happens_at - make_interval(mins => slot.lead_minutes) <= until
      AND slot.happens_at + CASE WHEN slot.lead_minutes = 0 THEN kind.lifetime ELSE '0' END > at
      -- In a holiday nobody has anything to be told, and the log is spared a row for each.
      AND CASE slot.notification_type
          WHEN 'daily_brief' THEN EXISTS (
              SELECT FROM attendrix_impl.published AS class
              WHERE class.kind = 'class'
                AND class.starts_at >= slot.happens_at
                AND class.starts_at < slot.midnight
                AND attendrix_impl.is_served(class)
          ) OR EXISTS (
              SELECT FROM attendrix_impl.published AS task
              WHERE task.kind = 'task'
                AND task.starts_at BETWEEN slot.happens_at AND slot.midnight
                AND attendrix_impl.is_served(task)
          )
          WHEN 'weekly_summary' THEN EXISTS (
              SELECT FROM attendrix_impl.published AS class
              WHERE class.kind = 'class'
                AND class.starts_at BETWEEN slot.happens_at - interval '7 days' AND slot.happens_at
                AND attendrix_impl.is_served(class)
          -- An app that records no absences would tell everyone 100%.
          ) AND EXISTS (SELECT FROM attendrix_impl.read_by('absences'))
          ELSE true
      END;
END $$;
COMMENT ON FUNCTION attendrix_impl.daily_occasions IS
    'Meals, daily briefs and Sunday evening''s summary, in each student''s zone.';

-- The minute tick. Each looks afresh at all occasions that are due soon or still worth sending, and
-- the dedup key keeps one from being logged twice.

CREATE OR REPLACE FUNCTION attendrix_impl.is_logged(student uuid, key text, kind text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM attendrix.notification_log
        WHERE user_id = student AND dedup_key = key COLLATE "C"
          -- A reminder that was dropped unsent, as for a class that was cancelled and then
          -- restored, gets another chance.
          AND NOT (kind IN ('class_reminder', 'exam_reminder', 'task_due_soon')
                   AND outcome = 'obsolete' AND idempotency_key IS NULL AND NOT task_finished)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.is_logged IS
    'Whether an occasion has its log row. It is looked up by key even if the log was last '
    'analysed as empty.';

CREATE OR REPLACE FUNCTION attendrix_impl.occasions(at timestamptz, until timestamptz, only_for uuid)
RETURNS SETOF attendrix_impl.occasion
STABLE BEGIN ATOMIC
    SELECT near.user_id, near.notification_type, near.dedup_key, near.due_at,
           least(near.ends_at, near.due_at + kind.lifetime), near.subject, near.subject_at
    FROM (
        SELECT * FROM attendrix_impl.class_occasions(at, until, only_for)
        UNION ALL
        SELECT * FROM attendrix_impl.task_occasions(at, until, only_for)
        UNION ALL
        SELECT * FROM attendrix_impl.daily_occasions(at, until, only_for)
    ) AS near
    JOIN attendrix.active_notification_types AS kind USING (notification_type)
    WHERE near.due_at <= until
      AND least(near.ends_at, near.due_at + kind.lifetime) > at
      AND NOT attendrix_impl.is_logged(near.user_id, near.dedup_key, near.notification_type);
END;
COMMENT ON FUNCTION attendrix_impl.occasions IS
    'All that falls due by "until", is still worth sending at "at", and is not in the log; for '
    'one student, or NULL for all.';

CREATE OR REPLACE FUNCTION attendrix.evaluate_notifications(at timestamptz DEFAULT now()) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET lock_timeout = '10s' AS $$
DECLARE
    logged bigint;
BEGIN
    PERFORM attendrix_impl.note_tick('attendrix_evaluate_notifications');
    PERFORM attendrix_impl.require_instant(at);
    -- Ticks that arrive together take turns, so each sees what the one before it did.
    PERFORM pg_advisory_xact_lock('attendrix.notification_log'::regclass::oid::integer, 0);
    IF to_regclass('attendrix_app.students') IS NULL THEN
        RAISE WARNING 'attendrix: the app''s tables are not attached; run attendrix.setup()';
        RETURN 0;
    END IF;
    PERFORM attendrix_impl.catch_up();

    WITH due AS (
        -- Two ticks ahead, so that one lost tick makes nothing late.
        SELECT * FROM attendrix_impl.occasions(at, at + interval '150 seconds', only_for => NULL)
        UNION ALL
        -- Absences are only known as they are now, so a late or an early tick must not judge
        -- another time by them.
        SELECT fall.user_id,
               'attendance_alert',
               format('attendance_alert:%s:%s',
                      fall.course_id, extract(epoch FROM clock_timestamp())),
               now(), NULL, 'course:' || fall.course_id, NULL
        FROM attendrix_impl.record_falls(now()) AS fall
        -- They are counted in the app's own tables, which may be half loaded.
        WHERE NOT EXISTS (SELECT FROM attendrix_impl.waiting WHERE state = 'vanished')
    )
    INSERT INTO attendrix.notification_log AS log (
        user_id, dedup_key, notification_type, urgent, due_at, expires_at, subject, subject_at)
    -- A team's view that lists a student twice must not fail everyone's tick.
    SELECT DISTINCT ON (due.user_id, due.dedup_key)
           due.user_id, due.dedup_key, due.notification_type, kind.urgent, due.due_at,
           coalesce(due.ends_at, due.due_at + kind.lifetime), due.subject, due.subject_at
    FROM due
    JOIN attendrix.active_notification_types AS kind USING (notification_type)
    ON CONFLICT (user_id, dedup_key) DO UPDATE
    SET outcome = 'pending', reason = DEFAULT, due_at = excluded.due_at
    WHERE log.outcome = 'obsolete' AND log.idempotency_key IS NULL;
    GET DIAGNOSTICS logged = ROW_COUNT;

    PERFORM attendrix_impl.wake('notification_queue');
    RETURN logged;
END $$;
COMMENT ON FUNCTION attendrix.evaluate_notifications IS
    'The minute tick: logs each reminder that is due soon, to leave at its own second. Returns '
    'how many were new.';

-- Who is meant by a course, a lab group and a batch.

CREATE OR REPLACE FUNCTION attendrix_impl.audience_part(argument text, typed text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.is_usable_id(typed) THEN
        RAISE invalid_parameter_value
        USING MESSAGE = format('%s is too long: the limit is 200 bytes', argument);
    -- Taken as "not given", a form's empty field would widen the audience.
    ELSIF attendrix_impl.trimmed(typed) = '' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s must not be blank', argument),
            HINT = 'Pass NULL to leave it out.';
    END IF;
    RETURN attendrix_impl.trimmed(typed);
END $$;
COMMENT ON FUNCTION attendrix_impl.audience_part IS
    'A course, group or batch without spaces around it, or an error.';

CREATE OR REPLACE FUNCTION attendrix_impl.addressees(course text, lab text, batch text) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    wanted_group text := attendrix_impl.group_key(lab);
BEGIN
    RETURN QUERY
    SELECT seat.user_id
    FROM attendrix_impl.enrolment AS seat
    WHERE seat.valid_to = 'infinity'
      AND NOT seat.is_teacher
      AND (course IS NULL OR seat.course_id = course)
      AND (batch IS NULL OR seat.batch_id = batch)
      AND (lab IS NULL OR coalesce(
          -- Outside a course, a student's own group outranks those that they have in courses.
          (SELECT attendrix_impl.group_key(student.lab_group) = wanted_group
           FROM attendrix_app.students AS student
           WHERE course IS NULL AND student.user_id = seat.user_id
           LIMIT 1),
          attendrix_impl.in_group(seat, seat.course_id, lab)))
    UNION
    -- A student with no course is still in their batch.
    SELECT student.user_id
    FROM attendrix_app.students AS student
    WHERE course IS NULL
      AND student.role = 'student'
      -- A view without roles calls everyone a student.
      AND NOT EXISTS (
          SELECT FROM attendrix_impl.enrolment AS duty
          WHERE duty.user_id = student.user_id AND duty.valid_to = 'infinity' AND duty.is_teacher)
      AND (batch IS NULL OR student.batch_id = batch)
      AND (lab IS NULL OR attendrix_impl.group_key(student.lab_group) = wanted_group);
END $$;
COMMENT ON FUNCTION attendrix_impl.addressees IS
    'The students who match all that is given, with those who are missing but not yet erased.';

CREATE OR REPLACE FUNCTION attendrix.audience(
    course_id text DEFAULT NULL, lab_group text DEFAULT NULL, batch_id text DEFAULT NULL
) RETURNS SETOF uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    course text := attendrix_impl.audience_part('course_id', course_id);
    lab text := attendrix_impl.audience_part('lab_group', lab_group);
    batch text := attendrix_impl.audience_part('batch_id', batch_id);
BEGIN
    PERFORM attendrix_impl.require_attached();
    PERFORM attendrix_impl.catch_up();
    RETURN QUERY
    SELECT addressee FROM attendrix_impl.addressees(course, lab, batch) AS addressee
    WHERE EXISTS (SELECT FROM attendrix_app.students WHERE user_id = addressee)
    ORDER BY addressee;
    PERFORM attendrix_impl.undo();
EXCEPTION WHEN triggered_action_exception THEN
    RETURN;
END $$;
COMMENT ON FUNCTION attendrix.audience IS
    'The students who match all that is given. With nothing given, every student.';

-- Writing, correcting and cancelling announcements. announcement_sending.sql has how they leave.

CREATE OR REPLACE FUNCTION attendrix_impl.announced_text(argument text, typed text, most integer) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF octet_length(typed) > most THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            '%s is %s bytes long, and a push has room for %s', argument, octet_length(typed), most);
    END IF;
    -- Unicode's spaces, since a push is trimmed of them all.
    PERFORM attendrix_impl.require(argument, typed ~
        '[^\u0001-\u0020\u007f-\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]');
    RETURN attendrix_impl.trimmed(typed);
END $$;
COMMENT ON FUNCTION attendrix_impl.announced_text IS
    'A title or body without spaces around it, or an error if it is blank or would be cut.';

CREATE OR REPLACE FUNCTION attendrix_impl.announced_time(not_before timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT isfinite(not_before) OR not_before > now() + interval '1 year' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'not_before must be finite and at most a year ahead, but is ' || not_before;
    END IF;
    RETURN greatest(not_before, clock_timestamp());
END $$;
COMMENT ON FUNCTION attendrix_impl.announced_time IS
    'When an announcement may leave, which is never in the past, or an error.';

CREATE OR REPLACE FUNCTION attendrix_impl.warn_if_unheard(made attendrix_impl.announcement) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM attendrix.audience(made.course_id, made.lab_group, made.batch_id))
    THEN
        RAISE WARNING 'no student is in the audience of announcement % at present', made.id
        USING HINT = 'course_id is the id that classes have, and not the course''s code.';
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'the audience of announcement % cannot be read at present: %', made.id, SQLERRM;
END $$;
COMMENT ON FUNCTION attendrix_impl.warn_if_unheard IS
    'Warns of what is probably a mistyped audience. It is no error, since students may yet enrol.';

CREATE OR REPLACE FUNCTION attendrix.announce(
    title text, body text, course_id text DEFAULT NULL, lab_group text DEFAULT NULL,
    batch_id text DEFAULT NULL, not_before timestamptz DEFAULT NULL, urgent boolean DEFAULT false
) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leaves_at timestamptz :=
        attendrix_impl.announced_time(coalesce(not_before, clock_timestamp()));
    made attendrix_impl.announcement;
BEGIN
    PERFORM attendrix_impl.require('title', title IS NOT NULL);
    PERFORM attendrix_impl.require('body', body IS NOT NULL);
    IF num_nonnulls(course_id, lab_group, batch_id) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'an announcement needs a course_id, a lab_group or a batch_id',
            HINT = 'attendrix.audience() shows whom they would reach.';
    END IF;
    PERFORM attendrix_impl.require_attached();
    INSERT INTO attendrix_impl.announcement (
        title, body, course_id, lab_group, batch_id, urgent, not_before, due_at)
    VALUES (
        attendrix_impl.announced_text('title', title, most => 200),
        attendrix_impl.announced_text('body', body, most => 1000),
        attendrix_impl.audience_part('course_id', course_id),
        attendrix_impl.audience_part('lab_group', lab_group),
        attendrix_impl.audience_part('batch_id', batch_id),
        urgent IS TRUE, leaves_at, leaves_at)
    RETURNING * INTO made;
    PERFORM attendrix_impl.warn_if_unheard(made);
    PERFORM attendrix_impl.wake('notification_queue');
    RETURN made.id;
END $$;
COMMENT ON FUNCTION attendrix.announce IS
    'Queues a notice to a course, group or batch, whose students are read when it leaves. Returns '
    'its id.';

CREATE OR REPLACE FUNCTION attendrix_impl.locked_announcement(wanted bigint, may_have_left boolean)
RETURNS attendrix_impl.announcement
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    locked attendrix_impl.announcement;
BEGIN
    PERFORM attendrix_impl.require('id', wanted IS NOT NULL);
    -- The worker holds this lock while it leaves, and passes over one that someone else holds.
    SELECT * INTO locked FROM attendrix_impl.announcement WHERE id = wanted FOR UPDATE;
    IF NOT FOUND THEN
        RAISE no_data_found USING MESSAGE = format('there is no announcement with id %s', wanted);
    ELSIF locked.left_at IS NOT NULL AND NOT may_have_left THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('announcement %s has already left', wanted),
            HINT = format('attendrix.cancel_announcement(%s, stop_rest => true) stops it for the '
                          'students who have yet to get it. Then announce a correction.', wanted);
    END IF;
    RETURN locked;
END $$;
COMMENT ON FUNCTION attendrix_impl.locked_announcement IS
    'An announcement that cannot leave before this transaction ends, or an error.';

CREATE OR REPLACE FUNCTION attendrix.edit_announcement(
    id bigint, title text DEFAULT NULL, body text DEFAULT NULL, not_before timestamptz DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_title text := attendrix_impl.announced_text('title', title, most => 200);
    new_body text := attendrix_impl.announced_text('body', body, most => 1000);
    leaves_at timestamptz := attendrix_impl.announced_time(not_before);
    earlier attendrix_impl.announcement :=
        attendrix_impl.locked_announcement(id, may_have_left => false);
BEGIN
    IF earlier.cancelled_at IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('announcement %s was cancelled', id),
            HINT = 'Announce it anew.';
    END IF;
    UPDATE attendrix_impl.announcement
    SET title = coalesce(new_title, earlier.title),
        body = coalesce(new_body, earlier.body),
        not_before = coalesce(leaves_at, earlier.not_before),
        due_at = coalesce(leaves_at, earlier.due_at),
        edited_at = now()
    WHERE announcement.id = earlier.id;
    PERFORM attendrix_impl.wake('notification_queue');
END $$;
COMMENT ON FUNCTION attendrix.edit_announcement IS
    'Changes an announcement that has not left. NULL keeps what it has.';

CREATE OR REPLACE FUNCTION attendrix.cancel_announcement(id bigint, stop_rest boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier attendrix_impl.announcement :=
        attendrix_impl.locked_announcement(id, may_have_left => stop_rest IS TRUE);
BEGIN
    UPDATE attendrix_impl.announcement
    SET cancelled_at = now(), due_at = NULL
    WHERE announcement.id = earlier.id AND cancelled_at IS NULL;
END $$;
COMMENT ON FUNCTION attendrix.cancel_announcement IS
    'Cancels an announcement that has not left. With stop_rest it may have, and those who are '
    'still waiting for it do not get it.';

CREATE OR REPLACE VIEW attendrix.announcements AS
SELECT announcement.id,
       CASE WHEN announcement.left_at IS NULL AND announcement.cancelled_at IS NULL THEN 'waiting'
            WHEN announcement.left_at IS NULL THEN 'cancelled'
            WHEN announcement.cancelled_at IS NOT NULL THEN 'stopped'
            WHEN tally.pending + tally.held + tally.sending > 0 THEN 'sending'
            ELSE 'sent'
       END AS state,
       announcement.title, announcement.body, announcement.course_id, announcement.lab_group,
       announcement.batch_id, announcement.urgent, announcement.not_before,
       announcement.created_at, announcement.edited_at, announcement.cancelled_at,
       announcement.left_at, announcement.last_error,
       tally.*
FROM attendrix_impl.announcement,
     LATERAL (
         SELECT count(*) AS students,
                count(*) FILTER (WHERE outcome = 'pending') AS pending,
                count(*) FILTER (WHERE outcome = 'held') AS held,
                count(*) FILTER (WHERE outcome = 'sending') AS sending,
                count(*) FILTER (WHERE outcome = 'accepted') AS accepted,
                count(*) FILTER (WHERE outcome = 'no_device') AS no_device,
                count(*) FILTER (WHERE outcome = 'switched_off') AS switched_off,
                count(*) FILTER (WHERE outcome = 'quiet_hours') AS quiet_hours,
                count(*) FILTER (WHERE outcome = 'capped') AS capped,
                count(*) FILTER (WHERE outcome = 'expired') AS expired,
                count(*) FILTER (WHERE outcome = 'obsolete') AS obsolete,
                count(*) FILTER (WHERE outcome = 'before_cutover') AS before_cutover,
                count(*) FILTER (WHERE outcome = 'failed') AS failed
         FROM attendrix.notification_log AS log
         WHERE log.expires_at = announcement.expires_at
           AND log.subject = 'announcement:' || announcement.id
     ) AS tally;
COMMENT ON VIEW attendrix.announcements IS
    'Each announcement with its state (waiting, cancelled, sending, sent or stopped) and a count '
    'for each outcome.';

-- How an announcement leaves: when it is due, each student of its audience gets a log row.

CREATE OR REPLACE FUNCTION attendrix_impl.announcement_type(urgent boolean) RETURNS text
IMMUTABLE RETURN CASE WHEN urgent THEN 'urgent_announcement' ELSE 'staff_announcement' END;
COMMENT ON FUNCTION attendrix_impl.announcement_type IS 'The notification type of an announcement.';

CREATE OR REPLACE FUNCTION attendrix_impl.announcement_key(id bigint) RETURNS text
IMMUTABLE RETURN 'attendrix:announcement:' || id::text;
COMMENT ON FUNCTION attendrix_impl.announcement_key IS
    'The dedup key of an announcement, which is unlike any that an app would choose.';

CREATE OR REPLACE FUNCTION attendrix_impl.log_announcement(due attendrix_impl.announcement) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind attendrix.active_notification_types :=
        attendrix_impl.known_type(attendrix_impl.announcement_type(due.urgent));
BEGIN
    INSERT INTO attendrix.notification_log (
        user_id, dedup_key, notification_type, urgent, created_at, due_at, expires_at, subject)
    SELECT student, attendrix_impl.announcement_key(due.id), kind.notification_type, kind.urgent,
           due.not_before, due.not_before, due.not_before + kind.lifetime, 'announcement:' || due.id
    FROM attendrix_impl.addressees(due.course_id, due.lab_group, due.batch_id) AS student
    ORDER BY student
    ON CONFLICT DO NOTHING;

    UPDATE attendrix_impl.announcement
    SET left_at = clock_timestamp(), due_at = NULL, last_error = NULL,
        expires_at = due.not_before + kind.lifetime
    WHERE id = due.id;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_announcement IS
    'Makes the log rows of a locked announcement, which has then left.';

CREATE OR REPLACE FUNCTION attendrix_impl.send_announcement() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    due attendrix_impl.announcement;
BEGIN
    SELECT * INTO due FROM attendrix_impl.announcement
    WHERE due_at <= at
    ORDER BY urgent DESC, due_at, id
    LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    -- An enrolment may have been committed with it, after this turn's publishing.
    PERFORM attendrix_impl.catch_up();
    BEGIN
        PERFORM attendrix_impl.log_announcement(due);
    EXCEPTION WHEN OTHERS THEN
        -- A view of the app's that fails for one audience must not hold up the others.
        UPDATE attendrix_impl.announcement
        SET due_at = at + interval '20 seconds', last_error = left(SQLERRM, 500)
        WHERE id = due.id;
    END;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.send_announcement IS
    'Takes up the most pressing announcement that is due and that nobody is editing, if any.';

CREATE OR REPLACE FUNCTION attendrix_impl.announcement_facts(push attendrix.notification_log) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(
        (SELECT jsonb_build_object('vars', jsonb_build_object(
             'id', id, 'title', title, 'body', body,
             'course_id', course_id, 'lab_group', lab_group, 'batch_id', batch_id))
         FROM attendrix_impl.announcement
         WHERE id = split_part(push.subject, ':', 2)::bigint AND cancelled_at IS NULL),
        '{"obsolete": "the announcement was cancelled"}');
END $$;
COMMENT ON FUNCTION attendrix_impl.announcement_facts IS
    'The words of an announcement, unless it has been stopped.';


-- What is looked up when it is due.
-- The facts of a reminder of a class or a task, looked up at send time: {"vars": {...}} if it still
-- stands, and otherwise a verdict with its reason, such as {"obsolete": "..."}. Facts in
-- crates/rules/src/push/decide.rs lists the verdicts.

CREATE OR REPLACE FUNCTION attendrix_impl.subject_id(subject text) RETURNS text
IMMUTABLE RETURN substr(subject, strpos(subject, ':') + 1);
COMMENT ON FUNCTION attendrix_impl.subject_id IS 'The id in a subject such as class:<id>.';

CREATE OR REPLACE FUNCTION attendrix_impl.minutes_until(start timestamptz, at timestamptz) RETURNS numeric
IMMUTABLE RETURN greatest(ceil(extract(epoch FROM start - at) / 60), 1);
COMMENT ON FUNCTION attendrix_impl.minutes_until IS
    'The minutes that a reminder counts down: rounded up, and at least one.';

CREATE OR REPLACE FUNCTION attendrix_impl.class_vars(class attendrix_impl.published, at timestamptz)
RETURNS jsonb
STABLE RETURN jsonb_build_object(
    'class_id', (class).app_id,
    'course_name', (class).course_name,
    'course_code', (class).course_code,
    'venue', (class).venue,
    'start_at', (class).starts_at,
    'end_at', (class).ends_at,
    'reason', (class).description,
    'minutes', attendrix_impl.minutes_until((class).starts_at, at)
);
COMMENT ON FUNCTION attendrix_impl.class_vars IS 'The template variables of a class.';

CREATE OR REPLACE FUNCTION attendrix_impl.class_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class attendrix_impl.published;
BEGIN
    SELECT * INTO class FROM attendrix_impl.published
    WHERE item_id = attendrix_impl.subject_id(push.subject)::uuid;

    IF class.is_gone IS NOT FALSE THEN
        RETURN '{"obsolete": "the class was deleted"}';
    ELSIF NOT class.is_on THEN
        RETURN '{"obsolete": "the class was cancelled"}';
    ELSIF class.is_faulty OR class.starts_at <> push.subject_at THEN
        RETURN '{"obsolete": "the class was moved"}';
    ELSIF class.starts_at <= at THEN
        RETURN '{"expired": "the class had already begun"}';
    ELSIF push.vars IS NULL AND NOT EXISTS (
        SELECT FROM attendrix_impl.enrolment AS enrolled
        WHERE enrolled.user_id = push.user_id
          AND enrolled.valid_to = 'infinity'
          AND attendrix_impl.in_group(enrolled, class.course_id, class.lab_group)
    ) THEN
        RETURN '{"obsolete": "the student no longer attends this class"}';
    ELSIF push.idempotency_key IS NOT NULL THEN
        -- A reminder's words are frozen, and would contradict the news of the change.
        IF EXISTS (
            SELECT FROM attendrix_impl.revision, attendrix_impl.push_call
            WHERE revision.item_id = class.item_id
              AND push_call.idempotency_key = push.idempotency_key
              AND revision.revised_at > push_call.frozen_at
        ) THEN
            RETURN '{"superseded": "a newer change to this class took its place"}';
        END IF;
    END IF;
    RETURN jsonb_build_object('vars', attendrix_impl.class_vars(class, at));
END $$;
COMMENT ON FUNCTION attendrix_impl.class_facts IS 'The facts of a class reminder.';

CREATE OR REPLACE FUNCTION attendrix_impl.task_vars(task attendrix_impl.published) RETURNS jsonb
STABLE RETURN jsonb_build_object(
    'task_id', (task).app_id,
    'task_title', (task).title,
    'task_type', (task).task_type,
    'course_code', (task).course_code,
    'course_name', (task).course_name,
    'venue', (task).venue,
    CASE WHEN (task).is_exam THEN 'start_at' ELSE 'due_at' END, (task).starts_at
);
COMMENT ON FUNCTION attendrix_impl.task_vars IS 'The template variables of a task or an exam.';

CREATE OR REPLACE FUNCTION attendrix_impl.task_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    task attendrix_impl.published;
BEGIN
    SELECT * INTO task FROM attendrix_impl.published
    WHERE item_id = attendrix_impl.subject_id(push.subject)::uuid;

    RETURN CASE
        WHEN (task.is_on AND NOT task.is_gone) IS NOT TRUE
            THEN '{"obsolete": "the task was hidden or deleted"}'
        WHEN NOT EXISTS (
            SELECT FROM attendrix_impl.seat
            WHERE seat.user_id = push.user_id
              AND seat.course_code = task.course_code
              AND (task.batch_ids IS NULL OR seat.batch_id = ANY (task.batch_ids))
        ) THEN '{"obsolete": "the student no longer takes this course"}'
        WHEN task.is_faulty
          OR (push.subject_at IS NOT NULL AND task.starts_at IS DISTINCT FROM push.subject_at)
            THEN '{"obsolete": "its date was changed"}'
        WHEN task.starts_at <= at THEN '{"expired": "its date had passed"}'
        WHEN push.notification_type = 'task_due_soon' AND EXISTS (
            SELECT FROM attendrix_app.finished_tasks AS finished
            WHERE finished.user_id = push.user_id AND finished.task_id = task.app_id
        ) THEN '{"task_finished": "the student has finished the task"}'
        ELSE jsonb_build_object('vars', attendrix_impl.task_vars(task))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.task_facts IS 'The facts of a reminder of a task or an exam.';

CREATE OR REPLACE FUNCTION attendrix_impl.named_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class attendrix_impl.published :=
        attendrix_impl.published_item('class', push.vars ->> 'class_id');
    task attendrix_impl.published := attendrix_impl.published_item('task', push.vars ->> 'task_id');
BEGIN
    RETURN jsonb_build_object('vars', CASE
        WHEN class.item_id IS NOT NULL THEN attendrix_impl.class_vars(class, at)
        WHEN task.item_id IS NOT NULL THEN attendrix_impl.task_vars(task)
        ELSE '{}'
    END);
END $$;
COMMENT ON FUNCTION attendrix_impl.named_facts IS
    'The variables of the class or task that a team''s push names, for those that it leaves out.';

-- The facts of a push about a meal, a day or attendance, in the form of timetable_facts.sql.

CREATE OR REPLACE FUNCTION attendrix_impl.meal_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    serving record;
BEGIN
    SELECT mess.name AS mess_name, meal.name AS meal,
           (SELECT attendrix_impl.switch_verdict(own.switches, meal.preference)
            FROM attendrix_app.switches AS own WHERE own.user_id = student.user_id) AS switch,
           (SELECT string_agg(left(menu.menu, 1000), ', ' ORDER BY left(menu.menu, 1000))
            FROM attendrix_app.menus AS menu
            WHERE menu.mess_id = mess.mess_id
              AND attendrix_impl.meal_key(menu.meal) = meal.meal
              AND menu.weekday = extract(
                  isodow FROM attendrix_impl.local_date(push.subject_at, student.time_zone))
           ) AS menu
    INTO serving
    FROM attendrix_app.students AS student, attendrix_app.messes AS mess, attendrix_impl.meal
    WHERE student.user_id = push.user_id
      AND attendrix_impl.name_key(student.mess)
          IN (lower(mess.mess_id), attendrix_impl.name_key(mess.name))
      AND meal.meal = attendrix_impl.subject_id(push.subject)
    -- A student's mess may be given by its id or by its name.
    ORDER BY attendrix_impl.name_key(student.mess) = lower(mess.mess_id) DESC
    LIMIT 1;

    RETURN CASE
        WHEN NOT FOUND THEN '{"obsolete": "the student has no mess that the app knows"}'
        WHEN serving.switch IS NOT NULL THEN serving.switch
        ELSE jsonb_build_object('vars', jsonb_build_object(
            'meal', serving.meal,
            'mess_name', left(serving.mess_name, 200),
            'menu', left(serving.menu, 1000),
            'start_at', push.subject_at,
            'minutes', attendrix_impl.minutes_until(push.subject_at, at)))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.meal_facts IS 'The facts of a mess reminder.';

CREATE OR REPLACE FUNCTION attendrix_impl.brief_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    zone text := (SELECT time_zone FROM attendrix_app.students WHERE user_id = push.user_id);
    today date := attendrix_impl.local_date(coalesce(push.subject_at, at), zone);
    midnight timestamptz := attendrix_impl.local_instant(today + 1, zone);
    classes jsonb;
    tasks jsonb;
BEGIN
    SELECT jsonb_agg(
               jsonb_build_object('course_name', title, 'venue', location, 'start_at', starts_at)
               ORDER BY starts_at, item_id
           ) FILTER (WHERE kind = 'class'),
           jsonb_agg(
               jsonb_build_object('task_title', title, 'due_at', starts_at)
               ORDER BY starts_at, item_id
           ) FILTER (WHERE kind IN ('exam', 'task'))
    INTO classes, tasks
    FROM attendrix_impl.timetable(push.user_id, at)
    WHERE starts_at >= at AND starts_at < midnight;

    IF classes IS NULL AND tasks IS NULL THEN
        RETURN '{"obsolete": "the student has no class or task left that day"}';
    END IF;
    RETURN jsonb_build_object('vars', jsonb_build_object(
        'classes', coalesce(classes, '[]'), 'tasks', coalesce(tasks, '[]')));
END $$;
COMMENT ON FUNCTION attendrix_impl.brief_facts IS
    'The facts of a daily brief: what is left of the student''s day.';

CREATE OR REPLACE FUNCTION attendrix_impl.attendance_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    course text :=
        CASE WHEN push.subject LIKE 'course:%' THEN attendrix_impl.subject_id(push.subject) END;
    courses jsonb;
    total jsonb;
BEGIN
    SELECT jsonb_agg(shown.vars ORDER BY tally.attended::numeric / tally.held, tally.course_id),
           jsonb_build_object(
               'attended', sum(tally.attended),
               'held', sum(tally.held),
               'percent', div(100 * sum(tally.attended), sum(tally.held)),
               'courses_below', count(*) FILTER (WHERE shown.vars -> 'below' = 'true'))
    INTO courses, total
    FROM attendrix_impl.attendance(push.user_id, at) AS tally,
         LATERAL (
             SELECT attendrix_impl.figures(tally.attended, tally.held, tally.target)
                 || jsonb_build_object('course_name', (attendrix_impl.course(tally.course_id)).name)
         ) AS shown (vars)
    WHERE course IS NULL OR tally.course_id = course;

    RETURN CASE
        WHEN courses IS NULL THEN '{"obsolete": "the student has had no classes to count"}'
        WHEN course IS NULL
            THEN jsonb_build_object('vars', total || jsonb_build_object('courses', courses))
        WHEN courses -> 0 -> 'below' = 'false'
            THEN '{"obsolete": "attendance is back at the target"}'
        ELSE jsonb_build_object('vars', courses -> 0 || jsonb_build_object('id', course))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.attendance_facts IS
    'The facts of an attendance alert, or of a weekly summary with the worst course first.';

-- What a student was told and what is true now, for crates/rules/src/news to make a push of.

CREATE OR REPLACE FUNCTION attendrix_impl.stance_for(seats attendrix_impl.seat[], stance jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seat attendrix_impl.seat;
BEGIN
    FOREACH seat IN ARRAY seats LOOP
        IF attendrix_impl.covers(seat, stance) THEN
            RETURN stance || '{"is_mine": true}';
        END IF;
    END LOOP;
    RETURN stance || '{"is_mine": false}';
END $$;
COMMENT ON FUNCTION attendrix_impl.stance_for IS
    'A stance, with whether it is for a student who holds these seats. Seats are always those of '
    'now, so a student''s own add or drop is no news.';

CREATE OR REPLACE FUNCTION attendrix_impl.stance_after(item attendrix_impl.published, number bigint)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier jsonb;
BEGIN
    SELECT before INTO earlier FROM attendrix_impl.revision
    WHERE item_id = item.item_id AND change > number
    ORDER BY item_id, change
    LIMIT 1;
    RETURN attendrix_impl.stance(item) || CASE WHEN FOUND THEN earlier ELSE '{}' END;
END $$;
COMMENT ON FUNCTION attendrix_impl.stance_after IS
    'An item''s stance as a change left it; NULL if it did not exist yet.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_overtaken(notice attendrix_impl.notice) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.revision
    WHERE item_id = ANY ((notice).item_ids) AND (change > (notice).through) IS TRUE
);
COMMENT ON FUNCTION attendrix_impl.is_overtaken IS
    'Whether any item that a notice tells of has changed again.';

CREATE OR REPLACE FUNCTION attendrix_impl.doubts(student uuid, OUT notices attendrix_impl.notice[],
                                      OUT is_under_way boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Those that will not be tried again: they have ended unanswered, or are about to.
    SELECT array_agg(notice ORDER BY notice.through DESC), bool_or(call.claimed) IS TRUE
    INTO notices, is_under_way
    FROM attendrix_impl.notice
    LEFT JOIN LATERAL (
        SELECT push_call.claimed, push_call.due_at
        FROM attendrix.notification_log AS log
        JOIN attendrix_impl.push_call
          ON push_call.idempotency_key = ANY (ARRAY[log.idempotency_key])
        WHERE log.user_id = notice.user_id AND log.dedup_key = notice.settled_by
    ) AS call ON true
    WHERE notice.user_id = student
      AND (call.due_at IS NULL OR EXISTS (
          SELECT FROM attendrix_impl.notice AS telling
          WHERE telling.user_id = student AND telling.dedup_key = notice.settled_by
            AND attendrix_impl.is_overtaken(telling)));
END $$;
COMMENT ON FUNCTION attendrix_impl.doubts IS
    'The notices that a student''s next news must say again, latest first, and whether one of '
    'them is with OneSignal this moment.';

CREATE OR REPLACE FUNCTION attendrix_impl.dossier_items(
    student uuid, since bigint, doubts attendrix_impl.notice[]
) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seats attendrix_impl.seat[] :=
        ARRAY(SELECT seat FROM attendrix_impl.seat WHERE seat.user_id = student);
    courses text[] :=
        ARRAY(SELECT unnest(ARRAY[course_id, course_code]) FROM unnest(seats)) || '{""}';
BEGIN
    RETURN (
        WITH concerned AS (
            -- What was published in silence counts as known.
            SELECT item_id, change FROM attendrix_impl.revision
            WHERE course = ANY (courses) AND change > since AND is_announced
            UNION ALL
            SELECT unnest(item_ids), NULL FROM unnest(doubts)
        ), earliest AS (
            SELECT item_id, min(change) AS change FROM concerned GROUP BY item_id
        )
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'item_id', item.item_id,
            'app_id', item.app_id,
            'kind', CASE WHEN item.is_exam THEN 'exam' ELSE item.kind END,
            'is_extra', item.is_extra,
            'title', item.title,
            'task_type', item.task_type,
            'reason', CASE WHEN item.kind = 'class' THEN item.description END,
            'now', attendrix_impl.stance_for(seats, attendrix_impl.stance(item)),
            'told', ARRAY(
                SELECT attendrix_impl.stance_for(
                    seats, attendrix_impl.stance_after(item, point) || '{"is_heard": true}')
                FROM unnest(doubts) AS doubt, unnest(ARRAY[doubt.through, doubt.since]) AS point
                WHERE item.item_id = ANY (doubt.item_ids)
            ) || attendrix_impl.stance_for(seats, coalesce(
                attendrix_impl.stance(item) || (
                    SELECT stance FROM attendrix_impl.belief
                    WHERE belief.user_id = student AND belief.item_id = item.item_id),
                attendrix_impl.stance_after(item, coalesce(earliest.change - 1, since))))
        )), '[]')
        FROM earliest
        JOIN attendrix_impl.published AS item ON item.item_id = ANY (ARRAY[earliest.item_id])
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.dossier_items IS
    'The items that may have changed for a student: each as it is, and as they may believe it.';

CREATE OR REPLACE FUNCTION attendrix_impl.dossier(told attendrix_impl.told, first_changed_at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    doubts record := attendrix_impl.doubts(told.user_id);
    switches jsonb := (
        SELECT own.switches FROM attendrix_app.switches AS own WHERE user_id = told.user_id LIMIT 1
    );
BEGIN
    RETURN jsonb_build_object('news', jsonb_build_object(
        'since', told.through,
        'through', (SELECT change FROM attendrix_impl.publishing),
        'items', attendrix_impl.dossier_items(told.user_id, told.through, doubts.notices),
        'doubts', ARRAY(SELECT dedup_key FROM unnest(doubts.notices)),
        'is_under_way', doubts.is_under_way,
        'switches', (
            SELECT coalesce(jsonb_strip_nulls(jsonb_object_agg(
                notification_type, attendrix_impl.switch_verdict(switches, preference))), '{}')
            FROM attendrix.active_notification_types
            WHERE switches IS NOT NULL AND switches -> preference IS DISTINCT FROM 'true'
        ),
        'first_changed_at', first_changed_at,
        'changed_at', told.changed_at,
        'burst', told.burst));
END $$;
COMMENT ON FUNCTION attendrix_impl.dossier IS
    'The facts of a student''s news: Dossier in crates/rules/src/news/mod.rs.';

CREATE OR REPLACE FUNCTION attendrix_impl.news_facts(push attendrix.notification_log) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state attendrix_impl.told;
BEGIN
    IF push.idempotency_key IS NULL THEN
        SELECT * INTO state FROM attendrix_impl.told
        WHERE user_id = push.user_id AND (dedup_key = push.dedup_key) IS TRUE;
        IF FOUND THEN
            RETURN attendrix_impl.dossier(state, push.created_at);
        END IF;
    ELSIF EXISTS (
        -- Its words are frozen, and stand until what they tell of changes again.
        SELECT FROM attendrix_impl.notice
        WHERE user_id = push.user_id AND dedup_key = push.dedup_key AND settled_by = dedup_key
          AND NOT attendrix_impl.is_overtaken(notice)
    ) THEN
        RETURN '{"vars": {}}';
    END IF;
    RETURN '{"superseded": "a newer change took its place"}';
END $$;
COMMENT ON FUNCTION attendrix_impl.news_facts IS 'The facts of a log row that is news.';

CREATE TYPE attendrix_impl.telling AS (
    user_id uuid,
    dedup_key text,
    notification_type text,
    urgent boolean,
    is_sent boolean,
    since bigint,
    through bigint,
    burst jsonb,
    item_ids uuid[],
    doubts text[],
    -- By item_id; a null ends one.
    beliefs jsonb
);
COMMENT ON TYPE attendrix_impl.telling IS 'What a student is being told, or will never be.';

CREATE OR REPLACE FUNCTION attendrix_impl.record_news(tellings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH telling AS MATERIALIZED (
        SELECT * FROM jsonb_populate_recordset(NULL::attendrix_impl.telling, tellings)
    ), advanced AS (
        UPDATE attendrix_impl.told
        SET through = telling.through, owed_items = 0, burst = telling.burst
        FROM telling
        WHERE told.user_id = ANY (ARRAY[telling.user_id])
    ), retyped AS (
        UPDATE attendrix.notification_log AS log
        SET notification_type = telling.notification_type, urgent = telling.urgent
        FROM telling
        WHERE log.user_id = ANY (ARRAY[telling.user_id]) AND log.dedup_key = telling.dedup_key
          AND (log.notification_type, log.urgent) <> (telling.notification_type, telling.urgent)
    ), absorbed AS (
        UPDATE attendrix_impl.notice
        SET settled_by = telling.dedup_key
        FROM telling
        WHERE notice.user_id = ANY (ARRAY[telling.user_id]) AND telling.is_sent
          AND notice.dedup_key = ANY (array_remove(telling.doubts, telling.dedup_key))
    ), dropped AS (
        DELETE FROM attendrix_impl.notice USING telling
        WHERE notice.user_id = ANY (ARRAY[telling.user_id]) AND NOT telling.is_sent
          AND notice.dedup_key = ANY (telling.doubts)
    ), noticed AS (
        INSERT INTO attendrix_impl.notice (user_id, dedup_key, item_ids, since, through, settled_by)
        SELECT user_id, dedup_key, item_ids, since, through, dedup_key FROM telling WHERE is_sent
        ON CONFLICT (user_id, dedup_key) DO UPDATE
        SET item_ids = excluded.item_ids, through = excluded.through
    ), changed AS MATERIALIZED (
        SELECT user_id, key::uuid AS item_id, nullif(value, 'null') AS stance
        FROM telling, jsonb_each(beliefs)
    ), ended AS (
        DELETE FROM attendrix_impl.belief USING changed
        WHERE belief.user_id = ANY (ARRAY[changed.user_id]) AND belief.item_id = changed.item_id
          AND changed.stance IS NULL
    )
    INSERT INTO attendrix_impl.belief (user_id, item_id, stance)
    SELECT user_id, item_id, stance FROM changed WHERE stance IS NOT NULL
    ON CONFLICT (user_id, item_id) DO UPDATE SET stance = excluded.stance;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_news IS
    'Notes what students now know, in the transaction that freezes or drops their news.';

-- Waiting log rows, with all that the decision at send time needs.

CREATE OR REPLACE FUNCTION attendrix_impl.facts(push attendrix.notification_log, at timestamptz) RETURNS jsonb
STABLE RETURN CASE CASE WHEN (push).change IS NOT NULL THEN 'news'
                        ELSE split_part(coalesce((push).subject, 'named'), ':', 1)
                   END
    WHEN 'news' THEN attendrix_impl.news_facts(push)
    WHEN 'named' THEN attendrix_impl.named_facts(push, at)
    WHEN 'class' THEN attendrix_impl.class_facts(push, at)
    WHEN 'task' THEN attendrix_impl.task_facts(push, at)
    WHEN 'announcement' THEN attendrix_impl.announcement_facts(push)
    WHEN 'meal' THEN attendrix_impl.meal_facts(push, at)
    WHEN 'day' THEN attendrix_impl.brief_facts(push, at)
    WHEN 'course' THEN attendrix_impl.attendance_facts(push, at)
    WHEN 'week' THEN attendrix_impl.attendance_facts(push, at)
END;
COMMENT ON FUNCTION attendrix_impl.facts IS 'The facts of any log row.';

CREATE OR REPLACE FUNCTION attendrix_impl.absence_facts(student uuid) RETURNS jsonb
STABLE RETURN CASE
    WHEN EXISTS (SELECT FROM attendrix_impl.enrolment WHERE user_id = student)
      OR EXISTS (SELECT FROM attendrix_impl.missing_student WHERE user_id = student)
    THEN '{"unknown": "the student is missing from the app"}'::jsonb
END;
COMMENT ON FUNCTION attendrix_impl.absence_facts IS
    'Has a push wait for a student whom the app knew, until they are back or erased.';

CREATE OR REPLACE FUNCTION attendrix_impl.candidates(pushes attendrix.notification_log[], at timestamptz)
RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutover_at timestamptz := (SELECT cutover.at FROM attendrix_impl.cutover);
    preferences jsonb := (
        SELECT jsonb_object_agg(notification_type, preference)
        FROM attendrix.active_notification_types
        WHERE preference IS NOT NULL
    );
    external_ids jsonb := attendrix_impl.external_ids(ARRAY(SELECT user_id FROM unnest(pushes)));
BEGIN
    RETURN (SELECT coalesce(json_agg(candidate), '[]') FROM (
        SELECT push.user_id, push.dedup_key, push.notification_type, push.urgent, push.expires_at,
               push.subject, push.vars,
               push.due_at < cutover_at IS TRUE AS before_cutover,
               CASE WHEN student.user_id IS NULL THEN attendrix_impl.absence_facts(push.user_id)
                    WHEN push.subject IS NOT NULL OR push.change IS NOT NULL
                      OR push.vars ?| '{class_id,task_id}'
                        THEN attendrix_impl.facts(push, at)
               END AS facts,
               student.user_id IS NOT NULL AS known,
               external_ids ->> push.user_id::text AS external_id,
               left(student.full_name, 200) AS full_name,
               left(student.language, 40) AS language,
               left(student.tone, 200) AS tone,
               left(student.time_zone, 200) AS time_zone,
               left(student.time_format, 200) AS time_format,
               date_part('epoch', student.quiet_start)::integer AS quiet_start,
               date_part('epoch', student.quiet_end)::integer AS quiet_end,
               CASE WHEN NOT student.notifications_enabled THEN attendrix_impl.switch_verdict(
                        '{"notifications_enabled": false}', 'notifications_enabled')
                    -- News picks its switches as it is worded. That a thing is back on has none.
                    WHEN push.change IS NOT NULL AND (
                        push.idempotency_key IS NULL
                        OR push.notification_type IN ('class_rescheduled', 'task_changed')
                    ) THEN NULL
                    WHEN preferences ? push.notification_type THEN (
                        SELECT attendrix_impl.switch_verdict(
                            own.switches, preferences ->> push.notification_type)
                        FROM (SELECT switches FROM attendrix_app.switches
                              WHERE user_id = push.user_id LIMIT 1) AS own)
               END AS switch
        FROM unnest(pushes) AS push
        LEFT JOIN LATERAL (
            SELECT user_id, full_name, tone, language, time_zone, time_format, quiet_start,
                   quiet_end, notifications_enabled
            FROM attendrix_app.students
            WHERE students.user_id = push.user_id
            LIMIT 1
        ) AS student ON true
    ) AS candidate);
END $$;
COMMENT ON FUNCTION attendrix_impl.candidates IS
    'Log rows, each with its student and its facts as they are now.';

CREATE OR REPLACE FUNCTION attendrix_impl.due_pushes(is_urgent boolean, most integer) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    pushes attendrix.notification_log[];
    has_news boolean;
BEGIN
    SELECT array_agg(log), bool_or((log).change IS NOT NULL) INTO pushes, has_news
    FROM (
        SELECT log FROM attendrix.notification_log AS log
        WHERE log.urgent = is_urgent AND log.due_at <= at
        ORDER BY log.due_at
        LIMIT most
    ) AS due;
    IF has_news THEN
        -- A student's news may be of hundreds of items, and takes a while to gather even for one.
        -- Small batches bound the memory, and let the first pushes leave early.
        pushes := ARRAY(
            SELECT push FROM (
                SELECT push, sum(told.owed_items + 30) OVER (
                    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS items_before
                FROM unnest(pushes) AS push
                LEFT JOIN attendrix_impl.told
                  ON told.user_id = ANY (ARRAY[push.user_id]) AND push.change IS NOT NULL
            ) AS counted
            WHERE coalesce(items_before, 0) < 2000);
    END IF;
    RETURN attendrix_impl.candidates(pushes, at);
END $$;
COMMENT ON FUNCTION attendrix_impl.due_pushes IS 'The candidates that have been due longest.';

CREATE OR REPLACE FUNCTION attendrix_impl.due_push_keys(is_urgent boolean, most integer) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT json_build_object('user_id', user_id, 'dedup_key', dedup_key, 'attempts', attempts)
        FROM attendrix.notification_log
        WHERE urgent = is_urgent AND due_at <= now()
        ORDER BY due_at
        LIMIT most
    ));
END $$;
COMMENT ON FUNCTION attendrix_impl.due_push_keys IS
    'The same rows by key alone, which no view of the app''s can make fail.';

CREATE OR REPLACE FUNCTION attendrix_impl.named_pushes(keys jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.candidates(ARRAY(
        SELECT log
        FROM jsonb_to_recordset(keys) AS named (user_id uuid, dedup_key text)
        JOIN attendrix.notification_log AS log
          ON log.user_id = ANY (ARRAY[named.user_id]) AND log.dedup_key = named.dedup_key
        WHERE log.outcome IN ('pending', 'held')
    ), clock_timestamp());
END $$;
COMMENT ON FUNCTION attendrix_impl.named_pushes IS 'Candidates by key.';


-- Its call to OneSignal.
-- Counting outcomes and lateness, so that a scrape need not read the log.

CREATE OR REPLACE FUNCTION attendrix_impl.lateness_bounds() RETURNS float8[]
IMMUTABLE RETURN '{1, 10, 60, 300, 3600, Infinity}'::float8[];
COMMENT ON FUNCTION attendrix_impl.lateness_bounds IS 'The buckets of lateness, in seconds.';

CREATE OR REPLACE FUNCTION attendrix_impl.lateness(push attendrix.notification_log, at timestamptz)
RETURNS float8
IMMUTABLE RETURN greatest(0, date_part('epoch', at - CASE
    -- A reminder of a class that was added at short notice was due before it could be known.
    WHEN (push).subject IS NOT NULL THEN greatest((push).due_at, (push).created_at)
    ELSE (push).due_at
END));
COMMENT ON FUNCTION attendrix_impl.lateness IS 'For how many seconds a push has been due.';

CREATE OR REPLACE FUNCTION attendrix_impl.fold_tally() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH repeated AS (
        SELECT unnest(array_agg(ctid)) AS place FROM attendrix_impl.tally
        GROUP BY provider, notification_type, outcome, late_within
        HAVING count(*) > 1
    ), taken AS (
        DELETE FROM attendrix_impl.tally WHERE ctid = ANY (ARRAY(SELECT place FROM repeated))
        RETURNING *
    )
    INSERT INTO attendrix_impl.tally (
        provider, notification_type, outcome, late_within, recipients, late_seconds)
    SELECT provider, notification_type, outcome, late_within, sum(recipients), sum(late_seconds)
    FROM taken
    GROUP BY provider, notification_type, outcome, late_within;
END $$;
COMMENT ON FUNCTION attendrix_impl.fold_tally IS 'Leaves one row for each thing that is counted.';

-- Reminders in a crowd. A name in each text makes each push a call of its own, and pacing limits
-- calls. Without the name, a class shares one call for each tone.

CREATE OR REPLACE FUNCTION attendrix_impl.is_shareable(push attendrix.notification_log) RETURNS boolean
IMMUTABLE RETURN (push).change IS NULL
    AND split_part((push).subject, ':', 1) IN ('class', 'task', 'meal');
COMMENT ON FUNCTION attendrix_impl.is_shareable IS
    'Whether a push reads the same for many students, but for its greeting.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_crowded(is_urgent boolean, pace float8, at timestamptz)
RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience float8 := date_part('epoch', attendrix_impl.setting('greeting_delay'));
    oldest attendrix.notification_log;
    too_many integer;
BEGIN
    SELECT * INTO oldest FROM attendrix.notification_log
    WHERE urgent = is_urgent AND due_at <= at
    ORDER BY due_at
    LIMIT 1;
    IF patience < 0 OR attendrix_impl.is_shareable(oldest) IS NOT TRUE THEN
        RETURN false;
    END IF;
    -- However late they are, a second's worth keep their greetings. The limit bounds the count.
    too_many := least(pace * greatest(patience - attendrix_impl.lateness(oldest, at), 1), 20000);
    RETURN EXISTS (
        SELECT FROM attendrix.notification_log
        WHERE urgent = is_urgent AND due_at <= at
        ORDER BY due_at
        OFFSET too_many);
END $$;
COMMENT ON FUNCTION attendrix_impl.is_crowded IS
    'Whether a reminder is next, and a call for each due push at this pace a second would make the '
    'last one later than attendrix.greeting_delay.';

CREATE OR REPLACE FUNCTION attendrix_impl.crowded_pushes(
    is_urgent boolean, pace float8, subjects integer, most integer
) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    next_subjects text[];
BEGIN
    IF NOT attendrix_impl.is_crowded(is_urgent, pace, at) THEN
        RETURN '[]';
    END IF;
    next_subjects := ARRAY(
        SELECT (log).subject FROM (
            SELECT log FROM attendrix.notification_log AS log
            WHERE log.urgent = is_urgent AND log.due_at <= at
            ORDER BY log.due_at
            LIMIT subjects
        ) AS first
        WHERE attendrix_impl.is_shareable(log));
    RETURN attendrix_impl.candidates(ARRAY(
        SELECT log FROM attendrix.notification_log AS log
        WHERE log.urgent = is_urgent AND log.due_at <= at
          AND log.subject = ANY (next_subjects) AND log.change IS NULL
        ORDER BY log.due_at
        LIMIT most
    ), at);
END $$;
COMMENT ON FUNCTION attendrix_impl.crowded_pushes IS
    'In a crowd, all the due candidates about the next few subjects; otherwise none.';

-- The notify worker's way from a decided log row to a settled call.

CREATE OR REPLACE FUNCTION attendrix_impl.push_outlook() RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN json_build_object(
        'urgent', (SELECT due_at FROM attendrix.notification_log
                   WHERE urgent AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),
        'bulk', (SELECT due_at FROM attendrix.notification_log
                 WHERE NOT urgent AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),
        'retry', (SELECT due_at FROM attendrix_impl.push_call
                  WHERE NOT claimed AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),
        'announcement', (SELECT due_at FROM attendrix_impl.announcement
                         WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1),
        'has_news', (SELECT change FROM attendrix_impl.publishing)
                    > attendrix_impl.news_logged_through() IS TRUE,
        -- Any write to a row gives it a new xmin or place.
        'catalogue_version', (
            SELECT concat('v', sum(hashtextextended(version, 0))) FROM (
                SELECT concat(tableoid, xmin, ctid) FROM attendrix.notification_types
                UNION ALL
                SELECT concat(tableoid, xmin, ctid) FROM attendrix.notification_templates
                UNION ALL
                SELECT current_setting('attendrix.public_url')
            ) AS team (version)));
END $$;
COMMENT ON FUNCTION attendrix_impl.push_outlook IS
    'When each kind of push work is next due, and whether the wording has changed.';

CREATE OR REPLACE FUNCTION attendrix_impl.recent_pushes(window_seconds float8) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since timestamptz := now() - make_interval(secs => window_seconds);
BEGIN
    RETURN to_json(ARRAY(
        SELECT json_build_object('user_id', log.user_id, 'at', sent.at)
        FROM attendrix.notification_log AS log,
             LATERAL (SELECT CASE
                 WHEN log.outcome = 'sending' THEN (
                     SELECT tried_at FROM attendrix_impl.push_call
                     WHERE push_call.idempotency_key = log.idempotency_key)
                 WHEN log.onesignal_id IS NOT NULL THEN log.decided_at
             END) AS sent (at)
        WHERE log.expires_at > since AND sent.at > since
        ORDER BY sent.at
    ));
END $$;
COMMENT ON FUNCTION attendrix_impl.recent_pushes IS
    'What counts against each student''s cap, for a worker that has just started.';

CREATE OR REPLACE FUNCTION attendrix_impl.set_aside_pushes(decisions jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH decided AS (
        UPDATE attendrix.notification_log AS log
        SET outcome = decision.outcome,
            reason = decision.reason,
            due_at = decision.due_at,
            quiet_until = decision.quiet_until,
            task_finished = decision.task_finished IS TRUE,
            decided_at = now()
        FROM jsonb_to_recordset(decisions) AS decision (
            user_id uuid, dedup_key text, outcome text, reason text, due_at timestamptz,
            quiet_until timestamptz, task_finished boolean)
        WHERE log.user_id = ANY (ARRAY[decision.user_id]) AND log.dedup_key = decision.dedup_key
          AND log.outcome IN ('pending', 'held')
        RETURNING log.user_id, log.dedup_key, log.notification_type, log.outcome, log.reason
    ), counted AS (
        INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
        SELECT 'onesignal', notification_type, outcome, count(*) FROM decided
        WHERE outcome <> 'held'
        GROUP BY notification_type, outcome
    )
    INSERT INTO attendrix_impl.dead_letter (queue, user_id, dedup_key, reason, attempts)
    SELECT 'notification_queue', user_id, dedup_key, reason, 1
    FROM decided
    WHERE outcome = 'failed';
END $$;
COMMENT ON FUNCTION attendrix_impl.set_aside_pushes IS 'Stores why log rows are held or skipped.';

CREATE OR REPLACE FUNCTION attendrix_impl.freeze_pushes(calls jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    claimed_until timestamptz := clock_timestamp() + attendrix_impl.setting('visibility_timeout');
    is_complete boolean;
BEGIN
    WITH frozen AS (
        INSERT INTO attendrix_impl.push_call (
            idempotency_key, content, user_ids, dedup_keys, frozen_at, tried_at, expires_at, due_at,
            external_ids)
        SELECT idempotency_key, content, user_ids, dedup_keys, frozen_at, frozen_at, expires_at,
               claimed_until, external_ids
        FROM jsonb_to_recordset(calls) AS planned (
            idempotency_key uuid, content jsonb, user_ids uuid[], dedup_keys text[],
            frozen_at timestamptz, expires_at timestamptz, external_ids jsonb)
        RETURNING idempotency_key, content ->> 'title' AS title, content ->> 'body' AS body,
                  content ->> 'notification_type' AS notification_type,
                  user_ids, dedup_keys, frozen_at
    ), timed AS MATERIALIZED (
        -- A call's first recipient has been due longest, and stands for them all.
        SELECT notification_type, cardinality(user_ids) AS recipients, (
            SELECT attendrix_impl.lateness(log, frozen.frozen_at)
            FROM attendrix.notification_log AS log
            WHERE log.user_id = frozen.user_ids[1] AND log.dedup_key = frozen.dedup_keys[1]
        ) AS late
        FROM frozen
    ), counted AS (
        INSERT INTO attendrix_impl.tally (
            provider, notification_type, late_within, recipients, late_seconds)
        SELECT 'onesignal', notification_type, bounds[width_bucket(late, bounds) + 1],
               sum(recipients), sum(recipients * late)
        FROM timed, attendrix_impl.lateness_bounds() AS bounds
        GROUP BY 2, 3
    ), recipient AS (
        SELECT idempotency_key, title, body, frozen_at,
               unnest(user_ids) AS user_id, unnest(dedup_keys) AS dedup_key
        FROM frozen
    ), marked AS (
        UPDATE attendrix.notification_log AS log
        SET outcome = 'sending',
            reason = 'on its way to OneSignal',
            due_at = NULL,
            decided_at = recipient.frozen_at,
            idempotency_key = recipient.idempotency_key,
            title = recipient.title,
            body = recipient.body
        FROM recipient
        WHERE log.user_id = ANY (ARRAY[recipient.user_id]) AND log.dedup_key = recipient.dedup_key
          AND log.outcome IN ('pending', 'held')
        RETURNING 1
    )
    SELECT (SELECT count(*) FROM marked) = (SELECT sum(cardinality(user_ids)) FROM frozen)
    INTO is_complete;
    IF NOT is_complete THEN
        RAISE serialization_failure
        USING MESSAGE = 'a log row changed while its push was being decided';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.freeze_pushes IS
    'Stores the calls to make, already claimed, and marks their recipients'' log rows.';

CREATE OR REPLACE FUNCTION attendrix_impl.settle_pushes(answers jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH settled AS (
        DELETE FROM attendrix_impl.push_call
        USING jsonb_to_recordset(answers) AS answer (
            idempotency_key uuid, onesignal_id text, unsubscribed jsonb)
        WHERE push_call.idempotency_key = ANY (ARRAY[answer.idempotency_key])
        RETURNING push_call.idempotency_key, push_call.user_ids, push_call.dedup_keys,
                  answer.onesignal_id, nullif(answer.unsubscribed, '[]') AS unsubscribed
    ), recipient AS (
        SELECT idempotency_key, onesignal_id, unsubscribed,
               unnest(user_ids) AS user_id, unnest(dedup_keys) AS dedup_key
        FROM settled
    ), known AS (
        DELETE FROM attendrix_impl.notice USING recipient
        WHERE recipient.dedup_key ^@ 'class_change:'
          AND notice.user_id = ANY (ARRAY[recipient.user_id])
          AND notice.settled_by = recipient.dedup_key
    ), answered AS (
        UPDATE attendrix.notification_log AS log
        SET onesignal_id = recipient.onesignal_id,
            decided_at = now(),
            outcome = CASE
                WHEN recipient.onesignal_id IS NULL THEN 'no_device'
                WHEN recipient.unsubscribed ? recipient.user_id::text THEN 'no_device'
                ELSE 'accepted'
            END,
            reason = CASE
                WHEN recipient.onesignal_id IS NULL THEN 'no subscribed device'
                WHEN recipient.unsubscribed ? recipient.user_id::text
                    THEN 'no subscribed device: OneSignal skipped one of this student''s, '
                         'though another may have been reached'
                ELSE 'accepted by OneSignal'
            END
        FROM recipient
        WHERE log.user_id = ANY (ARRAY[recipient.user_id]) AND log.dedup_key = recipient.dedup_key
          AND log.idempotency_key = recipient.idempotency_key
        RETURNING log.notification_type, log.outcome
    )
    INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
    SELECT 'onesignal', notification_type, outcome, count(*) FROM answered
    GROUP BY notification_type, outcome;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_pushes IS
    'Records OneSignal''s answers in the log, and deletes their calls.';

-- Claims on frozen calls, which have left the queue: what queue/claims.sql is to messages. A call's
-- claim is its idempotency key.

CREATE OR REPLACE FUNCTION attendrix_impl.renew_push_calls(keys uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    claimed_until timestamptz := clock_timestamp() + attendrix_impl.setting('visibility_timeout');
BEGIN
    UPDATE attendrix_impl.push_call
    SET due_at = claimed_until
    WHERE idempotency_key = ANY (keys) AND claimed;
END $$;
COMMENT ON FUNCTION attendrix_impl.renew_push_calls IS
    'Extends the claims on calls that are still running.';

CREATE OR REPLACE FUNCTION attendrix_impl.stray_push_suspects(kept uuid[]) RETURNS json
STABLE RETURN to_json(ARRAY(
    SELECT json_build_object('claim', idempotency_key, 'history', history, 'expires_at', expires_at)
    FROM attendrix_impl.push_call
    WHERE claimed AND suspect AND idempotency_key <> ALL (kept)
));
COMMENT ON FUNCTION attendrix_impl.stray_push_suspects IS
    'The tickets of calls that were running alone when the last worker ended.';

CREATE OR REPLACE FUNCTION attendrix_impl.release_push_calls(kept uuid[], crashed boolean) RETURNS void
BEGIN ATOMIC
    UPDATE attendrix_impl.push_call
    SET claimed = false, suspect = suspect OR crashed, due_at = clock_timestamp()
    WHERE claimed AND idempotency_key <> ALL (kept);
END;
COMMENT ON FUNCTION attendrix_impl.release_push_calls IS
    'Frees every call but those kept. After a crash they become suspects, to be retried alone.';

CREATE OR REPLACE FUNCTION attendrix_impl.next_push_suspect() RETURNS timestamptz
STABLE RETURN (SELECT min(due_at) FROM attendrix_impl.push_call WHERE suspect);
COMMENT ON FUNCTION attendrix_impl.next_push_suspect IS
    'When a call that was unsettled at a crash is next due.';

CREATE OR REPLACE FUNCTION attendrix_impl.claim_push_retries(
    room integer, most_recipients integer, busy uuid[], suspects_only boolean, at timestamptz
) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    retries json;
BEGIN
    WITH due AS (
        SELECT idempotency_key, tried_at, cardinality(user_ids) AS recipients
        FROM attendrix_impl.push_call
        WHERE NOT claimed
          AND due_at <= at
          AND idempotency_key <> ALL (busy)
          AND (suspect OR NOT suspects_only)
        ORDER BY content -> 'urgent' DESC, due_at
        LIMIT room
    ), counted AS (
        SELECT *, sum(recipients) OVER (ROWS UNBOUNDED PRECEDING) AS recipients_so_far FROM due
    ), taken AS (
        UPDATE attendrix_impl.push_call
        SET claimed = true,
            suspect = suspects_only,
            tried_at = at,
            due_at = at + attendrix_impl.setting('visibility_timeout')
        FROM counted
        WHERE push_call.idempotency_key = ANY (ARRAY[counted.idempotency_key])
          AND counted.recipients_so_far <= most_recipients
        RETURNING json_build_object(
            'call', push_call, 'history', push_call.history, 'counted_at', counted.tried_at
        ) AS retry
    )
    SELECT coalesce(json_agg(retry), '[]') INTO retries FROM taken;
    RETURN retries;
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_push_retries IS
    'Claims calls that are due another try, urgent ones first.';

-- Pushes that did not go through at once.

CREATE OR REPLACE FUNCTION attendrix_impl.setback_reason(cause text, is_final boolean) RETURNS text
IMMUTABLE RETURN CASE WHEN is_final THEN 'failed: ' ELSE 'it will be tried again: ' END || cause;
COMMENT ON FUNCTION attendrix_impl.setback_reason IS 'What the log says of a push after a setback.';

CREATE OR REPLACE FUNCTION attendrix_impl.note_on_recipients(notes jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH recipient AS (
        SELECT note.*,
               unnest(push_call.user_ids) AS user_id,
               unnest(push_call.dedup_keys) AS dedup_key
        FROM jsonb_to_recordset(notes) AS note (idempotency_key uuid, outcome text, reason text)
        JOIN attendrix_impl.push_call
          ON push_call.idempotency_key = ANY (ARRAY[note.idempotency_key])
    ), noted AS (
        UPDATE attendrix.notification_log AS log
        SET outcome = recipient.outcome, reason = recipient.reason, decided_at = now()
        FROM recipient
        WHERE log.user_id = ANY (ARRAY[recipient.user_id]) AND log.dedup_key = recipient.dedup_key
          AND log.idempotency_key = recipient.idempotency_key
          AND (log.outcome, log.reason) <> (recipient.outcome, recipient.reason)
        RETURNING log.notification_type, log.outcome
    )
    INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
    SELECT 'onesignal', notification_type, outcome, count(*) FROM noted
    WHERE outcome NOT IN ('held', 'sending')
    GROUP BY notification_type, outcome;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_on_recipients IS
    'Gives the log rows of calls an outcome and a reason.';

CREATE OR REPLACE FUNCTION attendrix_impl.set_back_push_calls(rulings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    notes jsonb;
BEGIN
    WITH changed AS (
        UPDATE attendrix_impl.push_call
        SET claimed = false,
            suspect = ruling.suspect,
            due_at = clock_timestamp() + make_interval(secs => ruling.delay),
            history = ruling.history || jsonb_build_object('rejected', ruling.fatal)
        FROM jsonb_to_recordset(rulings) AS ruling (
            claim uuid, history jsonb, reason text, delay float8, suspect boolean, fatal boolean)
        WHERE push_call.idempotency_key = ANY (ARRAY[ruling.claim]) AND push_call.claimed
        RETURNING push_call.idempotency_key, push_call.user_ids, push_call.history, ruling.reason,
                  ruling.delay IS NULL AS is_final
    ), buried AS (
        INSERT INTO attendrix_impl.dead_letter (queue, idempotency_key, user_id, reason, attempts)
        SELECT 'notification_queue', idempotency_key,
               CASE WHEN cardinality(user_ids) = 1 THEN user_ids[1] END,
               reason, (history -> 'attempts')::integer
        FROM changed
        WHERE is_final
    )
    SELECT jsonb_agg(jsonb_build_object(
        'idempotency_key', idempotency_key,
        'outcome', CASE WHEN is_final THEN 'failed' ELSE 'sending' END,
        'reason', attendrix_impl.setback_reason(reason, is_final)))
    INTO notes
    FROM changed;
    PERFORM attendrix_impl.note_on_recipients(notes);
END $$;
COMMENT ON FUNCTION attendrix_impl.set_back_push_calls IS
    'Schedules the next try of calls or, with no delay, makes them dead letters.';

CREATE OR REPLACE FUNCTION attendrix_impl.set_back_log_rows(rulings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH changed AS (
        UPDATE attendrix.notification_log AS log
        SET attempts = ruling.attempts,
            due_at = clock_timestamp() + make_interval(secs => ruling.delay),
            decided_at = now(),
            outcome = CASE WHEN ruling.delay IS NULL THEN 'failed' ELSE 'held' END,
            reason = attendrix_impl.setback_reason(ruling.reason, ruling.delay IS NULL)
        FROM jsonb_to_recordset(rulings) AS ruling (
            user_id uuid, dedup_key text, attempts integer, reason text, delay float8)
        WHERE log.user_id = ANY (ARRAY[ruling.user_id]) AND log.dedup_key = ruling.dedup_key
          AND log.outcome IN ('pending', 'held')
        RETURNING ruling.*, log.notification_type
    ), counted AS (
        INSERT INTO attendrix_impl.tally (provider, notification_type, outcome, recipients)
        SELECT 'onesignal', notification_type, 'failed', count(*) FROM changed
        WHERE delay IS NULL
        GROUP BY notification_type
    )
    INSERT INTO attendrix_impl.dead_letter (queue, user_id, dedup_key, reason, attempts)
    SELECT 'notification_queue', user_id, dedup_key, reason, attempts
    FROM changed
    WHERE delay IS NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_back_log_rows IS
    'Schedules the next try of rows that raised an error before they had a call or, with no '
    'delay, makes them dead letters.';

CREATE OR REPLACE FUNCTION attendrix_impl.call_recipients(keys uuid[]) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT json_object_agg(wanted, attendrix_impl.candidates(ARRAY(
            SELECT log
            FROM attendrix_impl.push_call,
                 unnest(push_call.user_ids, push_call.dedup_keys) AS recipient (user_id, dedup_key),
                 attendrix.notification_log AS log
            WHERE push_call.idempotency_key = wanted
              AND log.user_id = ANY (ARRAY[recipient.user_id])
              AND log.dedup_key = recipient.dedup_key
        ), clock_timestamp()))
        FROM unnest(keys) AS wanted
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.call_recipients IS
    'The recipients of each call as candidates, by its key, to see whether it is still wanted.';

CREATE OR REPLACE FUNCTION attendrix_impl.withdraw_pushes(withdrawals jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.note_on_recipients(jsonb_agg(jsonb_build_object(
        'idempotency_key', idempotency_key,
        'outcome', outcome,
        'reason', reason || '; an earlier attempt got no clear answer, and may have been delivered'
    )))
    FROM jsonb_to_recordset(withdrawals) AS noted (idempotency_key uuid, outcome text, reason text);

    -- A held call has no place in its recipients' caps, and must find one when it returns.
    UPDATE attendrix_impl.push_call
    SET claimed = false, suspect = false, tried_at = 'epoch', due_at = held.due_at,
        quiet_until = held.quiet_until
    FROM jsonb_to_recordset(withdrawals)
        AS held (idempotency_key uuid, due_at timestamptz, quiet_until timestamptz)
    WHERE push_call.idempotency_key = ANY (ARRAY[held.idempotency_key])
      AND held.due_at IS NOT NULL;

    DELETE FROM attendrix_impl.push_call
    USING jsonb_to_recordset(withdrawals) AS dropped (idempotency_key uuid, due_at timestamptz)
    WHERE push_call.idempotency_key = ANY (ARRAY[dropped.idempotency_key])
      AND dropped.due_at IS NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.withdraw_pushes IS
    'Holds or drops calls that no recipient should get now.';

-- Pushes that wait for the end of a student's quiet hours, which the student may change meanwhile.

CREATE OR REPLACE FUNCTION attendrix_impl.quiet_until(
    at timestamptz, start_second integer, end_second integer, time_zone text
) RETURNS timestamptz
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'quiet_until_wrapper';
COMMENT ON FUNCTION attendrix_impl.quiet_until IS
    'When the quiet that covers an instant ends; NULL if it is not quiet.';

CREATE OR REPLACE FUNCTION attendrix_impl.wakes_before(student uuid, held_until timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM attendrix_app.students
        WHERE user_id = student AND held_until - interval '1 second' > coalesce(
            attendrix_impl.quiet_until(
                now(), date_part('epoch', quiet_start)::integer,
                date_part('epoch', quiet_end)::integer, coalesce(time_zone, '')),
            now())
    );
EXCEPTION WHEN data_exception THEN
    -- One student's unreadable row keeps only their own push waiting.
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix_impl.wakes_before IS
    'Whether a student''s quiet hours, as they are now, end sooner than this.';

CREATE OR REPLACE FUNCTION attendrix_impl.release_from_quiet_hours() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH held AS MATERIALIZED (
        SELECT user_id, dedup_key, due_at FROM attendrix.notification_log
        WHERE urgent = ANY ('{false, true}') AND due_at > now() AND due_at = quiet_until
    ), freed AS MATERIALIZED (
        SELECT user_id, dedup_key FROM held WHERE attendrix_impl.wakes_before(user_id, due_at)
    )
    UPDATE attendrix.notification_log AS log
    SET due_at = now()
    FROM freed
    WHERE log.user_id = ANY (ARRAY[freed.user_id]) AND log.dedup_key = freed.dedup_key
      AND (log.due_at = log.quiet_until) IS TRUE;

    UPDATE attendrix_impl.push_call
    SET due_at = now()
    WHERE NOT claimed AND due_at > now() AND due_at = quiet_until AND EXISTS (
        SELECT FROM unnest(user_ids) AS student WHERE attendrix_impl.wakes_before(student, due_at)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.release_from_quiet_hours IS
    'Has log rows and calls decided again if the quiet hours that hold them now end sooner. It '
    'writes no others.';


-- Questions about it.
-- The answer to "what would I get?".

CREATE OR REPLACE FUNCTION attendrix_impl.decide_push(candidate text, at timestamptz) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'decide_push_wrapper';
COMMENT ON FUNCTION attendrix_impl.decide_push IS
    'The worker''s decision for one candidate: its text, or an outcome and a reason.';

CREATE OR REPLACE FUNCTION attendrix_impl.with_real_subject(push attendrix.notification_log)
RETURNS attendrix.notification_log
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class attendrix_impl.published :=
        attendrix_impl.published_item('class', push.vars ->> 'class_id');
    named_meal attendrix_impl.meal := (
        SELECT known FROM attendrix_impl.meal AS known
        WHERE known.meal = attendrix_impl.meal_key(push.vars ->> 'meal')
    );
BEGIN
    IF class.item_id IS NOT NULL AND push.notification_type = 'class_reminder' THEN
        push.subject := 'class:' || class.item_id;
        push.vars := nullif(push.vars - 'class_id', '{}');
    ELSIF push.notification_type = 'mess_reminder' AND named_meal.meal IS NOT NULL
      AND push.vars - 'meal' = '{}' THEN
        push.subject := 'meal:' || named_meal.meal;
        push.vars := NULL;
        push.subject_at := (
            SELECT min(served)
            FROM attendrix_app.students AS student,
                 attendrix_impl.local_date(push.due_at, student.time_zone) AS today,
                 generate_series(0, 1) AS shift,
                 attendrix_impl.local_instant(
                     today + shift + named_meal.served_at, student.time_zone) AS served
            WHERE student.user_id = push.user_id AND served > push.due_at
        );
    ELSIF push.notification_type = 'attendance_alert' THEN
        push.subject := 'course:' || (push.vars ->> 'course_id');
    ELSIF push.vars = '{}' THEN
        push.subject := CASE push.notification_type
            WHEN 'daily_brief' THEN 'day'
            WHEN 'weekly_summary' THEN 'week'
        END;
    END IF;
    RETURN push;
END $$;
COMMENT ON FUNCTION attendrix_impl.with_real_subject IS
    'A log row for a preview, tied to the class, meal or course that its variables name.';

CREATE OR REPLACE FUNCTION attendrix_impl.as_preview(decision jsonb)
RETURNS TABLE (
    would_send boolean, outcome text, reason text, title text, body text, deep_link text,
    held_until timestamptz
)
STABLE BEGIN ATOMIC
    SELECT decision ? 'body',
           coalesce(decision ->> 'outcome', 'would_send'),
           coalesce(decision ->> 'reason', 'it would be sent, unless the student is at their cap'),
           decision ->> 'title',
           decision ->> 'body',
           decision ->> 'deep_link',
           (decision ->> 'due_at')::timestamptz;
END;
COMMENT ON FUNCTION attendrix_impl.as_preview IS 'A decision in the columns that previews have.';

CREATE OR REPLACE FUNCTION attendrix.preview_notification(
    user_id uuid, notification_type text, vars jsonb DEFAULT '{}', at timestamptz DEFAULT now(),
    dedup_key text DEFAULT 'preview',
    OUT would_send boolean, OUT outcome text, OUT reason text, OUT title text, OUT body text,
    OUT deep_link text, OUT held_until timestamptz
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind attendrix.active_notification_types := attendrix_impl.known_type(notification_type);
    fault text := coalesce(
        attendrix_impl.vars_fault(vars),
        attendrix_impl.push_message_fault(jsonb_build_object(
            'user_ids', '[]'::jsonb,
            'notification_type', kind.notification_type,
            'vars', vars,
            'dedup_key', dedup_key)::text));
    push attendrix.notification_log;
    decision jsonb;
BEGIN
    PERFORM attendrix_impl.require('user_id', user_id IS NOT NULL);
    PERFORM attendrix_impl.require_instant(at);
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    END IF;

    push.user_id := user_id;
    push.dedup_key := dedup_key;
    push.notification_type := kind.notification_type;
    push.urgent := kind.urgent;
    push.due_at := at;
    push.expires_at := at + kind.lifetime;
    push.vars := coalesce(nullif(vars, 'null'), '{}');
    BEGIN
        PERFORM attendrix_impl.catch_up();
        push := attendrix_impl.with_real_subject(push);
        decision :=
            attendrix_impl.decide_push(attendrix_impl.candidates(ARRAY[push], at) ->> 0, at);
        PERFORM attendrix_impl.undo();
    EXCEPTION WHEN triggered_action_exception THEN
        NULL;
    END;
    IF EXISTS (
        SELECT FROM attendrix.notification_log AS log
        WHERE log.user_id = push.user_id AND log.dedup_key = push.dedup_key
    ) THEN
        decision := jsonb_build_object(
            'outcome', 'duplicate',
            'reason', 'the student already has a notification with this dedup key');
    END IF;

    SELECT * INTO would_send, outcome, reason, title, body, deep_link, held_until
    FROM attendrix_impl.as_preview(decision);
END $$;
COMMENT ON FUNCTION attendrix.preview_notification IS
    'What one student would get at that instant, or why nothing. Sends and stores nothing.';

-- The answer to "what would this student hear if all that waits were published?".

CREATE OR REPLACE FUNCTION attendrix.preview_changes(
    user_id uuid,
    OUT would_send boolean, OUT notification_type text, OUT outcome text, OUT reason text,
    OUT title text, OUT body text, OUT deep_link text, OUT held_until timestamptz
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    push attendrix.notification_log;
    decision jsonb;
BEGIN
    PERFORM attendrix_impl.require_student(user_id);
    BEGIN
        PERFORM attendrix.release_changes();
        push.user_id := user_id;
        push.change := (SELECT change FROM attendrix_impl.publishing);
        push.notification_type := 'timetable_changed';
        push.urgent := true;
        push.created_at := clock_timestamp();
        push.expires_at := push.created_at + interval '7 days';
        -- As log_news() would, but with no burst to wait for.
        INSERT INTO attendrix_impl.told AS known
            (user_id, through, owed_items, changed_at, dedup_key)
        VALUES (push.user_id, attendrix_impl.news_logged_through(), 1, push.created_at,
                'class_change:' || push.change)
        ON CONFLICT ON CONSTRAINT told_pkey DO UPDATE
        SET through = CASE WHEN known.owed_items > 0 THEN known.through
                           ELSE greatest(known.through, excluded.through)
                      END,
            dedup_key = excluded.dedup_key,
            burst = NULL
        RETURNING known.dedup_key INTO push.dedup_key;
        decision := attendrix_impl.decide_push(
            attendrix_impl.candidates(ARRAY[push], push.created_at) ->> 0, push.created_at);
        PERFORM attendrix_impl.undo();
    EXCEPTION WHEN triggered_action_exception THEN
        notification_type := decision ->> 'notification_type';
    END;
    SELECT * INTO would_send, outcome, reason, title, body, deep_link, held_until
    FROM attendrix_impl.as_preview(decision);
END $$;
COMMENT ON FUNCTION attendrix.preview_changes IS
    'The push that one student would get if all pending changes were released, or why none. Sends '
    'and stores nothing.';

-- The answer to "why didn't I get it?".

CREATE OR REPLACE FUNCTION attendrix_impl.is_notice_for(body jsonb, student uuid) RETURNS boolean
IMMUTABLE RETURN strpos(lower(body ->> 'user_ids'), student::text) > 0;
COMMENT ON FUNCTION attendrix_impl.is_notice_for IS
    'Whether a message, even a malformed one, names a student among its recipients.';

CREATE OR REPLACE FUNCTION attendrix_impl.queued_for(student uuid)
RETURNS TABLE (due_at timestamptz, notification_type text, dedup_key text)
STABLE BEGIN ATOMIC
    SELECT vt, attendrix_impl.name_key(body ->> 'notification_type'), body ->> 'dedup_key'
    FROM attendrix_impl.messages('notification_queue')
    WHERE attendrix_impl.is_notice_for(body, student)
    UNION ALL
    SELECT changed_at, notification_type,
           'class_change:' || (SELECT change FROM attendrix_impl.publishing)
    FROM attendrix_impl.news_since(attendrix_impl.news_logged_through())
    WHERE user_id = student
    UNION ALL
    SELECT waiting.due_at, attendrix_impl.announcement_type(waiting.urgent),
           attendrix_impl.announcement_key(waiting.id)
    FROM attendrix_impl.announcement AS waiting
    WHERE waiting.due_at IS NOT NULL AND student IN (
        SELECT attendrix_impl.addressees(waiting.course_id, waiting.lab_group, waiting.batch_id));
END;
COMMENT ON FUNCTION attendrix_impl.queued_for IS
    'What the messages, changes and announcements that have no log rows yet hold for a student.';

CREATE OR REPLACE FUNCTION attendrix_impl.dead_notices_for(student uuid, since timestamptz)
RETURNS TABLE (died_at timestamptz, notification_type text, dedup_key text, reason text)
STABLE BEGIN ATOMIC
    WITH letter AS (
        SELECT msg_id, died_at, reason FROM attendrix_impl.dead_letter
        WHERE queue = 'notification_queue' AND msg_id IS NOT NULL AND died_at >= since
    )
    SELECT letter.died_at, attendrix_impl.name_key(message.body ->> 'notification_type'),
           message.body ->> 'dedup_key', letter.reason
    FROM letter
    JOIN attendrix_impl.messages(
        'notification_queue', ARRAY(SELECT msg_id FROM letter), archived => true
    ) AS message USING (msg_id)
    WHERE attendrix_impl.is_notice_for(message.body, student);
END;
COMMENT ON FUNCTION attendrix_impl.dead_notices_for IS
    'The messages for a student that were given up before they reached the log.';

CREATE OR REPLACE FUNCTION attendrix.explain_notifications(
    user_id uuid, since timestamptz DEFAULT now() - interval '7 days'
) RETURNS TABLE (
    at timestamptz, notification_type text, outcome text, reason text, title text, body text,
    dedup_key text
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    student uuid := user_id;
    earliest timestamptz := coalesce(since, '-infinity');
    why_late text := '; the worker is waiting: ' || (
        SELECT CASE WHEN worker ->> 'pid' IS NULL THEN 'it is not running'
                    ELSE coalesce(worker ->> 'waiting_for', worker #>> '{providers,0,trouble}')
               END
        FROM jsonb_array_elements(attendrix_impl.worker_status() -> 'workers') AS worker
        WHERE worker ->> 'name' = 'notify'
    );
    as_of timestamptz;
BEGIN
    PERFORM attendrix_impl.require('user_id', student IS NOT NULL);
    IF NOT EXISTS (SELECT FROM attendrix_app.students AS known WHERE known.user_id = student)
       AND NOT EXISTS (SELECT FROM attendrix.notification_log AS log WHERE log.user_id = student)
    THEN
        RAISE no_data_found USING MESSAGE = format('there is no student with id %s', student);
    END IF;

    PERFORM attendrix_impl.catch_up();
    as_of := clock_timestamp();
    RETURN QUERY
    WITH logged AS (
        SELECT coalesce(log.due_at, log.decided_at, log.created_at) AS shown_at, log.*
        FROM attendrix.notification_log AS log
        WHERE log.user_id = student
          AND (log.due_at IS NOT NULL OR coalesce(log.decided_at, log.created_at) >= earliest)
    ), upcoming AS (
        SELECT DISTINCT ON (occasion.notification_type) occasion.*
        FROM attendrix_impl.occasions(now(), now() + interval '14 days', student) AS occasion
        ORDER BY occasion.notification_type, occasion.due_at
    ), story (at, notification_type, outcome, reason, title, body, dedup_key) AS (
        SELECT logged.shown_at, logged.notification_type, logged.outcome,
               concat(logged.reason, CASE WHEN logged.due_at <= as_of THEN why_late END),
               logged.title, logged.body, logged.dedup_key COLLATE "default"
        FROM logged
        UNION ALL
        SELECT logged.shown_at, logged.notification_type, 'duplicate',
               format('duplicate: %s more with this dedup key were ignored', logged.duplicates),
               NULL, NULL, logged.dedup_key COLLATE "default"
        FROM logged
        WHERE logged.duplicates > 0
        UNION ALL
        SELECT queued.due_at, queued.notification_type, 'pending',
               concat('waiting in the queue', CASE WHEN queued.due_at <= as_of THEN why_late END),
               NULL, NULL, queued.dedup_key
        FROM attendrix_impl.queued_for(student) AS queued
        UNION ALL
        SELECT dead.died_at, dead.notification_type, 'failed',
               attendrix_impl.setback_reason(dead.reason, is_final => true),
               NULL, NULL, dead.dedup_key
        FROM attendrix_impl.dead_notices_for(student, earliest) AS dead
        UNION ALL
        SELECT upcoming.due_at, upcoming.notification_type, 'upcoming',
               'due next; switches and quiet hours are looked at then',
               NULL, NULL, upcoming.dedup_key
        FROM upcoming
    )
    SELECT * FROM story ORDER BY story.at, story.dedup_key, story.outcome;
    PERFORM attendrix_impl.undo();
EXCEPTION WHEN triggered_action_exception THEN
    RETURN;
END $$;
COMMENT ON FUNCTION attendrix.explain_notifications IS
    'Each notification for a student with its outcome and reason, then the next of each type '
    'within 14 days.';


-- Summaries, reports, e-mail and the picture of the day.

-- The job worker's claims on its messages. src/jobs/store.rs is the other half.

CREATE OR REPLACE FUNCTION attendrix_impl.claim_job(
    room_for_nasa boolean, room_for_service boolean, room_for_mail boolean, busy bigint[],
    suspects_only boolean
) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    room_for_summary boolean := CASE
        WHEN EXISTS (SELECT FROM attendrix.summary_generator WHERE url IS NOT NULL)
        THEN room_for_service
        -- A SQL generator holds the worker's main thread, so no call may be in flight.
        ELSE busy = '{}'
    END;
    barred_jobs text[] := ARRAY(
        SELECT 'summary' WHERE NOT room_for_summary
        UNION ALL
        SELECT 'apod' WHERE NOT room_for_nasa
        UNION ALL
        SELECT 'email' WHERE NOT room_for_mail
    );
    due bigint[] := attendrix_impl.due_job(barred_jobs, busy, suspects_only);
BEGIN
    RETURN (
        SELECT attendrix_impl.envelope(claimed.msg_id, claimed.body::text, claimed.headers)
        FROM attendrix_impl.claim_messages('scheduled_job_queue', due, suspects_only) AS claimed
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_job IS
    'Claims the message that has been due longest, of those that the job worker has room for.';

CREATE OR REPLACE FUNCTION attendrix_impl.hold_job(msg_id bigint, claim uuid) RETURNS jsonb
STRICT RETURN (attendrix_impl.claimed_message('scheduled_job_queue', msg_id, claim)).body;
COMMENT ON FUNCTION attendrix_impl.hold_job IS
    'Locks a claimed message and returns its body; NULL if the claim is lost.';

CREATE OR REPLACE FUNCTION attendrix_impl.end_job(msg_id bigint, claim uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.hold_job(msg_id, claim) IS NOT NULL THEN
        PERFORM attendrix_impl.delete_messages('scheduled_job_queue', ARRAY[msg_id]);
    END IF;
    PERFORM attendrix_impl.drop_holds(claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.end_job IS
    'Deletes a claimed message, and releases its run lock.';

-- Periods, cron expressions and zones. The rules are in crates/rules/src/summary.

CREATE OR REPLACE FUNCTION attendrix.summary_period(period_type text, at timestamptz, time_zone text)
RETURNS TABLE (period_key text, period_start timestamptz, period_end timestamptz)
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 1 AS 'MODULE_PATHNAME', 'summary_period_wrapper';
COMMENT ON FUNCTION attendrix.summary_period IS
    'The last half_year or quarterly period that has ended by this instant in the zone. Its end is '
    'excluded.';

CREATE OR REPLACE FUNCTION attendrix_impl.named_period(period_type text, period_key text, time_zone text)
RETURNS TABLE (key text, period_start timestamptz, period_end timestamptz)
LANGUAGE c IMMUTABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'named_period_wrapper';
COMMENT ON FUNCTION attendrix_impl.named_period IS 'The bounds of a period such as 2026-Q4.';

CREATE OR REPLACE FUNCTION attendrix_impl.scheduled_runs(
    period_type text, cron_expression text, time_zone text, at timestamptz, upcoming integer
) RETURNS TABLE (period_key text, due_at timestamptz)
LANGUAGE c IMMUTABLE STRICT ROWS 8 AS 'MODULE_PATHNAME', 'scheduled_runs_wrapper';
COMMENT ON FUNCTION attendrix_impl.scheduled_runs IS
    'The runs that fell due in the two years up to an instant, and this many after it.';

CREATE OR REPLACE FUNCTION attendrix_impl.checked_period_type(period_type text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'checked_period_type_wrapper';
COMMENT ON FUNCTION attendrix_impl.checked_period_type IS
    'The period type''s proper spelling, or an error.';

CREATE OR REPLACE FUNCTION attendrix_impl.checked_cron(cron_expression text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'checked_cron_wrapper';
COMMENT ON FUNCTION attendrix_impl.checked_cron IS
    'The expression, or an error if it is invalid or never fires.';

CREATE OR REPLACE FUNCTION attendrix_impl.checked_zone(time_zone text) RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'checked_zone_wrapper';
COMMENT ON FUNCTION attendrix_impl.checked_zone IS
    'The zone''s proper spelling, or an error. NULL gives the default zone.';

CREATE OR REPLACE FUNCTION attendrix_impl.local_clock(at timestamptz, time_zone text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'local_clock_wrapper';
COMMENT ON FUNCTION attendrix_impl.local_clock IS
    'What clocks in the zone show, by our zone data; the server''s may lack the name.';

-- Semesters, whose bounds are the app's; and the periods of any type, for an organisation.

CREATE OR REPLACE FUNCTION attendrix_impl.semesters(organisation text, time_zone text)
RETURNS TABLE (period_key text, period_start timestamptz, period_end timestamptz)
LANGUAGE plpgsql STABLE ROWS 8 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- After an update from 0.1.0, the ticks run before setup() has made the view.
    IF to_regclass('attendrix_app.semesters') IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT to_char(semester.first_day::timestamp, 'YYYY-"S"MM'),
           attendrix_impl.local_instant(min(semester.first_day), time_zone),
           attendrix_impl.local_instant(max(semester.last_day) + 1, time_zone)
    FROM attendrix_app.semesters AS semester
    WHERE semester.organisation_id = organisation
      AND semester.first_day BETWEEN '1900-01-01' AND semester.last_day
      AND semester.last_day < '3000-01-01'
    GROUP BY 1;
END $$;
COMMENT ON FUNCTION attendrix_impl.semesters IS
    'An organisation''s semesters, each named by its first month, as in 2026-S07.';

CREATE OR REPLACE FUNCTION attendrix_impl.last_period(
    organisation text, period_type text, at timestamptz, time_zone text
) RETURNS TABLE (period_key text, period_start timestamptz, period_end timestamptz)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.checked_period_type(period_type) = 'semester' THEN
        RETURN QUERY
        SELECT * FROM attendrix_impl.semesters(organisation, time_zone) AS semester
        WHERE semester.period_end <= at
        ORDER BY semester.period_end DESC, semester.period_start
        LIMIT 1;
    ELSE
        RETURN QUERY SELECT * FROM attendrix.summary_period(period_type, at, time_zone);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.last_period IS
    'An organisation''s last period of a type that has ended by an instant, if there is one.';

CREATE OR REPLACE FUNCTION attendrix_impl.period_of(
    organisation text, period_type text, key text, time_zone text
) RETURNS TABLE (period_key text, period_start timestamptz, period_end timestamptz)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF period_type <> 'semester' THEN
        RETURN QUERY SELECT * FROM attendrix_impl.named_period(period_type, key, time_zone);
    ELSIF attendrix_impl.name_key(key) !~ '^[0-9]{4}-s(0[1-9]|1[0-2])$' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('"%s" is not a period of this type, such as 2026-S07', left(key, 100)),
            HINT = 'A semester is named by the month in which it begins.';
    ELSE
        RETURN QUERY
        SELECT * FROM attendrix_impl.semesters(organisation, time_zone) AS semester
        WHERE semester.period_key = upper(attendrix_impl.trimmed(key));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.period_of IS
    'The bounds of an organisation''s period by its key; no row if it has no such semester.';

CREATE OR REPLACE FUNCTION attendrix_impl.period_name(
    period_key text, period_start timestamptz, period_end timestamptz, time_zone text
) RETURNS text
STABLE RETURN CASE
    WHEN period_key ~ '-S[0-9]{2}$' THEN format('%s–%s semester',
        to_char(attendrix_impl.local_date(period_start, time_zone)::timestamp, 'Mon'),
        to_char((attendrix_impl.local_date(period_end, time_zone) - 1)::timestamp, 'Mon YYYY'))
    ELSE right(period_key, 2) || ' ' || left(period_key, 4)
END;
COMMENT ON FUNCTION attendrix_impl.period_name IS 'What a reader calls a period, such as Q4 2026.';

CREATE OR REPLACE FUNCTION attendrix_impl.first_run(cron_expression text, since timestamptz, time_zone text)
RETURNS timestamptz
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'first_run_wrapper';
COMMENT ON FUNCTION attendrix_impl.first_run IS
    'The first time that an expression names from an instant on.';

-- Which organisations get summaries, and in which zone.

CREATE OR REPLACE FUNCTION attendrix_impl.known_organisation(id text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    alike text[];
BEGIN
    IF EXISTS (SELECT FROM attendrix_app.organisations WHERE organisation_id = id) THEN
        RETURN id;
    END IF;
    alike := ARRAY(
        SELECT DISTINCT organisation_id FROM attendrix_app.organisations
        WHERE lower(btrim(organisation_id)) = attendrix_impl.name_key(id)
        ORDER BY organisation_id
    );
    IF cardinality(alike) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'unknown organisation ' || coalesce('"' || left(id, 100) || '"', 'NULL'),
            HINT = 'The view attendrix.summary_schedule lists them.';
    ELSIF cardinality(alike) > 1 THEN
        RAISE invalid_parameter_value
        USING MESSAGE = format('organisation "%s" could be any of %s', left(id, 100), alike);
    END IF;
    RETURN alike[1];
END $$;
COMMENT ON FUNCTION attendrix_impl.known_organisation IS
    'An organisation''s id as the app spells it, given in any letter case, or an error.';

CREATE OR REPLACE FUNCTION attendrix_impl.organisations(ids text[] DEFAULT NULL)
RETURNS TABLE (organisation_id text, name text, time_zone text, enabled_since timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known_ids text[];
BEGIN
    IF to_regclass('attendrix_app.organisations') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the app''s tables are not attached',
            HINT = 'Run SELECT attendrix.setup().';
    ELSIF cardinality(ids) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'organisation_ids is empty',
            HINT = 'Pass NULL for all organisations.';
    END IF;
    known_ids := (SELECT array_agg(attendrix_impl.known_organisation(id)) FROM unnest(ids) AS id);
    RETURN QUERY
    SELECT DISTINCT ON (organisation.organisation_id)
           organisation.organisation_id,
           organisation.name,
           attendrix_impl.checked_zone(own_zone.time_zone),
           CASE WHEN flag.organisation_id IS NOT NULL THEN flag.enabled_since
                ELSE (SELECT now() FROM attendrix_impl.summary_flag_for_all)
           END
    FROM attendrix_app.organisations AS organisation
    LEFT JOIN attendrix_impl.organisation_zone AS own_zone USING (organisation_id)
    LEFT JOIN attendrix_impl.summary_flag AS flag USING (organisation_id)
    WHERE attendrix_impl.is_usable_id(organisation.organisation_id)
      AND (known_ids IS NULL OR organisation.organisation_id = ANY (known_ids))
    ORDER BY organisation.organisation_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.organisations IS
    'These organisations, or all, with their zone and flag. An empty list or an unknown id is an '
    'error.';

CREATE OR REPLACE FUNCTION attendrix.set_organisation_time_zone(organisation_id text, time_zone text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given_id text := organisation_id;
    known_id text := (
        SELECT known.organisation_id FROM attendrix_impl.organisations(ARRAY[given_id]) AS known
    );
BEGIN
    IF time_zone IS NULL THEN
        DELETE FROM attendrix_impl.organisation_zone AS own_zone
        WHERE own_zone.organisation_id = known_id;
    ELSE
        INSERT INTO attendrix_impl.organisation_zone (organisation_id, time_zone)
        VALUES (known_id, attendrix_impl.checked_zone(time_zone))
        ON CONFLICT ON CONSTRAINT organisation_zone_pkey DO UPDATE
        SET time_zone = excluded.time_zone;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.set_organisation_time_zone IS
    'Sets the zone of an organisation''s periods and schedule. NULL means '
    'attendrix.default_time_zone.';

CREATE OR REPLACE FUNCTION attendrix.enable_summaries(
    organisation_ids text[] DEFAULT NULL, since timestamptz DEFAULT now()
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require('since', since IS NOT NULL);
    INSERT INTO attendrix_impl.summary_flag AS flag (organisation_id, enabled_since)
    SELECT organisation_id, since FROM attendrix_impl.organisations(organisation_ids)
    -- Repeating the call must not forget a run that is waiting to be caught up.
    ON CONFLICT (organisation_id) DO UPDATE SET enabled_since = least(flag.enabled_since, since);
    IF organisation_ids IS NULL THEN
        INSERT INTO attendrix_impl.summary_flag_for_all (only_row) VALUES (true)
        ON CONFLICT DO NOTHING;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.enable_summaries IS
    'Switches summaries on for these organisations, or for all present and future. Only runs due '
    'from since on are made.';

CREATE OR REPLACE FUNCTION attendrix.disable_summaries(organisation_ids text[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF organisation_ids IS NULL THEN
        DELETE FROM attendrix_impl.summary_flag_for_all WHERE true;
        DELETE FROM attendrix_impl.summary_flag WHERE true;
    ELSE
        INSERT INTO attendrix_impl.summary_flag (organisation_id, enabled_since)
        SELECT organisation_id, NULL FROM attendrix_impl.organisations(organisation_ids)
        ON CONFLICT (organisation_id) DO UPDATE SET enabled_since = NULL;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.disable_summaries IS
    'Switches summaries off for these organisations, or for all. Runs that are queued are '
    'cancelled.';

-- When summaries are made: a cron expression for each period type, on each organisation's clocks.

CREATE OR REPLACE VIEW attendrix_impl.active_summary_cron AS
SELECT period_type,
       coalesce(own.cron_expression, stock.cron_expression) AS cron_expression,
       coalesce(own.set_at, '-infinity') AS set_at
FROM (
    VALUES ('half_year', '0 0 1 1,7 *'), ('quarterly', '0 0 1 1,4,7,10 *')
) AS stock (period_type, cron_expression)
FULL JOIN attendrix_impl.summary_cron AS own USING (period_type);
COMMENT ON VIEW attendrix_impl.active_summary_cron IS
    'The expression in force for each period type. Semesters have none until one is set.';

CREATE OR REPLACE FUNCTION attendrix_impl.runs_of(
    organisation text, period_type text, cron_expression text, time_zone text, at timestamptz,
    upcoming integer
) RETURNS TABLE (period_key text, due_at timestamptz)
LANGUAGE plpgsql STABLE ROWS 8 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF period_type = 'semester' THEN
        RETURN QUERY
        SELECT semester.period_key, run.due_at
        FROM attendrix_impl.semesters(organisation, time_zone) AS semester
        CROSS JOIN attendrix_impl.first_run(
            cron_expression, semester.period_end, time_zone) AS run (due_at)
        WHERE run.due_at > at - interval '2 years' AND (run.due_at <= at OR upcoming > 0);
    ELSE
        RETURN QUERY SELECT * FROM attendrix_impl.scheduled_runs(
            period_type, cron_expression, time_zone, at, upcoming);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.runs_of IS
    'An organisation''s runs that fell due in the two years up to an instant, and upcoming ones.';

CREATE OR REPLACE FUNCTION attendrix_impl.set_summary_cron(kind text, expression text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    checked text := attendrix_impl.checked_cron(expression);
BEGIN
    PERFORM attendrix_impl.require('cron_expression', checked IS NOT NULL);
    INSERT INTO attendrix_impl.summary_cron (period_type, cron_expression)
    SELECT kind, checked
    -- Repeating the call must not forget a run that is waiting to be caught up.
    WHERE NOT EXISTS (
        SELECT FROM attendrix_impl.active_summary_cron AS active
        WHERE active.period_type = kind AND active.cron_expression = checked
    )
    ON CONFLICT (period_type) DO UPDATE
    SET cron_expression = excluded.cron_expression, set_at = excluded.set_at;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_summary_cron IS
    'Checks and stores a period type''s expression.';

CREATE OR REPLACE FUNCTION attendrix.schedule_half_year_run(cron_expression text DEFAULT '0 0 1 1,7 *')
RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_summary_cron('half_year', cron_expression);
COMMENT ON FUNCTION attendrix.schedule_half_year_run IS
    'Sets when the half-year just ended is summarised, on each organisation''s own clocks.';

CREATE OR REPLACE FUNCTION attendrix.schedule_quarterly_run(cron_expression text DEFAULT '0 0 1 1,4,7,10 *')
RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_summary_cron('quarterly', cron_expression);
COMMENT ON FUNCTION attendrix.schedule_quarterly_run IS
    'Sets when the quarter just ended is summarised, on each organisation''s own clocks.';

CREATE OR REPLACE FUNCTION attendrix.schedule_semester_run(cron_expression text DEFAULT '0 0 * * *')
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cron_expression IS NULL THEN
        DELETE FROM attendrix_impl.summary_cron WHERE period_type = 'semester';
    ELSE
        PERFORM attendrix_impl.set_summary_cron('semester', cron_expression);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.schedule_semester_run IS
    'Has each semester summarised at the first such time after its last day, on each '
    'organisation''s own clocks. NULL stops that.';

CREATE OR REPLACE FUNCTION attendrix_impl.upcoming_summaries()
RETURNS TABLE (
    organisation_id text, period_type text, period_key text, enabled boolean, cron_expression text,
    time_zone text, runs_at timestamptz, runs_at_local timestamp, runs_at_utc timestamp
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('attendrix_app.organisations') IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT organisation.organisation_id,
           schedule.period_type,
           run.period_key,
           (organisation.enabled_since <= run.due_at) IS TRUE,
           schedule.cron_expression,
           organisation.time_zone,
           run.due_at,
           attendrix_impl.local_clock(run.due_at, organisation.time_zone)::timestamp,
           run.due_at AT TIME ZONE 'UTC'
    FROM attendrix_impl.organisations() AS organisation
    CROSS JOIN attendrix_impl.active_summary_cron AS schedule
    CROSS JOIN LATERAL (
        SELECT *
        FROM attendrix_impl.runs_of(
            organisation.organisation_id, schedule.period_type, schedule.cron_expression,
            organisation.time_zone, now(), upcoming => 1
        ) AS coming
        WHERE coming.due_at > now()
        ORDER BY coming.due_at
        LIMIT 1
    ) AS run
    ORDER BY organisation.organisation_id, schedule.period_type;
END $$;
COMMENT ON FUNCTION attendrix_impl.upcoming_summaries IS
    'The rows of attendrix.summary_schedule; a view of ours cannot name the adapter.';

CREATE OR REPLACE VIEW attendrix.summary_schedule AS SELECT * FROM attendrix_impl.upcoming_summaries();
COMMENT ON VIEW attendrix.summary_schedule IS
    'Each organisation''s next run of each period type, in local time and UTC.';

-- A run is one organisation's summary of one period. An argument called "run" is the message that
-- asks for it; attendrix.summary_runs holds its record.

CREATE OR REPLACE FUNCTION attendrix_impl.summary_message(
    organisation_id text, period_type text, period_key text
) RETURNS jsonb
IMMUTABLE RETURN jsonb_build_object(
    'job', 'summary',
    'organisation_id', organisation_id,
    'period_type', period_type,
    'period_key', period_key
);
COMMENT ON FUNCTION attendrix_impl.summary_message IS 'The message that asks for a run.';

CREATE OR REPLACE FUNCTION attendrix_impl.is_run(recorded attendrix.summary_runs, run jsonb) RETURNS boolean
IMMUTABLE RETURN (recorded).organisation_id = run ->> 'organisation_id'
    AND (recorded).period_type = run ->> 'period_type'
    AND (recorded).period_key = run ->> 'period_key';
COMMENT ON FUNCTION attendrix_impl.is_run IS 'Whether a message names this run.';

CREATE OR REPLACE FUNCTION attendrix_impl.recorded_run(run jsonb) RETURNS attendrix.summary_runs
STABLE RETURN (
    SELECT recorded FROM attendrix.summary_runs AS recorded
    WHERE attendrix_impl.is_run(recorded, run)
);
COMMENT ON FUNCTION attendrix_impl.recorded_run IS
    'The record of the run that a message names; NULL if it was never queued.';

CREATE OR REPLACE FUNCTION attendrix_impl.summary_lock(run jsonb) RETURNS text
IMMUTABLE RETURN 'summary:' || (run ->> 'organisation_id') || ':' || (run ->> 'period_key');
COMMENT ON FUNCTION attendrix_impl.summary_lock IS 'The job_id of a run''s lock.';

CREATE OR REPLACE FUNCTION attendrix_impl.summary_lock_holder(run jsonb) RETURNS text
STABLE RETURN (
    SELECT holder FROM attendrix.scheduler_locks WHERE job_id = attendrix_impl.summary_lock(run)
);
COMMENT ON FUNCTION attendrix_impl.summary_lock_holder IS
    'Who holds a run''s lock, as far as that is committed; NULL if nobody does.';

CREATE OR REPLACE FUNCTION attendrix_impl.summary_idempotency_key(run jsonb, revision integer) RETURNS uuid
STABLE RETURN left(
    encode(sha256(convert_to(attendrix_impl.summary_lock(run) || ':' || revision, 'UTF8')), 'hex'),
    32
)::uuid;
COMMENT ON FUNCTION attendrix_impl.summary_idempotency_key IS
    'The key by which a generator knows a repeat. It changes only when a rerun is forced.';

-- The log of the summary scheduler's outcomes.

CREATE OR REPLACE FUNCTION attendrix_impl.log_summary(
    run jsonb, source text, outcome text, metadata jsonb DEFAULT '{}'
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    event attendrix.summary_events;
BEGIN
    INSERT INTO attendrix.summary_events
        (organisation_id, period_type, period_key, source, outcome, metadata)
    VALUES (run ->> 'organisation_id', run ->> 'period_type', run ->> 'period_key',
            source, outcome, jsonb_strip_nulls(metadata))
    RETURNING * INTO event;
    RAISE LOG 'attendrix summary %', row_to_json(event);
    RETURN outcome;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_summary IS
    'Records an outcome as a row and as a line in the server log, and returns it.';

CREATE OR REPLACE FUNCTION attendrix_impl.log_contention(run jsonb, source text) RETURNS text
RETURN attendrix_impl.log_summary(run, source, 'lock_contention', jsonb_build_object(
    'job_id', attendrix_impl.summary_lock(run),
    'holder', attendrix_impl.summary_lock_holder(run)
));
COMMENT ON FUNCTION attendrix_impl.log_contention IS
    'Records that a run''s lock is held, and by whom if that is committed.';

CREATE OR REPLACE FUNCTION attendrix_impl.last_worker_outcome(recorded attendrix.summary_runs) RETURNS text
STABLE RETURN (
    SELECT event.outcome FROM attendrix.summary_events AS event
    WHERE event.at >= (recorded).queued_at
      AND event.source = 'worker'
      AND event.organisation_id = (recorded).organisation_id
      AND event.period_key = (recorded).period_key
    ORDER BY event.at DESC
    LIMIT 1
);
COMMENT ON FUNCTION attendrix_impl.last_worker_outcome IS
    'What the worker last logged of a run since it was queued, or NULL.';

CREATE OR REPLACE FUNCTION attendrix_impl.prune_summaries(before timestamptz, most integer) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pruned bigint;
BEGIN
    DELETE FROM attendrix.summary_events WHERE event_id = ANY (ARRAY(
        SELECT event_id FROM attendrix.summary_events
        WHERE at < before
          -- The tick would log these again while their period is the last.
          AND (outcome <> 'flag_off' OR source <> 'schedule' OR at < now() - interval '1 year')
        ORDER BY at
        LIMIT most
    ));
    GET DIAGNOSTICS pruned = ROW_COUNT;
    RETURN pruned;
END $$;
COMMENT ON FUNCTION attendrix_impl.prune_summaries IS
    'Deletes at most this many old events, and returns how many. Runs and summaries stay.';

-- Queueing a run once, and doing so by hand.

CREATE OR REPLACE FUNCTION attendrix_impl.record_queued_run(run jsonb, zone text, run_revision integer)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix.summary_runs (
        organisation_id, period_type, period_key, period_start, period_end, time_zone,
        status, revision, idempotency_key
    )
    SELECT run ->> 'organisation_id', run ->> 'period_type',
           period.period_key, period.period_start, period.period_end, zone,
           'queued', run_revision, attendrix_impl.summary_idempotency_key(run, run_revision)
    FROM attendrix_impl.period_of(
        run ->> 'organisation_id', run ->> 'period_type', run ->> 'period_key', zone) AS period
    ON CONFLICT (organisation_id, period_type, period_key) DO UPDATE
    SET period_start = excluded.period_start,
        period_end = excluded.period_end,
        time_zone = excluded.time_zone,
        status = excluded.status,
        revision = excluded.revision,
        idempotency_key = excluded.idempotency_key,
        queued_at = excluded.queued_at,
        failed_attempts = 0,
        last_error = NULL,
        result = NULL,
        started_at = NULL,
        finished_at = NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_queued_run IS
    'Writes a run''s record as newly queued, over any earlier one.';

CREATE OR REPLACE FUNCTION attendrix_impl.queue_summary(run jsonb, zone text, source text, force boolean)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    me text := 'backend:' || pg_backend_pid();
    earlier attendrix.summary_runs;
    revision integer;
    outcome text;
BEGIN
    IF NOT attendrix.acquire_run_lock(attendrix_impl.summary_lock(run), holder => me) THEN
        RETURN attendrix_impl.log_contention(run, source);
    END IF;
    earlier := attendrix_impl.recorded_run(run);
    revision := earlier.revision;
    IF earlier.status = 'success' AND NOT force THEN
        outcome := 'already_done';
    ELSIF (earlier.status IN ('queued', 'running')) IS TRUE AND EXISTS (
        SELECT FROM attendrix_impl.messages('scheduled_job_queue') WHERE body @> run
    ) THEN
        outcome := 'already_queued';
    ELSE
        outcome := 'queued';
        revision := coalesce(earlier.revision + force::integer, 1);
        -- One idempotency key always goes with the same bounds, even if the zone has changed since.
        zone := CASE WHEN revision = earlier.revision THEN earlier.time_zone ELSE zone END;
        PERFORM attendrix_impl.record_queued_run(run, zone, revision);
        PERFORM attendrix_impl.enqueue('scheduled_job_queue', run);
    END IF;
    PERFORM attendrix.release_run_lock(attendrix_impl.summary_lock(run), me);
    RETURN attendrix_impl.log_summary(run, source, outcome, jsonb_build_object(
        'revision', revision,
        'forced', nullif(force, false),
        'previous_status', earlier.status,
        'session_user', session_user));
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_summary IS
    'Queues a run under its lock, unless it is done or queued. Never waits. Returns the outcome.';

CREATE OR REPLACE FUNCTION attendrix.execute_summary_job(
    period_type text,
    organisation_ids text[] DEFAULT NULL,
    period text DEFAULT NULL,
    force boolean DEFAULT false
) RETURNS TABLE (organisation_id text, period_key text, outcome text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := attendrix_impl.checked_period_type(period_type);
    organisation record;
    ends_at timestamptz;
    run jsonb;
BEGIN
    PERFORM attendrix_impl.require('period_type', kind IS NOT NULL);
    -- A bad period is an error even where there is no organisation.
    PERFORM attendrix_impl.period_of(NULL, kind, period, 'UTC');
    FOR organisation IN SELECT * FROM attendrix_impl.organisations(organisation_ids) LOOP
        organisation_id := organisation.organisation_id;
        SELECT chosen.period_key, chosen.period_end INTO period_key, ends_at
        FROM attendrix_impl.period_of(organisation_id, kind, coalesce(period, (
            SELECT ended.period_key FROM attendrix_impl.last_period(
                organisation_id, kind, now(), organisation.time_zone) AS ended
        )), organisation.time_zone) AS chosen;
        IF ends_at > now() THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('period %s has not ended for organisation "%s"',
                                 period_key, organisation_id),
                DETAIL = format('It ends at %s.', ends_at);
        END IF;
        run := attendrix_impl.summary_message(organisation_id, kind, period_key);
        IF period_key IS NULL THEN
            outcome := 'no_such_semester';
        ELSIF organisation.enabled_since IS NULL THEN
            outcome := attendrix_impl.log_summary(run, 'manual', 'flag_off');
        ELSE
            outcome := attendrix_impl.queue_summary(
                run, organisation.time_zone, 'manual', force IS TRUE);
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.execute_summary_job IS
    'Queues the last ended period, or a named one such as 2026-Q4, for these organisations or all. '
    'force repeats a finished run. Returns each one''s outcome.';

-- The tick that queues the runs which have fallen due.

CREATE OR REPLACE FUNCTION attendrix_impl.due_summaries(due_by timestamptz)
RETURNS TABLE (
    organisation_id text, period_type text, period_key text, time_zone text, due_at timestamptz,
    enabled boolean
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH organisation AS MATERIALIZED (
        SELECT * FROM attendrix_impl.organisations()
    ), alike AS MATERIALIZED (
        -- Organisations in one zone share their periods, but for semesters.
        SELECT time_zone, period_type, cron_expression, set_at,
               array_agg(organisation_id) AS organisation_ids
        FROM organisation
        CROSS JOIN attendrix_impl.active_summary_cron
        GROUP BY time_zone, period_type, cron_expression, set_at,
                 CASE WHEN period_type = 'semester' THEN organisation_id END
    ), fired AS MATERIALIZED (
        SELECT unnest(organisation_ids) AS organisation_id,
               time_zone, period_type, period_key, due_at, set_at,
               due_at = max(due_at) OVER (PARTITION BY organisation_ids, period_type) AS is_latest
        FROM alike
        CROSS JOIN attendrix_impl.runs_of(
            organisation_ids[1], period_type, cron_expression, time_zone, due_by, upcoming => 0)
    ), scheduled AS (
        SELECT organisation.enabled_since, fired.*, recorded.status
        FROM organisation
        JOIN fired USING (organisation_id)
        LEFT JOIN attendrix.summary_runs AS recorded
            USING (organisation_id, period_type, period_key)
    ), unmade AS (
        SELECT * FROM scheduled
        WHERE due_at >= enabled_since
          AND (status IS NULL OR status = 'cancelled')
          -- A new expression reaches back to the last period only: those that the old one left out
          -- are history.
          AND (due_at >= set_at OR is_latest)
    ), without_message AS (
        SELECT * FROM attendrix.summary_runs AS recorded
        WHERE status IN ('queued', 'running') AND NOT EXISTS (
            SELECT FROM attendrix_impl.messages('scheduled_job_queue') AS message
            WHERE attendrix_impl.is_run(recorded, message.body)
        )
    ), newly_skipped AS (
        SELECT * FROM scheduled
        WHERE enabled_since IS NULL AND is_latest AND status IS NULL AND NOT EXISTS (
            SELECT FROM attendrix.summary_events AS event
            WHERE event.outcome = 'flag_off'
              AND event.source = 'schedule'
              AND event.organisation_id = scheduled.organisation_id
              AND event.period_key = scheduled.period_key
        )
    )
    SELECT organisation_id, period_type, period_key, time_zone, due_at, true
    FROM unmade
    UNION ALL
    SELECT organisation_id, period_type, period_key, time_zone, period_end, true
    FROM without_message
    UNION ALL
    SELECT organisation_id, period_type, period_key, time_zone, due_at, false
    FROM newly_skipped;
END $$;
COMMENT ON FUNCTION attendrix_impl.due_summaries IS
    'The runs to queue by an instant, with those whose message was lost; and, as not enabled, '
    'those that a flag holds back and that have not been logged so.';

CREATE OR REPLACE FUNCTION attendrix.run_due_summaries(at timestamptz DEFAULT now()) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due record;
    run jsonb;
    queued integer := 0;
BEGIN
    PERFORM attendrix_impl.require('at', at IS NOT NULL);
    PERFORM attendrix_impl.require_instant(at);
    PERFORM attendrix_impl.note_tick('attendrix_run_due_summaries');
    -- Detached, the next tick catches up. So it does for one that finds another at work.
    IF to_regclass('attendrix_app.organisations') IS NULL
       OR NOT attendrix.acquire_run_lock('run_due_summaries')
    THEN
        RETURN 0;
    END IF;
    -- A new organisation has no history to be sent.
    INSERT INTO attendrix_impl.summary_flag (organisation_id, enabled_since)
    SELECT organisation_id, least(at, now())
    FROM attendrix_impl.organisations()
    CROSS JOIN attendrix_impl.summary_flag_for_all
    ON CONFLICT DO NOTHING;
    FOR due IN
        SELECT * FROM attendrix_impl.due_summaries(at) ORDER BY due_at, organisation_id, period_type
    LOOP
        run := attendrix_impl.summary_message(due.organisation_id, due.period_type, due.period_key);
        IF NOT due.enabled THEN
            PERFORM attendrix_impl.log_summary(
                run, 'schedule', 'flag_off', jsonb_build_object('due_at', due.due_at));
        ELSIF attendrix_impl.queue_summary(run, due.time_zone, 'schedule', false) = 'queued' THEN
            queued := queued + 1;
        END IF;
    END LOOP;
    -- An admin may have waited for a run that was then given up or cancelled.
    PERFORM attendrix_impl.tell_readers();
    PERFORM attendrix.release_run_lock('run_due_summaries');
    RETURN queued;
END $$;
COMMENT ON FUNCTION attendrix.run_due_summaries IS
    'The tick: queues each run that is due by this instant and has not been made. Returns how '
    'many.';

-- Which generator makes the summaries. These functions run with the caller's own rights, and the
-- table's trigger guards it, so nobody can register more power than they have.

CREATE OR REPLACE FUNCTION attendrix_impl.checked_url(url text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'checked_url_wrapper';
COMMENT ON FUNCTION attendrix_impl.checked_url IS
    'The address, or an error unless it is https, or http to loopback.';

CREATE OR REPLACE FUNCTION attendrix_impl.guard_summary_generator() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        NEW.url := attendrix_impl.checked_url(NEW.url);
    ELSIF NEW.url IS NOT NULL THEN
        RAISE insufficient_privilege
        USING MESSAGE = 'only a superuser may register a summary service';
    ELSIF NEW.run_as <> current_user THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role "%s" may not register a generator that runs as "%s"',
                             current_user, NEW.run_as),
            HINT = 'Register it after SET ROLE.';
    END IF;
    RETURN NEW;
END $$;
COMMENT ON FUNCTION attendrix_impl.guard_summary_generator IS
    'Lets a role register only a function that runs as itself. A superuser, as in a restore, may '
    'register anything.';

CREATE OR REPLACE TRIGGER guard BEFORE INSERT OR UPDATE ON attendrix.summary_generator
FOR EACH ROW EXECUTE FUNCTION attendrix_impl.guard_summary_generator();
ALTER TABLE attendrix.summary_generator ENABLE ALWAYS TRIGGER guard;
COMMENT ON TRIGGER guard ON attendrix.summary_generator IS
    'Keeps a role from registering more power than it has.';

CREATE OR REPLACE FUNCTION attendrix.reset_summary_generator() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM attendrix.summary_generator WHERE only_row;
END $$;
COMMENT ON FUNCTION attendrix.reset_summary_generator IS
    'Goes back to the default generator, attendrix.attendance_summary.';

CREATE OR REPLACE FUNCTION attendrix.register_summary_generator(generator regprocedure) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen record;
BEGIN
    SELECT schema.oid AS schema_oid, schema.nspname AS schema_name, routine.proname AS name
    INTO chosen
    FROM pg_proc AS routine
    JOIN pg_namespace AS schema ON schema.oid = routine.pronamespace
    WHERE routine.oid = generator
      AND routine.prokind = 'f'
      AND routine.pronargs = 1
      AND routine.proargtypes[0] = 'jsonb'::regtype
      AND routine.prorettype IN ('void'::regtype, 'jsonb'::regtype)
      AND NOT routine.proretset
      AND schema.nspname !~ '^pg_temp';
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s cannot be a summary generator', coalesce(generator::text, 'NULL')),
            HINT = 'A generator is a permanent function that takes one jsonb and returns void or '
                   'jsonb.';
    ELSIF NOT has_function_privilege(generator, 'EXECUTE')
       OR NOT has_schema_privilege(chosen.schema_oid, 'USAGE')
    THEN
        RAISE insufficient_privilege
        USING MESSAGE = format('role "%s" may not call %s', current_user, generator);
    END IF;
    PERFORM attendrix.reset_summary_generator();
    INSERT INTO attendrix.summary_generator (function_schema, function_name, run_as)
    VALUES (chosen.schema_name, chosen.name, current_user);
END $$;
COMMENT ON FUNCTION attendrix.register_summary_generator IS
    'Makes a function of one jsonb the generator. It will run as the current role, in a restricted '
    'context.';

CREATE OR REPLACE FUNCTION attendrix.register_summary_service(url text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF url IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'url must not be NULL';
    END IF;
    PERFORM attendrix.reset_summary_generator();
    INSERT INTO attendrix.summary_generator (url) VALUES (url);
END $$;
COMMENT ON FUNCTION attendrix.register_summary_service IS
    'Makes an HTTP service the generator. Only a superuser may.';

-- The job worker's side of a run: beginning it, and recording how it ended. src/jobs/summary.rs
-- calls the generator in between.

CREATE OR REPLACE FUNCTION attendrix_impl.generator_call(recorded attendrix.summary_runs) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    generator attendrix.summary_generator;
    request json := json_build_object(
        'organisation_id', recorded.organisation_id,
        'period_type', recorded.period_type,
        'period_key', recorded.period_key,
        'period_start', recorded.period_start,
        'period_end', recorded.period_end,
        'time_zone', recorded.time_zone,
        'revision', recorded.revision,
        'idempotency_key', recorded.idempotency_key
    );
BEGIN
    SELECT * INTO generator FROM attendrix.summary_generator;
    IF generator.url IS NOT NULL THEN
        RETURN json_build_object(
            'next', 'call_service',
            'url', generator.url,
            'idempotency_key', recorded.idempotency_key,
            'request', request);
    END IF;
    RETURN json_build_object(
        'next', 'call_function',
        'generator', json_build_object(
            'function', format('%I.%I', coalesce(generator.function_schema, 'attendrix'),
                                        coalesce(generator.function_name, 'attendance_summary')),
            'role', coalesce(generator.run_as, current_user)),
        'request', request);
END $$;
COMMENT ON FUNCTION attendrix_impl.generator_call IS
    'Which generator to call for a run, and with what.';

CREATE OR REPLACE FUNCTION attendrix_impl.await_summary_lock(run jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reason constant text := 'the run lock is held by someone else';
    last_outcome text := attendrix_impl.last_worker_outcome(attendrix_impl.recorded_run(run));
BEGIN
    -- Once, however long the wait.
    IF last_outcome IS DISTINCT FROM 'lock_contention' THEN
        PERFORM attendrix_impl.log_contention(run, 'worker');
    END IF;
    -- Noted ahead of the setback, which would otherwise log it as a new error.
    UPDATE attendrix.summary_runs AS waiting
    SET last_error = reason
    WHERE attendrix_impl.is_run(waiting, run);
    RETURN json_build_object('next', 'wait', 'reason', reason);
END $$;
COMMENT ON FUNCTION attendrix_impl.await_summary_lock IS
    'Records that someone else holds a run''s lock, and tells the worker to wait.';

CREATE OR REPLACE FUNCTION attendrix_impl.begin_summary(msg_id bigint, claim uuid, run jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nothing_to_do constant json := json_build_object('next', 'nothing');
    is_locked boolean;
    recorded attendrix.summary_runs;
BEGIN
    IF attendrix_impl.hold_job(msg_id, claim) IS NULL THEN
        RETURN nothing_to_do;
    END IF;
    -- An enrolment may have been written, and the run queued, since this turn's publishing.
    PERFORM attendrix_impl.catch_up();
    is_locked := attendrix.acquire_run_lock(
        attendrix_impl.summary_lock(run),
        ceil(extract(epoch FROM attendrix_impl.setting('visibility_timeout')))::integer,
        attendrix_impl.holder(claim));
    recorded := attendrix_impl.recorded_run(run);

    IF recorded.status IS NULL THEN
        RETURN json_build_object(
            'next', 'give_up',
            'reason', 'no such summary run was queued; use attendrix.execute_summary_job()');
    ELSIF recorded.status = 'success' THEN
        PERFORM attendrix_impl.log_summary(run, 'worker', 'already_done');
        PERFORM attendrix_impl.end_job(msg_id, claim);
        RETURN nothing_to_do;
    ELSIF NOT is_locked THEN
        RETURN attendrix_impl.await_summary_lock(run);
    ELSIF NOT EXISTS (
        SELECT FROM attendrix_app.organisations WHERE organisation_id = recorded.organisation_id
    ) THEN
        RETURN json_build_object(
            'next', 'give_up',
            'reason', format('organisation "%s" no longer exists', recorded.organisation_id));
    ELSIF NOT EXISTS (
        SELECT FROM attendrix_impl.organisations(ARRAY[recorded.organisation_id])
        WHERE enabled_since IS NOT NULL
    ) THEN
        UPDATE attendrix.summary_runs AS cancelled
        SET status = 'cancelled', finished_at = clock_timestamp()
        WHERE attendrix_impl.is_run(cancelled, run);
        PERFORM attendrix_impl.log_summary(run, 'worker', 'flag_off');
        PERFORM attendrix_impl.end_job(msg_id, claim);
        RETURN nothing_to_do;
    END IF;

    UPDATE attendrix.summary_runs AS begun
    SET status = 'running', started_at = clock_timestamp(), finished_at = NULL
    WHERE attendrix_impl.is_run(begun, run);
    RETURN attendrix_impl.generator_call(recorded);
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_summary IS
    'Takes a claimed run''s lock and says which generator to call with what, or why not.';

CREATE OR REPLACE FUNCTION attendrix_impl.pin_summary(msg_id bigint, claim uuid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    run jsonb := attendrix_impl.hold_job(msg_id, claim);
BEGIN
    PERFORM FROM attendrix.scheduler_locks
    WHERE job_id = attendrix_impl.summary_lock(run) AND holder = attendrix_impl.holder(claim)
    FOR UPDATE;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix_impl.pin_summary IS
    'Locks a run''s message and lock row, which then hold past their expiry. False if either is '
    'lost.';

CREATE OR REPLACE FUNCTION attendrix_impl.finish_summary(msg_id bigint, claim uuid, returned jsonb)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    run jsonb := attendrix_impl.hold_job(msg_id, claim);
    done attendrix.summary_runs;
BEGIN
    UPDATE attendrix.summary_runs AS recorded
    SET status = 'success',
        result = nullif(returned, 'null'),
        last_error = NULL,
        finished_at = clock_timestamp()
    WHERE attendrix_impl.is_run(recorded, run)
    RETURNING * INTO done;
    IF FOUND THEN
        PERFORM attendrix_impl.log_summary(run, 'worker', 'success', jsonb_build_object(
            'revision', done.revision,
            'idempotency_key', done.idempotency_key,
            'period_start', done.period_start,
            'period_end', done.period_end,
            'time_zone', done.time_zone,
            'failed_attempts', done.failed_attempts,
            'duration_ms', round(1000 * extract(epoch FROM done.finished_at - done.started_at))));
    END IF;
    PERFORM attendrix_impl.end_job(msg_id, claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.finish_summary IS
    'Records a run''s success and releases its lock. A lost claim changes nothing.';

CREATE OR REPLACE FUNCTION attendrix_impl.note_summary_setback(
    msg_id bigint, attempts integer, reason text, delay_seconds float8
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gave_up boolean := delay_seconds IS NULL;
    run jsonb := (
        SELECT body
        FROM attendrix_impl.messages('scheduled_job_queue', ARRAY[msg_id], archived => gave_up)
    );
    earlier attendrix.summary_runs := attendrix_impl.recorded_run(run);
BEGIN
    IF earlier.status IS NULL OR earlier.status = 'success' THEN
        RETURN;
    ELSIF earlier.status = 'running' AND attendrix_impl.summary_lock_holder(run) IS NOT NULL THEN
        -- This message's lock went with its claim, so the run is another message's.
        RETURN;
    END IF;
    UPDATE attendrix.summary_runs AS recorded
    SET status = CASE WHEN gave_up THEN 'error' ELSE 'queued' END,
        failed_attempts = attempts,
        last_error = reason,
        finished_at = CASE WHEN gave_up THEN clock_timestamp() END
    WHERE attendrix_impl.is_run(recorded, run);
    -- An outage is one event, not one for each probe.
    IF gave_up OR attempts > earlier.failed_attempts OR reason IS DISTINCT FROM earlier.last_error
    THEN
        PERFORM attendrix_impl.log_summary(run, 'worker', 'error', jsonb_build_object(
            'error', reason,
            'failed_attempts', attempts,
            'gave_up', gave_up,
            'retry_in_seconds', round(delay_seconds),
            'msg_id', msg_id));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_summary_setback IS
    'Notes a message''s setback on its run, if it names one. With no delay the message has died, '
    'and the run is left as an error.';

-- The default generator: attendance for each student and course. The scheduler knows only its name.

CREATE TYPE attendrix_impl.summary_request AS (
    organisation_id text,
    period_type text,
    period_key text,
    period_start timestamptz,
    period_end timestamptz,
    time_zone text
);
COMMENT ON TYPE attendrix_impl.summary_request IS
    'What the default generator reads of its request.';

CREATE TYPE attendrix_impl.course_count AS (
    user_id uuid,
    course_id text,
    attended integer,
    held integer,
    target integer
);
COMMENT ON TYPE attendrix_impl.course_count IS 'One student''s attendance in one course.';

CREATE OR REPLACE FUNCTION attendrix_impl.percent(attended integer, held integer) RETURNS numeric
IMMUTABLE RETURN trunc(100.0 * attended / nullif(held, 0), 1);
COMMENT ON FUNCTION attendrix_impl.percent IS
    'A percentage to one decimal, rounded down so that a miss never reads as the target.';

CREATE OR REPLACE FUNCTION attendrix_impl.require_absences() RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- The adapter's view reads nothing where the app has no such table, and everyone would be told
    -- 100%.
    IF NOT EXISTS (
        SELECT FROM pg_rewrite AS definition
        JOIN pg_depend AS used ON used.classid = definition.tableoid AND used.objid = definition.oid
        WHERE definition.ev_class = 'attendrix_app.absences'::regclass
          AND used.refobjid <> definition.ev_class
    ) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'attendance cannot be counted: the app has no table "absences"',
            HINT = 'Create it and run attendrix.setup(), or register another generator.';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_absences IS
    'Raises an error unless the app records absences.';

CREATE OR REPLACE FUNCTION attendrix_impl.count_attendance(
    organisation text, since timestamptz, until timestamptz
) RETURNS SETOF attendrix_impl.course_count
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    WITH absence AS (
        SELECT DISTINCT user_id, class_id FROM attendrix_app.absences
    ), counted AS (
        SELECT enrolled.user_id,
               enrolled.course_id,
               count(*) FILTER (WHERE absence.user_id IS NULL) AS attended,
               count(*) AS held,
               (array_agg(enrolled.required ORDER BY class.starts_at DESC))[1] AS last_required
        FROM attendrix_impl.enrolment AS enrolled
        JOIN attendrix_app.classes AS class
          ON attendrix_impl.attends(enrolled, class.course_id, class.lab_group, class.ends_at)
        LEFT JOIN absence
          ON absence.user_id = enrolled.user_id AND absence.class_id = class.class_id
        WHERE enrolled.batch_id = organisation
          AND class.starts_at >= since
          AND class.starts_at < until
          AND NOT class.is_cancelled
        GROUP BY enrolled.user_id, enrolled.course_id
    )
    SELECT counted.user_id, counted.course_id, counted.attended::integer, counted.held::integer,
           attendrix_impl.target(student.attendance_target, counted.last_required)
    FROM counted
    JOIN attendrix_app.students AS student USING (user_id)
    WHERE student.role = 'student';
END $$;
COMMENT ON FUNCTION attendrix_impl.count_attendance IS
    'Counts the uncancelled classes that start in a span, by the enrolment and batch of that time.';

CREATE OR REPLACE FUNCTION attendrix_impl.store_summaries(request attendrix_impl.summary_request)
RETURNS SETOF attendrix.summaries
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH this_period AS MATERIALIZED (
        SELECT * FROM attendrix_impl.count_attendance(
            request.organisation_id, request.period_start, request.period_end)
    ), last_period AS MATERIALIZED (
        SELECT counted.*
        FROM attendrix_impl.last_period(
            request.organisation_id, request.period_type, request.period_start, request.time_zone
        ) AS period
        CROSS JOIN attendrix_impl.count_attendance(
            request.organisation_id, period.period_start, period.period_end) AS counted
    ), course AS MATERIALIZED (
        SELECT course_id, (attendrix_impl.course(course_id)).name
        FROM this_period
        GROUP BY course_id
    ), stored_line AS (
        INSERT INTO attendrix.summary_courses (
            user_id, organisation_id, period_key, course_id, course_name, attended, held,
            percent, change, target, below_target
        )
        SELECT user_id, request.organisation_id, request.period_key, course_id, course.name,
               this_period.attended,
               this_period.held,
               attendrix_impl.percent(this_period.attended, this_period.held),
               attendrix_impl.percent(this_period.attended, this_period.held)
                   - attendrix_impl.percent(last_period.attended, last_period.held),
               this_period.target,
               100 * this_period.attended < this_period.target * this_period.held
        FROM this_period
        JOIN course USING (course_id)
        LEFT JOIN last_period USING (user_id, course_id)
    ), total AS (
        -- The row without a user is the whole organisation's.
        SELECT user_id,
               sum(this_period.attended)::integer AS attended,
               sum(this_period.held)::integer AS held,
               attendrix_impl.percent(
                   sum(last_period.attended)::integer, sum(last_period.held)::integer
               ) AS last_percent
        FROM this_period
        FULL JOIN last_period USING (user_id, course_id)
        GROUP BY ROLLUP (user_id)
    ), reader AS (
        SELECT user_id, 'student' AS audience, attended, held, last_percent
        FROM total
        WHERE user_id IS NOT NULL
        UNION ALL
        SELECT coordinator, 'coordinator', total.attended, total.held, total.last_percent
        FROM total
        CROSS JOIN attendrix_impl.coordinators(request.organisation_id) AS coordinator
        WHERE total.user_id IS NULL
    )
    INSERT INTO attendrix.summaries (
        user_id, organisation_id, period_key, period_type, audience, attended, held, percent, change
    )
    SELECT user_id, request.organisation_id, request.period_key, request.period_type, audience,
           attended,
           held,
           attendrix_impl.percent(attended, held),
           attendrix_impl.percent(attended, held) - last_percent
    FROM reader
    WHERE held > 0
    RETURNING *;
END $$;
COMMENT ON FUNCTION attendrix_impl.store_summaries IS
    'Stores a period''s summaries and their lines from one count, and returns the summaries.';

CREATE OR REPLACE FUNCTION attendrix_impl.delete_summaries(request attendrix_impl.summary_request)
RETURNS uuid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    readers uuid[];
BEGIN
    WITH deleted AS (
        DELETE FROM attendrix.summaries
        WHERE organisation_id = request.organisation_id AND period_key = request.period_key
        RETURNING user_id
    )
    SELECT array_agg(user_id) INTO readers FROM deleted;
    DELETE FROM attendrix.summary_courses
    WHERE organisation_id = request.organisation_id AND period_key = request.period_key;
    DELETE FROM attendrix_impl.summary_sheet
    WHERE organisation_id = request.organisation_id AND period_key = request.period_key;
    RETURN readers;
END $$;
COMMENT ON FUNCTION attendrix_impl.delete_summaries IS
    'Deletes a period''s summaries, lines and sheet, and returns who had one.';

CREATE OR REPLACE FUNCTION attendrix.attendance_summary(request jsonb) RETURNS jsonb
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    asked attendrix_impl.summary_request;
    told uuid[];
    readers uuid[];
    students bigint;
    coordinators bigint;
BEGIN
    IF NOT attendrix_impl.fits(request, 1024 * 1024) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'request is too large: the limit is 1 MB';
    END IF;
    asked := jsonb_populate_record(asked, request);
    PERFORM attendrix_impl.require(
        'each of the request''s organisation_id, period_type, period_key, period_start, period_end '
        'and time_zone',
        asked IS NOT NULL);
    PERFORM attendrix_impl.require_absences();

    -- A rerun corrects the figures, and tells only those who had no summary.
    told := attendrix_impl.delete_summaries(asked);
    WITH stored AS MATERIALIZED (
        SELECT user_id, audience FROM attendrix_impl.store_summaries(asked)
    ), reported AS (
        INSERT INTO attendrix_impl.report (user_id, period_key, is_told)
        SELECT user_id, asked.period_key, user_id IN (SELECT unnest(told)) FROM stored
        ON CONFLICT DO NOTHING
    )
    SELECT array_agg(user_id),
           count(*) FILTER (WHERE audience = 'student'),
           count(*) FILTER (WHERE audience = 'coordinator')
    INTO readers, students, coordinators
    FROM stored;
    PERFORM attendrix_impl.store_sheet(asked);

    PERFORM attendrix_impl.correct_waiting_pushes(told || readers, asked.period_key);
    RETURN jsonb_build_object(
        'students', students,
        'coordinators', coordinators,
        'notified', attendrix_impl.tell_readers(asked.organisation_id));
END $$;
COMMENT ON FUNCTION attendrix.attendance_summary IS
    'The default summary generator: stores each student''s and coordinator''s attendance figures, '
    'and queues their push and their mail.';

CREATE OR REPLACE VIEW attendrix.summary_below_target AS
SELECT summary.user_id AS coordinator_id, organisation_id, period_key,
       line.user_id AS student_id, line.course_id, line.course_name,
       line.attended, line.held, line.percent, line.change, line.target
FROM attendrix.summaries AS summary
JOIN attendrix.summary_courses AS line USING (organisation_id, period_key)
WHERE summary.audience = 'coordinator' AND line.below_target;
COMMENT ON VIEW attendrix.summary_below_target IS
    'The lines of a coordinator''s summary: each student and course below its target.';

-- The default generator's figures for a whole organisation, course by course.

CREATE OR REPLACE FUNCTION attendrix_impl.count_classes(request attendrix_impl.summary_request)
RETURNS TABLE (course_id text, classes_held bigint, classes_cancelled bigint)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    SELECT class.course_id,
           count(*) FILTER (WHERE NOT class.is_cancelled),
           count(*) FILTER (WHERE class.is_cancelled)
    FROM attendrix_app.classes AS class
    WHERE class.starts_at >= request.period_start
      AND class.starts_at < request.period_end
      AND EXISTS (
          SELECT FROM attendrix_impl.enrolment AS enrolled
          JOIN attendrix_app.students AS student USING (user_id)
          WHERE enrolled.batch_id = request.organisation_id
            AND student.role = 'student'
            AND attendrix_impl.attends(enrolled, class.course_id, class.lab_group, class.ends_at))
    GROUP BY class.course_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.count_classes IS
    'Counts a period''s classes that any of the organisation''s students had, in any group.';

CREATE OR REPLACE FUNCTION attendrix_impl.store_sheet(request attendrix_impl.summary_request) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH previous AS MATERIALIZED (
        SELECT * FROM attendrix_impl.last_period(
            request.organisation_id, request.period_type, request.period_start, request.time_zone)
    ), last_period AS MATERIALIZED (
        SELECT counted.course_id,
               attendrix_impl.percent(sum(attended)::integer, sum(held)::integer) AS percent
        FROM previous
        CROSS JOIN attendrix_impl.count_attendance(
            request.organisation_id, previous.period_start, previous.period_end) AS counted
        GROUP BY counted.course_id
    ), this_period AS MATERIALIZED (
        SELECT course_id, sum(attended)::integer AS attended, sum(held)::integer AS held,
               count(*) FILTER (WHERE below_target) AS below
        FROM attendrix.summary_courses
        WHERE organisation_id = request.organisation_id AND period_key = request.period_key
        GROUP BY course_id
    ), course AS (
        SELECT course_id AS id,
               (attendrix_impl.course(course_id)).name,
               coalesce(this_period.attended, 0) AS attended,
               coalesce(this_period.held, 0) AS held,
               attendrix_impl.percent(this_period.attended, this_period.held) AS percent,
               last_period.percent AS previous,
               coalesce(this_period.below, 0) AS below,
               classes.classes_held,
               classes.classes_cancelled
        FROM attendrix_impl.count_classes(request) AS classes
        LEFT JOIN this_period USING (course_id)
        LEFT JOIN last_period USING (course_id)
    )
    INSERT INTO attendrix_impl.summary_sheet (
        organisation_id, period_key, organisation_name, period_name, previous_name,
        first_day, last_day, time_zone, courses
    )
    SELECT request.organisation_id,
           request.period_key,
           (SELECT min(name) FROM attendrix_app.organisations
            WHERE organisation_id = request.organisation_id),
           attendrix_impl.period_name(
               request.period_key, request.period_start, request.period_end, request.time_zone),
           (SELECT attendrix_impl.period_name(
                       period_key, period_start, period_end, request.time_zone)
            FROM previous),
           attendrix_impl.local_date(request.period_start, request.time_zone),
           attendrix_impl.local_date(request.period_end, request.time_zone) - 1,
           request.time_zone,
           jsonb_agg(course ORDER BY course.name, course.id)
    FROM course
    HAVING count(*) > 0;
END $$;
COMMENT ON FUNCTION attendrix_impl.store_sheet IS
    'Stores what a report shows of an organisation, once the period''s lines are stored.';

-- What a report holds. A report is all of one reader's summaries of a period, so that of a
-- department's admin has every batch. crates/report writes it out.

CREATE OR REPLACE FUNCTION attendrix_impl.coordinators(organisation text) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    admins uuid[];
BEGIN
    -- After an update from 0.1.0, a run may come before setup() has made the view.
    IF to_regclass('attendrix_app.department_admins') IS NOT NULL THEN
        admins := ARRAY(
            SELECT user_id FROM attendrix_app.department_admins WHERE organisation_id = organisation
        );
    END IF;
    RETURN QUERY
    SELECT DISTINCT user_id FROM attendrix_app.students
    WHERE role IN ('faculty', 'admin') AND (batch_id = organisation OR user_id = ANY (admins));
END $$;
COMMENT ON FUNCTION attendrix_impl.coordinators IS
    'Who may read all of an organisation''s figures now: its staff, and its department''s admins.';

CREATE OR REPLACE FUNCTION attendrix_impl.readable_summaries(reader uuid, period text)
RETURNS SETOF attendrix.summaries
LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT summary.*
    FROM attendrix.summaries AS summary
    JOIN attendrix_impl.summary_sheet USING (organisation_id, period_key)
    WHERE summary.user_id = reader
      AND summary.period_key = period
      AND EXISTS (SELECT FROM attendrix_app.students WHERE students.user_id = reader)
      AND CASE WHEN summary.audience = 'student' THEN true
               ELSE reader IN (SELECT attendrix_impl.coordinators(summary.organisation_id))
          END
    -- Someone whose role changed between two runs has both kinds, and reads a coordinator's.
    ORDER BY summary.audience
    FETCH FIRST ROW WITH TIES;
END $$;
COMMENT ON FUNCTION attendrix_impl.readable_summaries IS
    'The summaries in a report. A coordinator loses those of a batch that is no longer theirs.';

CREATE OR REPLACE FUNCTION attendrix_impl.lines_of(summary attendrix.summaries)
RETURNS SETOF attendrix.summary_courses
STABLE BEGIN ATOMIC
    SELECT * FROM attendrix.summary_courses AS line
    WHERE (summary).audience = 'student'
      AND line.user_id = (summary).user_id
      AND line.organisation_id = (summary).organisation_id
      AND line.period_key = (summary).period_key
    UNION ALL
    SELECT * FROM attendrix.summary_courses AS line
    WHERE (summary).audience = 'coordinator'
      AND line.organisation_id = (summary).organisation_id
      AND line.period_key = (summary).period_key;
END;
COMMENT ON FUNCTION attendrix_impl.lines_of IS
    'The lines behind a summary: a student''s own, or all of a coordinator''s organisation.';

CREATE OR REPLACE FUNCTION attendrix_impl.report_figures(reader uuid, period text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH summary AS MATERIALIZED (
            SELECT * FROM attendrix_impl.readable_summaries(reader, period)
        ), below AS (
            SELECT count(DISTINCT line.user_id) AS students,
                   count(DISTINCT line.course_id) AS courses
            FROM summary
            CROSS JOIN attendrix_impl.lines_of(summary) AS line
            WHERE line.below_target
        )
        SELECT jsonb_strip_nulls(jsonb_build_object(
            'period_name', min(sheet.period_name),
            'is_coordinator', bool_or(summary.audience = 'coordinator'),
            'batch_count', count(*),
            'attended', sum(summary.attended),
            'held', sum(summary.held),
            'percent', attendrix_impl.percent(
                sum(summary.attended)::integer, sum(summary.held)::integer),
            'change', CASE WHEN count(*) = 1 THEN min(summary.change) END,
            'students_below', (SELECT students FROM below),
            'courses_below', (SELECT courses FROM below)))
        FROM summary
        JOIN attendrix_impl.summary_sheet AS sheet USING (organisation_id, period_key)
        HAVING count(*) > 0
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.report_figures IS
    'A report''s main figures, which are the variables of its wording; NULL if there is no report.';

CREATE OR REPLACE FUNCTION attendrix_impl.report_lines(summary attendrix.summaries, whole boolean) RETURNS json
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    -- A map, since straight after a run the planner takes the lines for a handful.
    names jsonb := (
        SELECT jsonb_object_agg(student.user_id, student.full_name)
        FROM attendrix_app.students AS student
        WHERE student.user_id = ANY (ARRAY(
            SELECT DISTINCT line.user_id FROM attendrix_impl.lines_of(summary) AS line
            WHERE whole OR line.below_target))
    );
BEGIN
    RETURN (
        SELECT coalesce(json_agg(shown ORDER BY percent, student, student_id, course_id), '[]')
        FROM (
            SELECT line.user_id AS student_id, names ->> line.user_id::text AS student,
                   line.course_id, line.course_name AS course, line.attended, line.held,
                   line.percent, line.percent - line.change AS previous, line.target,
                   line.below_target
            FROM attendrix_impl.lines_of(summary) AS line
            WHERE (whole OR line.below_target) AND names ? line.user_id::text
        ) AS shown
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.report_lines IS
    'A summary''s lines, or those below target, with the names of students whom the app knows.';

CREATE OR REPLACE FUNCTION attendrix_impl.report_batch(summary attendrix.summaries, whole boolean) RETURNS json
STABLE RETURN (
    SELECT json_build_object(
        'id', sheet.organisation_id,
        'name', sheet.organisation_name,
        'dates', to_char(sheet.first_day::timestamp, 'FMDD Mon YYYY "to" ')
            || to_char(sheet.last_day::timestamp, 'FMDD Mon YYYY'),
        'previous_name', sheet.previous_name,
        'attended', (summary).attended,
        'held', (summary).held,
        'percent', (summary).percent,
        'previous', (summary).percent - (summary).change,
        'students', counted.students,
        'students_below', counted.students_below,
        'courses', CASE WHEN (summary).audience = 'coordinator' THEN sheet.courses ELSE (
            SELECT coalesce(jsonb_agg(jsonb_build_object(
                'id', line.course_id, 'name', line.course_name,
                'attended', line.attended, 'held', line.held,
                'percent', line.percent, 'previous', line.percent - line.change,
                'below', line.below_target::integer, 'target', line.target
            ) ORDER BY line.course_name, line.course_id), '[]')
            FROM attendrix_impl.lines_of(summary) AS line
        ) END,
        'lines', attendrix_impl.report_lines(summary, whole))
    FROM attendrix_impl.summary_sheet AS sheet
    CROSS JOIN (
        SELECT count(DISTINCT line.user_id) AS students,
               count(DISTINCT line.user_id) FILTER (WHERE line.below_target) AS students_below
        FROM attendrix_impl.lines_of(summary) AS line
    ) AS counted
    WHERE sheet.organisation_id = (summary).organisation_id
      AND sheet.period_key = (summary).period_key
);
COMMENT ON FUNCTION attendrix_impl.report_batch IS 'One organisation''s part of a report.';

CREATE OR REPLACE FUNCTION attendrix_impl.report_contents(reader uuid, period text, whole boolean) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    figures jsonb := attendrix_impl.report_figures(reader, period);
BEGIN
    IF figures IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN json_build_object(
        'period_key', period,
        'period_name', figures -> 'period_name',
        'reader', (SELECT min(full_name) FROM attendrix_app.students WHERE user_id = reader),
        'is_coordinator', figures -> 'is_coordinator',
        'offers_email', attendrix_impl.email_is_on()
            AND NOT attendrix_impl.wants_email(reader, figures),
        'attended', figures -> 'attended',
        'held', figures -> 'held',
        'percent', figures -> 'percent',
        'batches', (
            SELECT json_agg(attendrix_impl.report_batch(summary, whole) ORDER BY organisation_id)
            FROM attendrix_impl.readable_summaries(reader, period) AS summary));
END $$;
COMMENT ON FUNCTION attendrix_impl.report_contents IS 'A whole report; NULL if there is none.';

-- The links behind which the gateway serves reports.

CREATE OR REPLACE FUNCTION attendrix_impl.public_url() RETURNS text
STABLE RETURN nullif(rtrim(btrim(current_setting('attendrix.public_url', true)), '/'), '');
COMMENT ON FUNCTION attendrix_impl.public_url IS
    'The gateway''s address without a final slash; NULL if it is not set.';

CREATE OR REPLACE FUNCTION attendrix_impl.report_secret(reader uuid, period text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Where the library is not preloaded, its settings exist only once this has loaded it.
    PERFORM attendrix_impl.worker_status()
    WHERE current_setting('attendrix.report_link_lifetime', true) IS NULL;
    UPDATE attendrix_impl.report
    SET secret = attendrix_impl.new_secret(),
        link_expires_at = now() + attendrix_impl.setting('report_link_lifetime')
    WHERE user_id = reader AND period_key = period AND (link_expires_at > now()) IS NOT TRUE;
    RETURN (
        SELECT secret FROM attendrix_impl.report WHERE user_id = reader AND period_key = period
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.report_secret IS
    'The secret of a report''s link, which is made if none works; NULL if there is no report.';

CREATE OR REPLACE FUNCTION attendrix_impl.report_url(reader uuid, period text) RETURNS text
RETURN attendrix_impl.public_url() || '/reports/' || attendrix_impl.report_secret(reader, period);
COMMENT ON FUNCTION attendrix_impl.report_url IS 'A report''s link, which is made if none works.';

CREATE OR REPLACE FUNCTION attendrix.report_link(user_id uuid, period_key text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    period text := upper(attendrix_impl.trimmed(period_key));
BEGIN
    PERFORM attendrix_impl.require_student(user_id);
    IF attendrix_impl.public_url() IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'attendrix.public_url is not set',
            HINT = 'Set it to the gateway''s address, and reload.';
    ELSIF NOT EXISTS (SELECT FROM attendrix_impl.readable_summaries(user_id, period)) THEN
        RAISE no_data_found USING
            MESSAGE = format('user %s has no report of period "%s"', user_id, left(period, 100)),
            HINT = 'attendrix.summaries lists them. One that 0.1.0 made needs a forced rerun.';
    END IF;
    RETURN attendrix_impl.report_url(user_id, period);
END $$;
COMMENT ON FUNCTION attendrix.report_link IS
    'The address of this user''s report of a period. If its link has expired or was revoked, a new '
    'one.';

CREATE OR REPLACE FUNCTION attendrix.revoke_report_links(user_id uuid, period_key text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reader uuid := user_id;
    period text := upper(attendrix_impl.trimmed(period_key));
    revoked bigint;
BEGIN
    PERFORM attendrix_impl.require('user_id', reader IS NOT NULL);
    UPDATE attendrix_impl.report
    SET secret = NULL, link_expires_at = NULL
    WHERE report.user_id = reader
      AND (period IS NULL OR report.period_key = period)
      AND report.link_expires_at > now();
    GET DIAGNOSTICS revoked = ROW_COUNT;
    RETURN revoked;
END $$;
COMMENT ON FUNCTION attendrix.revoke_report_links IS
    'Ends the links to this user''s reports, of one period or of all. Returns how many.';

CREATE OR REPLACE FUNCTION attendrix_impl.linked_report(given_secret text) RETURNS attendrix_impl.report
STABLE RETURN (
    SELECT linked FROM attendrix_impl.report AS linked
    WHERE linked.secret = given_secret AND linked.link_expires_at > now()
);
COMMENT ON FUNCTION attendrix_impl.linked_report IS 'The report whose link has this secret now.';

CREATE OR REPLACE FUNCTION attendrix.report(secret text, whole boolean DEFAULT false) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    linked attendrix_impl.report := attendrix_impl.linked_report(secret);
BEGIN
    RETURN attendrix_impl.report_contents(linked.user_id, linked.period_key, whole IS TRUE);
END $$;
COMMENT ON FUNCTION attendrix.report IS
    'The report whose link has this secret; NULL if there is none. Unless it is whole, its lines '
    'are only those below target.';

-- Who gets their reports by e-mail.

CREATE OR REPLACE FUNCTION attendrix_impl.email_is_on() RETURNS boolean
STABLE RETURN (btrim(current_setting('attendrix.smtp_url', true)) <> '') IS TRUE;
COMMENT ON FUNCTION attendrix_impl.email_is_on IS 'Whether a mail server is named.';

CREATE OR REPLACE FUNCTION attendrix_impl.wants_email(reader uuid, figures jsonb) RETURNS boolean
STABLE RETURN coalesce(
    (SELECT is_wanted FROM attendrix_impl.email_choice WHERE user_id = reader),
    (figures -> 'is_coordinator')::boolean
);
COMMENT ON FUNCTION attendrix_impl.wants_email IS
    'Whether the report with these figures is mailed: by its reader''s choice, else their role.';

CREATE OR REPLACE FUNCTION attendrix.set_report_email(user_id uuid, wanted boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_student(user_id);
    INSERT INTO attendrix_impl.email_choice (user_id, is_wanted) VALUES (user_id, wanted)
    ON CONFLICT ON CONSTRAINT email_choice_pkey DO UPDATE SET is_wanted = excluded.is_wanted;
END $$;
COMMENT ON FUNCTION attendrix.set_report_email IS
    'Sets whether this user gets reports by e-mail. NULL means only as a coordinator.';

CREATE OR REPLACE FUNCTION attendrix.subscribe_to_reports(secret text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reader uuid := (attendrix_impl.linked_report(secret)).user_id;
BEGIN
    PERFORM attendrix.set_report_email(reader, true)
    WHERE EXISTS (SELECT FROM attendrix_app.students WHERE user_id = reader);
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix.subscribe_to_reports IS
    'Has reports mailed to the reader of the report with this secret. False if there is none.';

CREATE OR REPLACE FUNCTION attendrix.unsubscribe_from_reports(secret text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.email_choice SET is_wanted = false WHERE unsubscribe_secret = secret;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix.unsubscribe_from_reports IS
    'Stops the mail to the reader whose unsubscribe link has this secret. False if there is none.';

CREATE OR REPLACE FUNCTION attendrix_impl.unsubscribe_url(reader uuid) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secret text;
BEGIN
    INSERT INTO attendrix_impl.email_choice AS choice (user_id, unsubscribe_secret)
    VALUES (reader, attendrix_impl.new_secret())
    ON CONFLICT (user_id) DO UPDATE
    SET unsubscribe_secret = coalesce(choice.unsubscribe_secret, excluded.unsubscribe_secret)
    RETURNING choice.unsubscribe_secret INTO secret;
    RETURN attendrix_impl.public_url() || '/unsubscribe/' || secret;
END $$;
COMMENT ON FUNCTION attendrix_impl.unsubscribe_url IS
    'A reader''s link to stop the mail. It never expires, and opens no report.';

-- Telling each reader of their report once, by push and by e-mail.

CREATE OR REPLACE FUNCTION attendrix_impl.waking_time(at timestamptz, time_zone text) RETURNS timestamptz
STABLE RETURN greatest(at, attendrix_impl.local_instant(
    -- From 21:00, three hours on is the next day.
    (attendrix_impl.local_clock(at, time_zone)::timestamp + interval '3 hours')::date
        + time '08:00',
    time_zone
));
COMMENT ON FUNCTION attendrix_impl.waking_time IS
    'This instant, or the next 08:00 if clocks in the zone show 21:00 to 08:00.';

CREATE OR REPLACE FUNCTION attendrix_impl.report_vars(reader uuid, period text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.report_figures(reader, period) || jsonb_build_object(
        'id', period, 'report_secret', attendrix_impl.report_secret(reader, period));
END $$;
COMMENT ON FUNCTION attendrix_impl.report_vars IS
    'The variables of a report''s push; NULL if there is no report.';

CREATE OR REPLACE FUNCTION attendrix_impl.tell_reader(reader uuid, period text, time_zone text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    vars jsonb := attendrix_impl.report_vars(reader, period);
BEGIN
    UPDATE attendrix_impl.report SET is_told = true WHERE user_id = reader AND period_key = period;
    IF vars IS NULL THEN
        RETURN false;
    END IF;
    PERFORM attendrix.notify(
        ARRAY[reader], 'summary_ready', vars, 'summary:' || period,
        attendrix_impl.waking_time(clock_timestamp(), time_zone));
    -- A coordinator who has unsubscribed gets a row that says so.
    IF attendrix_impl.email_is_on()
       AND (vars -> 'is_coordinator' = 'true' OR attendrix_impl.wants_email(reader, vars))
    THEN
        INSERT INTO attendrix.email_log (user_id, period_key) VALUES (reader, period)
        ON CONFLICT DO NOTHING;
        PERFORM attendrix_impl.enqueue('scheduled_job_queue', jsonb_build_object(
            'job', 'email', 'user_id', reader, 'period_key', period));
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.tell_reader IS
    'Queues a report''s push, for the daytime, and its mail. False if they cannot read it now.';

CREATE OR REPLACE FUNCTION attendrix_impl.tell_readers(finished_organisation text DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    untold record;
    told integer := 0;
BEGIN
    FOR untold IN
        SELECT report.user_id, report.period_key, part.audience, part.time_zone
        FROM attendrix_impl.report
        CROSS JOIN LATERAL (
            SELECT summary.audience, sheet.time_zone
            FROM attendrix.summaries AS summary
            JOIN attendrix_impl.summary_sheet AS sheet USING (organisation_id, period_key)
            WHERE summary.user_id = report.user_id AND summary.period_key = report.period_key
            ORDER BY summary.audience, summary.organisation_id
            LIMIT 1
        ) AS part
        WHERE NOT report.is_told
        ORDER BY part.audience
        FOR UPDATE OF report SKIP LOCKED
    LOOP
        IF untold.audience = 'coordinator' THEN
            CONTINUE WHEN EXISTS (
                SELECT FROM attendrix.summary_runs AS run
                WHERE run.period_key = untold.period_key
                  AND run.status IN ('queued', 'running')
                  AND run.organisation_id IS DISTINCT FROM finished_organisation
                  AND untold.user_id IN (SELECT attendrix_impl.coordinators(run.organisation_id)));
        END IF;
        IF attendrix_impl.tell_reader(untold.user_id, untold.period_key, untold.time_zone) THEN
            told := told + 1;
        END IF;
    END LOOP;
    RETURN told;
END $$;
COMMENT ON FUNCTION attendrix_impl.tell_readers IS
    'Tells those who have not been told, unless a run that adds to their report is still to come. '
    'Returns how many.';

CREATE OR REPLACE FUNCTION attendrix_impl.correct_waiting_pushes(readers uuid[], period text) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message;
    figures jsonb;
    reader uuid;
BEGIN
    FOR message IN
        SELECT * FROM attendrix_impl.lock_messages('notification_queue', ARRAY(
            SELECT msg_id FROM attendrix_impl.messages('notification_queue')
            WHERE body ->> 'dedup_key' = 'summary:' || period
              AND body -> 'vars' ? 'report_secret'
              AND attendrix_impl.as_uuid(body #>> '{user_ids,0}') = ANY (readers)))
    LOOP
        figures := attendrix_impl.report_vars((message.body #>> '{user_ids,0}')::uuid, period);
        IF figures IS NULL THEN
            PERFORM attendrix_impl.delete_messages('notification_queue', ARRAY[message.msg_id]);
        ELSE
            message.body := jsonb_set(message.body, '{vars}', figures);
            PERFORM attendrix_impl.rewrite_message('notification_queue', message);
        END IF;
    END LOOP;
    FOR reader IN
        SELECT user_id FROM attendrix.notification_log
        WHERE user_id = ANY (readers)
          AND dedup_key = 'summary:' || period
          AND outcome IN ('pending', 'held')
        FOR UPDATE
    LOOP
        -- Without a report, it is left to expire unsent.
        figures := attendrix_impl.report_vars(reader, period);
        UPDATE attendrix.notification_log
        SET vars = figures, expires_at = CASE WHEN figures IS NULL THEN now() ELSE expires_at END
        WHERE user_id = reader AND dedup_key = 'summary:' || period;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.correct_waiting_pushes IS
    'Gives these readers'' pushes that have not left the figures as they are now.';

-- The job worker's side of a mail: the last look before it leaves, and recording how it went.
-- src/jobs/email.rs sends it in between.

CREATE OR REPLACE FUNCTION attendrix_impl.close_email(msg_id bigint, claim uuid, verdict text, cause text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mail jsonb := attendrix_impl.hold_job(msg_id, claim);
BEGIN
    UPDATE attendrix.email_log
    SET outcome = verdict, reason = cause, decided_at = clock_timestamp()
    WHERE user_id = (mail ->> 'user_id')::uuid
      AND period_key = mail ->> 'period_key'
      AND outcome = 'pending';
    PERFORM attendrix_impl.end_job(msg_id, claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.close_email IS
    'Records the outcome of a pending mail, and ends its job. A lost claim changes nothing.';

CREATE OR REPLACE FUNCTION attendrix_impl.letter(mail attendrix.email_log, figures jsonb) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wording record;
BEGIN
    SELECT rendered.title, rendered.body INTO wording
    FROM attendrix_app.students AS person
    CROSS JOIN attendrix.render_notification(
        'summary_ready', 'direct', figures || '{"by_email": true}', person.language) AS rendered
    WHERE person.user_id = mail.user_id;
    RETURN json_build_object(
        'id', mail.mail_id,
        'address', mail.address,
        'subject', coalesce(nullif(wording.title, ''), figures ->> 'period_name'),
        'opening', wording.body,
        'report_url', attendrix_impl.report_url(mail.user_id, mail.period_key),
        'unsubscribe_url', attendrix_impl.unsubscribe_url(mail.user_id),
        'report', attendrix_impl.report_contents(mail.user_id, mail.period_key, whole => true));
END $$;
COMMENT ON FUNCTION attendrix_impl.letter IS 'All that a mail is written from.';

CREATE OR REPLACE FUNCTION attendrix_impl.begin_email(msg_id bigint, claim uuid, reader uuid, period text)
RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nothing_to_do constant json := to_json('nothing'::text);
    figures jsonb;
    mail attendrix.email_log;
    stop text[];
    obstacle text;
BEGIN
    IF attendrix_impl.hold_job(msg_id, claim) IS NULL THEN
        RETURN nothing_to_do;
    END IF;
    -- One that has failed is here because its dead letter was retried.
    UPDATE attendrix.email_log
    SET outcome = DEFAULT, reason = DEFAULT, attempts = DEFAULT, expires_at = DEFAULT,
        decided_at = NULL
    WHERE user_id = reader AND period_key = period AND outcome = 'failed';
    UPDATE attendrix.email_log
    SET address = (
        SELECT min(nullif(attendrix_impl.trimmed(known.address), ''))
        FROM attendrix_app.email_addresses AS known
        WHERE known.user_id = reader)
    WHERE user_id = reader AND period_key = period AND outcome = 'pending'
    RETURNING * INTO mail;
    IF NOT FOUND THEN
        PERFORM attendrix_impl.end_job(msg_id, claim);
        RETURN nothing_to_do;
    END IF;

    figures := attendrix_impl.report_figures(reader, period);
    IF mail.expires_at <= now() THEN
        stop := ARRAY['expired', 'it expired before it could be sent: ' || mail.reason];
    ELSIF NOT attendrix_impl.email_is_on() THEN
        stop := ARRAY['switched_off', 'attendrix.smtp_url is no longer set'];
    ELSIF NOT EXISTS (SELECT FROM attendrix_app.students WHERE user_id = reader) THEN
        obstacle := 'the reader is missing from the app';
    ELSIF figures IS NULL THEN
        stop := ARRAY['obsolete', 'the report is gone, or is no longer theirs'];
    ELSIF NOT attendrix_impl.wants_email(reader, figures) THEN
        stop := ARRAY['switched_off', 'the reader has unsubscribed'];
    ELSIF mail.address IS NULL THEN
        stop := ARRAY['no_address', 'the app has no e-mail address for the reader'];
    ELSE
        obstacle := attendrix_impl.configuration_faults() ->> 'smtp';
    END IF;

    IF stop IS NOT NULL THEN
        PERFORM attendrix_impl.close_email(msg_id, claim, verdict => stop[1], cause => stop[2]);
        RETURN nothing_to_do;
    ELSIF obstacle IS NOT NULL THEN
        RETURN json_build_object('wait', json_build_object('reason', obstacle));
    END IF;
    RETURN json_build_object('send', attendrix_impl.letter(mail, figures));
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_email IS
    'Says what a claimed mail is to hold and where it is to go, or why not.';

CREATE OR REPLACE FUNCTION attendrix_impl.note_email_setback(
    msg_id bigint, failures integer, cause text, gave_up boolean
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mail jsonb := (
        SELECT body
        FROM attendrix_impl.messages('scheduled_job_queue', ARRAY[msg_id], archived => gave_up)
        WHERE attendrix_impl.label(body, 'job') = 'email'
    );
BEGIN
    UPDATE attendrix.email_log
    SET outcome = CASE WHEN gave_up THEN 'failed' ELSE 'pending' END,
        reason = cause,
        attempts = failures,
        decided_at = CASE WHEN gave_up THEN clock_timestamp() END
    WHERE user_id = attendrix_impl.as_uuid(attendrix_impl.label(mail, 'user_id'))
      AND period_key = attendrix_impl.label(mail, 'period_key')
      AND outcome = 'pending';
END $$;
COMMENT ON FUNCTION attendrix_impl.note_email_setback IS
    'Notes a message''s setback in the log, if it is a mail''s.';

-- NASA's picture of the day: the tick, and storing what src/jobs/apod.rs fetched.

CREATE OR REPLACE FUNCTION attendrix_impl.apod_today() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'apod_today_wrapper';
COMMENT ON FUNCTION attendrix_impl.apod_today IS 'The newest day that NASA should have published.';

CREATE OR REPLACE FUNCTION attendrix_impl.hasten_apod(wanted jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waiting bigint[] := ARRAY(
        SELECT msg_id FROM attendrix_impl.messages('scheduled_job_queue')
        WHERE body ->> 'job' = 'apod'
    );
    message attendrix_impl.message;
BEGIN
    IF waiting = '{}' THEN
        RETURN false;
    END IF;
    FOR message IN SELECT * FROM attendrix_impl.lock_messages('scheduled_job_queue', waiting) LOOP
        message.body := message.body || wanted;
        IF attendrix_impl.claim_in(message.headers) IS NULL THEN
            message.vt := least(message.vt, clock_timestamp());
        END IF;
        PERFORM attendrix_impl.rewrite_message('scheduled_job_queue', message);
        PERFORM attendrix_impl.wake('scheduled_job_queue');
    END LOOP;
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix_impl.hasten_apod IS
    'Makes a fetch that is already queued stand in for the wanted one, and try again now unless it '
    'is running. False if there is none.';

CREATE OR REPLACE FUNCTION attendrix.fetch_apod() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted jsonb := jsonb_build_object('job', 'apod', 'day', attendrix_impl.apod_today());
BEGIN
    PERFORM attendrix_impl.note_tick('attendrix_fetch_apod');
    IF attendrix_impl.part_is_idle('store_picture') THEN
        RETURN false;
    END IF;
    IF NOT attendrix_impl.hasten_apod(wanted) THEN
        PERFORM attendrix_impl.enqueue('scheduled_job_queue', wanted);
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix.fetch_apod IS
    'The tick: queues a fetch of the last week''s pictures and any days missed. False if the app '
    'has no apod table.';

CREATE OR REPLACE FUNCTION attendrix_impl.settle_apod(
    msg_id bigint, claim uuid, pictures jsonb, refusals text[], finished boolean
) RETURNS void
-- If the app holds a row, the worker keeps the pictures and stores them on a later turn.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    picture jsonb;
    refusal text;
BEGIN
    IF attendrix_impl.hold_job(msg_id, claim) IS NULL THEN
        RETURN;
    END IF;
    FOR picture IN SELECT jsonb_array_elements(pictures) LOOP
        BEGIN
            PERFORM attendrix_impl.write_to_app(
                'store_picture', picture ->> 'apod_date', picture::text);
        EXCEPTION WHEN data_exception OR integrity_constraint_violation OR raise_exception THEN
            -- One day that the app's table will not take must not cost the others.
            refusals := refusals
                || format('the app''s table refused %s: %s', picture ->> 'apod_date', SQLERRM);
        END;
    END LOOP;
    FOREACH refusal IN ARRAY refusals LOOP
        RAISE WARNING 'attendrix did not store a picture of the day: %', refusal;
    END LOOP;
    IF finished THEN
        PERFORM attendrix_impl.end_job(msg_id, claim);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_apod IS
    'Stores fetched pictures, and ends the fetch unless it waits for today''s. A lost claim '
    'changes nothing.';


-- What spans the features: setting up, watching, repairing and erasing.

-- What goes when a student is erased. presence.sql says when.

CREATE OR REPLACE FUNCTION attendrix_impl.forget_in_messages(queue text, students uuid[], archived boolean)
RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    erased jsonb := (SELECT jsonb_object_agg(student, true) FROM unnest(students) AS student);
    message attendrix_impl.message;
    others jsonb;
    deleted bigint[];
BEGIN
    FOR message IN
        SELECT * FROM attendrix_impl.messages(queue, archived => archived)
        WHERE EXISTS (
            SELECT FROM regexp_matches(
                lower(body::text), '[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}', 'g') AS found (id)
            WHERE erased ? found.id[1])
    LOOP
        IF jsonb_typeof(message.body -> 'user_ids') = 'array' THEN
            others := (
                SELECT jsonb_agg(id ORDER BY place)
                FROM jsonb_array_elements(message.body -> 'user_ids')
                    WITH ORDINALITY AS listed (id, place)
                WHERE (erased ? lower(id #>> '{}')) IS NOT TRUE);
            IF others IS NULL THEN
                deleted := deleted || message.msg_id;
            ELSE
                message.body := jsonb_set(message.body, '{user_ids}', others);
                PERFORM attendrix_impl.rewrite_message(queue, message, archived);
            END IF;
        -- An archived message may have any shape.
        ELSIF archived THEN
            deleted := deleted || message.msg_id;
        END IF;
    END LOOP;
    PERFORM attendrix_impl.delete_messages(queue, deleted, archived);
    RETURN deleted;
END $$;
COMMENT ON FUNCTION attendrix_impl.forget_in_messages IS
    'Takes students out of the messages of a queue or an archive. Returns the messages that '
    'were theirs alone, which it deletes.';

CREATE OR REPLACE FUNCTION attendrix_impl.forget_pushes(students uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    unfinished constant text[] := '{pending,held,sending,failed}';
BEGIN
    PERFORM attendrix_impl.forget_in_messages('notification_queue', students, false);
    -- The rows stay, without their text, to say why nothing was sent. A provider's error may
    -- quote the text.
    UPDATE attendrix.notification_log
    SET title = NULL, body = NULL, vars = NULL, due_at = NULL,
        decided_at = coalesce(decided_at, now()),
        outcome = CASE WHEN outcome = ANY (unfinished) THEN 'obsolete' ELSE outcome END,
        reason = CASE WHEN outcome = ANY (unfinished) THEN 'the student was deleted' ELSE reason END
    WHERE user_id = ANY (students);
    -- A call that a remaining student shares holds no word that is these students' alone.
    WITH gone AS (
        DELETE FROM attendrix_impl.push_call
        WHERE push_call.user_ids && students AND NOT EXISTS (
            SELECT FROM unnest(push_call.user_ids, push_call.dedup_keys)
                AS recipient (user_id, dedup_key)
            JOIN attendrix.notification_log AS log USING (user_id, dedup_key)
            WHERE log.body IS NOT NULL)
        RETURNING idempotency_key
    )
    DELETE FROM attendrix_impl.dead_letter
    WHERE idempotency_key IN (SELECT idempotency_key FROM gone);
    UPDATE attendrix_impl.push_call
    SET external_ids = external_ids - students::text[]
    WHERE external_ids ?| students::text[];

    DELETE FROM attendrix_impl.told WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.belief WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.notice WHERE user_id = ANY (students);
END $$;
COMMENT ON FUNCTION attendrix_impl.forget_pushes IS
    'Erases the text of these students'' pushes, sent or not, and stops those that wait.';

CREATE OR REPLACE FUNCTION attendrix_impl.forget_students(students uuid[]) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    archive record;
BEGIN
    IF students = '{}' THEN
        RETURN;
    END IF;
    DELETE FROM attendrix_impl.missing_student WHERE user_id = ANY (students);
    PERFORM attendrix_impl.bid_farewell(link, remove_calendar => false)
    FROM attendrix_impl.connection AS link
    WHERE link.user_id = ANY (students);
    DELETE FROM attendrix_impl.connection WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.consent WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.feed WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.source_write WHERE subject = ANY (students::text[]);
    DELETE FROM attendrix_impl.calendar_event WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.calendar_switch WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.enrolment WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.attendance_fall WHERE user_id = ANY (students);
    DELETE FROM attendrix.summaries WHERE user_id = ANY (students);
    DELETE FROM attendrix.summary_courses WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.report WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.email_choice WHERE user_id = ANY (students);
    DELETE FROM attendrix.email_log WHERE user_id = ANY (students);
    PERFORM attendrix_impl.forget_pushes(students);
    PERFORM attendrix_impl.delete_dead_letters(
        ARRAY(SELECT id FROM attendrix_impl.dead_letter WHERE user_id = ANY (students)));
    FOR archive IN
        SELECT name, attendrix_impl.forget_in_messages(name, students, archived => true) AS deleted
        FROM attendrix_impl.known_queue
    LOOP
        DELETE FROM attendrix_impl.dead_letter
        WHERE queue = archive.name AND msg_id = ANY (archive.deleted);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.forget_students IS
    'Erases these students'' tokens, events, enrolments, summaries, mail, dead letters and '
    'rendered text, and revokes their grants.';

-- Students who go missing from the app, and who come back. The calendar worker follows both, and
-- erases those who stay away.

CREATE OR REPLACE FUNCTION attendrix_impl.absent_among(students uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN ARRAY(
        SELECT unnest(students)
        EXCEPT
        SELECT user_id FROM attendrix_app.students AS known WHERE known.user_id = ANY (students)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.absent_among IS 'Those of these whom the app does not know.';

CREATE OR REPLACE FUNCTION attendrix_impl.remembered_students() RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN ARRAY(
        -- One look-up for each student in the log, instead of a scan of it, whatever its
        -- statistics say.
        WITH RECURSIVE logged (user_id) AS (
            (SELECT user_id FROM attendrix.notification_log ORDER BY user_id LIMIT 1)
            UNION ALL
            SELECT (SELECT log.user_id FROM attendrix.notification_log AS log
                    WHERE log.user_id > logged.user_id ORDER BY log.user_id LIMIT 1)
            FROM logged
            WHERE logged.user_id IS NOT NULL
        )
        SELECT user_id FROM logged
        WHERE EXISTS (
            SELECT FROM attendrix.notification_log AS log
            WHERE log.user_id = logged.user_id
              AND (log.body IS NOT NULL OR (log.vars IS NOT NULL AND log.due_at IS NULL))
            OFFSET 0)
        UNION SELECT user_id FROM attendrix_impl.connection
        UNION SELECT user_id FROM attendrix_impl.enrolment
        UNION SELECT user_id FROM attendrix_impl.feed
        UNION SELECT user_id FROM attendrix.summaries
        UNION SELECT user_id FROM attendrix_impl.email_choice
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.remembered_students IS 'Everyone we hold something about.';

CREATE OR REPLACE FUNCTION attendrix_impl.presence_changes() RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing uuid[] := ARRAY(SELECT user_id FROM attendrix_impl.missing_student);
BEGIN
    RETURN ARRAY(
        SELECT id
        FROM unnest(attendrix_impl.absent_among(attendrix_impl.remembered_students() || missing))
            AS absent (id)
        FULL JOIN unnest(missing) AS noted (id) USING (id)
        WHERE absent.id IS NULL OR noted.id IS NULL
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.presence_changes IS
    'The students who have gone or come back without our noting it.';

CREATE OR REPLACE FUNCTION attendrix_impl.note_presence(students uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    absent uuid[] := attendrix_impl.absent_among(students);
    back uuid[] := ARRAY(SELECT unnest(students) EXCEPT SELECT unnest(absent));
BEGIN
    INSERT INTO attendrix_impl.missing_student (user_id) SELECT unnest(absent)
    ON CONFLICT DO NOTHING;
    IF back <> '{}' THEN
        DELETE FROM attendrix_impl.missing_student WHERE user_id = ANY (back);
        PERFORM attendrix_impl.restore_integrations(back);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_presence IS
    'Notes which of these students are missing. The others carry on as they were.';

CREATE OR REPLACE FUNCTION attendrix_impl.follow_presence() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    students uuid[];
    disconnecting uuid[];
BEGIN
    -- Together, since a row of the one table may have gone only because its user went.
    WITH taken AS (
        DELETE FROM attendrix_impl.touch WHERE source = ANY ('{presence,integration}')
    ), touch AS MATERIALIZED (
        SELECT *, count(*) OVER (PARTITION BY source, xact) AS together
        FROM attendrix_impl.touches('{presence,integration}')
    )
    SELECT ARRAY(SELECT DISTINCT id FROM touch WHERE source = 'presence'),
           ARRAY(
               -- Many at once are no student's own wish. They show in attendrix.problems.
               SELECT id FROM touch
               WHERE source = 'integration' AND id IS NOT NULL AND together <= 20
               EXCEPT
               SELECT id FROM touch WHERE source = 'presence')
    INTO students, disconnecting;

    IF array_position(students, NULL) IS NOT NULL THEN
        students := ARRAY(
            SELECT unnest(attendrix_impl.remembered_students() || array_remove(students, NULL))
            UNION
            SELECT user_id FROM attendrix_impl.missing_student);
    END IF;
    PERFORM attendrix_impl.note_presence(students);
    PERFORM attendrix_impl.follow_deleted_integrations(ARRAY(
        SELECT unnest(disconnecting)
        EXCEPT
        SELECT unnest(attendrix_impl.absent_among(disconnecting))));
END $$;
COMMENT ON FUNCTION attendrix_impl.follow_presence IS
    'Acts on the touches of deleted users and of deleted Google rows.';

CREATE OR REPLACE FUNCTION attendrix_impl.too_many_are_missing() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing bigint := (SELECT count(*) FROM attendrix_impl.missing_student);
BEGIN
    IF missing <= 20 THEN
        RETURN false;
    END IF;
    -- Over a tenth of all, the missing included.
    RETURN 9 * missing > (
        SELECT count(*) FROM (SELECT FROM attendrix_app.students LIMIT 9 * missing) AS present);
END $$;
COMMENT ON FUNCTION attendrix_impl.too_many_are_missing IS
    'Whether so many students are missing that only a person may have them erased.';

CREATE OR REPLACE FUNCTION attendrix_impl.overdue_students(most integer) RETURNS uuid[]
STABLE RETURN ARRAY(
    SELECT user_id FROM attendrix_impl.missing_student
    WHERE since <= now() - attendrix_impl.setting('erasure_delay')
    ORDER BY since
    LIMIT most
);
COMMENT ON FUNCTION attendrix_impl.overdue_students IS
    'Those who have been missing for attendrix.erasure_delay.';

CREATE OR REPLACE FUNCTION attendrix_impl.erase_overdue_students() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    overdue uuid[] := attendrix_impl.overdue_students(most => 500);
BEGIN
    -- A last look at everyone: these may be back, or be the first of many to be noted.
    PERFORM attendrix_impl.note_presence(attendrix_impl.presence_changes());
    IF NOT attendrix_impl.too_many_are_missing() THEN
        PERFORM attendrix_impl.forget_students(attendrix_impl.absent_among(overdue));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.erase_overdue_students IS
    'Erases some of those who have been missing long enough, unless too many are.';

CREATE OR REPLACE FUNCTION attendrix.erase_missing_students() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    missing uuid[];
BEGIN
    PERFORM attendrix_impl.require_attached();
    missing := attendrix_impl.absent_among(attendrix_impl.remembered_students() || ARRAY(
        SELECT user_id FROM attendrix_impl.missing_student
        UNION
        SELECT id FROM attendrix_impl.touches('{presence}') WHERE id IS NOT NULL));
    PERFORM attendrix_impl.forget_students(missing);
    RETURN cardinality(missing);
END $$;
COMMENT ON FUNCTION attendrix.erase_missing_students IS
    'Erases now all that is held about students whom the app no longer knows, however many they '
    'are, and revokes their grants. Returns how many.';

CREATE OR REPLACE FUNCTION attendrix_impl.due_accounts() RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due text[] := attendrix_impl.touched('{presence,integration,wishes}');
BEGIN
    IF attendrix_impl.overdue_students(most => 1) = '{}' THEN
        RETURN due;
    END IF;
    RETURN due || CASE WHEN NOT attendrix_impl.too_many_are_missing() THEN '{erasure}'::text[] END;
END $$;
COMMENT ON FUNCTION attendrix_impl.due_accounts IS
    'What there is to do about students'' accounts: sources with a touch, and "erasure".';

CREATE OR REPLACE FUNCTION attendrix_impl.follow_accounts(due text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.follow_presence() WHERE due && '{presence,integration}';
    PERFORM attendrix_impl.follow_wishes() WHERE 'wishes' = ANY (due);
    PERFORM attendrix_impl.erase_overdue_students() WHERE 'erasure' = ANY (due);
END $$;
COMMENT ON FUNCTION attendrix_impl.follow_accounts IS 'Does what due_accounts() found.';

-- The tick that catches what the triggers missed, as when they were disabled or a queue was purged.

CREATE OR REPLACE FUNCTION attendrix_impl.touch_missed_items() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text;
BEGIN
    PERFORM attendrix_impl.look_at('course')
    WHERE EXISTS (SELECT attendrix_impl.offering_changes());
    -- Whoever releases a hold looks everywhere.
    IF (SELECT held_at IS NULL FROM attendrix_impl.publishing) THEN
        FOREACH kind IN ARRAY attendrix_impl.item_kinds() LOOP
            BEGIN
                PERFORM attendrix_impl.look_at(kind) WHERE EXISTS (
                    SELECT FROM attendrix_impl.verdicts(ARRAY[kind], true, release => false)
                    WHERE is_fresh OR NOT waits);
            EXCEPTION WHEN data_exception OR lock_not_available THEN
                RAISE WARNING 'attendrix could not sweep the % rows: %', kind, SQLERRM;
            END;
        END LOOP;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.touch_missed_items IS
    'Has the workers look at a kind of item that has changed with no trigger firing.';

CREATE OR REPLACE FUNCTION attendrix_impl.note_resynced() RETURNS void
BEGIN ATOMIC
    INSERT INTO attendrix_impl.sweep_cursor (resynced_at) VALUES (clock_timestamp())
    ON CONFLICT (only_row) DO UPDATE SET resynced_at = excluded.resynced_at;
END;
COMMENT ON FUNCTION attendrix_impl.note_resynced IS
    'Records that calendars have been asked for all that is published.';

CREATE OR REPLACE FUNCTION attendrix_impl.resync_recent_changes() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since timestamptz := (SELECT resynced_at FROM attendrix_impl.sweep_cursor);
BEGIN
    -- While changes wait to be read, this would only repeat them.
    IF NOT EXISTS (
        SELECT FROM attendrix_impl.messages('gcal_sync_queue')
        WHERE body ->> 'user_id' IS NULL AND body ->> 'errand' IS NULL
    ) THEN
        PERFORM attendrix_impl.note_resynced();
        PERFORM attendrix_impl.queue_audience(attendrix_impl.calendar_audience_of(ARRAY(
            SELECT DISTINCT ON (kind, course_id, lab_group, course_code) item
            FROM attendrix_impl.published AS item
            WHERE revised_at > coalesce(since, '-infinity'))));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.resync_recent_changes IS
    'Asks once more for the calendars of what was lately published, in case the queue was purged.';

CREATE OR REPLACE FUNCTION attendrix_impl.next_round_of_students() RETURNS uuid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most constant integer := 2000;
    nil constant uuid := '00000000-0000-0000-0000-000000000000';
    round uuid[] := ARRAY(
        SELECT user_id FROM attendrix_app.students
        WHERE user_id > coalesce((SELECT after_user FROM attendrix_impl.sweep_cursor), nil)
        ORDER BY user_id LIMIT most
    );
BEGIN
    INSERT INTO attendrix_impl.sweep_cursor (after_user) VALUES (coalesce(round[most], nil))
    ON CONFLICT (only_row) DO UPDATE SET after_user = excluded.after_user;
    RETURN round;
END $$;
COMMENT ON FUNCTION attendrix_impl.next_round_of_students IS
    'The students whose turn it is to have their enrolments checked.';

CREATE OR REPLACE FUNCTION attendrix_impl.touch_missed_students() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    round uuid[] := attendrix_impl.next_round_of_students();
BEGIN
    BEGIN
        PERFORM attendrix_impl.look_at(
            'student', ARRAY(SELECT DISTINCT user_id FROM unnest(changes.ended || changes.begun)))
        FROM attendrix_impl.enrolment_changes(round, now()) AS changes;
    EXCEPTION WHEN data_exception THEN
        -- The worker finds whose row it is.
        PERFORM attendrix_impl.look_at('student', round);
    END;
    PERFORM attendrix_impl.look_at('presence', attendrix_impl.presence_changes());
END $$;
COMMENT ON FUNCTION attendrix_impl.touch_missed_students IS
    'Has the workers look at students who have changed, gone or come back with no trigger firing.';

CREATE OR REPLACE FUNCTION attendrix_impl.queue_daily_repairs(at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due uuid[] := ARRAY(
        SELECT user_id FROM attendrix_impl.connection
        -- One that is days ahead was set by a sweep that had the wrong time.
        WHERE status = 'active' AND next_repair_at NOT BETWEEN at AND at + interval '3 days'
        ORDER BY next_repair_at LIMIT 200 FOR UPDATE SKIP LOCKED
    );
BEGIN
    UPDATE attendrix_impl.connection
    SET next_repair_at = at + interval '1 day' * (0.75 + random() / 2)
    WHERE user_id = ANY (due);
    PERFORM attendrix_impl.queue_students(due, repair => true);
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_daily_repairs IS
    'About once a day for each student, never at a common hour, and few at a time after downtime.';

CREATE OR REPLACE FUNCTION attendrix_impl.queue_lost_first_syncs() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- EXCEPT stays linear, whatever the statistics say.
    PERFORM attendrix_impl.queue_students(ARRAY(
        SELECT user_id::text FROM attendrix_impl.connection
        WHERE status = 'active' AND last_synced_at IS NULL AND last_error IS NULL
        EXCEPT
        SELECT user_id::text FROM attendrix_app.google_integrations WHERE NOT is_sync_enabled
        EXCEPT
        SELECT body ->> 'user_id' FROM attendrix_impl.messages('gcal_sync_queue')
    )::uuid[]);
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_lost_first_syncs IS
    'A first sync whose message was lost, and not given up, need not wait for the daily repair.';

CREATE OR REPLACE FUNCTION attendrix_impl.free_lapsed_claims() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.push_call
    SET claimed = false
    WHERE idempotency_key = ANY (ARRAY(
        SELECT idempotency_key FROM attendrix_impl.push_call
        WHERE claimed AND due_at < now() FOR UPDATE SKIP LOCKED));
    DELETE FROM attendrix.gcal_user_sync_leases
    WHERE user_id = ANY (ARRAY(
        SELECT user_id FROM attendrix.gcal_user_sync_leases
        WHERE expires_at < now() - interval '1 hour' FOR UPDATE SKIP LOCKED));
END $$;
COMMENT ON FUNCTION attendrix_impl.free_lapsed_claims IS
    'Frees the calls and leases whose holder stopped renewing them.';

CREATE OR REPLACE FUNCTION attendrix_impl.erase_spent_secrets(at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.farewell
    SET refresh_token = NULL
    WHERE give_up_at < at AND refresh_token IS NOT NULL;
    DELETE FROM attendrix_impl.farewell WHERE give_up_at < at - interval '1 hour';
    DELETE FROM attendrix_impl.consent WHERE expires_at < at - interval '1 hour';
END $$;
COMMENT ON FUNCTION attendrix_impl.erase_spent_secrets IS
    'Tokens and codes do not outlive their use, even if no worker ran.';

CREATE OR REPLACE FUNCTION attendrix_impl.may_sweep() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock('attendrix_impl.sweep_cursor'::regclass::oid::integer, 0)
       OR attendrix_impl.is_copying() THEN
        RETURN false;
    ELSIF to_regclass('attendrix_app.students') IS NULL
          OR NOT attendrix_impl.queue_exists('gcal_sync_queue') THEN
        RAISE WARNING 'attendrix: %', attendrix_impl.obstacle('gcal_sync_queue');
        RETURN false;
    ELSIF (SELECT bool_and(enabled IS NULL) FROM attendrix_impl.wanted_trigger) THEN
        -- A restore makes the triggers last. Until then the app's tables may be empty.
        RAISE WARNING 'attendrix: no trigger is on the app''s tables; unless a restore is under '
                      'way, run attendrix.setup()';
        RETURN false;
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.may_sweep IS
    'Whether the app''s tables are there to be believed, and no other sweep is running.';

CREATE OR REPLACE FUNCTION attendrix.sweep(at timestamptz DEFAULT now()) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '10s' AS $$
BEGIN
    PERFORM attendrix_impl.require_instant(at);
    IF at > now() + interval '1 year' THEN
        RAISE invalid_parameter_value
        USING MESSAGE = format('at must be at most a year ahead, but is %s', at);
    END IF;
    PERFORM attendrix_impl.note_tick('attendrix_sweep');
    IF NOT attendrix_impl.may_sweep() THEN
        RETURN;
    END IF;
    PERFORM attendrix_impl.touch_missed_items();
    PERFORM attendrix_impl.touch_missed_students();
    PERFORM attendrix_impl.resync_recent_changes();
    PERFORM attendrix_impl.queue_daily_repairs(at);
    PERFORM attendrix_impl.queue_lost_first_syncs();
    PERFORM attendrix_impl.free_lapsed_claims();
    PERFORM attendrix_impl.erase_spent_secrets(at);
    PERFORM attendrix_impl.fold_tally();
END $$;
COMMENT ON FUNCTION attendrix.sweep IS
    'A minute tick: finds what the triggers missed, queues each student''s daily repair, and frees '
    'claims that have run out.';

-- setup() and teardown().

-- The ticks as jobs of pg_cron. A schedule or a command that a team has changed stays theirs.

CREATE OR REPLACE VIEW attendrix_impl.wanted_cron_job AS
SELECT job_name, schedule,
       -- At SERIALIZABLE, a tick's reads could make a transaction of the app's fail.
       format('SET TRANSACTION ISOLATION LEVEL READ COMMITTED; %s WHERE NOT %s',
              command, 'attendrix_impl.is_restoring()') AS command
FROM attendrix_impl.tick;
COMMENT ON VIEW attendrix_impl.wanted_cron_job IS 'The stock pg_cron job of each tick.';

CREATE OR REPLACE FUNCTION attendrix_impl.install_cron() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    CREATE EXTENSION IF NOT EXISTS pg_cron;
    RETURN true;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'attendrix cannot use pg_cron in this database: %', SQLERRM
    USING HINT =
        'Preload pg_cron with cron.database_name set to this database, or have another scheduler '
        'run: ' || (
            SELECT string_agg(format('%s (%s)', command, schedule), '; ' ORDER BY job_name)
            FROM attendrix_impl.tick
        );
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix_impl.install_cron IS
    'Creates the pg_cron extension if it is absent. False, with a warning, if it cannot.';

CREATE OR REPLACE FUNCTION attendrix_impl.remove_cron_jobs(job_names text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('cron.job') IS NOT NULL THEN
        DELETE FROM cron.job_run_details
        WHERE jobid IN (SELECT jobid FROM cron.job WHERE jobname::text = ANY (job_names));
        PERFORM cron.unschedule(jobid) FROM cron.job WHERE jobname::text = ANY (job_names);
    END IF;
    DELETE FROM attendrix_impl.cron_job WHERE job_name = ANY (job_names);
END $$;
COMMENT ON FUNCTION attendrix_impl.remove_cron_jobs IS 'Removes pg_cron jobs and their history.';

CREATE OR REPLACE FUNCTION attendrix_impl.renew_cron_jobs() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM cron.alter_job(job.jobid, schedule => wanted.schedule)
    FROM attendrix_impl.wanted_cron_job AS wanted
    JOIN attendrix_impl.cron_job AS given USING (job_name)
    JOIN cron.job ON job.jobname::text = wanted.job_name
    WHERE job.schedule = given.schedule AND job.schedule <> wanted.schedule;

    PERFORM cron.alter_job(job.jobid, command => wanted.command)
    FROM attendrix_impl.wanted_cron_job AS wanted
    JOIN attendrix_impl.cron_job AS given USING (job_name)
    JOIN cron.job ON job.jobname::text = wanted.job_name
    WHERE job.command = given.command AND job.command <> wanted.command;
END $$;
COMMENT ON FUNCTION attendrix_impl.renew_cron_jobs IS
    'Updates each schedule and each command that is still what setup() last gave the job.';

CREATE OR REPLACE FUNCTION attendrix_impl.record_cron_jobs() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix_impl.cron_job (job_name, schedule, command)
    SELECT job_name, schedule, command FROM attendrix_impl.wanted_cron_job
    ON CONFLICT (job_name) DO NOTHING;

    UPDATE attendrix_impl.cron_job AS given
    SET schedule = CASE job.schedule WHEN wanted.schedule THEN job.schedule ELSE given.schedule END,
        command = CASE job.command WHEN wanted.command THEN job.command ELSE given.command END
    FROM attendrix_impl.wanted_cron_job AS wanted
    JOIN cron.job ON job.jobname::text = wanted.job_name
    WHERE given.job_name = wanted.job_name;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_cron_jobs IS
    'Notes each schedule and each command that is now the stock one.';

CREATE OR REPLACE FUNCTION attendrix_impl.schedule_ticks() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    UPDATE attendrix_impl.tick SET expected_since = now() WHERE expected_since IS NULL;
    IF NOT attendrix_impl.install_cron() THEN
        RETURN;
    END IF;
    PERFORM attendrix_impl.remove_cron_jobs(ARRAY(
        SELECT job_name FROM attendrix_impl.cron_job
        EXCEPT
        SELECT job_name FROM attendrix_impl.tick
    ));
    PERFORM attendrix_impl.renew_cron_jobs();
    PERFORM cron.schedule(wanted.job_name, wanted.schedule, wanted.command)
    FROM attendrix_impl.wanted_cron_job AS wanted
    WHERE NOT EXISTS (SELECT FROM cron.job WHERE job.jobname::text = wanted.job_name);
    PERFORM attendrix_impl.record_cron_jobs();
END $$;
COMMENT ON FUNCTION attendrix_impl.schedule_ticks IS
    'Creates pg_cron and brings our jobs up to date, or warns that it cannot.';

CREATE OR REPLACE FUNCTION attendrix_impl.unschedule_ticks() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    PERFORM attendrix_impl.remove_cron_jobs(ARRAY(
        SELECT job_name FROM attendrix_impl.cron_job
        UNION
        SELECT job_name FROM attendrix_impl.tick
    ));
    UPDATE attendrix_impl.tick SET expected_since = NULL, ran_at = NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.unschedule_ticks IS
    'Removes our jobs from pg_cron, and stops expecting the ticks.';


CREATE OR REPLACE FUNCTION attendrix_impl.catch_up_with_app() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.look_at(source)
    FROM unnest('{course,student}' || attendrix_impl.item_kinds()) AS source;
    PERFORM attendrix_impl.lock_publishing();
    PERFORM attendrix_impl.follow('{course,student}' || attendrix_impl.item_kinds());
    PERFORM attendrix_impl.note_resynced();
    IF EXISTS (SELECT FROM attendrix_impl.connection) THEN
        PERFORM attendrix_impl.queue_audience('{"everyone": true}');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.catch_up_with_app IS
    'Reads the app''s tables afresh and resyncs every calendar, in case changes were missed.';

CREATE OR REPLACE FUNCTION attendrix_impl.warn_if_unserved() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.worker_status() -> 'preloaded' = 'false'
       OR current_setting('attendrix.database') <> current_database()
    THEN
        RAISE WARNING 'no attendrix worker will serve this database'
        USING HINT = format(
            'Add attendrix_ext to shared_preload_libraries, set attendrix.database = %L, and '
            'restart the server.', current_database());
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.warn_if_unserved IS
    'Warns if the server''s configuration starts no worker for this database.';

CREATE OR REPLACE FUNCTION attendrix.setup(app_schema text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named_schema text := app_schema;
    queues_changed boolean;
    adapter_changed boolean;
BEGIN
    PERFORM attendrix_impl.require_superuser('setup');
    -- Also makes two calls at once take turns.
    INSERT INTO attendrix_impl.attachment AS attached (app_schema)
    VALUES (coalesce(named_schema, 'public'))
    ON CONFLICT (only_row) DO UPDATE SET app_schema = coalesce(named_schema, attached.app_schema);

    queues_changed := attendrix_impl.create_queues();
    adapter_changed := attendrix_impl.attach();
    PERFORM attendrix_impl.learn_switches();
    -- The end of a copy does the same.
    IF NOT attendrix_impl.is_copying() THEN
        PERFORM attendrix_impl.begin_publishing();
        PERFORM attendrix_impl.catch_up_with_app() WHERE queues_changed OR adapter_changed;
    END IF;
    PERFORM attendrix_impl.create_roles();
    PERFORM attendrix_impl.schedule_ticks();
    PERFORM attendrix_impl.wake(name) FROM attendrix_impl.queue;
    PERFORM attendrix_impl.warn_if_unserved();
    PERFORM attendrix_impl.warn_of_access();
END $$;
COMMENT ON FUNCTION attendrix.setup IS
    'Creates what is absent: PGMQ, pg_cron, roles, queues, cron jobs, and the adapter for the '
    'app''s tables (in schema public at first). After an update it renews the stock views, '
    'triggers and cron jobs. Safe to repeat.';

CREATE OR REPLACE FUNCTION attendrix.teardown() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    PERFORM attendrix_impl.require_superuser('teardown');
    PERFORM attendrix.unfollow();
    PERFORM attendrix.detach();
    PERFORM attendrix_impl.unschedule_ticks();
    PERFORM attendrix_impl.drop_queues();
    PERFORM attendrix_impl.drop_adapter_schema();
END $$;
COMMENT ON FUNCTION attendrix.teardown IS
    'detach() and unfollow(), and also removes the cron jobs and the queues that setup() made. The '
    'app''s data and the log stay.';

-- The functions that the app may call at the source. relay.sql is their other half.

CREATE OR REPLACE FUNCTION attendrix_impl.outbox_statements() RETURNS text[]
STABLE RETURN ARRAY[
    'CREATE SCHEMA IF NOT EXISTS attendrix',
    'COMMENT ON SCHEMA attendrix IS ''Made by attendrix.follow()''',
    'CREATE SCHEMA IF NOT EXISTS attendrix_source',
    'COMMENT ON SCHEMA attendrix_source IS ''Made by attendrix.follow()'''
] || ARRAY(
    -- Our own checks, so that the source accepts no announcement that we would refuse, and id() for
    -- a team's functions.
    SELECT rtrim(replace(pg_get_functiondef(oid), 'attendrix_impl.', 'attendrix_source.'), E'\n')
    FROM pg_catalog.pg_proc
    WHERE pronamespace::regnamespace::text || '.' || proname = ANY (ARRAY[
        'attendrix.id', 'attendrix_impl.announced_text', 'attendrix_impl.announced_time',
        'attendrix_impl.audience_part', 'attendrix_impl.is_usable_id', 'attendrix_impl.require',
        'attendrix_impl.trimmed'])
    ORDER BY oid
) || ARRAY[
$sql$CREATE TABLE IF NOT EXISTS attendrix_source.outbox (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    made_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    call text NOT NULL,
    arguments jsonb NOT NULL
)$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix_source.post(call text, arguments jsonb, fault text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF octet_length(arguments::text) > 16 * 1024 * 1024 THEN
        fault := 'the message is too large: the limit is 16 MB';
    END IF;
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    END IF;
    INSERT INTO attendrix_source.outbox (call, arguments) VALUES (call, arguments);
END $$$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix.notify(
    user_ids uuid[], notification_type text, vars jsonb, dedup_key text,
    not_before timestamptz DEFAULT NULL
) RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT attendrix_source.post(
        'notify',
        jsonb_build_object('user_ids', user_ids, 'notification_type', notification_type,
                           'vars', vars, 'dedup_key', dedup_key, 'not_before', not_before),
        CASE WHEN user_ids IS NULL OR array_ndims(user_ids) > 1
                 THEN 'user_ids must be a list of ids'
             WHEN array_position(user_ids, NULL) IS NOT NULL THEN 'user_ids must not hold a NULL'
             WHEN notification_type IS NULL THEN 'notification_type must not be NULL'
             WHEN coalesce(dedup_key, '') = '' THEN 'dedup_key must not be NULL or empty'
             WHEN NOT isfinite(not_before) THEN 'not_before must be finite'
        END)
$$$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix.request_calendar_sync(
    user_id uuid, repair boolean DEFAULT false
) RETURNS boolean LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT attendrix_source.post(
        'request_calendar_sync', jsonb_build_object('user_id', user_id, 'repair', repair),
        CASE WHEN user_id IS NULL THEN 'user_id must not be NULL or empty' END);
    SELECT true
$$$sql$,
$sql$CREATE OR REPLACE FUNCTION attendrix.announce(
    title text, body text, course_id text DEFAULT NULL, lab_group text DEFAULT NULL,
    batch_id text DEFAULT NULL, not_before timestamptz DEFAULT NULL, urgent boolean DEFAULT false
) RETURNS bigint LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT attendrix_source.post(
        'announce',
        jsonb_build_object(
            'title', attendrix_source.announced_text('title', coalesce(title, ''), 200),
            'body', attendrix_source.announced_text('body', coalesce(body, ''), 1000),
            'course_id', attendrix_source.audience_part('course_id', course_id),
            'lab_group', attendrix_source.audience_part('lab_group', lab_group),
            'batch_id', attendrix_source.audience_part('batch_id', batch_id),
            'not_before', attendrix_source.announced_time(not_before),
            'urgent', urgent),
        CASE WHEN num_nonnulls(course_id, lab_group, batch_id) = 0
             THEN 'an announcement needs a course_id, a lab_group or a batch_id'
        END);
    SELECT NULL::bigint
$$$sql$
];
COMMENT ON FUNCTION attendrix_impl.outbox_statements IS
    'Makes the outbox at the source, and the functions by which the app appends to it.';

-- follow(): becoming a companion.

CREATE OR REPLACE FUNCTION attendrix_impl.wanted_table(entry text, app_schema text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := regexp_match(entry, '^([^(]+)(?:\((.+)\)\s*)?$');
    name text[] := parse_ident(parts[1]);
BEGIN
    IF (cardinality(name) <= 2) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is not a table with or without columns', quote_nullable(entry)),
            HINT = 'Write tables => ARRAY[''lesson'', ''school.pupil(id, name)''].';
    END IF;
    RETURN jsonb_build_object(
        'schema_name', CASE cardinality(name) WHEN 2 THEN name[1] ELSE app_schema END,
        'table_name', name[cardinality(name)],
        'columns', (SELECT array_agg(array_to_string(parse_ident(field), '.'))
                    FROM string_to_table(parts[2], ',') AS field),
        'is_stock', false);
END $$;
COMMENT ON FUNCTION attendrix_impl.wanted_table IS 'Reads an entry of follow()''s "tables".';

CREATE OR REPLACE FUNCTION attendrix_impl.wanted_tables(tables text[], app_schema text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted jsonb;
BEGIN
    IF tables IS NULL THEN
        SELECT jsonb_agg(jsonb_build_object(
            'schema_name', app_schema, 'table_name', name, 'is_stock', true,
            'columns', string_to_array(regexp_replace(columns, '(\w+) \w+', '\1', 'g'), ', '),
            'switches', name = 'user_preferences'))
        INTO wanted FROM attendrix_impl.app_table;
    ELSE
        PERFORM attendrix_impl.require('tables', tables <> '{}');
        SELECT jsonb_agg(DISTINCT attendrix_impl.wanted_table(entry, app_schema))
        INTO wanted FROM unnest(tables) AS entry;
        IF EXISTS (SELECT FROM attendrix_impl.surveyed(wanted)
                   GROUP BY schema_name, table_name HAVING count(*) > 1) THEN
            RAISE invalid_parameter_value USING MESSAGE = 'tables names a table in two ways';
        END IF;
    END IF;
    RETURN wanted
        || '{"schema_name": "attendrix_source", "table_name": "outbox", "is_stock": true}';
END $$;
COMMENT ON FUNCTION attendrix_impl.wanted_tables IS
    'The tables and columns to ask the source about: a team''s own, or the stock ones.';

CREATE OR REPLACE FUNCTION attendrix_impl.first_contact(conninfo text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.ask_source(
        conninfo, attendrix_impl.at_source(attendrix_impl.server_query()));
EXCEPTION WHEN connection_failure THEN
    -- A pooler may refuse even this, for the options that we send.
    RAISE connection_failure USING MESSAGE = SQLERRM, HINT =
        'Use the direct address of the database, not a pooler''s. Check the password, and that '
        'this server may reach that address, which may be IPv6 only.';
END $$;
COMMENT ON FUNCTION attendrix_impl.first_contact IS 'What the source says of itself.';

CREATE OR REPLACE FUNCTION attendrix_impl.require_followable(
    conninfo text, server jsonb, survey jsonb, our_slot text
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    refused record;
BEGIN
    SELECT string_agg(fault, '; ') AS faults, string_agg(mend, E'\n') AS mends INTO refused
    FROM (
        SELECT * FROM attendrix_impl.server_refusals(server, our_slot)
        UNION ALL SELECT * FROM attendrix_impl.replication_refusal(conninfo)
        UNION ALL SELECT * FROM attendrix_impl.table_refusals(survey)
        UNION ALL SELECT * FROM attendrix_impl.local_refusals(survey)
    ) AS refusal;
    IF refused.faults IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot follow: ' || refused.faults, HINT = refused.mends;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_followable IS
    'Raises one error that names all that is wrong, with the mends.';

CREATE OR REPLACE FUNCTION attendrix_impl.can_go_on(
    plan attendrix_impl.mirror[], server jsonb, survey jsonb
) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.source, attendrix_impl.subscription AS ours
    WHERE ours.is_enabled AND ours.tables = cardinality(plan) AND source.slot = server ->> 'slot'
      AND NOT EXISTS (SELECT FROM attendrix_impl.unfit_mirrors(plan))
      AND NOT EXISTS (SELECT FROM attendrix_impl.drift(can_go_on.survey))
);
COMMENT ON FUNCTION attendrix_impl.can_go_on IS
    'Whether the subscription that is running is the planned one, and so needs no fresh copy.';

CREATE OR REPLACE FUNCTION attendrix_impl.prepare_mirrors(
    plan attendrix_impl.mirror[], survey jsonb, app_schema text, is_stock boolean
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    has_views boolean := is_stock OR to_regclass('attendrix_app.students') IS NOT NULL
        OR EXISTS (SELECT FROM attendrix_impl.attached_part WHERE saved IS NOT NULL);
BEGIN
    PERFORM attendrix.detach() WHERE EXISTS (SELECT FROM attendrix_impl.unfit_mirrors(plan));
    PERFORM attendrix_impl.shape_mirrors(plan, survey);
    IF has_views THEN
        PERFORM attendrix.setup(app_schema);
    ELSE
        RAISE NOTICE 'the mirrors are made: create your views, then run attendrix.setup()';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.prepare_mirrors IS
    'Makes the mirrors and sets up on them, unless a team has yet to write its views.';

CREATE OR REPLACE FUNCTION attendrix_impl.source_statements(
    plan attendrix_impl.mirror[], slot text, server jsonb
) RETURNS text[]
STABLE RETURN attendrix_impl.outbox_statements()
    || attendrix_impl.twin_statements()
    || attendrix_impl.writer_statement()
    || attendrix_impl.publication_statements(plan, slot, server ->> 'slot' IS NOT NULL);
COMMENT ON FUNCTION attendrix_impl.source_statements IS 'All that follow() runs at the source.';

CREATE OR REPLACE FUNCTION attendrix.follow(
    source text, dry_run boolean DEFAULT false, tables text[] DEFAULT NULL,
    app_schema text DEFAULT NULL
) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
-- The caller's statement holds the password, so an error must not log it.
SET log_min_error_statement = panic SET log_parameter_max_length_on_error = 0 AS $$
DECLARE
    address text := attendrix_impl.source_conninfo(source);
    followed attendrix_impl.source;
    server jsonb;
    plan attendrix_impl.mirror[];
    goes_on boolean;
    statements text[];
BEGIN
    PERFORM attendrix_impl.require_superuser('follow');
    PERFORM attendrix_impl.require('source', address IS NOT NULL),
            attendrix_impl.require('dry_run', dry_run IS NOT NULL);
    LOCK attendrix_impl.source IN EXCLUSIVE MODE;
    SELECT * INTO followed FROM attendrix_impl.source;
    app_schema := coalesce(
        app_schema, (SELECT attached.app_schema FROM attendrix_impl.attachment AS attached),
        'public');
    followed.tables := coalesce(tables, followed.tables);
    followed.wanted := attendrix_impl.wanted_tables(followed.tables, app_schema);
    -- A companion that was restored from a dump is another one, and its original may be running.
    IF NOT EXISTS (SELECT FROM attendrix_impl.subscription AS ours WHERE ours.tables > 0) THEN
        followed.slot := 'attendrix_' || replace(gen_random_uuid()::text, '-', '');
    END IF;

    server := attendrix_impl.first_contact(address);
    IF (server ->> 'version')::integer >= 150000 THEN
        followed.survey := attendrix_impl.ask_source(
            address, attendrix_impl.at_source(attendrix_impl.survey_query(followed.wanted)));
    END IF;
    PERFORM attendrix_impl.require_followable(address, server, followed.survey, followed.slot);
    plan := attendrix_impl.planned_mirrors(followed.survey);
    goes_on := attendrix_impl.can_go_on(plan, server, followed.survey);

    -- What is done here can be rolled back, so it comes before what is done at the source.
    BEGIN
        IF NOT goes_on THEN
            PERFORM attendrix_impl.set_copying(true);
            -- A mirror that is being copied cannot be dropped. A stream is left until nothing more
            -- can fail, since a rollback would not give it back its place.
            PERFORM attendrix_impl.drop_subscription()
            FROM attendrix_impl.subscription AS ours WHERE ours.tables_copied < ours.tables;
        END IF;
        PERFORM attendrix_impl.prepare_mirrors(
            plan, followed.survey, app_schema, is_stock => followed.tables IS NULL);
        statements := attendrix_impl.source_statements(plan, followed.slot, server);
        PERFORM attendrix_impl.undo() WHERE dry_run;
    EXCEPTION WHEN triggered_action_exception THEN
        NULL;
    END;
    RETURN QUERY SELECT statement || ';' FROM unnest(statements) AS statement;
    IF dry_run THEN
        RETURN;
    END IF;

    PERFORM attendrix_impl.ask_source(address, attendrix_impl.at_source(VARIADIC statements));
    address := attendrix_impl.keep_source_password(address);
    INSERT INTO attendrix_impl.source (conninfo, slot, tables, wanted)
    VALUES (address, followed.slot, followed.tables, followed.wanted)
    ON CONFLICT (only_row) DO UPDATE
    SET conninfo = excluded.conninfo, slot = excluded.slot, tables = excluded.tables,
        wanted = excluded.wanted, survey = NULL, surveyed_at = NULL;
    IF goes_on THEN
        EXECUTE format('ALTER SUBSCRIPTION attendrix CONNECTION %L', address);
    ELSE
        PERFORM attendrix_impl.drop_subscription();
        PERFORM attendrix_impl.subscribe();
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.follow IS
    'Makes this database the companion of the one at a connection string: checks it, publishes the '
    'columns that we read, mirrors them and sets up. The copy begins at commit. Returns the '
    'statements for the source, and a dry run only returns them. "tables" replaces the stock '
    'tables with a team''s own. Safe to repeat.';

-- unfollow(): ceasing to be a companion.

CREATE OR REPLACE FUNCTION attendrix_impl.flush_writes(conninfo text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    writes jsonb;
BEGIN
    LOOP
        writes := attendrix_impl.due_writes();
        EXIT WHEN writes IS NULL;
        PERFORM attendrix_impl.settle_writes(
            ARRAY(SELECT id FROM jsonb_to_recordset(writes) AS sent (id bigint)),
            attendrix_impl.ask_source(conninfo, attendrix_impl.at_source(
                format('SELECT attendrix_source.write(%L)', writes)))::jsonb);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.flush_writes IS 'Makes the writes that are due, and waits.';

CREATE OR REPLACE FUNCTION attendrix.unfollow(force boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    followed attendrix_impl.source;
    slots text;
    removal text;
    unwritten bigint;
BEGIN
    PERFORM attendrix_impl.require_superuser('unfollow');
    LOCK attendrix_impl.source IN EXCLUSIVE MODE;
    SELECT * INTO followed FROM attendrix_impl.source;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    slots := attendrix_impl.drop_slots_statement(followed.slot, with_others => false);
    removal := attendrix_impl.removal_statement(followed.slot);
    -- Detached, the workers wait: nobody is missed, and no calendar is emptied.
    PERFORM attendrix.detach();
    BEGIN
        PERFORM attendrix_impl.ask_source(followed.conninfo, attendrix_impl.at_source(slots));
        PERFORM attendrix_impl.flush_writes(followed.conninfo) WHERE NOT followed.is_disowned;
        -- The worker may have been making a slot, which it cannot once the publication is gone.
        PERFORM attendrix_impl.ask_source(followed.conninfo, attendrix_impl.at_source(removal));
        PERFORM attendrix_impl.ask_source(followed.conninfo, attendrix_impl.at_source(slots));
    EXCEPTION WHEN connection_failure OR external_routine_exception THEN
        IF force IS NOT TRUE THEN
            RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT =
                'Mend that and try again. unfollow(force => true) leaves the source as it is.';
        END IF;
        RAISE WARNING 'the source may still keep its WAL for us: %', SQLERRM
        USING HINT = format(E'Run there:\n%s;\n%s;', slots, removal);
    END;
    PERFORM attendrix_impl.drop_subscription();
    PERFORM attendrix_impl.shape_mirrors('{}', NULL), attendrix_impl.set_copying(false);
    DROP SCHEMA IF EXISTS attendrix_source;
    DELETE FROM attendrix_impl.source_write;
    GET DIAGNOSTICS unwritten = ROW_COUNT;
    IF unwritten > 0 THEN
        RAISE WARNING '% writes to the app were not made', unwritten;
    END IF;
    DELETE FROM attendrix_impl.source;
    PERFORM attendrix_impl.forget_source_password();
END $$;
COMMENT ON FUNCTION attendrix.unfollow IS
    'Removes the slot, the publication and our schemas from the source, and the subscription and '
    'the mirrors from here. Connections, calendars and the log stay. With force, a source that '
    'cannot be reached is left as it is.';

-- What the app has called at the source arrives in the outbox's mirror, and is called here.

CREATE OR REPLACE FUNCTION attendrix_impl.relay(call text, arguments jsonb, made_at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A call that was long on its way is old, and may have expired.
    due timestamptz := greatest(
        (arguments ->> 'not_before')::timestamptz, least(made_at, clock_timestamp()));
    made bigint;
BEGIN
    CASE call
    WHEN 'notify' THEN
        -- As a message, a bad one becomes a dead letter.
        PERFORM attendrix_impl.enqueue('notification_queue', arguments - 'not_before', due)
        WHERE arguments -> 'user_ids' <> '[]';
    WHEN 'request_calendar_sync' THEN
        PERFORM attendrix.request_calendar_sync(
            (arguments ->> 'user_id')::uuid, (arguments ->> 'repair')::boolean);
    WHEN 'announce' THEN
        SELECT attendrix.announce(title, body, course_id, lab_group, batch_id, due, urgent)
        INTO made
        FROM jsonb_to_record(arguments) AS given (
            title text, body text, course_id text, lab_group text, batch_id text, urgent boolean);
        UPDATE attendrix_impl.announcement SET not_before = due WHERE id = made;
    ELSE
        RAISE invalid_parameter_value USING MESSAGE = format('there is no call "%s"', call);
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.relay IS 'Makes one call of the outbox.';

CREATE OR REPLACE FUNCTION attendrix_impl.relay_calls() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Each takes a subtransaction, and Postgres keeps 64 in memory.
    most constant integer := 50;
    taken integer := 0;
    call_id uuid;
    call text;
    arguments jsonb;
    made_at timestamptz;
    refusal text;
BEGIN
    IF NOT attendrix_impl.is_following() OR attendrix_impl.is_copying() THEN
        RETURN false;
    END IF;
    FOR call_id, call, arguments, made_at IN EXECUTE format(
        'SELECT id, call, arguments, made_at FROM %s '
        'WHERE NOT EXISTS (SELECT FROM attendrix_impl.source_call WHERE id = outbox.id OFFSET 0) '
        'ORDER BY made_at LIMIT $1', to_regclass('attendrix_source.outbox')) USING most
    LOOP
        refusal := NULL;
        BEGIN
            PERFORM attendrix_impl.relay(call, arguments, made_at);
        EXCEPTION WHEN data_exception OR program_limit_exceeded OR no_data_found THEN
            refusal := format('%s(): %s', call, SQLERRM);
            RAISE WARNING 'attendrix refused a call made at the source: %', refusal;
        END;
        INSERT INTO attendrix_impl.source_call (id, refusal) VALUES (call_id, refusal);
        taken := taken + 1;
    END LOOP;
    RETURN taken = most;
END $$;
COMMENT ON FUNCTION attendrix_impl.relay_calls IS
    'Makes some of the calls that are new in the outbox, each once. True if more may wait.';

CREATE OR REPLACE FUNCTION attendrix_impl.forget_calls() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.is_copying() AND EXISTS (SELECT FROM attendrix_impl.source_call) THEN
        EXECUTE format(
            'DELETE FROM attendrix_impl.source_call WHERE is_deleted '
            'AND (refusal IS NULL OR taken_at < now() - interval ''7 days'') '
            'AND NOT EXISTS (SELECT FROM %s WHERE id = source_call.id)',
            to_regclass('attendrix_source.outbox'));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.forget_calls IS
    'Forgets the calls whose deletion has come back from the source. A refusal stays a week.';

-- The source worker's turns. It carries statements to the source and brings back the reply, with no
-- transaction open here meanwhile. These run as a superuser, which a subscription needs.

CREATE OR REPLACE FUNCTION attendrix_impl.begin_exchange() RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    followed attendrix_impl.source := (SELECT source FROM attendrix_impl.source);
    at timestamptz := clock_timestamp();
    -- A little less, since the worker sleeps for the whole of it.
    poll interval := 0.9 * attendrix_impl.setting('poll_interval');
    surveys boolean;
    makes_slot boolean;
    writes jsonb;
    calls uuid[];
BEGIN
    IF NOT EXISTS (SELECT FROM attendrix_impl.subscription WHERE tables > 0) THEN
        RETURN NULL;
    END IF;
    writes := attendrix_impl.due_writes();
    makes_slot := followed.needs_slot AND followed.slot_state -> 'is_ours' = 'true'
        AND attendrix_impl.may_copy(followed.survey);
    IF followed.slot_state IS NOT NULL AND followed.heard_at BETWEEN at - poll AND at
       AND writes IS NULL AND makes_slot IS NOT TRUE
    THEN
        RETURN NULL;
    END IF;
    -- A copy begins and ends on a survey of that moment.
    surveys := (followed.surveyed_at BETWEEN at - 10 * poll AND at) IS NOT TRUE
        OR attendrix_impl.is_copying() OR attendrix_impl.reason_to_copy() IS NOT NULL;
    -- The lock is a write, so the commit flushes the relays before it.
    calls := ARRAY(
        SELECT id FROM attendrix_impl.source_call WHERE NOT is_deleted LIMIT 10000 FOR UPDATE);
    IF makes_slot THEN
        -- A transaction that has written can make no slot.
        writes := NULL;
        calls := '{}';
    END IF;
    RETURN jsonb_build_object(
        'conninfo', followed.conninfo,
        'statements', attendrix_impl.at_source(VARIADIC
            CASE WHEN makes_slot THEN attendrix_impl.slot_statements(followed.slot) END || ARRAY[
                CASE WHEN calls <> '{}'
                     THEN format('DELETE FROM attendrix_source.outbox WHERE id = ANY (%L)', calls)
                END,
                format('SELECT jsonb_build_object(%L, (%s), %L, (%s), %L, %s)',
                       'slot', attendrix_impl.slot_query(followed.slot),
                       'survey', CASE WHEN surveys THEN attendrix_impl.survey_query(followed.wanted)
                                      ELSE 'NULL' END,
                       'failures', CASE WHEN writes IS NULL THEN 'NULL'
                                        ELSE format('attendrix_source.write(%L)', writes) END)
            ]),
        'context', jsonb_build_object(
            'copy_id', followed.copy_id, 'asked_at', at, 'makes_slot', makes_slot, 'calls', calls,
            'writes', jsonb_path_query_array(writes, '$[*].id')));
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_exchange IS
    'What to say to the source now: the writes, the calls to delete, and our questions.';

CREATE OR REPLACE FUNCTION attendrix_impl.end_exchange(context jsonb, reply jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    asked record;
BEGIN
    SELECT * INTO asked FROM jsonb_to_record(context) AS fields (
        copy_id uuid, asked_at timestamptz, makes_slot boolean, calls uuid[], writes bigint[]);
    IF asked.writes IS NOT NULL THEN
        PERFORM attendrix_impl.settle_writes(asked.writes, reply -> 'failures');
    END IF;
    UPDATE attendrix_impl.source_call SET is_deleted = true WHERE id = ANY (asked.calls);

    PERFORM FROM attendrix_impl.source WHERE copy_id = asked.copy_id FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM attendrix_impl.note_slot(reply -> 'slot', asked.asked_at);
    PERFORM attendrix_impl.forget_calls();
    IF reply -> 'survey' <> 'null' THEN
        UPDATE attendrix_impl.source
        SET surveyed_at = asked.asked_at,
            -- The stored value is kept if it is the same, so that its chunks are not written again.
            survey = CASE WHEN survey = reply -> 'survey' THEN survey ELSE reply -> 'survey' END;
    END IF;
    IF asked.makes_slot THEN
        ALTER SUBSCRIPTION attendrix ENABLE;
        UPDATE attendrix_impl.source SET needs_slot = false;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.end_exchange IS 'Stores the source''s reply.';

CREATE OR REPLACE FUNCTION attendrix_impl.finish_copy() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.set_copying(false);
    EXECUTE 'ANALYZE ' || attendrix_impl.all_mirrors();
    -- If the app is detached, setup() does this.
    IF to_regclass('attendrix_app.students') IS NOT NULL THEN
        PERFORM attendrix_impl.begin_publishing();
        PERFORM attendrix_impl.catch_up_with_app();
    END IF;
    RAISE LOG 'attendrix has copied the source';
END $$;
COMMENT ON FUNCTION attendrix_impl.finish_copy IS
    'Lets work go on. The first copy is published in silence, and of a later one what differs.';

CREATE OR REPLACE FUNCTION attendrix_impl.tend_copy() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    followed attendrix_impl.source := (SELECT source FROM attendrix_impl.source);
    is_disowned boolean := followed.slot_state -> 'is_ours' = 'false' AND NOT followed.is_disowned;
    reason text := attendrix_impl.reason_to_copy();
    is_copied boolean := attendrix_impl.is_copying() AND EXISTS (
        SELECT FROM attendrix_impl.subscription WHERE tables > 0 AND tables_copied = tables);
BEGIN
    IF (is_disowned OR is_copied OR reason IS NOT NULL) IS NOT TRUE THEN
        RETURN;
    END IF;
    PERFORM FROM attendrix_impl.source WHERE source IS NOT DISTINCT FROM followed FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    ELSIF is_disowned THEN
        RAISE WARNING 'attendrix stops: its publication at the source is gone, or is another''s';
        PERFORM attendrix_impl.drop_subscription(), attendrix_impl.set_copying(true);
        UPDATE attendrix_impl.source SET is_disowned = true;
    ELSIF followed.survey IS NULL OR NOT attendrix_impl.may_copy(followed.survey) THEN
        -- doctor() says what a person has to mend.
        RETURN;
    ELSIF reason IS NOT NULL THEN
        RAISE WARNING 'attendrix copies the source afresh, because %', reason;
        PERFORM attendrix_impl.drop_subscription();
        PERFORM attendrix_impl.add_mirror_columns(widened)
        FROM attendrix_impl.widened_mirrors() AS widened;
        PERFORM attendrix_impl.subscribe();
    ELSE
        PERFORM attendrix_impl.finish_copy();
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.tend_copy IS
    'Begins a fresh copy where the stream cannot go on, and ends one that is whole.';

-- What a DBA sees. No view shows a token, an address or the text of a push.
--
-- A view of ours cannot name PGMQ or the adapter, which come later and may go again, so such views
-- read a function.

CREATE OR REPLACE VIEW attendrix.workers AS
SELECT worker.name,
       worker.pid,
       CASE
           WHEN worker.pid IS NULL THEN 'stopped'
           WHEN worker.waiting_for IS NOT NULL THEN 'waiting'
           WHEN worker.in_flight > 0 THEN 'busy'
           ELSE 'idle'
       END AS state,
       -- What a stopped worker last said is no longer so.
       CASE WHEN worker.pid IS NOT NULL THEN worker.waiting_for END AS waiting_for,
       CASE WHEN worker.pid IS NOT NULL THEN coalesce(worker.in_flight, 0) ELSE 0 END AS in_flight,
       worker.started_at,
       worker.heartbeat,
       worker.last_error,
       worker.last_error_at
FROM jsonb_to_recordset(attendrix_impl.worker_status() -> 'workers') AS worker (
    name text, pid integer, waiting_for text, in_flight integer, started_at timestamptz,
    heartbeat timestamptz, last_error text, last_error_at timestamptz
);
COMMENT ON VIEW attendrix.workers IS
    'The launcher and the three workers, or on a companion four: stopped, waiting (and for what), '
    'idle or busy, with heartbeat and last error.';

CREATE OR REPLACE VIEW attendrix.providers AS
SELECT provider.name AS provider,
       worker.name AS worker,
       provider.breaker,
       provider.refused AS credentials_refused,
       provider.trouble,
       provider.last_success_at,
       provider.calls,
       provider.failures,
       provider.calls_per_second,
       provider.latency_ms
FROM jsonb_to_recordset(attendrix_impl.worker_status() -> 'workers') AS worker (
    name text, pid integer, providers jsonb
)
CROSS JOIN jsonb_to_recordset(worker.providers) AS provider (
    name text, breaker text, refused boolean, trouble text, last_success_at timestamptz,
    calls bigint, failures bigint, calls_per_second float8, latency_ms float8
)
WHERE worker.pid IS NOT NULL;
COMMENT ON VIEW attendrix.providers IS
    'Each provider''s breaker (closed, open or probing), its calls since the worker started, and '
    'their recent rate and mean latency.';

CREATE OR REPLACE FUNCTION attendrix_impl.queue_figures(
    queue text, OUT depth bigint, OUT due bigint, OUT in_flight bigint, OUT oldest_due_age interval
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    at timestamptz := clock_timestamp();
    -- A push leaves the queue at once, and waits as a log row and then as part of a call.
    counts_pushes boolean := queue = 'notification_queue';
BEGIN
    IF NOT attendrix_impl.queue_exists(queue) THEN
        RETURN;
    END IF;
    WITH work (size, due_at, made_at, claimed) AS (
        SELECT 1, vt, enqueued_at, coalesce(headers ? 'attendrix_claim', false)
        FROM attendrix_impl.messages(queue)
        UNION ALL
        SELECT 1, due_at, created_at, false
        FROM attendrix.notification_log
        WHERE counts_pushes AND due_at IS NOT NULL
        UNION ALL
        -- A change counts once until its students have their log rows.
        SELECT 1, min(revised_at), min(revised_at), false
        FROM attendrix_impl.revision
        WHERE counts_pushes AND change > attendrix_impl.news_logged_through() AND is_announced
        GROUP BY change
        UNION ALL
        SELECT 1, not_before, created_at, false
        FROM attendrix_impl.announcement
        WHERE counts_pushes AND due_at IS NOT NULL
        UNION ALL
        SELECT 1, now(), now(), false
        WHERE counts_pushes AND attendrix_impl.due_sources() && '{class,task}'
        UNION ALL
        SELECT cardinality(user_ids), due_at, frozen_at, claimed
        FROM attendrix_impl.push_call
        WHERE counts_pushes AND due_at IS NOT NULL
    ), judged AS (
        SELECT size, claimed,
               due_at <= at AND NOT claimed AS is_due,
               least(greatest(due_at, made_at), at) AS due_since
        FROM work
    )
    SELECT coalesce(sum(size), 0),
           coalesce(sum(size) FILTER (WHERE is_due), 0),
           coalesce(sum(size) FILTER (WHERE claimed), 0),
           at - min(due_since) FILTER (WHERE is_due)
    INTO depth, due, in_flight, oldest_due_age
    FROM judged;
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_figures IS
    'How much work a queue holds; all NULL if it does not exist.';

CREATE OR REPLACE VIEW attendrix.queues AS
SELECT known.name AS queue,
       known.worker,
       CASE
           WHEN figures.depth IS NULL THEN 'missing'
           WHEN ours.paused_at IS NOT NULL THEN 'paused'
           ELSE 'active'
       END AS state,
       ours.paused_at,
       figures.depth,
       figures.due,
       figures.in_flight,
       figures.oldest_due_age,
       (
           SELECT count(*) FROM attendrix_impl.dead_letter AS letter WHERE letter.queue = known.name
       ) AS dead_letters
FROM attendrix_impl.known_queue AS known
LEFT JOIN attendrix_impl.queue AS ours USING (name)
CROSS JOIN attendrix_impl.queue_figures(known.name) AS figures;
COMMENT ON VIEW attendrix.queues IS
    'Each queue (active, paused or missing), its work in all, due and in flight, and how long the '
    'oldest has been due. A waiting push counts once for each student.';

CREATE OR REPLACE VIEW attendrix.calendars AS
SELECT connection.user_id,
       connection.status,
       connection.calendar_id IS NOT NULL AS has_calendar,
       (
           SELECT count(*) FROM attendrix_impl.calendar_event AS event
           WHERE event.user_id = connection.user_id
             AND event.ends_at > now()
             AND event.content_hash <> 0
             AND event.refusal IS NULL
       ) AS upcoming_events,
       EXISTS (
           SELECT FROM attendrix.gcal_user_sync_leases AS lease
           WHERE lease.user_id = connection.user_id AND lease.expires_at > now()
       ) AS syncing,
       connection.last_synced_at,
       connection.last_error,
       CASE WHEN connection.paused_until > now() THEN connection.paused_until END AS paused_until,
       connection.next_repair_at
FROM attendrix_impl.connection;
COMMENT ON VIEW attendrix.calendars IS
    'Each student who has connected Google: active, error (only the student can mend it) or '
    'disconnected, and how their sync stands.';

CREATE OR REPLACE VIEW attendrix.locks AS
SELECT 'sync lease' AS kind,
       user_id::text AS subject,
       worker_id AS holder,
       expires_at,
       expires_at <= now() AS expired
FROM attendrix.gcal_user_sync_leases
UNION ALL
SELECT 'run lock', job_id, holder, expires_at, expires_at <= now()
FROM attendrix.scheduler_locks;
COMMENT ON VIEW attendrix.locks IS
    'The sync leases and run locks that are committed. Anyone may take over an expired one.';

CREATE OR REPLACE VIEW attendrix.dead_letters AS
SELECT id,
       queue,
       CASE
           WHEN msg_id IS NOT NULL THEN 'message'
           WHEN idempotency_key IS NOT NULL THEN 'push call'
           ELSE 'push'
       END AS kind,
       reason,
       attempts,
       died_at,
       user_id,
       msg_id,
       idempotency_key,
       dedup_key
FROM attendrix_impl.dead_letter;
COMMENT ON VIEW attendrix.dead_letters IS
    'Work that was given up, and why: a message in PGMQ''s archive (msg_id), a call to OneSignal '
    '(idempotency_key), or one student''s push (dedup_key).';

CREATE OR REPLACE VIEW attendrix.ticks AS
SELECT job_name,
       command,
       schedule,
       ran_at,
       coalesce(
           greatest(ran_at, expected_since) + period + interval '5 minutes' < now(), false
       ) AS late
FROM attendrix_impl.tick;
COMMENT ON VIEW attendrix.ticks IS
    'The functions that a scheduler must call, when each last ran to its end, and whether it is '
    'over five minutes late.';

-- Rows that attendrix works around, and that someone should mend.

CREATE OR REPLACE FUNCTION attendrix_impl.time_range_fault(
    what text, starts_at timestamptz, ends_at timestamptz
) RETURNS text
STABLE RETURN format(
    'the %s %s (%s to %s), and is left out of calendars',
    what,
    CASE
        WHEN ends_at < starts_at THEN 'ends before it starts'
        WHEN ends_at = starts_at THEN 'ends as it starts'
        ELSE 'has times that no calendar can hold'
    END,
    coalesce(starts_at::text, 'NULL'),
    coalesce(ends_at::text, 'NULL')
);
COMMENT ON FUNCTION attendrix_impl.time_range_fault IS 'Says why these times are not a range.';

CREATE OR REPLACE VIEW attendrix_impl.problem_search (kind, relation, query) AS
VALUES
    ('enrolment', 'attendrix_app.students', $query$
        SELECT student.user_id, reading.fault
        FROM attendrix_app.students AS student
        CROSS JOIN LATERAL (
            -- OFFSET keeps the planner from reading each enrolment twice.
            SELECT attendrix_impl.read_enrolment(student.enrolled_courses) ->> 'fault' OFFSET 0
        ) AS reading (fault)
        WHERE reading.fault IS NOT NULL
    $query$),
    ('enrolment', 'attendrix_app.enrolments', $query$
        SELECT DISTINCT user_id, 'a row has no course id, or one over 200 bytes, so it is left out'
        FROM (SELECT user_id, course_id FROM attendrix_app.enrolments
              UNION ALL
              SELECT user_id, course_id FROM attendrix_app.teachers) AS listed
        WHERE (course_id <> '' AND attendrix_impl.is_usable_id(course_id)) IS NOT TRUE
          AND user_id IS NOT NULL
    $query$),
    ('unknown_teacher', 'attendrix_app.teachers', $query$
        SELECT user_id, 'the teacher is not in attendrix_app.students, and gets nothing'
        FROM (SELECT user_id FROM attendrix_app.teachers WHERE user_id IS NOT NULL
              EXCEPT
              SELECT user_id FROM attendrix_app.students) AS unknown
    $query$),
    ('course_id', 'attendrix_app.offerings', $query$
        SELECT DISTINCT left(course_id, 200),
               'the offering''s course id or code is over 200 bytes long, so it is left out'
        FROM attendrix_app.offerings
        WHERE NOT (attendrix_impl.is_usable_id(course_id)
                   AND attendrix_impl.is_usable_id(course_code))
    $query$),
    ('organisation_id', 'attendrix_app.organisations', $query$
        SELECT left(organisation_id, 200), 'its id is over 200 bytes long, so it gets no summaries'
        FROM attendrix_app.organisations
        WHERE NOT attendrix_impl.is_usable_id(organisation_id)
    $query$),
    ('time_zone', 'attendrix_app.students', $query$
        SELECT user_id, format(
            'time zone "%s" is not a region name such as Asia/Kolkata; the default zone is used',
            left(time_zone, 100))
        FROM attendrix_app.students
        WHERE time_zone ~ '\S' AND NOT attendrix_impl.is_time_zone(time_zone)
    $query$),
    ('mess', 'attendrix_app.messes', $query$
        SELECT student.user_id, format(
            'mess "%s" is unknown, so the student gets no meal reminders', left(student.mess, 100))
        FROM attendrix_app.students AS student
        WHERE btrim(student.mess) <> ''
          AND EXISTS (SELECT FROM attendrix_app.messes)
          AND NOT EXISTS (
              SELECT FROM attendrix_app.messes AS known
              WHERE lower(btrim(student.mess)) IN (lower(known.mess_id), lower(btrim(known.name)))
          )
    $query$),
    ('class_times', 'attendrix_app.classes', $query$
        SELECT class_id, attendrix_impl.time_range_fault('class', starts_at, ends_at)
        FROM attendrix_app.classes
        WHERE NOT is_cancelled AND NOT attendrix_impl.is_time_range(starts_at, ends_at)
    $query$),
    ('timetable', 'attendrix_app.classes', $query$
        -- It finds nothing, but fails for a value that the adapter cannot cast.
        SELECT app_id, title FROM attendrix_impl.cleaned_classes(NULL) WHERE app_id IS NULL
        UNION ALL
        SELECT app_id, title FROM attendrix_impl.cleaned_tasks(NULL) WHERE app_id IS NULL
    $query$),
    ('exam_times', 'attendrix_app.tasks', $query$
        SELECT task_id, attendrix_impl.time_range_fault('exam', exam_starts_at, exam_ends_at)
        FROM attendrix_app.tasks
        WHERE is_visible
          AND exam_starts_at IS NOT NULL
          AND NOT attendrix_impl.is_sound_task(due_at, exam_starts_at, exam_ends_at)
    $query$),
    ('task_times', 'attendrix_app.tasks', $query$
        SELECT task_id, format(
            'the task is due at a time that no calendar can hold (%s), and is left out', due_at)
        FROM attendrix_app.tasks
        WHERE is_visible AND exam_starts_at IS NULL AND NOT attendrix_impl.is_instant(due_at)
    $query$),
    ('event_dates', 'attendrix_app.academic_events', $query$
        SELECT DISTINCT event_id, format(
            'the academic event %s (%s to %s), and is left out of calendars',
            CASE WHEN last_day < first_day THEN 'ends before it starts'
                 ELSE 'has days that no calendar can hold'
            END,
            first_day, last_day)
        FROM attendrix_app.academic_events
        WHERE NOT attendrix_impl.is_date_range(first_day, last_day)
    $query$),
    ('google_row', 'attendrix_app.google_integrations', $query$
        SELECT user_id, 'the student is connected, but their row in the app was deleted with many '
                        'others; attendrix.disconnect_google() ends the connection'
        FROM (
            SELECT user_id FROM attendrix_impl.connection
            WHERE status = 'active' AND shown
              AND NOT attendrix_impl.part_is_idle('show_google_status')
              AND user_id::text NOT IN (SELECT subject FROM attendrix_impl.source_write)
            INTERSECT SELECT user_id FROM attendrix_app.students
            EXCEPT SELECT user_id FROM attendrix_app.google_integrations
        ) AS unlisted
    $query$),
    ('google_grant', 'attendrix_impl.connection', $query$
        SELECT user_id, last_error
        FROM attendrix_impl.connection
        WHERE status = 'error'
    $query$),
    ('refused_event', 'attendrix_impl.calendar_event', $query$
        SELECT user_id, format('Google refused the event for %s: %s', event.item_id, event.refusal)
        FROM attendrix_impl.calendar_event AS event
        JOIN attendrix_impl.connection USING (user_id)
        WHERE event.refusal IS NOT NULL AND event.ends_at > now() AND connection.status = 'active'
    $query$),
    ('summary_run', 'attendrix.summary_runs', $query$
        SELECT organisation_id, format('the summary of %s was given up: %s', period_key, last_error)
        FROM attendrix.summary_runs
        WHERE status = 'error'
    $query$);
COMMENT ON VIEW attendrix_impl.problem_search IS
    'For each kind of problem, a query for its subjects and details, and the relation it needs.';

CREATE OR REPLACE FUNCTION attendrix_impl.find_problems() RETURNS TABLE (kind text, subject text, detail text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    search record;
BEGIN
    FOR search IN
        SELECT * FROM attendrix_impl.problem_search WHERE to_regclass(relation) IS NOT NULL
    LOOP
        BEGIN
            RETURN QUERY EXECUTE format($query$
                SELECT $1, subject::text, detail FROM (%s) AS found (subject, detail) ORDER BY 2, 3
            $query$, search.query) USING search.kind;
        EXCEPTION WHEN OTHERS THEN
            -- Such as a value that the adapter cannot cast. The other searches still count.
            RETURN QUERY SELECT 'unreadable', search.relation,
                format('the search for %s problems failed: %s', search.kind, SQLERRM);
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.find_problems IS 'The rows of attendrix.problems.';

CREATE OR REPLACE VIEW attendrix.problems AS
SELECT kind, subject, detail FROM attendrix_impl.find_problems();
COMMENT ON VIEW attendrix.problems IS
    'Students, classes and other rows that cannot be served as they are, each by its id. They hold '
    'up nobody else, and leave the view once mended.';

-- Pausing and resuming queues.

CREATE OR REPLACE FUNCTION attendrix_impl.named_queues(queue text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text := coalesce(attendrix_impl.name_key(queue), 'all');
    names text[] := ARRAY(
        SELECT name FROM attendrix_impl.known_queue WHERE wanted IN (name, 'all')
    );
BEGIN
    IF names = '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown queue "%s"', left(queue, 100)),
            HINT = 'The queues are gcal_sync_queue, notification_queue and scheduled_job_queue; '
                   '"all" names the three.';
    END IF;
    RETURN names;
END $$;
COMMENT ON FUNCTION attendrix_impl.named_queues IS
    'The queues that an argument names, in any letter case. NULL is all.';

CREATE OR REPLACE FUNCTION attendrix_impl.set_paused(queue text, paused boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[] := attendrix_impl.named_queues(queue);
BEGIN
    UPDATE attendrix_impl.queue
    SET paused_at = CASE WHEN paused THEN coalesce(paused_at, now()) END
    WHERE name = ANY (names);
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the queues have not been set up',
            HINT = 'Run SELECT attendrix.setup(). To start paused, call pause() after it in the '
                   'same transaction.';
    END IF;
    PERFORM attendrix_impl.wake(name) FROM unnest(names) AS name;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_paused IS
    'Pauses or resumes queues, and tells their workers at commit.';

CREATE OR REPLACE FUNCTION attendrix.pause(queue text DEFAULT 'all') RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_paused(queue, paused => true);
COMMENT ON FUNCTION attendrix.pause IS
    'Stops a queue''s worker, or all three, from taking new work. Work in flight ends, new work '
    'waits, and a restart keeps the pause.';

CREATE OR REPLACE FUNCTION attendrix.resume(queue text DEFAULT 'all') RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_paused(queue, paused => false);
COMMENT ON FUNCTION attendrix.resume IS 'Ends the pause of a queue, or of all three.';

-- Forcing a full check of calendars.

CREATE OR REPLACE FUNCTION attendrix.resync_calendars(user_ids uuid[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    students uuid[];
BEGIN
    IF NOT attendrix_impl.queue_exists('gcal_sync_queue')
       OR to_regclass('attendrix_app.students') IS NULL
    THEN
        RAISE object_not_in_prerequisite_state
        USING MESSAGE = attendrix_impl.obstacle('gcal_sync_queue');
    END IF;
    PERFORM attendrix_impl.require_student(student) FROM unnest(user_ids) AS student;
    students := coalesce(
        user_ids, ARRAY(SELECT user_id FROM attendrix_impl.connection WHERE status = 'active'));

    PERFORM attendrix_impl.look_at(source)
    FROM unnest('{course}' || attendrix_impl.item_kinds()) AS source;
    PERFORM attendrix_impl.look_at('student', students);
    -- An event that Google refused is otherwise offered again only when its class changes.
    UPDATE attendrix_impl.calendar_event
    SET content_hash = NULL, refusal = NULL, detours = 0
    WHERE user_id = ANY (students) AND refusal IS NOT NULL AND ends_at > now();
    RETURN attendrix_impl.queue_students(students, repair => true);
END $$;
COMMENT ON FUNCTION attendrix.resync_calendars IS
    'Checks these students'' calendars, or everyone''s, against both the timetable and Google, and '
    'offers refused events again. Returns how many were queued.';

-- Giving the work behind a dead letter new attempts. Each function returns NULL, or why it cannot.

CREATE OR REPLACE FUNCTION attendrix_impl.revive_summary(message jsonb, time_zone text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    run jsonb := attendrix_impl.summary_message(
        message ->> 'organisation_id', message ->> 'period_type', message ->> 'period_key');
BEGIN
    IF attendrix_impl.queue_summary(run, time_zone, 'manual', false) = 'lock_contention' THEN
        RETURN 'its run lock is held';
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.revive_summary IS
    'Queues the summary run that a message names, or returns why it cannot.';

CREATE OR REPLACE FUNCTION attendrix_impl.revive_message(queue text, msg_id bigint, died_at timestamptz)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message;
    visible_at timestamptz := clock_timestamp();
    zone text;
    senders_headers jsonb;
BEGIN
    IF NOT attendrix_impl.queue_exists(queue)
       OR NOT attendrix_impl.queue_exists(queue, archived => true)
    THEN
        RETURN 'its queue does not exist';
    END IF;
    SELECT * INTO message
    FROM attendrix_impl.messages(queue, ARRAY[revive_message.msg_id], archived => true);
    IF NOT FOUND THEN
        RETURN 'its message is no longer in the archive';
    ELSIF message.body IS NULL THEN
        RETURN 'its message is too large';
    END IF;

    IF queue = 'gcal_sync_queue' THEN
        IF attendrix_impl.as_uuid(message.body ->> 'errand') IS NOT NULL THEN
            RETURN 'the token or code that it needs has been erased';
        ELSIF jsonb_typeof(message.body) = 'object' THEN
            message.body := message.body - 'next';
        END IF;
    ELSIF queue = 'notification_queue' THEN
        -- A push's lifetime is counted from vt, so old news stays old.
        visible_at := least(message.vt, died_at);
    ELSE
        SELECT run.time_zone INTO zone
        FROM attendrix.summary_runs AS run
        WHERE attendrix_impl.is_run(run, message.body);
        IF FOUND THEN
            RETURN attendrix_impl.revive_summary(message.body, zone);
        END IF;
    END IF;

    SELECT jsonb_object_agg(key, value) INTO senders_headers
    FROM jsonb_each(attendrix_impl.noted(message.headers, '{}'))
    WHERE NOT starts_with(key, 'attendrix_');
    PERFORM attendrix_impl.post(queue, ARRAY[message.body], visible_at, senders_headers);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.revive_message IS
    'Sends an archived message again with no history, or returns why it cannot.';

CREATE OR REPLACE FUNCTION attendrix_impl.revive_pushes(user_ids uuid[], dedup_keys text[], call_key uuid)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix.notification_log AS push
    SET outcome = 'pending',
        reason = DEFAULT,
        due_at = clock_timestamp(),
        decided_at = NULL,
        attempts = 0,
        idempotency_key = NULL,
        title = NULL,
        body = NULL
    FROM unnest(user_ids, dedup_keys) AS recipient (user_id, dedup_key)
    WHERE push.user_id = recipient.user_id
      AND push.dedup_key = recipient.dedup_key
      AND push.outcome = 'failed'
      AND push.idempotency_key IS NOT DISTINCT FROM call_key;
    RETURN CASE WHEN NOT FOUND THEN 'the log no longer holds it as failed' END;
END $$;
COMMENT ON FUNCTION attendrix_impl.revive_pushes IS
    'Has failed pushes that reached nobody decided and worded afresh, or returns why it cannot.';

CREATE OR REPLACE FUNCTION attendrix_impl.revive_call(call_key uuid) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dead attendrix_impl.push_call;
BEGIN
    SELECT * INTO dead
    FROM attendrix_impl.push_call
    WHERE idempotency_key = call_key AND due_at IS NULL
    FOR UPDATE;
    IF NOT FOUND THEN
        RETURN 'its call is no longer stored';
    END IF;
    -- Only a call whose one attempt was rejected is known to have reached nobody. Any other keeps
    -- its key.
    IF dead.history -> 'rejected' = 'true' AND dead.tried_at = dead.frozen_at THEN
        RETURN attendrix_impl.revive_pushes(dead.user_ids, dead.dedup_keys, call_key);
    END IF;

    UPDATE attendrix_impl.push_call
    SET due_at = clock_timestamp(), history = '{}', suspect = false
    WHERE idempotency_key = call_key;
    UPDATE attendrix.notification_log AS push
    SET outcome = 'sending',
        reason = 'it will be tried again: its dead letter was retried',
        decided_at = now()
    FROM unnest(dead.user_ids, dead.dedup_keys) AS recipient (user_id, dedup_key)
    WHERE push.user_id = recipient.user_id
      AND push.dedup_key = recipient.dedup_key
      AND push.idempotency_key = call_key
      AND push.outcome = 'failed';
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.revive_call IS
    'Gives a dead call to OneSignal new attempts, or returns why it cannot.';

CREATE OR REPLACE FUNCTION attendrix_impl.revive(letter attendrix_impl.dead_letter) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF letter.msg_id IS NOT NULL THEN
        RETURN attendrix_impl.revive_message(letter.queue, letter.msg_id, letter.died_at);
    ELSIF letter.idempotency_key IS NOT NULL THEN
        RETURN attendrix_impl.revive_call(letter.idempotency_key);
    END IF;
    RETURN attendrix_impl.revive_pushes(ARRAY[letter.user_id], ARRAY[letter.dedup_key], NULL);
END $$;
COMMENT ON FUNCTION attendrix_impl.revive IS
    'Revives the work of a dead letter of any kind, or returns why it cannot.';

-- Choosing dead letters, to retry or to discard them.

CREATE OR REPLACE FUNCTION attendrix_impl.lock_dead_letters(
    queue_name text, reason_part text, student uuid, ids bigint[],
    died_after timestamptz, died_before timestamptz
) RETURNS SETOF attendrix_impl.dead_letter
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    queues text[] := attendrix_impl.named_queues(queue_name);
    words text := lower(attendrix_impl.trimmed(reason_part));
BEGIN
    PERFORM attendrix_impl.require('reason', words IS DISTINCT FROM '');
    RETURN QUERY
    SELECT letter.*
    FROM attendrix_impl.dead_letter AS letter
    WHERE letter.queue = ANY (queues)
      AND (words IS NULL OR strpos(lower(letter.reason), words) > 0)
      AND (ids IS NULL OR letter.id = ANY (ids))
      AND (student IS NULL OR letter.user_id = student OR EXISTS (
          SELECT FROM attendrix_impl.push_call AS call
          WHERE call.idempotency_key = letter.idempotency_key AND student = ANY (call.user_ids)
      ))
      AND (died_after IS NULL OR letter.died_at >= died_after)
      AND (died_before IS NULL OR letter.died_at < died_before)
    ORDER BY letter.id
    FOR UPDATE OF letter;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_dead_letters IS
    'The dead letters that pass every filter given, locked so that two callers cannot both revive '
    'one.';

CREATE OR REPLACE FUNCTION attendrix_impl.delete_dead_letters(ids bigint[]) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    letters attendrix_impl.dead_letter[];
BEGIN
    WITH deleted AS (
        DELETE FROM attendrix_impl.dead_letter AS letter
        WHERE letter.id = ANY (ids)
        RETURNING letter
    )
    SELECT array_agg(letter) INTO letters FROM deleted;

    DELETE FROM attendrix_impl.push_call
    WHERE due_at IS NULL
      AND idempotency_key = ANY (ARRAY(
          SELECT letter.idempotency_key FROM unnest(letters) AS letter
      ));

    PERFORM attendrix_impl.delete_messages(letter.queue, array_agg(letter.msg_id), archived => true)
    FROM unnest(letters) AS letter
    WHERE letter.msg_id IS NOT NULL
    GROUP BY letter.queue;
    RETURN coalesce(cardinality(letters), 0);
END $$;
COMMENT ON FUNCTION attendrix_impl.delete_dead_letters IS
    'Deletes dead letters with their archived messages and dead calls. Log rows stay.';

CREATE OR REPLACE FUNCTION attendrix.retry_dead_letters(
    queue text DEFAULT NULL,
    reason text DEFAULT NULL,
    user_id uuid DEFAULT NULL,
    ids bigint[] DEFAULT NULL,
    died_after timestamptz DEFAULT NULL,
    died_before timestamptz DEFAULT NULL
) RETURNS TABLE (id bigint, outcome text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    letter attendrix_impl.dead_letter;
    obstacle text;
BEGIN
    FOR letter IN
        SELECT *
        FROM attendrix_impl.lock_dead_letters(queue, reason, user_id, ids, died_after, died_before)
    LOOP
        obstacle := attendrix_impl.revive(letter);
        IF obstacle IS NULL THEN
            PERFORM attendrix_impl.delete_dead_letters(ARRAY[letter.id]);
            PERFORM attendrix_impl.wake(letter.queue);
        END IF;
        id := letter.id;
        outcome := coalesce('kept: ' || obstacle, 'retried');
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.retry_dead_letters IS
    'Gives new attempts to the dead letters that pass every filter given; reason is any part of '
    'one. A push that may have been delivered keeps its idempotency key.';

CREATE OR REPLACE FUNCTION attendrix.discard_dead_letters(
    queue text DEFAULT NULL,
    reason text DEFAULT NULL,
    user_id uuid DEFAULT NULL,
    ids bigint[] DEFAULT NULL,
    died_after timestamptz DEFAULT NULL,
    died_before timestamptz DEFAULT NULL
) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A subquery that found no ids gives NULL, which must not come to mean everything.
    IF num_nonnulls(queue, reason, user_id, ids, died_after, died_before) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'discard_dead_letters needs at least one filter that is not NULL',
            HINT = 'To discard them all, pass queue => ''all''.';
    END IF;
    RETURN attendrix_impl.delete_dead_letters(ARRAY(
        SELECT id
        FROM attendrix_impl.lock_dead_letters(queue, reason, user_id, ids, died_after, died_before)
    ));
END $$;
COMMENT ON FUNCTION attendrix.discard_dead_letters IS
    'Deletes the dead letters that pass every filter given, with their archived messages. Returns '
    'how many.';

-- Retention. Each call deletes a bounded number of rows from each table, and waits for nobody.

CREATE OR REPLACE FUNCTION attendrix_impl.retention_rules(at timestamptz)
RETURNS TABLE (relation text, before timestamptz, condition text, archive_of text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Whatever "at" says, a push that could still be sent keeps its key.
    log_cutoff timestamptz := least(at - attendrix_impl.setting('log_retention'), now());
    dead_cutoff timestamptz := at - attendrix_impl.setting('dead_letter_retention');
    history_cutoff timestamptz := at - attendrix_impl.setting('history_retention');
    cron_cutoff timestamptz := at - attendrix_impl.setting('cron_retention');
    -- A sync looks a week back.
    ledger_cutoff timestamptz := least(log_cutoff, now() - interval '8 days');
    -- News may wait for 28 days.
    news_cutoff timestamptz := least(log_cutoff, now() - interval '29 days');
BEGIN
    RETURN QUERY SELECT *, NULL::text FROM (VALUES
        ('attendrix.notification_log', log_cutoff, $condition$
            aged.expires_at < $1 AND aged.outcome NOT IN ('pending', 'held', 'sending')
        $condition$),
        ('attendrix_impl.announcement', log_cutoff, $condition$
            coalesce(aged.expires_at, aged.cancelled_at) < $1
        $condition$),
        ('attendrix.summary_events', log_cutoff, NULL),
        ('attendrix_impl.dead_letter', dead_cutoff, NULL),
        ('attendrix_impl.calendar_event', ledger_cutoff, 'aged.ends_at < $1'),
        ('attendrix_impl.revision', news_cutoff, 'aged.revised_at < $1'),
        ('attendrix_impl.published', news_cutoff, $condition$
            aged.is_gone AND greatest(aged.revised_at, aged.starts_at) < $1
        $condition$),
        ('attendrix_impl.belief', ledger_cutoff, $condition$
            NOT EXISTS (
                SELECT FROM attendrix_impl.published AS item
                WHERE item.item_id = aged.item_id
                  AND greatest(item.revised_at, coalesce(item.starts_at, 'infinity')) > $1
            )
        $condition$),
        ('attendrix_impl.notice', log_cutoff, $condition$
            NOT EXISTS (
                SELECT FROM attendrix.notification_log AS log
                WHERE log.user_id = aged.user_id AND log.dedup_key = aged.dedup_key
            )
        $condition$),
        ('attendrix.scheduler_locks', now() - interval '1 day', 'aged.expires_at < $1'),
        ('attendrix_impl.enrolment', history_cutoff, 'aged.valid_to < $1'),
        ('attendrix.summaries', history_cutoff, 'aged.generated_at < $1'),
        ('attendrix.summary_courses', history_cutoff, $condition$
            NOT EXISTS (
                SELECT FROM attendrix.summaries AS summary
                WHERE summary.user_id = aged.user_id
                  AND summary.organisation_id = aged.organisation_id
                  AND summary.period_key = aged.period_key
            )
        $condition$),
        ('attendrix_impl.summary_sheet', history_cutoff, 'aged.generated_at < $1'),
        ('attendrix_impl.report', history_cutoff, $condition$
            NOT EXISTS (
                SELECT FROM attendrix.summaries AS summary
                WHERE summary.user_id = aged.user_id AND summary.period_key = aged.period_key
            )
        $condition$),
        ('attendrix.email_log', log_cutoff, 'aged.expires_at < $1'),
        ('cron.job_run_details', cron_cutoff, $condition$
            coalesce(aged.end_time, aged.start_time) < $1 AND (
                EXISTS (
                    SELECT FROM attendrix_impl.tick WHERE strpos(aged.command, tick.command) > 0
                )
                OR aged.jobid IN (
                    SELECT job.jobid FROM cron.job
                    JOIN attendrix_impl.tick ON tick.job_name = job.jobname::text
                )
            )
        $condition$)
    ) AS rule;

    RETURN QUERY
    SELECT attendrix_impl.queue_table(name, archived => true), dead_cutoff, NULL::text, name
    FROM attendrix_impl.known_queue;
END $$;
COMMENT ON FUNCTION attendrix_impl.retention_rules IS
    'Each table that grows, its cut-off, and the condition for prune_rows; NULL where a function '
    'of its own decides. archive_of names the queue of an archive.';

CREATE OR REPLACE FUNCTION attendrix_impl.prune_rows(
    relation regclass, condition text, before timestamptz, most integer
) RETURNS bigint
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deleted bigint;
BEGIN
    EXECUTE format($query$
        DELETE FROM %1$s WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM %1$s AS aged WHERE %2$s LIMIT $2 FOR UPDATE SKIP LOCKED
        ))
    $query$, relation, condition) USING before, most;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END $$;
COMMENT ON FUNCTION attendrix_impl.prune_rows IS
    'Deletes at most this many unlocked rows that meet a condition, in which "aged" is the row and '
    'the first parameter the cut-off.';

CREATE OR REPLACE FUNCTION attendrix_impl.prune_dead_letters(before timestamptz, most integer) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.delete_dead_letters(ARRAY(
        SELECT id FROM attendrix_impl.dead_letter
        WHERE died_at < before
        ORDER BY died_at
        LIMIT most FOR UPDATE SKIP LOCKED
    ));
END $$;
COMMENT ON FUNCTION attendrix_impl.prune_dead_letters IS
    'Deletes at most this many unlocked dead letters, oldest first. Returns how many.';

CREATE OR REPLACE FUNCTION attendrix.prune(at timestamptz DEFAULT now(), most integer DEFAULT 20000)
RETURNS TABLE (relation text, deleted bigint)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1s' AS $$
DECLARE
    rule record;
BEGIN
    PERFORM attendrix_impl.require_instant(at);
    IF (most BETWEEN 1 AND 1000000) IS NOT TRUE THEN
        RAISE invalid_parameter_value
        USING MESSAGE = 'most must be from 1 to 1000000, but is ' || coalesce(most::text, 'NULL');
    END IF;
    -- Where the library is not preloaded, its settings exist only once this has loaded it.
    PERFORM attendrix_impl.worker_status();
    PERFORM attendrix_impl.note_tick('attendrix_prune');

    FOR rule IN
        SELECT * FROM attendrix_impl.retention_rules(at) AS listed
        WHERE to_regclass(listed.relation) IS NOT NULL
    LOOP
        relation := rule.relation;
        BEGIN
            deleted := CASE
                WHEN rule.archive_of IS NOT NULL
                THEN attendrix_impl.prune_archive(rule.archive_of, rule.before, most)
                WHEN relation = 'attendrix.summary_events'
                THEN attendrix_impl.prune_summaries(rule.before, most)
                WHEN relation = 'attendrix_impl.dead_letter'
                THEN attendrix_impl.prune_dead_letters(rule.before, most)
                ELSE attendrix_impl.prune_rows(
                    relation::regclass, rule.condition, rule.before, most)
            END;
            RETURN NEXT;
        EXCEPTION WHEN lock_not_available THEN
            RAISE WARNING 'attendrix left % for the next prune, because it is locked', relation;
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.prune IS
    'The retention tick: deletes at most "most" rows that have outlived their retention from each '
    'table. Returns the count for each.';

-- doctor(): everything that can silently stop the work, each with its mend. The files doctor_*.sql
-- hold a function examine_<topic> for each topic.

CREATE TYPE attendrix_impl.finding AS (name text, status text, detail text, hint text);
COMMENT ON TYPE attendrix_impl.finding IS 'A row of doctor().';

CREATE OR REPLACE FUNCTION attendrix_impl.fine(name text, detail text) RETURNS attendrix_impl.finding
IMMUTABLE RETURN ROW(name, 'ok', detail, NULL)::attendrix_impl.finding;
COMMENT ON FUNCTION attendrix_impl.fine IS 'A finding that needs nothing.';

CREATE OR REPLACE FUNCTION attendrix_impl.doubtful(name text, detail text, hint text)
RETURNS attendrix_impl.finding
IMMUTABLE RETURN ROW(name, 'warning', detail, hint)::attendrix_impl.finding;
COMMENT ON FUNCTION attendrix_impl.doubtful IS
    'A finding that is meant, will pass by itself, or concerns only a few.';

CREATE OR REPLACE FUNCTION attendrix_impl.broken(name text, detail text, hint text)
RETURNS attendrix_impl.finding
IMMUTABLE RETURN ROW(name, 'error', detail, hint)::attendrix_impl.finding;
COMMENT ON FUNCTION attendrix_impl.broken IS 'A finding that stops work until someone mends it.';

CREATE OR REPLACE FUNCTION attendrix.doctor() RETURNS TABLE (name text, status text, detail text, hint text)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1s' AS $$
DECLARE
    -- Causes come before their effects. The first also loads the library, and with it the settings.
    topics text[] := ARRAY[
        'library', 'roles', 'access', 'workers', 'pgmq', 'queues', 'ticks', 'credentials',
        'providers', 'source', 'app_tables', 'adapter', 'triggers', 'watches', 'changes',
        'students', 'leftovers'
    ];
    topic text;
    title text;
BEGIN
    FOREACH topic IN ARRAY topics LOOP
        title := replace(topic, '_', ' ');
        BEGIN
            RETURN QUERY EXECUTE format('SELECT * FROM attendrix_impl.%I()', 'examine_' || topic);
        EXCEPTION
            WHEN lock_not_available THEN
                RETURN QUERY SELECT * FROM attendrix_impl.doubtful(title,
                    'could not be examined, because a table is locked',
                    'The workers wait for that lock too. pg_locks and pg_stat_activity show who '
                    'holds it.');
            WHEN OTHERS THEN
                -- The finding about the source has said so.
                CONTINUE WHEN SQLSTATE = '55000' AND attendrix_impl.is_copying();
                RETURN QUERY SELECT * FROM attendrix_impl.broken(title,
                    'could not be examined: ' || SQLERRM,
                    'Mend the findings above first. Then check that the package is installed '
                    'whole, and run SELECT attendrix.setup().');
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.doctor IS
    'Examines everything that can silently stop the work. Each row is ok, a warning or an error, '
    'and its hint is the mend. It changes nothing.';

-- doctor()'s look at the server: the library, and the workers' role.

CREATE OR REPLACE FUNCTION attendrix_impl.examine_library() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    library jsonb := attendrix_impl.worker_status();
    installed text := (SELECT extversion FROM pg_extension WHERE extname = 'attendrix');
    served text := current_setting('attendrix.database');
BEGIN
    IF library -> 'preloaded' = 'true' THEN
        RETURN NEXT attendrix_impl.fine('preload', 'attendrix_ext is preloaded');
    ELSE
        RETURN NEXT attendrix_impl.broken('preload',
            'attendrix_ext is not preloaded, so no worker runs',
            'Add attendrix_ext to shared_preload_libraries, and restart the server.');
    END IF;

    IF library ->> 'version' = installed THEN
        RETURN NEXT attendrix_impl.fine('version', installed);
    ELSE
        RETURN NEXT attendrix_impl.broken('version',
            format('the library is version %s and the extension %s, so the workers wait',
                   library ->> 'version', installed),
            'Restart the server so that it loads the installed library, then run '
            'ALTER EXTENSION attendrix UPDATE.');
    END IF;

    IF served = current_database() THEN
        RETURN NEXT attendrix_impl.fine('database', format('the workers serve "%s"', served));
    ELSE
        RETURN NEXT attendrix_impl.broken('database',
            format('the workers serve "%s", and this is "%s"', served, current_database()),
            format('Set attendrix.database = %L, and restart the server.', current_database()));
    END IF;

    IF NOT pg_is_in_recovery() THEN
        RETURN NEXT attendrix_impl.fine('primary', 'this server is a primary');
    ELSE
        RETURN NEXT attendrix_impl.doubtful('primary',
            'this server is a standby, so no worker runs',
            'The workers start by themselves when it is promoted.');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_library IS
    'Whether the right library is preloaded for this database.';

CREATE OR REPLACE FUNCTION attendrix_impl.may_read_everything(role oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN has_database_privilege(role, current_database(), 'CONNECT')
    AND NOT EXISTS (
        SELECT FROM pg_class AS relation
        JOIN pg_namespace AS schema ON schema.oid = relation.relnamespace
        WHERE relation.relkind IN ('r', 'p', 'v')
          AND schema.nspname IN ('attendrix', 'attendrix_impl', 'attendrix_app')
          AND NOT (has_schema_privilege(role, schema.oid, 'USAGE')
                   AND has_table_privilege(role, relation.oid, 'SELECT'))
    )
    AND NOT EXISTS (
        SELECT FROM attendrix_impl.known_queue
        WHERE attendrix_impl.queue_exists(name) AND NOT attendrix_impl.may_read_queue(name, role)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.may_read_everything IS
    'Whether a role may connect, and read our tables, the adapter and those queues that exist.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_roles() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    worker record;
BEGIN
    SELECT oid, rolcanlogin, rolsuper INTO worker FROM pg_roles WHERE rolname = 'attendrix_worker';
    IF NOT FOUND THEN
        RETURN NEXT attendrix_impl.broken('worker role',
            'role attendrix_worker does not exist',
            'Run SELECT attendrix.setup().');
    ELSIF NOT worker.rolcanlogin AND current_setting('server_version_num')::integer < 170000 THEN
        RETURN NEXT attendrix_impl.broken('worker role',
            'attendrix_worker may not log in, which a worker needs before PostgreSQL 17',
            'Run ALTER ROLE attendrix_worker LOGIN.');
    ELSIF worker.rolsuper THEN
        RETURN NEXT attendrix_impl.doubtful('worker role',
            'attendrix_worker is a superuser, which it need not be',
            'Run ALTER ROLE attendrix_worker NOSUPERUSER.');
    ELSIF NOT attendrix_impl.may_read_everything(worker.oid) THEN
        RETURN NEXT attendrix_impl.broken('worker role',
            'attendrix_worker lacks rights that it needs',
            'Run SELECT attendrix.setup(), which grants them.');
    ELSE
        RETURN NEXT attendrix_impl.fine('worker role', 'attendrix_worker has its rights');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_roles IS
    'Whether the workers'' role can connect and read.';

-- doctor()'s look at the three workers.

CREATE OR REPLACE FUNCTION attendrix_impl.await_first_start() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline timestamptz := (
        SELECT max(expected_since) + interval '5 seconds' FROM attendrix_impl.tick
    );
BEGIN
    WHILE clock_timestamp() < deadline
      AND (SELECT bool_or(pid IS NOT NULL) AND bool_or(pid IS NULL) FROM attendrix.workers)
    LOOP
        PERFORM pg_sleep(0.05);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.await_first_start IS
    'Straight after the first setup(), waits a little for the workers that are still starting.';

CREATE OR REPLACE FUNCTION attendrix_impl.stopped_worker_finding(title text) RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    configuration_limit_exceeded CONSTANT text := '53400';
    more_slots text := format(
        'Raise max_worker_processes (now %s) and restart the server: attendrix needs four.',
        current_setting('max_worker_processes'));
    launcher record;
BEGIN
    SELECT * INTO launcher
    FROM jsonb_to_recordset(attendrix_impl.worker_status() -> 'workers') AS process (
        name text, pid integer, waiting_for text, waiting_sqlstate text
    )
    WHERE process.name = 'launcher';
    IF launcher.pid IS NULL THEN
        RETURN attendrix_impl.broken(title,
            'neither it nor the launcher is running, as when no worker slot was free at the start',
            more_slots);
    END IF;
    RETURN attendrix_impl.broken(title,
        concat_ws(': ', 'it is not running', launcher.waiting_for),
        CASE
            WHEN launcher.waiting_sqlstate = configuration_limit_exceeded THEN more_slots
            ELSE 'Mend the findings above; the launcher then starts it within 10 seconds. The '
                 'server log says why it ended.'
        END);
END $$;
COMMENT ON FUNCTION attendrix_impl.stopped_worker_finding IS
    'Why the launcher has not started a worker.';

CREATE OR REPLACE FUNCTION attendrix_impl.longest_silence(worker text) RETURNS interval
STABLE RETURN attendrix_impl.setting('poll_interval')
    + 2 * attendrix_impl.setting('statement_timeout')
    + interval '5 seconds'
    -- A summary generator keeps the job worker from reporting for as long as it runs.
    + CASE worker WHEN 'job' THEN attendrix_impl.setting('summary_timeout') ELSE '0' END;
COMMENT ON FUNCTION attendrix_impl.longest_silence IS
    'How long a healthy worker may go without a heartbeat.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_workers() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    worker record;
    title text;
BEGIN
    PERFORM attendrix_impl.await_first_start();
    FOR worker IN
        SELECT process.*,
               -- A worker whose queue is paused may be held by something else as well.
               ours.paused_at IS NOT NULL
               AND attendrix_impl.queue_exists(known.name)
               AND to_regclass('attendrix_app.students') IS NOT NULL
               AND process.waiting_for = attendrix_impl.obstacle(known.name) AS is_only_paused
        FROM attendrix_impl.known_queue AS known
        JOIN attendrix.workers AS process ON process.name = known.worker
        LEFT JOIN attendrix_impl.queue AS ours ON ours.name = known.name
        ORDER BY known.name
    LOOP
        title := worker.name || ' worker';
        IF attendrix_impl.worker_status() -> 'preloaded' = 'false' THEN
            RETURN NEXT attendrix_impl.broken(title,
                'it is not running',
                'Add attendrix_ext to shared_preload_libraries, and restart the server.');
        ELSIF pg_is_in_recovery() THEN
            RETURN NEXT attendrix_impl.doubtful(title,
                'it does not run on a standby',
                'Examine the primary.');
        ELSIF worker.pid IS NULL THEN
            RETURN NEXT attendrix_impl.stopped_worker_finding(title);
        ELSIF worker.heartbeat < clock_timestamp() - attendrix_impl.longest_silence(worker.name)
        THEN
            RETURN NEXT attendrix_impl.broken(title,
                format('it has not reported since %s', date_trunc('second', worker.heartbeat)),
                format('pg_stat_activity shows what it waits for, such as a synchronous standby. '
                       'SELECT pg_terminate_backend(%s) restarts it, and loses nothing.',
                       worker.pid));
        ELSIF worker.is_only_paused THEN
            RETURN NEXT attendrix_impl.fine(title, 'running, and its queue is paused');
        ELSIF worker.state = 'waiting' THEN
            RETURN NEXT attendrix_impl.doubtful(title,
                'it is waiting: ' || worker.waiting_for,
                'Mend that. The worker then goes on by itself, and no attempt is spent meanwhile.');
        ELSE
            RETURN NEXT attendrix_impl.fine(title,
                format('running, with %s in flight', worker.in_flight));
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_workers IS 'Whether each worker runs and reports.';

-- doctor()'s look at PGMQ, the queues, and the work that is left undone.

CREATE OR REPLACE FUNCTION attendrix_impl.examine_pgmq() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state record := attendrix_impl.pgmq_state();
BEGIN
    IF state.version IS NULL AND NOT state.is_available THEN
        RETURN NEXT attendrix_impl.broken('pgmq',
            'PGMQ is not installed on this server',
            format('Install PGMQ %s or later, and run SELECT attendrix.setup().',
                   state.oldest_version));
    ELSIF state.version IS NULL THEN
        RETURN NEXT attendrix_impl.broken('pgmq',
            'the pgmq extension is missing from this database',
            'Run SELECT attendrix.setup().');
    ELSIF NOT state.is_recent THEN
        RETURN NEXT attendrix_impl.broken('pgmq',
            format('PGMQ %s is too old', state.version),
            format('Install PGMQ %s or later, and run ALTER EXTENSION pgmq UPDATE.',
                   state.oldest_version));
    ELSE
        RETURN NEXT attendrix_impl.fine('pgmq', state.version);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_pgmq IS 'Whether a recent PGMQ is there.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_queues() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queue record;
BEGIN
    FOR queue IN
        SELECT queues.queue AS name, state, paused_at, depth, due, oldest_due_age
        FROM attendrix.queues
    LOOP
        IF queue.state = 'missing' THEN
            RETURN NEXT attendrix_impl.broken(queue.name,
                'the queue does not exist',
                'Run SELECT attendrix.setup().');
        ELSIF queue.state = 'paused' THEN
            RETURN NEXT attendrix_impl.doubtful(queue.name,
                format('paused since %s, with %s due',
                       date_trunc('second', queue.paused_at), queue.due),
                format('Run SELECT attendrix.resume(%L).', queue.name));
        ELSIF queue.oldest_due_age > interval '5 minutes' THEN
            RETURN NEXT attendrix_impl.doubtful(queue.name,
                format('%s due, the oldest for %s',
                       queue.due, date_trunc('second', queue.oldest_due_age)),
                'See attendrix.workers and attendrix.providers. A first sync of many students '
                'takes this long within Google''s quota.');
        ELSE
            RETURN NEXT attendrix_impl.fine(queue.name,
                format('%s due of %s', queue.due, queue.depth));
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_queues IS 'Whether each queue exists and moves.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_leftovers() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutover_at timestamptz := (SELECT at FROM attendrix_impl.cutover WHERE at > now());
    dead_letters bigint := (SELECT count(*) FROM attendrix_impl.dead_letter);
    problem_counts text := (
        WITH tally AS (SELECT kind, count(*) AS total FROM attendrix.problems GROUP BY kind)
        SELECT string_agg(format('%s %s', total, kind), ', ' ORDER BY kind) FROM tally
    );
BEGIN
    IF cutover_at IS NOT NULL THEN
        RETURN NEXT attendrix_impl.doubtful('cut-over',
            format('nothing is sent or written until %s', cutover_at),
            'To begin now, run SELECT attendrix.set_cutover(now()).');
    END IF;

    IF dead_letters = 0 THEN
        RETURN NEXT attendrix_impl.fine('dead letters', 'none');
    ELSE
        RETURN NEXT attendrix_impl.doubtful('dead letters',
            format('%s, the latest because: %s', dead_letters,
                   (SELECT reason FROM attendrix_impl.dead_letter ORDER BY died_at DESC LIMIT 1)),
            'See attendrix.dead_letters, then call attendrix.retry_dead_letters() or '
            'attendrix.discard_dead_letters().');
    END IF;

    IF problem_counts IS NULL THEN
        RETURN NEXT attendrix_impl.fine('problems', 'none');
    ELSE
        RETURN NEXT attendrix_impl.doubtful('problems',
            problem_counts,
            'attendrix.problems names each row. They hold up nobody else.');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_leftovers IS
    'Work that waits for a cut-over, was given up, or cannot be done for bad data.';

-- doctor()'s look at the ticks, and at pg_cron or whatever else calls them.

CREATE OR REPLACE FUNCTION attendrix_impl.cron_trouble(
    tick attendrix.ticks, OUT fault text, OUT mend text, OUT has_failed boolean
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_active boolean := (
        SELECT bool_or(job.active) FROM cron.job WHERE job.jobname::text = tick.job_name
    );
    failure text := (
        SELECT CASE WHEN run.status = 'failed' THEN split_part(run.return_message, E'\n', 1) END
        FROM cron.job_run_details AS run
        JOIN cron.job USING (jobid)
        WHERE job.jobname::text = tick.job_name
          AND run.end_time > coalesce(tick.ran_at, '-infinity')
        ORDER BY run.runid DESC
        LIMIT 1
    );
BEGIN
    has_failed := failure IS NOT NULL;
    IF is_active IS NULL THEN
        fault := 'pg_cron has no job for it';
        mend := 'Run SELECT attendrix.setup().';
    ELSIF NOT is_active THEN
        fault := 'its pg_cron job is inactive';
        mend := format(
            'Run SELECT cron.alter_job(jobid, active => true) FROM cron.job WHERE jobname = %L.',
            tick.job_name);
    ELSIF has_failed THEN
        fault := 'its last run failed: ' || failure;
        mend := format(
            'Run %s by hand. If that works, pg_cron cannot start it: set '
            'cron.use_background_workers = on, or let it in through pg_hba.conf.',
            tick.command);
    ELSE
        mend := 'See cron.job_run_details, and whether pg_stat_activity shows the pg_cron launcher '
                'or an earlier run that hangs.';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.cron_trouble IS
    'What is wrong with a tick''s pg_cron job, if anything is, and what to do if the tick is late.';

CREATE OR REPLACE FUNCTION attendrix_impl.tick_finding(tick attendrix.ticks, runs_cron boolean)
RETURNS attendrix_impl.finding
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    title text := 'tick ' || substr(tick.job_name, length('attendrix_') + 1);
    last_run text := coalesce(
        'it last ran at ' || date_trunc('second', tick.ran_at), 'it has not run yet');
    fault text;
    mend text;
    has_failed boolean := false;
BEGIN
    IF runs_cron THEN
        SELECT trouble.fault, trouble.mend, trouble.has_failed INTO fault, mend, has_failed
        FROM attendrix_impl.cron_trouble(tick) AS trouble;
    ELSE
        mend := format('Have a scheduler run %s on the schedule %s.', tick.command, tick.schedule);
    END IF;

    IF tick.late THEN
        RETURN attendrix_impl.broken(title,
            concat_ws('; ', 'it is late: ' || last_run, fault),
            mend);
    ELSIF fault IS NULL THEN
        RETURN attendrix_impl.fine(title, last_run);
    ELSIF NOT has_failed AND tick.ran_at IS NOT NULL THEN
        -- Another scheduler has taken it over.
        RETURN attendrix_impl.fine(title, last_run || '; ' || fault);
    END IF;
    RETURN attendrix_impl.doubtful(title, fault, mend);
END $$;
COMMENT ON FUNCTION attendrix_impl.tick_finding IS 'Whether something calls this tick on time.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_ticks() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    has_cron boolean := to_regclass('cron.job') IS NOT NULL;
    runs_cron boolean := has_cron AND EXISTS (
        SELECT FROM pg_settings WHERE name = 'cron.database_name' AND setting = current_database()
    );
    tick attendrix.ticks;
BEGIN
    IF runs_cron THEN
        RETURN NEXT attendrix_impl.fine('pg_cron',
            (SELECT extversion FROM pg_extension WHERE extname = 'pg_cron'));
    ELSIF (SELECT bool_and(ran_at IS NOT NULL AND NOT late) FROM attendrix.ticks) THEN
        RETURN NEXT attendrix_impl.fine('pg_cron', 'another scheduler runs the ticks');
    ELSE
        RETURN NEXT attendrix_impl.doubtful('pg_cron',
            CASE
                WHEN has_cron THEN 'pg_cron does not run for this database'
                ELSE 'pg_cron is missing from this database'
            END,
            format('Preload pg_cron with cron.database_name = %L and run SELECT attendrix.setup(), '
                   'or have another scheduler run what attendrix.ticks lists.',
                   current_database()));
    END IF;

    FOR tick IN SELECT * FROM attendrix.ticks ORDER BY job_name LOOP
        RETURN NEXT attendrix_impl.tick_finding(tick, runs_cron);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_ticks IS 'Whether something calls each tick on time.';

-- doctor()'s look at credentials and providers. It makes no request, and shows no secret.

CREATE OR REPLACE FUNCTION attendrix_impl.setting_finding(
    name text, fault text, is_needed boolean, if_well text, mend text
) RETURNS attendrix_impl.finding
IMMUTABLE RETURN CASE
    WHEN fault IS NULL THEN attendrix_impl.fine(name, if_well)
    WHEN is_needed THEN attendrix_impl.broken(name, fault, mend)
    ELSE attendrix_impl.doubtful(name, fault, mend)
END;
COMMENT ON FUNCTION attendrix_impl.setting_finding IS
    'A finding about a secret or a setting. A fault in one that is not needed yet is a warning.';

CREATE OR REPLACE FUNCTION attendrix_impl.stored_tokens_finding() RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    prefixes text[] := attendrix_impl.key_prefixes();
    tokens record;
BEGIN
    SELECT count(*) AS total,
           count(*) FILTER (WHERE NOT refresh_token ^@ ANY (prefixes)) AS unreadable,
           count(*) FILTER (WHERE NOT refresh_token ^@ prefixes[1]) AS outdated
    INTO tokens
    FROM attendrix_impl.connection
    WHERE refresh_token IS NOT NULL;

    IF tokens.unreadable > 0 THEN
        RETURN attendrix_impl.broken('stored tokens',
            format('%s of %s were encrypted with a key that is not in the secrets file',
                   tokens.unreadable, tokens.total),
            'Put that key back as TOKEN_ENCRYPTION_KEY_OLD, and run SELECT '
            'attendrix.rotate_token_key(). If it is lost, those students must connect again.');
    ELSIF tokens.outdated > 0 THEN
        RETURN attendrix_impl.doubtful('stored tokens',
            format('%s of %s are encrypted with the old key', tokens.outdated, tokens.total),
            'Run SELECT attendrix.rotate_token_key().');
    END IF;
    RETURN attendrix_impl.fine('stored tokens',
        format('%s, all under the current key', tokens.total));
END $$;
COMMENT ON FUNCTION attendrix_impl.stored_tokens_finding IS
    'Whether the current key opens every refresh token.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_credentials() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    faults jsonb := attendrix_impl.configuration_faults();
    uses_google boolean := EXISTS (SELECT FROM attendrix_impl.connection WHERE status = 'active');
BEGIN
    RETURN NEXT attendrix_impl.setting_finding('secrets file', faults ->> 'secrets_file',
        is_needed => true,
        if_well => 'it can be read',
        mend => 'Point attendrix.secrets_file at a file of KEY=value lines that only the '
                'server''s user can read, and reload.');
    RETURN NEXT attendrix_impl.setting_finding('onesignal credentials', faults ->> 'onesignal',
        is_needed => true,
        if_well => 'they are present',
        mend => 'Put ONESIGNAL_APP_ID and ONESIGNAL_API_KEY in the secrets file, and check '
                'attendrix.onesignal_url.');
    RETURN NEXT attendrix_impl.setting_finding('default time zone', faults ->> 'time_zone',
        is_needed => true,
        if_well => current_setting('attendrix.default_time_zone'),
        mend => 'Set attendrix.default_time_zone to a region name such as Asia/Kolkata, and '
                'reload.');
    IF attendrix_impl.email_is_on() THEN
        RETURN NEXT attendrix_impl.setting_finding('e-mail', faults ->> 'smtp',
            is_needed => true,
            if_well => 'it is set up',
            mend => 'Set attendrix.smtp_url, attendrix.email_from and attendrix.public_url, and '
                    'put both or neither of SMTP_USER and SMTP_PASSWORD in the secrets file.');
    END IF;
    IF faults ->> 'google' IS NOT NULL
       AND coalesce(current_setting('attendrix.google_redirect_uri'), '') = ''
       AND NOT EXISTS (SELECT FROM attendrix_impl.connection)
    THEN
        RETURN NEXT attendrix_impl.fine('google', 'it is not set up, and nobody has connected');
        RETURN;
    END IF;
    RETURN NEXT attendrix_impl.setting_finding('google credentials', faults ->> 'google',
        is_needed => uses_google,
        if_well => 'they are present',
        mend => 'Put GOOGLE_CLIENT_ID and GOOGLE_CLIENT_SECRET in the secrets file, and check '
                'attendrix.google_api_url and attendrix.google_oauth_url.');
    RETURN NEXT attendrix_impl.setting_finding('token key', faults ->> 'token_key',
        is_needed => uses_google,
        if_well => 'it is present',
        mend => 'Put TOKEN_ENCRYPTION_KEY in the secrets file; "openssl rand -base64 32" makes '
                'one.');
    RETURN NEXT attendrix_impl.setting_finding('google redirect', faults ->> 'redirect_uri',
        is_needed => false,
        if_well => 'it is set',
        mend => 'Students cannot connect until attendrix.google_redirect_uri is the gateway''s '
                'callback, exactly as registered with Google.');
    IF faults ->> 'token_key' IS NULL THEN
        RETURN NEXT attendrix_impl.stored_tokens_finding();
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_credentials IS
    'Whether the secrets and settings that the workers need are there. Google''s are an error only '
    'once a student has connected.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_providers() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    provider attendrix.providers;
    title text;
BEGIN
    FOR provider IN SELECT * FROM attendrix.providers LOOP
        title := 'provider ' || lower(provider.provider);
        IF provider.credentials_refused THEN
            RETURN NEXT attendrix_impl.broken(title,
                'it refuses our credentials or set-up: ' || provider.trouble,
                'Correct the key in the secrets file, or the setting that the reply names, here or '
                'at the provider. The worker notices by itself, and no attempt is spent '
                'meanwhile.');
        ELSIF provider.breaker <> 'closed' THEN
            RETURN NEXT attendrix_impl.doubtful(title,
                concat_ws(': ', 'calls are held back', provider.trouble),
                'The worker probes, and goes on by itself. If this lasts, check the provider''s '
                'status, the server''s network and attendrix.ca_file.');
        ELSE
            RETURN NEXT attendrix_impl.fine(title, coalesce(
                'it last answered at ' || date_trunc('second', provider.last_success_at),
                'it has not answered a call since the worker started'));
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_providers IS
    'What the workers have learnt of each provider.';

-- doctor()'s look at queues that are open to others, and at tables that are shut to the workers.

CREATE OR REPLACE FUNCTION attendrix_impl.row_security_finding() RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queue_parts regclass[] := ARRAY(
        SELECT unnest(attendrix_impl.queue_parts(name)) FROM attendrix_impl.known_queue
    );
    guarded text;
BEGIN
    SELECT string_agg(relation.oid::regclass::text, ', ' ORDER BY relation.relname)
    INTO guarded
    FROM pg_class AS relation
    JOIN pg_roles AS worker ON worker.rolname = 'attendrix_worker'
    WHERE relation.relrowsecurity
      AND (relation.oid = ANY (queue_parts)
           OR relation.relnamespace IN ('attendrix'::regnamespace, 'attendrix_impl'::regnamespace))
      AND NOT worker.rolbypassrls
      AND (relation.relforcerowsecurity OR NOT pg_has_role(worker.oid, relation.relowner, 'USAGE'))
      AND NOT worker.rolsuper;

    IF guarded IS NULL THEN
        RETURN attendrix_impl.fine('row security', 'it keeps the workers from no table');
    END IF;
    RETURN attendrix_impl.broken('row security',
        format('row security keeps the workers from %s, whatever its policies', guarded),
        'Run ALTER ROLE attendrix_worker BYPASSRLS, which leaves it on for everyone else. Or '
        'switch it off with ALTER TABLE ... DISABLE ROW LEVEL SECURITY.');
END $$;
COMMENT ON FUNCTION attendrix_impl.row_security_finding IS
    'Whether row security applies to the workers on a queue or on a table of ours.';

CREATE OR REPLACE FUNCTION attendrix_impl.open_queues_finding() RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    exposed record;
BEGIN
    SELECT string_agg(DISTINCT known.name, ', ') AS queues,
           string_agg(DISTINCT given.relation::text, ', ') AS relations,
           string_agg(DISTINCT given.grantee, ', ') AS grantees
    INTO exposed
    FROM attendrix_impl.known_queue AS known
    CROSS JOIN attendrix_impl.queue_grants(known.name) AS given
    -- These may send pushes anyway.
    WHERE NOT EXISTS (
        SELECT FROM pg_roles AS trusted
        WHERE trusted.rolname IN ('attendrix_worker', 'attendrix_app')
          AND pg_has_role(nullif(given.role, 0), trusted.oid, 'MEMBER')
    );

    IF exposed.queues IS NULL THEN
        RETURN attendrix_impl.fine('queue rights', 'the queues are closed to other roles');
    END IF;
    RETURN attendrix_impl.doubtful('queue rights',
        format('%s can reach %s, and so may read or send what students get',
               exposed.grantees, exposed.queues),
        format('Run REVOKE ALL ON %s FROM %s CASCADE, which closes them. If a role is meant to '
               'send, grant it attendrix_app instead.', exposed.relations, exposed.grantees));
END $$;
COMMENT ON FUNCTION attendrix_impl.open_queues_finding IS
    'Whether a role outside attendrix_app and attendrix_worker has a right on a queue.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_access() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NEXT attendrix_impl.row_security_finding();
    RETURN NEXT attendrix_impl.open_queues_finding();
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_access IS
    'Whether the workers can reach the queues, and nobody else.';

CREATE OR REPLACE FUNCTION attendrix_impl.warn_of_access() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fault attendrix_impl.finding;
BEGIN
    FOR fault IN SELECT * FROM attendrix_impl.examine_access() WHERE status <> 'ok' LOOP
        RAISE WARNING USING MESSAGE = fault.detail, HINT = fault.hint;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.warn_of_access IS
    'Warns of what setup() does not mend, because an administrator may have meant it.';

-- doctor()'s look at the app: its tables, and our adapter and triggers on them.

CREATE OR REPLACE FUNCTION attendrix_impl.missed_columns(
    wanted attendrix_impl.app_table, relation regclass, readers text
) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    trigger_columns text[] := ARRAY(
        SELECT unnest(watched || key_column) FROM attendrix_impl.app_trigger
        WHERE table_name = wanted.name
          AND NOT attendrix_impl.has_own_tables()
    );
BEGIN
    RETURN (
        WITH listed (name) AS (
            SELECT split_part(entry, ' ', 1) FROM string_to_table(wanted.columns, ', ') AS entry
        )
        SELECT string_agg(name, ', ')
        FROM listed
        WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attname = name)
          AND (readers ~ ('\m' || name || '\M') OR name = ANY (trigger_columns))
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.missed_columns IS
    'The columns that a table lacks, and that its trigger or these definitions read; or NULL.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_app_tables() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema text := coalesce((SELECT app_schema FROM attendrix_impl.attachment), 'public');
    -- What only a replaced view would have read is not missed.
    stock_definitions text[] := ARRAY(
        SELECT part.definition FROM attendrix_impl.adapter_part AS part
        WHERE NOT attendrix_impl.is_own(part) AND NOT attendrix_impl.may_be_empty(part)
    );
    has_own_tables boolean := attendrix_impl.has_own_tables();
    wanted attendrix_impl.app_table;
    title text;
    relation regclass;
    readers text;
    missed text;
BEGIN
    FOR wanted IN SELECT * FROM attendrix_impl.app_table ORDER BY required DESC, name LOOP
        title := 'table ' || wanted.name;
        relation := to_regclass(format('%I.%I', schema, wanted.name));
        SELECT string_agg(definition, ' ') INTO readers
        FROM unnest(stock_definitions) AS definition
        WHERE strpos(definition, '{' || wanted.name || '}') > 0;

        IF relation IS NOT NULL THEN
            missed := attendrix_impl.missed_columns(wanted, relation, readers);
            CONTINUE WHEN missed IS NULL;
            RETURN NEXT attendrix_impl.broken(title,
                format('%s lacks a column that attendrix reads: %s', relation, missed),
                'Add the column or give it back its name, then run SELECT attendrix.setup().');
        ELSIF has_own_tables OR wanted.required AND NOT EXISTS (
            SELECT FROM attendrix_impl.adapter_part AS part
            WHERE part.name IN ('students', 'classes') AND NOT attendrix_impl.is_own(part)
              AND strpos(part.definition, '{' || wanted.name || '}') > 0
        ) THEN
            CONTINUE;
        ELSIF wanted.required THEN
            RETURN NEXT attendrix_impl.broken(title,
                format('it is not in schema "%s"', schema),
                'Create the app''s tables, or name their schema: '
                'SELECT attendrix.setup(''my_schema'').');
        ELSIF readers IS NOT NULL THEN
            RETURN NEXT attendrix_impl.doubtful(title,
                format('it is missing, which switches off %s', wanted.feature),
                'If you want that, create the table and run SELECT attendrix.setup().');
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_app_tables IS
    'The app''s tables and columns that are missed.';

CREATE OR REPLACE FUNCTION attendrix_impl.predates_its_table(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM attendrix_impl.attached_part AS attached
        CROSS JOIN attendrix_impl.app_table AS wanted
        WHERE attached.name = part.name
          AND strpos(part.definition, '{' || wanted.name || '}') > 0
          AND strpos(attached.source, attendrix_impl.app_relation(wanted.name)::text) = 0
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.predates_its_table IS
    'Whether a stock part of the adapter was made without a table that exists now.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_adapter() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    absent_parts text := (
        SELECT string_agg(stock.name, ', ' ORDER BY stock.name)
        FROM attendrix_impl.adapter_part AS stock
        WHERE attendrix_impl.printed_part(stock) IS NULL
    );
    part attendrix_impl.adapter_part;
    own_parts text[];
    fault text;
BEGIN
    IF to_regclass('attendrix_app.students') IS NULL THEN
        RETURN NEXT attendrix_impl.broken('adapter',
            'the app''s tables are not attached',
            'Run SELECT attendrix.setup().');
        RETURN;
    ELSIF absent_parts IS NOT NULL THEN
        RETURN NEXT attendrix_impl.broken('adapter',
            'attendrix_app lacks ' || absent_parts,
            'Run SELECT attendrix.setup().');
        RETURN;
    END IF;

    FOR part IN SELECT * FROM attendrix_impl.adapter_part ORDER BY name LOOP
        fault := attendrix_impl.view_fault(part);
        IF fault IS NOT NULL THEN
            RETURN NEXT attendrix_impl.broken('adapter ' || part.name,
                fault,
                'Give the view its stock columns and an owner whom row security does not bind, or '
                'drop it and run SELECT attendrix.setup().');
        END IF;
        IF attendrix_impl.is_own(part) THEN
            own_parts := own_parts || part.name;
        ELSIF attendrix_impl.predates_its_table(part) AND NOT attendrix_impl.may_be_empty(part) THEN
            RETURN NEXT attendrix_impl.doubtful('adapter ' || part.name,
                'its table was created after setup(), and is not read yet',
                'Run SELECT attendrix.setup().');
        END IF;
    END LOOP;
    RETURN NEXT attendrix_impl.fine('adapter',
        concat_ws('; your own: ', 'attached', array_to_string(own_parts, ', ')));
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_adapter IS
    'Whether each part of attendrix_app is there and can be read.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_triggers() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    total bigint := (SELECT count(*) FROM attendrix_impl.wanted_trigger);
    silent record;
BEGIN
    FOR silent IN
        SELECT 'triggers on ' || table_name AS title,
               relation,
               bool_or(enabled IS NULL) AS any_missing,
               string_agg(trigger_name, ', ' ORDER BY trigger_name) AS names,
               string_agg('ENABLE TRIGGER ' || trigger_name, ', ' ORDER BY trigger_name) AS enabling
        FROM attendrix_impl.wanted_trigger
        WHERE enabled IS NULL OR enabled NOT IN ('O', 'A')
        GROUP BY table_name, relation
        ORDER BY table_name
    LOOP
        IF silent.any_missing THEN
            RETURN NEXT attendrix_impl.broken(silent.title,
                'missing, so changes wait for the sweep: ' || silent.names,
                'Run SELECT attendrix.setup().');
        ELSE
            RETURN NEXT attendrix_impl.broken(silent.title,
                'disabled, so changes wait for the sweep: ' || silent.names,
                format('Run ALTER TABLE %s %s.', silent.relation, silent.enabling));
        END IF;
    END LOOP;
    IF NOT FOUND AND total > 0 THEN
        RETURN NEXT attendrix_impl.fine('triggers', format('all %s are enabled', total));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_triggers IS
    'Whether every trigger on the app''s tables exists and fires.';

-- doctor()'s look at a team's own tables.

CREATE OR REPLACE FUNCTION attendrix_impl.missing_id_index(relation regclass, key_name text) RETURNS text
STABLE RETURN (
    SELECT format('CREATE INDEX ON %s (%s)', relation,
                  attendrix_impl.id_expression(quote_ident(key.name), key.type))
    FROM attendrix_impl.columns_of(relation) AS key
    WHERE key.name = key_name
      AND key.type <> 'uuid'::regtype
      -- A smaller table is read whole in about a millisecond.
      AND (SELECT reltuples > 2000 FROM pg_catalog.pg_class WHERE oid = relation)
      AND NOT EXISTS (
          SELECT FROM pg_catalog.pg_index
          CROSS JOIN pg_catalog.pg_get_indexdef(indexrelid, 1, false) AS first_column
          WHERE indrelid = relation AND indisvalid
            AND strpos(first_column, 'attendrix.id(') > 0
            AND strpos(first_column, quote_ident(key.name)) > 0)
);
COMMENT ON FUNCTION attendrix_impl.missing_id_index IS
    'The index that would find a large table''s rows by their uuid, unless it has one; or NULL.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_watches() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    watched attendrix_impl.watch;
    title text;
    wanted_index text;
BEGIN
    IF to_regclass('attendrix_app.students') IS NULL THEN
        RETURN;
    END IF;
    FOR watched IN SELECT * FROM attendrix_impl.watch ORDER BY table_name, part LOOP
        title := format('watch of %s for %s', watched.table_name, watched.part);
        wanted_index := attendrix_impl.missing_id_index(watched.relation, watched.key_name);
        IF watched.relation IS NULL THEN
            RETURN NEXT attendrix_impl.doubtful(title,
                'no table has this name any more',
                format('Run SELECT attendrix.unwatch(%L), and watch() the table that has taken its '
                       'place.', watched.table_name));
        ELSIF watched.key_name NOT IN (
            SELECT name FROM attendrix_impl.columns_of(watched.relation)
        ) THEN
            RETURN NEXT attendrix_impl.doubtful(title,
                format('its key "%s" has gone, so each change has the whole view compared',
                       watched.key_name),
                'Run watch() again with the column''s new name.');
        ELSIF wanted_index IS NOT NULL AND watched.part NOT IN ('courses', 'offerings') THEN
            RETURN NEXT attendrix_impl.doubtful(title,
                'each look-up by id reads the whole table', format('Run %s.', wanted_index));
        END IF;
    END LOOP;

    RETURN QUERY
    SELECT finding.*
    FROM (
        SELECT part.name, string_agg(DISTINCT used.relation::text, ', ') AS tables
        FROM attendrix_impl.adapter_part AS part
        CROSS JOIN attendrix_impl.read_by(part.name) AS used
        WHERE part.name IN (SELECT followed.part FROM attendrix_impl.followed_view AS followed)
          AND attendrix_impl.is_own(part)
        GROUP BY part.name
        HAVING NOT bool_or(EXISTS (
            SELECT FROM attendrix_impl.followed_table AS listed
            JOIN attendrix_impl.followed_view AS followed ON followed.source = listed.arguments[1]
            WHERE listed.relation = used.relation AND followed.part = part.name))
    ) AS unwatched
    CROSS JOIN attendrix_impl.doubtful('view ' || unwatched.name,
        'no table of it is watched, so its changes wait for the sweep: ' || unwatched.tables,
        format('Run SELECT attendrix.watch(TABLE, %L, ID_COLUMN).', unwatched.name)) AS finding
    ORDER BY unwatched.name;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_watches IS
    'Whether a team''s own views have watched tables, and those can be read quickly.';

-- doctor()'s look at what waits for time to pass, or for a person.

CREATE OR REPLACE VIEW attendrix_impl.waiting_figures AS
SELECT state.held_at,
       attendrix_impl.settles_at(state.unsettled_at) AS settles_at,
       (SELECT count(*) FROM attendrix_impl.waiting WHERE state = 'vanished') AS vanished,
       (SELECT count(*) FROM attendrix_impl.waiting WHERE state = 'changed') AS changed,
       (SELECT count(*) FROM attendrix_impl.touch) AS touches,
       (SELECT count(*) FROM attendrix_impl.missing_student) AS missing_students
FROM (SELECT) AS one_row
LEFT JOIN attendrix_impl.publishing AS state ON true;
COMMENT ON VIEW attendrix_impl.waiting_figures IS 'How much is unpublished or unerased, and why.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_changes() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    figures attendrix_impl.waiting_figures := (
        SELECT counted FROM attendrix_impl.waiting_figures AS counted
    );
    review text := 'attendrix.pending_changes lists them. Undo them in the app, or run SELECT '
                   'attendrix.release_changes().';
BEGIN
    IF figures.held_at IS NOT NULL THEN
        RETURN NEXT attendrix_impl.doubtful('changes',
            format('held since %s, with %s pending', date_trunc('second', figures.held_at),
                   (SELECT count(*) FROM attendrix.pending_changes)),
            review);
    ELSIF figures.vanished + figures.changed > 0 THEN
        RETURN NEXT attendrix_impl.doubtful('changes',
            format('a bulk change looks like an accident: %s vanished and %s changed items wait %s',
                   figures.vanished, figures.changed,
                   coalesce('until ' || date_trunc('second', figures.settles_at), 'for a person')),
            review);
    ELSIF figures.touches > 0 AND to_regclass('attendrix_app.students') IS NOT NULL THEN
        -- Whatever keeps the workers from reading them becomes a finding here.
        RETURN NEXT attendrix_impl.fine('changes',
            format('%s about to be published', (SELECT count(*) FROM attendrix.pending_changes)));
    ELSE
        RETURN NEXT attendrix_impl.fine('changes', 'none waits');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_changes IS
    'Whether changes to the timetable are held, or wait as an accident.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_students() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing bigint := (SELECT count(*) FROM attendrix_impl.missing_student);
    lost_switches text := (
        SELECT string_agg(preference, ', ' ORDER BY preference)
        FROM (SELECT preference FROM attendrix.active_notification_types
              UNION SELECT preference FROM attendrix_impl.meal) AS used
        WHERE attendrix_impl.is_lost_switch(preference)
    );
BEGIN
    IF lost_switches IS NOT NULL THEN
        RETURN NEXT attendrix_impl.broken('switches',
            format('user_preferences has lost %s, so pushes under it wait', lost_switches),
            'Give the column back its name, or name the new one in attendrix.notification_types. '
            'If the switch is gone for good, run SELECT attendrix.setup().');
    END IF;
    IF missing = 0 OR to_regclass('attendrix_app.students') IS NULL THEN
        RETURN;
    ELSIF attendrix_impl.too_many_are_missing() THEN
        RETURN NEXT attendrix_impl.broken('missing students',
            format('%s students are missing from attendrix_app.students, which is too many to '
                   'believe: they get nothing, and nobody is erased', missing),
            'Mend the view or the table. If they have really left, run SELECT '
            'attendrix.erase_missing_students().');
    ELSE
        RETURN NEXT attendrix_impl.doubtful('missing students',
            format('%s missing from attendrix_app.students, to be erased after %s',
                   missing, current_setting('attendrix.erasure_delay')),
            'If they were not deleted, mend the view or the table before then.');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_students IS
    'Whether students, or their switches, have gone from the app.';

-- The metrics that come from attendrix_impl.tally.

CREATE OR REPLACE VIEW attendrix_impl.tally_sample (labels, name, type, help, value) AS
WITH summed AS (
    SELECT format('provider="%s",type="%s"', provider, notification_type) AS labels,
           outcome, late_within, sum(recipients) AS recipients, sum(late_seconds) AS late_seconds
    FROM attendrix_impl.tally
    GROUP BY provider, notification_type, outcome, late_within
), lateness (labels, part, value) AS (
    SELECT format('%s,le="%s"', labels, replace(bound::text, 'Infinity', '+Inf')), 'bucket',
           coalesce(sum(recipients) FILTER (WHERE late_within <= bound), 0)::float8
    FROM summed, unnest(attendrix_impl.lateness_bounds()) AS bound
    WHERE outcome IS NULL
    GROUP BY labels, bound
    UNION ALL
    SELECT labels, 'count', sum(recipients) FROM summed WHERE outcome IS NULL GROUP BY labels
    UNION ALL
    SELECT labels, 'sum', sum(late_seconds) FROM summed WHERE outcome IS NULL GROUP BY labels
)
SELECT format('%s,outcome="%s"', labels, outcome),
       'notifications_total', 'counter', 'Recipients by the outcome that the worker gave them.',
       recipients::float8
FROM summed
WHERE outcome IS NOT NULL
UNION ALL
SELECT labels,
       'notification_lateness_seconds_' || part, 'histogram',
       'For each recipient, the time from being due to the first call.',
       value
FROM lateness;
COMMENT ON VIEW attendrix_impl.tally_sample IS
    'Outcomes and lateness by provider and type, in the form of metric_sample.';

-- doctor()'s look at a companion's source. On one server it says nothing.

CREATE OR REPLACE FUNCTION attendrix_impl.stream_finding() RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seen attendrix.source := (SELECT source FROM attendrix.source);
    ours record;
    trouble text := (SELECT trouble FROM attendrix.providers WHERE provider = 'source');
    worker record;
BEGIN
    SELECT * INTO ours FROM attendrix_impl.subscription;
    SELECT * INTO worker FROM attendrix.workers WHERE name = 'source';
    RETURN CASE
        WHEN seen.state = 'disowned' THEN attendrix_impl.broken('source',
            'its publication is gone, or another companion has taken it, so nothing is sent',
            'Run attendrix.follow() to take it back, or attendrix.unfollow().')
        WHEN seen.state = 'stopped' THEN attendrix_impl.broken('source',
            'the subscription is disabled or gone, as after a restore, so nothing is sent',
            'Run attendrix.follow() again.')
        WHEN worker.waiting_for IS NOT NULL THEN attendrix_impl.broken('source',
            'the source worker is waiting: ' || worker.waiting_for,
            'Mend that. The worker then goes on by itself.')
        WHEN seen.state = 'unreachable' THEN attendrix_impl.broken('source',
            format('it has not answered since %s: %s', date_trunc('second', seen.heard_at),
                   coalesce(trouble, CASE WHEN worker.pid IS NULL
                                          THEN 'the source worker is not running'
                                          ELSE 'a question is under way' END)),
            'Writes wait, and pushes go by the timetable as last seen. After a new password or '
            'address, run attendrix.follow() again. A new slot waits for open transactions there.')
        WHEN seen.state = 'copying' THEN attendrix_impl.doubtful('source',
            format('%s of %s tables are copied, after %s errors; nothing is sent until all are',
                   ours.tables_copied, ours.tables, coalesce(ours.copy_errors, 0)),
            'If that stays so, the server log says why.')
        WHEN seen.state = 'stalled' THEN attendrix_impl.broken('source',
            'it answers, but the subscription is not connected, so no change arrives',
            'It connects again within seconds. If not, the server log says why.')
        WHEN seen.lag_seconds > 60 THEN attendrix_impl.doubtful('source',
            format('the mirrors are %s seconds and %s behind', round(seen.lag_seconds),
                   pg_size_pretty(seen.lag_bytes)),
            'A large transaction arrives only when it ends. If the lag grows, look for a session '
            'that holds a lock on a mirror.')
        ELSE attendrix_impl.fine('source', format(
            'streaming, %s seconds and %s behind', round(coalesce(seen.lag_seconds, 0)),
            pg_size_pretty(seen.lag_bytes)))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.stream_finding IS 'Whether changes arrive from the source.';

CREATE OR REPLACE FUNCTION attendrix_impl.examine_source() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    latest jsonb := (SELECT survey FROM attendrix_impl.source);
    seen attendrix.source := (SELECT source FROM attendrix.source);
    retained text := format('the source retains %s of WAL for us',
                            pg_size_pretty(seen.retained_bytes));
BEGIN
    IF NOT attendrix_impl.is_following() THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT (attendrix_impl.broken('source tables', fault,
        'Undo that, or run attendrix.follow() again, which copies afresh. If a column that we read '
        'has gone for good, detach(), replace its view and name the new one in "tables".')).*
    FROM attendrix_impl.drift(latest)
    UNION ALL
    SELECT (attendrix_impl.broken('source tables', fault, mend)).*
    FROM attendrix_impl.table_refusals(latest)
    UNION ALL
    SELECT (attendrix_impl.doubtful('source tables',
        format('%I.%I has %s, which we would read, but do not mirror', schema_name, table_name,
               coalesce(array_to_string(unread, ', '), '')),
        'Run attendrix.follow() again, which copies afresh.')).*
    FROM attendrix_impl.surveyed(latest) AS surveyed
    LEFT JOIN attendrix_impl.mirror USING (schema_name, table_name)
    CROSS JOIN LATERAL (
        SELECT ARRAY(SELECT unnest(surveyed.columns) EXCEPT SELECT unnest(mirror.columns))
    ) AS new (unread)
    WHERE is_stock AND unread <> '{}' AND mirror.is_whole IS NOT TRUE;

    RETURN NEXT attendrix_impl.stream_finding();
    IF seen.retained_bytes > coalesce(seen.retained_limit_bytes / 2, 1024 ^ 3) THEN
        RETURN NEXT attendrix_impl.doubtful('retained WAL', retained,
            'Get the stream going, or end a long transaction there. Past max_slot_wal_keep_size '
            'the slot is lost, and the source is copied afresh.');
    ELSIF seen.retained_bytes IS NOT NULL AND seen.retained_limit_bytes IS NULL THEN
        RETURN NEXT attendrix_impl.doubtful('retained WAL',
            retained || ', and would fill its disk for a companion that stayed away',
            'Set max_slot_wal_keep_size at the source.');
    ELSIF seen.retained_bytes IS NOT NULL THEN
        RETURN NEXT attendrix_impl.fine('retained WAL',
            retained || ', of at most ' || pg_size_pretty(seen.retained_limit_bytes));
    END IF;

    RETURN QUERY
    SELECT (attendrix_impl.doubtful('writes to the source',
        format('%s of %s that wait were refused: %s', count(*), seen.writes_waiting,
               min(last_error)),
        'Mend the app''s table. They are tried again every minute.')).*
    FROM attendrix_impl.source_write WHERE last_error IS NOT NULL HAVING count(*) > 0
    UNION ALL
    SELECT (attendrix_impl.doubtful('calls from the source',
        format('%s were refused in the last week, the last for %s', count(*),
               (array_agg(refusal ORDER BY taken_at DESC))[1]),
        'Mend the app''s call, and make it again.')).*
    FROM attendrix_impl.source_call WHERE refusal IS NOT NULL HAVING count(*) > 0;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_source IS
    'The source''s tables, the stream, the WAL that we cost it, and what it or we refused.';

-- Metrics in Prometheus's text format. A scrape reads only the queues and small tables, never the
-- whole log.

-- Every label's value is a name of our own, so none needs escaping.
CREATE OR REPLACE VIEW attendrix_impl.metric_sample (labels, name, type, help, value) AS
SELECT format('worker="%s"', worker.name), metric.*
FROM attendrix.workers AS worker
CROSS JOIN LATERAL (VALUES
    ('worker_up', 'gauge', 'Whether the process is running.',
     (worker.pid IS NOT NULL)::integer::float8),
    ('worker_waiting', 'gauge', 'Whether something keeps it from working, a pause included.',
     (worker.state = 'waiting')::integer),
    ('worker_in_flight', 'gauge', 'Calls that are planned or under way.',
     worker.in_flight),
    ('worker_heartbeat_age_seconds', 'gauge', 'Time since it last reported.',
     extract(epoch FROM clock_timestamp() - worker.heartbeat))
) AS metric

UNION ALL
SELECT format('queue="%s"', queue.queue), metric.*
FROM attendrix.queues AS queue
CROSS JOIN LATERAL (VALUES
    ('queue_exists', 'gauge', 'Whether the queue exists.',
     (queue.state <> 'missing')::integer::float8),
    ('queue_paused', 'gauge', 'Whether the queue is paused.',
     (queue.paused_at IS NOT NULL)::integer),
    ('queue_depth', 'gauge', 'Messages and pushes that are not finished.',
     queue.depth),
    ('queue_due', 'gauge', 'Messages and pushes that are due and not yet taken.',
     queue.due),
    ('queue_oldest_due_age_seconds', 'gauge', 'How long the oldest of those has been due.',
     coalesce(extract(epoch FROM queue.oldest_due_age), 0)),
    ('dead_letters', 'gauge', 'Work that was given up.',
     queue.dead_letters)
) AS metric

UNION ALL
SELECT format('provider="%s"', provider.provider), metric.*
FROM attendrix.providers AS provider
CROSS JOIN LATERAL (VALUES
    ('provider_breaker_open', 'gauge', 'Whether calls are held back.',
     (provider.breaker <> 'closed')::integer::float8),
    ('provider_credentials_refused', 'gauge', 'Whether the provider refuses our credentials.',
     provider.credentials_refused::integer),
    ('provider_calls_total', 'counter', 'Calls since the worker started.',
     provider.calls),
    ('provider_failures_total', 'counter', 'Calls that met an outage, a rate limit or a refusal.',
     provider.failures),
    ('provider_latency_seconds', 'gauge', 'The mean length of recent calls.',
     provider.latency_ms / 1000)
) AS metric

UNION ALL
SELECT format('tick="%s"', tick.job_name), metric.*
FROM attendrix.ticks AS tick
CROSS JOIN LATERAL (VALUES
    ('tick_late', 'gauge', 'Whether the tick is over five minutes late.',
     tick.late::integer::float8),
    ('tick_last_run_timestamp_seconds', 'gauge', 'When the tick last ran to its end.',
     extract(epoch FROM tick.ran_at))
) AS metric

UNION ALL
SELECT format('status="%s"', status),
       'calendars', 'gauge', 'Students by the status of their Google connection.',
       count(connection.user_id)
FROM unnest(ARRAY['active', 'error', 'disconnected']) AS status
LEFT JOIN attendrix_impl.connection USING (status)
GROUP BY status

UNION ALL
SELECT metric.*
FROM attendrix_impl.waiting_figures AS figures
CROSS JOIN LATERAL (VALUES
    ('why="vanished"', 'changes_waiting', 'gauge', 'Items of a bulk change that is not published.',
     figures.vanished::float8),
    ('why="changed"', 'changes_waiting', 'gauge', 'Items of a bulk change that is not published.',
     figures.changed),
    ('why="hold"', 'changes_need_release', 'gauge', 'Whether only a person can publish changes.',
     (figures.held_at IS NOT NULL)::integer),
    ('why="bulk"', 'changes_need_release', 'gauge', 'Whether only a person can publish changes.',
     (figures.vanished + figures.changed > 0 AND figures.settles_at IS NULL)::integer),
    ('of="app"', 'writes_unread', 'gauge', 'Statements of the app''s that are yet to be looked at.',
     figures.touches),
    ('of="app"', 'students_missing', 'gauge', 'Students who have gone and are not erased yet.',
     figures.missing_students),
    ('of="app"', 'erasures_need_confirmation', 'gauge',
     'Whether so many have gone that only a person can have them erased.',
     CASE WHEN to_regclass('attendrix_app.students') IS NULL THEN 0
          ELSE attendrix_impl.too_many_are_missing()::integer
     END)
) AS metric

UNION ALL
SELECT * FROM attendrix_impl.tally_sample

UNION ALL
SELECT 'of="source"', metric.*
FROM attendrix.source
CROSS JOIN LATERAL (VALUES
    ('source_streaming', 'gauge', 'Whether changes arrive from the source.',
     (source.state = 'streaming')::integer::float8),
    ('source_lag_seconds', 'gauge', 'The age of the last instant that the mirrors are sure of.',
     source.lag_seconds),
    ('source_lag_bytes', 'gauge', 'WAL of the source that is yet to be confirmed.',
     source.lag_bytes),
    ('source_retained_bytes', 'gauge', 'WAL that the source keeps for our slot.',
     source.retained_bytes),
    ('source_writes_waiting', 'gauge', 'Writes to the app that are yet to be made.',
     source.writes_waiting)
) AS metric

UNION ALL
SELECT format('version="%s"', attendrix_impl.worker_status() ->> 'version'),
       'build_info', 'gauge', 'The version of the library.',
       1;
COMMENT ON VIEW attendrix_impl.metric_sample IS
    'Each metric''s value for each of its labels; NULL where there is none yet.';

CREATE OR REPLACE FUNCTION attendrix.metrics() RETURNS text
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '2s' AS $$
BEGIN
    RETURN (
        WITH sample AS (
            SELECT *,
                   CASE type WHEN 'histogram' THEN regexp_replace(name, '_[a-z]+$', '')
                             ELSE name
                   END AS family_name
            FROM attendrix_impl.metric_sample
            WHERE value IS NOT NULL
        ), family AS (
            SELECT family_name AS name,
                   format(E'# HELP attendrix_%1$s %2$s\n# TYPE attendrix_%1$s %3$s\n',
                          family_name, help, type) AS heading,
                   string_agg(format(E'attendrix_%s{%s} %s\n', name, labels, value), ''
                              ORDER BY split_part(labels, ',le=', 1), name,
                                       substring(labels FROM ',le="(.*)"')::float8) AS samples
            FROM sample
            GROUP BY family_name, type, help
        )
        SELECT string_agg(heading || samples, '' ORDER BY name) FROM family
    );
END $$;
COMMENT ON FUNCTION attendrix.metrics IS
    'The workers, queues, providers, ticks, calendars and outcomes in Prometheus''s text format.';

-- Our four roles, and the grants that stock/api.sql comes to.

CREATE OR REPLACE VIEW attendrix_impl.grantable AS
WITH object (classid, objid, namespace, name, kind, identity) AS (
    SELECT tableoid, oid, pronamespace, proname, 'ROUTINE', oid::regprocedure::text
    FROM pg_catalog.pg_proc
    UNION ALL
    SELECT tableoid, oid, relnamespace, relname,
           CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, oid::regclass::text
    FROM pg_catalog.pg_class
    WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'S')
)
SELECT object.classid, object.objid, schema.nspname AS schema, object.name, object.kind,
       object.kind || ' ' || object.identity AS target
FROM object
JOIN pg_catalog.pg_namespace AS schema ON schema.oid = object.namespace
WHERE schema.nspname IN ('attendrix', 'attendrix_impl', 'attendrix_app');
COMMENT ON VIEW attendrix_impl.grantable IS
    'Each function, table, view and sequence of our schemas, and how GRANT names it.';

CREATE OR REPLACE VIEW attendrix_impl.wanted_grant AS
SELECT role, object.target,
       format('GRANT %s ON %s TO %s', array_to_string(api.privileges, ', '), object.target,
              CASE role WHEN 'public' THEN 'PUBLIC' ELSE 'attendrix_' || role END) AS statement
FROM attendrix_impl.grantable AS object
JOIN attendrix_impl.api
  ON api.name IN (object.schema || '.' || object.name, object.schema || '.*')
 AND object.kind = CASE api.privileges WHEN '{EXECUTE}' THEN 'ROUTINE' ELSE 'TABLE' END
CROSS JOIN unnest(api.roles) AS role;
COMMENT ON VIEW attendrix_impl.wanted_grant IS 'The grants that the list of the API asks for.';

CREATE OR REPLACE FUNCTION attendrix_impl.create_roles() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Before PostgreSQL 17 a background worker can only take a role that may log in. It has no
    -- password.
    worker_logs_in boolean := current_setting('server_version_num')::integer < 170000;
    role_name text;
    wanted record;
BEGIN
    FOREACH role_name IN ARRAY
        ARRAY['attendrix_worker', 'attendrix_app', 'attendrix_gateway', 'attendrix_monitor']
    LOOP
        CONTINUE WHEN to_regrole(role_name) IS NOT NULL;
        EXECUTE format(
            'CREATE ROLE %I %s', role_name,
            CASE WHEN role_name = 'attendrix_worker' AND worker_logs_in THEN 'LOGIN' END);
    END LOOP;

    EXECUTE format('GRANT CONNECT ON DATABASE %I TO attendrix_worker', current_database());
    GRANT USAGE ON SCHEMA attendrix_impl, attendrix_app TO attendrix_worker;
    PERFORM attendrix_impl.grant_queue(name, 'attendrix_worker') FROM attendrix_impl.queue;

    REVOKE ALL ON ALL FUNCTIONS IN SCHEMA attendrix_app FROM PUBLIC;
    FOR wanted IN SELECT statement FROM attendrix_impl.wanted_grant WHERE role <> 'public' LOOP
        EXECUTE wanted.statement;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.create_roles IS
    'Creates the four roles where they are absent, and grants each its rights.';


-- The rows that come with attendrix. Every update writes them afresh.

-- The public API: every function, table and view of schema attendrix, and who may do what with it.
--
-- The roles are attendrix_worker, attendrix_app, attendrix_gateway and attendrix_monitor, to which
-- setup() grants their rights, and PUBLIC, which gets its own from privileges.sql. With no role, a
-- thing is left to a superuser, who may grant it.

DELETE FROM attendrix_impl.api;

INSERT INTO attendrix_impl.api (name, privileges, roles) VALUES
-- Leases, locks and waits
('attendrix.acquire_gcal_user_sync_lease', '{EXECUTE}', '{worker, app}'),
('attendrix.release_gcal_user_sync_lease', '{EXECUTE}', '{worker, app}'),
('attendrix.acquire_run_lock', '{EXECUTE}', '{worker, app}'),
('attendrix.release_run_lock', '{EXECUTE}', '{worker, app}'),
('attendrix.backoff_vt', '{EXECUTE}', '{public}'),
('attendrix.gcal_user_sync_leases', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix.scheduler_locks', '{INSERT, UPDATE, DELETE}', '{worker}'),

-- A team's own tables
('attendrix.id', '{EXECUTE}', '{public}'),
('attendrix.watch', '{EXECUTE}', '{}'),
('attendrix.unwatch', '{EXECUTE}', '{}'),

-- The published timetable
('attendrix.hold_changes', '{EXECUTE}', '{app}'),
('attendrix.release_changes', '{EXECUTE}', '{app}'),
('attendrix.preview_changes', '{EXECUTE}', '{app}'),
('attendrix.pending_changes', '{SELECT}', '{app, monitor}'),

-- Calendars
('attendrix.gcal_event_id', '{EXECUTE}', '{public}'),
('attendrix.begin_google_connect', '{EXECUTE}', '{app, gateway}'),
('attendrix.complete_google_connect', '{EXECUTE}', '{app, gateway}'),
('attendrix.google_connect_status', '{EXECUTE}', '{app, gateway}'),
('attendrix.disconnect_google', '{EXECUTE}', '{worker, app, gateway}'),
('attendrix.import_google_connection', '{EXECUTE}', '{app}'),
('attendrix.request_calendar_sync', '{EXECUTE}', '{worker, app, gateway}'),
('attendrix.plan_calendar_sync', '{EXECUTE}', '{app}'),
('attendrix.set_calendar_kind', '{EXECUTE}', '{app}'),
('attendrix.create_calendar_feed', '{EXECUTE}', '{app, gateway}'),
('attendrix.revoke_calendar_feed', '{EXECUTE}', '{app, gateway}'),
('attendrix.calendar_feed', '{EXECUTE}', '{app, gateway}'),
('attendrix.resync_calendars', '{EXECUTE}', '{}'),
('attendrix.rotate_token_key', '{EXECUTE}', '{}'),
('attendrix.adopt_google_connections', '{EXECUTE}', '{}'),
('attendrix.export_calendar_event_ids', '{EXECUTE}', '{}'),
('attendrix.calendars', '{SELECT}', '{app, monitor}'),

-- Pushes
('attendrix.notify', '{EXECUTE}', '{worker, app}'),
('attendrix.evaluate_notifications', '{EXECUTE}', '{app}'),
('attendrix.explain_notifications', '{EXECUTE}', '{app}'),
('attendrix.preview_notification', '{EXECUTE}', '{app}'),
('attendrix.group_recipients', '{EXECUTE}', '{public}'),
('attendrix.quiet_hours_allows', '{EXECUTE}', '{public}'),
('attendrix.render_notification', '{EXECUTE}', '{public}'),
-- Quiet hours and rendering read these two with the caller's own rights.
('attendrix.active_notification_types', '{SELECT}', '{public}'),
('attendrix.active_notification_templates', '{SELECT}', '{public}'),
('attendrix.notification_types', '{SELECT, INSERT, UPDATE, DELETE}', '{app}'),
('attendrix.notification_templates', '{SELECT, INSERT, UPDATE, DELETE}', '{app}'),
('attendrix.meal_times', '{SELECT, INSERT, UPDATE, DELETE}', '{app}'),
('attendrix.notification_log', '{SELECT}', '{app}'),
('attendrix.notification_log', '{INSERT, UPDATE, DELETE}', '{worker}'),

-- Announcements
('attendrix.audience', '{EXECUTE}', '{app}'),
('attendrix.announce', '{EXECUTE}', '{worker, app}'),
('attendrix.edit_announcement', '{EXECUTE}', '{app}'),
('attendrix.cancel_announcement', '{EXECUTE}', '{app}'),
('attendrix.announcements', '{SELECT}', '{app}'),
('attendrix_impl.announcement', '{UPDATE}', '{worker}'),

-- Summaries and the picture of the day
('attendrix.summary_period', '{EXECUTE}', '{public}'),
('attendrix.attendance_summary', '{EXECUTE}', '{worker, app}'),
('attendrix.schedule_half_year_run', '{EXECUTE}', '{app}'),
('attendrix.schedule_quarterly_run', '{EXECUTE}', '{app}'),
('attendrix.schedule_semester_run', '{EXECUTE}', '{app}'),
('attendrix.set_organisation_time_zone', '{EXECUTE}', '{app}'),
('attendrix.enable_summaries', '{EXECUTE}', '{app}'),
('attendrix.disable_summaries', '{EXECUTE}', '{app}'),
('attendrix.execute_summary_job', '{EXECUTE}', '{app}'),
('attendrix.run_due_summaries', '{EXECUTE}', '{app}'),
('attendrix.register_summary_generator', '{EXECUTE}', '{app}'),
('attendrix.reset_summary_generator', '{EXECUTE}', '{app}'),
('attendrix.register_summary_service', '{EXECUTE}', '{}'),
('attendrix.fetch_apod', '{EXECUTE}', '{app}'),
-- The worker takes on the role that this table names, so it must never write here.
('attendrix.summary_generator', '{SELECT, INSERT, DELETE}', '{app}'),
('attendrix.summaries', '{SELECT}', '{app}'),
('attendrix.summary_courses', '{SELECT}', '{app}'),
('attendrix.summaries', '{DELETE}', '{worker}'),
('attendrix.summary_courses', '{DELETE}', '{worker}'),
('attendrix.summary_below_target', '{SELECT}', '{app}'),
('attendrix.summary_schedule', '{SELECT}', '{app, monitor}'),
('attendrix.summary_runs', '{SELECT}', '{app, monitor}'),
('attendrix.summary_runs', '{UPDATE}', '{worker}'),
('attendrix.summary_events', '{SELECT}', '{app, monitor}'),
('attendrix.summary_events', '{INSERT}', '{worker}'),

-- Reports and e-mail
('attendrix.report_link', '{EXECUTE}', '{app}'),
('attendrix.revoke_report_links', '{EXECUTE}', '{app}'),
('attendrix.report', '{EXECUTE}', '{app, gateway}'),
('attendrix.set_report_email', '{EXECUTE}', '{app}'),
('attendrix.subscribe_to_reports', '{EXECUTE}', '{gateway}'),
('attendrix.unsubscribe_from_reports', '{EXECUTE}', '{gateway}'),
('attendrix.email_log', '{SELECT}', '{app}'),
('attendrix.email_log', '{UPDATE, DELETE}', '{worker}'),
('attendrix_impl.email_choice', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.report', '{UPDATE, DELETE}', '{worker}'),

-- Operating
('attendrix.setup', '{EXECUTE}', '{}'),
('attendrix.detach', '{EXECUTE}', '{}'),
('attendrix.teardown', '{EXECUTE}', '{}'),
('attendrix.follow', '{EXECUTE}', '{}'),
('attendrix.unfollow', '{EXECUTE}', '{}'),
('attendrix.set_cutover', '{EXECUTE}', '{}'),
('attendrix.pause', '{EXECUTE}', '{}'),
('attendrix.resume', '{EXECUTE}', '{}'),
('attendrix.retry_dead_letters', '{EXECUTE}', '{}'),
('attendrix.discard_dead_letters', '{EXECUTE}', '{}'),
('attendrix.erase_missing_students', '{EXECUTE}', '{}'),
('attendrix.sweep', '{EXECUTE}', '{app}'),
('attendrix.prune', '{EXECUTE}', '{app}'),
('attendrix.doctor', '{EXECUTE}', '{monitor}'),
('attendrix.metrics', '{EXECUTE}', '{gateway, monitor}'),
('attendrix.source', '{SELECT}', '{monitor}'),
('attendrix.workers', '{SELECT}', '{monitor}'),
('attendrix.providers', '{SELECT}', '{monitor}'),
('attendrix.queues', '{SELECT}', '{monitor}'),
('attendrix.locks', '{SELECT}', '{monitor}'),
('attendrix.dead_letters', '{SELECT}', '{monitor}'),
('attendrix.ticks', '{SELECT}', '{monitor}'),
('attendrix.problems', '{SELECT}', '{app, monitor}'),

-- Not public, but a view's functions are called with its reader's rights.
('attendrix_impl.find_pending_changes', '{EXECUTE}', '{app, monitor}'),
('attendrix_impl.find_problems', '{EXECUTE}', '{app, monitor}'),
('attendrix_impl.upcoming_summaries', '{EXECUTE}', '{app, monitor}'),
('attendrix_impl.queue_figures', '{EXECUTE}', '{monitor}'),
('attendrix_impl.worker_status', '{EXECUTE}', '{monitor}'),

-- The worker reads everything, and calls whatever is internal.
('attendrix.*', '{SELECT}', '{worker}'),
('attendrix_impl.*', '{SELECT}', '{worker}'),
('attendrix_impl.*', '{EXECUTE}', '{worker}'),
('attendrix_app.*', '{SELECT}', '{worker}'),
('attendrix_app.*', '{EXECUTE}', '{worker}'),
-- It must never write what setup() runs as a superuser: the adapter, the ticks and this list.
('attendrix_impl.belief', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.calendar_event', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.connection', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.consent', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.dead_letter', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.enrolment', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.farewell', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.missing_student', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.news_cursor', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.notice', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.offering', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.published', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.publishing', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.push_call', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.revision', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.source_write', '{INSERT, DELETE}', '{worker}'),
('attendrix_impl.told', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.touch', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.waiting', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.tally', '{INSERT}', '{worker}'),
('attendrix_impl.attendance_fall', '{DELETE}', '{worker}'),
('attendrix_impl.calendar_switch', '{DELETE}', '{worker}'),
('attendrix_impl.feed', '{DELETE}', '{worker}');

-- The functions that a scheduler must call. An update keeps when each last ran.

WITH wanted (job_name, schedule, command, period) AS (
    VALUES
    ('attendrix_sweep', '* * * * *', 'SELECT attendrix.sweep()', interval '1 minute'),
    ('attendrix_evaluate_notifications', '* * * * *', 'SELECT attendrix.evaluate_notifications()',
     '1 minute'),
    ('attendrix_run_due_summaries', '* * * * *', 'SELECT attendrix.run_due_summaries()',
     '1 minute'),
    -- NASA publishes at 00:05 in New York: 04:05 UTC in summer, 05:05 in winter.
    ('attendrix_fetch_apod', '15 5 * * *', 'SELECT attendrix.fetch_apod()', '1 day'),
    ('attendrix_prune', '*/5 * * * *', 'SELECT * FROM attendrix.prune()', '5 minutes')
), withdrawn AS (
    DELETE FROM attendrix_impl.tick WHERE job_name NOT IN (SELECT job_name FROM wanted)
)
INSERT INTO attendrix_impl.tick (job_name, schedule, command, period)
SELECT job_name, schedule, command, period FROM wanted
ON CONFLICT (job_name) DO UPDATE
SET schedule = excluded.schedule, command = excluded.command, period = excluded.period;

-- The app's tables that the stock adapter reads, and the triggers on them.

DELETE FROM attendrix_impl.app_trigger;
DELETE FROM attendrix_impl.app_table;

INSERT INTO attendrix_impl.app_table (name, required, feature, columns) VALUES
('users', true, 'everything',
    'id uuid, full_name text, role text, batch_id text, lab_group text, enrolled_courses jsonb, '
    'email text, department_id text'),
('classes', true, 'everything',
    'class_id uuid, course_id text, lab_group text, scheduled_start timestamptz, '
    'scheduled_end timestamptz, venue text, is_cancelled boolean, is_extra_class boolean, '
    'cancellation_reason text, semester_id uuid, batch_id text'),
('user_preferences', false, 'students'' own preferences',
    'user_id uuid, action_tone text, timezone text, language text, time_format text, '
    'attendance_threshold integer, user_mess text, notifications_enabled boolean, '
    'quiet_hours_enabled boolean, quiet_hours_start time, quiet_hours_end time, '
    'daily_brief_time time, notif_reminder_minutes integer, notif_mess_reminder_minutes integer'),
('courses', false, 'course names',
    'course_code text, course_name text'),
('batch_courses', false, 'course names',
    'course_id text, course_code text'),
('elective_courses', false, 'the names of electives',
    'course_id text, course_code text'),
('batches', false, 'summaries and academic events',
    'batch_id text, department_name text, semester_id uuid, department_id text'),
('semesters', false, 'counting attendance by semester',
    'semester_id uuid, is_active boolean, start_date date, end_date date'),
('absences', false, 'attendance figures',
    'user_id uuid, class_id uuid'),
('tasks', false, 'tasks and exams',
    'task_id uuid, batch_id text, course_code text, task_type text, title text, description text, '
    'due_date timestamptz, exam_start timestamptz, exam_end timestamptz, venue text, '
    'is_visible boolean'),
('student_task_records', false, 'sparing finished tasks their reminder',
    'user_id uuid, task_id uuid, status text'),
('academic_calendar_events', false, 'academic events',
    'event_id uuid, semester_id uuid, event_name text, description text, start_date date, '
    'end_date date'),
('messes', false, 'mess reminders',
    'mess_id text, name text'),
('mess_menu', false, 'menus in mess reminders',
    'mess_id text, weekday integer, meal text, menu text'),
('user_google_integrations', false, 'showing the phone its Google status',
    'user_id uuid, google_email text, calendar_id text, calendar_color_id text, '
    'is_sync_enabled boolean, vault_secret_id uuid, sync_status text, last_synced_at timestamptz, '
    'last_error text, updated_at timestamptz'),
('user_calendar_events', false, 'adopting existing events',
    'user_id uuid, class_id uuid, google_event_id text'),
('apod', false, 'the picture of the day',
    'apod_date date, title text, description text, image_url text, hd_image_url text, '
    'media_type text, fetched_at timestamptz');

WITH listed (table_name, source, key_column, watched, events) AS (
    VALUES
    ('classes', 'class', 'class_id', NULL, NULL),
    ('tasks', 'task', 'task_id', NULL, NULL),
    ('academic_calendar_events', 'academic_event', 'event_id', NULL, NULL),
    ('batches', 'academic_event', NULL, '{batch_id,semester_id}', NULL),
    ('courses', 'course', NULL, '{course_code,course_name}', NULL),
    ('batch_courses', 'course', NULL, '{course_id,course_code}', NULL),
    ('elective_courses', 'course', NULL, '{course_id,course_code}', NULL),
    ('users', 'student', 'id', '{enrolled_courses,lab_group,batch_id}', '{INSERT,UPDATE}'),
    ('users', 'presence', 'id', NULL, '{DELETE,TRUNCATE}'),
    ('user_google_integrations', 'wishes', 'user_id', '{is_sync_enabled,calendar_color_id}',
     '{UPDATE}'),
    ('user_google_integrations', 'integration', 'user_id', NULL, '{DELETE}')
)
INSERT INTO attendrix_impl.app_trigger (table_name, source, queue, key_column, watched, events)
SELECT table_name, source,
       CASE WHEN source IN ('presence', 'wishes', 'integration') THEN 'gcal_sync_queue'
            ELSE 'notification_queue'
       END,
       key_column,
       coalesce(watched, '{}')::text[],
       coalesce(events, '{INSERT,UPDATE,DELETE,TRUNCATE}')::text[]
FROM listed;

-- The stock views of attendrix_app. Every column is cast, so that the app may use types of its own.
-- Free text is cut, which reads only its beginning. These views outlast our functions, so they name
-- none.

DELETE FROM attendrix_impl.adapter_part WHERE signature IS NULL;

INSERT INTO attendrix_impl.adapter_part (name, about, definition) VALUES
('students', 'Each user with their preferences, or the app''s defaults.', $view$
    SELECT student.id::uuid AS user_id,
           left(student.full_name::text, 200) AS full_name,
           coalesce(lower(left(student.role::text, 200)), 'student') AS role,
           student.batch_id::text,
           left(student.lab_group::text, 200) AS lab_group,
           CASE
               WHEN pg_column_size(student.enrolled_courses) > 65536 THEN '{"oversized": true}'
               WHEN pg_typeof(student.enrolled_courses) IN ('text'::regtype, 'json', 'varchar')
               THEN left(student.enrolled_courses::text, 1048577)
               -- The ten bytes of 1e131071 print as 131,072 digits.
               WHEN jsonb_path_exists(student.enrolled_courses::jsonb, 'strict $.**{33}')
                 OR EXISTS (
                   SELECT FROM jsonb_path_query(student.enrolled_courses::jsonb,
                       'strict $.**{0 to 32} ? (@.type() == "number")') AS number
                   WHERE abs(number::numeric) > 1e40 OR scale(number::numeric) > 40
               ) THEN '{"oversized": true}'
               ELSE student.enrolled_courses::text
           END AS enrolled_courses,
           left(chosen.action_tone::text, 200) AS tone,
           left(chosen.language::text, 200) AS language,
           left(chosen.timezone::text, 200) AS time_zone,
           left(chosen.time_format::text, 200) AS time_format,
           chosen.notifications_enabled::boolean IS NOT FALSE AS notifications_enabled,
           CASE
               WHEN chosen.user_id IS NULL THEN '22:00'
               WHEN chosen.quiet_hours_enabled::boolean IS NOT FALSE
               THEN chosen.quiet_hours_start::time
           END AS quiet_start,
           CASE
               WHEN chosen.user_id IS NULL THEN '07:00'
               WHEN chosen.quiet_hours_enabled::boolean IS NOT FALSE
               THEN chosen.quiet_hours_end::time
           END AS quiet_end,
           coalesce(chosen.daily_brief_time::time, '07:00') AS brief_time,
           coalesce(chosen.notif_reminder_minutes::integer, 10) AS reminder_minutes,
           coalesce(chosen.notif_mess_reminder_minutes::integer, 30) AS mess_minutes,
           left(chosen.user_mess::text, 200) AS mess,
           chosen.attendance_threshold::integer AS attendance_target
    FROM {users} AS student
    LEFT JOIN {user_preferences} AS chosen ON chosen.user_id::uuid = student.id::uuid$view$),

('enrolments', 'A row for each student, course and group, beside any in enrolled_courses. Empty '
 'until replaced.', $view$
    SELECT NULL::uuid AS user_id, NULL::text AS course_id, NULL::text AS lab_group,
           NULL::integer AS attendance_target
    WHERE false$view$),

('teachers', 'A row for each person, course and group that they teach. Empty until replaced.',
$view$
    SELECT NULL::uuid AS user_id, NULL::text AS course_id, NULL::text AS lab_group
    WHERE false$view$),

('push_ids', 'The external id by which OneSignal knows a student, if it is not their uuid. Empty '
 'until replaced.', $view$
    SELECT NULL::uuid AS user_id, NULL::text AS external_id
    WHERE false$view$),

('switches', 'Each student''s preferences as JSON. A type is off where its preference is false.',
$view$
    SELECT chosen.user_id::uuid,
           CASE WHEN pg_column_size(chosen.*) <= 2000 THEN to_jsonb(chosen.*)
                ELSE to_jsonb(jsonb_populate_record(chosen.*, '{"action_tone": null, '
                    '"language": null, "timezone": null, "time_format": null, "user_mess": null}'))
           END AS switches
    FROM {user_preferences} AS chosen$view$),

('classes', 'The timetable.', $view$
    SELECT class.class_id::uuid,
           class.course_id::text,
           class.lab_group::text,
           class.scheduled_start::timestamptz AS starts_at,
           class.scheduled_end::timestamptz AS ends_at,
           class.venue::text,
           class.is_cancelled::boolean IS TRUE AS is_cancelled,
           class.is_extra_class::boolean IS TRUE AS is_extra_class,
           class.cancellation_reason::text
    FROM {classes} AS class$view$),

('earlier_classes', 'The classes of semesters that are over, which attendance pushes do not count.',
$view$
    SELECT class.class_id::uuid, class.course_id::text
    FROM {classes} AS class
    WHERE class.semester_id::uuid = ANY (ARRAY(
        SELECT semester.semester_id::uuid
        FROM {semesters} AS semester
        WHERE NOT semester.is_active::boolean
           -- The week's grace is for its last weekly summary.
           OR semester.end_date::date < current_date - 7
           OR (semester.semester_id::uuid
                   <> ALL (ARRAY(SELECT batch.semester_id::uuid FROM {batches} AS batch
                                 WHERE batch.semester_id IS NOT NULL))
               AND semester.start_date::date < (
                   SELECT max(begun.start_date::date)
                   FROM {semesters} AS begun
                   JOIN {batches} AS batch ON batch.semester_id::uuid = begun.semester_id::uuid
                   WHERE begun.start_date::date <= current_date + 1))
    ))$view$),

('courses', 'The name of each course code.', $view$
    SELECT course.course_code::text, left(course.course_name::text, 1000) AS course_name
    FROM {courses} AS course$view$),

('offerings', 'The course code of each course id.', $view$
    SELECT core.course_id::text, core.course_code::text
    FROM {batch_courses} AS core
    UNION ALL
    SELECT elective.course_id::text, elective.course_code::text
    FROM {elective_courses} AS elective$view$),

('organisations', 'Who gets summaries: one organisation for each batch.', $view$
    SELECT batch.batch_id::text AS organisation_id, left(batch.department_name::text, 1000) AS name
    FROM {batches} AS batch$view$),

('absences', 'The classes that each student missed.', $view$
    SELECT absence.user_id::uuid, absence.class_id::uuid
    FROM {absences} AS absence$view$),

('tasks', 'Tasks, and exams, which are those with a start.', $view$
    SELECT task.task_id::uuid,
           task.batch_id::text,
           task.course_code::text,
           task.task_type::text,
           task.title::text,
           task.description::text,
           task.due_date::timestamptz AS due_at,
           task.exam_start::timestamptz AS exam_starts_at,
           task.exam_end::timestamptz AS exam_ends_at,
           task.venue::text,
           task.is_visible::boolean IS NOT FALSE AS is_visible
    FROM {tasks} AS task$view$),

('finished_tasks', 'Tasks that a student needs no reminder of.', $view$
    SELECT progress.user_id::uuid, progress.task_id::uuid
    FROM {student_task_records} AS progress
    WHERE lower(btrim(progress.status::text))
          IN ('completed', 'complete', 'done', 'submitted')$view$),

('academic_events', 'All-day events, once for each batch of their semester.', $view$
    SELECT event.event_id::uuid,
           batch.batch_id::text,
           event.event_name::text AS title,
           event.description::text,
           event.start_date::date AS first_day,
           event.end_date::date AS last_day
    FROM {academic_calendar_events} AS event
    JOIN {batches} AS batch ON batch.semester_id::uuid = event.semester_id::uuid$view$),

('messes', 'The messes.', $view$
    SELECT mess.mess_id::text, left(mess.name::text, 200) AS name
    FROM {messes} AS mess$view$),

('menus', 'Each mess''s menu; weekday 1 is Monday.', $view$
    SELECT served.mess_id::text, served.weekday::integer,
           left(served.meal::text, 200) AS meal, left(served.menu::text, 1000) AS menu
    FROM {mess_menu} AS served$view$),

('google_integrations', 'What the app holds about each student''s Google connection.', $view$
    SELECT integration.user_id::uuid,
           left(integration.google_email::text, 2049) AS google_email,
           left(integration.calendar_id::text, 2049) AS calendar_id,
           left(integration.calendar_color_id::text, 200) AS colour,
           integration.is_sync_enabled::boolean,
           integration.sync_status::text,
           integration.vault_secret_id::text
    FROM {user_google_integrations} AS integration$view$),

('legacy_events', 'The ids of events written before attendrix.', $view$
    SELECT event.user_id::uuid, event.class_id::uuid, event.google_event_id::text AS event_id
    FROM {user_calendar_events} AS event$view$),

('pictures', 'The days that have a picture of the day.', $view$
    SELECT picture.apod_date::date
    FROM {apod} AS picture$view$);

-- The stock views of attendrix_app that only reports read. Each is empty where it does not fit.

INSERT INTO attendrix_impl.adapter_part (name, about, definition) VALUES
('email_addresses', 'Where each user''s reports are mailed.', $view$
    SELECT person.id::uuid AS user_id, left(person.email::text, 400) AS address
    FROM {users} AS person$view$),

('department_admins', 'Each admin, once for each organisation of their department.', $view$
    SELECT person.id::uuid AS user_id, batch.batch_id::text AS organisation_id
    FROM {users} AS person
    LEFT JOIN {batches} AS own ON own.batch_id::text = person.batch_id::text
    JOIN {batches} AS batch
      ON batch.department_id::text = coalesce(person.department_id::text, own.department_id::text)
    WHERE lower(left(person.role::text, 200)) = 'admin'$view$),

('semesters', 'Each organisation''s semesters: its present one, and any in which it had a class.',
$view$
    SELECT taught.organisation_id,
           semester.start_date::date AS first_day,
           semester.end_date::date AS last_day
    FROM (
        SELECT batch.batch_id::text, batch.semester_id::uuid FROM {batches} AS batch
        UNION
        SELECT DISTINCT class.batch_id::text, class.semester_id::uuid FROM {classes} AS class
    ) AS taught (organisation_id, semester_id)
    JOIN {semesters} AS semester ON semester.semester_id::uuid = taught.semester_id$view$);

-- The stock functions of attendrix_app: all that attendrix writes to the app's tables.

DELETE FROM attendrix_impl.adapter_part WHERE signature IS NOT NULL;

INSERT INTO attendrix_impl.adapter_part (name, signature, about, definition) VALUES
('show_google_status',
 '(student uuid, email text, calendar text, status text, error text, '
 'synced_at timestamp with time zone, connecting boolean)',
 'Writes the row that the phone reads, if it differs. Only connecting creates it or switches sync '
 'on.', $body$
    DECLARE
        -- Assigning to a row of the table converts to its own types, enums too.
        typed {user_google_integrations};
        stored {user_google_integrations};
    BEGIN
        typed.user_id := student;
        typed.sync_status := status;
        SELECT * INTO stored FROM {user_google_integrations} AS integration
        WHERE integration.user_id = typed.user_id;
        IF FOUND THEN
            -- Any write may fail a REPEATABLE READ transaction of the app's, so the time of a sync
            -- is worth one only when it is half a day out.
            IF (stored.google_email::text, stored.calendar_id::text, stored.sync_status::text,
                stored.last_error::text, stored.is_sync_enabled::boolean,
                stored.last_synced_at IS NULL)
               IS NOT DISTINCT FROM
               (coalesce(email, stored.google_email::text), calendar, status, error,
                connecting OR (status <> 'disconnected' AND stored.is_sync_enabled IS NOT FALSE),
                synced_at IS NULL)
               AND (stored.last_synced_at::timestamptz < synced_at - interval '12 hours')
                   IS NOT TRUE
            THEN
                RETURN;
            END IF;
            PERFORM FROM {user_google_integrations} AS integration
            WHERE integration.user_id = typed.user_id FOR NO KEY UPDATE NOWAIT;
            UPDATE {user_google_integrations} AS integration
            SET google_email = coalesce(email, integration.google_email),
                calendar_id = calendar,
                sync_status = typed.sync_status,
                last_error = error,
                last_synced_at = synced_at,
                updated_at = now(),
                is_sync_enabled = connecting
                    OR (status <> 'disconnected' AND integration.is_sync_enabled IS NOT FALSE)
            WHERE integration.user_id = typed.user_id;
        ELSIF connecting THEN
            -- The token is not in Vault, but the column may not be NULL.
            INSERT INTO {user_google_integrations}
                (user_id, google_email, calendar_id, is_sync_enabled, vault_secret_id, sync_status)
            VALUES (typed.user_id, email, calendar, true, gen_random_uuid(), typed.sync_status);
        END IF;
    END$body$),

('store_event_ids',
 '(student uuid, class_ids uuid[], event_ids text[])',
 'Replaces a student''s event ids in the app''s table, for the way back.', $body$
    BEGIN
        DELETE FROM {user_calendar_events} AS event
        WHERE event.user_id::uuid = student AND event.class_id::uuid = ANY (class_ids)
          AND (event.class_id::uuid, event.google_event_id::text) NOT IN (
              SELECT * FROM unnest(class_ids, event_ids) AS ours (class_id, event_id)
              WHERE ours.event_id IS NOT NULL);
        INSERT INTO {user_calendar_events} (user_id, class_id, google_event_id)
        SELECT student, event.class_id, event.event_id
        FROM unnest(class_ids, event_ids) AS event (class_id, event_id)
        WHERE event.event_id IS NOT NULL AND NOT EXISTS (
            SELECT FROM {user_calendar_events} AS kept
            WHERE kept.user_id::uuid = student AND kept.class_id::uuid = event.class_id);
    END$body$),

('store_picture',
 '(picture jsonb)',
 'Inserts or corrects one day''s picture. It writes only columns that exist, and never blanks one.',
 $body$
    DECLARE
        -- Filling a row of the table converts to its own types, enums too.
        stored {apod};
        fresh {apod};
        known boolean;
        columns text;
    BEGIN
        SELECT * INTO stored
        FROM {apod} AS earlier
        WHERE earlier.apod_date::date = (picture ->> 'apod_date')::date;
        known := FOUND;
        picture := jsonb_strip_nulls(picture);
        IF known AND picture ->> 'description' = '' THEN
            picture := picture - 'description';
        END IF;
        IF known AND picture ->> 'media_type' = 'other' THEN
            picture := picture - 'media_type';
        END IF;
        IF known AND to_jsonb(jsonb_populate_record(stored, picture)) = to_jsonb(stored) THEN
            RETURN;
        END IF;

        picture := picture || jsonb_build_object('fetched_at', now());
        fresh := jsonb_populate_record(stored, picture);
        SELECT string_agg(name, ', ') INTO columns
        FROM unnest(ARRAY[
            'apod_date', 'title', 'description', 'media_type', 'image_url', 'hd_image_url',
            'share_url', 'copyright', 'fetched_at'
        ]) AS name
        WHERE picture ? name AND to_jsonb(fresh) ? name;
        IF known THEN
            EXECUTE format(
                'UPDATE %1$s SET (%2$s) = (SELECT %2$s FROM (SELECT ($1).*) AS fresh) '
                'WHERE apod_date = ($1).apod_date', pg_typeof(fresh), columns)
            USING fresh;
        ELSE
            EXECUTE format(
                'INSERT INTO %1$s (%2$s) SELECT %2$s FROM (SELECT ($1).*) AS fresh',
                pg_typeof(fresh), columns)
            USING fresh;
        END IF;
    END$body$);

-- The notification types that come with attendrix. Their wording is in wording/.

DELETE FROM attendrix_impl.stock_template;
DELETE FROM attendrix_impl.stock_type;

INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path)
VALUES
    ('class_reminder',    true,  'bypass', '1 hour',   'notif_class_reminder',    'classes'),
    ('class_cancelled',   true,  'bypass', '7 days',   'notif_class_cancelled',   'classes'),
    ('class_rescheduled', true,  'bypass', '7 days',   'notif_class_rescheduled', 'classes'),
    ('extra_class_added', true,  'bypass', '7 days',   NULL,                      'classes'),
    ('timetable_changed', true,  'bypass', '7 days',   NULL,                      'calendar'),
    ('mess_reminder',     false, 'bypass', '3 hours',  'notif_mess_reminder',     'dashboard'),
    ('task_published',    false, 'hold',   '2 days',   'notif_task_published',    'tasks'),
    ('task_changed',      true,  'hold',   '7 days',   'notif_task_due_soon',     'tasks'),
    ('task_due_soon',     false, 'hold',   '1 day',    'notif_task_due_soon',     'tasks'),
    ('exam_reminder',     true,  'hold',   '2 days',   'notif_exam_reminder',     'tasks'),
    ('staff_announcement', false, 'hold',  '2 days',   NULL,                      'dashboard'),
    ('urgent_announcement', true, 'bypass', '1 day',   NULL,                      'dashboard'),
    ('daily_brief',       false, 'hold',   '3 hours',  'notif_daily_brief',       'dashboard'),
    ('attendance_alert',  false, 'hold',   '2 days',   'notif_attendance_alert',  'attendance'),
    ('weekly_summary',    false, 'hold',   '18 hours', 'notif_weekly_summary',    'attendance'),
    ('summary_ready',     false, 'hold',   '7 days',   NULL,                      'attendance');

-- The English wording of each stock type: for each tone and variant, a title and then a body.
--
-- Strings on consecutive lines are one string, with nothing put between them, so a space belongs
-- inside the quotes. In one that begins E'...', \n is a line break.

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('class_reminder', 'direct', 1,
     '{{ course_name | default(''Your class'') }} '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }} starts '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %}, at {{ start_time }}{% if venue %},{% endif %}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}.'),

    ('class_reminder', 'direct', 2,
     'Next class: {{ course_name | default(''your class'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }} begins '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}.'
     '{% if start_time %} Start time: {{ start_time }}.{% endif %}'),

    ('class_reminder', 'playful', 1,
     '⏰ {{ course_name | default(''Your class'') }} '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}',
     -- body
     'Time to roll'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ course_name | default(''Your class'') }} kicks off '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %} 🎒'),

    ('class_reminder', 'playful', 2,
     '🎒 Bag, pen, {{ course_name | default(''your class'') }}!',
     -- body
     'Psst'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ', {{ course_name | default(''your class'') }} starts '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '. Your favourite seat misses you 💺'),

    ('class_reminder', 'roast', 1,
     '{{ course_name | default(''Your class'') }} '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '. Yes, today',
     -- body
     'Bold of you to still be here'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your class'') }} starts '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     ', and attendance does not mark itself.'),

    ('class_reminder', 'roast', 2,
     'Your attendance called',
     -- body
     'It sounded worried'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your class'') }} is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '. Surprise everyone and turn up.'),

    ('class_reminder', 'motivational', 1,
     'Show up for {{ course_name | default(''your class'') }}',
     -- body
     'You''ve got this'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your class'') }} starts '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '. Every class you attend counts.'),

    ('class_reminder', 'motivational', 2,
     'One class closer',
     -- body
     '{{ course_name | default(''Your class'') }} begins '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '. Walk in ready'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': small steps build big semesters.');

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('class_cancelled', 'direct', 1,
     '{{ course_name | default(''Your class'') }} is cancelled',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }}'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled.'
     '{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'direct', 2,
     'Cancelled: {{ course_name | default(''your class'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }}'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' has been cancelled. You do not need to attend.'
     '{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'playful', 1,
     '🎉 {{ course_name | default(''Your class'') }} is cancelled',
     -- body
     'Surprise free time'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ course_name | default(''Your class'') }}'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled 🛋️'
     '{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'playful', 2,
     '☕ Cancelled: {{ course_name | default(''your class'') }}',
     -- body
     'Good news'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ course_name | default(''your class'') }}'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled. Chai break? ☕'
     '{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'roast', 1,
     '{{ course_name | default(''Your class'') }} is cancelled',
     -- body
     '{{ course_name | default(''Your class'') }}'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. For once, not showing up is the right answer.'
     '{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'roast', 2,
     'Cancelled before you could skip it',
     -- body
     'They beat you to it'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ course_name | default(''your class'') }}'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled. Your percentage thanks them.'
     '{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'motivational', 1,
     '{{ course_name | default(''Your class'') }} is cancelled',
     -- body
     '{{ course_name | default(''Your class'') }}'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. That time is yours now: make it count.'
     '{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'motivational', 2,
     'Time gained: {{ course_name | default(''your class'') }} is cancelled',
     -- body
     'You just got time back'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your class'') }}'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled, so get a step ahead.'
     '{% if reason %} Reason: {{ reason }}{% endif %}');

-- <change> stands for what the class is now and what it was, which every tone says alike.

WITH phrase AS (
    SELECT
    '{% if restored %}is back on and goes ahead after all'
    '{% elif start_time or venue %}is now'
    '{% else %}has changed{% endif %}'
    '{% if start_date %} on {{ start_date }}{% endif %}'
    '{% if start_time %} at {{ start_time }}{% endif %}'
    '{% if length_changed %} until {{ end_time }}{% endif %}'
    '{% if venue %} in {{ venue }}{% elif venue_changed %} with no room yet{% endif %}'
    '{% if time_changed or length_changed or (venue_changed and old_venue) %} (it was'
    '{% if time_changed %} on {{ old_start_date }} at {{ old_start_time }}{% endif %}'
    '{% if length_changed %} until {{ old_end_time }}{% endif %}'
    '{% if venue_changed and old_venue %} in {{ old_venue }}{% endif %}'
    '){% endif %}' AS change
), wording (notification_type, tone, variant, title, body) AS (
    VALUES
    ('class_rescheduled', 'direct', 1,
     '{{ course_name | default(''Your class'') }} '
     '{% if restored %}is back on{% else %}has changed{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }} '
     '<change>.'),

    ('class_rescheduled', 'direct', 2,
     'Timetable change: {{ course_name | default(''your class'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }} '
     '<change>'
     '. Please update your plans.'),

    ('class_rescheduled', 'playful', 1,
     '🔀 Plot twist for {{ course_name | default(''your class'') }}',
     -- body
     'Heads up'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ course_name | default(''Your class'') }} '
     '<change> 📍'),

    ('class_rescheduled', 'playful', 2,
     '🗓️ News about {{ course_name | default(''your class'') }}',
     -- body
     'Change of plan'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ course_name | default(''your class'') }} '
     '<change>'
     '. See you there! 👋'),

    ('class_rescheduled', 'roast', 1,
     '{{ course_name | default(''Your class'') }}: a fresh chance to be late',
     -- body
     '{{ course_name | default(''Your class'') }} '
     '<change>'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. "I didn''t know" has just stopped being an excuse.'),

    ('class_rescheduled', 'roast', 2,
     'Update your excuses',
     -- body
     'Take note'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ course_name | default(''your class'') }} '
     '<change>'
     '. Try being in the right place this time.'),

    ('class_rescheduled', 'motivational', 1,
     'New plan for {{ course_name | default(''your class'') }}',
     -- body
     '{{ course_name | default(''Your class'') }} '
     '<change>'
     '. Plans change'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ', and your goals don''t.'),

    ('class_rescheduled', 'motivational', 2,
     'Stay sharp: {{ course_name | default(''your class'') }}',
     -- body
     'You adapt well'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your class'') }} '
     '<change>'
     '. Keep your streak going.')
)
INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body)
SELECT notification_type, tone, variant, title,
       replace(body, '<change>', phrase.change)
FROM wording, phrase;

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('extra_class_added', 'direct', 1,
     'Extra class{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     'There is an extra '
     '{% if course_name %}{{ course_name }} {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}.'),

    ('extra_class_added', 'direct', 2,
     'Class added{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     'Your timetable now has an extra '
     '{% if course_name %}{{ course_name }} {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}.'),

    ('extra_class_added', 'playful', 1,
     '✨ Bonus round{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'Guess what'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '? There''s an extra '
     '{% if course_name %}{{ course_name }} {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %} 📚'),

    ('extra_class_added', 'playful', 2,
     '🎁 Encore{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'Back by popular demand'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': an extra '
     '{% if course_name %}{{ course_name }} {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %} 🎤'),

    ('extra_class_added', 'roast', 1,
     'Extra class{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'There''s an extra '
     '{% if course_name %}{{ course_name }} {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. One more for your collection of near misses.'),

    ('extra_class_added', 'roast', 2,
     'A chance to fix that percentage',
     -- body
     'Someone saw your attendance'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ', and scheduled an extra '
     '{% if course_name %}{{ course_name }} {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}.'),

    ('extra_class_added', 'motivational', 1,
     'An extra chance{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'There''s an extra '
     '{% if course_name %}{{ course_name }} {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. It''s one more chance to get ahead.'),

    ('extra_class_added', 'motivational', 2,
     'Go the extra class{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'Take the opportunity'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': an extra '
     '{% if course_name %}{{ course_name }} {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '. Effort adds up.');

-- <digest> stands for the counts and the soonest changes, which every tone says alike.

WITH phrase AS (
    SELECT
    '{{ count | default(''Some'') }} of your classes{% if tasks %} and tasks{% endif %} changed'
    '{% if cancelled %} · {{ cancelled }} cancelled{% endif %}'
    '{% if moved %} · {{ moved }} moved{% endif %}'
    '{% if restored %} · {{ restored }} back on{% endif %}'
    '{% if added %} · {{ added }} extra{% endif %}'
    '{% if tasks %} · {{ tasks }} in your tasks{% endif %}.'
    '{% for one in changes %}{% if loop.first %} The first is {% else %}; then {% endif %}'
    '{{ one.task_title | default(one.course_name) }}'
    '{% if one.start_date %} on {{ one.start_date }} at {{ one.start_time }}'
    '{% elif one.due_date %}, due on {{ one.due_date }} at {{ one.due_time }}{% endif %}'
    '{% if one.cancelled %} (cancelled){% elif one.withdrawn %} (withdrawn)'
    '{% elif one.restored %} (back on){% elif one.added %} (new)'
    '{% elif one.time_changed and one.old_due_date %} (was {{ one.old_due_date }}'
    ' at {{ one.old_due_time }})'
    '{% elif one.time_changed and one.old_start_date %} (was {{ one.old_start_date }}'
    ' at {{ one.old_start_time }})'
    '{% elif one.length_changed %} (now until {{ one.end_time }})'
    '{% elif one.venue %} (now in {{ one.venue }}){% endif %}'
    '{% if loop.last %}{% if more %}; and {{ more }} more{% endif %}.{% endif %}'
    '{% else %}{% if course_name %} The first is {{ course_name }}'
    '{% if start_date %} on {{ start_date }}{% endif %}'
    '{% if start_time %} at {{ start_time }}{% endif %}.{% endif %}{% endfor %}' AS digest
), wording (notification_type, tone, variant, title, body) AS (
    VALUES
    ('timetable_changed', 'direct', 1,
     'Your timetable has changed',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '<digest>'),

    ('timetable_changed', 'direct', 2,
     'Timetable update',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '<digest>'
     ' See the app for details.'),

    ('timetable_changed', 'playful', 1,
     '🔀 Timetable shuffle!',
     -- body
     'Big shake-up'
     '{% if first_name %}, {{ first_name }}{% endif %}! '
     '<digest>'
     ' Take a peek 👀'),

    ('timetable_changed', 'playful', 2,
     '🗓️ Your timetable got a remix',
     -- body
     'Fresh news'
     '{% if first_name %}, {{ first_name }}{% endif %}! '
     '<digest> 🎶'),

    ('timetable_changed', 'roast', 1,
     'The timetable you never learned has changed',
     -- body
     'No great loss'
     '{% if first_name %}, {{ first_name }}{% endif %}. '
     '<digest>'),

    ('timetable_changed', 'roast', 2,
     'New timetable, same attendance?',
     -- body
     'Do read this one'
     '{% if first_name %}, {{ first_name }}{% endif %}. '
     '<digest>'),

    ('timetable_changed', 'motivational', 1,
     'A fresh timetable',
     -- body
     'A good moment to plan ahead'
     '{% if first_name %}, {{ first_name }}{% endif %}. '
     '<digest>'),

    ('timetable_changed', 'motivational', 2,
     'New plan, same goals',
     -- body
     'You''ll take it in your stride'
     '{% if first_name %}, {{ first_name }}{% endif %}. '
     '<digest>')
)
INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body)
SELECT notification_type, tone, variant, title,
       replace(body, '<digest>', phrase.digest)
FROM wording, phrase;

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('mess_reminder', 'direct', 1,
     '{{ meal | default(''your meal'') | capitalize }}'
     '{% if start_time %} at {{ start_time }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ meal | default(''your meal'') | capitalize }} is served '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'direct', 2,
     '{{ meal | default(''your meal'') | capitalize }} '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ meal | default(''your meal'') | capitalize }} starts'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}'
     '{% if not start_time %} soon{% endif %}.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'playful', 1,
     '🍽️ {{ meal | default(''your meal'') | capitalize }} '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}',
     -- body
     'Hungry'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '? {{ meal | default(''your meal'') | capitalize }} is nearly ready'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %} 😋'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'playful', 2,
     '🥘 Something smells good',
     -- body
     'Follow your nose'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ meal | default(''your meal'') }} is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %} 👃'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'roast', 1,
     '{{ meal | default(''your meal'') | capitalize }}: perfect attendance expected',
     -- body
     'The one session you never skip'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ meal | default(''your meal'') | capitalize }} is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'roast', 2,
     'If only lectures came with food',
     -- body
     '{{ meal | default(''your meal'') | capitalize }} is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. We both know you''ll be early.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'motivational', 1,
     'Fuel up: {{ meal | default(''your meal'') }}',
     -- body
     'Good work needs good food'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ meal | default(''your meal'') | capitalize }} is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'motivational', 2,
     'You''ve earned {{ meal | default(''your meal'') }}',
     -- body
     'Take a real break'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ meal | default(''your meal'') | capitalize }} is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}');

-- <dates> stands for the task's date and any others that came with it, in every tone alike.

WITH phrase AS (
    SELECT
    '{% if start_time %} It takes place{% if start_date %} on {{ start_date }}{% endif %}'
    ' at {{ start_time }}{% if venue %} in {{ venue }}{% endif %}.'
    '{% elif due_time %} It is due{% if due_date %} on {{ due_date }}{% endif %}'
    ' at {{ due_time }}.{% endif %}'
    '{% if count %} That makes {{ count }} new tasks, with'
    '{% for one in changes %}{% if not loop.first %} {{ one.task_title | default(''a task'') }}'
    '{% if not loop.last %},{% endif %}{% endif %}{% endfor %}'
    '{% if more %} and {{ more }} more{% endif %}.{% endif %}' AS dates
), wording (notification_type, tone, variant, title, body) AS (
    VALUES
    ('task_published', 'direct', 1,
     'New: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' has been published.'
     '<dates>'),

    ('task_published', 'direct', 2,
     'Published: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is now in your tasks.'
     '<dates>'),

    ('task_published', 'playful', 1,
     '📝 Fresh off the press',
     -- body
     'New quest'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' just landed 🚀'
     '<dates>'),

    ('task_published', 'playful', 2,
     '📬 You''ve got homework',
     -- body
     'Special delivery'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %} 📦'
     '<dates>'),

    ('task_published', 'roast', 1,
     'Something new to put off',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is out'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. See you the night before.'
     '<dates>'),

    ('task_published', 'roast', 2,
     'Work you can''t blame on attendance',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is up'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. This one finds you even at home.'
     '<dates>'),

    ('task_published', 'motivational', 1,
     'A new challenge',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is out'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. Ten minutes today will make it easier.'
     '<dates>'),

    ('task_published', 'motivational', 2,
     'Get a head start',
     -- body
     'Starting is the hardest part'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is ready for you.'
     '<dates>')
)
INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body)
SELECT notification_type, tone, variant, title,
       replace(body, '<dates>', phrase.dates)
FROM wording, phrase;

-- <change> stands for what the task is now and what it was, which every tone says alike.

WITH phrase AS (
    SELECT
    '{% if count %}{{ count }} of your tasks and exams changed.'
    '{% for one in changes %}{% if loop.first %} The first is {% else %}; then {% endif %}'
    '{{ one.task_title | default(one.course_name) }}'
    '{% if one.start_date %} on {{ one.start_date }} at {{ one.start_time }}'
    '{% elif one.due_date %}, due on {{ one.due_date }} at {{ one.due_time }}{% endif %}'
    '{% if one.cancelled %} (cancelled){% elif one.withdrawn %} (withdrawn)'
    '{% elif one.restored %} (back on){% elif one.added %} (new)'
    '{% elif one.time_changed and one.old_due_date %} (was {{ one.old_due_date }}'
    ' at {{ one.old_due_time }})'
    '{% elif one.time_changed and one.old_start_date %} (was {{ one.old_start_date }}'
    ' at {{ one.old_start_time }})'
    '{% elif one.length_changed %} (now until {{ one.end_time }})'
    '{% elif one.venue %} (now in {{ one.venue }}){% endif %}'
    '{% if loop.last %}{% if more %}; and {{ more }} more{% endif %}.{% endif %}'
    '{% endfor %}'
    '{% else %}{{ task_title | default(''A task'') }}'
    '{% if course_name %} for {{ course_name }}{% endif %}'
    '{% if withdrawn %} has been withdrawn{% elif restored %} is back on,'
    '{% elif start_time or due_time %} is now{% else %} has changed{% endif %}'
    '{% if start_time %}{% if withdrawn %}. It was{% endif %}'
    ' on {{ start_date }} at {{ start_time }}'
    '{% if length_changed %} until {{ end_time }}{% endif %}'
    '{% elif due_time %}{% if withdrawn %}. It was{% endif %}'
    ' due on {{ due_date }} at {{ due_time }}{% endif %}'
    '{% if venue %} in {{ venue }}{% endif %}'
    '{% if time_changed or length_changed or (venue_changed and old_venue) %} (it was'
    '{% if time_changed and old_start_date %} on {{ old_start_date }} at {{ old_start_time }}'
    '{% elif time_changed and old_due_date %} due on {{ old_due_date }} at {{ old_due_time }}'
    '{% elif time_changed %} without a date{% endif %}'
    '{% if length_changed %} until {{ old_end_time }}{% endif %}'
    '{% if venue_changed and old_venue %} in {{ old_venue }}{% endif %}'
    '){% endif %}.{% endif %}' AS change
), wording (notification_type, tone, variant, title, body) AS (
    VALUES
    ('task_changed', 'direct', 1,
     'Changed: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}<change>'),

    ('task_changed', 'direct', 2,
     'Update on {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}<change> Please update your plans.'),

    ('task_changed', 'playful', 1,
     '🔀 Plot twist: {{ task_title | default(''a task'') }}',
     -- body
     'Heads up{% if first_name %}, {{ first_name }}{% endif %}! <change> 📌'),

    ('task_changed', 'playful', 2,
     '🗓️ News about {{ task_title | default(''a task'') }}',
     -- body
     'Change of plan{% if first_name %}, {{ first_name }}{% endif %}! <change> ✏️'),

    ('task_changed', 'roast', 1,
     'Reschedule your last-minute panic',
     -- body
     'Take note{% if first_name %}, {{ first_name }}{% endif %}. <change>'),

    ('task_changed', 'roast', 2,
     'The plan you never made has changed',
     -- body
     '<change> No excuses now{% if first_name %}, {{ first_name }}{% endif %}.'),

    ('task_changed', 'motivational', 1,
     'New plan for {{ task_title | default(''a task'') }}',
     -- body
     '<change> You adapt well{% if first_name %}, {{ first_name }}{% endif %}.'),

    ('task_changed', 'motivational', 2,
     'Stay ahead: {{ task_title | default(''a task'') }}',
     -- body
     'Good to know early{% if first_name %}, {{ first_name }}{% endif %}. <change>')
)
INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body)
SELECT notification_type, tone, variant, title,
       replace(body, '<change>', phrase.change)
FROM wording, phrase;

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('task_due_soon', 'direct', 1,
     'Due soon: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}.'),

    ('task_due_soon', 'direct', 2,
     'Deadline: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}'
     '. Submit it before then.'),

    ('task_due_soon', 'playful', 1,
     '⏳ Tick tock',
     -- body
     'Nearly time'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %} 📝'),

    ('task_due_soon', 'playful', 2,
     '🏁 Final lap',
     -- body
     'Home stretch'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %} 🏃'),

    ('task_due_soon', 'roast', 1,
     'Remember {{ task_title | default(''a task'') }}?',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. Your traditional start time has arrived.'),

    ('task_due_soon', 'roast', 2,
     'The deadline will attend, even if you don''t',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. Now would be a daring time to begin.'),

    ('task_due_soon', 'motivational', 1,
     'Finish strong',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}'
     '. One focused session will do it'
     '{% if first_name %}, {{ first_name }}{% endif %}.'),

    ('task_due_soon', 'motivational', 2,
     'Almost there',
     -- body
     'You can close this out'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}.');

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('exam_reminder', 'direct', 1,
     'Exam{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}.'),

    ('exam_reminder', 'direct', 2,
     'Exam reminder{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}'
     '. Arrive early.'),

    ('exam_reminder', 'playful', 1,
     '📚 Boss level ahead',
     -- body
     'Power up'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %} 🎮'),

    ('exam_reminder', 'playful', 2,
     '🧠 Brain, assemble!',
     -- body
     'Snacks ready'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '? {{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %} 🍫'),

    ('exam_reminder', 'roast', 1,
     'This one you should attend',
     -- body
     '{{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. A fine moment to meet the syllabus.'),

    ('exam_reminder', 'roast', 2,
     'All those lectures, one sitting',
     -- body
     '{{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. Yes, it includes the classes you skipped.'),

    ('exam_reminder', 'motivational', 1,
     'You''re ready for this',
     -- body
     '{{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}'
     '. Trust your preparation'
     '{% if first_name %}, {{ first_name }}{% endif %}.'),

    ('exam_reminder', 'motivational', 2,
     'Show what you know',
     -- body
     'Breathe'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}'
     ', and you know more than you think.');

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('daily_brief', 'direct', 1,
     'Today: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'Your day'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}{% endfor %}'),

    ('daily_brief', 'direct', 2,
     'Your schedule: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'Today''s plan'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}{% endfor %}'),

    ('daily_brief', 'playful', 1,
     '☀️ Today: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'Here''s today''s adventure'
     '{% if first_name %}, {{ first_name }}{% endif %} 🗺️'
     '{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}{% endfor %}'),

    ('daily_brief', 'playful', 2,
     '🌤️ On today''s menu: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'Hello'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! Coming up 👇'
     '{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}{% endfor %}'),

    ('daily_brief', 'roast', 1,
     'Today: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}'
     ', in theory',
     -- body
    E'Here''s what you''ll be tempted to skip'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}{% endfor %}'),

    ('daily_brief', 'roast', 2,
     'You have '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}'
     '. Allegedly',
     -- body
    E'Your bed will cope without you'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}{% endfor %}'),

    ('daily_brief', 'motivational', 1,
     'Own today: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'One thing at a time'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}{% endfor %}'),

    ('daily_brief', 'motivational', 2,
     'A new day: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'Make it a good one'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}{% endfor %}');

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('attendance_alert', 'direct', 1,
     'Attendance below target{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your attendance'') }} is '
     '{% if percent is defined %}'
         'at {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}, '
     '{% endif %}'
     'below your '
     '{% if target %}{{ target }}% {% endif %}'
     'target.'
     '{% if must_attend %}'
         ' Attend the next '
         '{% if must_attend == 1 %}class{% else %}{{ must_attend }} in a row{% endif %}'
         ' to get back.'
     '{% endif %}'),

    ('attendance_alert', 'direct', 2,
     'Attendance alert{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your attendance'') }} is '
     '{% if percent is defined %}'
         'at {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}, '
     '{% endif %}'
     'below your '
     '{% if target %}{{ target }}% {% endif %}'
     'target.'
     '{% if must_attend %}'
         ' Attend the next '
         '{% if must_attend == 1 %}class{% else %}{{ must_attend }} in a row{% endif %}'
         ' to get back.'
     '{% endif %}'),

    ('attendance_alert', 'playful', 1,
     '📉 A little dip{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'Uh-oh'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ course_name | default(''Your attendance'') }} is '
     '{% if percent is defined %}'
         'at {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}, '
     '{% endif %}'
     'below your '
     '{% if target %}{{ target }}% {% endif %}'
     'target.'
     '{% if must_attend %}'
         ' Attend the next '
         '{% if must_attend == 1 %}class{% else %}{{ must_attend }} in a row{% endif %}'
         ' to get back.'
     '{% endif %} 💪'),

    ('attendance_alert', 'playful', 2,
     '🛟 Rescue mission{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'Lifeboats out'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ course_name | default(''Your attendance'') }} is '
     '{% if percent is defined %}'
         'at {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}, '
     '{% endif %}'
     'below your '
     '{% if target %}{{ target }}% {% endif %}'
     'target.'
     '{% if must_attend %}'
         ' Attend the next '
         '{% if must_attend == 1 %}class{% else %}{{ must_attend }} in a row{% endif %}'
         ' to get back.'
     '{% endif %} 🚣'),

    ('attendance_alert', 'roast', 1,
     'Your seat has filed a missing person report',
     -- body
     'Quite an achievement'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your attendance'') }} is '
     '{% if percent is defined %}'
         'at {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}, '
     '{% endif %}'
     'below your '
     '{% if target %}{{ target }}% {% endif %}'
     'target.'
     '{% if must_attend %}'
         ' Attend the next '
         '{% if must_attend == 1 %}class{% else %}{{ must_attend }} in a row{% endif %}'
         ' to get back.'
     '{% endif %}'),

    ('attendance_alert', 'roast', 2,
     'Distance learning is not on offer',
     -- body
     'Your classmates think you''re a rumour'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your attendance'') }} is '
     '{% if percent is defined %}'
         'at {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}, '
     '{% endif %}'
     'below your '
     '{% if target %}{{ target }}% {% endif %}'
     'target.'
     '{% if must_attend %}'
         ' Attend the next '
         '{% if must_attend == 1 %}class{% else %}{{ must_attend }} in a row{% endif %}'
         ' to get back.'
     '{% endif %}'),

    ('attendance_alert', 'motivational', 1,
     'Your comeback starts now',
     -- body
     'You can turn this round'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your attendance'') }} is '
     '{% if percent is defined %}'
         'at {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}, '
     '{% endif %}'
     'below your '
     '{% if target %}{{ target }}% {% endif %}'
     'target.'
     '{% if must_attend %}'
         ' Attend the next '
         '{% if must_attend == 1 %}class{% else %}{{ must_attend }} in a row{% endif %}'
         ' to get back.'
     '{% endif %}'),

    ('attendance_alert', 'motivational', 2,
     'One class at a time',
     -- body
     'It''s within reach'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your attendance'') }} is '
     '{% if percent is defined %}'
         'at {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}, '
     '{% endif %}'
     'below your '
     '{% if target %}{{ target }}% {% endif %}'
     'target.'
     '{% if must_attend %}'
         ' Attend the next '
         '{% if must_attend == 1 %}class{% else %}{{ must_attend }} in a row{% endif %}'
         ' to get back.'
     '{% endif %}');

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('weekly_summary', 'direct', 1,
     'Weekly attendance',
     -- body
    E'Your attendance so far'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '{% if percent is defined %}'
         ' Overall: {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}.'
     '{% endif %}'
     '{% for course in courses %}'
         '\n{{ course.course_name }} {{ course.percent }}%'
         '{% if course.must_attend %}'
             ', attend {{ course.must_attend }}'
         '{% elif course.can_skip %}'
             ', can skip {{ course.can_skip }}'
         '{% endif %}'
     '{% endfor %}'),

    ('weekly_summary', 'direct', 2,
     'Attendance this week',
     -- body
    E'Your weekly figures'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '{% if percent is defined %}'
         ' Overall: {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}.'
     '{% endif %}'
     '{% for course in courses %}'
         '\n{{ course.course_name }} {{ course.percent }}%'
         '{% if course.must_attend %}'
             ', attend {{ course.must_attend }}'
         '{% elif course.can_skip %}'
             ', can skip {{ course.can_skip }}'
         '{% endif %}'
     '{% endfor %}'),

    ('weekly_summary', 'playful', 1,
     '📊 Your week, wrapped',
     -- body
    E'Drum roll'
     '{% if first_name %}, {{ first_name }}{% endif %} 🥁'
     '{% if percent is defined %}'
         ' Overall: {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}.'
     '{% endif %}'
     '{% for course in courses %}'
         '\n{{ course.course_name }} {{ course.percent }}%'
         '{% if course.must_attend %}'
             ', attend {{ course.must_attend }}'
         '{% elif course.can_skip %}'
             ', can skip {{ course.can_skip }}'
         '{% endif %}'
     '{% endfor %}'),

    ('weekly_summary', 'playful', 2,
     '🏆 The weekly scoreboard',
     -- body
    E'Scores are in'
     '{% if first_name %}, {{ first_name }}{% endif %}! 🎉'
     '{% if percent is defined %}'
         ' Overall: {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}.'
     '{% endif %}'
     '{% for course in courses %}'
         '\n{{ course.course_name }} {{ course.percent }}%'
         '{% if course.must_attend %}'
             ', attend {{ course.must_attend }}'
         '{% elif course.can_skip %}'
             ', can skip {{ course.can_skip }}'
         '{% endif %}'
     '{% endfor %}'),

    ('weekly_summary', 'roast', 1,
     'Your weekly guest appearances',
     -- body
    E'We counted, so you can''t round up'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '{% if percent is defined %}'
         ' Overall: {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}.'
     '{% endif %}'
     '{% for course in courses %}'
         '\n{{ course.course_name }} {{ course.percent }}%'
         '{% if course.must_attend %}'
             ', attend {{ course.must_attend }}'
         '{% elif course.can_skip %}'
             ', can skip {{ course.can_skip }}'
         '{% endif %}'
     '{% endfor %}'),

    ('weekly_summary', 'roast', 2,
     'The numbers kept receipts',
     -- body
    E'No excuses were included in this total'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '{% if percent is defined %}'
         ' Overall: {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}.'
     '{% endif %}'
     '{% for course in courses %}'
         '\n{{ course.course_name }} {{ course.percent }}%'
         '{% if course.must_attend %}'
             ', attend {{ course.must_attend }}'
         '{% elif course.can_skip %}'
             ', can skip {{ course.can_skip }}'
         '{% endif %}'
     '{% endfor %}'),

    ('weekly_summary', 'motivational', 1,
     'Look how far you''ve come',
     -- body
    E'Each week builds on the last'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '{% if percent is defined %}'
         ' Overall: {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}.'
     '{% endif %}'
     '{% for course in courses %}'
         '\n{{ course.course_name }} {{ course.percent }}%'
         '{% if course.must_attend %}'
             ', attend {{ course.must_attend }}'
         '{% elif course.can_skip %}'
             ', can skip {{ course.can_skip }}'
         '{% endif %}'
     '{% endfor %}'),

    ('weekly_summary', 'motivational', 2,
     'Ready for next week',
     -- body
    E'Know where you stand, then move up'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '{% if percent is defined %}'
         ' Overall: {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}.'
     '{% endif %}'
     '{% for course in courses %}'
         '\n{{ course.course_name }} {{ course.percent }}%'
         '{% if course.must_attend %}'
             ', attend {{ course.must_attend }}'
         '{% elif course.can_skip %}'
             ', can skip {{ course.can_skip }}'
         '{% endif %}'
     '{% endfor %}');

-- Each ends with the same figures. The first is also the subject and opening of a report's mail.

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body)
SELECT notification_type, tone, variant, title, body ||
     '{% if percent is defined %} '
     '{% if is_coordinator %}Attendance was {{ percent }}%'
     '{% if batch_count > 1 %} over {{ batch_count }} batches{% endif %}'
     '; students below a target: {{ students_below }}.'
     '{% else %}You attended {{ attended }} of {{ held }} classes ({{ percent }}%)'
     '{% if courses_below %}; courses below target: {{ courses_below }}{% endif %}.'
     '{% endif %}{% endif %}'
FROM (VALUES
    ('summary_ready', 'direct', 1,
     'Your {% if by_email %}{{ period_name }} attendance {% endif %}summary is ready',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     'Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready.'),

    ('summary_ready', 'direct', 2,
     'Summary ready',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     'Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready to read.'),

    ('summary_ready', 'playful', 1,
     '📦 Your summary is ready',
     -- body
     'Hot off the press'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready 🎉'),

    ('summary_ready', 'playful', 2,
     '🎬 Your recap is ready',
     -- body
     'Grab the popcorn'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready 🍿'),

    ('summary_ready', 'roast', 1,
     'Your summary is ready',
     -- body
     'Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. It''s shorter where you weren''t there.'),

    ('summary_ready', 'roast', 2,
     'The evidence is ready',
     -- body
     'Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. You may want to sit down, ideally in a classroom.'),

    ('summary_ready', 'motivational', 1,
     'Your summary is ready',
     -- body
     'Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. See what you built, then build on it.'),

    ('summary_ready', 'motivational', 2,
     'Your progress is ready',
     -- body
     'Take stock'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready.')
) AS wording (notification_type, tone, variant, title, body);

-- The author's own words. Every tone falls back to this one, so a whole audience shares its calls.

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('staff_announcement', 'direct', 1, '{{ title }}', '{{ body }}'),
    ('urgent_announcement', 'direct', 1, '{{ title }}', '{{ body }}');


-- The rights that objects begin with. This comes last, so that nothing escapes it.
--
-- A GRANT or REVOKE in an extension's script records all of the object's rights as those that it
-- came with, and pg_dump leaves these out. So an update touches only what it has made, and the
-- rights of our own roles are left to setup().

DO $$
DECLARE
    -- Anyone might have made a table of this name. The one from updates/before.sql is ours.
    is_update boolean := EXISTS (
        SELECT FROM pg_catalog.pg_depend AS member
        JOIN pg_catalog.pg_extension AS ours
          ON ours.tableoid = member.refclassid AND ours.oid = member.refobjid
        WHERE ours.extname = 'attendrix'
          AND member.deptype = 'e'
          AND member.classid = 'pg_catalog.pg_class'::regclass
          AND member.objid = pg_catalog.to_regclass('attendrix_retired.earlier_object')
    );
    new_objects text[];
    statement text;
BEGIN
    IF is_update THEN
        new_objects := ARRAY(
            SELECT object.target
            FROM attendrix_impl.grantable AS object
            WHERE object.schema IN ('attendrix', 'attendrix_impl')
              AND (object.classid, object.objid)
                  NOT IN (SELECT classid, objid FROM attendrix_retired.earlier_object)
              -- Not what a team has put into our schemas.
              AND (object.classid, object.objid)
                  IN (SELECT classid, objid FROM pg_catalog.pg_depend WHERE deptype = 'e')
        );
    ELSE
        new_objects := ARRAY['SCHEMA attendrix', 'SCHEMA attendrix_impl'] || ARRAY(
            SELECT target FROM attendrix_impl.grantable
            WHERE schema IN ('attendrix', 'attendrix_impl')
        );
    END IF;

    PERFORM attendrix_impl.revoke_default_grants(new_objects);
    IF NOT is_update THEN
        GRANT USAGE ON SCHEMA attendrix TO PUBLIC;
    END IF;
    FOR statement IN
        SELECT wanted.statement FROM attendrix_impl.wanted_grant AS wanted
        WHERE wanted.role = 'public' AND wanted.target = ANY (new_objects)
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- At every way in, a policy that would hide the app's rows raises an error instead: a hidden
-- student would be erased. Replacing a function clears its settings, so an update sets them again.
DO $$
DECLARE
    way_in regprocedure;
BEGIN
    FOR way_in IN
        SELECT routine.oid
        FROM pg_catalog.pg_proc AS routine
        WHERE (routine.pronamespace = 'attendrix'::regnamespace AND routine.proconfig IS NOT NULL)
           OR (routine.pronamespace IN ('attendrix'::regnamespace, 'attendrix_impl'::regnamespace)
               AND routine.prosecdef)
    LOOP
        EXECUTE pg_catalog.format('ALTER FUNCTION %s SET row_security = off', way_in);
    END LOOP;
END $$;
-- The part of this version's update that needs its own code.

DO $$
BEGIN
    -- Otherwise setup() does the same.
    IF pg_catalog.to_regclass('attendrix_app.students') IS NOT NULL THEN
        PERFORM attendrix_impl.attach_triggers();
        PERFORM attendrix_impl.begin_publishing();
    END IF;
END $$;

-- 0.1.0's triggers called these.
DROP FUNCTION IF EXISTS
    attendrix_impl.on_academic_events, attendrix_impl.on_batches, attendrix_impl.on_classes,
    attendrix_impl.on_courses, attendrix_impl.on_integrations, attendrix_impl.on_offerings,
    attendrix_impl.on_tasks, attendrix_impl.on_users;
-- The last of the old code. If a team's own object still needs some of it, the update fails here,
-- names that object and changes nothing.

SELECT attendrix_retired.drop_unused('attendrix_retired');
DROP FUNCTION attendrix_retired.drop_unused, attendrix_retired.code_in;
DROP TABLE attendrix_retired.earlier_object;
DROP SCHEMA attendrix_retired;
