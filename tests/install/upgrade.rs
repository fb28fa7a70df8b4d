//! A database that a release filled updates to this version, keeps its data and equals a fresh one.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::thread;

use attendrix_sandbox::workspace::{self, VERSION};
use attendrix_sandbox::{Prefix, script};
use attendrix_tests::{OrFail, World, eventually};
use postgres::Client;
use serde_json::Value;
use uuid::Uuid;

use crate::catalog::differences;
use crate::fixture;
use crate::releases::{LATEST, Release, V0_2_0, from_each_release};
use crate::restore::{back_up, restore};
use crate::support::{DATA_TABLES, Rows, rows_of, wait_until_worker_says};

from_each_release!(
    an_old_dump_updates_loses_no_row_carries_on_and_equals_a_fresh_installation,
    workers_that_are_not_paused_wait_for_the_update_and_then_carry_on,
    an_edit_whose_transaction_is_open_when_the_update_begins_is_told,
    an_updated_database_survives_a_further_dump_and_restore,
    a_teams_view_on_internal_code_stops_the_update_and_is_named,
);

/// Tables that an update may drop, as long as students still get what they are owed.
const RETIRED: [&str; 4] = [
    "attendrix_impl.belief",
    "attendrix_impl.class_notice",
    "attendrix_impl.farewell",
    "attendrix_impl.source_write",
];

/// Tables whose rows it may make anew, on the same terms.
const REMADE: [&str; 3] =
    ["attendrix_impl.notice", "attendrix_impl.told", "attendrix_impl.waiting"];

/// Columns that it may drop or rewrite. The rest of each row must stay.
const RESHAPED: [(&str, &str); 11] = [
    ("attendrix_impl.connection", "newly_connected"),
    ("attendrix_impl.connection", "show_after"),
    ("attendrix_impl.connection", "show_error"),
    ("attendrix_impl.connection", "shown"),
    ("attendrix_impl.push_call", "content"),
    ("attendrix_impl.email_choice", "unsubscribe_secret"),
    ("attendrix_impl.report", "secret"),
    ("attendrix_impl.published", "is_faulty"),
    ("attendrix_impl.publishing", "has_begun"),
    ("attendrix_impl.publishing", "unsettled_at"),
    ("attendrix_impl.revision", "before"),
];

/// Updates and sets up, and returns the rows that were lost or changed on the way.
fn update(world: &World, version: &str) -> Vec<String> {
    let tables =
        format!("{DATA_TABLES} OR relkind = 'r' AND relnamespace = 'public'::regnamespace");
    let mut db = world.new_session();
    let before = rows_of(&mut db, &tables);
    db.batch_execute(&format!("ALTER EXTENSION attendrix UPDATE TO '{version}'")).or_fail();
    // A link's id has taken the place of its secret, which no dump may hold.
    let mut after = serde_json::to_string(&rows_of(&mut db, &tables)).or_fail();
    if version == VERSION {
        for link in db.query("SELECT id, secret FROM attendrix_impl.link_secret", &[]).or_fail() {
            assert!(!after.contains(link.get::<_, &str>("secret")));
            after = after.replace(link.get::<_, &str>("id"), link.get("secret"));
        }
    }
    let after: Rows = serde_json::from_str(&after).or_fail();
    world.setup();

    let mut lost = Vec::new();
    for (table, rows) in &before {
        let table = table.as_str();
        if REMADE.contains(&table) || RETIRED.contains(&table) && !after.contains_key(table) {
            continue;
        }
        // A row may gain columns.
        let holds = |new: &Value, old: &Value| {
            old.as_object().unwrap().iter().all(|(column, value)| {
                new.get(column) == Some(value) || RESHAPED.contains(&(table, column))
            })
        };
        // These become revisions, and the acts see that students get their pushes.
        let is_converted = |old: &Value| {
            ["class_changes", "published_tasks"].iter().any(|key| old["message"].get(key).is_some())
        };
        let kept = |old: &&Value| {
            is_converted(old) || after.get(table).into_iter().flatten().any(|new| holds(new, old))
        };
        lost.extend(rows.iter().filter(|old| !kept(old)).map(|old| format!("lost: {table} {old}")));
    }
    lost
}

/// The fresh installation has only what the team added under the first release, so its later views
/// give way to the stock ones, as the manual says. What they showed is checked before that.
fn differences_from_fresh(world: World, release: &Release) -> Vec<String> {
    for view in release.later_views {
        world.sql(&format!("DROP VIEW attendrix_app.{view}; SELECT attendrix.setup()"));
    }
    differences(world)
}

