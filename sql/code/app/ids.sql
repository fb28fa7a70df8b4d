-- Our ids are uuids. An app's other ids become uuids by a fixed rule, so nothing has to be stored.
-- Views and indexes of the app's call these, so they name nothing internal and never change.

CREATE FUNCTION attendrix.id(app_id text) RETURNS uuid
IMMUTABLE PARALLEL SAFE RETURN CASE
    WHEN app_id COLLATE "C" ~ '^(0|[1-9][0-9]{0,31})$' THEN lpad(app_id, 32, '0')
    WHEN app_id COLLATE "C" ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN app_id
    ELSE md5(app_id)
END::uuid;
COMMENT ON FUNCTION attendrix.id(text) IS
    'The uuid by which attendrix knows an id of the app''s. A uuid stays, a whole number is padded '
    'with zeros, and any other text gives its MD5.';

CREATE FUNCTION attendrix.id(app_id bigint) RETURNS uuid
IMMUTABLE PARALLEL SAFE RETURN CASE
    WHEN app_id >= 0 THEN lpad(app_id::text, 32, '0')
    ELSE md5(app_id::text)
END::uuid;
COMMENT ON FUNCTION attendrix.id(bigint) IS
    'The same for a number: 42 gives 00000000-0000-0000-0000-000000000042.';

CREATE FUNCTION attendrix_impl.id_expression(value text, type regtype) RETURNS text
STABLE RETURN format(CASE
    WHEN type = 'uuid'::regtype THEN '%s'
    WHEN type IN ('smallint'::regtype, 'integer'::regtype, 'bigint'::regtype)
        THEN 'attendrix.id(%s)'
    ELSE 'attendrix.id(%s::text)'
END, value);
COMMENT ON FUNCTION attendrix_impl.id_expression IS
    'The SQL that makes a uuid of a value of this type, the same in a view as in an index.';
