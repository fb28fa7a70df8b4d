//! One push to each of a student's devices, and what their answers add up to.

use std::thread;
use std::time::Duration;

use attendrix_rules::Instant;
use attendrix_rules::breaker::Health;
use attendrix_rules::push::batch::Call;
use attendrix_rules::push::device::Device;
use attendrix_rules::push::group;
use attendrix_rules::retry::Failure;

use super::{Attempt, Receipt};
use crate::CallError;

/// What became of the push to one device.
#[derive(Debug)]
pub enum Delivery {
    Accepted,
    /// It will never be reached again, and is removed.
    Dead(String),
    /// It cannot have this push, and is kept.
    Unusable(String),
    Failed(Failure, Health),
}

impl Delivery {
    /// For a refusal that our own key, or this device's tie to another key, would both explain. It is
    /// the device's only if the service has taken a push since this one was worded, or if that was
    /// found before.
    pub fn of_refusal(
        why: String,
        (call, device): (&Call, &Device),
        worked_at: Option<Instant>,
        health: Health,
    ) -> Self {
        match device.refusal.is_some() || worked_at.is_some_and(|at| at > call.frozen_at) {
            true => Self::Unusable(why),
            false => Self::Failed(Failure::wait(why), health),
        }
    }
}

impl From<CallError> for Delivery {
    fn from(error: CallError) -> Self {
        Self::Failed(error.failure(), error.health())
    }
}

/// Sends to the devices that no earlier attempt has reached. Those of different services go side by
/// side, so that one which hangs delays no other.
pub fn send_to_each(
    call: &Call,
    service: impl Fn(&Device) -> Option<&str>,
    send: impl Fn(&Device) -> Delivery + Sync,
) -> Attempt {
    let devices = call.addresses.devices.iter();
    let owed = devices.filter(|device| !call.reached_devices.contains(&device.id));
    let groups = group::by_content(owed.map(|device| (service(device), device)), usize::MAX);
    let in_turn = |devices: &[&Device]| -> Vec<(i64, Delivery)> {
        let mut outage: Option<Failure> = None;
        let mut one = |device| match outage
            .clone()
            .map_or_else(|| send(device), |failure| Delivery::Failed(failure, Health::Unknown))
        {
            // Each further device might take a whole time limit to find the same.
            Delivery::Failed(failure @ Failure::Wait { .. }, health @ Health::Down(_)) => {
                Delivery::Failed(outage.insert(failure).clone(), health)
            }
            other => other,
        };
        devices.iter().map(|device| (device.id, one(device))).collect()
    };
    let deliveries = match &groups[..] {
        [(_, devices)] => in_turn(devices),
        several => thread::scope(|scope| {
            let threads: Vec<_> =
                several.iter().map(|(_, devices)| scope.spawn(|| in_turn(devices))).collect();
            threads.into_iter().flat_map(|one| one.join().expect("a panic is passed on")).collect()
        }),
    };
    add_up(call, deliveries)
}

fn add_up(call: &Call, deliveries: Vec<(i64, Delivery)>) -> Attempt {
    let (mut receipt, mut health) = (Receipt::default(), Health::Unknown);
    let (mut again, mut rejected) = (None, None);
    for (id, delivery) in deliveries {
        let refusal = match &delivery {
            Delivery::Unusable(why) => Some(Some(why.clone())),
            Delivery::Accepted => Some(None),
            _ => None,
        };
        let was_refused =
            call.addresses.devices.iter().any(|one| one.id == id && one.refusal.is_some());
        let news = refusal.filter(|refusal| refusal.is_some() != was_refused);
        receipt.refusals.extend(news.map(|refusal| (id, refusal)));
        let shown = match delivery {
            Delivery::Accepted => {
                receipt.reached_devices.push(id);
                Health::Up
            }
            Delivery::Dead(why) => {
                receipt.dead_devices.push(id);
                receipt.cause = Some(why);
                Health::Up
            }
            Delivery::Unusable(why) => {
                receipt.cause = Some(why);
                Health::Unknown
            }
            Delivery::Failed(failure @ Failure::Fatal(_), health) => {
                rejected = Some(failure);
                health
            }
            Delivery::Failed(failure, health) => {
                again = again.into_iter().chain([failure]).max_by_key(pause_of);
                health
            }
        };
        if shown != Health::Unknown && matches!(health, Health::Unknown | Health::Up) {
            health = shown;
        }
    }
    let reached = call.reached_devices.len() + receipt.reached_devices.len();
    // A device that rejects the push costs the others nothing.
    let failure = again.or(rejected.take_if(|_| reached == 0));
    if reached == 0 {
        receipt.unreached.clone_from(&call.user_ids);
    }
    let left_out = rejected.as_ref().map(Failure::reason).or(receipt.cause.as_deref());
    receipt.remark = match (&failure, left_out) {
        (Some(failure), _) => {
            Some(format!("; another device has not had it: {}", failure.reason()))
        }
        (None, Some(why)) => Some(format!("; another device was left out: {why}")),
        (None, None) => (reached > 1).then(|| format!(", for {reached} devices")),
    };
    Attempt { receipt: Some(receipt), failure, health }
}

fn pause_of(failure: &Failure) -> Duration {
    if let Failure::Wait { at_least, .. } = failure { *at_least } else { Duration::ZERO }
}
