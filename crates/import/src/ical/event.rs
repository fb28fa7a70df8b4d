//! One VEVENT.

use std::collections::HashMap;

use attendrix_rules::Instant;
use attendrix_rules::text::cut;
use attendrix_rules::zone::Zone;
use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use icalendar::parser::{Property, read_components};

use super::lines::{Block, blocks};
use super::zones::{self, Zones};
use crate::problem::{Findings, Problem};
use crate::table::Origin;
use crate::text::{clean, tokens};

/// A time on some zone's clocks, or a whole day.
#[derive(Clone, Copy)]
pub struct Moment {
    pub local: NaiveDateTime,
    pub zone: Zone,
    pub is_date: bool,
}

impl Moment {
    pub fn instant(self) -> Instant {
        self.zone.instant(self.local)
    }

    /// Without a Z it is of `zone`.
    pub fn parse(text: &str, zone: Zone) -> Option<Self> {
        let text = text.trim();
        let (text, zone) = text.strip_suffix(['Z', 'z']).map_or((text, zone), |t| (t, Zone::UTC));
        let date = NaiveDate::parse_from_str(text, "%Y%m%d").ok();
        let local = match date {
            Some(date) => date.and_time(NaiveTime::MIN),
            None => NaiveDateTime::parse_from_str(text, "%Y%m%dT%H%M%S").ok()?,
        };
        (1600..=9999).contains(&local.year()).then_some(Self {
            local,
            zone,
            is_date: date.is_some(),
        })
    }

    fn on_clocks_of(self, zone: Zone) -> Self {
        let local = if self.is_date { self.local } else { zone.local(self.instant()) };
        Self { local, zone, ..self }
    }
}

/// A property that is at fault, its value, and what was expected.
pub struct Fault(pub &'static str, pub String, pub String);

pub struct Event {
    pub row: u32,
    pub uid: Option<String>,
    pub sequence: i64,
    pub replaces: Option<Moment>,
    pub start: Moment,
    /// By the clocks of its start.
    pub length: TimeDelta,
    pub rules: Vec<String>,
    pub additions: Vec<Moment>,
    pub exceptions: Vec<Moment>,
    pub is_cancelled: bool,
    pub is_private: bool,
    pub summary: String,
    pub location: String,
    pub description: String,
    pub url: String,
}

impl Event {
    pub fn problem(&self, origin: &Origin, fault: Fault) -> Problem {
        problem(origin, self.row, fault)
    }
}

fn problem(origin: &Origin, row: u32, Fault(name, value, why): Fault) -> Problem {
    origin.problem(why).at_row(row).of_cell(name.to_owned(), &value)
}

pub fn read_all(origin: &Origin, text: &str, college: Zone, found: &mut Findings) -> Vec<Event> {
    let blocks = found.keep(blocks(text).map_err(|why| origin.problem(why))).unwrap_or_default();
    let mut zones = Zones { college, calendar: None, defined: HashMap::new() };
    for block in blocks.iter().filter(|block| block.name != "VEVENT") {
        let _ = parse(block, |lines| {
            zones.calendar = zones.calendar.or_else(|| zones::named(lines.value("X-WR-TIMEZONE")));
            let offsets = lines.each("TZOFFSETTO").map(|line| line.val.as_str().trim().to_owned());
            zones.defined.insert(lines.value("TZID").replace('\\', ""), offsets.collect());
            Ok(())
        });
    }
    let events = blocks.iter().filter(|block| block.name == "VEVENT").map(|block| {
        parse(block, |lines| lines.event(block.row, &zones))
            .map_err(|fault| problem(origin, block.row, fault))
    });
    events.filter_map(|event| found.keep(event)).collect()
}

fn parse<T>(block: &Block, read: impl FnOnce(Lines) -> Result<T, Fault>) -> Result<T, Fault> {
    let text = format!("BEGIN:X\r\n{}END:X\r\n", block.text);
    match read_components(&text).as_deref() {
        Ok([component]) => read(Lines(&component.properties)),
        _ => Err(Fault("VEVENT", block.text.clone(), "expected lines as NAME:value".into())),
    }
}

#[derive(Clone, Copy)]
struct Lines<'a>(&'a [Property<'a>]);

fn parameter<'a>(line: &'a Property, key: &str) -> Option<&'a str> {
    let found = line.params.iter().find(|p| p.key.as_str().eq_ignore_ascii_case(key))?;
    Some(found.val.as_ref()?.as_str())
}

