//! An updated database equals a fresh one, and keeps its data.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use attendrix_sandbox::workspace::{self, VERSION};
use attendrix_sandbox::{Prefix, example};
use attendrix_tests::{OrFail, World, command};
use serde_json::Value;

use crate::history::History;
use crate::support::{DATA_TABLES, rows_of, stock_tables, wait_until_worker_says};

const FIRST_VERSION: &str = "0.1.0";

/// A script in the private server's extension folder, for as long as this lives.
struct Script(PathBuf);

impl Script {
    fn path(versions: &str) -> PathBuf {
        Prefix::from_env().or_fail().pg().extension_dir().join(format!("attendrix--{versions}.sql"))
    }

    fn lay_down(versions: &str, text: &str) -> Self {
        let path = Self::path(versions);
        fs::write(&path, text).or_fail();
        fs::set_permissions(&path, Permissions::from_mode(0o644)).or_fail();
        Self(path)
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn installed(version: &str) -> World {
    let world = World::builder().empty_database().start();
    example::create_tables(&mut world.new_session()).or_fail();
    world.sql(&format!("CREATE EXTENSION attendrix VERSION '{version}'"));
    world
}

/// Every object as pg_dump prints it, with its rights and comment; what belongs to the extension
/// and what of that is dumped; and the stock rows. It leaves the world unfit for more.
fn describe(world: World, stock: &[String]) -> BTreeSet<String> {
    world.sql("UPDATE attendrix_impl.tick SET expected_since = NULL, ran_at = NULL");
    let mut facts = BTreeSet::from_iter(world.column::<String>(
        "SELECT 'member: ' || pg_describe_object(classid, objid, 0) FROM pg_depend, pg_extension e
         WHERE extname = 'attendrix' AND refobjid = e.oid AND deptype = 'e'
         UNION ALL
         SELECT format('dumped: %s %s', relation::regclass, condition)
         FROM pg_extension, unnest(extconfig, extcondition) u (relation, condition)
         WHERE extname = 'attendrix'",
    ));
    if world.has_cron() {
        facts.extend(
            world.column("SELECT concat_ws(' ', jobname, schedule, command) FROM cron.job"),
        );
    }
    for table in stock
        .iter()
        .filter(|table| world.value_with::<bool>("SELECT to_regclass($1) IS NOT NULL", &[table]))
    {
        facts.extend(world.column(&format!("SELECT '{table}: ' || r::text FROM {table} r")));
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
        if object.contains("; Type: ACL;") {
            lines.sort_unstable();
        }
        facts.insert(lines.join("\n"));
    }
    facts
}

fn differences(other: World, fresh_version: &str) -> Vec<String> {
    let fresh = installed(fresh_version);
    let stock = stock_tables(&fresh);
    fresh.setup();
    let (fresh, other) = (describe(fresh, &stock), describe(other, &stock));
    let missing = fresh.difference(&other).map(|fact| format!("missing: {fact}"));
    missing.chain(other.difference(&fresh).map(|fact| format!("stray: {fact}"))).collect()
}

/// Updates as the manual says, and returns the rows that were lost or changed on the way.
fn update(world: &World, version: &str) -> Vec<String> {
    let mut db = world.new_session();
    let before = rows_of(&mut db, DATA_TABLES);
    db.batch_execute(&format!("ALTER EXTENSION attendrix UPDATE TO '{version}'")).or_fail();
    let after = rows_of(&mut db, DATA_TABLES);
    world.setup();

    // A row may gain columns.
    let holds = |new: &Value, old: &Value| {
        old.as_object().unwrap().iter().all(|(column, value)| new.get(column) == Some(value))
    };
    let mut lost = Vec::new();
    for (table, rows) in before {
        let kept =
            |old: &&Value| after.get(&table).into_iter().flatten().any(|new| holds(new, old));
        lost.extend(rows.iter().filter(|old| !kept(old)).map(|old| format!("lost: {table} {old}")));
    }
    lost
}

/// The install script of each release, frozen in `sql/released`.
fn releases() -> Vec<(String, String)> {
    let files = fs::read_dir(workspace::root().join("sql/released")).into_iter().flatten();
    let release = |path: PathBuf| {
        let version = path.file_stem()?.to_str()?.strip_prefix("attendrix--")?.to_owned();
        Some((version, fs::read_to_string(path).or_fail()))
    };
    files.filter_map(|file| release(file.or_fail().path())).collect()
}

#[test]
fn every_release_updates_to_this_version() {
    let releases = releases();
    assert!(
        VERSION == FIRST_VERSION || releases.iter().any(|(version, _)| version == FIRST_VERSION),
        "sql/released lacks the install script of {FIRST_VERSION}"
    );
    for (version, script) in releases {
        if version == VERSION {
            let _script = Script::lay_down("released", &script);
            let world = installed("released");
            world.setup();
            let changes = differences(world, VERSION).join("\n");
            assert!(changes.is_empty(), "{VERSION} is released, so raise the version:\n{changes}");
            continue;
        }
        let _script = Script::lay_down(&version, &script);
        let world = installed(&version);
        world.setup();
        let history = History::make(&world, false);
        let mut faults = update(&world, VERSION);
        history.assert_goes_on(&world, &mut world.new_session());
        faults.extend(differences(world, VERSION));
        assert!(faults.is_empty(), "from {version}:\n{}", faults.join("\n"));
    }
}

/// What a next version might do, and a word from the report if its upgrade script forgets to.
const CHANGES: [(&str, &str); 7] = [
    ("ALTER TABLE attendrix.notification_log ADD COLUMN opened_at timestamptz", "opened_at"),
    ("CREATE INDEX by_type ON attendrix.notification_log (notification_type)", "by_type"),
    ("ALTER FUNCTION attendrix.backoff_vt COST 77", "COST 77"),
    ("COMMENT ON FUNCTION attendrix.backoff_vt IS 'Reworded.'", "Reworded."),
    ("REVOKE EXECUTE ON FUNCTION attendrix.summary_period FROM PUBLIC", "FUNCTION summary_period"),
    (
        "UPDATE attendrix_impl.stock_template SET title = 'Retitled' WHERE tone = 'roast'",
        "Retitled",
    ),
    ("SELECT pg_extension_config_dump('attendrix_impl.consent', '')", "attendrix_impl.consent"),
];

/// Updates a database with a past to a made-up version, whose install script has all the changes.
fn faults_of_update(version: &str, upgrade_script: &str) -> Vec<String> {
    let install = fs::read_to_string(Script::path(VERSION)).or_fail() + &all_changes();
    let _scripts = [
        Script::lay_down(version, &install),
        Script::lay_down(&format!("{VERSION}--{version}"), upgrade_script),
    ];
    let world = installed(VERSION);
    world.setup();
    History::make(&world, true);
    let mut faults = update(&world, version);

    // The library is still the old one, so the workers must leave the new tables alone.
    let before = world.standins.counts();
    world.sql("SELECT attendrix.resume()");
    let apart = format!("the library is version {VERSION} and the extension {version}");
    for worker in ["calendar", "notify", "job"] {
        wait_until_worker_says(&mut world.new_session(), worker, &apart);
    }
    assert_eq!(world.standins.counts(), before);

    faults.extend(differences(world, version));
    faults
}

fn all_changes() -> String {
    CHANGES.map(|(statement, _)| format!("\n{statement};")).concat()
}

#[test]
fn a_sound_update_leaves_no_difference_and_loses_no_row() {
    assert_eq!(faults_of_update("sound", &all_changes()), [""; 0]);
}

#[test]
fn an_update_that_forgets_a_change_or_loses_a_teams_templates_is_caught() {
    let faults = faults_of_update("sloppy", "DELETE FROM attendrix.notification_templates;");
    let found = |start: &str, word: &str| {
        faults.iter().any(|fault| fault.starts_with(start) && fault.contains(word))
    };
    for (statement, word) in CHANGES {
        assert!(found("missing", word), "forgetting this went unnoticed: {statement}");
    }
    assert!(found("lost: attendrix.notification_templates", "library_fine"));
}
