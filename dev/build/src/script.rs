//! The extension's scripts, put together from `sql/` so that a function's body is written once.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::workspace::{self, VERSION};

/// What an installation and every update both run.
const REPEATABLE: [&str; 3] = ["code/index.sql", "stock/index.sql", "privileges.sql"];
const REPLACEABLE: [&str; 3] = ["FUNCTION ", "VIEW ", "TRIGGER "];
const HEAD: &str = "SET LOCAL search_path = pg_catalog, pg_temp;\n\n";

/// Every script by the name that Postgres looks for: the frozen ones, this version's install script,
/// and the updates to it.
pub fn all() -> Result<Vec<(String, String)>> {
    let repeatable = REPEATABLE.map(|file| expand(&source(file)));
    let repeatable: String = repeatable.into_iter().collect::<Result<_>>()?;
    let install = [HEAD, &expand(&source("install/index.sql"))?, &repeatable].concat();
    let mut scripts = vec![(format!("attendrix--{VERSION}.sql"), install)];
    for name in names_in(&source("updates"))?.iter().filter(|name| name.contains("--")) {
        let [before, own, finish, after] = ["before.sql", name, "finish.sql", "after.sql"]
            .map(|file| expand(&source("updates").join(file)));
        let update = [HEAD, &before?, &own?, &replacing(&repeatable), &finish?, &after?].concat();
        scripts.push((format!("attendrix--{name}"), update));
    }
    for name in names_in(&source("released"))? {
        let text = read(&source("released").join(&name))?;
        let is_current = name.ends_with(&format!("--{VERSION}.sql"));
        ensure!(
            !is_current || scripts.contains(&(name.clone(), text.clone())),
            "sql/ no longer gives sql/released/{name}: {VERSION} is released, so raise the version"
        );
        scripts.retain(|(generated, _)| *generated != name);
        scripts.push((name, text));
    }
    Ok(scripts)
}

/// A file with each `\ir other.sql` replaced by that file, as psql would read it, and each
/// `\ir folder/` by all the files in it.
pub fn expand(path: &Path) -> Result<String> {
    let mut script = String::new();
    for line in read(path)?.lines() {
        match line.strip_prefix("\\ir ") {
            Some(folder) if folder.ends_with('/') => {
                let folder = path.with_file_name(folder);
                for name in names_in(&folder)? {
                    script += &expand(&folder.join(name))?;
                }
            }
            Some(other) => script += &expand(&path.with_file_name(other))?,
            None => script += line,
        }
        script.push('\n');
    }
    Ok(script)
}

/// The sources say plain `CREATE`, since `OR REPLACE` in an install script could take over an
/// object that someone had planted.
fn replacing(script: &str) -> String {
    REPLACEABLE.iter().fold(script.to_owned(), |script, kind| {
        script.replace(&format!("\nCREATE {kind}"), &format!("\nCREATE OR REPLACE {kind}"))
    })
}

fn source(path: &str) -> PathBuf {
    workspace::root().join("sql").join(path)
}

fn names_in(folder: &Path) -> Result<BTreeSet<String>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
