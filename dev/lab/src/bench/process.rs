//! What Linux says of the workers' processes.

use std::fs;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

/// Runs `work`, and returns the most private memory in MB that any of these processes held meanwhile.
pub fn peak_private_mb(pids: &[i32], work: impl FnOnce() -> Result<()>) -> Result<f64> {
    thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let sampler = scope.spawn(move || -> Result<f64> {
            let mut peak = 0.0;
            while ended.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout) {
                for pid in pids {
                    peak = private_mb(*pid)?.max(peak);
                }
            }
            Ok(peak)
        });
        work()?;
        drop(running);
        sampler.join().expect("the sampler does not panic")
    })
}

pub fn private_mb(pid: i32) -> Result<f64> {
    status_mb(pid, "RssAnon:")
}

/// The most memory that it has held so far.
pub fn peak_mb(pid: i32) -> Result<f64> {
    status_mb(pid, "VmHWM:")
}

fn status_mb(pid: i32, key: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(key)).context("it has ended")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

/// Processor time so far, of all threads of these processes.
pub fn cpu_time(pids: &[i32]) -> Result<Duration> {
    let mut total = Duration::ZERO;
    for pid in pids {
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            let figures = fs::read_to_string(thread?.path().join("schedstat"))?;
            total += Duration::from_nanos(figures.split(' ').next().unwrap_or_default().parse()?);
        }
    }
    Ok(total)
}
