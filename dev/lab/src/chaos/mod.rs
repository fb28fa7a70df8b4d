//! `cargo xtask chaos`: a timetable under random edits while everything around the workers fails.
//!
//! One thread makes both the edits and the faults, so it always knows whether an edit committed.

mod campus;
mod edits;
mod faults;
mod promises;
mod verdict;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use attendrix_sandbox::{Options, Sandbox, queues};
use fastrand::Rng;
use postgres::Client;
use xtask::lab::ChaosArgs;
use xtask::{prepare, ui};

use self::campus::Campus;
use self::edits::Editor;
use self::faults::Saboteur;

/// Pauses are shortened so that many faults fit in a run. Leases and visibility are not, so a claim
/// that is left behind shows as a stall.
const SETTINGS: [(&str, &str); 3] = [
    ("attendrix.max_backoff", "1s"),
    ("attendrix.max_wait", "500ms"),
    ("attendrix.request_timeout", "3s"),
];
/// How long nothing may happen before the run stops waiting for it.
const STALL: Duration = Duration::from_secs(60);
const CALENDARS_PER_FAULT: usize = 2;

pub fn run(pg_config: Option<&Path>, args: &ChaosArgs) -> Result<()> {
    let read = |file: &PathBuf| {
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
    };
    let after_setup = args.after_setup.as_ref().map(read).transpose()?.unwrap_or_default();
    let pg = prepare::server(pg_config)?;
    let prefix = prepare::stage(&pg, &args.build.extension(&pg)?)?;
    let settings = SETTINGS.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    // Stopping the server loses what it has not written; only a power cut would need fsync.
    let options = Options { durable: false, settings, ..Options::default() };
    let sandbox = Sandbox::start(&prefix, &options)?;
    play(&sandbox, args, &after_setup).inspect_err(|_| {
        eprintln!("\nThe end of the server's log:\n{}\n", sandbox.server.log_tail(30));
    })
}

fn play(sandbox: &Sandbox, args: &ChaosArgs, after_setup: &str) -> Result<()> {
    let wanted = args.faults as usize;
    let mut rng = Rng::with_seed(args.seed);
    let campus = Campus::load(&sandbox.server, args.example)?;
    println!(
        "Seed {}, on {}: {} students, {} classes.",
        args.seed,
        campus.source,
        campus.students.len(),
        campus.classes.len()
    );
    let mut db = sandbox.server.connect()?;
    db.batch_execute(after_setup).context("--after-setup failed")?;
    let calendars = campus.students.len().min(CALENDARS_PER_FAULT * wanted);
    let mut editor = Editor::new(&campus, rng.fork());
    let mut saboteur = Saboteur::new(sandbox, rng.fork());

    let started = Instant::now();
    let (mut fired, mut fired_at) = (0, started);
    while fired < wanted {
        saboteur.arm();
        // First syncs are spread over two thirds of the run, so that faults meet those too.
        editor
            .connect(&mut db, (calendars * (fired + 1) * 3).div_ceil(2 * wanted).min(calendars))?;
        editor.edit(&mut db)?;
        sleep(Duration::from_millis(rng.u64(0..60)));
        saboteur.strike(&mut db)?;
        sleep(Duration::from_millis(rng.u64(100..500)));

        let before = std::mem::replace(&mut fired, saboteur.tend());
        if fired > before {
            fired_at = Instant::now();
        }
        ensure!(fired_at.elapsed() < STALL, "no fault has fired for {STALL:?}");
        if fired / 50 > before / 50 {
            ui::status("Surviving", format!("{fired} faults after {:.0?}", started.elapsed()));
        }
    }
    editor.connect(&mut db, calendars)?;
    let faults = saboteur.finish();
    let (meanwhile, lasted) = (sandbox.standins.counts(), started.elapsed());

    ui::status("Waiting", "for the workers to finish");
    let unfinished = drain(sandbox, &mut db)?;
    verdict::print_tally("Faults that fired", &faults);
    verdict::print_tally("Edits", &editor.tally);
    println!(
        "\nThe faults lasted {lasted:.0?} and hit {} requests; {} pushes and {} event writes got \
         through meanwhile.\nThe workers finished {:.0?} later.",
        meanwhile.faults,
        meanwhile.onesignal.deliveries,
        meanwhile.google.writes,
        started.elapsed() - lasted
    );
    verdict::judge(sandbox, &mut db, &campus, &editor, unfinished)
}

/// Waits for as long as the workers get anywhere. Returns how much work is left.
fn drain(sandbox: &Sandbox, db: &mut Client) -> Result<i64> {
    let (mut last, mut moved_at) = ((0, 0), Instant::now());
    loop {
        let left = queues::outstanding(db)?;
        let state = (left, sandbox.standins.counts().google.events);
        if state != last {
            (last, moved_at) = (state, Instant::now());
        }
        if left == 0 || moved_at.elapsed() > STALL {
            return Ok(left);
        }
        sleep(Duration::from_millis(250));
    }
}
