//! The template variables of news. `docs/templates.md` lists them.

use std::collections::HashMap;

use chrono::{Datelike, NaiveDate, TimeDelta};
use serde_json::{Value, json};
use uuid::Uuid;

use super::input::Item;
use super::patterns::{self, Line, Pattern};
use super::{Difference, Kind, Verb, Version};
use crate::Instant;
use crate::push::vars::Vars;
use crate::zone::Zone;

/// A digest gives this many of its changes as `changes`, and this many `lines`.
const CHANGES: usize = 3;
const LINES: usize = 8;
/// A date that is further off than this has its year.
const HALF_A_YEAR: TimeDelta = TimeDelta::days(183);

/// The student for whom news is worded.
pub struct Reader<'r> {
    pub user_id: Uuid,
    pub is_teacher: bool,
    pub items: &'r HashMap<Uuid, &'r Item>,
    pub zone: Zone,
    pub now: Instant,
}

impl<'r> Reader<'r> {
    pub fn vars_of_one(&self, one: &Difference<'_>) -> Vars {
        self.vars_over(self.shared_details(&[one]), one)
    }

    /// The details that are true of each of these. A lecture's title is not that of the labs.
    fn shared_details(&self, all: &[&Difference<'_>]) -> Vars {
        let details = |one: &Difference<'_>| {
            self.items.get(&one.change.subject().item_id).and_then(|item| item.details.as_ref())
        };
        let mut shared = details(all[0]).cloned().unwrap_or_default();
        for one in &all[1..] {
            let its = details(one);
            shared.retain(|name, value| its.and_then(|its| its.get(name)) == Some(value));
        }
        shared
    }

    fn vars_over(&self, mut vars: Vars, one: &Difference<'_>) -> Vars {
        let (change, subject) = (&one.change, one.change.subject());
        let item = self.items.get(&subject.item_id);
        let is_off = change.verb == Verb::Cancelled;
        let (id, title) = match subject.kind {
            Kind::Class => ("class_id", "task_title"),
            Kind::Task | Kind::Exam => ("task_id", "task_title"),
            Kind::AcademicEvent => ("id", "event_title"),
        };
        vars.extend(object(json!({
            id: item.map_or(subject.app_id, |item| item.now.app_id),
            title: subject.title,
            if subject.kind == Kind::Class { "cancelled" } else { "withdrawn" }: is_off,
            "name": subject.title.as_ref().or(subject.course_name.as_ref()),
            "venue": subject.venue,
            "course_name": subject.course_name,
            "course_code": subject.course_code,
            "task_type": item.and_then(|item| item.task_type.as_ref()),
            "is_exam": subject.kind == Kind::Exam,
            "reason": self.reason(one),
            "minutes": subject.starts_at.map(|at| ((at - self.now).num_seconds() + 59).max(60) / 60),
            "restored": change.verb == Verb::Restored,
            "added": change.verb == Verb::Added,
            "teaching": subject.teacher_id == Some(self.user_id),
            "group": self.group(one),
            "reassigned": one.is_reassigned,
            "still_on": one.twin().is_some(),
            "next_venue": one.next.and_then(|next| next.venue.as_ref()),
        })));
        self.put_times(&mut vars, "", subject);
        self.put_instant(&mut vars, "next_start", one.next.and_then(|next| next.starts_at));
        if let Some((old, new)) = change.old.as_deref().zip(change.new.as_deref())
            && !old.is_vague
        {
            let time_changed = old.starts_at != new.starts_at;
            let length_changed =
                old.length().zip(new.length()).is_some_and(|(old, new)| old != new);
            self.put_times(&mut vars, "old_", old);
            vars.extend(object(json!({
                "old_venue": old.venue,
                "old_teacher_name": old.teacher_name,
                format!("old_{title}"): old.title.as_ref().filter(|_| old.title != new.title),
                "time_changed": time_changed,
                "length_changed": length_changed,
                "time_kept": !time_changed && !length_changed,
                "venue_changed": old.room() != new.room(),
                "teacher_changed": old.has_another_teacher(new),
            })));
        }
        if subject.kind == Kind::AcademicEvent {
            vars.insert("lines".into(), vec![vars.clone()].into());
        }
        vars
    }

