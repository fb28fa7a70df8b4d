//! `attendrix import` of a university's sheets, beside `COPY` of the rows that it stores.

use std::fmt::Write as _;
use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use attendrix_sandbox::{Options, Sandbox};
use chrono::{Datelike, Days, Utc};
use xtask::prepare;

use super::report::{Rounds, Target};
use super::rig::Rig;
use super::{Bench, process, profile};

pub const PEOPLE: usize = 28_000;
pub const CLASSES: usize = 120_000;
const WEEKS: usize = 12;
const COURSES_EACH: usize = 8;
const TABLES: [&str; 6] = ["college", "people", "courses", "classes", "seats", "holidays"];

/// Each course has two lectures and a lab for each of two groups. One person in twenty teaches.
pub fn write_sheets(folder: &Path, share: usize) -> Result<()> {
    let (people, courses) = (PEOPLE / share, CLASSES / share / WEEKS / 4);
    let teachers = people / 20;
    let mut timetable = String::from("Course,Name,Type,Group,Day,Start,End,Weeks,Room,Teacher\n");
    for slot in 0..4 * courses {
        let (course, day, hour) = (slot / 4, slot % 5, 8 + slot / 5 % 10);
        let (day, part) = (["Mon", "Tue", "Wed", "Thu", "Fri"][day], slot % 4);
        let kind = ["Lecture,", "Lecture,", "Lab,A", "Lab,B"][part];
        let (room, teacher) = (slot / 50, course % teachers);
        writeln!(
            timetable,
            "C{course},Course {course},{kind},{day},{hour}:00,{hour}:50,1-{WEEKS},Room {room},P{teacher}"
        )?;
    }
    let mut listed = String::from("Id,Name,Email,Role\n");
    let mut enrolments = String::from("Id,Course,Group\n");
    let mut rng = fastrand::Rng::with_seed(1);
    for person in 0..people {
        let role = if person < teachers { "teacher" } else { "student" };
        writeln!(listed, "P{person},Person{person} Example,p{person}@example.edu,{role}")?;
        let first = rng.usize(..courses);
        for taken in (0..COURSES_EACH).filter(|_| person >= teachers) {
            let (course, group) = ((first + 3 * taken) % courses, ["A", "B"][rng.usize(..2)]);
            writeln!(enrolments, "P{person},C{course},{group}")?;
        }
    }
    for (name, text) in [("timetable", timetable), ("people", listed), ("enrolments", enrolments)] {
        fs::write(folder.join(format!("{name}.csv")), text)?;
    }
    Ok(())
}

pub struct Run {
    seconds: f64,
    peak_mb: f64,
}

pub fn import(bench: &Bench, rig: &Rig, folder: &Path) -> Result<Run> {
    let today = Utc::now().date_naive();
    let first = today + Days::new(14 - u64::from(today.weekday().num_days_from_monday()));
    let term = format!("--term={first}..{}", first + Days::new(7 * WEEKS as u64 - 1));
    let mut command = rig.sandbox.server.attendrix(profile(bench.args));
    command.current_dir(folder).args(["import", "--time-zone=Europe/London", &term]);
    command.args(["timetable", "people", "enrolments"].map(|name| format!("--{name}={name}.csv")));
    let (start, mut peak_mb) = (Instant::now(), 0.0);
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        peak_mb = process::peak_mb(child.id().cast_signed()).unwrap_or(peak_mb);
        std::thread::sleep(Duration::from_millis(5));
    };
    ensure!(status.success(), "the import failed");
    Ok(Run { seconds: start.elapsed().as_secs_f64(), peak_mb })
}

/// A server with every default, and nothing in its database.
pub fn server(bench: &Bench) -> Result<Rig> {
    let sandbox = Sandbox::start(&bench.prefix, &Options::default())?;
    Ok(Rig { db: sandbox.server.connect()?, sandbox })
}

