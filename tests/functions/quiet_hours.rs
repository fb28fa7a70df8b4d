//! `quiet_hours_allows`.

use attendrix_tests::World;

use crate::plain;

const NIGHT: &str = "'2027-01-04 23:00+05:30', '22:00', '07:00'";

fn allows(world: &World, arguments: &str) -> Option<bool> {
    world.value(&format!("SELECT attendrix.quiet_hours_allows({arguments})"))
}

#[test]
fn the_start_is_quiet_and_the_end_is_not() {
    let world = plain();
    // The session's own zone plays no part.
    world.sql("SET TimeZone = 'America/Lima'");
    for (time, window, allowed) in [
        ("21:59:59.999999", "'22:00', '07:00'", true),
        ("22:00", "'22:00', '07:00'", false),
        ("00:00", "'22:00', '07:00'", false),
        ("06:59:59.999999", "'22:00', '07:00'", false),
        ("07:00", "'22:00', '07:00'", true),
        ("12:59", "'13:00', '15:00'", true),
        ("13:00", "'13:00', '15:00'", false),
        ("15:00", "'13:00', '15:00'", true),
        ("23:59:59.999999", "'22:00', '24:00'", false),
        ("00:00", "'22:00', '24:00'", true),
        ("00:00", "'24:00', '07:00'", false),
        ("12:00", "'00:00', '24:00'", false),
        ("23:59:59.999999", "'00:00', '24:00'", false),
        ("22:00", "'22:00', '22:00'", true),
        ("00:00", "'24:00', '24:00'", true),
        ("23:00", "NULL, '07:00'", true),
        ("23:00", "'22:00', NULL", true),
    ] {
        let arguments = format!("'daily_brief', '2027-01-04 {time}+05:30', {window}");
        assert_eq!(allows(&world, &arguments), Some(allowed), "{arguments}");
    }
    assert_eq!(allows(&world, "'daily_brief', NULL, '22:00', '07:00'"), None);
    for at in ["infinity", "-infinity", "294276-01-01"] {
        let call = format!("SELECT attendrix.quiet_hours_allows('x', '{at}', '22:00', '07:00')");
        world.assert_error(&call, "22008", "out of range");
    }
}

#[test]
fn class_and_mess_pushes_bypass_and_the_others_do_not() {
    let world = plain();
    for kind in [
        "'class_reminder'",
        "'class_cancelled'",
        "'class_rescheduled'",
        "'extra_class_added'",
        "'mess_reminder'",
        "E' Class_Reminder\\r\\n'",
    ] {
        assert_eq!(allows(&world, &format!("{kind}, {NIGHT}")), Some(true), "{kind}");
    }
    for kind in [
        "'task_published'",
        "'task_due_soon'",
        "'exam_reminder'",
        "'daily_brief'",
        "'attendance_alert'",
        "'weekly_summary'",
        "'fire_drill'",
        "''",
        "NULL",
    ] {
        assert_eq!(allows(&world, &format!("{kind}, {NIGHT}")), Some(false), "{kind}");
    }
    world.sql("INSERT INTO attendrix.notification_types (notification_type, quiet_hours) VALUES ('fire_drill', 'bypass')");
    assert_eq!(allows(&world, &format!("'fire_drill', {NIGHT}")), Some(true));
}

#[test]
fn the_window_is_read_in_a_region_and_never_in_an_abbreviation_or_offset() {
    let world = plain();
    for (zone, allowed) in [
        ("'Asia/Kolkata'", false),
        ("'Asia/Calcutta'", false),
        ("E' asia/kolkata\\n'", false),
        ("NULL", false),
        ("'UTC'", true),
        ("'utc'", true),
        ("'America/New_York'", true),
        ("'Pacific/Auckland'", false),
    ] {
        assert_eq!(allows(&world, &format!("'x', {NIGHT}, {zone}")), Some(allowed), "{zone}");
    }
    for zone in ["IST", "EST", "CET", "UTC+5:30", "+05:30", "Etc/GMT+5", "Asia/Kochi", ""] {
        let call =
            format!("SELECT attendrix.quiet_hours_allows('class_reminder', {NIGHT}, '{zone}')");
        let error = world.assert_error(&call, "22023", &format!("time zone \"{zone}\""));
        assert!(error.hint.contains("Asia/Kolkata"), "{error:?}");
    }

    // New York has 01:30 twice on 7 November 2027, and no 02:30 on 14 March.
    for (at, window, allowed) in [
        ("2027-11-07 05:30Z", "'01:00', '02:00'", false),
        ("2027-11-07 06:30Z", "'01:00', '02:00'", false),
        ("2027-11-07 07:00Z", "'01:00', '02:00'", true),
        ("2027-03-14 06:59Z", "'22:00', '02:30'", false),
        ("2027-03-14 07:00Z", "'22:00', '02:30'", true),
    ] {
        let arguments = format!("'x', '{at}', {window}, 'America/New_York'");
        assert_eq!(allows(&world, &arguments), Some(allowed), "{arguments}");
    }
}
