INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses, is_routine)
VALUES
    ('daily_brief', false, 'hold', '3 hours', 'notif_daily_brief', 'dashboard', true, true);

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('daily_brief', 'direct', 1,
     'Today: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'Your day'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '<events>{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}<exam hall>{% endfor %}'),

    ('daily_brief', 'direct', 2,
     'Your schedule: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'Today''s plan'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '<events>{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}<exam hall>{% endfor %}'),

    ('daily_brief', 'playful', 1,
     '☀️ Today: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'Here''s today''s adventure'
     '{% if first_name %}, {{ first_name }}{% endif %} 🗺️'
     '<events>{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}<exam hall>{% endfor %}'),

    ('daily_brief', 'playful', 2,
     '🌤️ On today''s menu: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'Hello'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! Coming up 👇'
     '<events>{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}<exam hall>{% endfor %}'),

    ('daily_brief', 'roast', 1,
     'Today: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}'
     ', in theory',
     -- body
    E'Here''s what you''ll be tempted to skip'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '<events>{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}<exam hall>{% endfor %}'),

    ('daily_brief', 'roast', 2,
     'You have '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}'
     '. Allegedly',
     -- body
    E'Your bed will cope without you'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '<events>{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}<exam hall>{% endfor %}'),

    ('daily_brief', 'motivational', 1,
     'Own today: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'One thing at a time'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '<events>{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}<exam hall>{% endfor %}'),

    ('daily_brief', 'motivational', 2,
     'A new day: '
     '{% if classes %}'
         '{{ classes | length }} class{% if classes | length != 1 %}es{% endif %}'
     '{% else %}'
         'no classes'
     '{% endif %}'
     '{% if tasks %}'
         ' and {{ tasks | length }} task{% if tasks | length != 1 %}s{% endif %}'
     '{% endif %}',
     -- body
    E'Make it a good one'
     '{% if first_name %}, {{ first_name }}{% endif %}:'
     '<events>{% for class in classes %}'
         '\n{{ class.start_time }} {{ class.course_name }}'
         '{% if class.venue %}, {{ class.venue }}{% endif %}'
     '{% endfor %}'
     '{% for task in tasks %}\n{{ task.due_time }} {{ task.task_title }}<exam hall>{% endfor %}');
