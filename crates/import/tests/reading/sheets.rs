//! What each shape of sheet means.

use attendrix_import::Kind::*;
use attendrix_import::{Request, Spelling};
use rust_xlsxwriter::{Format, Workbook};

use crate::support::*;

#[test]
fn a_weekly_class_keeps_its_local_time_when_the_clocks_change() {
    let office = Office::with(&[(Timetable, "Course,Day,Time,Weeks\nArt,Mon,9-10,11-12")]);
    let mut starts: Vec<_> =
        office.college.classes.iter().map(|c| c.starts_at.to_string()).collect();
    starts.sort();
    assert_eq!(starts, ["2027-03-22 09:00:00 UTC", "2027-03-29 08:00:00 UTC"]);
}

#[test]
fn dated_rows_in_each_layout() {
    for sheet in [
        "Course,Date,Start,End\nArt,2027-03-29,14:00,15:30",
        "Course,Date,Start,Duration\nArt,29/3/2027,2pm,90",
        "Course,Start,End\nArt,2027-03-29 14:00,2027-03-29 15:30",
        "Course,Start,End\nArt,2027-03-29T13:00:00Z,2027-03-29T20:00:00+05:30",
        "Course,Date,Length (hours)\nArt,29/03/2027 14:00,1.5",
        "Course,Day,Time\nArt,Mon 29 March 2027,14:00-15:30",
        "Subject,Start Date,Start Time,End Date,End Time\nArt,3/29/2027,2:00 PM,3/29/2027,3:30 PM",
        "Course,Day,Date,From,To\nArt,Monday,29.03.27,14.00,15.30",
    ] {
        assert_eq!(classes(sheet), ["Art 2027-03-29 14:00-15:30"], "{sheet}");
    }
}

#[test]
fn a_weekday_beside_a_date_settles_its_order() {
    let sheet = "Course,Day,Date,Time\nArt,Thu,03/04/2027,9-10";
    assert_eq!(classes(sheet), ["Art 2027-03-04 09:00-10:00"]);
}

#[test]
fn a_registrars_row_runs_between_its_own_dates() {
    let sheet = "Course,Days,Start Time,End Time,Start Date,End Date\nArt,TR,9:00 AM,10:15 AM,1/13/2027,1/19/2027";
    assert_eq!(classes(sheet), ["Art 2027-01-14 09:00-10:15", "Art 2027-01-19 09:00-10:15"]);
}

#[test]
fn syllabus_plus_counts_weeks_from_the_colleges_own_first() {
    let sheet = "Module Name,Activity Type Name,Scheduled Days,Scheduled Start Time,Scheduled End Time,\
        Allocated Location Name,Teaching Week Pattern\nLaw,Lecture,Tuesday,9:00,11:00,G1,\"17-19, 21\"";
    assert_says(&refusal(sheet), &["row 2", "weeks up to 12", "--week-one"]);
    let mut office = Office::new();
    let week_one = "2026-09-09".parse().ok();
    office.send(&Request { week_one, ..request(&[(Timetable, sheet)]) }).unwrap();
    assert_eq!(
        office.classes(),
        ["Law 2027-01-12 09:00-11:00 G1", "Law 2027-01-26 09:00-11:00 G1"]
    );
}

#[test]
fn days_may_be_numbers_once_the_first_is_named() {
    let sheet = "Course,Day,Time,Weeks\nArt,2,9-10,2";
    assert_says(&refusal(sheet), &["--first-day"]);
    let mut office = Office::new();
    let spelling = Spelling { first_day: "sun".parse().ok(), ..Spelling::default() };
    office.send(&Request { spelling, ..request(&[(Timetable, sheet)]) }).unwrap();
    assert_eq!(office.classes(), ["Art 2027-01-18 09:00-10:00"]);
}

#[test]
fn periods_stand_for_times_and_a_day_may_have_its_own() {
    let periods = "Period,Day,Start,End\nP1,,9:00,9:50\nP2,,10:00,10:50\nBreak,,10:50,11:10\n\
        P3,,11:10,12:00\nP1,Fri,8:30,9:10";
    let sheet = "Course,Day,Period,Weeks\nArt,Mon,2-3,1\nLaw,Tue,\"1, 3\",1\nGym,Fri,1st,1";
    assert_eq!(
        Office::with(&[(Timetable, sheet), (Periods, periods)]).classes(),
        [
            "Art 2027-01-11 10:00-12:00",
            "Law 2027-01-12 09:00-09:50",
            "Law 2027-01-12 11:10-12:00",
            "Gym 2027-01-15 08:30-09:10"
        ]
    );
    assert_says(&refusal(sheet), &["row 2", "row 3", "row 4", "--periods"]);
}

