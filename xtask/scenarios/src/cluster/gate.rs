//! A relay in front of one node, through which the others reach it, and which can fail them.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

/// What a [`Gate`] does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Passage {
    /// It passes everything.
    #[default]
    Open,
    /// It breaks every connection off.
    Cut,
    /// It loses the answers on a connection that has brought the node this many bytes.
    LosesAnswersAfter(u64),
    /// It holds back what a connection brings the node beyond about this many bytes.
    HoldsAfter(u64),
}

/// It ends when this is dropped.
pub struct Gate {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    passage: Passage,
    target: Option<u16>,
    /// Those of its connections that have been made since they were last all broken off.
    streams: Vec<std::sync::Weak<[TcpStream; 2]>>,
    carried: u64,
    held: usize,
    has_ended: bool,
}

impl State {
    fn break_off(&mut self) {
        let streams = self.streams.drain(..).filter_map(|ends| ends.upgrade());
        streams.for_each(|ends| ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both)));
    }
}

impl Default for Gate {
    fn default() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, state) = (listener.local_addr().unwrap().port(), Arc::<Mutex<State>>::default());
        let shared = Arc::clone(&state);
        std::thread::spawn(move || {
            for outer in listener.incoming().flatten().take_while(|_| !shared.lock().has_ended) {
                let mut state = shared.lock();
                let target = state.target.filter(|_| state.passage != Passage::Cut);
                let Some(Ok(inner)) = target.map(|port| TcpStream::connect(("127.0.0.1", port)))
                else {
                    continue;
                };
                let (ends, brought) = (Arc::new([outer, inner]), Arc::<AtomicU64>::default());
                state.streams.retain(|ends| ends.strong_count() > 0);
                state.streams.push(Arc::downgrade(&ends));
                for from in 0..2 {
                    let (ends, brought, state) = (ends.clone(), brought.clone(), shared.clone());
                    std::thread::spawn(move || {
                        let _ = relay(&ends, from, &brought, &state);
                        ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
                    });
                }
            }
        });
        Self { port, state }
    }
}

fn relay(
    ends: &[TcpStream; 2],
    from: usize,
    brought: &AtomicU64,
    state: &Mutex<State>,
) -> io::Result<()> {
    let (mut source, mut sink, mut buffer) = (&ends[from], &ends[1 - from], vec![0; 64 << 10]);
    sink.set_nodelay(true)?;
    while let count @ 1.. = source.read(&mut buffer)? {
        let is_inward = from == 0;
        let so_far = brought.fetch_add(if is_inward { count as u64 } else { 0 }, SeqCst);
        let holds = || matches!(state.lock().passage, Passage::HoldsAfter(most) if is_inward && so_far > most);
        if holds() {
            state.lock().held += 1;
            while holds() {
                std::thread::sleep(Duration::from_millis(5));
            }
            state.lock().held -= 1;
        }
        let mut state = state.lock();
        state.carried += count as u64;
        if !matches!(state.passage, Passage::LosesAnswersAfter(most) if !is_inward && so_far > most)
        {
            drop(state);
            sink.write_all(&buffer[..count])?;
        }
    }
    Ok(())
}

impl Gate {
    /// The port that the other nodes are to use.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The node's own port, while it runs.
    pub fn lead_to(&self, port: Option<u16>) {
        self.state.lock().target = port;
    }

    /// Connections that may have lost answers are broken off, as TCP never goes on after a gap.
    pub fn set(&self, passage: Passage) {
        let mut state = self.state.lock();
        if passage == Passage::Cut || matches!(state.passage, Passage::LosesAnswersAfter(_)) {
            state.break_off();
        }
        state.passage = passage;
    }

    /// The bytes that have come to it, from either side.
    pub fn carried(&self) -> u64 {
        self.state.lock().carried
    }

    /// Whether it is [holding](Passage::HoldsAfter) something back.
    pub fn is_holding(&self) -> bool {
        self.state.lock().held > 0
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.set(Passage::Cut);
        self.state.lock().has_ended = true;
        let _wakes_it = TcpStream::connect(("127.0.0.1", self.port));
    }
}
