-- A tick is a function that a scheduler calls. stock/ticks.sql lists them.

CREATE FUNCTION attendrix_impl.note_tick(job text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.tick
    SET ran_at = now()
    WHERE job_name = (
        SELECT job_name FROM attendrix_impl.tick WHERE job_name = job FOR UPDATE SKIP LOCKED
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.note_tick IS
    'Records that a tick ran, whoever called it, if its transaction commits. Never waits.';
