//! One request to a server of the test's own.

use attendrix_sandbox::wait::PATIENCE;
use ureq::http::{Request, Response};

use crate::OrFail;

/// Only a POST sends `form`. Any status is a reply, and no redirect is followed.
#[track_caller]
pub fn request(method: &str, url: &str, form: &str) -> Response<String> {
    assert!(url.starts_with("http://127.0.0.1:"), "{url} is not on this machine");
    let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE));
    let agent = config.max_redirects(0).http_status_as_error(false).build().new_agent();
    let request = Request::builder().method(method).uri(url);
    let response = match method {
        "POST" => {
            let kind = "application/x-www-form-urlencoded";
            agent.run(request.header("content-type", kind).body(form).or_fail())
        }
        _ => agent.run(request.body(()).or_fail()),
    };
    response.or_fail().map(|mut body| body.read_to_string().or_fail())
}