#[test]
fn fets_rows_of_one_activity_are_one_lesson_and_lunch_is_none() {
    let export =
        "\u{feff}Activity Id,Day,Hour,Students Sets,Subject,Teachers,Activity Tags,Room,Comments
1,Monday,12,A+B,Art,Eva Ruiz,,R1,
1,Monday,13,A+B,Art,Eva Ruiz,,R1,
2,Monday,14,A,Lunch,,,,
3,Monday,16,,Art,Femi Ade,,,";
    let mut office = Office::new();
    let report = office.import(&[(Timetable, export), (People, PEOPLE)]);
    assert_eq!((report.totals.lessons, report.totals.breaks, report.totals.classes), (2, 1, 24));
    assert_eq!(
        office.classes_of("Ben")[..2],
        ["Art A + B 2027-01-11 12:00-14:00 R1", "Art A + B 2027-01-18 12:00-14:00 R1"]
    );
    assert_eq!(office.classes_of("Femi")[0], "Art Staff 2027-01-11 16:00-17:00");
}

#[test]
fn a_holiday_takes_weekly_classes_and_leaves_dated_ones() {
    let sheet = "Course,Day,Date,Time,Weeks\nArt,Mon,,9-10,1-3\nExam,,2027-01-18,9-10,";
    let holidays = "Holiday,Date\nWinter break,18/01/2027 to 22/01/2027";
    assert_eq!(
        Office::with(&[(Timetable, sheet), (Holidays, holidays)]).classes(),
        ["Art 2027-01-11 09:00-10:00", "Exam 2027-01-18 09:00-10:00", "Art 2027-01-25 09:00-10:00"]
    );
}

#[test]
fn people_have_the_classes_of_their_groups_or_else_of_their_enrolments() {
    let mut office = Office::usual();
    let counts =
        |office: &Office| ["Asha", "Ben", "Eva", "Femi"].map(|name| office.classes_of(name).len());
    assert_eq!(counts(&office), [12 + 8 + 6, 12 + 8 + 6, 12 + 8, 8 + 12]);
    // Asha changes group in one course, and Ben's own group holds where none is named.
    let listed = "Email,Course,Group\nasha@example.edu,Algebra,B\nBEN@example.edu,\"ma1, bo2\",";
    office.send(&Request { force: true, ..request(&[(Enrolments, listed)]) }).unwrap();
    assert_eq!(counts(&office), [12 + 8, 12 + 8 + 6, 12 + 8, 8 + 12]);
    assert_eq!(office.classes_of("Asha")[1], "MA1 B 2027-01-14 14:00-15:00 007");
    assert!(office.classes_of("Chen").is_empty());
}

#[test]
fn each_of_two_teachers_has_only_the_class_that_they_share() {
    let sheet = "Course,Group,Day,Time,Weeks,Teacher\nArt,A,Mon,9-10,1,\"Ruiz, Eva; T2\"\n\
        Art,A,Tue,9-10,1,eva@example.edu\nArt,A,Wed,9-10,1,Asha Nair";
    let mut office = Office::new();
    let report = office.import(&[(Timetable, sheet), (People, PEOPLE)]);
    let counts = ["Dana", "Eva", "Femi", "Ben"].map(|name| office.classes_of(name).len());
    assert_eq!(counts, [3, 2, 1, 0]);
    // She is a student, so this is a namesake.
    assert_eq!(report.teachers_not_among_people, ["Asha Nair".into()]);
}

#[test]
fn a_class_that_is_listed_twice_is_one() {
    let sheet = "Course,Group,Day,Time,Weeks,Room\nArt,A,Mon,9-10,1,R1\nart,B,Mon,9-10,1,r1\nArt,A,Mon,9-10,1,R1";
    assert_eq!(classes(sheet), ["Art A + B 2027-01-11 09:00-10:00 R1"]);
}

#[test]
fn a_name_is_put_in_the_order_in_which_it_is_said() {
    for sheet in [
        "Id,Name,Email\n1,\"Nair, Asha\",",
        "Id,Surname,Forename,Email\n1,Nair,Asha,",
        "Id,Name,Surname,Email\n1,Asha,Nair,",
    ] {
        let office = Office::with(&[(Timetable, WEEK), (People, sheet)]);
        assert_eq!(office.college.people[0].name, "Asha Nair", "{sheet}");
    }
}

#[test]
fn the_report_names_clashes_and_gaps() {
    let sheet = format!(
        "{WEEK}LA3,Law,A,Mon,09:30,10:30,1-2,hall,Eva Ruiz\nGY4,Gym,C,Fri,09:00,10:00,,Online,\n\
         HI5,History,C,Fri,09:00,10:00,1,Online,"
    );
    let people = format!("{PEOPLE}011,Gus Lone,gus@example.edu,student,D");
    let report = Office::new().import(&[(Timetable, &sheet), (People, &people)]);
    let clashes: Vec<_> = report.clashes.iter().map(|c| (c.of, &*c.name, c.times)).collect();
    assert_eq!(
        clashes,
        [("room", "Hall", 2), ("teacher", "Dr Eva Ruiz", 2), ("group", "A", 2), ("group", "C", 1)]
    );
    assert_eq!(
        report.clashes[0].between,
        ["MA1 Mon 09:00-10:00, Hall (row 2)", "LA3 Mon 09:30-10:30, hall (row 7)"]
    );
    assert_eq!(report.courses_without_students, ["GY4", "HI5"]);
    assert_eq!(report.students_without_classes, ["Gus Lone (011)"]);
}

