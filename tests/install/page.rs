//! The sandbox's page, in a real browser.

use std::env;
use std::process::Command;

use attendrix_sandbox::{CHANNELS, workspace};
use attendrix_tests::{Builder, Course, OrFail, World, command};
use chrono::{Datelike, Days, NaiveDate, Utc};
use serde_json::{Value, json};
use uuid::Uuid;

const BROWSER: &str = "tests/install/browser";
const SETTLING: &str = "Waits in case more of this edit follows.";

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
    assert!(empty["text"].as_str().unwrap().contains("The office opens once"));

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
    assert_eq!(seen["classes"], json!([format!("Mon 09:00 {name}")]));
    assert_eq!(seen["foreign_elements"], 0);

    let steps = ["press=Hold", "class=Mon 09:00", &format!("room={venue}'; --"), "press=Move"];
    let held = look(&world, &format!("?student={asha}"), &steps).remove(steps.len());
    assert!(held["pending"][0][1].as_str().unwrap().ends_with(&format!("{venue}'; --")), "{held}");
    assert_eq!(held["foreign_elements"], 0);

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

/// The example department, with Anjali connected.
fn example(builder: Builder) -> (World, Uuid) {
    let world = builder.with_example_timetable().without_setup().start();
    // The exam's weekday depends on today's.
    world.sql("DELETE FROM tasks");
    world.setup();
    let student = world.value("SELECT id FROM users WHERE full_name = 'Anjali Example'");
    world.connect_google(student);
    world.wait_until_idle();
    (world, student)
}

/// A week of the example that is past its holiday, on whatever day the test runs.
fn full_week() -> NaiveDate {
    monday_after_next() + Days::new(7)
}

/// Takes the steps in that week, and returns what is on screen once the workers are done.
fn work(world: &World, student: Uuid, steps: &[&str]) -> Value {
    let query = format!("?student={student}&week={}", full_week());
    look(world, &query, steps);
    world.wait_until_idle();
    look(world, &query, &[]).remove(0)
}

fn start(days: u64, time: &str) -> String {
    format!("start={}T{time}", full_week() + Days::new(days))
}

fn types(world: &World, student: Uuid) -> Vec<Value> {
    world.pushes(student).iter().map(|push| push.data["type"].clone()).collect()
}

#[test]
fn an_office_moves_cancels_and_restores_a_class() {
    let (world, anjali) = example(World::builder());
    let algebra = ["Linear Algebra", "10:00–10:50 · Room 204"];
    let moved = json!([algebra, ["Data Structures", "14:30–15:20 · Annexe"]]);

    let steps = ["class=Mon 09:00", &start(0, "14:30"), "room= Annexe ", "press=Move"];
    assert_eq!(work(&world, anjali, &steps)["days"][0], moved);

    let seen = work(&world, anjali, &["class=Mon 14:30", "press=Cancel"]);
    assert_eq!(seen["days"][0], json!([algebra]));
    assert_eq!(seen["classes"][1], "Mon 14:30 Data Structures cancelled");

    let seen = work(&world, anjali, &["class=Mon 14:30", "press=Restore"]);
    assert_eq!(seen["days"][0], moved);
    assert_eq!(seen["pushes"].as_array().unwrap().len(), 3);
    assert_eq!(
        types(&world, anjali),
        ["class_rescheduled", "class_cancelled", "class_rescheduled"]
    );
}

#[test]
fn a_change_counts_down_and_the_page_refreshes_when_it_has_left() {
    let (world, anjali) = example(World::builder().with_defaults());
    let query = format!("?student={anjali}&week={}", full_week());
    let steps = ["class=Mon 09:00", "press=Cancel", "countdown", "settle"];
    let [first, _, waiting, later, left] = look(&world, &query, &steps).try_into().unwrap();

    let class = format!("{} 09:00, Lecture Hall 1", full_week().format("%a %-d %b"));
    assert_eq!(waiting["pending"], json!([["Data Structures: cancelled", class, SETTLING]]));
    assert_eq!((&waiting["days"], &waiting["pushes"]), (&first["days"], &json!([])));
    let seconds = |seen: &Value| seen["seconds_left"][0].as_u64().unwrap();
    assert!((1..=10).contains(&seconds(&waiting)), "{waiting}");
    assert!(seconds(&later) < 10 && seconds(&later) <= seconds(&waiting), "{later}");

    assert_eq!(left["pending"], json!([]));
    assert_eq!(left["days"][0], json!([["Linear Algebra", "10:00–10:50 · Room 204"]]));
    assert_eq!(left["pushes"], waiting["preview"]);
    assert_eq!(types(&world, anjali), ["class_cancelled"]);
}

