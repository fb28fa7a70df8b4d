//! What a DBA does to the app's tables. None of it may show on a phone or in a calendar.

use std::thread;

use anyhow::{Result, anyhow};

use super::edits::{SEVERAL, commit, one_class, script, send_note};
use super::faults::Victims;
use super::reloads::within_bulk_delay;
use super::run::{Deed, Run};

pub const MIGRATIONS: [Deed; 10] = [
    ("users rewritten", |run| rewrite(run, "users")),
    ("user_preferences rewritten", |run| rewrite(run, "user_preferences")),
    ("classes rewritten", |run| rewrite(run, "classes")),
    ("detach() and setup()", detach),
    ("classes swapped for a new table", swap_table),
    ("a wrong students view", |run| within_bulk_delay(run, wrong_view)),
    ("users deleted and inserted", |run| reload_users(run, false)),
    ("users deleted and later inserted", |run| {
        within_bulk_delay(run, |run| reload_users(run, true))
    }),
    ("a long transaction", long_transaction),
    ("default isolation changed", change_isolation),
];

/// A sweep and the workers queue up behind it, with snapshots to which the table will look empty.
fn rewrite(run: &mut Run, table: &str) -> Result<()> {
    send_note(run)?;
    one_class(run, &[])?;
    run.sql(&format!(
        "BEGIN; ALTER TABLE {table} ALTER updated_at TYPE timestamptz USING updated_at + '1 second'"
    ))?;
    let site = run.site;
    thread::scope(|scope| {
        let sweeper = scope.spawn(|| site.sweep());
        run.suffer(Victims::None)?;
        run.sql("COMMIT")?;
        sweeper.join().map_err(|_| anyhow!("the sweep panicked"))?
    })
}

fn detach(run: &mut Run) -> Result<()> {
    send_note(run)?;
    run.ours.batch_execute("SELECT attendrix.detach()")?;
    run.suffer(Victims::Any)?;
    one_class(run, &[])?;
    run.suffer(Victims::Any)?;
    run.site.set_up()
}

fn swap_table(run: &mut Run) -> Result<()> {
    run.sql(
        "ALTER TABLE classes RENAME TO old_classes;
         CREATE TABLE classes (LIKE old_classes INCLUDING ALL);
         INSERT INTO classes TABLE old_classes",
    )?;
    let changes = run.timetable.changes(SEVERAL, &[]);
    commit(run, &changes)?;
    run.suffer(Victims::Any)?;
    // A team's own view would still read the old table.
    run.sql("DROP TABLE old_classes CASCADE; ANALYZE classes")?;
    run.site.set_up()
}

fn wrong_view(run: &mut Run) -> Result<()> {
    let definition = "SELECT rtrim(pg_get_viewdef('attendrix_app.students'), ';')";
    let right: String = run.ours.query_one(definition, &[])?.get(0);
    let wrong = format!("SELECT * FROM ({right}) AS student WHERE role = 'studnet'");
    for query in [wrong, right] {
        run.ours
            .batch_execute(&format!("CREATE OR REPLACE VIEW attendrix_app.students AS {query}"))?;
        run.site.sweep()?;
        send_note(run)?;
        one_class(run, &[])?;
        outlast_erasure_delay(run)?;
    }
    Ok(())
}

/// Their Google rows go with them, and the app does not put those back.
fn reload_users(run: &mut Run, in_two_transactions: bool) -> Result<()> {
    run.sql(
        "BEGIN;
         CREATE TABLE kept_users AS TABLE users;
         CREATE TABLE kept_preferences AS TABLE user_preferences;
         DELETE FROM users",
    )?;
    if in_two_transactions {
        run.sql("COMMIT")?;
        one_class(run, &[])?;
        outlast_erasure_delay(run)?;
        run.sql("BEGIN")?;
    }
    run.sql(
        "INSERT INTO users TABLE kept_users;
         INSERT INTO user_preferences TABLE kept_preferences;
         DROP TABLE kept_users, kept_preferences;
         COMMIT",
    )
}

fn outlast_erasure_delay(run: &mut Run) -> Result<()> {
    (0..4).try_for_each(|_| run.suffer(Victims::Any))
}

/// It holds some classes and a student, and commits after edits that began later.
fn long_transaction(run: &mut Run) -> Result<()> {
    let changes = run.timetable.changes(SEVERAL, &[]);
    let mut other = run.site.app()?;
    other.batch_execute(&format!(
        "BEGIN; {} UPDATE users SET amplix_balance = amplix_balance + 1 WHERE id = '{}'",
        script(&changes, "classes"),
        run.campus.students[0]
    ))?;
    for _ in 0..run.rng.u32(5..15) {
        one_class(run, &changes)?;
        run.suffer(Victims::Workers)?;
    }
    run.timetable.note(&changes);
    run.believer.record_classes(&mut other, "classes")?;
    Ok(other.batch_execute("COMMIT")?)
}

fn change_isolation(run: &mut Run) -> Result<()> {
    const NAME: &str = "default_transaction_isolation";
    let server = &run.site.sandbox.server;
    let next = match server.connect()?.query_one(&format!("SHOW {NAME}"), &[])?.get(0) {
        "read committed" => "repeatable read",
        "repeatable read" => "serializable",
        _ => "read committed",
    };
    server.set(NAME, next)
}
