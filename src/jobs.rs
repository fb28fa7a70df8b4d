//! The kinds of job. `worker/jobs.rs` claims, retries and gives up all of them in one way.
//!
//! To add one, give it a line below and have SQL call `attendrix_impl.add_job()`. Its worker is the
//! one whose queue should pause it: `Calendar` for students' accounts, `Notify` for pushes, and
//! `Scheduled` for the rest. Then, by the last word of its line:
//!
//! - `Own`: that worker's `plan` calls `Turn::run_jobs` if the job needs only SQL, or else
//!   `Turn::claim_jobs`.
//! - `Write`: it needs no Rust. The loop calls the adapter's function of the job's name with the
//!   job's `arguments`, on a companion at the source. Put that function in
//!   `sql/stock/adapter_functions.sql`, and its table in `app_write` of `sql/code/app/writing_back.sql`.

use pgrx::prelude::*;
use serde::Deserialize;

use crate::error::{Error, boundary};
use crate::worker::{WorkerKind, shared};

#[derive(PartialEq)]
enum Runs {
    Own,
    Write,
}

macro_rules! job_kinds {
    ($($(#[$about:meta])* $kind:ident $name:literal, $worker:ident, $runs:ident;)*) => {
        #[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
        pub enum JobKind {
            $($(#[$about])* #[serde(rename = $name)] $kind,)*
        }

        const KINDS: &[(JobKind, &str, WorkerKind, Runs)] =
            &[$((JobKind::$kind, $name, WorkerKind::$worker, Runs::$runs),)*];
    };
}

job_kinds! {
    SyncCalendar "sync_calendar", Calendar, Own;
    /// Trades a code from Google's consent page for a grant.
    ConnectGoogle "connect_google", Calendar, Own;
    RevokeGrant "revoke_grant", Calendar, Own;
    EraseStudents "erase_students", Calendar, Own;
    ShowGoogleStatus "show_google_status", Calendar, Write;
    StoreEventIds "store_event_ids", Calendar, Write;
    SendAnnouncement "send_announcement", Notify, Own;
    RunSummary "run_summary", Scheduled, Own;
    SendMail "send_mail", Scheduled, Own;
    SendSignInLink "send_sign_in_link", Scheduled, Own;
    FetchPicture "fetch_picture", Scheduled, Own;
    StorePicture "store_picture", Scheduled, Write;
}

impl JobKind {
    pub fn writes() -> impl Iterator<Item = Self> {
        KINDS.iter().map(|(kind, ..)| *kind).filter(|kind| kind.is_write())
    }

    pub fn is_write(self) -> bool {
        KINDS[self as usize].3 == Runs::Write
    }

    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// The kinds that a worker runs. On a companion the writes are left to the source worker.
    pub fn of(worker: WorkerKind, is_companion: bool) -> Vec<Self> {
        let own = KINDS.iter().filter(|(_, _, owner, _)| *owner == worker).map(|(kind, ..)| *kind);
        own.filter(|kind| !(is_companion && kind.is_write())).collect()
    }
}

#[pg_extern(sql = false)]
fn job_kinds()
-> TableIterator<'static, (name!(kind, String), name!(queue, String), name!(is_write, bool))> {
    TableIterator::new(KINDS.iter().map(|(kind, name, worker, _)| {
        ((*name).to_owned(), worker.queue().to_owned(), kind.is_write())
    }))
}

#[pg_extern(sql = false)]
fn wake_for_job(kind: &str) {
    let known = KINDS.iter().find(|(_, name, ..)| *name == kind);
    let unknown = || Error::invalid(format!("unknown kind of job \"{kind}\""));
    let (kind, _, worker, _) = boundary(|| known.ok_or_else(unknown));
    shared::wake_at_commit(worker.queue());
    if kind.is_write() {
        shared::wake_at_commit(WorkerKind::Source.queue());
    }
}
