//! Text as people type it, and when two spellings are one name.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Shared between the many classes and seats that have it.
pub type Text = Arc<str>;

/// Without control characters and stray spaces. A line break between words stays.
pub fn clean(typed: &str) -> String {
    let mut text = String::with_capacity(typed.len());
    let mut gap = None;
    let mut take = |c: char| match c {
        '\n' | '\r' => gap = Some('\n'),
        _ if c.is_whitespace() => gap = gap.or(Some(' ')),
        '\u{200b}' | '\u{feff}' | '\u{ad}' | '\u{200e}' | '\u{200f}' => {}
        _ if c.is_control() => {}
        _ => {
            text.extend(gap.take().filter(|_| !text.is_empty()));
            text.push(c);
        }
    };
    if typed.is_ascii() {
        typed.chars().for_each(&mut take);
    } else {
        typed.nfc().for_each(&mut take);
    }
    text
}

/// A name as it is compared: without letter case, spaces, or the zeros that programs drop and add.
pub fn fold(name: &str) -> String {
    let folded: String =
        name.chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase).collect();
    let whole = folded.strip_suffix(".0").unwrap_or(&folded);
    if !is_number(whole) {
        return folded;
    }
    whole[whole.len() - whole.trim_start_matches('0').len().max(1)..].to_owned()
}

/// For looking a word up: in lower case, and without accents.
pub fn plain(text: &str) -> String {
    text.nfkd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_lowercase).collect()
}

/// Whether a cell says that its value is still to be arranged.
pub fn is_undecided(cell: &str) -> bool {
    ["tba", "tbc", "tbd"].iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The runs of digits and the runs of letters.
pub fn tokens(text: &str) -> Vec<&str> {
    let class = |c: char| (c.is_ascii_digit(), c.is_alphabetic());
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let (token, after) =
            rest.split_at(rest.find(|c| class(c) != class(first)).unwrap_or(rest.len()));
        tokens.extend((class(first) != (false, false)).then_some(token));
        rest = after;
    }
    tokens
}

/// The names in a cell, between any of `separators`. The plus signs of C++ and A+ separate nothing.
pub fn split<'a>(cell: &'a str, separators: &[char]) -> Vec<&'a str> {
    let (mut names, mut begin) = (Vec::new(), 0);
    for (at, separator) in cell.match_indices(separators) {
        let after = cell[at + separator.len()..].trim_start();
        let is_of_name = separator == "+"
            && (cell[..at].ends_with('+') && !cell[..at].ends_with("++")
                || after.starts_with(separators)
                || after.is_empty());
        if !is_of_name {
            names.push(cell[begin..at].trim());
            begin = at + separator.len();
        }
    }
    names.push(cell[begin..].trim());
    names.retain(|name| !name.is_empty());
    names
}

pub const LIST: &[char] = &[',', ';', '+', '|', '\n'];

/// "A & B", "A/B" and "A B" are two groups if each is known, as folded, and the whole is not.
pub fn known_parts<'a>(name: &'a str, known: &HashSet<String>) -> Vec<&'a str> {
    let is_known = |name: &&str| known.contains(&fold(name));
    let separators = ["&", "/", " and ", " "].into_iter().filter(|_| !is_known(&name));
    let mut splits = separators.map(|mark| Vec::from_iter(name.split(mark).map(str::trim)));
    splits.find(|parts| parts.iter().all(|p| !p.is_empty() && is_known(p))).unwrap_or(vec![name])
}

/// The first spelling of each name, which stands for all others.
#[derive(Default)]
pub struct Spellings {
    by_fold: HashMap<String, Text>,
    /// Spares folding a name that half a million rows repeat.
    as_typed: HashMap<String, Text>,
}

impl Spellings {
    pub fn of(&mut self, name: &str) -> Text {
        if let Some(known) = self.as_typed.get(name) {
            return known.clone();
        }
        let first = self.by_fold.entry(fold(name)).or_insert_with(|| name.into()).clone();
        self.as_typed.insert(name.to_owned(), first.clone());
        first
    }

    pub fn known(&self, name: &str) -> Option<&Text> {
        self.as_typed.get(name).or_else(|| self.by_fold.get(&fold(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_loses_what_cannot_be_seen() {
        assert_eq!(clean("\u{feff} Cafe\u{301}\u{a0}\t 1\0 \r\n East \n"), "Café 1\nEast");
    }

    #[test]
    fn only_a_whole_number_loses_its_zeros() {
        assert_eq!(["007", "000", "7.0", "0A 1", "1.10"].map(fold), ["7", "0", "7", "0a1", "1.10"]);
    }

    #[test]
    fn a_list_keeps_the_plus_signs_of_its_names() {
        assert_eq!(split("A+B + C; D", LIST), ["A", "B", "C", "D"]);
        assert_eq!(split("C++ lab, A+, B+", LIST), ["C++ lab", "A+", "B+"]);
    }
}
