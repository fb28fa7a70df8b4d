//! The rules that the timetable's SQL calls.

use attendrix_rules::attendance::{self, Figures};
use attendrix_rules::identity;
use pgrx::JsonB;
use pgrx::prelude::*;
use serde_json::json;

#[pg_extern(sql = false)]
fn is_below(attended: i64, held: i64, target: i32) -> bool {
    attendance::is_below(attended, held, target.into())
}

#[pg_extern(sql = false)]
fn figures(attended: i32, held: i32, classes_left: i32, target: i32) -> Option<JsonB> {
    let figures = Figures::new(attended.into(), held.into(), classes_left.into(), target.into())?;
    Some(JsonB(json!(figures)))
}

/// Each array has `width` hashes for each row. Places count from 1, as in SQL.
#[pg_extern(sql = false)]
fn pair_places(
    gone: Vec<Option<i64>>,
    come: Vec<Option<i64>>,
    width: i32,
) -> TableIterator<'static, (name!(gone_place, i32), name!(come_place, i32))> {
    let [gone, come] = [&gone, &come].map(|all| Vec::from_iter(all.chunks_exact(width as usize)));
    let pairs = identity::pair_up(&gone, &come).into_iter();
    TableIterator::new(pairs.map(|(old, new)| (old as i32 + 1, new as i32 + 1)))
}
