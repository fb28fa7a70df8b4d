//! Makes one push of all that a student has to hear, and notes what they then know.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use chrono::TimeDelta;
use serde::Serialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::input::{Memory, NewsInput, Outcome, Person, Timetable};
use super::vars::Reader;
use super::{Change, Difference, Kind, Off, Verb};
use crate::Instant;
use crate::push::Catalogue;
use crate::push::batch::UNDER_WAY;
use crate::push::decide::{Candidate, Facts};
use crate::zone::Zone;

/// News of a class that begins this soon may use the places that the cap keeps for it.
const IMMINENT: TimeDelta = TimeDelta::hours(1);
const MOVE: &str = "class_rescheduled";

/// What to note once a student's news has been sent, or dropped for good.
#[derive(Clone, Debug, Serialize)]
pub struct Telling {
    pub user_id: Uuid,
    pub dedup_key: String,
    notification_type: String,
    urgent: bool,
    /// Nothing has changed for the student, so the log is spared their row.
    pub is_empty: bool,
    through: i64,
    /// The lists of the changes that the push stands for; none if it is not sent.
    pub change_lists: Option<Vec<Uuid>>,
    /// The keys of the earlier pushes whose doubt this one ends.
    doubts: Vec<String>,
    #[serde(flatten)]
    knowledge: Knowledge,
    #[serde(skip)]
    if_unsent: Missed,
}

#[derive(Clone, Debug, Default, Serialize)]
struct Knowledge {
    memory: Memory,
    /// The courses that the student's next news must look at, whatever changes.
    courses: BTreeSet<String>,
}

/// What a student holds who never gets the push: their earlier `off`, and these lists as missed.
#[derive(Clone, Debug, Default)]
struct Missed(Vec<Off>, Vec<Rc<ChangeList>>);

/// The changes to one course that a push stands for. All who are told the same share one list.
#[derive(Debug, Serialize)]
pub struct ChangeList {
    pub id: Uuid,
    through: i64,
    item_ids: BTreeSet<Uuid>,
    courses: BTreeSet<String>,
    changes: Box<RawValue>,
    #[serde(skip)]
    owned: Vec<Change<'static>>,
}

/// A change as it is stored for `attendrix.notification_changes`.
#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    change: &'a Change<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_reassigned: bool,
}

impl<'a> Listed<'a> {
    fn course(&self) -> &'a str {
        &self.change.subject().course
    }
}

/// The news of a batch.
#[derive(Default)]
pub struct Worded {
    pub tellings: Vec<Telling>,
    pub lists: HashMap<Uuid, Rc<ChangeList>>,
}

impl Telling {
    /// About how many changes it takes to store.
    pub fn weight(&self) -> usize {
        let Memory { off, missed } = &self.knowledge.memory;
        1 + off.len() + missed.len()
    }

    /// The student never gets the push, and so believes what they did before.
    pub fn unsent(mut self) -> Self {
        let Missed(off, lists) = std::mem::take(&mut self.if_unsent);
        let mut missed = self.knowledge.memory.missed;
        missed.extend(lists.iter().flat_map(|list| list.owned.iter().cloned()));
        Self { knowledge: Knowledge::new(off, missed), change_lists: None, ..self }
    }

    /// The student never gets the push, and has had its news some other way.
    pub fn dropped(self) -> Self {
        Self { change_lists: None, ..self }
    }
}

impl Knowledge {
    fn new(off: Vec<Off>, missed: Vec<Change<'static>>) -> Self {
        let sides = missed.iter().flat_map(Change::sides).filter(|side| side.kind == Kind::Class);
        let courses = sides.map(|side| side.course.clone()).collect();
        Self { memory: Memory { off, missed }, courses }
    }
}

