//! Events as they are recorded, and as they are found.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use stoplog_api::codec::DecodeError;
use stoplog_api::{FlowFile, Millis, Transit};

use crate::ProvenanceError;

macro_rules! event_types {
    ($($variant:ident $name:literal,)+) => {
        /// NiFi's types of event. Their order gives their stored numbers.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum EventType {
            $(#[doc = concat!("`", $name, "`")] $variant,)+
        }

        impl EventType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// NiFi's name for it.
            pub fn name(self) -> &'static str {
                [$($name),+][self as usize]
            }
        }
    };
}

event_types! {
    Create "CREATE",
    Receive "RECEIVE",
    Fetch "FETCH",
    Send "SEND",
    Upload "UPLOAD",
    RemoteInvocation "REMOTE_INVOCATION",
    Download "DOWNLOAD",
    Drop "DROP",
    Expire "EXPIRE",
    Fork "FORK",
    Join "JOIN",
    Clone "CLONE",
    ContentModified "CONTENT_MODIFIED",
    AttributesModified "ATTRIBUTES_MODIFIED",
    Route "ROUTE",
    AddInfo "ADDINFO",
    Replay "REPLAY",
    Unknown "UNKNOWN",
}

impl EventType {
    /// The type with this stored number.
    pub fn from_number(number: u8) -> Result<Self, DecodeError> {
        Self::ALL.get(usize::from(number)).copied().ok_or(DecodeError("its type is unknown"))
    }

    /// Whether its detail is the URI that the FlowFile came from or went to.
    pub fn is_transit(self) -> bool {
        use EventType::*;
        matches!(self, Receive | Fetch | Send | Upload | RemoteInvocation | Download)
    }

    /// Whether it leads from a parent, which is `before`, to a child.
    #[inline]
    pub fn is_descent(self) -> bool {
        matches!(self, Self::Fork | Self::Join | Self::Clone | Self::Replay)
    }
}

impl From<Transit> for EventType {
    fn from(transit: Transit) -> Self {
        match transit {
            Transit::Receive => Self::Receive,
            Transit::Fetch => Self::Fetch,
            Transit::Send => Self::Send,
        }
    }
}

impl fmt::Display for EventType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Takes a name in any case, with or without its underscore.
impl FromStr for EventType {
    type Err = ProvenanceError;

    fn from_str(text: &str) -> Result<Self, ProvenanceError> {
        let plain = |name: &str| name.replace(['_', '-', ' '], "").to_uppercase();
        Self::ALL.iter().copied().find(|kind| plain(kind.name()) == plain(text)).ok_or_else(|| {
            let names = Self::ALL.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ");
            ProvenanceError::BadQuery(format!("{text:?} is no event type; they are {names}"))
        })
    }
}

/// The processor, port or connection at which something happened, as it was then.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Component {
    /// Its identifier.
    pub identifier: String,
    /// Its name.
    pub name: String,
    /// Its type, such as `PutFile`.
    pub type_name: String,
    /// The identifier of its process group.
    pub group: String,
    /// The host's number for the group whose [retention](crate::ProvenanceStore::set_retention)
    /// applies to its events; 0 for none. It is not returned by searches.
    pub retained_by: u32,
}

/// One thing that happened to a FlowFile.
#[derive(Debug, Clone, Copy)]
pub struct Step<'a> {
    /// What happened.
    pub kind: EventType,
    /// See [`Event::before`].
    pub before: Option<&'a FlowFile>,
    /// The FlowFile as the step left it.
    pub after: &'a FlowFile,
    /// Where it was transferred, or nothing.
    pub relationship: &'a str,
    /// A URI or a reason, or nothing.
    pub detail: &'a str,
}

/// The steps of one commit.
#[derive(Debug)]
pub struct Steps {
    pub(crate) component: Arc<Component>,
    pub(crate) time: Millis,
    /// About the memory that they keep alive.
    pub(crate) heap: usize,
    steps: Vec<Held>,
    texts: String,
}

#[derive(Debug)]
struct Held {
    kind: EventType,
    before: Option<FlowFile>,
    after: FlowFile,
    texts: [Range<usize>; 2],
}

impl Steps {
    /// None yet.
    pub fn new(component: Arc<Component>, time: Millis) -> Self {
        Self { component, time, heap: size_of::<Self>(), steps: Vec::new(), texts: String::new() }
    }

    /// When they happened.
    pub fn time(&self) -> Millis {
        self.time
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Adds one. It copies no attribute.
    #[inline]
    pub fn push(&mut self, Step { kind, before, after, relationship, detail }: Step<'_>) {
        let texts = [(0, relationship), (1, detail)].map(|(which, text)| {
            let last = self.steps.last().map(|last| last.texts[which].clone());
            last.filter(|last| self.texts[last.clone()] == *text).unwrap_or_else(|| {
                self.texts.push_str(text);
                self.heap += text.len();
                self.texts.len() - text.len()..self.texts.len()
            })
        });
        let unshared =
            |it: &FlowFile| it.heap_size() - it.attributes.heap_shared_with(&after.attributes);
        self.heap += size_of::<Held>() + after.heap_size() + before.map_or(0, unshared);
        self.steps.push(Held { kind, before: before.cloned(), after: after.clone(), texts });
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = Step<'_>> {
        self.steps.iter().map(|Held { kind, before, after, texts }| {
            let [relationship, detail] = texts.clone().map(|range| &self.texts[range]);
            Step { kind: *kind, before: before.as_ref(), after, relationship, detail }
        })
    }
}

/// A recorded step. Of its FlowFiles it knows the attributes, the content, the dates of entry and
/// of the lineage's start, the source, and the queue that `before` was taken from.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Its place among all events of the node. It is never used again.
    pub id: u64,
    /// What happened.
    pub kind: EventType,
    /// When its commit was made.
    pub time: Millis,
    /// Where.
    pub component: Arc<Component>,
    /// The FlowFile as the component took it, or its parent if the event
    /// [is a descent](EventType::is_descent); `None` if the component made it.
    pub before: Option<FlowFile>,
    /// The FlowFile as the component left it.
    pub after: FlowFile,
    /// The attributes, of either, whose values were cut to the longest that is kept.
    pub shortened: Vec<String>,
    /// Where it was transferred, or nothing.
    pub relationship: String,
    /// The URI if the event [is a transit](EventType::is_transit), or else a reason, or nothing.
    pub detail: String,
}

impl Event {
    /// The uuid of the FlowFile that it is about; of the child, if it is a descent.
    pub fn uuid(&self) -> &str {
        self.after.attribute(FlowFile::UUID).unwrap_or_default()
    }

    /// The uuid of the parent, if it is a descent.
    pub fn parent_uuid(&self) -> Option<&str> {
        self.before.as_ref().filter(|_| self.kind.is_descent())?.attribute(FlowFile::UUID)
    }

    pub(crate) fn heap_size(&self) -> usize {
        let flowfiles = self.before.iter().chain([&self.after]).map(FlowFile::heap_size);
        size_of::<Self>() + flowfiles.sum::<usize>() + self.detail.len()
    }
}
