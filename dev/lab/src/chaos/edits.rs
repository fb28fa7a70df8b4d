//! The everyday edits, in plain SQL, and the ways in which a small change is typed.

use anyhow::Result;
use serde_json::Value;
use uuid::Uuid;

use super::faults::Victims;
use super::run::{Deed, Run};
use super::timetable::{Change, KEY};

/// More than a digest names, and far fewer than look like an accident.
pub const SEVERAL: usize = 5;

/// Each with its weight.
pub const EVERYDAY: [(usize, Deed); 17] = [
    (40, ("one class changed", |run| one_class(run, &[]))),
    (5, ("classes changed in one statement", one_statement)),
    (4, ("classes changed a row at a time", row_at_a_time)),
    (3, ("classes deleted and inserted", |run| delete_and_insert(run, Ids::Same, false))),
    (3, ("classes deleted and inserted, new ids", |run| delete_and_insert(run, Ids::New, false))),
    (
        3,
        ("classes deleted and later inserted, new ids", |run| {
            delete_and_insert(run, Ids::New, true)
        }),
    ),
    (3, ("a class replaced, old row first", |run| replace(run, false, Order::OldRowFirst))),
    (3, ("a class replaced, new row first", |run| replace(run, false, Order::NewRowFirst))),
    (3, ("another day and id, old row first", |run| replace(run, true, Order::OldRowFirst))),
    (3, ("another day and id, new row first", |run| replace(run, true, Order::NewRowFirst))),
    (4, ("a detour undone in its transaction", detour_in_transaction)),
    (6, ("a detour committed and undone", committed_detour)),
    (4, ("a change rolled back", roll_back)),
    (6, ("enrolment changed", change_enrolment)),
    (6, ("group changed", change_group)),
    (1, ("course renamed", rename_course)),
    (20, ("note sent with notify()", send_note)),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Ids {
    Same,
    New,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    OldRowFirst,
    NewRowFirst,
}

pub fn script(changes: &[Change], table: &str) -> String {
    changes.iter().map(|change| change.sql(table) + ";").collect()
}

/// A condition for the rows of these changes.
pub fn rows_of(changes: &[Change]) -> String {
    let keys: Vec<&str> = changes.iter().map(|change| change.key.as_str()).collect();
    format!("{KEY} = ANY ('{{{}}}')", keys.join(","))
}

/// Copies some classes to the table `sheet`, and makes the changes there.
pub fn prepare_sheet(run: &mut Run, rows: &str, changes: &[Change], ids: Ids) -> Result<()> {
    run.sql(&format!(
        "DROP TABLE IF EXISTS sheet; CREATE TABLE sheet (LIKE classes INCLUDING DEFAULTS);
         INSERT INTO sheet SELECT * FROM classes WHERE {rows}; {}",
        script(changes, "sheet")
    ))?;
    if ids == Ids::New {
        run.sql(&format!(
            "UPDATE sheet SET class_id = (left(gen_random_uuid()::text, 24) || {KEY})::uuid"
        ))?;
    }
    Ok(())
}

/// In one transaction.
pub fn commit(run: &mut Run, changes: &[Change]) -> Result<()> {
    run.sql(&format!("BEGIN; {}", script(changes, "classes")))?;
    run.commit(changes)
}

pub fn one_class(run: &mut Run, busy: &[Change]) -> Result<()> {
    let changes = run.timetable.changes(1, busy);
    commit(run, &changes)
}

fn one_statement(run: &mut Run) -> Result<()> {
    let changes = run.timetable.changes(SEVERAL, &[]);
    let parts: Vec<String> = (changes.iter())
        .map(|change| format!("class_{} AS ({})", change.key, change.sql("classes")))
        .collect();
    run.sql(&format!("BEGIN; WITH {} SELECT", parts.join(", ")))?;
    run.commit(&changes)
}

fn row_at_a_time(run: &mut Run) -> Result<()> {
    run.timetable.changes(SEVERAL, &[]).chunks(1).try_for_each(|change| commit(run, change))
}

fn delete_and_insert(run: &mut Run, ids: Ids, in_two_transactions: bool) -> Result<()> {
    let changes = run.timetable.changes(SEVERAL, &[]);
    prepare_sheet(run, &rows_of(&changes), &changes, ids)?;
    run.sql(&format!("BEGIN; DELETE FROM classes WHERE {}", rows_of(&changes)))?;
    if in_two_transactions {
        // So few are believed to be gone.
        run.commit(&[])?;
        run.suffer(Victims::Any)?;
        run.sql("BEGIN")?;
    }
    run.sql("INSERT INTO classes TABLE sheet")?;
    run.commit(&changes)
}

/// In one transaction, or in two with or without a pause.
fn replace(run: &mut Run, on_another_day: bool, order: Order) -> Result<()> {
    let Some(mut halves) = run.timetable.replacement(on_another_day) else { return Ok(()) };
    if order == Order::NewRowFirst {
        halves.reverse();
    }
    if run.rng.u32(0..3) == 0 {
        return commit(run, &halves);
    }
    commit(run, &halves[..1])?;
    if run.rng.bool() {
        run.suffer(Victims::Any)?;
    }
    commit(run, &halves[1..])
}

/// The detour is not recorded, so a push that tells of it is a miss.
fn detour_in_transaction(run: &mut Run) -> Result<()> {
    let changes = run.timetable.changes(1, &[]);
    let detour = run.timetable.detour(&changes).map(|detour| script(&detour, "classes"));
    run.sql(&format!("BEGIN; {}", detour.unwrap_or_default()))?;
    run.sql(&script(&changes, "classes"))?;
    run.commit(&changes)
}

fn committed_detour(run: &mut Run) -> Result<()> {
    for step in run.timetable.detour(&[]).into_iter().flatten() {
        commit(run, &[step])?;
        if run.rng.bool() {
            run.suffer(Victims::Any)?;
        }
    }
    Ok(())
}

fn roll_back(run: &mut Run) -> Result<()> {
    let Some([change, _]) = run.timetable.detour(&[]) else { return Ok(()) };
    run.sql(&format!("BEGIN; {}; ROLLBACK", change.sql("classes")))
}

fn change_enrolment(run: &mut Run) -> Result<()> {
    let Some((&mover, other)) = run.rng.choice(&run.campus.movers) else { return Ok(()) };
    let mut courses_of = |student: &Uuid| -> Result<Value> {
        let query = "SELECT enrolled_courses FROM users WHERE id = $1";
        Ok(run.db.query_one(query, &[student])?.get(0))
    };
    let courses = match run.own_courses.remove(&mover) {
        Some(own) => own,
        None => {
            run.own_courses.insert(mover, courses_of(&mover)?);
            courses_of(other)?
        }
    };
    run.sql("BEGIN")?;
    run.db.execute("UPDATE users SET enrolled_courses = $2 WHERE id = $1", &[&mover, &courses])?;
    run.commit_seats()
}

/// Puts a student in another group of one of their courses, if any has one.
fn change_group(run: &mut Run) -> Result<()> {
    let student = run.campus.students[run.rng.usize(..run.campus.students.len())];
    run.sql("BEGIN")?;
    run.db.execute(
        "UPDATE users SET enrolled_courses = jsonb_set(enrolled_courses, path, other_group)
         FROM (SELECT ARRAY[(place - 1)::text, 'labSubBatch', 'sub_batch'],
                      to_jsonb(class.lab_group)
               FROM users,
                    jsonb_array_elements(enrolled_courses) WITH ORDINALITY AS own (seat, place)
               JOIN classes AS class ON class.course_id = seat ->> 'courseId'
                                    AND class.lab_group <> seat #>> '{labSubBatch,sub_batch}'
               WHERE id = $1 AND NOT class.is_cancelled
               ORDER BY md5(class.course_id || class.lab_group || $2) LIMIT 1
         ) AS chosen (path, other_group)
         WHERE id = $1",
        &[&student, &run.rng.u32(..).to_string()],
    )?;
    run.commit_seats()
}

fn rename_course(run: &mut Run) -> Result<()> {
    run.sql("BEGIN")?;
    run.db.execute(
        "UPDATE courses SET course_name = 'Subject ' || $1 WHERE course_code =
             (SELECT course_code FROM courses ORDER BY md5(course_code || $1) LIMIT 1)",
        &[&run.rng.u32(..).to_string()],
    )?;
    run.commit(&[])
}

/// One time in four, repeats the last note under its key.
pub fn send_note(run: &mut Run) -> Result<()> {
    if run.notes.is_empty() || run.rng.u32(0..4) > 0 {
        let mut students = run.campus.students.clone();
        run.rng.shuffle(&mut students);
        students.truncate(run.rng.usize(1..=100));
        run.notes.push(students);
    }
    let number = run.notes.len() - 1;
    let kind = ["personal_note", "shared_note"][number % 2];
    run.db.execute(
        "SELECT attendrix.notify($1, $2, jsonb_build_object('mark', $3::text), $3)",
        &[&run.notes[number], &kind, &format!("#{number}#")],
    )?;
    Ok(())
}
