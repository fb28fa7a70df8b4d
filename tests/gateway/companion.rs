//! The app's calls, when it is on hosted Postgres.

use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{Forwarder, Source, example, oracle, source};
use attendrix_tests::{OrFail, World};

use crate::supabase_client::invoke;
use crate::support::{AUTH, CONNECTED, DISCONNECT, Site, consent};

#[test]
fn a_student_connects_google_through_the_forwarder_and_the_source_shows_it() {
    let world = World::builder().empty_database().start();
    let source = Source::start(world.server.prefix(), false).or_fail();
    let mut app = source.connect().or_fail();
    example::create_tables(&mut app).or_fail();
    example::load_timetable(&mut app).or_fail();
    world.sql("CREATE EXTENSION attendrix");
    world.sql(&format!("SELECT attendrix.follow('{}'); {}", source.url(), World::STOP_CRON));
    let site = Site::around(world, &[]);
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
