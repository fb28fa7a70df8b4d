//! The pages over an app's tables: the stock ones, a team's own, and a companion's mirrors.

use attendrix_sandbox::{Source, example};
use attendrix_tests::{OrFail, Schema, World, eventually, on_both_schemas};
use uuid::Uuid;

use crate::at_each_width;
use crate::browser::Browser;
use crate::support::{OFFICE, Site, assert_page, assert_says, sent_on};

fn open_office(world: World) -> Site {
    world.rows("INSERT INTO attendrix.office_members VALUES ($1)", &[&OFFICE]);
    Site::around(world, &[])
}

on_both_schemas!(the_office_edits_the_stock_tables);
fn the_office_edits_the_stock_tables(schema: Schema) {
    let world = World::builder().without_setup().start_on(schema);
    let algebra = world.add_course("Algebra");
    let (asha, class) =
        (world.add_student("Asha Nair", &[&algebra]), world.add_class(&algebra, 600));
    world.setup();
    let site = open_office(world);
    site.connect_google(asha);
    let (clerk, page, day) =
        (site.visitor(OFFICE), format!("/office/class?id={class}"), site.day(0));
    let at = |action, start| {
        [
            ("action", action),
            ("day", &*day),
            ("start", start),
            ("end", "18:00"),
            ("room", "Annexe"),
            ("reason", "A leak"),
        ]
    };
    let told = |count: usize, words| {
        site.wait_until_idle();
        assert_eq!(site.pushes(asha).len(), count);
        assert_says(&site.pushes(asha)[count - 1].body, words);
        site.assert_calendars_match_timetable();
    };
    sent_on(&clerk.submit(&page, &at("move", "17:00")).or_fail());
    told(1, "Reason: A leak");
    sent_on(&clerk.submit(&page, &[("action", "cancel")]).or_fail());
    told(2, "cancelled");
    let (add, like) = (format!("/office/add?course={}", algebra.id), class.to_string());
    let added = sent_on(
        &clerk.submit(&add, &[&at("add", "16:00")[..], &[("like", &like)]].concat()).or_fail(),
    );
    told(3, "4:00 PM");
    sent_on(&clerk.submit(&added, &[("action", "undo")]).or_fail());
    told(4, "cancelled");

    // The app's own rules hold, and its trigger does not run as a superuser.
    site.sql(
        "CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not by %', current_user; END $$;
         CREATE TRIGGER guard BEFORE UPDATE ON classes FOR EACH ROW EXECUTE FUNCTION guard()",
    );
    assert_page(
        &clerk.submit(&page, &at("move", "15:00")).or_fail(),
        422,
        "Not by attendrix_writer.",
    );
    site.sql("CREATE OR REPLACE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'");
    assert_page(
        &clerk.submit(&page, &at("move", "15:00")).or_fail(),
        422,
        "did not take this edit",
    );
    assert_page(&clerk.get("/office/sheets").or_fail(), 200, "kept by an app");
}

#[test]
fn an_apps_group_with_a_plus_in_its_name_is_shown_among_what_waits() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_lab(&algebra, "A + B", 600);
    let site = open_office(world);
    site.wait_until_idle();
    site.sql("SELECT attendrix.hold_changes()");
    let seat = serde_json::json!([{"courseId": algebra.id, "labSubBatch": {"sub_batch": "A + B"}}]);
    site.rows("UPDATE users SET enrolled_courses = $2 WHERE id = $1", &[&asha, &seat]);
    let clerk = site.visitor(OFFICE);
    let page = || clerk.get("/office/waiting").or_fail().body;
    eventually("her new seat waits", || page().contains("Joins"));
    assert_says(&page().to_uppercase(), "(GROUP A + B)");
}

