//! What SQL fetches for a batch of students, and the two agendas that it gives each of them.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::classes::{self, Agenda, Circumstances};
use super::coursework::{self, Sides};
use super::{Change, Difference, Kind, Off, Verb, Version, fold};
use crate::Instant;
use crate::push::decide::Facts;
use crate::push::vars::Vars;
use crate::zone::Zone;

/// A row of `attendrix_impl.news_input()`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Extent { through: i64, left_out: Vec<Uuid> },
    Person(Box<Person>),
    Item(Box<Item>),
}

/// Changes are known by their numbers.
#[derive(Debug, Default)]
pub struct NewsInput {
    /// The change up to which this news goes.
    pub through: i64,
    pub people: Vec<Person>,
    /// Those who must wait for another batch, since their courses would make this one too large.
    pub left_out: Vec<Uuid>,
    pub items: Vec<Item>,
}

/// A published item, and what it was before each of the latest changes to it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Item {
    pub now: Version,
    /// Oldest first. `before` is none where the item was new.
    pub revisions: Vec<Revision<Option<Version>>>,
    pub is_extra: bool,
    pub task_type: Option<String>,
    /// Why a class is cancelled.
    pub reason: Option<String>,
    /// A class's group, as it is written.
    pub group: Option<String>,
    /// All that a class only shows.
    pub details: Option<Vars>,
}

#[derive(Debug, Deserialize, Eq, Hash, PartialEq)]
pub struct Revision<T> {
    pub change: i64,
    pub is_announced: bool,
    pub before: T,
}

#[derive(Debug, Default, Deserialize)]
pub struct Person {
    pub user_id: Uuid,
    /// The log row that is to tell them.
    pub dedup_key: String,
    /// The types that their switches stop, and why.
    pub switches: HashMap<String, Facts>,
    pub standing: Standing,
}

/// All that a student's differences depend on. Students with the same standing share the work.
#[derive(Debug, Default, Deserialize, Eq, Hash, PartialEq)]
pub struct Standing {
    /// The change that they know.
    pub since: i64,
    /// The ids and codes of the courses that may have changed for them.
    pub courses: Vec<String>,
    pub batch_id: Option<String>,
    /// Their seats in those courses now, and by course id before each later change, oldest first.
    pub seats: Vec<Seat>,
    pub seat_revisions: Vec<Revision<BTreeMap<String, Option<Seat>>>>,
    pub memory: Memory,
    pub notices: Vec<Notice>,
}

#[derive(Debug, Default, Deserialize, Eq, Hash, PartialEq)]
#[serde(default)]
pub struct Seat {
    pub course_id: String,
    /// None for a teacher, whom tasks are not for.
    pub course_code: Option<String>,
    pub batch_id: Option<String>,
    /// Among a teacher's, `""` stands for the classes of no group and `"*"` for all.
    pub groups: Vec<String>,
    pub is_teacher: bool,
}

/// How what a student knows differs from the timetable's history.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(default)]
pub struct Memory {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub off: Vec<Off>,
    /// Changes that never reached them, as for a switch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missed: Vec<Change<'static>>,
}

/// An earlier push that its channel has not accepted.
#[derive(Debug, Deserialize, Eq, Hash, PartialEq)]
pub struct Notice {
    pub dedup_key: String,
    pub changes: Vec<Change<'static>>,
    /// It will not be tried again, and may or may not have arrived.
    pub is_in_doubt: bool,
    /// It is being sent at this moment.
    pub is_claimed: bool,
}

impl NewsInput {
    pub fn of(parts: Vec<Part>) -> Self {
        let mut whole = Self::default();
        for part in parts {
            match part {
                Part::Extent { through, left_out } => whole = Self { through, left_out, ..whole },
                Part::Person(person) => whole.people.push(*person),
                Part::Item(item) => whole.items.push(*item),
            }
        }
        whole
    }
}

impl Item {
    /// As a change left it; none if it did not exist yet.
    fn after(&self, change: i64) -> Option<&Version> {
        let later = self.revisions.iter().find(|revision| revision.change > change);
        later.map_or(Some(&self.now), |revision| revision.before.as_ref())
    }

    pub(super) fn had_another_teacher(&self) -> bool {
        self.versions().any(|version| version.teacher_id != self.now.teacher_id)
    }

    fn versions(&self) -> impl Iterator<Item = &Version> {
        self.revisions.iter().filter_map(|revision| revision.before.as_ref()).chain([&self.now])
    }
}

impl Seat {
    /// Whether it is in this course, or in another offering of it.
    fn is_of_course(&self, id: &str, code: Option<&str>) -> bool {
        self.course_id == id || code.is_some() && self.course_code.as_deref() == code
    }

