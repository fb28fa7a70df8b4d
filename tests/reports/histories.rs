//! Seeded histories, counted class by class, and the same figures wherever they are told. A number
//! in `SEED` is added to the seeds.

use std::collections::{BTreeMap, BTreeSet};

use attendrix_sandbox::Gateway;
use attendrix_tests::{BATCH, OrFail, SEMESTER, World, zone_where_it_is};
use fastrand::Rng;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{QUARTER, request};
use attendrix_tests::MailServer;

const COURSES: [&str; 3] = ["Algebra", "Botany", "Chemistry"];
const BATCHES: [&str; 2] = [BATCH, "B2"];
const STEPS: usize = 140;

/// The run of [`QUARTER`] counts the last two hours instead, in which the history was played.
const SET_UP: &str = "
    INSERT INTO batches (batch_id, department_id, department_name) VALUES ('B2', 'CS', 'CS');
    CREATE FUNCTION generate(request jsonb) RETURNS jsonb RETURN attendrix.attendance_summary(
        request || jsonb_build_object('period_start', now() - interval '2 hours', 'period_end', now()));
    SELECT attendrix.register_summary_generator('generate(jsonb)'), attendrix.enable_summaries();
    INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
    VALUES ('attendance_alert', 'playful', 'Alert', '{{ course_name }} {{ attended }}/{{ held }}'),
           ('weekly_summary', 'playful', 'Week',
            '{{ attended }}/{{ held }}{% for c in courses %}, '
            '{{ c.course_name }} {{ c.attended }}/{{ c.held }}{% endfor %}')";

struct Student {
    id: Uuid,
    batch: usize,
    /// By course, their group.
    seats: BTreeMap<usize, usize>,
    /// The courses in which they were below the target at the last tick.
    below: BTreeSet<usize>,
    alerts: Vec<String>,
    /// An alert is not repeated while its course keeps its id.
    alerted: BTreeSet<String>,
}

struct Class {
    id: Uuid,
    course: usize,
    is_cancelled: bool,
    /// By student: their batch then, and whether they came.
    register: BTreeMap<usize, (usize, bool)>,
}

#[derive(Default)]
struct Count {
    attended: usize,
    held: usize,
    batch: usize,
}

impl Count {
    fn is_below(&self) -> bool {
        5 * self.attended < 4 * self.held
    }
}

struct History<'a> {
    world: &'a World,
    rng: Rng,
    course_ids: Vec<String>,
    groups: Vec<[String; 2]>,
    students: Vec<Student>,
    classes: Vec<Class>,
}

