//! A coordinator writes to a course, a group or a batch.

use attendrix_tests::{BATCH, Course, OrFail, World, eventually};
use serde_json::json;
use uuid::Uuid;

use crate::support::Pushing;

const ORDINARY: &str = "staff_announcement";
const URGENT: &str = "urgent_announcement";
const LATER: &str = ", not_before => now() + interval '1 hour'";

/// `more` is further arguments, each after a comma.
fn announce(world: &World, course: &Course, body: &str, more: &str) -> i64 {
    let call = format!("SELECT attendrix.announce('Notice', $1, course_id => $2{more})");
    world.value_with(&call, &[&body, &course.id])
}

fn send_now(world: &World, id: i64) {
    world.sql(&format!("SELECT attendrix.edit_announcement({id}, not_before => now())"));
}

/// Its state, and the counts that are not zero.
fn tally(world: &World, id: i64) -> String {
    world.value(&format!(
        "SELECT concat_ws(' ', state, (
             SELECT string_agg(key || '=' || value, ' ' ORDER BY key) FROM jsonb_each(to_jsonb(a))
             WHERE jsonb_typeof(value) = 'number' AND value <> '0' AND key <> 'id'))
         FROM attendrix.announcements a WHERE id = {id}"
    ))
}

fn algebra_with_two() -> (World, Course, Uuid, Uuid) {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let students = world.add_students(2, &[&algebra]);
    (world, algebra, students[0], students[1])
}

#[test]
fn an_audience_is_the_students_who_match_all_that_is_given() {
    let world = World::new();
    let (algebra, biology) = (world.add_course("Algebra"), world.add_course("Biology"));
    let (in_algebra, in_biology) =
        (json!({"courseId": algebra.id}), json!({"courseId": biology.id}));
    let moved = json!({"courseId": algebra.id, "labSubBatch": {"subBatch": "A"}});
    world.sql(
        "INSERT INTO batches (batch_id, department_id, department_name, semester_id)
               SELECT 'B2', 'EE', 'Electrical', semester_id FROM batches",
    );
    // Nothing of this is published yet when the audiences are asked for.
    world.sql("BEGIN");
    for (name, role, batch, group, courses) in [
        ("a", "student", BATCH, Some("A"), json!([in_algebra, in_biology])),
        ("b", "student", BATCH, Some("B"), json!([in_algebra])),
        ("moved", "student", BATCH, Some("B"), json!([moved])),
        ("ungrouped", "student", BATCH, None, json!([moved])),
        ("idle", "student", BATCH, Some("A"), json!([])),
        ("guest", "student", "B2", Some("A"), json!([in_algebra])),
        ("staff", "faculty", BATCH, None, json!([])),
    ] {
        world.sql(&format!(
            "INSERT INTO users (id, email, full_name, role, batch_id, lab_group, enrolled_courses)
             VALUES (gen_random_uuid(), '{name}@example.edu', '{name}', '{role}', '{batch}',
                     nullif('{}', ''), '{courses}')",
            group.unwrap_or_default()
        ));
    }
    let assert_audiences = || {
        for (arguments, names) in [
            (format!("'{}'", algebra.id), "a b guest moved ungrouped"),
            (format!("' {} ', ' a'", algebra.id), "a guest moved ungrouped"),
            (format!("'{}', 'A', '{BATCH}'", algebra.id), "a moved ungrouped"),
            (format!("'{}', batch_id => 'B2'", biology.id), ""),
            (format!("batch_id => '{BATCH}'"), "a b idle moved ungrouped"),
            (format!("lab_group => 'a', batch_id => '{BATCH}'"), "a idle ungrouped"),
            ("lab_group => 'B'".to_owned(), "b moved"),
            (String::new(), "a b guest idle moved ungrouped"),
        ] {
            let found: Vec<String> = world.column(&format!(
                "SELECT full_name FROM attendrix.audience({arguments}) AS listed
                 JOIN users ON id = listed ORDER BY 1"
            ));
            assert_eq!(found.join(" "), names, "{arguments}");
        }
    };
    assert_audiences();
    world.sql("COMMIT");
    world.wait_until_idle();
    assert_audiences();
    world.sql("DELETE FROM users WHERE full_name = 'guest'");
    assert_eq!(world.count("attendrix.audience(batch_id => 'B2')"), 0);
}

