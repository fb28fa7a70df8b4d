//! Which planned class is which stored one, so that ids stay, and edits by hand with them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use attendrix_rules::Instant;
use attendrix_rules::identity::pair_up;
use chrono::{Datelike, NaiveDate, TimeDelta};
use uuid::Uuid;

use super::audiences::covers;
use super::edits::{Edited, MovedSlots, SetAside, differs, unedited, with_edits, with_edits_of};
use super::planned::closed_days;
use crate::college::{Class, College, Course};
use crate::memory::Memory;
use crate::term::Calendar;
use crate::text::{Text, fold};

/// A class that differs, by its place among those before and those after.
pub struct Step {
    pub was: Option<usize>,
    pub becomes: Option<usize>,
}

#[derive(Default)]
pub struct Merged {
    pub classes: Vec<Class>,
    pub lessons: Vec<Option<usize>>,
    pub steps: Vec<Step>,
    /// Edits by hand that are lost.
    pub overruled: Vec<Class>,
    /// Edited classes to which the sheet has added a group.
    pub widened: Vec<Class>,
}

/// A stored class, and how the last sheet had it.
struct Stored<'a> {
    at: usize,
    class: &'a Class,
    unedited: Option<Box<Class>>,
}

impl Stored<'_> {
    fn sheet(&self) -> &Class {
        self.unedited.as_deref().unwrap_or(self.class)
    }
}

pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The planned classes come with their lessons, term by term. The first is the import's own.
pub fn merge(
    before: &College,
    mut terms: Vec<Vec<(Class, usize)>>,
    courses: &[Course],
    closed: &HashMap<NaiveDate, Text>,
    memory: &mut Memory,
    calendar: Calendar,
    now: Instant,
) -> Merged {
    // The first import brings its past, by which the extension knows that a course has met.
    for term in &mut terms {
        term.retain(|(class, _)| class.starts_at > now || before.memory.is_empty());
    }
    let planned: Vec<_> = terms.iter().flatten().map(|(class, _)| class).collect();
    let (mut merged, mut stored) = (Merged::default(), Vec::new());
    for (at, class) in before.classes.iter().enumerate() {
        let one = Stored { at, class, unedited: unedited(class).map(Box::new) };
        let has_season = memory.seasons.iter().any(|season| season.has(&class.course_id));
        if one.sheet().starts_at > now && has_season {
            stored.push(one)
        } else {
            merged.keep(class)
        }
    }
    stored.sort_by_cached_key(|one| (one.sheet().starts_at, one.class.id));
    let partners = partners(&stored, &planned, &before.courses, courses, calendar);
    let rooms: HashSet<_> = planned.iter().filter_map(|class| class.room.clone()).collect();
    let mut aside = SetAside::of(&memory.set_aside, now);

    let was_closed = closed_days(&before.holidays);
    let edits = stored.iter().filter_map(|one| Some((one.class, one.unedited.as_deref()?)));
    let moved = MovedSlots::of(edits.clone(), [&was_closed, closed], calendar);
    let edited = Edited::of(edits, now);

    let mut is_paired = vec![false; stored.len()];
    // By course and label, what its classes are now for, unless they differ in that.
    let mut heirs = HashMap::new();
    let planned = terms.into_iter().enumerate().flat_map(|(place, term)| {
        term.into_iter().map(move |(class, lesson)| (class, (place == 0).then_some(lesson)))
    });
    for ((mut class, lesson), partner) in planned.zip(partners) {
        let Some(partner) = partner else {
            class.id = Uuid::new_v4();
            if let Some(whole) = edited.whole_of(&class) {
                merged.put(None, with_edits_of(whole.clone(), class), lesson);
            // Nobody need hear of a class that was never on.
            } else if !class.is_cancelled {
                merged.put(None, aside.restore(class), lesson);
            }
            continue;
        };
        let old = &stored[partner];
        is_paired[partner] = true;
        class.id = old.class.id;
        if is_respelt(&old.sheet().room, &class.room, &rooms) {
            class.room = old.sheet().room.clone();
        }
        let (was, is) = (audience(old.sheet()), audience(&class));
        heirs.entry(was).or_insert_with(|| Some(is.clone())).take_if(|heir| *heir != is);
        let class = match &old.unedited {
            _ if old.class.starts_at <= now => old.class.clone(),
            Some(sheet) if keeps_edit(old.class, sheet, &class, calendar) => {
                let rooms = [&old.class.room, &sheet.room, &class.room];
                let is_rehoused =
                    rooms[0] != rooms[1] && rooms[1] != rooms[2] && rooms[2] != rooms[0];
                merged.overruled.extend(is_rehoused.then(|| old.class.clone()));
                let is_wider = is_part(&sheet.lab_group, &class.lab_group);
                if is_wider && differs(old.class, sheet) {
                    merged.widened.push(old.class.clone());
                }
                let mut class = with_edits(old.class, sheet, class);
                moved.follow_holidays(old.class, sheet, &mut class);
                class
            }
            // The sheet now lists a class that was added by hand, and then called off.
            None if !old.class.is_imported && old.class.is_cancelled => old.class.clone(),
            _ => {
                merged.overruled.extend(aside.put(old.class));
                aside.restore(class)
            }
        };
        merged.put(Some(old), class, lesson);
    }
    for (old, _) in stored.iter().zip(is_paired).filter(|(_, is_paired)| !is_paired) {
        if old.class.starts_at <= now {
            merged.keep(old.class);
        } else if old.class.is_imported {
            merged.overruled.extend(aside.put(old.class));
            merged.steps.push(Step { was: Some(old.at), becomes: None });
        } else {
            // One that was added by hand follows its group to a new name. It neither loses a group
            // nor gains one when the sheet splits or joins other classes.
            let own = &old.class.lab_group;
            let heir = (heirs.get(&audience(old.class)).cloned().flatten())
                .filter(|(_, new)| !is_part(own, new) && !is_part(new, own));
            let (course_id, lab_group) = heir.unwrap_or_else(|| audience(old.class));
            merged.put(Some(old), Class { course_id, lab_group, ..old.class.clone() }, None);
        }
    }
    memory.set_aside = aside.into_classes();
    merged
}

