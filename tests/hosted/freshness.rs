//! What waits for a look, and that all that is said of the mirrors is true.

use attendrix_tests::{OrFail, Shutdown, World, eventually};

use crate::support::{Hosted, companion};

#[test]
fn during_the_first_copy_doctor_says_only_that_and_nobody_is_erased() {
    let hosted = Hosted::following();
    let students = hosted.students();
    hosted.connect(&students[..5]);
    hosted.sql("SELECT attendrix.unfollow()");
    let mut migration = hosted.app();
    migration.batch_execute("BEGIN; LOCK users").or_fail();
    hosted.sql(&format!("{}; {}", hosted.follow_statement(""), World::STOP_CRON));
    hosted.wait_for_complaint("public.users is locked");
    eventually("the others are copied", || {
        hosted.count("attendrix.source WHERE tables_copied = 16") == 1
    });

    hosted.sql("SELECT attendrix.sweep(); SELECT attendrix.setup(); SELECT attendrix.metrics()");
    hosted.assert_error("SELECT attendrix.erase_missing_students()", "55000", "being copied");
    assert_eq!(
        hosted.complaints(),
        [
            "source: 16 of 17 tables are copied; nothing is sent until all are",
            "source tables: public.users is locked at the source; none of its changes arrives"
        ]
    );
    let unsure =
        "attendrix.source WHERE state = 'copying' AND current_at IS NULL AND verified_at IS NULL";
    assert_eq!(hosted.count(unsure), 1);
    assert_eq!(
        hosted.count("attendrix.problems") + hosted.count("attendrix_impl.missing_student"),
        0
    );

    migration.batch_execute("COMMIT").or_fail();
    hosted.settle();
    assert_eq!(hosted.count("attendrix.calendars WHERE status = 'active'"), 5);
    assert_eq!(hosted.standins.counts().onesignal.deliveries, 0);
}

#[test]
fn no_reminder_leaves_for_a_class_that_was_cancelled_while_the_companion_was_down() {
    let hosted = Hosted::following();
    let class = hosted.add_class_in_ten_minutes();
    hosted.set("attendrix.settle_delay", "1h");
    hosted.sql("SELECT attendrix.pause(); SELECT attendrix.evaluate_notifications()");
    let logged = format!("attendrix.notification_log WHERE subject = 'class:{class}'");
    assert!(hosted.count(&logged) > 0);
    hosted.server.stop(Shutdown::Fast).or_fail();
    hosted.at_source(&format!("UPDATE classes SET is_cancelled = true WHERE class_id = '{class}'"));
    hosted.server.start().or_fail();
    hosted.sql("SELECT attendrix.resume()");

    // The cancellation has yet to settle.
    eventually("one has been judged", || {
        hosted.count(&format!("{logged} AND outcome <> 'pending'")) > 0
    });
    hosted.wait_until_idle();
    assert_eq!(hosted.count("attendrix.pending_changes WHERE change = 'cancelled'"), 1);
    assert_eq!(hosted.count(&format!("{logged} AND outcome NOT IN ('pending', 'held')")), 0);
}

#[test]
fn a_summary_counts_an_absence_that_was_marked_just_before_it() {
    let hosted = Hosted::with_example(companion());
    hosted.at_source(include_str!("../../example/history.sql"));
    hosted.at_source("CREATE TABLE marked AS TABLE absences; DELETE FROM absences");
    hosted.follow();
    hosted.set("attendrix.poll_interval", "60s");
    hosted.terminate_worker("source");
    hosted.sql("SELECT attendrix.release_changes()");

    hosted.at_source("INSERT INTO absences TABLE marked");
    hosted.sql(
        "SELECT attendrix.enable_summaries(); SELECT attendrix.execute_summary_job('quarterly')",
    );
    eventually("it is made", || {
        hosted.count("attendrix.summary_runs WHERE status = 'success'") == 1
    });
    assert!(hosted.count("attendrix.summaries WHERE percent < 100") > 0);
    assert_eq!(hosted.count("attendrix.summary_events WHERE outcome = 'error'"), 0);
}

#[test]
fn while_nothing_changes_a_poll_brings_so_little_that_a_month_of_them_is_under_a_gigabyte() {
    const POLLS_IN_A_MONTH: u64 = 30 * 86_400;
    let hosted = Hosted::with_example(companion().set("attendrix.lease_ttl", "9s"));
    hosted.source.server.set("autovacuum", "off").or_fail();
    hosted.follow();
    hosted.source.server.set("log_statement", "all").or_fail();
    let polls = || {
        hosted.source.server.log().matches("statement: SELECT pg_current_snapshot()").count() as u64
    };
    eventually("a poll is logged", || polls() > 0);
    let (first, [_, before]) = (polls(), hosted.cable.bytes());
    eventually("some renewals of the lease have passed", || polls() >= first + 40);
    let bytes = (hosted.cable.bytes()[1] - before) / (polls() - first);
    assert!(bytes * POLLS_IN_A_MONTH < 1_000_000_000, "{bytes} bytes a poll");
}
