//! A college with its pages.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

pub use attendrix_sandbox::example::OFFICE;
use attendrix_sandbox::{Gateway, Page, Visitor, command, example, workspace};
use attendrix_tests::{Builder, OrFail, World, eventually};
use chrono::{Days, NaiveDate, Utc, Weekday};
use tempfile::TempDir;
use uuid::Uuid;

/// Of group 1A, like Aditi. Akhil and Anjali are of 1B.
pub const AARAV: &str = "aarav@example.edu";
pub const AKHIL: &str = "akhil@example.edu";
pub const TEACHER: &str = "teacher@example.edu";

pub struct Site {
    pub gateway: Gateway,
    world: World,
    sheets: TempDir,
    /// The term's first day, at least a week away.
    pub monday: NaiveDate,
}

impl Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let log = self.gateway.log();
        let faults: Vec<_> =
            log.lines().filter(|line| line.contains(" ERROR ") || line.contains(" 500 ")).collect();
        if std::thread::panicking() {
            log.lines()
                .filter(|line| !line.contains(" INFO "))
                .for_each(|line| eprintln!("WARNING:  {line}"));
        } else {
            assert_eq!(faults, [""; 0]);
        }
    }
}

impl Site {
    /// The example's sheets are imported, and news goes by Web Push or by mail. Nobody has quiet hours.
    pub fn college() -> Self {
        Self::college_on(World::builder().set("attendrix.bulk_delay", "0"), &[])
    }

    pub fn college_on(builder: Builder, arguments: &[&str]) -> Self {
        let world = builder.set("attendrix.channels", "webpush, email").empty_database().start();
        let site = Self::around(world, arguments);
        example::import_college(&site.server, site.sheets.path(), site.monday).or_fail();
        site.sql(World::STOP_CRON);
        site.sql(
            "INSERT INTO attendrix_timetable.preferences
             SELECT id, true, 'direct', '24h', NULL, NULL, '07:00', 10, '{}' FROM attendrix_timetable.people",
        );
        site.wait_until_idle();
        site
    }

    pub fn around(world: World, arguments: &[&str]) -> Self {
        let gateway =
            Gateway::start(&world.server, &[&["--pages", "--me-rate=10000"], arguments].concat())
                .or_fail();
        world.deliver_reports(&gateway).or_fail();
        let sheets = tempfile::tempdir().or_fail();
        command::copy_tree(&workspace::root().join("example/college"), sheets.path()).or_fail();
        let monday = Utc::now().date_naive().week(Weekday::Mon).first_day() + Days::new(14);
        Self { gateway, world, sheets, monday }
    }

    pub fn stranger(&self) -> Visitor {
        Visitor::new(self.gateway.url())
    }

    #[track_caller]
    pub fn visitor(&self, address: &str) -> Visitor {
        self.stranger().sign_in(&self.standins, address).or_fail()
    }

    /// So many days into the term, as a form takes it.
    pub fn day(&self, days: u64) -> String {
        (self.monday + Days::new(days)).to_string()
    }

    /// The same as a page or a message writes it.
    pub fn date(&self, days: u64) -> String {
        (self.monday + Days::new(days)).format("%a %-d %b").to_string()
    }

    pub fn person(&self, address: &str) -> Uuid {
        self.value_with(
            "SELECT user_id FROM attendrix_app.email_addresses WHERE address = $1",
            &[&address],
        )
    }

    /// The page of the first class of that day of the term.
    pub fn class_page(&self, days: u64) -> String {
        let first = "SELECT class_id FROM attendrix_app.classes WHERE starts_at::date = $1::text::date ORDER BY starts_at LIMIT 1";
        format!("/office/class?id={}", self.value_with::<Uuid>(first, &[&self.day(days)]))
    }

    /// The text of each mail of news to someone, once no more will come.
    pub fn mailed(&self, address: &str) -> Vec<String> {
        self.wait_until_idle();
        let own = self.standins.mails().into_iter().filter(|mail| mail.to == address);
        own.filter(|mail| mail.list_unsubscribe.is_some()).map(|mail| mail.text).collect()
    }

    /// They have had this many mails of news, and the last says each of these.
    #[track_caller]
    pub fn assert_mailed(&self, address: &str, count: usize, words: &[&str]) {
        eventually(&format!("{address} has mail"), || self.mailed(address).len() >= count);
        let mails = self.mailed(address);
        assert_eq!(mails.len(), count, "{mails:#?}");
        words.iter().for_each(|words| assert_says(&mails[count - 1], words));
    }

    /// A copy of one of the example's sheets, with some text replaced.
    #[track_caller]
    pub fn sheet(&self, name: &str, edits: &[(&str, &str)]) -> PathBuf {
        let mut text = fs::read_to_string(self.sheets.path().join(name)).or_fail();
        for (was, now) in edits {
            assert!(text.contains(was), "{name} has no {was}");
            text = text.replace(was, now);
        }
        let path = self.sheets.path().join(format!("new-{name}"));
        fs::write(&path, text).or_fail();
        path
    }

    /// The address of its page.
    #[track_caller]
    pub fn upload(&self, clerk: &Visitor, kind: &str, edits: &[(&str, &str)]) -> String {
        let name = format!("{kind}.csv");
        let bytes = fs::read(self.sheet(&name, edits)).or_fail();
        sent_on(&clerk.upload(&token(clerk), &[(kind, &name, &bytes)]).or_fail())
    }

    /// Changes with any edit that the pages can make for the office.
    pub fn office_state(&self) -> String {
        self.value(
            "SELECT concat((SELECT md5(string_agg(class::text, '' ORDER BY class_id)) FROM attendrix_app.classes AS class), ' ',
                 (SELECT count(*) FROM attendrix_impl.office_action), ' ', (SELECT count(*) FROM attendrix_impl.announcement), ' ',
                 (SELECT count(*) FROM attendrix_impl.office_upload), ' ', (SELECT held_at FROM attendrix_impl.publishing))",
        )
    }
}

#[track_caller]
pub fn token(clerk: &Visitor) -> String {
    clerk.get("/office/sheets").or_fail().field("token").unwrap()
}

/// Where a form that was carried out sends the browser.
#[track_caller]
pub fn sent_on(page: &Page) -> String {
    assert_eq!(page.status, 303, "{}", page.body);
    page.header("location").to_owned()
}

/// Sends a form, and confirms it if asked to. Returns the action's page.
#[track_caller]
pub fn act(clerk: &Visitor, page: &str, typed: &[(&str, &str)]) -> String {
    let answer = clerk.submit(page, typed).or_fail();
    if answer.status == 303 {
        return sent_on(&answer);
    }
    sent_on(&clerk.post(page, &Visitor::form(&answer, typed)).or_fail())
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no \"{words}\" in:\n{text}");
}

#[track_caller]
pub fn assert_page(page: &Page, status: u16, words: &str) {
    assert_says(&page.body, words);
    assert_eq!(page.status, status, "{}", page.body);
}
