//! The checks at the end of a run, made on what the stand-ins hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use attendrix_sandbox::{example, oracle};
use attendrix_standins::Push;
use chrono::{DateTime, Utc};
use postgres::Client;
use uuid::Uuid;

use super::run::Run;
use super::{phones, promises};

/// How often each thing happened.
pub type Tally = BTreeMap<String, usize>;

pub fn print_tally(title: &str, tally: &Tally) {
    println!("\n{title}: {}", tally.values().sum::<usize>());
    tally.iter().for_each(|(what, count)| println!("{count:>8}  {what}"));
}

pub fn judge(run: &mut Run, unfinished: i64) -> Result<()> {
    let phones = phones::read(run)?;
    print_tally("Pushes that arrived", &phones.by_channel);
    print_tally("Repeats under the same tag or Message-ID", &phones.repeats);
    let pushes = promises::compare(run, &phones)?;
    let erased = wrongly_erased(run)?;
    let students: &[Uuid] = &run.feeds.keys().copied().collect::<Vec<_>>();
    let (sandbox, standins, db) = (&run.site.sandbox, &run.site.sandbox.standins, &mut run.ours);
    let timetable = oracle::timetable(&mut run.db, students, Utc::now())?;
    let events: usize = timetable.values().map(BTreeMap::len).sum();
    let differences = oracle::differences_from_source(&mut run.db, db, standins, students)?;
    let spare = students.iter().map(|&student| {
        standins.google().account(example::refresh_token(student)).calendars().len().max(1) - 1
    });

    println!(
        "\nChecked {} pushes against {} notes and {} changes to a student's class,\nand {events} \
         events in {} calendars.",
        pushes.delivered,
        pushes.notes,
        pushes.news.changes,
        students.len()
    );
    let checks = [
        ("notes lost", pushes.lost),
        ("notes doubled", pushes.doubled),
        ("repeats though no reply was lost", phones.needless_repeats),
        ("pushes misdirected", pushes.misdirected),
        ("classes that a student has wrong at the end", pushes.news.lost),
        ("changes told twice", pushes.news.doubled),
        ("changes told that were not so", [pushes.news.untrue, pushes.news.unmoved].concat()),
        ("events that differ from the timetable", differences),
        ("connections, feeds and grants wrongly erased", erased),
        ("malformed requests", standins.violations()),
        ("lines of the server's log that tell of a crash", sandbox.server.crashes()),
    ];
    for (what, misses) in &checks {
        println!("{:>8}  {what}", misses.len());
        misses.iter().take(5).for_each(|miss| println!("            {miss}"));
    }
    println!("{unfinished:>8}  messages and pushes left unfinished");
    println!(
        "\nKnown limits: lost replies left {} empty second calendars, and had news of a class said \
         again {} times.",
        spare.sum::<usize>(),
        pushes.news.repeated_in_doubt
    );

    let misses = checks.iter().map(|(_, misses)| misses.len()).sum::<usize>() + unfinished as usize;
    if misses > 0 {
        let dead = "SELECT count(*), reason FROM attendrix.dead_letters GROUP BY 2 ORDER BY 1 DESC";
        for row in db.query(dead, &[])?.iter().take(5) {
            println!("{} dead letters: {}", row.get::<_, i64>(0), row.get::<_, &str>(1));
        }
    }
    let firsts = checks.iter().filter_map(|(_, misses)| misses.first()?.get(..36)?.parse().ok());
    for student in firsts.collect::<BTreeSet<Uuid>>() {
        print_story(
            db,
            &phones.screens.get(&student).cloned().unwrap_or_default().concat(),
            student,
        )?;
    }
    ensure!(misses == 0, "the run ended with {misses} misses");
    Ok(())
}

/// The log's last word on each of a student's pushes, beside what reached their phone.
fn print_story(db: &mut Client, pushes: &[Arc<Push>], student: Uuid) -> Result<()> {
    let query = "SELECT coalesce(decided_at, created_at),
                        concat_ws(' ', dedup_key, outcome, body, '(' || reason || ')')
                 FROM attendrix.notification_log WHERE user_id = $1";
    let mut story: Vec<(DateTime<Utc>, String)> =
        db.query(query, &[&student])?.iter().map(|row| (row.get(0), row.get(1))).collect();
    story.extend(pushes.iter().map(|push| (push.arrived.into(), format!("PHONE {}", push.body))));
    story.sort();
    println!("\nThe pushes of {student}:");
    story.iter().for_each(|(at, what)| println!("  {} {what}", at.format("%T%.3f")));
    Ok(())
}

/// Every student is in the app at the end, and none has asked to be disconnected.
fn wrongly_erased(run: &mut Run) -> Result<Vec<String>> {
    let kept = run.ours.prepare(
        "SELECT EXISTS (SELECT FROM attendrix.calendars WHERE user_id = $1 AND status = 'active'),
                attendrix.calendar_feed($2) IS NOT NULL",
    )?;
    let mut erased = Vec::new();
    for (student, secret) in &run.feeds {
        let row = run.ours.query_one(&kept, &[student, secret])?;
        let shown = "SELECT FROM user_google_integrations WHERE user_id = $1";
        let account = run.site.sandbox.standins.google().account(example::refresh_token(*student));
        let things = [
            ("connection", row.get(0)),
            ("Google row in the app", run.db.query_opt(shown, &[student])?.is_some()),
            ("feed", row.get(1)),
            ("grant", !account.is_revoked()),
        ];
        let gone = things.iter().filter(|(_, is_kept)| !is_kept);
        erased.extend(gone.map(|(thing, _)| format!("{student} has lost their {thing}")));
    }
    Ok(erased)
}
