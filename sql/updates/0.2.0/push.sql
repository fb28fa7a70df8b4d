-- The tables of install/push.sql, from 0.1.0.

ALTER TABLE attendrix.notification_log
    ADD COLUMN task_finished boolean NOT NULL DEFAULT false,
    ADD CONSTRAINT outcome_is_known CHECK (outcome IN (
        'pending', 'held', 'sending', 'accepted', 'no_device', 'switched_off', 'quiet_hours',
        'expired', 'superseded', 'obsolete', 'capped', 'before_cutover', 'failed'
    ));
COMMENT ON COLUMN attendrix.notification_log.task_finished IS
    'It was dropped because the student had finished its task, and gets no second chance.';

-- 0.1.0 recorded this in the reason alone.
UPDATE attendrix.notification_log
SET task_finished = true
WHERE outcome OPERATOR(pg_catalog.=) 'obsolete'
  AND reason OPERATOR(pg_catalog.=) 'the student has finished the task';

ALTER TABLE attendrix_impl.class_notice
    ADD CONSTRAINT kind_is_known CHECK (kind IN ('cancelled', 'restored', 'moved', 'added'));
