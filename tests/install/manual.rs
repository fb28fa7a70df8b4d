//! The manual's SQL runs, and its links lead somewhere.
//!
//! `ATTENDRIX_PAGE=calendar` limits the SQL to the pages whose path holds that word.

use std::path::{Path, PathBuf};
use std::{env, fs};

use attendrix_sandbox::workspace;
use attendrix_tests::{OrFail, World, command};

/// It begins before `setup()`, so it has a test of its own.
const OWN_TABLES: &str = "docs/own-tables.md";

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(workspace::root().join("docs")).or_fail();
    let mut pages: Vec<_> = docs.map(|entry| entry.or_fail().path()).collect();
    pages.extend(
        ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|name| workspace::root().join(name)),
    );
    pages.retain(|page| page.exists() && page.extension() == Some("md".as_ref()));
    pages.sort();
    pages
}

/// Each line, with the label of the code block that it is in. A fence itself is an empty line.
fn lines(page: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    page.lines().scan(None, |block, line| {
        let Some(label) = line.trim_start().strip_prefix("```") else {
            return Some((*block, line));
        };
        *block = if block.is_some() { None } else { Some(label.trim()) };
        Some((None, ""))
    })
}

/// The page with all but its SQL blanked, so that psql's line numbers are the page's.
fn script(page: &str) -> String {
    let keep = |(block, line)| if block == Some("sql") { line } else { "" };
    lines(page).map(keep).collect::<Vec<_>>().join("\n")
}

/// An example may give the workers an address, and they must call none but the stand-ins'.
fn aimed_at(standins: &str, script: &str) -> String {
    let mut aimed = String::new();
    let mut rest = script;
    let next = |text: &str| {
        let lower = text.to_ascii_lowercase();
        ["http://", "https://"].iter().filter_map(|s| Some((lower.find(s)?, s.len()))).min()
    };
    while let Some((at, scheme)) = next(rest) {
        aimed.extend([&rest[..at], standins]);
        rest = rest[at + scheme..].trim_start_matches(|c: char| !"/?'\"$ \n".contains(c));
    }
    aimed + rest
}

fn run(page: &str) -> anyhow::Result<()> {
    run_in(&World::builder().with_example_timetable().start(), page)
}

fn run_in(world: &World, page: &str) -> anyhow::Result<()> {
    let file = world.write_file("page.md", &aimed_at(world.standins.url(), &script(page)))?;
    // The stand-ins have no route for an example's made-up path.
    world.expect_violations();
    command::output(world.server.psql().current_dir(workspace::root()).arg("--file").arg(file))?;
    Ok(())
}

#[test]
fn the_sql_of_every_page_runs() {
    let only = env::var("ATTENDRIX_PAGE").unwrap_or_default();
    let (mut ran, mut failures) = (0, Vec::new());
    for path in pages() {
        let name = path.strip_prefix(workspace::root()).or_fail().display().to_string();
        let page = fs::read_to_string(&path).or_fail();
        if name.contains(&only) && name != OWN_TABLES && !script(&page).trim().is_empty() {
            ran += 1;
            failures.extend(run(&page).err().map(|error| format!("{name}: {error}")));
        }
    }
    assert!(ran > 0 && failures.is_empty(), "of {ran} pages:\n{}", failures.join("\n"));
}

#[test]
fn the_guide_leads_from_tables_of_ones_own_to_the_first_push() {
    let world = World::builder().empty_database().start();
    world.sql("CREATE EXTENSION attendrix");
    run_in(&world, &fs::read_to_string(workspace::root().join(OWN_TABLES)).or_fail()).or_fail();
    world.wait_until_idle();
    for person in 101..=106 {
        let mut pushes = world.standins.onesignal().deliveries(format!("person-{person}"));
        pushes.retain(|push| push.data["type"] == "class_cancelled");
        assert_eq!(pushes.len(), usize::from(person <= 103), "{person}");
        assert!(pushes.iter().all(|push| format!("{push:?}").contains("Geology")), "{pushes:?}");
    }
}

#[test]
fn a_broken_example_is_reported_with_its_line() {
    let page = "```sql,ignore\nSELECT skipped;\n```\nWords.\n```sql\nSELECT 1;\nSELECT nope;\n```";
    let error = run(page).unwrap_err().to_string();
    assert!(error.contains("page.md:7: ERROR:  column \"nope\""), "{error}");
    assert_eq!(aimed_at("HERE", "f('HTTPS://a.example:1/b', 'http://c')"), "f('HERE/b', 'HERE')");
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
    let headings = lines(page).filter(|(block, line)| block.is_none() && line.starts_with('#'));
    let anchor = |(_, line): (_, &str)| {
        let words = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    };
    headings.map(anchor).collect()
}

fn broken_links(path: &Path, page: &str) -> Vec<String> {
    let prose = lines(page).filter(|(block, _)| block.is_none());
    let outside_code = prose.flat_map(|(_, line)| line.split('`').step_by(2));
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
    for path in pages() {
        let links = broken_links(&path, &fs::read_to_string(&path).or_fail());
        broken.extend(links.iter().map(|link| format!("{}: {link}", path.display())));
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
