//! The transaction in which a processor does its work.

use std::io::{BufRead, Write};
use std::ops::Range;

use crate::{ContentRange, FlowFile, Millis, ProcessError, ServiceHandle};

/// Called exactly once: with `Ok` when a commit would survive a power cut, or with the reason
/// why it never will. It may run on the thread that syncs the journal, so it must not block.
pub type DurableCallback = Box<dyn FnOnce(Result<(), &ProcessError>) + Send>;

/// Whose keyed state a session reads or writes.
#[derive(Debug, Clone, Copy)]
pub enum StateScope<'a> {
    /// The processor's own.
    Own,
    /// A service's, shared by all processors that use it.
    Shared(&'a ServiceHandle),
}

/// A step that crosses the node's edge, which the engine cannot see for itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transit {
    /// A new FlowFile came from outside.
    Receive,
    /// An existing FlowFile's content came from outside.
    Fetch,
    /// A copy of the FlowFile went outside.
    Send,
}

/// New content on its way into the repository. Dropping it discards what was written.
pub trait ContentWriter: Write + Send {
    /// Ends the content, for [`ProcessSession::set_content`] in the session that began it.
    /// Empty content is `None`.
    fn finish(self: Box<Self>) -> Result<Option<ContentRange>, ProcessError>;
}

/// All that is done in a session happens together at its commit, or not at all.
///
/// Each FlowFile that was taken or created must be transferred or removed before the commit.
/// After a commit or a rollback the session is empty and can be used again. Dropping it rolls it
/// back.
pub trait ProcessSession: Send {
    /// Takes the next FlowFile from the incoming connections.
    fn get(&mut self) -> Result<Option<FlowFile>, ProcessError> {
        Ok(self.get_batch(1)?.pop())
    }

    /// Takes up to `max` FlowFiles: fewer if their attributes are large, but one if any is ready.
    fn get_batch(&mut self, max: usize) -> Result<Vec<FlowFile>, ProcessError>;

    /// Takes up to `max` FlowFiles for the processor to keep between triggers, outside any
    /// session. They stay in their connections, without counting towards back pressure, until a
    /// session [resumes](Self::resume) them, and return to their places when the processor stops.
    fn hold_batch(&mut self, max: usize) -> Result<Vec<FlowFile>, ProcessError>;

    /// Whether the processor holds as much as the node allows, and must resume some.
    fn holds_too_much(&self) -> bool;

    /// Makes a held FlowFile part of this session, as if it had just been taken.
    fn resume(&mut self, held: &FlowFile) -> Result<(), ProcessError>;

    /// Creates an empty FlowFile with these attributes, a new `uuid`, and a `filename` and `path`
    /// unless they are given. Of two attributes with one name, the later holds.
    fn create(&mut self, attributes: &[(&str, &str)]) -> Result<FlowFile, ProcessError>;

    /// Creates an empty FlowFile with the attributes and lineage of `parent`.
    fn create_child(&mut self, parent: &FlowFile) -> Result<FlowFile, ProcessError>;

    /// Creates an empty FlowFile with the attributes that all `parents` have in common, and the
    /// lineage of the oldest.
    fn create_joined(&mut self, parents: &[FlowFile]) -> Result<FlowFile, ProcessError>;

    /// Creates a FlowFile that shares the attributes of `original` and this part of its content.
    fn clone_range(
        &mut self,
        original: &FlowFile,
        range: Range<u64>,
    ) -> Result<FlowFile, ProcessError>;

    /// Creates a FlowFile that shares the attributes and content of `original`.
    fn clone_flowfile(&mut self, original: &FlowFile) -> Result<FlowFile, ProcessError> {
        self.clone_range(original, 0..original.size())
    }

    /// Streams the content. Each block is verified before any of it is handed out.
    fn read(&mut self, flowfile: &FlowFile) -> Result<Box<dyn BufRead + Send>, ProcessError> {
        self.read_range(flowfile, 0..flowfile.size())
    }

