//! A line on standard error for each step of work that has become long.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(2);
const REMINDER: Duration = Duration::from_secs(10);

pub struct Progress(Sender<String>);

impl Progress {
    pub fn start(is_shown: bool) -> Self {
        let (sender, steps) = mpsc::channel();
        let start = Instant::now();
        let tell = move || {
            let (mut step, mut due) = (String::new(), start + PATIENCE);
            loop {
                match steps.recv_timeout(due.saturating_duration_since(Instant::now())) {
                    Ok(next) => (step, due) = (next, Instant::now().max(start + PATIENCE)),
                    Err(RecvTimeoutError::Timeout) => {
                        let seconds = start.elapsed().as_secs();
                        let _ = writeln!(std::io::stderr(), "[{seconds} s] {step}");
                        due = Instant::now() + REMINDER;
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        };
        if is_shown {
            thread::spawn(tell);
        }
        Self(sender)
    }

    pub fn step(&self, step: impl Into<String>) {
        let _ = self.0.send(step.into());
    }
}
