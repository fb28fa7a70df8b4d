//! The kinds of job. `worker/jobs.rs` claims, retries and gives up all of them in one way.
//!
//! To add one, give it a line below, have SQL call `attendrix_impl.add_job()`, and have its
//! worker's `plan` call `Turn::run_jobs` if it needs only SQL, or else `Turn::claim_jobs`.

use pgrx::prelude::*;
use serde::Deserialize;

use crate::error::{Error, boundary};
use crate::worker::{WorkerKind, shared};

macro_rules! job_kinds {
    ($($(#[$about:meta])* $kind:ident $name:literal, $worker:ident;)*) => {
        #[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
        pub enum JobKind {
            $($(#[$about])* #[serde(rename = $name)] $kind,)*
        }

        const KINDS: &[(JobKind, &str, WorkerKind)] =
            &[$((JobKind::$kind, $name, WorkerKind::$worker),)*];
    };
}

job_kinds! {
    SyncCalendar "sync_calendar", Calendar;
    /// Trades a code from Google's consent page for a grant.
    ConnectGoogle "connect_google", Calendar;
    RevokeGrant "revoke_grant", Calendar;
    EraseStudents "erase_students", Calendar;
    ShowGoogleStatus "show_google_status", Calendar;
    StoreEventIds "store_event_ids", Calendar;
    SendAnnouncement "send_announcement", Notify;
    RunSummary "run_summary", Job;
    SendMail "send_mail", Job;
    FetchPicture "fetch_picture", Job;
    StorePicture "store_picture", Job;
}

impl JobKind {
    /// The writes to the app, each named after its function of the adapter. On a companion the
    /// source worker makes them. On one server only a status ever has to wait.
    pub const WRITES: [Self; 3] = [Self::ShowGoogleStatus, Self::StoreEventIds, Self::StorePicture];

    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// The kinds that a worker runs.
    pub fn of(worker: WorkerKind, is_companion: bool) -> Vec<Self> {
        let own = KINDS.iter().filter(|(.., owner)| *owner == worker).map(|(kind, ..)| *kind);
        own.filter(|kind| !(is_companion && Self::WRITES.contains(kind))).collect()
    }
}

#[pg_extern(sql = false)]
fn job_kinds()
-> TableIterator<'static, (name!(kind, String), name!(queue, String), name!(is_write, bool))> {
    TableIterator::new(KINDS.iter().map(|(kind, name, worker)| {
        ((*name).to_owned(), worker.queue().to_owned(), JobKind::WRITES.contains(kind))
    }))
}

#[pg_extern(sql = false)]
fn wake_for_job(kind: &str) {
    let known = KINDS.iter().find(|(_, name, _)| *name == kind);
    let unknown = || Error::invalid(format!("unknown kind of job \"{kind}\""));
    let (kind, _, worker) = boundary(|| known.ok_or_else(unknown));
    shared::wake_at_commit(worker.queue());
    if JobKind::WRITES.contains(kind) {
        shared::wake_at_commit(WorkerKind::Source.queue());
    }
}
