//! Bad input, and what is said of it.

use attendrix_import::Kind::*;
use attendrix_import::{DateOrder, Request, Spelling};

use crate::support::*;

#[test]
fn every_error_is_listed_at_once_with_its_place() {
    let rows =
        cells("Spring\nCourse,Day,Start,End,Weeks\nArt,Mnday,9:00,10:00,x\n,Tue,nine,10:00,1-40");
    let people = "Id,Name,Email\n1,Asha,asha.example.edu\n\n01,Ben,ben@example.edu";
    let files = [
        (Timetable, workbook(&[("Week", &rows)])),
        (People, people.into()),
        (Enrolments, "Id,Course\n9,Art".into()),
        (Holidays, "Name,From,To\nBreak,2027-02-30,".into()),
    ];
    let refusal = Office::new().send(&request(&files)).unwrap_err().to_string();
    let places: Vec<_> =
        refusal.lines().map(|line| line.split(": expected").next().unwrap()).collect();
    assert_eq!(
        places,
        [
            r#"error: timetable.file, sheet "Week", row 3, column B "Day", value "Mnday""#,
            r#"error: timetable.file, sheet "Week", row 4, column A "Course", which is empty"#,
            r#"error: timetable.file, sheet "Week", row 4, column E "Weeks", value "1-40""#,
            r#"error: timetable.file, sheet "Week", row 4, column C "Start", value "nine""#,
            r#"error: people.file, row 2, column C "Email", value "asha.example.edu""#,
            r#"error: people.file, row 4, column A "Id", value "01""#,
            r#"error: enrolments.file, row 2, column A "Id", value "9""#,
            r#"error: holidays.file, row 2, column B "From", value "2027-02-30""#,
        ]
    );
}

#[test]
fn past_fifty_errors_the_rest_are_counted() {
    let text = refusal(&format!("Course,Day,Time\n{}", "Art,Never,9-10\n".repeat(60)));
    assert_eq!((text.lines().count(), text.lines().last()), (51, Some("error: and 10 more")));
}

#[test]
fn a_date_that_the_file_does_not_settle_names_the_flag_that_does() {
    let sheet = "Course,Date,Time\nArt,03/02/2027,9-10";
    assert_says(&refusal(sheet), &["row 2", "3 February or 2 March", "--date-order dmy"]);
    let spelling = Spelling { date_order: Some(DateOrder::MonthFirst), ..Spelling::default() };
    let mut office = Office::new();
    office.send(&Request { spelling, ..request(&[(Timetable, sheet)]) }).unwrap();
    office.import(&[(People, PEOPLE)]);
    assert_eq!(office.classes(), ["Art 2027-03-02 09:00-10:00"]);
}

#[test]
fn each_fault_names_its_cause() {
    for (sheet, says) in [
        ("Time,Monday,Tuesday,Wednesday\n9:00,Art,Law,Gym", "attendrix template"),
        ("Class 5\nDay,1,2,3\nMon,Art,Law,Gym\nTue,Art,Law,Gym\nWed,Art,Law,Gym", "a grid"),
        (
            "Fach,Day,Start,End\nArt,Mon,9:00,10:00",
            "if it is \"Fach\", say so with --column 'course=",
        ),
        ("Course,Day,Start,Ende\nArt,Mon,9:00,10:00", "\"Ende\", say so with --column 'end="),
        ("Course,Day,Start,Start\nArt,Mon,9:00,10:00", "an earlier column is the start"),
        ("Course,Day,Time,Weeks,Room,Note\nArt,Mon,9-10,1-6, 8,Hall,", "put quotes around"),
        ("Course,Day,Time,Room\nArt,Mon,9-10,\"Hall\nLaw,Tue,9-10,Lab", "row 2 is never closed"),
        ("Course,Day,Date,Time\nArt,Mon,2027-01-14,9-10", "expected Thursday"),
        ("Course,Day,Time,Room\nArt,Mon,9-10,#REF!", "formula has failed"),
        ("Course,Day,Time,Room\nArt,Mon,9-10,2027-01-02", "has made a date of it"),
        ("Course,Day,Time\n1.23457E+11,Mon,9-10", "a rounded number"),
        ("Course,Day,Time,Status\nArt,Mon,9-10,maybe", "expected cancelled"),
        ("Course,Day,Time,Week\nArt,Mon,9-10,1\nLaw,Mon,9-10,2", "for a rota"),
        ("Course,Day,Time\nArt,Mon,7-9\nLaw,Tue,6.30-8.30pm", "morning or evening"),
        ("Course,Day,Time,Room\nArt,Mon,9-10,\"\nLaw,Tue,9-10,\"", "takes in the next row"),
        ("%PDF-1.7", "a PDF"),
        ("PK\u{3}\u{4}cut short", "cannot be read as a workbook"),
    ] {
        assert_says(&refusal(sheet), &["timetable.file", says]);
    }
}

#[test]
fn what_the_first_import_lacks_is_asked_for() {
    let usual = || request(&[(Timetable, WEEK)]);
    for (request, says) in [
        (Request { zone: None, ..usual() }, "--time-zone"),
        (Request { term: None, ..usual() }, "--term"),
        (request(&[(People, PEOPLE)]), "--timetable"),
        (Request { mappings: vec!["room=Saal".parse().unwrap()], ..usual() }, "heading \"Saal\""),
    ] {
        let refusal = Office::new().send(&request).unwrap_err();
        assert_eq!(refusal.problems.len(), 1, "{refusal}");
        assert_says(&refusal.to_string(), &[says]);
    }
}

#[test]
fn dates_that_a_foreign_spreadsheet_has_half_swapped_are_refused() {
    let rows = cells("Course,Date,Start,End\nArt,2027-11-01,9:00,10:00\nArt,18/01/2027,9:00,10:00");
    let refusal = Office::new().send(&request(&[(Timetable, workbook(&[("S", &rows)]))]));
    assert_says(&refusal.unwrap_err().to_string(), &["swapped"]);
}

#[test]
fn part_of_a_day_is_no_holiday() {
    let holidays = "Name,From,To\nOpen afternoon,2027-03-01 13:00,2027-03-01 17:00";
    assert_says(&Office::usual().refusal(&[(Holidays, holidays)]), &["expected a whole day"]);
}
