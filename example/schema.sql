-- The tables of an attendance app, as attendrix expects to find them.
--
-- Table and column names are those of the Attendrix app. The types are ours, and deliberately
-- plain: attendrix casts what it reads, so an app may use an enum wherever this file uses text.
-- There are no checks on values either, because attendrix has to cope with bad rows.

-- Who studies where -------------------------------------------------------------------------------

CREATE TABLE semesters (
    semester_id   uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    semester_name text NOT NULL,
    is_active     boolean DEFAULT true,
    start_date    date NOT NULL,
    end_date      date NOT NULL  -- the last day, included
);

-- One year's intake of one department. Summaries treat each as an organisation.
CREATE TABLE batches (
    batch_id        text PRIMARY KEY,
    semester_id     uuid REFERENCES semesters (semester_id),
    department_id   text NOT NULL,
    department_name text NOT NULL
);

CREATE TABLE users (
    id                    uuid PRIMARY KEY DEFAULT gen_random_uuid(),  -- also the OneSignal external id
    full_name             text NOT NULL,           -- pushes use its first word
    email                 text NOT NULL,
    role                  text DEFAULT 'student',  -- student, faculty or admin
    batch_id              text REFERENCES batches (batch_id),
    department_id         text,
    -- An array whose elements are a course id, or an object such as
    --   {"courseId": "CS201_A", "labSubBatch": {"sub_batch": "L1"}, "attendance": {"required": 75}}
    -- with camelCase or snake_case keys.
    enrolled_courses      jsonb,
    lab_group             text,                    -- for courses whose element names no sub_batch
    min_attendance_target integer,
    amplix_balance        integer DEFAULT 0,       -- the app's points, which attendrix ignores
    updated_at            timestamptz DEFAULT now()
);

-- A student who has no row here gets these defaults.
CREATE TABLE user_preferences (
    user_id                     uuid PRIMARY KEY REFERENCES users (id) ON DELETE CASCADE,

    -- How a push reads
    action_tone                 text DEFAULT 'playful',  -- or direct, motivational, roast
    language                    text DEFAULT 'en',
    time_format                 text DEFAULT '12h',      -- or 24h
    timezone                    text DEFAULT 'Asia/Kolkata',

    -- When the phone stays silent
    notifications_enabled       boolean DEFAULT true,    -- overrides every switch below
    quiet_hours_enabled         boolean DEFAULT true,
    quiet_hours_start           time DEFAULT '22:00',
    quiet_hours_end             time DEFAULT '07:00',

    -- Classes
    notif_class_cancelled       boolean DEFAULT true,
    notif_class_rescheduled     boolean DEFAULT true,
    notif_class_reminder        boolean DEFAULT true,
    notif_reminder_minutes      integer DEFAULT 10,

    -- Meals
    user_mess                   text DEFAULT '',         -- a mess's id or name
    notif_mess_reminder         boolean DEFAULT true,
    notif_mess_reminder_minutes integer DEFAULT 30,
    notif_breakfast_reminder    boolean DEFAULT true,
    notif_lunch_reminder        boolean DEFAULT true,
    notif_evening_tea_reminder  boolean DEFAULT true,
    notif_dinner_reminder       boolean DEFAULT true,

    -- Coursework
    notif_task_published        boolean DEFAULT true,
    notif_task_due_soon         boolean DEFAULT true,
    notif_exam_reminder         boolean DEFAULT true,

    -- Attendance and digests
    notif_attendance_alert      boolean DEFAULT true,
    attendance_threshold        integer DEFAULT 80,      -- percent
    notif_daily_brief           boolean DEFAULT true,
    daily_brief_time            time DEFAULT '07:00',
    notif_weekly_summary        boolean DEFAULT true,
    enable_apod                 boolean DEFAULT true,

    updated_at                  timestamptz DEFAULT now()
);

-- The timetable -----------------------------------------------------------------------------------

CREATE TABLE courses (
    course_code text PRIMARY KEY,
    is_lab      boolean DEFAULT false,
    course_name text NOT NULL  -- the title of its calendar events
);

-- Students enrol in an offering of a course. Its course_id is the code, "_" and anything.
CREATE TABLE batch_courses (
    offering_id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    course_id   text,
    course_code text NOT NULL REFERENCES courses (course_code),
    batch_id    text NOT NULL REFERENCES batches (batch_id)
);

-- An offering that is open to every batch.
CREATE TABLE elective_courses (
    offering_id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    course_id   text,
    course_code text NOT NULL REFERENCES courses (course_code)
);

