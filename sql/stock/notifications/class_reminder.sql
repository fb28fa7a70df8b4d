INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses, is_routine)
VALUES
    ('class_reminder', true, 'bypass', '1 hour', 'notif_class_reminder', 'classes', true, true);

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('class_reminder', 'direct', 1,
     '{{ course_name | default(''Your class'') }} '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }}<class title> starts '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %}, at {{ start_time }}{% if venue %},{% endif %}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}.'
     '<class details>'),

    ('class_reminder', 'direct', 2,
     'Next class: {{ course_name | default(''your class'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }}<class title> begins '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}.'
     '{% if start_time %} Start time: {{ start_time }}.{% endif %}'
     '<class details>'),

    ('class_reminder', 'playful', 1,
     '⏰ {{ course_name | default(''Your class'') }} '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}',
     -- body
     'Time to roll'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ course_name | default(''Your class'') }}<class title> kicks off '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %} 🎒'
     '<class details>'),

    ('class_reminder', 'playful', 2,
     '🎒 Bag, pen, {{ course_name | default(''your class'') }}!',
     -- body
     'Psst'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ', {{ course_name | default(''your class'') }}<class title> starts '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '. Your favourite seat misses you 💺'
     '<class details>'),

    ('class_reminder', 'roast', 1,
     '{{ course_name | default(''Your class'') }} '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '. Yes, today',
     -- body
     'Bold of you to still be here'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your class'') }}<class title> starts '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     ', and attendance does not mark itself.'
     '<class details>'),

    ('class_reminder', 'roast', 2,
     'Your attendance called',
     -- body
     'It sounded worried'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your class'') }}<class title> is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '. Surprise everyone and turn up.'
     '<class details>'),

    ('class_reminder', 'motivational', 1,
     'Show up for {{ course_name | default(''your class'') }}',
     -- body
     'You''ve got this'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your class'') }}<class title> starts '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '. Every class you attend counts.'
     '<class details>'),

    ('class_reminder', 'motivational', 2,
     'One class closer',
     -- body
     '{{ course_name | default(''Your class'') }}<class title> begins '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '. Walk in ready'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': small steps build big semesters.'
     '<class details>');
