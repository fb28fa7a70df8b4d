//! Times of day and lengths, as minutes.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Reading, expected, normal, pattern};

pub const DAY: u32 = 24 * 60;
const NOON: u32 = 12 * 60;
const A_TIME: &str = "expected a time such as 9:30, 14:00 or 2 pm";

/// Whether 2:00 is in the afternoon or the night.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Dial {
    Twelve,
    TwentyFour,
}

/// A time as it is written.
#[derive(Clone, Copy, Debug)]
pub struct Time {
    minutes: u32,
    /// It has am or pm.
    is_marked: bool,
    /// 02:00, not 2:00.
    is_padded: bool,
    /// The digits after a dot, in hundredths, and whether there was only one.
    after_dot: Option<(u32, bool)>,
}

impl Time {
    fn hour(self) -> u32 {
        self.minutes / 60
    }

    fn parse(text: &str) -> Option<Self> {
        static TIME: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?x)^([0-9]{1,2}?) (?: ([0-9]{2}) | \x20?([:.,h])\x20?([0-9]{1,2}) (:[0-9]{2}(?:\.0+)?)? )?
                  \x20? (?: ([ap])\.?(?:\x20?m\.?)? | h | hrs? | uhr | noon )?$",
            )
        });
        let text = text.trim();
        if let Some(minutes) = share_of_day(text) {
            return Some(Self { minutes, is_marked: false, is_padded: false, after_dot: None });
        }
        let parts = TIME.captures(if text == "noon" { "12:00" } else { text })?;
        let part = |at| parts.get(at).map_or("", |part| part.as_str());
        let (mut hour, digits) = (part(1).parse::<u32>().ok()?, [part(2), part(4)].concat());
        let is_dotted = [".", ","].contains(&part(3));
        // A spreadsheet shows 9.30 as 9.3.
        let minute = match digits.len() {
            0 => 0,
            1 if is_dotted => digits.parse::<u32>().ok()? * 10,
            1 => return None,
            _ => digits.parse().ok()?,
        };
        // LibreOffice saves a typed 1:30 as 01:30:00 AM.
        let was_bare = part(6) == "a" && !part(5).is_empty() && (1..=5).contains(&hour);
        let is_marked = !part(6).is_empty() && !was_bare;
        if is_marked && hour <= 12 {
            hour = hour % 12 + if part(6) == "p" { 12 } else { 0 };
        }
        let minutes = hour * 60 + minute;
        (minute < 60 && minutes <= DAY && (part(6) != "a" || hour < 12)).then_some(Self {
            minutes,
            is_marked,
            is_padded: part(1).starts_with('0') && !was_bare,
            after_dot: is_dotted.then_some((minute, digits.len() == 1)),
        })
    }
}

/// A time whose cell has lost its format, such as 0.375.
fn share_of_day(text: &str) -> Option<u32> {
    let digits = text.strip_prefix('0').unwrap_or(text).strip_prefix(['.', ','])?;
    let minutes = format!("0.{digits}").parse::<f64>().ok()? * f64::from(DAY);
    (crate::text::is_number(digits) && (minutes - minutes.round()).abs() < 0.2)
        .then_some(minutes.round() as u32)
}

/// One time, or two. The two may stand in other text, as in a scheduler's "Pd1 08h00-08h40".
pub fn written(cell: &str) -> Reading<(Time, Option<Time>)> {
    static WITHIN: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"([0-9]{1,2})[:.h-]([0-9]{2})( ?[ap]m)?";
        pattern(&format!(r"^(?:.{{0,20}}[ (:])?{time} ?- ?{time}\)?$"))
    });
    let text = normal(cell).replace('\n', " ").replace(" to ", "-");
    if let Some(time) = Time::parse(&text) {
        return Ok((time, None));
    }
    let plainly = || {
        let (start, end) = text.split_once('-')?;
        Time::parse(start).zip(Time::parse(end))
    };
    let within = || {
        let parts = WITHIN.captures(&text)?;
        let half = |at| parts.get(at).map_or("", |half| half.as_str());
        let time = |at| Time::parse(&format!("{}:{}{}", &parts[at], &parts[at + 1], half(at + 2)));
        time(1).zip(time(4))
    };
    plainly().or_else(within).map(|(start, end)| (start, Some(end))).ok_or(A_TIME.into())
}

/// What a sheet's other times say of one that could be read two ways.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    dial: Option<Dial>,
    /// It has a time such as 14:00, one such as 2 pm, such as 2:00, or such as 9:00.
    has_13: bool,
    has_pm: bool,
    has_small_hours: bool,
    has_morning: bool,
    /// A class starts at six in the evening, or later.
    has_evening: bool,
    /// It has a time such as 9.30, so 10.5 is 10:50.
    has_dotted_minutes: bool,
}

