//! On which days, and at what times, a row of a timetable takes place.

use std::borrow::Cow;

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, Weekday};

use super::periods::Periods;
use crate::Field;
use crate::problem::{Findings, Problem};
use crate::table::{Row, Table};
use crate::term::{Calendar, Term};
use crate::text::{is_number, plain, tokens};
use crate::values::dates::{self, Dates, split_stamp};
use crate::values::days::DayNames;
use crate::values::times::{self, Clock, Unit};
use crate::values::weeks::Weeks;

/// The start and the end, in minutes from midnight.
pub type Span = (u32, u32);

#[derive(Clone, PartialEq)]
pub enum Days {
    Once(NaiveDate),
    Weekly { weekdays: Vec<Weekday>, weeks: Weeks, within: Term },
}

impl Days {
    pub fn weekdays(&self) -> Vec<Weekday> {
        match self {
            Self::Once(date) => vec![date.weekday()],
            Self::Weekly { weekdays, .. } => weekdays.clone(),
        }
    }

    pub fn dates_on(&self, weekday: Weekday, calendar: Calendar) -> Vec<NaiveDate> {
        match self {
            Self::Once(date) => vec![*date],
            Self::Weekly { weeks, within, .. } => {
                let ahead = weekday.days_since(within.first.weekday());
                let dates = (within.first + chrono::Days::new(ahead.into())).iter_weeks();
                let is_taught =
                    |date: &_| *weeks == Weeks::ALL || weeks.has(calendar.week_of(*date));
                dates.take_while(|date| *date <= within.last).filter(is_taught).collect()
            }
        }
    }
}

/// How a sheet writes its dates, by all its cells that hold one.
pub fn dates_of(
    table: &Table,
    calendar: Calendar,
    cells: Vec<(&str, Option<Weekday>)>,
    found: &mut Findings,
) -> Dates {
    if table.origin.sheet.is_some() && dates::look_swapped(cells.iter().map(|(cell, _)| *cell)) {
        found.refuse(table.origin.problem(
            "only the dates up to the 12th are real dates, so the spreadsheet may have swapped \
             their day and month; type them all again as in 2027-01-14",
        ));
    }
    calendar.dates(table.spelling.date_order).settled(cells.into_iter())
}

/// How a sheet writes its times and lengths.
#[derive(Clone, Copy)]
pub struct Times {
    clock: Clock,
    unit: Option<Unit>,
}

impl Times {
    pub fn of(table: &Table, cells: &[&str]) -> Self {
        let heading = table.origin.column(Field::Duration).map(|column| plain(&column.heading));
        let unit = match heading.unwrap_or_default() {
            heading if heading.contains("min") => Some(Unit::Minutes),
            heading if ["hour", "hr", "(h)"].iter().any(|h| heading.contains(h)) => {
                Some(Unit::Hours)
            }
            _ => None,
        };
        Self { clock: Clock::of(cells.iter().map(|cell| time_in(cell)), table.spelling.dial), unit }
    }

    /// `start` is of the cell of `field`, and may hold the end too.
    pub fn span(self, row: &Row, field: Field, start: &str, end: &str) -> Result<Span, Problem> {
        let (first, within) = row.read(field, |_| times::written(start))?;
        let last = match end {
            "" => within,
            _ => Some(row.read(Field::End, |_| times::written(end).map(|(a, b)| b.unwrap_or(a)))?),
        };
        let start = row.read(field, |_| self.clock.start(first, last))?;
        let end_field = if end.is_empty() { field } else { Field::End };
        let end = match last {
            Some(last) => row.read(end_field, |_| self.clock.end(start, last))?,
            None if row.origin.has(Field::End) && row.get(Field::Duration).is_empty() => {
                return Err(row.problem(Field::End, "expected a time such as 10:30"));
            }
            None if !row.origin.has(Field::Duration) => {
                return Err(row.origin.lack(&[Field::End, Field::Duration]));
            }
            None => start + row.read(Field::Duration, |cell| times::length(cell, self.unit))?,
        };
        Ok((start, end))
    }
}

fn time_in(cell: &str) -> &str {
    match split_stamp(cell) {
        (whole, "") => whole,
        (_, time) => time,
    }
}

/// A time with its offset, as programs export it, is put on the college's clock.
fn local<'a>(cell: &'a str, calendar: Calendar) -> Cow<'a, str> {
    match (cell.len() > 16).then(|| cell.parse::<DateTime<FixedOffset>>()) {
        Some(Ok(at)) if (2000..2100).contains(&at.year()) => {
            calendar.zone.local(at.to_utc()).format("%Y-%m-%d %I:%M %p").to_string().into()
        }
        _ => cell.into(),
    }
}

