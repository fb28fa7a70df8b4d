//! A way to a loopback port that can be cut. A cut loses all in silence, as a network does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use anyhow::Result;

use crate::HOST;

pub struct Cable {
    port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    is_cut: AtomicBool,
    is_dropped: AtomicBool,
    /// Towards the far port, and from it.
    bytes: [AtomicU64; 2],
    ends: Mutex<Vec<TcpStream>>,
}

impl Cable {
    pub fn to(far_port: u16) -> Result<Self> {
        let listener = TcpListener::bind((HOST, 0))?;
        let cable = Self { port: listener.local_addr()?.port(), state: Arc::default() };
        let state = cable.state.clone();
        thread::spawn(move || {
            for near in listener.incoming().take_while(|_| !state.is_dropped.load(SeqCst)) {
                // A server that is down closes the near end.
                let _ = near.and_then(|near| join(&state, near, far_port));
            }
        });
        Ok(cable)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// All that it has carried to the far port, and from it.
    pub fn bytes(&self) -> [u64; 2] {
        self.state.bytes.each_ref().map(|bytes| bytes.load(SeqCst))
    }

    pub fn cut(&self) {
        self.state.is_cut.store(true, SeqCst);
    }

    /// Connections that were cut have lost bytes, and end.
    pub fn reconnect(&self) {
        if self.state.is_cut.load(SeqCst) {
            self.reset();
        }
    }

    /// Ends every connection, and carries new ones.
    pub fn reset(&self) {
        let mut ends = self.state.ends.lock().unwrap_or_else(PoisonError::into_inner);
        ends.drain(..).for_each(|end| drop(end.shutdown(Shutdown::Both)));
        self.state.is_cut.store(false, SeqCst);
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.state.is_dropped.store(true, SeqCst);
        self.reset();
        // Wakes the listener.
        let _ = TcpStream::connect((HOST, self.port));
    }
}

fn join(state: &Arc<State>, near: TcpStream, far_port: u16) -> std::io::Result<()> {
    let far = TcpStream::connect((HOST, far_port))?;
    let mut ends = state.ends.lock().unwrap_or_else(PoisonError::into_inner);
    ends.retain(|end| end.peer_addr().is_ok());
    for (way, from, to) in [(0, &near, &far), (1, &far, &near)] {
        from.set_nodelay(true)?;
        ends.push(from.try_clone()?);
        let (state, mut from, mut to) = (state.clone(), from.try_clone()?, to.try_clone()?);
        thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                state.bytes[way].fetch_add(length as u64, SeqCst);
                if !state.is_cut.load(SeqCst) && to.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            if !state.is_cut.load(SeqCst) {
                let _ = to.shutdown(Shutdown::Both);
            }
        });
    }
    Ok(())
}
