-- The author's own words. Every tone falls back to this one, so a whole audience shares its calls.

INSERT INTO attendrix_impl.stock_template (notification_type, tone, variant, title, body) VALUES
    ('staff_announcement', 'direct', 1, '{{ title }}', '{{ body }}'),
    ('urgent_announcement', 'direct', 1, '{{ title }}', '{{ body }}');
