//! Sets of weeks, such as `1-6, 8` or `odd`.

use std::sync::LazyLock;

use regex::Regex;

use super::dates::month_named;
use super::{Reading, normal, pattern};
use crate::text::{is_number, tokens};

pub const LAST: u32 = 60;
const ALL: u64 = (1 << (LAST + 1)) - 2;
const EVEN: u64 = ALL & 0x5555_5555_5555_5555;
const UNKNOWN: &str = "expected weeks such as 1-6, 8 or odd or even";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weeks {
    /// Bit n is week n.
    bits: u64,
    /// It names its last week, and does not run to the end of any term.
    is_bounded: bool,
}

impl Weeks {
    pub const ALL: Self = Self { bits: ALL, is_bounded: false };

    pub fn numbers(self) -> impl Iterator<Item = u32> {
        (1..=LAST).filter(move |week| self.bits >> week & 1 == 1)
    }

    pub fn has(self, week: i64) -> bool {
        (1..=LAST.into()).contains(&week) && self.bits >> week & 1 == 1
    }

    pub fn last(self) -> Option<u32> {
        self.numbers().last().filter(|_| self.is_bounded)
    }

    /// For numbers that are not weeks, and so have no odd or even ones.
    pub fn listed(self) -> Reading<impl Iterator<Item = u32>> {
        if self.is_bounded { Ok(self.numbers()) } else { Err(UNKNOWN.into()) }
    }

    /// `term` is how many weeks there are, and `year` is this one.
    pub fn read(cell: &str, term: u32, year: i32) -> Reading<Self> {
        let text = normal(cell);
        let bounded = |bits| Self { bits, is_bounded: true };
        if text.len() > 4 && is_number(&text) {
            return pattern_of_bits(&text, term).map(bounded);
        } else if let Some(range) = made_a_date(&text, term, year)? {
            return range_of(range).map(bounded);
        }
        let text = text.replace("excluding", "except").replace("not", "except");
        let text = text.replace(" onwards", &format!("-{}", term.clamp(1, LAST)));
        let (wanted, unwanted) = text.split_once("except").unwrap_or((&text, ""));
        let mut weeks = if wanted.trim().is_empty() { Self::ALL } else { list(wanted)? };
        if text.contains("except") {
            weeks.bits &= !list(unwanted)?.bits;
        }
        if weeks.bits == 0 { Err("this leaves no week".into()) } else { Ok(weeks) }
    }
}

fn range_of((first, last): (u32, u32)) -> Reading<u64> {
    if first == 0 || last > LAST {
        Err(format!("expected weeks from 1 to {LAST}"))
    } else if first > last {
        Err("expected the earlier week first".into())
    } else {
        Ok((first..=last).fold(0, |bits, week| bits | 1 << week))
    }
}

/// A spreadsheet drops the zeros at its beginning, so only its length shows that it is whole.
fn pattern_of_bits(text: &str, term: u32) -> Reading<u64> {
    if text.len() != term.min(LAST) as usize || text.contains(|c| c != '0' && c != '1') {
        return Err(format!("{UNKNOWN}, or a 0 or 1 for each of the term's {term} weeks"));
    }
    Ok(text.bytes().rev().fold(0, |bits, digit| bits << 1 | u64::from(digit - b'0')) << 1)
}

