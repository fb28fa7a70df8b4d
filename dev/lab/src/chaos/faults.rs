//! The faults. One counts only once it has fired: a process ended, or a request met it.

use std::time::{Duration, Instant};

use anyhow::Result;
use attendrix_sandbox::{Sandbox, Shutdown};
use attendrix_standins::{Effect, Fault, FaultId, GoogleError, OneSignal, Provider};
use fastrand::Rng;
use postgres::Client;

use super::site::{Hosted, Site};
use super::verdict::Tally;

/// Around the run's request timeout, so that some hanging requests get their answer and some do not.
const LONGEST_ARMED_MS: u64 = 5000;
/// For each provider, so that a quiet one does not hold up the faults of the other.
const MOST_ARMED: usize = 3;

/// What may be ended at this moment.
#[derive(Clone, Copy, PartialEq)]
pub enum Victims {
    None,
    /// Not the server, which would take an open transaction with it.
    Workers,
    Any,
}

struct Armed {
    id: FaultId,
    google: bool,
    name: String,
    until: Instant,
    counted: bool,
}

pub struct Saboteur<'a> {
    site: &'a Site,
    sandbox: &'a Sandbox,
    rng: Rng,
    armed: Vec<Armed>,
    tally: Tally,
}

impl<'a> Saboteur<'a> {
    pub fn new(site: &'a Site, rng: Rng) -> Self {
        Self { site, sandbox: &site.sandbox, rng, armed: Vec::new(), tally: Tally::new() }
    }

    /// Makes each provider fail a few of its coming requests.
    pub fn arm(&mut self) {
        self.tend();
        for google in [true, false] {
            let waiting =
                self.armed.iter().filter(|armed| armed.google == google && !armed.counted);
            (waiting.count()..MOST_ARMED).for_each(|_| self.arm_one(google));
        }
    }

    fn arm_one(&mut self, google: bool) {
        let rng = &mut self.rng;
        let (what, effect): (_, Effect) = match rng.u32(0..12) {
            0..3 => ("dropped the connection after accepting", Effect::DropAfter),
            3 => ("dropped the connection at once", Effect::DropBefore),
            4 => ("hung", Effect::Hang),
            5 => ("hung", Effect::HangAfter),
            6 => ("hung", Effect::Trickle),
            7 => ("returned rubbish", Effect::RubbishBefore),
            8 => ("returned rubbish", Effect::RubbishAfter),
            9 if google && rng.bool() => ("throttled", GoogleError::project_quota_spent().into()),
            9 if google => ("throttled", GoogleError::user_rate_limit_exceeded().into()),
            9 => ("throttled", OneSignal::too_many_requests(1).into()),
            10 if google => ("answered 5xx", Effect::ReplyAfter(GoogleError::backend_error())),
            10 => ("answered 5xx", Effect::ReplyAfter(OneSignal::error(500, "Internal error"))),
            _ if google => ("answered 5xx", GoogleError::unavailable().into()),
            _ => ("answered 5xx", OneSignal::error(503, "Unavailable").into()),
        };
        let (provider, name) = match google {
            true => (Provider::Google, "Google"),
            false => (Provider::OneSignal, "OneSignal"),
        };
        let mut fault = Fault::new(provider, effect).after(rng.u64(0..12)).times(rng.u64(1..=3));
        if google && rng.u32(0..3) == 0 {
            fault = fault.parts();
        }
        let until = Instant::now() + Duration::from_millis(rng.u64(1000..LONGEST_ARMED_MS));
        let (id, name) = (self.sandbox.standins.inject(fault), format!("{name} {what}"));
        self.armed.push(Armed { id, google, name, until, counted: false });
    }

    /// Now and then, ends a worker or the whole server.
    pub fn strike(&mut self, app: &mut Client, db: &mut Client, victims: Victims) -> Result<()> {
        if let Some(hosted) = &self.site.hosted {
            self.strike_source(hosted, app, db, victims)?;
        }
        let victim = match self.rng.u32(0..200) {
            _ if victims == Victims::None => return Ok(()),
            0..8 => "calendar worker",
            8..16 => "notify worker",
            16..17 => "launcher",
            17..21 if victims == Victims::Any => {
                self.sandbox.server.restart(Shutdown::Immediate)?;
                (*app, *db) = (self.site.app()?, self.site.ours()?);
                self.count("server stopped in immediate mode".to_owned());
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.terminate(db, &format!("attendrix {victim}"))
    }

    /// Now and then, breaks the source or the way to it. A cut lasts a few strikes.
    fn strike_source(
        &mut self,
        Hosted { cable, source }: &Hosted,
        app: &mut Client,
        db: &mut Client,
        victims: Victims,
    ) -> Result<()> {
        let fault = match self.rng.u32(0..200) {
            0..60 => {
                cable.reconnect();
                return Ok(());
            }
            _ if victims == Victims::None => return Ok(()),
            60..66 => return self.terminate(db, "attendrix source worker"),
            66..72 => {
                cable.reset();
                "link reset"
            }
            72..78 => {
                cable.cut();
                "link cut"
            }
            78..81 if victims == Victims::Any => {
                source.server.restart(Shutdown::Immediate)?;
                *app = source.connect()?;
                "source stopped in immediate mode"
            }
            // Every table is then compared whole.
            81..85 if victims == Victims::Any => {
                app.batch_execute("VACUUM FULL classes, users, user_preferences")?;
                "source's tables rewritten"
            }
            _ => return Ok(()),
        };
        self.count(fault.to_owned());
        Ok(())
    }

    fn terminate(&mut self, db: &mut Client, kind: &str) -> Result<()> {
        let signalled = db.query(
            "SELECT pg_terminate_backend(pid), backend_type FROM pg_stat_activity
             WHERE backend_type LIKE $1",
            &[&kind],
        )?;
        if let Some(row) = signalled.iter().find(|row| row.get(0)) {
            self.count(format!("{} terminated", row.get::<_, &str>(1)));
        }
        Ok(())
    }

    /// Lifts the faults whose time is up. Returns how many have fired in all.
    pub fn tend(&mut self) -> usize {
        for mut armed in std::mem::take(&mut self.armed) {
            let over = armed.until <= Instant::now();
            if over {
                self.sandbox.standins.clear_fault(armed.id);
            }
            if !armed.counted && self.sandbox.standins.fired(armed.id) > 0 {
                armed.counted = true;
                self.count(armed.name.clone());
            }
            self.armed.extend((!over).then_some(armed));
        }
        self.tally.values().sum()
    }

    pub fn finish(&mut self) -> Tally {
        self.sandbox.standins.clear_faults();
        self.tend();
        self.tally.clone()
    }

    fn count(&mut self, name: String) {
        *self.tally.entry(name).or_default() += 1;
    }
}
