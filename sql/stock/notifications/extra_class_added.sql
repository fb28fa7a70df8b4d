-- ../phrases.sql has other wording for a teacher.

INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses)
VALUES
    ('extra_class_added', true, 'bypass', '7 days', NULL, 'classes', false);

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('extra_class_added', 'direct', 1,
     'Extra class{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     'There is an extra '
     '{% if course_name %}{{ course_name }}<class title> {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}.'
     '<class details><reason line>'),

    ('extra_class_added', 'direct', 2,
     'Class added{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     'Your timetable now has an extra '
     '{% if course_name %}{{ course_name }}<class title> {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}.'
     '<class details><reason line>'),

    ('extra_class_added', 'playful', 1,
     '✨ Bonus round{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'Guess what'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '? There''s an extra '
     '{% if course_name %}{{ course_name }}<class title> {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %} 📚'
     '<class details><reason line>'),

    ('extra_class_added', 'playful', 2,
     '🎁 Encore{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'Back by popular demand'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': an extra '
     '{% if course_name %}{{ course_name }}<class title> {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %} 🎤'
     '<class details><reason line>'),

    ('extra_class_added', 'roast', 1,
     'Extra class{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'There''s an extra '
     '{% if course_name %}{{ course_name }}<class title> {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. One more for your collection of near misses.'
     '<class details><reason line>'),

    ('extra_class_added', 'roast', 2,
     'A chance to fix that percentage',
     -- body
     'Someone saw your attendance'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ', and scheduled an extra '
     '{% if course_name %}{{ course_name }}<class title> {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}.'
     '<class details><reason line>'),

    ('extra_class_added', 'motivational', 1,
     'An extra chance{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'There''s an extra '
     '{% if course_name %}{{ course_name }}<class title> {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. It''s one more chance to get ahead.'
     '<class details><reason line>'),

    ('extra_class_added', 'motivational', 2,
     'Go the extra class{% if course_name %}: {{ course_name }}{% endif %}',
     -- body
     'Take the opportunity'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': an extra '
     '{% if course_name %}{{ course_name }}<class title> {% endif %}'
     'class'
     '{% if start_date %} on {{ start_date }}{% endif %}'
     '{% if start_time %} at {{ start_time }}{% endif %}'
     '{% if venue %} in {{ venue }}{% endif %}'
     '. Effort adds up.'
     '<class details><reason line>');
