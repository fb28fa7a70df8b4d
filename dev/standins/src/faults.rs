//! Fault scripts: which requests go wrong, how, and how often.

use std::{pin::pin, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    Provider, Reply, Route,
    http::{Outcome, Request},
};

/// What goes wrong. On a batch part, a drop leaves that part out of the reply, and a hang, delay or
/// trickle holds up the whole batch.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Answers this and applies nothing. A [`Reply`] converts into it.
    Reply(Reply),
    /// Applies the request, then answers this.
    ReplyAfter(Reply),
    /// Waits until the rule is cleared, then carries on if the client is still there.
    Hang,
    /// Applies the request and holds its reply until the rule is cleared.
    HangAfter,
    /// Waits, then carries on if the client is still there.
    Delay(Duration),
    DropBefore,
    DropAfter,
    /// A 200 whose body is not UTF-8.
    RubbishBefore,
    RubbishAfter,
    /// Applies nothing; a 200 whose body is one byte a second for ever.
    Trickle,
}

impl Effect {
    fn applies_first(&self) -> bool {
        matches!(self, Self::ReplyAfter(_) | Self::HangAfter | Self::DropAfter | Self::RubbishAfter)
    }
}

impl From<Reply> for Effect {
    fn from(reply: Reply) -> Self {
        Effect::Reply(reply)
    }
}

/// One rule. It fires on every matching request until cleared, unless [`Self::times`] or
/// [`Self::probability`] says otherwise.
///
/// A rule that names a route or an event matches that call alone or inside a batch. Any other
/// matches whole HTTP requests, or only batch parts after [`Self::parts`].
#[derive(Clone, Debug)]
pub struct Fault {
    provider: Provider,
    effect: Effect,
    route: Option<Route>,
    method: Option<String>,
    who: Option<String>,
    event: Option<String>,
    parts_only: bool,
    skip: u64,
    times: Option<u64>,
    chance: Option<(f64, fastrand::Rng)>,
}

impl Fault {
    pub fn new(provider: Provider, effect: impl Into<Effect>) -> Self {
        Fault {
            provider,
            effect: effect.into(),
            route: None,
            method: None,
            who: None,
            event: None,
            parts_only: false,
            skip: 0,
            times: None,
            chance: None,
        }
    }

    pub fn google(effect: impl Into<Effect>) -> Self {
        Self::new(Provider::Google, effect)
    }

    pub fn onesignal(effect: impl Into<Effect>) -> Self {
        Self::new(Provider::OneSignal, effect)
    }

    pub fn nasa(effect: impl Into<Effect>) -> Self {
        Self::new(Provider::Nasa, effect)
    }

    pub fn summary(effect: impl Into<Effect>) -> Self {
        Self::new(Provider::Summary, effect)
    }

    pub fn route(self, route: Route) -> Self {
        Self { route: Some(route), ..self }
    }

    pub fn method(self, method: &str) -> Self {
        Self { method: Some(method.to_uppercase()), ..self }
    }

    /// Only requests that carry a token or code of this Google account.
    pub fn account(self, account: impl ToString) -> Self {
        Self { who: Some(account.to_string()), ..self }
    }

    /// Only pushes with this external id among their recipients, or to a device or address that
    /// holds this text.
    pub fn recipient(self, external_id: impl ToString) -> Self {
        self.account(external_id)
    }

    pub fn event(self, event_id: impl ToString) -> Self {
        Self { event: Some(event_id.to_string()), ..self }
    }

    pub fn parts(self) -> Self {
        Self { parts_only: true, ..self }
    }

    /// Lets the first `n` matching requests through.
    pub fn after(self, n: u64) -> Self {
        Self { skip: n, ..self }
    }

    pub fn times(self, n: u64) -> Self {
        Self { times: Some(n), ..self }
    }

    pub fn probability(self, chance: f64, seed: u64) -> Self {
        Self { chance: Some((chance, fastrand::Rng::with_seed(seed))), ..self }
    }

