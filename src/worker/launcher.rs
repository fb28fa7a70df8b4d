//! Starts the workers once their database and role exist, and again after any exit.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use pgrx::bgworkers::{
    BackgroundWorkerBuilder, BackgroundWorkerStatus, BgWorkerStartTime, DynamicBackgroundWorker,
};
use pgrx::prelude::*;

use super::status::Status;
use super::{WorkerKind, process, run, shared, transaction};
use crate::error::{Error, Result};
use crate::settings;

const ROLE: &CStr = c"attendrix_worker";
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Between starts of a worker that keeps ending, so that its complaints do not flood the log.
const RESTART_PAUSE: Duration = Duration::from_millis(500);
const RECONNECT_PAUSE: Duration = Duration::from_secs(5);

fn builder(name: &str, function: &str) -> BackgroundWorkerBuilder {
    BackgroundWorkerBuilder::new(name)
        .set_library("attendrix_ext")
        .set_function(function)
        .enable_spi_access()
}

pub fn register() {
    builder("attendrix launcher", "attendrix_launcher_main")
        // On a standby too, to say why nothing happens there.
        .set_start_time(BgWorkerStartTime::ConsistentState)
        .set_restart_time(Some(Duration::from_secs(2)))
        .load();
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn attendrix_launcher_main(_argument: pg_sys::Datum) {
    process::handle_signals();
    shared::occupy(shared::LAUNCHER);
    process::connect(None);
    let mut children = WorkerKind::ALL.map(|kind| Child {
        kind,
        handle: None,
        not_before: Instant::now(),
        could_not_connect: false,
    });
    let mut status = Status::new("launcher", shared::LAUNCHER, &[]);
    while !process::stopping() {
        let tended = transaction::run("looking for the database and role", check_surroundings)
            .and_then(|()| {
                let results = children.each_mut().map(Child::tend);
                results.into_iter().collect::<Result<()>>()
            });
        status.publish(tended.err().as_ref(), 0);
        let soonest = children
            .iter()
            .filter_map(|child| child.not_before.checked_duration_since(Instant::now()))
            .min();
        process::wait(soonest.unwrap_or(LOOK_EVERY).min(LOOK_EVERY), None);
    }
    // SAFETY: ends the process in the ordinary way. Code 0 would tell the postmaster never to
    // start the launcher again.
    unsafe { pg_sys::proc_exit(1) }
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn attendrix_worker_main(argument: pg_sys::Datum) {
    let kind = WorkerKind::ALL[argument.value()];
    process::handle_signals();
    // Only one worker of a kind ever runs, so it may take every claim that it finds for a dead one's.
    if !shared::occupy(kind as usize) {
        return;
    }
    process::connect(Some((&database(), ROLE)));
    shared::announce_connection(kind);
    let ended = match kind {
        WorkerKind::Calendar => run::run::<crate::calendar::Calendars>(),
        WorkerKind::Notify => run::run::<crate::push::Pushes>(),
        WorkerKind::Scheduled => run::run::<crate::scheduled::Scheduled>(),
        WorkerKind::Source => crate::source::run(),
    };
    if let Err(error) = ended {
        warning!("attendrix {} worker could not start: {error}", kind.name());
    }
}

fn database() -> CString {
    CString::new(settings::DATABASE.get().unwrap_or_default()).unwrap_or_default()
}

fn check_surroundings() -> Result<()> {
    let database = database();
    // SAFETY: look-ups in shared catalogues, inside a transaction.
    let blocker = unsafe {
        if pg_sys::RecoveryInProgress() {
            "this server is a standby".to_owned()
        } else if !database_exists(&database) {
            format!("database {database:?} does not exist")
        } else if pg_sys::get_role_oid(ROLE.as_ptr(), true) == pg_sys::InvalidOid {
            format!("role {ROLE:?} does not exist; attendrix.setup() creates it")
        } else {
            return Ok(());
        }
    };
    Err(Error::not_ready(blocker))
}

/// Scans the table, because opening its index can need `pg_class`, which is not shared.
fn database_exists(name: &CStr) -> bool {
    let lock = pg_sys::AccessShareLock as pg_sys::LOCKMODE;
    // SAFETY: the caller is in a transaction. Each row is a `pg_database` row, read before the next.
    unsafe {
        let table = pg_sys::table_open(pg_sys::DatabaseRelationId, lock);
        let scan =
            pg_sys::systable_beginscan(table, pg_sys::InvalidOid, false, null_mut(), 0, null_mut());
        let mut rows = std::iter::from_fn(|| {
            Some(pg_sys::systable_getnext(scan)).filter(|row| !row.is_null())
        });
        let found = rows.any(|row| {
            let row = pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_database>(row);
            CStr::from_ptr((*row).datname.data.as_ptr()) == name
        });
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(table, lock);
        found
    }
}

struct Child {
    kind: WorkerKind,
    handle: Option<DynamicBackgroundWorker>,
    not_before: Instant,
    could_not_connect: bool,
}

impl Child {
    fn tend(&mut self) -> Result<()> {
        let name = format!("attendrix {} worker", self.kind.name());
        match self.handle.as_ref().map(DynamicBackgroundWorker::pid) {
            Some(Ok(_) | Err(BackgroundWorkerStatus::NotYetStarted)) => return Ok(()),
            Some(Err(_)) => {
                self.handle = None;
                self.could_not_connect = !shared::take_connected(self.kind);
                if self.could_not_connect {
                    self.not_before = Instant::now() + RECONNECT_PAUSE;
                }
            }
            // It may have been started by the launcher before this one.
            None if shared::is_running(self.kind) => return Ok(()),
            None => {}
        }
        if !shared::is_wanted(self.kind) {
            return Ok(());
        }
        if Instant::now() >= self.not_before {
            self.not_before = Instant::now() + RESTART_PAUSE;
            let request = builder(&name, "attendrix_worker_main")
                .set_argument(Some((self.kind as usize).into()))
                .set_notify_pid(std::process::id() as i32);
            let no_slot = |_| {
                Error::new(
                    PgSqlErrorCode::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
                    format!("no worker slot is free for the {name}; raise max_worker_processes"),
                )
            };
            self.handle = Some(request.load_dynamic().map_err(no_slot)?);
        }
        match self.could_not_connect {
            true => Err(Error::not_ready(format!(
                "the {name} could not connect; the server log says why"
            ))),
            false => Ok(()),
        }
    }
}
