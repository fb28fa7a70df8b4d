//! What `follow()` and `unfollow()` need of the library.
#![allow(unsafe_code)]

use std::time::Duration;

use pgrx::prelude::*;

use super::address::{self, Address};
use super::link::{Link, Patience};
use crate::error::{Error, Result, boundary};
use crate::worker::{Kind, process, shared};

const LIMIT: Duration = Duration::from_secs(30);

/// The worker's role may call all that is internal, but must not speak as the source's owner.
fn as_superuser<T>(body: impl FnOnce() -> Result<T>) -> T {
    // SAFETY: a transaction is open.
    let is_allowed = unsafe { pg_sys::superuser() };
    boundary(|| match is_allowed {
        true => body(),
        false => Err(Error::new(
            PgSqlErrorCode::ERRCODE_INSUFFICIENT_PRIVILEGE,
            "only a superuser may deal with the source",
        )),
    })
}

#[pg_extern(sql = false)]
fn source_conninfo(source: &str) -> String {
    // The caller's statement holds the password, and would show until their next one.
    process::report_activity(true, "attendrix.follow(...)");
    as_superuser(|| Ok(Address::parse(source)?.conninfo()))
}

#[pg_extern(sql = false)]
fn keep_source_password(conninfo: &str) -> String {
    as_superuser(|| Ok(Address::parse(conninfo)?.keep_password()?.conninfo()))
}

#[pg_extern(sql = false)]
fn forget_source_password() {
    as_superuser(address::forget_password);
}

#[pg_extern(sql = false)]
fn ask_source(conninfo: &str, statements: &str) -> Option<String> {
    let patience = Patience::new(LIMIT, || {
        pgrx::check_for_interrupts!();
        true
    });
    as_superuser(|| Link::open(conninfo, &patience)?.ask(statements, &patience))
}

#[pg_guard]
#[unsafe(no_mangle)]
extern "C-unwind" fn note_call_wrapper(_call: pg_sys::FunctionCallInfo) -> pg_sys::Datum {
    shared::wake_at_commit(Kind::Source.queue());
    pg_sys::Datum::null()
}

#[unsafe(no_mangle)]
extern "C" fn pg_finfo_note_call_wrapper() -> &'static pg_sys::Pg_finfo_record {
    &pg_sys::Pg_finfo_record { api_version: 1 }
}
