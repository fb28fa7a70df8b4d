//! The sandbox's page, in a real browser.

use std::process::Command;

use attendrix_sandbox::{CHANNELS, workspace};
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

#[test]
fn what_came_by_each_channel_is_shown() {
    let channels = CHANNELS.join(",");
    let world = World::builder().set("attendrix.channels", &channels).without_setup().start();
    world.deliver_mail("https://gateway.example.edu").or_fail();
    let algebra = world.add_course("Algebra");
    let students = world.add_students(5, &[&algebra]);
    let class = world.add_class(&algebra, 600);
    world.setup();
    let mut db = world.server.connect().or_fail();
    for (student, channel) in students.iter().zip(CHANNELS) {
        world.reach_first_by(&mut db, *student, channel).or_fail();
    }
    world.cancel_class(class);
    world.wait_until_idle();

    let steps: Vec<String> = students.iter().map(|student| format!("student={student}")).collect();
    let screens = look(&world, "", &steps.iter().map(String::as_str).collect::<Vec<_>>());
    for ((student, channel), screen) in students.iter().zip(CHANNELS).zip(&screens[1..]) {
        let told = "SELECT ARRAY[title, body] FROM attendrix.inbox($1)";
        let told: Vec<String> = world.value_with(told, &[student]);
        let text = screen["text"].as_str().unwrap();
        if channel == "email" {
            assert!(screen["pushes"] == json!([]) && text.contains(&told[1]), "{text}");
        } else {
            assert_eq!(screen["pushes"], json!([told]));
            assert!(text.contains(&format!("{channel} · ")), "{text}");
        }
    }
}
