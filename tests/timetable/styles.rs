//! A random change, typed in every style, comes to the same.

use std::collections::BTreeSet;
use std::io::Write;

use attendrix_tests::{BATCH, OrFail, SEMESTER, World};
use uuid::Uuid;

const SEEDS: std::ops::Range<u64> = 0..8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    OneStatement,
    RowAtATime,
    DeleteAndInsert,
    TruncateAndCopy,
    NewIds,
    TriggersOff,
    Detours,
}

const STYLES: [Style; 7] = [
    Style::OneStatement,
    Style::RowAtATime,
    Style::DeleteAndInsert,
    Style::TruncateAndCopy,
    Style::NewIds,
    Style::TriggersOff,
    Style::Detours,
];
const COLUMNS: &str = "lab_group, scheduled_start, scheduled_end, venue, is_cancelled";

/// Wording that a test can act on: for each change, the class to forget and the class to expect.
fn speak_plainly(world: &World) {
    let change = "{% if X.cancelled %}-{{ X.start_at }} {{ X.venue }}{% else %}\
                  {% if X.old_start_at %}-{{ X.old_start_at }} {{ X.old_venue }};{% endif %}\
                  +{{ X.start_at }} {{ X.venue }}{% endif %};";
    let digest =
        format!("{{% for X in changes %}}{change}{{% endfor %}}{{% if more %}}?{{% endif %}}");
    world.rows(
        "INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
         SELECT kind, 'playful', 'News', CASE kind WHEN 'timetable_changed' THEN $2 ELSE $1 END
         FROM unnest('{class_cancelled,class_rescheduled,extra_class_added,timetable_changed}'::text[]) kind",
        &[&change.replace("X.", ""), &digest],
    );
}

/// Up to three edits of the sheet, each to a class of another week.
fn random_edits(seed: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut weeks: Vec<u32> = (1..=9).collect();
    random.shuffle(&mut weeks);
    let edit = |week: &u32| {
        let class = format!("WHERE scheduled_start::date = current_date + 7 * {week}");
        let set = |change: &str| format!("UPDATE sheet SET {change} {class}");
        match random.u8(..7) {
            0 => set("scheduled_start = scheduled_start + '2h', scheduled_end = scheduled_end + '2h'"),
            1 => set("venue = 'Annexe'"),
            2 => set("is_cancelled = NOT is_cancelled"),
            3 => set("lab_group = CASE lab_group WHEN 'L1' THEN 'L2' ELSE 'L1' END"),
            4 => set("venue = upper(venue)"),
            5 => format!("DELETE FROM sheet {class}"),
            _ => format!(
                "INSERT INTO sheet (class_id, batch_id, semester_id, course_id, is_extra_class, is_cancelled, venue, scheduled_start, scheduled_end)
                 SELECT gen_random_uuid(), batch_id, semester_id, course_id, true, false, 'Studio', scheduled_start + '4h', scheduled_end + '4h'
                 FROM sheet {class}"
            ),
        }
    };
    weeks[..=seed as usize % 3].iter().map(edit).collect()
}

/// The statements that make `classes` equal to `sheet`.
fn statements(world: &World, style: Style) -> Vec<String> {
    let merge = |only: &str| {
        format!(
            "WITH gone AS (DELETE FROM classes WHERE class_id NOT IN (SELECT class_id FROM sheet) AND {only})
             INSERT INTO classes SELECT * FROM sheet WHERE {only}
             ON CONFLICT (class_id) DO UPDATE SET ({COLUMNS}) = (SELECT {COLUMNS} FROM (SELECT excluded.*) new)"
        )
    };
    let changed: Vec<Uuid> = world.column(
        "SELECT DISTINCT class_id FROM ((TABLE sheet EXCEPT TABLE classes) UNION (TABLE classes EXCEPT TABLE sheet)) rows",
    );
    let first = "class_id = (SELECT class_id FROM classes WHERE NOT is_cancelled ORDER BY scheduled_start LIMIT 1)";
    let own = |statements: &[&str]| statements.iter().map(|text| text.to_string()).collect();
    match style {
        Style::OneStatement => vec![merge("true")],
        Style::RowAtATime => {
            changed.iter().map(|id| merge(&format!("class_id = '{id}'"))).collect()
        }
        Style::DeleteAndInsert => own(&["DELETE FROM classes", "INSERT INTO classes TABLE sheet"]),
        Style::TruncateAndCopy => own(&["TRUNCATE classes CASCADE", "COPY classes FROM STDIN"]),
        Style::NewIds => own(&[
            "UPDATE sheet SET class_id = gen_random_uuid(); DELETE FROM classes",
            "INSERT INTO classes TABLE sheet",
        ]),
        Style::TriggersOff => vec![format!(
            "ALTER TABLE classes DISABLE TRIGGER USER; {}; ALTER TABLE classes ENABLE TRIGGER USER",
            merge("true")
        )],
        Style::Detours => own(&[
            &format!("UPDATE classes SET venue = 'Nowhere' WHERE {first}"),
            &format!("UPDATE classes SET is_cancelled = true WHERE {first}"),
            "UPDATE classes SET scheduled_start = scheduled_start + '1h', scheduled_end = scheduled_end + '1h'",
            &merge("true"),
        ]),
    }
}

