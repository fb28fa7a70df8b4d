//! A real semester, written out as an office's sheets.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::fs;
use std::time::Duration;

use attendrix_tests::{OrFail, World, shared};

use crate::support::Office;

fn rows(name: &str) -> Vec<Vec<String>> {
    let text = fs::read_to_string(shared(&format!("timetable/{name}"))).or_fail();
    text.lines().skip(1).map(|line| line.split(',').map(str::to_owned).collect()).collect()
}

fn write_sheets(office: &Office) {
    let mut timetable = String::from("Module code;Module;Group;Days;Start;Length;Weeks;Venue\n");
    let mut sections = HashMap::new();
    for row in rows("sections.csv") {
        let [id, course, part, group, groups, days, start, minutes, weeks, room] = &row[..] else {
            panic!("{row:?}")
        };
        let set = |bits: &str, name: fn(usize) -> String| {
            Vec::from_iter(bits.match_indices('1').map(|(at, _)| name(at))).join(", ")
        };
        let days = set(days, |at| ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"][at].into());
        let weeks = set(weeks, |at| (at + 1).to_string());
        let group = if groups == "1" { String::new() } else { format!("G{group}") };
        let room = if room.is_empty() { String::new() } else { format!("Room {room}") };
        let code = format!("C{course}_{part}");
        writeln!(
            timetable,
            "{code};Course {course};{group};{days};{start};{minutes};{weeks};{room}"
        )
        .unwrap();
        sections.insert(id.clone(), format!("{code},{group}"));
    }
    let (mut enrolments, mut students) = (String::from("Student,Module,Group\n"), BTreeSet::new());
    for row in rows("enrolments.csv") {
        writeln!(enrolments, "{},{}", row[0], sections[&row[1]]).unwrap();
        students.insert(format!("{0},Student{0} Example,student{0}@example.edu\n", row[0]));
    }
    office.write("timetable.csv", timetable);
    office.write("enrolments.csv", enrolments);
    office.write(
        "people.csv",
        format!("Student number,Name,E-mail\n{}", String::from_iter(students)),
    );
}

#[test]
#[cfg_attr(lacks = "outside_data", ignore = "needs the real semester")]
fn it_gives_the_classes_and_seats_of_its_loader_and_every_calendar_event() {
    let published = |world: &World| -> [Vec<String>; 2] {
        [
            "SELECT concat_ws('|', course_id, course_name, lab_group, venue, extract(epoch FROM starts_at),
                              extract(epoch FROM ends_at)) FROM attendrix_impl.published ORDER BY 1",
            "SELECT concat_ws('|', address, course_id, lab_group, further_groups)
             FROM attendrix_impl.enrolment JOIN attendrix_app.email_addresses USING (user_id) ORDER BY 1",
        ]
        .map(|query| world.column(query))
    };
    let loaded = World::builder().start_on_semester();
    let term: String = loaded.value("SELECT start_date || '..' || end_date FROM semesters");
    let right = published(&loaded);
    drop(loaded);

    let office = Office::on(World::builder());
    write_sheets(&office);
    let files = "--timetable timetable.csv --people people.csv --enrolments enrolments.csv";
    let report = office.report(&format!("import {files} --term {term} --time-zone Asia/Kolkata"));
    assert_eq!(
        (&report["totals"]["classes"], &report["totals"]["people"]),
        (&6375.into(), &1469.into())
    );
    assert!(published(&office) == right);

    office.sql(
        "SELECT count(attendrix.import_google_connection(id, email, 'ok-' || id))
         FROM attendrix_timetable.people",
    );
    office.wait_until_idle_within(Duration::from_secs(600));
    assert_eq!(office.standins.counts().google.events, 195_834);
}