/// A heading such as Day or Date does not say which of the two its cells hold.
fn is_date(cell: &str) -> bool {
    let digits = cell.bytes().filter(u8::is_ascii_digit).count();
    let has_month = || tokens(&plain(cell)).iter().any(|word| dates::month_named(word).is_some());
    digits > 3 && !cell.contains(',') || digits > 0 && (cell.contains('/') || has_month())
}

/// A row's field that holds its date, if it has one.
fn date_field(row: &Row) -> Option<Field> {
    let has_digit = |field| row.get(field).contains(|c: char| c.is_ascii_digit());
    [
        (Field::Date, has_digit(Field::Date)),
        (Field::Start, !split_stamp(row.get(Field::Start)).1.is_empty()),
        (Field::Day, has_digit(Field::Day) && is_date(row.get(Field::Day))),
        (Field::From, has_digit(Field::From)),
    ]
    .into_iter()
    .find_map(|(field, has_date)| has_date.then_some(field))
}

/// Reads one sheet's rows, by what all of them show.
pub struct When<'a> {
    calendar: Calendar,
    periods: &'a Periods,
    dates: Dates,
    days: DayNames,
    times: Times,
    /// Of periods that are named only by their start.
    pub period_length: Option<u32>,
    /// The periods are named by number, and not by their times.
    lacks_periods: bool,
}

impl<'a> When<'a> {
    pub fn of(
        table: &Table,
        periods: &'a Periods,
        calendar: Calendar,
        found: &mut Findings,
    ) -> Self {
        let mut names = table.distinct(&[Field::Day, Field::Date]);
        names.retain(|cell| !is_date(cell));
        let days = DayNames::of(&names, table.spelling.first_day);
        let mut cells: Vec<_> =
            table.distinct(&[Field::To]).into_iter().map(|c| (c, None)).collect();
        let mut dated = std::collections::BTreeSet::new();
        for row in table.rows() {
            let day = |field| if field == Field::From { "" } else { row.get(Field::Day) };
            dated.extend(date_field(&row).map(|field| (row.get(field), day(field))));
        }
        cells.extend(dated.into_iter().map(|(cell, day)| {
            (cell, days.read(day).ok().filter(|days| days.len() == 1).map(|days| days[0]))
        }));
        let dates = dates_of(table, calendar, cells, found);

        let is_timed = |field: &Field| *field != Field::Period || !table.origin.has(Field::Start);
        let fields: Vec<_> =
            [Field::Start, Field::End, Field::Period].into_iter().filter(is_timed).collect();
        let hours = table.distinct(&[Field::Period]);
        let is_hour =
            table.origin.column(Field::Period).is_some_and(|c| plain(&c.heading) == "hour");
        let is_numbered = |cell: &&str| {
            let is_small = |number: u32| number < 7 || !is_hour;
            let numbers = tokens(cell);
            times::written(cell).is_err()
                || numbers.iter().all(|number| is_number(number) && number.len() <= 2)
                    && !cell.contains([':', '.'])
                    && numbers.first().is_some_and(|first| first.parse().is_ok_and(is_small))
        };
        let lacks_periods = hours.iter().any(is_numbered);
        let times = Times::of(table, &table.distinct(&fields));
        let only_start = |cell: &&str| match times::written(cell) {
            Ok((start, None)) => times.clock.start(start, None).ok(),
            _ => None,
        };
        let mut starts: Vec<_> = hours.iter().filter_map(only_start).collect();
        starts.sort_unstable();
        starts.dedup();
        let has_ends = table.origin.has(Field::End) || table.origin.has(Field::Duration);
        let period_length = (starts.windows(2).map(|pair| pair[1] - pair[0]).min())
            .filter(|_| periods.is_empty() && !lacks_periods && !has_ends);
        Self { calendar, periods, dates, days, times, period_length, lacks_periods }
    }

