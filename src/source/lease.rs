//! Keeping the lease at the source, by which only one companion sends.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::line::Line;
use super::steps::parse;
use super::store::{self, Contact};
use crate::error::Result;
use crate::settings;
use crate::worker::transaction;

#[derive(Default)]
pub struct Lease {
    /// Whether the source has one that we may write.
    pub exists: bool,
    renewed: Option<Instant>,
    /// Another's place, and when its lease was to end.
    last_holder: Option<[String; 2]>,
    /// Worded ahead, since a worker that is stopping runs no SQL.
    giving_up: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    transaction: Option<u64>,
    holder: Option<[String; 2]>,
}

impl Lease {
    pub fn is_held(&self) -> bool {
        !self.exists || self.renewed.is_some()
    }

    /// Takes or renews it when that is due. Returns the transaction that did.
    pub fn tend(&mut self, line: &mut Line, contact: &Contact) -> Result<Option<u64>> {
        let note = |holder: Option<&str>, is_renewing| {
            transaction::run("noting the lease", || {
                store::note_lease(contact.follow_id, holder, is_renewing)
            })
        };
        let lifetime = settings::LEASE_TTL.get();
        if !self.exists {
            return if contact.may_send { Ok(None) } else { note(None, false).map(|()| None) };
        } else if contact.may_send && self.renewed.is_some_and(|at| at.elapsed() < lifetime / 3) {
            return Ok(None);
        }
        let (renewal, giving_up) = transaction::run("wording the lease", || {
            Ok((store::lease_query(lifetime)?, store::lease_query(Duration::ZERO)?))
        })?;
        let asked = Instant::now();
        let reply: Reply = parse(&line.value(&renewal)?.unwrap_or_default())?;
        let is_ours = reply.transaction.is_some();
        (self.renewed, self.giving_up) = is_ours.then_some((asked, giving_up)).unzip();
        let earlier = std::mem::replace(&mut self.last_holder, reply.holder);
        match &self.last_holder {
            Some(holder) => note(Some(&holder[0]), earlier.is_some_and(|it| it != *holder))?,
            None if is_ours && !contact.may_send => note(None, false)?,
            None => {}
        }
        Ok(reply.transaction)
    }

    /// So that a successor need not wait for it to run out.
    pub fn give_up(&self, line: &mut Line) {
        self.giving_up.iter().for_each(|statements| line.say_last(statements));
    }
}
