//! How fast pushes drain.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use attendrix_standins::{self as standins, Provider, Standins};
use serde_json::json;
use uuid::Uuid;

use super::Bench;
use super::peer::{self, Peer};
use super::report::{Rounds, Target};
use super::rig::{Rig, Students, series};

const PUSHES: u32 = 50_000;
pub const CONCURRENCY: u32 = 64;
pub const VARS: &str = r#"'{"topic": "the timetable"}'::jsonb"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Ours,
    Peer,
}

/// How a round's pushes are asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    MessageEach,
    MessageForAll,
    /// One message for all, and the same text too.
    Broadcast,
}

/// The statement that asks `side` for a push to each of the students.
pub fn enqueue(side: Side, shape: Shape, students: &Students, key: &str) -> String {
    let from = series(students);
    let payload =
        |who: &str| format!("json_build_object({who}, 'dedup_key', '{key}', 'vars', {VARS})");
    match (side, shape) {
        (Side::Ours, Shape::MessageEach) => format!(
            "SELECT count(attendrix.notify(ARRAY[student(n)], 'personal', {VARS}, '{key}')) FROM {from}"
        ),
        (Side::Ours, _) => {
            let kind = if shape == Shape::Broadcast { "broadcast" } else { "personal" };
            format!(
                "SELECT attendrix.notify(array_agg(student(n)), '{kind}', {VARS}, '{key}') FROM {from}"
            )
        }
        (Side::Peer, Shape::MessageEach) => {
            peer::add_jobs("push", &payload("'user_id', student(n)"), &from)
        }
        (Side::Peer, _) => format!(
            "SELECT graphile_worker.add_job('push_all', {}) IS NULL FROM {from}",
            payload("'user_ids', array_agg(student(n))")
        ),
    }
}

/// Seconds from the commit until every outcome is recorded, once the deliveries are found right.
pub fn drain(rig: &mut Rig, side: Side, shape: Shape, students: &Students) -> Result<f64> {
    rig.sandbox.standins.onesignal().forget();
    let ask = |key: &str| enqueue(side, shape, students, key);
    let seconds =
        time(rig, side, students, ask, |standins| standins.counts().onesignal.deliveries)?;
    check_deliveries(rig, shape, students)?;
    Ok(seconds)
}

/// The same for any channel: `ask` makes the statement from a dedup key, and `arrived` counts.
pub fn time(
    rig: &mut Rig,
    side: Side,
    students: &Students,
    ask: impl Fn(&str) -> String,
    arrived: impl Fn(&Standins) -> u64,
) -> Result<f64> {
    let key = Uuid::new_v4().to_string();
    let wanted = arrived(&rig.sandbox.standins) + students.clone().count() as u64;
    rig.sql(&format!("BEGIN; {}", ask(&key)))?;
    let start = Instant::now();
    rig.sql("COMMIT")?;
    rig.until("all pushes have arrived", |rig| Ok(arrived(&rig.sandbox.standins) >= wanted))?;
    let (unsettled, log) = match side {
        Side::Ours => ("attendrix_impl.push_call", "attendrix.notification_log"),
        Side::Peer => ("graphile_worker._private_jobs", "peer_log"),
    };
    rig.until("all outcomes are recorded", |rig| {
        Ok(rig.number(&format!("SELECT count(*) FROM {unsettled}"))? == 0.0)
    })?;
    let seconds = start.elapsed().as_secs_f64();

    let accepted = rig.number(&format!(
        "SELECT count(*) FROM {log} WHERE dedup_key = '{key}' AND outcome = 'accepted'"
    ))?;
    ensure!(accepted as usize == students.clone().count(), "{log} has {accepted} accepted pushes");
    Ok(seconds)
}

fn check_deliveries(rig: &mut Rig, shape: Shape, students: &Students) -> Result<()> {
    let mut owed: HashMap<String, u32> =
        rig.ids(students)?.iter().map(Uuid::to_string).zip(students.clone()).collect();
    for call in rig.sandbox.standins.onesignal().calls() {
        for recipient in &call.recipients {
            let text = owed.remove(recipient).map(|number| match shape {
                Shape::Broadcast => "There is news about the timetable.".to_owned(),
                _ => format!("Hello Student{number}, there is news about the timetable."),
            });
            ensure!(
                text.as_ref() == Some(&call.body),
                "{recipient} got {:?} and was owed {text:?}",
                call.body
            );
        }
    }
    ensure!(owed.is_empty(), "{} students got nothing", owed.len());
    rig.check_requests()
}

/// So that no round pays for the one before it.
pub fn start_afresh(rig: &mut Rig) -> Result<()> {
    rig.sql("TRUNCATE attendrix.notification_log")?;
    if rig.number("SELECT count(to_regclass('peer_log'))")? > 0.0 {
        rig.sql("TRUNCATE peer_log")?;
    }
    rig.sql("VACUUM")?;
    rig.sql("CHECKPOINT")
}

