//! A database with a past, for a restore to keep.

use attendrix_sandbox::queues;
use attendrix_sandbox::wait::PATIENCE;
use attendrix_standins::{Effect, Fault, Reply};
use attendrix_tests::{BATCH, OrFail, World, eventually, oracle};
use postgres::Client;
use uuid::Uuid;

use crate::support::notify;

pub struct History {
    pub asha: Uuid,
    pub ravi: Uuid,
    /// The secret in the address of Asha's calendar feed.
    pub feed: String,
}

impl History {
    /// Ends with every queue paused and work waiting. There are also synced calendars, a
    /// finished summary, a dead letter, and a push whose acceptance was never heard.
    pub fn make(world: &World) -> Self {
        let algebra = world.add_course("Algebra");
        let asha = world.add_student("Asha Nair", &[&algebra]);
        let ravi = world.add_student("Ravi Menon", &[&algebra]);
        let class = world.add_class(&algebra, 3000);
        world.add_class(&algebra, 4000);
        world.connect_everyone();
        let feed = world.value(&format!("SELECT attendrix.create_calendar_feed('{asha}')"));
        world.sql(&format!(
            "INSERT INTO attendrix.notification_types (notification_type, quiet_hours, lifetime)
             VALUES ('library_fine', 'bypass', '3 days'), ('class_cancelled', NULL, '6 days');
             INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
             VALUES ('library_fine', 'playful', 'A fine', 'You owe {{{{ rupees }}}} rupees'),
                    ('class_cancelled', 'playful', 'Off', '{{{{ course_name }}}} is off');
             SELECT attendrix.enable_summaries();
             SELECT attendrix.execute_summary_job('quarterly', ARRAY['{BATCH}'], '2025-Q2');
             SELECT pgmq.send('gcal_sync_queue', '\"rubbish\"')"
        ));
        notify(world, asha, "Chess");
        world.wait_until_idle();
        world.standins.inject(Fault::onesignal(Effect::DropAfter).times(1));
        world.standins.inject(Fault::onesignal(Reply::new(503, "away")));
        notify(world, ravi, "Choir");
        eventually("OneSignal has taken the push", || world.pushes(ravi).len() == 1);

        world.sql("SELECT attendrix.pause()");
        eventually("the workers have paused", || {
            world.count("attendrix.workers w WHERE w::text ~ 'paused' AND in_flight = 0") == 3
        });
        world.standins.clear_faults();
        world.cancel_class(class);
        world.sql(&format!(
            "SELECT attendrix.notify('{{{asha}}}', 'library_fine', '{{\"rupees\": 20}}', 'fine')"
        ));
        Self { asha, ravi, feed }
    }

    /// Resumes the queues of `db`, and checks that students get what they are owed, once.
    #[track_caller]
    pub fn assert_goes_on(&self, world: &World, db: &mut Client) {
        db.batch_execute("SELECT attendrix.resume()").or_fail();
        queues::wait_until_idle(db, PATIENCE).or_fail();

        let bodies = |student| {
            let mut bodies: Vec<_> = world.pushes(student).iter().map(|p| p.body.clone()).collect();
            bodies.sort();
            bodies
        };
        assert_eq!(bodies(self.asha), ["Algebra is off", "Chess is off", "You owe 20 rupees"]);
        assert_eq!(bodies(self.ravi), ["Algebra is off", "Choir is off"]);
        oracle::check_calendars(db, &world.standins, &[self.asha, self.ravi]).or_fail();
        assert_eq!(world.standins.counts().google.calendars, 2);

        let feed = "SELECT attendrix.calendar_feed($1)::text ~ 'Algebra'";
        assert!(db.query_one(feed, &[&self.feed]).or_fail().get::<_, bool>(0));
        let again =
            "SELECT outcome FROM attendrix.execute_summary_job('quarterly', NULL, '2025-Q2')";
        assert_eq!(db.query_one(again, &[]).or_fail().get::<_, &str>(0), "already_done");
    }
}
