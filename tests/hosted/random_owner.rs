//! The source's owner does random things, and so does whoever restores a server. Each goes through,
//! and the mirrors come to equal the source. A number in `SEED` is added to the seeds.

use std::time::Duration;

use attendrix_sandbox::Server;
use attendrix_tests::OrFail;
use fastrand::Rng;
use postgres::Client;

use crate::support::{Hosted, companion};

/// Each table has an `id` and a `note`.
const SCHEMA: &str = "
    CREATE TYPE mood AS ENUM ('calm', 'cross');
    CREATE TABLE keyed (id integer PRIMARY KEY, note text, mood mood DEFAULT 'calm', extra integer);
    CREATE TABLE named (name text PRIMARY KEY DEFAULT gen_random_uuid(), id integer, note text);
    CREATE TABLE keyless (id integer, note text, moods mood[] DEFAULT '{calm}', body json DEFAULT '{}');
    CREATE TABLE parted (id integer PRIMARY KEY, note text) PARTITION BY HASH (id);
    CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE odd PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE behind (id integer PRIMARY KEY, note text);
    CREATE VIEW shown AS SELECT id % 500 AS id, note::text FROM behind;
    CREATE TABLE crowd (id integer PRIMARY KEY, note text);
    INSERT INTO crowd SELECT n, 'first' FROM generate_series(-3, 9000) AS n";
const TABLES: [&str; 6] = ["keyed", "named", "keyless", "parted", "behind", "crowd"];
const STEPS: usize = 120;

struct Owner<'a> {
    hosted: &'a Hosted,
    rng: Rng,
    /// Transactions that are open, each on ids of its own so that none waits for another.
    open: Vec<(Client, u32)>,
    backups: [Option<Server>; 2],
    /// Of the enum's first value.
    renames: u32,
}

