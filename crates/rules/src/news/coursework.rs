//! News of a task, an exam or an academic event. Each is compared with its own earlier version.

use std::borrow::Cow;

use super::{Change, Kind, Verb, Version, fold};
use crate::Instant;

/// `known` is what the student expects, and `truth` what takes place for them.
pub fn compare<'a>(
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
