//! The worker's one connection to the source: opened when it is needed, and behind a breaker.

use std::time::{Duration, Instant};

use attendrix_rules::breaker::{Gate, Health};
use chrono::Utc;

use super::link::{Link, Patience, Row, Unanswered, first_value};
use crate::error::Error;
use crate::settings;
use crate::worker::status::Status;
use crate::worker::{WorkerKind, process};

const PROVIDER: &str = "source";
/// Beyond the longest that the source lets a statement of ours run.
pub const PATIENCE: Duration = Duration::from_secs(15);

pub struct Line {
    pub status: Status,
    conninfo: String,
    link: Option<Link>,
    /// Why the source did not answer, until someone takes it.
    pub trouble: Option<String>,
}

impl Line {
    pub fn new() -> Self {
        let status =
            Status::new(WorkerKind::Source.name(), WorkerKind::Source as usize, &[PROVIDER]);
        Self { status, conninfo: String::new(), link: None, trouble: None }
    }

    /// With a new address, or a new password in its file.
    pub fn redirect(&mut self, conninfo: &str) {
        (self.conninfo, self.link) = (conninfo.to_owned(), None);
        self.status.provider(PROVIDER).breaker = Default::default();
    }

    /// After repeated failures the source is left alone for a while.
    pub fn is_resting(&mut self) -> bool {
        matches!(self.status.provider(PROVIDER).breaker.gate(Utc::now()), Gate::OpenUntil(_))
    }

    pub fn ask(&mut self, statements: &str, limit: Duration) -> Result<Vec<Row>, Unanswered> {
        let patience = |limit: Duration| {
            Patience::new(limit.min(settings::REQUEST_TIMEOUT.get()), || !process::stopping())
        };
        let began = Instant::now();
        let link =
            self.link.take().map_or_else(|| Link::open(&self.conninfo, &patience(PATIENCE)), Ok);
        let answer = link.map_err(Unanswered::Link).and_then(|mut link| {
            let answer = link.ask(statements, &patience(limit));
            self.link = matches!(answer, Ok(_) | Err(Unanswered::Statement(_))).then_some(link);
            answer
        });
        let health = match &answer {
            Err(Unanswered::Link(_)) if process::stopping() => Health::Unknown,
            Err(Unanswered::Link(error)) => {
                self.trouble = Some(error.to_string());
                Health::Down(error.to_string())
            }
            _ => Health::Up,
        };
        self.status.provider(PROVIDER).record(&health, began.elapsed());
        answer
    }

    /// The first value of the answer, if it has one.
    pub fn value(&mut self, statements: &str) -> Result<Option<String>, Error> {
        Ok(first_value(self.ask(statements, PATIENCE)?))
    }

    /// As the worker stops, and without waiting long. Stopping in the middle of a question has cost
    /// it the connection.
    pub fn say_last(&mut self, statements: &str) {
        let patience = Patience::new(Duration::from_millis(800), || true);
        let say = |mut link: Link| link.ask(statements, &patience).is_ok();
        if !self.link.take().is_some_and(say) {
            _ = Link::open(&self.conninfo, &patience).map(say);
        }
    }
}
