//! Students' Google calendars follow the timetable.
