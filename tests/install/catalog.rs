//! Comparing a database's definitions with a fresh installation's.

use std::collections::BTreeSet;

use attendrix_tests::{OrFail, World, command};

use crate::fixture;
use crate::support::stock_tables;

/// What `other` lacks or has too many of, beside a fresh installation with the fixture's additions.
pub fn differences(other: World) -> Vec<String> {
    let fresh = World::builder().without_setup().start();
    let stock = stock_tables(&fresh);
    fresh.setup();
    fresh.sql(&fixture::read("team.sql"));
    fresh.setup();

    let (fresh, other) = (describe(fresh, &stock), describe(other, &stock));
    let missing = fresh.difference(&other).map(|fact| format!("missing: {fact}"));
    missing.chain(other.difference(&fresh).map(|fact| format!("stray: {fact}"))).collect()
}

/// Every object as pg_dump prints it, with its rights and comment; what belongs to the extension
/// and what of that is dumped; the cron jobs; and the stock rows. It leaves the world unfit for more.
fn describe(world: World, stock: &[String]) -> BTreeSet<String> {
    world.sql("UPDATE attendrix_impl.tick SET expected_since = NULL, ran_at = NULL");
    let mut facts = BTreeSet::from_iter(world.column::<String>(
        "SELECT 'member: ' || pg_describe_object(classid, objid, 0) FROM pg_depend, pg_extension e
         WHERE extname = 'attendrix' AND refobjid = e.oid AND deptype = 'e'
         UNION ALL
         SELECT format('dumped: %s %s', relation::regclass, condition)
         FROM pg_extension, unnest(extconfig, extcondition) u (relation, condition)
         WHERE extname = 'attendrix'
         UNION ALL
         SELECT concat_ws(' ', 'job:', jobname, schedule, command) FROM cron.job",
    ));
    for table in stock {
        if world.value_with("SELECT to_regclass($1) IS NOT NULL", &[table]) {
            facts.extend(world.column(&format!("SELECT '{table}: ' || r::text FROM {table} r")));
        }
    }
    // pg_dump prints nothing of an extension's members, so they stop being members.
    world.sql(
        "WITH freed AS (
             DELETE FROM pg_depend d USING pg_extension e
             WHERE extname = 'attendrix' AND refobjid = e.oid AND deptype = 'e' RETURNING d.objid
         )
         DELETE FROM pg_init_privs WHERE objoid IN (SELECT objid FROM freed)",
    );
    let dump = command::output(world.server.pg_dump().arg("--schema-only")).or_fail();
    for object in dump.split("\n--\n-- Name: ").skip(1) {
        // A line that begins with a backslash holds a random key.
        let lines = object.lines().filter(|line| !line.is_empty() && !line.starts_with('\\'));
        let mut lines: Vec<_> = lines.collect();
        // The example's tables may change between releases. Of the app's schema, the triggers are ours.
        if lines[0].contains("; Schema: public;") && !lines[0].contains("TRIGGER") {
            continue;
        }
        if lines[0].contains("; Type: ACL;") {
            lines.sort_unstable();
        }
        facts.insert(lines.join("\n"));
    }
    facts
}
