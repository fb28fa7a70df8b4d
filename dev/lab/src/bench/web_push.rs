//! How fast encrypted pushes drain.

use std::time::Duration;

use anyhow::{Result, ensure};
use attendrix_sandbox::CHANNELS;
use attendrix_standins::Provider;
use serde_json::Value;
use uuid::Uuid;

use super::peer::{self, Peer};
use super::push::{self, CONCURRENCY, Shape, Side, VARS};
use super::report::{Rounds, Target};
use super::rig::{Rig, series};
use super::{Bench, process};

const PUSHES: u32 = 20_000;

pub fn rate(bench: &mut Bench) -> Result<()> {
    let mut rig = Rig::with_students(&bench.prefix, PUSHES)?;
    rig.sandbox.server.set("attendrix.channels", "webpush")?;
    rig.sandbox.server.set("attendrix.push_concurrency", &CONCURRENCY.to_string())?;
    let _peer = Peer::start(&mut rig, CONCURRENCY)?;
    let everyone = 1..=PUSHES;
    let students = rig.ids(&everyone)?;
    let service = rig.sandbox.standins.push_service();
    let browsers: Vec<Value> = students.iter().map(|student| service.subscribe(student)).collect();
    let subscribe = "INSERT INTO peer_subscription
                     SELECT student, browser FROM unnest($1::uuid[], $2::jsonb[]) AS one (student, browser)
                     WHERE attendrix.add_device(student, 'webpush', browser) > 0";
    rig.db.execute(subscribe, &[&students, &browsers])?;
    rig.sql("ANALYZE")?;

    let (mut ours, mut theirs) = (Rounds::default(), Rounds::default());
    for _ in 0..bench.args.rounds {
        for (side, rates) in [(Side::Ours, &mut ours), (Side::Peer, &mut theirs)] {
            push::start_afresh(&mut rig)?;
            rig.sandbox.standins.push_service().forget();
            let ask = |key: &str| match side {
                Side::Ours => push::enqueue(side, Shape::MessageEach, &everyone, key),
                Side::Peer => peer::add_jobs(
                    "web_push",
                    &format!(
                        "json_build_object('user_id', student(n), 'dedup_key', '{key}', 'vars', {VARS})"
                    ),
                    &series(&everyone),
                ),
            };
            let seconds =
                push::time(&mut rig, side, &everyone, ask, |all| all.push_service().accepted())?;
            rates.push(f64::from(PUSHES) / seconds);
            check(&rig, &students)?;
        }
    }
    bench.report.figure("web pushes a second", &ours);
    bench.report.figure("web pushes a second, the peer", &theirs);
    bench.report.key("web_push_rate_vs_peer", &[ours.over(&theirs)], Target::AtLeast(4.0));

    let workers = rig.pids("attendrix % worker")?;
    let peak = process::peak_private_mb(&workers, || by_every_channel(&mut rig, &students))?;
    bench.note_worker_mb("while all five channels send", peak);
    Ok(())
}

/// A fifth of the students by each, with replies slow enough that every thread is in use.
fn by_every_channel(rig: &mut Rig, students: &[Uuid]) -> Result<()> {
    rig.sql("SELECT attendrix.remove_device(user_id, id) FROM attendrix.devices")?;
    for (student, channel) in students.iter().zip(CHANNELS.iter().cycle()) {
        rig.sandbox.reach_first_by(&mut rig.db, *student, channel)?;
    }
    for provider in [Provider::Fcm, Provider::WebPush, Provider::OneSignal, Provider::Webhook] {
        rig.sandbox.standins.set_latency(provider, Duration::from_millis(50));
    }
    rig.sandbox.deliver_mail("https://gateway.example.edu")?;
    rig.sandbox.server.set("attendrix.channels", &CHANNELS.join(","))?;
    push::start_afresh(rig)?;
    rig.sql(&push::enqueue(Side::Ours, Shape::MessageForAll, &(1..=PUSHES), "all"))?;
    rig.until_idle()?;
    let even = format!(
        "SELECT count(*) FROM (SELECT FROM attendrix.notification_log WHERE outcome = 'accepted'
                               GROUP BY channel HAVING count(*) = {}) AS channel",
        students.len() / CHANNELS.len()
    );
    ensure!(rig.number(&even)? == 5.0, "the channels did not take a fifth each");
    rig.check_requests()
}

/// Each browser opens what it got, after the clock has stopped.
fn check(rig: &Rig, students: &[Uuid]) -> Result<()> {
    for (number, student) in (1..).zip(students) {
        let got = rig.sandbox.standins.received(student);
        let owed = format!("Hello Student{number}, there is news about the timetable.");
        ensure!(got.len() == 1 && got[0].body == owed, "{student} got {got:?}");
    }
    rig.check_requests()
}
