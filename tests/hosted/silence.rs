//! `hold_changes()` and `release_changes()`, called at the source.

use attendrix_tests::{OrFail, Shutdown, eventually};

use crate::support::Hosted;

const HOLD: &str = "SELECT attendrix.hold_changes()";
const CORRECT: &str = "UPDATE classes SET venue = 'Block B, ' || venue";
const RELEASE: &str = "SELECT attendrix.release_changes(announce => false)";

#[track_caller]
fn assert_published(hosted: &Hosted) {
    hosted.assert_mirrors();
    assert_eq!(hosted.count("attendrix.pending_changes"), 0);
    assert_eq!(hosted.count("attendrix_impl.publishing WHERE held_at IS NULL"), 1);
}

#[test]
fn an_office_works_in_silence_in_one_transaction_or_in_many() {
    let hosted = Hosted::following();
    let students = hosted.students();
    hosted.connect(&students[..5]);
    hosted
        .at_source(&format!("BEGIN; {HOLD}; SAVEPOINT s; {CORRECT}; RELEASE s; {RELEASE}; COMMIT"));
    hosted.settle();
    assert_published(&hosted);

    hosted.at_source(HOLD);
    hosted.at_source(CORRECT);
    hosted.settle();
    assert!(hosted.count("attendrix.pending_changes WHERE why = 'hold'") > 0);
    hosted.at_source("DELETE FROM classes WHERE scheduled_start > now() + interval '9 days'");
    hosted.at_source(RELEASE);
    hosted.settle();
    assert_published(&hosted);
    hosted.assert_calendars(&students[..5]);
    assert_eq!(hosted.standins.counts().onesignal.deliveries, 0);
    assert_eq!(hosted.complaints(), [""; 0]);

    hosted.at_source(HOLD);
    let cancelled = hosted.cancel_a_class();
    hosted.at_source("SELECT attendrix.release_changes()");
    hosted.settle();
    hosted.assert_told_once(&cancelled);
}

#[test]
fn an_edit_after_a_silent_release_is_told_though_one_look_brings_both() {
    let hosted = Hosted::following();
    for is_restarted in [false, true] {
        hosted.cable.cut();
        if is_restarted {
            hosted.server.stop(Shutdown::Fast).or_fail();
        }
        [HOLD, CORRECT, RELEASE].into_iter().for_each(|step| hosted.at_source(step));
        let cancelled = hosted.cancel_a_class();
        hosted.cable.reconnect();
        if is_restarted {
            hosted.server.start().or_fail();
        }
        hosted.settle();
        hosted.assert_told_once(&cancelled);
        assert_published(&hosted);
    }
}

#[test]
fn a_silent_release_that_cannot_be_told_from_other_edits_is_made_with_pushes() {
    let hosted = Hosted::following();
    hosted.cable.cut();
    let (class, attendees) = hosted.cancel_a_class();
    hosted.at_source(&format!("UPDATE classes SET is_cancelled = false; {HOLD}; {RELEASE}"));
    hosted.at_source(&format!("DELETE FROM classes WHERE class_id = '{class}'"));
    hosted.cable.reconnect();
    hosted.settle();
    hosted.assert_told_once(&(class, attendees));
    hosted.wait_for_complaint("made with pushes, because rows were deleted");

    hosted.cable.cut();
    let cancelled = hosted.cancel_a_class();
    [HOLD, RELEASE].into_iter().for_each(|step| hosted.at_source(step));
    hosted.cable.reconnect();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    hosted.wait_for_complaint("made with pushes, because other edits arrived together");

    hosted.cable.cut();
    hosted.terminate_worker("source");
    // An hour passes, in which a class is cancelled.
    hosted.sql("UPDATE attendrix_impl.source SET news_at = news_at - interval '1 hour'");
    let cancelled = hosted.cancel_a_class();
    hosted.at_source(RELEASE);
    hosted.cable.reconnect();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    hosted.wait_for_complaint("made with pushes, because it had no hold");
}

#[test]
fn a_cancellation_that_waits_to_settle_is_told_though_a_silent_edit_follows() {
    let hosted = Hosted::following();
    hosted.set("attendrix.settle_delay", "1h");
    let cancelled = hosted.cancel_a_class();
    eventually("it waits", || hosted.count("attendrix.pending_changes") == 1);
    hosted.at_source(&format!("{HOLD}; {CORRECT}; {RELEASE}"));
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    assert_published(&hosted);
    assert_eq!(hosted.complaints(), [""; 0]);
}
