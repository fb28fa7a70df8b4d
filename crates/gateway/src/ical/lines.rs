//! Content lines (RFC 5545, 3.1), escaped and folded in one pass. The icalendar crate's folding
//! is quadratic, and on some runs of spaces it never ends.

use std::fmt::Display;

const MAX_OCTETS: usize = 75;

#[derive(Default)]
pub struct Lines {
    written: String,
    /// Octets on the last line so far.
    used: usize,
}

impl Lines {
    /// A property whose value is ours, and is ASCII that needs no escape.
    pub fn plain(&mut self, name: &str, value: impl Display) {
        format!("{name}:{value}").chars().for_each(|c| self.push_char(c));
        self.end_line();
    }

    /// A property whose value is anyone's text.
    pub fn text(&mut self, name: &str, value: &str) {
        self.push(name);
        self.push(":");
        let mut rest = value.chars().peekable();
        while let Some(c) = rest.next() {
            match c {
                '\r' if rest.peek() == Some(&'\n') => {}
                '\r' | '\n' => self.push(r"\n"),
                '\\' => self.push(r"\\"),
                ';' => self.push(r"\;"),
                ',' => self.push(r"\,"),
                // The format has no way to write these.
                _ if c.is_ascii_control() && c != '\t' => {}
                _ => self.push_char(c),
            }
        }
        self.end_line();
    }

    pub fn finish(self) -> String {
        self.written
    }

    fn push_char(&mut self, c: char) {
        self.push(c.encode_utf8(&mut [0; 4]));
    }

    /// Never parts `piece`: some readers decode or unescape a line before they join it to the next.
    fn push(&mut self, piece: &str) {
        if self.used + piece.len() > MAX_OCTETS {
            self.written += "\r\n ";
            self.used = 1;
        }
        self.written += piece;
        self.used += piece.len();
    }

    fn end_line(&mut self) {
        self.written += "\r\n";
        self.used = 0;
    }
}
