//! The credentials file, and a type that keeps its values out of logs.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 64 * 1024;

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
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("[secret]")
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Secrets(HashMap<String, Secret>);

impl Secrets {
    /// Reads a file that only its owner can. No error quotes the file's content.
    pub fn read(path: &Path) -> Result<Self, String> {
        let fault =
            |what: &dyn fmt::Display| format!("secrets file \"{}\": {what}", path.display());
        let about = path.metadata().map_err(|error| fault(&error))?;
        if !about.is_file() || about.len() > MAX_FILE_BYTES {
            return Err(fault(&"must be a regular file of at most 64 kB"));
        }
        let mode = about.permissions().mode() & 0o777;
        if mode & 0o077 != 0 {
            return Err(fault(&format_args!(
                "others can read or write it (mode {mode:04o}); chmod it to 0600"
            )));
        }
        let mut text = String::new();
        File::open(path)
            .and_then(|mut file| file.read_to_string(&mut text))
            .map_err(|error| fault(&error))?;
        Self::parse(&text).map_err(|error| fault(&error))
    }

    /// Reads `KEY=value` lines, with quotes, comments and `export` as a shell would.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let mut values = HashMap::new();
        for entry in dotenvy::from_read_iter(text.as_bytes()) {
            let (key, value) = entry.map_err(|error| match error {
                dotenvy::Error::LineParse(quoted, _) => {
                    let start = quoted.lines().next().unwrap_or_default();
                    let line = text.lines().position(|line| line.contains(start)).unwrap_or(0) + 1;
                    format!("line {line} is not KEY=value; quote a value that holds spaces")
                }
                _ => "is not a list of KEY=value lines".to_owned(),
            })?;
            if !value.trim().is_empty() {
                values.insert(key.to_ascii_uppercase(), Secret::new(value.trim()));
            }
        }
        Ok(Self(values))
    }

    pub fn get(&self, key: &str) -> Option<&Secret> {
        self.0.get(key)
    }

    pub fn require(&self, key: &str) -> Result<Secret, String> {
        self.get(key).cloned().ok_or_else(|| format!("{key} is missing from the secrets file"))
    }
}
