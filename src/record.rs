//! Reads a statement's rows into structs through serde, by the names of their columns.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::CStr;

use pgrx::datetime::TimestampWithTimeZone;
use pgrx::{FromDatum, PgTupleDesc, pg_sys};
use serde::de::value::MapDeserializer;
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::Error;

use crate::datum;

/// A value that is not NULL. A NULL is left out, as if the row had no such column.
enum Cell<'a> {
    Bool(bool),
    Integer(i32),
    Uuid([u8; 16]),
    Text(Cow<'a, str>),
    Json(&'a str),
}

/// # Safety
/// The rows have this shape, and the current memory context outlasts the call.
pub unsafe fn read_all<T: DeserializeOwned>(
    shape: pg_sys::TupleDesc,
    rows: &[pg_sys::HeapTuple],
) -> Result<Vec<T>, Error> {
    // SAFETY: the caller's promise. The two lists have a place for each column.
    unsafe {
        let described = PgTupleDesc::from_pg_unchecked(shape);
        let columns: Vec<_> = described.iter().map(|one| (one.name(), one.atttypid)).collect();
        let mut values = vec![pg_sys::Datum::null(); columns.len()];
        let mut nulls = vec![false; columns.len()];
        let mut cells = Vec::new();
        let read = |row: &pg_sys::HeapTuple| {
            pg_sys::heap_deform_tuple(*row, shape, values.as_mut_ptr(), nulls.as_mut_ptr());
            for (at, (name, kind)) in columns.iter().enumerate().filter(|(at, _)| !nulls[*at]) {
                cells.push((*name, Cell::of(*kind, values[at])?));
            }
            T::deserialize(MapDeserializer::new(cells.drain(..)))
        };
        rows.iter().map(read).collect()
    }
}

impl<'a> Cell<'a> {
    /// # Safety
    /// The value is of this type. It, and what is allocated here, last for `'a`.
    unsafe fn of(kind: pg_sys::Oid, value: pg_sys::Datum) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        let cell = unsafe {
            match kind {
                pg_sys::BOOLOID => bool::from_datum(value, false).map(Self::Bool),
                pg_sys::INT4OID => i32::from_datum(value, false).map(Self::Integer),
                pg_sys::UUIDOID => Some(Self::Uuid(*value.cast_mut_ptr())),
                pg_sys::TEXTOID => {
                    let text = pgrx::varlena_to_byte_slice(pg_sys::pg_detoast_datum_packed(
                        value.cast_mut_ptr(),
                    ));
                    Some(Self::Text(str::from_utf8(text).map_err(Error::custom)?.into()))
                }
                pg_sys::TIMESTAMPTZOID => TimestampWithTimeZone::from_datum(value, false)
                    .and_then(|at| datum::instant(at).ok())
                    .map(|at| Self::Text(at.to_rfc3339().into())),
                pg_sys::JSONBOID => {
                    pgrx::direct_function_call::<&CStr>(pg_sys::jsonb_out, &[Some(value)])
                        .and_then(|json| json.to_str().ok())
                        .map(Self::Json)
                }
                _ => None,
            }
        };
        cell.ok_or_else(|| Error::custom(format!("a value of type {kind:?} cannot be read")))
    }
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Bool(value) => visitor.visit_bool(value),
            Self::Integer(value) => visitor.visit_i32(value),
            Self::Uuid(bytes) => visitor.visit_bytes(&bytes),
            Self::Text(text) => visitor.visit_str(&text),
            Self::Json(json) => serde_json::Deserializer::from_str(json).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Json("null") => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Self::Json(json) = self else { return self.deserialize_any(visitor) };
        serde_json::Deserializer::from_str(json).deserialize_enum(name, variants, visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for Cell<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
