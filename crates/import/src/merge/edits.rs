//! Classes that were edited by hand.

use std::collections::BTreeMap;

use attendrix_rules::Instant;

use crate::college::Class;
use crate::text::Text;

/// Of an edited class, how the sheet has it.
pub fn unedited(class: &Class) -> Option<Class> {
    serde_json::from_str(class.as_imported.as_ref()?).ok()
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
        self.0.insert(slot(&unedited(class)?), class.clone());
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
        let (id, Some(sheet)) = (class.id, unedited(&edited)) else { return class };
        let sheet = Class { id, ..sheet };
        let as_imported = serde_json::to_string(&sheet).ok().map(Text::from);
        with_edits(&Class { id, as_imported, ..edited }, &sheet, class)
    }

    pub fn into_classes(self) -> Vec<Class> {
        self.0.into_values().collect()
    }
}
