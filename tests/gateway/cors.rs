//! What a browser lets the web app do.

use crate::support::{AUTH, Site, WEB, send};

const ALLOW_ORIGIN: &str = "access-control-allow-origin";

#[test]
fn only_listed_origins_may_call_and_they_can_read_errors() {
    let site = Site::with(&["--origin", "https://other.example.edu,https://APP.example.edu:443/"]);
    let url = site.url(&format!("/functions/v1/{AUTH}"));
    let asked = "apikey,authorization,content-type,x-client-info";
    let preflight = |origin| {
        let headers = [
            ("origin", origin),
            ("access-control-request-method", "POST"),
            ("access-control-request-headers", asked),
        ];
        send("OPTIONS", &url, &headers, "")
    };

    let ours = preflight(WEB);
    assert_eq!((ours.status, ours.header(ALLOW_ORIGIN)), (200, Some(WEB)));
    assert_eq!(ours.header("access-control-allow-methods"), Some("GET,POST,PUT,DELETE"));
    assert_eq!(ours.header("access-control-allow-headers"), Some(asked));
    assert!(ours.header("vary").unwrap().contains("origin"));
    for foreign in ["https://app.example.edu.elsewhere.example", "http://app.example.edu", "null"] {
        assert_eq!(preflight(foreign).header(ALLOW_ORIGIN), None);
    }

    let refused = send("POST", &url, &[("origin", WEB)], "");
    assert_eq!((refused.status, refused.header(ALLOW_ORIGIN)), (401, Some(WEB)));
}
