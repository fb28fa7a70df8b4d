//! What a companion costs a university's hosted database, and how far behind it is.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use attendrix_sandbox::{Cable, Source, source};
use postgres::Client;

use super::report::{Rounds, Target};
use super::rig::{LIMIT, Rig, faculties, fill};
use super::university::FACULTIES;
use super::{Bench, process};

/// One round of the rotation at the default interval, so that each span holds its cost.
const ROTATION: Duration = Duration::from_secs(600);
const MONTH: Duration = Duration::from_secs(30 * 86_400);
const MIRRORED: [&str; 4] = ["classes", "users", "user_preferences", "absences"];

/// Each student has missed 58 classes, in no order.
const ABSENCES: &str = "
    INSERT INTO absences (user_id, class_id)
    SELECT student(n), md5(format('class%s/%s', (n * 7 + k * 131) % 8645, k % 14))::uuid
    FROM generate_series(1, 58) k, generate_series(1, (SELECT count(*) FROM users)) n";

pub fn run(bench: &mut Bench) -> Result<()> {
    let source = Source::start(&bench.prefix, true)?;
    let cable = Cable::to(source.server.port())?;
    let mut app = source.connect()?;
    fill(&mut app, &format!("{}; {ABSENCES}", faculties(FACULTIES)))?;
    app.batch_execute("VACUUM ANALYZE")?;
    let mut rig = Rig::empty(&bench.prefix)?;

    // As its owner, so that the lease and the outbox are in the cost.
    rig.db.execute("SELECT attendrix.follow($1)", &[&source.url_at(cable.port())])?;
    rig.set_ticks(false)?;
    rig.until("the source worker runs", |rig| Ok(rig.pids("attendrix % worker")?.len() == 4))?;
    let (began, workers) = (Instant::now(), rig.pids("attendrix % worker")?);
    let mut peak = 0.0;
    let copying = beside(&source, migrate, || {
        peak =
            process::peak_private_mb(&workers, || source::wait_until_current(&mut rig.db, LIMIT))?;
        Ok(())
    })?;
    bench.report.single("s for the first copy", began.elapsed().as_secs_f64());
    bench.note_worker_mb("through the first copy", peak);
    rig.sql("VACUUM ANALYZE")?;

    let span = if bench.args.debug { ROTATION / 20 } else { ROTATION };
    let (began, before) = (Instant::now(), cable.bytes());
    let verified = format!(
        "SELECT count(*) FROM attendrix.source WHERE verified_at > to_timestamp({})",
        rig.number("extract(epoch FROM now())")?
    );
    sleep(span);
    rig.until("all is verified again", |rig| Ok(bench.args.debug || rig.number(&verified)? > 0.0))?;
    let (months, after) = (began.elapsed().div_duration_f64(MONTH), cable.bytes());
    let monthly = |way: usize| (after[way] - before[way]) as f64 / 1e6 / months;
    bench.report.single("MB a month to a source where nothing changes", monthly(0));
    bench.report.key("source_idle_mb", &[Rounds(vec![monthly(1)])], Target::AtMost(1000.0));

    let ours = "SELECT pid FROM pg_stat_activity WHERE application_name = 'attendrix'";
    let backends: Vec<i32> = app.query(ours, &[])?.iter().map(|row| row.get(0)).collect();
    ensure!(backends.len() == 1, "the companion has {} connections", backends.len());
    let (began, spent, before) = (Instant::now(), process::cpu_time(&backends)?, cable.bytes());
    let mut delays = Rounds::default();
    beside(&source, mark_absences, || edit_classes(&mut app, &mut rig, span, &mut delays))?;
    let share = (process::cpu_time(&backends)? - spent).div_duration_f64(began.elapsed());
    bench.report.single("% of a core of the source", 100.0 * share);
    bench.report.key("source_cpu", &[Rounds(vec![share])], Target::AtMost(0.05));
    let busy = (cable.bytes()[1] - before[1]) as f64 / 1e6 * MONTH.div_duration_f64(span);
    bench.report.single("MB a month from a source that is always that busy", busy);
    bench.report.figure("s from a commit to the mirror", &delays);
    bench.report.key("hosted_delay_s", &[Rounds(vec![delays.quantile(0.99)])], Target::AtMost(2.0));

    // A migration has its table compared whole, and a deletion has the keys compared. The looks come
    // unpaced, as before a summary, so that many migrations meet one.
    let comparing = beside(&source, migrate, || {
        for edit in [
            "ALTER TABLE absences ADD note text; ALTER TABLE classes ADD note text",
            "DELETE FROM absences WHERE ctid = (SELECT max(ctid) FROM absences)",
        ] {
            app.batch_execute(edit)?;
            rig.sql("SELECT attendrix_impl.ask_for_look(with_slow => true)")?;
            source::wait_until_current(&mut rig.db, LIMIT)?;
        }
        Ok(())
    })?;
    let waits = Rounds([copying.0, comparing.0].concat());
    bench.report.figure("ms that a migration waits", &waits);
    bench.report.key("source_wait_ms", &[Rounds(vec![waits.quantile(1.0)])], Target::AtMost(250.0));

    let differing = source::differing_mirrors(&mut app, &mut rig.db)?;
    ensure!(differing.is_empty(), "mirrors differ from the source: {differing:#?}");
    rig.check_requests()
}

