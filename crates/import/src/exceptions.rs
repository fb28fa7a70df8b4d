//! A dated row at the start of a weekly class of its course is about that class: it cancels it, or
//! gives it another room or teacher for once.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::problem::Findings;
use crate::schedule::{Lesson, Meeting, Schedule};
use crate::term::Calendar;
use crate::text::{fold, known_parts};

/// The weekly lesson with whatever the dated one says.
fn as_on_the_day(weekly: &Lesson, dated: &Lesson, groups: Vec<String>) -> Lesson {
    let either =
        |of: fn(&Lesson) -> &String| of(if of(dated).is_empty() { weekly } else { dated }).clone();
    Lesson {
        groups,
        title: either(|lesson| &lesson.title),
        room: either(|lesson| &lesson.room),
        teachers: either(|lesson| &lesson.teachers),
        link: either(|lesson| &lesson.link),
        // That of a cancellation is its reason.
        note: if dated.is_cancelled { dated.note.clone() } else { either(|lesson| &lesson.note) },
        ..dated.clone()
    }
}

pub fn apply(schedule: &mut Schedule, calendar: Calendar, found: &mut Findings) {
    let Schedule { lessons, meetings, .. } = schedule;
    if meetings.iter().all(|one| one.recurs) || !meetings.iter().any(|one| one.recurs) {
        return;
    }
    let courses: Vec<_> = lessons.iter().map(|lesson| fold(&lesson.course)).collect();
    let (mut weekly, mut days) = (HashMap::<_, Vec<usize>>::new(), HashSet::new());
    for (at, meeting) in meetings.iter().enumerate().filter(|(_, one)| one.recurs) {
        weekly.entry((&courses[meeting.lesson], meeting.starts_at)).or_default().push(at);
        days.insert((&courses[meeting.lesson], calendar.day_of(meeting.starts_at)));
    }
    let repeating: HashSet<_> = weekly.values().flatten().map(|at| meetings[*at].lesson).collect();
    let groups =
        repeating.into_iter().flat_map(|at| &lessons[at].groups).map(|g| fold(g)).collect();
    let (mut spent, mut idle) = (HashSet::new(), BTreeSet::new());
    for at in 0..meetings.len() {
        let dated = meetings[at];
        if dated.recurs {
            continue;
        } else if lessons.len() > crate::limits::CLASSES {
            return found.refuse(Schedule::too_many());
        }
        let (course, mut own) = (&courses[dated.lesson], lessons[dated.lesson].clone());
        let parts = own.groups.iter().flat_map(|group| known_parts(group, &groups));
        own.groups = parts.map(str::to_owned).collect();
        let is_named = |group: &String| own.groups.iter().any(|named| fold(named) == fold(group));
        let mut unmatched = own.groups.clone();
        // A course has few classes at one time, unless the sheet is made to be slow.
        for &usual in weekly.get(&(course, dated.starts_at)).into_iter().flatten().take(200) {
            let lesson = &lessons[meetings[usual].lesson];
            let (named, others): (Vec<_>, Vec<_>) =
                lesson.groups.iter().cloned().partition(|g| own.groups.is_empty() || is_named(g));
            let is_of_type = own.title.is_empty() || fold(&own.title) == fold(&lesson.title);
            let is_of_group = !named.is_empty() || own.groups.is_empty();
            if !is_of_type || !is_of_group || spent.contains(&usual) {
                continue;
            }
            unmatched.retain(|group| !named.iter().any(|taken| fold(taken) == fold(group)));
            let (changed, rest) = (as_on_the_day(lesson, &own, named), lesson.clone());
            if others.is_empty() {
                spent.insert(usual);
            } else {
                meetings[usual].lesson = lessons.len();
                lessons.push(Lesson { groups: others, ..rest });
            }
            spent.insert(at);
            meetings.push(Meeting { lesson: lessons.len(), ..dated });
            lessons.push(changed);
        }
        if spent.contains(&at) && !unmatched.is_empty() {
            meetings.push(Meeting { lesson: lessons.len(), ..dated });
            lessons.push(Lesson { groups: unmatched, ..own });
        } else if !spent.contains(&at) && days.contains(&(course, calendar.day_of(dated.starts_at)))
        {
            idle.insert(dated.lesson);
        }
    }
    let mut places = 0..;
    meetings.retain(|_| places.next().is_some_and(|at| !spent.contains(&at)));
    let what = "no weekly class has its start, type and group, so those of its day go ahead";
    found.notes.extend(schedule.note_on(idle, what));
}
