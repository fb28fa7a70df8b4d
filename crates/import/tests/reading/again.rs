//! A later import.

use std::collections::BTreeSet;

use attendrix_import::Kind::{self, *};
use attendrix_import::{Class, Report, Request, Verb};
use chrono::Days;

use crate::support::*;

fn ids(office: &Office) -> BTreeSet<uuid::Uuid> {
    office.college.classes.iter().map(|class| class.id).collect()
}

fn edits(report: &Report) -> Vec<String> {
    report.edits.iter().map(|edit| format!("{}: {}", edit.name, edit.change)).collect()
}

/// As the table's trigger would.
fn edit(office: &mut Office, start: &str, change: impl Fn(&mut Class)) {
    let mut classes = office.college.classes.iter_mut();
    let class = classes.find(|class| class.starts_at.to_string().starts_with(start)).unwrap();
    class.as_imported = Some(serde_json::to_string(class).unwrap().into());
    change(class);
}

#[test]
fn one_changed_cell_is_one_change_and_the_ids_stay() {
    for (was, now, change, classes, affected) in [
        ("Wed,14:00", "Fri,14:00", Verb::Moved, 8, 3),
        ("14:00,15:00,1-8,007,Eva", "14:00,16:00,1-8,007,Eva", Verb::Moved, 8, 3),
        ("odd,Lab", "odd,Shed", Verb::Moved, 6, 3),
        ("007,Eva Ruiz", "007,Femi Ade", Verb::Edited, 8, 4),
        ("Algebra,A,Wed", "Algebra,A+B,Wed", Verb::Edited, 8, 2),
        ("1-8,007,Eva", "1-7,007,Eva", Verb::Lost, 1, 3),
        ("1-8,007,Eva", "1-9,007,Eva", Verb::Added, 1, 3),
        ("1-8,007,Eva", "\"1-7,9\",007,Eva", Verb::Moved, 1, 3),
    ] {
        let mut office = Office::usual();
        let before = ids(&office);
        let report = office.import(&[(Timetable, &WEEK.replace(was, now))]);
        let changes: Vec<_> = report.changes.iter().map(|one| (one.change, one.classes)).collect();
        assert_eq!((changes, report.affected.len()), (vec![(change, classes)], affected), "{now}");
        let differing = before.symmetric_difference(&ids(&office)).count();
        assert_eq!(differing, usize::from([Verb::Lost, Verb::Added].contains(&change)), "{now}");
    }
}

#[test]
fn the_past_stays_as_it_was() {
    let mut office = Office::usual();
    office.now = "2027-01-18T09:30:00Z".parse().unwrap();
    let before = office.classes();
    office.import(&[(Timetable, &WEEK.replace("Hall", "Annexe").replace("odd", "3"))]);
    let begun = before.iter().position(|class| class.contains("2027-01-18")).unwrap();
    assert_eq!(office.classes()[..=begun], before[..=begun]);
    assert!(office.classes()[begun + 1..].iter().all(|class| !class.contains("Hall")));
}

#[test]
fn a_file_that_is_left_out_is_as_it_was_and_a_new_holiday_is_a_reason() {
    let mut office = Office::usual();
    let (before, classes) = (office.college.clone(), office.classes());
    office.send(&Request::default()).unwrap();
    assert_eq!(office.college, before);

    let report = office.import(&[(Holidays, "Name,Date\nSnow day,2027-01-18")]);
    assert_eq!((report.changes.len(), report.changes[0].detail.as_deref()), (1, Some("Snow day")));
    let closed = office.college.clone();
    office.import(&[(Timetable, WEEK)]);
    assert_eq!(office.college, closed);
    office.import(&[(Holidays, "Name,Date\nSnow day,2027-01-23")]);
    assert_eq!((office.classes(), ids(&office).len()), (classes, before.classes.len()));
}

#[test]
fn whoever_is_no_longer_listed_loses_their_seats_and_can_come_back() {
    let mut office = Office::usual();
    let before = office.college.clone();
    let report = office
        .import(&[(People, &PEOPLE.replace("008,Ben Okoro,ben@example.edu,student,B\n", ""))]);
    assert_eq!(edits(&report), ["Ben Okoro (008): leaves"]);
    assert_eq!((office.college.people.len(), office.classes_of("Ben").len()), (6, 0));
    office.import(&[(People, PEOPLE)]);
    assert_eq!(office.college, before);
}

