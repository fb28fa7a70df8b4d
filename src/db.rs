//! How a `store.rs` calls SQL: one prepared statement with typed arguments, and what it gives.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};

use attendrix_rules::Instant;
use pgrx::{IntoDatum, PgSqlErrorCode, pg_sys};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::datum::{self, JsonbText};
use crate::error::{Error, Result};
use crate::record;

thread_local! {
    static PLANS: RefCell<HashMap<&'static str, pg_sys::SPIPlanPtr>> = RefCell::default();
}

/// An argument of a statement.
pub trait Param {
    /// Its SQL type, and its value or NULL.
    fn bind(&self) -> Result<(pg_sys::Oid, Option<pg_sys::Datum>)>;
}

/// A value that SQL has a type for. It may also be passed in an `Option`, a slice or a `Vec`.
pub trait Scalar {
    type Sql: IntoDatum;
    fn to_sql(&self) -> Result<Self::Sql>;
}

/// Passed as jsonb: a record or a batch of them, whose fields SQL reads by name.
pub struct Json<T>(pub T);

macro_rules! scalars {
    ($($rust:ty => $sql:ty, $convert:expr;)*) => {$(
        impl Scalar for $rust {
            type Sql = $sql;
            fn to_sql(&self) -> Result<$sql> {
                let convert: fn(&$rust) -> Result<$sql> = $convert;
                convert(self)
            }
        }
    )*};
}

scalars! {
    bool => bool, |value| Ok(*value);
    i64 => i64, |value| Ok(*value);
    f64 => f64, |value| Ok(*value);
    // A count past `integer` can only mean "no limit".
    usize => i32, |count| Ok(i32::try_from(*count).unwrap_or(i32::MAX));
    u32 => i32, |count| Ok(i32::try_from(*count).unwrap_or(i32::MAX));
    &str => String, |text| Ok(text.replace('\0', ""));
    String => String, |text| text.as_str().to_sql();
    Uuid => pgrx::Uuid, |id| Ok(pgrx::Uuid::from_bytes(id.into_bytes()));
    Instant => pgrx::datetime::TimestampWithTimeZone, |at| datum::timestamptz(*at);
}

impl<T: Serialize> Scalar for Json<T> {
    type Sql = JsonbText;
    fn to_sql(&self) -> Result<JsonbText> {
        serde_json::to_string(&self.0).map(JsonbText).map_err(internal)
    }
}

impl<T: Scalar> Param for T {
    fn bind(&self) -> Result<(pg_sys::Oid, Option<pg_sys::Datum>)> {
        Ok((T::Sql::type_oid(), self.to_sql()?.into_datum()))
    }
}

impl<T: Scalar> Param for Option<T> {
    fn bind(&self) -> Result<(pg_sys::Oid, Option<pg_sys::Datum>)> {
        self.as_ref().map_or(Ok((T::Sql::type_oid(), None)), T::bind)
    }
}

impl<T: Scalar> Param for &[T] {
    fn bind(&self) -> Result<(pg_sys::Oid, Option<pg_sys::Datum>)> {
        let values: Vec<T::Sql> = self.iter().map(T::to_sql).collect::<Result<_>>()?;
        Ok((Vec::<T::Sql>::type_oid(), values.into_datum()))
    }
}

impl<T: Scalar> Param for Option<Vec<T>> {
    fn bind(&self) -> Result<(pg_sys::Oid, Option<pg_sys::Datum>)> {
        self.as_ref().map_or(Ok((Vec::<T::Sql>::type_oid(), None)), Vec::bind)
    }
}

impl<T: Scalar> Param for Vec<T> {
    fn bind(&self) -> Result<(pg_sys::Oid, Option<pg_sys::Datum>)> {
        self.as_slice().bind()
    }
}

fn internal(error: impl ToString) -> Error {
    Error::new(PgSqlErrorCode::ERRCODE_INTERNAL_ERROR, error)
}

