//! How much later a push leaves when the app's tables are on another server.

use anyhow::Result;
use attendrix_sandbox::Source;

use super::Bench;
use super::class_latency::{SMALL, warm_up};
use super::push::Side;
use super::report::{Rounds, Target};
use super::rig::Rig;

pub fn run(bench: &mut Bench) -> Result<()> {
    let source = Source::start(&bench.prefix, true)?;
    let alone = Rig::with_faculties(&bench.prefix, 1)?;
    let companion = Rig::following(&bench.prefix, &source, 1)?;
    let mut sides = [
        (alone.sandbox.server.connect()?, alone, Rounds::default()),
        (source.connect()?, companion, Rounds::default()),
    ];
    for (app, rig, _) in &mut sides {
        warm_up(rig, app, Side::Ours)?;
    }
    for _ in 0..bench.args.rounds {
        for (app, rig, medians) in &mut sides {
            medians.push(SMALL.median(rig, app, Side::Ours)?);
        }
    }
    let [(_, alone, on_one), (_, companion, on_two)] = sides;
    bench.report.figure("ms from cancelling a class to its push, on one server", &on_one);
    bench.report.figure("ms from cancelling a class to its push, on a companion", &on_two);
    bench.report.key("hosted_latency", &[on_two.over(&on_one)], Target::AtMost(3.0));
    alone.check_requests().and(companion.check_requests())
}
