INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses)
VALUES
    ('academic_event_changed', true, 'hold', '7 days', NULL, 'calendar', false);

-- <events> stands for the days that are new, changed or withdrawn, which every tone says alike.

WITH phrase AS (
    SELECT
    '{% for x in lines %}{% if not loop.first %} {% endif %}'
    '{{ x.name | default(''An academic event'') }}'
    '{% if x.old_event_title %} (formerly {{ x.old_event_title }}){% endif %}'
    '{% if x.withdrawn %} is withdrawn. It was{% elif x.restored %} is back on,'
    '{% elif x.time_changed or x.length_changed %} is now{% else %} is{% endif %}'
    '{% if x.due_date %} due on {{ x.due_date }} at {{ x.due_time }}'
    '{% elif x.start_date %} on {{ x.start_date }} at {{ x.start_time }}'
    '{% if x.venue %} in {{ x.venue }}{% endif %}'
    '{% elif x.first_date != x.last_date %} from {{ x.first_date }} to {{ x.last_date }}'
    '{% elif x.first_date %} on {{ x.first_date }}{% else %} without a date{% endif %}'
    '{% if x.old_first_date and not x.time_kept %} (it was {{ x.old_first_date }}'
    '{% if x.old_first_date != x.old_last_date %} to {{ x.old_last_date }}{% endif %}){% endif %}.'
    '{% else %}The academic calendar has changed.{% endfor %}'
    '{% if unlisted %} And {{ unlisted }} more.{% endif %}' AS events
), wording (tone, variant, title, body) AS (
    VALUES
    ('direct', 1, '{{ event_title | default(''Academic calendar'') }}',
     '{% if first_name %}{{ first_name }}: {% endif %}<events>'),

    ('direct', 2, 'Academic calendar{% if event_title %}: {{ event_title }}{% endif %}',
     '{% if first_name %}{{ first_name }}: {% endif %}<events>'),

    ('playful', 1, '📅 {{ event_title | default(''Calendar news'') }}',
     'Calendar news{% if first_name %}, {{ first_name }}{% endif %}: <events>'),

    ('playful', 2, '🗓️ {{ event_title | default(''A note for your diary'') }}',
     'One for your diary{% if first_name %}, {{ first_name }}{% endif %}: <events>'),

    ('roast', 1, '{{ event_title | default(''A date to remember'') }}',
     'Try to remember this one{% if first_name %}, {{ first_name }}{% endif %}. <events>'),

    ('roast', 2, 'Check your calendar{% if event_title %}: {{ event_title }}{% endif %}',
     'Do read this one{% if first_name %}, {{ first_name }}{% endif %}. <events>'),

    ('motivational', 1, '{{ event_title | default(''Plan ahead'') }}',
     'A good moment to plan ahead{% if first_name %}, {{ first_name }}{% endif %}. <events>'),

    ('motivational', 2, 'For your plans{% if event_title %}: {{ event_title }}{% endif %}',
     'Keep your plans up to date{% if first_name %}, {{ first_name }}{% endif %}. <events>')
)
INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body)
SELECT 'academic_event_changed', tone, variant, title, replace(body, '<events>', phrase.events)
FROM wording, phrase;
