//! The receiver's side of a hand-over.

use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use stoplog_api::{Attributes, FlowFile, FlowFileRecord, Millis, Placement};
use stoplog_content::Written;
use stoplog_provenance::{EventType, Step};
use stoplog_repository_wal::Position;

use super::seat::{own_key, recall_number};
use super::transit::Load;
use crate::connection::Connection;
use crate::engine::Engine;
use crate::repository::{Kept, StateKey, Transaction};
use crate::{NodeError, clock};

/// A source may hold four times what is free once its bytes are written. So bytes that are yet to
/// be written count this often against what is free now.
const WEIGHT_OF_UNWRITTEN: u64 = 5;
/// The storage guard is asked again after this much content, as others write too.
const JUDGED_EVERY: u64 = 4 << 20;
/// Of a batch's attributes: as they are read, decoded, committed and written to the journal.
const COPIES: usize = 4;
const LEAVING: &str = "it is being offloaded";

/// For each mark, the one turn that may still raise it, and the commit that last did.
pub(super) type Turns = Mutex<HashMap<StateKey, (u64, Option<Position>)>>;

/// How a sender opens a turn.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Offer {
    pub(super) connection: u32,
    pub(super) identifier: String,
    /// Of the strategy and the owners of keys. Nodes that differ on those exchange nothing.
    pub(super) digest: u64,
    /// The bytes that the receiver must have room for, to spare it a batch that it would refuse.
    pub(super) wanted: u64,
}

/// The receiver's answer to an offer, and to each batch.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Grant {
    /// The highest number that it has durably committed from this sender for this connection.
    pub(super) mark: u64,
    /// The FlowFiles, and bytes of content, until the connection's local partition is full.
    pub(super) room: (u64, u64),
    pub(super) batch_bytes: u64,
    /// For one FlowFile: its attributes, and those with its content and framing.
    pub(super) limits: [u64; 2],
    pub(super) refusal: Option<String>,
}

/// What travels of a FlowFile, beside its content.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Arrival {
    pub entry_date: Millis,
    pub lineage_start_date: Millis,
    pub lineage_start_index: u64,
    pub attributes: Attributes,
    /// Of its content.
    pub size: u64,
}

/// A sender's turn, on the node that it sends to.
pub struct Delivery {
    engine: Arc<Engine>,
    offer: Offer,
    /// Where provenance says that the FlowFiles came from.
    uri: String,
    key: StateKey,
    turn: u64,
    load: Load,
}

impl Delivery {
    /// From now on, nothing of the sender's earlier turns can be committed.
    pub(super) fn open(engine: &Arc<Engine>, sender: &str, offer: Offer) -> Self {
        let key = own_key(&format!("mark/{sender}/{}", offer.connection));
        let name = engine.cluster.roster.read().member(sender).map(|member| member.name());
        let uri = format!("stoplog://{}", name.as_deref().unwrap_or(sender));
        let mut turns = engine.cluster.turns.lock();
        let (turn, _) = turns.entry(key.clone()).or_default();
        *turn += 1;
        let (turn, load) = (*turn, engine.cluster.incoming.join(engine));
        Self { engine: Arc::clone(engine), offer, uri, key, turn, load }
    }

    /// The connection, if this node is to take FlowFiles for it with this much heap and content.
    fn admit(&self, added: [u64; 2]) -> Result<Arc<Connection>, String> {
        let (Self { engine, offer, .. }, repository) = (self, &self.engine.repository);
        let connection = engine.connections.lock().get(&offer.connection).cloned();
        let connection = connection.filter(|it| it.settings().identifier == offer.identifier);
        let connection = connection.ok_or("its flow does not have the connection yet")?;
        if engine.cluster.is_leaving() {
            return Err(LEAVING.to_owned());
        } else if connection.spread().map_or(0, |spread| spread.digest()) != offer.digest {
            return Err("it sees another strategy or other members just now".to_owned());
        } else if repository.swap().failure().is_some() {
            return Err("swapping out is failing there".to_owned());
        }
        // Charged to the connection, not to their source: two nodes whose sources are over their
        // shares with FlowFiles for each other must still be able to exchange them.
        let refusal = engine.guard.refusal_to_take(repository, offer.connection, added);
        refusal.map_or(Ok(connection), Err)
    }

    /// The answer to the offer, or to a batch with the reason why it was not committed.
    pub fn grant(&mut self, refusal: Option<String>) -> Result<Grant, NodeError> {
        let (engine, repository) = (&self.engine, &self.engine.repository);
        let turns = engine.cluster.turns.lock();
        engine.make_recovery_durable()?;
        let mark = recall_number(repository, &self.key).unwrap_or(0);
        let position = turns.get(&self.key).and_then(|(_, position)| *position);
        drop(turns);
        position.map_or(Ok(()), |position| repository.journal().sync_to(position))?;

        let wanted = std::mem::take(&mut self.offer.wanted).saturating_mul(WEIGHT_OF_UNWRITTEN);
        let (admitted, limits) =
            (self.admit([0, wanted]), engine.guard.size_limits(engine.size_limits, None));
        Ok(Grant {
            mark,
            room: admitted.as_ref().map_or((0, 0), |connection| connection.local_room()),
            batch_bytes: engine.guard.commit_size().max(1),
            limits: [limits.attributes, limits.total.unwrap_or(u64::MAX)],
            refusal: refusal.or(admitted.err()),
        })
    }

