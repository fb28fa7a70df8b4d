//! Random edits in plain SQL, each of which leaves a promise of what must come of it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use attendrix_sandbox::example;
use fastrand::Rng;
use postgres::Client;
use serde_json::Value;
use uuid::Uuid;

use super::campus::Campus;
use super::promises::{Hearers, Promises, mark};
use super::verdict::Tally;

/// Half of all changes go to one of the last few classes, whose pushes may still be on their way.
const RECENT: usize = 3;

pub struct Editor<'a> {
    campus: &'a Campus,
    rng: Rng,
    /// In the order in which they connect.
    students: Vec<Uuid>,
    connected: usize,
    /// Students who go back and forth between their own courses and those of another student.
    movers: BTreeMap<Uuid, Uuid>,
    own_courses: BTreeMap<Uuid, Value>,
    /// Classes that may be edited, each with the class of the timetable whose students it has.
    classes: Vec<(Uuid, Uuid)>,
    touched: Vec<(Uuid, Uuid)>,
    cancelled: BTreeSet<Uuid>,
    last_note: Option<(u32, Vec<Uuid>)>,
    number: u32,
    pub promises: Promises,
    pub tally: Tally,
}

impl<'a> Editor<'a> {
    pub fn new(campus: &'a Campus, mut rng: Rng) -> Self {
        let mut students = campus.students.clone();
        rng.shuffle(&mut students);
        let movers = students.iter().zip(students.iter().rev()).take(students.len() / 20);
        Self {
            campus,
            rng,
            movers: movers.map(|(mover, other)| (*mover, *other)).collect(),
            students,
            connected: 0,
            own_courses: BTreeMap::new(),
            classes: campus.classes.keys().map(|&class| (class, class)).collect(),
            touched: Vec::new(),
            cancelled: BTreeSet::new(),
            last_note: None,
            number: 0,
            promises: Promises::default(),
            tally: Tally::new(),
        }
    }

    pub fn connected(&self) -> &[Uuid] {
        &self.students[..self.connected]
    }

    /// Connects calendars until there are this many.
    pub fn connect(&mut self, db: &mut Client, calendars: usize) -> Result<()> {
        while self.connected < calendars {
            example::connect_student(db, self.students[self.connected])?;
            self.connected += 1;
        }
        Ok(())
    }

    pub fn edit(&mut self, db: &mut Client) -> Result<()> {
        self.number += 1;
        let plenty = self.classes.len() > self.campus.classes.len() / 2;
        let done = match self.rng.u32(0..100) {
            0..10 => self.add_class(db)?,
            10..13 if plenty => self.delete_class(db)?,
            13..18 if plenty => self.move_several(db)?,
            18..24 => self.change_enrolment(db)?,
            24..25 => self.rename_course(db)?,
            25..30 => self.roll_back(db)?,
            30..50 => self.send_note(db)?,
            _ => self.change_class(db)?,
        };
        *self.tally.entry(done.to_owned()).or_default() += 1;
        Ok(())
    }

