//! A session by libpq itself, so that its variables, password file, services and TLS all apply.

#![expect(unsafe_code, reason = "libpq is a C library")]

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{NonNull, null};

use anyhow::{Context, Result, anyhow, bail, ensure};
use pq_sys::{ConnStatusType, ExecStatusType, PGconn, PGresult};

pub struct Session(NonNull<PGconn>);

struct Reply(*mut PGresult);

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: the connection is ours, and is not used again.
        unsafe { pq_sys::PQfinish(self.0.as_ptr()) }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        // SAFETY: the result is ours or null, and is not used again.
        unsafe { pq_sys::PQclear(self.0) }
    }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn owned(text: *const c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().trim_end().into())
}

impl Reply {
    fn error_field(&self, code: u8) -> Option<String> {
        // SAFETY: it takes a null result too, and returns null or a string that the result owns.
        unsafe { owned(pq_sys::PQresultErrorField(self.0, code.into())) }
    }
}

impl Session {
    pub fn open(url: Option<&str>) -> Result<Self> {
        let url = CString::new(url.unwrap_or_default())?;
        let keys = [c"fallback_application_name", c"dbname", c"client_encoding"];
        let terminated = |texts: [&CStr; 3]| [&texts.map(CStr::as_ptr)[..], &[null()]].concat();
        let (keys, values) = (terminated(keys), terminated([c"attendrix", &url, c"UTF8"]));
        // SAFETY: both lists hold C strings that outlive the call, and end in null.
        let connection = unsafe { pq_sys::PQconnectdbParams(keys.as_ptr(), values.as_ptr(), 1) };
        let session = Self(NonNull::new(connection).context("out of memory")?);
        // SAFETY: the connection is live.
        if unsafe { pq_sys::PQstatus(connection) } != ConnStatusType::CONNECTION_OK {
            // libpq quotes an address that it cannot parse, or the piece that is at fault.
            let login =
                url.to_str()?.rsplit_once('@').and_then(|(login, _)| login.splitn(3, ':').nth(2));
            let mut cause = session.last_error();
            if let Some(password) = login.filter(|password| !password.is_empty()) {
                cause = cause.replace(password, "…");
            }
            bail!(
                "cannot connect: {cause}\nSet PGHOST, PGDATABASE and the like, or --database-url."
            );
        }
        Ok(session)
    }

    fn last_error(&self) -> String {
        // SAFETY: the connection is live, and owns the string.
        unsafe { owned(pq_sys::PQerrorMessage(self.0.as_ptr())) }.unwrap_or_default()
    }

    fn check(&self, reply: Reply) -> Result<Reply> {
        // SAFETY: it takes a null result too.
        let status = unsafe { pq_sys::PQresultStatus(reply.0) };
        if status != ExecStatusType::PGRES_FATAL_ERROR {
            return Ok(reply);
        }
        let lines: Vec<_> = b"MDH".iter().filter_map(|code| reply.error_field(*code)).collect();
        Err(anyhow!(if lines.is_empty() { self.last_error() } else { lines.join("\n") }))
    }

    /// Runs statements, and discards their rows.
    pub fn run(&mut self, sql: &str) -> Result<()> {
        let sql = CString::new(sql)?;
        // SAFETY: the connection is live, and the string outlives the call.
        self.check(Reply(unsafe { pq_sys::PQexec(self.0.as_ptr(), sql.as_ptr()) })).map(drop)
    }

    /// The first value of one statement.
    pub fn value(&mut self, sql: &str, arguments: &[&str]) -> Result<Option<String>> {
        let sql = CString::new(sql)?;
        let arguments = arguments.iter().map(|text| CString::new(*text));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let values: Vec<_> = arguments.iter().map(|text| text.as_ptr()).collect();
        let (connection, count) = (self.0.as_ptr(), c_int::try_from(values.len())?);
        // SAFETY: there are `count` C strings, which outlive the call. Null means text throughout.
        let reply = self.check(Reply(unsafe {
            let values = values.as_ptr();
            pq_sys::PQexecParams(connection, sql.as_ptr(), count, null(), values, null(), null(), 0)
        }))?;
        // SAFETY: the result is live, and the value is read only if it has one.
        Ok(unsafe {
            let has_value = pq_sys::PQntuples(reply.0) > 0
                && pq_sys::PQnfields(reply.0) > 0
                && pq_sys::PQgetisnull(reply.0, 0, 0) == 0;
            if has_value { owned(pq_sys::PQgetvalue(reply.0, 0, 0)) } else { None }
        })
    }

    /// `COPY … FROM STDIN`.
    pub fn copy_in(
        &mut self,
        sql: &str,
        parts: impl Iterator<Item = Result<Vec<u8>>>,
    ) -> Result<()> {
        self.run(sql)?;
        for part in parts {
            let part = part?;
            let (start, length) = (part.as_ptr().cast(), c_int::try_from(part.len())?);
            // SAFETY: the connection is live, and the buffer is that long.
            if unsafe { pq_sys::PQputCopyData(self.0.as_ptr(), start, length) } != 1 {
                break;
            }
        }
        // SAFETY: the connection is live.
        let has_ended = unsafe { pq_sys::PQputCopyEnd(self.0.as_ptr(), null()) } == 1;
        ensure!(has_ended, self.last_error());
        // SAFETY: the connection is live. The next statement discards what is left of the replies.
        self.check(Reply(unsafe { pq_sys::PQgetResult(self.0.as_ptr()) })).map(drop)
    }
}
