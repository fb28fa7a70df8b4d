//! A run under way: what its edits and migrations work with, and the faults between their steps.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use attendrix_sandbox::believer::Believer;
use attendrix_sandbox::{example, queues, wait};
use fastrand::Rng;
use postgres::Client;
use serde_json::Value;
use uuid::Uuid;

use super::STALL;
use super::campus::Campus;
use super::faults::{Saboteur, Victims};
use super::site::Site;
use super::timetable::{Change, Timetable};
use super::verdict::Tally;

pub struct Run<'a> {
    pub site: &'a Site,
    pub campus: &'a Campus,
    /// Where the app's tables are, and where attendrix is.
    pub db: Client,
    pub ours: Client,
    pub rng: Rng,
    pub saboteur: Saboteur<'a>,
    pub timetable: Timetable,
    pub believer: Believer,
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
    pub fn new(site: &'a Site, campus: &'a Campus, mut rng: Rng) -> Result<Self> {
        let mut db = site.app()?;
        Ok(Self {
            site,
            ours: site.ours()?,
            campus,
            saboteur: Saboteur::new(site, rng.fork()),
            timetable: Timetable::read(&mut db, campus, rng.fork())?,
            believer: Believer::new(&mut db)?,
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

    /// Students may hear of these changes from now on. They must have been made in `classes`.
    pub fn record(&mut self, changes: &[Change], classes: &str) -> Result<()> {
        self.timetable.note(changes);
        self.believer.record_classes(&mut self.db, classes)
    }

    /// Ends the transaction that made these changes. No push can be earlier than their record.
    pub fn commit(&mut self, changes: &[Change]) -> Result<()> {
        self.record(changes, "classes")?;
        self.sql("COMMIT")
    }

    /// Ends a transaction that changed enrolments.
    pub fn commit_seats(&mut self) -> Result<()> {
        self.believer.record_seats(&mut self.db)?;
        self.sql("COMMIT")
    }

    /// Calls a function of ours.
    pub fn call(&mut self, statement: &str) -> Result<()> {
        self.site.insist(|| Ok(self.ours.batch_execute(statement)?))
    }

    /// Gives students a calendar and a feed until this many have them.
    pub fn connect(&mut self, calendars: usize) -> Result<()> {
        for &student in self.campus.students.iter().take(calendars).skip(self.feeds.len()) {
            let Self { site, ours, .. } = self;
            site.insist(|| example::connect_student(ours, student))?;
            let create = "SELECT attendrix.create_calendar_feed($1)";
            let feed = site.insist(|| Ok(ours.query_one(create, &[&student])?))?;
            self.feeds.insert(student, feed.get(0));
        }
        Ok(())
    }

    /// Lets a moment pass, in which things fail.
    pub fn suffer(&mut self, victims: Victims) -> Result<()> {
        sleep(Duration::from_millis(self.rng.u64(0..60)));
        self.saboteur.strike(&mut self.db, &mut self.ours, victims)?;
        self.saboteur.arm();
        sleep(Duration::from_millis(self.rng.u64(30..200)));
        Ok(())
    }

    /// Waits until nothing is left to publish. Soon the workers are spared, since a whole timetable
    /// may take them longer than they would live.
    pub fn settle(&mut self) -> Result<()> {
        let is_published = "SELECT attendrix_impl.due_sources() = '{}'
                                   AND NOT EXISTS (SELECT FROM attendrix_impl.waiting)
                                   AND NOT EXISTS (SELECT FROM attendrix_impl.waiting_seat)";
        self.suffer(Victims::Any)?;
        self.site.catch_up()?;
        wait::until("the timetable is published", STALL, || {
            self.suffer(Victims::None)?;
            Ok(self.ours.query_one(is_published, &[])?.get(0))
        })?;
        queues::wait_until_published(&mut self.ours, STALL)?;
        self.look_afresh()
    }

    /// Once all is published, the movers look up the courses that they have joined or left. One to
    /// whom a push is still owed looks another time, since that push may be older than the look.
    pub fn look_afresh(&mut self) -> Result<()> {
        let movers: Vec<Uuid> = self.campus.movers.keys().copied().collect();
        let unowed = "SELECT unnest($1::uuid[])
                      EXCEPT
                      SELECT user_id FROM attendrix.notification_log
                      WHERE user_id = ANY ($1) AND outcome IN ('pending', 'held', 'sending')";
        for row in self.ours.query(unowed, &[&movers])? {
            self.believer.look_afresh(row.get(0));
        }
        Ok(())
    }
}