    fn matches(&self, route: Route, request: &Request, concerns: &impl Fn(&str) -> bool) -> bool {
        let names_a_call = self.route.is_some() || self.event.is_some();
        self.provider == route.provider()
            && if request.in_batch { self.parts_only || names_a_call } else { !self.parts_only }
            && self.route.is_none_or(|wanted| wanted == route)
            && self.method.as_ref().is_none_or(|method| *method == request.method)
            && (self.event.is_none() || self.event == request.event_id())
            && self.who.as_deref().is_none_or(concerns)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultId(pub(crate) usize);

struct Rule {
    /// `None` once cleared; the count outlives the rule.
    fault: Option<Fault>,
    drawn: u64,
    fired: u64,
}

#[derive(Default)]
pub(crate) struct Script {
    rules: Mutex<Vec<Rule>>,
    cleared: Notify,
}

impl Script {
    pub fn add(&self, fault: Fault) -> FaultId {
        let mut rules = self.rules.lock();
        rules.push(Rule { fault: Some(fault), drawn: 0, fired: 0 });
        FaultId(rules.len() - 1)
    }

    pub fn clear(&self, only: Option<FaultId>) {
        for (index, rule) in self.rules.lock().iter_mut().enumerate() {
            if only.is_none_or(|id| id.0 == index) {
                rule.fault = None;
            }
        }
        self.cleared.notify_waiters();
    }

    pub fn fired(&self, only: Option<FaultId>) -> u64 {
        let rules = self.rules.lock();
        only.map_or_else(|| rules.iter().map(|rule| rule.fired).sum(), |id| rules[id.0].fired)
    }

    /// The effect of the first rule that fires. `concerns` tells whether the request is about an
    /// account or recipient.
    pub fn draw(
        &self,
        route: Route,
        request: &Request,
        concerns: impl Fn(&str) -> bool,
    ) -> Option<(FaultId, Effect)> {
        for (index, rule) in self.rules.lock().iter_mut().enumerate() {
            let Some(fault) = &mut rule.fault else { continue };
            if fault.times == Some(rule.drawn) || !fault.matches(route, request, &concerns) {
                continue;
            }
            if fault.skip > 0 {
                fault.skip -= 1;
            } else if fault.chance.as_mut().is_none_or(|(chance, rng)| rng.f64() < *chance) {
                rule.drawn += 1;
                return Some((FaultId(index), fault.effect.clone()));
            }
        }
        None
    }

    /// Runs `apply`, or does not, as the drawn effect says.
    pub async fn play(
        &self,
        drawn: Option<(FaultId, Effect)>,
        apply: impl Future<Output = Outcome>,
    ) -> Outcome {
        let Some((id, effect)) = drawn else { return apply.await };
        let mut apply = pin!(apply);
        let applied = if effect.applies_first() { Some((&mut apply).await) } else { None };
        self.rules.lock()[id.0].fired += 1;
        match effect {
            Effect::Reply(reply) | Effect::ReplyAfter(reply) => return Outcome::Reply(reply),
            Effect::DropBefore | Effect::DropAfter => return Outcome::Drop,
            Effect::RubbishBefore | Effect::RubbishAfter => {
                return Outcome::Reply(Reply::new(200, &b"\xff\xfe{\"id\":\x00\xc3\x28"[..]));
            }
            Effect::Trickle => return Outcome::Trickle,
            Effect::Hang | Effect::HangAfter => self.until_cleared(id).await,
            Effect::Delay(delay) => tokio::time::sleep(delay).await,
        }
        match applied {
            Some(outcome) => outcome,
            None => apply.await,
        }
    }

    async fn until_cleared(&self, id: FaultId) {
        loop {
            // Made before the check, so that a clearing in between is not missed.
            let cleared = pin!(self.cleared.notified());
            if self.rules.lock()[id.0].fault.is_none() {
                return;
            }
            cleared.await;
        }
    }
}
