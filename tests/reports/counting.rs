//! Whose class it was, and by what rule they are judged.

use attendrix_tests::{BATCH, Course, World, eventually, zone_where_it_is};
use uuid::Uuid;

use crate::support::{College, QUARTER};

impl College {
    /// One a day in June of [`QUARTER`], of which the student missed the first few.
    fn add_june(&self, course: &Course, count: usize, student: Uuid, missed: usize) -> Vec<Uuid> {
        let absent = [student];
        let add = |day| {
            self.add_past_class(
                course,
                &format!("2025-06-{day}"),
                &absent[..usize::from(day <= missed)],
            )
        };
        (1..=count).map(add).collect()
    }

    /// A student's lines of [`QUARTER`].
    fn lines(&self, student: Uuid) -> Vec<String> {
        self.column(&format!(
            "SELECT concat_ws(' ', course_name, attended || '/' || held) FROM attendrix.summary_courses
             WHERE user_id = '{student}' AND period_key = '{QUARTER}' ORDER BY 1"
        ))
    }

    /// The words of their weekly push, which counts all of the semester.
    fn weekly(&self, student: Uuid) -> String {
        self.want_overviews(student);
        let preview = "SELECT body FROM attendrix.preview_notification($1, 'weekly_summary')";
        self.value_with(preview, &[&student])
    }

    fn page(&self, reader: Uuid) -> String {
        self.get(&self.pushed_link(reader)).into_body()
    }

    /// A student who has always had this one course.
    fn with_one_course(&self, name: &str) -> (Uuid, Course) {
        let course = self.add_course(name);
        let student = self.add_student("Zoya Example", &[&course]);
        self.backdate(student);
        (student, course)
    }

    fn set_user(&self, student: Uuid, assignments: &str) {
        self.sql(&format!("UPDATE users SET {assignments} WHERE id = '{student}'"));
        self.let_it_be_published();
    }
}

#[test]
fn a_change_of_group_keeps_the_labs_that_were_missed() {
    let college = College::new();
    let lab = college.add_course("Lab");
    let zoya = college.add_student("Zoya Example", &[]);
    college.set_user(zoya, &format!("lab_group = 'L1', enrolled_courses = '[\"{}\"]'", lab.id));
    college.backdate(zoya);
    college.sql("BEGIN");
    college.add_june(&lab, 10, zoya, 6);
    college.sql(&format!("UPDATE classes SET lab_group = 'L1' WHERE course_id = '{}'", lab.id));
    college.change_class(college.add_past_class(&lab, "2025-06-20", &[]), "lab_group = 'L2'");
    college.sql("COMMIT");
    college.set_user(zoya, "lab_group = 'L2'");
    college.summarise(QUARTER);
    assert_eq!(college.lines(zoya), ["Lab 4/10"]);
    assert!(college.weekly(zoya).contains("4 of 10"), "{}", college.weekly(zoya));
}

#[test]
fn a_late_joiner_is_counted_from_then_and_has_no_report_of_before() {
    let college = College::new();
    let classes = college.add_june(&college.algebra, 12, college.asha, 0);
    let zoya = college.add_student("Zoya Example", &[&college.algebra]);
    // Her absences show that she was there before the app said so.
    let mark = "INSERT INTO absences (user_id, class_id) SELECT $1, unnest($2::uuid[])";
    college.rows(mark, &[&zoya, &&classes[10..]]);
    college.summarise("2025-Q1");
    assert_eq!(college.pushes(zoya).len(), 0);
    college.summarise(QUARTER);
    assert_eq!(college.lines(zoya), ["Algebra 0/2"]);
    assert!(college.weekly(zoya).contains("0 of 2"));
}

#[test]
fn a_college_that_is_loaded_after_setup_has_no_late_joiners() {
    let world = World::builder().with_defaults().start();
    world.sql(concat!(
        include_str!("../../example/timetable.sql"),
        ";",
        include_str!("../../example/history.sql")
    ));
    world.sql("SELECT attendrix.release_changes(announce => false)");
    let seats =
        |more: &str| world.count(&format!("attendrix_impl.enrolment WHERE NOT is_teacher {more}"));
    assert!(seats("") > 0);
    assert_eq!(seats("AND valid_from <> '-infinity'"), 0);
}

#[test]
fn a_change_of_batch_does_not_split_an_elective() {
    let college = College::new();
    let (zoya, elective) = college.with_one_course("Elective");
    college.add_june(&elective, 10, zoya, 0);
    college.sql(
        "INSERT INTO batches (batch_id, department_id, department_name) VALUES ('B2', 'CS', 'CS')",
    );
    college.set_user(zoya, "batch_id = 'B2'");
    college.sql(
        "UPDATE attendrix_impl.enrolment SET valid_to = '2025-06-15' WHERE valid_to < 'infinity';
         UPDATE attendrix_impl.enrolment SET valid_from = '2025-06-15' WHERE batch_id = 'B2'",
    );
    college.add_past_class(&elective, "2025-06-20", &[zoya]);
    college.summarise(QUARTER);
    assert_eq!(college.lines(zoya), ["Elective 10/11"]);
    for told in [college.pushes(zoya)[0].body.clone(), college.page(zoya), college.weekly(zoya)] {
        assert!(told.contains("10 of 11") && !told.contains("below target"), "{told}");
    }
}