#[test]
fn a_teacher_is_in_no_audience() {
    let (world, algebra, _, _) = algebra_with_two();
    let tutor = world.add_students(1, &[])[0];
    world.sql(&format!(
        "DROP VIEW IF EXISTS attendrix_app.teachers;
         CREATE VIEW attendrix_app.teachers AS
         SELECT '{tutor}'::uuid AS user_id, '{}'::text AS course_id",
        algebra.id
    ));
    world.setup();
    eventually("they teach", || world.count("attendrix_impl.enrolment WHERE is_teacher") == 1);
    for arguments in [format!("'{}'", algebra.id), format!("batch_id => '{BATCH}'")] {
        assert_eq!(world.count(&format!("attendrix.audience({arguments})")), 2, "{arguments}");
    }
}

#[test]
fn one_that_is_corrected_arrives_once_for_those_enrolled_when_it_leaves() {
    let (world, algebra, stays, drops) = algebra_with_two();
    let (joins, outsider) = (world.add_students(1, &[])[0], world.add_students(1, &[])[0]);
    let id = announce(&world, &algebra, "Room 12", LATER);
    world.sql(&format!("SELECT attendrix.edit_announcement({id}, body => 'Room 21')"));
    world.wait_until_idle();
    assert_eq!(tally(&world, id), "waiting");
    world.assert_fate(stays, ORDINARY, "pending");
    assert_eq!(world.fates(outsider, ORDINARY), [""; 0]);

    world.enrol(drops, &[]);
    world.enrol(joins, &[&algebra]);
    world.sql(&format!(
        "SELECT attendrix.edit_announcement({id}, 'Lab moved', not_before => now() + '200 ms')"
    ));
    eventually("it is sent", || tally(&world, id) == "sent accepted=2 students=2");
    for student in [stays, joins] {
        let push = world.only(student, ORDINARY);
        assert_eq!((&*push.title, &*push.body), ("Lab moved", "Room 21"));
        assert_eq!(push.data["id"], id.to_string());
    }
    assert!(world.pushes(drops).is_empty() && world.pushes(outsider).is_empty());
    for call in ["edit_announcement({}, 'Late')", "cancel_announcement({})"] {
        let call = format!("SELECT attendrix.{}", call.replace("{}", &id.to_string()));
        world.assert_error(&call, "55000", "has already left");
    }
}

#[test]
fn one_that_is_cancelled_or_rolled_back_reaches_nobody() {
    let (world, algebra, first, _) = algebra_with_two();
    world.sql("BEGIN");
    announce(&world, &algebra, "Rolled back", "");
    world.sql("ROLLBACK; BEGIN");
    let id = announce(&world, &algebra, "Cancelled", "");
    let cancel = format!("SELECT attendrix.cancel_announcement({id});");
    world.sql(&format!("{cancel} COMMIT; {cancel}"));
    world.assert_error(
        &format!("SELECT attendrix.edit_announcement({id}, 'x')"),
        "55000",
        "cancelled",
    );
    announce(&world, &algebra, "Sent", "");
    world.wait_until_idle();
    assert_eq!(world.bodies(first), ["Sent"]);
    assert_eq!(tally(&world, id), "cancelled");
}

#[test]
fn an_open_correction_holds_back_only_its_own_announcement() {
    let (world, algebra, first, _) = algebra_with_two();
    world.pause_pushes();
    let id = announce(&world, &algebra, "Wrong", "");
    let mut author = world.new_session();
    let edit = format!("BEGIN; SELECT attendrix.edit_announcement({id}, body => 'Right')");
    author.batch_execute(&edit).or_fail();
    announce(&world, &algebra, "Another", "");
    world.resume_pushes();
    eventually("the other arrives", || world.bodies(first) == ["Another"]);
    author.batch_execute("COMMIT").or_fail();
    world.wait_until_idle();
    assert_eq!(world.bodies(first), ["Another", "Right"]);
}