impl Clock {
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>, dial: Option<Dial>) -> Self {
        let mut clock = Self { dial, ..Self::default() };
        for (start, end) in cells.filter_map(|cell| written(cell).ok()) {
            let is_pm = end.unwrap_or(start).is_marked && end.unwrap_or(start).hour() >= 19;
            clock.has_evening |= is_pm || start.hour() == 6 && !start.is_padded && !start.is_marked;
            for time in [start].into_iter().chain(end) {
                clock.has_13 |= time.hour() >= 13 && !time.is_marked;
                clock.has_pm |= time.hour() >= 13 && time.is_marked;
                clock.has_small_hours |= (1..=5).contains(&time.hour()) && !time.is_marked;
                clock.has_morning |= (8..=12).contains(&time.hour());
                clock.has_dotted_minutes |=
                    time.after_dot.is_some_and(|dot| !matches!(dot, (25, _) | (50, true)));
            }
        }
        clock
    }

    fn minutes(self, time: Time) -> Reading<u32> {
        if time.after_dot == Some((50, true)) && !self.has_dotted_minutes {
            let hour = time.hour();
            return Err(format!("this could be {hour}:30 or {hour}:50; write it with a colon"));
        }
        Ok(time.minutes)
    }

    /// `end` may settle it, as in "2-3 pm".
    pub fn start(self, time: Time, end: Option<Time>) -> Reading<u32> {
        let minutes = self.minutes(time)?;
        if minutes == DAY {
            return Err(A_TIME.into());
        } else if time.is_marked || minutes >= NOON {
            return Ok(minutes);
        } else if let Some(end) = end.filter(|end| end.is_marked) {
            return Ok(if minutes + NOON < end.minutes { minutes + NOON } else { minutes });
        }
        let is_lone_six = time.hour() == 6 && !self.has_small_hours;
        let is_bare = !time.is_padded && !self.has_13 && self.dial.is_none();
        if time.hour() == 7 && is_bare && self.has_evening {
            return Err(
                "this could be morning or evening; write am or pm, or give --clock 24".into()
            );
        }
        let is_pm = match self.dial {
            _ if !(1..=6).contains(&time.hour()) => false,
            Some(dial) => dial == Dial::Twelve,
            None if time.is_padded
                && (self.has_13 || self.has_pm || !self.has_morning || is_lone_six) =>
            {
                false
            }
            None if self.has_13 && time.hour() == 6 => false,
            None if !time.is_padded && !self.has_13 && !is_lone_six => true,
            None => {
                return Err(format!(
                    "this could be {} or {}; say which with --clock 24 or --clock 12",
                    shown(minutes),
                    shown(minutes + NOON)
                ));
            }
        };
        Ok(if is_pm { minutes + NOON } else { minutes })
    }

    /// Past [`DAY`] for a class that runs over midnight.
    pub fn end(self, start: u32, time: Time) -> Reading<u32> {
        let minutes = self.minutes(time)?;
        let is_exact = self.dial == Some(Dial::TwentyFour) || time.is_padded && self.has_13;
        let longest = if time.hour() <= 6 { 9 * 60 } else { 5 * 60 };
        let may_be_pm = !time.is_marked && !is_exact && minutes < NOON;
        if minutes > start {
            Ok(minutes)
        } else if may_be_pm && (start + 1..=start + longest).contains(&(minutes + NOON)) {
            Ok(minutes + NOON)
        } else if minutes + DAY - start <= 6 * 60 {
            Ok(minutes + DAY)
        } else {
            expected(&format!("a time after the start, {}", shown(start)))
        }
    }
}

pub fn shown(minutes: u32) -> String {
    format!("{:02}:{:02}", minutes % DAY / 60, minutes % 60)
}

/// What a column's heading says that its bare numbers count.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Minutes,
    Hours,
}

/// Without a unit, a bare number below 10 is hours, and any other is minutes.
pub fn length(cell: &str, unit: Option<Unit>) -> Reading<u32> {
    static BOTH: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^([0-9]{1,2}) ?(?::|h|hrs?|hours?) ?([0-9]{1,2})(?::00)? ?(?:am|m|mins?|minutes?)?$",
        )
    });
    static ONE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^([0-9]{1,4}(?:\.[0-9]+)?) ?(?:(h|hrs?|hours?)|(m|mins?|minutes?|'))?\.?$")
    });
    let text = normal(cell).replace(',', ".");
    let minutes = || {
        if let Some(parts) = BOTH.captures(&text) {
            let [hours, minutes] = parts.extract().1.map(|digits| digits.parse::<u32>().ok());
            // A spreadsheet may show 0:50 as a time of day.
            let hours = if text.ends_with("am") { hours? % 12 } else { hours? };
            return Some(hours * 60 + minutes.filter(|minutes| *minutes < 60)?);
        }
        let parts = ONE.captures(&text)?;
        let number: f64 = parts[1].parse().ok()?;
        let named = parts.get(2).map(|_| Unit::Hours).or(parts.get(3).map(|_| Unit::Minutes));
        let (minutes, step) = match named.or(unit) {
            None if number < 0.25 => return share_of_day(&text),
            Some(Unit::Minutes) => (number, 1.0),
            None if number >= 10.0 => (number, 1.0),
            // 1.30 may well be meant as an hour and a half.
            _ => (number * 60.0, 5.0),
        };
        let whole = (minutes / step).round() * step;
        ((minutes - whole).abs() < 0.25).then_some(whole as u32)
    };
    let minutes = minutes().filter(|minutes| (1..=DAY).contains(minutes));
    minutes.map_or_else(|| expected("a length such as 50, 90 min, 1:30 or 1.5 hours"), Ok)
}
