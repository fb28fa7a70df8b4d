//! `docs/reference.md` is what the catalogue says.

use std::{env, fs};

use attendrix_sandbox::workspace;
use attendrix_tests::{OrFail, World};

#[test]
fn the_reference_is_in_step_with_the_catalogue() {
    let world = World::new();
    let page: String = world.value(include_str!("reference.sql"));
    let path = workspace::root().join("docs/reference.md");
    if env::var_os("UPDATE_REFERENCE").is_some() {
        fs::write(&path, &page).or_fail();
    }
    let written = fs::read_to_string(path).or_fail();
    assert!(
        written == page,
        "docs/reference.md is out of date, first at {:#?}\n\
         Write it afresh with: UPDATE_REFERENCE=1 cargo xtask test --test operations reference",
        written.lines().zip(page.lines()).find(|(old, new)| old != new)
    );
}
