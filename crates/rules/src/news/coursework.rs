//! News of tasks, exams and academic events. Each is compared with its own earlier version, or with
//! a twin: another row of the same course, title and start.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::{Change, Difference, Kind, Verb, Version, fold};
use crate::Instant;

/// One row, as the student expects it and as it takes place for them.
pub struct Sides<'a> {
    pub known: Option<Cow<'a, Version>>,
    pub truth: Option<Cow<'a, Version>>,
    pub has_heard_it_is_off: bool,
    pub is_announced: bool,
}

pub fn compare<'a>(all: &[Sides<'a>], now: Instant) -> Vec<Difference<'a>> {
    let name = |version: &Version| {
        (version.kind, version.course.clone(), fold(version.title.as_deref()), version.starts_at)
    };
    let whole = |version: &Version| (name(version), version.ends_at, version.room());
    let unmoved = |one: &Sides<'a>| {
        let old = whole(one.known.as_deref()?);
        one.truth.as_deref().is_none_or(|new| whole(new) == old).then_some(old)
    };
    let truths = || all.iter().filter_map(|one| one.truth.as_ref());
    let wholes: HashSet<_> = truths().map(|truth| whole(truth)).collect();
    let twins: HashMap<_, _> = truths().map(|truth| (name(truth), truth)).collect();
    // The twin that a lost row has changed into. One that is still there whole has not changed.
    let heir =
        |old: &Version| twins.get(&name(old)).copied().filter(|_| !wholes.contains(&whole(old)));
    let lost = all.iter().filter(|one| one.is_announced && one.truth.is_none());
    let heirs = lost.filter_map(|one| Some(whole(heir(one.known.as_deref()?)?)));
    let no_gains: HashSet<_> = all.iter().filter_map(unmoved).chain(heirs).collect();

    let mut told = HashSet::new();
    let difference = |one: &Sides<'a>| {
        let truth = match (one.known.as_deref(), &one.truth) {
            (Some(old), None) if wholes.contains(&whole(old)) => return None,
            (Some(old), None) => heir(old),
            (None, Some(new)) if no_gains.contains(&whole(new)) => return None,
            (_, truth) => truth.as_ref(),
        };
        let change = change(one.known.clone(), truth.cloned(), one.has_heard_it_is_off, now)?;
        let sides = [&change.old, &change.new].map(|side| side.as_deref().map(whole));
        told.insert((sides, one.is_announced)).then(|| Difference::new(change, one.is_announced))
    };
    all.iter().filter_map(difference).collect()
}

pub(super) fn change<'a>(
    known: Option<Cow<'a, Version>>,
    truth: Option<Cow<'a, Version>>,
    has_heard_it_is_off: bool,
    now: Instant,
) -> Option<Change<'a>> {
    let is_ahead = |side: &Option<Cow<'_, Version>>| side.as_ref().map(|side| side.is_ahead(now));
    let verb = match (is_ahead(&known), is_ahead(&truth)) {
        (Some(true), None) => Verb::Cancelled,
        // A deadline that is brought forward into the past is still a deadline.
        (Some(true), Some(_)) | (Some(_), Some(true)) => Verb::Moved,
        (None, Some(true)) if has_heard_it_is_off => Verb::Restored,
        (None, Some(true)) => Verb::Added,
        _ => return None,
    };
    let is_same =
        known.as_deref().zip(truth.as_deref()).is_some_and(|(old, new)| is_same(old, new));
    (!is_same).then_some(Change { verb, old: known, new: truth })
}

fn is_same(old: &Version, new: &Version) -> bool {
    // An academic event is nothing but its name and its days.
    let name = |version: &Version| {
        fold(version.title.as_deref().filter(|_| version.kind == Kind::AcademicEvent))
    };
    (old.starts_at, old.ends_at, old.room(), name(old))
        == (new.starts_at, new.ends_at, new.room(), name(new))
}
