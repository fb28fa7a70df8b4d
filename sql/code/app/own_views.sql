-- A team's view need have only the columns that it has a use for, in types of its own. setup()
-- wraps its query in one that has the stock columns, so no reader needs to know.

CREATE VIEW attendrix_impl.optional_column (part, name, fallback) AS
VALUES
    ('students', 'full_name', NULL),
    ('students', 'role', 'student'),
    ('students', 'batch_id', NULL),
    ('students', 'lab_group', NULL),
    ('students', 'enrolled_courses', NULL),
    ('students', 'tone', NULL),
    ('students', 'language', NULL),
    ('students', 'time_zone', NULL),
    ('students', 'time_format', NULL),
    ('students', 'notifications_enabled', 'true'),
    ('students', 'quiet_start', '22:00'),
    ('students', 'quiet_end', '07:00'),
    ('students', 'brief_time', '07:00'),
    ('students', 'reminder_minutes', '10'),
    ('students', 'mess_minutes', '30'),
    ('students', 'mess', NULL),
    ('students', 'attendance_target', NULL),
    ('enrolments', 'lab_group', NULL),
    ('enrolments', 'attendance_target', NULL),
    ('teachers', 'lab_group', '*'),
    ('classes', 'lab_group', NULL),
    ('classes', 'venue', NULL),
    ('classes', 'is_cancelled', 'false'),
    ('classes', 'is_extra_class', 'false'),
    ('classes', 'cancellation_reason', NULL),
    ('organisations', 'name', NULL),
    ('tasks', 'batch_id', NULL),
    ('tasks', 'task_type', NULL),
    ('tasks', 'description', NULL),
    ('tasks', 'due_at', NULL),
    ('tasks', 'exam_starts_at', NULL),
    ('tasks', 'exam_ends_at', NULL),
    ('tasks', 'venue', NULL),
    ('tasks', 'is_visible', 'true'),
    ('academic_events', 'batch_id', NULL),
    ('academic_events', 'description', NULL),
    ('google_integrations', 'google_email', NULL),
    ('google_integrations', 'calendar_id', NULL),
    ('google_integrations', 'colour', NULL),
    ('google_integrations', 'is_sync_enabled', 'true'),
    ('google_integrations', 'sync_status', NULL),
    ('google_integrations', 'vault_secret_id', NULL);
COMMENT ON VIEW attendrix_impl.optional_column IS
    'The columns that a team''s view may leave out, each with the value that it then has.';

CREATE VIEW attendrix_impl.further_column (part, name) AS
VALUES
    ('classes', 'title'), ('classes', 'teacher_id'), ('classes', 'teacher_name'),
    ('classes', 'link'), ('classes', 'note'), ('classes', 'details'), ('tasks', 'lab_group'),
    ('students', 'student_number'), ('students', 'own_groups'), ('enrolments', 'enrolled_from'),
    ('enrolments', 'enrolled_until');
COMMENT ON VIEW attendrix_impl.further_column IS
    'The columns that a team''s view may have beyond the stock ones, in any order and any type.';

CREATE VIEW attendrix_impl.no_further_columns AS
SELECT NULL::text AS title, NULL::text AS teacher_id, NULL::text AS teacher_name,
       NULL::text AS link, NULL::text AS note, NULL::jsonb AS details, NULL::text AS lab_group,
       NULL::text AS student_number, NULL::date AS enrolled_from, NULL::date AS enrolled_until,
       NULL::text AS own_groups;
COMMENT ON VIEW attendrix_impl.no_further_columns IS
    'One row of NULLs, in which a LATERAL query finds the further columns that a view lacks.';

CREATE FUNCTION attendrix_impl.columns_of(relation regclass)
RETURNS TABLE (place smallint, name text, type regtype)
STABLE BEGIN ATOMIC
    SELECT attnum, attname::text, atttypid::regtype FROM pg_catalog.pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped;
END;
COMMENT ON FUNCTION attendrix_impl.columns_of IS 'The columns of a table or view.';

CREATE FUNCTION attendrix_impl.stock_columns(part attendrix_impl.adapter_part)
RETURNS TABLE (place smallint, name text, type regtype)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE 'CREATE VIEW attendrix_impl.specimen AS ' || attendrix_impl.part_shape(part);
    RETURN QUERY SELECT * FROM attendrix_impl.columns_of(to_regclass('attendrix_impl.specimen'));
    DROP VIEW attendrix_impl.specimen;
END $$;
COMMENT ON FUNCTION attendrix_impl.stock_columns IS 'The columns of a stock view.';

CREATE FUNCTION attendrix_impl.fitted_column(
    name text, own_type regtype, stock_type regtype, fallback text
) RETURNS text
STABLE RETURN CASE
    WHEN own_type IS NULL THEN format('%L::%s', fallback, stock_type)
    WHEN stock_type IS NULL THEN format('own.%I', name)
    WHEN stock_type = 'uuid'::regtype
        THEN attendrix_impl.id_expression(format('own.%I', name), own_type)
    -- In these a NULL has a meaning of its own: no quiet hours, or no group.
    WHEN fallback IS NULL OR name IN ('quiet_start', 'quiet_end', 'lab_group')
        THEN format('own.%I::%s', name, stock_type)
    ELSE format('coalesce(own.%I::%s, %L)', name, stock_type, fallback)
