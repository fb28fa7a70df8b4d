//! A worker as a process: its signals, its threads, its connection and its one wait.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int};
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::os::unix::process::parent_id;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{io, ptr, thread};

use pgrx::pg_sys;

static STOPPING: AtomicBool = AtomicBool::new(false);
static RELOAD: AtomicBool = AtomicBool::new(false);
/// A statement is running that SIGTERM should cancel.
static CANCELLABLE: AtomicBool = AtomicBool::new(false);
/// The orderly stop has had its time.
static OVERDUE: AtomicBool = AtomicBool::new(false);

const STOP_LIMIT: Duration = Duration::from_millis(2000);

// Without pgrx's error guard, which is not safe in a signal handler.
unsafe extern "C" {
    fn SetLatch(latch: *mut pg_sys::Latch);
    fn die(signal: c_int);
}

extern "C" fn on_signal(signal: c_int) {
    let saved = errno::errno();
    // SAFETY: only the main thread takes signals, and this does no more than Postgres's own
    // handlers: it sets flags, and sets the process's latch.
    unsafe {
        if signal == libc::SIGHUP {
            RELOAD.store(true, SeqCst);
        } else if OVERDUE.load(SeqCst) {
            die(signal);
        } else {
            STOPPING.store(true, SeqCst);
            if CANCELLABLE.load(SeqCst) {
                ptr::write_volatile(&raw mut pg_sys::QueryCancelPending, 1);
                ptr::write_volatile(&raw mut pg_sys::InterruptPending, 1);
            }
        }
        SetLatch(pg_sys::MyLatch);
    }
    errno::set_errno(saved);
}

/// SIGTERM cancels the running statement and lets the loop release its claims.
pub fn handle_signals() {
    // SAFETY: a zeroed `sigaction` is valid, and the handler is safe to run at any time.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_RESTART;
        libc::sigaction(libc::SIGTERM, &action, ptr::null_mut());
        libc::sigaction(libc::SIGHUP, &action, ptr::null_mut());
        pg_sys::BackgroundWorkerUnblockSignals();
    }
}

/// A team's function can catch a cancel, and a busy one never notices that the postmaster has died.
/// If the process is still there some time after either, a SIGTERM ends it as it would any backend.
pub fn limit_stopping_time() -> io::Result<()> {
    let postmaster = parent_id();
    spawn(move || {
        while !stopping() && parent_id() == postmaster {
            thread::sleep(Duration::from_millis(500));
        }
        thread::sleep(STOP_LIMIT);
        OVERDUE.store(true, SeqCst);
        // SAFETY: signals this process only.
        unsafe { libc::kill(libc::getpid(), libc::SIGTERM) };
    })
}

/// Ends the loop as SIGTERM would. The launcher then starts a new worker.
pub fn stop() {
    STOPPING.store(true, SeqCst);
    // SAFETY: a process may always set its own latch.
    unsafe { SetLatch(pg_sys::MyLatch) }
}

pub fn stopping() -> bool {
    STOPPING.load(SeqCst)
}

pub fn set_cancellable(cancellable: bool) {
    CANCELLABLE.store(cancellable, SeqCst);
}

/// Starts a thread with every signal blocked, since Postgres's handlers expect the main thread.
pub fn spawn(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled in before it is read. The thread inherits the mask at birth.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let spawned = thread::Builder::new().stack_size(1 << 20).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        spawned.map(drop)
    }
}

/// Connects to a database as a role, or with neither to the shared catalogues alone.
pub fn connect(database_and_role: Option<(&CStr, &CStr)>) {
    #[cfg(any(feature = "pg17", feature = "pg18"))]
    let flags = pg_sys::BGWORKER_BYPASS_ROLELOGINCHECK;
    #[cfg(not(any(feature = "pg17", feature = "pg18")))]
    let flags = 0;
    let (database, role) = database_and_role
        .map_or((ptr::null(), ptr::null()), |(db, role)| (db.as_ptr(), role.as_ptr()));
    // SAFETY: called once, at the start of a background worker; both names may be null.
    unsafe { pg_sys::BackgroundWorkerInitializeConnection(database, role, flags) }
}

/// Sets a Postgres setting for the rest of the process.
pub fn set(name: &CStr, value: &str) {
    let value = CString::new(value).unwrap_or_default();
    // SAFETY: both are C strings, which Postgres copies.
    unsafe {
        pg_sys::SetConfigOption(
            name.as_ptr(),
            value.as_ptr(),
            pg_sys::GucContext::PGC_USERSET,
            pg_sys::GucSource::PGC_S_SESSION,
        )
    }
}

/// Shows in `pg_stat_activity`.
pub fn report_activity(running: bool, what: &str) {
    let state = if running {
        pg_sys::BackendState::STATE_RUNNING
    } else {
        pg_sys::BackendState::STATE_IDLE
    };
    let what = CString::new(what).unwrap_or_default();
    // SAFETY: the text is a C string, which Postgres copies.
    unsafe { pg_sys::pgstat_report_activity(state, what.as_ptr()) }
}

pub struct Woken {
    pub by_latch: bool,
    pub reloaded: bool,
}

/// Waits for the latch, the socket or the timeout, then serves interrupts and a pending reload.
/// The process exits here if the postmaster has died.
pub fn wait(timeout: Duration, socket: Option<RawFd>) -> Woken {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    let events = events | socket.map_or(0, |_| pg_sys::WL_SOCKET_READABLE);
    let millis = timeout.as_micros().div_ceil(1000).min(i32::MAX as u128) as _;
    // SAFETY: this is the main thread, outside any transaction, and the socket outlives the call.
    unsafe {
        // Without this, autovacuum never learns of the dead rows that the worker leaves.
        pg_sys::pgstat_report_stat(false);
        let woken = pg_sys::WaitLatchOrSocket(
            pg_sys::MyLatch,
            events as c_int,
            socket.unwrap_or(-1),
            millis,
            pg_sys::PG_WAIT_EXTENSION,
        );
        pg_sys::ResetLatch(pg_sys::MyLatch);
        // A cancel means nothing between statements, and must not end the process.
        pg_sys::QueryCancelHoldoffCount += 1;
        pgrx::check_for_interrupts!();
        pg_sys::QueryCancelHoldoffCount -= 1;
        pg_sys::QueryCancelPending = 0;
        let reloaded = RELOAD.swap(false, SeqCst);
        if reloaded {
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
        Woken { by_latch: woken as u32 & pg_sys::WL_LATCH_SET != 0, reloaded }
    }
}