/// Turns each candidate that is news into an ordinary one: with its type and variables, or with the
/// reason why it has none.
pub fn word(
    candidates: &mut [Candidate],
    input: &NewsInput,
    catalogue: &Catalogue,
    zone: Zone,
    now: Instant,
) -> Worded {
    let timetable = Timetable::new(input, zone, now);
    let people: HashMap<Uuid, &Person> =
        input.people.iter().map(|person| (person.user_id, person)).collect();
    let mut desk = Desk {
        timetable: &timetable,
        through: input.through,
        catalogue,
        zone,
        now,
        lists: HashMap::new(),
    };
    let mut alike: HashMap<_, Vec<_>> = HashMap::new();
    for candidate in candidates.iter_mut().filter(|candidate| candidate.is_news()) {
        let person = people.get(&candidate.user_id);
        let Some(person) = person.filter(|person| person.dedup_key == candidate.dedup_key) else {
            candidate.facts = Some(Facts::Superseded("a newer change took its place".into()));
            continue;
        };
        let hears_of_moves = switched_off(MOVE, Some(MOVE), person, catalogue).is_none();
        let key = (&person.standing, timetable.name_of(person), hears_of_moves);
        alike.entry(key).or_default().push((candidate, person));
    }
    let mut tellings = Vec::new();
    for ((standing, name, hears_of_moves), members) in alike {
        let outcome = timetable.outcome(standing, name, hears_of_moves);
        for (candidate, person) in members {
            tellings.push(desk.word(candidate, person, &outcome));
        }
    }
    let lists = desk.lists.into_values().flatten().map(|list| (list.id, list));
    Worded { tellings, lists: lists.collect() }
}

struct Desk<'a, 't> {
    timetable: &'t Timetable<'a>,
    through: i64,
    catalogue: &'t Catalogue,
    zone: Zone,
    now: Instant,
    /// By the item of their first change.
    lists: HashMap<Uuid, Vec<Rc<ChangeList>>>,
}

