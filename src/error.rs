//! The one error type, which becomes a Postgres error at the boundary.

use std::fmt;

use pgrx::pg_sys::panic::{CaughtError, ErrorReport};
use pgrx::{PgLogLevel, PgSqlErrorCode};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    code: PgSqlErrorCode,
    message: String,
    hint: Option<String>,
}

/// Whose fault an error in a worker's transaction is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blame {
    /// The server or the installation: any other work would meet it too.
    Surroundings,
    /// Another transaction, which holds something that this work needs.
    Contention,
    /// The work or its data.
    Work,
}

impl Error {
    pub fn new(code: PgSqlErrorCode, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), hint: None }
    }

    /// A bad argument.
    pub fn invalid(message: impl ToString) -> Self {
        Self::new(PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE, message)
    }

    /// Something that the operator has yet to provide.
    pub fn not_ready(message: impl ToString) -> Self {
        Self::new(PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
    }

    pub fn hint(self, hint: impl ToString) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    pub fn sqlstate(&self) -> [u8; 5] {
        // It is packed six bits to a character.
        std::array::from_fn(|at| b'0' + ((self.code as i32 >> (6 * at)) & 0x3f) as u8)
    }

    pub fn blame(&self) -> Blame {
        Blame::of(&self.sqlstate())
    }
}

impl Blame {
    pub fn of(sqlstate: &[u8]) -> Self {
        match sqlstate {
            b"55P03" | [b'4', b'0', ..] => Self::Contention,
            b"55000"
            | [b'2', b'5', ..]
            | [b'3', b'F', ..]
            | [b'4', b'2', ..]
            | [b'5', b'3' | b'8', ..] => Self::Surroundings,
            _ => Self::Work,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl From<CaughtError> for Error {
    fn from(caught: CaughtError) -> Self {
        let (CaughtError::PostgresError(ereport)
        | CaughtError::ErrorReport(ereport)
        | CaughtError::RustPanic { ereport, .. }) = caught;
        Self::new(ereport.sql_error_code(), ereport.message())
    }
}

impl From<attendrix_rules::zone::BadZone> for Error {
    fn from(bad: attendrix_rules::zone::BadZone) -> Self {
        Self::invalid(bad).hint(attendrix_rules::zone::HINT)
    }
}

/// Runs the body of a SQL function, and raises its error.
pub fn boundary<T>(body: impl FnOnce() -> Result<T>) -> T {
    body().unwrap_or_else(|error| {
        let report = ErrorReport::new(error.code, error.message, "attendrix");
        match error.hint {
            Some(hint) => report.set_hint(hint),
            None => report,
        }
        .report(PgLogLevel::ERROR);
        unreachable!("reporting an error does not return")
    })
}
