//! The credentials file, and a type that keeps its values out of logs.

use std::collections::HashMap;
use std::fmt;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use attendrix_envfile::{self as envfile, Line};

const MAX_FILE_BYTES: u64 = 64 * 1024;
/// The file may be shared with other programs, whose lines are neither judged nor kept.
const KEYS: [&str; 16] = [
    "GOOGLE_CLIENT_ID",
    "GOOGLE_CLIENT_SECRET",
    "NASA_API_KEY",
    "ONESIGNAL_API_KEY",
    "ONESIGNAL_APP_ID",
    "SMTP_CLIENT_ID",
    "SMTP_CLIENT_SECRET",
    "SMTP_PASSWORD",
    "SMTP_REFRESH_TOKEN",
    "SMTP_USER",
    "SUMMARY_SERVICE_TOKEN",
    "TOKEN_ENCRYPTION_KEY",
    "TOKEN_ENCRYPTION_KEY_OLD",
    "VAPID_PRIVATE_KEY",
    "WEBHOOK_SECRET",
    "WEBHOOK_SECRET_OLD",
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

/// Reads a file that only its owner can. No error quotes the file's content.
pub fn read_private(path: &Path) -> Result<Secret, String> {
    let unreadable = |error: std::io::Error| match error.kind() {
        ErrorKind::PermissionDenied => {
            "permission denied; the user that Postgres runs as must own it and reach its folder"
                .into()
        }
        _ => error.to_string(),
    };
    let about = path.metadata().map_err(unreadable)?;
    if !about.is_file() || about.len() > MAX_FILE_BYTES {
        return Err("must be a regular file of at most 64 kB".into());
    }
    let mode = about.permissions().mode() & 0o777;
    if mode & 0o077 != 0 {
        return Err(format!("others can read or write it (mode {mode:04o}); chmod it to 0600"));
    }
    Ok(Secret::new(String::from_utf8_lossy(&std::fs::read(path).map_err(unreadable)?)))
}

impl Secrets {
    pub fn read(path: &Path) -> Result<Self, String> {
        read_private(path)
            .and_then(|text| Self::parse(text.expose()))
            .map_err(|what| format!("secrets file \"{}\": {what}", path.display()))
    }

    /// Reads `KEY=value` lines, with quotes, comments and `export`. An empty value is no value.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut values = HashMap::new();
        for line in envfile::lines(text)? {
            let ours = KEYS.into_iter().find(|key| key.eq_ignore_ascii_case(line.name));
            let (Some(key), number) = (ours, line.number) else { continue };
            let value = value(&line).map_err(|why| format!("line {number}: {key} {why}"))?;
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

fn value(line: &Line) -> Result<Secret, &'static str> {
    let value = line.value()?;
    if !value.chars().all(|c| c.is_ascii_graphic() || c == ' ') {
        return Err("has a character that is not plain ASCII, such as a curly quote");
    }
    Ok(Secret::new(value))
}

#[cfg(test)]
mod tests;
