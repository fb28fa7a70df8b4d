//! Taking over from the Edge Functions on a companion, as `docs/cut-over.md` has it.

use attendrix_sandbox::oracle;
use attendrix_standins::Event;
use attendrix_tests::OrFail;
use chrono::{SubsecRound, TimeDelta, Utc};

use crate::support::{Hosted, companion};

#[test]
fn a_calendar_and_its_event_are_adopted_and_nothing_is_written_before_the_instant() {
    let hosted = Hosted::with_example(companion());
    let student = hosted.students()[0];
    let tomorrow = (Utc::now() + TimeDelta::days(1)).trunc_subsecs(0);
    let timetable = oracle::timetable(&mut hosted.app(), &[student], tomorrow).or_fail();
    let (class, entry) = timetable[&student].first_key_value().unwrap();
    hosted.at_source(&format!(
        "INSERT INTO user_google_integrations (user_id, google_email, calendar_id, vault_secret_id, sync_status)
         VALUES ('{student}', 'old@example.com', 'old@group', '{student}', 'active');
         INSERT INTO user_calendar_events VALUES ('{student}', '{class}', 'old01')"
    ));
    let old =
        Event::new("old01", "As the old system wrote it", tomorrow, tomorrow + TimeDelta::hours(1));
    let account = hosted.google_account(student);
    account.seed_calendar("old@group", &[old]);

    hosted.sql("SELECT attendrix.set_cutover(now() + interval '1 day')");
    hosted.follow();
    hosted.sql(&format!(
        "CREATE TEMP TABLE vault AS SELECT '{student}'::uuid AS id, 'ok-{student}' AS decrypted_secret"
    ));
    let adopt = "SELECT outcome FROM attendrix.adopt_google_connections('vault')";
    assert_eq!(hosted.column::<String>(adopt), ["adopted"]);
    assert_eq!(hosted.count("attendrix.plan_calendar_sync() WHERE event_id = 'old01'"), 1);
    assert_eq!(hosted.standins.counts().google.writes, 0);

    hosted.sql("SELECT attendrix.set_cutover(now())");
    hosted.settle();
    assert_eq!(account.calendars().len(), 1);
    assert_eq!(account.event("old01").unwrap().start, entry.start);
    assert!(account.event(&oracle::event_id(student, *class)).is_none());
    assert_eq!(hosted.source_count("user_google_integrations WHERE last_synced_at IS NOT NULL"), 1);
}