    /// Whether a class, or a task under this course code, is for the seat, whatever its group.
    fn takes(&self, item: &Version, code: &str) -> bool {
        if item.kind == Kind::Class {
            return self.course_id == item.course;
        }
        self.course_code.as_deref() == Some(code) && is_for_batch(item, self.batch_id.as_ref())
    }

    fn is_in_group(&self, item: &Version) -> bool {
        let has = |wanted: &str| self.groups.iter().any(|group| group == wanted);
        match item.lab_group.as_deref() {
            group if self.is_teacher => has(group.unwrap_or_default()) || has("*"),
            group => group.is_none_or(has),
        }
    }
}

fn is_for_batch(item: &Version, batch: Option<&String>) -> bool {
    item.batch_ids.as_ref().is_none_or(|named| batch.is_some_and(|batch| named.contains(batch)))
}

impl Standing {
    fn seats_after(&self, change: i64) -> Vec<&Seat> {
        let mut seats: BTreeMap<&str, Option<&Seat>> =
            self.seats.iter().map(|seat| (seat.course_id.as_str(), Some(seat))).collect();
        for revision in self.seat_revisions.iter().rev().filter(|later| later.change > change) {
            seats.extend(revision.before.iter().map(|(id, seat)| (id.as_str(), seat.as_ref())));
        }
        seats.into_values().flatten().collect()
    }

    fn is_news<T>(&self, revision: &Revision<T>, through: i64) -> bool {
        revision.is_announced && (self.since + 1..=through).contains(&revision.change)
    }

    /// The first announced change to an item that they do not know yet.
    fn first_news(&self, item: &Item, through: i64) -> Option<i64> {
        Some(item.revisions.iter().find(|revision| self.is_news(revision, through))?.change)
    }

    pub(super) fn doubts(&self) -> impl Iterator<Item = &Notice> {
        self.notices.iter().filter(|notice| notice.is_in_doubt)
    }
}

/// A input's items, by course and by id.
pub(super) struct Timetable<'a> {
    through: i64,
    by_course: HashMap<&'a str, Vec<&'a Item>>,
    pub items: HashMap<Uuid, &'a Item>,
    /// Those whom an item names, as its teacher or in a hall. Their news is their own.
    named: HashSet<Uuid>,
    zone: Zone,
    now: Instant,
}

/// How the timetable has changed for the students of one standing.
pub(super) struct Outcome<'a> {
    pub differences: Vec<Difference<'a>>,
    /// Something of theirs changed, and is over by now.
    pub is_too_late: bool,
}

impl<'a> Timetable<'a> {
    pub fn new(input: &'a NewsInput, zone: Zone, now: Instant) -> Self {
        let (mut by_course, mut named) = (HashMap::<_, Vec<&Item>>::new(), HashSet::new());
        for item in &input.items {
            for version in item.versions() {
                let of_course = by_course.entry(version.course.as_str()).or_default();
                if of_course.last().is_none_or(|last| !std::ptr::eq(*last, item)) {
                    of_course.push(item);
                }
                named.extend(version.teacher_id.iter().chain(version.halls.keys()));
            }
        }
        let items = input.items.iter().map(|item| (item.now.item_id, item)).collect();
        Self { through: input.through, by_course, items, named, zone, now }
    }

    /// The person's id if it matters to their news, which nobody else can then share.
    pub fn name_of(&self, person: &Person) -> Option<Uuid> {
        self.named.get(&person.user_id).copied()
    }

    pub fn outcome(
        &self,
        standing: &'a Standing,
        name: Option<Uuid>,
        hears_of_moves: bool,
    ) -> Outcome<'a> {
        let of_courses = standing.courses.iter().filter_map(|id| self.by_course.get(id.as_str()));
        let mut items: Vec<&Item> = of_courses.flatten().copied().collect();
        items.sort_by_key(|item| item.now.item_id);
        items.dedup_by_key(|item| item.now.item_id);
        let student = Student {
            timetable: self,
            standing,
            name,
            hears_of_moves,
            first_news: items.iter().filter_map(|it| standing.first_news(it, self.through)).min(),
            items,
            had: standing.seats_after(standing.since),
            has: standing.seats_after(self.through),
        };
        let mut differences = student.differences(&[]);
        let doubts: Vec<_> = standing.doubts().flat_map(|notice| &notice.changes).collect();
        if !doubts.is_empty() {
            merge(&mut differences, student.differences(&doubts), &doubts);
        }
        differences.iter_mut().for_each(|one| one.is_reassigned = self.is_reassigned(&one.change));
        Outcome { is_too_late: differences.is_empty() && student.is_too_late(), differences }
    }

    fn is_reassigned(&self, change: &Change<'_>) -> bool {
        let lost = change.subject();
        (change.verb, lost.kind) == (Verb::Cancelled, Kind::Class)
            && self.items.get(&lost.item_id).is_some_and(|Item { now, .. }| {
                let is_in_place = (&now.course, now.starts_at) == (&lost.course, lost.starts_at);
                let is_handed_over = now.app_id == lost.app_id && now.teacher_id != lost.teacher_id;
                now.is_on && (is_in_place || is_handed_over)
            })
    }
}