#[test]
fn seats_an_accident_and_a_faulty_row_each_say_why_they_wait() {
    let (world, anjali) = example(World::builder().with_defaults());
    let query = format!("?student={anjali}&week={}", full_week());
    // Her lab is the fourth of her courses.
    world
        .rows("UPDATE users SET enrolled_courses = enrolled_courses - 3 WHERE id = $1", &[&anjali]);
    world.wait_until_idle();
    let [waiting, _, sent] =
        look(&world, &query, &["width=390", "press=Release now"]).try_into().unwrap();
    let why = "Waits in case the rest of this student's seats follow.";
    assert_eq!(
        waiting["pending"],
        json!([["Anjali Example: seats removed", "CS291_A group L1", why]])
    );
    assert!((11..=120).contains(&waiting["seconds_left"][0].as_u64().unwrap()), "{waiting}");
    assert!(waiting["days"].to_string().contains("Systems Lab"));
    assert!(!sent["days"].to_string().contains("Systems Lab"));
    assert_eq!(sent["pending"], json!([]));

    world.sql(
        "UPDATE classes SET scheduled_end = scheduled_start - interval '1 hour'
         WHERE scheduled_start = (SELECT max(scheduled_start) FROM classes)",
    );
    let faulty = work(&world, anjali, &[]);
    assert_eq!(faulty["pending"][0][2], "This row cannot be right. See attendrix.problems.");
    let text = faulty["text"].as_str().unwrap();
    assert!(text.contains("waits for a correction") && !text.contains("Release now"), "{text}");

    world.sql("DELETE FROM classes");
    world.wait_until_idle();
    let accident = look(&world, &query, &[]).remove(0);
    assert_eq!(accident["pending"][0][2], "Waits because it looks like an accident.");
    assert!((11..=120).contains(&accident["seconds_left"][0].as_u64().unwrap()), "{accident}");
    assert_eq!(accident["days"], sent["days"]);
}

#[test]
fn an_office_reloads_the_timetable_and_one_move_is_all_the_news() {
    let (world, anjali) = example(World::builder().set("attendrix.settle_delay", "1h"));
    world.sql("CREATE TABLE earlier AS SELECT class_id FROM classes");
    world.rows(
        "INSERT INTO absences (user_id, class_id) SELECT $1, class_id FROM classes LIMIT 1",
        &[&anjali],
    );
    let writes = world.standins.counts().google.writes;

    let steps = ["class=Mon 09:00", &start(0, "15:00"), "press=Reload all with this move"];
    let seen = work(&world, anjali, &steps);
    let day = full_week().format("%a %-d %b");
    let change = format!("{day} 09:00, Lecture Hall 1 → {day} 15:00, Lecture Hall 1");
    assert_eq!(seen["pending"], json!([["Data Structures: moved", change, SETTLING]]));
    assert_eq!((&seen["pushes"], &seen["days"][0][0][0]), (&json!([]), &json!("Data Structures")));
    assert_eq!(world.value::<i64>("SELECT count(*) FROM classes JOIN earlier USING (class_id)"), 0);
    assert_eq!(world.value::<i64>("SELECT count(*) FROM absences"), 1);

    let released = work(&world, anjali, &["press=Release now"]);
    assert_eq!(released["days"][0][1], json!(["Data Structures", "15:00–15:50 · Lecture Hall 1"]));
    assert_eq!((&released["pushes"], &released["pending"]), (&seen["preview"], &json!([])));
    let counts = world.standins.counts();
    assert_eq!((counts.google.writes - writes, counts.onesignal.deliveries), (1, 40));
}

