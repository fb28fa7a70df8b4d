INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('summary_ready', 'direct', 1,
     'Your summary is ready',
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
     'summary is ready in the app.'),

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
     'summary is ready.');
