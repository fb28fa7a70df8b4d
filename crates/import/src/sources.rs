//! The files of one import, with those that an earlier one left in its place.

use serde::{Deserialize, Serialize};

use crate::college::{College, Holiday, Memory, Person};
use crate::header::Finder;
use crate::problem::{Findings, Problem};
use crate::schedule::Schedule;
use crate::sheets::enrolments::Enrolment;
use crate::sheets::periods::Periods;
use crate::sheets::{enrolments, holidays, people, timetable};
use crate::table::{Origin, Table};
use crate::term::Calendar;
use crate::{Field, File, Kind, Request, files, ical, limits, merge};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Table(Table),
    Calendar { origin: Origin, group: Option<String>, text: String },
}

impl Source {
    fn origin(&self) -> &Origin {
        match self {
            Self::Table(Table { origin, .. }) | Self::Calendar { origin, .. } => origin,
        }
    }

    fn table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }
}

/// Those that the memory does not keep, since the tables themselves do.
pub struct Sources {
    pub origins: Vec<Origin>,
    unkept: Vec<Source>,
    /// The kinds of which a file could not be opened.
    broken: Vec<Kind>,
}

/// What they say. None stands for a file that was left out.
pub struct Read {
    pub calendar: Calendar,
    pub schedule: Schedule,
    /// All, with those who have left.
    pub people: Vec<Person>,
    /// Those whose id now has another name and another address.
    pub replaced: Vec<Problem>,
    pub enrolments: Option<Vec<Enrolment>>,
    pub holidays: Option<Vec<Holiday>>,
}

impl Sources {
    pub fn open(request: &Request, memory: &mut Memory, found: &mut Findings) -> Self {
        let mut all = Self { origins: Vec::new(), unkept: Vec::new(), broken: Vec::new() };
        for kind in Kind::ALL {
            let (mut sources, mut is_given) = (Vec::new(), false);
            for file in request.files.iter().filter(|file| file.kind == kind) {
                let opened = open(file, request, memory, found);
                all.broken.extend(opened.is_empty().then_some(kind));
                all.origins.extend(opened.iter().map(|source| source.origin().clone()));
                sources.extend(opened);
                is_given = true;
            }
            match kind {
                _ if !is_given => {}
                Kind::Timetable => {
                    check_columns(&sources, &memory.current.timetable, found);
                    memory.current.timetable = sources;
                }
                Kind::Periods => {
                    memory.periods = sources.iter().filter_map(Source::table).cloned().collect();
                }
                _ => all.unkept.extend(sources),
            }
        }
        let headings = |origin: &Origin, mapping: &crate::Mapping| {
            let is_its = |column: &crate::Column| mapping.is_for(origin.kind, &column.heading);
            origin.columns.iter().any(is_its)
        };
        for mapping in request.mappings.iter().filter(|_| all.broken.is_empty()) {
            if mapping.field != Field::Ignore && !all.origins.iter().any(|o| headings(o, mapping)) {
                found.refuse(Problem::new(format!(
                    "no file that can have a column for {} has the heading \"{}\"",
                    mapping.field, mapping.heading
                )));
            }
        }
        all
    }

    fn of(&self, kind: Kind) -> Option<Vec<&Source>> {
        let sources: Vec<_> = self.unkept.iter().filter(|s| s.origin().kind == kind).collect();
        (!sources.is_empty()).then_some(sources)
    }

    fn tables(&self, kind: Kind) -> Option<Vec<&Table>> {
        Some(self.of(kind)?.into_iter().filter_map(Source::table).collect())
    }

