//! The differences between two agendas of classes. `docs/timetable-office.md` states the rules.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use chrono::{Datelike, NaiveTime, TimeDelta, Weekday};

use super::{Change, Difference, Off, Verb, Version, fold};
use crate::Instant;
use crate::zone::Zone;

/// Rows of one course in one room with no longer a break between them are one stretch.
const LONGEST_BREAK: TimeDelta = TimeDelta::minutes(15);
/// A loss and a gain that are further apart are a move only if they are the same row.
const LONGEST_MOVE: TimeDelta = TimeDelta::days(14);

/// A student's classes, past ones too, and the courses in which they have a seat.
#[derive(Clone, Default)]
pub struct Agenda<'a> {
    pub classes: Vec<&'a Version>,
    pub courses: Vec<&'a str>,
}

pub struct Circumstances<'a, 'c> {
    /// The classes that the student has heard are off.
    pub off: &'c [Off],
    /// The courses that had begun to meet when the student last knew the timetable.
    pub met: &'c HashSet<&'a str>,
    /// False for a class whose loss or gain was published in silence.
    pub is_announced: &'c dyn Fn(&Version) -> bool,
    /// A gain that is told however routine it looks.
    pub is_pressing: &'c dyn Fn(&Version) -> bool,
    /// A gain that another teacher had. It is always told, and is not back on, since it was not off.
    pub is_handed_over: &'c dyn Fn(&Version) -> bool,
    /// Whether a loss and a gain that share neither row nor start may be one move.
    pub may_pair: &'c dyn Fn(&Version, &Version) -> bool,
    /// Whose weeks the weekly slots follow.
    pub zone: Zone,
    pub now: Instant,
}

/// A course as students know it: by its name, or else by its id.
type Course = usize;

/// A class as a student would write it down.
struct Entry<'a> {
    course: Course,
    start: Instant,
    end: Instant,
    room: String,
    class: &'a Version,
    /// Its number among its course's classes, and among those of its weekly slot.
    places: (i32, i32),
}

type Span<'e> = (Course, &'e str, Instant, Instant);
type Slot = (Course, Weekday, NaiveTime);

impl Entry<'_> {
    fn span(&self) -> Span<'_> {
        (self.course, &self.room, self.start, self.end)
    }

    fn slot(&self, zone: Zone) -> Slot {
        slot_at(self.course, self.start, zone)
    }
}

fn slot_at(course: Course, start: Instant, zone: Zone) -> Slot {
    let local = zone.local(start);
    (course, local.weekday(), local.time())
}

