//! How much later a push leaves when the app's tables are on another server.

use anyhow::Result;
use attendrix_sandbox::Source;

use super::Bench;
use super::class_latency::{WARM_UP, cancel_and_restore};
use super::report::{Rounds, Target};
use super::rig::{Rig, SMALL_CLASS};

const SAMPLES: usize = 50;

pub fn run(bench: &mut Bench) -> Result<()> {
    let source = Source::start(&bench.prefix, true)?;
    let alone = Rig::with_faculties(&bench.prefix, 1)?;
    let companion = Rig::following(&bench.prefix, &source, 1)?;
    let mut sides = [
        (alone.sandbox.server.connect()?, alone, Rounds::default()),
        (source.connect()?, companion, Rounds::default()),
    ];
    for round in 0..=bench.args.rounds {
        for (app, rig, medians) in &mut sides {
            let count = if round == 0 { WARM_UP as usize } else { SAMPLES };
            let samples = (0..count).map(|_| cancel_and_restore(rig, app, SMALL_CLASS, 5));
            let median = Rounds(samples.collect::<Result<_>>()?).median();
            medians.0.extend((round > 0).then_some(median));
        }
    }
    let [(_, alone, on_one), (_, companion, on_two)] = sides;
    bench.report.figure("ms from cancelling a class to its push, on one server", &on_one);
    bench.report.figure("ms from cancelling a class to its push, on a companion", &on_two);
    bench.report.key("hosted_latency", &[on_two.over(&on_one)], Target::AtMost(3.0));
    alone.check_requests().and(companion.check_requests())
}
