//! pgspot, which looks for ways in which an extension's script can be hijacked, and plpgsql_check,
//! which finds the errors that PL/pgSQL would raise only on reaching their line.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use attendrix_sandbox::{Prefix, script, workspace};
use attendrix_tests::{OrFail, World};

/// What pgspot says of `OR REPLACE`, for a function and for a view. In an update that is safe,
/// since Postgres refuses to replace an object that is not the extension's own.
const OR_REPLACE: [&str; 2] = ["PS002", "PS015"];

/// Whether the script is clean, and what pgspot said.
fn pgspot(script: &Path, ignored: &[&str]) -> (bool, String) {
    let driver = workspace::root().join("tests/install/lint.py");
    let options = ignored.iter().flat_map(|code| ["--ignore", code]);
    let run = Command::new("python3").arg(driver).arg(script).args(options).output().or_fail();
    (run.status.success(), String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned())
}

fn install_script(prefix: &Prefix) -> PathBuf {
    prefix.pg().extension_dir().join(format!("attendrix--{}.sql", workspace::VERSION))
}

#[test]
fn the_install_script_and_every_update_script_are_clean() {
    let prefix = Prefix::from_env().or_fail();
    let (clean, report) = pgspot(&install_script(&prefix), &[]);
    assert!(clean, "{report}");

    let mut updates: Vec<String> =
        script::all().or_fail().into_iter().map(|(name, _)| name).collect();
    updates.retain(|name| name.matches("--").count() == 2);
    assert!(!updates.is_empty());
    for name in updates {
        let (clean, report) = pgspot(&prefix.pg().extension_dir().join(&name), &OR_REPLACE);
        assert!(clean, "{name}:\n{report}");
    }
}

#[test]
fn a_fault_is_found_in_each_kind_of_function() {
    let prefix = Prefix::from_env().or_fail();
    let faults = [
        ("PS003", "CREATE FUNCTION attendrix.a() RETURNS int SECURITY DEFINER RETURN 1"),
        ("PS005", "CREATE FUNCTION attendrix.b() RETURNS void LANGUAGE plpgsql AS 'BEGIN END'"),
        ("PS002", "CREATE OR REPLACE FUNCTION public.c() RETURNS int BEGIN ATOMIC SELECT 1; END"),
        ("PS016", "RESET search_path; CREATE FUNCTION attendrix.d() RETURNS text RETURN upper('')"),
    ];
    let mut script = fs::read_to_string(install_script(&prefix)).or_fail();
    script.extend(faults.map(|(_, statement)| format!("\n{statement};")));
    let spoilt = prefix.root().join("spoilt.sql");
    fs::write(&spoilt, script).or_fail();

    let (clean, report) = pgspot(&spoilt, &[]);
    assert!(!clean && faults.iter().all(|(code, _)| report.contains(code)), "{report}");
}

/// A trigger function is checked against each table that it is on.
const PLPGSQL_ERRORS: &str = "
    WITH routine AS (
        SELECT pg_proc.oid, prorettype = 'trigger'::regtype AS is_trigger, tgrelid,
               max(tgoldtable::text)::name AS old_table, max(tgnewtable::text)::name AS new_table
        FROM pg_proc
        JOIN pg_language ON pg_language.oid = prolang AND lanname = 'plpgsql'
        LEFT JOIN pg_trigger ON tgfoid = pg_proc.oid
        WHERE starts_with(pronamespace::regnamespace::text, 'attendrix')
        GROUP BY pg_proc.oid, tgrelid
    ), checkable AS MATERIALIZED (
        SELECT * FROM routine WHERE NOT is_trigger OR tgrelid IS NOT NULL
    )
    SELECT format('%s line %s: %s', oid::regproc, lineno, message)
    FROM checkable, plpgsql_check_function_tb(oid, coalesce(tgrelid, 0), fatal_errors => false,
                                              oldtable => old_table, newtable => new_table)
    WHERE level = 'error'
    UNION
    SELECT format('%s is on no table', oid::regproc) FROM routine WHERE is_trigger AND tgrelid IS NULL
    ORDER BY 1";

#[test]
#[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
#[cfg_attr(all(lacks = "plpgsql_check", not(lacks = "pg_cron")), ignore = "needs plpgsql_check")]
fn plpgsql_check_finds_no_error_but_those_that_are_planted() {
    let world = World::new();
    world.sql("CREATE EXTENSION plpgsql_check");
    let errors: Vec<String> = world.column(PLPGSQL_ERRORS);
    assert!(errors.is_empty(), "{}", errors.join("\n"));

    world.sql(
        "CREATE FUNCTION attendrix.a() RETURNS void LANGUAGE plpgsql
             AS 'BEGIN PERFORM nope FROM attendrix.queues; END';
         CREATE FUNCTION attendrix_impl.b() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN PERFORM venue FROM added; PERFORM nope FROM added; RETURN NULL; END';
         CREATE TRIGGER b AFTER INSERT ON classes REFERENCING NEW TABLE AS added
             EXECUTE FUNCTION attendrix_impl.b()",
    );
    assert_eq!(
        world.column::<String>(PLPGSQL_ERRORS),
        ["attendrix.a", "attendrix_impl.b"]
            .map(|name| format!("{name} line 1: column \"nope\" does not exist"))
    );
}