fn last_of_slots(entries: &[Entry<'_>], zone: Zone) -> HashMap<Slot, Instant> {
    entries.iter().map(|class| (class.slot(zone), class.start)).collect()
}

pub fn compare<'a>(
    known: &Agenda<'a>,
    truth: &Agenda<'a>,
    at: &Circumstances<'a, '_>,
) -> Vec<Difference<'a>> {
    let courses = Courses::of(known, truth);
    let old = entries(known, |class| courses.before(class), at.zone);
    let new = entries(truth, |class| courses.after(&class.course), at.zone);
    let (mut lost, mut gained) = (only_in(&old, &new, at.now), only_in(&new, &old, at.now));

    let (vacated, off): (Vec<&Off>, Vec<&Off>) =
        at.off.iter().filter(|off| off.until > Some(at.now)).partition(|off| off.has_moved);
    // A student who is a class short in a course hears of every gain in it.
    let mut short: HashSet<Course> = (new.chunk_by(|one, other| one.course == other.course))
        .filter(|classes| off.iter().any(|off| off.is_of(classes[0].class)))
        .map(|classes| classes[0].course)
        .collect();
    let took: HashSet<Course> = known.courses.iter().map(|id| courses.seat_before(id)).collect();
    let takes: HashSet<Course> = truth.courses.iter().map(|id| courses.after(id)).collect();
    let (joined, left) = (&takes - &took, &took - &takes);
    if !joined.is_empty() && lost.iter().any(|class| left.contains(&class.course)) {
        short.extend(joined);
    } else {
        lost.retain(|class| !left.contains(&class.course));
        gained.retain(|class| !joined.contains(&class.course) || short.contains(&class.course));
    }

    let difference = |verb, old: Option<&Entry<'a>>, new: Option<&Entry<'a>>| {
        let sides = [old, new].map(|side| side.map(|entry| entry.class));
        let [old_side, new_side] = sides.map(|side| side.map(Cow::Borrowed));
        let change = Change { verb, old: old_side, new: new_side };
        let week = |entry: &Entry<'_>| (0, at.zone.local(entry.start).num_days_from_ce() / 7);
        let (place_in_course, place_in_slot) =
            old.map(|entry| entry.places).or_else(|| new.map(week)).unwrap_or_default();
        let is_announced = sides.into_iter().flatten().any(at.is_announced);
        let slot_offset = old.zip(new).map_or(0, |(old, new)| new.places.1 - old.places.1);
        let plain = Difference::new(change, is_announced);
        Difference { place_in_course, place_in_slot, slot_offset, ..plain }
    };
    let moved = |(old, new)| difference(Verb::Moved, Some(old), Some(new));
    let mut all: Vec<_> = changes_of_teacher(&old, &new, at.now).map(moved).collect();

    let same_id = |old: &Entry<'_>, new: &Entry<'_>| old.class.course == new.class.course;
    let is_near = |old: &Entry<'_>, new: &Entry<'_>| {
        (old.start - new.start).abs() <= LONGEST_MOVE && (at.may_pair)(old.class, new.class)
    };
    let (lost, gained) = (&mut lost, &mut gained);
    let mut pairs = pair(lost, gained, |old, new| old.class.app_id == new.class.app_id);
    pairs.extend(pair(lost, gained, |old, new| same_id(old, new) && old.start == new.start));
    // What changed in silence is no guess at where another class went.
    let is_silent = |entry: &mut &Entry<'_>| !(at.is_announced)(entry.class);
    let silently_lost: Vec<_> = lost.extract_if(.., is_silent).collect();
    let silently_gained: Vec<_> = gained.extract_if(.., is_silent).collect();
    // Where one has no partner, the order of time would give each later class the wrong one.
    let mut surplus: HashMap<Course, i32> = HashMap::new();
    lost.iter().for_each(|old| *surplus.entry(old.course).or_default() += 1);
    gained.iter().for_each(|new| *surplus.entry(new.course).or_default() -= 1);
    for days in [1, 7] {
        let period = |entry: &Entry<'_>| (at.zone.local(entry.start).num_days_from_ce() - 1) / days;
        pairs.extend(pair(lost, gained, |old, new| {
            surplus[&old.course] != 0
                && same_id(old, new)
                && is_near(old, new)
                && period(old) == period(new)
        }));
    }
    pairs.extend(pair(lost, gained, |old, new| same_id(old, new) && is_near(old, new)));
    pairs.extend(pair(lost, gained, |old, new| old.start == new.start));
    pairs.extend(pair(lost, gained, is_near));

    let announced = pairs
        .iter()
        .filter(|(old, new)| (at.is_announced)(old.class) || (at.is_announced)(new.class));
    short.extend(announced.map(|(old, _)| old.course).chain(lost.iter().map(|old| old.course)));
    let (old_ends, new_ends) = (last_of_slots(&old, at.zone), last_of_slots(&new, at.zone));
    all.extend(pairs.into_iter().map(|(old, new)| {
        let slot = old.slot(at.zone);
        let is_cut = new_ends.get(&slot).is_some_and(|last| *last < old.start);
        Difference { ends_slot: is_cut && old_ends[&slot] == old.start, ..moved((old, new)) }
    }));

    let mut newcomers: HashMap<Instant, &Entry<'a>> =
        gained.iter().map(|class| (class.start, *class)).collect();
    let mut replacements = HashSet::new();
    for class in lost.iter().chain(&silently_lost) {
        let replaced_by = newcomers.remove(&class.start).map(|entry| entry.class);
        replacements.extend(replaced_by.map(|class| class.item_id));
        let later =
            new.partition_point(|next| (next.course, next.start) < (class.course, class.start));
        let next = (new[later..].iter().take_while(|next| next.course == class.course))
            .find(|next| next.end > at.now)
            .map(|next| next.class);
        all.push(Difference {
            next,
            replaced_by,
            ..difference(Verb::Cancelled, Some(class), None)
        });
    }

    if !gained.is_empty() || !silently_gained.is_empty() {
        let met: HashSet<Course> = at.met.iter().filter_map(|id| courses.find(id)).collect();
        for class in gained.iter().chain(&silently_gained) {
            let slot = class.slot(at.zone);
            let was_vacated = |off: &&Off| {
                let last = off.starts_at.filter(|last| class.start <= *last);
                last.is_some_and(|last| slot_at(class.course, last, at.zone) == slot)
                    && off.is_of(class.class)
            };
            let continues = old_ends.get(&slot).is_some_and(|last| class.start > *last)
                && !vacated.iter().any(was_vacated);
            let is_routine = continues || !met.contains(&class.course);
            let is_handed_over = (at.is_handed_over)(class.class);
            if !is_routine
                || is_handed_over
                || short.contains(&class.course)
                || replacements.contains(&class.class.item_id)
                || (at.is_pressing)(class.class)
            {
                let is_back = !is_handed_over && off.iter().any(|off| off.is(class.class));
                all.push(difference(
                    if is_back { Verb::Restored } else { Verb::Added },
                    None,
                    Some(class),
                ));
            }
        }
    }
    all
}

