//! The state of processors that run on the primary node alone.
//!
//! It commits with the FlowFiles like any other, and is copied to the cluster once that commit is
//! durable. So the cluster's copy is never ahead of the FlowFiles, and at most one commit behind.

use std::sync::Arc;

use stoplog_api::codec::{DecodeError, Decoder, Encode};

use super::{ClusterError, Condition, Fetched};
use crate::NodeError;
use crate::engine::Engine;
use crate::repository::Transaction;

fn document(identifier: &str) -> String {
    format!("state-{}", uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, identifier.as_bytes()))
}

type Entries = Vec<(Arc<str>, Option<Box<[u8]>>)>;

/// The id of the node that wrote it, and the keys and values.
fn decode(bytes: &[u8]) -> Result<(&str, Entries), DecodeError> {
    let input = &mut Decoder::new(bytes);
    let (writer, mut entries) = (input.text()?, Entries::new());
    while !input.is_empty() {
        entries.push((input.text()?.into(), Some(input.bytes()?.into())));
    }
    Ok((writer, entries))
}

impl Engine {
    /// Gives a processor that is about to start in this epoch the state that the cluster has.
    pub(crate) fn take_over_state(&self, owner: &str, epoch: u64) -> Result<(), ClusterError> {
        let fetched = self.cluster.coordinator()?.read(&document(owner), None)?;
        if let Fetched::Changed(_, bytes) = fetched {
            let (writer, entries) = decode(&bytes).map_err(NodeError::from)?;
            // If nobody else has had it since, this node's own may be a commit ahead.
            if writer != self.cluster.id {
                self.replace_state(owner, entries)?;
            }
        }
        self.share_state(&owner.into(), epoch)
    }

    fn replace_state(&self, owner: &str, entries: Entries) -> Result<(), NodeError> {
        let (mut table, mut transaction) = (self.repository.state(), Transaction::default());
        let earlier = table.entries(owner).map(|entry| (Arc::clone(&entry.key), None));
        let wanted = std::collections::BTreeMap::from_iter(earlier.chain(entries));
        let changes = Vec::from_iter(wanted.into_iter().map(|(key, value)| {
            let new_number = || self.repository.new_ids(1);
            table.stage(&mut transaction, (owner.into(), key), value, new_number)
        }));
        if !changes.is_empty() {
            self.commit(&mut transaction)?;
        }
        changes.into_iter().for_each(|change| table.install(change));
        Ok(())
    }

    /// Whether a processor that started in this epoch may commit state. It asks ZooKeeper, since a
    /// node that has been frozen does not know that it has been deposed.
    pub(crate) fn check_tenure(&self, owner: &Arc<str>, epoch: u64) -> Result<(), ClusterError> {
        if self.cluster.tenure() != Some(epoch) {
            return Err(ClusterError::Deposed);
        }
        let is_behind = self.cluster.unshared.lock().contains(owner);
        match is_behind {
            true => self.share_state(owner, epoch),
            false => self.cluster.coordinator()?.check_epoch(epoch),
        }
    }

    /// Copies a processor's state to the cluster, unless another election has been held.
    pub(crate) fn share_state(&self, owner: &Arc<str>, epoch: u64) -> Result<(), ClusterError> {
        let mut unshared = self.cluster.unshared.lock();
        unshared.insert(Arc::clone(owner));
        let mut bytes = Vec::new();
        bytes.put_bytes(self.cluster.id.as_bytes());
        for entry in self.repository.state().entries(owner) {
            bytes.put_bytes(entry.key.as_bytes());
            bytes.put_bytes(&entry.value);
        }
        self.make_recovery_durable()?;
        let journal = self.repository.journal();
        journal.sync_to(journal.position()).map_err(NodeError::from)?;
        self.cluster.coordinator()?.write(&document(owner), &bytes, Condition::InEpoch(epoch))?;
        unshared.remove(owner);
        Ok(())
    }

    /// Empties the cluster's copy, in nobody's name, so that every node gives up its own.
    pub(crate) fn clear_shared_state(&self, owner: &str) -> Result<(), ClusterError> {
        let mut bytes = Vec::new();
        bytes.put_bytes(b"");
        self.cluster.coordinator()?.write(&document(owner), &bytes, Condition::Always).map(drop)
    }
}
