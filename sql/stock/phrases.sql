-- Wording that several templates of notifications/ share. They name a phrase as <name>.
-- First come two cases whose wording takes the place of their type's.

-- One of a class's two rooms has gone, as when its new row was typed long before the old one went.
UPDATE attendrix_impl.stock_template
SET title = '{% if still_on %}Room change: {{ course_name }}{% else %}' || title || '{% endif %}',
    body = '{% if still_on %}{% if first_name %}{{ first_name }}: {% endif %}'
           '{{ course_name }} on {{ start_date }} at {{ start_time }} is still on'
           '{% if next_venue %} in {{ next_venue }}{% endif %}'
           '{% if venue %}, and no longer in {{ venue }}{% endif %}.'
           '{% if reason %} Reason: {{ reason }}{% endif %}{% else %}' || body || '{% endif %}'
WHERE notification_type = 'class_cancelled';

-- A class that is handed to or from a teacher is neither extra nor cancelled. Only the direct tone
-- says so, since teachers get no other.
UPDATE attendrix_impl.stock_template
SET title = '{% if teaching and (added or reassigned) %}Teaching: {{ course_name }}{% else %}'
            || title || '{% endif %}',
    body = '{% if teaching and (added or reassigned) %}'
           '{% if first_name %}{{ first_name }}: {% endif %}'
           'You are {% if reassigned %}no longer {% endif %}teaching {{ course_name }}'
           '<class title> on {{ start_date }} at {{ start_time }}'
           '{% if venue %} in {{ venue }}{% endif %}.'
           '{% if added and link %} {{ link }}{% endif %}'
           '{% if added and note %} Note: {{ note }}{% endif %}'
           '{% if added and reason %} Reason: {{ reason }}{% endif %}{% else %}' || body
           || '{% endif %}'
WHERE notification_type IN ('class_cancelled', 'extra_class_added') AND tone = 'direct';

DO $$
DECLARE
    phrase record;
