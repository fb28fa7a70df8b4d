//! Students who looked at their timetable once, and since believe only what reaches their phones.
//!
//! The truth is read from the app's tables alone. The extension is asked only which changes a
//! delivered push stands for, and which pushes were withdrawn before their channel had answered.

use std::collections::{BTreeSet, HashMap};
use std::iter::once;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use attendrix_standins::Push;
use chrono::{DateTime, TimeDelta, Utc};
use postgres::Client;
use uuid::Uuid;

/// The types of push that tell of classes.
pub const NEWS_TYPES: [&str; 4] =
    ["class_cancelled", "class_rescheduled", "extra_class_added", "timetable_changed"];

const LONGEST_BREAK: TimeDelta = TimeDelta::minutes(15);

/// A class as a student would write it down, without letter case or spaces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub course: String,
    pub room: String,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
}

impl Class {
    fn new(course: &str, room: Option<&str>, start: DateTime<Utc>, end: DateTime<Utc>) -> Self {
        Self { course: fold(course), room: fold(room.unwrap_or_default()), start, end }
    }

    fn has_course_and_room_of(&self, other: &Self) -> bool {
        self.course == other.course && self.room == other.room
    }
}

fn fold(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect()
}

type Agenda = BTreeSet<Class>;

/// Joins the coming classes that follow each other in one course and room.
fn stretches(agenda: &Agenda) -> Agenda {
    let mut joined: Vec<Class> = Vec::new();
    for class in agenda {
        match joined.last_mut() {
            Some(last)
                if last.has_course_and_room_of(class)
                    && class.start <= last.end + LONGEST_BREAK =>
            {
                last.end = last.end.max(class.end);
            }
            _ => joined.push(class.clone()),
        }
    }
    let now = Utc::now();
    joined.into_iter().filter(|stretch| stretch.end > now).collect()
}

/// Returns whether the class was there, by itself or as part of a stretch.
fn strike_out(agenda: &mut Agenda, lost: &Class) -> bool {
    if agenda.remove(lost) {
        return true;
    }
    let covers = |stretch: &Class| {
        stretch.has_course_and_room_of(lost)
            && stretch.start <= lost.start
            && lost.end <= stretch.end
    };
    let Some(whole) = stretches(agenda).into_iter().find(covers) else { return false };
    agenda.retain(|class| {
        !class.has_course_and_room_of(&whole) || class.end < whole.start || class.start > whole.end
    });
    let rest = [Class { end: lost.start, ..whole.clone() }, Class { start: lost.end, ..whole }];
    agenda.extend(rest.into_iter().filter(|class| class.start < class.end));
    true
}

/// A cancellation has only `old`, and a gain only `new`.
#[derive(Clone, Debug)]
pub struct Change {
    pub old: Option<Class>,
    pub new: Option<Class>,
}

/// A delivered push about classes.
#[derive(Clone, Debug)]
pub struct News {
    pub arrived: SystemTime,
    pub body: String,
    /// Empty if the log does not know the push.
    pub changes: Vec<Change>,
    /// Nobody knew whether the earlier pushes with these changes had arrived, so this one had to
    /// suit either case.
    pub doubts: Vec<Change>,
}

