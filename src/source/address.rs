//! The source's connection string. Its password goes to a file in the data directory, which no
//! dump holds.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use attendrix_rules::source;
use pgrx::PgSqlErrorCode;

use super::link::text;
use crate::error::{Error, Result};

/// Every process of the server runs in the data directory.
const PASSFILE: &str = "attendrix_source.pgpass";
const DEFAULTS: [(&str, &str); 4] = [
    ("application_name", "attendrix"),
    ("client_encoding", "UTF8"),
    ("keepalives_idle", "30"),
    ("keepalives_interval", "5"),
];

pub struct Address(BTreeMap<String, String>);

impl Address {
    pub fn parse(typed: &str) -> Result<Self> {
        // libpq's own message may quote the password.
        let mut pairs = pairs(typed.trim()).filter(|pairs| !pairs.is_empty()).ok_or_else(|| {
            Error::invalid("source is not a connection string").hint(
                "Write postgres://USER:PASSWORD@HOST:5432/DATABASE, with %40 for an @ and %2F for \
                 a / in the password, or host=... user=... password=... dbname=...",
            )
        })?;
        // libpq ends a password at its first @ or /, and its errors would then quote the rest.
        if ["host", "port", "dbname"]
            .iter()
            .filter_map(|key| pairs.get(*key))
            .any(|part| part.contains('@'))
        {
            return Err(Error::invalid("source has an @ or a / that is not where one may be")
                .hint("In the password of a URL, write %40 for an @ and %2F for a /."));
        }
        if pairs.contains_key("sslpassword") {
            return Err(Error::invalid(
                "source must not hold sslpassword, which a dump would show",
            )
            .hint("Use a key without a passphrase, in a file that only the server can read."));
        }
        for (key, value) in DEFAULTS {
            pairs.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        }
        Ok(Self(pairs))
    }

    pub fn lacks_sslmode(&self) -> bool {
        source::lacks_sslmode(&self.0)
    }

    /// Refuses one that would send the password to another machine with no word on TLS.
    pub fn if_safe(self) -> Result<Self> {
        if !self.lacks_sslmode() {
            return Ok(self);
        }
        Err(Error::invalid("source is on another machine, and names no sslmode").hint(
            "End the address with ?sslmode=verify-full&sslrootcert=FILE, where FILE holds your \
             host's certificate authority. sslmode=require encrypts, but trusts any server.",
        ))
    }

    pub fn conninfo(&self) -> String {
        let quoted = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
        let pairs = self.0.iter().map(|(key, value)| format!("{key}='{}'", quoted(value)));
        pairs.collect::<Vec<_>>().join(" ")
    }

    /// Moves the password, if there is one, to the file.
    pub fn keep_password(mut self) -> Result<Self> {
        if let Some(password) = self.0.remove("password") {
            let escaped = |text: &str| text.replace('\\', r"\\").replace(':', r"\:");
            let user = self.0.get("user").map_or("*".to_owned(), |user| escaped(user));
            let start = format!("*:*:*:{user}:");
            // Another login's stays, since this transaction may yet be rolled back.
            let earlier = fs::read_to_string(PASSFILE).unwrap_or_default();
            let others = earlier.split_inclusive('\n').filter(|line| !line.starts_with(&start));
            let lines = format!("{start}{}\n{}", escaped(&password), String::from_iter(others));
            write_privately(&lines).map_err(file_error)?;
            self.0.insert("passfile".to_owned(), PASSFILE.to_owned());
        }
        Ok(self)
    }
}

pub fn forget_password() -> Result<()> {
    match fs::remove_file(PASSFILE) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(file_error(error)),
        _ => Ok(()),
    }
}

fn pairs(conninfo: &str) -> Option<BTreeMap<String, String>> {
    let conninfo = CString::new(conninfo).ok()?;
    // SAFETY: the list ends with an entry that has no keyword, and is copied before it is freed.
    unsafe {
        let list = pq_sys::PQconninfoParse(conninfo.as_ptr(), std::ptr::null_mut());
        if list.is_null() {
            return None;
        }
        let entries = (0..).map(|at| &*list.add(at));
        let named = entries.map_while(|entry| Some((text(entry.keyword)?, text(entry.val))));
        let pairs = named.filter_map(|(key, value)| Some((key, value?))).collect();
        pq_sys::PQconninfoFree(list);
        Some(pairs)
    }
}

/// By rename, so that a connection never reads half a file.
fn write_privately(line: &str) -> io::Result<()> {
    let draft = format!("{PASSFILE}.new");
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(line.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, PASSFILE)
}

fn file_error(error: io::Error) -> Error {
    Error::new(PgSqlErrorCode::ERRCODE_IO_ERROR, format!("cannot write {PASSFILE}: {error}"))
}
