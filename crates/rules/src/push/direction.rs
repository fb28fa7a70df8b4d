//! Keeps a value from turning the line around it.
//!
//! A phone lays a line out in the direction of its first letter. A value that runs against its
//! template is therefore set between Unicode's isolates, which hide it from that rule.

use minijinja::machinery::{Token, tokenize};
use unicode_bidi::{BidiClass, bidi_class};

use crate::text;

const OPEN: char = '\u{2068}';
const CLOSE: char = '\u{2069}';

/// None for a digit, a space or a sign, which has no direction of its own.
fn runs_leftward(letter: char) -> Option<bool> {
    match bidi_class(letter) {
        BidiClass::L => Some(false),
        BidiClass::R | BidiClass::AL => Some(true),
        _ => None,
    }
}

/// By the first letter of its own words.
pub fn template_runs_leftward(source: &str) -> bool {
    let has_such_letters = !source.is_ascii()
        && source.chars().any(|letter| !letter.is_ascii() && runs_leftward(letter) == Some(true));
    has_such_letters
        && tokenize(source, false, Default::default(), Default::default())
            .map_while(Result::ok)
            .find_map(|(token, _)| match token {
                Token::TemplateData(words) => words.chars().find_map(runs_leftward),
                _ => None,
            })
            .unwrap_or(false)
}

/// `value` as it is to be written into a template that runs leftward, or does not.
pub fn isolated(value: String, leftward: bool) -> String {
    if value.is_ascii() && !leftward {
        return value;
    }
    // A value's own controls could close the isolate, or reverse all that follows.
    let value = value.replace(|c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..=CLOSE), "");
    // An isolate ends with its line.
    let lines = value.split('\n').map(|line| {
        match line.chars().any(|letter| runs_leftward(letter) == Some(!leftward)) {
            true => format!("{OPEN}{line}{CLOSE}"),
            false => line.to_owned(),
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Rendered text, trimmed and in at most `bytes`. A line that is one value and nothing else takes
/// that value's direction, and an isolate that the cut falls in is closed.
pub fn finished(rendered: &str, bytes: usize) -> String {
    let lines = rendered.trim().split('\n').map(|line| {
        let inside = line.strip_prefix(OPEN).and_then(|rest| rest.strip_suffix(CLOSE));
        inside.filter(|inside| !inside.contains(CLOSE)).unwrap_or(line)
    });
    let whole = lines.collect::<Vec<_>>().join("\n");
    let is_open = |text: &str| text.rfind(OPEN) > text.rfind(CLOSE);
    let mut short = text::cut(whole.trim(), bytes);
    if is_open(&short) {
        short = text::cut(whole.trim(), bytes - CLOSE.len_utf8());
        short.extend(is_open(&short).then_some(CLOSE));
    }
    short
}
