//! Students who go missing: silence at once, and erasure only later.

use attendrix_tests::{World, eventually};

use crate::support::{Story, add_notice_type, bodies, diagnosis, notify, wait_for};

fn world() -> World {
    World::builder().set("attendrix.erasure_delay", "10min").start()
}

fn let_ten_minutes_pass(world: &World) {
    world.wait_until_idle();
    world.sql("UPDATE attendrix_impl.missing_student SET since = since - interval '10 minutes'");
    world.wait_until_idle();
}

#[test]
fn a_deleted_student_gets_nothing_at_once_and_is_erased_after_the_delay() {
    let world = world();
    add_notice_type(&world);
    let story = Story::begin(&world);
    let asha = story.asha;
    let secret: String = world.value_with("SELECT attendrix.create_calendar_feed($1)", &[&asha]);
    world.sql("DELETE FROM users");
    assert!(world.value_with::<bool>("SELECT attendrix.calendar_feed($1) IS NULL", &[&secret]));
    notify(&world, &[asha], "Hello", "hello");
    world.cancel_class(story.class);
    diagnosis(&world, "missing students", "warning", "erased after 10min", "fix");
    world.wait_until_idle();
    assert_eq!((world.events(asha).len(), world.count("attendrix.calendars")), (1, 1));
    assert!(!world.google_account(asha).is_revoked());

    let_ten_minutes_pass(&world);
    eventually("her grant is revoked", || world.google_account(asha).is_revoked());
    assert_eq!(world.count("attendrix.calendars"), 0);
    assert_eq!(world.count("attendrix.notification_log WHERE outcome <> 'obsolete'"), 0);
    assert_eq!(bodies(&world, asha), [""; 0]);
}

#[test]
fn students_who_are_loaded_again_keep_all_they_had() {
    let world = world();
    let story = Story::begin(&world);
    let secret: String =
        world.value_with("SELECT attendrix.create_calendar_feed($1)", &[&story.asha]);
    world.sql("CREATE TABLE kept AS TABLE users");
    let load = "INSERT INTO users TABLE kept";
    for (round, transactions) in [
        vec![format!("DELETE FROM users; {load}")],
        vec![format!("TRUNCATE users CASCADE; {load}")],
        vec!["DELETE FROM users".into(), load.into()],
        vec!["TRUNCATE users CASCADE".into(), load.into()],
    ]
    .into_iter()
    .enumerate()
    {
        for transaction in transactions {
            world.sql(&transaction);
            world.wait_until_idle();
        }
        let_ten_minutes_pass(&world);
        assert!(!world.google_account(story.asha).is_revoked());
        assert_eq!(world.count("user_google_integrations WHERE sync_status = 'active'"), 1);
        assert!(world.value_with::<bool>("SELECT attendrix.calendar_feed($1) <> '[]'", &[&secret]));
        story.assert_followed(&world, &format!("Hall {round}"));
    }
}

#[test]
fn many_missing_students_wait_for_a_person() {
    let world = world();
    let story = Story::begin(&world);
    world.add_students(30, &[&story.algebra]);
    let students = world.connect_everyone();
    world.wait_until_idle();
    world.rows("DELETE FROM users WHERE id <> $1", &[&story.asha]);
    let_ten_minutes_pass(&world);
    diagnosis(&world, "missing students", "error", "30 students", "erase_missing_students");
    assert_eq!(world.count("attendrix.calendars WHERE status = 'active'"), 31);

    assert_eq!(world.value::<i64>("SELECT attendrix.erase_missing_students()"), 30);
    world.wait_until_idle();
    for student in students {
        assert_eq!(world.google_account(student).is_revoked(), student != story.asha);
    }
    assert_eq!(world.value::<i64>("SELECT attendrix.erase_missing_students()"), 0);
}

#[test]
fn deleting_ones_own_google_row_disconnects_at_once_but_deleting_everyones_does_not() {
    let world = world();
    let story = Story::begin(&world);
    world.add_students(21, &[]);
    world.connect_everyone();
    world.wait_until_idle();
    world.rows("DELETE FROM user_google_integrations WHERE user_id = $1", &[&story.asha]);
    eventually("her grant is revoked", || world.google_account(story.asha).is_revoked());

    world.sql("DELETE FROM user_google_integrations");
    world.wait_until_idle();
    assert_eq!(world.count("attendrix.calendars WHERE status = 'active'"), 21);
    assert_eq!(world.count("attendrix.problems WHERE kind = 'google_row'"), 21);
}

#[test]
fn students_whom_a_view_hides_are_not_erased_but_one_whose_row_goes_is() {
    let world = world();
    let story = Story::begin(&world);
    let others = world.add_students(40, &[&story.algebra]);
    world.connect_everyone();
    world.wait_until_idle();
    let stock: String = world.value("SELECT rtrim(pg_get_viewdef('attendrix_app.students'), ';')");
    world.sql(&format!(
        "CREATE OR REPLACE VIEW attendrix_app.students AS
         SELECT * FROM ({stock}) s WHERE full_name !~ '^Student[1-8] ';
         SELECT attendrix.sweep()"
    ));
    let_ten_minutes_pass(&world);
    diagnosis(&world, "missing students", "warning", "8 hidden", "erase_missing_students");
    assert_eq!(world.count("attendrix.calendars WHERE status = 'active'"), 41);

    world.rows("DELETE FROM users WHERE id = $1", &[&others[0]]);
    let_ten_minutes_pass(&world);
    eventually("one grant is revoked", || world.google_account(others[0]).is_revoked());
    assert_eq!(world.count("attendrix.calendars WHERE status = 'active'"), 40);
    assert!(others[1..].iter().all(|student| !world.google_account(*student).is_revoked()));

    let erase = "DELETE FROM users WHERE full_name ~ '^Student2'; SELECT attendrix.erase_missing_students()";
    world.sql(erase);
    world.wait_until_idle();
    assert_eq!(world.count("attendrix.doctor() WHERE name = 'missing students'"), 0);
}

/// A failed write of a status is tried again only after a minute, unless the return is noticed.
#[test]
fn a_google_row_comes_back_though_its_user_was_away_when_it_was_written() {
    let world = World::builder().with_defaults().set("attendrix.settle_delay", "0").start();
    let Story { asha, .. } = Story::begin(&world);
    world.sql("CREATE TABLE kept AS TABLE users");
    for is_sync_on in [true, false] {
        world.rows("UPDATE user_google_integrations SET is_sync_enabled = $1", &[&is_sync_on]);
        world.wait_until_idle();
        // The write that the worker would make, at the moment at which it must fail.
        world.sql(&format!(
            "DELETE FROM users; SELECT attendrix_impl.try_to_show_status('{asha}', '{{\"connecting\": true}}')"
        ));
        wait_for(
            &world,
            "attendrix.jobs WHERE last_error ~ 'foreign key' AND due_at > now() + '50 s'",
        );

        world.sql("INSERT INTO users TABLE kept");
        world.wait_until_idle();
        assert_eq!(world.count("attendrix.jobs WHERE due_at > now() + '10 s'"), 0);
        let row = format!("sync_status = 'active' AND is_sync_enabled = {is_sync_on}");
        wait_for(&world, &format!("user_google_integrations WHERE {row}"));
    }
}
