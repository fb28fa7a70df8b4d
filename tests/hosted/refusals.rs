//! What `follow()` refuses, before it has done anything.

use attendrix_tests::{OrFail, Shutdown};

use crate::support::{Hosted, companion};

#[track_caller]
fn assert_refused(hosted: &Hosted, fault: &str, fix: &str) {
    let error = hosted.assert_error(&hosted.follow_statement(""), "55000", fault);
    assert!(error.hint.contains(fix), "{error:?}");
    assert_eq!(hosted.source_count("pg_namespace WHERE nspname = 'attendrix_source'"), 0);
}

#[test]
fn a_table_that_would_be_copied_in_part_is_named_with_its_mend() {
    let hosted = Hosted::with_example(companion());
    for (harm, fault, fix, undoing) in [
        (
            "ALTER TABLE users ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "public.users has row security",
            "NO FORCE ROW LEVEL SECURITY",
            "ALTER TABLE users NO FORCE ROW LEVEL SECURITY",
        ),
        (
            "ALTER TABLE apod OWNER TO CURRENT_USER",
            "public.apod may not be read by app_owner",
            "GRANT SELECT ON public.apod TO app_owner",
            "ALTER TABLE apod OWNER TO app_owner",
        ),
        (
            "CREATE SCHEMA attendrix",
            "schema attendrix that is not ours",
            "Rename",
            "DROP SCHEMA attendrix",
        ),
    ] {
        let mut admin = hosted.source.server.connect().or_fail();
        admin.batch_execute(harm).or_fail();
        assert_refused(&hosted, fault, fix);
        admin.batch_execute(undoing).or_fail();
    }
    hosted.sql("CREATE TABLE tasks (mine text)");
    assert_refused(&hosted, "public.tasks is also a table of this database's own", "new database");
    hosted.sql("DROP TABLE tasks");

    for (tables, sqlstate, words) in [
        ("{nope}", "55000", "public.nope is not at the source"),
        ("{\"users(id, nope)\"}", "55000", "public.users has no column nope"),
        ("{a.b.c}", "22023", "is not a table"),
        ("{users,\"USERS (id)\"}", "22023", "in two ways"),
    ] {
        let statement = hosted.follow_statement(&format!(", tables => '{tables}'"));
        hosted.assert_error(&statement, sqlstate, words);
    }
    // Row security that does not bind the owner is no obstacle.
    hosted.follow();
    assert_eq!(hosted.count("users"), hosted.source_count("users"));
}

#[test]
fn a_source_that_is_down_is_refused_and_so_is_this_server_itself() {
    let hosted = Hosted::with_example(companion());
    hosted.source.server.stop(Shutdown::Fast).or_fail();
    let error = hosted.assert_error(&hosted.follow_statement(""), "08006", "cannot reach");
    assert!(error.hint.contains("Check the password"), "{error:?}");

    let itself = format!("SELECT attendrix.follow('{}')", hosted.server.url("postgres"));
    hosted.assert_error(&itself, "55000", "has the attendrix extension itself");
}

#[test]
fn a_source_without_the_apps_tables_is_left_as_it_was() {
    let hosted = Hosted::empty(companion());
    hosted.assert_error(&hosted.follow_statement(""), "42P01", "is not in schema");
    assert_eq!(hosted.source_count("pg_namespace WHERE nspname ~ 'attendrix'"), 0);
}

#[test]
fn an_address_on_another_machine_must_name_its_sslmode() {
    let hosted = Hosted::empty(companion());
    // Were it not refused, hostaddr would still keep the connection on this machine.
    let follow = |more: &str| {
        let url = hosted.url().replace("127.0.0.1", "db.invalid");
        format!("SELECT attendrix.follow('{url}?hostaddr=127.0.0.1{more}')")
    };
    let error = hosted.assert_error(&follow(""), "22023", "names no sslmode");
    assert!(error.hint.contains("sslmode=verify-full"), "{error:?}");
    assert_eq!(hosted.cable.bytes(), [0, 0]);
    hosted.assert_error(&follow("&sslmode=require"), "08006", "does not support SSL");
}
