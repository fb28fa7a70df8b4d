//! The manual's form: how a page begins, its tables and its links.

use std::fs;
use std::path::Path;

use attendrix_sandbox::workspace;
use attendrix_tests::manual::{Block, blocks};
use attendrix_tests::{OrFail, World};

/// Each page's path in the checkout, and its text.
pub fn pages() -> Vec<(String, String)> {
    let docs = fs::read_dir(workspace::root().join("docs")).or_fail();
    let mut names: Vec<_> =
        docs.map(|entry| format!("docs/{}", entry.or_fail().file_name().display())).collect();
    names.extend(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(str::to_owned));
    names.retain(|name| name.ends_with(".md"));
    names.sort();
    let read = |name: &String| fs::read_to_string(workspace::root().join(name)).or_fail();
    names.into_iter().map(|name| (name.clone(), read(&name))).collect()
}

/// The lines outside its blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    let mut is_code = false;
    page.lines().filter(move |line| {
        is_code ^= line.trim_start().starts_with("```");
        !is_code
    })
}

/// Pages to look things up in, and those whose examples need a companion or another server.
const WITHOUT_OUTPUT: [&str; 10] = [
    "architecture",
    "companion",
    "forwarder",
    "glossary",
    "hosted",
    "performance",
    "reference",
    "self-hosted-supabase",
    "source-calls",
    "stand-ins",
];
const OPENING_LINES: usize = 60;
const CELL_CHARACTERS: usize = 160;

fn faults_of_form(name: &str, page: &str) -> Vec<String> {
    let mut faults = Vec::new();
    let topic = name.strip_prefix("docs/").and_then(|file| file.strip_suffix(".md"));
    let shows_output = |block: &Block| block.label == "output" && block.line <= OPENING_LINES;
    if topic.is_some_and(|topic| !WITHOUT_OUTPUT.contains(&topic))
        && !blocks(page).iter().any(shows_output)
    {
        faults.push(format!("{name} shows no output in its first {OPENING_LINES} lines"));
    }
    let rows = prose(page).filter(|line| line.starts_with('|') && topic != Some("reference"));
    for cell in rows.flat_map(|row| row.split(" | ")) {
        // A reader sees neither a link's address nor the marks around code.
        let parts = cell.split("](").enumerate();
        let seen =
            parts.map(|(at, part)| if at > 0 { part.split_once(')').unwrap().1 } else { part });
        if seen.flat_map(str::chars).filter(|c| !"`[|".contains(*c)).count() > CELL_CHARACTERS {
            faults.push(format!("{name} has a paragraph in a table: {cell}"));
        }
    }
    faults
}

#[test]
fn a_page_begins_with_an_example_and_has_no_paragraph_in_a_table() {
    let sample = format!("# Title\n| Short | {} |\n", "word ".repeat(40));
    assert_eq!(faults_of_form("docs/sample.md", &sample).len(), 2);
    let faults: Vec<_> =
        pages().iter().flat_map(|(name, page)| faults_of_form(name, page)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_map_has_every_table_and_no_other() {
    let world = World::builder().not_preloaded().start();
    let tables: Vec<String> = world.column(
        "SELECT (schemaname || '.' || tablename) COLLATE \"C\" FROM pg_tables
         WHERE schemaname IN ('attendrix', 'attendrix_impl') ORDER BY 1",
    );
    let page = fs::read_to_string(workspace::root().join("docs/tables.md")).or_fail();
    let mut mapped: Vec<&str> =
        page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    mapped.sort_unstable();
    assert_eq!(mapped, tables);
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = prose(page).filter(|line| line.starts_with('#'));
    let anchor = |line: &str| {
        let words = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    };
    headings.map(anchor).collect()
}

fn broken_links(path: &Path, page: &str) -> Vec<String> {
    let outside_code = prose(page).flat_map(|line| line.split('`').step_by(2));
    let links = outside_code.flat_map(|text| text.split("](").skip(1));
    let leads_somewhere = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { path.to_owned() } else { path.with_file_name(file) };
        let has_anchor = |text: String| anchors(&text).iter().any(|known| known == anchor);
        target.exists() && (anchor.is_empty() || fs::read_to_string(target).is_ok_and(has_anchor))
    };
    links
        .filter_map(|rest| rest.split([')', ' ']).next())
        .filter(|link| !link.contains("://") && !leads_somewhere(link))
        .map(str::to_owned)
        .collect()
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    let sample = "[a](gateway.md#feeds) [b](gateway.md#nowhere) `[c](code)` [`d`](absent.md)";
    let beside = workspace::root().join("docs/sample.md");
    assert_eq!(broken_links(&beside, sample), ["gateway.md#nowhere", "absent.md"]);

    let mut broken = Vec::new();
    for (name, page) in pages() {
        let links = broken_links(&workspace::root().join(&name), &page);
        broken.extend(links.iter().map(|link| format!("{name}: {link}")));
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