#[test]
fn a_cell_that_is_merged_down_counts_for_each_row() {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    type_in(
        sheet,
        &cells("Day,Course,Start,End,Weeks,Room\n,Art,9:00,10:00,1,\n,Law,10:00,11:00,1,"),
    );
    sheet.merge_range(1, 0, 2, 0, "Monday", &Format::new()).unwrap();
    sheet.merge_range(1, 5, 2, 5, "Hall", &Format::new()).unwrap();
    let mut office = Office::new();
    office.send(&request(&[(Timetable, book.save_to_buffer().unwrap())])).unwrap();
    assert_eq!(
        office.classes(),
        ["Art 2027-01-11 09:00-10:00 Hall", "Law 2027-01-11 10:00-11:00 Hall"]
    );
}

#[test]
fn of_several_sheets_that_fit_the_user_chooses() {
    let [old, new] =
        ["Art", "Law"].map(|c| cells(&format!("Course,Day,Time,Weeks\n{c},Mon,9 to 10,1")));
    let book = workbook(&[
        ("Read me", &cells("Hello")),
        ("Old", &old),
        ("New", &new),
        ("Roll", &cells(PEOPLE)),
    ]);
    let with = |part: Option<&str>| {
        let mut request = request(&[(Timetable, &book), (People, &book)]);
        request.files[0].part = part.map(str::to_owned);
        let mut office = Office::new();
        office.send(&request).map(|report| (office.classes().len(), report.totals.people))
    };
    assert_says(&with(None).unwrap_err().to_string(), &["\"Old\", \"New\"", "#Old", "#*"]);
    assert_eq!([with(Some("new")).unwrap(), with(Some("*")).unwrap()], [(1, 6), (2, 6)]);
    assert_says(&with(Some("Neu")).unwrap_err().to_string(), &["no sheet \"Neu\""]);
}

#[test]
fn a_dated_row_cancels_or_changes_one_weekly_class() {
    let with = |row: &str| {
        let sheet = format!(
            "Course,Type,Group,Day,Date,Time,Weeks,Room,Teacher,Status\n\
             Art,Lab,\"A, B\",Mon,,9-10,1-2,R1,Eva Ruiz,\nArt,{row}"
        );
        let mut office = Office::new();
        let report = office.import(&[(Timetable, &sheet), (People, PEOPLE)]);
        let later =
            office.classes().into_iter().skip(1).map(|class| class.replace(" 2027-01-18", ""));
        (later.collect::<Vec<_>>().join("; "), office.classes_of("Eva").len(), report.notes.len())
    };
    for (row, classes, taught, notes) in [
        (",,,2027-01-18,9-10,,,,Cancelled", "", 1, 0),
        ("Lab,A+B,,2027-01-18,9-10,,CANCELLED,,", "", 1, 0),
        (",B,,2027-01-18,9-10,,,,Cancelled", "Art A 09:00-10:00 R1", 2, 0),
        (",,,2027-01-18,9-11,,R2,,", "Art A + B 09:00-11:00 R2", 2, 0),
        (",A & B,,2027-01-18,9-10,,,Femi Ade,", "Art A + B 09:00-10:00 R1", 1, 0),
        (",,,2027-01-18,9-10,,,Femi Ade,", "Art A + B 09:00-10:00 R1", 1, 0),
        (",,,2027-01-18,10-11,,,,Cancelled", "Art A + B 09:00-10:00 R1", 2, 1),
    ] {
        assert_eq!(with(row), (classes.to_owned(), taught, notes), "{row}");
    }
}

#[test]
fn a_section_is_of_its_class_and_a_person_is_in_each_of_their_columns_groups() {
    let sheet = "Class,Section,Subject,Day,Time,Weeks\n10,A,Art,Mon,9-10,1\n9,A,Law,Mon,9-10,1\n\
        10,,Gym,Tue,9-10,1\nLab 2,,Lab,Wed,9-10,1\nditto,,Zoo,TBA,TBA,";
    let people = "Roll no,Name,Email,Class,Section,Lab group\n1,Asha,,10,A,Lab 2";
    let office = Office::with(&[(Timetable, sheet), (People, people)]);
    assert_eq!(
        Vec::from_iter(office.classes_of("Asha").iter().map(|class| &class[..3])),
        ["Art", "Gym", "Lab"]
    );
}

#[test]
fn a_ditto_mark_repeats_the_cell_above_and_a_list_of_staff_needs_no_role() {
    let sheet = "Course,Day,Time,Weeks,Room,Teacher\nArt,Mon,9-10,12 onwards,R1,S1\nLaw,ditto,10-11,-do-,〃,\"\"\"\"";
    let office = Office::with(&[(Timetable, sheet), (People, "Staff ID,Name,Email\nS1,Eva,")]);
    assert_eq!(
        office.classes_of("Eva"),
        ["Art 2027-03-29 09:00-10:00 R1", "Law 2027-03-29 10:00-11:00 R1"]
    );
}
