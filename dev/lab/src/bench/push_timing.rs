//! How soon a push leaves.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use super::peer::Peer;
use super::push::{self, CONCURRENCY, Shape, Side};
use super::report::{Rounds, Target};
use super::rig::Rig;
use super::{Bench, class_latency};

const SAMPLES: u32 = 300;
/// Not counted: they fill caches and let Node compile.
const WARM_UP: u32 = 100;

pub fn latency(bench: &mut Bench) -> Result<()> {
    class_latency::run(bench)?;
    let mut rig = Rig::with_students(&bench.prefix, SAMPLES + WARM_UP)?;
    let _peer = Peer::start(&mut rig, CONCURRENCY)?;
    let (mut medians, mut tails) = (<[Rounds; 2]>::default(), <[Rounds; 2]>::default());
    for round in 0..bench.args.rounds {
        for side in [Side::Ours, Side::Peer] {
            rig.sandbox.standins.onesignal().forget();
            let mut samples = Rounds::default();
            for number in 1..=SAMPLES + WARM_UP {
                let millis = one_push(&mut rig, side, number, round)?;
                if number > WARM_UP {
                    samples.push(millis);
                }
            }
            medians[side as usize].push(samples.median());
            tails[side as usize].push(samples.quantile(0.99));
        }
    }
    for (side, name) in [(Side::Ours, ""), (Side::Peer, ", the peer")] {
        bench
            .report
            .figure(&format!("ms from commit to request, median{name}"), &medians[side as usize]);
        bench.report.figure(
            &format!("ms from commit to request, 99th percentile{name}"),
            &tails[side as usize],
        );
    }
    bench.report.key("push_latency_vs_peer", &[medians[0].over(&medians[1])], Target::AtMost(1.0));
    Ok(())
}

/// Milliseconds from sending COMMIT to the request's arrival.
fn one_push(rig: &mut Rig, side: Side, number: u32, round: u32) -> Result<f64> {
    let student = rig.ids(&(number..=number))?[0];
    rig.sql(&format!(
        "BEGIN; {}",
        push::enqueue(side, Shape::MessageEach, &(number..=number), &round.to_string())
    ))?;
    let committed = SystemTime::now();
    rig.sql("COMMIT")?;
    // Also lets the system fall idle again.
    sleep(Duration::from_millis(15));
    rig.until("the push has arrived", |rig| {
        Ok(!rig.sandbox.standins.onesignal().deliveries(student).is_empty())
    })?;
    let pushes = rig.sandbox.standins.onesignal().deliveries(student);
    ensure!(
        pushes.len() == 1 && pushes[0].body.contains(&format!("Student{number},")),
        "student {number} got {pushes:?}"
    );
    Ok(pushes[0].arrived.duration_since(committed)?.as_secs_f64() * 1000.0)
}

pub fn reminders(bench: &mut Bench) -> Result<()> {
    let mut rig = Rig::with_students(&bench.prefix, 960)?;
    rig.sql(r#"UPDATE users SET enrolled_courses = '["C0_1"]'"#)?;
    for (rate, name) in [("150", "default pacing"), ("0", "no pacing")] {
        rig.sandbox.server.set("attendrix.push_rate", rate)?;
        rig.sandbox.standins.onesignal().set_rate_limit(rate.parse().ok().filter(|rate| *rate > 0));
        let mut delays = Rounds::default();
        for _ in 0..bench.args.rounds {
            rig.sandbox.standins.onesignal().forget();
            let due = SystemTime::now() + Duration::from_secs(2);
            rig.db.execute(
                "INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
                 SELECT 'B', semester_id, 'C0_1', $1::timestamptz + '10 minutes', $1::timestamptz + '1 hour' FROM semesters",
                &[&due],
            )?;
            rig.sql("SELECT attendrix.evaluate_notifications()")?;
            sleep(due.duration_since(SystemTime::now())?);
            rig.until_idle()?;
            let calls = rig.sandbox.standins.onesignal().calls();
            let reminders: Vec<_> =
                calls.iter().filter(|call| call.data["type"] == "class_reminder").collect();
            ensure!(
                reminders.len() == 960 && reminders.iter().all(|call| call.arrived >= due),
                "wrong or early reminders"
            );
            let last = reminders.iter().map(|call| call.arrived).max().context("no reminder")?;
            delays.push(last.duration_since(due)?.as_secs_f64());
        }
        bench
            .report
            .figure(&format!("seconds of delay for the last of 960 reminders, {name}"), &delays);
    }
    let refused = rig.sandbox.standins.counts().onesignal.rate_limited;
    ensure!(refused == 0, "{refused} calls were over the rate limit");
    Ok(())
}