impl History<'_> {
    fn count(&self, student: usize) -> BTreeMap<usize, Count> {
        let mut counts: BTreeMap<usize, Count> = BTreeMap::new();
        for class in self.classes.iter().filter(|class| !class.is_cancelled) {
            if let Some(&(batch, came)) = class.register.get(&student) {
                let count = counts.entry(class.course).or_default();
                *count = Count {
                    attended: count.attended + usize::from(came),
                    held: count.held + 1,
                    batch,
                };
            }
        }
        counts
    }

    /// Runs statements in one transaction with writing everyone's batch and seats.
    fn write(&self, statements: &str) {
        let rows = self.students.iter().map(|student| {
            let seat = |(&course, &group): (&usize, &usize)| {
                let group = json!({"sub_batch": self.groups[course][group]});
                json!({"courseId": self.course_ids[course], "labSubBatch": group})
            };
            let seats: Value = student.seats.iter().map(seat).collect();
            let (id, batch) = (student.id, BATCHES[student.batch]);
            format!("UPDATE users SET batch_id = '{batch}', enrolled_courses = '{seats}' WHERE id = '{id}';")
        });
        self.world.sql(&format!("{} {statements}", rows.collect::<String>()));
        self.world.let_it_be_published();
    }

    fn add_student(&mut self) {
        let id = self.world.add_student(&format!("Student{} Example", self.students.len()), &[]);
        self.world.sql(&format!("SELECT attendrix.set_report_email('{id}', true)"));
        let seats = (0..2).map(|_| (self.rng.usize(..3), self.rng.usize(..2))).collect();
        let (below, alerts, alerted) = Default::default();
        self.students.push(Student {
            id,
            batch: self.rng.usize(..2),
            seats,
            below,
            alerts,
            alerted,
        });
        self.write("");
    }

    /// It has just ended.
    fn hold_class(&mut self, course: usize) {
        let group = self.rng.bool().then(|| self.rng.usize(..2));
        let seated = self.students.iter().enumerate().filter(|(_, student)| {
            student.seats.get(&course).is_some_and(|own| group.is_none_or(|group| group == *own))
        });
        let register: BTreeMap<_, _> = seated
            .map(|(number, student)| (number, (student.batch, self.rng.f32() < 0.75)))
            .collect();
        let absent = register.iter().filter(|(_, (_, came))| !came);
        let absent: Vec<Uuid> = absent.map(|(number, _)| self.students[*number].id).collect();
        let id = self.world.value_with(
            "WITH class AS (
                 INSERT INTO classes (batch_id, semester_id, course_id, lab_group, scheduled_start, scheduled_end)
                 VALUES ($1, $2, $3, $4, now() - interval '1 hour', now()) RETURNING class_id
             ), marked AS (
                 INSERT INTO absences (class_id, user_id) SELECT class_id, unnest($5::uuid[]) FROM class
             )
             TABLE class",
            &[&BATCH, &SEMESTER, &self.course_ids[course], &group.map(|at| &self.groups[course][at]), &absent],
        );
        self.classes.push(Class { id, course, is_cancelled: false, register });
        self.world.let_it_be_published();
    }

    fn step(&mut self, number: usize) {
        let (course, group) = (self.rng.usize(..3), self.rng.usize(..2));
        let who = self.rng.usize(..self.students.len());
        let past = self.rng.usize(..self.classes.len());
        let (old_id, mut statements) = (self.course_ids[course].clone(), String::new());
        match self.rng.usize(..26) {
            0..4 => drop(self.students[who].seats.insert(course, group)),
            4..6 => drop(self.students[who].seats.remove(&course)),
            6 => self.students[who].batch ^= 1,
            7 => self.add_student(),
            8 => {
                let new_id = format!("T{}_{number}", 101 + course);
                statements = format!(
                    "UPDATE classes SET course_id = '{new_id}' WHERE course_id = '{old_id}'"
                );
                self.course_ids[course] = new_id;
            }
            9 => {
                let old = std::mem::replace(&mut self.groups[course][group], format!("G{number}"));
                statements = format!(
                    "UPDATE classes SET lab_group = 'G{number}' WHERE course_id = '{old_id}' AND lab_group = '{old}'"
                );
            }
            10 => {
                let Class { id, is_cancelled, .. } = &mut self.classes[past];
                *is_cancelled ^= true;
                statements = format!(
                    "UPDATE classes SET is_cancelled = {is_cancelled} WHERE class_id = '{id}'"
                );
            }
            11 => {
                let (class, student) = (self.classes[past].id, self.students[who].id);
                if let Some((_, came)) = self.classes[past].register.get_mut(&who) {
                    *came ^= true;
                    statements = match came {
                        true => format!(
                            "DELETE FROM absences WHERE (class_id, user_id) = ('{class}', '{student}')"
                        ),
                        false => format!(
                            "INSERT INTO absences (class_id, user_id) VALUES ('{class}', '{student}')"
                        ),
                    };
                }
            }
            12..15 => return self.check_alerts(),
            _ => return self.hold_class(course),
        }
        self.write(&statements);
    }

    fn check_alerts(&mut self) {
        self.world.sql("SELECT attendrix.evaluate_notifications()");
        self.world.wait_until_idle();
        for number in 0..self.students.len() {
            let mut counts = self.count(number);
            let student = &mut self.students[number];
            counts.retain(|course, count| count.is_below() && student.seats.contains_key(course));
            for (&course, Count { attended, held, .. }) in &counts {
                let words = format!("{} {attended}/{held}", COURSES[course]);
                if !student.below.contains(&course)
                    && student.alerted.insert(format!("{} {words}", self.course_ids[course]))
                {
                    student.alerts.push(words);
                }
            }
            student.below = counts.into_keys().collect();
            let mut pushes = self.world.pushes(student.id);
            pushes.retain(|push| push.data["type"] == "attendance_alert");
            let mut told: Vec<_> = pushes.iter().map(|push| push.body.clone()).collect();
            told.sort();
            student.alerts.sort();
            assert_eq!(told, student.alerts, "the alerts of student {number}");
        }
    }

    fn check_weekly_push(&self, number: usize) {
        let (student, counts) = (&self.students[number], self.count(number));
        let current = counts.iter().filter(|(course, _)| student.seats.contains_key(course));
        let mut listed: Vec<_> = current
            .map(|(&course, count)| {
                format!("{} {}/{}", COURSES[course], count.attended, count.held)
            })
            .collect();
        if !listed.is_empty() {
            let (attended, held) = total(&counts);
            listed.insert(0, format!("{attended}/{held}"));
            self.world.want_overviews(student.id);
            let preview = "SELECT body FROM attendrix.preview_notification($1, 'weekly_summary')";
            let told: String = self.world.value_with(preview, &[&student.id]);
            let mut told: Vec<_> = told.split(", ").collect();
            told.sort_unstable();
            assert_eq!(told, listed, "student {number}");
        }
    }

    /// A student's rows as [`row`] gives them, each with its batch.
    fn rows(&self, number: usize) -> Vec<(usize, String)> {
        let student = &self.students[number];
        let row = |(course, count): (usize, Count)| {
            let (batch, name, has_left) =
                (BATCHES[count.batch], COURSES[course], !student.seats.contains_key(&course));
            let figures = format!("{} {} {}", count.attended, count.held, count.is_below());
            (count.batch, format!("{batch} {} {name} {figures} {has_left}", student.id))
        };
        self.count(number).into_iter().map(row).collect()
    }

    /// Compares a reader's spreadsheet and that in their mail, and returns their page and the mail's text.
    fn check_report(
        &self,
        server: &MailServer,
        reader: Uuid,
        mut rows: Vec<String>,
    ) -> [String; 2] {
        let link: String =
            self.world.value(&format!("SELECT attendrix.report_link('{reader}', '{QUARTER}')"));
        let csv = request("GET", &format!("{link}.csv"), "").into_body();
        let mut lines = csv.trim_start_matches('\u{feff}').lines().map(|line| line.split(','));
        let names: Vec<&str> = lines.next().unwrap().collect();
        let downloaded: Vec<Value> =
            lines.map(|cells| names.iter().copied().zip(cells).collect()).collect();
        let [mail] = server.mails_to(&format!("{reader}@example.edu")).try_into().unwrap();
        rows.sort();
        for sheet in [&downloaded, mail["rows"].as_array().unwrap()] {
            let mut told: Vec<_> = sheet.iter().map(row).collect();
            told.sort();
            assert_eq!(told, rows);
        }
        [request("GET", &link, "").into_body(), mail["text"].as_str().unwrap().into()]
    }

    fn check_students_report(&self, server: &MailServer, number: usize) {
        let (reader, counts) = (self.students[number].id, self.count(number));
        let mut pushes = self.world.pushes(reader);
        pushes.retain(|push| push.data["type"] == "summary_ready");
        assert_eq!(pushes.len(), counts.len().min(1));
        let Some(push) = pushes.first() else { return };
        let (attended, held) = total(&counts);
        assert!(
            push.body.contains(&format!("attended {attended} of {held} classes")),
            "{}",
            push.body
        );
        let rows = self.rows(number).into_iter().map(|(_, row)| row).collect();
        let [page, mail] = self.check_report(server, reader, rows);
        for (course, Count { attended, held, .. }) in counts {
            let (name, figures) = (COURSES[course], format!("{attended} of {held}"));
            let on_page = page.split_once(name).and_then(|(_, rest)| rest.split("<small>").nth(1));
            assert!(
                on_page.unwrap().starts_with(&format!("{figures} classes")),
                "{name} in {page}"
            );
            let in_mail = mail.lines().find(|line| line.starts_with(&format!("* {name}")));
            assert!(in_mail.unwrap().contains(&format!(", {figures},")), "{name} in {mail}");
        }
    }
}

