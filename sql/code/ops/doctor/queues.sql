-- doctor()'s checks of PGMQ, the queues, and the work that is left undone.

CREATE FUNCTION attendrix_impl.check_30_pgmq() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state record := attendrix_impl.pgmq_state();
BEGIN
    IF state.version IS NULL AND NOT state.is_available THEN
        RETURN NEXT attendrix_impl.error('pgmq',
            'PGMQ is not installed on this server',
            format('Install PGMQ %s or later, and run SELECT attendrix.setup().',
                   state.oldest_version));
    ELSIF state.version IS NULL THEN
        RETURN NEXT attendrix_impl.error('pgmq',
            'the pgmq extension is missing from this database',
            'Run SELECT attendrix.setup().');
    ELSIF NOT state.is_recent THEN
        RETURN NEXT attendrix_impl.error('pgmq',
            format('PGMQ %s is too old', state.version),
            format('Install PGMQ %s or later, and run ALTER EXTENSION pgmq UPDATE.',
                   state.oldest_version));
    ELSE
        RETURN NEXT attendrix_impl.ok('pgmq', state.version);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_30_pgmq IS 'Whether a recent PGMQ is there.';

CREATE FUNCTION attendrix_impl.check_35_queues() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queue record;
BEGIN
    FOR queue IN
        SELECT queues.queue AS name, state, paused_at, depth, due, oldest_due_age
        FROM attendrix.queues
    LOOP
        IF queue.state = 'missing' THEN
            RETURN NEXT attendrix_impl.error(queue.name,
                'the queue does not exist',
                'Run SELECT attendrix.setup().');
        ELSIF queue.state = 'paused' THEN
            RETURN NEXT attendrix_impl.warning(queue.name,
                format('paused since %s, with %s due',
                       date_trunc('second', queue.paused_at), queue.due),
                format('Run SELECT attendrix.resume(%L).', queue.name));
        ELSIF queue.oldest_due_age > interval '5 minutes' THEN
            RETURN NEXT attendrix_impl.warning(queue.name,
                format('%s due, the oldest for %s',
                       queue.due, date_trunc('second', queue.oldest_due_age)),
                'See attendrix.workers and attendrix.providers. A first sync of many students '
                'takes this long within Google''s quota.');
        ELSE
            RETURN NEXT attendrix_impl.ok(queue.name,
                format('%s due of %s', queue.due, queue.depth));
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_35_queues IS 'Whether each queue exists and moves.';

CREATE FUNCTION attendrix_impl.check_90_leftovers() RETURNS SETOF attendrix_impl.finding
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
        RETURN NEXT attendrix_impl.warning('cut-over',
            format('nothing is sent or written until %s', cutover_at),
            'To begin now, run SELECT attendrix.set_cutover(now()).');
    END IF;

    IF dead_letters = 0 THEN
        RETURN NEXT attendrix_impl.ok('dead letters', 'none');
    ELSE
        RETURN NEXT attendrix_impl.warning('dead letters',
            format('%s, the latest because: %s', dead_letters,
                   (SELECT reason FROM attendrix_impl.dead_letter ORDER BY died_at DESC LIMIT 1)),
            'See attendrix.dead_letters, then call attendrix.retry_dead_letters() or '
            'attendrix.discard_dead_letters().');
    END IF;

    IF problem_counts IS NULL THEN
        RETURN NEXT attendrix_impl.ok('problems', 'none');
    ELSE
        RETURN NEXT attendrix_impl.warning('problems',
            problem_counts,
            'attendrix.problems names each row. ' || CASE
                WHEN problem_counts ~ 'unreadable' THEN 'An unreadable view may hold up everyone.'
                ELSE 'They hold up nobody else.'
            END);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_90_leftovers IS
    'Work that waits for a cut-over, was given up, or cannot be done for bad data.';
