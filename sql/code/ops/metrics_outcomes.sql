-- The metrics that come from attendrix_impl.tally.

CREATE VIEW attendrix_impl.tally_sample (labels, name, type, help, value) AS
WITH summed AS (
    SELECT format('provider="%s",type="%s"', provider, notification_type) AS labels,
           outcome, late_within, sum(recipients) AS recipients, sum(late_seconds) AS late_seconds
    FROM attendrix_impl.tally
    GROUP BY provider, notification_type, outcome, late_within
), lateness (labels, part, value) AS (
    SELECT format('%s,le="%s"', labels, replace(bound::text, 'Infinity', '+Inf')), 'bucket',
           coalesce(sum(recipients) FILTER (WHERE late_within <= bound), 0)::float8
    FROM summed, unnest(attendrix_impl.lateness_bounds()) AS bound
    WHERE outcome IS NULL
    GROUP BY labels, bound
    UNION ALL
    SELECT labels, 'count', sum(recipients) FROM summed WHERE outcome IS NULL GROUP BY labels
    UNION ALL
    SELECT labels, 'sum', sum(late_seconds) FROM summed WHERE outcome IS NULL GROUP BY labels
)
SELECT format('%s,outcome="%s"', labels, outcome),
       'notifications_total', 'counter', 'Recipients by the outcome that the worker gave them.',
       recipients::float8
FROM summed
WHERE outcome IS NOT NULL
UNION ALL
SELECT labels,
       'notification_lateness_seconds_' || part, 'histogram',
       'For each recipient, the time from being due to the first call.',
       value
FROM lateness;
COMMENT ON VIEW attendrix_impl.tally_sample IS
    'Outcomes and lateness by provider and type, in the form of metric_sample.';