fn total(counts: &BTreeMap<usize, Count>) -> (usize, usize) {
    counts.values().fold((0, 0), |(attended, held), one| (attended + one.attended, held + one.held))
}

fn row(cells: &Value) -> String {
    let names = ["batch", "student_id", "course", "attended", "held", "below_target"];
    format!(
        "{} {}",
        names.map(|name| cells[name].as_str().unwrap()).join(" "),
        cells["left_on"] != ""
    )
}

fn play(seed: u64) {
    let seed = std::env::var("SEED").map_or(seed, |given| seed + given.parse::<u64>().or_fail());
    let world =
        World::builder().set("attendrix.default_time_zone", zone_where_it_is(11).name()).start();
    let gateway = Gateway::start(&world.server, &["--student-rate", "1000"]).or_fail();
    world.set("attendrix.public_url", gateway.url());
    world.set("attendrix.email_rate", "0");
    let server = MailServer::open_for(&world);
    let courses = COURSES.map(|name| world.add_course(name));
    for course in &courses {
        world.add_class(course, 3000);
    }
    world.sql(SET_UP);
    let coordinators = BATCHES.map(|batch| {
        let id = world.add_student("Coordinator Example", &[]);
        world.sql(&format!(
            "UPDATE users SET role = 'faculty', batch_id = '{batch}' WHERE id = '{id}'"
        ));
        id
    });
    let mut history = History {
        world: &world,
        rng: Rng::with_seed(seed),
        course_ids: courses.map(|course| course.id).into(),
        groups: vec![["L1".into(), "L2".into()]; 3],
        students: Vec::new(),
        classes: Vec::new(),
    };
    (0..5).for_each(|_| history.add_student());
    history.hold_class(0);
    (0..STEPS).for_each(|number| history.step(number));
    history.check_alerts();
    assert!(history.students.iter().any(|student| !student.alerts.is_empty()));

    world.sql(&format!("SELECT attendrix.execute_summary_job('quarterly', NULL, '{QUARTER}')"));
    world.wait_until_idle();
    let everyone = 0..history.students.len();
    for number in everyone.clone() {
        history.check_weekly_push(number);
        history.check_students_report(&server, number);
    }
    for (batch, coordinator) in coordinators.into_iter().enumerate() {
        let rows = everyone.clone().flat_map(|number| history.rows(number));
        let rows: Vec<_> = rows.filter(|row| row.0 == batch).map(|row| row.1).collect();
        let below = rows.iter().filter(|row| row.split(' ').nth(5) == Some("true")).count();
        if !rows.is_empty() {
            let [page, mail] = history.check_report(&server, coordinator, rows);
            assert_eq!(
                [page.matches("<bdi>Student").count(), mail.matches("* Student").count()],
                [below; 2]
            );
        }
    }
}

#[test]
fn the_first_history_is_counted_alike_everywhere() {
    play(1);
}

#[test]
fn so_is_the_second() {
    play(2);
}

#[test]
fn so_is_the_third() {
    play(3);
}
