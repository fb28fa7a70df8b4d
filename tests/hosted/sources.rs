//! The kinds of source that there are: behind a pooler, a standby, views, and awkward tables.

use attendrix_sandbox::wait::PATIENCE;
use attendrix_sandbox::{Pooler, example};
use attendrix_tests::{OrFail, Shutdown, eventually, eventually_within};

use crate::support::{Hosted, companion};

#[test]
fn through_pgbouncer_all_works_a_restore_is_noticed_and_no_setting_is_left_in_its_session() {
    let hosted = Hosted::with_example(companion());
    let pooler = Pooler::before(&hosted.source).or_fail();
    let url = hosted.source.url_at(pooler.port());
    let settings = || -> Vec<String> {
        let mut neighbour = postgres::Client::connect(&url, postgres::NoTls).or_fail();
        let query = "SELECT format('%s=%s', name, setting) FROM pg_settings";
        let rows = neighbour.simple_query(query).or_fail().into_iter();
        let value = |message| match message {
            postgres::SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        rows.filter_map(value)
            .filter(|line| !line.starts_with("application_name") && !line.starts_with("plpgsql."))
            .collect()
    };
    let before = settings();
    hosted.follow_at(&url);
    let students = hosted.students();
    hosted.connect(&students[..5]);
    assert_eq!(hosted.source_count("user_google_integrations WHERE sync_status = 'active'"), 5);
    assert_eq!(settings(), before);

    let backup = hosted.source.server.backup().or_fail();
    (0..20).for_each(|_| hosted.at_source("UPDATE users SET email = 'x' || email"));
    hosted.settle();
    hosted.source.server.restore(&backup).or_fail();
    let cancelled = hosted.cancel_a_class();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    hosted.assert_mirrors();
    hosted.assert_calendars(&students[..5]);
}

#[test]
fn a_hot_standby_serves_though_it_hides_which_transactions_are_open() {
    let hosted = Hosted::with_example(companion());
    let standby = hosted.source.server.standby().or_fail();
    hosted.follow_at(&hosted.source.url_at(standby.port()));
    let settle = || {
        standby.catch_up_with(&hosted.source.server).or_fail();
        hosted.settle();
        hosted.assert_mirrors();
    };
    hosted.wait_for_complaint("app_owner only reads");

    // The middle one's commit moves neither end of the standby's snapshot.
    let [mut first, mut middle] = [hosted.app(), hosted.app()];
    first.batch_execute("BEGIN; UPDATE messes SET name = 'First'").or_fail();
    middle.batch_execute("BEGIN; SAVEPOINT s; UPDATE users SET email = 'middle'").or_fail();
    let cancelled = hosted.cancel_a_class();
    settle();
    hosted.assert_told_once(&cancelled);
    middle.batch_execute("COMMIT").or_fail();
    settle();
    first.batch_execute("COMMIT").or_fail();
    settle();

    standby.stop(Shutdown::Fast).or_fail();
    hosted.sql("SELECT attendrix.unfollow()");
}

#[test]
fn views_are_followed_even_one_that_changes_with_no_commit() {
    let hosted = Hosted::with_example(companion().set("attendrix.poll_interval", "10ms"));
    hosted.at_source(
        "CREATE SCHEMA hidden;
         ALTER TABLE classes SET SCHEMA hidden; CREATE VIEW classes AS TABLE hidden.classes;
         ALTER TABLE users SET SCHEMA hidden; CREATE VIEW users AS TABLE hidden.users;
         ALTER TABLE courses SET SCHEMA hidden;
         CREATE MATERIALIZED VIEW courses AS TABLE hidden.courses",
    );
    hosted.follow();
    let students = hosted.students();
    hosted.connect(&students[..5]);
    let cancelled = hosted.cancel_a_class();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    hosted.at_source(
        "UPDATE hidden.users SET full_name = 'Dr ' || full_name;
         UPDATE hidden.courses SET course_name = upper(course_name);
         REFRESH MATERIALIZED VIEW courses",
    );
    hosted.settle();
    hosted.assert_mirrors();
    hosted.assert_calendars(&students[..5]);
    assert_eq!(hosted.count("attendrix.calendars WHERE status = 'active'"), 5);

    hosted.at_source(
        "DROP TABLE messes CASCADE; CREATE SEQUENCE clock; SELECT nextval('clock');
         CREATE VIEW messes AS SELECT 'm' AS mess_id, last_value::text AS name FROM clock",
    );
    hosted.settle();
    // A sequence takes no transaction id for its next values.
    let name: String = hosted.source_value("SELECT nextval('clock')::text");
    eventually("the rotation finds it", || {
        hosted.value::<String>("SELECT name FROM messes") == name
    });
}

#[test]
fn a_keyless_table_with_json_and_equal_rows_is_followed_row_by_row() {
    let hosted = Hosted::with_example(companion());
    hosted.at_source(
        "ALTER TABLE mess_menu ALTER menu TYPE json USING to_json(menu);
         INSERT INTO mess_menu SELECT mess_id, weekday, meal, menu FROM mess_menu, generate_series(1, 3)",
    );
    hosted.follow();
    let untouched = "SELECT sum(xmin::text::bigint)::text FROM (
        SELECT xmin FROM mess_menu WHERE weekday > 2 UNION ALL SELECT xmin FROM classes) AS kept";
    let before: String = hosted.value(untouched);
    for edit in [
        "UPDATE mess_menu SET menu = '{\"main\":  \"Dal, (hot) \\\\ \\\"\"}' WHERE weekday = 1",
        "DELETE FROM mess_menu WHERE ctid = (SELECT min(ctid) FROM mess_menu WHERE weekday = 2)",
    ] {
        hosted.at_source(edit);
        hosted.settle();
        hosted.assert_mirrors();
    }
    assert_eq!(hosted.value::<String>(untouched), before);
}

