//! A huge value is refused or cut before it is unpacked, and everyone else is served.

use attendrix_sandbox::queues::QUEUES;
use attendrix_tests::{World, eventually};

use crate::support::{WORKERS, Workers, process_field};

/// 74 kB that print as over a gigabyte.
const NUMBERS: &str = "('[' || repeat('1e131071,', 8200) || '0]')::jsonb";
const ZEROS: &str = "('[' || repeat('0e-16383,', 70000) || '0]')::jsonb";

fn kilobytes(pid: i32, field: &str) -> u32 {
    process_field(&format!("/proc/{pid}/status"), field).parse().unwrap()
}

/// A value that is read passes through shared buffers, which are not the process's own.
#[track_caller]
fn assert_own_memory_stayed_small(pid: i32, what: &str) {
    let peak = kilobytes(pid, "VmHWM") - kilobytes(pid, "RssShmem") - kilobytes(pid, "RssFile");
    assert!(peak < 100 * 1024, "{peak} kB were taken by {what}");
}

#[track_caller]
fn assert_workers_stayed_small(world: &World) {
    for name in WORKERS {
        let peak = kilobytes(world.wait_for_worker(name), "VmHWM");
        assert!(peak < 100 * 1024, "the {name} worker took {peak} kB");
    }
}

#[test]
fn a_message_is_a_dead_letter_wherever_its_bulk_is() {
    let world = World::new();
    let class = world.connected_class_of(1);
    let asha = class.students[0];
    let mut messages = vec![
        NUMBERS.to_owned(),
        ZEROS.to_owned(),
        r#"('[' || repeat('{"a": null},', 200000) || '0]')::jsonb"#.to_owned(),
        format!("jsonb_build_object('user_id', '{asha}', 'next', {NUMBERS})"),
    ];
    for field in ["user_id", "user_ids", "job", "vars", "v"] {
        messages.push(format!("jsonb_build_object('{field}', {NUMBERS})"));
    }
    let readers = format!(
        "SELECT attendrix.sweep(), attendrix.run_due_summaries(), attendrix.fetch_apod();
         SELECT FROM attendrix.explain_notifications('{asha}'); SELECT FROM attendrix.doctor()"
    );
    world.sql("SELECT attendrix.pause()");
    for queue in QUEUES {
        for message in &messages {
            world.sql(&format!("SELECT pgmq.send('{queue}', {message})"));
        }
    }
    world.sql(&readers);
    world.sql("SELECT attendrix.resume()");
    world.cancel_class(class.id);
    world.wait_until_idle();

    let all = (QUEUES.len() * messages.len()) as i64;
    assert_eq!(world.count("attendrix.dead_letters WHERE reason LIKE '%too large%'"), all);
    world.sql(&readers);
    assert_eq!(world.count("attendrix.retry_dead_letters() WHERE outcome LIKE 'kept%large'"), all);
    for queue in QUEUES {
        assert_eq!(world.count(&format!("pgmq.a_{queue} WHERE message = {NUMBERS}")), 1);
    }
    world.assert_told_once(&class.students, "Algebra");
    world.assert_calendars_match_timetable();
    assert_workers_stayed_small(&world);
}

#[test]
fn huge_headers_are_ignored_and_a_reason_stays_short() {
    let world = World::new();
    let asha = world.connected_class_of(1).students[0];
    for header in ["attendrix_claim", "attendrix_history", "trace"] {
        world.sql(&format!(
            "SELECT pgmq.send(queue, message, jsonb_build_object('{header}', {NUMBERS}))
             FROM (VALUES ('gcal_sync_queue', jsonb_build_object('user_id', '{asha}')),
                          ('scheduled_job_queue', '{{\"job\": \"apod\"}}'),
                          ('notification_queue', jsonb_build_object('user_ids', ARRAY['{asha}'],
                              'notification_type', 'summary_ready', 'dedup_key', '{header}'))
             ) AS sent (queue, message)"
        ));
    }
    world
        .sql("SELECT pgmq.send('notification_queue', jsonb_build_object(repeat('x', 1000000), 1))");
    world.wait_until_idle();
    assert_eq!(world.pushes(asha).len(), 3);
    assert!(world.value::<i32>("SELECT length(reason) FROM attendrix.dead_letters") <= 500);
    assert_workers_stayed_small(&world);
}

