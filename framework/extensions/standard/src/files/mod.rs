//! What the processors that read files share.

pub(crate) mod listing;
pub(crate) mod memory;
pub(crate) mod selection;
pub(crate) mod source;
pub(crate) mod text;

use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use stoplog_api::{
    Activation, ProcessError, ProcessSession, Processor, ProcessorDescriptor, Properties,
    PropertyDescriptor, RelationshipDescriptor,
};
use stoplog_kit::Context;
use stoplog_storage::Disk;

/// A source that looks at the disk, one task at a time.
pub(crate) trait Poller: Sized + Send + 'static {
    fn start(context: Context, disk: Disk) -> Result<Self, ProcessError>;

    fn trigger(&mut self, session: &mut dyn ProcessSession) -> Result<(), ProcessError>;

    fn describe(
        disk: Disk,
        type_name: &'static str,
        description: &'static str,
        declared: &'static [PropertyDescriptor],
        relationships: fn(&[(&str, &str)]) -> Vec<RelationshipDescriptor>,
    ) -> ProcessorDescriptor {
        ProcessorDescriptor {
            type_name,
            description,
            properties: Properties { declared, dynamic: None },
            relationships,
            activation: Activation::Poll,
            supports_batching: false,
            serial: true,
            routes: false,
            start: Arc::new(move |context| {
                Ok(Box::new(Serial(Mutex::new(Self::start(Context(context), disk.clone())?))))
            }),
        }
    }
}

struct Serial<P>(Mutex<P>);

impl<P: Poller> Processor for Serial<P> {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        self.0.lock().trigger(session)
    }
}

/// A digest for stored state, which is the same in every build.
pub(crate) fn fingerprint(parts: &[&[u8]]) -> u64 {
    let digest = parts.iter().fold(Sha256::new(), Digest::chain_update).finalize();
    digest.first_chunk().copied().map_or(0, u64::from_le_bytes)
}
