-- The four meals of a mess.

CREATE FUNCTION attendrix_impl.meal_key(name text) RETURNS text
IMMUTABLE RETURN translate(lower(name), E' _-\t\r\n', '');
COMMENT ON FUNCTION attendrix_impl.meal_key IS 'A meal''s name as it is compared.';

CREATE VIEW attendrix_impl.meal AS
SELECT attendrix_impl.meal_key(meal) AS meal,
       stock.name,
       coalesce(team.served_at, stock.served_at) AS served_at,
       stock.preference
FROM (
    VALUES ('breakfast', 'breakfast', time '07:30', 'notif_breakfast_reminder'),
           ('lunch', 'lunch', '12:00', 'notif_lunch_reminder'),
           ('eveningTea', 'evening tea', '16:30', 'notif_evening_tea_reminder'),
           ('dinner', 'dinner', '19:30', 'notif_dinner_reminder')
) AS stock (meal, name, served_at, preference)
LEFT JOIN attendrix.meal_times AS team USING (meal);
COMMENT ON VIEW attendrix_impl.meal IS 'The meals as they are in force.';
