-- The tables that imports fill. They are no part of the extension, and outlast it.
-- crates/import/src/college.rs has a struct for each row.

CREATE SCHEMA attendrix_timetable;
COMMENT ON SCHEMA attendrix_timetable IS 'A college''s timetable, as `attendrix import` keeps it.';

CREATE TABLE attendrix_timetable.college (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- The release that gave these tables their form.
    format text NOT NULL,
    memory json NOT NULL
);
COMMENT ON TABLE attendrix_timetable.college IS
    'What a later import may leave out: the zone, and each term with its sheets and its roll.';

CREATE TABLE attendrix_timetable.people (
    id uuid PRIMARY KEY,
    number text,
    name text NOT NULL,
    email text,
    role text NOT NULL CHECK (role IN ('student', 'teacher')),
    groups text,
    has_left boolean NOT NULL DEFAULT false
);
COMMENT ON TABLE attendrix_timetable.people IS
    'Everyone who has ever been imported. "number" is their id in the sheet.';

CREATE TABLE attendrix_timetable.courses (
    id text PRIMARY KEY,
    code text NOT NULL,
    name text NOT NULL
);
COMMENT ON TABLE attendrix_timetable.courses IS
    'Every course that has had a class, once for each term. After the first, its id is CODE@DAY.';

CREATE TABLE attendrix_timetable.classes (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    course_id text NOT NULL,
    lab_group text,
    starts_at timestamptz NOT NULL,
    ends_at timestamptz NOT NULL,
    room text,
    title text,
    teacher_id uuid,
    teacher_name text,
    link text,
    note text,
    is_cancelled boolean NOT NULL DEFAULT false,
    reason text,
    is_imported boolean NOT NULL DEFAULT false,
    as_imported jsonb,
    CONSTRAINT ends_after_it_starts CHECK (ends_at > starts_at),
    CONSTRAINT has_a_likely_year CHECK (starts_at > '1600-01-01Z' AND ends_at < '9999-01-01Z')
);
COMMENT ON TABLE attendrix_timetable.classes IS
    'Each class. One that was edited by hand has the row as the sheet gives it in "as_imported".';

CREATE FUNCTION attendrix_timetable.keep_as_imported() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.as_imported := to_jsonb(OLD);
    RETURN NEW;
END $$;
COMMENT ON FUNCTION attendrix_timetable.keep_as_imported IS
    'Lets the next import tell an edit by hand from a change in the sheet.';

CREATE TRIGGER keep_as_imported BEFORE UPDATE ON attendrix_timetable.classes FOR EACH ROW
WHEN (OLD.is_imported AND OLD.as_imported IS NULL AND OLD IS DISTINCT FROM NEW
      AND current_setting('attendrix_timetable.importing', true) IS DISTINCT FROM 'on')
EXECUTE FUNCTION attendrix_timetable.keep_as_imported();

CREATE TABLE attendrix_timetable.seats (
    person_id uuid,
    course_id text COLLATE "C",
    lab_group text COLLATE "C",
    is_teacher boolean NOT NULL,
    is_listed boolean NOT NULL,
    PRIMARY KEY (person_id, course_id, lab_group)
);
COMMENT ON TABLE attendrix_timetable.seats IS
    'Who is in which course and group: as the enrolments list it, or as follows from the groups.';

CREATE TABLE attendrix_timetable.holidays (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    name text NOT NULL,
    first_day date NOT NULL,
    last_day date NOT NULL
);
COMMENT ON TABLE attendrix_timetable.holidays IS 'The days on which a weekly slot has no class.';

CREATE TABLE attendrix_timetable.preferences (
    person_id uuid PRIMARY KEY,
    notifications_enabled boolean NOT NULL,
    tone text NOT NULL CHECK (tone IN ('direct', 'playful', 'roast', 'motivational')),
    time_format text NOT NULL CHECK (time_format IN ('12h', '24h')),
    quiet_start time,
    quiet_end time,
    brief_time time NOT NULL,
    reminder_minutes integer NOT NULL,
    switches jsonb NOT NULL
);
COMMENT ON TABLE attendrix_timetable.preferences IS
    'What people have chosen on their own page. No import touches it.';
