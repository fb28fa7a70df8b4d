//! `export` has all that is held about a student, and no secret.

use super::{App, Campus};

#[test]
fn it_has_something_of_every_kind_and_no_secret() {
    let Campus { site, asha, secrets, .. } = &Campus::new();
    site.sql(&format!("SELECT attendrix.mark_read('{asha}')"));
    let export = App::new(site).get(*asha, "/me/export");
    let parts = "profile email_addresses absences switches preferences_last_seen enrolments notifications read_marks devices
                 news_by_email report_links summaries summary_courses google_connection calendar_events feed";
    for part in parts.split_whitespace() {
        assert!(export[part][0].is_object(), "{part} is empty in {export:#}");
    }
    assert_eq!(export["absences"][0]["class"]["course_name"], "Algebra");
    let text = export.to_string();
    assert!(secrets.len() > 12 && text.contains("\"change\":\"cancelled\""));
    assert_eq!(secrets.iter().find(|secret| text.contains(*secret)), None);
}

#[test]
fn no_table_that_names_a_student_is_left_out() {
    let world = attendrix_tests::World::new();
    let left_out = world.column::<String>(
        "SELECT attrelid::regclass::text FROM pg_attribute JOIN pg_class ON oid = attrelid
         WHERE attname = 'user_id' AND relkind = 'r' AND relnamespace::regnamespace::text ~ '^attendrix'
         EXCEPT SELECT relation FROM attendrix_impl.exported_parts() ORDER BY 1",
    );
    // A lock, a hash of the absences, a student whom the app lacks, and a log row's twin.
    let of_our_own_work = [
        "attendrix.gcal_user_sync_leases",
        "attendrix_impl.attendance_check",
        "attendrix_impl.missing_student",
        "attendrix_impl.notice",
    ];
    assert_eq!(left_out, of_our_own_work);
}
