CREATE TABLE attendrix_impl.fingerprint (
    audience jsonb PRIMARY KEY,
    hash numeric NOT NULL
);
COMMENT ON TABLE attendrix_impl.fingerprint IS
    'A checksum of what each audience''s calendars held at the last sweep.';

CREATE TABLE attendrix_impl.sweep_cursor (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    after_user uuid NOT NULL
);
COMMENT ON TABLE attendrix_impl.sweep_cursor IS
    'Where the sweep''s round of the students has got to.';
