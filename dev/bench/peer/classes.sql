-- The peer's own copy of the timetable, whose trigger adds a job for each cancellation.

CREATE TABLE peer_classes (LIKE classes INCLUDING ALL);
INSERT INTO peer_classes TABLE classes;
CREATE INDEX ON users USING gin (enrolled_courses jsonb_path_ops);

CREATE FUNCTION peer_note_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM graphile_worker.add_job('class_changed', json_build_object(
        'course_id', NEW.course_id, 'dedup_key', gen_random_uuid()));
    RETURN NULL;
END $$;
CREATE TRIGGER changed AFTER UPDATE OF is_cancelled ON peer_classes
FOR EACH ROW EXECUTE FUNCTION peer_note_change();
ANALYZE peer_classes, users;
