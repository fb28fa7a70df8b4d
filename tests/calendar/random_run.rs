//! Seeded runs of everything at once. `ATTENDRIX_SEED` picks another run than the usual ones.

use attendrix_standins::{Effect, Fault, GoogleError, Provider, Route};
use attendrix_tests::{Course, OrFail, World, eventually, oracle};
use chrono::{TimeDelta, Utc};
use fastrand::Rng;
use uuid::Uuid;

use crate::support::{Calendars, DAY};

const STEPS: usize = 250;

#[test]
fn every_connected_calendar_ends_equal_to_the_timetable() {
    let chosen = std::env::var("ATTENDRIX_SEED").ok().map(|seed| vec![seed.parse().or_fail()]);
    for seed in chosen.unwrap_or(vec![1, 2, 3]) {
        println!("seed {seed}");
        let mut run = Run::start(seed);
        for _ in 0..STEPS {
            run.step();
        }
        run.finish();
    }
}

struct Student {
    id: Uuid,
    connected: bool,
    /// Only a repair can know of a hand edit. Everyone else must be right without one.
    meddled: bool,
}

struct Run {
    world: World,
    rng: Rng,
    courses: Vec<Course>,
    classes: Vec<Uuid>,
    students: Vec<Student>,
}

impl Run {
    fn start(seed: u64) -> Self {
        let world = World::builder()
            .set("attendrix.bulk_delay", "0")
            .set("attendrix.max_wait", "50ms")
            .set("attendrix.max_backoff", "50ms")
            .set("attendrix.max_attempts", "100")
            .start();
        let mut rng = Rng::with_seed(seed);
        world.standins.set_latency(Provider::Google, std::time::Duration::from_millis(10));
        world.standins.google().configure(|options| {
            (options.outer_401, options.deleted_calendar_403) = (rng.bool(), rng.bool());
            (options.empty_pages, options.page_size) = (rng.bool(), Some(rng.usize(20..100)));
        });
        let courses = ["Algebra", "Biology", "Civics"].map(|name| world.add_course(name));
        let students = world.add_students(8, &courses.each_ref());
        world.connect_everyone();
        let student = |id| Student { id, connected: true, meddled: false };
        let students = students.into_iter().map(student).collect();
        let mut run = Self { world, rng, courses: courses.into(), classes: Vec::new(), students };
        (0..70).for_each(|_| run.add_class());
        run
    }

    fn step(&mut self) {
        let student = self.rng.usize(..self.students.len());
        match self.rng.u8(..20) {
            0 => self.add_class(),
            1..=7 => self.edit_class(),
            8..=10 => self.change_enrolment(student),
            // Half of the students keep their hands off.
            11..=13 => self.meddle(student / 2),
            14 => self.switch_connection(student),
            15 => self.let_the_worker_catch_up(),
            _ => self.inject_fault(),
        }
    }

    fn add_class(&mut self) {
        let course = &self.courses[self.rng.usize(..self.courses.len())];
        let group = ["", "", "A", "B"][self.rng.usize(..4)];
        self.classes.push(self.world.add_lab(course, group, self.rng.i32(20 * DAY..60 * DAY)));
    }

    fn edit_class(&mut self) {
        let Self { world, rng, classes, .. } = self;
        let (index, n) = (rng.usize(..classes.len()), rng.u8(..));
        match rng.u8(..10) {
            0..=2 => world.change_class(classes[index], "is_cancelled = NOT is_cancelled"),
            3 | 4 => world.move_class(classes[index], rng.i32(-DAY..DAY)),
            5 => world.change_class(classes[index], &format!("venue = 'Room {n}'")),
            6 => world.change_class(classes[index], "lab_group = translate(lab_group, 'AB', 'BA')"),
            7 => world.sql(&format!("UPDATE classes SET venue = 'Hall {n}' WHERE lab_group = 'A'")),
            8 => world.sql(&format!("UPDATE courses SET course_name = course_code || ' {n}'")),
            _ => {
                let class = classes.swap_remove(index);
                world.sql(&format!("DELETE FROM classes WHERE class_id = '{class}'"));
            }
        }
    }

    fn change_enrolment(&mut self, student: usize) {
        let id = self.students[student].id;
        let courses: Vec<_> = self.courses.iter().filter(|_| self.rng.u8(..4) > 0).collect();
        self.world.enrol(id, &courses);
        let group = ["A", "B"][self.rng.usize(..2)];
        self.world.rows("UPDATE users SET lab_group = $2 WHERE id = $1", &[&id, &group]);
    }

