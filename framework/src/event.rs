//! Provenance events, which ride as side records in the commit that caused them.

use stoplog_api::codec::Encode;
use stoplog_api::{Millis, Transit};

/// The stored numbers of NiFi's event types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum EventKind {
    Create = 0,
    Receive = 1,
    Fetch = 2,
    Send = 3,
    Drop = 7,
    Expire = 8,
    Fork = 9,
    Clone = 11,
    ContentModified = 12,
    AttributesModified = 13,
    Route = 14,
}

impl From<Transit> for EventKind {
    fn from(transit: Transit) -> Self {
        match transit {
            Transit::Receive => Self::Receive,
            Transit::Fetch => Self::Fetch,
            Transit::Send => Self::Send,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Event<'a> {
    pub(crate) kind: EventKind,
    pub(crate) time: Millis,
    pub(crate) component: u32,
    pub(crate) flowfile: u64,
    /// The FlowFile that it was forked or cloned from; otherwise its own id.
    pub(crate) parent: u64,
    /// A URI, a relationship or a reason.
    pub(crate) detail: &'a str,
}

impl Event<'_> {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.kind as u8);
        out.put_varint(self.time);
        out.put_varint(self.component.into());
        out.put_varint(self.flowfile);
        out.put_step(self.flowfile, self.parent);
        out.extend_from_slice(self.detail.as_bytes());
    }
}
