//! Which addresses of a source must say how they are protected.

use std::collections::BTreeMap;
use std::net::IpAddr;

/// Whether libpq, given these options, could send the password to another machine with no word on
/// TLS. Its default takes any certificate, or none.
pub fn lacks_sslmode(options: &BTreeMap<String, String>) -> bool {
    let given = |name: &str| options.get(name).filter(|value| !value.is_empty());
    let is_local = |host: &str| {
        host.is_empty()
            || host.starts_with(['/', '@'])
            || host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    };
    let hosts = ["host", "hostaddr"].into_iter().filter_map(given);
    let is_remote = given("service").is_some()
        || hosts.flat_map(|hosts| hosts.split(',')).any(|host| !is_local(host.trim()));
    is_remote && given("sslmode").is_none()
}
