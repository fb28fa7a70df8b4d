//! How Google's two quotas, each counted over any one minute, become a pace.

use std::time::Duration;

use super::BATCH_SIZE;

/// Units a minute and the burst, for a [`Pacer`](crate::pacing::Pacer). Any one minute holds at most
/// the steady rate and two bursts, with 1% to spare. A quota of 0 lifts the pace.
pub fn project_pace(quota: usize) -> (u32, u32) {
    let burst = (quota / 100).max(BATCH_SIZE);
    let steady = (quota * 99 / 100).saturating_sub(2 * burst).max(quota.div_ceil(4));
    (steady as u32, burst as u32)
}

/// How long each unit that a student's pass used keeps their next pass waiting.
pub fn pause_per_unit(user_quota: usize) -> Duration {
    // The pause follows the batch, so a minute holds one batch more than the steady rate.
    let steady = user_quota.saturating_sub(BATCH_SIZE + 5).max(user_quota.div_ceil(4));
    Duration::from_secs(60).checked_div(steady as u32).unwrap_or_default()
}
