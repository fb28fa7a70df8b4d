-- The part of this version's update that needs its own code.

DO $$
BEGIN
    -- Otherwise setup() does the same.
    IF pg_catalog.to_regclass('attendrix_app.students') IS NOT NULL THEN
        PERFORM attendrix_impl.attach_triggers();
        PERFORM attendrix_impl.begin_publishing();
    END IF;
END $$;

-- 0.1.0's triggers called these.
DROP FUNCTION IF EXISTS
    attendrix_impl.on_academic_events, attendrix_impl.on_batches, attendrix_impl.on_classes,
    attendrix_impl.on_courses, attendrix_impl.on_integrations, attendrix_impl.on_offerings,
    attendrix_impl.on_tasks, attendrix_impl.on_users;
