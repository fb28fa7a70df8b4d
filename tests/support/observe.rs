//! What students see, and waiting until there is no more to come.

use std::sync::Arc;
use std::time::Duration;

use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{example, oracle, queues};
use attendrix_standins::{Account, Event, Push};
use uuid::Uuid;

use crate::{OrFail, World};

impl World {
    /// Waits until no message is due, claimed or awaiting a retry, and no push is due or on its way.
    #[track_caller]
    pub fn wait_until_idle(&self) {
        self.wait_until_idle_within(PATIENCE);
    }

    /// For a whole semester's work.
    #[track_caller]
    pub fn wait_until_idle_within(&self, limit: Duration) {
        queues::wait_until_idle(&mut self.db(), limit).or_fail();
    }

    /// Waits until students could know of the last edit, so that the next is a change of its own.
    /// In an open transaction, or with pushes paused or not set up, it does not wait.
    #[track_caller]
    pub fn let_it_be_published(&self) {
        let is_followed =
            self.value::<bool>(
                "SELECT to_regclass('attendrix_app.students') IS NOT NULL
                AND to_regclass('attendrix_impl.touch') IS NOT NULL
                AND pg_current_xact_id_if_assigned() IS NULL
                AND current_setting('shared_preload_libraries') ~ 'attendrix'",
            ) && self.count("attendrix.queues WHERE worker = 'notify' AND state = 'active'") == 1;
        if is_followed {
            queues::wait_until_published(&mut self.db(), PATIENCE).or_fail();
        }
    }

    /// Once the workers have seen the app's writes, makes it so that this long has passed at the door.
    #[track_caller]
    pub fn let_pass(&self, seconds: u32) {
        self.wait_until_idle();
        let earlier = |columns: &[&str]| {
            let moves = columns.iter().map(|at| format!("{at} = {at} - '{seconds} s'::interval"));
            moves.collect::<Vec<_>>().join(", ")
        };
        let door = earlier(&[
            "changed_at",
            "edited_at",
            "seats_changed_at",
            "seats_returned_at",
            "accident_at",
            "stands_since",
            "due_at",
        ]);
        let rows = earlier(&["since", "changed_at"]);
        self.sql(&format!(
            "UPDATE attendrix_impl.publishing SET {door};
             UPDATE attendrix_impl.waiting SET {rows};
             UPDATE attendrix_impl.waiting_seat SET {rows};
             SELECT attendrix_impl.wake('notification_queue')"
        ));
        self.wait_until_idle();
    }

    /// The account at the Google stand-in that [`connect_google`](Self::connect_google) uses.
    pub fn google_account(&self, student: Uuid) -> Account<'_> {
        self.standins.google().account(example::refresh_token(student))
    }

    /// The live events in a student's calendar, soonest first.
    pub fn events(&self, student: Uuid) -> Vec<Event> {
        self.google_account(student).events()
    }

    /// The live event of a class in a student's calendar.
    pub fn event(&self, student: Uuid, class: Uuid) -> Option<Event> {
        self.google_account(student).event(&oracle::event_id(student, class))
    }

    /// What reached a student's phone, oldest first.
    pub fn pushes(&self, student: Uuid) -> Vec<Arc<Push>> {
        self.standins.onesignal().deliveries(student)
    }

    /// Compares the calendar of everyone whom this world connected with the app's tables, as they
    /// are now. It does not wait.
    #[track_caller]
    pub fn assert_calendars_match_timetable(&self) {
        self.assert_calendars_match_timetable_except(&[]);
    }

    #[track_caller]
    pub fn assert_calendars_match_timetable_except(&self, left_out: &[Uuid]) {
        let mut students: Vec<Uuid> = self.connected.lock().unwrap().iter().copied().collect();
        students.retain(|student| !left_out.contains(student));
        oracle::check_calendars(&mut self.db(), &self.standins, &students).or_fail();
    }

    /// How one student's calendar differs from the timetable; empty if it does not.
    #[track_caller]
    pub fn calendar_differences(&self, student: Uuid) -> Vec<String> {
        oracle::differences(&mut self.db(), &self.standins, &[student]).or_fail()
    }
}