pub fn rate(bench: &mut Bench) -> Result<()> {
    let mut rig = Rig::with_students(&bench.prefix, PUSHES)?;
    rig.sandbox.server.set("attendrix.push_concurrency", &CONCURRENCY.to_string())?;
    let _peer = Peer::start(&mut rig, CONCURRENCY)?;
    let mut ratios = Vec::new();
    for (shape, name) in
        [(Shape::MessageEach, "one message each"), (Shape::MessageForAll, "one message for all")]
    {
        let (mut ours, mut theirs) = (Rounds::default(), Rounds::default());
        for _ in 0..bench.args.rounds {
            for (side, rates) in [(Side::Ours, &mut ours), (Side::Peer, &mut theirs)] {
                start_afresh(&mut rig)?;
                rates.push(f64::from(PUSHES) / drain(&mut rig, side, shape, &(1..=PUSHES))?);
            }
        }
        bench.report.figure(&format!("pushes a second, {name}"), &ours);
        bench.report.figure(&format!("pushes a second, {name}, the peer"), &theirs);
        ratios.push(ours.over(&theirs));
    }
    bench.report.single(
        "calls a second that the stand-in takes from a bare client",
        bare_rate(rig.sandbox.standins.url())?,
    );
    bench.report.key("push_rate_vs_peer", &ratios, Target::AtLeast(6.0));
    Ok(())
}

/// The stand-in's own ceiling, with the client on the same processors.
fn bare_rate(url: &str) -> Result<f64> {
    const THREADS: u32 = 16;
    // With no timeout and a numeric address, ureq starts no thread to look the host up.
    let send_share = |thread: u32| -> Result<()> {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        for number in 0..PUSHES / THREADS {
            let body = json!({
                "app_id": standins::ONESIGNAL_APP_ID, "idempotency_key": Uuid::new_v4(), "target_channel": "push",
                "include_aliases": {"external_id": [format!("bare-{thread}-{number}")]},
                "headings": {"en": "News"}, "contents": {"en": "Hello, there is news about the timetable."},
            });
            let request = agent.post(format!("{url}/notifications"));
            let request =
                request.header("authorization", format!("Key {}", standins::ONESIGNAL_API_KEY));
            request
                .content_type("application/json")
                .send(body.to_string())?
                .body_mut()
                .read_to_vec()?;
        }
        Ok(())
    };
    let start = Instant::now();
    thread::scope(|scope| {
        let threads: Vec<_> =
            (0..THREADS).map(|thread| scope.spawn(move || send_share(thread))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a client does not panic"))
    })?;
    Ok(f64::from(PUSHES) / start.elapsed().as_secs_f64())
}

pub fn slots(bench: &mut Bench) -> Result<()> {
    let mut rig = Rig::with_students(&bench.prefix, PUSHES)?;
    rig.sandbox.server.set("attendrix.push_concurrency", "256")?;
    rig.sandbox.standins.set_latency(Provider::OneSignal, Duration::from_millis(100));
    let mut shares = Rounds::default();
    for _ in 0..bench.args.rounds {
        start_afresh(&mut rig)?;
        shares.push(
            f64::from(PUSHES)
                / drain(&mut rig, Side::Ours, Shape::MessageForAll, &(1..=PUSHES))?
                / 2560.0,
        );
    }
    let peak = rig.sandbox.standins.counts().onesignal.peak_in_flight;
    ensure!(peak <= 256, "{peak} requests were in flight at once");
    bench.report.key("slot_use", &[shares], Target::AtLeast(0.9));
    Ok(())
}

pub fn broadcast(bench: &mut Bench) -> Result<()> {
    let everyone = 1..=100_000;
    let mut rig = Rig::with_students(&bench.prefix, *everyone.end())?;
    rig.sql(&format!(
        "CREATE TABLE everyone AS SELECT array_agg(student(n)) AS ids FROM {}",
        series(&everyone)
    ))?;
    let (mut ours, mut floor) = (Rounds::default(), Rounds::default());
    for _ in 0..bench.args.rounds {
        start_afresh(&mut rig)?;
        ours.push(drain(&mut rig, Side::Ours, Shape::Broadcast, &everyone)?);
        let calls = rig.sandbox.standins.onesignal().calls().len();
        ensure!(calls == 50, "the broadcast took {calls} calls");

        start_afresh(&mut rig)?;
        let start = Instant::now();
        // Due tomorrow, so that the worker leaves the rows alone.
        rig.sql(&format!(
            "INSERT INTO attendrix.notification_log (user_id, dedup_key, notification_type, urgent, due_at, expires_at, vars)
             SELECT unnest(ids), '{}', 'broadcast', false, now() + '1 day', now() + '2 days', {VARS} FROM everyone",
            Uuid::new_v4()
        ))?;
        rig.sql(&format!(
            "UPDATE attendrix.notification_log SET outcome = 'accepted', reason = 'accepted by OneSignal', due_at = NULL, decided_at = now(),
                 title = 'News', body = 'There is news about the timetable.', idempotency_key = '{0}', onesignal_id = '{0}',
                 channel = 'onesignal'",
            Uuid::new_v4()
        ))?;
        floor.push(start.elapsed().as_secs_f64());
    }
    bench.report.figure("seconds for one text to 100,000 students", &ours);
    bench.report.figure("seconds to insert and update those log rows in plain SQL", &floor);
    bench.report.key("broadcast_vs_floor", &[ours.over(&floor)], Target::AtMost(2.2));
    Ok(())
}
