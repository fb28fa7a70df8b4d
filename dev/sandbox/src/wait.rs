//! Waiting for a condition.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Long enough for anything small on a busy machine; only a failure waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks until the answer is yes. `what` completes the sentence "waiting until …".
pub fn until(what: &str, limit: Duration, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !holds()? {
        let waited = start.elapsed();
        ensure!(waited < limit, "gave up after {limit:?} of waiting until {what}");
        // Short waits end promptly, and long ones leave the processor to the work.
        sleep((waited / 10).clamp(Duration::from_millis(5), Duration::from_millis(250)));
    }
    Ok(())
}
