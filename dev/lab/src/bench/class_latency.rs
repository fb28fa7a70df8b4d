//! How soon a cancelled class's first push leaves.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use postgres::Client;

use super::Bench;
use super::peer::Peer;
use super::push::{CONCURRENCY, Side};
use super::report::Rounds;
use super::rig::{LARGE_CLASS, Rig, SMALL_CLASS};

/// Not counted: they fill caches and let Node compile.
const WARM_UP: usize = 20;

/// A class, and how often a round cancels it.
struct Case {
    class: &'static str,
    students: u64,
    samples: usize,
}

const SMALL: Case = Case { class: SMALL_CLASS, students: 5, samples: 50 };
const LARGE: Case = Case { class: LARGE_CLASS, students: 525, samples: 10 };

/// Our time over the peer's, for each size of class.
pub fn run(bench: &mut Bench) -> Result<Vec<Rounds>> {
    let mut rig = Rig::with_faculties(&bench.prefix, 1)?;
    let _peer = Peer::start(&mut rig, CONCURRENCY)?;
    rig.sql(include_str!("../../../bench/peer/classes.sql"))?;
    let mut app = rig.sandbox.server.connect()?;
    let mut ratios = Vec::new();
    for side in [Side::Ours, Side::Peer] {
        warm_up(&mut rig, &mut app, side)?;
    }
    for case in [SMALL, LARGE] {
        let [mut ours, mut peers] = <[Rounds; 2]>::default();
        for _ in 0..bench.args.rounds {
            ours.push(case.median(&mut rig, &mut app, Side::Ours)?);
            peers.push(case.median(&mut rig, &mut app, Side::Peer)?);
        }
        let what = format!("ms from cancelling a class of {} to a push", case.students);
        bench.report.figure(&what, &ours);
        bench.report.figure(&format!("{what}, the peer"), &peers);
        ratios.push(ours.over(&peers));
    }
    rig.check_requests().map(|()| ratios)
}

fn warm_up(rig: &mut Rig, app: &mut Client, side: Side) -> Result<()> {
    Case { samples: WARM_UP, ..SMALL }.median(rig, app, side).map(drop)
}

impl Case {
    /// Milliseconds from sending the cancellation's COMMIT to the first request's arrival.
    fn median(&self, rig: &mut Rig, app: &mut Client, side: Side) -> Result<f64> {
        let mut samples = Rounds::default();
        for _ in 0..self.samples {
            let committed = self.set_cancelled(rig, app, side, true)?;
            let calls = rig.sandbox.standins.onesignal().calls();
            ensure!(
                matches!(side, Side::Peer)
                    || calls.iter().all(|call| call.data["type"] == "class_cancelled"),
                "the cancellation gave another push"
            );
            let first = calls.iter().map(|call| call.arrived).min().context("no push")?;
            samples.push(first.duration_since(committed)?.as_secs_f64() * 1000.0);
            self.set_cancelled(rig, app, side, false)?;
        }
        Ok(samples.median())
    }

    /// Returns, once each student has one push, when COMMIT was sent.
    fn set_cancelled(
        &self,
        rig: &mut Rig,
        app: &mut Client,
        side: Side,
        to: bool,
    ) -> Result<SystemTime> {
        let delivered = |rig: &Rig| rig.sandbox.standins.counts().onesignal.deliveries;
        let wanted = delivered(rig) + self.students;
        rig.sandbox.standins.onesignal().forget();
        // Lets the system fall idle.
        sleep(Duration::from_millis(15));
        let (table, class) = (["classes", "peer_classes"][side as usize], self.class);
        app.batch_execute(&format!(
            "BEGIN; UPDATE {table} SET is_cancelled = {to} WHERE class_id = {class}"
        ))?;
        let committed = SystemTime::now();
        app.batch_execute("COMMIT")?;
        rig.until("all have been told", |rig| Ok(delivered(rig) >= wanted))?;
        rig.until_idle()?;
        ensure!(delivered(rig) == wanted, "a student of the class got a second push");
        Ok(committed)
    }
}