-- One row for each meeting. A change here is what calendars and phones follow.
CREATE TABLE classes (
    class_id            uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    course_id           text NOT NULL,
    lab_group           text,  -- NULL or empty: everyone on the course
    batch_id            text NOT NULL REFERENCES batches (batch_id),
    semester_id         uuid NOT NULL REFERENCES semesters (semester_id),
    scheduled_start     timestamptz NOT NULL,
    scheduled_end       timestamptz NOT NULL,
    venue               text,
    is_cancelled        boolean DEFAULT false,
    cancellation_reason text,
    is_extra_class      boolean DEFAULT false,  -- always announced when it is inserted
    is_plus_slot        boolean DEFAULT false,  -- an ordinary class to attendrix
    updated_at          timestamptz DEFAULT now()
);
CREATE INDEX classes_by_course ON classes (course_id, scheduled_start);
CREATE INDEX classes_by_start ON classes (scheduled_start);

-- A student was present at every past class that has no row here.
CREATE TABLE absences (
    absence_id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    class_id   uuid NOT NULL REFERENCES classes (class_id) ON DELETE CASCADE,
    user_id    uuid NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    marked_at  timestamptz DEFAULT now(),
    CONSTRAINT absent_once UNIQUE (user_id, class_id)
);

-- Coursework and the academic year ----------------------------------------------------------------

-- An assignment has a due_date; an exam has a start, an end and a venue.
CREATE TABLE tasks (
    task_id     uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    title       text NOT NULL,
    description text,
    task_type   text NOT NULL,
    is_visible  boolean DEFAULT true,
    course_code text NOT NULL REFERENCES courses (course_code),
    batch_id    text REFERENCES batches (batch_id),  -- NULL: every batch that takes the course
    semester_id uuid NOT NULL REFERENCES semesters (semester_id),
    due_date    timestamptz,
    exam_start  timestamptz,
    exam_end    timestamptz,
    venue       text
);

-- How far each student has got with a task.
CREATE TABLE student_task_records (
    task_id uuid REFERENCES tasks (task_id) ON DELETE CASCADE,
    user_id uuid REFERENCES users (id) ON DELETE CASCADE,
    status  text,
    PRIMARY KEY (user_id, task_id)
);

-- Holidays and the like, in whole days.
CREATE TABLE academic_calendar_events (
    event_id    uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    event_name  text NOT NULL,
    description text,
    event_type  text NOT NULL,
    semester_id uuid NOT NULL REFERENCES semesters (semester_id),
    start_date  date NOT NULL,
    end_date    date NOT NULL  -- the last day, included
);

-- Meals -------------------------------------------------------------------------------------------

CREATE TABLE messes (
    mess_id text PRIMARY KEY,
    name    text NOT NULL
);

CREATE TABLE mess_menu (
    mess_id text REFERENCES messes (mess_id),
    weekday integer NOT NULL,  -- 1 is Monday
    meal    text NOT NULL,     -- breakfast, lunch, eveningTea or dinner
    menu    text NOT NULL
);

-- Written by attendrix, read by the phone ---------------------------------------------------------

-- NASA's Astronomy Picture of the Day.
CREATE TABLE apod (
    apod_date    date PRIMARY KEY,
    media_type   text,
    title        text NOT NULL,
    description  text NOT NULL,  -- plain text
    image_url    text,
    hd_image_url text,
    blur_hash    text,           -- filled in by the app
    fetched_at   timestamptz DEFAULT now()
);

-- The state of a student's Google connection. The phone shows "connected" for sync_status 'active'.
CREATE TABLE user_google_integrations (
    user_id           uuid PRIMARY KEY REFERENCES users (id) ON DELETE CASCADE,
    is_sync_enabled   boolean DEFAULT true,
    sync_status       text,
    last_error        text,
    last_synced_at    timestamptz,
    google_email      text NOT NULL,
    calendar_id       text,
    calendar_color_id text,
    vault_secret_id   uuid NOT NULL,  -- where the app kept the refresh token before attendrix
    updated_at        timestamptz DEFAULT now()
);

-- Left by the app's earlier calendar sync: the event that it made for each class.
CREATE TABLE user_calendar_events (
    user_id         uuid REFERENCES users (id) ON DELETE CASCADE,
    class_id        uuid,
    google_event_id text NOT NULL,
    PRIMARY KEY (user_id, class_id)
);
