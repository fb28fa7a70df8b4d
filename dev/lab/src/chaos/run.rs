//! A run under way: what its edits and migrations work with, and the faults between their steps.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use attendrix_sandbox::{Sandbox, Server, example, wait};
use fastrand::Rng;
use postgres::Client;
use postgres::error::SqlState;
use serde_json::Value;
use uuid::Uuid;

use super::STALL;
use super::campus::Campus;
use super::faults::{Saboteur, Victims};
use super::timetable::Timetable;
use super::verdict::Tally;

pub struct Run<'a> {
    pub sandbox: &'a Sandbox,
    pub campus: &'a Campus,
    pub db: Client,
    pub rng: Rng,
    pub saboteur: Saboteur<'a>,
    pub timetable: Timetable<'a>,
    /// The students of each note.
    pub notes: Vec<Vec<Uuid>>,
    /// The secret of each connected student's feed.
    pub feeds: BTreeMap<Uuid, String>,
    /// Of the movers who have another student's at present.
    pub own_courses: BTreeMap<Uuid, Value>,
    pub tally: Tally,
}

/// Something that the office or the DBA does, by its name in the report.
pub type Deed = (&'static str, fn(&mut Run) -> Result<()>);

impl<'a> Run<'a> {
    pub fn new(sandbox: &'a Sandbox, campus: &'a Campus, mut rng: Rng) -> Result<Self> {
        let mut db = session(&sandbox.server)?;
        Ok(Self {
            sandbox,
            campus,
            saboteur: Saboteur::new(sandbox, rng.fork()),
            timetable: Timetable::read(&mut db, campus, rng.fork())?,
            db,
            rng,
            notes: Vec::new(),
            feeds: BTreeMap::new(),
            own_courses: BTreeMap::new(),
            tally: Tally::new(),
        })
    }

    pub fn sql(&mut self, statements: &str) -> Result<()> {
        Ok(self.db.batch_execute(statements)?)
    }

    /// Gives students a calendar and a feed until this many have them.
    pub fn connect(&mut self, calendars: usize) -> Result<()> {
        for &student in self.campus.students.iter().take(calendars).skip(self.feeds.len()) {
            example::connect_student(&mut self.db, student)?;
            let feed =
                self.db.query_one("SELECT attendrix.create_calendar_feed($1)", &[&student])?;
            self.feeds.insert(student, feed.get(0));
        }
        Ok(())
    }

    /// Lets a moment pass, in which things fail.
    pub fn suffer(&mut self, victims: Victims) -> Result<()> {
        sleep(Duration::from_millis(self.rng.u64(0..60)));
        self.saboteur.strike(&mut self.db, victims)?;
        self.saboteur.arm();
        sleep(Duration::from_millis(self.rng.u64(30..200)));
        Ok(())
    }

    /// Waits until nothing is left to publish. Soon the workers are spared, since a whole timetable
    /// may take them longer than they would live.
    pub fn settle(&mut self) -> Result<()> {
        let is_published = "SELECT attendrix_impl.due_sources() = '{}'
                                   AND NOT EXISTS (SELECT FROM attendrix_impl.waiting)";
        self.suffer(Victims::Any)?;
        wait::until("the timetable is published", STALL, || {
            self.suffer(Victims::None)?;
            Ok(self.db.query_one(is_published, &[])?.get(0))
        })
    }
}

/// The run's own statements are never to be repeated, whatever the default isolation has become.
pub fn session(server: &Server) -> Result<Client> {
    let mut db = server.connect()?;
    db.batch_execute("SET default_transaction_isolation = 'read committed'")?;
    Ok(db)
}

/// As pg_cron would: at the default isolation, and again if that made it fail.
pub fn sweep(server: &Server) -> Result<()> {
    let mut cron = server.connect()?;
    wait::until("a sweep succeeds", STALL, || {
        match cron.batch_execute("SELECT attendrix.sweep()") {
            Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => Ok(false),
            result => Ok(result.map(|()| true)?),
        }
    })
}
