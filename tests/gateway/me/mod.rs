//! A student's own data under `/me/`. Every reply that these tests get is held to `openapi.json`.

mod export;
mod stories;
mod strangers;

use std::cell::RefCell;
use std::process::Command;

use attendrix_sandbox::command::output;
use attendrix_sandbox::workspace;
use attendrix_tests::{BATCH, Course, OrFail, SEMESTER, World};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{Reply, Site, get, send};

/// An app that calls `/me/`. On drop, a validator that is not ours checks all that it was told.
pub struct App<'a> {
    site: &'a Site,
    base: String,
    document: Value,
    exchanges: RefCell<Vec<Value>>,
}

impl<'a> App<'a> {
    pub fn new(site: &'a Site) -> Self {
        Self::through(site, site.gateway.url())
    }

    pub fn through(site: &'a Site, base: &str) -> Self {
        let document = get(&format!("{base}/me/openapi.json")).ok();
        Self { site, base: base.to_owned(), document, exchanges: RefCell::default() }
    }

    /// Each method and path of the document.
    pub fn operations(&self) -> Vec<(String, String)> {
        let paths = self.document["paths"].as_object().unwrap().iter();
        let methods = paths
            .flat_map(|(path, item)| item.as_object().unwrap().keys().map(move |it| (it, path)));
        methods.map(|(method, path)| (method.to_uppercase(), path.clone())).collect()
    }

    #[track_caller]
    pub fn call(&self, student: Uuid, method: &str, target: &str, body: Value) -> Reply {
        self.call_with(&self.site.token(student), method, target, body)
    }

    #[track_caller]
    pub fn call_with(&self, token: &str, method: &str, target: &str, body: Value) -> Reply {
        let text = if body.is_null() { String::new() } else { body.to_string() };
        let bearer = [("authorization", &*format!("Bearer {token}"))];
        let reply = send(method, &format!("{}{target}", self.base), &bearer, &text);
        let path = target.split('?').next().unwrap();
        let fits = |pattern: &String| match pattern.split_once('{') {
            Some((start, _)) => path.starts_with(start),
            None => pattern == path,
        };
        let pattern = self.operations().into_iter().map(|(_, path)| path).find(fits);
        let answer: Value = serde_json::from_str(&reply.body).or_fail();
        self.exchanges.borrow_mut().push(json!([method, pattern, reply.status, body, answer]));
        reply
    }

    #[track_caller]
    pub fn get(&self, student: Uuid, target: &str) -> Value {
        self.call(student, "GET", target, Value::Null).ok()
    }
}

impl Drop for App<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let whole = json!([self.document, *self.exchanges.borrow()]).to_string();
            let file = self.site.write_file("exchanges.json", &whole).or_fail();
            let script = workspace::root().join("tests/gateway/me/check_openapi.py");
            output(Command::new("python3").arg(script).arg(file)).or_fail();
        }
    }
}

/// Two students with something of every kind. All of Ravi's own bears his name or his course's.
pub struct Campus {
    pub site: Site,
    pub algebra: Course,
    pub asha: Uuid,
    pub ravi: Uuid,
    /// All that would open something of theirs.
    pub secrets: Vec<String>,
}

impl Campus {
    pub fn new() -> Self {
        let world = World::builder().set("attendrix.channels", "email, webpush, fcm").start();
        let site = Site::around(world, &["--me-rate", "10000"]);
        site.deliver_reports(&site.gateway).or_fail();
        let (algebra, botany) = (site.add_course("Algebra"), site.add_course("Botany"));
        let (asha, ravi) = (
            site.add_student("Asha Nair", &[&algebra]),
            site.add_student("Ravi Menon", &[&botany]),
        );
        let mut secrets = Vec::new();
        for (student, course) in [(asha, &algebra), (ravi, &botany)] {
            site.backdate(student);
            let absence = format!(
                "WITH past AS (
                     INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
                     VALUES ('{BATCH}', '{SEMESTER}', $2, '2025-05-10 09:00Z', '2025-05-10 10:00Z') RETURNING class_id)
                 INSERT INTO absences (user_id, class_id) SELECT $1, class_id FROM past"
            );
            site.rows(&absence, &[&student, &course.id]);
            site.add_class(course, 1200);
            site.cancel_class(site.add_class(course, 10));
            site.connect_google(student);
            let (browser, phone) = (
                site.standins.push_service().subscribe(student),
                site.standins.fcm().register(student),
            );
            let add = "SELECT attendrix.add_device($1, 'webpush', $2), attendrix.add_device($1, 'fcm', $3)";
            site.rows(add, &[&student, &browser, &phone]);
            let addresses = [&browser["endpoint"], &browser["keys"]["auth"], &phone["token"]];
            secrets.extend(addresses.map(|secret| secret.as_str().unwrap().to_owned()));
            secrets.push(site.value_with("SELECT attendrix.create_calendar_feed($1)", &[&student]));
        }
        site.sql("SELECT attendrix.enable_summaries(); SELECT attendrix.execute_summary_job('quarterly', NULL, '2025-Q2')");
        site.wait_until_idle();
        secrets.extend(site.column::<String>(
            "SELECT secret FROM attendrix_impl.link_secret UNION ALL SELECT id FROM attendrix_impl.link_secret
             UNION ALL SELECT refresh_token FROM attendrix_impl.connection
             UNION ALL SELECT encode(secret_hash, 'hex') FROM attendrix_impl.feed",
        ));
        Self { site, algebra, asha, ravi, secrets }
    }
}
