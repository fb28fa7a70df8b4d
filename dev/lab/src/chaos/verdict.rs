//! The checks at the end of a run, made on what the stand-ins hold.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use attendrix_sandbox::{Sandbox, example, oracle};
use chrono::Utc;
use postgres::Client;

use super::campus::Campus;
use super::edits::Editor;

/// How often each thing happened.
pub type Tally = BTreeMap<String, usize>;

pub fn print_tally(title: &str, tally: &Tally) {
    println!("\n{title}: {}", tally.values().sum::<usize>());
    tally.iter().for_each(|(what, count)| println!("{count:>8}  {what}"));
}

pub fn judge(
    sandbox: &Sandbox,
    db: &mut Client,
    campus: &Campus,
    editor: &Editor,
    unfinished: i64,
) -> Result<()> {
    let (standins, students) = (&sandbox.standins, editor.connected());
    let pushes = editor.promises.compare(standins.onesignal(), campus);
    let timetable = oracle::timetable(db, students, Utc::now())?;
    let events: usize = timetable.values().map(BTreeMap::len).sum();
    let differences = oracle::differences(db, standins, students)?;
    let spare = students.iter().map(|&student| {
        standins.google().account(example::refresh_token(student)).calendars().len().max(1) - 1
    });

    println!(
        "\nChecked {} pushes that had to arrive, {} that did arrive, and {events} events in {} calendars.",
        pushes.owed,
        pushes.delivered,
        students.len()
    );
    let checks = [
        ("pushes lost", pushes.lost),
        ("pushes doubled", pushes.doubled),
        ("pushes to the wrong student", pushes.misdirected),
        ("pushes out of date", pushes.stale),
        ("events that differ from the timetable", differences),
        ("malformed requests", standins.violations()),
        ("lines of the server's log that tell of a crash", sandbox.server.crashes()),
    ];
    for (what, misses) in &checks {
        println!("{:>8}  {what}", misses.len());
        misses.iter().take(5).for_each(|miss| println!("            {miss}"));
    }
    println!("{unfinished:>8}  messages and pushes left unfinished");
    println!(
        "\nLost replies to calendars.insert left {} empty second calendars, which is a known limit.",
        spare.sum::<usize>()
    );

    let misses = checks.iter().map(|(_, misses)| misses.len()).sum::<usize>() + unfinished as usize;
    if misses > 0 {
        let dead = "SELECT count(*), reason FROM attendrix.dead_letters GROUP BY 2 ORDER BY 1 DESC";
        for row in db.query(dead, &[])?.iter().take(5) {
            println!("{} dead letters: {}", row.get::<_, i64>(0), row.get::<_, &str>(1));
        }
    }
    ensure!(misses == 0, "the run ended with {misses} misses");
    Ok(())
}