    /// Charges the node's budget for a batch whose FlowFiles take these bytes without their
    /// content, or says why it is not to be read.
    pub fn expect(&mut self, heading: usize) -> Result<(), String> {
        // An attribute of one byte is stored in three.
        if heading as u64 > 3 * self.engine.size_limits.attributes + (2 << 20) {
            return Err(format!("a batch with {heading} bytes of attributes is over its limit"));
        } else if !self.load.try_add(COPIES * heading) {
            return Err("its memory is taken up by other batches".to_owned());
        }
        // If swapping is failing, the batch is refused.
        let _ = self.engine.repository.swap().wait_for_room();
        Ok(())
    }

    /// Stores a batch whose contents follow each other in `contents`, and commits it together with
    /// the mark `last` if the mark is `previous`. Otherwise it says why not, and keeps nothing.
    pub fn receive(
        &mut self,
        (previous, last): (u64, u64),
        arrivals: Vec<Arrival>,
        contents: &mut dyn BufRead,
    ) -> Result<(), String> {
        let result = match last > previous {
            true => self.store(previous, &arrivals, contents),
            false => Err("the batch would not raise the mark".to_owned()),
        };
        let result = result.and_then(|written| self.commit((previous, last), arrivals, written));
        self.load.clear();
        result
    }

    fn check_turn(&self, turn: Option<u64>, previous: u64) -> Result<(), String> {
        let mark = recall_number(&self.engine.repository, &self.key).unwrap_or(0);
        match (turn, mark) == (Some(self.turn), previous) {
            true => Ok(()),
            false => Err("an earlier batch is missing, or a later turn has begun".to_owned()),
        }
    }

    fn store(
        &self,
        previous: u64,
        arrivals: &[Arrival],
        contents: &mut dyn BufRead,
    ) -> Result<Vec<Option<Written>>, String> {
        self.check_turn(Some(self.turn), previous)?;
        let (engine, store) = (&self.engine, self.engine.repository.content());
        let (limits, mut added) = (engine.guard.size_limits(engine.size_limits, None), [0_u64; 2]);
        for Arrival { attributes, size, .. } in arrivals {
            limits.check(attributes, *size).map_err(|cause| cause.to_string())?;
            added = [added[0] + attributes.heap_size() as u64, added[1].saturating_add(*size)];
        }
        self.admit(added.map(|bytes| bytes.saturating_mul(WEIGHT_OF_UNWRITTEN)))?;

        let unwritable = |cause: &dyn std::fmt::Display| {
            engine.guard.alarm();
            format!("it cannot store content: {cause}")
        };
        let (mut written, mut stored, mut counted) = (Vec::with_capacity(arrivals.len()), 0, 0);
        for Arrival { size, .. } in arrivals {
            let mut writer = store.writer();
            while writer.written() < *size {
                let bytes = contents.fill_buf().map_err(|cause| cause.to_string())?;
                let bytes = &bytes[..(size - writer.written()).min(bytes.len() as u64) as usize];
                if bytes.is_empty() {
                    return Err(io::Error::from(io::ErrorKind::UnexpectedEof).to_string());
                }
                stored += bytes.len() as u64;
                if stored > counted {
                    let more = JUDGED_EVERY.min(added[1] - counted);
                    engine.guard.before_write(more);
                    counted += more;
                    self.admit([added[0], counted])?;
                }
                writer.write_all(bytes).map_err(|cause| unwritable(&cause))?;
                let len = bytes.len();
                contents.consume(len);
            }
            written.push(writer.finish().map_err(|cause| unwritable(&cause))?);
        }
        Ok(written)
    }

    fn commit(
        &self,
        (previous, last): (u64, u64),
        arrivals: Vec<Arrival>,
        written: Vec<Option<Written>>,
    ) -> Result<(), String> {
        let (engine, now) = (&self.engine, clock::now());
        // Drawn before the rule is looked at, so that a rebalancer can tell if it has changed.
        let first = engine.repository.new_ids(arrivals.len());
        let connection = self.admit([0; 2])?;
        let (settings, queue) = (connection.settings(), connection.number());
        let (mut transaction, mut flowfiles) = (Transaction::default(), Vec::new());
        for ((arrival, content), id) in arrivals.into_iter().zip(&written).zip(first..) {
            let after = transaction.create(FlowFile::from(FlowFileRecord {
                id,
                entry_date: arrival.entry_date,
                lineage_start_date: arrival.lineage_start_date,
                lineage_start_index: arrival.lineage_start_index,
                source: queue,
                placement: Placement { queue, index: id, date: now, ..Placement::default() },
                content: content.as_ref().map(Written::range),
                attributes: arrival.attributes,
            }));
            let unsynced = content.iter().filter(|content| !content.is_durable());
            unsynced.for_each(|content| transaction.require(content.claim()));
            let (kind, detail) = (EventType::Receive, &*self.uri);
            let step = Step { kind, before: None, after: &after, relationship: "", detail };
            transaction.event((&settings.place, now), step, [Kept::Nowhere, Kept::Now]);
            flowfiles.push(after);
        }

        let mut turns = engine.cluster.turns.lock();
        self.check_turn(turns.get(&self.key).map(|(turn, _)| *turn), previous)?;
        if engine.cluster.is_leaving() {
            return Err(LEAVING.to_owned());
        }
        let position =
            engine.commit_with_key(&mut transaction, self.key.clone(), &last.to_le_bytes());
        let position = position.map_err(|cause| {
            engine.cluster.is_settled.store(false, SeqCst);
            format!("it cannot commit: {cause}")
        })?;
        turns.insert(self.key.clone(), (self.turn, Some(position)));
        // Under the lock, so that an offload does not find the node empty just before.
        connection.put(&mut flowfiles);
        Ok(())
    }
}
