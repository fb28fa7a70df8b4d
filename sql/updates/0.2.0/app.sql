-- The tables of install/app.sql, from 0.1.0.

ALTER TABLE attendrix_impl.app_trigger
ADD CONSTRAINT app_trigger_events_check CHECK (events <@ '{INSERT,UPDATE,DELETE,TRUNCATE}');
