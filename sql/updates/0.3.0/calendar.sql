-- The tables of install/calendar.sql, from 0.2.0.

INSERT INTO attendrix_impl.job (kind, subject, args)
SELECT 'show_google_status', user_id, pg_catalog.jsonb_strip_nulls(pg_catalog.jsonb_build_object(
           'user_id', user_id, 'connecting', nullif(newly_connected, false)))
FROM attendrix_impl.connection
WHERE NOT shown;
ALTER TABLE attendrix_impl.connection
    DROP shown, DROP show_after, DROP newly_connected,
    ADD is_paused boolean NOT NULL DEFAULT false,
    ADD is_kept_out boolean NOT NULL DEFAULT false;

ALTER TABLE attendrix_impl.calendar_event ADD own_fields jsonb;

CREATE TABLE attendrix_impl.revocation (
    id uuid PRIMARY KEY,
    user_id uuid NOT NULL,
    google_email text NOT NULL,
    google_subject text,
    refresh_token text,
    remove_calendar boolean NOT NULL,
    calendar_id text,
    give_up_at timestamptz NOT NULL DEFAULT now() + interval '30 days'
);
COMMENT ON TABLE attendrix_impl.revocation IS
    'Grants to revoke, by their grant_id. The sealed token stays until Google has answered.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.revocation', '');

INSERT INTO attendrix_impl.revocation SELECT * FROM attendrix_impl.farewell;
UPDATE attendrix_impl.revocation SET give_up_at = DEFAULT WHERE refresh_token IS NOT NULL;
ALTER EXTENSION attendrix DROP TABLE attendrix_impl.farewell;
DROP TABLE attendrix_impl.farewell;
