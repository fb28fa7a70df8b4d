-- The published timetable, and attendance.

-- How the app's rows and seats differ from what is published.
\ir cleaning.sql
\ir versions.sql
\ir scanning.sql
\ir seats.sql

-- Which differences are published, and when.
\ir accidents.sql
\ir identity.sql
\ir publishing.sql
\ir door.sql
\ir refresh.sql
\ir review.sql

-- What a student has.
\ir items.sql
\ir attendance.sql
\ir attendance_falls.sql
