//! The credentials file, and a type that keeps its values out of logs.

use std::collections::HashMap;
use std::fmt;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 64 * 1024;
/// The file may be shared with other programs, whose lines are neither judged nor kept.
const KEYS: [&str; 8] = [
    "GOOGLE_CLIENT_ID",
    "GOOGLE_CLIENT_SECRET",
    "NASA_API_KEY",
    "ONESIGNAL_API_KEY",
    "ONESIGNAL_APP_ID",
    "SUMMARY_SERVICE_TOKEN",
    "TOKEN_ENCRYPTION_KEY",
    "TOKEN_ENCRYPTION_KEY_OLD",
];

/// A value that cannot be printed or serialised by accident.
#[derive(Clone, PartialEq, serde::Deserialize)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// `text` without this secret, for a reply that may echo it: as it is, form-encoded, or as JSON.
    pub fn blank_in(&self, text: &str) -> String {
        if self.0.is_empty() {
            return text.to_owned();
        }
        let form: String = url::form_urlencoded::byte_serialize(self.0.as_bytes()).collect();
        let json = self.0.replace('\\', r"\\").replace('"', "\\\"");
        let mut spellings = vec![form, json.replace('/', r"\/"), json, self.0.clone()];
        spellings.dedup();
        spellings.iter().fold(text.to_owned(), |text, spelling| text.replace(spelling, "[secret]"))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("[secret]")
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Secrets(HashMap<&'static str, Secret>);

impl Secrets {
    /// Reads a file that only its owner can. No error quotes the file's content.
    pub fn read(path: &Path) -> Result<Self, String> {
        let fault = |what: String| format!("secrets file \"{}\": {what}", path.display());
        let unreadable = |error: std::io::Error| {
            match error.kind() {
            ErrorKind::PermissionDenied => fault(
                "permission denied; the user that Postgres runs as must own it and reach its folder"
                    .into(),
            ),
            _ => fault(error.to_string()),
        }
        };
        let about = path.metadata().map_err(unreadable)?;
        if !about.is_file() || about.len() > MAX_FILE_BYTES {
            return Err(fault("must be a regular file of at most 64 kB".into()));
        }
        let mode = about.permissions().mode() & 0o777;
        if mode & 0o077 != 0 {
            return Err(fault(format!(
                "others can read or write it (mode {mode:04o}); chmod it to 0600"
            )));
        }
        let bytes = std::fs::read(path).map_err(unreadable)?;
        Self::parse(&String::from_utf8_lossy(&bytes)).map_err(fault)
    }

    /// Reads `KEY=value` lines, with quotes, comments and `export`. An empty value is no value.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains('\0') {
            return Err("is not UTF-8 text (UTF-16, perhaps); save it as UTF-8".into());
        }
        let mut values = HashMap::new();
        for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
            let Some((key, rest)) = our_key(line) else { continue };
            let value = value(rest).map_err(|why| format!("line {number}: {key} {why}"))?;
            if !value.0.is_empty() && *values.entry(key).or_insert(value.clone()) != value {
                return Err(format!("line {number}: {key} has another value above; remove one"));
            }
        }
        Ok(Self(values))
    }

    pub fn get(&self, key: &str) -> Option<&Secret> {
        debug_assert!(KEYS.contains(&key), "{key} is never read from the file");
        self.0.get(key)
    }

    pub fn require(&self, key: &str) -> Result<Secret, String> {
        self.get(key).cloned().ok_or_else(|| format!("{key} is missing from the secrets file"))
    }
}

/// The key of ours that a line begins with, and the rest of the line.
fn our_key(line: &str) -> Option<(&'static str, &str)> {
    let line = line.trim_start_matches('\u{feff}').trim();
    let line = match line.split_once(char::is_whitespace) {
        Some((first, rest)) if first.eq_ignore_ascii_case("export") => rest.trim_start(),
        _ => line,
    };
    let end = line.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(line.len());
    let (word, rest) = line.split_at(end);
    Some((KEYS.into_iter().find(|key| key.eq_ignore_ascii_case(word))?, rest))
}

fn value(rest: &str) -> Result<Secret, &'static str> {
    let written = rest.trim_start().strip_prefix('=').ok_or("is not followed by =")?.trim_start();
    let unquote = |written: &str| {
        let line = format!("KEY={written}");
        Some(dotenvy::from_read_iter(line.as_bytes()).next()?.ok()?.1)
    };
    // dotenvy trips over a quote in a comment that follows two spaces, so comments are cut first.
    let comments = written.match_indices(" #").map(|(at, _)| written[..at].trim_end());
    let (written, value) = comments
        .chain([written])
        .find_map(|written| Some((written, unquote(written)?)))
        .ok_or("has a space, a backslash or an unclosed quote; put the value in single quotes")?;
    // Some programs that read such files put a variable in the place of `$name` and some do not.
    if unquote(&written.replace('$', "%")) != Some(value.replace('$', "%")) {
        return Err("has a $, which is not expanded; put the value in single quotes");
    }
    let value = value.trim();
    if !value.chars().all(|c| c.is_ascii_graphic() || c == ' ') {
        return Err("has a character that is not plain ASCII, such as a curly quote");
    }
    Ok(Secret::new(value))
}

#[cfg(test)]
mod tests;
