-- A run is one organisation's summary of one period. An argument called "run" is the message that
-- asks for it; attendrix.summary_runs holds its record.

CREATE FUNCTION attendrix_impl.summary_message(
    organisation_id text, period_type text, period_key text
) RETURNS jsonb
IMMUTABLE RETURN jsonb_build_object(
    'job', 'summary',
    'organisation_id', organisation_id,
    'period_type', period_type,
    'period_key', period_key
);
COMMENT ON FUNCTION attendrix_impl.summary_message IS 'The message that asks for a run.';

CREATE FUNCTION attendrix_impl.is_run(recorded attendrix.summary_runs, run jsonb) RETURNS boolean
IMMUTABLE RETURN (recorded).organisation_id = run ->> 'organisation_id'
    AND (recorded).period_type = run ->> 'period_type'
    AND (recorded).period_key = run ->> 'period_key';
COMMENT ON FUNCTION attendrix_impl.is_run IS 'Whether a message names this run.';

CREATE FUNCTION attendrix_impl.recorded_run(run jsonb) RETURNS attendrix.summary_runs
STABLE RETURN (
    SELECT recorded FROM attendrix.summary_runs AS recorded
    WHERE attendrix_impl.is_run(recorded, run)
);
COMMENT ON FUNCTION attendrix_impl.recorded_run IS
    'The record of the run that a message names; NULL if it was never queued.';

CREATE FUNCTION attendrix_impl.summary_lock(run jsonb) RETURNS text
IMMUTABLE RETURN 'summary:' || (run ->> 'organisation_id') || ':' || (run ->> 'period_key');
COMMENT ON FUNCTION attendrix_impl.summary_lock IS 'The job_id of a run''s lock.';

CREATE FUNCTION attendrix_impl.summary_lock_holder(run jsonb) RETURNS text
STABLE RETURN (
    SELECT holder FROM attendrix.scheduler_locks WHERE job_id = attendrix_impl.summary_lock(run)
);
COMMENT ON FUNCTION attendrix_impl.summary_lock_holder IS
    'Who holds a run''s lock, as far as that is committed; NULL if nobody does.';

CREATE FUNCTION attendrix_impl.summary_idempotency_key(run jsonb, revision integer) RETURNS uuid
STABLE RETURN left(
    encode(sha256(convert_to(attendrix_impl.summary_lock(run) || ':' || revision, 'UTF8')), 'hex'),
    32
)::uuid;
COMMENT ON FUNCTION attendrix_impl.summary_idempotency_key IS
    'The key by which a generator knows a repeat. It changes only when a rerun is forced.';
