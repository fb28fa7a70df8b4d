//! Real timetables from Debian's `fet-data`, as FET solves and exports them.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use attendrix_sandbox::command::output;
use attendrix_tests::{OrFail, World};

use crate::support::{Office, assert_says};

const EXAMPLES: &str = "/usr/share/doc/fet-data/examples/FET-5-official";
/// Each with whether its hours are only numbered.
const PROBLEMS: [(&str, bool); 14] = [
    ("India/St-Marys-College/St-Marys-College-Puthanagadi", false),
    ("India/Chennai/Anna-University/timetable_July_Nov_09_9", false),
    ("Argentina/Horario_ISJ", false),
    ("Brazil/2/EEBLJ-Noturno", false),
    ("Namibia/by-Bobby/set-7-2016/HashiyanaPSY16T2a", false),
    ("United-Kingdom/Hopwood/Hopwood", false),
    ("Algeria/Mechanical-Batna_Univ/ET2012-2013-S1", false),
    ("Romania/Oradea/School-10-Oradea-2007-2008", false),
    ("Romania/Faculty-Computers-Craiova/Computers-Craiova", false),
    ("Italy/2007/simple/simpler-Italian", false),
    ("Germany/DGS-Pro/dgspro200809", false),
    ("Greece/Vartholomio/2008-2009", true),
    ("Spain/3-school/primaria", true),
    ("South-Africa/2021/SIBUKOSETFU/SIBUKOSETFU", true),
];

#[test]
fn each_imports_with_the_lessons_that_fet_reports() {
    let office = Office::on(World::builder());
    for (problem, is_numbered) in PROBLEMS {
        let mut fet = Command::new("fet-cl");
        fet.arg(format!("--inputfile={EXAMPLES}/{problem}.fet"));
        fet.args(["--outputdir=fet", "--exportcsv=true", "--htmllevel=0"]);
        fet.args(["10", "11", "12", "20", "21", "22"].map(|part| format!("--randomseeds{part}=7")));
        let said = output(fet.current_dir(office.folder())).or_fail();
        let (_, count) =
            said.rsplit_once("Successfully finished timetable: ").expect("it is solved");
        let lessons: u64 = count.split(' ').next().unwrap().parse().or_fail();

        let name = problem.rsplit('/').next().unwrap();
        let export = format!("fet/csv/{name}/{name}_timetable.csv");
        let mut import = format!(
            "import --dry-run --timetable {export} --term 2040-01-09..2040-01-15 --time-zone UTC"
        );
        let text = fs::read_to_string(office.folder().join(&export)).or_fail();
        let unattended = text.lines().filter(|row| row.split(',').nth(3) == Some("\"\"")).count();
        if is_numbered {
            assert_says(&office.refusal(&import), "--periods");
            let hours: BTreeSet<_> =
                text.lines().skip(1).filter_map(|row| row.split(',').nth(2)).collect();
            let rows = (8..).zip(hours).map(|(hour, name)| format!("{name},{hour}:00,{hour}:45\n"));
            office.write("periods.csv", format!("Period,Start,End\n{}", String::from_iter(rows)));
            import += " --periods periods.csv";
        }
        let report = office.report(&import);
        let total = |name: &str| report["totals"][name].as_u64().unwrap();
        assert_eq!(total("lessons") + total("breaks"), lessons, "{problem}");
        // Those with no students are one class where their subject, time and room agree.
        let least = total("lessons") - unattended as u64;
        assert!((least..=total("lessons")).contains(&total("classes")), "{problem}: {report}");
        // FET has none, so a clash would be of times that were misread.
        assert_eq!(report["clashes"], serde_json::json!([]), "{problem}");
        eprintln!("{name}: {lessons} lessons, of which {} are breaks", total("breaks"));
    }
}
