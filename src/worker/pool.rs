//! The threads that make calls. They never touch Postgres. Each provider has its own, so that one
//! which hangs holds up no other.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Instant;

use attendrix_rules::breaker::Health;
use attendrix_rules::retry::Failure;

use super::{CallResult, Done, Feature, Request, process};

pub struct Pool<F: Feature> {
    /// In the order of `F::PROVIDERS`.
    crews: Vec<Arc<Crew<F>>>,
    results: mpsc::Receiver<Done<F>>,
    /// Readable when there are results.
    bell: UnixStream,
    rope: Arc<Rope>,
}

struct Rope {
    socket: UnixStream,
    is_rung: AtomicBool,
}

/// One provider's threads, and the requests that wait for them.
struct Crew<F: Feature> {
    state: Mutex<State<F>>,
    work_arrived: Condvar,
    results: mpsc::Sender<Done<F>>,
    rope: Arc<Rope>,
}

struct State<F: Feature> {
    urgent: VecDeque<Arc<Request<F>>>,
    ordinary: VecDeque<Arc<Request<F>>>,
    threads: usize,
    idle: usize,
    limit: usize,
}

impl<F: Feature> Pool<F> {
    pub fn new() -> io::Result<Self> {
        let (bell, socket) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        let rope = Arc::new(Rope { socket, is_rung: false.into() });
        let (sender, results) = mpsc::channel();
        let crew = |_| {
            let (urgent, ordinary) = Default::default();
            Arc::new(Crew {
                state: State { urgent, ordinary, threads: 0, idle: 0, limit: 0 }.into(),
                work_arrived: Condvar::new(),
                results: sender.clone(),
                rope: Arc::clone(&rope),
            })
        };
        Ok(Self { crews: F::PROVIDERS.iter().map(crew).collect(), results, bell, rope })
    }

    pub fn socket(&self) -> RawFd {
        self.bell.as_raw_fd()
    }

    fn crews(&self) -> impl Iterator<Item = (&'static str, &Arc<Crew<F>>)> {
        F::PROVIDERS.iter().copied().zip(&self.crews)
    }

    /// Queues the requests, and starts threads as they are needed.
    pub fn submit(&self, requests: &[Arc<Request<F>>]) {
        for (provider, crew) in self.crews() {
            crew.submit(requests.iter().filter(|request| request.provider == provider));
        }
    }

    /// Requests that no thread has taken yet.
    pub fn waiting(&self, provider: &str) -> usize {
        let own = self.crews().filter(|(name, _)| *name == provider).map(|(_, crew)| crew.lock());
        own.map(|state| state.urgent.len() + state.ordinary.len()).sum()
    }

    /// Takes back waiting requests.
    pub fn recall(&self, wanted: impl Fn(&Request<F>) -> bool) -> Vec<Arc<Request<F>>> {
        let mut recalled = Vec::new();
        for crew in &self.crews {
            let state = &mut *crew.lock();
            for queue in [&mut state.urgent, &mut state.ordinary] {
                let (taken, kept): (VecDeque<_>, _) =
                    queue.drain(..).partition(|request| wanted(request));
                recalled.extend(taken);
                *queue = kept;
            }
        }
        recalled
    }

    pub fn finished(&self) -> Vec<Done<F>> {
        // In this order, a result that is missed here rings again.
        while (&self.bell).read(&mut [0; 64]).is_ok_and(|bytes| bytes == 64) {}
        self.rope.is_rung.store(false, Ordering::SeqCst);
        self.results.try_iter().collect()
    }
}

impl<F: Feature> Crew<F> {
    fn submit<'a>(self: &Arc<Self>, requests: impl Iterator<Item = &'a Arc<Request<F>>>) {
        let mut state = self.lock();
        state.limit = F::threads();
        let mut added = 0;
        for request in requests.cloned() {
            if request.urgent { &mut state.urgent } else { &mut state.ordinary }.push_back(request);
            added += 1;
        }
        let unserved = (state.urgent.len() + state.ordinary.len()).saturating_sub(state.idle);
        let missing = unserved.min(state.limit.saturating_sub(state.threads));
        let to_wake = added.min(state.idle);
        state.threads += missing;
        drop(state);
        (0..to_wake).for_each(|_| self.work_arrived.notify_one());
        for _ in 0..missing {
            let crew = Arc::clone(self);
            if let Err(error) = process::spawn(move || crew.serve()) {
                self.lock().threads -= 1;
                pgrx::warning!("attendrix could not start a thread: {error}");
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, State<F>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        while let Some(request) = self.next() {
            let started = Instant::now();
            let result =
                catch_unwind(AssertUnwindSafe(|| F::call(&request.call))).unwrap_or_else(|_| {
                    CallResult::failed(
                        Failure::Retryable("the call panicked".into()),
                        Health::Unknown,
                    )
                });
            // Either fails only once the main thread has let go of the pool, on its way out.
            let _ = self.results.send(Done { request, result, took: started.elapsed() });
            if !self.rope.is_rung.swap(true, Ordering::SeqCst) {
                let _ = (&self.rope.socket).write(&[1]);
            }
        }
    }

    /// None tells a thread that is over a lowered limit to end.
    fn next(&self) -> Option<Arc<Request<F>>> {
        let mut state = self.lock();
        loop {
            if state.threads > state.limit {
                state.threads -= 1;
                self.work_arrived.notify_one();
                return None;
            }
            if let Some(request) = state.urgent.pop_front().or_else(|| state.ordinary.pop_front()) {
                return Some(request);
            }
            state.idle += 1;
            state = self.work_arrived.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.idle -= 1;
        }
    }
}
