//! Dates, and which of day and month comes first.

use std::sync::LazyLock;

use chrono::{Datelike, Days, NaiveDate, Weekday};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Reading, days, expected, normal, pattern};
use crate::text::{is_number, tokens};

const MONTHS: [&str; 12] = [
    "january enero janeiro janvier januar gennaio",
    "february febrero fevereiro fevrier februar febbraio",
    "march marzo marco mars marz",
    "april abril avril aprile",
    "may mayo maio mai maggio",
    "june junio junho juin juni giugno",
    "july julio julho juillet juli luglio",
    "august agosto aout",
    "september septiembre setembro septembre settembre",
    "october octubre outubro octobre oktober ottobre",
    "november noviembre novembro novembre",
    "december diciembre dezembro decembre dezember dicembre",
];

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// How one sheet writes its dates.
#[derive(Clone, Copy)]
pub struct Dates {
    pub order: Option<DateOrder>,
    /// A date with no year is the nearest to this, and a year of two digits must be near it.
    pub near: NaiveDate,
    /// Whether `near` is of the term. Today is too poor a guide for a date with no year.
    pub has_term: bool,
}

impl Dates {
    /// Takes the order from the cells that can be read in only one, unless they disagree. A cell
    /// may come with the day of the week that its row gives.
    pub fn settled<'a>(self, cells: impl Iterator<Item = (&'a str, Option<Weekday>)>) -> Self {
        let mut shown = [false; 2];
        for (cell, weekday) in cells.take_while(|_| self.order.is_none()) {
            let fits = |date: &NaiveDate| weekday.is_none_or(|day| day == date.weekday());
            match self.readings(cell).map(|date| date.filter(fits)) {
                [Some(_), None] => shown[0] = true,
                [None, Some(_)] => shown[1] = true,
                _ => {}
            }
        }
        match shown {
            [true, false] => Self { order: Some(DateOrder::DayFirst), ..self },
            [false, true] => Self { order: Some(DateOrder::MonthFirst), ..self },
            _ => self,
        }
    }

    pub fn read(self, cell: &str) -> Reading<NaiveDate> {
        match (self.readings(cell), self.order) {
            ([None, None], _) => expected("a date such as 2027-01-14, 14/01/2027 or 14 Jan 2027"),
            ([Some(date), _], Some(DateOrder::DayFirst))
            | ([_, Some(date)], Some(DateOrder::MonthFirst))
            | ([Some(date), None] | [None, Some(date)], None) => Ok(date),
            ([None, _], _) => expected("the day before the month"),
            ([_, None], _) => expected("the month before the day"),
            ([Some(one), Some(other)], None) if one == other => Ok(one),
            ([Some(one), Some(other)], None) => Err(format!(
                "this could be {} or {}; say which with --date-order dmy or --date-order mdy",
                one.format("%-d %B"),
                other.format("%-d %B")
            )),
        }
    }

    /// What the cell means with the day first, and with the month first.
    fn readings(self, cell: &str) -> [Option<NaiveDate>; 2] {
        let text = normal(split_stamp(cell).0);
        let (mut numbers, mut month, mut weekday) = (Vec::new(), None, None);
        for token in tokens(&text) {
            if is_number(token) {
                numbers.push(token);
            } else if let Some(named) = month_named(token).filter(|_| month.is_none()) {
                month = Some(named);
            } else if let Some(day) = days::named(token) {
                weekday = Some(day);
            } else if !["st", "nd", "rd", "th", "of", "de"].contains(&token) {
                return [None; 2];
            }
        }
        let number = |digits: &str| digits.parse().ok().filter(|_| digits.len() <= 2);
        let date = |year, month: Option<u32>, day| self.date(year, month?, number(day)?);
        let either = |year, a, b| {
            // Nobody writes the month first between dots.
            let is_dotted = text.contains('.') && !text.contains(['/', '-']);
            [date(year, number(b), a), date(year, number(a), b)].map(|read| {
                if is_dotted && self.order.is_none() { date(year, number(b), a) } else { read }
            })
        };
        let readings = match (month, &numbers[..]) {
            (Some(_), &[day]) => [date(None, month, day); 2],
            (Some(_), &[year, day]) if year.len() == 4 => [date(Some(year), month, day); 2],
            (Some(_), &[day, year]) => [date(Some(year), month, day); 2],
            (None, &[serial]) if serial.len() == 5 => [from_serial(serial); 2],
            (None, &[all]) if all.len() == 8 => {
                [date(Some(&all[..4]), number(&all[4..6]), &all[6..]); 2]
            }
            (None, &[year, month, day]) if year.len() == 4 => {
                [date(Some(year), number(month), day); 2]
            }
            (None, &[a, b, year]) => either(Some(year), a, b),
            (None, &[a, b]) => either(None, a, b),
            _ => [None; 2],
        };
        readings.map(|date| date.filter(|date| weekday.is_none_or(|day| day == date.weekday())))
    }

    fn date(self, year: Option<&str>, month: u32, day: u32) -> Option<NaiveDate> {
        let near = self.near.year();
        let in_year = |year| NaiveDate::from_ymd_opt(year, month, day);
        match year.map(|digits| (digits.len(), digits.parse::<i32>())) {
            Some((4, Ok(year @ 2000..=2099))) => in_year(year),
            Some((2, Ok(year))) if (2000 + year - near).abs() <= 2 => in_year(2000 + year),
            None if self.has_term => {
                (near - 1..=near + 1).filter_map(in_year).min_by_key(|d| (*d - self.near).abs())
            }
            _ => None,
        }
    }
}

