-- What the library knows: its settings, and how the workers are.

CREATE FUNCTION attendrix_impl.setting(name text) RETURNS interval
STABLE RETURN current_setting('attendrix.' || name)::interval;
COMMENT ON FUNCTION attendrix_impl.setting IS 'One of our settings that is a length of time.';

CREATE FUNCTION attendrix_impl.worker_status() RETURNS jsonb
LANGUAGE c AS 'MODULE_PATHNAME', 'worker_status_wrapper';
COMMENT ON FUNCTION attendrix_impl.worker_status IS
    'The library''s version, and what each worker last reported.';

CREATE FUNCTION attendrix_impl.configuration_faults() RETURNS jsonb
LANGUAGE c AS 'MODULE_PATHNAME', 'configuration_faults_wrapper';
COMMENT ON FUNCTION attendrix_impl.configuration_faults IS
    'What is wrong with each part of the settings and secrets, or null.';
