//! The iCalendar feed, read back by ical.js.

use attendrix_tests::{OrFail, SEMESTER, World, oracle};
use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{FEED, Site, get, node, send};

const AWKWARD: &str = "Logic, Sets; \\n \"Proofs\":\nEND:VEVENT\n\
                       കമ്പ്യൂട്ടർ ശാസ്ത്രത്തിന്റെ അടിസ്ഥാനങ്ങൾ, രണ്ടാം ഭാഗം 📐 <b>&</b>";

fn subscribe(site: &Site, student: Uuid) -> String {
    site.invoke(student, FEED, Value::Null).text_of("url")
}

fn read(url: &str) -> Vec<Value> {
    serde_json::from_value(node("read_feed.cjs", &[url])).or_fail()
}

/// Without UIDs, and in one order.
fn comparable(mut events: Vec<Value>) -> Vec<Value> {
    for event in &mut events {
        event.as_object_mut().unwrap().remove("uid");
    }
    events.sort_by_key(Value::to_string);
    events
}

fn instant(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn timetable(site: &Site, student: Uuid) -> Vec<Value> {
    let mut all = oracle::timetable(&mut site.new_session(), &[student], Utc::now()).or_fail();
    let classes = all.remove(&student).unwrap_or_default().into_values().map(|class| {
        let (start, end) = (instant(class.start), instant(class.end));
        json!({"title": class.course, "location": class.venue, "start": start, "end": end})
    });
    comparable(classes.collect())
}

#[test]
#[cfg_attr(lacks = "outside_data", ignore = "needs the real semester")]
fn the_busiest_students_semester_reads_back_exactly() {
    let world = World::builder().start_on_semester();
    let site = Site::around(world, &[]);
    let mut db = site.new_session();
    let everyone = oracle::students(&mut db).or_fail();
    let all = oracle::timetable(&mut db, &everyone, Utc::now()).or_fail();
    let (&student, classes) = all.iter().max_by_key(|(_, classes)| classes.len()).unwrap();
    let renamed = &classes.values().next().unwrap().course;
    site.rows("UPDATE courses SET course_name = $1 WHERE course_name = $2", &[&AWKWARD, renamed]);

    let events = read(&subscribe(&site, student));
    let uids: std::collections::BTreeSet<_> = events.iter().map(|e| e["uid"].as_str()).collect();
    assert_eq!((events.len(), uids.len()), (1112, 1112));
    assert!(events.iter().any(|event| event["title"] == AWKWARD));
    assert_eq!(comparable(events), timetable(&site, student));
}

#[test]
fn awkward_text_stays_text() {
    let site = Site::new();
    let logic = site.add_course(AWKWARD);
    let asha = site.add_student("Asha Nair", &[&logic]);
    site.change_class(site.add_class(&logic, 90), r"venue = E'Hall A,\r\nUID:x\rfloor\x07 2'");
    let url = subscribe(&site, asha);

    let events = read(&url);
    assert_eq!(events.len(), 1);
    assert_eq!(events[0]["title"], AWKWARD);
    assert_eq!(events[0]["location"], "Hall A,\nUID:x\nfloor 2");
    assert!(!get(&url).body.replace("\r\n", "").contains(char::is_control));
}

#[test]
fn it_holds_the_same_events_as_google() {
    let site = Site::new();
    let (asha, algebra) = site.asha(2);
    site.cancel_class(site.add_class(&algebra, 90));
    site.add_class(&site.add_course("Botany"), 90);
    site.sql(&format!(
        "INSERT INTO tasks (title, task_type, course_code, semester_id, due_date, exam_start, exam_end)
         SELECT title, kind, '{code}', '{SEMESTER}', due, starts, starts + interval '2 hours'
         FROM date_trunc('minute', now() + interval '9 days') AS at,
              LATERAL (VALUES ('Midterm', 'exam', NULL, at), ('Problem set', 'assignment', at, NULL))
                  AS task (title, kind, due, starts);
         INSERT INTO academic_calendar_events (event_name, event_type, semester_id, start_date, end_date)
         VALUES ('Onam', 'holiday', '{SEMESTER}', current_date + 20, current_date + 22)",
        code = algebra.code
    ));
    site.connect(asha);
    site.wait_until_idle();

    let at_google = site.events(asha).into_iter().map(|event| {
        let [start, end] = [event.start, event.end]
            .map(|at| if event.all_day { at.date_naive().to_string() } else { instant(at) });
        json!({"title": event.summary, "location": event.location, "start": start, "end": end})
    });
    let events = comparable(read(&subscribe(&site, asha)));
    assert_eq!(events.len(), 5);
    assert_eq!(events, comparable(at_google.collect()));
    let onam = events.iter().find(|event| event["title"] == "Onam").expect("the holiday");
    assert_eq!(onam["end"], site.value::<String>("SELECT (current_date + 23)::text"));
}

#[test]
fn an_unchanged_feed_answers_304_and_a_moved_class_keeps_its_uid() {
    let site = Site::new();
    let (asha, algebra) = site.asha(0);
    let class = site.add_class(&algebra, 90);
    let url = subscribe(&site, asha);
    let (first, before) = (get(&url), read(&url));
    assert_eq!(first.header("content-type"), Some("text/calendar; charset=utf-8"));
    assert_eq!(first.header("cache-control"), Some("private, no-cache"));
    let tag = first.header("etag").unwrap();
    let unless = |held: &str| send("GET", &url, &[("if-none-match", held)], "");

    // A proxy that compresses makes the tag weak.
    for held in [tag, &format!("\"older\", W/{tag}")] {
        let again = unless(held);
        assert_eq!((again.status, again.header("etag"), &*again.body), (304, Some(tag), ""));
    }

    site.move_class(class, 30);
    site.let_it_be_published();
    let moved = unless(tag);
    assert!(moved.status == 200 && moved.header("etag") != Some(tag));
    let after = read(&url);
    assert_eq!(after[0]["uid"], before[0]["uid"]);
    assert_eq!(comparable(after), timetable(&site, asha));

    site.move_class(class, -30);
    site.let_it_be_published();
    assert_eq!(read(&url)[0]["start"], before[0]["start"]);
    site.cancel_class(class);
    site.let_it_be_published();
    assert_eq!(read(&url).len(), 0);
}

#[test]
fn an_address_ends_when_it_is_replaced_or_revoked_or_its_student_is_deleted() {
    let site = Site::new();
    let (asha, _) = site.asha(1);
    let ravi = site.add_student("Ravi Menon", &[]);
    let (ravis, first) = (subscribe(&site, ravi), subscribe(&site, asha));
    let seen = get(&first);

    let made = site.invoke(asha, FEED, Value::Null);
    let second = made.text_of("url");
    assert_eq!(made.text_of("webcal_url"), second.replace("http://", "webcal://"));
    assert_eq!(get(&second).body, seen.body);
    let stale = send("GET", &first, &[("if-none-match", seen.header("etag").unwrap())], "");
    stale.assert_refused(404, "nothing");

    assert_eq!(site.invoke(asha, FEED, json!({"revoke": true})).ok()["revoked"], true);
    assert_eq!(site.invoke(asha, FEED, json!({"revoke": true})).ok()["revoked"], false);
    assert_eq!((get(&second).status, get(&ravis).status), (404, 200));

    site.sql(&format!("DELETE FROM users WHERE id = '{ravi}'"));
    assert_eq!(get(&ravis).status, 404);
    for file in [".ics", "%00.ics", "%ff.ics", &format!("{asha}.ics")] {
        get(&site.url(&format!("/calendar/{file}"))).assert_refused(404, "nothing");
    }
}

#[test]
fn an_events_stamps_and_sequence_move_with_it_and_only_then() {
    let site = Site::new();
    let (asha, algebra) = site.asha(0);
    let (moved, _other) = (site.add_class(&algebra, 600), site.add_class(&algebra, 6000));
    // Stamps have whole seconds.
    site.sql("UPDATE attendrix_impl.published SET revised_at = revised_at - interval '1 hour'");
    let url = subscribe(&site, asha);
    let stamps = || {
        site.let_it_be_published();
        let is_stamp = |line: &&str| {
            ["DTSTAMP:", "SEQUENCE:", "LAST-MODIFIED:"].iter().any(|name| line.starts_with(name))
        };
        Vec::from_iter(get(&url).body.lines().filter(is_stamp).map(str::to_owned))
    };
    let before = stamps();
    site.sql("UPDATE classes SET updated_at = now()");
    assert_eq!((before.len(), &before), (6, &stamps()));

    site.move_class(moved, 30);
    let after = stamps();
    assert!((0..3).all(|line| after[line] > before[line]), "{before:?} {after:?}");
    assert_eq!(after[3..], before[3..]);
}
