//! The gateway's pages at a university: a student's week under load, and the office's previews.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use attendrix_sandbox::example::OFFICE;
use attendrix_sandbox::{Gateway, Page, Visitor};
use chrono::NaiveDate;
use xtask::prepare;

use super::report::{Rounds, Target};
use super::rig::Rig;
use super::{Bench, import, profile};

const RATE: u32 = 200;
const SECONDS: u32 = 20;
/// Each has a connection, as if behind a proxy that keeps its own open.
const SENDERS: usize = 32;
const PUSHES: usize = 100;

/// Milliseconds for each request, from when it was due, so that a stall counts against all behind it.
fn weeks(
    gateway: &Gateway,
    sessions: &[String],
    monday: NaiveDate,
    seconds: u32,
) -> Result<Rounds> {
    let (next, start) = (AtomicUsize::new(0), Instant::now());
    let send = || {
        let (mut visitor, mut times) = (Visitor::new(gateway.url()), Vec::new());
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for number in numbers.take_while(|number| *number < (RATE * seconds) as usize) {
            let due = start + Duration::from_secs(1) * number as u32 / RATE;
            sleep(due.saturating_duration_since(Instant::now()));
            visitor = visitor.with_session(&sessions[fastrand::usize(..sessions.len())]);
            let day = monday + chrono::Days::new(fastrand::u64(..77));
            let page = visitor.get(&format!("/week?day={day}"))?;
            times.push(due.elapsed().as_secs_f64() * 1000.0);
            let classes = page.body.matches("class=\"entry class").count();
            ensure!(
                page.status == 200 && classes >= 24,
                "a week gave {} and {classes} classes",
                page.status
            );
        }
        Ok(times)
    };
    let times: Result<Vec<Vec<f64>>> = scope(|threads| {
        let senders: Vec<_> = (0..SENDERS).map(|_| threads.spawn(send)).collect();
        senders.into_iter().map(|sender| sender.join().expect("it does not panic")).collect()
    });
    Ok(Rounds(times?.concat()))
}

/// Milliseconds from queueing a push to its arrival.
fn pushes(rig: &mut Rig, mut goes_on: impl FnMut(usize) -> bool) -> Result<Rounds> {
    let mut times = Rounds::default();
    while goes_on(times.0.len()) {
        sleep(Duration::from_millis(50));
        rig.sandbox.standins.onesignal().forget();
        let sent = SystemTime::now();
        rig.sql(&format!(
            "SELECT attendrix.notify(ARRAY[attendrix.id('P{}')], 'urgent_announcement',
                 '{{\"title\": \"Hello\", \"body\": \"Hello\"}}', gen_random_uuid()::text)",
            fastrand::usize(..import::PEOPLE)
        ))?;
        let arrival =
            |rig: &Rig| rig.sandbox.standins.onesignal().calls().first().map(|call| call.arrived);
        rig.until("the push arrives", |rig| Ok(arrival(rig).is_some()))?;
        times.push(arrival(rig).context("no push")?.duration_since(sent)?.as_secs_f64() * 1000.0);
    }
    Ok(times)
}