    pub fn days(&self, row: &Row) -> Result<Days, Problem> {
        let date = |field| row.read(field, |cell| self.dates.read(&local(cell, self.calendar)));
        let dated = date_field(row);
        let day_field = [Field::Day, Field::Date]
            .into_iter()
            .find(|field| Some(*field) != dated && !row.get(*field).is_empty());
        let first = dated.map(date).transpose()?;
        let last = if row.get(Field::To).is_empty() { None } else { Some(date(Field::To)?) };
        let weekdays = day_field.map(|field| row.read(field, |cell| self.days.read(cell)));
        let is_once = last.map_or(dated != Some(Field::From), |last| Some(last) == first);
        match (first, weekdays) {
            (Some(date), None)
                if last.is_none_or(|last| (0..=1).contains(&(last - date).num_days())) =>
            {
                Ok(Days::Once(date))
            }
            // Beside a date, a day is only a check.
            (Some(date), Some(weekdays)) if is_once => match weekdays {
                Ok(weekdays) if !weekdays.contains(&date.weekday()) => {
                    let why = date.format("expected %A, the day of %-d %B %Y").to_string();
                    Err(row.problem(day_field.unwrap_or(Field::Day), why))
                }
                _ => Ok(Days::Once(date)),
            },
            (_, Some(weekdays)) => self.weekly(row, weekdays?, first, last),
            (_, None) if row.origin.has(Field::Day) => {
                Err(row.problem(Field::Day, "expected a day such as Monday, or a date"))
            }
            (None, None) if row.origin.has(Field::Date) => {
                Err(row.problem(Field::Date, "expected a date such as 2027-01-14"))
            }
            (_, None) => Err(row.origin.lack(&[Field::Day, Field::Date])),
        }
    }

    fn weekly(
        &self,
        row: &Row,
        weekdays: Vec<Weekday>,
        first: Option<NaiveDate>,
        last: Option<NaiveDate>,
    ) -> Result<Days, Problem> {
        let Calendar { term, week_one, today, .. } = self.calendar;
        let no_term = || {
            row.origin.problem(
                "its weekly rows need the term's first and last day, as in \
                 --term 2027-01-04..2027-04-23",
            )
        };
        let first = first.or(term.map(|term| term.first)).ok_or_else(no_term)?;
        let within = Term::between(first, last.or(term.map(|term| term.last)).ok_or_else(no_term)?)
            .map_err(|why| {
                row.problem(if last.is_some() { Field::To } else { Field::From }, why)
            })?;
        let count = self.calendar.last_week();
        if term.is_none() && !row.get(Field::Weeks).is_empty() {
            return Err(no_term());
        }
        let weeks = row.read_any(Field::Weeks, |cell| {
            let weeks = Weeks::read(cell, count, today.year())?;
            if weeks.last().is_some_and(|last| last > count) && week_one.is_none() {
                return Err(format!(
                    "expected weeks up to {count}, the term's last; if week 1 is not the term's \
                     first, give a day of it with --week-one"
                ));
            }
            Ok(weeks)
        })?;
        Ok(Days::Weekly { weekdays, weeks: weeks.unwrap_or(Weeks::ALL), within })
    }

    pub fn spans(&self, row: &Row, weekday: Weekday) -> Result<Vec<Span>, Problem> {
        let cell = |field| local(row.get(field), self.calendar);
        let (start, end, date) = (cell(Field::Start), cell(Field::End), cell(Field::Date));
        let span = |field, start| self.times.span(row, field, start, time_in(&end));
        let period = row.get(Field::Period);
        if !start.is_empty() || period.is_empty() && row.origin.has(Field::Start) {
            Ok(vec![span(Field::Start, time_in(&start))?])
        } else if period.is_empty() && !split_stamp(&date).1.is_empty() {
            Ok(vec![span(Field::Date, time_in(&date))?])
        } else if period.is_empty() {
            Err(match row.origin.has(Field::Period) {
                true => row.problem(Field::Period, "expected a period"),
                false => row.origin.lack(&[Field::Start, Field::Period]),
            })
        } else if !self.periods.is_empty() {
            let count = row.read_any(Field::Duration, |cell| {
                let count = cell.parse().ok().filter(|count| (1..=24).contains(count));
                count.ok_or("expected a number of periods".into())
            })?;
            let year = self.calendar.today.year();
            row.read(Field::Period, |_| {
                self.periods.spans(period, weekday, count.unwrap_or(1), year)
            })
        } else if self.lacks_periods && !period.contains([':', '.']) {
            let why = "expected times, or a sheet of each period's times in --periods";
            Err(row.problem(Field::Period, why))
        } else if let (Some(length), Ok((time, None))) =
            (self.period_length, times::written(period))
        {
            let start = row.read(Field::Period, |_| self.times.clock.start(time, None))?;
            Ok(vec![(start, start + length)])
        } else {
            Ok(vec![span(Field::Period, period)?])
        }
    }
}
