//! What is particular to FCM.

use attendrix_standins::{Fault, Fcm, Provider, Reply, Route};
use attendrix_tests::{OrFail, eventually};
use serde_json::json;

use crate::support::{Reaching, world};

#[test]
fn one_access_token_serves_until_it_is_refused() {
    let world = world("fcm");
    let students = world.add_students(20, &[]);
    students.iter().for_each(|student| drop(world.add_phone(*student)));
    world.standins.record_requests(true);
    for (text, tokens) in [("One", 1), ("Two", 2)] {
        world.tell(&students, text);
        world.wait_until_idle();
        let asked =
            world.standins.requests().into_iter().filter(|one| one.route == Route::FcmToken);
        assert_eq!(asked.count(), tokens);
        world.standins.fcm().expire_access_tokens();
    }
    assert!(students.iter().all(|student| world.heard(*student) == ["fcm: One", "fcm: Two"]));
}

#[test]
fn a_token_is_not_removed_for_a_fault_that_may_be_ours() {
    let world = world("fcm");
    let asha = world.add_student("Asha Nair", &[]);
    world.add_phone(asha);
    let field = json!({"@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": [{"field": "message.data"}]});
    let with_status = |status, code| {
        let detail = json!({"@type": "type.googleapis.com/google.firebase.fcm.v1.FcmError", "errorCode": code});
        Reply::json(status, &json!({"error": {"details": [detail]}}))
    };
    for (key, refusal, fate) in [
        ("a", Fcm::error("INVALID_ARGUMENT", "Android message is too big"), "failed by fcm"),
        (
            "b",
            Reply::json(400, &json!({"error": {"status": "INVALID_ARGUMENT", "details": [field]}})),
            "failed by fcm",
        ),
        ("c", Reply::json(404, &json!({"error": {"message": "No such project"}})), "tried again"),
        ("d", Fcm::error("QUOTA_EXCEEDED", "Too many"), "tried again"),
        ("e", Fcm::error("SENDER_ID_MISMATCH", "Another project's"), "tried again"),
        // The statuses of these two are not documented.
        ("f", with_status(400, "SENDER_ID_MISMATCH"), "tried again"),
        ("g", with_status(404, "THIRD_PARTY_AUTH_ERROR"), "tried again"),
    ] {
        world.standins.inject(Fault::new(Provider::Fcm, refusal).route(Route::FcmSend));
        world.tell(&[asha], key);
        world.wait_for_fate(asha, key, fate);
        world.standins.clear_faults();
        world.wait_until_idle();
    }
    assert_eq!(world.heard(asha), ["fcm: c", "fcm: d", "fcm: e", "fcm: f", "fcm: g"]);
    world.sql("SELECT attendrix.retry_dead_letters()");
    world.wait_until_idle();
    assert_eq!(world.heard(asha).len(), 7);
}

#[test]
fn another_projects_token_costs_neither_the_students_good_phone_nor_their_mail() {
    let world = world("fcm, email");
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    for student in [asha, ravi] {
        world.standins.fcm().refuse(&world.add_phone(student), "SENDER_ID_MISMATCH");
    }
    world.add_phone(asha);
    world.tell(&[asha, ravi], "Hello");
    world.wait_until_idle();
    assert_eq!([world.heard(asha), world.heard(ravi)], [["fcm: Hello"], ["email: Hello"]]);
    assert_eq!(world.count("attendrix.devices"), 3);
}

#[test]
fn a_wrong_key_file_is_named_and_its_pushes_wait() {
    let world = world("fcm");
    let asha = world.add_student("Asha Nair", &[]);
    world.add_phone(asha);
    let good = Fcm::key_file(world.standins.url());
    let with = |name: &str, value: &str| {
        let mut file = good.clone();
        file[name] = value.into();
        file.to_string()
    };
    for (file, cause) in [
        (json!({"project_info": {}}).to_string(), "google-services.json"),
        (good["private_key"].as_str().unwrap().to_owned(), "it is not JSON"),
        (with("private_key", "hunter2"), "private_key is not a whole RSA key"),
        (with("token_uri", "ftp://127.0.0.1/token"), "token_uri is refused"),
        (with("project_id", "a/../b"), "project_id"),
    ] {
        world.write_file("fcm.json", &file).or_fail();
        let finding = world.finding("fcm credentials");
        assert!(finding.starts_with("error") && finding.contains(cause), "{finding}");
        assert!(!finding.contains("hunter2") && !finding.contains("BEGIN"), "{finding}");
    }
    world.write_file("fcm.json", &with("client_email", "other@example.edu")).or_fail();
    world.terminate_worker("notify");
    world.tell(&[asha], "Hello");
    eventually("doctor() says so", || world.finding("provider fcm").contains("invalid_grant"));
    // As Notepad saves it, and with no reload.
    world.write_file("fcm.json", &format!("\u{feff}{good:#}").replace('\n', "\r\n")).or_fail();
    world.wait_until_idle();
    assert_eq!(world.heard(asha), ["fcm: Hello"]);
}
