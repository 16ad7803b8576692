//! Another node, and the connections that have something to settle with it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Member;

/// A node that is, or has been, a fellow member.
pub struct Peer {
    pub(crate) id: String,
    /// This node's number for it, which its partitions' queue numbers hold.
    pub(crate) slot: u32,
    member: Mutex<Option<Member>>,
    is_available: AtomicBool,
    /// Since when every link to it has failed, and why the last did.
    fault: Mutex<Option<(Instant, String)>>,
    /// By the number of the connection.
    agenda: Mutex<BTreeMap<u32, Entry>>,
    changed: Condvar,
}

#[derive(Default)]
struct Entry {
    due: Option<Instant>,
    /// After a refusal, new FlowFiles are no reason to ask sooner.
    not_before: Option<Instant>,
    is_taken: bool,
}

impl Peer {
    pub(super) fn new(id: String, slot: u32) -> Self {
        let (member, is_available, fault, agenda, changed) = Default::default();
        Self { id, slot, member, is_available, fault, agenda, changed }
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// `None` once it has been removed from the cluster.
    pub fn member(&self) -> Option<Member> {
        self.member.lock().clone()
    }

    pub(crate) fn name(&self) -> String {
        self.member().map_or_else(|| self.id.clone(), |member| member.name())
    }

    pub(super) fn set_member(&self, member: Option<&Member>) {
        let is_available = member.is_some_and(Member::is_available);
        if self.is_available.swap(is_available, Relaxed) != is_available {
            self.note_fault(None);
        }
        *self.member.lock() = member.cloned();
    }

    /// Says why a link to it has failed, or that one has worked.
    pub fn note_fault(&self, cause: Option<&str>) {
        let mut fault = self.fault.lock();
        let since = fault.take().map_or_else(Instant::now, |(since, _)| since);
        *fault = cause.map(|cause| (since, cause.to_owned()));
    }

    pub(super) fn fault_since_longer_than(&self, time: Duration) -> Option<String> {
        self.fault.lock().clone().filter(|(since, _)| since.elapsed() > time).map(|it| it.1)
    }

    #[inline]
    pub(crate) fn is_available(&self) -> bool {
        self.is_available.load(Relaxed)
    }

    /// Asks for a turn for a connection.
    pub(crate) fn ring(&self, connection: u32) {
        let (mut agenda, now) = (self.agenda.lock(), Instant::now());
        let entry = agenda.entry(connection).or_default();
        if entry.due.is_none_or(|due| due > now) {
            entry.due = Some(now);
            if !entry.is_taken {
                self.changed.notify_one();
            }
        }
    }

    /// Has all who [wait for a turn](super::Membership::next_turn) look at their `stop` again.
    pub fn interrupt(&self) {
        let _agenda = self.agenda.lock();
        self.changed.notify_all();
    }

    /// Waits for the connection that has been due longest. Nobody else gets it until `give_back`.
    pub(super) fn take(&self, deadline: Option<Instant>, stop: &AtomicBool) -> Option<u32> {
        let mut agenda = self.agenda.lock();
        while !stop.load(Relaxed) {
            let free = agenda.iter_mut().filter(|(_, entry)| !entry.is_taken);
            let timed = free.filter_map(|it| Some((it.1.not_before.max(Some(it.1.due?))?, it)));
            let (first, now) = (timed.min_by_key(|(time, _)| *time), Instant::now());
            let wake = match first {
                Some((time, (connection, entry))) if time <= now => {
                    *entry = Entry { is_taken: true, ..Entry::default() };
                    return Some(*connection);
                }
                _ if deadline.is_some_and(|deadline| deadline <= now) => return None,
                first => first.map(|(time, _)| time).into_iter().chain(deadline).min(),
            };
            match wake {
                Some(time) => _ = self.changed.wait_until(&mut agenda, time),
                None => self.changed.wait(&mut agenda),
            }
        }
        None
    }

    /// Ends a turn, and takes the connection out of the race altogether if it was the last.
    pub(super) fn give_back(
        &self,
        connection: u32,
        due: Option<Instant>,
        not_before: Option<Instant>,
    ) {
        let mut agenda = self.agenda.lock();
        let rung = agenda.remove(&connection).and_then(|entry| entry.due);
        // One that was rung during its turn still goes behind those that have waited meanwhile.
        if let Some(due) = rung.map(|_| Instant::now()).or(due) {
            agenda.insert(connection, Entry { due: Some(due), not_before, is_taken: false });
            self.changed.notify_one();
        }
    }

    /// Takes a connection's turn at once, if nobody has it.
    pub(super) fn seize(&self, connection: u32) -> bool {
        let mut agenda = self.agenda.lock();
        !std::mem::replace(&mut agenda.entry(connection).or_default().is_taken, true)
    }
}