impl<'a> Lines<'a> {
    fn each(self, name: &'static str) -> impl Iterator<Item = &'a Property<'a>> {
        self.0.iter().filter(move |line| line.name.as_str() == name)
    }

    fn value(self, name: &'static str) -> &'a str {
        self.each(name).next().map_or("", |line| line.val.as_str().trim())
    }

    /// `plain` is the zone of a time that names none.
    fn moments(self, name: &'static str, zones: &Zones, plain: Zone) -> Result<Vec<Moment>, Fault> {
        let mut moments = Vec::new();
        for line in self.each(name) {
            for text in line.val.as_str().split(',').filter(|text| !text.trim().is_empty()) {
                let fault = |why: String| Fault(name, text.to_owned(), why);
                let mut moment = Moment::parse(text, plain)
                    .ok_or_else(|| fault("expected a time such as 20270114T090000".into()))?;
                let is_utc = text.trim().ends_with(['Z', 'z']);
                match parameter(line, "TZID").filter(|_| !is_utc && !moment.is_date) {
                    Some(id) => {
                        moment.zone = zones.find(id, moment.local.and_utc()).ok_or_else(|| {
                            let id = cut(&clean(id), 80);
                            fault(format!("expected an IANA or Windows name of a zone, not {id}"))
                        })?;
                    }
                    None if is_utc => {
                        moment = moment.on_clocks_of(zones.calendar.unwrap_or(Zone::UTC))
                    }
                    None => {}
                }
                moments.push(moment);
            }
        }
        Ok(moments)
    }

    fn event(self, row: u32, zones: &Zones) -> Result<Event, Fault> {
        let fault = |name, why: &str| Fault(name, self.value(name).to_owned(), why.to_owned());
        let unread = "this is not supported; expected an event for each part of the series";
        if self.each("EXRULE").next().is_some() {
            return Err(fault("EXRULE", unread));
        } else if self.each("RECURRENCE-ID").any(|line| parameter(line, "RANGE").is_some()) {
            return Err(fault("RECURRENCE-ID", &format!("with a RANGE, {unread}")));
        }
        let first = |name, plain| Ok(self.moments(name, zones, plain)?.first().copied());
        let plain = zones.calendar.unwrap_or(zones.college);
        let start = first("DTSTART", plain)?.or(first("RECURRENCE-ID", plain)?);
        let start = start.ok_or_else(|| fault("DTSTART", "expected when the event starts"))?;
        let length = match (first("DTEND", start.zone)?, self.value("DURATION")) {
            (Some(end), _) => end.on_clocks_of(start.zone).local - start.local,
            (None, "") => TimeDelta::zero(),
            (None, text) => duration(text)
                .ok_or_else(|| fault("DURATION", "expected a length such as PT50M"))?,
        };
        if length < TimeDelta::zero() {
            return Err(fault("DTEND", "expected a time after the start"));
        }
        let line = |name| cut(&clean(self.value(name)).replace('\n', " "), 1000);
        let summary = line("SUMMARY");
        let (summary, is_marked) = crate::schedule::without_cancellation(&summary);
        Ok(Event {
            row,
            uid: Some(self.value("UID").to_owned()).filter(|uid| !uid.is_empty()),
            sequence: self.value("SEQUENCE").parse().unwrap_or_default(),
            replaces: first("RECURRENCE-ID", start.zone)?,
            start,
            length,
            rules: self.each("RRULE").map(|line| line.val.as_str().trim().to_uppercase()).collect(),
            additions: self.moments("RDATE", zones, start.zone)?,
            exceptions: self.moments("EXDATE", zones, start.zone)?,
            is_cancelled: is_marked || self.value("STATUS").eq_ignore_ascii_case("CANCELLED"),
            is_private: ["PRIVATE", "CONFIDENTIAL"].contains(&&*self.value("CLASS").to_uppercase()),
            summary: summary.to_owned(),
            location: line("LOCATION"),
            description: line("DESCRIPTION"),
            url: line("URL"),
        })
    }
}

fn duration(text: &str) -> Option<TimeDelta> {
    let text = text.trim_start_matches('+').strip_prefix('P')?.replace('T', "");
    let seconds = tokens(&text).chunks(2).try_fold(0, |sum: i64, part| {
        let unit = match *part.get(1)? {
            "W" => 7 * 86_400,
            "D" => 86_400,
            "H" => 3600,
            "M" => 60,
            "S" => 1,
            _ => return None,
        };
        Some(sum + i64::from(part[0].parse::<u32>().ok()?) * unit).filter(|sum| *sum < 1 << 32)
    });
    seconds.map(TimeDelta::seconds)
}
