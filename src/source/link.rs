//! A connection to the source. It is libpq's, so that a connection string means here what it means
//! to the subscription. Nothing blocks: every wait has a deadline, and can be interrupted.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_short, c_void};
use std::time::{Duration, Instant};

use attendrix_rules::text::one_line;
use pgrx::PgSqlErrorCode;
use pq_sys as pq;
use pq_sys::{ExecStatusType, PostgresPollingStatusType as Polling};

use crate::error::{Error, Result};

/// How often a wait asks whether it should go on.
const SLICE_MS: i32 = 50;

/// How long to wait for the source, and what ends the wait sooner.
pub struct Patience {
    deadline: Instant,
    may_go_on: fn() -> bool,
}

impl Patience {
    pub fn new(limit: Duration, may_go_on: fn() -> bool) -> Self {
        Self { deadline: Instant::now() + limit, may_go_on }
    }
}

/// After an error it is in no known state, and must be dropped.
pub struct Link(*mut pq::PGconn);

impl Link {
    pub fn open(conninfo: &str, patience: &Patience) -> Result<Self> {
        let conninfo = CString::new(conninfo).map_err(Error::invalid)?;
        // SAFETY: libpq copies the string, and all of these calls accept a failed connection.
        unsafe {
            let link = Self(pq::PQconnectStart(conninfo.as_ptr()));
            let mut state = match pq::PQstatus(link.0) {
                pq::ConnStatusType::CONNECTION_BAD => Polling::PGRES_POLLING_FAILED,
                _ => Polling::PGRES_POLLING_WRITING,
            };
            loop {
                match state {
                    Polling::PGRES_POLLING_OK => break,
                    Polling::PGRES_POLLING_READING => link.wait(libc::POLLIN, patience)?,
                    Polling::PGRES_POLLING_WRITING => link.wait(libc::POLLOUT, patience)?,
                    _ => return Err(link.failure()),
                }
                state = pq::PQconnectPoll(link.0);
            }
            pq::PQsetnonblocking(link.0, 1);
            pq::PQsetNoticeProcessor(link.0, Some(ignore_notice), std::ptr::null_mut());
            Ok(link)
        }
    }

    /// Runs statements as one transaction, and returns the first value of the last.
    pub fn ask(&mut self, statements: &str, patience: &Patience) -> Result<Option<String>> {
        let statements = CString::new(statements).map_err(Error::invalid)?;
        // SAFETY: the connection is open, and each result is read before it is cleared.
        unsafe {
            self.require(pq::PQsendQuery(self.0, statements.as_ptr()) == 1)?;
            while pq::PQflush(self.0) == 1 {
                self.wait(libc::POLLIN | libc::POLLOUT, patience)?;
                self.require(pq::PQconsumeInput(self.0) == 1)?;
            }
            let mut value = None;
            loop {
                while pq::PQisBusy(self.0) == 1 {
                    self.wait(libc::POLLIN, patience)?;
                    self.require(pq::PQconsumeInput(self.0) == 1)?;
                }
                let result = pq::PQgetResult(self.0);
                if result.is_null() {
                    return Ok(value);
                }
                let read = first_value(result);
                pq::PQclear(result);
                value = read?;
            }
        }
    }

    fn wait(&self, events: c_short, patience: &Patience) -> Result<()> {
        // SAFETY: the connection has not been finished.
        let fd = unsafe { pq::PQsocket(self.0) };
        self.require(fd >= 0)?;
        while (patience.may_go_on)() && Instant::now() < patience.deadline {
            // SAFETY: one valid entry is passed.
            if unsafe { libc::poll(&mut libc::pollfd { fd, events, revents: 0 }, 1, SLICE_MS) } > 0
            {
                return Ok(());
            }
        }
        Err(unreachable_because("it did not answer in time"))
    }

    fn require(&self, worked: bool) -> Result<()> {
        if worked { Ok(()) } else { Err(self.failure()) }
    }

    fn failure(&self) -> Error {
        // SAFETY: the message belongs to the connection, and is copied at once.
        unreachable_because(&unsafe { text(pq::PQerrorMessage(self.0)) }.unwrap_or_default())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // SAFETY: the connection is not used again.
        unsafe { pq::PQfinish(self.0) }
    }
}

fn unreachable_because(why: &str) -> Error {
    let message = format!("cannot reach the source: {}", one_line(why));
    Error::new(PgSqlErrorCode::ERRCODE_CONNECTION_FAILURE, message)
}

unsafe fn first_value(result: *mut pq::PGresult) -> Result<Option<String>> {
    // SAFETY: the result is valid. A cell that it does not have counts as NULL.
    unsafe {
        match pq::PQresultStatus(result) {
            ExecStatusType::PGRES_COMMAND_OK | ExecStatusType::PGRES_TUPLES_OK => {
                let has_value = pq::PQntuples(result) > 0 && pq::PQgetisnull(result, 0, 0) == 0;
                Ok(has_value.then(|| text(pq::PQgetvalue(result, 0, 0))).flatten())
            }
            // Without its detail, which may quote a student's row.
            _ => Err(match text(pq::PQresultErrorField(result, b'M'.into())) {
                Some(message) => Error::new(
                    PgSqlErrorCode::ERRCODE_EXTERNAL_ROUTINE_EXCEPTION,
                    format!("the source refused: {message}"),
                ),
                None => unreachable_because("the connection was lost"),
            }),
        }
    }
}

/// # Safety
/// `string` is null or a C string.
pub(super) unsafe fn text(string: *const c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned())
}

/// libpq would print them to the server's log.
unsafe extern "C" fn ignore_notice(_argument: *mut c_void, _message: *const c_char) {}