/// The seconds that a fresh server takes to copy in the rows that `from` holds, and then to
/// publish them.
fn floor(bench: &Bench, from: &mut Rig) -> Result<(f64, f64)> {
    let mut dumps = Vec::new();
    for table in TABLES.map(|table| format!("attendrix_timetable.{table}")) {
        let mut rows = Vec::new();
        from.db.copy_out(&format!("COPY {table} TO STDOUT"))?.read_to_end(&mut rows)?;
        dumps.push((table, rows));
    }
    let mut rig = server(bench)?;
    rig.sql(include_str!("../../../../crates/cli/sql/tables.sql"))?;
    rig.sql(include_str!("../../../../crates/cli/sql/keys.sql"))?;
    let start = Instant::now();
    let mut transaction = rig.db.transaction()?;
    for (table, rows) in dumps {
        let mut writer = transaction.copy_in(&format!("COPY {table} FROM STDIN"))?;
        writer.write_all(&rows)?;
        writer.finish()?;
    }
    transaction.commit()?;
    let copied = start.elapsed().as_secs_f64();
    rig.sandbox.server.set("attendrix.default_time_zone", "Europe/London")?;
    rig.sql("ANALYZE")?;
    let start = Instant::now();
    rig.sql("CREATE EXTENSION attendrix")?;
    rig.sql(include_str!("../../../../crates/cli/sql/adapter.sql"))?;
    rig.sql("SELECT attendrix.setup('attendrix_timetable')")?;
    Ok((copied, start.elapsed().as_secs_f64()))
}

pub fn run(bench: &mut Bench) -> Result<()> {
    prepare::programs(profile(bench.args))?;
    let [mut firsts, mut agains]: [[Rounds; 2]; 2] = Default::default();
    let [mut floors, mut setups, mut peaks]: [Rounds; 3] = Default::default();
    for _ in 0..bench.args.rounds {
        for (size, share) in [10, 1].into_iter().enumerate() {
            let folder = bench.prefix.folder("sheets")?;
            write_sheets(folder.path(), share)?;
            let mut rig = server(bench)?;
            let first = import(bench, &rig, folder.path())?;
            let published = rig.number("SELECT count(*) FROM attendrix_impl.published")?;
            ensure!(published == (CLASSES / share) as f64, "{published} classes are published");
            let seats = rig.number("SELECT count(*) FROM attendrix_impl.enrolment")?;
            ensure!(seats == (PEOPLE / share / 20 * 19 * COURSES_EACH) as f64, "{seats} seats are");
            rig.set_ticks(false)?;
            rig.until_idle()?;
            let written = "SELECT sum(xmin::text::bigint) FROM attendrix_timetable.classes";
            let before = rig.number(written)?;
            let again = import(bench, &rig, folder.path())?;
            ensure!(rig.number(written)? == before, "an unchanged import wrote a class");
            firsts[size].push(first.seconds);
            agains[size].push(again.seconds);
            if share == 1 {
                let (copied, published) = floor(bench, &mut rig)?;
                floors.push(copied);
                setups.push(published);
                peaks.push(first.peak_mb.max(again.peak_mb));
            }
        }
    }
    let growth = |[tenth, whole]: &[Rounds; 2]| {
        Rounds(whole.over(tenth).0.iter().map(|r| r / 10.0).collect())
    };
    let report = &mut bench.report;
    report.figure("s for a first import, until it is published", &firsts[1]);
    report.figure("s for COPY of its rows", &floors);
    report.figure("s for setup() after that COPY", &setups);
    report.figure("s for an unchanged import", &agains[1]);
    report.key("import_vs_floor", &[firsts[1].over(&floors)], Target::AtMost(3.0));
    report.key("reimport_vs_first", &[agains[1].over(&firsts[1])], Target::AtMost(1.0));
    report.key("import_growth_10x", &[growth(&firsts), growth(&agains)], Target::AtMost(1.3));
    report.key("import_mb", &[peaks], Target::AtMost(500.0));
    Ok(())
}
