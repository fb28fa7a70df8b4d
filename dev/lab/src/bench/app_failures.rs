//! Whether the app's transactions fail more often with attendrix than without.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use attendrix_sandbox::command::output;
use postgres::Client;

use super::Bench;
use super::report::{Rounds, Target};
use super::rig::Rig;

const DATA: &str = include_str!("../../../bench/app/data.sql");
/// Each with its weight in the mix.
const SCRIPTS: [(&str, u32, &str); 4] = [
    ("sign-ups", 2, include_str!("../../../bench/app/sign_up.sql")),
    ("enrolment changes", 4, include_str!("../../../bench/app/enrolment_change.sql")),
    ("class edits", 3, include_str!("../../../bench/app/class_edit.sql")),
    ("user deletions", 1, include_str!("../../../bench/app/user_deletion.sql")),
];
const SESSIONS: u32 = 4;
const TRANSACTIONS_EACH: u32 = 500;
const BETWEEN_TICKS: Duration = Duration::from_millis(250);

/// How many transactions of each script failed.
type Failures = [u32; SCRIPTS.len()];

pub fn run(bench: &mut Bench) -> Result<()> {
    let mut excesses = Vec::new();
    for level in ["read committed", "repeatable read", "serializable"] {
        let without = without_attendrix(bench, level)?;
        let (with, failed_ticks) = with_attendrix(bench, level)?;
        let total = |failures: Failures| f64::from(failures.iter().sum::<u32>());
        for (side, failures) in [("with", with), ("without", without)] {
            let of = SESSIONS * TRANSACTIONS_EACH;
            let what = format!("failed of {of} at {level}, {side} attendrix");
            bench.report.single(&what, total(failures));
            for ((name, ..), count) in SCRIPTS.iter().zip(failures).filter(|(_, count)| *count > 0)
            {
                bench.report.single(&format!("  of which {name}"), count.into());
            }
        }
        if failed_ticks > 0 {
            bench.report.single(&format!("our ticks that failed at {level}"), failed_ticks.into());
        }
        excesses.push(Rounds(vec![total(with) - total(without)]));
    }
    bench.report.key("app_failures", &excesses, Target::AtMost(0.0));
    Ok(())
}

fn without_attendrix(bench: &Bench, level: &str) -> Result<Failures> {
    let mut rig = Rig::load(&bench.prefix, DATA)?;
    rig.sql("DROP EXTENSION attendrix CASCADE")?;
    rig.sql("VACUUM ANALYZE")?;
    rig.sandbox.server.set("default_transaction_isolation", level)?;
    play_app(&rig)
}

/// Also returns how many ticks failed.
fn with_attendrix(bench: &Bench, level: &str) -> Result<(Failures, u32)> {
    let mut rig = Rig::start(&bench.prefix, DATA)?;
    rig.sql(
        "SELECT attendrix.import_google_connection(id, id || '@example.edu', 'ok-' || id)
         FROM numbered WHERE is_used",
    )?;
    rig.until_idle()?;
    // So that erasures, too, run beside the app.
    rig.sandbox.server.set("attendrix.erasure_delay", "0")?;
    rig.sandbox.server.set("default_transaction_isolation", level)?;

    let before = rig.sandbox.standins.counts();
    let mut scheduler = rig.sandbox.server.connect()?;
    let (failures, failed_ticks) = thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let ticker = scope.spawn(move || -> Result<u32> {
            let mut failed = 0;
            while ended.recv_timeout(BETWEEN_TICKS) == Err(RecvTimeoutError::Timeout) {
                failed += tick(&mut scheduler)?;
            }
            Ok(failed)
        });
        let failures = play_app(&rig);
        drop(running);
        (failures, ticker.join().expect("the ticker does not panic"))
    });
    let result = (failures?, failed_ticks?);

    let after = rig.sandbox.standins.counts();
    ensure!(
        after.onesignal.deliveries > before.onesignal.deliveries
            && after.google.writes > before.google.writes,
        "the workers did not work beside the app at {level}:\n{}",
        rig.sandbox.server.log_tail(20)
    );
    rig.check_requests()?;
    Ok(result)
}

/// Runs the frequent ticks as their cron jobs do, and returns how many of the calls failed.
fn tick(db: &mut Client) -> Result<u32> {
    let mut failed = 0;
    for row in db.query("SELECT command FROM attendrix_impl.tick WHERE period < '1 hour'", &[])? {
        let job =
            format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {}", row.get::<_, &str>(0));
        failed += u32::from(db.batch_execute(&job).is_err());
    }
    Ok(failed)
}

/// pgbench counts serialization failures and deadlocks, and stops at any other error.
fn play_app(rig: &Rig) -> Result<Failures> {
    let mut pgbench = rig.sandbox.server.pgbench();
    // With a thread for each session, the seed decides every transaction.
    pgbench.args(["--no-vacuum", "--random-seed=1", "--define=newest=1000", "--define=deleted=0"]);
    pgbench.args([format!("--client={SESSIONS}"), format!("--jobs={SESSIONS}")]);
    pgbench.arg(format!("--transactions={TRANSACTIONS_EACH}"));
    for (name, weight, script) in SCRIPTS {
        let file = rig.sandbox.write_file(name, script)?;
        pgbench.arg(format!("--file={}@{weight}", file.display()));
    }
    let printed = output(&mut pgbench)?;
    let counts = printed.lines().filter_map(|line| {
        line.strip_prefix(" - number of failed transactions: ")?.split(' ').next()?.parse().ok()
    });
    let counts = Failures::try_from(counts.collect::<Vec<u32>>());
    counts.map_err(|_| anyhow::anyhow!("pgbench did not count each script's failures:\n{printed}"))
}
