//! The server: whether it is fit for an import, and the adapter. `tables` has the college's rows.

mod libpq;
pub mod tables;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use libpq::Session;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn connect(url: Option<&str>) -> Result<Session> {
    let mut db = Session::open(url)?;
    // A program that is stopped half-way must not keep its locks.
    db.run(
        "BEGIN ISOLATION LEVEL READ COMMITTED;
         SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL timezone = 'UTC';
         SET LOCAL datestyle = 'ISO'; SET LOCAL client_min_messages = warning; SET LOCAL jit = off;
         SET LOCAL lock_timeout = '10min'; SET LOCAL idle_in_transaction_session_timeout = '5min';
         SET LOCAL client_connection_check_interval = '1s'; SET LOCAL work_mem = '32MB'",
    )?;
    Ok(db)
}

/// The rows of a query, whose columns are named as the fields of `T`.
pub fn rows<T: DeserializeOwned>(db: &mut Session, query: &str, with: &[&str]) -> Result<Vec<T>> {
    let json = db.value(&format!("SELECT json_agg(found) FROM ({query}) AS found"), with)?;
    Ok(serde_json::from_str(json.as_deref().unwrap_or("[]"))?)
}

#[derive(Deserialize)]
pub struct Server {
    pub database: String,
    served: Option<String>,
    pub extension: Option<String>,
    pub has_tables: bool,
    has_adapter: bool,
    is_attached: bool,
    is_superuser: bool,
}

impl Server {
    pub fn of(db: &mut Session) -> Result<Self> {
        // The catalogue is asked by query, which sees what was committed while we waited for a lock.
        let query = "SELECT current_database() AS database,
            (SELECT setting FROM pg_settings WHERE name = 'attendrix.database') AS served,
            (SELECT extversion FROM pg_extension WHERE extname = 'attendrix') AS extension,
            EXISTS (SELECT FROM pg_namespace WHERE nspname = 'attendrix_timetable') AS has_tables,
            EXISTS (SELECT FROM pg_namespace WHERE nspname = 'attendrix_app') AS has_adapter,
            EXISTS (SELECT FROM pg_views WHERE (schemaname, viewname) = ('attendrix_app', 'classes'))
                AS is_attached,
            current_setting('is_superuser')::boolean AS is_superuser";
        rows(db, query, &[])?.pop().context("the server did not answer")
    }

    /// Why no worker would act on this database.
    pub fn why_unserved(&self) -> Option<String> {
        let database = &self.database;
        match &self.served {
            Some(served) if served == database => None,
            Some(served) => Some(format!(
                "attendrix serves the database \"{served}\", and this is \"{database}\"; connect to \
                 that one, or change attendrix.database and restart the server"
            )),
            None => Some(format!(
                "the server has not loaded attendrix; add attendrix_ext to shared_preload_libraries, \
                 set attendrix.database = '{database}', and restart it"
            )),
        }
    }

    /// Returns whether the adapter is still to be made.
    pub fn require_fit_for_import(&self, db: &mut Session) -> Result<bool> {
        ensure!(self.is_superuser, "an import needs a superuser, such as postgres");
        if let Some(why) = self.why_unserved() {
            bail!(why);
        }
        let mut app_schema = None;
        if let Some(version) = &self.extension {
            ensure!(
                version == VERSION,
                "this program is {VERSION} and the extension is {version}; update the older, the \
                 extension with ALTER EXTENSION attendrix UPDATE"
            );
            app_schema = db.value("SELECT app_schema FROM attendrix_impl.attachment", &[])?;
        }
        let is_ours = self.has_tables && app_schema.as_ref().is_none_or(|s| s == tables::SCHEMA);
        ensure!(
            is_ours || !self.has_adapter,
            "the database \"{}\" serves an app, whose own tables are its timetable; import into \
             another",
            self.database
        );
        Ok(!self.is_attached || app_schema.is_none())
    }
}

/// Publishes all that the tables hold, and for the first time in silence.
pub fn attach(db: &mut Session, is_dry: bool) -> Result<()> {
    db.run("CREATE EXTENSION IF NOT EXISTS attendrix")?;
    db.run(include_str!("../../sql/adapter.sql"))?;
    match db.value("SELECT attendrix.setup($1)", &[tables::SCHEMA]) {
        // A dry run has not set the zone, which is the last thing that setup() checks.
        Err(error) if is_dry && error.to_string().contains("attendrix.default_time_zone") => Ok(()),
        result => result.map(drop),
    }
}

/// Messages give their times in the server's setting. True if it had to be changed, which takes a
/// session of its own, outside any transaction.
pub fn set_zone(db: &mut Session, url: Option<&str>, zone: &str, is_dry: bool) -> Result<bool> {
    let is_set = "SELECT 1 FROM pg_settings WHERE name = 'attendrix.default_time_zone'
                  AND lower(setting) = lower($1) AND source <> 'default'";
    if db.value(is_set, &[zone])?.is_some() {
        return Ok(false);
    } else if !is_dry {
        let statement =
            "SELECT format('ALTER SYSTEM SET attendrix.default_time_zone = %L', $1::text)";
        let mut other = Session::open(url)?;
        other.run(&db.value(statement, &[zone])?.unwrap_or_default())?;
        other.run("SELECT pg_reload_conf()")?;
    }
    Ok(true)
}
