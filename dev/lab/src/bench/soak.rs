//! What the workers cost with nothing to do, and whether tables level off under steady work.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::push::{self, Shape, Side};
use super::rig::{FACULTY_STUDENTS, LARGE_CLASS, Rig};
use super::{Bench, process};

pub fn idle(bench: &mut Bench) -> Result<()> {
    const SPAN: Duration = Duration::from_secs(20);
    const NEXT_ID: &str = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text";
    let mut rig = Rig::with_faculties(&bench.prefix, 1)?;
    // Its analyses would take transaction ids of their own.
    rig.sandbox.server.set("autovacuum", "off")?;
    sleep(Duration::from_secs(2));
    let pids = rig.pids("attendrix %")?;
    let (cpu, ids) = (process::cpu_time(&pids)?, rig.number(NEXT_ID)?);
    sleep(SPAN);
    let share = (process::cpu_time(&pids)? - cpu).div_duration_f64(SPAN);
    bench.report.single("percent of a core that the four idle processes use", share * 100.0);
    bench.report.single("transaction ids that they take in 20 seconds", rig.number(NEXT_ID)? - ids);
    Ok(())
}

/// Each second a push to every student, every tenth a moved class of 525, and real ticks.
pub fn run(bench: &mut Bench) -> Result<()> {
    let everyone = 1..=FACULTY_STUDENTS;
    let mut rig = Rig::with_faculties(&bench.prefix, 1)?;
    rig.sync(&(1..=525))?;
    rig.set_ticks(true)?;
    rig.sql("UPDATE attendrix.notification_types SET lifetime = '1 minute'")?;
    let workers = rig.pids("attendrix % worker")?;
    let start = Instant::now();
    for minute in 1..=10 {
        let before = rig.sandbox.standins.counts().onesignal.deliveries;
        for second in (minute - 1) * 60..minute * 60 {
            rig.sql(&push::enqueue(
                Side::Ours,
                Shape::MessageForAll,
                &everyone,
                &second.to_string(),
            ))?;
            if second % 10 == 0 {
                rig.sql(&format!(
                    "UPDATE classes SET venue = 'Room {}' WHERE class_id = {LARGE_CLASS}",
                    100 + second
                ))?;
            }
            if second % 2 == 0 {
                // Looking ahead by the retention, so that ten minutes show what months would.
                rig.sql("SELECT attendrix.prune(now() + current_setting('attendrix.log_retention')::interval)")?;
            }
            sleep(Duration::from_secs(second + 1).saturating_sub(start.elapsed()));
        }
        let pushes = rig.sandbox.standins.counts().onesignal.deliveries - before;
        rig.sandbox.standins.onesignal().forget();
        let size = rig.number(
            "SELECT sum(pg_total_relation_size(relid)) / 2 ^ 20 FROM pg_stat_user_tables WHERE schemaname IN ('attendrix', 'attendrix_impl', 'pgmq', 'cron')",
        )?;
        bench.report.single(&format!("minute {minute}: pushes a second"), pushes as f64 / 60.0);
        bench.report.single(&format!("minute {minute}: MB in our tables and queues"), size);
        bench.report.single(
            &format!("minute {minute}: MB private to the workers together"),
            workers.iter().map(|pid| process::private_mb(*pid)).sum::<Result<f64>>()?,
        );
    }
    rig.until_idle()?;
    ensure!(
        rig.number("SELECT count(*) FROM attendrix.dead_letters")? == 0.0,
        "the soak left dead letters"
    );
    rig.check_calendars(&(1..=525))
}
