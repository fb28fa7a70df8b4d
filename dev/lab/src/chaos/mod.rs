//! `cargo xtask chaos`: a timetable under random edits while everything around the workers fails.
//!
//! One thread makes both the edits and the faults, so it always knows whether an edit committed.

mod campus;
mod edits;
mod faults;
mod migrations;
mod phones;
mod promises;
mod reloads;
mod run;
mod site;
mod timetable;
mod verdict;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use attendrix_sandbox::{CHANNELS, Cable, Options, Sandbox, Source, queues, source};
use fastrand::Rng;
use postgres::Client;
use xtask::lab::ChaosArgs;
use xtask::{prepare, ui};

use self::campus::Campus;
use self::faults::Victims;
use self::run::{Deed, Run};
use self::site::{Hosted, Site};

/// Pauses are shortened so that many faults fit in a run, and the cap is lifted. Leases and
/// visibility are as ever, so a claim that is left behind shows as a stall.
const SETTINGS: [(&str, &str); 7] = [
    BULK_DELAY,
    ("attendrix.erasure_delay", "100ms"),
    ("attendrix.max_backoff", "500ms"),
    ("attendrix.max_wait", "250ms"),
    ("attendrix.push_cap", "0"),
    ("attendrix.request_timeout", "3s"),
    ("attendrix.settle_delay", "200ms"),
];
const BULK_DELAY: (&str, &str) = ("attendrix.bulk_delay", "300ms");
/// How long nothing may happen before the run stops waiting for it.
const STALL: Duration = Duration::from_secs(60);
const CALENDARS_PER_FAULT: usize = 2;
/// A reload or a migration comes at least once in this many faults, and each of them in any run.
const FAULTS_PER_UPHEAVAL: usize = 100;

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
    sandbox.server.set("attendrix.channels", &CHANNELS.join(","))?;
    // No link of a mail is followed.
    sandbox.deliver_mail("https://gateway.example.edu")?;
    let hosted = args.hosted.then(|| {
        let source = Source::start(&prefix, false)?;
        anyhow::Ok(Hosted { cable: Cable::to(source.server.port())?, source })
    });
    let site = Site { sandbox, hosted: hosted.transpose()? };
    play(&site, args, &after_setup).inspect_err(|_| {
        eprintln!("\nThe end of the server's log:\n{}\n", site.sandbox.server.log_tail(30));
    })
}

fn play(site: &Site, args: &ChaosArgs, after_setup: &str) -> Result<()> {
    let sandbox = &site.sandbox;
    let wanted = args.faults as usize;
    let mut rng = Rng::with_seed(args.seed);
    let campus = Campus::load(site, args.example, &mut rng)?;
    println!(
        "Seed {}, on {}: {} students, {} classes.",
        args.seed,
        campus.source,
        campus.students.len(),
        campus.classes.len()
    );
    sandbox.server.connect()?.batch_execute(after_setup).context("--after-setup failed")?;
    let calendars = campus.students.len().min(CALENDARS_PER_FAULT * wanted);
    let mut upheavals = [&reloads::RELOADS[..], &migrations::MIGRATIONS].concat();
    rng.shuffle(&mut upheavals);
    let spacing = (wanted / upheavals.len()).min(FAULTS_PER_UPHEAVAL);
    let everyday: Vec<Deed> =
        edits::EVERYDAY.iter().flat_map(|&(weight, deed)| vec![deed; weight]).collect();
    let mut run = Run::new(site, &campus, rng.fork())?;

    let started = Instant::now();
    let (mut fired, mut fired_at, mut upheaved) = (0, started, 0);
    while fired < wanted || upheaved < upheavals.len() {
        // First syncs are spread over two thirds of the run, so that faults meet those too.
        run.connect((calendars * (fired + 1) * 3).div_ceil(2 * wanted).min(calendars))?;
        perform(&mut run, everyday[rng.usize(..everyday.len())])?;
        if fired > upheaved * spacing {
            perform(&mut run, upheavals[upheaved % upheavals.len()])?;
            upheaved += 1;
        }
        run.suffer(Victims::Any)?;

        let before = std::mem::replace(&mut fired, run.saboteur.tend());
        if fired > before {
            fired_at = Instant::now();
        }
        ensure!(fired_at.elapsed() < STALL, "no fault has fired for {STALL:?}");
        if fired / 100 > before / 100 {
            ui::status("Surviving", format!("{fired} faults after {:.0?}", started.elapsed()));
        }
    }
    run.connect(calendars)?;
    let faults = run.saboteur.finish();
    let (meanwhile, lasted) = (sandbox.standins.counts(), started.elapsed());

    ui::status("Waiting", "for the workers to finish");
    site.catch_up()?;
    let mut unfinished = drain(sandbox, &mut run.ours)?;
    if site.hosted.is_some() && unfinished == 0 {
        source::wait_until_idle(&mut run.ours, STALL)?;
        unfinished = drain(sandbox, &mut run.ours)?;
        let differing = source::differing_mirrors(&mut run.db, &mut run.ours)?;
        ensure!(differing.is_empty(), "mirrors differ from the source: {differing:#?}");
    }
    run.look_afresh()?;
    verdict::print_tally("Faults that fired", &faults);
    verdict::print_tally("Edits and migrations", &run.tally);
    println!(
        "\nThe faults lasted {lasted:.0?} and hit {} requests; {} event writes got through \
         meanwhile.\nThe workers finished {:.0?} later.",
        meanwhile.faults,
        meanwhile.google.writes,
        started.elapsed() - lasted
    );
    verdict::judge(&mut run, unfinished)
}

fn perform(run: &mut Run, (name, deed): Deed) -> Result<()> {
    *run.tally.entry(name.to_owned()).or_default() += 1;
    deed(run).with_context(|| format!("failed at: {name}"))
}

/// Waits for as long as the workers get anywhere. Returns how much work is left.
fn drain(sandbox: &Sandbox, db: &mut Client) -> Result<i64> {
    const FOR_LATER: &str = "SELECT (SELECT count(*) FROM attendrix_impl.waiting)
                                 + (SELECT count(*) FROM attendrix_impl.waiting_seat) + count(*)
                             FROM attendrix.notification_log
                             WHERE due_at IS NOT NULL OR outcome = 'held'";
    let (mut last, mut moved_at) = ((0, 0), Instant::now());
    loop {
        let left = match queues::outstanding(db)? {
            0 => db.query_one(FOR_LATER, &[])?.get(0),
            left => left,
        };
        let state = (left, sandbox.standins.counts().google.events);
        if state != last {
            (last, moved_at) = (state, Instant::now());
        }
        // What waited may have become outstanding between the two questions.
        if (left == 0 && queues::outstanding(db)? == 0) || moved_at.elapsed() > STALL {
            return Ok(left);
        }
        sleep(Duration::from_millis(250));
    }
}
