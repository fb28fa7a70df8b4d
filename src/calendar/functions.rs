//! The SQL functions of the calendar side that are written in Rust.

use attendrix_clients::google::oauth;
use attendrix_rules::calendar;
use attendrix_rules::secrets::Secret;
use pgrx::prelude::*;

use crate::credentials::Credentials;
use crate::datum::uuid;
use crate::error::{Error, boundary};
use crate::settings;

#[pg_extern(sql = false)]
fn gcal_event_id(user_id: &str, class_id: &str) -> String {
    calendar::event_id(user_id, class_id)
}

#[pg_extern(sql = false)]
fn gcal_event_id_of_uuids(user_id: pgrx::Uuid, class_id: pgrx::Uuid) -> String {
    calendar::event_id(&uuid(user_id).to_string(), &uuid(class_id).to_string())
}

#[pg_extern(sql = false)]
fn seal(owner: pgrx::Uuid, secret: &str) -> String {
    boundary(|| Ok(Credentials::read().keyring()?.seal(uuid(owner), &Secret::new(secret))))
}

/// The value under the current key; NULL if no key in the file opens it.
#[pg_extern(sql = false)]
fn reseal(owner: pgrx::Uuid, sealed: &str) -> Option<String> {
    let keyring = boundary(|| Credentials::read().keyring());
    keyring.open(uuid(owner), sealed).ok().map(|secret| keyring.seal(uuid(owner), &secret))
}

#[pg_extern(sql = false)]
fn key_prefixes() -> Vec<String> {
    boundary(|| Ok(Credentials::read().keyring()?.prefixes()))
}

/// Makes the PKCE verifier here, so that it reaches SQL only sealed.
#[pg_extern(sql = false)]
fn consent_request(
    owner: pgrx::Uuid,
    state: &str,
) -> TableIterator<
    'static,
    (name!(url, String), name!(verifier, String), name!(redirect_uri, String)),
> {
    TableIterator::once(boundary(|| {
        let credentials = Credentials::read();
        let verifier = Secret::new(format!(
            "{}{}",
            ::uuid::Uuid::new_v4().simple(),
            ::uuid::Uuid::new_v4().simple()
        ));
        // Google compares it letter for letter, a final slash included.
        let redirect_uri = settings::GOOGLE_REDIRECT_URI
            .url()
            .and_then(|_| settings::GOOGLE_REDIRECT_URI.require())?;
        let client_id = credentials.require("GOOGLE_CLIENT_ID")?;
        let url = oauth::authorization_url(
            &settings::GOOGLE_AUTH_URL.url()?,
            client_id.expose(),
            &redirect_uri,
            state,
            &verifier,
        );
        Ok((
            url.map_err(Error::not_ready)?,
            credentials.keyring()?.seal(uuid(owner), &verifier),
            redirect_uri,
        ))
    }))
}
