//! Conversions between Postgres's values and those that the rules use.
#![allow(unsafe_code)]

use std::ffi::CString;

use attendrix_rules::Instant;
use chrono::{DateTime, NaiveDateTime, TimeDelta};
use pgrx::callconv::{BoxRet, FcInfo};
use pgrx::datetime::{Timestamp, TimestampWithTimeZone};
use pgrx::{IntoDatum, PgSqlErrorCode, pg_sys};

use crate::error::{Error, Result};

/// 2000-01-01, from which Postgres counts microseconds.
const POSTGRES_EPOCH: Instant = DateTime::from_timestamp(946_684_800, 0).expect("in range");

fn from_postgres(micros: i64) -> Result<Instant> {
    // A year short of the end, so that rules can add a day or a period without checking.
    POSTGRES_EPOCH
        .checked_add_signed(TimeDelta::microseconds(micros))
        .filter(|at| at.checked_add_signed(TimeDelta::days(366)).is_some())
        .ok_or_else(out_of_range)
}

pub fn instant(at: TimestampWithTimeZone) -> Result<Instant> {
    from_postgres(at.into())
}

pub fn timestamptz(at: Instant) -> Result<TimestampWithTimeZone> {
    let micros = (at - POSTGRES_EPOCH).num_microseconds().and_then(|micros| micros.try_into().ok());
    micros.ok_or_else(out_of_range)
}

pub fn uuid(id: pgrx::Uuid) -> uuid::Uuid {
    uuid::Uuid::from_bytes(*id.as_bytes())
}

pub fn naive(local: Timestamp) -> Result<NaiveDateTime> {
    from_postgres(local.into()).map(|at| at.naive_utc())
}

fn out_of_range() -> Error {
    Error::new(PgSqlErrorCode::ERRCODE_DATETIME_FIELD_OVERFLOW, "timestamp out of range")
}

/// A jsonb to be made from its text. pgrx's own `JsonB` panics on deep nesting and rounds long numbers.
pub struct JsonbText(pub String);

pgrx::impl_sql_translatable!(JsonbText, "jsonb");

impl IntoDatum for JsonbText {
    fn into_datum(self) -> Option<pg_sys::Datum> {
        let text = CString::new(self.0).ok()?;
        // SAFETY: `jsonb_in` takes a C string, and copies from it.
        unsafe {
            pgrx::direct_function_call_as_datum(pg_sys::jsonb_in, &[Some(text.as_ptr().into())])
        }
    }

    fn type_oid() -> pg_sys::Oid {
        pg_sys::JSONBOID
    }
}

// SAFETY: it is only used for results declared as jsonb.
unsafe impl BoxRet for JsonbText {
    unsafe fn box_into<'call>(self, call: &mut FcInfo<'call>) -> pgrx::datum::Datum<'call> {
        // SAFETY: as above.
        unsafe { call.return_raw_datum(self.into_datum().expect("JSON text holds no NUL")) }
    }
}