#[test]
fn a_person_stays_the_same_through_a_new_address_name_or_id_but_not_through_two() {
    let mut office = Office::usual();
    let all = |office: &Office| Vec::from_iter(office.college.people.iter().map(|one| one.id));
    let before = all(&office);
    for (was, now) in [("asha@", "a.nair@"), ("Asha Nair", "Asha Bose"), ("007", "S7")] {
        office.import(&[(People, &PEOPLE.replace(was, now))]);
        assert_eq!(all(&office), before, "{now}");
        office.import(&[(People, PEOPLE)]);
    }
    let swapped = PEOPLE.replace("007", "X").replace("008", "007").replace('X', "008");
    assert_says(&office.refusal(&[(People, &swapped)]), &["row 2", "id of Ben Okoro", "--force"]);
}

#[test]
fn a_seat_outlasts_its_courses_last_row_so_that_the_loss_is_told() {
    let mut office = Office::usual();
    let seats = office.college.seats.clone();
    let report = office.import(&[(
        Timetable,
        &WEEK.replace("BO2,Botany,A,Tue,11:00,12:30,odd,Lab,Femi Ade\n", ""),
    )]);
    assert_eq!((report.counts.classes_lost, &office.college.seats), (6, &seats));
}

#[test]
fn an_empty_file_or_a_large_loss_needs_force() {
    let heading = |sheet: &str| sheet.lines().next().unwrap().to_owned();
    for (kind, sheet, says) in [
        (Timetable, String::new(), "no rows"),
        (Timetable, heading(WEEK), "no rows"),
        (Holidays, "Name,Date".into(), "no rows"),
        (Timetable, WEEK.replace(",,Hall", ",1,Hall"), "11 of 40 coming classes"),
        (People, PEOPLE.lines().take(5).collect::<Vec<_>>().join("\n"), "2 of 6 people"),
        (People, PEOPLE.replace("student,B", "student,Z"), "Z would have no class"),
        (People, PEOPLE.replace("student,B", "student,"), "52 of 144 places"),
    ] {
        let mut office = Office::usual();
        assert_says(&office.refusal(&[(kind, &sheet)]), &[says, "--force"]);
        office.send(&Request { force: true, ..request(&[(kind, &sheet)]) }).unwrap();
    }
    let quarter = Office::usual().import(&[(Timetable, &WEEK.replace("1-8", "1-3"))]);
    assert_eq!(quarter.counts.classes_lost, 10);
}

#[test]
fn a_reworded_heading_does_not_take_the_rooms_away_and_its_mapping_is_remembered() {
    let mut office = Office::usual();
    let (before, sheet) = (office.classes(), WEEK.replace("Room", "Saal"));
    assert_says(&office.refusal(&[(Timetable, &sheet)]), &["--column 'room=Saal'"]);
    let mappings = vec!["Saal=room".parse().unwrap()];
    office.send(&Request { mappings, ..request(&[(Timetable, &sheet)]) }).unwrap();
    office.import(&[(Timetable, &sheet)]);
    assert_eq!(office.classes(), before);
}

