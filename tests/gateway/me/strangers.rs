//! No token reads or changes another student's data.

use serde_json::{Value, json};
use uuid::Uuid;

use super::{App, Campus};
use crate::support::{jwt, send};

#[test]
fn every_operation_wants_a_token_and_serves_only_its_student() {
    let Campus { site, asha, ravi, secrets, .. } = &Campus::new();
    let app = App::new(site);
    let of_ravi = || {
        site.wait_until_idle();
        let mut whole = app.get(*ravi, "/me/export");
        whole["exported_at"].take();
        whole
    };
    let before = of_ravi();
    let (his_device, his_key) =
        (&before["devices"][0]["id"], &before["notifications"][0]["dedup_key"]);
    let forged = jwt::sign(&jwt::claims(*asha), "another secret of some thirty-two bytes");

    for (method, path) in app.operations() {
        let path = path.replace("{id}", &his_device.to_string()).replace("{period_key}", "2025-Q2");
        let target = format!("{path}?user_id={ravi}");
        let body = match (method.as_str(), path.as_str()) {
            ("POST", "/me/inbox/read") => json!({"dedup_key": his_key}),
            ("POST", "/me/devices") => json!({"channel": "fcm", "address": {"token": "hers"}}),
            ("PUT", _) => json!({"news": false}),
            _ => Value::Null,
        };
        for token in ["", &forged] {
            assert_eq!(
                app.call_with(token, &method, &target, body.clone()).status,
                401,
                "{method} {path}"
            );
        }
        let nobodys = app.call(Uuid::new_v4(), &method, &target, body.clone()).body;
        let hers = app.call(*asha, &method, &target, body.clone()).ok().to_string();
        let his = [ravi.to_string(), "Ravi".into(), "Botany".into(), "T102".into()];
        for word in his.iter().chain(secrets) {
            assert!(
                !hers.contains(word) && !nobodys.contains(word),
                "{method} {path} shows {word}: {hers}"
            );
        }
        assert!(!nobodys.contains("Algebra"), "{nobodys}");
        if ["POST", "PUT"].contains(&method.as_str()) {
            app.call(*asha, &method, &path, json!({"user_id": ravi}))
                .assert_refused(403, "user_id");
        }
        // A revocation that is not done when she begins to connect again waits ten minutes for her.
        site.wait_until_idle();
    }
    assert_eq!(of_ravi(), before);
}

#[test]
fn the_document_lists_every_route_and_method() {
    let site = crate::support::Site::new();
    let listed = App::new(&site).operations();
    let source = include_str!("../../../crates/gateway/src/routes/me.rs");
    let (_, table) = source.split_once("let routes").unwrap();
    let routes =
        table.lines().skip(1).map_while(|line| line.trim().strip_prefix("(\"")?.split('"').next());
    let mut served = Vec::new();
    for path in routes.filter(|path| *path != "openapi.json").map(|path| format!("/me/{path}")) {
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            let status = send(method, &site.url(&path.replace(['{', '}'], "")), &[], "").status;
            served.extend((status != 405).then(|| (method.to_owned(), path.clone())));
        }
    }
    served.sort_by(|one, other| (&one.1, &one.0).cmp(&(&other.1, &other.0)));
    assert_eq!(served, listed);
}
