//! Strict stand-ins for Google, the channels, NASA and a summary service: one HTTP server on loopback,
//! driven from plain blocking code.
//!
//! ```ignore
//! let standins = Standins::start();               // `url()` is the base of every provider
//! let student = standins.google().account("ok-s1"); // any refresh token that begins `ok-`
//! standins.inject(Fault::google(GoogleError::backend_error()).route(Route::Batch).times(2));
//! standins.inject(Fault::onesignal(Effect::DropAfter).recipient("s1").times(1));
//! // ... run the product ...
//! assert_eq!(student.events()[0].summary, "Algebra");
//! assert_eq!(standins.onesignal().deliveries("s1")[0].title, "Class cancelled");
//! assert!(standins.violations().is_empty());
//! ```
//!
//! The handles are [`Account`] (`google/student.rs`), [`Google`] (`google/mod.rs`), [`OneSignal`]
//! (`onesignal/mod.rs`) and [`Nasa`]; scripts are made of [`Fault`]s; [`Counts`] is in `record.rs`.

mod channels;
mod control;
mod faults;
mod google;
mod http;
mod mailbox;
mod nasa;
mod onesignal;
mod page;
mod record;
mod route;
mod server;
mod world;

use std::{io, sync::Arc, time::Duration};

pub use channels::{Fcm, PushService, Received, Receiver};
pub use faults::{Effect, Fault, FaultId};
pub use google::{Account, Calendar, Consent, Event, Google, GoogleError, GoogleOptions};
pub use http::Reply;
pub use mailbox::Mail;
pub use nasa::Nasa;
pub use onesignal::{OneSignal, Push, PushOutcome};
pub use record::{Counts, GoogleCounts, OneSignalCounts, RecordedRequest, Traffic};
pub use route::{Provider, Route};

pub const GOOGLE_CLIENT_ID: &str = "1234567890-standin.apps.googleusercontent.com";
pub const GOOGLE_CLIENT_SECRET: &str = "standin-google-client-secret";
pub const ONESIGNAL_APP_ID: &str = "5a1d0e57-0000-4000-8000-00000000a990";
pub const ONESIGNAL_API_KEY: &str = "os_v2_app_standin_key";
pub const VAPID_PRIVATE_KEY: &str = "w8NeHHWiC07jzTeKcw1lWYE-SoJnOzmN4AIJuidUoSo";
pub const VAPID_PUBLIC_KEY: &str =
    "BDsXuwHDoLJBiruV-9iSh5q1Aics8LiKdZMjmtyq4WnbofHLncm-MPAOSuL3QoUH7--w7x9Ba9pMTfUT4I1kChY";
pub const WEBHOOK_SECRET: &str = "whsec_dGhlIHN0YW5kLWluIHJlY2VpdmVyIG9mIHdlYmhvb2tz";
pub const NASA_API_KEY: &str = "standin-nasa-api-key";

/// The running server. Dropping it closes every connection and frees the port.
pub struct Standins {
    server: server::Server,
    world: Arc<world::World>,
}

impl Standins {
    /// Serves plain HTTP on a free port.
    pub fn start() -> Standins {
        Self::start_on(0).expect("a free loopback port")
    }

    /// Serves plain HTTP on this port; fails if it is taken.
    pub fn start_on(port: u16) -> io::Result<Standins> {
        Self::launch(port, false)
    }

    /// Serves HTTPS on a free port, under a fresh authority: see [`Self::ca_pem`].
    pub fn start_tls() -> Standins {
        Self::launch(0, true).expect("a free loopback port and a certificate")
    }

    fn launch(port: u16, tls: bool) -> io::Result<Standins> {
        let world = Arc::new(world::World::default());
        let server = server::Server::start(port, tls, world.clone())?;
        world.push_service.serve_at(&server.url);
        Ok(Standins { server, world })
    }

    /// The base of every provider's paths, such as `http://127.0.0.1:4010`.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// A mail server that keeps all that it is given, such as `smtp://127.0.0.1:4025`.
    pub fn smtp_url(&self) -> &str {
        &self.server.smtp_url
    }

    /// What that server was given, oldest first.
    pub fn mails(&self) -> Vec<Mail> {
        let mut mails = self.world.mails.lock().clone();
        // One that hung is kept late, even if its sender has given up, as real servers do.
        mails.sort_by_key(|mail| mail.arrived);
        mails
    }

    /// The certificate to trust, after [`Self::start_tls`].
    pub fn ca_pem(&self) -> Option<&str> {
        self.server.ca_pem.as_deref()
    }

    /// Tells the page each student's id and name. The stand-ins know no database, and this may block.
    pub fn name_students(&self, names: impl Fn() -> Vec<(String, String)> + Send + Sync + 'static) {
        *self.world.names.lock() = Some(Arc::new(names));
    }

    pub fn google(&self) -> &Google {
        &self.world.google
    }

    pub fn onesignal(&self) -> &OneSignal {
        &self.world.onesignal
    }

    pub fn fcm(&self) -> &Fcm {
        &self.world.fcm
    }

    pub fn push_service(&self) -> &PushService {
        &self.world.push_service
    }

    pub fn receiver(&self) -> &Receiver {
        &self.world.receiver
    }

    /// What FCM, the push service and the receiver took for this student, oldest first.
    pub fn received(&self, student: impl ToString) -> Vec<Received> {
        self.world.received(&student.to_string())
    }

    pub fn nasa(&self) -> &Nasa {
        &self.world.nasa
    }

    /// What the summary service (`POST /summaries`) accepted, oldest first.
    pub fn summaries(&self) -> Vec<RecordedRequest> {
        self.world.summaries.lock().clone()
    }

    /// Cheap enough to poll.
    pub fn counts(&self) -> Counts {
        self.world.counts()
    }

    /// Requests that no correct client sends, whatever its settings. Tests assert that there are none.
    pub fn violations(&self) -> Vec<String> {
        self.world.journal.violations.lock().clone()
    }

    /// Holds back every reply of a provider. The request itself takes effect on arrival.
    pub fn set_latency(&self, provider: Provider, per_request: Duration) {
        self.world.latency.lock().per_request[provider as usize] = per_request;
    }

    /// Adds to Google's latency for each event call, alone or in a batch.
    pub fn set_event_latency(&self, per_event: Duration) {
        self.world.latency.lock().per_event = per_event;
    }

    /// Adds a rule to the fault script. The oldest rule that fires wins.
    pub fn inject(&self, fault: Fault) -> FaultId {
        self.world.script.add(fault)
    }

    /// Removes a rule and lets go of the requests that it holds.
    pub fn clear_fault(&self, id: FaultId) {
        self.world.script.clear(Some(id));
    }

    pub fn clear_faults(&self) {
        self.world.script.clear(None);
    }

    /// How often this rule has fired; `counts().faults` is the total. An effect that applies its
    /// request first counts only once that is done, so a test that waits for it sees the writes.
    pub fn fired(&self, id: FaultId) -> u64 {
        self.world.script.fired(Some(id))
    }

    /// When each request or mail arrived that met a rule.
    pub fn faulted_arrivals(&self) -> Vec<std::time::SystemTime> {
        self.world.journal.faulted.lock().clone()
    }

    /// Starts or stops keeping raw requests. Off at first, since a semester is 200,000 of them.
    pub fn record_requests(&self, on: bool) {
        self.world.journal.set_recording(on);
    }

    /// The recorded requests and batch parts, in order of arrival.
    pub fn requests(&self) -> Vec<RecordedRequest> {
        self.world.journal.requests.lock().clone()
    }
}
