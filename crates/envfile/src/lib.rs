//! `KEY=value` lines, as people type and save them.
//!
//! The dotenv crates follow the shell, which silently drops the quotes of `ab'c'd` and all of
//! `#abcd`. Here a value is what was typed, and one that programs disagree about is refused. A
//! refusal completes a sentence that begins with the key's name, and never quotes the value.

const QUOTES: [char; 3] = ['\'', '"', '`'];
const BYTE_ORDER_MARK: char = '\u{feff}';

/// A line that begins with a name, after any `export`.
pub struct Line<'a> {
    pub number: usize,
    pub name: &'a str,
    rest: &'a str,
}

/// The lines of a text with any kind of line end, but for comments and empty ones.
pub fn lines(text: &str) -> Result<impl Iterator<Item = Line<'_>>, &'static str> {
    if text.contains('\0') {
        return Err("is not UTF-8 text (UTF-16, perhaps); save it as UTF-8");
    }
    let lines = text.lines().flat_map(|line| line.split('\r')).zip(1..);
    Ok(lines.filter_map(|(line, number)| {
        let line = trim(line);
        let line = match line.split_once(char::is_whitespace) {
            Some((first, rest)) if first.eq_ignore_ascii_case("export") => rest.trim_start(),
            _ => line,
        };
        let end = line.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(line.len());
        let (name, rest) = line.split_at(end);
        (!name.is_empty()).then_some(Line { number, name, rest })
    }))
}

impl<'a> Line<'a> {
    /// What follows the `=`, without its quotes, the spaces around it and any comment.
    pub fn value(&self) -> Result<&'a str, &'static str> {
        let written = self.rest.trim_start().strip_prefix('=').ok_or("is not followed by =")?;
        let start = written.trim_start();
        let Some(quote) = start.chars().next().filter(|first| QUOTES.contains(first)) else {
            return unquoted(written);
        };
        let (inside, after) = start[1..].split_once(quote).ok_or("has an unclosed quote")?;
        if !after.is_empty() && comment_start(after) != Some(after.len() - after.trim_start().len())
        {
            return Err("has text after its closing quote; use the other kind of quotes around it");
        }
        if quote == '\'' { Ok(inside.trim()) } else { unescaped(inside.trim()) }
    }
}

/// A value that stands alone, without the spaces and the quotes around it.
pub fn lone_value(text: &str) -> Result<&str, &'static str> {
    let text = trim(text);
    match text.chars().next().filter(|first| QUOTES.contains(first)) {
        Some(quote) => text[1..].strip_suffix(quote).map(str::trim).ok_or("has an unclosed quote"),
        None => without_stray_quote(text),
    }
}

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK)
}

/// A comment begins with a `#` that follows a space.
fn comment_start(text: &str) -> Option<usize> {
    text.match_indices('#').map(|(at, _)| at).find(|&at| text[..at].ends_with(char::is_whitespace))
}

fn unquoted(written: &str) -> Result<&str, &'static str> {
    let (value, comment) = written.split_at(comment_start(written).unwrap_or(written.len()));
    let value = value.trim();
    if value.is_empty() && comment.chars().nth(1).is_some_and(|next| !next.is_whitespace()) {
        Err("has a # that may begin a comment or the value; put a value in single quotes")
    } else if value.contains(char::is_whitespace) {
        Err("has a space; put the value in single quotes")
    } else {
        unescaped(without_stray_quote(value)?)
    }
}

fn without_stray_quote(value: &str) -> Result<&str, &'static str> {
    let is_stray = |quote| value.ends_with(quote) && value.matches(quote).count() == 1;
    if QUOTES.into_iter().any(is_stray) {
        return Err("ends with a quote that nothing opens; remove it, or quote the whole value");
    }
    Ok(value)
}

/// Outside single quotes, some programs give `$` and `\` a meaning and some do not.
fn unescaped(value: &str) -> Result<&str, &'static str> {
    if value.contains('$') {
        Err("has a $, which is not expanded; put the value in single quotes")
    } else if value.contains('\\') {
        Err("has a backslash, which escapes nothing; put the value in single quotes")
    } else {
        Ok(value)
    }
}
