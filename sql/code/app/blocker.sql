-- What keeps a worker from working: its queue, or the way to the app's tables.

CREATE FUNCTION attendrix_impl.blocker(queue text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.queue_exists(queue) THEN
        RETURN format('queue "%s" does not exist; run attendrix.setup()', queue);
    ELSIF attendrix_impl.is_queue_guarded(queue) THEN
        RETURN format('row security is on for queue "%s"; switch it off, or run ALTER ROLE '
                      'attendrix_worker BYPASSRLS', queue);
    ELSIF NOT attendrix_impl.is_attached() THEN
        RETURN 'the app''s tables are not attached; run attendrix.setup()';
    ELSIF attendrix_impl.source_blocker() IS NOT NULL THEN
        RETURN attendrix_impl.source_blocker();
    END IF;
    RETURN (
        SELECT 'the queue is paused' FROM attendrix_impl.queue AS known
        WHERE known.name = queue AND known.paused_at IS NOT NULL
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.blocker IS
    'Why the queue''s worker may take no new work, or NULL.';