/// What `work` gives, and how long the pushes took that were sent meanwhile.
fn beside_pushes<T: Send>(
    rig: &mut Rig,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<(T, Rounds)> {
    scope(|threads| {
        let working = threads.spawn(work);
        let times = pushes(rig, |_| !working.is_finished())?;
        Ok((working.join().expect("it does not panic")?, times))
    })
}

fn seconds_to_open(clerk: &Visitor, path: &str, words: &[&str]) -> Result<f64> {
    let start = Instant::now();
    let page = clerk.get(path)?;
    let lacking = words.iter().find(|words| !page.body.contains(**words));
    ensure!(
        lacking.is_none(),
        "{path} gave {}, without {lacking:?}:\n{:.3000}",
        page.status,
        page.body
    );
    Ok(start.elapsed().as_secs_f64())
}

/// From the first page, through signing in, to the week: all that a browser fetches, uncompressed.
fn first_visit_kb(rig: &Rig, gateway: &Gateway, monday: NaiveDate) -> Result<f64> {
    let student = Visitor::new(gateway.url());
    let link = student.link_for(&rig.sandbox.standins, "p20000@example.edu")?;
    let mut pages = vec![student.submit(&link, &[])?];
    let files =
        ["style.css", "page.js", "manifest.json", "icon.svg", "icon-192.png", "icon-512.png"];
    let week = format!("/week?day={monday}");
    let paths =
        ["/sign-in", "/sign-in?sent", &link, "/", "/worker.js", "/week", &week].map(str::to_owned);
    for path in paths.into_iter().chain(files.map(|name| format!("/static/{name}"))) {
        pages.push(student.get(&path)?);
        ensure!(pages.last().is_some_and(|page| page.status == 200), "{path} was not served");
    }
    let size = |page: &Page| {
        page.body.len()
            + page
                .headers
                .iter()
                .map(|(name, value)| name.as_str().len() + value.len() + 4)
                .sum::<usize>()
    };
    Ok(pages.iter().map(size).sum::<usize>() as f64 / 1000.0)
}

pub fn run(bench: &mut Bench) -> Result<()> {
    prepare::programs(profile(bench.args))?;
    let folder = bench.prefix.folder("sheets")?;
    import::write_sheets(folder.path(), 1)?;
    let mut rig = import::server(bench)?;
    import::import(bench, &rig, folder.path())?;
    rig.set_ticks(false)?;
    let gateway = Gateway::start_as(profile(bench.args), &rig.sandbox.server, &["--pages"])?;
    rig.sandbox.deliver_reports(&gateway)?;
    rig.sql(&format!("INSERT INTO attendrix.office_members VALUES ('{OFFICE}')"))?;
    rig.sql(include_str!("../../../bench/pages.sql"))?;
    rig.until_idle()?;
    rig.sql("VACUUM ANALYZE")?;
    rig.sql("CHECKPOINT")?;
    let students =
        "SELECT md5(id::text) || md5(email) FROM attendrix_timetable.people WHERE role = 'student'";
    let sessions: Vec<String> = rig.db.query(students, &[])?.iter().map(|row| row.get(0)).collect();
    let first = "SELECT min(starts_at)::date FROM attendrix_timetable.classes";
    let monday: NaiveDate = rig.db.query_one(first, &[])?.get(0);
    let kb = first_visit_kb(&rig, &gateway, monday)?;

    let [mut tails, mut medians, mut idle, mut busy]: [Rounds; 4] = Default::default();
    weeks(&gateway, &sessions, monday, 2)?;
    for _ in 0..bench.args.rounds {
        idle.push(pushes(&mut rig, |sent| sent < PUSHES)?.median());
        let (times, pushed) =
            beside_pushes(&mut rig, || weeks(&gateway, &sessions, monday, SECONDS))?;
        tails.push(times.quantile(0.99));
        medians.push(times.median());
        busy.push(pushed.median());
    }

    // Every class of the semester goes to another room.
    let clerk = Visitor::new(gateway.url()).sign_in(&rig.sandbox.standins, OFFICE)?;
    let sheet =
        fs::read_to_string(folder.path().join("timetable.csv"))?.replace(",Room ", ",Hall ");
    let token = clerk.get("/office/sheets")?.field("token").context("no form")?;
    let upload = clerk.upload(&token, &[("timetable", "timetable.csv", sheet.as_bytes())])?;
    let (upload, moved) = (upload.header("location"), format!("<b>{}</b> moved", import::CLASSES));
    let [mut uploads, mut waits, mut slowest]: [Rounds; 3] = Default::default();
    let mut preview = |rig: &mut Rig, times: &mut Rounds, path: &str, words: &[&str]| {
        for _ in 0..bench.args.rounds {
            let (seconds, pushed) = beside_pushes(rig, || seconds_to_open(&clerk, path, words))?;
            times.push(seconds);
            slowest.push(pushed.quantile(1.0));
        }
        anyhow::Ok(())
    };
    preview(&mut rig, &mut uploads, upload, &[&moved, "is now in Hall"])?;
    rig.sql("SELECT attendrix.hold_changes()")?;
    let (form, start) = (Visitor::form(&clerk.get(upload)?, &[]), Instant::now());
    ensure!(clerk.post(upload, &form)?.status == 303, "the upload was not published");
    let published = start.elapsed().as_secs_f64();
    rig.until("all is read", |rig| {
        Ok(rig.number("attendrix_impl.is_reading_bulk()::integer")? == 0.0)
    })?;
    let read = start.elapsed().as_secs_f64();
    let all = format!("{} changes in", import::CLASSES);
    preview(&mut rig, &mut waits, "/office/waiting", &[&all, "is now in Hall"])?;
    for (name, path) in [
        ("its first page", "/office"),
        ("a course's week", "/office/week?course=C7"),
        ("a group's week", "/office/week?group=A"),
        ("the form to announce", "/office/announce"),
        ("its health", "/office/health"),
    ] {
        let seconds = seconds_to_open(&clerk, path, &["Changes are on hold"])?;
        bench.report.single(&format!("s for the office to open {name}"), seconds);
    }

    let report = &mut bench.report;
    report.figure("ms for a week's page, median", &medians);
    report.figure("ms for a push, with no page in use", &idle);
    report.figure("ms for a push, beside 200 weeks a second", &busy);
    report.figure("ms for the slowest push beside a preview", &slowest);
    report.figure("s to preview an upload that moves every class", &uploads);
    report.single("s to publish it", published);
    report.single("s until the workers have read it", read);
    report.figure("s to preview it as it waits", &waits);
    report.key("week_page_ms", &[tails], Target::AtMost(50.0));
    report.key("first_visit_kb", &[Rounds(vec![kb])], Target::AtMost(100.0));
    report.key("office_preview_s", &[uploads, waits], Target::AtMost(3.0));
    report.key("push_beside_pages", &[busy.over(&idle)], Target::AtMost(2.0));
    Ok(())
}