struct Student<'a, 't> {
    timetable: &'t Timetable<'a>,
    standing: &'a Standing,
    name: Option<Uuid>,
    hears_of_moves: bool,
    first_news: Option<i64>,
    items: Vec<&'a Item>,
    had: Vec<&'a Seat>,
    has: Vec<&'a Seat>,
}

impl<'a> Student<'a, '_> {
    /// The differences if none of `doubts` has reached the student.
    fn differences(&self, doubts: &[&'a Change<'static>]) -> Vec<Difference<'a>> {
        let missed = self.standing.memory.missed.iter().chain(doubts.iter().copied());
        let unknown: HashSet<Uuid> =
            missed.clone().filter_map(|change| Some(change.new.as_ref()?.item_id)).collect();
        let believed: Vec<&Version> = missed.filter_map(|change| change.old.as_deref()).collect();
        let in_doubt: HashSet<Uuid> =
            doubts.iter().flat_map(|change| change.sides()).map(|side| side.item_id).collect();

        let declared = self.items.iter().filter_map(|item| item.after(self.standing.since));
        let restored = doubts.iter().filter(|change| change.verb == Verb::Restored);
        let off: Vec<Off> = (declared.filter(|version| version.is_heard))
            .chain(restored.map(|change| change.subject()))
            .map(Off::of)
            .chain(self.standing.memory.off.iter().cloned())
            .collect();
        let knowledge = Knowledge { unknown, believed, in_doubt, off };
        let mut differences = self.of_classes(&knowledge);
        let others = self.items.iter().filter(|item| item.now.kind != Kind::Class);
        let sides: Vec<_> = others.filter_map(|item| self.coursework(item, &knowledge)).collect();
        differences.extend(coursework::compare(&sides, self.timetable.now));
        differences
    }

    fn of_classes(&self, knowledge: &Knowledge<'a>) -> Vec<Difference<'a>> {
        let Timetable { through, zone, now, .. } = *self.timetable;
        let classes = |version: &dyn Fn(&'a Item) -> Option<&'a Version>| -> Vec<&'a Version> {
            let versions = self.items.iter().filter_map(|item| version(item));
            versions.filter(|version| version.kind == Kind::Class && version.is_on).collect()
        };
        let (were, are) = (classes(&|item| self.known(item)), classes(&|item| item.after(through)));
        let agenda = |classes: &[&'a Version], seats: &[&'a Seat]| Agenda {
            classes: classes.iter().copied().filter(|class| self.attends(class, seats)).collect(),
            courses: seats.iter().map(|seat| seat.course_id.as_str()).collect(),
        };
        let joined = self.only_joined(knowledge);
        let mut known = agenda(&were, &[&self.had[..], &joined].concat());
        let reseated: HashSet<&str> = (self.standing.seat_revisions.iter())
            .filter(|revision| self.is_news(revision))
            .flat_map(|revision| revision.before.keys().map(String::as_str))
            .filter(|course| joined.iter().all(|seat| seat.course_id != *course))
            .collect();
        if self.had != self.has {
            // Whoever was moved within a course in silence is taken to know their new classes, so
            // that they still hear of a change to one.
            let is_own = |class: &&Version| {
                let item = self.timetable.items[&class.item_id];
                let is_of_course =
                    |seat: &&Seat| seat.is_of_course(&class.course, class.course_code.as_deref());
                !reseated.contains(class.course.as_str())
                    && self.is_revised(item)
                    && self.had.iter().any(is_of_course)
                    && !self.attends(class, &self.had)
                    && [class, &item.now].iter().all(|version| self.attends(version, &self.has))
            };
            known.classes.extend(were.iter().copied().filter(is_own));
        }
        known.classes.retain(|class| !knowledge.unknown.contains(&class.item_id));
        known.classes.extend(knowledge.believed.iter().filter(|old| old.kind == Kind::Class));

        let has_met = |class: &&Version| class.starts_at <= Some(now);
        let is_teacher = self.name.is_some() || self.has.iter().any(|seat| seat.is_teacher);
        let taught: HashSet<_> = (are.iter().filter(|_| is_teacher))
            .map(|class| (&class.course, &class.lab_group))
            .collect();
        let is_handed_over = |class: &Version| {
            class.teacher_id.is_some_and(|id| Some(id) == self.name)
                && (self.known(self.timetable.items[&class.item_id]))
                    .is_some_and(|before| before.teacher_id != self.name)
        };
        let circumstances = Circumstances {
            off: &knowledge.off,
            met: &were.iter().copied().filter(has_met).map(|class| class.course.as_str()).collect(),
            is_announced: &|class| {
                reseated.contains(class.course.as_str()) || self.is_announced(class, knowledge)
            },
            is_pressing: &|class| {
                let item = self.timetable.items[&class.item_id];
                let is_declared = self.known(item).is_some_and(|before| before.is_vague);
                item.is_extra || is_declared || knowledge.in_doubt.contains(&class.item_id)
            },
            is_handed_over: &is_handed_over,
            may_pair: &|old, new| {
                let item = |class: &Version| self.timetable.items.get(&class.item_id);
                let title = |class| item(class)?.details.as_ref()?.get("title")?.as_str();
                let titles = title(old).zip(title(new));
                // As half of a move, a cancellation would be lost on whoever switched moves off.
                let is_off = item(old).is_some_and(|item| !item.now.is_on);
                // A student goes from one group to another, but a teacher has both.
                let is_for_others = old.lab_group != new.lab_group
                    && taught.contains(&(&old.course, &old.lab_group));
                titles.is_none_or(|(old, new)| fold(Some(old)) == fold(Some(new)))
                    && !is_for_others
                    && (self.hears_of_moves || !is_off)
            },
            zone,
            now,
        };
        classes::compare(&known, &agenda(&are, &self.has), &circumstances)
    }

    /// The seats in new courses of a student who gave up none. They may have looked those up before
    /// an edit that is published with their seats, so they are taken to know them as they were.
    fn only_joined(&self, knowledge: &Knowledge<'a>) -> Vec<&'a Seat> {
        if self.had == self.has || self.had.iter().any(|seat| !self.has.contains(seat)) {
            return Vec::new();
        }
        let classes = |seat: &'a Seat| {
            let versions = self.items.iter().flat_map(|item| item.versions());
            versions.filter(|class| class.kind == Kind::Class && class.course == seat.course_id)
        };
        let name = |class: &Version| fold(class.course_name.as_deref());
        let names: HashSet<_> = self.had.iter().flat_map(|seat| classes(seat)).map(name).collect();
        let is_familiar = |class: &Version| {
            names.contains(&name(class)) || knowledge.off.iter().any(|off| off.is_of(class))
        };
        let is_new = |seat: &&'a Seat| {
            let is_taken =
                |own: &&Seat| own.is_of_course(&seat.course_id, seat.course_code.as_deref());
            !self.had.iter().any(is_taken) && !classes(seat).any(is_familiar)
        };
        self.has.iter().copied().filter(is_new).collect()
    }

    fn coursework(&self, item: &'a Item, knowledge: &Knowledge<'a>) -> Option<Sides<'a>> {
        let after = item.after(self.timetable.through)?;
        // A course is the same if its name is, whatever has become of its code.
        let takes = |seat: &Seat, version: &Version| {
            seat.takes(version, &version.course)
                || version.course_name == after.course_name && seat.takes(version, &after.course)
        };
        let is_for = |version: &Version, seats: &[&Seat]| match version.kind {
            Kind::AcademicEvent => is_for_batch(version, self.standing.batch_id.as_ref()),
            _ => seats.iter().any(|seat| takes(seat, version) && seat.is_in_group(version)),
        };
        let truth = Some(after).filter(|version| version.is_on && is_for(version, &self.has));
        // A student's own add or drop is no news. What they gain or lose within a course is,
        // whether the task's group has changed or their own.
        let takes_course =
            |version: &Version, seats: &[&Seat]| seats.iter().any(|seat| takes(seat, version));
        let is_regrouped = is_for(after, &self.had) != is_for(after, &self.has)
            && takes_course(after, &self.had)
            && takes_course(after, &self.has);
        let was_theirs = |version: &Version| match takes_course(version, &self.had) {
            true => {
                is_for(version, &self.had) && (truth.is_some() || takes_course(version, &self.has))
            }
            false => is_for(version, &self.has),
        };
        let published = self.known(item).filter(|version| {
            version.is_on && !knowledge.unknown.contains(&version.item_id) && was_theirs(version)
        });
        let believed = knowledge.believed.iter().find(|old| old.item_id == after.item_id);
        let known = believed.map(|old| Cow::Borrowed(*old)).or(published.map(|old| self.own(old)));
        let is_reseated =
            is_regrouped && self.standing.seat_revisions.iter().any(|seats| self.is_news(seats));
        Some(Sides {
            known,
            truth: truth.map(|version| self.own(version)),
            has_heard_it_is_off: knowledge.off.iter().any(|off| off.is(after)),
            is_announced: is_reseated || self.is_announced(after, knowledge),
        })
    }

    /// An item as it was before its first announced change, or else before the first of any item,
    /// since a silent change counts as known. One that went along with the student's seats is taken
    /// as it was with the seats that they had.
    fn known(&self, item: &'a Item) -> Option<&'a Version> {
        let since = self.standing.since;
        let first_news = self.standing.first_news(item, self.timetable.through).or(self.first_news);
        let known = item.after(first_news.map_or(since, |change| change - 1))?;
        let went_with_seats =
            self.had != self.has && known.is_on && !self.attends(known, &self.had);
        item.after(since).filter(|_| went_with_seats).or(Some(known))
    }

    /// An exam with the student's own hall.
    fn own(&self, version: &'a Version) -> Cow<'a, Version> {
        if version.halls.is_empty() {
            return Cow::Borrowed(version);
        }
        let hall = self.name.and_then(|name| version.halls.get(&name));
        let venue = hall.or(version.venue.as_ref()).cloned();
        Cow::Owned(Version { venue, halls: BTreeMap::new(), ..version.clone() })
    }

    fn attends(&self, class: &Version, seats: &[&Seat]) -> bool {
        class.teacher_id.is_some_and(|id| Some(id) == self.name)
            || seats.iter().any(|seat| seat.takes(class, &class.course) && seat.is_in_group(class))
    }

    fn is_news<T>(&self, revision: &Revision<T>) -> bool {
        self.standing.is_news(revision, self.timetable.through)
    }

    fn is_revised(&self, item: &Item) -> bool {
        self.standing.first_news(item, self.timetable.through).is_some()
    }

    fn is_announced(&self, version: &Version, knowledge: &Knowledge<'_>) -> bool {
        knowledge.in_doubt.contains(&version.item_id)
            || self.timetable.items.get(&version.item_id).is_some_and(|item| self.is_revised(item))
    }

    fn is_too_late(&self) -> bool {
        self.items.iter().any(|item| {
            self.is_revised(item)
                && item.versions().all(|version| !version.is_ahead(self.timetable.now))
                && item.versions().any(|version| self.attends(version, &self.has))
        })
    }
}

/// How one possible state of a student's mind differs from the timetable that they last knew.
struct Knowledge<'a> {
    /// The items of which they missed the last news, and what they still believe instead.
    unknown: HashSet<Uuid>,
    believed: Vec<&'a Version>,
    in_doubt: HashSet<Uuid>,
    off: Vec<Off>,
}

