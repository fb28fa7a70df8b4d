INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses)
VALUES
    ('task_published', false, 'hold', '2 days', 'notif_task_published', 'tasks', false);

-- <dates> stands for the task's date and any others that came with it, in every tone alike.

WITH phrase AS (
    SELECT
    '{% if start_time %} It takes place{% if start_date %} on {{ start_date }}{% endif %}'
    ' at {{ start_time }}{% if venue %} in {{ venue }}{% endif %}.'
    '{% elif due_time %} It is due{% if due_date %} on {{ due_date }}{% endif %}'
    ' at {{ due_time }}.{% endif %}'
    '{% if count %} That makes {{ count }} new tasks, with'
    '{% for one in changes %}{% if not loop.first %} {{ one.task_title | default(''a task'') }}'
    '{% if one.course_name and one.course_name != course_name %} for {{ one.course_name }}'
    '{% endif %}{% if one.start_date %} on {{ one.start_date }} at {{ one.start_time }}'
    '{% if one.venue %} in {{ one.venue }}{% endif %}{% endif %}'
    '{% if not loop.last %},{% endif %}{% endif %}{% endfor %}'
    '{% if more %} and {{ more }} more{% endif %}.{% endif %}' AS dates
), wording (notification_type, tone, variant, title, body) AS (
    VALUES
    ('task_published', 'direct', 1,
     'New: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' has been published.'
     '<dates>'),

    ('task_published', 'direct', 2,
     'Published: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is now in your tasks.'
     '<dates>'),

    ('task_published', 'playful', 1,
     '📝 Fresh off the press',
     -- body
     'New quest'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' just landed 🚀'
     '<dates>'),

    ('task_published', 'playful', 2,
     '📬 You''ve got homework',
     -- body
     'Special delivery'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %} 📦'
     '<dates>'),

    ('task_published', 'roast', 1,
     'Something new to put off',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is out'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. See you the night before.'
     '<dates>'),

    ('task_published', 'roast', 2,
     'Work you can''t blame on attendance',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is up'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. This one finds you even at home.'
     '<dates>'),

    ('task_published', 'motivational', 1,
     'A new challenge',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is out'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. Ten minutes today will make it easier.'
     '<dates>'),

    ('task_published', 'motivational', 2,
     'Get a head start',
     -- body
     'Starting is the hardest part'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is ready for you.'
     '<dates>')
)
INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body)
SELECT notification_type, tone, variant, title,
       replace(body, '<dates>', phrase.dates)
FROM wording, phrase;
