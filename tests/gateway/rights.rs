//! What someone who took over the gateway could do in the database.

use crate::support::Site;

#[test]
fn its_role_may_call_its_own_functions_and_read_no_table() {
    let site = Site::new();
    let ours = "::regnamespace::text IN ('attendrix', 'attendrix_impl', 'attendrix_app')";
    let functions: Vec<String> = site.column(&format!(
        "SELECT proname::text FROM pg_proc WHERE pronamespace{ours}
         AND has_function_privilege('gateway', oid, 'EXECUTE')
         AND (prosecdef OR NOT has_function_privilege('public', oid, 'EXECUTE')) ORDER BY 1"
    ));
    let expected = [
        "add_device",
        "ask_for_sign_in_link",
        "begin_google_connect",
        "calendar_feed",
        "complete_google_connect",
        "create_calendar_feed",
        "disconnect_google",
        "export_student",
        "google_connect_status",
        "inbox",
        "mark_read",
        "metrics",
        "news_subscription",
        "office_action",
        "office_file",
        "office_page",
        "office_rows",
        "office_upload",
        "own_action",
        "own_page",
        "remove_device",
        "report",
        "request_calendar_sync",
        "revoke_calendar_feed",
        "set_news_email",
        "sign_in_by_link",
        "sign_in_by_oidc",
        "sign_out",
        "student_account",
        "student_reports",
        "student_week",
        "subscribe_to_reports",
        "unsubscribe_from_reports",
    ];
    assert_eq!(functions, expected);

    let tables: Vec<String> = site.column(&format!(
        "SELECT oid::regclass::text FROM pg_class
         WHERE (relnamespace{ours} OR relnamespace::regnamespace::text IN ('public', 'pgmq'))
         AND relkind IN ('r', 'p', 'v') AND has_schema_privilege('gateway', relnamespace, 'USAGE')
         AND (has_any_column_privilege('gateway', oid, 'SELECT')
                  AND NOT has_table_privilege('public', oid, 'SELECT')
              OR has_table_privilege('gateway', oid, 'INSERT, UPDATE, DELETE, TRUNCATE'))"
    ));
    assert_eq!(tables, [""; 0]);
    for denied in ["TABLE users", "TABLE attendrix.calendars", "SELECT attendrix.teardown()"] {
        site.assert_error(
            &format!("SET LOCAL ROLE gateway; {denied}"),
            "42501",
            "permission denied",
        );
    }
}
