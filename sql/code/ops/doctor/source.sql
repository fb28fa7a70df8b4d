-- doctor()'s checks of a companion's source. On one server it says nothing.

CREATE FUNCTION attendrix_impl.link_finding() RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seen attendrix.source := (SELECT source FROM attendrix.source);
    followed attendrix_impl.source := (SELECT source FROM attendrix_impl.source);
    worker record;
BEGIN
    SELECT * INTO worker FROM attendrix.workers WHERE name = 'source';
    RETURN CASE
        WHEN followed.is_disowned THEN attendrix_impl.error('source',
            concat('another companion has taken it', ', at ' || followed.lease_holder,
                   ', so nothing is sent'),
            'Discard this one, or stop the other and run attendrix.follow() here.')
        WHEN seen.state = 'disowned' THEN attendrix_impl.warning('source',
            format('the companion at %s has its lease, so nothing is sent', followed.lease_holder),
            'If that one has gone, this one takes over within attendrix.lease_ttl.')
        WHEN seen.state = 'stopped' THEN attendrix_impl.error('source',
            concat('this server has not reached it, as after a restore, so nothing is sent',
                   ': ' || followed.trouble),
            'Run attendrix.follow() again, with the password.')
        WHEN seen.state = 'unreachable' THEN attendrix_impl.error('source',
            format('it has not answered since %s: %s', date_trunc('second', seen.heard_at),
                   followed.trouble),
            'Writes wait, and pushes go by the timetable as last seen. After a new password or '
            'address, run attendrix.follow() again.')
        WHEN worker.waiting_for IS NOT NULL THEN attendrix_impl.warning('source',
            'the source worker is waiting: ' || worker.waiting_for,
            'If that stays so, fix it. The worker then goes on by itself.')
        WHEN seen.state = 'copying' THEN attendrix_impl.warning('source',
            format('%s of %s tables are copied; nothing is sent until all are', seen.tables_copied,
                   (SELECT count(*) FROM attendrix_impl.mirror)),
            'If that stays so, attendrix.workers has the source worker''s last error.')
        WHEN seen.tables_stopped > 0 THEN attendrix_impl.warning('source',
            format('it answers, and %s of its tables cannot be read', seen.tables_stopped),
            'The others go on.')
        WHEN seen.state = 'stalled' THEN attendrix_impl.warning('source',
            concat(coalesce('the mirrors are ' || round(seen.lag_seconds) || ' seconds behind',
                            'the mirrors are being compared with it'),
                   '; the last error was: ' || worker.last_error),
            'A large change takes a while, and the looks at a large view are paced. If the lag '
            'grows, see that the source worker runs, and that no session locks a mirror.')
        ELSE attendrix_impl.ok('source', concat(
            format('streaming, %s seconds behind', round(seen.lag_seconds)),
            '; every row was verified after ' || date_trunc('second', seen.verified_at)))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.link_finding IS 'Whether changes arrive from the source.';

CREATE FUNCTION attendrix_impl.rights_finding(survey jsonb) RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    title constant text := 'source rights';
    server jsonb := survey -> 'server';
    lacks constant text := 'no Google status or picture is written to the app, it has no outbox, '
        'and no lease keeps a copy of this server from sending too';
    fix text := CASE WHEN server -> 'is_standby' = 'true'
        THEN 'If you want those, follow the primary.'
        WHEN attendrix_impl.may_install(server)
            THEN 'If you want that, run attendrix.follow() again.'
        ELSE 'If you want that, run at the source the grants that attendrix.follow(..., dry_run => '
             'true) prints, then run follow() again.'
    END;
    ungranted text := (SELECT string_agg(statement, '; ') FROM attendrix_impl.write_grants(survey));
    outdated text := (
        SELECT string_agg(name, ', ') FROM attendrix_impl.adapter_part AS part
        JOIN attendrix_impl.app_write ON app_write.part = part.name
        WHERE has_twin AND hashtext(attendrix_impl.printed_part(part.*))
            <> coalesce(
                (server -> 'functions' ->> name)::integer, hashtext(attendrix_impl.idle_body())));
BEGIN
    RETURN CASE
        WHEN server -> 'tables' ? 'outbox' AND NOT attendrix_impl.may_use(server, 'outbox')
            THEN attendrix_impl.error(title, format(
                'the source has an outbox, whose calls %s may not take', server ->> 'role'), fix)
        WHEN NOT attendrix_impl.may_use(server, 'outbox')
            THEN attendrix_impl.warning(title,
                format('%s only reads, so %s', server ->> 'role', lacks), fix)
        WHEN ungranted IS NOT NULL THEN attendrix_impl.warning(title,
            'some writes to the app are left out', format('At the source: %s.', ungranted))
        WHEN outdated IS NOT NULL THEN attendrix_impl.warning(title,
            'the source has an earlier version of ' || outdated, 'Run attendrix.follow() again.')
        ELSE attendrix_impl.ok(title, format('%s reads and writes', server ->> 'role'))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.rights_finding IS 'What our role may write at the source.';

CREATE FUNCTION attendrix_impl.check_55_source() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.is_following() THEN
        RETURN;
    END IF;
    RETURN NEXT attendrix_impl.link_finding();
    RETURN QUERY
    SELECT (attendrix_impl.error('source tables',
        format('%s %s; none of its changes arrives', name, coalesce(shape.fault, mirrors.fault)),
        coalesce(fix, 'Fix that. It is tried again by itself.'))).*
    FROM attendrix_impl.shapes() AS shape FULL JOIN attendrix.mirrors USING (name)
    WHERE coalesce(shape.fault, mirrors.fault) IS NOT NULL
    UNION ALL
    SELECT (attendrix_impl.rights_finding(answer)).* FROM attendrix_impl.survey
    UNION ALL
    SELECT (attendrix_impl.warning('source link',
        'its address names no sslmode, so the password and all rows travel unverified',
        'Run attendrix.follow() again, with sslmode=verify-full and sslrootcert.')).*
    FROM attendrix_impl.source WHERE attendrix_impl.lacks_sslmode(conninfo)
    UNION ALL
    SELECT (attendrix_impl.error('source replication',
        format('the source may still have the slot %s, for which it keeps its WAL, and the '
               'publication attendrix, both from 0.2.0', old_slots[1]),
        format('The source worker drops them as soon as it can. Or run there: %s;',
               attendrix_impl.replication_removal(old_slots)))).*
    FROM attendrix_impl.source WHERE old_slots IS NOT NULL
    UNION ALL
    SELECT (attendrix_impl.warning('writes to the source',
        format('%s that wait were refused: %s', count(*), min(last_error)),
        'Fix the app''s table. They are tried again, as attendrix.jobs shows.')).*
    FROM attendrix_impl.source_job WHERE history -> 'attempts' > '0' HAVING count(*) > 0
    UNION ALL
    SELECT (attendrix_impl.warning('calls from the source',
        format('%s were not made as asked in the last week. The last was %s', count(*),
               (array_agg(refusal ORDER BY taken_at DESC))[1]),
        'Fix the app''s call and, if it is still wanted, make it again.')).*
    FROM attendrix_impl.source_call
    WHERE refusal IS NOT NULL AND taken_at > now() - interval '7 days' HAVING count(*) > 0;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_55_source IS
    'The link, each table, our rights, what 0.2.0 left, and what the source or we refused.';
