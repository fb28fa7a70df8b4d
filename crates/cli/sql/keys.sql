-- The rest of tables.sql, which is quicker once the first rows are in.

CREATE INDEX ON attendrix_timetable.classes (starts_at);
CREATE INDEX ON attendrix_timetable.courses (code);

ALTER TABLE attendrix_timetable.classes
    ADD FOREIGN KEY (course_id) REFERENCES attendrix_timetable.courses,
    ADD FOREIGN KEY (teacher_id) REFERENCES attendrix_timetable.people ON DELETE SET NULL;

ALTER TABLE attendrix_timetable.seats
    ADD FOREIGN KEY (person_id) REFERENCES attendrix_timetable.people ON DELETE CASCADE;

ALTER TABLE attendrix_timetable.preferences
    ADD FOREIGN KEY (person_id) REFERENCES attendrix_timetable.people ON DELETE CASCADE;
