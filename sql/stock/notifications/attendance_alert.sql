INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses)
VALUES
    ('attendance_alert', false, 'hold', '2 days', 'notif_attendance_alert', 'attendance', false);

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('attendance_alert', 'direct', 1,
     'Attendance below target{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your attendance'') }} is '
     '<below target>'
     '<way back>'),

    ('attendance_alert', 'direct', 2,
     'Attendance alert{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your attendance'') }} is '
     '<below target>'
     '<way back>'),

    ('attendance_alert', 'playful', 1,
     '📉 {% if out_of_reach %}Attendance{% else %}A little dip{% endif %}'
     '{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'Uh-oh'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ course_name | default(''Your attendance'') }} is '
     '<below target>'
     '<way back>{% if not out_of_reach %} 💪{% endif %}'),

    ('attendance_alert', 'playful', 2,
     '🛟 Rescue mission{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'Lifeboats out'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ course_name | default(''Your attendance'') }} is '
     '<below target>'
     '<way back> 🚣'),

    ('attendance_alert', 'roast', 1,
     'Your seat has filed a missing person report',
     -- body
     'Quite an achievement'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your attendance'') }} is '
     '<below target>'
     '<way back>'),

    ('attendance_alert', 'roast', 2,
     'Distance learning is not on offer',
     -- body
     'Your classmates think you''re a rumour'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your attendance'') }} is '
     '<below target>'
     '<way back>'),

    ('attendance_alert', 'motivational', 1,
     '{% if out_of_reach %}Finish strong{% else %}Your comeback starts now{% endif %}',
     -- body
     '{% if out_of_reach %}Every class counts{% else %}You can turn this round{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your attendance'') }} is '
     '<below target>'
     '<way back>'),

    ('attendance_alert', 'motivational', 2,
     'One class at a time',
     -- body
     '{% if out_of_reach %}Keep going{% else %}It''s within reach{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your attendance'') }} is '
     '<below target>'
     '<way back>');
