//! SQL as the superuser, in one session that lasts until the server ends it.

use std::ops::{Deref, DerefMut};
use std::sync::{MutexGuard, PoisonError};

use attendrix_sandbox::wait::PATIENCE;
use postgres::types::{FromSqlOwned, ToSql};
use postgres::{Client, Row};

use crate::{OrFail, World};

type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// An error that the server raised.
#[derive(Debug)]
pub struct SqlError {
    pub sqlstate: String,
    pub message: String,
    /// Empty if there is none, and so is `hint`.
    pub detail: String,
    pub hint: String,
}

struct Session<'a>(MutexGuard<'a, Option<Client>>);

impl Deref for Session<'_> {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.0.as_ref().expect("connected when it was taken")
    }
}

impl DerefMut for Session<'_> {
    fn deref_mut(&mut self) -> &mut Client {
        self.0.as_mut().expect("connected when it was taken")
    }
}

impl World {
    /// The world's own session, opened again after a restart.
    #[track_caller]
    pub(crate) fn db(&self) -> impl DerefMut<Target = Client> {
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        if session.as_mut().is_none_or(|client| client.is_valid(PATIENCE).is_err()) {
            *session = Some(self.new_session());
        }
        Session(session)
    }

    /// Another session, for a transaction that stays open while the story goes on.
    #[track_caller]
    pub fn new_session(&self) -> Client {
        self.server.connect().or_fail()
    }

    /// Runs statements. Several in one call are one transaction.
    #[track_caller]
    pub fn sql(&self, statements: &str) {
        self.db().batch_execute(statements).or_fail();
    }

    #[track_caller]
    pub fn rows(&self, query: &str, params: Params) -> Vec<Row> {
        self.db().query(query, params).or_fail()
    }

    /// The first column of the only row.
    #[track_caller]
    pub fn value<T: FromSqlOwned>(&self, query: &str) -> T {
        self.value_with(query, &[])
    }

    #[track_caller]
    pub fn value_with<T: FromSqlOwned>(&self, query: &str, params: Params) -> T {
        self.db().query_one(query, params).or_fail().try_get(0).or_fail()
    }

    /// The first column of every row.
    #[track_caller]
    pub fn column<T: FromSqlOwned>(&self, query: &str) -> Vec<T> {
        self.rows(query, &[]).iter().map(|row| row.try_get(0)).collect::<Result<_, _>>().or_fail()
    }

    /// Counts rows: `count("classes WHERE is_cancelled")`.
    #[track_caller]
    pub fn count(&self, from: &str) -> i64 {
        self.value(&format!("SELECT count(*) FROM {from}"))
    }

    /// The error that these statements must raise.
    #[track_caller]
    pub fn error(&self, statements: &str) -> SqlError {
        let Err(error) = self.db().batch_execute(statements) else {
            panic!("expected an error from: {statements}");
        };
        let Some(raised) = error.as_db_error() else {
            panic!("expected an error from the server, got {error:?}");
        };
        SqlError {
            sqlstate: raised.code().code().to_owned(),
            message: raised.message().to_owned(),
            detail: raised.detail().unwrap_or_default().to_owned(),
            hint: raised.hint().unwrap_or_default().to_owned(),
        }
    }

    /// Asserts that the statements raise this SQLSTATE, with these words in the message.
    #[track_caller]
    pub fn assert_error(&self, statements: &str, sqlstate: &str, words: &str) -> SqlError {
        let error = self.error(statements);
        assert!(
            error.sqlstate == sqlstate && error.message.contains(words),
            "expected {sqlstate} with {words:?}, got {error:?}"
        );
        error
    }
}
