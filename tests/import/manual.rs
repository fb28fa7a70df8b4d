//! The manual's commands run, and print what the page says.
//!
//! A page's `sh` blocks that begin with `cp`, `sed`, `printf` or `attendrix` run in order, in a folder
//! that has `example/`. An `output` block holds what the block before it prints.
//! `UPDATE_MANUAL=1` writes those afresh.

use std::process::Command;
use std::{env, fs};

use attendrix_sandbox::{Gateway, Profile, Visitor, command, programs, workspace};
use attendrix_tests::manual::blocks;
use attendrix_tests::{OrFail, World, eventually};

use crate::support::{Office, assert_says};

fn follow(office: &Office, name: &str) {
    let path = workspace::root().join(name);
    let page = fs::read_to_string(&path).or_fail();
    command::copy_tree(&workspace::root().join("example"), &office.folder().join("example"))
        .or_fail();
    let program = programs::path(programs::IMPORTER, Profile::Dev);
    let (blocks, mut true_page, mut copied) = (blocks(&page), String::new(), 0);
    for (at, block) in blocks.iter().enumerate().filter(|(_, block)| block.label == "sh") {
        let script = &page[block.text.clone()];
        if !["cp ", "sed ", "printf ", "attendrix "].iter().any(|word| script.starts_with(word)) {
            continue;
        }
        // Errors are output too. Progress is not.
        let script = format!(
            "attendrix() {{ '{}' \"$@\" 2>&1 | sed '/^\\[[0-9]* s]/d'; }}\n{script}",
            program.display()
        );
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script]).envs(office.server.client_env()).current_dir(office.folder());
        let printed = command::output(&mut shell).or_fail();
        match blocks.get(at + 1).filter(|next| next.label == "output") {
            Some(output) => {
                true_page.extend([&page[copied..output.text.start], &printed, "\n"]);
                copied = output.text.end;
            }
            None => assert!(!printed.contains("error:"), "{name}, line {}: {printed}", block.line),
        }
    }
    assert!(copied > 0, "{name} shows no output");
    true_page += &page[copied..];
    if env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(path, true_page).or_fail();
    } else if let Some((real, shown)) = true_page.lines().zip(page.lines()).find(|(a, b)| a != b) {
        panic!("{name} shows\n{shown}\nwhere it prints\n{real}\nUPDATE_MANUAL=1 writes that in");
    }
}

#[test]
fn each_page_prints_what_it_shows() {
    for name in ["README.md", "docs/importing.md", "docs/import-files.md"] {
        follow(&Office::on(World::builder()), name);
    }
}

#[test]
fn the_guide_leads_from_a_sheet_to_a_page_a_calendar_and_mail() {
    let office = Office::on(World::builder().with_defaults().set("attendrix.channels", "email"));
    office.deliver_mail("https://timetable.example.edu").or_fail();
    follow(&office, "docs/spreadsheet.md");
    let mail = || office.standins.mails().into_iter().find(|mail| mail.to == "aarav@example.edu");
    eventually("Aarav has mail", || mail().is_some());
    assert_says(&mail().unwrap().text, "Room 9");

    let gateway = Gateway::start(&office.server, &["--pages"]).or_fail();
    let aarav =
        Visitor::new(gateway.url()).sign_in(&office.standins, "aarav@example.edu").or_fail();
    assert_says(&aarav.get("/day?day=2040-01-13").or_fail().body, "was in Room 7");

    let feeds = office.run("feeds");
    let (_, path) =
        feeds.lines().nth(1).unwrap().split_once("https://timetable.example.edu").unwrap();
    assert_says(&aarav.get(path).or_fail().body, "LOCATION:Room 9");
}