    fn meddle(&mut self, student: usize) {
        let (what, which) = (self.rng.u8(..12), self.rng.usize(..));
        let student = &mut self.students[student];
        let account = self.world.google_account(student.id);
        let events = account.events();
        // A calendar that the worker is about to remove could vanish under the student's hand.
        let Some(event) = events.get(which % events.len().max(1)).filter(|_| student.connected)
        else {
            return;
        };
        student.meddled = true;
        match what {
            0..=2 => account.delete_event(&event.id),
            3 | 4 => account.edit_event(&event.id, |event| event.summary = "Nap".into()),
            5 | 6 => account.edit_event(&event.id, |event| event.end += TimeDelta::hours(1)),
            7 => account.make_stuck(&event.id),
            8 => account.delete_calendar(&account.calendars()[0].id),
            9 => account.expire_sync_tokens(),
            10 => account.expire_access_tokens(),
            _ => {
                let sync_now = "SELECT attendrix.request_calendar_sync($1, repair => true)";
                self.world.rows(sync_now, &[&student.id]);
            }
        }
    }

    fn switch_connection(&mut self, student: usize) {
        let (student, remove) = (&mut self.students[student], self.rng.bool());
        if student.connected {
            self.world.rows("SELECT attendrix.disconnect_google($1, $2)", &[&student.id, &remove]);
        } else {
            eventually("the old grant is revoked", || {
                self.world.count("attendrix.jobs WHERE kind = 'revoke_grant'") == 0
            });
            self.world.consent(student.id);
        }
        student.connected = !student.connected;
    }

    /// So that later steps meet calendars in every state, and not only a backlog.
    fn let_the_worker_catch_up(&self) {
        let calls = self.world.google().requests + 20;
        eventually("the worker has got on", || {
            self.world.google().requests >= calls
                || self.world.count("pgmq.q_gcal_sync_queue") + self.world.count("attendrix.jobs")
                    == 0
        });
    }

    fn inject_fault(&mut self) {
        let rng = &mut self.rng;
        let effects: [Effect; 10] = [
            GoogleError::rate_limit_exceeded().into(),
            GoogleError::too_many_requests().into(),
            GoogleError::project_quota_spent().into(),
            GoogleError::backend_error().into(),
            GoogleError::unavailable().into(),
            GoogleError::auth_error().into(),
            Effect::ReplyAfter(GoogleError::backend_error()),
            Effect::DropBefore,
            Effect::DropAfter,
            Effect::RubbishAfter,
        ];
        let fault = Fault::google(rng.choice(effects).expect("there are ten"));
        let fault = match rng.u8(..6) {
            0 | 1 => fault.parts().probability(0.3, rng.u64(..)).times(20),
            2 | 3 => fault.route(Route::Batch).times(2),
            4 => fault.route(Route::EventList).times(1),
            _ => Fault::google(GoogleError::forbidden()).route(Route::EventUpdate).times(1),
        };
        self.world.standins.inject(fault);
    }

    fn finish(self) {
        let Self { world, students, .. } = self;
        world.wait_until_idle();
        let connected: Vec<_> = students.iter().filter(|student| student.connected).collect();
        for student in connected.iter().filter(|student| student.meddled) {
            world.sync_now(student.id);
        }
        let ids: Vec<_> = connected.iter().map(|student| student.id).collect();
        let mut timetable = oracle::timetable(&mut world.new_session(), &ids, Utc::now()).or_fail();
        // By content, since an event whose id got stuck has another.
        let key = |entry: &oracle::Entry| format!("{entry:?}");
        for id in ids {
            let mut wanted: Vec<_> =
                timetable.remove(&id).unwrap_or_default().into_values().collect();
            let mut held: Vec<_> = world.events(id).into_iter().map(oracle::Entry::from).collect();
            wanted.sort_by_key(key);
            held.sort_by_key(key);
            assert_eq!(held, wanted, "the calendar of {id}");
        }
        let counts = world.standins.counts();
        println!(
            "{} calendars, {} writes, {} faults",
            connected.len(),
            counts.google.writes,
            counts.faults
        );
        assert!(!connected.is_empty() && counts.faults > 20 && counts.google.writes > 500);
        assert_eq!(world.count("attendrix.dead_letters"), 0);
    }
}
