//! Sheets that LibreOffice has really saved, after taking them in as if they were typed.

use std::fs;
use std::path::Path;
use std::process::Command;

use attendrix_import::{College, Kind};
use attendrix_sandbox::command::output;
use attendrix_tests::OrFail;

use crate::support::{assert_says, read};

const SHEETS: [(Kind, &str); 5] = [
    (
        Kind::Timetable,
        "Course,Group,Day,Date,Start,End,Period,Weeks,Room,Teacher
0101,01,Mon,,9:00,10:30,,1-8,007,042
0101,02,Tue,,14:00,15:30,,3-11,1.10,042
Café,01,Wed,,,,1-2,\"1-6, 8\",Hall,
Café,02,Thu,,,,2,1-12,Hall,
Café,01,,2040-02-03,11:00,12:00,,,Hall,
",
    ),
    (
        Kind::People,
        "Id,Name,Email,Role\n0007,Zoé Example,zoe@example.edu,\n042,Tutor Example,,teacher\n",
    ),
    (Kind::Enrolments, "Id,Course,Group\n0007,0101,01\n0007,Café,02\n"),
    (Kind::Holidays, "Name,From,To\nBreak,2040-02-13,2040-02-17\n"),
    (Kind::Periods, "Period,Start,End\n1,9:00,9:50\n2,13:10,14:00\n"),
];
const FORMATS: [&str; 4] = ["xlsx", "xls", "ods", "csv:Text - txt - csv (StarCalc):59,34,76"];

fn save(folder: &Path, filter: Option<String>, format: &str, files: &[String]) {
    let mut office = Command::new("soffice");
    office.arg(format!("-env:UserInstallation=file://{}/profile", folder.display()));
    office.arg("--headless").args(filter).args(["--convert-to", format, "--outdir", "saved"]);
    output(office.args(files).current_dir(folder)).or_fail();
}

fn import(before: &College, files: Vec<(Kind, Vec<u8>)>) -> College {
    let mut college = read(before, files, "2040-01-09..2040-03-30", "Europe/London");
    college.classes.sort_by_key(|class| class.id);
    college
}

#[test]
fn every_format_and_country_gives_what_the_typed_text_does() {
    let folder = tempfile::tempdir().or_fail();
    let folder = folder.path();
    let names = SHEETS.map(|(kind, _)| format!("{kind}.csv"));
    SHEETS
        .iter()
        .zip(&names)
        .for_each(|((_, text), name)| fs::write(folder.join(name), text).or_fail());
    let typed = import(&College::default(), SHEETS.map(|(kind, text)| (kind, text.into())).into());
    assert_eq!((typed.classes.len(), typed.seats.len()), (7 + 8 + 6 + 11 + 1, 2));

    // What each makes of the weeks 1-8: American, British, Dutch and Japanese.
    for (language, weeks) in [(1033, "1-8"), (2057, "08/01/"), (1043, "08/01/"), (1041, "Jan 08")] {
        for format in FORMATS {
            let filter = format!("--infilter=CSV:44,34,76,1,,{language},false,true");
            save(folder, Some(filter), format, &names);
            let ending = format.split(':').next().unwrap();
            let saved =
                |kind: Kind| fs::read(folder.join(format!("saved/{kind}.{ending}"))).or_fail();
            if ending == "csv" {
                assert_says(&String::from_utf8_lossy(&saved(Kind::Timetable)), weeks);
                assert_says(&String::from_utf8_lossy(&saved(Kind::People)), "\n7;");
            }
            // Each alone, so that ids with zeros meet ids without.
            for kind in Kind::ALL {
                let again = import(&typed, vec![(kind, saved(kind))]);
                assert_eq!(
                    College { memory: typed.memory.clone(), ..again },
                    typed,
                    "{language} {ending} {kind}"
                );
            }
        }
    }
}

#[test]
fn a_merged_cell_counts_for_each_of_its_rows_in_every_workbook() {
    let folder = tempfile::tempdir().or_fail();
    let page = "<table><tr><td>Course<td>Room<td>Day<td>Time<tr><td>Art<td rowspan=2>Hall\
        <td rowspan=2>Monday<td>9:00-10:00<tr><td>Law<td>10:00-11:00</table>";
    fs::write(folder.path().join("week.html"), page).or_fail();
    for format in &FORMATS[..3] {
        let filter = "--infilter=calc_HTML_WebQuery".to_owned();
        save(folder.path(), Some(filter), format, &["week.html".into()]);
        let saved = fs::read(folder.path().join(format!("saved/week.{format}"))).or_fail();
        let college = import(&College::default(), vec![(Kind::Timetable, saved)]);
        let in_hall = college.classes.iter().filter(|class| class.room.as_deref() == Some("Hall"));
        assert_eq!(in_hall.count(), 24, "{format}");
    }
}
