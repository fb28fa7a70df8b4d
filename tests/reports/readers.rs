//! Semesters, and a department's admin.

use attendrix_tests::{BATCH, Schema, World, eventually, on_both_schemas, zone_where_it_is};
use uuid::Uuid;

use crate::support::{College, QUARTER};
use attendrix_tests::MailServer;

/// A batch with one student, who takes Algebra.
fn add_batch(college: &College, id: &str, department: &str, student: &str) -> Uuid {
    college.sql(&format!(
        "INSERT INTO batches (batch_id, department_id, department_name)
         VALUES ('{id}', '{department}', '{department}')"
    ));
    let student = college.value(&format!(
        "INSERT INTO users (id, email, full_name, batch_id, enrolled_courses)
         VALUES (gen_random_uuid(), '{id}@example.edu', '{student}', '{id}', '[\"{}\"]') RETURNING id",
        college.algebra.id
    ));
    college.backdate(student);
    student
}

on_both_schemas!(an_admin_gets_one_report_of_all_their_departments_batches);
fn an_admin_gets_one_report_of_all_their_departments_batches(schema: Schema) {
    let builder = World::builder().set("attendrix.default_time_zone", zone_where_it_is(11).name());
    let college = College::around(builder.start_on(schema));
    let server = MailServer::open_for(&college);
    add_batch(&college, "Z2", "CS", "Zoya Example");
    add_batch(&college, "Z3", "ME", "Manu Example");
    let head = college.add_staff("Head", "admin");
    let dean = college.add_staff("Dean", "admin");
    college.sql(&format!(
        "UPDATE users SET batch_id = NULL, department_id = 'ME' WHERE id = '{dean}'"
    ));

    college.summarise(QUARTER);

    let students = |reader| {
        let rows = college.spreadsheet(&college.pushed_link(reader));
        let mut names: Vec<_> =
            rows.iter().map(|row| row.split(',').nth(1).unwrap().to_owned()).collect();
        names.dedup();
        names
    };
    assert_eq!(students(head), ["Ravi Menon", "Asha Nair", "Zoya Example"]);
    assert_eq!(students(college.tara), ["Ravi Menon", "Asha Nair"]);
    assert_eq!(students(dean), ["Manu Example"]);
    let figures = "Attendance was 90.0% over 2 batches; students below a target: 1.";
    assert!(college.pushes(head)[0].body.ends_with(figures), "{:?}", college.pushes(head));
    assert!(college.get(&college.pushed_link(head)).body().contains("All 2 batches: 90.0%"));
    let [mail] = server.mails_to("head@example.edu").try_into().unwrap();
    assert!(mail["text"].as_str().unwrap().contains(figures));
    assert_eq!(mail["rows"].as_array().unwrap().len(), 4);
}

#[test]
fn an_admin_does_not_wait_for_ever_for_a_batch_whose_run_is_called_off() {
    let college = College::new();
    add_batch(&college, "Z2", "CS", "Zoya Example");
    let head = college.add_staff("Head", "admin");
    college.sql(&format!(
        "SELECT attendrix.execute_summary_job('quarterly', NULL, '{QUARTER}');
         SELECT attendrix.acquire_run_lock('summary:Z2:{QUARTER}', 3600, 'a person')"
    ));
    eventually("the coordinator is told", || college.pushes(college.tara).len() == 1);
    college.sql("SELECT attendrix.run_due_summaries()");
    assert_eq!(
        college.count(&format!("attendrix_impl.report WHERE user_id = '{head}' AND is_told")),
        0
    );

    college.sql(&format!(
        "SELECT attendrix.disable_summaries('{{Z2}}');
         SELECT attendrix.release_run_lock('summary:Z2:{QUARTER}', 'a person')"
    ));
    college.wait_until_idle();
    college.sql("SELECT attendrix.run_due_summaries()");
    college.wait_until_idle();

    assert_eq!(college.spreadsheet(&college.pushed_link(head)).len(), 3);
}