END || format(' AS %I', name);
COMMENT ON FUNCTION attendrix_impl.fitted_column IS
    'The SQL for a stock column, from the team''s column of that name or without one.';

CREATE FUNCTION attendrix_impl.fit_own_view(part attendrix_impl.adapter_part) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    view regclass := to_regclass('attendrix_app.' || part.name);
    further text[] := ARRAY(
        SELECT name FROM attendrix_impl.further_column AS listed
        WHERE listed.part = (fit_own_view.part).name);
    fit record;
BEGIN
    IF attendrix_impl.view_fault(part) IS NULL THEN
        RETURN false;
    END IF;
    SELECT string_agg(attendrix_impl.fitted_column(name, own.type, stock.type, optional.fallback),
                      ', ' ORDER BY own.place, stock.place) AS columns,
           -- An id that is no uuid is probably the number that the college knows a student by.
           bool_or((fit_own_view.part).name = 'students' AND name = 'user_id'
                   AND own.type <> stock.type)
               AND NOT bool_or(name = 'student_number') AS is_numbered,
           array_agg(stock.name ORDER BY stock.place) AS known,
           bool_or(own.type IS DISTINCT FROM stock.type AND stock.type IS NOT NULL) AS differs,
           min(name) FILTER (WHERE own.type IS NULL AND optional.part IS NULL) AS lacking,
           min(name) FILTER (WHERE stock.type IS NULL AND name <> ALL (further)) AS stray,
           min(name) FILTER (WHERE stock.type = 'timestamptz'::regtype
                               AND own.type IN ('timestamp'::regtype, 'date'::regtype)) AS zoneless
    INTO fit
    FROM attendrix_impl.stock_columns(part) AS stock
    FULL JOIN attendrix_impl.columns_of(view) AS own USING (name)
    LEFT JOIN (
        SELECT * FROM attendrix_impl.optional_column AS listed
        WHERE listed.part = (fit_own_view.part).name
    ) AS optional USING (name);

    IF fit.lacking IS NOT NULL THEN
        RAISE invalid_object_definition USING
            MESSAGE = format('%s cannot be read: column "%s" does not exist', view, fit.lacking),
            HINT = 'That column is not optional. Create the view again with it.';
    ELSIF fit.stray IS NOT NULL THEN
        -- A misspelt column would pass for one that was left out.
        RAISE invalid_object_definition USING
            MESSAGE = format('%s has a column "%s" that attendrix does not know', view, fit.stray),
            HINT = format('Rename it or leave it out. The columns are: %s.',
                          array_to_string(fit.known || further, ', '));
    ELSIF fit.zoneless IS NOT NULL THEN
        RAISE invalid_object_definition USING
            MESSAGE = format('column "%s" of %s has no time zone', fit.zoneless, view),
            HINT = 'Name its zone, as in: starts::timestamp AT TIME ZONE ''Asia/Kolkata''.';
    ELSIF fit.differs THEN
        PERFORM attendrix_impl.write_part(part, format(
            'SELECT %s %s FROM (%s) AS own', fit.columns,
            CASE WHEN fit.is_numbered THEN ', own.user_id::text AS student_number' END,
            rtrim(pg_get_viewdef(view), ';')));
    END IF;
    RETURN fit.differs;
END $$;
COMMENT ON FUNCTION attendrix_impl.fit_own_view IS
    'Gives a team''s view the stock columns and types, unless it serves as it is. True if it did.';

CREATE FUNCTION attendrix_impl.has_own_tables() RETURNS boolean
STABLE RETURN (
    SELECT bool_and(attendrix_impl.is_own(part)) FROM attendrix_impl.adapter_part AS part
    WHERE part.name IN ('students', 'classes')
);
COMMENT ON FUNCTION attendrix_impl.has_own_tables IS
    'Whether the app''s schema is a team''s own, so that a stock name may mean something else.';

CREATE FUNCTION attendrix_impl.may_be_empty(part attendrix_impl.adapter_part) RETURNS boolean
STABLE RETURN attendrix_impl.is_optional(part) OR (
    (part).signature IS NULL AND attendrix_impl.has_own_tables() AND NOT EXISTS (
        -- One that has read a table must not lose its rows to a migration.
        SELECT FROM attendrix_impl.attached_part AS known
        WHERE known.name = (part).name AND known.source <> '' AND known.printed <> ''
          AND known.source <> attendrix_impl.part_shape(part))
);
COMMENT ON FUNCTION attendrix_impl.may_be_empty IS
    'Whether a stock view that does not fit the app''s tables is left empty instead of refused.';
