//! Signing in at npm's `oidc-provider`.

use std::fs;

use attendrix_tests::{OrFail, World};
use serde_json::json;

use crate::at_each_width;
use crate::browser::{Browser, Script, Seen};
use crate::support::{AARAV, OFFICE, Site, assert_page, assert_says, sent_on};

fn college(more: &[&str]) -> (Site, Script) {
    let mut provider = Script::start("provider.mjs", &[]);
    let secret = tempfile::NamedTempFile::new().or_fail();
    fs::write(&secret, "a-secret-of-the-client\n").or_fail();
    let issuer = format!("--oidc-issuer={}", provider.line());
    let file = format!("--oidc-client-secret-file={}", secret.path().display());
    let site = Site::college_on(
        World::builder().with_defaults(),
        &[&[&issuer, "--oidc-client-id=timetable", &file], more].concat(),
    );
    provider.ask(site.gateway.url());
    (site, provider)
}

/// The provider is started afresh, so it has forgotten the last login and has a new key.
fn log_in(
    browser: &Browser,
    (site, provider): &mut (Site, Script),
    style: &str,
    login: &str,
) -> Seen {
    provider.ask(&format!("{} {style}", site.gateway.url()));
    browser.open("/sign-in");
    browser.press("Sign in with your college account");
    browser.evaluate(&format!(
        "Object.assign(document.forms[0].login, {}).form.password.value = 'any'",
        json!({"value": login})
    ));
    browser.press("Sign-in");
    browser.press("Continue")
}

at_each_width!(only_a_verified_and_known_address_signs_in, with_no_script);
fn only_a_verified_and_known_address_signs_in(width: u32) {
    let mut college = college(&[]);
    let browser = Browser::new(&college.0, width);
    let mut log_in = |style, login| log_in(&browser, &mut college, style, login);
    log_in("", "unverified aarav@example.edu").says("no verified e-mail address");
    log_in("in_token", "silent aarav@example.edu").says("no verified e-mail address");
    log_in("", "nobody@example.edu").says("does not know nobody@example.edu");
    browser.open("/").says("Mail me a link");
    log_in("", "Aarav@Example.edu").says("Signed in as aarav@example.edu").says("Algebra");
    log_in("in_token", "akhil@example.edu").says("Signed in as akhil@example.edu");
}

#[test]
fn the_office_is_entered_this_way_only_where_a_superuser_has_allowed_it() {
    let mut college = college(&["--oidc-assume-verified"]);
    let browser = Browser::new(&college.0, 1280);
    log_in(&browser, &mut college, "", &format!("unverified {OFFICE}")).says("no verified");
    log_in(&browser, &mut college, "", &format!("silent {OFFICE}"))
        .says("Sign in again for the office");
    college.0.sql("UPDATE attendrix.office_members SET by_oidc = true");
    browser.reload().says("Close a day");
}

#[test]
fn an_answer_counts_only_in_the_browser_that_began_and_a_provider_may_be_away() {
    let (site, provider) = college(&[]);
    let (owner, other) = (site.stranger(), site.stranger());
    let to = url::Url::parse(&sent_on(&owner.get("/sign-in/oidc").or_fail())).or_fail();
    let state = to.query_pairs().find(|(name, _)| name == "state").unwrap().1;
    let back = |rest| format!("/sign-in/oidc/back?state={state}&{rest}");
    other.get("/sign-in").or_fail();
    assert_page(&other.get(&back("code=any")).or_fail(), 403, "was not begun here");
    assert_page(&owner.get(&back("error=access_denied")).or_fail(), 403, "was not finished");
    assert_page(&owner.get(&back("code=invented")).or_fail(), 502, "did not work");
    assert_says(&site.gateway.log(), "invalid_grant");
    assert_eq!(site.count("attendrix_impl.session"), 0);

    drop(provider);
    assert_page(&owner.get(&back("code=any")).or_fail(), 502, "or ask for a link");
    assert_eq!(site.visitor(AARAV).get("/").or_fail().status, 200);
}
