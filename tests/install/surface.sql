-- What the catalogue offers, as lines of a release's surface.txt. A function has a line for each
-- number of arguments that it can be called with, so it may gain trailing ones that have defaults.
WITH routine AS (
    SELECT pg_proc.*, pronamespace::regnamespace || '.' || proname AS name
    FROM pg_proc
    WHERE pronamespace::regnamespace::text IN ('attendrix', 'attendrix_app')
), parameter AS (
    SELECT routine.oid, own.name, format_type(own.type, NULL) AS type,
           coalesce(own.mode, 'i') IN ('o', 't') AS is_result,
           pg_get_function_arg_default(routine.oid, own.place::integer) AS fallback,
           row_number() OVER (PARTITION BY routine.oid, coalesce(own.mode, 'i') IN ('o', 't')
                              ORDER BY own.place) AS place
    FROM routine,
         unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames, proargmodes)
             WITH ORDINALITY AS own (type, name, mode, place)
), relation AS (
    SELECT oid, relnamespace::regnamespace || '.' || relname AS name
    FROM pg_class
    WHERE relnamespace::regnamespace::text IN ('attendrix', 'attendrix_app')
      AND relkind IN ('r', 'p', 'v', 'c')
), grantee (name) AS (
    VALUES ('public'), ('attendrix_app'), ('attendrix_gateway'), ('attendrix_monitor')
)
SELECT format('function %s(%s) returns %s%s', routine.name,
              (SELECT string_agg(concat(name, ' ', type, ' = ' || fallback), ', ' ORDER BY place)
               FROM parameter
               WHERE parameter.oid = routine.oid AND NOT is_result AND place <= given),
              CASE WHEN proretset THEN 'setof ' END, format_type(prorettype, NULL))
FROM routine, generate_series(pronargs - pronargdefaults, pronargs::integer) AS given
UNION
SELECT format('result %s %s %s %s', routine.name, place, parameter.name, type)
FROM routine JOIN parameter USING (oid)
WHERE is_result
UNION
SELECT format('column %s %s %s %s', name, attnum, attname, format_type(atttypid, atttypmod))
FROM relation JOIN pg_attribute ON attrelid = relation.oid
WHERE attnum > 0 AND NOT attisdropped
UNION
SELECT format('right %s EXECUTE %s', grantee.name, routine.name)
FROM routine, grantee
WHERE has_function_privilege(grantee.name, routine.oid, 'EXECUTE')
UNION
SELECT format('right %s %s %s', grantee.name, action, relation.name)
FROM relation, grantee, unnest('{SELECT, INSERT, UPDATE, DELETE}'::text[]) AS action
WHERE has_table_privilege(grantee.name, relation.oid, action)
UNION
SELECT concat_ws(' ', 'setting', name, vartype, unit, '=', quote_nullable(boot_val))
FROM pg_settings
WHERE starts_with(name, 'attendrix.')
UNION
SELECT 'notification_type ' || notification_type FROM attendrix.active_notification_types
UNION
SELECT format('tick %s %s', job_name, command) FROM attendrix.ticks
