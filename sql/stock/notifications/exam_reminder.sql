INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses, is_routine)
VALUES
    ('exam_reminder', true, 'hold', '2 days', 'notif_exam_reminder', 'tasks', false, true);

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('exam_reminder', 'direct', 1,
     'Exam{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}.'),

    ('exam_reminder', 'direct', 2,
     'Exam reminder{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}'
     '. Arrive early.'),

    ('exam_reminder', 'playful', 1,
     '📚 Boss level ahead',
     -- body
     'Power up'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %} 🎮'),

    ('exam_reminder', 'playful', 2,
     '🧠 Brain, assemble!',
     -- body
     'Snacks ready'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '? {{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %} 🍫'),

    ('exam_reminder', 'roast', 1,
     'This one you should attend',
     -- body
     '{{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. A fine moment to meet the syllabus.'),

    ('exam_reminder', 'roast', 2,
     'All those lectures, one sitting',
     -- body
     '{{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. Yes, it includes the classes you skipped.'),

    ('exam_reminder', 'motivational', 1,
     'You''re ready for this',
     -- body
     '{{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}'
     '. Trust your preparation'
     '{% if first_name %}, {{ first_name }}{% endif %}.'),

    ('exam_reminder', 'motivational', 2,
     'Show what you know',
     -- body
     'Breathe'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ task_title | default(''Your exam'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if not start_time %} soon{% endif %}'
     ', and you know more than you think.');
