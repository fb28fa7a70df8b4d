//! The jobs as pg_cron starts them, with nobody calling a tick.

use std::time::Duration;

use attendrix_tests::{World, eventually_within};

use crate::support::Summaries;

#[test]
#[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
fn pg_cron_alone_brings_the_summary_and_the_picture() {
    let world = World::builder().with_cron().start();
    // Both the summer's and the winter's 00:05 in New York come before it, within two hours.
    let after_publication = "cron.job, regexp_match(schedule, '^(\\d+) (\\d+) \\* \\* \\*$') field,
              unnest('{2027-01-10, 2027-07-10}'::date[]) day
         WHERE jobname = 'attendrix_fetch_apod' AND active
           AND ((day + make_time(field[2]::integer, field[1]::integer, 0)) AT TIME ZONE 'UTC'
                AT TIME ZONE 'America/New_York') - day BETWEEN '00:06' AND '02:00'";
    assert_eq!(world.count(after_publication), 2);

    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.enable_by_day();
    let (quarter, middle): (String, String) = {
        let last = "SELECT p.period_key, to_json(p.period_start + interval '40 days') #>> '{}'
                    FROM attendrix.summary_schedule s, attendrix.summary_period('quarterly', now(), s.time_zone) p";
        let row = &world.rows(last, &[])[0];
        (row.get(0), row.get(1))
    };
    world.add_past_class(&algebra, &middle, &[]);
    // As if it had been on since then, and the server down when the quarter ended.
    world.sql(&format!(
        "SELECT attendrix.enable_summaries(since => '{middle}');
         SELECT cron.alter_job(jobid, '* * * * *') FROM cron.job WHERE jobname = 'attendrix_fetch_apod'"
    ));

    eventually_within(Duration::from_secs(180), "the next minute's ticks have done both", || {
        world.pushes(asha).iter().any(|push| push.data["id"] == quarter) && world.count("apod") >= 7
    });
    let by_the_schedule = format!(
        "attendrix.summary_events WHERE (period_key, source, outcome) = ('{quarter}', 'schedule', 'queued')"
    );
    assert_eq!(world.count(&by_the_schedule), 1);
}
