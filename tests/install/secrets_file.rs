//! The file of credentials, as the workers read it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use attendrix_standins::ONESIGNAL_API_KEY;
use attendrix_tests::{OrFail, World, eventually};

use crate::support::{notify, wait_until_worker_says};

#[test]
fn a_file_saved_on_windows_and_shared_with_other_programs_works() {
    let world = World::builder().set("attendrix.secrets_file", "").start();
    let mut text = "\u{feff}".to_owned();
    for (n, (key, value)) in world.secrets().or_fail().iter().enumerate() {
        text += &match n % 3 {
            0 => format!("export {key}=\"{value}\"\r\n"),
            1 => format!("  {key} = '{value}'  # don't share\r\n\r\n"),
            _ => format!("# {key}=old\r\n{key}={value} \r\nSENDER=My App costs $5\r\n"),
        };
    }
    let file = world.write_file("messy.env", &text).or_fail();
    world.set("attendrix.secrets_file", file.to_str().unwrap());

    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_class(&algebra, 90);
    world.connect_google(asha);
    notify(&world, asha, "Chess");
    world.wait_until_idle();
    assert_eq!((world.pushes(asha).len(), world.events(asha).len()), (1, 1));
}

#[test]
fn each_fault_of_the_file_is_named_and_mending_it_needs_no_reload() {
    let world = World::builder().without_setup().start();
    let good = fs::read_to_string(world.secrets_file()).or_fail();
    let write = |text: &str| world.write_file("secrets.env", text).or_fail();
    let chmod = |mode| fs::set_permissions(world.secrets_file(), Permissions::from_mode(mode));
    let mut db = world.new_session();
    let mut assert_named = |words: &str| {
        wait_until_worker_says(&mut db, "notify", words);
        let doctor =
            "SELECT FROM attendrix.doctor() WHERE status = 'error' AND strpos(detail, $1) > 0";
        assert!(!world.rows(doctor, &[&words]).is_empty(), "doctor() does not say {words:?}");
    };
    chmod(0o644).or_fail();
    world.setup();
    let asha = world.add_student("Asha Nair", &[]);
    // A worker that started before the change may still hold what it read then.
    world.terminate_worker("notify");
    notify(&world, asha, "Chess");

    assert_named("others can read or write it (mode 0644); chmod it to 0600");
    chmod(0o640).or_fail();
    assert_named("(mode 0640)");
    chmod(0o000).or_fail();
    assert_named("the user that Postgres runs as must own it");
    fs::remove_file(world.secrets_file()).or_fail();
    assert_named("No such file");
    write(&"#".repeat(70_000));
    assert_named("at most 64 kB");
    write(&good.replace(ONESIGNAL_API_KEY, "key$HOME"));
    assert_named("ONESIGNAL_API_KEY has a $");
    write(&good.replace(ONESIGNAL_API_KEY, ""));
    assert_named("ONESIGNAL_API_KEY is missing");
    assert_eq!(world.standins.counts().onesignal.calls, 0);

    write(&good.replace(ONESIGNAL_API_KEY, "an-old-key"));
    eventually("OneSignal has refused the key", || world.standins.counts().onesignal.calls > 0);
    write(&good);
    world.wait_until_idle();
    assert_eq!(world.pushes(asha).len(), 1);
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}
