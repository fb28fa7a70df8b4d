//! The words that these stories share.

use std::collections::BTreeMap;

use attendrix_tests::{OrFail, World, eventually};
use postgres::Client;
use serde_json::Value;
use uuid::Uuid;

/// A push that needs no class, and that no quiet hour holds back.
pub fn notify(world: &World, student: Uuid, key: &str) {
    world.rows(
        "SELECT FROM attendrix.notify(ARRAY[$1::uuid], 'class_cancelled',
                                      jsonb_build_object('course_name', $2::text), $2)",
        &[&student, &key],
    );
}

/// Waits until a worker's row in `attendrix.workers` holds these words.
#[track_caller]
pub fn wait_until_worker_says(db: &mut Client, worker: &str, words: &str) {
    let says = "SELECT FROM attendrix.workers w WHERE w.name = $1 AND strpos(w::text, $2) > 0";
    eventually(&format!("the {worker} worker says {words:?}"), || {
        !db.query(says, &[&worker, &words]).or_fail().is_empty()
    });
}

pub type Rows = BTreeMap<String, Vec<Value>>;

/// The rows of each table or view that a query names, in a fixed order.
#[track_caller]
pub fn rows_of(db: &mut Client, relations: &str) -> Rows {
    let names: Vec<String> = db.query(relations, &[]).or_fail().iter().map(|r| r.get(0)).collect();
    let read = |name: String| {
        let rows = db.query(&format!("SELECT to_jsonb(r.*) FROM {name} r ORDER BY 1"), &[]);
        (name, rows.or_fail().iter().map(|row| row.get(0)).collect())
    };
    names.into_iter().map(read).collect()
}

/// Names the tables that hold a team's data, the queues and their archives among them.
pub const DATA_TABLES: &str = "
    SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND (
        relnamespace = 'pgmq'::regnamespace
        OR oid IN (SELECT unnest(extconfig) FROM pg_extension WHERE extname = 'attendrix'))";

/// Names the tables that the install script fills. Ask before `setup()`.
pub fn stock_tables(world: &World) -> Vec<String> {
    let ours = "SELECT oid::regclass::text FROM pg_class
                WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('attendrix', 'attendrix_impl')";
    let tables = rows_of(&mut world.new_session(), ours);
    tables.into_iter().filter(|(_, rows)| !rows.is_empty()).map(|(name, _)| name).collect()
}
