//! Two servers: the app's tables at the source, and attendrix on the companion.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::time::Duration;

use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{Cable, Source, example, oracle, source};
use attendrix_tests::{Builder, OrFail, World, eventually};
use postgres::Client;
use postgres::types::FromSqlOwned;
use uuid::Uuid;

/// Derefs to the companion's [`World`].
pub struct Hosted {
    world: World,
    pub cable: Cable,
    pub source: Source,
}

pub fn companion() -> Builder {
    World::builder().empty_database()
}

impl Hosted {
    /// An empty source, and a companion with the extension.
    pub fn empty(companion: Builder) -> Self {
        let world = companion.start();
        world.sql("CREATE EXTENSION attendrix");
        let source = Source::start(world.server.prefix(), false).or_fail();
        Self { world, cable: Cable::to(source.server.port()).or_fail(), source }
    }

    /// With the example at the source, where nobody has quiet hours. Not followed yet.
    pub fn with_example(companion: Builder) -> Self {
        let hosted = Self::empty(companion);
        example::create_tables(&mut hosted.app()).or_fail();
        example::load_timetable(&mut hosted.app()).or_fail();
        hosted.at_source("UPDATE user_preferences SET quiet_hours_enabled = false");
        hosted
    }

    pub fn following() -> Self {
        let hosted = Self::with_example(companion());
        hosted.follow();
        hosted
    }

    /// Through the cable.
    pub fn url(&self) -> String {
        self.source.url_at(self.cable.port())
    }

    pub fn follow_statement(&self, more_arguments: &str) -> String {
        format!("SELECT attendrix.follow('{}' {more_arguments})", self.url())
    }

    /// Follows with the ticks off, and waits for the copy.
    #[track_caller]
    pub fn follow(&self) {
        self.follow_at(&self.url());
    }

    #[track_caller]
    pub fn follow_at(&self, url: &str) {
        self.sql(&format!("SELECT attendrix.follow('{url}'); {}", World::STOP_CRON));
        self.settle();
    }

    #[track_caller]
    pub fn app(&self) -> Client {
        self.source.connect().or_fail()
    }

    #[track_caller]
    pub fn at_source(&self, statements: &str) {
        self.app().batch_execute(statements).or_fail();
    }

    #[track_caller]
    pub fn source_value<T: FromSqlOwned>(&self, query: &str) -> T {
        self.app().query_one(query, &[]).or_fail().get(0)
    }

    #[track_caller]
    pub fn source_count(&self, from: &str) -> i64 {
        self.source_value(&format!("SELECT count(*) FROM {from}"))
    }

    #[track_caller]
    pub fn settle(&self) {
        self.settle_within(PATIENCE);
    }

    #[track_caller]
    pub fn settle_within(&self, limit: Duration) {
        source::wait_until_idle(&mut self.new_session(), limit).or_fail();
    }

    /// Has all looks made whatever their pace, as a summary does.
    #[track_caller]
    pub fn hurry(&self) {
        let mut db = self.new_session();
        let now: String = db.query_one("SELECT now()::text", &[]).or_fail().get(0);
        let look = format!(
            "SELECT attendrix_impl.ask_for_look(with_slow => true) FROM attendrix.source
             WHERE (current_at > '{now}' AND state = 'streaming') IS NOT TRUE"
        );
        eventually("the mirrors are current", || {
            std::thread::sleep(Duration::from_millis(100));
            db.query(&look, &[]).or_fail().is_empty()
        });
    }

    #[track_caller]
    pub fn wait_for_state(&self, state: &str) {
        eventually(&format!("the source is {state}"), || {
            self.value::<String>("SELECT state FROM attendrix.source") == state
        });
    }

    #[track_caller]
    pub fn assert_mirrors(&self) {
        let differing = source::differing_mirrors(&mut self.app(), &mut self.new_session());
        assert_eq!(differing.or_fail(), [""; 0]);
    }

    pub fn students(&self) -> Vec<Uuid> {
        oracle::students(&mut self.app()).or_fail()
    }

    #[track_caller]
    pub fn connect(&self, students: &[Uuid]) {
        let mut db = self.new_session();
        students.iter().for_each(|&student| example::connect_student(&mut db, student).or_fail());
        self.settle();
    }

