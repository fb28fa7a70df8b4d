-- The text of docs/reference.md. It uses nothing that versions of Postgres print in different ways.
WITH reader (place, role, label) AS (
    VALUES (1, 'attendrix_app', 'app'), (2, 'attendrix_gateway', 'gateway'), (3, 'attendrix_monitor', 'monitor')
), function AS (
    SELECT p.pronamespace::regnamespace::text AS schema, p.proname, pg_get_function_identity_arguments(p.oid) COLLATE "C" AS arguments,
           format(E'### %s\n\n`%s(%s)`  \nReturns `%s`. For: %s.\n\n%s\n', p.proname, p.proname, a.inputs,
                  coalesce(CASE WHEN p.proretset THEN 'SETOF ' ELSE '' END || '(' || a.outputs || ')', replace(pg_get_function_result(p.oid), 'timestamp with time zone', 'timestamptz')),
                  CASE WHEN has_function_privilege('public', p.oid, 'EXECUTE') THEN 'everyone' ELSE coalesce(
                      (SELECT string_agg(label, ', ' ORDER BY place) FROM reader WHERE has_function_privilege(role, p.oid, 'EXECUTE')), 'superuser') END,
                  replace(obj_description(p.oid, 'pg_proc'), '<', '&lt;')) AS entry,
           format('| `%s(%s)` | %s |', p.proname, a.inputs, obj_description(p.oid, 'pg_proc')) AS line
    FROM pg_proc p, LATERAL (
        SELECT string_agg(argument || coalesce(' = ' || regexp_replace(pg_get_function_arg_default(p.oid, n::integer), '::[a-z \[\]]+$', ''), ''), ', ' ORDER BY n)
                   FILTER (WHERE coalesce(p.proargmodes[n], 'i') = 'i') AS inputs,
               string_agg(argument, ', ' ORDER BY n) FILTER (WHERE p.proargmodes[n] IN ('o', 't')) AS outputs
        FROM unnest(coalesce(p.proallargtypes, p.proargtypes::oid[])) WITH ORDINALITY t (type, n),
             concat_ws(' ', p.proargnames[n], replace(replace(format_type(type, NULL), 'timestamp with time zone', 'timestamptz'), ' without time zone', '')) argument) a
    WHERE p.pronamespace IN ('attendrix'::regnamespace, 'attendrix_app'::regnamespace)
), relation AS (
    SELECT c.relnamespace::regnamespace::text AS schema, c.relname, c.relkind,
           format(E'### %s\n\n%s\n\nRead by: %s.%s\n\n| Column | Type | Note |\n|---|---|---|\n%s\n', c.relname, obj_description(c.oid, 'pg_class'),
                  CASE WHEN has_table_privilege('public', c.oid, 'SELECT') THEN 'everyone' ELSE coalesce(
                      (SELECT string_agg(label, ', ' ORDER BY place) FROM reader WHERE has_table_privilege(role, c.oid, 'SELECT')), 'superuser') END,
                  (SELECT ' Written by: ' || string_agg(label, ', ' ORDER BY place) || '.' FROM reader WHERE has_table_privilege(role, c.oid, 'INSERT')),
                  a.rows) AS entry,
           format('| `%s` | %s | %s |', c.relname, a.list, obj_description(c.oid, 'pg_class')) AS line
    FROM pg_class c, LATERAL (
        SELECT string_agg(format('| `%s` | `%s` | %s|', attname, type, replace(col_description(c.oid, attnum), '<', '&lt;') || ' '), E'\n' ORDER BY attnum) AS rows,
               string_agg(format('`%s %s`', attname, type), ', ' ORDER BY attnum) AS list
        FROM pg_attribute, replace(replace(format_type(atttypid, NULL), 'timestamp with time zone', 'timestamptz'), ' without time zone', '') type
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) a
    WHERE c.relnamespace IN ('attendrix'::regnamespace, 'attendrix_app'::regnamespace) AND c.relkind IN ('r', 'v')
), setting AS (
    SELECT name, format('| `%s` | %s | %s | %s |', name, coalesce('`' || nullif(shown[1], '') || '`', 'none'), shown[2] || ' to ' || shown[3], short_desc) AS line
    FROM pg_settings, LATERAL (
        SELECT array_agg(coalesce(
            (SELECT ms / size || suffix FROM (VALUES (86400000, 'd'), (3600000, 'h'), (60000, 'min'), (1000, 's'), (1, 'ms')) u (size, suffix)
             WHERE ms % size = 0 ORDER BY size DESC LIMIT 1), value) ORDER BY n) AS shown
        FROM unnest(ARRAY[boot_val, min_val, max_val]) WITH ORDINALITY v (value, n),
             LATERAL (SELECT CASE unit WHEN 'ms' THEN value::bigint WHEN 's' THEN value::bigint * 1000 END) m (ms)) s
    WHERE starts_with(name, 'attendrix.')
)
SELECT format($page$# Reference

[Settings](#settings) · [Functions](#functions) · [Views](#views) · [Tables](#tables) · [The adapter](#the-adapter)

This page is generated from the catalogue, so `\df+ attendrix.*` and `\d+` in psql say the same. To change it,
change the `COMMENT` and run `UPDATE_REFERENCE=1 cargo xtask test --test operations reference`.

Functions, views and tables are in schema `attendrix`. What is in `attendrix_impl` may change in any release.
*app*, *gateway* and *monitor* are the roles `attendrix_app`, `attendrix_gateway` and `attendrix_monitor`.

## Settings

Set them in `postgresql.conf` or with `ALTER SYSTEM`, then reload.

| Setting | Default | Range | Meaning |
|---|---|---|---|
%s

## Functions

%s
## Views

%s
## Tables

%s
## The adapter

These are in schema `attendrix_app`. [The app adapter](app-adapter.md) says how to replace one.

| View | Columns | Holds |
|---|---|---|
%s

| Function | Does |
|---|---|
%s
$page$,
    (SELECT string_agg(line, E'\n' ORDER BY name COLLATE "C") FROM setting),
    (SELECT string_agg(entry, E'\n' ORDER BY proname, arguments) FROM function WHERE schema = 'attendrix'),
    (SELECT string_agg(entry, E'\n' ORDER BY relname) FROM relation WHERE schema = 'attendrix' AND relkind = 'v'),
    (SELECT string_agg(entry, E'\n' ORDER BY relname) FROM relation WHERE schema = 'attendrix' AND relkind = 'r'),
    (SELECT string_agg(line, E'\n' ORDER BY relname) FROM relation WHERE schema = 'attendrix_app'),
    (SELECT string_agg(line, E'\n' ORDER BY proname) FROM function WHERE schema = 'attendrix_app'))