/// The sheet has left its start, or has caught up with the edit. Whatever called a class off still
/// holds at another hour of that day.
fn keeps_edit(edited: &Class, old: &Class, new: &Class, calendar: Calendar) -> bool {
    let is_same_day = calendar.day_of(edited.starts_at) == calendar.day_of(new.starts_at);
    [old.starts_at, edited.starts_at].contains(&new.starts_at) || edited.is_cancelled && is_same_day
}

/// Whether the one label has only some of the other's groups.
fn is_part(part: &Option<Text>, whole: &Option<Text>) -> bool {
    covers(whole, part) && !covers(part, whole)
}

fn audience(class: &Class) -> (Text, Option<Text>) {
    (class.course_id.clone(), class.lab_group.clone())
}

impl Merged {
    fn keep(&mut self, class: &Class) {
        self.classes.push(class.clone());
        self.lessons.push(None);
    }

    fn put(&mut self, old: Option<&Stored>, class: Class, lesson: Option<usize>) {
        if old.is_none_or(|old| *old.class != class) {
            self.steps.push(Step { was: old.map(|old| old.at), becomes: Some(self.classes.len()) });
        }
        self.classes.push(class);
        self.lessons.push(lesson);
    }
}

/// Whether a spreadsheet has only made a number of a room, as 7 of 007 or 1.1 of 1.10, or the
/// other way round. It does so throughout, so the old spelling is then nowhere in the file.
fn is_respelt(old: &Option<Text>, new: &Option<Text>, rooms: &HashSet<Text>) -> bool {
    let number = |room: &str| room.replace(',', ".").parse::<f64>().ok();
    old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| {
        !rooms.contains(old)
            && (fold(old) == fold(new) || number(old).is_some_and(|n| number(new) == Some(n)))
    })
}

