//! A timetable office, its sheet, and what its students see.

use std::cell::Cell;
use std::ops::Deref;

use attendrix_tests::{BATCH, Builder, Course, SEMESTER, World};
use uuid::Uuid;

pub const DAY: i32 = 24 * 60;
/// Copies the classes to the table `sheet`, to be edited and loaded again.
pub const EXPORT: &str = "DROP TABLE IF EXISTS sheet; CREATE TABLE sheet AS TABLE classes";
pub const NEW_IDS: &str = "UPDATE sheet SET class_id = gen_random_uuid()";
pub const LOAD: &str = "INSERT INTO classes TABLE sheet";
pub const TRUNCATE: &str = "TRUNCATE classes CASCADE";

/// Asha and Ravi take Algebra, in groups L1 and L2, and are connected to Google. It has a class at
/// 10:00 on each of 37 days.
pub struct Office {
    world: World,
    pub algebra: Course,
    pub asha: Uuid,
    pub ravi: Uuid,
    pub classes: Vec<Uuid>,
    writes: Cell<u64>,
    heard: [Cell<usize>; 2],
}

/// A push's type and body.
pub type Heard = (String, String);

impl Office {
    pub fn new() -> Self {
        Self::of(World::builder())
    }

    pub fn of(builder: Builder) -> Self {
        let world = builder.start();
        let algebra = world.add_course("Algebra");
        let [asha, ravi] =
            ["Asha Nair", "Ravi Menon"].map(|name| world.add_student(name, &[&algebra]));
        world.sql(&format!(
            "UPDATE users SET lab_group = CASE id WHEN '{asha}' THEN 'L1' ELSE 'L2' END;
             UPDATE user_preferences SET time_format = '24h', timezone = 'UTC', action_tone = 'direct';
             INSERT INTO classes (batch_id, semester_id, course_id, venue, scheduled_start, scheduled_end)
             SELECT '{BATCH}', '{SEMESTER}', '{}', 'Room 1', starts, starts + interval '1 hour'
             FROM generate_series(2, 38) day, LATERAL (SELECT current_date + day + time '10:00') at (starts)",
            algebra.id
        ));
        let classes = world.column("SELECT class_id FROM classes ORDER BY scheduled_start");
        world.connect_everyone();
        let (writes, heard) = Default::default();
        let office = Self { world, algebra, asha, ravi, classes, writes, heard };
        assert_eq!(office.new_writes(), 74);
        office
    }

    /// Waits for the workers, and counts the calendar writes since the last call.
    #[track_caller]
    pub fn new_writes(&self) -> u64 {
        self.wait_until_idle();
        let writes = self.standins.counts().google.writes;
        writes - self.writes.replace(writes)
    }

    /// Waits for the workers, and returns the student's pushes since the last call.
    #[track_caller]
    pub fn news(&self, student: Uuid) -> Vec<Heard> {
        self.wait_until_idle();
        let pushes = self.pushes(student);
        let earlier = self.heard[usize::from(student == self.ravi)].replace(pushes.len());
        let heard = |push: &attendrix_standins::Push| {
            (push.data["type"].as_str().unwrap().to_owned(), push.body.clone())
        };
        pushes[earlier..].iter().map(|push| heard(push)).collect()
    }

    /// Exactly one push has come since the last look, and it has these words.
    #[track_caller]
    pub fn hears(&self, student: Uuid, kind: &str, phrases: &[&str]) -> String {
        let news = self.news(student);
        let [(heard_kind, body)] = &news[..] else { panic!("expected one {kind}, got {news:#?}") };
        assert_eq!(heard_kind, kind, "{body}");
        for phrase in phrases {
            assert!(body.contains(phrase), "{phrase:?} is not in {body:?}");
        }
        body.clone()
    }

    #[track_caller]
    pub fn all_hear(&self, kind: &str, phrases: &[&str]) {
        self.hears(self.asha, kind, phrases);
        self.hears(self.ravi, kind, phrases);
    }

    #[track_caller]
    pub fn assert_silence(&self) {
        assert_eq!([self.news(self.asha), self.news(self.ravi)], [[], []]);
    }

    /// Waits until a bulk change has been seen, and lets its delay pass.
    #[track_caller]
    pub fn let_the_delay_pass(&self) {
        self.let_pass(120);
    }

    /// As a push shows the day of the class with this number.
    pub fn day(&self, class: usize) -> String {
        self.value(&format!("SELECT to_char(current_date + {class} + 2, 'Dy FMDD Mon')"))
    }

    /// On the sheet, moves class 3 by two hours and drops class 20.
    pub fn edit_sheet(&self) {
        self.sql(&format!(
            "{EXPORT};
             UPDATE sheet SET scheduled_start = scheduled_start + '2h', scheduled_end = scheduled_end + '2h'
             WHERE class_id = '{}';
             DELETE FROM sheet WHERE class_id = '{}'",
            self.classes[3], self.classes[20]
        ));
    }

    #[track_caller]
    pub fn assert_the_sheets_edits_arrived(&self) {
        let moved = format!("Algebra on {0} at 10:00 is now on {0} at 12:00", self.day(3));
        let dropped = format!("Algebra on {} at 10:00 is cancelled", self.day(20));
        self.all_hear("timetable_changed", &["2 of your classes", &moved, &dropped]);
        assert_eq!(self.new_writes(), 4);
        self.assert_calendars_match_timetable();
    }
}

impl Deref for Office {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}
