-- doctor()'s checks of the app: its tables, and our adapter and triggers on them.

CREATE FUNCTION attendrix_impl.missed_columns(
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

CREATE FUNCTION attendrix_impl.check_60_app_tables() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema text := coalesce((SELECT app_schema FROM attendrix_impl.attachment), 'public');
    -- What only a replaced view would have read is not missed.
    stock_definitions text[] := ARRAY(
        SELECT part.definition FROM attendrix_impl.adapter_part AS part
        WHERE NOT attendrix_impl.is_own(part) AND NOT attendrix_impl.may_be_empty(part)
          -- It needs no column that the view of classes does not.
          AND part.name <> 'edit_classes'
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
            RETURN NEXT attendrix_impl.error(title,
                format('%s lacks a column that attendrix reads: %s', relation, missed),
                'Add the column or give it back its name, then run SELECT attendrix.setup().');
        ELSIF has_own_tables OR wanted.required AND NOT EXISTS (
            SELECT FROM attendrix_impl.adapter_part AS part
            WHERE part.name IN ('students', 'classes') AND NOT attendrix_impl.is_own(part)
              AND strpos(part.definition, '{' || wanted.name || '}') > 0
        ) THEN
            CONTINUE;
        ELSIF wanted.required THEN
            RETURN NEXT attendrix_impl.error(title,
                format('it is not in schema "%s"', schema),
                'Create the app''s tables, or name their schema: '
                'SELECT attendrix.setup(''my_schema'').');
        ELSIF readers IS NOT NULL THEN
            RETURN NEXT attendrix_impl.warning(title,
                format('it is missing, which switches off %s', wanted.feature),
                'If you want that, create the table and run SELECT attendrix.setup().');
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_60_app_tables IS
    'The app''s tables and columns that are missed.';

CREATE FUNCTION attendrix_impl.predates_its_table(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM attendrix_impl.attached_part AS attached
        CROSS JOIN attendrix_impl.app_table AS wanted
        WHERE attached.name = part.name AND NOT attendrix_impl.stays_idle(part)
          AND strpos(part.definition, '{' || wanted.name || '}') > 0
          AND strpos(attached.source, attendrix_impl.app_relation(wanted.name)::text) = 0
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.predates_its_table IS
    'Whether a stock part of the adapter was made without a table that exists now.';

CREATE FUNCTION attendrix_impl.check_65_adapter() RETURNS SETOF attendrix_impl.finding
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
    IF NOT attendrix_impl.is_attached() THEN
        RETURN NEXT attendrix_impl.error('adapter',
            'the app''s tables are not attached',
            'Run SELECT attendrix.setup().');
        RETURN;
    ELSIF absent_parts IS NOT NULL THEN
        RETURN NEXT attendrix_impl.error('adapter',
            'attendrix_app lacks ' || absent_parts,
            'Run SELECT attendrix.setup().');
        RETURN;
    END IF;

    IF attendrix_impl.lacks_time_zone() THEN
        RETURN NEXT attendrix_impl.error('time zone',
            'attendrix.default_time_zone is not set, so times are told in Asia/Kolkata',
            attendrix_impl.time_zone_hint());
    END IF;
    FOR part IN SELECT * FROM attendrix_impl.adapter_part ORDER BY name LOOP
        fault := attendrix_impl.view_fault(part);
        IF fault IS NOT NULL THEN
            RETURN NEXT attendrix_impl.error('adapter ' || part.name,
                fault,
                'Give the view its stock columns and an owner whom row security does not bind, or '
                'drop it and run SELECT attendrix.setup().');
        END IF;
        IF attendrix_impl.is_own(part) THEN
            own_parts := own_parts || part.name;
        ELSIF attendrix_impl.predates_its_table(part) AND NOT attendrix_impl.may_be_empty(part) THEN
            RETURN NEXT attendrix_impl.warning('adapter ' || part.name,
                'its table was created after setup(), and is not read yet',
                'Run SELECT attendrix.setup().');
        END IF;
    END LOOP;
    RETURN NEXT attendrix_impl.ok('adapter',
        concat_ws('; your own: ', 'attached', array_to_string(own_parts, ', ')));
END $$;
COMMENT ON FUNCTION attendrix_impl.check_65_adapter IS
    'Whether each part of attendrix_app is there and can be read.';

CREATE FUNCTION attendrix_impl.check_70_triggers() RETURNS SETOF attendrix_impl.finding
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
            RETURN NEXT attendrix_impl.error(silent.title,
                'missing, so changes wait for the sweep: ' || silent.names,
                'Run SELECT attendrix.setup().');
        ELSE
            RETURN NEXT attendrix_impl.error(silent.title,
                'disabled, so changes wait for the sweep: ' || silent.names,
                format('Run ALTER TABLE %s %s.', silent.relation, silent.enabling));
        END IF;
    END LOOP;
    IF NOT FOUND AND total > 0 THEN
        RETURN NEXT attendrix_impl.ok('triggers', format('all %s are enabled', total));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_70_triggers IS
    'Whether every trigger on the app''s tables exists and fires.';