#[test]
fn a_semester_is_summarised_once_after_its_last_day_beside_the_one_before() {
    let college = College::new();
    add_batch(&college, "Z2", "CS", "Zoya Example");
    // By the time of the run the app has moved the batch on to its next semester.
    college.sql(
        "INSERT INTO semesters (semester_id, semester_name, start_date, end_date)
         VALUES (md5('a')::uuid, 'Winter', '2024-11-04', '2025-02-28'),
                (md5('b')::uuid, 'Summer', '2025-03-10', '2025-05-20');
         UPDATE classes SET semester_id = md5(CASE WHEN scheduled_start < '2025-03-01' THEN 'a' ELSE 'b' END)::uuid;
         SELECT attendrix.enable_summaries(since => '2025-05-01')",
    );
    let tick = |local: &str| {
        college.value::<i32>(&format!(
            "SELECT attendrix.run_due_summaries(
                 timestamp '{local}' AT TIME ZONE current_setting('attendrix.default_time_zone'))"
        ))
    };
    assert_eq!(tick("2025-05-30 00:00"), 0, "semesters are not run until they are scheduled");

    college.sql("SELECT attendrix.schedule_semester_run('0 6 * * MON')");
    let ticks = ["2025-05-21 06:00", "2025-05-26 05:59", "2025-05-26 06:00", "2025-05-27 06:00"];
    assert_eq!(ticks.map(tick), [0, 0, 1, 0]);
    college.wait_until_idle();

    let push = &college.pushes(college.ravi)[0];
    assert!(push.body.contains("Mar–May 2025 semester summary"), "{}", push.body);
    assert_eq!(push.data["id"], "2025-S03");
    let link = college.pushed_link(college.ravi);
    assert_eq!(
        college.spreadsheet(&link),
        [format!("{BATCH},Ravi Menon,Algebra,2,3,66.6,100.0,80,true")]
    );
    let page = college.get(&link).into_body();
    assert!(
        page.contains("10 Mar 2025 to 20 May 2025") && page.contains("in Nov–Feb 2025 semester")
    );
    let coming = "SELECT concat_ws(' ', organisation_id, to_char(runs_at_local, 'Dy HH24:MI'))
                  FROM attendrix.summary_schedule WHERE period_type = 'semester'";
    assert_eq!(college.column::<String>(coming), [format!("{BATCH} Mon 06:00")]);

    let by_hand = |period: &str| {
        format!(
            "SELECT concat_ws(' ', period_key, outcome)
             FROM attendrix.execute_summary_job(' Semester', NULL, {period})"
        )
    };
    assert_eq!(
        college.column::<String>(&by_hand("NULL")),
        ["2025-S03 already_done", "no_such_semester"]
    );
    assert_eq!(college.column::<String>(&by_hand("'2024-s11'"))[0], "2024-S11 queued");
    college.assert_error(&by_hand("'2025-Q2'"), "22023", "such as 2026-S07");
    let present = "(SELECT to_char(max(start_date), 'YYYY-\"S\"MM') FROM semesters)";
    college.assert_error(&by_hand(present), "22023", "has not ended");
    college.sql("SELECT attendrix.schedule_semester_run(NULL)");
    assert_eq!(college.column::<String>(coming), [""; 0]);
}

#[test]
fn an_admins_batches_each_have_their_own_semester_and_one_without_a_run_is_named() {
    let college = College::new();
    add_batch(&college, "Z3", "CS", "Manu Example");
    let zoya = add_batch(&college, "Z2", "CS", "Zoya Example");
    let head = college.add_staff("Head", "admin");
    college.sql(&format!(
        "INSERT INTO semesters (semester_id, semester_name, start_date, end_date)
         VALUES (md5('B1')::uuid, 'Short', '2025-03-10', '2025-05-20'),
                (md5('Z2')::uuid, 'Long', '2025-03-03', '2025-06-20');
         UPDATE classes SET semester_id = md5('B1')::uuid;
         UPDATE batches SET semester_id = md5(batch_id)::uuid WHERE batch_id IN ('{BATCH}', 'Z2');
         SELECT attendrix.execute_summary_job('semester', '{{{BATCH},Z2}}', '2025-S03')"
    ));
    college.wait_until_idle();

    let page = college.get(&college.pushed_link(head)).into_body();
    for words in [
        "2 of 3 batches",
        "<bdi>Z3</bdi> has not been counted for this period",
        "<bdi>B1</bdi><small>Mar–May 2025 semester",
        "<bdi>Z2</bdi><small>Mar–Jun 2025 semester",
    ] {
        assert!(page.contains(words), "{words} in {page}");
    }
    assert!(college.pushes(zoya)[0].body.contains("Mar–Jun 2025 semester summary"));
}