impl Owner<'_> {
    fn edit(&mut self, lot: u32) -> String {
        let table = self.rng.choice(TABLES).unwrap();
        let first = lot * 1_000_000 + self.rng.u32(0..3000);
        let most = self.rng.choice([1, 1, 5, 200, 7000]).unwrap();
        let last = first + self.rng.u32(0..most);
        let note =
            self.rng.choice(["a", "", "(\"b\", \\)", "ക\n"]).unwrap().repeat(self.rng.usize(1..3));
        let rows = format!("id BETWEEN {first} AND {last}");
        let insert = format!(
            "INSERT INTO {table} (id, note) SELECT n, nullif('{note}', 'a')
             FROM generate_series({first}, {last}) AS n ON CONFLICT DO NOTHING"
        );
        match self.rng.u32(0..6) {
            0 | 1 => insert,
            2 => format!("UPDATE {table} SET note = '{note}' WHERE {rows}"),
            3 => format!("DELETE FROM {table} WHERE {rows}"),
            4 => format!("DELETE FROM {table} WHERE id = {first} + 1; {insert}"),
            _ => format!(
                "UPDATE {table} SET id = id + 100000 WHERE {rows} AND id + 100000 NOT IN (SELECT id FROM {table})"
            ),
        }
    }

    fn nested_edits(&mut self, lot: u32) -> String {
        let [kept, undone, last] = [(); 3].map(|()| self.edit(lot));
        format!("SAVEPOINT a; {kept}; RELEASE a; SAVEPOINT b; {undone}; ROLLBACK TO b; {last}")
    }

    fn migration(&mut self) -> String {
        let table = self.rng.choice(["keyed", "named", "keyless", "parted"]).unwrap();
        let spare = "CREATE TABLE spare (LIKE parted INCLUDING ALL);
                     INSERT INTO spare SELECT id, note || '+' FROM odd; COMMIT; BEGIN";
        let attach =
            "ALTER TABLE parted ATTACH PARTITION odd FOR VALUES WITH (MODULUS 2, REMAINDER 1)";
        match self.rng.u32(0..10) {
            0 => format!("ALTER TABLE {table} ALTER note TYPE varchar USING note || '!'"),
            1 => format!("ALTER TABLE {table} ALTER note TYPE text"),
            2 => {
                let to = self.rng.choice(["bigint", "integer", "numeric"]).unwrap();
                format!("ALTER TABLE keyed ALTER id TYPE {to}")
            }
            3 => "ALTER TABLE keyed DROP IF EXISTS extra".to_owned(),
            4 => format!(
                "ALTER TABLE {table} DROP note; COMMIT; BEGIN; ALTER TABLE {table} ADD note text DEFAULT 'new'"
            ),
            5 => format!("{spare}; DROP TABLE odd; ALTER TABLE spare RENAME TO odd; {attach}"),
            6 => format!(
                "ALTER TABLE parted DETACH PARTITION odd; COMMIT; BEGIN; {attach}; TRUNCATE even"
            ),
            7 => "CREATE TABLE spare (LIKE named INCLUDING ALL);
                  INSERT INTO spare (name, id, note) SELECT name, id, note || '?' FROM named;
                  COMMIT; BEGIN; DROP TABLE named; ALTER TABLE spare RENAME TO named"
                .to_owned(),
            8 => {
                self.renames += 1;
                let label: String = self.hosted.source_value("SELECT enum_first(NULL::mood)::text");
                format!("ALTER TYPE mood RENAME VALUE '{label}' TO 'calm {}'", self.renames)
            }
            _ => format!("TRUNCATE {table}"),
        }
    }

    /// In any order.
    fn commit_all(&mut self) {
        self.rng.shuffle(&mut self.open);
        self.open.drain(..).for_each(|(mut session, _)| session.batch_execute("COMMIT").or_fail());
    }

    fn act(&mut self) -> String {
        let statements = match self.rng.u32(0..40) {
            0..14 => self.edit(0),
            14..18 => self.nested_edits(0),
            18..23 if self.open.len() < 3 => {
                let lot = (1..).find(|lot| self.open.iter().all(|(_, used)| used != lot)).unwrap();
                let (mut session, edits) = (self.hosted.app(), self.nested_edits(lot));
                // No count shows this one, and a look sees a later transaction end before it.
                let update =
                    format!("UPDATE crowd SET note = '{}' WHERE id = -{lot}", self.rng.u32(..));
                session.batch_execute(&format!("BEGIN; {edits}; {update}")).or_fail();
                self.hosted.at_source("SELECT pg_current_xact_id()");
                self.hosted.hurry();
                self.open.push((session, lot));
                return format!("left open: {edits}");
            }
            18..28 if !self.open.is_empty() => {
                let (mut session, lot) = self.open.swap_remove(self.rng.usize(..self.open.len()));
                session.batch_execute("COMMIT").or_fail();
                self.hosted.hurry();
                self.hosted.assert_mirrors();
                return format!("lot {lot} committed");
            }
            38.. => {
                self.commit_all();
                let side = self.rng.usize(0..2);
                let server = [&self.hosted.source.server, &self.hosted.server][side];
                match self.backups[side].take() {
                    Some(backup) => server.restore(&backup).or_fail(),
                    None => self.backups[side] = Some(server.backup().or_fail()),
                }
                return format!("side {side} backed up or restored");
            }
            _ => {
                self.commit_all();
                self.migration()
            }
        };
        self.hosted.at_source(&format!("BEGIN; {statements}; COMMIT"));
        statements
    }
}

fn play(seed: u64) {
    let seed = std::env::var("SEED").map_or(seed, |given| seed + given.parse::<u64>().or_fail());
    let hosted = Hosted::with_example(companion().set("attendrix.poll_interval", "50ms"));
    hosted.at_source(SCHEMA);
    hosted.follow();
    let more = "{keyed,named,keyless,parted,shown,crowd}";
    hosted.sql(&hosted.follow_statement(&format!(
        ", tables => (SELECT tables FROM attendrix.source) || '{more}'"
    )));
    if seed.is_multiple_of(2) {
        // News then depends on them, so they are applied together.
        for table in ["keyed", "keyless", "parted", "shown", "crowd"] {
            hosted.sql(&format!("SELECT attendrix.watch('{table}', 'teachers')"));
        }
    }
    let rng = Rng::with_seed(seed);
    let mut owner =
        Owner { hosted: &hosted, rng, open: Vec::new(), backups: [None, None], renames: 0 };
    for step in 1..=STEPS {
        eprintln!("seed {seed}, step {step}: {}", owner.act());
        // So that looks fall between the steps, and within them.
        std::thread::sleep(Duration::from_millis(owner.rng.u64(0..60)));
        if step % 12 == 0 {
            if step == STEPS {
                owner.commit_all();
            }
            hosted.hurry();
            hosted.assert_mirrors();
        }
    }
    assert_eq!(hosted.standins.counts().onesignal.deliveries, 0);
}

#[test]
fn with_the_tables_among_the_slow_ones() {
    play(1);
}

#[test]
fn with_the_tables_among_those_that_news_depends_on() {
    play(2);
}
