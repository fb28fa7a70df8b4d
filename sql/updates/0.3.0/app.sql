-- The tables of install/app.sql, from 0.2.0.

CREATE INDEX enrolment_of_teacher ON attendrix_impl.enrolment (user_id) WHERE is_teacher;