/// In order of course and time, each once.
fn entries<'a>(
    agenda: &Agenda<'a>,
    course: impl Fn(&Version) -> Course,
    zone: Zone,
) -> Vec<Entry<'a>> {
    let entry = |class: &&'a Version| {
        // No true room matches one that nobody knows.
        let room = if class.is_vague { " ".to_owned() } else { class.room() };
        let (start, end) = class.starts_at.zip(class.ends_at)?;
        Some(Entry { course: course(class), start, end, room, class, places: (0, 0) })
    };
    let mut entries: Vec<Entry<'a>> = agenda.classes.iter().filter_map(entry).collect();
    entries.sort_by(|one, other| {
        let key = |entry: &Entry<'_>| (entry.course, entry.start, entry.end);
        let rest = || (&one.room, one.class.item_id).cmp(&(&other.room, other.class.item_id));
        key(one).cmp(&key(other)).then_with(rest)
    });
    entries.dedup_by(|one, other| one.span() == other.span());
    let mut in_slot: HashMap<Slot, i32> = HashMap::new();
    for (number, entry) in (0..).zip(&mut entries) {
        let count = in_slot.entry(entry.slot(zone)).or_default();
        *count += 1;
        entry.places = (number, *count);
    }
    entries
}

/// The whole stretch that each entry is a part of.
fn stretches<'e>(entries: &'e [Entry<'_>]) -> Vec<Span<'e>> {
    let mut spans: Vec<Span<'e>> = Vec::new();
    let mut latest: HashMap<(Course, &str), usize> = HashMap::new();
    let mut stretch_of = |entry: &'e Entry<'_>| {
        let at = latest.entry((entry.course, &entry.room)).or_insert(spans.len());
        match spans.get_mut(*at) {
            Some((.., end)) if entry.start <= *end + LONGEST_BREAK => *end = entry.end.max(*end),
            _ => {
                *at = spans.len();
                spans.push(entry.span());
            }
        }
        *at
    };
    let places: Vec<usize> = entries.iter().map(&mut stretch_of).collect();
    places.into_iter().map(|at| spans[at]).collect()
}

/// The classes of `one` that have not ended, and that `other` has neither as rows nor as a stretch.
fn only_in<'e, 'a>(one: &'e [Entry<'a>], other: &[Entry<'a>], now: Instant) -> Vec<&'e Entry<'a>> {
    let rows: HashSet<Span<'_>> = other.iter().map(Entry::span).collect();
    let wholes: HashSet<Span<'_>> = stretches(other).into_iter().collect();
    (one.iter().zip(stretches(one)))
        .filter(|(entry, whole)| {
            entry.end > now && !rows.contains(&entry.span()) && !wholes.contains(whole)
        })
        .map(|(entry, _)| entry)
        .collect()
}

fn changes_of_teacher<'e, 'a>(
    old: &'e [Entry<'a>],
    new: &'e [Entry<'a>],
    now: Instant,
) -> impl Iterator<Item = (&'e Entry<'a>, &'e Entry<'a>)> {
    let has_teacher = move |entry: &&Entry<'_>| {
        entry.end > now && (entry.class.teacher_id.is_some() || entry.class.teacher_name.is_some())
    };
    let taught: HashMap<Span<'_>, &Entry<'a>> =
        new.iter().filter(has_teacher).map(|entry| (entry.span(), entry)).collect();
    (old.iter().filter(has_teacher))
        .filter_map(move |old| Some((old, *taught.get(&old.span())?)))
        .filter(|(old, new)| old.class.has_another_teacher(new.class))
}