#[test]
fn an_argument_is_refused_and_a_generators_result_left_out() {
    let world = World::new();
    let asha = world.add_student("Asha Nair", &[]);
    let vars = format!("jsonb_build_object('organisation_id', {NUMBERS})");
    for call in [
        format!("notify('{{{asha}}}', 'summary_ready', {vars}, 'k')"),
        format!("preview_notification('{asha}', 'summary_ready', {vars})"),
        format!("render_notification('summary_ready', 'direct', {vars})"),
        format!("group_recipients({NUMBERS})"),
        format!("attendance_summary({vars})"),
    ] {
        world.assert_error(&format!("SELECT attendrix.{call}"), "22023", "too large");
    }
    for (table, columns, values) in [
        ("types", "preference", "repeat('x', 5000000)"),
        ("templates", "tone, title, body", "'direct', '', repeat('x', 5000000)"),
    ] {
        let insert = format!(
            "INSERT INTO attendrix.notification_{table} (notification_type, {columns})
             VALUES ('summary_ready', {values})"
        );
        world.assert_error(&insert, "23514", "the limit is");
    }

    world.sql(&format!(
        "CREATE FUNCTION generate(request jsonb) RETURNS jsonb LANGUAGE sql AS $$ SELECT {NUMBERS} $$;
         SELECT attendrix.register_summary_generator('generate(jsonb)'), attendrix.enable_summaries();
         SELECT attendrix.execute_summary_job('quarterly')"
    ));
    eventually("the run is done", || {
        world.count("attendrix.summary_runs WHERE result ? 'omitted_bytes'") == 1
    });
    assert_workers_stayed_small(&world);
}

#[test]
fn an_enrolment_or_an_id_is_a_problem_and_drops_no_course() {
    let world = World::new();
    let class = world.connected_class_of(4);
    let values = [NUMBERS, ZEROS, "to_jsonb(ARRAY[repeat('x', 20000000)])"];
    for (student, value) in class.students.iter().zip(values) {
        world.sql(&format!("UPDATE users SET enrolled_courses = {value} WHERE id = '{student}'"));
    }
    world.sql(
        "INSERT INTO batch_courses (batch_id, course_code, course_id)
         SELECT batch_id, course_code, (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 96) n)
         FROM batch_courses;
         INSERT INTO batches (batch_id, department_id, department_name) VALUES (repeat('b', 3000), '', '')",
    );
    world.sql("SELECT attendrix.sweep(), attendrix.enable_summaries(), attendrix.detach()");
    world.setup();
    world.cancel_class(class.id);
    world.wait_until_idle();

    let kinds: Vec<String> = world.column(
        "SELECT kind FROM attendrix.problems
         WHERE length(subject || detail) < 400 AND detail ~ 'too large|200 bytes' ORDER BY kind",
    );
    assert_eq!(kinds, ["course_id", "enrolment", "enrolment", "enrolment", "organisation_id"]);
    world.assert_told_once(&class.students, "Algebra");
    assert_workers_stayed_small(&world);
}

