//! The faults. One counts only once it has fired: a process ended, or a request met it.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use attendrix_sandbox::{Sandbox, Shutdown};
use attendrix_standins::{Effect, Fault, FaultId, Fcm, GoogleError, OneSignal, Provider, Reply};
use fastrand::Rng;
use postgres::Client;

use super::site::{Hosted, Site};
use super::verdict::Tally;

/// Around the run's request timeout, so that some hanging requests get their answer and some do not.
const LONGEST_ARMED_MS: u64 = 5000;
/// For each provider, so that a quiet one does not hold up the faults of the others. The channels
/// have a fifth of the pushes each.
const MOST_ARMED: [(Provider, usize); 6] = [
    (Provider::Google, 3),
    (Provider::OneSignal, 1),
    (Provider::Fcm, 1),
    (Provider::WebPush, 1),
    (Provider::Webhook, 1),
    (Provider::Mail, 1),
];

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
    provider: Provider,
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
    /// When the notify worker was ended, alone or with its server. Replies on their way were lost.
    pub notify_ends: Vec<SystemTime>,
}

impl<'a> Saboteur<'a> {
    pub fn new(site: &'a Site, rng: Rng) -> Self {
        Self {
            site,
            sandbox: &site.sandbox,
            rng,
            armed: Vec::new(),
            tally: Tally::new(),
            notify_ends: Vec::new(),
        }
    }

    /// Makes each provider fail a few of its coming requests.
    pub fn arm(&mut self) {
        self.tend();
        for (provider, most) in MOST_ARMED {
            let waiting =
                self.armed.iter().filter(|armed| armed.provider == provider && !armed.counted);
            (waiting.count()..most).for_each(|_| self.arm_one(provider));
        }
    }

    fn arm_one(&mut self, provider: Provider) {
        let rng = &mut self.rng;
        let [throttled, error, unavailable] = refusals(provider, rng);
        // To a push service and a receiver any 200 means yes, and SMTP has no body to spoil.
        let is_read = matches!(provider, Provider::Google | Provider::OneSignal | Provider::Fcm);
        let (what, effect): (_, Effect) = match rng.u32(0..12) {
            0..3 => ("dropped the connection after accepting", Effect::DropAfter),
            3 => ("dropped the connection at once", Effect::DropBefore),
            4 => ("hung", Effect::Hang),
            5 => ("hung", Effect::HangAfter),
            6 => ("hung", Effect::Trickle),
            7 if is_read => ("returned rubbish", Effect::RubbishBefore),
            8 if is_read => ("returned rubbish", Effect::RubbishAfter),
            9 => ("throttled", throttled.into()),
            10 => ("answered with an error", Effect::ReplyAfter(error)),
            _ => ("answered with an error", unavailable.into()),
        };
        let mut fault = Fault::new(provider, effect).after(rng.u64(0..12)).times(rng.u64(1..=3));
        if provider == Provider::Google && rng.u32(0..3) == 0 {
            fault = fault.parts();
        }
        let until = Instant::now() + Duration::from_millis(rng.u64(1000..LONGEST_ARMED_MS));
        let (id, name) = (self.sandbox.standins.inject(fault), format!("{provider:?} {what}"));
        self.armed.push(Armed { id, provider, name, until, counted: false });
    }

    /// Now and then, ends a worker or the whole server.
    pub fn strike(&mut self, app: &mut Client, db: &mut Client, victims: Victims) -> Result<()> {
        if let Some(hosted) = &self.site.hosted {
            self.strike_source(hosted, app, db, victims)?;
        }
        let victim = match self.rng.u32(0..200) {
            _ if victims == Victims::None => return Ok(()),
            0..8 => "calendar worker",
            8..16 => {
                self.notify_ends.push(SystemTime::now());
                "notify worker"
            }
            16..17 => "launcher",
            17..21 if victims == Victims::Any => {
                self.notify_ends.push(SystemTime::now());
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

/// A provider's words for too many requests, for an error of its own, and for being away.
fn refusals(provider: Provider, rng: &mut Rng) -> [Reply; 3] {
    let plain = |status| Reply::new(status, "Not now");
    match provider {
        Provider::Google => [
            match rng.bool() {
                true => GoogleError::project_quota_spent(),
                false => GoogleError::user_rate_limit_exceeded(),
            },
            GoogleError::backend_error(),
            GoogleError::unavailable(),
        ],
        Provider::OneSignal => [
            OneSignal::too_many_requests(1),
            OneSignal::error(500, "Internal error"),
            OneSignal::error(503, "Unavailable"),
        ],
        Provider::Fcm => {
            ["QUOTA_EXCEEDED", "INTERNAL", "UNAVAILABLE"].map(|code| Fcm::error(code, "Not now"))
        }
        Provider::Mail => [454, 451, 421].map(plain),
        _ => [plain(429).header("retry-after", 1), plain(500), plain(503)],
    }
}
