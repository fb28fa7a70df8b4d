//! The manual's SQL runs, and prints what the page says it prints.
//!
//! A page's `sql` blocks run in order in one psql session. An `output` block holds what the block
//! before it prints once the workers are idle. `ATTENDRIX_PAGE=calendar` limits the run to the pages
//! whose path holds that word, and `UPDATE_MANUAL=1` writes their outputs afresh.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::{env, fs};

use anyhow::{Result, bail};
use attendrix_sandbox::workspace;
use attendrix_tests::manual::{Block, blocks};
use attendrix_tests::{OrFail, World};

use crate::manual::pages;

/// It begins before `setup()`, so it has a test of its own.
const OWN_TABLES: &str = "docs/own-tables.md";
const END_OF_BLOCK: &str = "end-of-block";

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

/// The page with the output that its examples really give.
fn run(world: &World, page: &str) -> Result<String> {
    // The stand-ins have no route for an example's made-up path.
    world.expect_violations();
    let errors = world.write_file("psql.log", "")?;
    let mut psql = world.server.psql();
    psql.args(["--pset=format=aligned", "--pset=tuples_only=off", "--pset=footer=off"]);
    psql.current_dir(workspace::root()).env("PGTZ", "Asia/Kolkata");
    let stderr = fs::File::create(&errors)?;
    let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).spawn()?;
    let mut stdin = psql.stdin.take().expect("it is piped");
    let mut stdout = BufReader::new(psql.stdout.take().expect("it is piped")).lines();

    let (mut true_page, mut copied) = (String::new(), 0);
    let blocks = blocks(page);
    for (at, block) in blocks.iter().enumerate().filter(|(_, block)| block.label == "sql") {
        let output = blocks.get(at + 1).filter(|next| next.label == "output");
        if output.is_some() && world.count("pg_namespace WHERE nspname = 'pgmq'") > 0 {
            world.wait_until_idle();
        }
        let script = aimed_at(world.standins.url(), &page[block.text.clone()]);
        writeln!(stdin, "{script}\n\\echo {END_OF_BLOCK}")?;
        let mut printed = String::new();
        loop {
            match stdout.next().transpose()? {
                Some(line) if line == END_OF_BLOCK => break,
                Some(line) => printed.extend([line.trim_end(), "\n"]),
                None => {
                    psql.wait()?;
                    bail!("the block at line {}: {}", block.line, fs::read_to_string(errors)?)
                }
            }
        }
        // It returns before the workers have been told.
        if script.contains("pg_reload_conf") {
            world.server.reload()?;
        }
        if let Some(Block { text, .. }) = output {
            true_page.extend([&page[copied..text.start], printed.trim_matches('\n'), "\n"]);
            copied = text.end;
        }
    }
    drop(stdin);
    psql.wait()?;
    Ok(true_page + &page[copied..])
}

/// With quiet hours, what an example prints would depend on the time of day.
fn example_world() -> World {
    let world = World::builder().with_example_timetable().start();
    world.sql("UPDATE user_preferences SET quiet_hours_enabled = false");
    world
}

fn check(world: &World, name: &str) -> Result<()> {
    let path = workspace::root().join(name);
    let page = fs::read_to_string(&path)?;
    let true_page = run(world, &page)?;
    if true_page != page && env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(path, true_page)?;
    } else if let Some((real, shown)) = true_page.lines().zip(page.lines()).find(|(a, b)| a != b) {
        bail!("it shows\n{shown}\nwhere psql prints\n{real}\nUPDATE_MANUAL=1 writes that in");
    }
    Ok(())
}

fn is_wanted(name: &str) -> bool {
    name.contains(&env::var("ATTENDRIX_PAGE").unwrap_or_default())
}

#[test]
fn the_sql_of_every_page_runs_and_prints_what_is_shown() {
    let has_sql = |page: &str| blocks(page).iter().any(|block| block.label == "sql");
    let mut names: Vec<_> = pages().into_iter().filter(|(_, page)| has_sql(page)).collect();
    assert!(names.len() > 10);
    names.retain(|(name, _)| is_wanted(name) && name != OWN_TABLES);
    let failures: Vec<_> = (names.iter())
        .filter_map(|(name, _)| Some(format!("{name}: {}", check(&example_world(), name).err()?)))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_guide_leads_from_tables_of_ones_own_to_the_first_push() {
    if !is_wanted(OWN_TABLES) {
        return;
    }
    let world = World::builder().empty_database().start();
    world.sql("CREATE EXTENSION attendrix");
    check(&world, OWN_TABLES).or_fail();
    world.wait_until_idle();
    for person in 101..=106 {
        let mut pushes = world.standins.onesignal().deliveries(format!("person-{person}"));
        pushes.retain(|push| push.data["type"] == "class_cancelled");
        assert_eq!(pushes.len(), usize::from(person <= 103), "{person}");
        assert!(pushes.iter().all(|push| format!("{push:?}").contains("Geology")), "{pushes:?}");
    }
}

#[test]
fn a_broken_example_and_a_false_output_are_found() {
    let world = World::new();
    let page = "```sql,ignore\nSELECT skipped;\n```\nWords.\n```sql\nSELECT 1;\nSELECT nope;\n```";
    let error = run(&world, page).unwrap_err().to_string();
    assert!(error.contains("line 5: ERROR:  column \"nope\""), "{error}");

    let page = "```sql\nSELECT 1 + 1 AS n;\n```\n```output\n n\n---\n 3\n```\nWords.\n";
    assert_eq!(run(&world, page).or_fail(), page.replace('3', "2"));
    assert_eq!(aimed_at("HERE", "f('HTTPS://a.example:1/b', 'http://c')"), "f('HERE/b', 'HERE')");
}