/// For each planned class, the stored one that it is.
fn partners(
    stored: &[Stored],
    planned: &[&Class],
    old_courses: &[Course],
    new_courses: &[Course],
    calendar: Calendar,
) -> Vec<Option<usize>> {
    let mut partners = vec![None; planned.len()];
    if stored.is_empty() {
        return partners;
    }
    let [old_names, new_names] = [old_courses, new_courses].map(|courses| {
        HashMap::<_, _>::from_iter(courses.iter().map(|c| (&c.id, hash(fold(&c.name)))))
    });
    let slot = |class: &Class| hash((&class.course_id, &class.lab_group, &class.title));
    // A class that is off, or was added by hand, is only ever the one at its own time.
    let may_move = |class: &Class| class.is_imported && !class.is_cancelled;
    let likeness = |class: &Class, names: &HashMap<&Text, u64>| {
        let Class { course_id, lab_group, starts_at, room, .. } = class;
        let (slot, day) = (slot(class), calendar.day_of(*starts_at));
        [
            Some(hash((slot, starts_at, class.ends_at, room, class.is_cancelled))),
            Some(hash((slot, starts_at))),
            Some(hash((course_id, lab_group, starts_at))),
            may_move(class).then(|| hash((slot, day))),
            may_move(class).then(|| hash((slot, day.iso_week()))),
            class.is_imported.then(|| hash((course_id, starts_at, room))),
            may_move(class).then(|| hash((names.get(course_id), starts_at))),
        ]
        .map(|hash| hash.map(u64::cast_signed))
    };
    let gone: Vec<_> = stored.iter().map(|one| likeness(one.sheet(), &old_names)).collect();
    let come: Vec<_> = planned.iter().map(|class| likeness(class, &new_names)).collect();
    let [gone, come] = [&gone, &come].map(|all| Vec::from_iter(all.iter().map(|one| &one[..])));
    let mut is_taken = vec![false; stored.len()];
    for (old, new) in pair_up(&gone, &come) {
        (partners[new], is_taken[old]) = (Some(old), true);
    }

    // One that was added by hand for everyone is the sheet's, if that names all the course's groups.
    let is_for_all = |class: &Class| !class.is_imported && class.lab_group.is_none();
    let mut added: HashMap<_, _> = (stored.iter().enumerate())
        .filter(|(at, one)| !is_taken[*at] && is_for_all(one.class))
        .map(|(at, one)| ((&one.class.course_id, one.class.starts_at), at))
        .collect();
    for (partner, class) in partners.iter_mut().zip(planned).filter(|(own, _)| own.is_none()) {
        let key = (&class.course_id, class.starts_at);
        let of_course = planned.iter().filter(|other| other.course_id == class.course_id);
        let mut labels = of_course.filter(|other| other.lab_group.is_some());
        if added.contains_key(&key) && labels.all(|it| covers(&class.lab_group, &it.lab_group)) {
            *partner = added.remove(&key);
        }
    }

    // What is left of a slot pairs in order of time, as far apart as news would call a move.
    let reach = TimeDelta::days(14);
    let mut left: HashMap<u64, VecDeque<usize>> = HashMap::new();
    for (old, one) in
        stored.iter().enumerate().filter(|(at, one)| !is_taken[*at] && may_move(one.sheet()))
    {
        left.entry(slot(one.sheet())).or_default().push_back(old);
    }
    for (partner, class) in partners.iter_mut().zip(planned) {
        let is_free = partner.is_none() && may_move(class);
        let Some(left) = is_free.then(|| left.get_mut(&slot(class))).flatten() else { continue };
        let start = |old: &usize| stored[*old].sheet().starts_at;
        while left.pop_front_if(|old| start(old) < class.starts_at - reach).is_some() {}
        *partner = left.pop_front_if(|old| start(old) <= class.starts_at + reach);
    }
    partners
}