#[test]
fn a_renamed_course_keeps_its_past_whether_or_not_its_past_classes_are_renamed() {
    for renamed in ["true", "scheduled_start > now()"] {
        let college = College::new();
        let (zoya, course) = college.with_one_course("Drawing");
        college.add_june(&course, 10, zoya, 3);
        college.add_class(&course, 3000);
        let (old, new) = (&course.id, format!("{}_NEW", course.code));
        college.sql(&format!(
            "UPDATE classes SET course_id = '{new}' WHERE course_id = '{old}' AND {renamed};
             UPDATE users SET enrolled_courses = '[\"{new}\"]' WHERE id = '{zoya}'"
        ));
        college.summarise(QUARTER);
        assert_eq!(college.lines(zoya), ["Drawing 7/10"]);
        assert!(college.weekly(zoya).contains("7 of 10"));
        assert_eq!(college.count("attendrix.summary_courses WHERE left_on IS NOT NULL"), 0);
    }
}

#[test]
fn a_coordinator_judges_by_the_colleges_rule_and_counts_a_class_rep() {
    let college = College::new();
    college.add_june(&college.algebra, 7, college.asha, 1);
    let (asha, ravi) = (college.asha, college.ravi);
    college.sql(&format!(
        "INSERT INTO absences (user_id, class_id)
         SELECT '{ravi}', class_id FROM classes WHERE scheduled_start > '2025-06-05'"
    ));
    college.prefer(ravi, "attendance_threshold = 50");
    college.prefer(asha, "attendance_threshold = 100");
    college.set_user(ravi, "role = 'class_rep'");
    college.summarise(QUARTER);

    let verdicts = |reader| {
        let mut rows = college.spreadsheet(&college.pushed_link(reader));
        rows.retain(|row| row.contains("Algebra"));
        rows.iter().map(|row| row.replace(&format!("{BATCH},"), "")).collect::<Vec<_>>()
    };
    let (ravis, ashas) = ("Ravi Menon,Algebra,6,10,60.0,100.0", "Asha Nair,Algebra,9,10,90.0,50.0");
    assert_eq!(verdicts(college.tara), [format!("{ravis},80,true"), format!("{ashas},80,false")]);
    assert_eq!(verdicts(ravi), [format!("{ravis},50,false")]);
    assert_eq!(verdicts(asha), [format!("{ashas},100,true")]);
    assert!(college.page(ravi).contains("the college requires 80%"));

    college.set("attendrix.attendance_target", "55");
    college.terminate_worker("job");
    college.summarise(QUARTER);
    assert_eq!(college.count("attendrix.summary_below_target"), 0);
}

#[test]
fn a_summary_waits_while_classes_wait_as_an_accident() {
    let builder = World::builder().with_defaults().without_setup();
    let college = College::of(builder);
    college.add_june(&college.algebra, 30, college.asha, 0);
    college.sql(
        "INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
         SELECT batch_id, semester_id, course_id, scheduled_start + shift, scheduled_end + shift
         FROM classes, LATERAL (SELECT now() - timestamptz '2025-02-01') t (shift)",
    );
    college.setup();
    college.sql(
        "SELECT attendrix.enable_summaries();
         CREATE TABLE sheet AS TABLE classes; CREATE TABLE register AS TABLE absences;
         TRUNCATE classes, absences",
    );
    college.ask_for(QUARTER);
    eventually("the run says why it waits", || {
        college.count("attendrix.summary_runs WHERE last_error ~ 'classes of its period wait'") > 0
    });
    assert_eq!(college.count("attendrix.summary_runs WHERE status = 'success'"), 0);

    college.sql(
        "INSERT INTO classes TABLE sheet; INSERT INTO absences TABLE register;
         UPDATE attendrix_impl.job SET due_at = now()",
    );
    college.wait_until_idle();
    assert_eq!(college.lines(college.ravi), ["Algebra 32/33"]);
}

#[test]
fn one_who_left_is_marked_and_the_counts_agree_with_the_list_when_one_is_deleted() {
    let college = College::new();
    let zoya = college.add_student("Zoya Example", &[&college.algebra]);
    college.backdate(zoya);
    college.add_june(&college.algebra, 2, zoya, 2);
    college.enrol(zoya, &[]);
    college.summarise(QUARTER);
    let page = college.page(college.tara);
    assert!(page.contains("3 of 5 · left on ") && page.matches("left on").count() == 1, "{page}");
    assert!(page.contains("<b>1 of 3</b>"), "{page}");

    college.sql(&format!("DELETE FROM users WHERE id = '{zoya}'"));
    let page = college.page(college.tara);
    assert!(
        page.contains("<b>0 of 2</b>") && page.contains("90.9%") && !page.contains("Zoya"),
        "{page}"
    );
}