/// What each of these students was told of their classes, in order of arrival.
pub fn delivered(
    db: &mut Client,
    phone_of: impl Fn(Uuid) -> Vec<Arc<Push>>,
    students: &[Uuid],
) -> Result<HashMap<Uuid, Vec<News>>> {
    let changes = logged_changes(db, students)?;
    // For each call, when its row was made and, if its fate is in doubt, when it was withdrawn.
    let mut log: HashMap<Uuid, HashMap<String, (SystemTime, Option<SystemTime>)>> = HashMap::new();
    let query = "SELECT user_id, idempotency_key::text, created_at,
                        CASE WHEN outcome = 'superseded' OR reason ~ 'never had it: a newer change'
                             THEN decided_at
                        END
                 FROM attendrix.notification_log
                 WHERE user_id = ANY ($1) AND idempotency_key IS NOT NULL";
    for row in db.query(query, &[&students])? {
        log.entry(row.get(0)).or_default().insert(row.get(1), (row.get(2), row.get(3)));
    }

    let mut phones = HashMap::new();
    for &student in students {
        let calls = log.remove(&student).unwrap_or_default();
        let doubts: Vec<(&String, SystemTime, SystemTime)> =
            calls.iter().filter_map(|(key, &(made, ended))| Some((key, made, ended?))).collect();
        let (mut phone, mut sure) = (Vec::new(), Vec::new());
        for push in phone_of(student) {
            if !NEWS_TYPES.iter().any(|kind| push.data["type"] == *kind) {
                continue;
            }
            let key = push.key.clone().unwrap_or_default();
            let changes_of = |key: &String| changes.get(&(student, key.clone())).cloned();
            // A push begun after a withdrawal ends that doubt for those begun later still, unless it
            // is in doubt itself.
            let (begun, withdrawn) = calls.get(&key).copied().unwrap_or((push.arrived, None));
            let is_open = |since| !sure.iter().any(|other| (since..begun).contains(other));
            let doubted = (doubts.iter())
                .filter(|&&(other, made, _)| *other != key && made <= push.arrived)
                .filter(|&&(.., withdrawn)| is_open(withdrawn))
                .flat_map(|(other, ..)| changes_of(other).unwrap_or_default())
                .collect();
            sure.extend(withdrawn.is_none().then_some(begun));
            phone.push(News {
                arrived: push.arrived,
                body: push.body.clone(),
                changes: changes_of(&key).unwrap_or_default(),
                doubts: doubted,
            });
        }
        phones.insert(student, phone);
    }
    Ok(phones)
}

/// By student and idempotency key.
fn logged_changes(
    db: &mut Client,
    students: &[Uuid],
) -> Result<HashMap<(Uuid, String), Vec<Change>>> {
    let query = "SELECT user_id, log.idempotency_key::text, told.course_name,
                        told.old_venue, told.old_starts_at, told.old_ends_at,
                        told.venue, told.starts_at, told.ends_at
                 FROM attendrix.notification_log AS log
                 JOIN attendrix.notification_changes AS told USING (user_id, dedup_key)
                 WHERE user_id = ANY ($1) AND log.idempotency_key IS NOT NULL
                   AND told.kind = 'class'";
    let mut changes: HashMap<_, Vec<Change>> = HashMap::new();
    for row in db.query(query, &[&students])? {
        let side = |room: usize| {
            let start: Option<DateTime<Utc>> = row.get(room + 1);
            start.map(|start| Class::new(row.get(2), row.get(room), start, row.get(room + 2)))
        };
        let change = Change { old: side(3), new: side(6) };
        changes.entry((row.get(0), row.get(1))).or_default().push(change);
    }
    Ok(changes)
}

/// Each line begins with the student's id.
#[derive(Debug, Default)]
pub struct Findings {
    /// Where belief and truth differ at the end.
    pub lost: Vec<String>,
    pub doubled: Vec<String>,
    pub untrue: Vec<String>,
    /// Moves to the same time and room, which are right only for a change of teacher.
    pub unmoved: Vec<String>,
    pub changes: usize,
    pub repeated_in_doubt: usize,
}

impl Findings {
    /// For a timetable in which no teacher changed.
    pub fn misses(&self) -> Vec<&String> {
        [&self.lost, &self.doubled, &self.untrue, &self.unmoved].into_iter().flatten().collect()
    }
}

/// The lists that something has been, oldest first, each with the time from which it held.
struct Versions<T>(Vec<(SystemTime, Vec<T>)>);

impl<T> Versions<T> {
    fn until(&self, time: SystemTime) -> &[(SystemTime, Vec<T>)] {
        &self.0[..self.0.partition_point(|(since, _)| *since <= time)]
    }

    fn at(&self, time: SystemTime) -> &[T] {
        self.until(time).last().map_or(&[], |(_, list)| list)
    }
}

