//! Remembers addresses for a while. ureq looks the host up before every request, on a new thread,
//! even when it then reuses a connection.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ureq::config::Config;
use ureq::http::Uri;
use ureq::http::uri::{Authority, Scheme};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

const FRESH_FOR: Duration = Duration::from_secs(30);

/// The scheme counts, because it gives the port where the address has none.
type Origin = (Option<Scheme>, Option<Authority>);

#[derive(Debug, Default)]
pub struct CachingResolver(Mutex<HashMap<Origin, (Instant, ResolvedSocketAddrs)>>);

impl Resolver for CachingResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let cache = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let host = (uri.scheme().cloned(), uri.authority().cloned());
        if let Some((_, addresses)) = cache().get(&host).filter(|(at, _)| at.elapsed() < FRESH_FOR)
        {
            return Ok(addresses.clone());
        }
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        cache().insert(host, (Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}
