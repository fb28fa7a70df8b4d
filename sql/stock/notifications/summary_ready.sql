INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses)
VALUES
    ('summary_ready', false, 'hold', '7 days', NULL, 'attendance', false);

-- Each ends with the same figures. The first is also the subject and opening of a report's mail.

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body)
SELECT notification_type, tone, variant, title, body ||
     '{% if percent is defined %} '
     '{% if is_coordinator %}Attendance was {{ percent }}%'
     '{% if batch_count > 1 %} over {{ batch_count }} batches{% endif %}'
     '; students below a target: {{ students_below }}.'
     '{% else %}You attended {{ attended }} of {{ held }} classes ({{ percent }}%)'
     '{% if courses_below %}; courses below target: {{ courses_below }}{% endif %}.'
     '{% endif %}{% endif %}'
FROM (VALUES
    ('summary_ready', 'direct', 1,
     'Your {% if by_email %}{{ period_name }} attendance {% endif %}summary is ready',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     'Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready.'),

    ('summary_ready', 'direct', 2,
     'Summary ready',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     'Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready to read.'),

    ('summary_ready', 'playful', 1,
     '📦 Your summary is ready',
     -- body
     'Hot off the press'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '! Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready 🎉'),

    ('summary_ready', 'playful', 2,
     '🎬 Your recap is ready',
     -- body
     'Grab the popcorn'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready 🍿'),

    ('summary_ready', 'roast', 1,
     'Your summary is ready',
     -- body
     'Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. It''s shorter where you weren''t there.'),

    ('summary_ready', 'roast', 2,
     'The evidence is ready',
     -- body
     'Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. You may want to sit down, ideally in a classroom.'),

    ('summary_ready', 'motivational', 1,
     'Your summary is ready',
     -- body
     'Your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     '. See what you built, then build on it.'),

    ('summary_ready', 'motivational', 2,
     'Your progress is ready',
     -- body
     'Take stock'
     '{% if first_name %}, {{ first_name }}{% endif %}'
     ': your '
     '{% if period_name %}{{ period_name }} {% endif %}'
     'summary is ready.')
) AS wording (notification_type, tone, variant, title, body);