#[test]
fn an_office_holds_a_change_and_releases_it_without_pushes() {
    let (world, anjali) = example(World::builder());
    let held = work(&world, anjali, &["press=Hold", "class=Mon 09:00", "press=Cancel"]);
    assert_eq!(held["pending"][0][0], "Data Structures: cancelled");
    assert_eq!(held["pending"][0][2], "Waits because changes are held.");
    assert!(held["text"].as_str().unwrap().contains("40 students · waits for a release"));
    assert_eq!(held["days"][0].as_array().unwrap().len(), 2);

    let released = work(&world, anjali, &["press=Release without pushes"]);
    assert!(released["text"].as_str().unwrap().contains("Not held · 0 changes"));
    assert_eq!(released["days"][0].as_array().unwrap().len(), 1);
    assert_eq!(world.standins.counts().onesignal.deliveries, 0);
}

#[test]
fn the_page_says_why_a_push_has_not_come() {
    let (world, anjali) = example(World::builder().set("attendrix.push_cap", "1"));
    let steps = ["class=Mon 09:00", "press=Cancel", "class=Mon 10:00", "press=Cancel"];
    let seen = work(&world, anjali, &steps);
    let reason: String = world.value_with(
        "SELECT reason FROM attendrix.notification_log WHERE user_id = $1 AND outcome = 'held'",
        &[&anjali],
    );
    assert!(seen["text"].as_str().unwrap().contains(&format!("({reason}).")), "{seen}");
    assert_eq!(seen["pushes"].as_array().unwrap().len(), 1);
}

#[test]
fn a_bad_order_is_refused_with_its_cause_and_changes_nothing() {
    let (world, _) = example(World::builder());
    let (url, gone) = (world.standins.url(), Uuid::nil());
    let class: Uuid = world.value("SELECT class_id FROM classes LIMIT 1");
    let table = "SELECT md5(string_agg(classes::text, '' ORDER BY class_id)) FROM classes";
    let before: String = world.value(table);
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let agent = agent.build().new_agent();
    for (origin, form, status, cause) in [
        (url, format!("order=move&class={class}&start=noon"), 400, "is not a time such as"),
        (url, format!("order=move&class={class}&start=2027-03-28T01:30"), 400, "skip or repeat"),
        (url, format!("order=reload&class={gone}&start=2027-01-04T09:00"), 400, "is no class"),
        (url, "order=cancel&class=7".into(), 400, "is not a class"),
        (url, "order=shred".into(), 400, "is not something that the office does"),
        ("https://example.com", format!("order=cancel&class={class}"), 403, "its own page"),
    ] {
        let request = agent.post(format!("{url}/?tz=Europe/London")).header("origin", origin);
        let mut reply = request.send(&form).or_fail();
        assert_eq!(reply.status(), status, "{form}");
        assert!(reply.body_mut().read_to_string().or_fail().contains(cause), "{form}");
    }
    assert_eq!(world.value::<String>(table), before);
}

/// With `ATTENDRIX_SCREENSHOT=$PWD/docs/sandbox.png`, this also renews the README's picture.
#[test]
fn the_example_students_week_fits_the_window() {
    let (world, anjali) = example(World::builder());
    work(&world, anjali, &["class=Thu 10:00", "press=Cancel"]);
    work(&world, anjali, &["class=Fri 09:00", &start(4, "14:00"), "press=Move"]);
    // The picture is to show the wait as a user gets it.
    let picture = env::var("ATTENDRIX_SCREENSHOT");
    world
        .server
        .set("attendrix.settle_delay", if picture.is_ok() { "10s" } else { "1h" })
        .or_fail();

    let save = picture.map(|file| format!("screenshot={file}"));
    let mut steps = vec!["class=Tue 11:00", "room=Seminar Room", "press=Move"];
    let edited = steps.len();
    steps.extend(["class=Wed 09:00", "width=390", "width=1500"]);
    steps.extend(save.as_deref());
    let query = format!("?student={anjali}&week={}", full_week());
    for seen in &look(&world, &query, &steps)[edited..] {
        assert_eq!(seen["rows"].as_array().unwrap().len(), 10, "{seen}");
        assert_eq!(seen["pushes"].as_array().unwrap().len(), 2);
        assert_eq!(seen["pending"].as_array().unwrap().len(), 1);
        assert_eq!((&seen["scrolls_sideways"], &seen["overlap"]), (&json!(false), &json!(false)));
    }
}