#[test]
fn an_edit_by_hand_lasts_until_the_sheet_changes_its_slot() {
    let mut office = Office::usual();
    edit(&mut office, "2027-01-18 09", |class| class.is_cancelled = true);
    edit(&mut office, "2027-01-25 09", |class| class.room = Some("Annexe".into()));
    let edited = office.college.clone();
    office.import(&[(Timetable, WEEK)]);
    assert_eq!(office.college, edited);

    let mondays = |office: &Office| {
        let all = office.classes().into_iter().filter(|class| class.contains("A + B"));
        all.take(3).map(|class| class[15..].to_owned()).collect::<Vec<_>>()
    };
    office.import(&[(Timetable, &WEEK.replace("Hall,Eva Ruiz", "Hall,Femi Ade"))]);
    assert_eq!(
        mondays(&office),
        ["01-11 09:00-10:00 Hall", "01-25 09:00-10:00 Annexe", "02-01 09:00-10:00 Hall"]
    );
    assert_eq!(office.classes_of("Eva").len(), 8);
    // A cancellation is of the day, so it outlasts a move within that day.
    let report = office.import(&[(Timetable, &WEEK.replace("09:00,10", "08:00,10"))]);
    assert_eq!(mondays(&office)[1..], ["01-25 08:00-10:00 Hall", "02-01 08:00-10:00 Hall"]);
    assert_says(&report.notes.concat(), &["their slot or room: ", " on 2027-01-25"]);

    // The right copy brings them back, also after one that lacked the row.
    office.import(&[(Timetable, WEEK)]);
    assert_eq!(mondays(&office)[1], "01-25 09:00-10:00 Annexe");
    let (week, people) = (WEEK.replace("A,", "Red,"), PEOPLE.replace(",A\n", ",Red\n"));
    office.import(&[(Timetable, &week), (People, &people)]);
    let without = week.lines().filter(|row| !row.contains("Mon")).collect::<Vec<_>>().join("\n");
    office.send(&Request { force: true, ..request(&[(Timetable, without)]) }).unwrap();
    office.import(&[(Timetable, WEEK), (People, PEOPLE)]);
    assert_eq!(mondays(&office)[1], "01-25 09:00-10:00 Annexe");
}

#[test]
fn a_holiday_that_comes_and_goes_leaves_what_was_decided_by_hand() {
    let mut office = Office::usual();
    edit(&mut office, "2027-01-18 09", |class| class.is_cancelled = true);
    edit(&mut office, "2027-01-25 09", |class| class.room = Some("Annexe".into()));
    let before = office.classes();
    office.import(&[(Holidays, "Name,Date\nSnow,2027-01-18\nSnow,2027-01-25")]);
    assert!(!office.classes().concat().contains("Annexe"));
    office.import(&[(Holidays, "Name,Date\nSnow,2027-01-23")]);
    assert_eq!(office.classes(), before);

    office.import(&[(Holidays, "Name,Date\nSnow,2027-02-01")]);
    edit(&mut office, "2027-02-01 09", |class| class.is_cancelled = false);
    let before = office.classes();
    office.import(&[(Holidays, "Name,Date\nIce,2027-02-01")]);
    assert_eq!(office.classes(), before);
}

#[test]
fn a_class_that_was_added_by_hand_follows_its_group_to_a_new_name() {
    let mut office = Office::usual();
    let of_a = office.college.classes.iter().find(|class| class.lab_group.as_deref() == Some("A"));
    let mut extra = Class { id: uuid::Uuid::nil(), is_imported: false, ..of_a.unwrap().clone() };
    (extra.starts_at, extra.ends_at) =
        (extra.starts_at + Days::new(3), extra.ends_at + Days::new(3));
    office.college.classes.push(extra);
    let week = WEEK.replace(",A,", ",Red,").replace("\"A,", "\"Red,");
    let report = office.import(&[(Timetable, &week), (People, &PEOPLE.replace(",A\n", ",Red\n"))]);
    assert_eq!((report.affected.len(), office.classes_of("Asha").len()), (0, 27));
}

#[test]
fn a_rename_in_one_file_alone_swapped_addresses_or_another_zone_need_force() {
    let listed = "Id,Course,Group\n7,MA1,A\n7,BO2,A\n8,MA1,B\n8,BO2,B\n9,MA1,B\n10,MA1,A";
    for (has_enrolments, kind, sheet, says) in [
        (false, Timetable, WEEK.replace("Botany,A", "Botany,Red"), "BO2 group Red would have none"),
        (
            true,
            Timetable,
            WEEK.replace("BO2,Botany,A", "BO3,Plants,A"),
            "BO3 group A would have none",
        ),
        (true, Enrolments, listed.replace("BO2", "BO3"), "BO3 would have no class"),
        (
            false,
            People,
            PEOPLE.replace("asha@", "x@").replace("ben@", "asha@").replace("x@", "ben@"),
            "address of Ben Okoro",
        ),
    ] {
        let files = [(Timetable, WEEK), (People, PEOPLE), (Enrolments, listed)];
        let mut office = Office::with(&files[..2 + usize::from(has_enrolments)]);
        assert_says(&office.refusal(&[(kind, &sheet)]), &[says, "--force"]);
    }
    let mut office = Office::with(&[(Timetable, WEEK), (People, PEOPLE), (Enrolments, listed)]);
    let last_one_drops = office
        .import(&[(Enrolments, &listed.replace("7,BO2,A\n", "").replace("10,MA1,A", "10,MA1,B"))]);
    let mut said = edits(&last_one_drops);
    said.sort();
    assert_eq!(said, ["Asha Nair (007): leaves BO2 A", "Dana Levi (010): MA1 group A -> B"]);
    let zone = attendrix_rules::zone::parse("Asia/Tokyo").ok();
    assert_says(
        &office.send(&Request { zone, ..Request::default() }).unwrap_err().to_string(),
        &["to Asia/Tokyo"],
    );
}

