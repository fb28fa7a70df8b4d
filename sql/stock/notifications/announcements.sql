INSERT INTO attendrix_impl.stock_type
    (notification_type, urgent, quiet_hours, lifetime, preference, path, collapses)
VALUES
    ('staff_announcement', false, 'hold', '2 days', NULL, 'dashboard', false),
    ('urgent_announcement', true, 'bypass', '1 day', NULL, 'dashboard', false);

-- The author's own words. Every tone falls back to this one, so a whole audience shares its calls.

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('staff_announcement', 'direct', 1, '{{ title }}', '{{ body }}'),
    ('urgent_announcement', 'direct', 1, '{{ title }}', '{{ body }}');