/// The classes that a student should turn up for.
fn truth(world: &World, group: &str) -> BTreeSet<String> {
    let classes = world.column::<String>(&format!(
        r#"SELECT to_char(scheduled_start, 'YYYY-MM-DD"T"HH24:MI:SS"Z "') || venue FROM classes
           WHERE NOT is_cancelled AND coalesce(lab_group, '{group}') = '{group}'"#
    ));
    classes.iter().map(|class| class.to_lowercase()).collect()
}

/// Plays the change on a timetable of its own, and returns each student's pushes and the writes.
fn play(world: &World, seed: u64, style: Style, at_once: bool) -> (Vec<Vec<String>>, u64) {
    world.sql("DELETE FROM classes; SELECT attendrix.release_changes(announce => false)");
    let course = world.add_course("Algebra");
    let students = ["L1", "L2"].map(|group| {
        let student = world.add_student("Asha Nair", &[&course]);
        world.rows("UPDATE users SET lab_group = $2 WHERE id = $1", &[&student, &group]);
        world.connect_google(student);
        (student, group)
    });
    world.sql(&format!(
        "INSERT INTO classes (batch_id, semester_id, course_id, lab_group, venue, scheduled_start, scheduled_end)
         SELECT '{BATCH}', '{SEMESTER}', '{}', (ARRAY[NULL, 'L1', 'L2'])[week % 3 + 1], 'Room ' || week, starts, starts + '1h'
         FROM generate_series(1, 9) week, LATERAL (SELECT current_date + 7 * week + time '06:00') at (starts)",
        course.id
    ));
    world.wait_until_idle();
    world.sql("UPDATE classes SET is_cancelled = true WHERE venue IN ('Room 3', 'Room 6')");
    world.wait_until_idle();
    let mut known =
        students.map(|(student, group)| (world.pushes(student).len(), truth(world, group)));
    let writes = world.standins.counts().google.writes;

    world.sql("DROP TABLE IF EXISTS sheet; CREATE TABLE sheet AS TABLE classes");
    world.sql(&random_edits(seed).join(";"));
    let mut clerk = world.new_session();
    let mut sheet = Vec::new();
    std::io::copy(&mut clerk.copy_out("COPY sheet TO STDOUT").or_fail(), &mut sheet).or_fail();
    let statements = statements(world, style);
    clerk.batch_execute(if at_once { "BEGIN" } else { "" }).or_fail();
    for statement in statements {
        if statement.starts_with("COPY") {
            let mut copy = clerk.copy_in(&statement).or_fail();
            copy.write_all(&sheet).or_fail();
            copy.finish().or_fail();
        } else {
            clerk.batch_execute(&statement).or_fail();
        }
        if !at_once {
            world.wait_until_idle();
        }
    }
    clerk
        .batch_execute(if at_once { "COMMIT" } else { "SELECT attendrix.release_changes()" })
        .or_fail();
    if style == Style::TriggersOff {
        world.sql("SELECT attendrix.sweep()");
    }
    world.wait_until_idle();

    let story = format!("seed {seed}, {style:?}, at once: {at_once}");
    let mut pushes = Vec::new();
    for ((student, group), (earlier, known)) in students.into_iter().zip(&mut known) {
        let bodies =
            Vec::from_iter(world.pushes(student)[*earlier..].iter().map(|push| push.body.clone()));
        for change in bodies.concat().to_lowercase().split_terminator(';') {
            let is_news = match change.split_at(1) {
                ("-", class) => known.remove(class),
                ("+", class) => known.insert(class.to_owned()),
                _ => false,
            };
            assert!(is_news, "{story}: {change} is no news in {bodies:?}");
        }
        assert_eq!(*known, truth(world, group), "{story}: {bodies:?}");
        assert_eq!(world.calendar_differences(student), [""; 0], "{story}");
        pushes.push(bodies);
    }
    (pushes, world.standins.counts().google.writes - writes)
}

fn world() -> World {
    let world = World::builder()
        .set("attendrix.bulk_threshold", "3")
        .set("attendrix.bulk_delay", "-1")
        .start();
    speak_plainly(&world);
    world
}

#[test]
fn within_one_transaction_every_style_gives_the_same_pushes_and_writes() {
    let world = world();
    let mut pushes = 0;
    for seed in SEEDS {
        let plain = play(&world, seed, Style::OneStatement, true);
        assert!(plain.0.iter().all(|own| own.len() <= 1));
        pushes += plain.0.concat().len();
        for style in &STYLES[1..] {
            assert_eq!(play(&world, seed, *style, true), plain, "seed {seed}, {style:?}");
        }
    }
    assert!(pushes >= SEEDS.count(), "the changes were hardly news");
}

#[test]
fn over_many_transactions_every_student_still_ends_up_told_the_truth() {
    let world = world();
    for seed in SEEDS {
        for style in STYLES {
            play(&world, seed, style, false);
        }
    }
}
