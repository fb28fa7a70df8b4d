-- Two types of note, whose wording carries a mark by which the verdict knows each note.
INSERT INTO attendrix.notification_types (notification_type, urgent, quiet_hours)
VALUES ('personal_note', true, 'bypass'), ('shared_note', false, 'bypass');

WITH wording (notification_type, body) AS (
    VALUES ('personal_note', '{{ first_name }}, see {{ mark }}'), ('shared_note', 'See {{ mark }}')
)
INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
SELECT notification_type, tone, CASE tone WHEN 'direct' THEN 'For {{ first_name }}' ELSE 'News' END,
       body
FROM wording, unnest(ARRAY['direct', 'playful', 'roast', 'motivational']) AS tone;

ANALYZE;