/// Takes out each loss, in order of time, with the first gain of its course that fits.
fn pair<'e, 'a>(
    lost: &mut Vec<&'e Entry<'a>>,
    gained: &mut Vec<&'e Entry<'a>>,
    fits: impl Fn(&Entry<'a>, &Entry<'a>) -> bool,
) -> Vec<(&'e Entry<'a>, &'e Entry<'a>)> {
    let mut pairs = Vec::new();
    lost.retain(|old| {
        let first = gained.partition_point(|new| new.course < old.course);
        let mut of_course = gained[first..].iter().take_while(|new| new.course == old.course);
        let found = of_course.position(|new| fits(old, new));
        pairs.extend(found.map(|at| (*old, gained.remove(first + at))));
        found.is_none()
    });
    pairs
}

/// What each course id stands for, before and after.
struct Courses<'a> {
    before: HashMap<(&'a str, Option<&'a str>), Course>,
    after: HashMap<&'a str, Course>,
}

impl<'a> Courses<'a> {
    fn of(known: &Agenda<'a>, truth: &Agenda<'a>) -> Self {
        let label = |class: &'a Version| (class.course.as_str(), class.course_name.as_deref());
        let labels = |agenda: &Agenda<'a>| {
            let mut samples = agenda.classes.clone();
            samples.sort_by_key(|class| label(class));
            samples.dedup_by_key(|class| label(class));
            let named =
                samples.into_iter().map(|class| (class, fold(class.course_name.as_deref())));
            named.collect::<Vec<_>>()
        };
        let (old, new) = (labels(known), labels(truth));
        let mut numbers: HashMap<String, Course> = HashMap::new();
        let mut number = |name: &str| {
            let next = numbers.len();
            *numbers.entry(name.to_owned()).or_insert(next)
        };
        let mut after: HashMap<&str, Course> =
            new.iter().map(|(class, name)| (class.course.as_str(), number(name))).collect();

        let bears = |side: &[(&Version, String)], id: &str, name: &str| {
            side.iter().any(|(class, own)| class.course == id && own == name)
        };
        let mut before = HashMap::new();
        for (class, name) in &old {
            let id = class.course.as_str();
            // A name that has passed to another id counts for more than the id that bore it.
            let has_passed =
                (new.iter()).any(|(heir, own)| own == name && !bears(&old, &heir.course, name));
            let by_id = after
                .get(id)
                .copied()
                .or_else(|| after.get(heir_of_nameless(class, known, truth)?).copied());
            before.insert(
                label(class),
                by_id.filter(|_| !has_passed).unwrap_or_else(|| number(name)),
            );
        }
        // A course that has lost all its classes, and then one that never had any.
        for (class, _) in &old {
            after.entry(&class.course).or_insert(before[&label(class)]);
        }
        for id in known.courses.iter().chain(&truth.courses) {
            after.entry(id).or_insert_with(|| number(&format!(" {id}")));
        }
        Self { before, after }
    }

    fn before(&self, class: &Version) -> Course {
        let label = (class.course.as_str(), class.course_name.as_deref());
        // The map's keys outlive this label, which a plain look-up would not allow.
        let map: &HashMap<(&str, Option<&str>), Course> = &self.before;
        map[&label]
    }

    fn after(&self, id: &str) -> Course {
        self.after[id]
    }

    fn seat_before(&self, id: &str) -> Course {
        let own = self.before.iter().filter(|((own, _), _)| *own == id);
        own.map(|(_, course)| *course).min().unwrap_or_else(|| self.after(id))
    }

    fn find(&self, id: &str) -> Option<Course> {
        self.after.contains_key(id).then(|| self.seat_before(id))
    }
}

/// The id that a course's rows now have, if the old id or the new has no name of its own. That is
/// how a course looks while its id is being renamed, one table after another.
fn heir_of_nameless<'a>(
    sample: &Version,
    known: &Agenda<'a>,
    truth: &Agenda<'a>,
) -> Option<&'a str> {
    let is_nameless = |class: &Version| class.course_name == class.course_code;
    let rows: HashSet<_> = (known.classes.iter())
        .filter(|class| class.course == sample.course)
        .map(|class| (class.app_id, class.starts_at))
        .collect();
    let heir =
        truth.classes.iter().find(|class| rows.contains(&(class.app_id, class.starts_at)))?;
    (is_nameless(sample) || is_nameless(heir)).then_some(&heir.course)
}
