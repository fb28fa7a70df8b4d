INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses)
VALUES
    ('class_rescheduled', true, 'bypass', '7 days', 'notif_class_rescheduled', 'classes', false);

-- <change> stands for what the class is now and what it was, which every tone says alike.

WITH phrase AS (
    SELECT
    '{% if time_kept %}on {{ start_date }} at {{ start_time }}'
    '{% if venue_changed %} has a change of room: it is now '
    '{% if venue %}in {{ venue }}{% else %}without a room{% endif %}'
    '{% if old_venue %} (it was in {{ old_venue }}){% endif %}'
    '{% if teacher_changed %}, and{% endif %}{% endif %}'
    '{% else %}'
    '{% if restored %}is back on and goes ahead after all'
    '{% elif start_time or venue %}is now'
    '{% else %}has changed{% endif %}'
    '{% if start_date %} on {{ start_date }}{% endif %}'
    '{% if start_time %} at {{ start_time }}{% endif %}'
    '{% if length_changed %} until <end>{% endif %}'
    '{% if venue %} in {{ venue }}{% elif venue_changed %} with no room yet{% endif %}'
    '{% if time_changed or length_changed %} (it was'
    '{% if time_changed %} on {{ old_start_date }} at {{ old_start_time }}{% endif %}'
    '{% if length_changed %} until <old end>{% endif %}'
    '{% if venue_changed and old_venue %} in {{ old_venue }}{% endif %}'
    '){% endif %}{% if teacher_changed %}, and{% endif %}{% endif %}'
    '{% if teacher_changed %} is now taught by {{ teacher_name | default(''someone else'') }}'
    '{% endif %}' AS change
), wording (notification_type, tone, variant, title, body) AS (
    VALUES
    ('class_rescheduled', 'direct', 1,
     '{{ course_name | default(''Your class'') }} '
     '{% if restored %}is back on{% else %}has changed{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }}<class title> '
     '<change>.'
     '<class details><reason line>'),

    ('class_rescheduled', 'direct', 2,
     'Timetable change: {{ course_name | default(''your class'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }}<class title> '
     '<change>'
     '. Please update your plans.'
     '<class details><reason line>'),

    ('class_rescheduled', 'playful', 1,
     '🔀 Plot twist for {{ course_name | default(''your class'') }}',
     -- body
     'Heads up'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ course_name | default(''Your class'') }}<class title> '
     '<change> 📍'
     '<class details><reason line>'),

    ('class_rescheduled', 'playful', 2,
     '🗓️ News about {{ course_name | default(''your class'') }}',
     -- body
     'Change of plan'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ course_name | default(''your class'') }}<class title> '
     '<change>'
     '. See you there! 👋'
     '<class details><reason line>'),

    ('class_rescheduled', 'roast', 1,
     '{{ course_name | default(''Your class'') }}: a fresh chance to be late',
     -- body
     '{{ course_name | default(''Your class'') }}<class title> '
     '<change>'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. "I didn''t know" has just stopped being an excuse.'
     '<class details><reason line>'),

    ('class_rescheduled', 'roast', 2,
     'Update your excuses',
     -- body
     'Take note'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ course_name | default(''your class'') }}<class title> '
     '<change>'
     '. Try being in the right place this time.'
     '<class details><reason line>'),

    ('class_rescheduled', 'motivational', 1,
     'New plan for {{ course_name | default(''your class'') }}',
     -- body
     '{{ course_name | default(''Your class'') }}<class title> '
     '<change>'
     '. Plans change'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ', and your goals don''t.'
     '<class details><reason line>'),

    ('class_rescheduled', 'motivational', 2,
     'Stay sharp: {{ course_name | default(''your class'') }}',
     -- body
     'You adapt well'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your class'') }}<class title> '
     '<change>'
     '. Keep your streak going.'
     '<class details><reason line>')
)
INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body)
SELECT notification_type, tone, variant,
       '{% if time_kept %}{% if venue_changed %}Room{% else %}Teacher{% endif %} change: '
       '{{ course_name }}{% else %}' || title || '{% endif %}',
       replace(body, '<change>', phrase.change)
FROM wording, phrase;
