//! The words that the stories about channels share.

use attendrix_standins::Mail;
use attendrix_tests::{Builder, OrFail, World, eventually};
use serde_json::{Value, json};
use uuid::Uuid;

pub const ALL: &str = "fcm, webpush, email, onesignal, webhook";

/// With these channels, mail to the stand-ins, and the types `news` (bulk) and `alarm` (urgent),
/// whose body is the variable `text`.
pub fn world(channels: &str) -> World {
    world_of(World::builder(), channels)
}

pub fn world_of(builder: Builder, channels: &str) -> World {
    let world = builder.set("attendrix.channels", channels).without_setup().start();
    world.deliver_mail("https://gateway.example.edu").or_fail();
    world.setup();
    world.sql(
        "INSERT INTO attendrix.notification_types (notification_type, urgent) VALUES ('news', false), ('alarm', true);
         INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
         VALUES ('news', 'direct', 'News', '{{ text }}'), ('alarm', 'direct', 'Alarm', '{{ text }}')",
    );
    world
}

pub trait Reaching {
    fn add_device(&self, student: Uuid, channel: &str, address: &Value) -> i64;
    /// These two give the device's address.
    fn add_phone(&self, student: Uuid) -> Value;
    fn add_browser(&self, student: Uuid) -> Value;
    fn notify(&self, students: &[Uuid], kind: &str, vars: Value, key: &str);
    /// Sends `text` as `news`, with the text as its dedup key.
    fn tell(&self, students: &[Uuid], text: &str);
    /// `channel: body` of all that reached a student by any channel, sorted.
    fn heard(&self, student: Uuid) -> Vec<String>;
    fn mails_to(&self, student: Uuid) -> Vec<Mail>;
    /// The log's `outcome by channel: reason`.
    fn fate(&self, student: Uuid, key: &str) -> String;
    #[track_caller]
    fn wait_for_fate(&self, student: Uuid, key: &str, words: &str);
    /// The bodies of the first page, newest first.
    fn inbox(&self, student: Uuid) -> Vec<String>;
    /// `status: detail` of the row of `doctor()` with this name, if it has one.
    fn finding(&self, name: &str) -> String;
}

impl Reaching for World {
    fn add_device(&self, student: Uuid, channel: &str, address: &Value) -> i64 {
        self.value_with("SELECT attendrix.add_device($1, $2, $3)", &[&student, &channel, address])
    }

    fn add_phone(&self, student: Uuid) -> Value {
        let address = self.standins.fcm().register(student);
        self.add_device(student, "fcm", &address);
        address
    }

    fn add_browser(&self, student: Uuid) -> Value {
        let address = self.standins.push_service().subscribe(student);
        self.add_device(student, "webpush", &address);
        address
    }

    fn notify(&self, students: &[Uuid], kind: &str, vars: Value, key: &str) {
        self.rows("SELECT FROM attendrix.notify($1, $2, $3, $4)", &[&students, &kind, &vars, &key]);
    }

    fn tell(&self, students: &[Uuid], text: &str) {
        self.notify(students, "news", json!({"text": text}), text);
    }

    fn heard(&self, student: Uuid) -> Vec<String> {
        let pushes =
            self.pushes(student).into_iter().map(|push| format!("onesignal: {}", push.body));
        let others = self.standins.received(student).into_iter();
        let mails = self.mails_to(student).into_iter();
        let mut all: Vec<_> = pushes
            .chain(others.map(|one| format!("{}: {}", one.channel, one.body)))
            .chain(mails.map(|mail| format!("email: {}", mail.text.lines().next().unwrap())))
            .collect();
        all.sort();
        all
    }

    fn mails_to(&self, student: Uuid) -> Vec<Mail> {
        let address = format!("{student}@example.edu");
        self.standins.mails().into_iter().filter(|mail| mail.to == address).collect()
    }

    fn fate(&self, student: Uuid, key: &str) -> String {
        let fate = "SELECT concat(max(concat(outcome, ' by ' || channel, ': ', reason)))
                    FROM attendrix.notification_log WHERE user_id = $1 AND dedup_key = $2";
        self.value_with(fate, &[&student, &key])
    }

    fn wait_for_fate(&self, student: Uuid, key: &str, words: &str) {
        eventually(&format!("{key} is {words:?}"), || self.fate(student, key).contains(words));
    }

    fn inbox(&self, student: Uuid) -> Vec<String> {
        self.column(&format!("SELECT body FROM attendrix.inbox('{student}')"))
    }

    fn finding(&self, name: &str) -> String {
        let row =
            "SELECT concat(max(status || ': ' || detail)) FROM attendrix.doctor() WHERE name = $1";
        self.value_with(row, &[&name])
    }
}
