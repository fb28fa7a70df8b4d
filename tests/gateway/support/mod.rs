//! A world with a gateway in front of it, and what a phone and a browser do there.

mod http;
pub mod jwt;
mod server;

use std::ops::Deref;
use std::process::Command;

use attendrix_sandbox::command::output;
use attendrix_sandbox::{Gateway, example, workspace};
use attendrix_standins::Consent;
use attendrix_tests::{Course, OrFail, World};
pub use http::{Reply, get, send};
use serde_json::{Value, json};
pub use server::Canned;
use url::Url;
use uuid::Uuid;

pub const AUTH: &str = "google-calendar-auth";
pub const SYNC: &str = "google-calendar-sync-worker";
pub const DISCONNECT: &str = "google-calendar-disconnect";
pub const FEED: &str = "calendar-feed";

pub const APP: &str = "attendrix://attendrix.app/google-calendar";
pub const CONNECTED: &str = "attendrix://attendrix.app/google-calendar?success=true";
/// Only ever compared; nothing is sent there.
pub const WEB: &str = "https://app.example.edu";

/// Where the app lands after a failure.
pub fn failed(error: &str) -> String {
    format!("{APP}?success=false&error={error}")
}

/// The student approves everything, with the account that `World::events` looks at.
pub fn consent(student: Uuid) -> Consent {
    Consent::by(example::refresh_token(student))
}

pub fn parameter(address: &str, name: &str) -> String {
    let url = Url::parse(address).or_fail();
    let found = url.query_pairs().find(|(key, _)| key == name);
    found.unwrap_or_else(|| panic!("{address} has no {name}")).1.into_owned()
}

/// Runs a script of `client/` and returns the JSON that it prints.
#[track_caller]
pub fn node(script: &str, arguments: &[&str]) -> Value {
    let folder = "tests/gateway/client";
    let packages = workspace::target_dir().join("node").join(folder).join("node_modules");
    let mut node = Command::new("node");
    node.env("NODE_PATH", packages).arg(workspace::root().join(folder).join(script));
    serde_json::from_str(&output(node.args(arguments)).or_fail()).or_fail()
}

/// Derefs to its [`World`]. A failed test prints the gateway's log.
pub struct Site {
    pub gateway: Gateway,
    world: World,
}

impl Site {
    #[track_caller]
    pub fn new() -> Self {
        Self::with(&[])
    }

    #[track_caller]
    pub fn with(arguments: &[&str]) -> Self {
        Self::around(World::new(), arguments)
    }

    #[track_caller]
    pub fn around(world: World, arguments: &[&str]) -> Self {
        Self { gateway: Gateway::start(&world.server, arguments).or_fail(), world }
    }

    /// Asha, who takes Algebra and has this many classes of it to come.
    pub fn asha(&self, classes: i32) -> (Uuid, Course) {
        let algebra = self.add_course("Algebra");
        let asha = self.add_student("Asha Nair", &[&algebra]);
        for day in 1..=classes {
            self.add_class(&algebra, day * 600);
        }
        (asha, algebra)
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.gateway.url())
    }

    pub fn token(&self, student: Uuid) -> String {
        jwt::sign(&jwt::claims(student), self.gateway.jwt_secret())
    }

    /// Calls a function as this student. A null `body` sends none.
    #[track_caller]
    pub fn invoke(&self, student: Uuid, name: &str, body: Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.invoke_with(&self.token(student), name, &body)
    }

    #[track_caller]
    pub fn invoke_with(&self, token: &str, name: &str, body: &str) -> Reply {
        let url = self.url(&format!("/functions/v1/{name}"));
        send("POST", &url, &[("authorization", &format!("Bearer {token}"))], body)
    }

    /// Taps "connect", and returns the address of Google's consent page.
    #[track_caller]
    pub fn begin(&self, student: Uuid) -> String {
        self.invoke(student, AUTH, Value::Null).text_of("authorization_url")
    }

    /// Answers the consent page, and returns the callback that Google sends the browser to.
    #[track_caller]
    pub fn answer(&self, consent_page: &str, consent: Consent) -> String {
        self.standins.google().next_consent(consent);
        get(consent_page).location()
    }

    /// The whole flow. Returns where the student lands.
    #[track_caller]
    pub fn connect_as(&self, student: Uuid, consent: Consent) -> String {
        get(&self.answer(&self.begin(student), consent)).location()
    }

    #[track_caller]
    pub fn connect(&self, student: Uuid) {
        assert_eq!(self.connect_as(student, consent(student)), CONNECTED);
    }

    #[track_caller]
    pub fn disconnect(&self, student: Uuid, remove_calendar: bool) {
        self.invoke(student, DISCONNECT, json!({ "remove_calendar": remove_calendar })).ok();
    }

    /// The row that the landing page reads, or null.
    pub fn integration(&self, student: Uuid) -> Value {
        let row = "SELECT (SELECT to_jsonb(i) FROM user_google_integrations i WHERE user_id = $1)";
        self.value_with::<Option<Value>>(row, &[&student]).unwrap_or_default()
    }

    /// The landing page's own rule.
    pub fn shows_connected(&self, student: Uuid) -> bool {
        let row = self.integration(student);
        row["sync_status"] == "active" && row["is_sync_enabled"].is_boolean()
    }

    /// Waits for the workers, then compares the student's Google calendar with the timetable.
    #[track_caller]
    pub fn assert_in_step(&self, student: Uuid) {
        self.wait_until_idle();
        assert_eq!(self.calendar_differences(student), [""; 0]);
    }
}

impl Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- the gateway's log ----\n{}", self.gateway.log());
        }
    }
}
