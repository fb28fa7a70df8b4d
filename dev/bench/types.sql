-- The extension, with the benchmark's two types.

CREATE EXTENSION attendrix;
INSERT INTO attendrix.notification_types (notification_type) VALUES ('personal'), ('broadcast');
INSERT INTO attendrix.notification_templates (notification_type, tone, title, body) VALUES
    ('personal', 'playful', 'News', 'Hello {{ first_name }}, there is news about {{ topic }}.'),
    ('broadcast', 'playful', 'News', 'There is news about {{ topic }}.');
