//! An import's report, for a person.

use attendrix_import::{Change, Clash, Message, Origin, Report, Verb, some_of};
use chrono::NaiveDate;

use crate::import::Done;

const LISTED: usize = 10;

struct Page {
    lines: Vec<String>,
    most: usize,
}

impl Page {
    fn paragraph(&mut self, lines: impl IntoIterator<Item = String>) {
        let length = self.lines.len();
        self.lines.extend(lines);
        if self.lines.len() > length {
            self.lines.push(String::new());
        }
    }

    fn list(&mut self, title: String, items: Vec<String>) {
        let more = items.len().saturating_sub(self.most);
        let title = (!items.is_empty()).then_some(title);
        let more = (more > 0).then(|| format!("and {more} more, which --all lists"));
        let items = items.into_iter().take(self.most).chain(more);
        self.paragraph(title.into_iter().chain(items.map(|item| format!("  {item}"))));
    }

    fn names(&self, title: &str, names: &[impl ToString]) -> Option<String> {
        let count = names.len();
        (count > 0).then(|| format!("{title} ({count}): {}", some_of(names, self.most)))
    }
}

fn counted(count: usize, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

fn classes(count: usize) -> String {
    counted(count, "class", "classes")
}

fn day(date: NaiveDate) -> String {
    date.format("%-d %b %Y").to_string()
}

pub fn import(done: &Done, lists_all: bool) -> String {
    let report = &done.report;
    let mut page = Page { lines: Vec::new(), most: if lists_all { usize::MAX } else { LISTED } };
    page.paragraph(report.files.iter().flat_map(file));
    page.paragraph(totals(report));
    if !report.is_first {
        differences(&mut page, report);
    }
    page.list(
        format!("Clashes ({}):", report.clashes.len()),
        report.clashes.iter().map(clash).collect(),
    );
    let gaps = [
        page.names("Courses with no students", &report.courses_without_students),
        page.names("Enrolled in, but not in the timetable", &report.courses_without_classes),
        page.names("Students with no classes", &report.students_without_classes),
        page.names("Teachers who are not among the people", &report.teachers_not_among_people),
    ];
    page.paragraph(gaps.into_iter().flatten());
    page.paragraph(report.notes.iter().map(|note| format!("Note: {note}.")));
    page.paragraph(done.messages.iter().flat_map(message));
    let end = match (done.dry_run, done.changed, report.is_first) {
        (true, false, _) => "Dry run: the import would change nothing.",
        (true, _, true) => "Dry run: nothing was changed. A first import sends no message.",
        (true, ..) if report.is_new_term => {
            "Dry run: nothing was changed. A new term sends no message."
        }
        (true, ..) => "Dry run: nothing was changed.",
        (_, false, _) => "Nothing has changed.",
        (_, _, true) => "Imported. A first import sends no message.",
        _ => "Imported.",
    };
    let told = done.told.as_ref().filter(|_| !done.dry_run);
    page.lines.push(told.map_or(end.to_owned(), |told| format!("{end} {told}")));
    page.lines.join("\n")
}

fn file(origin: &Origin) -> Vec<String> {
    let Origin { kind, format, rows, columns, unplaced, .. } = origin;
    let rows = if format == "iCalendar" {
        counted(*rows, "event", "events")
    } else {
        counted(*rows, "row", "rows")
    };
    let columns: Vec<_> =
        columns.iter().map(|c| format!("{}=\"{}\"", c.field, c.heading)).collect();
    let unplaced: Vec<_> = unplaced.iter().map(|heading| format!("\"{heading}\"")).collect();
    let mut lines = vec![format!("{kind}: {} ({format}; {rows})", origin.name())];
    lines.extend(columns.chunks(5).map(|columns| format!("  {}", columns.join(" "))));
    if !unplaced.is_empty() {
        lines.push(format!("  not read: {}; --column FIELD=HEADING maps one", unplaced.join(", ")));
    }
    lines
}

fn totals(report: &Report) -> Vec<String> {
    let (totals, zone) = (&report.totals, &report.time_zone);
    let term = report.term.map_or("No term".to_owned(), |term| format!("Term {term}"));
    let others = report
        .other_terms
        .iter()
        .map(|term| format!("The term {term} has its own timetable and people."));
    let sizes = format!(
        "{}{} in {}, from {}. {}, {}, {}.",
        classes(totals.classes),
        if report.is_first { "" } else { " to come" },
        counted(totals.courses, "course", "courses"),
        counted(totals.lessons, "lesson", "lessons"),
        counted(totals.people, "person", "people"),
        counted(totals.seats, "seat", "seats"),
        counted(totals.holidays, "holiday", "holidays"),
    );
    [format!("{term}, in {zone}."), sizes].into_iter().chain(others).collect()
}

fn differences(page: &mut Page, report: &Report) {
    let counts = &report.counts;
    for (verb, title, count) in [
        (Verb::Lost, "Lost", counts.classes_lost),
        (Verb::Moved, "Moved", counts.classes_moved),
        (Verb::Edited, "Edited", counts.classes_edited),
        (Verb::Added, "Added", counts.classes_added),
    ] {
        let changes = report.changes.iter().filter(|one| one.change == verb);
        page.list(format!("{title} ({}):", classes(count)), changes.map(change).collect());
    }
    for edits in report.edits.chunk_by(|a, b| a.of == b.of) {
        let lines = edits.iter().map(|edit| format!("{}: {}", edit.name, edit.change));
        page.list(format!("Changes to {} ({}):", edits[0].of, edits.len()), lines.collect());
    }
    let names: Vec<_> = report.affected.iter().map(|person| &person.name).collect();
    let holidays = report.edits.iter().any(|edit| edit.of == "holidays");
    let holidays =
        holidays.then(|| "Everyone hears of a change to a holiday that is within 14 days.".into());
    page.paragraph(page.names("Affected", &names).into_iter().chain(holidays));
}

fn change(change: &Change) -> String {
    let Change { course, title, group, was, now, detail, first_day, last_day, .. } = change;
    let title = title.as_ref().map(|title| format!(" ({title})")).unwrap_or_default();
    let group = group.as_ref().map(|group| format!(" for {group}")).unwrap_or_default();
    let mut slots: Vec<_> = was.iter().chain(now).cloned().collect();
    slots.dedup();
    let days = match (change.classes, change.new_day) {
        (1, Some(new)) => format!("{} -> {}", day(*first_day), day(new)),
        (1, None) => day(*first_day),
        (count, _) => format!("{}, {} to {}", classes(count), day(*first_day), day(*last_day)),
    };
    let detail = detail.as_ref().map(|detail| format!("; {detail}")).unwrap_or_default();
    format!("{course}{title}{group}: {}; {days}{detail}", slots.join(" -> "))
}

fn clash(clash: &Clash) -> String {
    let Clash { of, name, between: [one, other], times, first_day } = clash;
    let when = if *times == 1 { "on".to_owned() } else { format!("{times} times from") };
    format!("{of} \"{name}\": {one} and {other}, {when} {}", day(*first_day))
}

fn message(message: &Message) -> Vec<String> {
    let Message { to, title, body, reason } = message;
    let Some(body) = body else {
        let why = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        return vec![format!("{to} would get no message{why}.")];
    };
    let text = title.iter().map(String::as_str).chain(body.lines()).map(|line| format!("  {line}"));
    [format!("{to} would be told:")].into_iter().chain(text).collect()
}
