//! `notify()`, `request_calendar_sync()` and announcements, called at the source.

use attendrix_tests::{OrFail, Shutdown};
use uuid::Uuid;

use crate::support::Hosted;

fn with_notes() -> (Hosted, Uuid) {
    let hosted = Hosted::following();
    hosted.sql(
        "INSERT INTO attendrix.notification_types (notification_type) VALUES ('note');
         INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
         SELECT 'note', tone, 'A note', '{{ words }}'
         FROM unnest(ARRAY['direct', 'playful', 'roast', 'motivational']) AS tone",
    );
    let student = hosted.students()[0];
    (hosted, student)
}

fn note(student: Uuid, words: &str) -> String {
    format!(
        "SELECT attendrix.notify(ARRAY['{student}'::uuid], 'note',
                                 jsonb_build_object('words', $${words}$$), $${words}$$)"
    )
}

fn bodies(hosted: &Hosted, student: Uuid) -> Vec<String> {
    let mut bodies: Vec<_> = hosted.pushes(student).iter().map(|push| push.body.clone()).collect();
    bodies.sort();
    bodies
}

#[test]
fn a_call_is_part_of_the_apps_transaction_and_leaves_nothing_behind() {
    let (hosted, student) = with_notes();
    hosted.at_source(&format!("BEGIN; {}; ROLLBACK", note(student, "undone")));
    hosted.at_source(&format!("{0}; {0}", note(student, r"it's \ %L")));
    hosted.settle();
    assert_eq!(bodies(&hosted, student), [r"it's \ %L"]);

    hosted.connect(&[student]);
    let account = hosted.google_account(student);
    account.delete_event(&account.events()[0].id);
    hosted
        .at_source(&format!("SELECT attendrix.request_calendar_sync('{student}', repair => true)"));
    hosted.settle();
    hosted.assert_calendars(&[student]);

    assert_eq!(hosted.source_count("attendrix_source.outbox"), 0);
}

#[test]
fn a_push_to_a_student_who_was_added_in_the_same_transaction_reaches_them() {
    let (hosted, _) = with_notes();
    let student = Uuid::new_v4();
    hosted.at_source(&format!(
        "INSERT INTO users (id, full_name, email) VALUES ('{student}', 'New', 'new@example.edu');
         INSERT INTO user_preferences (user_id, quiet_hours_enabled) VALUES ('{student}', false);
         {}",
        note(student, "Welcome")
    ));
    hosted.settle();
    assert_eq!(bodies(&hosted, student), ["Welcome"]);
}

#[test]
fn a_push_waits_while_the_students_table_has_stopped() {
    let (hosted, _) = with_notes();
    let student = Uuid::new_v4();
    hosted.at_source("ALTER TABLE users RENAME email TO mail");
    hosted.wait_for_complaint("public.users has no column email");
    hosted.at_source(&format!(
        "INSERT INTO users (id, full_name, mail) VALUES ('{student}', 'New', 'new@example.edu');
         INSERT INTO user_preferences (user_id, quiet_hours_enabled) VALUES ('{student}', false);
         {}",
        note(student, "Welcome")
    ));
    hosted.sql("SELECT attendrix.release_changes()");
    hosted.wait_until_idle();
    hosted.at_source("ALTER TABLE users RENAME mail TO email");
    hosted.settle();
    assert_eq!(bodies(&hosted, student), ["Welcome"]);
}

#[test]
fn unfollow_first_makes_the_calls_that_are_in_the_outbox() {
    let (hosted, student) = with_notes();
    hosted.set("attendrix.poll_interval", "60s");
    hosted.terminate_worker("source");
    hosted.sql("SELECT attendrix.release_changes()");
    hosted.at_source(&note(student, "Goodbye"));
    hosted.sql("SELECT attendrix.unfollow()");
    assert_eq!(bodies(&hosted, student), ["Goodbye"]);
    assert_eq!(hosted.source_count("pg_namespace WHERE nspname ~ 'attendrix'"), 0);
}

