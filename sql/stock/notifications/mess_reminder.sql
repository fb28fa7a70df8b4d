INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses, is_routine)
VALUES
    ('mess_reminder', false, 'bypass', '3 hours', 'notif_mess_reminder', 'dashboard', true, true);

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('mess_reminder', 'direct', 1,
     '{{ meal | default(''your meal'') | capitalize }}'
     '{% if start_time %} at {{ start_time }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ meal | default(''your meal'') | capitalize }} is served '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'direct', 2,
     '{{ meal | default(''your meal'') | capitalize }} '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ meal | default(''your meal'') | capitalize }} starts'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}'
     '{% if not start_time %} soon{% endif %}.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'playful', 1,
     '🍽️ {{ meal | default(''your meal'') | capitalize }} '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}',
     -- body
     'Hungry'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '? {{ meal | default(''your meal'') | capitalize }} is nearly ready'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %} 😋'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'playful', 2,
     '🥘 Something smells good',
     -- body
     'Follow your nose'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ meal | default(''your meal'') }} is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %} 👃'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'roast', 1,
     '{{ meal | default(''your meal'') | capitalize }}: perfect attendance expected',
     -- body
     'The one session you never skip'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ meal | default(''your meal'') | capitalize }} is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'roast', 2,
     'If only lectures came with food',
     -- body
     '{{ meal | default(''your meal'') | capitalize }} is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. We both know you''ll be early.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'motivational', 1,
     'Fuel up: {{ meal | default(''your meal'') }}',
     -- body
     'Good work needs good food'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ meal | default(''your meal'') | capitalize }} is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}'),

    ('mess_reminder', 'motivational', 2,
     'You''ve earned {{ meal | default(''your meal'') }}',
     -- body
     'Take a real break'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ meal | default(''your meal'') | capitalize }} is '
     '{% if minutes %}'
         'in {{ minutes }} minute{% if minutes != 1 %}s{% endif %}'
     '{% else %}'
         'soon'
     '{% endif %}'
     '{% if start_time %} ({{ start_time }}){% endif %}'
     '{% if mess_name %} at {{ mess_name }}{% endif %}.'
     '{% if menu %} On the menu: {{ menu }}{% endif %}');
