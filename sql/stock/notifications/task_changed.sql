INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses)
VALUES
    ('task_changed', true, 'hold', '7 days', 'notif_task_due_soon', 'tasks', false);

-- <change> stands for what the task is now and what it was, which every tone says alike.

WITH phrase AS (
    SELECT
    '{% if count %}{{ count }} of your tasks and exams changed.'
    '{% for one in changes %}{% if loop.first %} The first is {% else %}; then {% endif %}'
    '{{ one.task_title | default(one.course_name) }}'
    '{% if one.task_title and one.course_name and one.course_name != course_name %}'
    ' for {{ one.course_name }}{% endif %}'
    '{% if one.start_date %} on {{ one.start_date }} at {{ one.start_time }}'
    '{% elif one.due_date %}, due on {{ one.due_date }} at {{ one.due_time }}{% endif %}'
    '{% if one.venue and not one.withdrawn and not one.time_kept %} in {{ one.venue }}{% endif %}'
    '{% if one.withdrawn %} (withdrawn)'
    '{% elif one.restored %} (back on){% elif one.added %} (new)'
    '{% elif one.time_changed and one.old_due_date %} (was {{ one.old_due_date }}'
    ' at {{ one.old_due_time }})'
    '{% elif one.time_changed and one.old_start_date %} (was {{ one.old_start_date }}'
    ' at {{ one.old_start_time }})'
    '{% elif one.length_changed %} (now until '
    '{% if one.end_date and one.end_date != one.start_date %}{{ one.end_date }} at {% endif %}'
    '{{ one.end_time }})'
    '{% elif one.venue %} (now in {{ one.venue }}){% endif %}'
    '{% if loop.last %}{% if more %}; and {{ more }} more{% endif %}.{% endif %}'
    '{% endfor %}'
    '{% elif time_kept and venue_changed and venue and start_time %}'
    '{{ task_title | default(''An exam'') }}{% if course_name %} for {{ course_name }}{% endif %}'
    ' on {{ start_date }} at {{ start_time }} has a change of room: it is now in {{ venue }}'
    '{% if old_venue %} (it was in {{ old_venue }}){% endif %}.'
    '{% else %}{{ task_title | default(''A task'') }}'
    '{% if course_name %} for {{ course_name }}{% endif %}'
    '{% if withdrawn %} has been withdrawn{% elif restored %} is back on,'
    '{% elif start_time or due_time %} is now{% else %} has changed{% endif %}'
    '{% if start_time %}{% if withdrawn %}. It was{% endif %}'
    ' on {{ start_date }} at {{ start_time }}'
    '{% if length_changed %} until <end>{% endif %}'
    '{% elif due_time %}{% if withdrawn %}. It was{% endif %}'
    ' due on {{ due_date }} at {{ due_time }}{% endif %}'
    '{% if venue %} in {{ venue }}{% endif %}'
    '{% if time_changed or length_changed or (venue_changed and old_venue) %} (it was'
    '{% if time_changed and old_start_date %} on {{ old_start_date }} at {{ old_start_time }}'
    '{% elif time_changed and old_due_date %} due on {{ old_due_date }} at {{ old_due_time }}'
    '{% elif time_changed %} without a date{% endif %}'
    '{% if length_changed %} until <old end>{% endif %}'
    '{% if venue_changed and old_venue %} in {{ old_venue }}{% endif %}'
    '){% endif %}.{% endif %}' AS change
), wording (notification_type, tone, variant, title, body) AS (
    VALUES
    ('task_changed', 'direct', 1,
     'Changed: {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}<change>'),

    ('task_changed', 'direct', 2,
     'Update on {{ task_title | default(''a task'') }}',
     -- body
     '{% if first_name %}{{ first_name }}: {% endif %}<change> Please update your plans.'),

    ('task_changed', 'playful', 1,
     '🔀 Plot twist: {{ task_title | default(''a task'') }}',
     -- body
     'Heads up{% if first_name %}, {{ first_name }}{% endif %}! <change> 📌'),

    ('task_changed', 'playful', 2,
     '🗓️ News about {{ task_title | default(''a task'') }}',
     -- body
     'Change of plan{% if first_name %}, {{ first_name }}{% endif %}! <change> ✏️'),

    ('task_changed', 'roast', 1,
     'Reschedule your last-minute panic',
     -- body
     'Take note{% if first_name %}, {{ first_name }}{% endif %}. <change>'),

    ('task_changed', 'roast', 2,
     'The plan you never made has changed',
     -- body
     '<change> No excuses now{% if first_name %}, {{ first_name }}{% endif %}.'),

    ('task_changed', 'motivational', 1,
     'New plan for {{ task_title | default(''a task'') }}',
     -- body
     '<change> You adapt well{% if first_name %}, {{ first_name }}{% endif %}.'),

    ('task_changed', 'motivational', 2,
     'Stay ahead: {{ task_title | default(''a task'') }}',
     -- body
     'Good to know early{% if first_name %}, {{ first_name }}{% endif %}. <change>')
)
INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body)
SELECT notification_type, tone, variant, title,
       replace(body, '<change>', phrase.change)
FROM wording, phrase;
