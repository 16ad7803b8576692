//! Documents of any size, replaced atomically.
//!
//! A document is compressed and cut into chunks. Its znode has the first chunk and names the
//! others, which are its children and are written before it. So one conditional write is the commit.

use stoplog_api::codec::{Decoder, Encode};
use stoplog_framework::NodeError;
use stoplog_framework::cluster::{ClusterError, Condition, Fetched, Stamp};
use zookeeper_client::{Error, MultiWriteError, MultiWriteResult, Stat};

use super::{PERSISTENT, PRIMARY, Session, failure};

/// Well within ZooKeeper's default limit of 1 MB on a request.
const CHUNK: usize = 512 << 10;
/// Every server of ZooKeeper keeps it all in memory.
const MOST_CHUNKS: usize = 128;
/// For what fails only because another node wrote at the same moment.
const ATTEMPTS: usize = 8;

/// A znode with no data is only there for its first version's chunks.
fn stamp_of(stat: &Stat) -> Option<Stamp> {
    (stat.data_length > 0).then_some(Stamp(stat.mzxid))
}

impl Session<'_> {
    pub(super) fn read_document(
        &self,
        path: &str,
        known: Option<Stamp>,
    ) -> Result<Fetched, ClusterError> {
        let (client, credential) = (&self.client, &self.ensemble.credential);
        self.catch_up(path)?;
        match self.ask(client.check_stat(path))?.as_ref().and_then(stamp_of) {
            None => return Ok(Fetched::Missing),
            stamp if stamp == known => return Ok(Fetched::Unchanged),
            Some(_) => {}
        }
        'attempts: for _ in 0..ATTEMPTS {
            let (head, stat) = self.ask(client.get_data(path))?;
            let head = credential.open(path, head)?;
            let input = &mut Decoder::new(&head);
            let named = input.text().and_then(|name| Ok((name, input.varint()?)));
            let ((name, chunks), mut packed) =
                (named.map_err(NodeError::from)?, input.rest().to_vec());
            for chunk in 1..chunks {
                let path = format!("{path}/{name}-{chunk}");
                // A newer version has replaced it meanwhile.
                let found = self.ask_unless(&[Error::NoNode], client.get_data(&path))?;
                let Some((sealed, _)) = found else { continue 'attempts };
                packed.extend(credential.open(&path, sealed)?);
            }
            let unreadable =
                |cause| ClusterError::Refused(format!("{path} is unreadable: {cause}"));
            let bytes = zstd::decode_all(&*packed).map_err(unreadable)?;
            return Ok(Fetched::Changed(Stamp(stat.mzxid), bytes));
        }
        Err(ClusterError::Conflict)
    }

    pub(super) fn write_document(
        &self,
        path: &str,
        bytes: &[u8],
        only_if: Condition,
    ) -> Result<Stamp, ClusterError> {
        let packed = zstd::bulk::compress(bytes, 1);
        let packed = packed.map_err(|cause| ClusterError::Refused(cause.to_string()))?;
        if packed.len() > MOST_CHUNKS * CHUNK {
            let (size, limit) = (packed.len(), MOST_CHUNKS * CHUNK);
            return Err(ClusterError::Refused(format!(
                "compressed it takes {size} bytes, over the limit of {limit} for what a cluster shares"
            )));
        }
        for _ in 0..ATTEMPTS {
            let Some(stat) = self.ask(self.client.check_stat(path))? else {
                self.create_empty(path)?;
                continue;
            };
            if matches!(only_if, Condition::Replacing(stamp) if stamp != stamp_of(&stat)) {
                break;
            }
            let name = format!("{}-{}", stat.version, uuid::Uuid::new_v4().simple());
            let head = self.upload(path, &name, &packed)?;
            if let Some(after) = self.commit(path, (&head, stat.version), only_if)? {
                // What is left over goes with a later version.
                let _ = self.remove_older_chunks(path, &after, &name);
                return Ok(Stamp(after.mzxid));
            }
        }
        Err(ClusterError::Conflict)
    }

    /// Writes all chunks but the first, and returns the data for the document's own znode.
    fn upload(&self, path: &str, name: &str, packed: &[u8]) -> Result<Vec<u8>, ClusterError> {
        let credential = &self.ensemble.credential;
        for (number, chunk) in packed.chunks(CHUNK).enumerate().skip(1) {
            let path = format!("{path}/{name}-{number}");
            let sealed = credential.seal(&path, chunk.to_vec())?;
            self.ask(self.client.create(&path, &sealed, &PERSISTENT))?;
        }
        let mut head = Vec::new();
        head.put_bytes(name.as_bytes());
        head.put_varint(packed.len().div_ceil(CHUNK) as u64);
        head.extend_from_slice(&packed[..packed.len().min(CHUNK)]);
        credential.seal(path, head)
    }

    /// `None` if the znode no longer has this version.
    fn commit(
        &self,
        path: &str,
        (head, version): (&[u8], i32),
        only_if: Condition,
    ) -> Result<Option<Stat>, ClusterError> {
        let mut writer = self.client.new_multi_writer();
        writer.add_set_data(path, head, Some(version)).map_err(failure)?;
        if let Condition::InEpoch(epoch) = only_if {
            writer.add_check_version(PRIMARY, epoch as i32).map_err(failure)?;
        }
        let lost = match self.wait(writer.commit()) {
            Ok(results) => match results.first() {
                Some(MultiWriteResult::SetData { stat }) => return Ok(Some(*stat)),
                _ => Error::RuntimeInconsistent,
            },
            Err(MultiWriteError::OperationFailed { index: 1.., .. }) => {
                return Err(ClusterError::Deposed);
            }
            Err(MultiWriteError::OperationFailed { source: Error::BadVersion, .. }) => {
                return Ok(None);
            }
            Err(MultiWriteError::OperationFailed { source, .. }) => return Err(failure(source)),
            Err(MultiWriteError::RequestFailed { source }) => source,
        };
        // Only the answer may have been lost.
        match self.catch_up(path).and_then(|()| self.ask(self.client.get_data(path))) {
            Ok((data, stat)) if data == head => Ok(Some(stat)),
            _ => Err(ClusterError::Unknown(lost.to_string())),
        }
    }

    /// A chunk's name starts with the version that it was to replace, so those of a write that can
    /// still succeed are left alone.
    fn remove_older_chunks(&self, path: &str, stat: &Stat, own: &str) -> Result<(), ClusterError> {
        if stat.num_children == 0 {
            return Ok(());
        }
        for name in self.ask(self.client.list_children(path))? {
            let base = name.split('-').next().and_then(|version| version.parse::<i32>().ok());
            if base.is_some_and(|base| base < stat.version) && !name.starts_with(own) {
                self.ask_unless(
                    &[Error::NoNode],
                    self.client.delete(&format!("{path}/{name}"), None),
                )?;
            }
        }
        Ok(())
    }
}
