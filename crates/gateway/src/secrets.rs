//! Secrets from a file or the environment, as people save them. No error quotes one.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use attendrix_envfile::{self as envfile, Line};

/// A secret, and the file or variable that it came from.
pub struct Saved {
    pub value: String,
    pub source: String,
}

/// From `file`, else from the environment `variable`, which begins with `GATEWAY_`.
pub fn given(variable: &str, file: Option<&Path>) -> Result<Option<Saved>> {
    let names = [variable.trim_start_matches("GATEWAY_")];
    match (file, env::var_os(variable).filter(|value| !value.is_empty())) {
        (None, None) => Ok(None),
        (Some(file), Some(_)) => bail!("{variable} and {} are both given", file.display()),
        (Some(file), None) => in_file(file, &names).map(Some),
        (None, Some(value)) => read(value.as_encoded_bytes(), variable.into(), &names).map(Some),
    }
}

/// The file holds the value alone, or a line such as `NAME=value` or `APP_NAME=value`. The first
/// of `names` that has a line is taken.
pub fn in_file(file: &Path, names: &[&str]) -> Result<Saved> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    read(&bytes, file.display().to_string(), names)
}

fn read(bytes: &[u8], source: String, names: &[&str]) -> Result<Saved> {
    let value = value(bytes, names).with_context(|| source.clone())?.to_owned();
    Ok(Saved { value, source })
}

fn value<'a>(bytes: &'a [u8], names: &[&str]) -> Result<&'a str> {
    let text = str::from_utf8(bytes).ok().context("it is not UTF-8 text; save it as UTF-8")?;
    let lines: Vec<Line> = envfile::lines(text).map_err(|why| anyhow!("it {why}"))?.collect();
    for name in names {
        if let Some(value) = assigned(&lines, name)? {
            return Ok(value);
        }
    }
    let value = envfile::lone_value(text).map_err(|why| anyhow!("it {why}"))?;
    ensure!(!value.is_empty(), "it is empty");
    ensure!(!lines.iter().any(sets_a_variable), "it sets variables, but no {}", names[0]);
    Ok(value)
}

fn assigned<'a>(lines: &[Line<'a>], name: &str) -> Result<Option<&'a str>> {
    let mut found = None;
    for line in lines.iter().filter(|line| line.name.to_ascii_uppercase().ends_with(name)) {
        let value = line.value().map_err(|why| anyhow!("line {}: {name} {why}", line.number))?;
        ensure!(
            value.is_empty() || *found.get_or_insert(value) == value,
            "line {}: {name} has another value above; remove one",
            line.number
        );
    }
    Ok(found)
}

/// Narrow, since a secret in base64 or a connection string also has an `=`.
fn sets_a_variable(line: &Line) -> bool {
    let is_capitals = !line.name.contains(char::is_lowercase);
    is_capitals
        && (line.name.contains('_') || line.name.contains("SECRET"))
        && line.value().is_ok_and(|value| !value.starts_with('='))
}
