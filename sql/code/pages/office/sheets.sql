-- Importing from the office. The gateway reads the files, and hands back the rows that differ.

CREATE FUNCTION attendrix_impl.shown_upload(wanted uuid) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    published bigint := (SELECT id FROM attendrix_impl.office_action
                         WHERE subject = 'upload ' || wanted);
    files json := (
        SELECT json_agg(json_build_object('place', place, 'kind', kind, 'name', name)
                        ORDER BY place)
        FROM attendrix_impl.office_upload WHERE id = wanted);
BEGIN
    RETURN CASE
        WHEN published IS NOT NULL THEN json_build_object('published', published)
        WHEN files IS NOT NULL THEN json_build_object(
            'files', files, 'version', attendrix_impl.call_importer('version'),
            'at', clock_timestamp(),
            'closures', ARRAY(SELECT closure FROM attendrix_impl.closures() AS closure))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.shown_upload IS
    'An upload''s files and the version of the tables, or the action that has published it.';

CREATE FUNCTION attendrix_impl.publish_upload(
    actor text, form jsonb, changes text, fingerprint text
)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    callers text := current_setting('attendrix.announce');
BEGIN
    PERFORM attendrix_impl.call_importer('lock');
    IF attendrix_impl.call_importer('version') IS DISTINCT FROM form ->> 'version' THEN
        PERFORM attendrix_impl.refuse(
            'Nothing was published, because the timetable has changed since you opened the page. '
            'This is what the sheets would change now.');
    END IF;
    PERFORM set_config('attendrix.announce', (NOT form ? 'silent')::text, true);
    PERFORM attendrix_impl.call_importer('save', changes);
    PERFORM set_config('attendrix.announce', callers, true);
    PERFORM attendrix_impl.record_action(
        actor, 'import', form ->> 'summary', NULL, 'upload ' || (form ->> 'id')::uuid, fingerprint);
    DELETE FROM attendrix_impl.office_upload WHERE id = (form ->> 'id')::uuid;
    PERFORM attendrix_impl.catch_up() WHERE NOT attendrix_impl.is_reading_bulk();
    RETURN '{}';
END $$;
COMMENT ON FUNCTION attendrix_impl.publish_upload IS
    'The action import. It saves only onto the tables that its page was made from.';