at_each_width!(a_student_of_an_app_sees_exams_attendance_and_reports);
fn a_student_of_an_app_sees_exams_attendance_and_reports(width: u32) {
    let world = World::builder().with_example_timetable().without_setup().start();
    world.sql(
        &std::fs::read_to_string(attendrix_sandbox::workspace::root().join("example/history.sql"))
            .or_fail(),
    );
    // The last two weeks of that past count as this semester's.
    world.sql(
        "UPDATE classes SET semester_id = md5('this semester')::uuid
         WHERE scheduled_start > (SELECT max(scheduled_start) FROM classes WHERE semester_id = md5('last semester')::uuid) - interval '14 days'",
    );
    world.setup();
    let site = open_office(world);
    site.sql("SELECT attendrix.enable_summaries(), attendrix.execute_summary_job('quarterly')");
    site.wait_until_idle();
    let absent = "SELECT email FROM users JOIN absences ON user_id = id GROUP BY id ORDER BY count(*) DESC, id LIMIT 1";
    let address: String = site.value(absent);
    let phone = Browser::signed_in(&site, width, &address);
    let exam: String =
        site.value("SELECT min(exam_start AT TIME ZONE 'Asia/Kolkata')::date::text FROM tasks");
    phone.open(&format!("/week?day={exam}")).says("Exam: ");
    phone.picture("app-week");

    let counted = "SELECT format('%s %s%% %s of %s classes', course_name, 100 * attended / held, attended, held)
                   FROM attendrix_impl.attendance(ARRAY[$1::uuid], NULL, now()) WHERE held > 1 ORDER BY attended - held LIMIT 1";
    phone.press("Attendance").says(&site.value_with::<String>(counted, &[&site.person(&address)]));
    phone.picture("attendance");
    let report: String = site.value_with(
        "SELECT attendrix.student_reports($1) -> 0 ->> 'period_name'",
        &[&site.person(&address)],
    );
    phone.press(&report).says("attended.").says("Data Structures");
    phone.picture("report");
    assert_says(&phone.download("Download as a spreadsheet").0, "Data Structures");
    phone.press("Settings").says("kept by the college's app").lacks("Quiet from");
}

#[test]
fn a_teams_own_view_of_classes_is_edited_only_through_a_function_of_theirs() {
    let site = open_office(World::builder().with_example_timetable().start());
    site.sql(
        "DROP VIEW attendrix_app.classes;
         CREATE VIEW attendrix_app.classes AS SELECT class_id, course_id, scheduled_start AS starts_at, scheduled_end AS ends_at, is_cancelled FROM classes;
         SELECT attendrix.setup(), attendrix.release_changes(announce => false)",
    );
    let (clerk, page) = (site.visitor(OFFICE), site.class_page(8));
    assert_page(&clerk.get(&page).or_fail(), 200, "attendrix_app.edit_classes");
    assert_page(&clerk.submit(&page, &[("action", "cancel")]).or_fail(), 422, "are changed there");
    site.sql(
        "CREATE OR REPLACE FUNCTION attendrix_app.edit_classes(edits jsonb) RETURNS void LANGUAGE sql SECURITY DEFINER AS $$
             UPDATE public.classes SET is_cancelled = edit.is_cancelled
             FROM jsonb_to_recordset(edits) AS edit (class_id uuid, is_cancelled boolean) WHERE edit.class_id = classes.class_id $$;
         SELECT attendrix.setup()",
    );
    sent_on(
        &clerk
            .submit(&page, &[("action", "cancel"), ("reason", "Their table has no column for it")])
            .or_fail(),
    );
    assert_eq!(site.count("classes WHERE is_cancelled"), 1);
}

#[test]
fn on_a_companion_all_but_editing_works_and_the_page_says_why() {
    let world = World::builder().empty_database().start();
    let source = Source::start(world.server.prefix(), false).or_fail();
    let mut app = source.connect().or_fail();
    example::create_tables(&mut app).and_then(|()| example::load_timetable(&mut app)).or_fail();
    world.sql(&format!(
        "CREATE EXTENSION attendrix; SELECT attendrix.follow('{}'); {}",
        source.url(),
        World::STOP_CRON
    ));
    eventually("it follows", || world.count("attendrix.source WHERE state = 'streaming'") == 1);
    let site = open_office(world);
    let (desk, page) = (Browser::signed_in(&site, 1280, OFFICE), site.class_page(8));
    desk.text().says("This server only reads the app's database").lacks("Close a day");
    desk.open(&page).says("only reads").lacks("Cancel it");
    assert_page(
        &site.visitor(OFFICE).submit(&page, &[("action", "cancel")]).or_fail(),
        422,
        "only reads",
    );

    desk.press("Waiting");
    desk.press("Hold all changes");
    let class: Uuid = page.rsplit('=').next().unwrap().parse().or_fail();
    app.execute("UPDATE classes SET is_cancelled = true WHERE class_id = $1", &[&class]).or_fail();
    eventually("it waits", || site.count("attendrix_impl.waiting") == 1);
    desk.reload().says("cancelled");
    desk.press("Release and tell them");
    site.wait_until_idle();
    let anjali: String = site.value("SELECT address FROM attendrix_app.students JOIN attendrix_app.email_addresses USING (user_id) WHERE full_name ~ '^Anjali'");
    assert_eq!(site.pushes(site.person(&anjali)).len(), 1);
    assert_page(
        &site.visitor(&anjali).get(&format!("/day?day={}", site.day(8))).or_fail(),
        200,
        "Cancelled",
    );

    drop((app, source));
    eventually("the source is missed", || {
        site.count("attendrix.source WHERE state = 'unreachable'") == 1
    });
    desk.press("Classes").says("The app's database is unreachable");
}