/// Runs `work` while the app does `again` and again. Returns the figures of the latter.
fn beside(
    source: &Source,
    again: fn(&mut Client, usize) -> Result<f64>,
    work: impl FnOnce() -> Result<()>,
) -> Result<Rounds> {
    let (mut app, is_over) = (source.connect()?, AtomicBool::new(false));
    thread::scope(|scope| {
        let repeating = scope.spawn(|| {
            let rounds = (0..).take_while(|_| !is_over.load(SeqCst));
            rounds.map(|round| again(&mut app, round)).collect::<Result<_>>()
        });
        let worked = work();
        is_over.store(true, SeqCst);
        worked.and(repeating.join().expect("the app does not panic").map(Rounds))
    })
}

/// Milliseconds until it has a migration's lock. A look that meets the lock gives way.
fn migrate(app: &mut Client, round: usize) -> Result<f64> {
    sleep(Duration::from_millis(fastrand::u64(200..800)));
    app.batch_execute("BEGIN")?;
    let began = Instant::now();
    app.batch_execute(&format!("LOCK {}", MIRRORED[round % MIRRORED.len()]))?;
    let waited = began.elapsed();
    app.batch_execute("ROLLBACK")?;
    Ok(waited.as_secs_f64() * 1000.0)
}

fn mark_absences(app: &mut Client, round: usize) -> Result<f64> {
    let began = Instant::now();
    let marked = app.execute(
        "INSERT INTO absences (user_id, class_id) VALUES (student($1), md5('class0/0')::uuid)
         ON CONFLICT DO NOTHING",
        &[&(1 + round as i64)],
    )?;
    sleep(Duration::from_millis(100).saturating_sub(began.elapsed()));
    Ok(marked as f64)
}

/// Every few seconds a class changes its room or, one time in ten, is deleted.
fn edit_classes(
    app: &mut Client,
    rig: &mut Rig,
    span: Duration,
    delays: &mut Rounds,
) -> Result<()> {
    let began = Instant::now();
    for round in (0..).take_while(|_| began.elapsed() < span) {
        sleep(Duration::from_millis(fastrand::u64(1500..3500)));
        let class = format!("class_id = md5('class{}/13')::uuid", 2 + round);
        app.batch_execute(&match round % 10 {
            9 => format!("DELETE FROM classes WHERE {class}"),
            _ => format!("UPDATE classes SET venue = 'Annexe' WHERE {class}"),
        })?;
        let committed = Instant::now();
        let stale = format!("SELECT count(*) FROM classes WHERE {class} AND venue <> 'Annexe'");
        rig.until("the mirror has it", |rig| Ok(rig.number(&stale)? == 0.0))?;
        delays.push(committed.elapsed().as_secs_f64());
    }
    Ok(())
}
