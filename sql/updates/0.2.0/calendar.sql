-- The tables of install/calendar.sql, from 0.1.0.

ALTER TABLE attendrix_impl.calendar_event
    ADD CONSTRAINT calendar_event_id_state_check
    CHECK (id_state IN ('free', 'taken', 'behind', 'barred'));

ALTER TABLE attendrix_impl.calendar_switch
    ADD CONSTRAINT calendar_switch_kind_check
    CHECK (kind IN ('class', 'exam', 'task', 'academic_event'));

ALTER TABLE attendrix_impl.connection
    ADD COLUMN show_after timestamptz NOT NULL DEFAULT '-infinity',
    ADD COLUMN newly_connected boolean NOT NULL DEFAULT false;
CREATE INDEX connection_unshown ON attendrix_impl.connection (show_after) WHERE NOT shown;
