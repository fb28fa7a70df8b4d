//! Where a run plays: on one server, or on a companion and its source.

use std::process::Command;

use anyhow::Result;
use attendrix_sandbox::{Cable, Sandbox, Source, source, wait};
use postgres::Client;
use postgres::error::SqlState;

use super::STALL;

/// The ticks stay off: a sweep every minute would fix a lost message, and so hide it.
const STOP_TICKS: &str = "DO $$ BEGIN
    IF to_regclass('cron.job') IS NOT NULL THEN
        UPDATE cron.job SET active = false WHERE active;
    END IF;
END $$";

pub struct Site {
    pub sandbox: Sandbox,
    pub hosted: Option<Hosted>,
}

pub struct Hosted {
    pub cable: Cable,
    pub source: Source,
}

/// The run's own statements are never to be repeated, whatever the default isolation has become.
const READ_COMMITTED: &str = "SET default_transaction_isolation = 'read committed'";

impl Site {
    /// A session where the app's tables are.
    pub fn app(&self) -> Result<Client> {
        self.hosted.as_ref().map_or_else(|| self.ours(), |hosted| hosted.source.connect())
    }

    /// A session where attendrix is.
    pub fn ours(&self) -> Result<Client> {
        let mut db = self.sandbox.server.connect()?;
        db.batch_execute(READ_COMMITTED)?;
        Ok(db)
    }

    pub fn app_psql(&self) -> Command {
        let hosted = self.hosted.as_ref();
        hosted.map_or_else(|| self.sandbox.server.psql(), |hosted| hosted.source.psql())
    }

    /// `setup()`, or on a companion `follow()`.
    pub fn set_up(&self) -> Result<()> {
        let call = match &self.hosted {
            Some(Hosted { cable, source }) => {
                cable.reconnect();
                format!("follow('{}')", source.url_at(cable.port()))
            }
            None => "setup()".to_owned(),
        };
        Ok(self.ours()?.batch_execute(&format!("SELECT attendrix.{call}; {STOP_TICKS}"))?)
    }

    /// Waits until attendrix can see all that the app has committed.
    pub fn catch_up(&self) -> Result<()> {
        let Some(hosted) = &self.hosted else { return Ok(()) };
        hosted.cable.reconnect();
        source::wait_until_current(&mut self.ours()?, STALL)
    }

    /// As a client of attendrix would: again, if its isolation or a cut link made it fail.
    pub fn insist<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        let mut value = None;
        wait::until("attendrix takes a call", STALL, || {
            match call() {
                Ok(returned) => value = Some(returned),
                Err(error) => match error.downcast_ref().and_then(postgres::Error::code) {
                    Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {}
                    Some(&SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE) if self.hosted.is_some() => {
                        self.catch_up()?;
                    }
                    _ => return Err(error),
                },
            }
            Ok(value.is_some())
        })?;
        Ok(value.expect("just seen"))
    }

    /// As pg_cron would, at the default isolation.
    pub fn sweep(&self) -> Result<()> {
        let mut cron = self.sandbox.server.connect()?;
        self.insist(|| Ok(cron.batch_execute("SELECT attendrix.sweep()")?))
    }
}