#[test]
fn an_announcement_has_an_id_by_which_it_is_edited_and_cancelled_there() {
    let hosted = Hosted::following();
    let announce = |title: &str| -> i64 {
        hosted.source_value(&format!(
            "SELECT attendrix.announce('{title}', 'Pay by Friday', batch_id => batch_id,
                                       not_before => now() + interval '1 hour') FROM batches"
        ))
    };
    let (kept, cancelled) = (announce("Fees"), announce("Fines"));
    hosted.settle();
    hosted.at_source(&format!(
        "SELECT attendrix.cancel_announcement({cancelled});
         SELECT attendrix.edit_announcement({kept}, body => 'Pay by Monday', not_before => now())"
    ));
    hosted.settle();
    for student in hosted.students() {
        assert_eq!(bodies(&hosted, student), ["Pay by Monday"]);
    }
    let states = "SELECT format('%s %s', id, state) FROM attendrix.announcements ORDER BY title";
    assert_eq!(
        hosted.column::<String>(states),
        [format!("{kept} sent"), format!("{cancelled} cancelled")]
    );

    hosted.at_source(&format!("SELECT attendrix.cancel_announcement({kept})"));
    hosted.wait_for_complaint("has already left");
}

#[test]
fn a_bad_call_fails_at_the_source_or_is_a_dead_letter_and_a_stranger_may_make_none() {
    let (hosted, student) = with_notes();
    let refused = |statements: &str| {
        hosted.app().batch_execute(statements).unwrap_err().as_db_error().unwrap().to_string()
    };
    assert!(refused("SELECT attendrix.notify('{NULL}', 'note', '{}', 'k')").contains("a NULL"));
    hosted.at_source(
        "CREATE ROLE phone; GRANT phone TO app_owner; GRANT USAGE ON SCHEMA attendrix TO phone",
    );
    assert!(refused(&format!("SET ROLE phone; {}", note(student, "a"))).contains("permission"));

    hosted.at_source(&note(student, "a").replace("'note'", "'nope'"));
    hosted.at_source("INSERT INTO attendrix_source.outbox (call, arguments) VALUES ('drop', '1')");
    hosted.at_source(&note(student, "b"));
    hosted.settle();
    assert_eq!(bodies(&hosted, student), ["b"]);
    assert_eq!(hosted.count("attendrix.dead_letters WHERE reason ~ 'nope'"), 1);
    hosted.wait_for_complaint("there is no call \"drop\"");
}

#[test]
fn more_calls_than_one_look_brings_wait_for_a_companion_that_is_away() {
    let (hosted, student) = with_notes();
    hosted.server.stop(Shutdown::Fast).or_fail();
    let mut words: Vec<String> = (0..620).map(|number| format!("note {number}")).collect();
    hosted.at_source(&words.iter().map(|words| note(student, words) + ";").collect::<String>());
    hosted.server.start().or_fail();
    hosted.settle();
    words.sort();
    assert_eq!(bodies(&hosted, student), words);
}

#[test]
fn an_announcement_is_made_once_though_each_look_brings_it_again() {
    let hosted = Hosted::following();
    // Stands for a deletion that is lost with the link.
    hosted.at_source(
        "CREATE RULE kept AS ON DELETE TO attendrix_source.outbox DO INSTEAD NOTHING;
         SELECT attendrix.announce('Fees', 'Pay by Friday', batch_id => batch_id, urgent => true)
         FROM batches",
    );
    hosted.settle();
    hosted.terminate_worker("source");
    hosted.settle();
    assert_eq!(hosted.source_count("attendrix_source.outbox"), 1);
    assert_eq!(hosted.count("attendrix.announcements"), 1);
    for student in hosted.students() {
        assert_eq!(bodies(&hosted, student), ["Pay by Friday"]);
    }
}

#[test]
fn an_announcement_is_checked_at_the_source_and_one_that_was_long_on_its_way_has_expired() {
    let hosted = Hosted::following();
    for (arguments, words) in [
        ("repeat('ക', 70), 'b', 'c'", "title is 210 bytes long"),
        ("'t', NULL, 'c'", "body must not be NULL"),
        ("'t', 'b', ' '", "course_id must not be blank"),
        ("'t', 'b', 'c', not_before => 'infinity'", "not_before must be finite"),
        ("'t', 'b'", "needs a course_id"),
    ] {
        let error = hosted.app().batch_execute(&format!("SELECT attendrix.announce({arguments})"));
        assert!(error.unwrap_err().as_db_error().unwrap().message().contains(words), "{words}");
    }
    hosted.at_source(
        "SELECT attendrix.announce('Lab', 'Closed today', batch_id => batch_id, urgent => true)
         FROM batches;
         UPDATE attendrix_source.outbox SET made_at = now() - interval '3 days'",
    );
    hosted.settle();
    assert_eq!(hosted.count("attendrix.announcements"), 1);
    assert_eq!(hosted.standins.counts().onesignal.deliveries, 0);
    assert!(hosted.count("attendrix.notification_log WHERE outcome = 'expired'") > 0);
}