#[test]
fn of_a_large_table_only_the_buckets_that_differ_are_fetched() {
    let hosted = Hosted::with_example(companion());
    hosted.at_source(
        "ALTER TABLE absences DROP CONSTRAINT absences_class_id_fkey, SET (fillfactor = 10);
         INSERT INTO absences (class_id, user_id)
         SELECT gen_random_uuid(), (SELECT min(id::text)::uuid FROM users) FROM generate_series(1, 45000);
         INSERT INTO messes SELECT 'mess ' || n, 'Mess' FROM generate_series(1, 9000) AS n;
         ANALYZE absences",
    );
    // More pages than one glance reads.
    assert!(hosted.source_count("pg_class WHERE relname = 'absences' AND relpages > 4096") == 1);
    hosted.follow();
    hosted.assert_mirrors();
    let [_, copied] = hosted.cable.bytes();
    for edit in [
        "DELETE FROM absences WHERE ctid IN ('(1,1)', '(4000,1)'); DELETE FROM messes WHERE mess_id = 'mess 7'",
        "UPDATE absences SET class_id = gen_random_uuid() WHERE ctid IN ('(2,1)', '(4200,1)')",
        // Too many to fetch, and none differs.
        "UPDATE absences SET marked_at = now(); UPDATE messes SET name = name",
    ] {
        hosted.at_source(edit);
        hosted.hurry();
        hosted.assert_mirrors();
    }
    let fetched = hosted.cable.bytes()[1] - copied;
    assert!(fetched < copied / 20, "{fetched} bytes, after {copied} for the copy");

    // A worker that starts goes on from where the last one was, and verifies that by pages.
    let verify = || {
        let now: String = hosted.value("SELECT now()::text");
        hosted.terminate_worker("source");
        let verified =
            format!("attendrix.mirrors WHERE name ~ 'absences' AND verified_at > '{now}'");
        eventually_within(PATIENCE * 5, "it is verified", || hosted.count(&verified) == 1);
        hosted.assert_mirrors();
    };
    hosted.source.server.set("log_statement", "all").or_fail();
    verify();
    assert!(!hosted.source.server.log().contains("hash FROM public.absences"));
    hosted.sql("UPDATE absences SET user_id = class_id WHERE ctid = '(1,1)'");
    verify();
}

