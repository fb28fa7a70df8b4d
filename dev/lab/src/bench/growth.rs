//! Whether an item costs more in a database ten times the size.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::push::{self, Shape, Side};
use super::report::{Rounds, Target};
use super::rig::{FACULTY_STUDENTS, LARGE_CLASS, Rig, faculties};
use super::{Bench, process};

/// Students kept unconnected, to be synced a share each round.
const KEPT: u32 = 600;

type Measure = fn(&mut Rig, u32, u32) -> Result<f64>;
/// Each is given the round and the number of rounds, and gives its time per item.
const MEASURES: [(&str, Measure); 4] = [
    ("µs a push", a_push),
    ("µs an event", an_event),
    ("ms a moved class", a_moved_class),
    ("µs of a tick a reminder", a_tick),
];

pub fn run(bench: &mut Bench) -> Result<()> {
    let mut usual = Rig::with_past(&bench.prefix, &faculties(1))?;
    let mut large = Rig::with_past(&bench.prefix, &faculties(10))?;
    large.sql(
        "INSERT INTO attendrix.notification_log (user_id, dedup_key, notification_type, urgent, outcome, reason, title, body, decided_at, expires_at)
         SELECT student(1 + n % 14690), 'earlier:' || n / 14690, 'personal', false, 'accepted', 'accepted by OneSignal', 'News',
                'Hello, there is news about the timetable.', now() - interval '1 day', now() - interval '1 day' + n * interval '50 ms'
         FROM generate_series(0, 999999) n",
    )?;
    let workers = large.pids("attendrix % worker")?;
    let mut ratios = Vec::new();
    let peak = process::peak_private_mb(&workers, || {
        large.connect(&(FACULTY_STUDENTS + 1..=10 * FACULTY_STUDENTS))?;
        for rig in [&mut usual, &mut large] {
            rig.connect(&(1..=FACULTY_STUDENTS - KEPT))?;
            rig.until_idle()?;
            rig.sql("VACUUM ANALYZE")?;
        }
        for (name, measure) in MEASURES {
            let (mut before, mut after) = (Rounds::default(), Rounds::default());
            for round in 0..bench.args.rounds {
                for (rig, times) in [(&mut usual, &mut before), (&mut large, &mut after)] {
                    rig.sql("CHECKPOINT")?;
                    times.push(measure(rig, round, bench.args.rounds)?);
                }
            }
            bench.report.figure(name, &before);
            bench.report.figure(&format!("{name}, at ten times the size"), &after);
            ratios.push(after.over(&before));
        }
        push::drain(&mut large, Side::Ours, Shape::MessageForAll, &(1..=10 * FACULTY_STUDENTS))
            .map(drop)
    })?;
    let [mut before, mut after] = <[Rounds; 2]>::default();
    for _ in 0..bench.args.rounds {
        before.push(an_idle_tick(&mut usual)?);
        after.push(an_idle_tick(&mut large)?);
    }
    bench.report.figure("ms of a tick with nothing due", &before);
    bench.report.figure("ms of a tick with nothing due, at ten times the size", &after);
    bench.report.key("idle_growth_10x", &[after.over(&before)], Target::AtMost(2.0));
    bench.report.key("growth_10x", &ratios, Target::AtMost(1.3));
    bench.note_worker_mb("at ten times the size", peak);
    Ok(())
}

fn a_push(rig: &mut Rig, _: u32, _: u32) -> Result<f64> {
    const BURSTS: u32 = 10;
    let seconds: Result<f64> = (0..BURSTS)
        .map(|_| push::drain(rig, Side::Ours, Shape::MessageForAll, &(1..=FACULTY_STUDENTS)))
        .sum();
    Ok(seconds? * 1e6 / f64::from(BURSTS * FACULTY_STUDENTS))
}

fn an_event(rig: &mut Rig, round: u32, rounds: u32) -> Result<f64> {
    let first = FACULTY_STUDENTS - KEPT + 1 + round * (KEPT / rounds);
    let (seconds, events) = rig.sync(&(first..=first + KEPT / rounds - 1))?;
    Ok(seconds * 1e6 / events)
}

/// Until its 525 students have their pushes and their calendars.
fn a_moved_class(rig: &mut Rig, _: u32, _: u32) -> Result<f64> {
    const MOVES: u32 = 3;
    let before = rig.sandbox.standins.counts();
    let start = Instant::now();
    for moves in 1..=u64::from(MOVES) {
        rig.sql(&format!(
            "UPDATE classes SET scheduled_start = scheduled_start + '1 minute', scheduled_end = scheduled_end + '1 minute' WHERE class_id = {LARGE_CLASS}"
        ))?;
        rig.until("all have been told", |rig| {
            let counts = rig.sandbox.standins.counts();
            Ok((counts.onesignal.deliveries - before.onesignal.deliveries)
                .min(counts.google.updates - before.google.updates)
                >= 525 * moves)
        })?;
        rig.until_synced()?;
    }
    let millis = start.elapsed().as_secs_f64() * 1e3 / f64::from(MOVES);
    rig.check_calendars(&(1..=525))?;
    Ok(millis)
}

/// The tick before noon on five days, each rolled back.
fn a_tick(rig: &mut Rig, _: u32, _: u32) -> Result<f64> {
    let (mut seconds, mut reminders) = (0.0, 0.0);
    for day in 0..5 {
        rig.sql("BEGIN")?;
        let start = Instant::now();
        rig.sql(&format!("SELECT attendrix.evaluate_notifications((start_date + {day} + time '11:49') AT TIME ZONE 'Asia/Kolkata') FROM semesters"))?;
        seconds += start.elapsed().as_secs_f64();
        reminders += rig.number(
            "SELECT count(*) FROM attendrix.notification_log WHERE urgent AND due_at IS NOT NULL",
        )?;
        rig.sql("ROLLBACK")?;
    }
    ensure!(reminders > 0.0, "the ticks found no reminder");
    Ok(seconds * 1e6 / reminders)
}

/// In the night of a teaching day, since in a holiday a tick has less to look at.
fn an_idle_tick(rig: &mut Rig) -> Result<f64> {
    let mut samples = Rounds::default();
    for _ in 0..9 {
        let start = Instant::now();
        let logged = rig.number(
            "SELECT attendrix.evaluate_notifications((start_date + 2 + time '03:00') AT TIME ZONE 'Asia/Kolkata') FROM semesters",
        )?;
        samples.push(start.elapsed().as_secs_f64() * 1e3);
        ensure!(logged == 0.0, "the tick found {logged} pushes due");
    }
    Ok(samples.median())
}
