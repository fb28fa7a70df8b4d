-- What would go wrong silently if we followed a source: each with its fix.

CREATE FUNCTION attendrix_impl.server_refusals(server jsonb, our_slots text[], is_new boolean)
RETURNS TABLE (fault text, fix text)
STABLE BEGIN ATOMIC
    SELECT fault, fix
    FROM (VALUES
        ((server ->> 'version')::integer < 130000,
         'the source is older than PostgreSQL 13',
         'Upgrade it.'),
        (server -> 'has_extension' = 'true',
         'the source has the attendrix extension itself',
         'Name the hosted database. Where the extension is, setup() is all that it needs.'),
        (jsonb_path_exists(
             nullif(server -> 'slots', 'null') - coalesce(our_slots, '{}'), '$.* ? (@ == true)'),
         'another companion, of 0.2.0, is following the source, and both would send every push',
         'Update that one instead, or run attendrix.unfollow() there.'),
        (server -> 'others_schemas' <> '[]' AND server -> 'has_extension' = 'false',
         format('the source has a schema %s that is not ours', server #>> '{others_schemas,0}'),
         'Rename that schema.'),
        (is_new AND server -> 'others_schemas' = '[]' AND server ->> 'others_login' IS NOT NULL,
         format('another companion has followed the source as %s', server ->> 'others_login'),
         'Run attendrix.unfollow() on that one. If it is gone, use its login, or at the source: '
         'DROP SCHEMA attendrix, attendrix_source CASCADE.')
    ) AS checked (is_so, fault, fix)
    WHERE is_so;
END;
COMMENT ON FUNCTION attendrix_impl.server_refusals IS 'What is wrong with the source as a whole.';

CREATE FUNCTION attendrix_impl.table_fault(
    found attendrix_impl.surveyed_table, columns text[], lost text[], role text,
    OUT fault text, OUT fix text
)
STABLE BEGIN ATOMIC
    SELECT fault, fix
    FROM format('%I.%I', (found).schema_name, (found).table_name) AS name
    CROSS JOIN LATERAL (VALUES
        (1, (found).kind IS NULL OR (found).kind NOT IN ('r', 'p', 'v', 'm', 'f'),
         'is not at the source',
         'Check its spelling and its schema. If it has gone for good, run attendrix.follow() '
         'again.'),
        (2, to_regclass(name) IS NOT NULL AND NOT EXISTS (
                SELECT FROM attendrix_impl.mirror WHERE attendrix_impl.mirror_name(mirror) = name),
         'is also a table of this database''s own',
         'A companion begins empty: follow() makes the app''s tables. Use a new database.'),
        (3, lost <> '{}' OR columns = '{}',
         'has no column ' || coalesce(nullif(array_to_string(lost, ', '), ''), 'that we read'),
         'Give it back, or name the columns that it has in follow()''s "tables", as '
         'docs/hosted.md#migrations shows.'),
        (4, columns && (found).unreadable,
         'may not be read by ' || role,
         format('At the source: GRANT USAGE ON SCHEMA %I TO %2$I; GRANT SELECT ON %3$s TO %2$I.',
                (found).schema_name, role, name)),
        (5, (found).is_filtered,
         'has row security that binds our role, so its mirror would silently lack rows',
         format('At the source: ALTER ROLE %I BYPASSRLS. Or use a member of the role that owns the '
                'table, with NO FORCE ROW LEVEL SECURITY.', role))
    ) AS listed (place, is_so, fault, fix)
    WHERE is_so
    ORDER BY place
    LIMIT 1;
END;
COMMENT ON FUNCTION attendrix_impl.table_fault IS
    'The first reason why these columns of a table cannot be mirrored, or NULLs.';
