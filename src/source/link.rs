//! A connection to the source. It is libpq's, so that a connection string means here what it means
//! to psql. Nothing blocks: every wait has a deadline, and can be interrupted.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_short, c_void};
use std::time::{Duration, Instant};

use attendrix_rules::source::ReadError;
use attendrix_rules::text::one_line;
use pgrx::PgSqlErrorCode;
use pq_sys as pq;
use pq_sys::{ExecStatusType, PostgresPollingStatusType as Polling};

use crate::error::{Error, Result};

/// How often a wait asks whether it should go on.
const SLICE_MS: i32 = 50;
/// The most that one answer may hold: the largest call of the outbox, and some rows.
const MOST_BYTES: usize = 24 << 20;

/// A row of an answer: its first two values, with NULL as the empty text.
pub type Row = [String; 2];

pub fn first_value(rows: Vec<Row>) -> Option<String> {
    rows.into_iter().next().map(|[first, _]| first)
}

/// Why there is no answer.
pub enum Unanswered {
    /// The connection is in no known state, and must be dropped.
    Link(Error),
    /// The statement failed, and the connection is as good as before.
    Statement(ReadError),
    /// It was over [`MOST_BYTES`]. The rest is unread, so the connection must be dropped.
    TooLarge,
}

impl From<Error> for Unanswered {
    fn from(error: Error) -> Self {
        Self::Link(error)
    }
}

impl From<Unanswered> for Error {
    fn from(why: Unanswered) -> Self {
        let message = match why {
            Unanswered::Link(error) => return error,
            Unanswered::Statement(ReadError::Locked) => {
                "an open transaction there holds a lock that we need".to_owned()
            }
            Unanswered::Statement(ReadError::Refused(why) | ReadError::TooMuch(why)) => why,
            Unanswered::TooLarge => too_large(),
        };
        let code = PgSqlErrorCode::ERRCODE_EXTERNAL_ROUTINE_EXCEPTION;
        Error::new(code, format!("the source refused: {message}"))
    }
}

pub fn too_large() -> String {
    format!("one answer was over {} MB", MOST_BYTES >> 20)
}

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

    /// Runs statements as one transaction, and returns the rows of all.
    pub fn ask(&mut self, statements: &str, patience: &Patience) -> Result<Vec<Row>, Unanswered> {
        let statements = CString::new(statements).map_err(Error::invalid)?;
        // SAFETY: the connection is open, and each result is read before it is cleared.
        unsafe {
            self.require(pq::PQsendQuery(self.0, statements.as_ptr()) == 1)?;
            // Otherwise libpq would gather an answer of any size before we saw it.
            pq::PQsetSingleRowMode(self.0);
            while pq::PQflush(self.0) == 1 {
                self.wait(libc::POLLIN | libc::POLLOUT, patience)?;
                self.require(pq::PQconsumeInput(self.0) == 1)?;
            }
            let (mut rows, mut bytes, mut failure) = (Vec::new(), 0, None);
            loop {
                while pq::PQisBusy(self.0) == 1 {
                    self.wait(libc::POLLIN, patience)?;
                    self.require(pq::PQconsumeInput(self.0) == 1)?;
                }
                let result = pq::PQgetResult(self.0);
                if result.is_null() {
                    return failure.map_or(Ok(rows), |why| Err(Unanswered::Statement(why)));
                }
                let read = read(result);
                pq::PQclear(result);
                match read {
                    Ok(None) => {}
                    Ok(Some(row)) => {
                        bytes += row.iter().map(|value| value.len() + 32).sum::<usize>();
                        rows.push(row);
                    }
                    Err(Unanswered::Statement(why)) => failure = Some(why),
                    Err(lost) => return Err(lost),
                }
                if bytes > MOST_BYTES {
                    return Err(Unanswered::TooLarge);
                }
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

unsafe fn read(result: *mut pq::PGresult) -> Result<Option<Row>, Unanswered> {
    // SAFETY: the result is valid. A cell or a field that it does not have is a null pointer.
    unsafe {
        let field =
            |code: u8| text(pq::PQresultErrorField(result, code.into())).unwrap_or_default();
        match pq::PQresultStatus(result) {
            ExecStatusType::PGRES_COMMAND_OK | ExecStatusType::PGRES_TUPLES_OK => Ok(None),
            ExecStatusType::PGRES_SINGLE_TUPLE => Ok(Some([0, 1].map(|column| {
                let is_there = column < pq::PQnfields(result);
                is_there
                    .then(|| text(pq::PQgetvalue(result, 0, column)))
                    .flatten()
                    .unwrap_or_default()
            }))),
            // The detail of any other error may quote a student's row.
            _ => Err(match (field(b'V').as_str(), field(b'C').as_str(), field(b'M')) {
                ("ERROR", "55P03", _) => Unanswered::Statement(ReadError::Locked),
                ("ERROR", "57014", why) => Unanswered::Statement(ReadError::TooMuch(why)),
                ("ERROR", "2BP01", why) => {
                    Unanswered::Statement(ReadError::Refused(format!("{why}: {}", field(b'D'))))
                }
                // A pooler reports its own troubles as those of a connection.
                ("ERROR", code, why) if !code.starts_with("08") => {
                    Unanswered::Statement(ReadError::Refused(why))
                }
                (_, _, why) if why.is_empty() => {
                    unreachable_because("the connection was lost").into()
                }
                (_, _, why) => unreachable_because(&why).into(),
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
