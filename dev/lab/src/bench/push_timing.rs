//! How soon a push leaves.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::peer::Peer;
use super::push::{self, CONCURRENCY, Shape, Side};
use super::report::{Rounds, Target};
use super::rig::Rig;
use super::{Bench, class_latency};

const SAMPLES: u32 = 300;
/// Not counted: they fill caches and let Node compile.
const WARM_UP: u32 = 100;

pub fn latency(bench: &mut Bench) -> Result<()> {
    let mut ratios = class_latency::run(bench)?;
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
    ratios.push(medians[0].over(&medians[1]));
    bench.report.key("push_latency_vs_peer", &ratios, Target::AtMost(1.0));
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
