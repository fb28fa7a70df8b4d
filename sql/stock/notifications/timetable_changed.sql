INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses)
VALUES
    ('timetable_changed', true, 'bypass', '7 days', NULL, 'calendar', false);

-- <digest> stands for the counts and the changes, which every tone says alike.

WITH phrase AS (
    SELECT
    '{{ count | default(''Some'') }} of your classes{% if tasks %} and tasks{% endif %}'
    '{% if events %} and days{% endif %} changed'
    '{% if cancelled %} · {{ cancelled }} cancelled{% endif %}'
    '{% if reassigned %} · {{ reassigned }} no longer yours{% endif %}'
    '{% if moved %} · {{ moved }} moved{% endif %}'
    '{% if restored %} · {{ restored }} back on{% endif %}'
    '{% if added %} · {{ added }} extra{% endif %}'
    '{% if tasks %} · {{ tasks }} in your tasks{% endif %}'
    '{% if events %} · {{ events }} in the academic calendar{% endif %}.'
    '{% if not lines and course_name %} The first is {{ course_name }}'
    '{% if start_date %} on {{ start_date }}{% endif %}'
    '{% if start_time %} at {{ start_time }}{% endif %}.{% endif %}'
    '{% if reason %} Reason{% if cancelled and cancelled != count %} for cancelling{% endif %}:'
    ' {{ reason }}{% endif %}<lines>' AS digest
), wording (notification_type, tone, variant, title, body) AS (
    VALUES
    ('timetable_changed', 'direct', 1,
     'Your timetable has changed',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '<digest>'),

    ('timetable_changed', 'direct', 2,
     'Timetable update',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}'
     '<digest>'),

    ('timetable_changed', 'playful', 1,
     '🔀 Timetable shuffle!',
     -- body
     'Big shake-up'
     '{% if first_name %}, {{ first_name }}{% endif %} 👀 '
     '<digest>'),

    ('timetable_changed', 'playful', 2,
     '🗓️ Your timetable got a remix',
     -- body
     'Fresh news'
     '{% if first_name %}, {{ first_name }}{% endif %}! '
     '<digest>'),

    ('timetable_changed', 'roast', 1,
     'The timetable you never learned has changed',
     -- body
     'No great loss'
     '{% if first_name %}, {{ first_name }}{% endif %}. '
     '<digest>'),

    ('timetable_changed', 'roast', 2,
     'New timetable, same attendance?',
     -- body
     'Do read this one'
     '{% if first_name %}, {{ first_name }}{% endif %}. '
     '<digest>'),

    ('timetable_changed', 'motivational', 1,
     'A fresh timetable',
     -- body
     'A good moment to plan ahead'
     '{% if first_name %}, {{ first_name }}{% endif %}. '
     '<digest>'),

    ('timetable_changed', 'motivational', 2,
     'New plan, same goals',
     -- body
     'You''ll take it in your stride'
     '{% if first_name %}, {{ first_name }}{% endif %}. '
     '<digest>')
)
INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body)
SELECT notification_type, tone, variant, title,
       replace(body, '<digest>', phrase.digest)
FROM wording, phrase;
