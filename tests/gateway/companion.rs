//! The app's calls, when it is on hosted Postgres.

use attendrix_sandbox::command::output;
use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{Forwarder, Source, oracle, source, workspace};
use attendrix_tests::{OrFail, World};

use crate::supabase_client::invoke;
use crate::support::{AUTH, CONNECTED, DISCONNECT, Site, consent, get};

/// The example at a source, and a companion with a gateway.
pub fn hosted() -> (Source, Site) {
    let world = World::builder().empty_database().start();
    let source = Source::start(world.server.prefix(), false).or_fail();
    let mut psql = source.psql();
    let files = ["schema", "timetable", "history"].map(|name| format!("--file=example/{name}.sql"));
    output(psql.current_dir(workspace::root()).args(files)).or_fail();
    world.sql("CREATE EXTENSION attendrix");
    world.sql(&format!("SELECT attendrix.follow('{}'); {}", source.url(), World::STOP_CRON));
    (source, Site::around(world, &[]))
}

#[test]
fn a_students_report_opens() {
    let (source, site) = hosted();
    let mut app = source.connect().or_fail();
    site.set("attendrix.public_url", site.gateway.url());
    source::wait_until_idle(&mut site.new_session(), PATIENCE).or_fail();
    site.sql(
        "SELECT attendrix.enable_summaries(); SELECT attendrix.execute_summary_job('quarterly')",
    );
    site.wait_until_idle();

    let student = oracle::students(&mut app).or_fail()[0];
    let link = "SELECT attendrix.report_link(user_id, period_key) FROM attendrix.summaries
                WHERE user_id = $1";
    let page = get(&site.value_with::<String>(link, &[&student]));
    let name = app.query_one("SELECT full_name FROM users WHERE id = $1", &[&student]).or_fail();
    assert_eq!(page.status, 200);
    for words in [name.get(0), "Databases", "Linear Algebra"] {
        assert!(page.body.contains(words), "{words} in {}", page.body);
    }
}

#[test]
fn a_student_connects_google_through_the_forwarder_and_the_source_shows_it() {
    let (source, site) = hosted();
    let mut app = source.connect().or_fail();
    let forwarder = Forwarder::start(site.gateway.url()).or_fail();
    let student = oracle::students(&mut app).or_fail()[0];
    let mut statuses = || -> Vec<String> {
        source::wait_until_idle(&mut site.new_session(), PATIENCE).or_fail();
        let rows = app.query("SELECT sync_status FROM user_google_integrations", &[]).or_fail();
        rows.iter().map(|row| row.get(0)).collect()
    };
    assert_eq!(statuses(), [""; 0]);

    let call = |name| invoke(&site, forwarder.url(), &site.token(student), name, None);
    site.standins.google().next_consent(consent(student));
    assert_eq!(call(AUTH)["landed"], CONNECTED);
    assert_eq!(statuses(), ["active"]);
    assert!(!site.events(student).is_empty());
    assert_eq!(site.calendar_differences(student), [""; 0]);

    assert_eq!(call(DISCONNECT)["data"]["was_connected"], true);
    assert_eq!(statuses(), ["disconnected"]);
    assert!(site.google_account(student).is_revoked());
}