#[test]
fn names_menus_and_preferences_are_cut() {
    let world = World::new();
    let class = world.connected_class_of(2);
    let asha = class.students[0];
    world.sql(&format!(
        "CREATE TABLE huge AS SELECT repeat('Long ', 8000000) AS words;
         UPDATE users SET full_name = words FROM huge WHERE id = '{asha}';
         UPDATE user_preferences
         SET action_tone = words, language = words, timezone = words, time_format = words,
             user_mess = 'north'
         FROM huge WHERE user_id = '{asha}';
         UPDATE courses SET course_name = 'Algebra ' || words FROM huge;
         INSERT INTO messes SELECT 'north', words FROM huge;
         INSERT INTO mess_menu SELECT 'north', day, 'lunch', words FROM huge, generate_series(1, 7) day;
         INSERT INTO attendrix.meal_times VALUES ('lunch', now() AT TIME ZONE 'Asia/Kolkata' + '20 minutes');
         UPDATE user_google_integrations SET calendar_color_id = words FROM huge"
    ));
    world.change_class(class.id, "venue = 'Room 2'");
    world.sql("SELECT attendrix.evaluate_notifications(), attendrix.sweep()");
    world.wait_until_idle();

    world.assert_told_once(&class.students, "Algebra Long");
    assert!(world.pushes(asha).iter().any(|push| push.data["type"] == "mess_reminder"));
    assert!(world.events(asha)[0].summary.starts_with("Algebra Long"));
    assert_workers_stayed_small(&world);
}

/// To within a tenth, the longest array of some part that a call takes.
fn most(world: &World, part: &str, call: impl Fn(&str) -> String) -> String {
    let array = |count: usize| format!("('[' || repeat('{part},', {count}) || '{part}]')::jsonb");
    let counts = std::iter::successors(Some(1000), |count| Some(count * 11 / 10));
    let mut session = world.new_session();
    let taken = counts.take_while(|&count| {
        assert!(count < 1_000_000, "there is no limit");
        !format!("{:?}", session.batch_execute(&call(&array(count)))).contains("too large")
    });
    array(taken.last().expect("a thousand are taken"))
}

#[test]
fn the_largest_values_that_are_taken_keep_each_process_under_100_mb() {
    let world = World::new();
    let asha = world.add_student("Asha Nair", &[]);
    let group = |all: &str| format!("SELECT attendrix.group_recipients({all})");
    let render = |all: &str| {
        format!(
            "SELECT attendrix.render_notification('summary_ready', 'direct', jsonb_build_object('a', {all}))"
        )
    };
    let message = |all: &str| {
        format!(
            "jsonb_build_object('user_ids', ARRAY['{asha}'], 'notification_type', 'summary_ready',
                                'dedup_key', 'k', 'vars', jsonb_build_object('a', {all}))"
        )
    };
    let read = |all: &str| {
        let body = message(all);
        format!(
            "DO $$ BEGIN ASSERT attendrix_impl.readable_body({body}) IS NOT NULL, 'too large'; END $$"
        )
    };
    let recipient =
        format!(r#"{{"user_id": "{asha}", "title": "", "body": "", "data": {{"a": [0]}}}}"#);
    // What Postgres takes to parse the text is not ours.
    world.sql("CREATE TABLE arguments (id serial, value jsonb)");
    let stored = |array: String| {
        let id: i32 =
            world.value(&format!("INSERT INTO arguments (value) VALUES ({array}) RETURNING id"));
        format!("(SELECT value FROM arguments WHERE id = {id})")
    };
    let mut calls = vec![group(&stored(most(&world, &recipient, group)))];
    for part in ["0", "[]", r#"{"a": 0}"#, &format!("\"{}\"", "x".repeat(1000))] {
        calls.push(render(&stored(most(&world, part, render))));
        let body = message(&most(&world, part, read));
        for queue in QUEUES {
            world.sql(&format!("SELECT pgmq.send('{queue}', {body})"));
        }
    }
    world.wait_until_idle();
    assert_eq!(world.count("attendrix.dead_letters WHERE reason ~ 'the limit is 8 MB'"), 0);
    for name in WORKERS {
        assert_own_memory_stayed_small(world.wait_for_worker(name), name);
    }
    for call in calls {
        let mut session = world.new_session();
        // What is wrong with a value may be found only once it has been read.
        drop(session.batch_execute(&call));
        let pid = session.query_one("SELECT pg_backend_pid()", &[]).unwrap().get(0);
        assert_own_memory_stayed_small(pid, &call);
    }
}