/// Adds a version wherever `found` differs from the last. What is not found has become empty.
fn add_versions<K: Eq + std::hash::Hash, T: Ord>(
    history: &mut HashMap<K, Versions<T>>,
    mut found: HashMap<K, Vec<T>>,
    time: SystemTime,
) {
    found.values_mut().for_each(|list| list.sort());
    for (key, versions) in history.iter_mut() {
        let list = found.remove(key).unwrap_or_default();
        if versions.at(time) != list {
            versions.0.push((time, list));
        }
    }
    history.extend(found.into_iter().map(|(key, list)| (key, Versions(vec![(time, list)]))));
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Seat {
    course_id: String,
    group: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    /// Empty for the whole course.
    group: String,
    class: Class,
}

/// A student's own look at the courses that they began to join or leave at `since`.
struct Look {
    since: SystemTime,
    at: SystemTime,
    courses: BTreeSet<String>,
}

/// The app's timetable through time, against which each student's news is judged.
#[derive(Default)]
pub struct Believer {
    /// By course id.
    rows: HashMap<String, Versions<Row>>,
    seats: HashMap<Uuid, Versions<Seat>>,
    looks: HashMap<Uuid, Vec<Look>>,
    /// A renamed course is the same course, so each goes by its first name: by id, and by any name.
    course_of_id: HashMap<String, String>,
    course_of_name: HashMap<String, String>,
}

impl Believer {
    /// Every student looks at their timetable as it is now.
    pub fn new(app: &mut Client) -> Result<Self> {
        let mut believer = Self::default();
        believer.read_classes(app, "public.classes", SystemTime::UNIX_EPOCH)?;
        believer.read_seats(app, SystemTime::UNIX_EPOCH)?;
        Ok(believer)
    }

    /// Students may be told of these classes from now on, so call it before an edit commits.
    /// `classes` is the app's table, or a subquery with its columns.
    pub fn record_classes(&mut self, app: &mut Client, classes: &str) -> Result<()> {
        self.read_classes(app, classes, SystemTime::now())
    }

    /// The same for enrolments.
    pub fn record_seats(&mut self, app: &mut Client) -> Result<()> {
        self.read_seats(app, SystemTime::now())
    }

    /// Joining and leaving are silent, so the student looks up each course that they have joined or
    /// left since their last look. Call it when all is published and no push is on its way to them.
    pub fn look_afresh(&mut self, student: Uuid) {
        let Some(Versions(seats)) = self.seats.get(&student) else { return };
        let last = self.looks.get(&student).and_then(|looks| looks.last());
        let last = last.map_or(SystemTime::UNIX_EPOCH, |look| look.at);
        let (mut since, mut courses) = (None, BTreeSet::new());
        for pair in seats.windows(2).filter(|pair| pair[1].0 > last) {
            let [had, has] = [&pair[0].1, &pair[1].1].map(|seats| {
                seats.iter().filter_map(|seat| self.course(seat)).collect::<BTreeSet<_>>()
            });
            courses.extend(had.symmetric_difference(&has).map(|&course| course.clone()));
            since = since.or((had != has).then_some(pair[1].0));
        }
        if let Some(since) = since {
            let look = Look { since, at: SystemTime::now(), courses };
            self.looks.entry(student).or_default().push(look);
        }
    }

    /// Believes a student's news, and adds to `found` whatever was wrong on the way or at the end.
    pub fn judge(&self, student: Uuid, phone: &[News], found: &mut Findings) {
        let mut belief = Belief {
            believer: self,
            student,
            agenda: self.agenda(student, SystemTime::UNIX_EPOCH),
            told_off: Agenda::new(),
            coming_looks: self.looks.get(&student).map_or(&[], Vec::as_slice),
        };
        for news in phone {
            belief.look_until(news.arrived);
            belief.hear(news, found);
        }
        let now = SystemTime::now();
        belief.look_until(now);
        let (believed, truth) = (stretches(&belief.agenda), stretches(&self.agenda(student, now)));
        let missed = truth.difference(&believed).map(|class| format!("{student} misses {class:?}"));
        let vain = believed.difference(&truth).map(|class| format!("{student} goes to {class:?}"));
        found.lost.extend(missed.chain(vain));
    }

    fn read_classes(&mut self, app: &mut Client, classes: &str, time: SystemTime) -> Result<()> {
        let query = format!(
            "WITH offering AS (
                 SELECT course_id, min(course_code) AS course_code
                 FROM (SELECT course_id, course_code FROM public.batch_courses
                       UNION ALL
                       SELECT course_id, course_code FROM public.elective_courses) AS offered
                 GROUP BY course_id
             )
             SELECT class.course_id, coalesce(class.lab_group, ''), coalesce(course_name, code),
                    class.venue, class.scheduled_start, class.scheduled_end
             FROM {classes} AS class
             LEFT JOIN offering USING (course_id)
             CROSS JOIN coalesce(offering.course_code, split_part(course_id, '_', 1)) AS code
             LEFT JOIN public.courses ON courses.course_code = code
             WHERE class.is_cancelled IS NOT TRUE AND class.scheduled_end > class.scheduled_start"
        );
        let mut found: HashMap<String, Vec<Row>> = HashMap::new();
        for row in app.query(&query, &[])? {
            let id: String = row.get(0);
            let mut class = Class::new(row.get(2), row.get(3), row.get(4), row.get(5));
            let first_name = self.course_of_id.get(&id).unwrap_or(&class.course).clone();
            class.course = self.course_of_name.entry(class.course).or_insert(first_name).clone();
            self.course_of_id.insert(id.clone(), class.course.clone());
            found.entry(id).or_default().push(Row { group: fold(row.get(1)), class });
        }
        add_versions(&mut self.rows, found, time);
        Ok(())
    }

    fn read_seats(&mut self, app: &mut Client, time: SystemTime) -> Result<()> {
        let query = "SELECT id, coalesce(seat ->> 'courseId', seat ->> 'course_id', seat #>> '{}'),
                            coalesce(nullif(seat #>> '{labSubBatch,sub_batch}', ''),
                                     nullif(seat #>> '{lab_sub_batch,sub_batch}', ''),
                                     lab_group, '')
                     FROM public.users, jsonb_array_elements(enrolled_courses) AS seat";
        let mut found: HashMap<Uuid, Vec<Seat>> = HashMap::new();
        for row in app.query(query, &[])? {
            let seat = Seat { course_id: row.get(1), group: fold(row.get(2)) };
            found.entry(row.get(0)).or_default().push(seat);
        }
        // Someone's first seat is a course joined, which needs the empty list before it.
        for student in found.keys().filter(|_| time > SystemTime::UNIX_EPOCH) {
            let none = || Versions(vec![(SystemTime::UNIX_EPOCH, Vec::new())]);
            self.seats.entry(*student).or_insert_with(none);
        }
        add_versions(&mut self.seats, found, time);
        Ok(())
    }

    fn course(&self, seat: &Seat) -> Option<&String> {
        self.course_of_id.get(&seat.course_id)
    }

    fn classes<'a>(&'a self, seat: &'a Seat, time: SystemTime) -> impl Iterator<Item = &'a Class> {
        let rows = self.rows.get(&seat.course_id).map_or(&[][..], |rows| rows.at(time));
        let own = rows.iter().filter(|row| row.group.is_empty() || row.group == seat.group);
        own.map(|row| &row.class)
    }

    fn agenda(&self, student: Uuid, time: SystemTime) -> Agenda {
        let seats = self.seats.get(&student).map_or(&[][..], |seats| seats.at(time));
        seats.iter().flat_map(|seat| self.classes(seat, time)).cloned().collect()
    }

    /// Whether the class was on for the student, or off, at some recorded moment up to `time`.
    /// Seats and classes may wait for different spans, so any seats that they have had will do.
    fn was_ever(&self, student: Uuid, class: &Class, is_on: bool, time: SystemTime) -> bool {
        let Some(seats) = self.seats.get(&student) else { return !is_on };
        seats.until(time).iter().rev().any(|(_, seats)| {
            let seats: Vec<&Seat> =
                seats.iter().filter(|seat| self.course(seat) == Some(&class.course)).collect();
            let edits = (seats.iter().filter_map(|seat| self.rows.get(&seat.course_id)))
                .flat_map(|rows| rows.until(time).iter().rev().map(|(since, _)| *since));
            once(time).chain(edits).any(|moment| {
                let has_it = |seat: &&Seat| self.classes(seat, moment).any(|own| own == class);
                seats.iter().any(has_it) == is_on
            })
        })
    }
}

/// One student, part of the way through their news.
struct Belief<'a> {
    believer: &'a Believer,
    student: Uuid,
    agenda: Agenda,
    told_off: Agenda,
    coming_looks: &'a [Look],
}

impl Belief<'_> {
    fn look_until(&mut self, time: SystemTime) {
        while let Some((look, later)) = self.coming_looks.split_first()
            && look.at <= time
        {
            let seen = self.believer.agenda(self.student, look.at);
            self.agenda.retain(|class| !look.courses.contains(&class.course));
            self.agenda.extend(seen.into_iter().filter(|c| look.courses.contains(&c.course)));
            self.coming_looks = later;
        }
    }

    fn hear(&mut self, news: &News, found: &mut Findings) {
        let (believer, student) = (self.believer, self.student);
        let line =
            |what: &str, class: &Class| format!("{student} got {:?}: {what} {class:?}", news.body);
        if news.changes.is_empty() {
            found.untrue.push(format!("{student} got {:?}, which stands for no change", news.body));
        }
        found.changes += news.changes.len();

        let mut told: Vec<(bool, Class)> = Vec::new();
        let sides = |change: &Change| {
            [&change.old, &change.new].map(|side| {
                let class = side.as_ref()?;
                let course = believer.course_of_name.get(&class.course).unwrap_or(&class.course);
                Some(Class { course: course.clone(), ..class.clone() })
            })
        };
        for [old, new] in news.changes.iter().map(sides) {
            match &old {
                Some(class) if old == new => found.unmoved.push(line("nothing is new of", class)),
                _ => {
                    told.extend(old.map(|class| (false, class)));
                    told.extend(new.map(|class| (true, class)));
                }
            }
        }
        // Whoever missed a push in doubt knows its class by the course and start that they now read.
        let doubts: Vec<_> = news.doubts.iter().map(sides).collect();
        let is_taken_up = |class: &Class| {
            told.iter().any(|(_, read)| (&read.course, read.start) == (&class.course, class.start))
        };
        for [stale, newer] in &doubts {
            if let Some(stale) = stale
                && is_taken_up(stale)
                && newer.as_ref().is_none_or(|newer| !self.agenda.contains(newer))
            {
                self.agenda.remove(stale);
            }
        }
        // Losses come first, since one class may move to where another has left.
        told.sort();
        for (is_on, class) in told {
            if !believer.was_ever(student, &class, is_on, news.arrived) {
                let what = if is_on { "they never had" } else { "they never lost" };
                found.untrue.push(line(what, &class));
            }
            let is_news = match is_on {
                true => self.agenda.insert(class.clone()),
                false => strike_out(&mut self.agenda, &class),
            };
            // They hold no belief about a course that they are about to look up.
            let is_unknown = self.coming_looks.first().is_some_and(|look| {
                look.since <= news.arrived && look.courses.contains(&class.course)
            });
            if !is_news && !is_unknown {
                if !doubts.is_empty() {
                    found.repeated_in_doubt += 1;
                } else if is_on || self.told_off.contains(&class) {
                    found.doubled.push(line("they already knew of", &class));
                } else {
                    found.untrue.push(line("they did not expect", &class));
                }
            }
            if !is_on {
                self.told_off.insert(class);
            }
        }
    }
}