#[test]
fn only_an_urgent_one_passes_quiet_hours_and_the_cap_and_none_passes_a_switch() {
    let world = World::builder().set("attendrix.push_cap", "1").start().with_own_types();
    let algebra = world.add_course("Algebra");
    let [awake, asleep, full, off] = world.add_students(4, &[&algebra])[..] else { unreachable!() };
    world.quiet_for(asleep, "3 hours");
    world.prefer(off, "notifications_enabled = false");
    world.announce(&[full], "alarm", "Earlier");
    world.wait_until_idle();

    let ordinary = announce(&world, &algebra, "Ordinary", "");
    world.wait_until_idle();
    assert_eq!(tally(&world, ordinary), "sending accepted=1 held=2 students=4 switched_off=1");
    world.assert_fate(asleep, ORDINARY, "held: held: quiet hours");
    world.assert_fate(full, ORDINARY, "held: held: capped");

    let urgent = announce(&world, &algebra, "Urgent", ", urgent => true");
    world.wait_until_idle();
    assert_eq!(tally(&world, urgent), "sent accepted=3 students=4 switched_off=1");
    for student in [awake, asleep, full] {
        assert_eq!(world.only(student, URGENT).body, "Urgent");
    }

    world.set("attendrix.push_cap", "0");
    world.sql(&format!("SELECT attendrix.cancel_announcement({ordinary}, stop_rest => true)"));
    world.hurry(ORDINARY);
    world.wait_until_idle();
    assert_eq!(tally(&world, ordinary), "stopped accepted=1 obsolete=2 students=4 switched_off=1");
    assert!(world.pushes(off).is_empty() && world.got(full, ORDINARY).is_empty());
}

#[test]
fn text_stays_text_and_a_batch_shares_one_call() {
    let world = World::new();
    let crowd = world.add_crowd(300);
    world.prefer(crowd[0], "action_tone = 'roast'");
    let (title, body) = ("=1+1\n<b>R&D</b>", "{{ first_name }} {% if x %}\n'a' \"b\" \\n മലയാളം");
    world.rows("SELECT attendrix.announce($1, $2, batch_id => $3)", &[&title, &body, &BATCH]);
    world.wait_until_idle();
    for student in crowd {
        let push = world.only(student, ORDINARY);
        // OneSignal would run braces as Liquid, so its client parts them with an invisible space.
        let shown = push.body.replace('\u{200b}', "");
        assert_eq!((&*push.title, &*shown), ("=1+1 <b>R&D</b>", body));
    }
    assert_eq!(
        world.count("(SELECT DISTINCT idempotency_key FROM attendrix.notification_log) k"),
        1
    );
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let world = World::new();
    for (call, sqlstate, words) in [
        ("announce('T', 'B')", "22023", "needs a course_id, a lab_group or a batch_id"),
        ("announce('T', 'B', '', batch_id => 'B1')", "22023", "course_id must not be blank"),
        ("announce('T', 'B', repeat('c', 201))", "22023", "course_id is too long"),
        ("announce(NULL, 'B', 'C')", "22004", "title must not be NULL"),
        ("announce('T', E' \\n\\u00a0', 'C')", "22004", "body must not be NULL or empty"),
        ("announce(repeat('é', 101), 'B', 'C')", "22023", "title is 202 bytes long"),
        ("announce('T', repeat('b', 1001), 'C')", "22023", "room for 1000"),
        ("announce('T', 'B', 'C', not_before => 'infinity')", "22023", "must be finite"),
        ("announce('T', 'B', 'C', not_before => now() + '2 years')", "22023", "a year ahead"),
        ("audience(lab_group => ' ')", "22023", "lab_group must not be blank"),
        ("edit_announcement(404, 'T')", "P0002", "no announcement with id 404"),
        ("edit_announcement(404, body => '')", "22004", "body must not be"),
        ("cancel_announcement(NULL)", "22004", "id must not be NULL"),
    ] {
        world.assert_error(&format!("SELECT attendrix.{call}"), sqlstate, words);
    }
    let mut psql = world.server.psql();
    let said = psql.args(["-c", "SELECT attendrix.announce('T', 'B', 'typo')"]).output().or_fail();
    assert!(String::from_utf8_lossy(&said.stderr).contains("no student is in the audience"));
    world.wait_until_idle();
    assert_eq!(world.column::<String>("SELECT state FROM attendrix.announcements"), ["sent"]);
}