    /// `all` is in order of time. A template that knows no digest still tells of the soonest.
    pub fn vars_of_many(&self, all: &[&Difference<'_>]) -> Vars {
        let count = |kinds: &[Kind], verb: Option<Verb>| {
            let of_kind = all.iter().filter(|one| kinds.contains(&one.change.subject().kind));
            of_kind.filter(|one| verb.is_none_or(|verb| self.counts_as(one, verb))).count()
        };
        let changes: Vec<Vars> =
            all.iter().take(CHANGES).map(|one| compact(self.vars_of_one(one))).collect();
        let remark = |one: &Difference<'_>| (self.reason(one), one.is_reassigned, self.group(one));
        let lines = patterns::lines(all, remark, self.zone);
        let unlisted: usize = lines.iter().skip(LINES).map(|line| line.changes.len()).sum();
        let lines: Vec<Vars> =
            lines.iter().take(LINES).map(|line| compact(self.vars_of_line(line))).collect();

        // A digest gives it as the reason for cancelling, or else as that of all its changes.
        let cancelled = count(&[Kind::Class], Some(Verb::Cancelled));
        let explained = all.iter().filter(|one| {
            cancelled == 0 || self.counts_as(one, Verb::Cancelled) || self.reason(one).is_some()
        });
        let reasons: Vec<Option<&str>> = explained.map(|one| self.reason(one)).collect();
        let is_shared = reasons.windows(2).all(|pair| pair[0] == pair[1]);
        // An event's name is as grave as a reason may be: a day of mourning.
        let events = count(&[Kind::AcademicEvent], None);
        let mut vars = changes.first().cloned().unwrap_or_default();
        vars.extend(object(json!({
            "count": all.len(),
            "cancelled": cancelled,
            "reassigned": all.iter().filter(|one| one.is_reassigned).count(),
            "moved": count(&[Kind::Class], Some(Verb::Moved)),
            "restored": count(&[Kind::Class], Some(Verb::Restored)),
            "added": count(&[Kind::Class], Some(Verb::Added)),
            "tasks": count(&[Kind::Task, Kind::Exam], None),
            "events": events,
            "reason": reasons.first().filter(|_| is_shared),
            "has_reasons": reasons.iter().any(Option::is_some) || events > 0,
            "more": all.len() - changes.len(),
            "unlisted": unlisted,
        })));
        vars.insert("changes".into(), changes.into());
        vars.insert("lines".into(), lines.into());
        vars
    }

    /// A class that has only changed hands is neither cancelled, nor extra, nor moved.
    fn counts_as(&self, one: &Difference<'_>, verb: Verb) -> bool {
        let place = |class: &Version| (class.starts_at, class.ends_at, class.room());
        let has_changed_hands = || match (one.change.old.as_deref(), one.change.new.as_deref()) {
            (Some(old), Some(new)) => old.has_another_teacher(new) && place(old) == place(new),
            (None, Some(new)) => {
                one.change.verb == Verb::Added
                    && new.teacher_id == Some(self.user_id)
                    && self.items.get(&new.item_id).is_some_and(|item| item.had_another_teacher())
            }
            _ => one.is_reassigned,
        };
        one.change.verb == verb && !has_changed_hands()
    }

    fn vars_of_line(&self, line: &Line<'_, '_>) -> Vars {
        let (first, last) = (line.changes[0], line.changes[line.changes.len() - 1]);
        let mut vars = self.vars_over(self.shared_details(&line.changes), first);
        // The time by which the student knows it.
        let known =
            |one: &Difference<'_>| one.change.sides().next().and_then(|side| side.starts_at);
        if first.change.subject().kind != Kind::AcademicEvent {
            self.put_instant(&mut vars, "known", known(first));
        }
        let instead = first.instead();
        vars.retain(|name, _| name != "lines" && !(instead.is_some() && name.starts_with("next_")));
        if line.pattern != Pattern::Once {
            self.put_span(&mut vars, first, last);
            vars.insert("gaps".into(), self.gaps(line).into());
            vars.insert("times".into(), line.changes.len().into());
            vars.insert("weekly".into(), (line.pattern == Pattern::Weekly).into());
        }
        // Where and when to go instead, as far as that is new.
        let (old, new) = (first.change.old.as_deref(), first.change.new.as_deref());
        if let Some(target) = new.or(instead) {
            let was = old.filter(|old| new.is_some() && !old.is_vague);
            if was.is_some_and(|was| was.starts_at != target.starts_at)
                && target.kind != Kind::AcademicEvent
            {
                self.put_instant(&mut vars, "to", target.starts_at);
            }
            if was.is_none_or(|was| was.room() != target.room()) {
                vars.insert("to_venue".into(), json!(target.venue));
            }
        }
        if let Some(other) = first.replaced_by.filter(|_| first.twin().is_none()) {
            let length_changed = other.ends_at != first.change.subject().ends_at;
            vars.insert("replaced_by".into(), json!(other.course_name));
            vars.insert("length_changed".into(), length_changed.into());
            self.put_instant(&mut vars, "end", other.ends_at);
        }
        vars
    }

    /// One span serves a pattern's old times and its new, unless they are a week or more apart.
    /// It would then take in a week in which one of the two slots does not change. Nor may it end
    /// on an old day, which would be read as that of the last class.
    fn put_span(&self, vars: &mut Vars, first: &Difference<'_>, last: &Difference<'_>) {
        let starts = |one: &Difference<'_>| -> Vec<Instant> {
            one.change.sides().filter_map(|side| side.starts_at).collect()
        };
        let day = |at: &Instant| self.zone.local(*at).date();
        let is_far = |old, new| (day(new) - day(old)).num_weeks() != 0;
        let (first, last) = (starts(first), starts(last));
        if let ([old_first, new_first], [old_last, new_last]) = (&first[..], &last[..])
            && (is_far(old_first, new_first)
                || is_far(old_last, new_last)
                || day(new_last) < day(old_last))
        {
            self.put_instant(vars, "known_last", Some(*old_last));
            self.put_instant(vars, "first", Some(*new_first));
            self.put_instant(vars, "last", Some(*new_last));
        } else {
            self.put_instant(vars, "first", first.iter().copied().min());
            self.put_instant(vars, "last", last.iter().copied().max());
        }
    }

