//! Every statement that the gateway sends. Those of `/me/` are in `own.rs`, and those of the pages in
//! `pages.rs`.

mod own;
mod pages;
mod pool;

use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, Json, Type};
use tracing::error;
use uuid::Uuid;

use self::pool::{Argument, Pool};
use crate::options::Options;
use crate::refusal::Refusal;

pub struct Database {
    pool: Pool,
    /// Health checks have no rate limit, so they take one connection between them.
    health_turn: Mutex<()>,
}

/// How far an attempt to connect has come.
pub struct Attempt {
    pub progress: Progress,
    /// `None` if no attempt has this state.
    pub landing: Option<String>,
}

pub enum Progress {
    Pending,
    Connected,
    Failed(String),
}

/// A feed or a report as it arrived. Reading it takes too long for a thread that serves requests.
pub struct Document(Row);

impl Document {
    /// Not found, if nothing has the secret.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        column::<Option<Json<T>>>(&self.0, 0)?.map(|Json(read)| read).ok_or(Refusal::NotFound)
    }
}

impl Database {
    /// Opens no connection: the database may come later.
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        Ok(Self { pool: Pool::new(options)?, health_turn: Mutex::new(()) })
    }

    /// Google's consent address.
    pub async fn begin_connect(&self, student: Uuid, landing: &str) -> Result<String, Refusal> {
        let sql = "SELECT attendrix.begin_google_connect($1, $2)";
        self.value(sql, vec![id(student), text(Some(landing))]).await
    }

    pub async fn complete_connect(
        &self,
        state: &str,
        answer: Result<&str, &str>,
    ) -> Result<Attempt, Refusal> {
        let sql = "SELECT status::text, error, landing_url \
                   FROM attendrix.complete_google_connect($1, $2, $3)";
        let arguments = vec![text(Some(state)), text(answer.ok()), text(answer.err())];
        attempt(&self.pool.call(sql, arguments).await?)
    }

    pub async fn connect_status(&self, state: &str) -> Result<Attempt, Refusal> {
        let sql =
            "SELECT status::text, error, landing_url FROM attendrix.google_connect_status($1)";
        attempt(&self.pool.call(sql, vec![text(Some(state))]).await?)
    }

    /// False if the student is not connected.
    pub async fn sync_now(&self, student: Uuid) -> Result<bool, Refusal> {
        self.value("SELECT attendrix.request_calendar_sync($1, true)", vec![id(student)]).await
    }

    pub async fn disconnect(&self, student: Uuid, remove_calendar: bool) -> Result<bool, Refusal> {
        let arguments = vec![id(student), flag(remove_calendar)];
        self.value("SELECT attendrix.disconnect_google($1, $2)", arguments).await
    }

    /// The new feed's secret.
    pub async fn create_feed(&self, student: Uuid) -> Result<String, Refusal> {
        self.value("SELECT attendrix.create_calendar_feed($1)", vec![id(student)]).await
    }

    pub async fn revoke_feed(&self, student: Uuid) -> Result<bool, Refusal> {
        self.value("SELECT attendrix.revoke_calendar_feed($1)", vec![id(student)]).await
    }

    pub async fn feed(&self, secret: &str, deadline: Instant) -> Result<Document, Refusal> {
        let sql = "SELECT attendrix.calendar_feed($1)";
        self.pool.call_until(deadline, sql, vec![text(Some(secret))]).await.map(Document)
    }

    pub async fn report(
        &self,
        secret: &str,
        whole: bool,
        deadline: Instant,
    ) -> Result<Document, Refusal> {
        let arguments = vec![text(Some(secret)), flag(whole)];
        let sql = "SELECT attendrix.report($1, $2)";
        self.pool.call_until(deadline, sql, arguments).await.map(Document)
    }

    /// False if no report has the secret.
    pub async fn subscribe(&self, secret: &str) -> Result<bool, Refusal> {
        self.value("SELECT attendrix.subscribe_to_reports($1)", vec![text(Some(secret))]).await
    }

    /// False if no mail had the secret.
    pub async fn unsubscribe(&self, secret: &str) -> Result<bool, Refusal> {
        self.value("SELECT attendrix.unsubscribe_from_reports($1)", vec![text(Some(secret))]).await
    }

    /// Whether news is mailed, after setting that if it is given. `None` if no mail had the secret.
    pub async fn news_subscription(
        &self,
        secret: &str,
        wanted: Option<bool>,
    ) -> Result<Option<bool>, Refusal> {
        let arguments = vec![text(Some(secret)), (Box::new(wanted) as _, Type::BOOL)];
        self.value("SELECT attendrix.news_subscription($1, $2)", arguments).await
    }

    pub async fn metrics(&self) -> Result<String, Refusal> {
        self.value("SELECT attendrix.metrics()", Vec::new()).await
    }

    /// A real call, so that a missing extension or a missing grant counts as ill health too.
    pub async fn check(&self) -> Result<(), Refusal> {
        let _turn = self.health_turn.lock().await;
        self.connect_status("").await.map(drop)
    }

    async fn value<T>(&self, sql: &'static str, arguments: Vec<Argument>) -> Result<T, Refusal>
    where
        T: for<'row> FromSql<'row>,
    {
        column(&self.pool.call(sql, arguments).await?, 0)
    }
}

fn id(student: Uuid) -> Argument {
    (Box::new(student), Type::UUID)
}

fn flag(value: bool) -> Argument {
    (Box::new(value), Type::BOOL)
}

fn text(value: Option<&str>) -> Argument {
    (Box::new(value.map(str::to_owned)), Type::TEXT)
}

fn attempt(row: &Row) -> Result<Attempt, Refusal> {
    let progress = match column(row, 0)? {
        "pending" => Progress::Pending,
        "connected" => Progress::Connected,
        _ => Progress::Failed(column::<Option<&str>>(row, 1)?.unwrap_or("failed").to_owned()),
    };
    Ok(Attempt { progress, landing: column(row, 2)? })
}

fn column<'row, T: FromSql<'row>>(row: &'row Row, index: usize) -> Result<T, Refusal> {
    row.try_get(index).map_err(|cause| {
        let name = row.columns().get(index).map(|column| column.name());
        error!("cannot read {}: {:#}", name.unwrap_or("the reply"), anyhow::Error::new(cause));
        Refusal::Internal
    })
}