fn list(text: &str) -> Reading<Weeks> {
    static RANGE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"([0-9]+)(?: ?(?:-|to|\.\.) ?(?:w|wks?|weeks?)? ?([0-9]+))?"));
    if text.as_bytes().windows(2).any(|pair| pair[0] == b'.' && pair[1].is_ascii_digit())
        && !text.contains(char::is_alphabetic)
        && !text.contains("..")
    {
        return Err(format!("{UNKNOWN}; a spreadsheet may have made a number of a list"));
    }
    let (mut listed, mut parity, mut has_range) = (0, ALL, false);
    let parts: Vec<_> = text.split([',', ';', '&', '+', '\n']).collect();
    for (place, part) in parts.iter().enumerate() {
        let rest = RANGE.replace_all(part, " ");
        let mut kept = None;
        for word in tokens(&rest) {
            match word {
                "odd" if kept.is_none() => kept = Some(ALL & !EVEN),
                "even" if kept.is_none() => kept = Some(EVEN),
                "all" | "every" | "each" | "weekly" => {}
                "w" | "wk" | "wks" | "week" | "weeks" | "and" | "only" => {}
                _ => return Err(UNKNOWN.into()),
            }
        }
        if rest.contains(|c: char| !c.is_alphabetic() && !" ()[].:".contains(c)) {
            return Err(UNKNOWN.into());
        }
        let mut bits = 0;
        for found in RANGE.captures_iter(part) {
            let week = |at| found.get(at).map(|week| week.as_str().parse().unwrap_or(u32::MAX));
            let first = week(1).unwrap_or_default();
            bits |= range_of((first, week(2).unwrap_or(first)))?;
        }
        match kept {
            Some(kept) if bits == 0 => parity &= kept,
            Some(_) if has_range && place + 1 == parts.len() => {
                return Err("is it odd or even in the last range, or in all? List the weeks".into());
            }
            _ => listed |= bits & kept.unwrap_or(ALL),
        }
        has_range |= kept.is_none() && bits.count_ones() > 1;
    }
    let is_bounded = RANGE.is_match(text);
    let is_open =
        ["all", "every", "each", "weekly", "odd", "even"].iter().any(|w| text.contains(w));
    if !is_bounded && !is_open {
        return Err(UNKNOWN.into());
    }
    Ok(Weeks { bits: parity & if is_bounded { listed } else { ALL }, is_bounded })
}

/// The range that a spreadsheet took for a date. It makes 8 January or 1 August of `1-8`, and
/// either gives the range back, since a range rises. Of `3-15` it may make March 2015.
fn made_a_date(text: &str, term: u32, this_year: i32) -> Reading<Option<(u32, u32)>> {
    let words = tokens(text);
    let month = words.iter().find_map(|word| month_named(word));
    let numbers: Vec<u32> = words.iter().filter_map(|word| word.parse().ok()).collect();
    let is_dated = ['/', '.'].iter().any(|mark| text.matches(*mark).count() == 2)
        && !text.contains(['-', ',', ' '])
        && !text.contains("..")
        || text.matches('-').count() == 2 && numbers.iter().any(|number| *number > 1900);
    if words.len() != numbers.len() + usize::from(month.is_some()) {
        return Ok(None);
    }
    let (a, b, year) = match (month, &numbers[..]) {
        (Some(month), &[day]) => return Ok(Some((month.min(day % 100), month.max(day % 100)))),
        (Some(month), &[day, year]) => (month, day, year),
        (None, &[year @ 1900..=9999, month, day]) if is_dated => (month, day, year),
        (None, &[a, b, year]) if is_dated => (a, b, year),
        _ => return Ok(None),
    };
    let (first, last, year) = (a.min(b), a.max(b), year % 100);
    // The year is the one in which it was typed, unless the range's end was taken for it.
    let is_recent = (0..=3).contains(&(this_year % 100 - year as i32));
    let may_be_month = b == 1 || a == 1 && month.is_none() && numbers[0] < 1900;
    match may_be_month && last <= 12 && year > last.max(12) {
        true if !is_recent => Ok(Some((last, year))),
        true if year <= term && last > 1 => Err(format!(
            "a spreadsheet has made a date of 1-{last} or {last}-{year}; format the column as text \
             and type it again"
        )),
        true if year <= term => Ok(Some((1, year))),
        _ if first < last && (is_recent || numbers[0] > 1900) => Ok(Some((first, last))),
        _ => Err(UNKNOWN.into()),
    }
}
