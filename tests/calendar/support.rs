//! Words that the calendar's stories share.

use attendrix_sandbox::wait::PATIENCE;
use attendrix_standins::{Consent, FaultId, GoogleCounts, RecordedRequest, Route};
use attendrix_tests::{Course, OrFail, World, eventually, oracle};
use serde_json::Value;
use uuid::Uuid;

/// In minutes.
pub const DAY: i32 = 24 * 60;

/// A student of Algebra, with a class on each of the coming days. Requests are recorded.
pub struct Story {
    pub world: World,
    pub algebra: Course,
    pub asha: Uuid,
    pub classes: Vec<Uuid>,
}

impl Story {
    pub fn unconnected(days: i32) -> Self {
        let world = World::new();
        world.standins.record_requests(true);
        let algebra = world.add_course("Algebra");
        let asha = world.add_student("Asha Nair", &[&algebra]);
        let classes = (1..=days).map(|day| world.add_class(&algebra, day * DAY)).collect();
        world.wait_until_idle();
        Self { world, algebra, asha, classes }
    }

    #[track_caller]
    pub fn synced(days: i32) -> Self {
        let story = Self::unconnected(days);
        story.world.connect_google(story.asha);
        story.world.assert_in_step();
        story
    }
}

pub fn event_id(student: Uuid, item: Uuid) -> String {
    oracle::event_id(student, item)
}

pub trait Calendars {
    /// Waits for the workers, then compares every connected calendar with the timetable.
    fn assert_in_step(&self);
    fn google(&self) -> GoogleCounts;
    /// The recorded calls of one kind.
    fn calls(&self, route: Route) -> Vec<RecordedRequest>;
    fn wait_for_fault(&self, fault: FaultId, times: u64);
    /// The row that the phone reads.
    fn integration(&self, student: Uuid) -> Value;
    /// What the gateway's "sync now" route does. It waits for the workers.
    fn sync_now(&self, student: Uuid);
    /// The details of what `attendrix.problems` says about a student or a class.
    fn problems(&self, subject: Uuid) -> Vec<String>;
    /// Goes through Google's consent page with the student's usual account.
    fn consent(&self, student: Uuid);
    /// The same for this account, without waiting for the worker. Gives the attempt's state.
    fn consent_as(&self, student: Uuid, account: &str) -> String;
}

impl Calendars for World {
    #[track_caller]
    fn assert_in_step(&self) {
        self.wait_until_idle();
        self.assert_calendars_match_timetable();
    }

    fn google(&self) -> GoogleCounts {
        self.standins.counts().google
    }

    fn calls(&self, route: Route) -> Vec<RecordedRequest> {
        self.standins.requests().into_iter().filter(|call| call.route == route).collect()
    }

    #[track_caller]
    fn wait_for_fault(&self, fault: FaultId, times: u64) {
        eventually(&format!("the fault has struck {times} times"), || {
            self.standins.fired(fault) >= times
        });
    }

    #[track_caller]
    fn integration(&self, student: Uuid) -> Value {
        let row = "SELECT to_jsonb(g) FROM user_google_integrations g WHERE user_id = $1";
        self.value_with(row, &[&student])
    }

    #[track_caller]
    fn sync_now(&self, student: Uuid) {
        let request = "SELECT attendrix.request_calendar_sync($1, repair => true)";
        assert!(self.value_with::<bool>(request, &[&student]), "the student is not connected");
        self.wait_until_idle();
    }

    #[track_caller]
    fn problems(&self, subject: Uuid) -> Vec<String> {
        self.column(&format!(
            "SELECT detail FROM attendrix.problems WHERE strpos(subject::text, '{subject}') > 0"
        ))
    }

    #[track_caller]
    fn consent(&self, student: Uuid) {
        let state = self.consent_as(student, &format!("ok-{student}"));
        eventually("the student is connected", || {
            let status = "SELECT status = 'connected' FROM attendrix.google_connect_status($1)";
            self.value_with(status, &[&state])
        });
    }

    fn consent_as(&self, student: Uuid, account: &str) -> String {
        let begin = "SELECT attendrix.begin_google_connect($1, 'attendrix://attendrix.app/')";
        let page: String = self.value_with(begin, &[&student]);
        assert!(page.starts_with(self.standins.url()), "{page} is not this test's stand-in");
        self.standins.google().next_consent(Consent::by(account));
        let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE));
        let reply = config.max_redirects(0).build().new_agent().get(&page).call().or_fail();
        let callback = url::Url::parse(reply.headers()["location"].to_str().or_fail()).or_fail();
        let [state, code] = ["state", "code"]
            .map(|name| callback.query_pairs().find(|(key, _)| key == name).unwrap().1.to_string());
        self.rows("SELECT attendrix.complete_google_connect($1, $2)", &[&state, &code]);
        state
    }
}
