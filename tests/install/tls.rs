//! The workers speak TLS, and check whom to.

use attendrix_standins::{Counts, Standins};
use attendrix_tests::{OrFail, World};

use crate::support::{notify, wait_until_worker_says};

#[test]
fn nothing_is_sent_until_the_certificate_is_trusted_and_then_everything_is() {
    let world = World::builder().tls().set("attendrix.ca_file", "").start();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_class(&algebra, 90);
    world.connect_google(asha);
    notify(&world, asha, "Chess");
    world.sql("SELECT attendrix.fetch_apod()");
    let mut db = world.new_session();
    let trust = |name: &str, pem: &str| {
        world.set("attendrix.ca_file", world.write_file(name, pem).or_fail().to_str().unwrap());
    };

    for worker in ["calendar", "notify", "job"] {
        wait_until_worker_says(&mut db, worker, "invalid peer certificate: UnknownIssuer");
    }
    trust("empty.pem", "no certificate here");
    wait_until_worker_says(&mut db, "notify", "holds no PEM certificate");
    // It has the same name as the real authority, and another key.
    trust("impostor.pem", Standins::start_tls().ca_pem().unwrap());
    wait_until_worker_says(&mut db, "notify", "invalid peer certificate: BadSignature");
    assert_eq!(world.standins.counts(), Counts::default());

    trust(
        "windows.pem",
        &format!("Our CA\n{}", world.standins.ca_pem().unwrap()).replace('\n', "\r\n"),
    );
    world.wait_until_idle();
    assert!(world.standins.url().starts_with("https://"));
    assert_eq!((world.pushes(asha).len(), world.events(asha).len()), (1, 1));
    assert!(world.count("apod") > 0);
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}
