//! The files of one import, with those that an earlier one left in its place.

use attendrix_rules::Instant;
use attendrix_rules::zone::Zone;
use serde::{Deserialize, Serialize};

use crate::college::{College, Holiday, Person};
use crate::header::Finder;
use crate::memory::{Memory, Season};
use crate::problem::{Findings, Problem};
use crate::schedule::Schedule;
use crate::sheets::enrolments::Enrolment;
use crate::sheets::periods::Periods;
use crate::sheets::{enrolments, holidays, people, timetable};
use crate::table::{Origin, Table};
use crate::term::Calendar;
use crate::{Field, File, Kind, Request, exceptions, files, ical, limits, merge};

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
    /// For each of the memory's seasons.
    pub schedules: Vec<(Calendar, Schedule)>,
    /// All, with those who have left.
    pub people: Vec<Person>,
    /// Rows by which someone might get what is another's.
    pub replaced: Vec<Problem>,
    pub enrolments: Option<Vec<Enrolment>>,
    pub holidays: Option<Vec<Holiday>>,
}

impl Sources {
    pub fn open(
        request: &Request,
        before: &College,
        memory: &mut Memory,
        found: &mut Findings,
    ) -> Self {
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
            let season = &mut memory.seasons[0];
            match kind {
                _ if !is_given => {}
                Kind::Timetable => {
                    if before.memory.version_of(season).is_some() {
                        check_columns(&sources, &season.timetable, found);
                    }
                    season.timetable = sources;
                }
                Kind::Periods => {
                    season.periods = sources.iter().filter_map(Source::table).cloned().collect();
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

    fn schedule(&self, season: &Season, calendar: Calendar, found: &mut Findings) -> Schedule {
        let faults = found.count();
        let periods = Periods::read(&season.periods, found);
        let has_periods = found.count() == faults && !self.broken.contains(&Kind::Periods);
        let mut schedule = Schedule::default();
        for source in &season.timetable {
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
        exceptions::apply(&mut schedule, calendar, found);
        schedule
    }

    /// Puts the people on the first season's roll.
    pub fn read(
        &self,
        memory: &mut Memory,
        before: &College,
        zone: Zone,
        now: Instant,
        found: &mut Findings,
    ) -> Read {
        let mut schedules = Vec::new();
        for season in &memory.seasons {
            let (calendar, notes) = (season.calendar(zone, now), found.notes.len());
            schedules.push((calendar, self.schedule(season, calendar, found)));
            if schedules.len() > 1 {
                found.notes.truncate(notes);
            }
        }
        let (calendar, schedule) = (schedules[0].0, &schedules[0].1);
        let listed = self.tables(Kind::People).map(|tables| people::read(&tables, found));
        let (people, replaced) = merge::people::merge(&before.people, listed, &mut memory.seasons);
        let roll = &memory.seasons[0].roll;
        let on_roll: Vec<_> = people.iter().filter(|one| roll.contains_key(&one.id)).collect();
        let tables = self.tables(Kind::Enrolments).filter(|_| !self.broken.contains(&Kind::People));
        let enrolments = tables.map(|tables| enrolments::read(&tables, &on_roll, schedule, found));
        let holidays = self.of(Kind::Holidays).map(|sources| {
            let each = sources.into_iter().flat_map(|source| match source {
                Source::Table(table) => holidays::read(table, calendar, found),
                Source::Calendar { origin, text, .. } => {
                    ical::holidays(origin, text, calendar, found)
                }
            });
            each.collect()
        });
        Read { schedules, people, replaced, enrolments, holidays }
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
    let has = |sources: &[Source], field| sources.iter().any(|source| source.origin().has(field));
    let kept =
        [Field::Room, Field::Group, Field::Weeks, Field::Teacher, Field::Name, Field::Status];
    let gone = kept.into_iter().filter(|field| has(before, *field) && !has(now, *field));
    let gone: Vec<_> = gone.map(|field| field.to_string()).collect();
    let is_new = |heading: &&String| !before.iter().any(|s| s.origin().unplaced.contains(heading));
    for origin in now.iter().map(Source::origin).filter(|_| !gone.is_empty()) {
        let new = origin.unplaced.iter().filter(is_new).map(|heading| format!("\"{heading}\""));
        let new: Vec<_> = new.collect();
        let heading = if let [one] = &new[..] { one.trim_matches('"') } else { "HEADING" };
        if !new.is_empty() {
            found.refuse(origin.problem(format!(
                "the last import had a column for {}, and this has none, but has {}; say what is \
                 what, as in --column '{}={heading}' or --column 'ignore={heading}'",
                gone.join(" and "),
                crate::some_of(&new, 10),
                gone[0]
            )));
        }
    }
}