    /// Streams a part of the content. The FlowFile may also be one that the processor holds.
    fn read_range(
        &mut self,
        flowfile: &FlowFile,
        range: Range<u64>,
    ) -> Result<Box<dyn BufRead + Send>, ProcessError>;

    /// Begins new content. The writer does not borrow the session, so several can be open.
    fn new_content(&mut self) -> Result<Box<dyn ContentWriter>, ProcessError>;

    /// Gives the FlowFile content that was written in this session.
    fn set_content(
        &mut self,
        flowfile: &mut FlowFile,
        content: Option<ContentRange>,
    ) -> Result<(), ProcessError>;

    /// Replaces the content with `bytes`.
    fn write(&mut self, flowfile: &mut FlowFile, bytes: &[u8]) -> Result<(), ProcessError> {
        let mut writer = self.new_content()?;
        writer.write_all(bytes)?;
        self.set_content(flowfile, writer.finish()?)
    }

    /// Sets each attribute, or removes it where the value is `None`. A change to `uuid` is
    /// ignored. If the result would be too large, the FlowFile stays as it was.
    fn change_attributes(
        &mut self,
        flowfile: &mut FlowFile,
        changes: &[(&str, Option<&str>)],
    ) -> Result<(), ProcessError>;

    /// Sets one attribute.
    fn put_attribute(
        &mut self,
        flowfile: &mut FlowFile,
        name: &str,
        value: &str,
    ) -> Result<(), ProcessError> {
        self.change_attributes(flowfile, &[(name, Some(value))])
    }

    /// Hides the FlowFile in its next queue for the processor's penalty duration.
    fn penalize(&mut self, flowfile: &mut FlowFile);

    /// Hides the FlowFile in its next queue until this time.
    fn hide_until(&mut self, flowfile: &mut FlowFile, time: Millis);

    /// Sends the FlowFile to a relationship. FlowFiles are queued in the order of these calls.
    fn transfer(&mut self, flowfile: FlowFile, relationship: &str) -> Result<(), ProcessError>;

    /// Returns a FlowFile that was taken from a queue to the end of that queue, with its changes.
    fn requeue(&mut self, flowfile: FlowFile) -> Result<(), ProcessError>;

    /// Like [`requeue`](Self::requeue), to the place that the FlowFile had.
    fn put_back(&mut self, flowfile: FlowFile) -> Result<(), ProcessError>;

    /// Drops the FlowFile.
    fn remove(&mut self, flowfile: FlowFile) -> Result<(), ProcessError>;

    /// Records, for provenance, that the FlowFile came from or went to `uri`.
    fn report(&mut self, flowfile: &FlowFile, transit: Transit, uri: &str);

    /// Reads keyed state, as this session has left it so far. If another session changes the key
    /// before this one commits, the commit fails with [`ProcessError::StateConflict`].
    fn state(&mut self, scope: StateScope<'_>, key: &str) -> Result<Option<Vec<u8>>, ProcessError>;

    /// Sets keyed state, or removes it where the value is `None`, together with the FlowFiles.
    fn set_state(
        &mut self,
        scope: StateScope<'_>,
        key: &str,
        value: Option<&[u8]>,
    ) -> Result<(), ProcessError>;

    /// Whether the session holds as much as one commit should. A processor that can divide its
    /// work commits at this point.
    fn is_full(&self) -> bool;

    /// Asks to be told when the next commit is durable, and has the journal synced at once for
    /// it. Anything that tells the outside "received" belongs in such a callback.
    fn on_durable(&mut self, callback: DurableCallback);

    /// Commits. The work survives the death of the process, and within 100 ms a power cut. On an
    /// error the session has been rolled back.
    fn commit(&mut self) -> Result<(), ProcessError>;

    /// Commits, and returns once the work would survive a power cut.
    fn commit_durably(&mut self) -> Result<(), ProcessError>;

    /// Undoes everything since the last commit. Taken FlowFiles return to their places.
    fn rollback(&mut self);
}