fn an_old_dump_updates_loses_no_row_carries_on_and_equals_a_fresh_installation(release: &Release) {
    let world = fixture::restored(release);
    let mut faults = update(&world, VERSION);
    assert_eq!(world.count("attendrix.queues WHERE state = 'paused'"), 3);
    fixture::assert_the_teams_own_are_kept(&mut world.new_session(), release);
    fixture::assert_goes_on(&world, &mut world.new_session(), release);
    faults.extend(differences_from_fresh(world, release));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn workers_that_are_not_paused_wait_for_the_update_and_then_carry_on(release: &Release) {
    let world = fixture::restored(release);
    let mut db = world.new_session();
    world.sql("SELECT attendrix.resume()");
    let apart = format!("the library is version {VERSION} and the extension {}", release.version);
    for worker in ["calendar", "notify", "job"] {
        wait_until_worker_says(&mut db, worker, &apart);
    }
    let counts = world.standins.counts();
    assert_eq!((counts.google.requests, counts.onesignal.calls), (0, 0));

    world.sql("ALTER EXTENSION attendrix UPDATE; SELECT attendrix.setup()");
    fixture::assert_goes_on(&world, &mut db, release);
}

fn an_edit_whose_transaction_is_open_when_the_update_begins_is_told(release: &Release) {
    let world = fixture::restored(release);
    let (mut app, mut admin) = (world.new_session(), world.new_session());
    app.batch_execute("BEGIN; LOCK TABLE classes IN ROW EXCLUSIVE MODE").or_fail();
    let updating = thread::spawn(move || {
        admin.batch_execute("ALTER EXTENSION attendrix UPDATE; SELECT attendrix.setup()")
    });
    eventually("the update waits for the app", || {
        world.count("pg_locks WHERE relation = 'classes'::regclass AND NOT granted") > 0
    });
    app.batch_execute(
        "UPDATE classes SET is_cancelled = true
         WHERE class_id = (SELECT class_id FROM classes WHERE course_id ~ 'T105'
                           ORDER BY scheduled_start LIMIT 1);
         UPDATE users SET full_name = full_name;
         COMMIT",
    )
    .or_fail();
    updating.join().unwrap().or_fail();

    for act in release.acts {
        world.sql(act.statements);
        world.wait_until_idle();
    }
    let pushes = world.pushes(world.value("SELECT md5('Tara')::uuid"));
    // It may share a digest with the task that she is owed.
    let telling = pushes
        .iter()
        .filter(|push| push.data["type"] == "class_cancelled" || push.body.contains("cancelled"));
    assert_eq!(telling.count(), 1, "{pushes:#?}");
}

/// In the fixture the hold alone would keep it back, so here there has been none.
#[test]
#[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
fn an_accident_that_waited_at_the_update_waits_its_whole_delay_again_and_is_then_told() {
    let world = fixture::restored(&V0_2_0);
    world.sql("UPDATE attendrix_impl.publishing SET held_at = NULL");
    // Less than the day that has passed since the dump.
    world.set("attendrix.bulk_delay", "1h");
    world.sql("ALTER EXTENSION attendrix UPDATE; SELECT attendrix.setup()");
    world.sql("SELECT attendrix.resume()");
    fixture::settle(&mut world.new_session());

    let omar = world.value("SELECT md5('Omar')::uuid");
    let waiting = "attendrix.pending_changes WHERE change = 'removed' AND why = 'accident'
                   AND publishes_at > now() + '50 minutes'";
    assert_eq!(world.count(waiting), 21);
    assert_eq!((world.pushes(omar).len(), world.events(omar).len()), (0, 23));

    world.set("attendrix.bulk_delay", "1s");
    eventually("Omar is told", || !world.pushes(omar).is_empty());
    world.wait_until_idle();
    let pushes = world.pushes(omar);
    assert!(pushes.len() == 1 && pushes[0].body.contains("T109 Italian"), "{pushes:#?}");
    assert_eq!(world.events(omar).len(), 2);
}

#[test]
fn work_that_waited_in_tables_of_its_own_becomes_jobs_and_is_done_once() {
    let world = fixture::restored(&V0_2_0);
    let connected: Vec<Uuid> =
        world.column("SELECT user_id FROM attendrix.calendars WHERE status = 'active' ORDER BY 1");
    let (leaver, stayer) = (connected[0], connected[1]);
    world.sql(&format!(
        "SELECT attendrix.disconnect_google('{leaver}');
         UPDATE attendrix_impl.connection SET shown = user_id <> '{stayer}';
         UPDATE user_google_integrations SET sync_status = 'error' WHERE user_id = '{stayer}';
         SELECT attendrix.announce(title, 'Bring a pen', batch_id => batch_id, urgent => true,
                                   not_before => now() + delay::interval)
         FROM users, (VALUES ('Now', '0'), ('Later', '1 day')) AS notice (title, delay)
         WHERE id = '{stayer}'"
    ));
    world.sql("ALTER EXTENSION attendrix UPDATE; SELECT attendrix.setup()");
    let jobs = "SELECT kind || ' ' || state FROM attendrix.jobs ORDER BY 1";
    assert_eq!(
        world.column::<String>(jobs),
        [
            "revoke_grant due",
            "send_announcement due",
            "send_announcement waiting",
            "show_google_status due"
        ]
    );

    world.sql("SELECT attendrix.resume()");
    fixture::settle(&mut world.new_session());
    assert_eq!(world.column::<String>(jobs), ["send_announcement waiting"]);
    assert!(world.google_account(leaver).is_revoked());
    assert_eq!(world.pushes(stayer).iter().filter(|push| push.body == "Bring a pen").count(), 1);
    assert_eq!(world.count("user_google_integrations WHERE sync_status = 'error'"), 0);
    assert_eq!(world.count("attendrix.dead_letters WHERE job IS NOT NULL"), 0);
}

fn rights(db: &mut Client) -> Vec<String> {
    let all = "SELECT format('%s %s %s', name, grantee::regrole, privilege_type)
               FROM (SELECT oid::regclass::text, relnamespace, coalesce(relacl, acldefault('r', relowner))
                     FROM pg_class
                     UNION ALL
                     SELECT oid::regprocedure::text, pronamespace, coalesce(proacl, acldefault('f', proowner))
                     FROM pg_proc) AS object (name, schema, acl), aclexplode(acl)
               WHERE starts_with(schema::regnamespace::text, 'attendrix') AND grantee <> grantor";
    db.query(all, &[]).or_fail().iter().map(|row| row.get(0)).collect()
}

/// pg_dump leaves out a right that an update script has seen, taking it for the extension's own.
fn an_updated_database_survives_a_further_dump_and_restore(release: &Release) {
    let world = fixture::restored(release);
    update(&world, VERSION);
    let before = rights(&mut world.new_session());
    let backup = back_up(&world);

    let copy = world.another_server().or_fail();
    restore(&backup, &copy);
    let mut db = copy.connect().or_fail();
    let after = rights(&mut db);
    let mut changed = before.iter().chain(&after).collect::<Vec<_>>();
    changed.retain(|right| before.contains(right) != after.contains(right));
    assert!(changed.is_empty(), "{changed:#?}");
    fixture::assert_the_teams_own_are_kept(&mut db, release);
    fixture::assert_goes_on(&world, &mut db, release);
}

fn a_teams_view_on_internal_code_stops_the_update_and_is_named(release: &Release) {
    let world = fixture::restored(release);
    world.sql("CREATE VIEW prying AS SELECT attendrix_impl.name_key(full_name) FROM users");
    let error = world.error("ALTER EXTENSION attendrix UPDATE");
    assert!(format!("{error:?}").contains("prying"), "{error:?}");

    world.sql("DROP VIEW prying");
    assert_eq!(update(&world, VERSION), [""; 0]);
}

/// A spoilt copy of the real update script, in the server's folder for as long as this lives.
struct Spoilt(PathBuf);

impl Spoilt {
    fn lay_down(version: &str, spoil: impl FnOnce(String) -> String) -> Self {
        let folder = Prefix::from_env().or_fail().pg().extension_dir();
        let path = |version| folder.join(format!("attendrix--{}--{version}.sql", LATEST.version));
        fs::write(path(version), spoil(fs::read_to_string(path(VERSION)).or_fail())).or_fail();
        fs::set_permissions(path(version), Permissions::from_mode(0o644)).or_fail();
        Self(path(version))
    }
}

impl Drop for Spoilt {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn faults_of(version: &str, spoil: impl FnOnce(String) -> String) -> Vec<String> {
    let _script = Spoilt::lay_down(version, spoil);
    let world = fixture::restored(LATEST);
    let mut faults = update(&world, version);
    faults.extend(differences_from_fresh(world, LATEST));
    faults
}

#[test]
#[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
fn an_alter_that_is_left_out_of_the_update_script_is_caught() {
    let own = workspace::root().join(format!("sql/updates/{}--{VERSION}.sql", LATEST.version));
    let own = script::expand(&own).or_fail();
    let statements = own.match_indices("\nALTER TABLE ");
    let mut statements = statements.map(|(at, _)| own[at..].split_inclusive(';').next().unwrap());
    // Nothing later in the script needs a constraint, so the update itself still succeeds.
    let alter = statements.find(|alter| alter.contains("ADD CONSTRAINT")).expect("such an ALTER");
    let constraint = alter.split("ADD CONSTRAINT").nth(1).unwrap().split_whitespace().next();

    let faults = faults_of("forgetful", |script| script.replacen(alter, "", 1));
    let names_it = |fault: &String| fault.contains(constraint.unwrap());
    assert!(faults.iter().filter(|fault| fault.starts_with("missing")).any(names_it), "{faults:?}");
}

/// What an update might do and an installation not, and a word from the report of it.
const SLIPS: [(&str, &str); 8] = [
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
    ("DELETE FROM attendrix.notification_templates", "lost: attendrix.notification_templates"),
];

#[test]
#[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
fn every_other_kind_of_slip_in_an_update_script_is_caught() {
    let slips = SLIPS.map(|(statement, _)| format!("\n{statement};")).concat();
    let faults = faults_of("sloppy", |script| script + &slips);
    for (statement, word) in SLIPS {
        assert!(faults.iter().any(|fault| fault.contains(word)), "unnoticed: {statement}");
    }
}
