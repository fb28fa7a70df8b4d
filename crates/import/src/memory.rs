//! What a later import may leave out.

use std::collections::BTreeMap;

use attendrix_rules::Instant;
use attendrix_rules::zone::{self, Zone};
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::college::{Audience, Class, College, Seat};
use crate::sources::Source;
use crate::table::Table;
use crate::term::{Calendar, Term};
use crate::{Field, Kind, Mapping, Problem, Request, Text};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Memory {
    pub zone: Option<String>,
    pub(crate) mappings: Vec<Mapping>,
    /// The one that the last import was for, and then any others that are not over.
    pub(crate) seasons: Vec<Season>,
    /// Classes that were edited by hand until the sheet changed their slot. It may have been a
    /// wrong copy, so the edit returns with the slot.
    pub(crate) set_aside: Vec<Class>,
}

/// A term, with its own timetable, people and enrolments.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Season {
    pub term: Option<Term>,
    /// Ends its courses' ids. The extension has one seat for a person in a course, and their group
    /// may differ from term to term.
    pub suffix: String,
    pub week_one: Option<NaiveDate>,
    pub timetable: Vec<Source>,
    pub periods: Vec<Table>,
    /// Its people, with their groups.
    pub roll: BTreeMap<Uuid, Vec<Text>>,
    pub has_enrolments: bool,
    /// The enrolments of those who are not on the roll, and may come back.
    pub dormant: Vec<Seat>,
    /// Also those whose classes have gone. Were their seats to go too, the students would seem to
    /// have left the course, and would not be told.
    pub audiences: Vec<Audience>,
}

/// A course's code, and its term's suffix.
pub(crate) fn split_id(course_id: &str) -> (&str, &str) {
    let is_suffix = |at: &usize| crate::values::dates::is_iso(&course_id[at + 1..]);
    course_id.split_at(course_id.rfind('@').filter(is_suffix).unwrap_or(course_id.len()))
}

impl Season {
    pub fn has(&self, course_id: &str) -> bool {
        // Not ==, whose memcmp is many times slower on a string that was never allocated.
        split_id(course_id).1.bytes().eq(self.suffix.bytes())
    }

    /// The same in another term.
    fn repeated(&self, term: Term, college: &College) -> Self {
        let suffix = format!("@{}", term.first);
        let listed =
            college.seats.iter().filter(|seat| seat.is_listed && self.has(&seat.course_id));
        let moved = |seat: &Seat| {
            let course_id = format!("{}{suffix}", split_id(&seat.course_id).0).into();
            Seat { course_id, ..seat.clone() }
        };
        let dormant = listed.chain(&self.dormant).map(moved).collect();
        let (term, audiences) = (Some(term), Vec::new());
        Self { term, suffix, week_one: None, dormant, audiences, ..self.clone() }
    }

    pub fn calendar(&self, zone: Zone, now: Instant) -> Calendar {
        Calendar { zone, today: zone.local(now).date(), term: self.term, week_one: self.week_one }
    }
}

impl Memory {
    /// The memory for this import: with the request's zone and columns, and its term first.
    pub(crate) fn for_request(
        request: &Request,
        college: &College,
        now: Instant,
    ) -> Result<(Self, Zone), Problem> {
        let mut memory = college.memory.clone();
        let known = memory.zone.as_deref().and_then(|name| zone::parse(name).ok());
        let zone = request.zone.or(known).ok_or_else(|| {
            Problem::new(
                "in which time zone is the college? Say so as in --time-zone Europe/London",
            )
        })?;
        memory.zone = Some(zone.name().to_owned());
        let is_given = |kind| request.files.iter().any(|file| file.kind == kind);
        if memory.is_empty() {
            if !is_given(Kind::Timetable) {
                return Err(Problem::new("the first import needs --timetable"));
            }
            memory.seasons.push(Season::default());
        }
        memory.turn_to(request, college, zone.local(now).date(), now)?;
        let season = &mut memory.seasons[0];
        season.week_one = request.week_one.or(season.week_one);
        season.has_enrolments |= is_given(Kind::Enrolments);

        // A later word on a heading, or on a field, takes the place of an earlier one.
        memory.mappings.retain(|old| {
            let replaces = |new: &Mapping| {
                let is_same_field = new.field == old.field && new.field != Field::Ignore;
                new.kind == old.kind && (new.heading == old.heading || is_same_field)
            };
            !request.mappings.iter().any(replaces)
        });
        memory.mappings.extend(request.mappings.iter().cloned());
        memory.mappings.sort_by_cached_key(|one| (one.kind.is_none(), one.heading.clone()));
        Ok((memory, zone))
    }

    /// A term that overlaps a known one corrects it, and any other is new.
    fn turn_to(
        &mut self,
        request: &Request,
        college: &College,
        today: NaiveDate,
        now: Instant,
    ) -> Result<(), Problem> {
        let is_live = |season: &Season| {
            let is_coming = |class: &Class| class.starts_at > now && season.has(&class.course_id);
            season.term.is_none_or(|term| term.last >= today)
                || college.classes.iter().any(is_coming)
        };
        let is_meant = |season: &Season| match request.term {
            Some(term) => season.term.is_none_or(|known| known.overlaps(term)),
            None => is_live(season),
        };
        let meant: Vec<_> =
            (0..self.seasons.len()).filter(|at| is_meant(&self.seasons[*at])).collect();
        let terms = meant.iter().filter_map(|at| self.seasons[*at].term);
        let terms: Vec<_> = terms.map(|term| format!("{}..{}", term.first, term.last)).collect();
        let is_for_one = request.files.iter().any(|file| file.kind != Kind::Holidays);
        match (request.term, &meant[..]) {
            (Some(_), [_, _, ..]) => {
                return Err(Problem::new(format!(
                    "this term overlaps both {}",
                    terms.join(" and ")
                )));
            }
            (None, [_, _, ..]) if is_for_one || request.week_one.is_some() => {
                let flags = terms.join(" or --term ");
                return Err(Problem::new(format!("which term is this for? Give --term {flags}")));
            }
            (Some(term), []) if term.last < today => {
                return Err(Problem::new(format!("the term {term} is over; is its year right?")));
            }
            (Some(term), []) => self.seasons.insert(0, self.seasons[0].repeated(term, college)),
            (term, [at, ..]) => {
                self.seasons[..=*at].rotate_right(1);
                self.seasons[0].term = term.or(self.seasons[0].term);
            }
            (None, []) => {}
        }
        let others = self.seasons.split_off(1);
        self.seasons.extend(others.into_iter().filter(is_live));
        Ok(())
    }

    /// Whether nothing has been imported yet.
    pub(crate) fn is_empty(&self) -> bool {
        self.seasons.is_empty()
    }

    /// How this memory has a season of another.
    pub(crate) fn version_of(&self, season: &Season) -> Option<&Season> {
        self.seasons.iter().find(|own| own.suffix == season.suffix)
    }

    pub(crate) fn other_terms(&self) -> impl Iterator<Item = Term> {
        self.seasons.iter().skip(1).filter_map(|season| season.term)
    }
}
