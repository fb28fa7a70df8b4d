INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses, is_routine)
VALUES
    ('weekly_summary', false, 'hold', '18 hours', 'notif_weekly_summary', 'attendance', true, true);

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('weekly_summary', 'direct', 1,
     'Weekly attendance',
     -- body
    E'Your attendance so far'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '<overall>'
     '<courses>'),

    ('weekly_summary', 'direct', 2,
     'Attendance this week',
     -- body
    E'Your weekly figures'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '<overall>'
     '<courses>'),

    ('weekly_summary', 'playful', 1,
     '📊 Your week, wrapped',
     -- body
    E'Drum roll'
     '{% if first_name %}, {{ first_name }}{% endif %} 🥁'
     '<overall>'
     '<courses>'),

    ('weekly_summary', 'playful', 2,
     '🏆 The weekly scoreboard',
     -- body
    E'Scores are in'
     '{% if first_name %}, {{ first_name }}{% endif %}! 🎉'
     '<overall>'
     '<courses>'),

    ('weekly_summary', 'roast', 1,
     'Your weekly guest appearances',
     -- body
    E'We counted, so you can''t round up'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '<overall>'
     '<courses>'),

    ('weekly_summary', 'roast', 2,
     'The numbers kept receipts',
     -- body
    E'No excuses were included in this total'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '<overall>'
     '<courses>'),

    ('weekly_summary', 'motivational', 1,
     'Look how far you''ve come',
     -- body
    E'Each week builds on the last'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '<overall>'
     '<courses>'),

    ('weekly_summary', 'motivational', 2,
     'Ready for next week',
     -- body
    E'Know where you stand, then move up'
     '{% if first_name %}, {{ first_name }}{% endif %}.'
     '<overall>'
     '<courses>');
