-- The tables of install/ops.sql, from 0.1.0.

DROP TABLE attendrix_impl.fingerprint;

ALTER TABLE attendrix_impl.sweep_cursor
    ALTER after_user SET DEFAULT '00000000-0000-0000-0000-000000000000',
    ADD COLUMN resynced_at timestamptz;