    /// Against the source's tables, not the mirrors.
    #[track_caller]
    pub fn assert_calendars(&self, students: &[Uuid]) {
        self.assert_calendars_on(&mut self.new_session(), students);
    }

    #[track_caller]
    pub fn assert_calendars_on(&self, companion: &mut Client, students: &[Uuid]) {
        let found =
            oracle::differences_from_source(&mut self.app(), companion, &self.standins, students);
        assert_eq!(found.or_fail().first(), None);
    }

    /// Cancels the first class that is a day away, and returns it and those who hear of that.
    pub fn cancel_a_class(&self) -> (Uuid, BTreeSet<Uuid>) {
        let class = self.source_value(
            "SELECT class_id FROM classes
             WHERE NOT is_cancelled AND scheduled_start > now() + interval '1 day'
             ORDER BY scheduled_start, class_id LIMIT 1",
        );
        let attendees = oracle::attendees(&mut self.app(), class).or_fail();
        assert!(!attendees.is_empty());
        self.at_source(&format!(
            "UPDATE classes SET is_cancelled = true WHERE class_id = '{class}'"
        ));
        (class, attendees)
    }

    /// For all who are on its course. Returns it once it is published.
    pub fn add_class_in_ten_minutes(&self) -> Uuid {
        let class = self.source_value(
            "INSERT INTO classes (course_id, batch_id, semester_id, scheduled_start, scheduled_end)
             SELECT course_id, batch_id, semester_id, now() + '10 minutes', now() + '11 minutes'
             FROM classes WHERE lab_group IS NULL ORDER BY class_id LIMIT 1
             RETURNING class_id",
        );
        self.settle();
        class
    }

    pub fn reminders(&self) -> usize {
        let calls = self.standins.onesignal().calls();
        calls.iter().filter(|call| call.data["type"] == "class_reminder").count()
    }

    /// What of ours at the source a role has any right on.
    pub fn rights_at_source(&self, role: &str) -> Vec<String> {
        self.source_value(&format!(
            "WITH ours AS (SELECT oid, nspname::text FROM pg_namespace WHERE nspname ~ '^attendrix')
             SELECT ARRAY(
                 SELECT nspname FROM ours WHERE has_schema_privilege('{role}', oid, 'USAGE, CREATE')
                 UNION SELECT nspname || '.' || proname FROM pg_proc JOIN ours ON ours.oid = pronamespace
                 WHERE has_function_privilege('{role}', pg_proc.oid, 'EXECUTE')
                 UNION SELECT nspname || '.' || relname FROM pg_class JOIN ours ON ours.oid = relnamespace
                 WHERE relkind <> 'i'
                   AND has_table_privilege('{role}', pg_class.oid, 'SELECT, INSERT, UPDATE, DELETE'))"
        ))
    }

    #[track_caller]
    pub fn wait_until_told(&self, students: &BTreeSet<Uuid>) {
        eventually("all have been told", || {
            students.iter().all(|student| !self.pushes(*student).is_empty())
        });
    }

    /// Since the stand-in last forgot, exactly these students got one push each, and it was this.
    #[track_caller]
    pub fn assert_told_once(&self, (class, attendees): &(Uuid, BTreeSet<Uuid>)) {
        for student in self.students() {
            let told: Vec<String> = (self.pushes(student).iter())
                .map(|push| format!("{} {}", push.data["type"], push.data["id"]))
                .collect();
            let due =
                attendees.contains(&student).then(|| format!("\"class_cancelled\" \"{class}\""));
            assert_eq!(told, Vec::from_iter(due), "{student}");
        }
        self.standins.onesignal().forget();
    }

    /// What `doctor()` says that is not ok, but for the ticks, which these tests switch off.
    pub fn complaints(&self) -> Vec<String> {
        self.column(
            "SELECT format('%s: %s', name, detail) FROM attendrix.doctor()
             WHERE status <> 'ok' AND name !~ 'tick|cron|attendrix_'",
        )
    }

    #[track_caller]
    pub fn wait_for_complaint(&self, words: &str) {
        eventually(&format!("doctor() says: {words}"), || {
            self.complaints().iter().any(|complaint| complaint.contains(words))
        });
    }
}

impl Deref for Hosted {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- end of the source's log ----\n{}", self.source.server.log_tail(15));
        }
    }
}