/// Adds what a student needs who never got the doubtful pushes to what one needs who did.
fn merge<'a>(told: &mut Vec<Difference<'a>>, untold: Vec<Difference<'a>>, doubts: &[&Change<'_>]) {
    let in_doubt: HashSet<Uuid> =
        doubts.iter().flat_map(|change| change.sides()).map(|side| side.item_id).collect();
    // The news of a class at the time that they have in mind sets them right as it is.
    let key = |side: &Version| (side.item_id, side.starts_at.filter(|_| side.kind == Kind::Class));
    told.retain(|one| {
        one.is_announced || one.change.sides().all(|side| !in_doubt.contains(&side.item_id))
    });
    let named: HashSet<_> = told.iter().flat_map(|one| one.change.sides()).map(key).collect();
    for other in untold {
        let sides = || other.change.sides();
        if sides().any(|side| in_doubt.contains(&side.item_id))
            && (sides().any(|side| !named.contains(&key(side)))
                || told.iter().any(|one| leaves_out(&one.change, &other.change)))
        {
            told.retain(|one| one.change.old.is_some() || one.change.new != other.change.new);
            told.push(other);
        }
    }
}

/// Whether a move keeps quiet about a room or an end that is new in `other`, to the same class.
fn leaves_out(told: &Change<'_>, other: &Change<'_>) -> bool {
    let (Some(told_old), Some(old), Some(new)) = (&told.old, &other.old, &other.new) else {
        return false;
    };
    new.kind == Kind::Class
        && told.new == other.new
        && (told_old.room() == new.room() && old.room() != new.room()
            || told_old.length() == new.length() && old.length() != new.length())
}
