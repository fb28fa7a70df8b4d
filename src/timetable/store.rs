//! The publisher's statements. `sql/code/timetable/refresh.sql` and `sql/code/ops/presence.sql`
//! are their other half.

use attendrix_rules::Instant;
use serde::Deserialize;

use crate::db;
use crate::error::Result;

#[derive(Default, Deserialize)]
pub struct Due {
    pub sources: Vec<String>,
    pub accounts: Vec<String>,
    /// When something that waits at the door may next leave.
    pub next_at: Option<Instant>,
}

pub fn due(with_accounts: bool) -> Result<Due> {
    db::query(
        "SELECT json_build_object(
             'sources', attendrix_impl.due_sources(),
             'next_at', (SELECT due_at FROM attendrix_impl.publishing),
             'accounts', CASE WHEN $1 THEN attendrix_impl.due_accounts() ELSE '{}' END)",
        &[&with_accounts],
    )
}

/// False if someone else is publishing.
pub fn try_to_refresh(sources: &[String]) -> Result<bool> {
    db::query("SELECT to_json(attendrix_impl.try_to_refresh(sources => $1))", &[&sources])
}

pub fn refresh_accounts(due: &[String]) -> Result<()> {
    db::run("SELECT attendrix_impl.refresh_accounts(due => $1)", &[&due])
}
