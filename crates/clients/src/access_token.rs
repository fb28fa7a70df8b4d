//! Asking an OAuth token service for an access token, and keeping it while it lasts.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use attendrix_rules::secrets::Secret;
use serde::Deserialize;

use crate::CallError;
use crate::http::{Http, Request};

/// Threads queue behind the one that asks, and share its failure for this long.
const SHARED_FAILURE: Duration = Duration::from_millis(200);

type Issued = Result<(Secret, Duration), CallError>;

/// The last token of a client `C`, from one request to the next. It is never stored.
pub struct KeptToken<C>(Arc<Mutex<Option<Kept<C>>>>);

struct Kept<C> {
    client: C,
    token: Result<Secret, CallError>,
    until: Instant,
}

impl<C> Default for KeptToken<C> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<C> Clone for KeptToken<C> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<C: Clone + PartialEq> KeptToken<C> {
    pub(crate) fn get(
        &self,
        client: &C,
        ask: impl FnOnce() -> Issued,
    ) -> Result<Secret, CallError> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|kept| kept.client != *client || kept.until <= Instant::now());
        let fresh = || {
            let issued = ask();
            let lasts = issued.as_ref().map_or(SHARED_FAILURE, |(_, lifetime)| *lifetime);
            let token = issued.map(|(token, _)| token);
            Kept { client: client.clone(), token, until: Instant::now() + lasts }
        };
        kept.get_or_insert_with(fresh).token.clone()
    }

    /// For a token that was refused. Another thread may have replaced it already.
    pub(crate) fn forget(&self, refused: &Secret) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|kept| kept.token.as_ref() == Ok(refused));
    }
}

/// Posts a form, none of whose `hidden` values an error may quote.
pub(crate) fn ask(http: &Http, name: &str, url: &str, form: &str, hidden: &[&Secret]) -> Issued {
    #[derive(Deserialize)]
    struct Reply {
        access_token: Secret,
        expires_in: Option<u32>,
    }
    let request = Request::post(url).header("content-type", "application/x-www-form-urlencoded");
    let reply = http.send(name, request, Some(form.as_bytes()))?;
    match reply.status {
        // This body holds a token, so it is never quoted.
        200 => {
            let unreadable = || CallError::Outage(format!("{name} sent an unreadable reply"));
            let issued: Reply = reply.json().ok_or_else(unreadable)?;
            let lifetime = Duration::from_secs(issued.expires_in.unwrap_or(300).into());
            Ok((issued.access_token, lifetime.mul_f64(0.9)))
        }
        400 => Err(CallError::Refused(reply.describe(name, hidden))),
        _ => Err(reply.error(name, hidden)),
    }
}