    fn change_class(&mut self, db: &mut Client) -> Result<&'static str> {
        let (class, like) = self.pick_class();
        let (done, push_type, assignments) = if self.cancelled.remove(&class) {
            let back = "is_cancelled = false, cancellation_reason = NULL, venue = 'Room ' || $2";
            ("class restored", "class_rescheduled", back)
        } else if self.rng.bool() {
            self.cancelled.insert(class);
            ("class cancelled", "class_cancelled", "is_cancelled = true, cancellation_reason = $2")
        } else {
            let later = "venue = 'Room ' || $2, scheduled_start = scheduled_start + '5 minutes', \
                         scheduled_end = scheduled_end + '5 minutes'";
            ("class moved", "class_rescheduled", later)
        };
        let update = format!("UPDATE classes SET {assignments} WHERE class_id = $1");
        ensure!(db.execute(&update, &[&class, &mark(self.number)])? == 1, "no class {class}");
        self.promises.change(self.number, class, push_type, &self.hearers(like));
        Ok(done)
    }

    fn add_class(&mut self, db: &mut Client) -> Result<&'static str> {
        let (model, like) = self.any_class();
        let class = Uuid::from_u128(self.rng.u128(..));
        db.execute(
            "INSERT INTO classes (class_id, batch_id, semester_id, course_id, lab_group, venue,
                                  is_extra_class, scheduled_start, scheduled_end)
             SELECT $2, batch_id, semester_id, course_id, lab_group, 'Room ' || $3,
                    true, scheduled_start + '1 day', scheduled_end + '1 day'
             FROM classes WHERE class_id = $1",
            &[&model, &class, &mark(self.number)],
        )?;
        self.classes.push((class, like));
        self.touched.push((class, like));
        self.promises.change(self.number, class, "extra_class_added", &self.hearers(like));
        Ok("extra class added")
    }

    fn delete_class(&mut self, db: &mut Client) -> Result<&'static str> {
        let (class, _) = self.pick_class();
        db.execute("DELETE FROM classes WHERE class_id = $1", &[&class])?;
        self.promises.supersede(class);
        self.classes.retain(|(other, _)| *other != class);
        self.touched.retain(|(other, _)| *other != class);
        Ok("class deleted")
    }

    /// One statement for a few classes of one group. They are never edited again, so that the
    /// digest cannot be superseded.
    fn move_several(&mut self, db: &mut Client) -> Result<&'static str> {
        let (model, like) = self.any_class();
        let untouched = self.classes.iter().filter(|class| !self.touched.contains(class));
        let untouched: Vec<Uuid> = untouched.map(|(class, _)| *class).collect();
        let siblings = db.query(
            "SELECT c.class_id FROM classes c, classes model
             WHERE model.class_id = $1 AND c.class_id = ANY ($2) AND c.course_id = model.course_id
               AND c.lab_group IS NOT DISTINCT FROM model.lab_group ORDER BY 1 LIMIT 3",
            &[&model, &untouched],
        )?;
        let siblings: Vec<Uuid> = siblings.iter().map(|row| row.get(0)).collect();
        if siblings.len() < 2 {
            return self.change_class(db);
        }
        db.execute("UPDATE classes SET venue = 'Annexe' WHERE class_id = ANY ($1)", &[&siblings])?;
        self.classes.retain(|(class, _)| !siblings.contains(class));
        self.promises.digest(&self.hearers(like));
        Ok("several classes moved at once")
    }

    fn change_enrolment(&mut self, db: &mut Client) -> Result<&'static str> {
        let Some((&mover, other)) = self.rng.choice(&self.movers) else {
            return self.change_class(db);
        };
        let mut courses_of = |student: &Uuid| -> Result<Value> {
            Ok(db.query_one("SELECT enrolled_courses FROM users WHERE id = $1", &[student])?.get(0))
        };
        let courses = match self.own_courses.remove(&mover) {
            Some(own) => own,
            None => {
                self.own_courses.insert(mover, courses_of(&mover)?);
                courses_of(other)?
            }
        };
        db.execute("UPDATE users SET enrolled_courses = $2 WHERE id = $1", &[&mover, &courses])?;
        Ok("enrolment changed")
    }

    fn rename_course(&mut self, db: &mut Client) -> Result<&'static str> {
        db.execute(
            "UPDATE courses SET course_name = 'Subject ' || $1 WHERE course_code =
                 (SELECT course_code FROM courses ORDER BY md5(course_code || $1) LIMIT 1)",
            &[&self.number.to_string()],
        )?;
        Ok("course renamed")
    }

    /// Promises nothing, so a push that carries its mark counts as misdirected.
    fn roll_back(&mut self, db: &mut Client) -> Result<&'static str> {
        let (class, _) = self.any_class();
        let mut transaction = db.transaction()?;
        transaction.execute(
            "UPDATE classes SET is_cancelled = NOT is_cancelled, venue = $2, cancellation_reason = $2
             WHERE class_id = $1",
            &[&class, &mark(self.number)],
        )?;
        transaction.rollback()?;
        Ok("change rolled back")
    }

    fn send_note(&mut self, db: &mut Client) -> Result<&'static str> {
        let (done, (number, students)) = match self.last_note.take() {
            Some(last) if self.rng.u32(0..4) == 0 => ("note repeated under its key", last),
            _ => {
                let mut students = self.students.clone();
                self.rng.shuffle(&mut students);
                students.truncate(self.rng.usize(1..=150));
                ("note sent with notify()", (self.number, students))
            }
        };
        let kind = if number % 2 == 0 { "personal_note" } else { "shared_note" };
        db.execute(
            "SELECT attendrix.notify($1, $2, jsonb_build_object('mark', $3::text), $3)",
            &[&students, &kind, &mark(number)],
        )?;
        self.promises.note(number, &students);
        self.last_note = Some((number, students));
        Ok(done)
    }

    fn any_class(&mut self) -> (Uuid, Uuid) {
        self.classes[self.rng.usize(..self.classes.len())]
    }

    fn pick_class(&mut self) -> (Uuid, Uuid) {
        let recent = &self.touched[self.touched.len().saturating_sub(RECENT)..];
        let again = self.rng.choice(recent).copied().filter(|_| self.rng.bool());
        let class = again.unwrap_or_else(|| self.any_class());
        self.touched.push(class);
        class
    }

    fn hearers(&self, class: Uuid) -> Hearers {
        let attendees = &self.campus.classes[&class];
        let may_attend = |(mover, other): &(&Uuid, &Uuid)| {
            attendees.contains(*mover) || attendees.contains(*other)
        };
        Hearers {
            sure: attendees.iter().copied().filter(|id| !self.movers.contains_key(id)).collect(),
            unsure: self.movers.iter().filter(may_attend).map(|(mover, _)| *mover).collect(),
        }
    }
}
