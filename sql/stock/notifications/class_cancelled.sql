-- ../phrases.sql has other wording for a class that only loses a room, and for a teacher.

INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses)
VALUES
    ('class_cancelled', true, 'bypass', '7 days', 'notif_class_cancelled', 'classes', false);

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('class_cancelled', 'direct', 1,
     '{{ course_name | default(''Your class'') }} is cancelled',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }}<class title>'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled.'
     '<next class>{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'direct', 2,
     'Cancelled: {{ course_name | default(''your class'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '{{ course_name | default(''Your class'') }}<class title>'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' has been cancelled. You do not need to attend.'
     '<next class>{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'playful', 1,
     '🎉 {{ course_name | default(''Your class'') }} is cancelled',
     -- body
     'Surprise free time'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! {{ course_name | default(''Your class'') }}<class title>'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled 🛋️'
     '<next class>{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'playful', 2,
     '☕ Cancelled: {{ course_name | default(''your class'') }}',
     -- body
     'Good news'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ course_name | default(''your class'') }}<class title>'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled. Chai break? ☕'
     '<next class>{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'roast', 1,
     '{{ course_name | default(''Your class'') }} is cancelled',
     -- body
     '{{ course_name | default(''Your class'') }}<class title>'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. For once, not showing up is the right answer.'
     '<next class>{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'roast', 2,
     'Cancelled before you could skip it',
     -- body
     'They beat you to it'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': {{ course_name | default(''your class'') }}<class title>'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled. Your percentage thanks them.'
     '<next class>{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'motivational', 1,
     '{{ course_name | default(''Your class'') }} is cancelled',
     -- body
     '{{ course_name | default(''Your class'') }}<class title>'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. That time is yours now: make it count.'
     '<next class>{% if reason %} Reason: {{ reason }}{% endif %}'),

    ('class_cancelled', 'motivational', 2,
     'Time gained: {{ course_name | default(''your class'') }} is cancelled',
     -- body
     'You just got time back'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. {{ course_name | default(''Your class'') }}<class title>'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     ' is cancelled, so get a step ahead.'
     '<next class>{% if reason %} Reason: {{ reason }}{% endif %}');
