-- The importer's tables. They are no part of the extension, so its functions are called by name.
-- crates/cli/sql/ has them.

CREATE FUNCTION attendrix_impl.imported_schema() RETURNS text
STABLE RETURN (
    -- Only a superuser chooses the app's schema. Anyone might make one of this name.
    SELECT app_schema FROM attendrix_impl.attachment
    WHERE app_schema = 'attendrix_timetable' AND NOT attendrix_impl.is_following()
      AND to_regproc(app_schema || '.save') IS NOT NULL
);
COMMENT ON FUNCTION attendrix_impl.imported_schema IS
    'The schema of the importer''s tables; NULL if the timetable is an app''s.';

CREATE FUNCTION attendrix_impl.call_importer(name text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer text;
BEGIN
    IF attendrix_impl.imported_schema() IS NULL THEN
        PERFORM attendrix_impl.refuse('This timetable is kept by an app, so it is changed there.');
    END IF;
    EXECUTE format('SELECT %I.%I(%s)', attendrix_impl.imported_schema(), name, (
        SELECT string_agg(format('$1[%s]', place), ', ')
        FROM generate_subscripts(arguments, 1) AS place))
    INTO answer USING arguments;
    RETURN answer;
END $$;
COMMENT ON FUNCTION attendrix_impl.call_importer IS
    'Calls a function of the importer''s schema, each of which takes text.';

CREATE FUNCTION attendrix_impl.take_turn_to_edit() RETURNS void
BEGIN ATOMIC
    SELECT pg_advisory_xact_lock(hashtextextended('attendrix_timetable', 0));
END;
COMMENT ON FUNCTION attendrix_impl.take_turn_to_edit IS
    'Keeps the office''s other actions, and imports, out until this transaction ends.';

CREATE FUNCTION attendrix_impl.is_reading_bulk() RETURNS boolean
STABLE RETURN (
    SELECT (sum(cardinality(keys)) > attendrix_impl.bulk_size()
            OR bool_or(keys IS NULL AND xact IS NOT NULL)) IS TRUE
    FROM attendrix_impl.touch WHERE source = ANY (attendrix_impl.sources())
);
COMMENT ON FUNCTION attendrix_impl.is_reading_bulk IS
    'Whether the workers have yet to scan a change that is too large for a page to.';

CREATE FUNCTION attendrix_impl.messages_for(people uuid[]) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    decisions jsonb := attendrix_impl.news_decisions(people, everywhere => false);
    names jsonb := attendrix_impl.names_of(people);
BEGIN
    RETURN to_json(ARRAY(
        SELECT json_build_object(
            'user_id', person, 'to', names -> person::text ->> 0, 'title', title, 'body', body,
            'reason', CASE WHEN outcome = 'superseded' THEN 'only their calendar changes'
                           WHEN NOT would_send THEN reason
                      END)
        FROM unnest(people) WITH ORDINALITY AS asked (person, place),
             attendrix_impl.as_preview(decisions -> person::text)
        ORDER BY place));
END $$;
COMMENT ON FUNCTION attendrix_impl.messages_for IS
    'What a release would tell each of these people: Message of crates/import/src/samples.rs.';

CREATE FUNCTION attendrix_impl.try_import(changes text, people uuid[]) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    messages json;
BEGIN
    PERFORM attendrix_impl.take_turn_to_edit(), attendrix_impl.call_importer('save', changes);
    messages := attendrix_impl.messages_for(people);
    PERFORM attendrix_impl.undo();
EXCEPTION WHEN triggered_action_exception THEN
    RETURN messages;
END $$;
COMMENT ON FUNCTION attendrix_impl.try_import IS
    'messages_for(), as if the part of an import that concerns these people had been saved.';
