-- The notification types that come with attendrix. Their wording is in wording/.

DELETE FROM attendrix_impl.stock_template;
DELETE FROM attendrix_impl.stock_type;

INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path)
VALUES
    ('class_reminder',    true,  'bypass', '1 hour',   'notif_class_reminder',    'classes'),
    ('class_cancelled',   true,  'bypass', '7 days',   'notif_class_cancelled',   'classes'),
    ('class_rescheduled', true,  'bypass', '7 days',   'notif_class_rescheduled', 'classes'),
    ('extra_class_added', true,  'bypass', '7 days',   NULL,                      'classes'),
    ('timetable_changed', true,  'bypass', '7 days',   NULL,                      'calendar'),
    ('academic_event_changed', true, 'hold', '7 days', NULL,                      'calendar'),
    ('mess_reminder',     false, 'bypass', '3 hours',  'notif_mess_reminder',     'dashboard'),
    ('task_published',    false, 'hold',   '2 days',   'notif_task_published',    'tasks'),
    ('task_changed',      true,  'hold',   '7 days',   'notif_task_due_soon',     'tasks'),
    ('task_due_soon',     false, 'hold',   '1 day',    'notif_task_due_soon',     'tasks'),
    ('exam_reminder',     true,  'hold',   '2 days',   'notif_exam_reminder',     'tasks'),
    ('staff_announcement', false, 'hold',  '2 days',   NULL,                      'dashboard'),
    ('urgent_announcement', true, 'bypass', '1 day',   NULL,                      'dashboard'),
    ('daily_brief',       false, 'hold',   '3 hours',  'notif_daily_brief',       'dashboard'),
    ('attendance_alert',  false, 'hold',   '2 days',   'notif_attendance_alert',  'attendance'),
    ('weekly_summary',    false, 'hold',   '18 hours', 'notif_weekly_summary',    'attendance'),
    ('summary_ready',     false, 'hold',   '7 days',   NULL,                      'attendance');
