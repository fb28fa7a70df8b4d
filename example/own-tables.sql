-- A college whose tables are unlike Attendrix's, with a week of lessons from tomorrow on.
-- It is plain SQL. own-views.sql shows it to attendrix, and docs/own-tables.md explains how.

CREATE SCHEMA college;

CREATE TABLE college.person (
    person_no integer PRIMARY KEY,
    name      text NOT NULL,
    last_seen timestamptz
);

CREATE TABLE college.module (
    module_no integer PRIMARY KEY,
    title     text NOT NULL
);

-- A row for each seminar group of a module that someone is in.
CREATE TABLE college.registration (
    person_no integer REFERENCES college.person ON DELETE CASCADE,
    module_no integer REFERENCES college.module,
    seminar   text,
    PRIMARY KEY (person_no, module_no, seminar)
);

-- A lesson of no seminar group is a lecture, which is for the whole module.
CREATE TABLE college.lesson (
    lesson_no bigint PRIMARY KEY,
    module_no integer NOT NULL REFERENCES college.module,
    seminar   text,
    begins    timestamptz NOT NULL,
    minutes   integer NOT NULL,
    room      text,
    state     text NOT NULL DEFAULT 'planned' CHECK (state IN ('planned', 'called off'))
);

CREATE TABLE college.duty (
    duty_no   integer PRIMARY KEY,
    person_no integer NOT NULL REFERENCES college.person ON DELETE CASCADE,
    module_no integer NOT NULL REFERENCES college.module,
    seminar   text
);

INSERT INTO college.module (module_no, title) VALUES (1, 'Geology'), (2, 'Statistics');

INSERT INTO college.person (person_no, name)
SELECT number, 'Student ' || number FROM generate_series(101, 106) AS number
UNION ALL
VALUES (901, 'Lecturer'), (902, 'Tutor');

-- All six take Geology, three in each group. The first two also take Statistics.
INSERT INTO college.registration (person_no, module_no, seminar)
VALUES (101, 1, 'A'), (102, 1, 'A'), (103, 1, 'A'), (104, 1, 'B'), (105, 1, 'B'), (106, 1, 'B'),
       (101, 2, 'A'), (102, 2, 'A');

INSERT INTO college.duty (duty_no, person_no, module_no, seminar)
VALUES (1, 901, 1, NULL), (2, 901, 2, NULL), (3, 902, 1, 'A'), (4, 902, 1, 'B');

-- Lessons 11 to 14 are on the first day, 21 to 24 on the second, and so on.
INSERT INTO college.lesson (lesson_no, module_no, seminar, begins, minutes, room)
SELECT 10 * day + slot, module_no, seminar,
       date_trunc('hour', now()) + make_interval(days => day, hours => slot), 50, room
FROM generate_series(1, 5) AS day,
     (VALUES (1, 1, NULL, 'Great Hall'), (2, 1, 'A', 'Room 4'), (3, 1, 'B', 'Room 4'),
             (4, 2, NULL, 'Room 9')) AS daily (slot, module_no, seminar, room);
