//! Who may say where credentials are sent, and which addresses they may name.

use attendrix_standins::{Fault, Reply};
use attendrix_tests::{World, eventually};

use crate::support::{notify, wait_until_worker_says};

/// This server has no workers, so no address is ever called.
#[test]
fn only_a_superuser_sets_an_address_and_only_to_https_or_loopback() {
    let world = World::builder().not_preloaded().start();
    world.sql("LOAD 'attendrix_ext'; CREATE ROLE owner; ALTER DATABASE app OWNER TO owner");
    let ours = "pg_settings WHERE name LIKE 'attendrix.%'";
    assert_eq!(
        world.count(&format!(
            "{ours} AND name <> 'attendrix.announce' AND context NOT IN ('sighup', 'postmaster')"
        )),
        0
    );
    let addresses: Vec<String> =
        world.column(&format!("SELECT name FROM {ours} AND name ~ '_ur[li]$' AND name !~ 'smtp'"));
    assert!(addresses.len() >= 7, "{addresses:?}");

    for name in addresses {
        let set = |address: &str| format!("ALTER SYSTEM SET {name} = '{address}'");
        for (address, reason) in [
            ("http://api.example.invalid", "must be https"),
            ("https://user:word@localhost", "must not hold credentials"),
            ("localhost:4010", "not a URL"),
        ] {
            let refusal = world.assert_error(&set(address), "22023", &name);
            assert!(refusal.detail.contains(reason), "{refusal:?}");
        }
        world.sql(&set("https://localhost"));
        world.sql(&set(world.standins.url()));

        world.sql("SET ROLE owner");
        world.assert_error(&set("https://localhost"), "42501", "permission denied");
        for scope in ["", "ALTER DATABASE app", "ALTER ROLE owner"] {
            let statement = format!("{scope} SET {name} = 'https://localhost'");
            world.assert_error(&statement, "55P02", "cannot be changed");
        }
        world.sql("RESET ROLE");
    }
}

#[test]
fn a_bad_address_in_the_file_stops_the_work_and_a_redirect_is_not_followed() {
    let world = World::builder().set("attendrix.onesignal_url", "ftp://127.0.0.1").start();
    let asha = world.add_student("Asha Nair", &[]);
    notify(&world, asha, "Chess");
    let mut db = world.new_session();
    wait_until_worker_says(&mut db, "notify", "attendrix.onesignal_url: a URL must be https");

    let url = world.standins.url();
    let elsewhere = Reply::new(307, "").header("location", format!("{url}/summaries"));
    world.standins.inject(Fault::onesignal(elsewhere));
    world.set("attendrix.onesignal_url", &format!(" {}/ ", url.to_uppercase()));
    wait_until_worker_says(&mut db, "notify", "answered 307");
    world.standins.clear_faults();

    eventually("the push arrives", || world.pushes(asha).len() == 1);
    assert_eq!(world.standins.counts().summary.requests, 0);
}
