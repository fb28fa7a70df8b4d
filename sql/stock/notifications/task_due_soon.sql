INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses, is_routine)
VALUES
    ('task_due_soon', false, 'hold', '1 day', 'notif_task_due_soon', 'tasks', false, true);

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('task_due_soon', 'direct', 1,
     'Due soon: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}.'),

    ('task_due_soon', 'direct', 2,
     'Deadline: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}'
     '. Submit it before then.'),

    ('task_due_soon', 'playful', 1,
     '⏳ Tick tock',
     -- body
     'Nearly time'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %} 📝'),

    ('task_due_soon', 'playful', 2,
     '🏁 Final lap',
     -- body
     'Home stretch'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %} 🏃'),

    ('task_due_soon', 'roast', 1,
     'Remember {{ task_title | default(''a task'') }}?',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. Your traditional start time has arrived.'),

    ('task_due_soon', 'roast', 2,
     'The deadline will attend, even if you don''t',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. Now would be a daring time to begin.'),

    ('task_due_soon', 'motivational', 1,
     'Finish strong',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}'
     '. One focused session will do it'
     '{% if first_name %}, {{ first_name }}{% endif %}.'),

    ('task_due_soon', 'motivational', 2,
     'Almost there',
     -- body
     'You can close this out'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is due'
     '{% if due_date %} on {{ due_date }}{% endif %}'
     '{% if due_time %} at {{ due_time }}{% endif %}'
     '{% if not due_time %} soon{% endif %}.');
