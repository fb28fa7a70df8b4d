//! What a companion's SQL needs of the library.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::time::Duration;

use attendrix_rules::source::{Pass, Shape};
use pgrx::JsonB;
use pgrx::prelude::*;

use super::address::{self, Address};
use super::link::{Link, Patience, first_value};
use super::steps::{Lane, StepResult, Steps};
use crate::error::{Error, Result, boundary};
use crate::worker::{process, shared};

const LIMIT: Duration = Duration::from_secs(30);

/// The worker's role may call all that is internal, but must not speak as our login there.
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
    as_superuser(|| Ok(Address::parse(source)?.if_safe()?.conninfo()))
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
fn lacks_sslmode(conninfo: &str) -> bool {
    Address::parse(conninfo).is_ok_and(|address| address.lacks_sslmode())
}

fn patience() -> Patience {
    Patience::new(LIMIT, || {
        pgrx::check_for_interrupts!();
        true
    })
}

#[pg_extern(sql = false)]
fn ask_source(conninfo: &str, statements: &str) -> Option<String> {
    as_superuser(|| {
        let rows = Link::open(conninfo, &patience())?.ask(statements, &patience())?;
        Ok(first_value(rows))
    })
}

#[pg_extern(sql = false)]
fn copy_tables(conninfo: &str, follow_id: pgrx::Uuid, shapes: JsonB) {
    as_superuser(|| {
        let shapes: Vec<Shape> = serde_json::from_value(shapes.0).map_err(Error::invalid)?;
        let mut link = Link::open(conninfo, &patience())?;
        let mut steps = Steps {
            follow_id: uuid::Uuid::from_bytes(*follow_id.as_bytes()),
            catalogue: &super::store::catalogue()?,
            ask: &mut |query| link.ask(query, &patience()),
        };
        let mut pass = Pass::copying(shapes);
        while let Some(step) = pass.step() {
            let why = match steps.take(Lane::Follow, &step)? {
                StepResult::Answered(answer, cost) => {
                    pass.answer(answer, cost);
                    continue;
                }
                StepResult::CatalogueChanged => {
                    "the source's catalogue has just changed".to_owned()
                }
                StepResult::Failed { culprit, failure } => {
                    format!("{} {failure}", culprit.or(step.table()).unwrap_or("a table".into()))
                }
            };
            return Err(Error::not_ready(format!("cannot follow: {why}"))
                .hint("Nothing has changed. Fix that, or let it pass, and try again."));
        }
        Ok(())
    });
}

#[pg_extern(sql = false)]
fn ask_for_look(with_slow: bool) {
    shared::ask_for_look(with_slow);
}

#[pg_extern(sql = false)]
fn place() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the name is cut to the length given, so its last byte stays zero. The rest only reads.
    let (port, system) = unsafe {
        libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1);
        (pg_sys::PostPortNumber, pg_sys::GetSystemIdentifier())
    };
    let host = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
    format!("{host}:{port} {system}")
}

/// The script of 0.2.0 names it, and a dump of that release is restored with that script.
#[unsafe(no_mangle)]
extern "C" fn note_call_wrapper(_call: pg_sys::FunctionCallInfo) -> pg_sys::Datum {
    pg_sys::Datum::null()
}

#[unsafe(no_mangle)]
extern "C" fn pg_finfo_note_call_wrapper() -> &'static pg_sys::Pg_finfo_record {
    &pg_sys::Pg_finfo_record { api_version: 1 }
}
