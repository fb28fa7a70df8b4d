//! Google OAuth and Calendar v3, as an app with the `calendar.app.created` scope sees them.

pub(crate) mod batch;
mod calendars;
mod errors;
mod event_body;
mod events;
mod fields;
mod list;
mod oauth;
mod store;
mod student;

use parking_lot::Mutex;
use serde::Deserialize;

pub use errors::GoogleError;
pub use student::{Account, Calendar, Event};

use crate::{GoogleCounts, Reply, Route, http::Request};

/// Quotas, and a switch for each behaviour of Google's that no source settles.
#[derive(Clone, Debug, Default)]
pub struct GoogleOptions {
    /// Calendar calls in a sliding window, for the whole project. A PATCH costs three.
    pub project_quota: Option<usize>,
    /// The same for each account.
    pub user_quota: Option<usize>,
    /// The quotas' window; a minute if unset.
    pub quota_window: Option<std::time::Duration>,
    /// Seconds that an access token lasts; 3599 if unset.
    pub token_lifetime: Option<u64>,
    /// A bad token fails a batch as a whole, not part by part.
    pub outer_401: bool,
    /// A batch reply's boundary has an `=` and no quotes, which MIME forbids.
    pub equals_in_boundary: bool,
    /// A PUT without `sequence` counts as 0, so it is refused once the event has been moved.
    pub missing_sequence_is_zero: bool,
    /// Another account's calendar answers 403, not 404.
    pub foreign_calendar_403: bool,
    /// A deleted calendar answers 403, not 404.
    pub deleted_calendar_403: bool,
    /// Deleting a calendar a second time answers 410, not 404.
    pub second_calendar_delete_410: bool,
    /// Each page of a listing follows an empty one that carries a token.
    pub empty_pages: bool,
    /// Pages hold at most this many events, whatever was asked for.
    pub page_size: Option<usize>,
    /// Calendars made under a revoked grant are foreign to later ones.
    pub calendar_lost_after_reconsent: bool,
}

/// What the student does on Google's consent screen.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Consent {
    /// Who signs in. If unset, the request's `login_hint`, or else a new account.
    pub account: Option<String>,
    pub refuse: bool,
    pub untick_calendar: bool,
    pub withhold_refresh_token: bool,
}

impl Consent {
    /// This account approves everything.
    pub fn by(account: impl ToString) -> Self {
        Self { account: Some(account.to_string()), ..Self::default() }
    }

    pub fn refuse(self) -> Self {
        Self { refuse: true, ..self }
    }

    pub fn untick_calendar(self) -> Self {
        Self { untick_calendar: true, ..self }
    }

    pub fn withhold_refresh_token(self) -> Self {
        Self { withhold_refresh_token: true, ..self }
    }
}

#[derive(Default)]
pub struct Google {
    store: Mutex<store::Store>,
}

impl Google {
    /// Acts as the student who owns this account. A name that begins `ok-` is also a refresh token
    /// of the account's first grant.
    pub fn account(&self, name: impl ToString) -> Account<'_> {
        Account { google: self, name: name.to_string() }
    }

    /// The accounts seen so far, sorted.
    pub fn accounts(&self) -> Vec<String> {
        self.store.lock().users.keys().cloned().collect()
    }

    /// For example `configure(|options| options.outer_401 = true)`.
    pub fn configure(&self, change: impl FnOnce(&mut GoogleOptions)) {
        change(&mut self.store.lock().options);
    }

    /// Queues the answer to one visit of the authorization URL. With none queued, it is approved.
    pub fn next_consent(&self, consent: Consent) {
        self.store.lock().consents.push_back(consent);
    }

    /// Expires every authorization code that has not been exchanged.
    pub fn expire_codes(&self) {
        self.store.lock().codes.clear();
    }

    pub(crate) fn counts(&self) -> GoogleCounts {
        let counts = self.store.lock().counts;
        GoogleCounts { writes: counts.inserts + counts.updates + counts.deletes, ..counts }
    }

    pub(crate) fn concerns(&self, request: &Request, account: &str) -> bool {
        oauth::account_of(&self.store.lock(), request).is_some_and(|name| name == account)
    }

    pub(crate) fn answer(&self, route: Route, request: &Request) -> Reply {
        let store = &mut *self.store.lock();
        let answer = match route {
            Route::Authorize => oauth::authorize(store, request),
            Route::Token => oauth::token(store, request),
            Route::Revoke => oauth::revoke(store, request),
            _ => calendars::call(store, route, request),
        };
        answer.unwrap_or_else(|refusal| refusal)
    }
}
