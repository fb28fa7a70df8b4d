//! Gathers the changes that a digest can say in one line.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use chrono::{Datelike, NaiveTime, TimeDelta, Weekday};

use super::{Difference, Kind, Verb, Version};
use crate::zone::Zone;

/// Fewer changes than this are each named by their date.
const FEWEST: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    Once,
    /// Every class of a weekly slot, from the first to the last.
    Weekly,
    /// Every class of a course, from the first to the last.
    Throughout,
}

pub struct Line<'d, 'a> {
    pub pattern: Pattern,
    /// In order of time.
    pub changes: Vec<&'d Difference<'a>>,
}

/// `all` is in order of time, and so are the lines. Changes share one only if their `remark` is equal.
pub fn lines<'d, 'a, R: Eq + Hash>(
    all: &[&'d Difference<'a>],
    remark: impl Fn(&Difference<'a>) -> R,
    zone: Zone,
) -> Vec<Line<'d, 'a>> {
    // A replacement is said in the line of the class that it replaces.
    let replacements: HashSet<_> =
        all.iter().filter_map(|one| Some(one.replaced_by?.item_id)).collect();
    let mut rest: Vec<(usize, &Difference<'a>)> = all.iter().copied().enumerate().collect();
    rest.retain(|(_, one)| {
        one.change.old.is_some() || !replacements.contains(&one.change.subject().item_id)
    });

    let slots = |one: &Difference<'_>| {
        [one.change.old.as_deref(), one.change.new.as_deref(), one.replaced_by]
            .map(|side| slot(side?, zone))
    };
    let mut found = Vec::new();
    let throughout = |one: &'d Difference<'a>| {
        let keeps_its_time = shift(one).is_some_and(|shift| shift == [TimeDelta::zero(); 2]);
        let is_called_off = one.change.verb == Verb::Cancelled && one.replaced_by.is_none();
        (keeps_its_time || is_called_off)
            .then(|| ((likeness(one), remark(one)), one.place_in_course))
    };
    let spans_slots = |run: &[&Difference<'_>]| run.iter().any(|one| slots(one) != slots(run[0]));
    found.extend(take_runs(&mut rest, throughout, spans_slots, Pattern::Throughout));
    let weekly = |one: &'d Difference<'a>| {
        let weeks = shift(one).map(|[start, _]| start.num_weeks());
        Some(((likeness(one), remark(one), slots(one), weeks, one.slot_offset), one.place_in_slot))
    };
    found.extend(take_runs(&mut rest, weekly, |_| true, Pattern::Weekly));

    let once = |(at, one)| (at, Line { pattern: Pattern::Once, changes: vec![one] });
    found.extend(rest.into_iter().map(once));
    found.sort_by_key(|(at, _)| *at);
    found.into_iter().map(|(_, line)| line).collect()
}

/// Takes out the runs of classes that `place` gives the same key and consecutive numbers.
fn take_runs<'d, 'a, K: Eq + Hash>(
    rest: &mut Vec<(usize, &'d Difference<'a>)>,
    place: impl Fn(&'d Difference<'a>) -> Option<(K, i32)>,
    is_wanted: impl Fn(&[&Difference<'a>]) -> bool,
    pattern: Pattern,
) -> Vec<(usize, Line<'d, 'a>)> {
    let mut alike: HashMap<K, Vec<_>> = HashMap::new();
    for (at, one) in rest.iter().filter(|(_, one)| one.change.subject().kind == Kind::Class) {
        if let Some((key, number)) = place(one) {
            alike.entry(key).or_default().push((number, *at, *one));
        }
    }
    let (mut lines, mut taken) = (Vec::new(), HashSet::new());
    for members in alike.values_mut() {
        members.sort_by_key(|(number, ..)| *number);
        for run in members.chunk_by(|one, next| one.0 + 1 == next.0) {
            let changes: Vec<_> = run.iter().map(|(.., one)| *one).collect();
            if run.len() >= FEWEST && is_wanted(&changes) {
                taken.extend(run.iter().map(|(_, at, _)| *at));
                lines.push((run[0].1, Line { pattern, changes }));
            }
        }
    }
    rest.retain(|(at, _)| !taken.contains(at));
    lines
}

/// All that a line says of a change, but for its times.
fn likeness<'d>(one: &'d Difference<'_>) -> impl Eq + Hash + use<'d> {
    let (old, new) = (one.change.old.as_deref(), one.change.new.as_deref());
    let is_room_new = old.zip(new).map(|(old, new)| old.room() != new.room());
    let teacher = old.zip(new).filter(|(old, new)| old.has_another_teacher(new));
    let target = new.or(one.instead());
    (
        one.change.verb,
        one.change.subject().course.as_str(),
        is_room_new,
        target.map(|class| (class.course.as_str(), class.room())),
        teacher.map(|(_, new)| new.teacher_name.as_deref()),
    )
}

/// By how much a class's start and end have moved.
fn shift(one: &Difference<'_>) -> Option<[TimeDelta; 2]> {
    let (old, new) = one.change.old.as_deref().zip(one.change.new.as_deref())?;
    Some([new.starts_at? - old.starts_at?, new.ends_at? - old.ends_at?])
}

fn slot(class: &Version, zone: Zone) -> Option<(Weekday, NaiveTime, TimeDelta)> {
    let start = zone.local(class.starts_at?);
    Some((start.weekday(), start.time(), class.length()?))
}