#[test]
fn an_audience_that_cannot_be_read_waits_and_says_why() {
    let (world, algebra, first, _) = algebra_with_two();
    let elsewhere = world.add_students(1, &[])[0];
    world.wait_until_idle();
    let view: String = world.value("SELECT pg_get_viewdef('attendrix_app.students')");
    let view = view.trim_end_matches(';');
    let replace = "CREATE OR REPLACE VIEW attendrix_app.students AS";
    world.sql(&format!(
        "{replace} SELECT * FROM ({view}) AS stock
         WHERE CASE WHEN user_id = '{elsewhere}' THEN full_name::integer > 0 ELSE true END"
    ));
    let id: i64 =
        world.value(&format!("SELECT attendrix.announce('T', 'Batch', batch_id => '{BATCH}')"));
    announce(&world, &algebra, "Course", "");
    eventually("the course has its own", || world.bodies(first) == ["Course"]);
    let waits = "attendrix.announcements WHERE state = 'waiting' AND last_error ~ 'invalid input'";
    assert_eq!(world.count(waits), 1);
    let backlog = "attendrix.queues WHERE queue = 'notification_queue' AND depth = 1";
    eventually("it shows as a backlog", || world.count(backlog) == 1);

    world.sql(&format!("{replace} {view}"));
    send_now(&world, id);
    world.wait_until_idle();
    assert_eq!(tally(&world, id), "sent accepted=3 students=3");
}

#[test]
fn one_that_is_given_up_says_so_and_is_retried_an_hour_later_unless_it_was_cancelled() {
    let (world, algebra, first, _) = algebra_with_two();
    world.set("attendrix.max_attempts", "1");
    world.sql(
        "ALTER TABLE attendrix.notification_log ADD CONSTRAINT barred CHECK (false) NOT VALID",
    );
    let [kept, dropped] = ["Kept", "Dropped"].map(|body| announce(&world, &algebra, body, ""));
    let failed = "attendrix.announcements WHERE state = 'failed' AND last_error ~ 'barred'";
    eventually("both are given up", || world.count(failed) == 2);

    world.sql(&format!(
        "ALTER TABLE attendrix.notification_log DROP CONSTRAINT barred;
         SELECT attendrix.cancel_announcement({dropped}), attendrix.sweep()"
    ));
    let letters = "SELECT subject FROM attendrix.dead_letters";
    assert_eq!(world.column::<String>(letters), [kept.to_string()]);
    world.sql("SELECT attendrix.sweep(now() + '1 hour')");
    world.wait_until_idle();
    assert_eq!(world.bodies(first), ["Kept"]);
}

#[test]
fn the_apps_role_may_do_all_of_it_and_old_ones_are_pruned() {
    let (world, algebra, first, _) = algebra_with_two();
    world.sql("SET ROLE attendrix_app");
    let [sent, cancelled, waiting] = [(); 3].map(|()| announce(&world, &algebra, "Hello", LATER));
    send_now(&world, sent);
    world.sql(&format!("SELECT attendrix.cancel_announcement({cancelled})"));
    eventually("it is sent", || tally(&world, sent) == "sent accepted=2 students=2");
    assert_eq!(world.count("attendrix.audience()"), 2);
    world.sql("RESET ROLE");
    assert_eq!(world.bodies(first), ["Hello"]);

    let kept = || {
        world.sql("SELECT attendrix.prune(now() + interval '40 days')");
        world.column::<i64>("SELECT id FROM attendrix.announcements ORDER BY id")
    };
    assert_eq!(kept(), [sent, waiting]);
    world.sql("UPDATE attendrix_impl.announcement SET expires_at = expires_at - interval '3 days'");
    assert_eq!(kept(), [waiting]);
}