    pub fn read(
        &self,
        memory: &Memory,
        before: &College,
        calendar: Calendar,
        found: &mut Findings,
    ) -> Read {
        let faults = found.count();
        let periods = Periods::read(&memory.periods, found);
        let has_periods = found.count() == faults && !self.broken.contains(&Kind::Periods);
        let mut schedule = Schedule::default();
        for source in &memory.current.timetable {
            match source {
                // Each row would only repeat that its period is missing.
                Source::Table(table) if table.origin.has(Field::Period) && !has_periods => {}
                Source::Table(table) => {
                    timetable::read(table, &periods, calendar, &mut schedule, found);
                }
                Source::Calendar { origin, group, text } => {
                    ical::classes(origin, text, group.as_deref(), calendar, &mut schedule, found);
                }
            }
        }
        let (people, replaced) = match self.tables(Kind::People) {
            Some(tables) => merge::people::merge(&before.people, people::read(&tables, found)),
            None => (before.people.clone(), Vec::new()),
        };
        let tables = self.tables(Kind::Enrolments).filter(|_| !self.broken.contains(&Kind::People));
        let enrolments = tables.map(|tables| enrolments::read(&tables, &people, &schedule, found));
        let holidays = self.of(Kind::Holidays).map(|sources| {
            let each = sources.into_iter().flat_map(|source| match source {
                Source::Table(table) => holidays::read(table, calendar, found),
                Source::Calendar { origin, text, .. } => {
                    ical::holidays(origin, text, calendar, found)
                }
            });
            each.collect()
        });
        Read { calendar, schedule, people, replaced, enrolments, holidays }
    }

    pub fn empty_files(&self) -> impl Iterator<Item = Problem> {
        self.origins.iter().filter(|origin| origin.rows == 0).map(|origin| {
            origin.problem("it has no rows, as after an export that failed; --force takes it so")
        })
    }
}

fn open(file: &File, request: &Request, memory: &Memory, found: &mut Findings) -> Vec<Source> {
    let mut refuse = |message: String| {
        found.refuse(Problem::in_file(&file.name, message));
        Vec::new()
    };
    let finder = Finder { file, mappings: &memory.mappings, spelling: request.spelling };
    if file.bytes.len() > limits::FILE_BYTES {
        return refuse(format!("it is over {} MB, the limit", limits::FILE_BYTES >> 20));
    } else if files::is_workbook(&file.bytes) {
        return finder.in_workbook(found).into_iter().map(Source::Table).collect();
    }
    if let Some(unfolded) = ical::as_calendar(&file.bytes, request.encoding) {
        if ![Kind::Timetable, Kind::Holidays].contains(&file.kind) {
            return refuse(format!("this is a calendar; expected a sheet of {}", file.kind));
        }
        let rows = ical::count_events(&unfolded);
        let origin = Origin { rows, ..Origin::of(file, None, "iCalendar") };
        return vec![Source::Calendar { origin, group: file.part.clone(), text: unfolded }];
    } else if let Some(part) = &file.part {
        return refuse(format!("it is no workbook, so it has no sheet \"{part}\""));
    }
    let (text, encoding) = files::decode(&file.bytes, request.encoding);
    finder.in_text(&text, encoding, found).into_iter().map(Source::Table).collect()
}

/// A heading that was reworded would take every class's room, weeks or the like away.
fn check_columns(now: &[Source], before: &[Source], found: &mut Findings) {
    let had = before.iter().flat_map(|source| &source.origin().columns).map(|c| c.field);
    let kept =
        [Field::Name, Field::Weeks, Field::Group, Field::Room, Field::Teacher, Field::Status];
    let mut gone = had.filter(|field| {
        kept.contains(field) && !now.iter().any(|source| source.origin().has(*field))
    });
    let is_new = |heading: &&String| !before.iter().any(|s| s.origin().unplaced.contains(heading));
    let mut new = now
        .iter()
        .map(Source::origin)
        .filter_map(|origin| Some((origin, origin.unplaced.iter().find(is_new)?)));
    if let Some((field, (origin, heading))) = gone.next().zip(new.next()) {
        found.refuse(origin.problem(format!(
            "the last import had a column for {field}, and this has none; say what \"{heading}\" \
             is with --column '{field}={heading}' or --column 'ignore={heading}'"
        )));
    }
}
