//! Request rates, in a fixed amount of memory.

use std::hash::{BuildHasher, Hash, RandomState};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU32;

use axum::http::HeaderMap;
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::options::Options;
use crate::refusal::Refusal;

/// Four times what the mail server is given by default, and enough for a lecture hall.
const LINKS_FROM_A_NETWORK: NonZeroU32 = NonZeroU32::new(120).unwrap();
const LINKS_AN_HOUR: NonZeroU32 = NonZeroU32::new(20).unwrap();
const LINKS_AT_ONCE: NonZeroU32 = NonZeroU32::new(5).unwrap();

pub struct Limits {
    pub student: Rate,
    pub me: Rate,
    pub feed: Rate,
    pub report: Rate,
    // Apart, so that busy calendar apps behind a campus address never stop anyone connecting.
    pub callback_address: Rate,
    pub feed_address: Rate,
    pub report_address: Rate,
    pub browser: Rate,
    pub sign_in_address: Rate,
    /// Asking for a link, by network and by the e-mail address that was typed.
    pub link_address: Rate,
    pub link: Rate,
}

impl Limits {
    pub fn new(options: &Options) -> Self {
        Self {
            student: Rate::per_minute(options.student_rate),
            me: Rate::per_minute(options.me_rate),
            feed: Rate::per_minute(options.student_rate),
            report: Rate::per_minute(options.student_rate),
            callback_address: Rate::per_minute(options.address_rate),
            feed_address: Rate::per_minute(options.address_rate),
            report_address: Rate::per_minute(options.address_rate),
            browser: Rate::per_minute(options.me_rate),
            sign_in_address: Rate::per_minute(options.address_rate),
            link_address: Rate::per_minute(LINKS_FROM_A_NETWORK),
            link: Rate::new(Quota::per_hour(LINKS_AN_HOUR).allow_burst(LINKS_AT_ONCE)),
        }
    }
}

/// Keys are hashed into 65,536 allowances, so invented keys cannot make the table grow. The hash
/// is seeded at start, so nobody can pick a key that shares another's allowance.
pub struct Rate {
    slots: DefaultKeyedRateLimiter<u16>,
    hasher: RandomState,
}

impl Rate {
    fn per_minute(requests: NonZeroU32) -> Self {
        Self::new(Quota::per_minute(requests))
    }

    fn new(quota: Quota) -> Self {
        Self { slots: RateLimiter::keyed(quota), hasher: RandomState::new() }
    }

    pub fn admit(&self, key: impl Hash) -> Result<(), Refusal> {
        let slot = self.hasher.hash_one(key) as u16;
        self.slots
            .check_key(&slot)
            .map_err(|until| Refusal::TooFast(until.wait_time_from(self.slots.clock().now())))
    }
}

/// The network that a request came from. Each proxy appends its own peer to `X-Forwarded-For`,
/// so only the last `hops` entries are not the client's invention.
pub fn network(peer: IpAddr, headers: &HeaderMap, hops: u8) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").iter();
    let entries = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
    let forwarded = hops.checked_sub(1).and_then(|skip| entries.rev().nth(skip.into()));
    match forwarded.and_then(address).unwrap_or(peer).to_canonical() {
        // One subscriber holds a whole /64.
        IpAddr::V6(address) => (address & Ipv6Addr::from_bits(u128::MAX << 64)).into(),
        address => address,
    }
}

fn address(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?.trim();
    text.parse().or_else(|_| text.parse().map(|with_port: SocketAddr| with_port.ip())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(lines: &[&str], hops: u8) -> String {
        let mut headers = HeaderMap::new();
        for line in lines {
            headers.append("x-forwarded-for", line.parse().unwrap());
        }
        network([127, 0, 0, 1].into(), &headers, hops).to_string()
    }

    #[test]
    fn only_what_our_proxies_added_is_believed() {
        let chain = ["192.0.2.1, 192.0.2.2", "192.0.2.3:4711"];
        assert_eq!(seen(&chain, 0), "127.0.0.1");
        assert_eq!(seen(&chain, 1), "192.0.2.3");
        assert_eq!(seen(&chain, 2), "192.0.2.2");
        assert_eq!(seen(&chain, 4), "127.0.0.1");
        assert_eq!(seen(&["192.0.2.1, unknown"], 1), "127.0.0.1");
    }

    #[test]
    fn an_ipv6_subscriber_is_one_network() {
        assert_eq!(seen(&["2001:db8:1:2:a:b:c:d"], 1), "2001:db8:1:2::");
        assert_eq!(seen(&["::ffff:192.0.2.9"], 1), "192.0.2.9");
    }

    #[test]
    fn invented_keys_do_not_grow_the_table() {
        let rate = Rate::per_minute(NonZeroU32::MAX);
        assert!((0..200_000).all(|key| rate.admit(key).is_ok()));
        assert!(rate.slots.len() <= 65_536);
    }
}
