-- Wording that the verdict can read back. Each class is "id|" if it is off and "id|start|room" if
-- it is on, and after the last ";" comes the number of those that a digest leaves unnamed.
INSERT INTO attendrix.notification_types (notification_type, urgent, quiet_hours)
VALUES ('personal_note', true, 'bypass'), ('shared_note', false, 'bypass');

WITH class (words) AS (
    VALUES ('{{ @class_id }}|{% if not @cancelled %}{{ @start_at }}|{{ @venue }}{% endif %};')
), wording (notification_type, body) AS (
    SELECT unnest(ARRAY['class_cancelled', 'class_rescheduled', 'extra_class_added']),
           replace(words, '@', '') || '0'
    FROM class
    UNION ALL
    SELECT 'timetable_changed',
           '{% for one in changes %}' || replace(words, '@', 'one.') || '{% endfor %}{{ more }}'
    FROM class
    UNION ALL
    VALUES ('personal_note', '{{ first_name }}, see {{ mark }}'), ('shared_note', 'See {{ mark }}')
)
INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
SELECT notification_type, tone, CASE tone WHEN 'direct' THEN 'For {{ first_name }}' ELSE 'News' END,
       body
FROM wording, unnest(ARRAY['direct', 'playful', 'roast', 'motivational']) AS tone;

ANALYZE;