    /// The weeks without a class in a slot that has gone to another day.
    fn gaps(&self, line: &Line<'_, '_>) -> Vec<String> {
        let day = |side: Option<&Version>| Some(self.zone.local(side?.starts_at?).date());
        let days: Vec<NaiveDate> = (line.changes.iter())
            .filter_map(|one| day(one.change.old.as_deref()).zip(day(one.change.new.as_deref())))
            .filter_map(|(old, new)| (old != new).then_some(new))
            .collect();
        let between = |pair: &[NaiveDate]| {
            pair[0].iter_weeks().skip(1).take_while(|day| *day < pair[1]).collect()
        };
        days.windows(2).flat_map::<Vec<_>, _>(between).map(|day| self.date(day, "%-d %b")).collect()
    }

    /// A teacher may have one course with several groups.
    fn group(&self, one: &Difference<'_>) -> Option<&'r str> {
        self.items.get(&one.change.subject().item_id).filter(|_| self.is_teacher)?.group.as_deref()
    }

    /// Why the class that the student knew is cancelled.
    fn reason(&self, one: &Difference<'_>) -> Option<&'r str> {
        let class = one.change.old.as_ref().or(one.change.new.as_ref())?;
        let item = self.items.get(&class.item_id)?;
        // Where another class makes up for it, its reason is of no other day than the known one.
        let is_made_up = one.change.new.as_ref().is_some_and(|new| new.item_id != class.item_id);
        item.reason.as_deref().filter(|_| !is_made_up || item.now.starts_at == class.starts_at)
    }

    fn put_times(&self, vars: &mut Vars, prefix: &str, version: &Version) {
        if version.kind == Kind::AcademicEvent {
            // It runs between midnights UTC, and has the same days in every zone.
            let last = version.ends_at.map(|end| end - TimeDelta::days(1));
            for (stem, at) in [("first", version.starts_at), ("last", last)] {
                let day = at.map(|at| self.date(at.date_naive(), "%a %-d %b"));
                vars.insert(format!("{prefix}{stem}_date"), day.into());
            }
        } else {
            let start = if version.kind == Kind::Task { "due" } else { "start" };
            self.put_instant(vars, &format!("{prefix}{start}"), version.starts_at);
            self.put_instant(vars, &format!("{prefix}end"), version.ends_at);
        }
    }

    /// `vars::prepare` adds the time of day, by the student's clock.
    fn put_instant(&self, vars: &mut Vars, stem: &str, at: Option<Instant>) {
        let Some(at) = at else { return };
        let day = self.zone.local(at).date();
        vars.insert(format!("{stem}_at"), json!(at));
        vars.insert(format!("{stem}_date"), self.date(day, "%a %-d %b").into());
        vars.insert(format!("{stem}_day"), self.date(day, "%-d %b").into());
        vars.insert(format!("{stem}_weekday"), day.format("%A").to_string().into());
    }

    fn date(&self, day: NaiveDate, form: &str) -> String {
        match (day - self.now.date_naive()).abs() > HALF_A_YEAR {
            true => format!("{} {}", day.format(form), day.year()),
            false => day.format(form).to_string(),
        }
    }
}

fn object(value: Value) -> Vars {
    if let Value::Object(fields) = value { fields } else { Vars::new() }
}

/// A batch holds the variables of all its students at once, so they leave out what is missing.
fn compact(vars: Vars) -> Vars {
    vars.into_iter().filter(|(_, value)| !value.is_null()).collect()
}