impl<'a> Desk<'a, '_> {
    fn word(
        &mut self,
        candidate: &mut Candidate,
        person: &Person,
        outcome: &Outcome<'a>,
    ) -> Telling {
        let (now, standing) = (self.now, &person.standing);
        let mut all: Vec<_> = outcome.differences.iter().filter(|one| one.is_announced).collect();
        all.sort_by_key(|one| {
            let subject = one.change.subject();
            let soonest = one.change.sides().filter_map(|side| side.starts_at).min();
            (soonest.is_none(), soonest, &subject.course_name, &subject.title)
        });
        let catalogue = self.catalogue;
        let stop = |one: &&Difference<'_>| stop(&one.change, person, catalogue);
        let (wanted, unwanted): (Vec<_>, Vec<_>) =
            all.iter().copied().partition(|one| stop(one).is_none());
        let sides = || wanted.iter().flat_map(|one| one.change.sides());

        if let Some(name) = type_of_all(if wanted.is_empty() { &all } else { &wanted }) {
            candidate.notification_type = name.to_owned();
            candidate.urgent = catalogue.types.get(name).is_some_and(|kind| kind.urgent);
        }
        candidate.can_wait = !sides().any(|side| {
            matches!(side.kind, Kind::Class | Kind::Exam)
                && side.is_ahead(now)
                && side.starts_at.is_some_and(|start| start - now <= IMMINENT)
        });
        let ends: Option<Vec<Instant>> = sides().map(|side| side.matters_until()).collect();
        if let Some(last) = ends.into_iter().flatten().max().filter(|last| *last > now) {
            candidate.expires_at = candidate.expires_at.min(last);
        }
        candidate.subject = match wanted[..] {
            [one] => Some(one.change.subject()).map(|item| match item.kind {
                Kind::Class => format!("class:{}", item.item_id),
                _ => format!("task:{}", item.item_id),
            }),
            _ => None,
        };
        // They may have just lost the only class that showed them to be a teacher.
        if sides().any(|side| side.teacher_id == Some(person.user_id)) {
            candidate.is_teacher = true;
        }
        let lists = self.lists_of(&wanted);
        candidate.change_lists = lists.iter().map(|list| list.id).collect();

        let zone = self.zone.unless_named(candidate.time_zone.as_deref());
        let reader = Reader {
            user_id: person.user_id,
            is_teacher: candidate.is_teacher,
            items: &self.timetable.items,
            zone,
            now,
        };
        let mut stops = unwanted.iter().filter_map(stop);
        let must_wait = must_follow_a_notice(person, &wanted);
        candidate.facts = Some(if must_wait {
            // One that is not claimed may wait out a whole outage of its channel.
            let is_near = standing.notices.iter().any(|notice| notice.is_claimed);
            let pause = TimeDelta::milliseconds(if is_near { 250 } else { 2000 });
            Facts::Later { until: now + pause, cause: UNDER_WAY.to_owned() }
        } else if let Some(unknown) = stops.clone().find(|why| matches!(why, Facts::Unknown(_))) {
            unknown
        } else if let [one] = wanted[..] {
            Facts::Vars(reader.vars_of_one(one))
        } else if !wanted.is_empty() {
            Facts::Vars(reader.vars_of_many(&wanted))
        } else if let Some(why) = stops.next() {
            why
        } else if outcome.is_too_late {
            Facts::Expired("the class had already ended".into())
        } else {
            Facts::Superseded("all is as the student knows it".into())
        });

        let mut off = standing.memory.off.clone();
        off.retain(|off| off.until.is_none_or(|until| until > now));
        let mut missed = self.still_missed(person, outcome);
        missed.extend(unwanted.iter().map(|one| one.change.clone().into_owned()));
        Telling {
            user_id: candidate.user_id,
            dedup_key: candidate.dedup_key.clone(),
            notification_type: candidate.notification_type.clone(),
            urgent: candidate.urgent,
            is_empty: all.is_empty() && !outcome.is_too_late && !must_wait,
            through: self.through,
            change_lists: Some(candidate.change_lists.clone()),
            doubts: standing.doubts().map(|notice| notice.dedup_key.clone()).collect(),
            knowledge: Knowledge::new(off_after(&off, &wanted), missed),
            if_unsent: Missed(off, lists),
        }
    }

    fn lists_of(&mut self, told: &[&Difference<'a>]) -> Vec<Rc<ChangeList>> {
        let mut changes: Vec<Listed<'_>> = (told.iter())
            .map(|one| Listed { change: &one.change, is_reassigned: one.is_reassigned })
            .collect();
        changes.sort_by_key(Listed::course);
        let courses = changes.chunk_by(|one, other| one.course() == other.course());
        let list = |changes: &[Listed<'_>]| {
            let alike = self.lists.entry(changes[0].change.subject().item_id).or_default();
            let is_same =
                |list: &&Rc<ChangeList>| changes.iter().map(|one| one.change).eq(&list.owned);
            alike.iter().find(is_same).cloned().unwrap_or_else(|| {
                let list = Rc::new(ChangeList::new(changes, self.through));
                alike.push(Rc::clone(&list));
                list
            })
        };
        courses.map(list).collect()
    }

    /// What the student missed earlier, as far as it still differs and is not news again.
    fn still_missed(&self, person: &Person, outcome: &Outcome<'a>) -> Vec<Change<'static>> {
        let earlier = &person.standing.memory.missed;
        let items: HashSet<Uuid> =
            earlier.iter().flat_map(Change::sides).map(|side| side.item_id).collect();
        let compared = (outcome.differences.iter().filter(|one| !one.is_announced))
            .filter(|one| one.change.sides().any(|side| items.contains(&side.item_id)))
            .map(|one| one.change.clone().into_owned());
        let uncompared = earlier.iter().filter(|change| {
            let subject = change.subject();
            let was_compared = self.timetable.items.contains_key(&subject.item_id)
                && person.standing.courses.contains(&subject.course);
            subject.kind != Kind::Class
                && !was_compared
                && change.sides().any(|side| side.is_ahead(self.now))
        });
        compared.chain(uncompared.cloned()).collect()
    }
}

impl ChangeList {
    /// How many changes it takes to store.
    pub fn weight(&self) -> usize {
        self.owned.len()
    }

    fn new(changes: &[Listed<'_>], through: i64) -> Self {
        let json = serde_json::value::to_raw_value(changes).expect("changes are plain data");
        // With the change's number in it, an old list is never taken up again as it is pruned.
        let digest = Sha256::new().chain_update(through.to_be_bytes()).chain_update(json.get());
        let sides = || changes.iter().flat_map(|one| one.change.sides());
        Self {
            id: Uuid::from_slice(&digest.finalize()[..16]).expect("sixteen bytes"),
            through,
            item_ids: sides().map(|side| side.item_id).collect(),
            courses: sides().map(|side| side.course.clone()).collect(),
            changes: json,
            owned: changes.iter().map(|one| one.change.clone().into_owned()).collect(),
        }
    }
}

/// Whether an earlier push may yet arrive, and must not arrive after this one.
fn must_follow_a_notice(person: &Person, told: &[&Difference<'_>]) -> bool {
    person.standing.notices.iter().any(|notice| {
        if notice.is_in_doubt {
            return notice.is_claimed;
        }
        let earlier = notice.changes.iter().flat_map(Change::sides);
        let times: HashSet<_> = earlier.map(|side| (&side.course_name, side.starts_at)).collect();
        let mut sides = told.iter().flat_map(|one| one.change.sides());
        sides.any(|side| {
            side.kind == Kind::Class && times.contains(&(&side.course_name, side.starts_at))
        })
    })
}

/// What the student has heard is off, once they have been told this.
fn off_after(earlier: &[Off], told: &[&Difference<'_>]) -> Vec<Off> {
    let named = |off: &Off| told.iter().flat_map(|one| one.change.sides()).any(|side| off.is(side));
    let cancelled = told.iter().filter(|one| one.change.verb == Verb::Cancelled);
    let kept = earlier.iter().filter(|off| !named(off)).cloned();
    let moved = told.iter().filter(|one| one.ends_slot).filter_map(|one| one.change.old.as_deref());
    kept.chain(cancelled.map(|one| Off::of(one.change.subject())))
        .chain(moved.map(|class| Off { has_moved: true, ..Off::of(class) }))
        .collect()
}

fn type_of(change: &Change<'_>) -> &'static str {
    match (change.subject().kind, change.verb) {
        (Kind::Class, Verb::Cancelled) => "class_cancelled",
        (Kind::Class, Verb::Added) => "extra_class_added",
        (Kind::Class, Verb::Restored | Verb::Moved) => MOVE,
        (Kind::AcademicEvent, _) => "academic_event_changed",
        (_, Verb::Added) => "task_published",
        _ => "task_changed",
    }
}

/// A digest with no class keeps the type of its changes, and with it their regard for quiet hours.
fn type_of_all(all: &[&Difference<'_>]) -> Option<&'static str> {
    let has = |kind| all.iter().any(|one| one.change.subject().kind == kind);
    Some(match all {
        [] => return None,
        [one] => type_of(&one.change),
        _ if has(Kind::Class) => "timetable_changed",
        _ if has(Kind::AcademicEvent) => "academic_event_changed",
        _ if all.iter().all(|one| one.change.verb == Verb::Added) => "task_published",
        _ => "task_changed",
    })
}

/// Why the student is not to hear this.
fn stop(change: &Change<'_>, person: &Person, catalogue: &Catalogue) -> Option<Facts> {
    let name = type_of(change);
    let switch = match (change.subject().kind, change.verb) {
        (_, Verb::Restored) => None,
        (Kind::Exam, Verb::Cancelled | Verb::Moved) => Some("exam_reminder"),
        _ => Some(name),
    };
    switched_off(name, switch, person, catalogue)
}

/// Whether a type is off for everyone, or the student's own switch for it is.
fn switched_off(
    name: &str,
    switch: Option<&str>,
    person: &Person,
    catalogue: &Catalogue,
) -> Option<Facts> {
    if catalogue.types.get(name).is_some_and(|kind| !kind.enabled) {
        return Some(Facts::SwitchedOff("this type is switched off for everyone".into()));
    }
    person.switches.get(switch?).cloned()
}
