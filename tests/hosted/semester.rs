//! A real semester at the source, on the app's own tables.

use std::time::Duration;

use attendrix_sandbox::{example, oracle};
use attendrix_tests::OrFail;

use crate::support::{Hosted, companion};

const LIMIT: Duration = Duration::from_secs(900);

#[test]
#[cfg_attr(lacks = "outside_data", ignore = "needs the real semester")]
fn every_calendar_fills_and_the_largest_class_is_cancelled() {
    let hosted = Hosted::empty(companion().set("shared_buffers", "128MB"));
    example::load_semester(hosted.source.psql()).or_fail();
    hosted.follow();
    let students = hosted.students();
    example::connect_everyone(&mut hosted.new_session()).or_fail();
    hosted.settle_within(LIMIT);
    let before = hosted.standins.counts();
    assert_eq!((before.google.events, before.google.writes), (195_834, 195_834));
    assert_eq!(
        hosted.source_count("user_google_integrations WHERE sync_status = 'active'"),
        students.len() as i64
    );

    hosted.assert_calendars(&students);

    let class = example::LARGEST_CLASS;
    let attendees = oracle::attendees(&mut hosted.app(), class).or_fail();
    hosted.at_source(&format!("UPDATE classes SET is_cancelled = true WHERE class_id = '{class}'"));
    hosted.settle();
    assert_eq!(attendees.len(), 525);
    hosted.assert_told_once(&(class, attendees));
    assert_eq!(hosted.standins.counts().google.writes - before.google.writes, 525);
}
