//! The open sockets and running threads, so that a stop need not wait for any peer.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// The most connections that have not shown the credential. The oldest makes way for a new one, so
/// strangers can neither use up the threads nor keep the nodes out.
const MOST_STRANGERS: usize = 256;

#[derive(Default)]
pub(super) struct Sockets {
    pub(super) is_stopping: AtomicBool,
    state: Mutex<State>,
    thread_ended: Condvar,
}

#[derive(Default)]
struct State {
    last_id: u64,
    /// Each with whether it is a stranger's.
    open: BTreeMap<u64, (TcpStream, bool)>,
    threads: usize,
}

/// Keeps a socket on the list.
pub(super) struct Registration(Arc<Sockets>, u64);

struct Running(Arc<Sockets>);

impl Sockets {
    pub(super) fn add(
        self: &Arc<Self>,
        it: &TcpStream,
        is_stranger: bool,
    ) -> io::Result<Registration> {
        let mut state = self.state.lock();
        if self.is_stopping.load(SeqCst) {
            return Err(io::Error::other("this node is stopping"));
        }
        let strangers = || state.open.iter().filter(|(_, (_, is_stranger))| *is_stranger);
        let oldest = strangers().next().map(|(id, _)| *id);
        let oldest = oldest.filter(|_| is_stranger && strangers().count() >= MOST_STRANGERS);
        if let Some((stream, _)) = oldest.and_then(|id| state.open.remove(&id)) {
            let _ = stream.shutdown(Shutdown::Both);
        }
        state.last_id += 1;
        let id = state.last_id;
        state.open.insert(id, (it.try_clone()?, is_stranger));
        Ok(Registration(Arc::clone(self), id))
    }

    pub(super) fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        self.state.lock().threads += 1;
        let running = Running(Arc::clone(self));
        let work = move || {
            let _running = running;
            work();
        };
        std::thread::Builder::new().name(name.to_owned()).spawn(work).map(drop)
    }

    /// Breaks all sockets off, and refuses new ones.
    pub(super) fn shut_down(&self) {
        let state = self.state.lock();
        self.is_stopping.store(true, SeqCst);
        state.open.values().for_each(|(stream, _)| _ = stream.shutdown(Shutdown::Both));
    }

    pub(super) fn await_threads(&self, patience: Duration) {
        self.thread_ended.wait_while_for(&mut self.state.lock(), |it| it.threads > 0, patience);
    }
}

impl Registration {
    pub(super) fn note_credential(&self) {
        self.0.state.lock().open.entry(self.1).and_modify(|(_, is_stranger)| *is_stranger = false);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.state.lock().open.remove(&self.1);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.state.lock().threads -= 1;
        self.0.thread_ended.notify_all();
    }
}
