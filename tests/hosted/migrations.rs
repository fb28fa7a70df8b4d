//! The app's migrations, at the source.

use attendrix_tests::eventually;

use crate::support::{Hosted, companion};

#[test]
fn an_added_column_breaks_nothing_even_in_a_table_that_is_published_whole() {
    let hosted = Hosted::with_example(companion());
    hosted.at_source("ALTER TABLE courses REPLICA IDENTITY FULL");
    hosted.follow();
    let copy = hosted.copy_id();
    hosted.at_source("ALTER TABLE classes ADD seats integer DEFAULT 60");
    let cancelled = hosted.cancel_a_class();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    assert_eq!(hosted.copy_id(), copy);

    hosted.at_source(
        "ALTER TABLE courses ADD syllabus json DEFAULT '{}'; UPDATE courses SET is_lab = is_lab;
         ALTER TABLE mess_menu ADD price integer DEFAULT 40; UPDATE mess_menu SET menu = 'Rice'",
    );
    let cancelled = hosted.cancel_a_class();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    hosted.at_source("UPDATE mess_menu SET menu = 'Dal'");
    hosted.settle();
    assert_eq!(hosted.count("mess_menu WHERE menu = 'Dal'"), hosted.source_count("mess_menu"));
    assert_eq!(hosted.complaints(), [""; 0]);
}

#[test]
fn a_renamed_column_is_named_and_renaming_it_back_is_enough() {
    let hosted = Hosted::following();
    hosted.at_source("ALTER TABLE classes RENAME venue TO room");
    hosted.at_source("UPDATE classes SET cancellation_reason = cancellation_reason");
    hosted.wait_for_complaint("public.classes has lost the column venue");
    hosted.assert_error(&hosted.follow_statement(""), "42703", "venue");

    hosted.at_source("ALTER TABLE classes RENAME room TO venue");
    let cancelled = hosted.cancel_a_class();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    eventually("doctor() is content", || hosted.complaints().is_empty());
}

#[test]
fn a_dropped_column_a_new_table_and_a_new_switch_are_named_and_follow_mends_them() {
    let hosted = Hosted::following();
    let students = hosted.students();
    hosted.connect(&students[..5]);
    hosted.at_source(
        "ALTER TABLE classes DROP semester_id CASCADE;
         ALTER TABLE user_preferences ADD notif_library boolean DEFAULT false;
         ALTER TABLE messes RENAME TO old_messes;
         CREATE TABLE messes (LIKE old_messes INCLUDING ALL)",
    );
    hosted.wait_for_complaint("public.classes has lost the column semester_id");
    hosted.wait_for_complaint("public.user_preferences has notif_library");
    hosted.wait_for_complaint("public.messes is no longer published");

    let cancelled = hosted.cancel_a_class();
    hosted.follow();
    hosted.assert_told_once(&cancelled);
    hosted.assert_calendars(&students[..5]);
    assert_eq!(hosted.count("user_preferences WHERE notif_library"), 0);
    assert_eq!(hosted.complaints(), [""; 0]);
}

#[test]
fn row_security_that_is_forced_later_stops_a_fresh_copy_rather_than_filter_it() {
    let hosted = Hosted::following();
    let users = hosted.count("users");
    hosted.at_source("ALTER TABLE users ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    hosted.wait_for_complaint("public.users has row security");
    eventually("the slot is dropped", || hosted.source.drop_slot().unwrap());
    hosted.wait_for_state("stalled");
    assert_eq!(hosted.count("users"), users);

    hosted.at_source("ALTER TABLE users NO FORCE ROW LEVEL SECURITY");
    hosted.settle();
    assert_eq!(hosted.count("users"), users);
}