#[test]
fn huge_values_stop_nothing() {
    let hosted = Hosted::following();
    let student = hosted.students()[0];
    hosted.at_source(&format!(
        "UPDATE users SET full_name = repeat('x', 30000000),
                          enrolled_courses = to_jsonb(repeat('y', 30000000)) WHERE id = '{student}';
         UPDATE mess_menu SET menu = repeat('z', 1000000);
         INSERT INTO messes SELECT n, repeat('z', 1000000) FROM generate_series(1, 40) AS n"
    ));
    hosted.hurry();
    assert_eq!(
        hosted.count("users WHERE length(full_name) = 1048577 AND enrolled_courses IS NULL"),
        1
    );
    assert_eq!(hosted.count("messes WHERE length(name) = 1000000"), 40);
    assert_eq!(
        hosted.count("mess_menu WHERE length(menu) = 1000000"),
        hosted.source_count("mess_menu")
    );
}

#[test]
fn a_source_in_another_encoding_with_odd_names_and_settings_is_followed() {
    let hosted = Hosted::empty(companion());
    let mut admin = hosted.source.server.connect().or_fail();
    admin
        .batch_execute(
            "CREATE DATABASE old OWNER app_owner ENCODING LATIN1 LOCALE 'C' TEMPLATE template0",
        )
        .or_fail();
    admin
        .batch_execute(
            "ALTER ROLE app_owner SET datestyle = 'SQL, DMY'; ALTER ROLE app_owner SET timezone = 'Asia/Tokyo';
             ALTER ROLE app_owner SET default_transaction_isolation = serializable;
             ALTER ROLE app_owner SET standard_conforming_strings = off",
        )
        .or_fail();
    let url = format!("{}/old", hosted.url().strip_suffix("/app").unwrap());
    let mut app = postgres::Client::connect(&url, postgres::NoTls).or_fail();
    app.batch_execute(
        r#"CREATE TABLE "Élèves %s" ("t" text PRIMARY KEY, "l'heure %L" timestamptz, line float8[]);
           INSERT INTO "Élèves %s" SELECT 'é' || n, '2027-02-01 10:00Z', '{0.1}' FROM generate_series(1, 500) n"#,
    )
    .or_fail();
    example::create_tables(&mut app).or_fail();
    hosted.follow_at(&url);
    hosted.sql(&format!(
        r#"SELECT attendrix.follow('{url}',
               tables => (SELECT tables FROM attendrix.source) || ARRAY['"Élèves %s"'])"#
    ));
    let right =
        r#""Élèves %s" WHERE t ^@ 'é' AND "l'heure %L" = '2027-02-01 10:00Z' AND line = '{0.1}'"#;
    eventually("all are there", || hosted.count(right) == 500);
    app.batch_execute(r#"DELETE FROM "Élèves %s" WHERE t = 'é7'"#).or_fail();
    eventually("one has gone", || hosted.count(right) == 499);
}

#[test]
fn a_mirror_that_someone_wrote_to_or_dropped_is_put_right() {
    let hosted = Hosted::with_example(companion().set("attendrix.poll_interval", "10ms"));
    hosted.follow();
    hosted.sql("UPDATE users SET email = 'wrong'; DELETE FROM mess_menu; DROP TABLE apod CASCADE");
    eventually("the rotation finds it", || {
        hosted.count("users WHERE email = 'wrong'") == 0
            && hosted.count("mess_menu") > 0
            && hosted.count("pg_views WHERE viewname = 'pictures'") == 1
    });
    hosted.assert_mirrors();
}