#[test]
fn enrolments_and_roles_outlast_a_people_file_that_lacks_them() {
    let listed = "Id,Course,Group\n7,MA1,A\n8,MA1,B\n9,MA1,B\n10,MA1,A";
    let mut office = Office::with(&[(Timetable, WEEK), (People, PEOPLE), (Enrolments, listed)]);
    let before = office.college.clone();
    office.import(&[(People, &PEOPLE.replace("007,Asha Nair,asha@example.edu,student,A\n", ""))]);
    assert!(office.classes_of("Asha").is_empty());
    office.import(&[(People, &PEOPLE.replace("Role", "Rloe"))]);
    assert_eq!(office.college, before);
}

fn for_spring(files: &[(Kind, &str)]) -> Request {
    Request { term: "2027-04-19..2027-04-30".parse().ok(), ..request(files) }
}

#[test]
fn each_term_has_its_own_people_and_groups_and_holidays_are_for_all() {
    let mut office = Office::usual();
    let [asha, ben] = ["Asha", "Ben"].map(|name| office.classes_of(name));
    // Asha changes to B, Ben graduates and Gus joins.
    let people = PEOPLE.replace("asha@example.edu,student,A", "asha@example.edu,student,B");
    let people = people.replace("008,Ben Okoro,ben@", "011,Gus Lone,gus@");
    let spring = "Course,Name,Group,Day,Time\nMA1,Algebra,A,Mon,9-10\nMA1,Algebra,B,Tue,9-10";
    let report = office.send(&for_spring(&[(Timetable, spring), (People, &people)])).unwrap();
    assert_eq!((report.counts.classes_added, report.counts.classes_lost), (4, 0));
    let counts = |office: &Office| ["Asha", "Ben", "Gus"].map(|name| office.classes_of(name).len());
    assert_eq!((&office.classes_of("Asha")[..26], office.classes_of("Ben")), (&asha[..], ben));
    assert_says(&office.classes_of("Asha")[26], &["B 2027-04-20"]);
    assert_eq!(counts(&office), [28, 26, 2]);

    let without_term = |files: &[(Kind, &str)]| Request { term: None, ..request(files) };
    let refusal = office.send(&without_term(&[(People, PEOPLE)])).unwrap_err().to_string();
    assert_says(&refusal, &["which term", "--term 2027-01-11..2027-04-02"]);
    let holidays = without_term(&[(Holidays, "Date\n2027-01-18\n2027-04-20")]);
    office.send(&Request { force: true, ..holidays }).unwrap();
    office.import(&[(People, PEOPLE)]);
    assert_eq!(counts(&office), [26, 25, 1]);

    office.now = "2027-04-10T00:00:00Z".parse().unwrap();
    office.send(&without_term(&[(Timetable, spring)])).unwrap();
    let left = office.college.people.iter().filter(|person| person.has_left);
    assert_eq!(Vec::from_iter(left.map(|person| &person.name)), ["Ben Okoro"]);
}

#[test]
fn a_new_term_repeats_what_is_left_out_and_a_mistaken_one_is_refused_or_withdrawn() {
    let listed = "Id,Course\n7,MA1";
    let weekly = "Course,Day,Time\nMA1,Mon,9-10";
    let mut office = Office::with(&[(Timetable, weekly), (People, PEOPLE), (Enrolments, listed)]);
    let past = Request { term: "2026-01-11..2026-04-02".parse().ok(), ..Request::default() };
    assert_says(&office.send(&past).unwrap_err().to_string(), &["is over"]);
    let before = office.college.clone();
    office.send(&for_spring(&[])).unwrap();
    assert_eq!(office.classes_of("Asha").len(), 14);
    office.send(&Request { force: true, ..for_spring(&[(Timetable, "")]) }).unwrap();
    office.college.courses.truncate(1);
    assert_eq!(office.college, before);
}