BEGIN
FOR phrase IN SELECT * FROM (VALUES
-- "Algebra (Lab)", and to a teacher "Algebra (Lab) for 1A".
('class title',
    '{% if title %} ({{ title }}){% endif %}{% if group %} for {{ group }}{% endif %}'),

('class details',
    '{% if teacher_name and not teacher_changed and not teaching %} Teacher: {{ teacher_name }}.'
    '{% endif %}'
    '{% if link %} {{ link }}{% endif %}'
    '{% if note %} Note: {{ note }}{% endif %}'),

-- A note and a reason may each end in any way, so the reason has the last line.
('reason line', E'{% if reason %}\nReason: {{ reason }}{% endif %}'),

-- A student may not know of the class that now comes next, since some gains are silent.
('next class',
    '{% if next_start_date %} The next class is on {{ next_start_date }} at {{ next_start_time }}'
    '{% if next_venue and next_venue != venue %} in {{ next_venue }}{% endif %}.{% endif %}'),

('end', '{% if end_date and end_date != start_date %}{{ end_date }} at {% endif %}{{ end_time }}'),
('old end',
    '{% if old_end_date and old_end_date != old_start_date %}{{ old_end_date }} at {% endif %}'
    '{{ old_end_time }}'),

('exam hall', '{% if task.venue %}, {{ task.venue }}{% endif %}'),

('events', E'{% for event in events %}\nToday: {{ event.event_title }}{% endfor %}'),

('below target',
    '{% if percent is defined %}'
        'at {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}, '
    '{% endif %}'
    'below your '
    '{% if target %}{{ target }}% {% endif %}'
    'target.'),

('way back',
    '{% if must_attend %}'
        ' Attend the next '
        '{% if must_attend == 1 %}class{% else %}{{ must_attend }} in a row{% endif %}'
        ' to get back.'
    '{% elif out_of_reach %}'
        ' That is out of reach: '
        '{% if classes_left %}'
            'with {{ classes_left }} left on the timetable, '
            'the best you can get is {{ best_percent }}%.'
        '{% else %}no class is left on the timetable.{% endif %}'
    '{% endif %}'),

('overall',
    '{% if percent is defined %}'
        ' Overall: {{ percent }}%{% if held %} ({{ attended }} of {{ held }}){% endif %}.'
    '{% endif %}'),

('courses',
    E'{% for course in courses %}'
        '\n{{ course.course_name }} {{ course.percent }}%'
        '{% if course.must_attend %}'
            ', attend {{ course.must_attend }}'
        '{% elif course.out_of_reach %}'
            ', {{ course.target }}% is out of reach (at best {{ course.best_percent }}%)'
        '{% elif course.can_skip %}'
            ', can skip {{ course.can_skip }}'
        '{% endif %}'
    '{% endfor %}'),

-- A digest's lines. Each is of one change, or of a pattern if it has "times".
('lines',
    E'{% for x in lines %}\n'
    '{% if x.times and not x.weekly %}Every class of {% endif %}'
    '{{ x.name }}{% if x.title %} ({{ x.title }}){% endif %}'
    '{% if x.group %} for {{ x.group }}{% endif %}'
    '{% if x.task_title and x.course_name %} for {{ x.course_name }}{% endif %}'
    '{% if x.due_date and x.known_date %} due{% endif %}'
    '{% if x.weekly %} on {{ x.known_weekday }}s at {{ x.known_time }}'
    '{% if x.known_last_day %} from {{ x.known_day }} to {{ x.known_last_day }}{% endif %}'
    '{% elif x.times %} from {{ x.first_date }} at {{ x.first_time }}'
    ' to {{ x.last_date }} at {{ x.last_time }}'
    '{% elif x.known_date %} on {{ x.known_date }} at {{ x.known_time }}{% endif %}'
    ' is {% if x.replaced_by %}replaced by {{ x.replaced_by }}'
    '{% elif x.still_on %}still on{% if x.to_venue %}, but only{% endif %}'
    '{% elif x.reassigned %}no longer in your timetable{% elif x.cancelled %}cancelled'
    '{% elif x.withdrawn %}withdrawn{% elif x.restored %}back on'
    '{% elif x.added and x.teaching %}yours to teach{% elif x.added %}new'
    '{% else %}now{% endif %}'
    '{% if x.to_time %} {% if x.weekly %}{{ x.to_weekday }}s{% else %}on {{ x.to_date }}{% endif %}'
    ' at {{ x.to_time }}{% endif %}'
    '{% if x.length_changed and x.end_time %} until '
    '{% if x.end_date and x.end_date != x.start_date %}{{ x.end_date }} at {% endif %}'
    '{{ x.end_time }}{% endif %}'
    '{% if x.to_venue %} in {{ x.to_venue }}{% elif x.venue_changed %} without a room{% endif %}'
    '{% if x.teacher_changed %} with {{ x.teacher_name | default(''another teacher'') }}{% endif %}'
    '{% if x.weekly %}, from {{ x.first_day }} to {{ x.last_day }}'
    '{% for gap in x.gaps %},{% if loop.first %} except{% endif %} {{ gap }}{% endfor %}'
    '{% elif x.event_title %}: {{ x.first_date }}'
    '{% if x.last_date != x.first_date %} to {{ x.last_date }}{% endif %}{% endif %}'
    '{% if x.reason and not reason %} ({{ x.reason }}){% endif %}.'
    '{% if x.link and x.to_venue and not x.times and not x.replaced_by %} {{ x.link }}{% endif %}'
    '{% if x.next_start_date %} Next: {{ x.next_start_date }} at {{ x.next_start_time }}'
    '{% if x.next_venue and x.next_venue != x.venue %} in {{ x.next_venue }}{% endif %}.'
    '{% endif %}{% endfor %}'
    '{% if unlisted %}\nAnd {{ unlisted }} more in your calendar.{% endif %}')
) AS phrases (name, wording) LOOP
    UPDATE attendrix_impl.stock_template
    SET body = replace(body, '<' || phrase.name || '>', phrase.wording);
END LOOP;
END $$;
