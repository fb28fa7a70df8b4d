//! The sandbox's page, in a real browser.

use std::env;
use std::process::Command;

use attendrix_sandbox::workspace;
use attendrix_tests::{Course, OrFail, World, command};
use chrono::{Datelike, Days, NaiveDate, Utc};
use serde_json::{Value, json};
use uuid::Uuid;

const BROWSER: &str = "tests/install/browser";

/// What is on screen at first, and after each step.
fn look(world: &World, query: &str, steps: &[&str]) -> Vec<Value> {
    let mut node = Command::new("node");
    node.env("NODE_PATH", workspace::target_dir().join("node").join(BROWSER).join("node_modules"));
    node.arg(workspace::root().join(BROWSER).join("look.cjs"));
    node.arg(format!("{}/{query}", world.standins.url())).args(steps);
    serde_json::from_str(&command::output(&mut node).or_fail()).or_fail()
}

fn monday_after_next() -> NaiveDate {
    let today = Utc::now().date_naive();
    today + Days::new(14 - u64::from(today.weekday().num_days_from_monday()))
}

/// An hour's class at an Indian time, this many days after the Monday after next.
fn add_class(world: &World, course: &Course, monday: NaiveDate, days: u64, time: &str) -> Uuid {
    let class = world.add_class(course, 60);
    let start = format!("timestamptz '{} {time} +05:30'", monday + Days::new(days));
    let times = format!("scheduled_start = {start}, scheduled_end = {start} + interval '1 hour'");
    world.change_class(class, &times);
    class
}

#[test]
fn a_team_browses_students_weeks_and_pushes() {
    let world = World::builder().without_setup().start();
    let monday = monday_after_next();
    let (algebra, botany) = (world.add_course("Algebra"), world.add_course("Botany"));
    let asha = world.add_student("Asha Nair", &[&algebra, &botany]);
    let ravi = world.add_student("Ravi Menon", &[&algebra]);
    add_class(&world, &algebra, monday, 0, "09:00");
    add_class(&world, &botany, monday, 0, "09:30");
    let cancelled = add_class(&world, &botany, monday, 2, "11:00");
    add_class(&world, &algebra, monday, 12, "19:00");
    let empty = look(&world, "", &[]).remove(0);
    assert!(empty["text"].as_str().unwrap().contains("No student has a calendar or a push yet"));

    world.setup();
    world.connect_everyone();
    world.cancel_class(cancelled);
    world.wait_until_idle();
    let choose_ravi = format!("student={ravi}");
    let steps = ["next", "previous", "width=390", "zone=asia/dubai", &choose_ravi, "zone=IST"];
    let [first, next, previous, phone, dubai, ravis, refused] =
        look(&world, &format!("?student={asha}"), &steps).try_into().unwrap();

    let (at_nine, later) =
        (["Algebra", "09:00–10:00 · Room 1"], ["Botany", "09:30–10:30 · Room 1"]);
    assert_eq!(first["days"], json!([[at_nine, later], [], [], [], []]));
    assert_eq!((&first["rows"], &first["overlap"]), (&json!(["09:00", "09:00"]), &json!(false)));
    let push = &world.pushes(asha)[0];
    assert_eq!(first["pushes"], json!([[push.title, push.body]]));
    assert_eq!(next["days"], json!([[], [], [], [], [], [["Algebra", "19:00–20:00 · Room 1"]]]));
    assert_eq!(next["rows"], json!(["19:00"]));
    assert_eq!(previous, first);
    assert_eq!((&phone["scrolls_sideways"], &phone["overlap"]), (&json!(false), &json!(false)));
    assert_eq!(dubai["rows"], json!(["07:00", "08:00"]));
    assert_eq!(ravis["days"][0], json!([["Algebra", "07:30–08:30 · Room 1"]]));
    assert_eq!(ravis["pushes"], json!([]));
    assert!(refused["text"].as_str().unwrap().contains("\"IST\" is not an IANA time zone"));
}

#[test]
fn what_people_typed_stays_text() {
    let world = World::builder().without_setup().start();
    let name = r#"<img src=x> "Q" &amp; A' onmouseover='1 ഗണിതം 🎓"#;
    let venue = r#""><script>1</script><marquee>"#;
    let course = world.add_course(name);
    let asha = world.add_student("<marquee>Asha Nair", &[&course]);
    let class = add_class(&world, &course, monday_after_next(), 0, "09:00");
    world.setup();
    world.connect_everyone();
    world.rows("UPDATE classes SET venue = $2 WHERE class_id = $1", &[&class, &venue]);
    world.wait_until_idle();

    let seen = look(&world, &format!("?student={asha}"), &[]).remove(0);
    assert_eq!(seen["days"][0], json!([[name, format!("09:00–10:00 · {venue}")]]));
    let push = &world.pushes(asha)[0];
    assert!(format!("{} {}", push.title, push.body).contains("<img src=x>"));
    assert_eq!(seen["pushes"], json!([[push.title, push.body]]));
    assert_eq!(seen["foreign_elements"], 0);

    let typed = look(&world, "?student=%22%3E%3C/select%3E%3Cimg%20src=x%3E", &[]).remove(0);
    assert_eq!(typed["foreign_elements"], 0);
}

/// With `ATTENDRIX_SCREENSHOT=$PWD/docs/sandbox.png`, this also renews the README's picture.
#[test]
fn the_example_students_week_fits_the_window() {
    let world = World::builder().with_example_timetable().start();
    let student: Uuid = world.value("SELECT id FROM users WHERE full_name = 'Anjali Example'");
    let monday = monday_after_next();
    world.connect_google(student);
    for (course, days, change) in [
        ("MA202_A", 3, "is_cancelled = true"),
        ("CS205_A", 1, "venue = 'Seminar Room'"),
        (
            "CS201_A",
            4,
            "scheduled_start = scheduled_start + '5h', scheduled_end = scheduled_end + '5h'",
        ),
    ] {
        world.sql(&format!(
            "UPDATE classes SET {change} WHERE class_id = (
                 SELECT class_id FROM classes WHERE course_id = '{course}' AND scheduled_start > '{}'
                 ORDER BY scheduled_start LIMIT 1)",
            monday + Days::new(days)
        ));
        world.wait_until_idle();
    }

    let save = env::var("ATTENDRIX_SCREENSHOT").map(|file| format!("screenshot={file}"));
    let steps = Vec::from_iter(save.as_deref());
    let seen = look(&world, &format!("?student={student}&week={monday}"), &steps).remove(0);
    assert!(seen["rows"].as_array().unwrap().len() >= 7, "{seen}");
    assert_eq!(seen["pushes"].as_array().unwrap().len(), 3);
    assert_eq!((&seen["scrolls_sideways"], &seen["overlap"]), (&json!(false), &json!(false)));
}
