//! Shared memory: which workers run, how to wake them, and what they last reported.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicPtr, AtomicU8};

use pgrx::prelude::*;
use pgrx::{PGRXSharedMemory, PgAtomic, PgLwLock, pg_shmem_init};
use serde::Serialize;
use serde_json::Value;

use super::WorkerKind;

const STATUS_BYTES: usize = 12 * 1024;
/// The workers' slots are numbered by [`WorkerKind`].
pub const LAUNCHER: usize = WorkerKind::ALL.len();

#[derive(Default)]
struct Slot {
    pid: AtomicI32,
    /// For a worker that only some installations have.
    wanted: AtomicBool,
    /// Someone waits for the source worker to look: at the tables of news, and at the slow ones.
    looks: [AtomicBool; 2],
    /// Set once the worker has connected. It may outlive the worker: a stray wake-up is harmless.
    latch: AtomicPtr<pg_sys::Latch>,
}

// SAFETY: all fields are atomic, and a latch is in shared memory, at one address for all.
unsafe impl PGRXSharedMemory for Slot {}

/// For `mail_turns.rs`, in microseconds since 1970.
#[derive(Default)]
pub struct MailTimes {
    pub last_mail_at: AtomicI64,
    pub last_was_link: AtomicBool,
    pub kept_for_link_until: AtomicI64,
    pub kept_for_news_until: AtomicI64,
}

// SAFETY: all fields are atomic.
unsafe impl PGRXSharedMemory for MailTimes {}

// SAFETY: no other library uses these names.
static SLOTS: PgAtomic<[Slot; LAUNCHER + 1]> = unsafe { PgAtomic::new(c"attendrix slots") };
// SAFETY: as above.
static MAIL_TIMES: PgAtomic<MailTimes> = unsafe { PgAtomic::new(c"attendrix mail times") };
// SAFETY: as above.
static STATUSES: PgLwLock<[[u8; STATUS_BYTES]; LAUNCHER + 1]> =
    unsafe { PgLwLock::new(c"attendrix statuses") };

static PRELOADED: AtomicBool = AtomicBool::new(false);
/// A bit for each worker that this backend's transaction has given work.
static TO_WAKE: AtomicU8 = AtomicU8::new(0);

pub fn preloading() -> bool {
    // SAFETY: reads a flag that only this thread writes.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}

pub fn is_preloaded() -> bool {
    PRELOADED.load(SeqCst)
}

pub fn request() {
    pg_shmem_init!(SLOTS);
    pg_shmem_init!(MAIL_TIMES);
    pg_shmem_init!(STATUSES = [[b' '; STATUS_BYTES]; LAUNCHER + 1]);
    PRELOADED.store(true, SeqCst);
    // SAFETY: the callback lives as long as the process, and uses no argument.
    unsafe { pg_sys::RegisterXactCallback(Some(on_transaction_end), std::ptr::null_mut()) }
}

/// Takes the slot until this process exits. False if another process has it.
pub fn occupy(slot: usize) -> bool {
    #[pg_guard]
    unsafe extern "C-unwind" fn vacate(_code: c_int, slot: pg_sys::Datum) {
        SLOTS.get()[slot.value()].pid.store(0, SeqCst);
    }
    let taken = SLOTS.get()[slot]
        .pid
        .compare_exchange(0, std::process::id() as i32, SeqCst, SeqCst)
        .is_ok();
    if taken {
        // SAFETY: the callback runs while shared memory is still attached.
        unsafe { pg_sys::on_shmem_exit(Some(vacate), slot.into()) }
    }
    taken
}

pub fn is_running(kind: WorkerKind) -> bool {
    SLOTS.get()[kind as usize].pid.load(SeqCst) != 0
}

/// Whether the launcher should keep a worker of this kind running.
pub fn is_wanted(kind: WorkerKind) -> bool {
    kind != WorkerKind::Source || is_preloaded() && SLOTS.get()[kind as usize].wanted.load(SeqCst)
}

pub fn set_wanted(kind: WorkerKind, wanted: bool) {
    SLOTS.get()[kind as usize].wanted.store(wanted, SeqCst);
}

/// At once, since the caller's transaction waits for it.
pub fn ask_for_look(with_slow: bool) {
    if is_preloaded() {
        let [news, slow] = &SLOTS.get()[WorkerKind::Source as usize].looks;
        news.store(true, SeqCst);
        slow.fetch_or(with_slow, SeqCst);
        wake(WorkerKind::Source);
    }
}

pub fn take_asked_looks() -> [bool; 2] {
    SLOTS.get()[WorkerKind::Source as usize].looks.each_ref().map(|asked| asked.swap(false, SeqCst))
}

pub fn mail_times() -> &'static MailTimes {
    MAIL_TIMES.get()
}

fn wake(kind: WorkerKind) {
    let latch = SLOTS.get()[kind as usize].latch.load(SeqCst);
    if !latch.is_null() {
        // SAFETY: the latch is part of a PGPROC, which is never freed.
        unsafe { pg_sys::SetLatch(latch) }
    }
}

pub fn announce_connection(kind: WorkerKind) {
    // SAFETY: reads a pointer that only this thread writes.
    SLOTS.get()[kind as usize].latch.store(unsafe { pg_sys::MyLatch }, SeqCst);
}

/// Whether a worker of this kind has connected since the last call.
pub fn take_connected(kind: WorkerKind) -> bool {
    !SLOTS.get()[kind as usize].latch.swap(std::ptr::null_mut(), SeqCst).is_null()
}

pub fn wake_at_commit(queue: &str) {
    if let Some(kind) = WorkerKind::ALL.into_iter().find(|kind| kind.queue() == queue) {
        TO_WAKE.fetch_or(1 << kind as u8, SeqCst);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn on_transaction_end(
    event: pg_sys::XactEvent::Type,
    _argument: *mut c_void,
) {
    if event == pg_sys::XactEvent::XACT_EVENT_ABORT {
        TO_WAKE.store(0, SeqCst);
    } else if event == pg_sys::XactEvent::XACT_EVENT_COMMIT {
        let bits = TO_WAKE.swap(0, SeqCst);
        // Pushes first: they are what a student waits for.
        let kinds =
            [WorkerKind::Notify, WorkerKind::Source, WorkerKind::Calendar, WorkerKind::Scheduled]
                .into_iter();
        kinds.filter(|kind| bits & (1 << *kind as u8) != 0).for_each(wake);
    }
}

pub fn publish(slot: usize, status: &impl Serialize) {
    let mut json = serde_json::to_vec(status).unwrap_or_default();
    json.resize(STATUS_BYTES, b' ');
    STATUSES.exclusive()[slot].copy_from_slice(&json);
}

/// What each process last published, with its `name` and, while it runs, its `pid`.
pub fn statuses() -> Vec<Value> {
    let workers = WorkerKind::ALL.into_iter().filter(|kind| is_wanted(*kind));
    let names = workers.map(|kind| (kind as usize, kind.name())).chain([(LAUNCHER, "launcher")]);
    let status = |(slot, name): (usize, &str)| {
        let bytes = is_preloaded().then(|| STATUSES.share()[slot]);
        let mut status: Value = bytes
            .and_then(|bytes: [u8; STATUS_BYTES]| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        status["name"] = Value::from(name);
        status["pid"] = is_preloaded()
            .then(|| SLOTS.get()[slot].pid.load(SeqCst))
            .filter(|pid| *pid != 0)
            .into();
        status
    };
    names.map(status).collect()
}
