//! What these tests share.

use std::sync::{Arc, Mutex};

use attendrix_tests::{Course, OrFail, World, eventually};
use postgres::NoTls;
use uuid::Uuid;

pub const OUR_SCHEMAS: &str = "('attendrix', 'attendrix_impl', 'attendrix_app')";

/// Asha, who is connected to Google, and her class of the day after tomorrow.
pub struct Story {
    pub algebra: Course,
    pub asha: Uuid,
    pub class: Uuid,
}

impl Story {
    #[track_caller]
    pub fn begin(world: &World) -> Self {
        let algebra = world.add_course("Algebra");
        let asha = world.add_student("Asha Nair", &[&algebra]);
        let class = world.add_class(&algebra, 3000);
        world.connect_google(asha);
        world.wait_until_idle();
        Self { algebra, asha, class }
    }

    /// Moves the class to a new room, and sees the calendar and the phone follow.
    #[track_caller]
    pub fn assert_followed(&self, world: &World, room: &str) {
        let before = world.pushes(self.asha).len();
        world.change_class(self.class, &format!("venue = '{room}'"));
        world.wait_until_idle();
        world.assert_calendars_match_timetable();
        assert_eq!(world.pushes(self.asha).len(), before + 1);
    }
}

/// Waits until `SELECT FROM` this gives a row.
#[track_caller]
pub fn wait_for(world: &World, rows: &str) {
    let query = format!("SELECT FROM {rows}");
    eventually(&format!("there is a row in {rows}"), || !world.rows(&query, &[]).is_empty());
}

/// Pauses a queue or all, and waits until the workers have noticed.
#[track_caller]
pub fn pause(world: &World, queue: &str) {
    world.rows("SELECT attendrix.pause($1)", &[&queue]);
    let unaware = "attendrix.queues q JOIN attendrix.workers w ON w.name = q.worker
                   WHERE q.state = 'paused' AND w.waiting_for IS DISTINCT FROM 'the queue is paused'";
    eventually("the workers have paused", || world.count(unaware) == 0);
}

/// Defines the type `notice`, whose body is its variable `text`.
pub fn add_notice_type(world: &World) {
    world.sql(
        "INSERT INTO attendrix.notification_types (notification_type) VALUES ('notice');
         INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
         VALUES ('notice', 'playful', 'Notice', '{{ text }}')",
    );
}

#[track_caller]
pub fn notify(world: &World, students: &[Uuid], text: &str, key: &str) {
    world.rows(
        "SELECT attendrix.notify($1, 'notice', jsonb_build_object('text', $2::text), $3)",
        &[&students, &text, &key],
    );
}

pub fn bodies(world: &World, student: Uuid) -> Vec<String> {
    world.pushes(student).iter().map(|push| push.body.clone()).collect()
}

/// Runs statements that must succeed, and returns their warnings, one to a line.
#[track_caller]
pub fn warnings(world: &World, statements: &str) -> String {
    let heard = Arc::new(Mutex::new(String::new()));
    let ear = heard.clone();
    let mut config = world.server.client_config();
    config.notice_callback(move |notice| {
        if notice.severity() == "WARNING" {
            *ear.lock().unwrap() += &format!("{}\n", notice.message());
        }
    });
    config.connect(NoTls).or_fail().batch_execute(statements).or_fail();
    heard.lock().unwrap().clone()
}

#[derive(Debug)]
pub struct Finding {
    pub name: String,
    pub status: String,
    pub detail: String,
    pub hint: String,
}

/// What `doctor()` says in a session. A finding that is not `ok` must have a fix.
#[track_caller]
pub fn examine(session: &mut postgres::Client) -> Vec<Finding> {
    let rows = session.query("SELECT * FROM attendrix.doctor()", &[]).or_fail();
    let finding = |row: &postgres::Row| {
        let hint: Option<String> = row.get("hint");
        let (name, status, detail) = (row.get("name"), row.get("status"), row.get("detail"));
        let finding = Finding { name, status, detail, hint: hint.unwrap_or_default() };
        assert_eq!(finding.status == "ok", finding.hint.is_empty(), "{finding:?}");
        finding
    };
    rows.iter().map(finding).collect()
}

/// Waits until `doctor()` gives this finding, with these words in its detail and in its hint.
#[track_caller]
pub fn diagnosis(world: &World, name: &str, status: &str, detail: &str, hint: &str) -> Finding {
    let mut session = world.new_session();
    let mut findings = Vec::new();
    let wanted = |it: &Finding| {
        it.name == name
            && it.status == status
            && it.detail.contains(detail)
            && it.hint.contains(hint)
    };
    let waited = attendrix_sandbox::wait::until(name, attendrix_sandbox::wait::PATIENCE, || {
        findings = examine(&mut session);
        Ok(findings.iter().any(wanted))
    });
    assert!(waited.is_ok(), "no {status} for {name} with {detail:?} and {hint:?} in {findings:#?}");
    findings.into_iter().find(wanted).expect("just seen")
}
