//! Keeps calls under a provider's quota.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::{Clock, DefaultClock};
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};

/// Hands out quota units evenly. A worker must know how much it may send before it claims work,
/// so units are first gathered in hand and then spent.
pub struct Pacer<C: Clock = DefaultClock> {
    clock: C,
    limiter: Option<RateLimiter<NotKeyed, InMemoryState, C, NoOpMiddleware<C::Instant>>>,
    shape: (u32, u32),
    in_hand: i64,
    refill_in: Duration,
}

impl Default for Pacer {
    fn default() -> Self {
        Self::with_clock(DefaultClock::default())
    }
}

impl<C: Clock + Clone> Pacer<C> {
    fn with_clock(clock: C) -> Self {
        Self { clock, limiter: None, shape: (0, 0), in_hand: 0, refill_in: Duration::ZERO }
    }

    /// Sets the rate; 0 lifts it. No stretch of time gets more than its share plus twice `burst`.
    pub fn set(&mut self, per_minute: u32, burst: u32) {
        if self.shape != (per_minute, burst) {
            let burst_size = NonZeroU32::new(burst).unwrap_or(NonZeroU32::MIN);
            let quota = NonZeroU32::new(per_minute)
                .map(|rate| Quota::per_minute(rate).allow_burst(burst_size));
            *self = Self {
                limiter: quota
                    .map(|quota| RateLimiter::direct_with_clock(quota, self.clock.clone())),
                shape: (per_minute, burst),
                ..Self::with_clock(self.clock.clone())
            };
        }
    }

    /// Units that may be spent now.
    pub fn available(&mut self) -> usize {
        let Some(limiter) = &self.limiter else { return usize::MAX };
        while self.in_hand < i64::from(self.shape.1.max(1)) {
            match limiter.check() {
                Ok(()) => self.in_hand += 1,
                Err(later) => {
                    self.refill_in = later.wait_time_from(limiter.clock().now());
                    break;
                }
            }
        }
        usize::try_from(self.in_hand).unwrap_or(0)
    }

    /// Overspending is repaid before anything more becomes available.
    pub fn spend(&mut self, units: usize) {
        if self.limiter.is_some() {
            self.in_hand -= units as i64;
        }
    }

    /// When to ask again for `units`, after [`Self::available`] returned fewer. It is no longer
    /// than one burst takes to gather, since the limiter drops what it cannot hold.
    pub fn time_until(&self, units: usize) -> Duration {
        let missing = (units as i64 - self.in_hand).min(self.shape.1.into());
        let after_next = (missing - 1).max(0) as u32;
        self.refill_in + Duration::from_secs(60) / self.shape.0.max(1) * after_next
    }
}

#[cfg(test)]
mod tests;
