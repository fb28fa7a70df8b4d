-- doctor()'s look at the app: its tables, our adapter and triggers on them, and what is left undone.

CREATE FUNCTION attendrix_impl.examine_app_tables() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema text := coalesce((SELECT app_schema FROM attendrix_impl.attachment), 'public');
    stock attendrix_impl.adapter_part[] := ARRAY(SELECT p FROM attendrix_impl.adapter_part p WHERE NOT attendrix_impl.is_own(p));
    t record;
    missing text;
BEGIN
    FOR t IN SELECT a.*, to_regclass(format('%I.%I', schema, a.name)) AS relation,
                    (SELECT string_agg(p.definition, ' ') FROM unnest(stock) p WHERE strpos(p.definition, '{' || a.name || '}') > 0) AS readers,
                    (SELECT f.prosrc FROM attendrix_impl.app_trigger g JOIN pg_proc f ON f.proname = g.function_name AND f.pronamespace = 'attendrix_impl'::regnamespace
                     WHERE g.table_name = a.name) AS trigger_source
             FROM attendrix_impl.app_table a ORDER BY a.required DESC, a.name LOOP
        IF t.relation IS NULL THEN
            CONTINUE WHEN t.readers IS NULL AND NOT t.required;
            RETURN NEXT CASE
                WHEN t.readers IS NULL THEN attendrix_impl.doubtful('table ' || t.name, 'it is missing and your own views stand in, so no trigger follows its changes',
                    'The sweep corrects calendars within minutes. For pushes about changes, call attendrix.notify() from triggers of your own.')
                WHEN t.required THEN attendrix_impl.broken('table ' || t.name, format('it is not in schema "%s"', schema),
                    'Create the app''s tables, or name their schema: SELECT attendrix.setup(''my_schema'').')
                ELSE attendrix_impl.doubtful('table ' || t.name, format('it is missing, which switches off %s', t.feature), 'If you want that, create the table and run SELECT attendrix.setup().') END;
            CONTINUE;
        END IF;
        -- A column that only a replaced view would have read is not missed. Triggers call their rows o and n.
        SELECT string_agg(c.name, ', ') INTO missing FROM (SELECT split_part(entry, ' ', 1) FROM string_to_table(t.columns, ', ') entry) c (name)
        WHERE NOT EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = t.relation AND a.attname = c.name)
          AND (t.readers ~ ('\m' || c.name || '\M') OR t.trigger_source ~ ('\m[on]\.' || c.name || '\M'));
        IF missing IS NOT NULL THEN
            RETURN NEXT attendrix_impl.broken('table ' || t.name, format('%s lacks a column that attendrix reads: %s', t.relation, missing),
                'Add the column or give it back its name, then run SELECT attendrix.setup().');
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_app_tables IS 'The app''s tables and columns that are missed.';

CREATE FUNCTION attendrix_impl.examine_adapter() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part attendrix_impl.adapter_part;
    absent text := (SELECT string_agg(p.name, ', ' ORDER BY p.name) FROM attendrix_impl.adapter_part p WHERE attendrix_impl.printed_part(p) IS NULL);
    own text[];
    fault text;
BEGIN
    IF to_regclass('attendrix_app.students') IS NULL OR absent IS NOT NULL THEN
        RETURN NEXT attendrix_impl.broken('adapter', CASE WHEN to_regclass('attendrix_app.students') IS NULL THEN 'the app''s tables are not attached'
                                                          ELSE 'attendrix_app lacks ' || absent END, 'Run SELECT attendrix.setup().');
        RETURN;
    END IF;
    FOR part IN SELECT * FROM attendrix_impl.adapter_part ORDER BY name LOOP
        fault := attendrix_impl.view_fault(part);
        IF fault IS NOT NULL THEN
            RETURN NEXT attendrix_impl.broken('adapter ' || part.name, fault,
                'Give the view its stock columns and an owner whom row security does not bind, or drop it and run SELECT attendrix.setup().');
        END IF;
        IF attendrix_impl.is_own(part) THEN
            own := own || part.name;
        ELSIF EXISTS (SELECT FROM attendrix_impl.attached_part a, attendrix_impl.app_table t
                      WHERE a.name = part.name AND strpos(part.definition, '{' || t.name || '}') > 0 AND strpos(a.source, attendrix_impl.app_relation(t.name)::text) = 0) THEN
            RETURN NEXT attendrix_impl.doubtful('adapter ' || part.name, 'its table was created after setup(), and is not read yet', 'Run SELECT attendrix.setup().');
        END IF;
    END LOOP;
    RETURN NEXT attendrix_impl.fine('adapter', concat_ws('; your own: ', 'attached', array_to_string(own, ', ')));
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_adapter IS 'Whether each part of attendrix_app is there and can be read.';

CREATE FUNCTION attendrix_impl.examine_triggers() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT f.* FROM (
        SELECT 'triggers on ' || table_name AS title, string_agg(trigger_name, ', ' ORDER BY trigger_name) AS names, bool_or(enabled IS NULL) AS absent,
               format('ALTER TABLE %s %s', relation, string_agg('ENABLE TRIGGER ' || trigger_name, ', ' ORDER BY trigger_name)) AS enable
        FROM attendrix_impl.wanted_trigger WHERE enabled IS NULL OR enabled NOT IN ('O', 'A') GROUP BY table_name, relation ORDER BY table_name
    ) t, unnest(ARRAY[CASE
        WHEN absent THEN attendrix_impl.broken(title, 'missing, so changes are not announced: ' || names, 'Run SELECT attendrix.setup().')
        ELSE attendrix_impl.broken(title, 'disabled, so changes are not announced: ' || names, format('Run %s.', enable)) END]) f;
    IF NOT FOUND THEN
        RETURN QUERY SELECT f.* FROM (SELECT count(*) FROM attendrix_impl.wanted_trigger) t (n), attendrix_impl.fine('triggers', format('all %s are enabled', n)) f WHERE n > 0;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_triggers IS 'Whether every trigger on the app''s tables exists and fires.';

CREATE FUNCTION attendrix_impl.examine_leftovers() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutover timestamptz := (SELECT c.at FROM attendrix_impl.cutover c WHERE c.at > now());
    dead bigint := (SELECT count(*) FROM attendrix_impl.dead_letter);
    problems text := (SELECT string_agg(format('%s %s', n, kind), ', ' ORDER BY kind) FROM (SELECT kind, count(*) FROM attendrix.problems GROUP BY kind) p (kind, n));
BEGIN
    IF cutover IS NOT NULL THEN
        RETURN NEXT attendrix_impl.doubtful('cut-over', format('nothing is sent or written until %s', cutover), 'To begin now, run SELECT attendrix.set_cutover(now()).');
    END IF;
    RETURN NEXT CASE WHEN dead = 0 THEN attendrix_impl.fine('dead letters', 'none')
        ELSE attendrix_impl.doubtful('dead letters', format('%s, the latest because: %s', dead, (SELECT reason FROM attendrix_impl.dead_letter ORDER BY died_at DESC LIMIT 1)),
                                     'See attendrix.dead_letters, then call attendrix.retry_dead_letters() or attendrix.discard_dead_letters().') END;
    RETURN NEXT CASE WHEN problems IS NULL THEN attendrix_impl.fine('problems', 'none')
        ELSE attendrix_impl.doubtful('problems', problems, 'attendrix.problems names each row. They hold up nobody else.') END;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_leftovers IS 'Work that waits for a cut-over, was given up, or cannot be done for bad data.';
