-- Who is looking at a page. It is judged anew at each request, so a right ends when it is taken.

CREATE TYPE attendrix_impl.visitor AS (
    address text,
    -- NULL for a member of the office who has no timetable.
    user_id uuid,
    name text,
    time_zone text,
    time_format text,
    is_member boolean,
    -- They are a member, and have signed in lately enough and in a way that counts.
    may_enter_office boolean
);
COMMENT ON TYPE attendrix_impl.visitor IS 'Whoever has a session.';

CREATE FUNCTION attendrix_impl.visitor_with(secret text, needs_person boolean)
RETURNS attendrix_impl.visitor
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '3s' AS $$
DECLARE
    known attendrix_impl.session;
    visitor attendrix_impl.visitor;
BEGIN
    SELECT * INTO known FROM attendrix_impl.session
    WHERE secret_hash = attendrix_impl.hashed(secret) AND expires_at > now();
    IF known.user_id IS NOT NULL AND needs_person THEN
        PERFORM attendrix_impl.require_attached();
        SELECT user_id, left(full_name, 200), left(time_zone, 200), left(time_format, 200)
        INTO visitor.user_id, visitor.name, visitor.time_zone, visitor.time_format
        FROM attendrix_app.students AS person
        WHERE user_id = known.user_id AND EXISTS (
            SELECT FROM attendrix_app.email_addresses
            WHERE user_id = known.user_id AND attendrix_impl.name_key(address) = known.address);
    ELSE
        visitor.user_id := known.user_id;
    END IF;
    visitor.address := known.address;
    visitor.is_member := attendrix_impl.is_office_member(known.address, is_by_oidc => false);
    visitor.may_enter_office := visitor.is_member AND known.created_at > now() - interval '7 days'
        AND attendrix_impl.is_office_member(known.address, known.is_by_oidc);
    IF visitor.user_id IS NULL AND NOT visitor.is_member THEN
        RAISE invalid_authorization_specification USING MESSAGE = 'nobody has this session';
    END IF;
    -- Days and times in JSON are then local. The caller's own SET clause ends this.
    PERFORM set_config('timezone', CASE
        WHEN attendrix_impl.is_time_zone(visitor.time_zone)
            THEN attendrix_impl.trimmed(visitor.time_zone)
        ELSE current_setting('attendrix.default_time_zone')
    END, true);
    RETURN visitor;
END $$;
COMMENT ON FUNCTION attendrix_impl.visitor_with IS
    'Whose a session is, or an error. The office needs no person, and so works while the app''s '
    'tables are away.';

CREATE FUNCTION attendrix_impl.refuse(words text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = words;
END $$;
COMMENT ON FUNCTION attendrix_impl.refuse IS
    'Ends an action. The form is shown again, with these words.';

CREATE FUNCTION attendrix_impl.typed(form jsonb, field text) RETURNS text
IMMUTABLE RETURN nullif(attendrix_impl.trimmed(replace(form ->> field, E'\r\n', E'\n')), '');
COMMENT ON FUNCTION attendrix_impl.typed IS 'A field of a form, or NULL if it was left blank.';

CREATE FUNCTION attendrix_impl.typed_day(form jsonb, field text DEFAULT 'day') RETURNS date
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    day text := attendrix_impl.typed(form, field);
BEGIN
    -- Postgres would guess at 03/04/2027.
    IF day !~ '^2\d{3}-\d\d?-\d\d?$' THEN
        RAISE invalid_datetime_format;
    END IF;
    RETURN day::date;
EXCEPTION WHEN data_exception THEN
    PERFORM attendrix_impl.refuse(format('“%s” is not a day such as %s.', left(day, 40),
                                         current_date));
END $$;
COMMENT ON FUNCTION attendrix_impl.typed_day IS
    'A day from a form, NULL if it is blank, or a refusal.';

CREATE FUNCTION attendrix_impl.typed_time(form jsonb, field text) RETURNS time
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    clock text := attendrix_impl.typed(form, field);
BEGIN
    IF clock !~ '^([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?$' THEN
        PERFORM attendrix_impl.refuse(format('“%s” is not a time such as 14:30.', left(clock, 40)));
    END IF;
    RETURN clock::time;
END $$;
COMMENT ON FUNCTION attendrix_impl.typed_time IS 'The same for a time of day.';

CREATE FUNCTION attendrix_impl.typed_instant(day date, clock time) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF day IS NULL OR clock IS NULL THEN
        PERFORM attendrix_impl.refuse('Give both the day and the time.');
    ELSIF (day + clock)::timestamptz::timestamp <> day + clock THEN
        PERFORM attendrix_impl.refuse(
            format('The clocks skip %s on %s.', left(clock::text, 5), day));
    END IF;
    RETURN day + clock;
END $$;
COMMENT ON FUNCTION attendrix_impl.typed_instant IS
    'A local day and time as an instant, or a refusal.';

CREATE FUNCTION attendrix_impl.counted(number bigint, one text, several text) RETURNS text
IMMUTABLE RETURN number::text || ' ' || CASE number WHEN 1 THEN one ELSE several END;
COMMENT ON FUNCTION attendrix_impl.counted IS 'A number with its noun.';
