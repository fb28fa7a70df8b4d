//! The worker that a companion has. It relays the calls that the app made at the source, sends what
//! we write to the app, and keeps the subscription alive. A subscription does the reading.

mod address;
mod functions;
mod link;
mod store;

use std::time::{Duration, Instant};

use attendrix_rules::breaker::{Gate, Health};
use chrono::Utc;
use link::{Link, Patience};
use store::Exchange;
pub use store::is_following;

use crate::error::Result;
use crate::settings;
use crate::worker::status::Status;
use crate::worker::{Kind, process, run, shared, transaction};

const PROVIDER: &str = "source";
/// A finished copy is compared with all that was published, in one transaction.
const COPY_LIMIT: Duration = Duration::from_secs(600);

struct Worker {
    status: Status,
    /// With the connection string that opened it.
    link: Option<(String, Link)>,
}

pub fn run() -> std::io::Result<()> {
    process::limit_stopping_time()?;
    run::configure_session(Kind::Source);
    let status = Status::new(Kind::Source.name(), Kind::Source as usize, &[PROVIDER]);
    let mut worker = Worker { status, link: None };
    while !process::stopping() && shared::is_wanted(Kind::Source) {
        let turn = worker.take_turn();
        worker.status.publish(turn.as_ref().err(), 0);
        let pause =
            if let Ok(true) = turn { Duration::ZERO } else { settings::POLL_INTERVAL.get() };
        if process::wait(pause, None).reloaded {
            run::configure_session(Kind::Source);
        }
    }
    Ok(())
}

impl Worker {
    /// True if there may be more to do at once. No step waits for another that keeps failing.
    fn take_turn(&mut self) -> Result<bool> {
        let relayed = transaction::run("relaying calls", store::relay_calls);
        let exchanged = self.exchange();
        transaction::run_within(COPY_LIMIT, "tending the copy", store::tend_copy)?;
        Ok(relayed? | exchanged?)
    }

    fn exchange(&mut self) -> Result<bool> {
        if let Gate::OpenUntil(_) = self.status.provider(PROVIDER).breaker.gate(Utc::now()) {
            return Ok(false);
        }
        let exchange = transaction::run("looking for writes", || {
            // A call may leave the outbox only once a crash cannot undo its relay.
            transaction::commit_durably();
            store::begin_exchange()
        })?;
        let Some(exchange) = exchange else { return Ok(false) };
        let began = Instant::now();
        let reply = self.ask(&exchange);
        let health = match &reply {
            Ok(_) => Health::Up,
            Err(_) if process::stopping() => Health::Unknown,
            Err(error) => {
                self.status.note_error(&error.to_string());
                Health::Down(error.to_string())
            }
        };
        self.status.provider(PROVIDER).record(&health, began.elapsed());
        let Ok(reply) = reply else { return Ok(false) };
        transaction::run("settling writes", || store::end_exchange(&exchange, &reply))?;
        Ok(true)
    }

    fn ask(&mut self, exchange: &Exchange) -> Result<Option<String>> {
        let patience = Patience::new(settings::REQUEST_TIMEOUT.get(), || !process::stopping());
        let mut link = match self.link.take() {
            Some((conninfo, link)) if conninfo == exchange.conninfo => link,
            _ => Link::open(&exchange.conninfo, &patience)?,
        };
        let reply = link.ask(&exchange.statements, &patience)?;
        self.link = Some((exchange.conninfo.clone(), link));
        Ok(reply)
    }
}