/// As spreadsheets count days.
fn from_serial(digits: &str) -> Option<NaiveDate> {
    let days = digits.parse().ok().filter(|days| (36_526..73_051).contains(days))?;
    NaiveDate::from_ymd_opt(1899, 12, 30)?.checked_add_days(Days::new(days))
}

/// Of a word in lower case: a month's name, or three letters or more of only one month's.
pub fn month_named(word: &str) -> Option<u32> {
    let fits = |names: &str| word.len() > 2 && names.split(' ').any(|name| name.starts_with(word));
    let mut fitting = (1..).zip(MONTHS).filter(|(_, names)| fits(names));
    let (month, _) = fitting.next()?;
    fitting.next().is_none().then_some(month)
}

/// The date and the time of a cell that has both. Of any other, the cell and nothing.
pub fn split_stamp(cell: &str) -> (&str, &str) {
    static STAMP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(.{0,30}?(?:[0-9]{4}|[/.-][0-9]{1,2}[/.-][0-9]{2}|-[A-Za-z]{3}-[0-9]{2})),?[T ]([0-9]{1,2}:[0-9]{2}.*)$",
        )
    });
    static SERIAL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([0-9]{5})([.,][0-9]+)$"));
    let is_long = cell.len() > 6 && cell.contains([':', '.', ',']);
    match is_long.then(|| STAMP.captures(cell).or_else(|| SERIAL.captures(cell))).flatten() {
        Some(parts) => parts.extract().1.into(),
        None => (cell, ""),
    }
}

/// Whether this is how a workbook's date cell reads.
pub fn is_iso(cell: &str) -> bool {
    cell.len() == 10 && cell.starts_with("20") && cell.parse::<NaiveDate>().is_ok()
}

/// Whether a spreadsheet seems to have read these cells in the order of another country. It then
/// turns those that it can into the wrong dates, and leaves the rest as text.
pub fn look_swapped<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let (mut has_turned, mut has_text) = (false, false);
    for cell in cells.map(|cell| split_stamp(cell).0).filter(|cell| !cell.is_empty()) {
        let numbers: Vec<u32> = tokens(cell).iter().map_while(|n| n.parse().ok()).collect();
        match numbers[..] {
            [_, month, day @ ..=12] if is_iso(cell) => has_turned |= month != day,
            [a @ ..=31, b, _] if a.max(b) > 12 => has_text = true,
            _ => return false,
        }
    }
    has_turned && has_text
}
