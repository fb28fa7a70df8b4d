//! `attendrix doctor`.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::database::{self, Server};

#[derive(Deserialize, Serialize)]
struct Check {
    name: String,
    status: String,
    detail: Option<String>,
    hint: Option<String>,
}

pub fn run(url: Option<&str>, as_json: bool) -> Result<()> {
    let mut db = database::connect(url)?;
    let server = Server::of(&mut db)?;
    if server.extension.is_none() {
        let database = &server.database;
        let unused =
            format!("attendrix is not set up in \"{database}\"; the first import does that");
        bail!(server.why_unserved().unwrap_or(unused));
    }
    let checks: Vec<Check> = database::rows(&mut db, "SELECT * FROM attendrix.doctor()", &[])?;
    let line = |Check { name, status, detail, hint }: &Check| {
        let hint = hint.as_ref().map(|hint| format!("\n{:8}{hint}", "")).unwrap_or_default();
        format!("{status:8}{name}: {}{hint}\n", detail.as_deref().unwrap_or_default())
    };
    let mut ordered: Vec<_> = checks.iter().collect();
    ordered.sort_by_key(|check| check.status != "ok");
    crate::print(&match as_json {
        true => serde_json::to_string_pretty(&checks)?,
        false => ordered.into_iter().map(line).collect(),
    });
    let errors = checks.iter().filter(|check| check.status == "error").count();
    ensure!(errors == 0, "{errors} of the {} checks found an error", checks.len());
    Ok(())
}
