//! The rarer ways of editing, which make attendrix look at the whole timetable.

use std::io::{Read, Write};

use anyhow::Result;

use super::BULK_DELAY;
use super::edits::{Ids, SEVERAL, commit, prepare_sheet, rows_of, script};
use super::faults::Victims;
use super::run::{Deed, Run};

pub const RELOADS: [Deed; 7] = [
    ("truncate and copy", |run| reload(run, Ids::Same, false)),
    ("truncate and copy, new ids", |run| reload(run, Ids::New, false)),
    ("truncate and later copy", |run| reload(run, Ids::Same, true)),
    ("truncate and later copy, new ids", |run| reload(run, Ids::New, true)),
    ("classes changed with triggers off", triggers_off),
    ("an accident undone", accident),
    ("hold and release", hold_and_release),
];

/// However slow the machine, what looks like an accident is still waiting when `steps` ends.
pub fn within_bulk_delay(run: &mut Run, steps: impl FnOnce(&mut Run) -> Result<()>) -> Result<()> {
    run.site.sandbox.server.set(BULK_DELAY.0, "-1")?;
    steps(run)?;
    run.site.catch_up()?;
    run.site.sandbox.server.set(BULK_DELAY.0, BULK_DELAY.1)?;
    run.settle()
}

fn reload(run: &mut Run, ids: Ids, in_two_transactions: bool) -> Result<()> {
    within_bulk_delay(run, |run| {
        let changes = run.timetable.changes(SEVERAL, &[]);
        prepare_sheet(run, "true", &changes, ids)?;
        let mut file = Vec::new();
        run.db.copy_out("COPY sheet TO STDOUT")?.read_to_end(&mut file)?;
        run.sql("BEGIN; TRUNCATE classes CASCADE")?;
        if in_two_transactions {
            run.sql("COMMIT")?;
            run.suffer(Victims::Any)?;
            run.suffer(Victims::None)?;
            run.sql("BEGIN")?;
        }
        let mut copy = run.db.copy_in("COPY classes FROM STDIN")?;
        copy.write_all(&file)?;
        copy.finish()?;
        run.commit(&changes)
    })
}

fn triggers_off(run: &mut Run) -> Result<()> {
    let changes = run.timetable.changes(SEVERAL, &[]);
    // A source has no trigger of ours, and its role could switch none off.
    if run.site.hosted.is_some() {
        return commit(run, &changes);
    }
    let edit = script(&changes, "classes");
    run.sql(&format!("BEGIN; SET LOCAL session_replication_role = replica; {edit}"))?;
    run.commit(&changes)?;
    run.suffer(Victims::Any)?;
    run.site.sweep()
}

/// It spares a few classes, which are changed on purpose while it waits. Only those are recorded,
/// so a push that tells of the accident is a miss.
fn accident(run: &mut Run) -> Result<()> {
    const AS_MEANT: &str =
        "(SELECT * FROM classes WHERE class_id NOT IN (SELECT class_id FROM sheet)
                             UNION ALL TABLE sheet)";
    let shift = |by| {
        format!(
            "UPDATE classes SET scheduled_start = scheduled_start + '{by}',
                            scheduled_end = scheduled_end + '{by}'
         WHERE class_id IN (SELECT class_id FROM sheet)"
        )
    };
    let (mistake, undoing) = match run.rng.u32(0..3) {
        0 => (shift("1 hour"), shift("-1 hour")),
        1 => (
            "DELETE FROM classes WHERE class_id IN (SELECT class_id FROM sheet)".to_owned(),
            "INSERT INTO classes TABLE sheet".to_owned(),
        ),
        _ => (
            "UPDATE classes SET is_cancelled = true, cancellation_reason = 'By mistake'
             WHERE class_id IN (SELECT class_id FROM sheet)"
                .to_owned(),
            "UPDATE classes SET is_cancelled = sheet.is_cancelled, cancellation_reason = NULL
             FROM sheet WHERE sheet.class_id = classes.class_id"
                .to_owned(),
        ),
    };
    within_bulk_delay(run, |run| {
        let changes = run.timetable.changes(SEVERAL, &[]);
        prepare_sheet(run, &format!("NOT {}", rows_of(&changes)), &[], Ids::Same)?;
        run.sql(&mistake)?;
        for change in changes.chunks(1) {
            run.suffer(Victims::Any)?;
            run.sql(&format!("BEGIN; {}", script(change, "classes")))?;
            run.record(change, AS_MEANT)?;
            run.sql("COMMIT")?;
        }
        run.suffer(Victims::None)?;
        run.sql(&undoing)
    })
}

/// Nothing is recorded until the release, so a push that leaves before it is a miss.
fn hold_and_release(run: &mut Run) -> Result<()> {
    run.call("SELECT attendrix.hold_changes()")?;
    let changes = run.timetable.changes(SEVERAL, &[]);
    let detour = run.timetable.detour(&changes);
    for step in detour.iter().flatten().chain(&changes) {
        run.sql(&step.sql("classes"))?;
        run.suffer(Victims::Any)?;
    }
    run.record(&changes, "classes")?;
    run.site.catch_up()?;
    run.call("SELECT attendrix.release_changes()")
}
