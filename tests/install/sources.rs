//! Rules for the source tree. Each is also shown a tree that breaks it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use attendrix_sandbox::workspace;
use attendrix_tests::OrFail;

/// Lowest first.
const LAYERS: [&str; 10] = [
    "base",
    "queue",
    "source",
    "app",
    "timetable",
    "calendar",
    "push",
    "scheduled",
    "ops",
    "pages",
];

/// Each file's text, by its path in the checkout.
type Tree = BTreeMap<String, String>;

fn tree(folder: &str) -> Tree {
    let mut files = Tree::new();
    for entry in fs::read_dir(workspace::root().join(folder)).or_fail() {
        let entry = entry.or_fail();
        let path = format!("{folder}/{}", entry.file_name().display());
        if !entry.path().is_dir() {
            files.insert(path, fs::read_to_string(entry.path()).or_fail());
        } else if path != "sql/released" {
            files.extend(tree(&path));
        }
    }
    files
}

/// The rule finds nothing in the folder, and exactly `fault` once `text` ends the file `path`.
#[track_caller]
fn assert_rule(rule: fn(&Tree) -> Vec<String>, (path, text): (&str, &str), fault: &str) {
    let mut files = tree(path.split('/').next().unwrap());
    let faults = rule(&files);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    files.entry(path.to_owned()).or_default().push_str(text);
    assert_eq!(rule(&files), [format!("{path}{fault}")]);
}

fn long_lines(files: &Tree) -> Vec<String> {
    let mut faults = Vec::new();
    for (path, text) in files {
        let long = text.lines().zip(1..).filter(|(line, _)| line.chars().count() > 100);
        faults.extend(long.map(|(_, number)| format!("{path}:{number} is over 100 columns")));
    }
    faults
}

#[test]
fn no_line_of_sql_is_over_100_columns() {
    let text = format!("{}\n{}\n", "é".repeat(100), "-".repeat(101));
    assert_rule(long_lines, ("sql/code/base/new.sql", &text), ":2 is over 100 columns");
}

fn files_in_no_script(files: &Tree) -> Vec<String> {
    let is_root = |path: &&String| match path.strip_prefix("sql/").unwrap() {
        "install/index.sql" | "code/index.sql" | "stock/index.sql" | "privileges.sql" => true,
        other => Path::new(other).parent() == Some("updates".as_ref()),
    };
    let mut waiting: Vec<String> = files.keys().filter(is_root).cloned().collect();
    let mut unreached: BTreeSet<&String> = files.keys().filter(|p| p.ends_with(".sql")).collect();
    while let Some(path) = waiting.pop() {
        if unreached.remove(&path) {
            let (folder, _) = path.rsplit_once('/').unwrap();
            let included = files[&path].lines().filter_map(|line| line.strip_prefix("\\ir "));
            for name in included.map(|name| format!("{folder}/{name}")) {
                let is_meant = |file: &&String| {
                    **file == name || name.ends_with('/') && file.starts_with(&name)
                };
                waiting.extend(files.keys().filter(is_meant).cloned());
            }
        }
    }
    unreached.iter().map(|path| format!("{path} is in no index")).collect()
}

#[test]
fn every_sql_file_is_in_a_script() {
    assert_rule(files_in_no_script, ("sql/code/push/new.sql", "SELECT 1;"), " is in no index");
}

/// SQL without its comments, and without the strings that are only words for a reader.
fn code(sql: &str) -> String {
    let (mut code, mut rest) = (String::new(), sql);
    while let Some(at) = rest.find(['\'', '-']) {
        code += &rest[..at];
        rest = &rest[at..];
        if rest.starts_with("--") {
            rest = rest.trim_start_matches(|c| c != '\n');
        } else if let Some((string, after)) =
            rest.strip_prefix('\'').and_then(|r| r.split_once('\''))
        {
            let statement = code.rsplit(';').next().unwrap();
            let is_run = statement.contains("EXECUTE") || code.ends_with("to_regclass(");
            if is_run || after.starts_with("::reg") {
                code += &string.replace(';', " ");
            }
            code.push(' ');
            rest = after;
        } else {
            code += &rest[..1];
            rest = &rest[1..];
        }
    }
    code + rest
}

