//! How soon a student has the first page of their inbox, out of a large log.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::Bench;
use super::report::{Rounds, Target};
use super::rig::Rig;

const STUDENTS: u32 = 28_000;
const ROWS_EACH: u32 = 108;
const SAMPLES: usize = 1000;

pub fn first_page(bench: &mut Bench) -> Result<()> {
    let mut rig = Rig::with_students(&bench.prefix, STUDENTS)?;
    rig.sql(&format!("SET bench.students = {STUDENTS}; SET bench.rows_each = {ROWS_EACH}"))?;
    rig.sql(include_str!("../../../bench/inbox.sql"))?;
    rig.sql("VACUUM ANALYZE")?;
    bench
        .report
        .single("rows in the log", rig.number("SELECT count(*) FROM attendrix.notification_log")?);
    let students = rig.ids(&(1..=STUDENTS))?;
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut medians, mut tails) = (Rounds::default(), Rounds::default());
    for _ in 0..bench.args.rounds {
        let mut samples = Rounds::default();
        for _ in 0..SAMPLES {
            let (student, start) = (students[rng.usize(..students.len())], Instant::now());
            let page = rig.db.query("SELECT * FROM attendrix.inbox($1)", &[&student])?;
            samples.push(start.elapsed().as_secs_f64() * 1000.0);
            let changes = page.iter().map(|row| row.get::<_, serde_json::Value>("changes"));
            let changes: usize = changes.filter_map(|list| Some(list.as_array()?.len())).sum();
            ensure!(
                page.len() == 50 && changes >= 50,
                "a page of {} with {changes} changes",
                page.len()
            );
        }
        medians.push(samples.median());
        tails.push(samples.quantile(0.99));
    }
    bench.report.figure("ms for an inbox's first page, median", &medians);
    bench.report.key("inbox_ms", &[tails], Target::AtMost(20.0));
    Ok(())
}
