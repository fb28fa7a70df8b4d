INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('task_published', 'direct', 1,
     'New: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' has been published.'
     '{% if start_time %}'
         ' It takes place'
         '{% if start_date %} on {{ start_date }}{% endif %}'
         '{% if start_time %} at {{ start_time }}{% endif %}'
         '{% if venue %} in {{ venue }}{% endif %}.'
     '{% elif due_time %}'
         ' It is due'
         '{% if due_date %} on {{ due_date }}{% endif %}'
         '{% if due_time %} at {{ due_time }}{% endif %}.'
     '{% endif %}'),

    ('task_published', 'direct', 2,
     'Published: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is now in your tasks.'
     '{% if start_time %}'
         ' It takes place'
         '{% if start_date %} on {{ start_date }}{% endif %}'
         '{% if start_time %} at {{ start_time }}{% endif %}'
         '{% if venue %} in {{ venue }}{% endif %}.'
     '{% elif due_time %}'
         ' It is due'
         '{% if due_date %} on {{ due_date }}{% endif %}'
         '{% if due_time %} at {{ due_time }}{% endif %}.'
     '{% endif %}'),

    ('task_published', 'playful', 1,
     '📝 Fresh off the press',
     -- body
     'New quest'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' just landed 🚀'
     '{% if start_time %}'
         ' It takes place'
         '{% if start_date %} on {{ start_date }}{% endif %}'
         '{% if start_time %} at {{ start_time }}{% endif %}'
         '{% if venue %} in {{ venue }}{% endif %}.'
     '{% elif due_time %}'
         ' It is due'
         '{% if due_date %} on {{ due_date }}{% endif %}'
         '{% if due_time %} at {{ due_time }}{% endif %}.'
     '{% endif %}'),

    ('task_published', 'playful', 2,
     '📬 You''ve got homework',
     -- body
     'Special delivery'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %} 📦'
     '{% if start_time %}'
         ' It takes place'
         '{% if start_date %} on {{ start_date }}{% endif %}'
         '{% if start_time %} at {{ start_time }}{% endif %}'
         '{% if venue %} in {{ venue }}{% endif %}.'
     '{% elif due_time %}'
         ' It is due'
         '{% if due_date %} on {{ due_date }}{% endif %}'
         '{% if due_time %} at {{ due_time }}{% endif %}.'
     '{% endif %}'),

    ('task_published', 'roast', 1,
     'Something new to put off',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is out'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. See you the night before.'
     '{% if start_time %}'
         ' It takes place'
         '{% if start_date %} on {{ start_date }}{% endif %}'
         '{% if start_time %} at {{ start_time }}{% endif %}'
         '{% if venue %} in {{ venue }}{% endif %}.'
     '{% elif due_time %}'
         ' It is due'
         '{% if due_date %} on {{ due_date }}{% endif %}'
         '{% if due_time %} at {{ due_time }}{% endif %}.'
     '{% endif %}'),

    ('task_published', 'roast', 2,
     'Work you can''t blame on attendance',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is up'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. This one finds you even at home.'
     '{% if start_time %}'
         ' It takes place'
         '{% if start_date %} on {{ start_date }}{% endif %}'
         '{% if start_time %} at {{ start_time }}{% endif %}'
         '{% if venue %} in {{ venue }}{% endif %}.'
     '{% elif due_time %}'
         ' It is due'
         '{% if due_date %} on {{ due_date }}{% endif %}'
         '{% if due_time %} at {{ due_time }}{% endif %}.'
     '{% endif %}'),

    ('task_published', 'motivational', 1,
     'A new challenge',
     -- body
     '{{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is out'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. Ten minutes today will make it easier.'
     '{% if start_time %}'
         ' It takes place'
         '{% if start_date %} on {{ start_date }}{% endif %}'
         '{% if start_time %} at {{ start_time }}{% endif %}'
         '{% if venue %} in {{ venue }}{% endif %}.'
     '{% elif due_time %}'
         ' It is due'
         '{% if due_date %} on {{ due_date }}{% endif %}'
         '{% if due_time %} at {{ due_time }}{% endif %}.'
     '{% endif %}'),

    ('task_published', 'motivational', 2,
     'Get a head start',
     -- body
     'Starting is the hardest part'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ task_title | default(''A task'') }}'
     '{% if course_name %} for {{ course_name }}{% endif %}'
     ' is ready for you.'
     '{% if start_time %}'
         ' It takes place'
         '{% if start_date %} on {{ start_date }}{% endif %}'
         '{% if start_time %} at {{ start_time }}{% endif %}'
         '{% if venue %} in {{ venue }}{% endif %}.'
     '{% elif due_time %}'
         ' It is due'
         '{% if due_date %} on {{ due_date }}{% endif %}'
         '{% if due_time %} at {{ due_time }}{% endif %}.'
     '{% endif %}');
