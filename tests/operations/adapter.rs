//! Apps whose tables differ from the stock adapter's.

use attendrix_tests::{OrFail, World};

use crate::support::{Story, diagnosis, examine, wait_for, warnings};

const TICKS: &str = "SELECT attendrix.sweep(), attendrix.evaluate_notifications(), attendrix.run_due_summaries(), attendrix.prune()";

#[test]
fn users_and_classes_alone_are_enough_and_a_table_can_come_later() {
    let world = World::builder().without_setup().start();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let class = world.add_class(&algebra, 3000);
    world.sql(
        "CREATE SCHEMA attic;
         DO $$ DECLARE name text; BEGIN
             FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename NOT IN ('users', 'classes') LOOP
                 EXECUTE format('ALTER TABLE %I SET SCHEMA attic', name);
             END LOOP;
         END $$",
    );
    world.setup();
    world.connect_google(asha);
    assert_eq!(warnings(&world, TICKS), "");
    assert!(!world.value::<bool>("SELECT attendrix.fetch_apod()"));
    world.change_class(class, "venue = 'Room 2'");
    world.wait_until_idle();
    assert_eq!(world.events(asha)[0].summary, algebra.code);
    assert!(world.pushes(asha).iter().any(|push| push.body.contains("Room 2")));
    diagnosis(&world, "table courses", "warning", "switches off course names", "setup()");
    let findings = examine(&mut world.new_session());
    assert!(findings.iter().all(|finding| finding.status != "error"), "{findings:#?}");

    world.sql("ALTER TABLE attic.courses SET SCHEMA public");
    diagnosis(&world, "adapter courses", "warning", "created after setup()", "setup()");
    world.setup();
    world.wait_until_idle();
    assert_eq!(world.events(asha)[0].summary, "Algebra");
}

#[test]
fn a_teams_own_view_outlives_setup_detach_and_teardown_until_it_is_given_up() {
    let world = World::new();
    let Story { asha, .. } = Story::begin(&world);
    let title = || {
        world.wait_until_idle();
        world.events(asha)[0].summary.clone()
    };
    // It reads another view of the adapter, whose name comes later.
    world.sql(
        "CREATE OR REPLACE VIEW attendrix_app.courses AS
         SELECT course_code::text, upper(course_name) AS course_name FROM courses JOIN attendrix_app.offerings USING (course_code);
         SELECT attendrix.resync_calendars()",
    );
    for step in [
        "SELECT",
        "SELECT attendrix.detach()",
        "SELECT attendrix.detach(), attendrix.detach()",
        "SELECT attendrix.teardown()",
    ] {
        world.sql(step);
        world.setup();
        assert_eq!(title(), "ALGEBRA", "{step}");
        diagnosis(&world, "adapter", "ok", "your own: courses", "");
    }
    world.sql("SELECT attendrix.detach(keep_own_views => false)");
    world.setup();
    assert_eq!(title(), "Algebra");

    world.sql("DROP VIEW attendrix_app.courses; CREATE VIEW attendrix_app.courses AS SELECT course_code, course_name AS title FROM courses");
    world.assert_error(
        "SELECT attendrix.setup()",
        "42P17",
        "column \"course_name\" does not exist",
    );
    diagnosis(&world, "adapter courses", "error", "course_name", "stock columns");
    world.sql("DROP VIEW attendrix_app.courses");
    world.setup();
    assert_eq!(title(), "Algebra");
}

#[test]
fn row_security_stops_the_work_instead_of_hiding_students_and_classes() {
    let world = World::new();
    let story = Story::begin(&world);
    world.sql(
        "CREATE ROLE clerk; GRANT SELECT ON ALL TABLES IN SCHEMA public TO clerk;
         ALTER TABLE classes ENABLE ROW LEVEL SECURITY; ALTER TABLE users ENABLE ROW LEVEL SECURITY",
    );
    for view in ["classes", "students"] {
        world.sql(&format!("ALTER VIEW attendrix_app.{view} OWNER TO clerk"));
        world.assert_error("SELECT attendrix.sweep()", "42501", "row-level security");
        world.sql(&format!(
            "UPDATE classes SET updated_at = now(); SELECT attendrix.request_calendar_sync('{}')",
            story.asha
        ));
        let says = if view == "classes" { "last_error" } else { "waiting_for" };
        wait_for(&world, &format!("attendrix.workers WHERE {says} ~ 'row-level security'"));
        diagnosis(&world, &format!("adapter {view}"), "error", "row-level security", "owner");
        assert_eq!(world.events(story.asha).len(), 1);

        world
            .new_session()
            .batch_execute(&format!("ALTER VIEW attendrix_app.{view} OWNER TO CURRENT_USER"))
            .or_fail();
        world.wait_until_idle();
    }
    story.assert_followed(&world, "Room 2");
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}
