//! Classes that were edited by hand.

use std::collections::{BTreeMap, HashMap};

use attendrix_rules::Instant;
use chrono::{Datelike, NaiveDate, Weekday};

use super::audiences::covers;
use crate::college::Class;
use crate::term::Calendar;
use crate::text::Text;

/// Of an edited class, how the sheet has it.
pub fn unedited(class: &Class) -> Option<Class> {
    serde_json::from_str(class.as_imported.as_ref()?).ok()
}

/// An edit that was undone, or that a sheet has replaced, still has its `as_imported`.
pub fn differs(edited: &Class, sheet: &Class) -> bool {
    *sheet != Class { as_imported: None, ..edited.clone() }
}

/// Takes what the sheet has changed, and keeps the rest of what was edited by hand.
pub fn with_edits(edited: &Class, old: &Class, new: Class) -> Class {
    if *old == new {
        return edited.clone();
    }
    let mut class = edited.clone();
    macro_rules! take_changed {
        ($($($field:ident)+),+) => {$(
            if ($(&old.$field,)+) != ($(&new.$field,)+) {
                $(class.$field = new.$field.clone();)+
            }
        )+};
    }
    take_changed!(course_id, lab_group, room, title, teacher_id teacher_name, link, note);
    if edited.starts_at == old.starts_at {
        take_changed!(starts_at ends_at);
    }
    // A holiday that comes or goes is nothing to a class that was moved off its day, or that was
    // called off or put on by hand.
    let why_off = |class: &Class| class.is_cancelled.then(|| class.reason.clone());
    let is_same_day = edited.starts_at.date_naive() == old.starts_at.date_naive();
    if why_off(edited) == why_off(old) && (is_same_day || old.is_cancelled) {
        take_changed!(is_cancelled reason);
    }
    class.as_imported = serde_json::to_string(&new).ok().map(Text::from);
    class
}

/// A planned class, with the edits of one that has another id.
pub fn with_edits_of(edited: Class, class: Class) -> Class {
    let (id, Some(sheet)) = (class.id, unedited(&edited)) else { return class };
    let sheet = Class { id, ..sheet };
    let as_imported = serde_json::to_string(&sheet).ok().map(Text::from);
    with_edits(&Class { id, as_imported, ..edited }, &sheet, class)
}

/// The course, title and start that a sheet gives a class.
type Key = (Text, Option<Text>, Instant);

/// The edited classes that are to come, each with how the sheet had it.
pub struct Edited<'a>(HashMap<Key, Vec<(&'a Class, &'a Class)>>);

impl<'a> Edited<'a> {
    pub fn of(edits: impl Iterator<Item = (&'a Class, &'a Class)>, now: Instant) -> Self {
        let mut all = Self(HashMap::new());
        for (edited, sheet) in edits.filter(|(it, sheet)| it.starts_at > now && differs(it, sheet))
        {
            all.0.entry(Self::key(sheet)).or_default().push((edited, sheet));
        }
        all
    }

    fn key(sheet: &Class) -> Key {
        (sheet.course_id.clone(), sheet.title.clone(), sheet.starts_at)
    }

    /// The joint class that a new one has been split from.
    pub fn whole_of(&self, part: &Class) -> Option<&'a Class> {
        if self.0.is_empty() {
            return None;
        }
        let mut alike = self.0.get(&Self::key(part))?.iter();
        Some(alike.find(|(_, sheet)| covers(&sheet.lab_group, &part.lab_group))?.0)
    }
}

/// Weekly slots that were moved by hand to another day, which then follow that day's holidays.
pub struct MovedSlots<'a> {
    /// How many classes each has.
    slots: HashMap<(Text, Option<Text>, Weekday), usize>,
    /// Before the import, and after it.
    closed: [&'a HashMap<NaiveDate, Text>; 2],
    calendar: Calendar,
}

impl<'a> MovedSlots<'a> {
    /// From each edited class, with how the sheet had it.
    pub fn of<'c>(
        edits: impl Iterator<Item = (&'c Class, &'c Class)>,
        closed: [&'a HashMap<NaiveDate, Text>; 2],
        calendar: Calendar,
    ) -> Self {
        let mut moved = Self { slots: HashMap::new(), closed, calendar };
        for (edited, sheet) in edits {
            if let Some(slot) = moved.slot(edited, sheet) {
                *moved.slots.entry(slot).or_default() += 1;
            }
        }
        moved
    }

    fn slot(&self, edited: &Class, sheet: &Class) -> Option<(Text, Option<Text>, Weekday)> {
        let day = self.calendar.day_of(edited.starts_at);
        (day != self.calendar.day_of(sheet.starts_at))
            .then(|| (edited.course_id.clone(), edited.lab_group.clone(), day.weekday()))
    }

    /// Calls `class` off for a holiday that is new, or puts it back on if that has gone. One that
    /// was put on a holiday knowingly stays.
    pub fn follow_holidays(&self, edited: &Class, sheet: &Class, class: &mut Class) {
        if self.slot(edited, sheet).is_none_or(|slot| self.slots[&slot] < 2) {
            return;
        }
        let day = self.calendar.day_of(class.starts_at);
        let [was, is] = self.closed.map(|days| days.get(&day));
        let is_as_its_day = match was {
            Some(name) => edited.is_cancelled && edited.reason.as_ref() == Some(name),
            None => !edited.is_cancelled,
        };
        if was != is && is_as_its_day {
            (class.is_cancelled, class.reason) = (is.is_some(), is.cloned());
        }
    }
}

/// Edits whose slot the sheet no longer has, by that slot.
pub struct SetAside(BTreeMap<(Instant, Text, Option<Text>), Class>);

fn slot(sheet: &Class) -> (Instant, Text, Option<Text>) {
    (sheet.starts_at, sheet.course_id.clone(), sheet.lab_group.clone())
}

impl SetAside {
    pub fn of(classes: &[Class], now: Instant) -> Self {
        let mut aside = Self(BTreeMap::new());
        for class in classes.iter().filter(|class| class.starts_at > now) {
            aside.put(class);
        }
        aside
    }

    /// Returns it if it was edited.
    pub fn put(&mut self, class: &Class) -> Option<Class> {
        let sheet = unedited(class).filter(|sheet| differs(class, sheet))?;
        self.0.insert(slot(&sheet), class.clone());
        Some(class.clone())
    }

    /// A planned class, with the edit that its slot once had.
    pub fn restore(&mut self, class: Class) -> Class {
        if self.0.is_empty() {
            return class;
        }
        // Its group may have another name by now.
        let own = slot(&class);
        let then = self.0.range((own.0, own.1.clone(), None)..);
        let mut then = then.take_while(|(key, _)| (key.0, &key.1) == (own.0, &own.1));
        let is_in_room =
            |edited| class.room.is_some() && unedited(edited).is_some_and(|s| s.room == class.room);
        let renamed = then.find(|(_, edited)| is_in_room(edited)).map(|(key, _)| key.clone());
        let edited = self.0.remove(&own).or_else(|| self.0.remove(&renamed?));
        let Some(edited) = edited else { return class };
        with_edits_of(edited, class)
    }

    pub fn into_classes(self) -> Vec<Class> {
        self.0.into_values().collect()
    }
}