/// Like the first class of Algebra, on the Friday after it.
fn add_by_hand(office: &mut Office, label: Option<&str>) {
    let model = office.college.classes.iter().find(|class| &*class.course_id == "MA1").unwrap();
    let starts_at = "2027-01-15T16:00:00Z".parse().unwrap();
    office.college.classes.push(Class {
        id: uuid::Uuid::nil(),
        is_imported: false,
        lab_group: label.map(Into::into),
        starts_at,
        ends_at: starts_at + chrono::TimeDelta::hours(1),
        ..model.clone()
    });
}

/// The days and times of someone's classes.
fn times_of(office: &Office, name: &str) -> Vec<String> {
    let time = |class: &String| class[class.find("2027-").unwrap()..][..16].to_owned();
    let mut times: Vec<_> = office.classes_of(name).iter().map(time).collect();
    times.sort();
    times
}

#[test]
fn splitting_or_joining_a_class_leaves_each_group_what_was_decided_by_hand() {
    let mut office = Office::usual();
    add_by_hand(&mut office, Some("A + B"));
    edit(&mut office, "2027-01-18 09", |class| class.is_cancelled = true);
    edit(&mut office, "2027-01-25 09", |class| {
        (class.starts_at, class.ends_at) =
            (class.starts_at + Days::new(4), class.ends_at + Days::new(4));
    });
    let both = |office: &Office| ["Asha", "Ben"].map(|name| times_of(office, name));
    let before = both(&office);
    let split = WEEK.replace("\"A, B\"", "A") + "MA1,Algebra,B,Mon,09:00,10:00,,Barn,Femi Ade\n";
    for week in [&split, &split, WEEK] {
        office.import(&[(Timetable, week)]);
        assert_eq!(both(&office), before);
    }

    let mut office = Office::usual();
    add_by_hand(&mut office, Some("A"));
    edit(&mut office, "2027-01-20 14", |class| class.is_cancelled = true);
    let report = office.import(&[(Timetable, &WEEK.replace("Algebra,A,Wed", "Algebra,A+B,Wed"))]);
    assert_says(&report.notes.concat(), &["added to their class: MA1 on 2027-01-20"]);
    let has_it = |name| times_of(&office, name).contains(&"2027-01-15 16:00".to_owned());
    assert_eq!(["Asha", "Ben"].map(has_it), [true, false]);
}

#[test]
fn a_row_for_all_of_a_courses_groups_takes_over_a_class_that_was_added_for_everyone() {
    for (groups, classes) in [("A+B", 1), ("A", 2)] {
        let mut office = Office::usual();
        add_by_hand(&mut office, None);
        let week = format!("{WEEK}MA1,Algebra,{groups},Fri,16:00,17:00,1,Hall,Eva Ruiz\n");
        office.import(&[(Timetable, &week)]);
        let friday = office.classes().concat().matches("2027-01-15 16:00").count();
        assert_eq!(friday, classes, "{groups}");
    }
}

#[test]
fn a_class_that_was_added_by_hand_is_named_when_it_outlasts_its_course() {
    let mut office = Office::usual();
    add_by_hand(&mut office, None);
    assert!(!office.import(&[(Timetable, WEEK)]).notes.concat().contains("by hand"));
    let rest = WEEK.lines().filter(|row| !row.contains("MA1")).collect::<Vec<_>>().join("\n");
    let report = office.send(&Request { force: true, ..request(&[(Timetable, rest)]) }).unwrap();
    assert_says(&report.notes.concat(), &["their course is in no sheet: MA1 on 2027-01-15"]);
}

#[test]
fn blanking_over_a_quarter_of_the_addresses_needs_force() {
    let mut office = Office::usual();
    let one = PEOPLE.replace("asha@example.edu", "");
    let two = one.replace("ben@example.edu", "");
    let refusal = office.refusal(&[(People, &two)]);
    assert_says(&refusal, &["2 of 6 people would lose their address", "--force"]);
    office.import(&[(People, &one)]);
}
