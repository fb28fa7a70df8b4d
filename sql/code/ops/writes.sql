-- Jobs that write to the app, on one server. On a companion, companion/exchange.sql words them.

CREATE FUNCTION attendrix_impl.run_write(kind text, args jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
BEGIN
    IF kind = 'show_google_status' THEN
        PERFORM attendrix_impl.show_status(args);
    ELSE
        PERFORM attendrix_impl.call_adapter(
            kind, ARRAY(SELECT jsonb_array_elements_text(args -> 'arguments')));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.run_write IS
    'Calls the function of the adapter that a job is named after.';