fn words(code: &str) -> Vec<&str> {
    let words = code.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
    words.filter(|word| !word.is_empty()).collect()
}

/// `schema.object`, without any column after it.
fn object(word: &str) -> &str {
    word.match_indices('.').nth(1).map_or(word, |(at, _)| &word[..at])
}

fn upward_calls(files: &Tree) -> Vec<String> {
    let place = |layer: &str| LAYERS.iter().position(|known| *known == layer);
    let (mut faults, mut layered) = (Vec::new(), Vec::new());
    for (path, text) in files {
        match path.trim_end_matches(".sql").split('/').collect::<Vec<_>>()[..] {
            ["sql", "install", "index" | "schemas"] | ["sql", "code", "index"] => {}
            ["sql", "install" | "code", layer, ..] => match place(layer) {
                Some(layer) => layered.push((path, layer, code(text))),
                None => faults.push(format!("{path} is in no layer")),
            },
            _ => {}
        }
    }
    let mut homes = BTreeMap::new();
    for (_, layer, code) in &layered {
        for statement in words(code).windows(3).filter(|words| words[0] == "CREATE") {
            if statement[2].contains('.') {
                homes.insert(statement[2], *layer);
            }
        }
    }
    for (path, layer, code) in &layered {
        for name in words(code).into_iter().map(object).collect::<BTreeSet<_>>() {
            // The adapter is made by setup(), and so has no CREATE.
            let adapter = place("app").filter(|_| name.starts_with("attendrix_app."));
            if let Some(home) = adapter.or(homes.get(name).copied()).filter(|home| home > layer) {
                faults.push(format!("{path} names {name} of layer {}", LAYERS[home]));
            }
        }
    }
    faults
}

#[test]
fn calls_go_downward_only() {
    for (text, name) in [
        ("SELECT 'see attendrix.setup()', attendrix.notify(); -- attendrix.doctor()", "notify"),
        ("EXECUTE 'TABLE attendrix.notification_log';", "notification_log"),
    ] {
        let fault = format!(" names attendrix.{name} of layer push");
        assert_rule(upward_calls, ("sql/code/calendar/new.sql", text), &fault);
    }
}

fn uses_of_pgmq(files: &Tree) -> Vec<String> {
    let is_pgmqs = |word: &&str| word.starts_with("pgmq.") && *word != "pgmq.sql";
    let names_it = |text: &str| words(&code(text)).iter().any(is_pgmqs);
    let others = files.iter().filter(|(path, _)| *path != "sql/code/queue/pgmq.sql");
    others
        .filter(|(_, text)| names_it(text))
        .map(|(path, _)| format!("{path} names pgmq"))
        .collect()
}

#[test]
fn only_one_sql_file_names_pgmq() {
    assert_rule(uses_of_pgmq, ("sql/code/push/new.sql", "TABLE pgmq.q_a;"), " names pgmq");
}

fn sql_outside_stores(files: &Tree) -> Vec<String> {
    const VERBS: [&str; 9] =
        ["SELECT", "INSERT", "UPDATE", "DELETE", "WITH", "CALL", "SET", "LOCK", "CREATE"];
    let holds_sql = |text: &str| {
        let mut openings = text.split('"').skip(1).filter_map(|s| s.split_whitespace().next());
        openings.any(|word| VERBS.contains(&word))
    };
    let others = files.iter().filter(|(path, _)| !path.ends_with("/store.rs"));
    others
        .filter(|(_, text)| holds_sql(text))
        .map(|(path, _)| format!("{path} holds SQL"))
        .collect()
}

#[test]
fn only_a_store_speaks_sql_in_the_library() {
    assert_rule(sql_outside_stores, ("src/push/new.rs", "run(\"\n  SELECT 1\")"), " holds SQL");
}
