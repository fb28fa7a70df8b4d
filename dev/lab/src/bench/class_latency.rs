//! How soon a cancelled class's first push leaves.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use postgres::Client;

use super::Bench;
use super::report::Rounds;
use super::rig::{LARGE_CLASS, Rig, SMALL_CLASS};

/// Not counted: they fill caches.
pub const WARM_UP: u32 = 6;

pub fn run(bench: &mut Bench) -> Result<()> {
    let mut rig = Rig::with_faculties(&bench.prefix, 1)?;
    let mut app = rig.sandbox.server.connect()?;
    for (class, students, count) in [(SMALL_CLASS, 5, 50), (LARGE_CLASS, 525, 10)] {
        for _ in 0..WARM_UP {
            cancel_and_restore(&mut rig, &mut app, class, students)?;
        }
        let mut medians = Rounds::default();
        for _ in 0..bench.args.rounds {
            let samples =
                (0..count).map(|_| cancel_and_restore(&mut rig, &mut app, class, students));
            medians.push(Rounds(samples.collect::<Result<_>>()?).median());
        }
        let what = format!("ms from cancelling a class of {students} to its first push");
        bench.report.figure(&what, &medians);
    }
    rig.check_requests()
}

/// Milliseconds from sending the cancellation's COMMIT to the first request's arrival.
pub fn cancel_and_restore(
    rig: &mut Rig,
    app: &mut Client,
    class: &str,
    students: u64,
) -> Result<f64> {
    let committed = set_cancelled(rig, app, class, true, students)?;
    let calls = rig.sandbox.standins.onesignal().calls();
    ensure!(
        calls.iter().all(|call| call.data["type"] == "class_cancelled"),
        "the cancellation gave another push"
    );
    let first = calls.iter().map(|call| call.arrived).min().context("no push")?;
    set_cancelled(rig, app, class, false, students)?;
    Ok(first.duration_since(committed)?.as_secs_f64() * 1000.0)
}

/// Returns, once each student has one push, when COMMIT was sent.
fn set_cancelled(
    rig: &mut Rig,
    app: &mut Client,
    class: &str,
    to: bool,
    students: u64,
) -> Result<SystemTime> {
    let delivered = |rig: &Rig| rig.sandbox.standins.counts().onesignal.deliveries;
    let wanted = delivered(rig) + students;
    rig.sandbox.standins.onesignal().forget();
    // Lets the system fall idle.
    sleep(Duration::from_millis(15));
    app.batch_execute(&format!(
        "BEGIN; UPDATE classes SET is_cancelled = {to} WHERE class_id = {class}"
    ))?;
    let committed = SystemTime::now();
    app.batch_execute("COMMIT")?;
    rig.until("all have been told", |rig| Ok(delivered(rig) >= wanted))?;
    rig.until_idle()?;
    ensure!(delivered(rig) == wanted, "a student of the class got a second push");
    Ok(committed)
}