/// Runs `sql` and reads its one value as JSON. No row, NULL and void all read as JSON's null. It
/// takes a transaction id only if the statement writes.
pub fn query<T: DeserializeOwned>(sql: &'static str, params: &[&dyn Param]) -> Result<T> {
    let first = rows(sql, params)?.into_iter().next();
    first.map_or_else(|| read(sql, b""), Ok)
}

fn read<T: DeserializeOwned>(sql: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(if json.is_empty() { b"null" } else { json })
        .map_err(|error| internal(format!("{sql}: {error}")))
}

/// The same for each row. Postgres copies one large value many times over, and rows only once.
pub fn rows<T: DeserializeOwned>(sql: &'static str, params: &[&dyn Param]) -> Result<Vec<T>> {
    // SAFETY: the rows have this shape, and their text lasts as long as they do.
    execute(sql, params, |shape, rows| unsafe {
        let row = |row: &pg_sys::HeapTuple| {
            let value = pg_sys::SPI_getvalue(*row, shape, 1);
            read(sql, if value.is_null() { &[] } else { CStr::from_ptr(value).to_bytes() })
        };
        rows.iter().map(row).collect()
    })
}

/// Reads each row as a struct, by its columns' names. Writing a wide row as JSON costs Postgres
/// more than finding it does.
pub fn records<T: DeserializeOwned>(sql: &'static str, params: &[&dyn Param]) -> Result<Vec<T>> {
    // SAFETY: the rows have this shape, and the SPI connection is open.
    execute(sql, params, |shape, rows| unsafe {
        record::read_all(shape, rows).map_err(|error| internal(format!("{sql}: {error}")))
    })
}

fn execute<T>(
    sql: &'static str,
    params: &[&dyn Param],
    read_rows: impl FnOnce(pg_sys::TupleDesc, &[pg_sys::HeapTuple]) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let text = CString::new(sql).map_err(internal)?;
    // SAFETY: this is the main thread, inside a transaction, and the three lists are equally long.
    // The values, the result and its text belong to the SPI connection, and are last used before it
    // is finished; if Postgres raises an error first, the transaction's abort closes it. A kept
    // plan lives as long as the process, and one statement is always given the same types.
    unsafe {
        pg_sys::SPI_connect();
        // Bound here, so that what it takes to read a large value is freed with the statement.
        let bound: Result<Vec<_>> = params.iter().map(|param| param.bind()).collect();
        let bound = bound.inspect_err(|_| _ = pg_sys::SPI_finish())?;
        let (mut types, values): (Vec<_>, Vec<_>) = bound.into_iter().unzip();
        let nulls: Vec<c_char> = values
            .iter()
            .map(|value| if value.is_some() { b' ' } else { b'n' } as c_char)
            .collect();
        let mut datums: Vec<_> =
            values.into_iter().map(|value| value.unwrap_or(pg_sys::Datum::null())).collect();
        let plan = PLANS.with_borrow(|plans| plans.get(sql).copied()).unwrap_or_else(|| {
            let plan = pg_sys::SPI_prepare(text.as_ptr(), types.len() as i32, types.as_mut_ptr());
            pg_sys::SPI_keepplan(plan);
            PLANS.with_borrow_mut(|plans| plans.insert(sql, plan));
            plan
        });
        pg_sys::SPI_execute_plan(plan, datums.as_mut_ptr(), nulls.as_ptr(), false, 0);
        let table = pg_sys::SPI_tuptable;
        let count = if table.is_null() { 0 } else { pg_sys::SPI_processed as usize };
        let result = match count {
            0 => Ok(Vec::new()),
            _ => read_rows((*table).tupdesc, std::slice::from_raw_parts((*table).vals, count)),
        };
        pg_sys::SPI_finish();
        result
    }
}

/// The same for a statement that is run for its effect.
pub fn run(sql: &'static str, params: &[&dyn Param]) -> Result<()> {
    query::<serde::de::IgnoredAny>(sql, params).map(drop)
}
