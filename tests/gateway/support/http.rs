//! One request, with no redirect followed.

use attendrix_sandbox::wait::PATIENCE;
use attendrix_tests::OrFail;
use serde_json::Value;
use ureq::http::{HeaderMap, Request};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

#[track_caller]
pub fn get(url: &str) -> Reply {
    send("GET", url, &[], "")
}

#[track_caller]
pub fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Reply {
    assert!(url.starts_with("http://127.0.0.1:"), "{url} is not one of this test's servers");
    let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE));
    let agent = config.max_redirects(0).http_status_as_error(false).build().new_agent();
    let mut request = Request::builder().method(method).uri(url);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let response = match method {
        "POST" | "PUT" => agent.run(request.body(body).or_fail()),
        _ => agent.run(request.body(()).or_fail()),
    };
    let (head, mut body) = response.or_fail().into_parts();
    Reply {
        status: head.status.as_u16(),
        headers: head.headers,
        body: body.read_to_string().or_fail(),
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().or_fail())
    }

    /// The JSON of a 200.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).or_fail()
    }

    #[track_caller]
    pub fn text_of(&self, field: &str) -> String {
        self.ok()[field].as_str().expect("the reply has this field").to_owned()
    }

    #[track_caller]
    pub fn location(&self) -> String {
        assert!(matches!(self.status, 302 | 303), "not a redirect: {self:?}");
        self.header("location").expect("a redirect has a location").to_owned()
    }

    /// Asserts the status, and words of the `error` that the app shows.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, words: &str) {
        let body: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let says = body["error"].as_str().is_some_and(|error| error.contains(words));
        assert!(self.status == status && says, "expected {status} with {words:?}, got {self:?}");
    }
}
