//! `cargo xtask bench`: attendrix beside graphile-worker, beside plain SQL, and beside itself at
//! ten times the size. `docs/performance.md` has the method.

mod app_failures;
mod bulk_edits;
mod class_latency;
mod growth;
mod hosted;
mod import;
mod inbox;
mod pages;
mod peer;
mod process;
mod push;
mod push_timing;
mod report;
mod rig;
mod soak;
mod sync;
mod university;
mod web_push;
mod write_cost;

use std::path::Path;

use anyhow::Result;
use attendrix_sandbox::{Prefix, Profile};
use clap::ValueEnum;
use xtask::lab::{BenchArgs, Part};
use xtask::{prepare, ui};

use self::report::{Report, Rounds, Target};

struct Bench<'a> {
    prefix: Prefix,
    args: &'a BenchArgs,
    report: Report,
    /// The most that a worker held, in each part that watches their memory.
    worker_mb: Vec<Rounds>,
}

impl Bench<'_> {
    fn note_worker_mb(&mut self, during: &str, peak: f64) {
        self.report.single(&format!("MB private to a worker, {during}"), peak);
        self.worker_mb.push(Rounds(vec![peak]));
    }
}

fn profile(args: &BenchArgs) -> Profile {
    if args.debug { Profile::Dev } else { Profile::Release }
}

pub fn run(pg_config: Option<&Path>, args: &BenchArgs) -> Result<()> {
    let pg = prepare::server(pg_config)?;
    let prefix = prepare::stage(&pg, &prepare::build(&pg, profile(args))?)?;
    let mut bench = Bench { prefix, args, report: Report::default(), worker_mb: Vec::new() };
    let chosen = |part: &&Part| {
        if args.parts.is_empty() { **part != Part::Soak } else { args.parts.contains(part) }
    };
    for part in Part::value_variants().iter().filter(chosen) {
        ui::status("Measuring", format!("{part:?}"));
        let measure = match part {
            Part::Rate => push::rate,
            Part::WebPush => web_push::rate,
            Part::Inbox => inbox::first_page,
            Part::Import => import::run,
            Part::Pages => pages::run,
            Part::Latency => push_timing::latency,
            Part::Hosted => hosted::run,
            Part::Slots => push::slots,
            Part::Broadcast => push::broadcast,
            Part::University => university::run,
            Part::Deletion => bulk_edits::deletion,
            Part::Digests => bulk_edits::digests,
            Part::FirstSync => sync::first_sync,
            Part::FirstWeek => sync::first_week,
            Part::WriteCost => write_cost::run,
            Part::AppFailures => app_failures::run,
            Part::Growth => growth::run,
            Part::Idle => soak::idle,
            Part::Soak => soak::run,
        };
        measure(&mut bench)?;
    }
    if !bench.worker_mb.is_empty() {
        bench.report.key("worker_mb", &bench.worker_mb, Target::AtMost(100.0));
    }
    bench.report.print();
    if args.debug { Ok(()) } else { bench.report.save() }
}
