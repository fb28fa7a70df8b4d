//! Students who are reached by each of the channels.

use anyhow::Result;
use postgres::Client;
use serde_json::Value;
use uuid::Uuid;

use crate::Sandbox;

/// In the order of `attendrix.channels` that [`Sandbox::reach_first_by`] counts on.
pub const CHANNELS: [&str; 5] = ["fcm", "webpush", "email", "onesignal", "webhook"];

impl Sandbox {
    /// Closes the channels before this one to a student who has no device yet, and opens this one.
    pub fn reach_first_by(&self, db: &mut Client, student: Uuid, channel: &str) -> Result<()> {
        match channel {
            "fcm" | "webpush" => self.add_new_device(db, student, channel).map(drop),
            "email" => Ok(()),
            _ => {
                if channel == "webhook" {
                    self.standins.onesignal().unsubscribe(student);
                }
                db.execute("SELECT attendrix.set_news_email($1, false)", &[&student])?;
                Ok(())
            }
        }
    }

    /// Gives the address, which its stand-in and attendrix then know.
    pub fn add_new_device(&self, db: &mut Client, student: Uuid, channel: &str) -> Result<Value> {
        let address = match channel {
            "fcm" => self.standins.fcm().register(student),
            _ => self.standins.push_service().subscribe(student),
        };
        db.execute("SELECT attendrix.add_device($1, $2, $3)", &[&student, &channel, &address])?;
        Ok(address)
    }
}