#[test]
fn a_colleges_own_dates_and_roll_numbers_are_used() {
    let builder = World::builder().set("attendrix.default_time_zone", zone_where_it_is(11).name());
    let world = builder.empty_database().start();
    world.sql(
        "CREATE TABLE people (roll text, name text, role text);
         INSERT INTO people VALUES ('CS-01', 'Asha Nair', NULL), ('CS-02', 'Asha Nair', NULL), ('T1', 'Tara', 'faculty');
         CREATE TABLE seats (roll text, first_day date, last_day date);
         INSERT INTO seats VALUES ('CS-01', '2025-06-04', NULL), ('CS-02', NULL, '2025-06-05');
         CREATE TABLE lessons AS SELECT day, (date '2025-05-31' + day + time '12:00')
             AT TIME ZONE current_setting('attendrix.default_time_zone') AS at FROM generate_series(1, 10) day;
         CREATE TABLE missed AS SELECT roll, day FROM seats, generate_series(4, 5) day;
         CREATE EXTENSION attendrix; CREATE SCHEMA attendrix_app;
         CREATE VIEW attendrix_app.students AS
         SELECT roll AS user_id, name AS full_name, role, 'B' AS batch_id FROM people;
         CREATE VIEW attendrix_app.organisations AS SELECT 'B'::text AS organisation_id, 'B'::text AS name;
         CREATE VIEW attendrix_app.enrolments AS
         SELECT roll AS user_id, 'Art' AS course_id, first_day AS enrolled_from, last_day AS enrolled_until FROM seats;
         CREATE VIEW attendrix_app.classes AS
         SELECT day AS class_id, 'Art' AS course_id, at AS starts_at, at + interval '1 hour' AS ends_at FROM lessons;
         CREATE VIEW attendrix_app.absences AS SELECT roll AS user_id, day AS class_id FROM missed",
    );
    world.setup();
    let gateway = attendrix_sandbox::Gateway::start(&world.server, &[]).unwrap();
    world.set("attendrix.public_url", gateway.url());
    world.sql(&format!(
        "SELECT attendrix.enable_summaries(); SELECT attendrix.execute_summary_job('quarterly', NULL, '{QUARTER}')"
    ));
    world.wait_until_idle();
    let link: String =
        world.value(&format!("SELECT attendrix.report_link(attendrix.id('T1'), '{QUARTER}')"));
    let [page, csv] = ["", ".csv"]
        .map(|end| crate::support::request("GET", &format!("{link}{end}"), "").into_body());
    for words in [
        "CS-01</bdi><small><bdi>Art</bdi> · 5 of 7<",
        "CS-02</bdi><small><bdi>Art</bdi> · 3 of 5 · left on 5 Jun 2025",
    ] {
        assert!(page.contains(words), "{words} in {page}");
    }
    assert!(csv.contains(",CS-01,,") && csv.contains(",CS-02,2025-06-05,"), "{csv}");
}

#[test]
fn a_change_of_group_that_is_entered_late_is_dated_by_the_absences() {
    let college = College::new();
    let lab = college.add_course("Lab");
    let zoya = college.add_student("Zoya Example", &[]);
    college.set_user(zoya, &format!("lab_group = 'L1', enrolled_courses = '[\"{}\"]'", lab.id));
    college.backdate(zoya);
    // The groups take turns. She missed day 1 in L1, and days 6 and 8 in L2.
    for day in 1..=10 {
        let absent = if [1, 6, 8].contains(&day) { vec![zoya] } else { vec![] };
        college.sql("BEGIN");
        let class = college.add_past_class(&lab, &format!("2025-06-{day}"), &absent);
        college.change_class(class, &format!("lab_group = 'L{}'", 2 - day % 2));
        college.sql("COMMIT");
    }
    college.set_user(zoya, "lab_group = 'L2'");
    college.summarise(QUARTER);
    assert_eq!(college.lines(zoya), ["Lab 3/6"]);
}

#[test]
fn a_renamed_batch_keeps_its_students_and_a_rerun_takes_up_a_new_rule() {
    let college = College::new();
    college.sql(&format!(
        "INSERT INTO batches SELECT 'B9', semester_id, department_id, department_name FROM batches;
         UPDATE users SET batch_id = 'B9', role = initcap(role); UPDATE classes SET batch_id = 'B9';
         UPDATE batch_courses SET batch_id = 'B9'; DELETE FROM batches WHERE batch_id = '{BATCH}'"
    ));
    let condoned =
        serde_json::json!([{"courseId": college.algebra.id, "attendance": {"required": 65}}]);
    college.set_user(college.ravi, &format!("enrolled_courses = '{condoned}'"));
    college.summarise(QUARTER);
    let rows = college.spreadsheet(&college.pushed_link(college.tara));
    assert_eq!((rows.len(), &*rows[0]), (3, "B9,Ravi Menon,Algebra,2,3,66.6,100.0,65,false"));
}
