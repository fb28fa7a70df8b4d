-- The functions that a scheduler must call. An update keeps when each last ran.

WITH wanted (job_name, schedule, command, period) AS (
    VALUES
    ('attendrix_sweep', '* * * * *', 'SELECT attendrix.sweep()', interval '1 minute'),
    ('attendrix_evaluate_notifications', '* * * * *', 'SELECT attendrix.evaluate_notifications()',
     '1 minute'),
    ('attendrix_run_due_summaries', '* * * * *', 'SELECT attendrix.run_due_summaries()',
     '1 minute'),
    -- NASA publishes at 00:05 in New York: 04:05 UTC in summer, 05:05 in winter.
    ('attendrix_fetch_apod', '15 5 * * *', 'SELECT attendrix.fetch_apod()', '1 day'),
    ('attendrix_prune', '*/5 * * * *', 'SELECT * FROM attendrix.prune()', '5 minutes')
), withdrawn AS (
    DELETE FROM attendrix_impl.tick WHERE job_name NOT IN (SELECT job_name FROM wanted)
)
INSERT INTO attendrix_impl.tick (job_name, schedule, command, period)
SELECT job_name, schedule, command, period FROM wanted
ON CONFLICT (job_name) DO UPDATE
SET schedule = excluded.schedule, command = excluded.command, period = excluded.period;
