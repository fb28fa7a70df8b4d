-- The published timetable, and attendance.

-- How the app's rows differ from what is published.
\ir cleaning.sql
\ir stances.sql
\ir identity.sql
\ir differences.sql

-- Which differences are published, and when.
\ir verdicts.sql
\ir publishing.sql
\ir following.sql
\ir review.sql

-- What a student has.
\ir items.sql
\ir attendance.sql
