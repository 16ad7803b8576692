//! What the processors that read files share.

pub(crate) mod listing;
pub(crate) mod selection;
pub(crate) mod source;
pub(crate) mod text;

use stoplog_api::{
    ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor, RelationshipDescriptor,
};
use stoplog_kit::{Context, poller};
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
        let start = move |context| Self::start(context, disk.clone());
        poller(type_name, description, declared, relationships, start, Self::trigger)
    }
}
