//! GetFile: moves files from a directory into the flow.

mod listing;
mod memory;
mod settings;
mod source;

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::{
    Activation, LogLevel, ProcessContext, ProcessError, ProcessSession, Processor,
    ProcessorDescriptor, Properties, RelationshipDescriptor, StateScope,
};
use stoplog_storage::{Disk, EntryKind, StorageError};

use self::listing::{Found, Listing};
use self::memory::{Memory, digest};
use self::settings::{DIRECTORY, PROPERTIES, Settings};
use self::source::{Importer, Setback, Source};
use crate::common::{Escaped, SUCCESS};

/// The key of state that keeps [`GetFile::undeletable`] across restarts.
const UNDELETABLE: &str = "undeletable";

pub(crate) fn descriptor(disk: Disk) -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.GetFile",
        description: "Takes files from a directory, and deletes each once it is safely stored.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        relationships: |_| vec![RelationshipDescriptor::new(SUCCESS, "A FlowFile for each file.")],
        activation: Activation::Poll,
        supports_batching: false,
        serial: true,
        routes: false,
        start: Arc::new(move |context| {
            Ok(Box::new(Serial(Mutex::new(GetFile::start(context, disk.clone())?))))
        }),
    }
}

struct Serial(Mutex<GetFile>);

impl Processor for Serial {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        self.0.lock().trigger(session)
    }
}

struct GetFile {
    context: Arc<dyn ProcessContext>,
    disk: Disk,
    settings: Settings,
    importer: Importer,
    /// The listing that the last trigger paused.
    listing: Option<Listing>,
    /// Files that were taken but are still there.
    undeletable: Memory,
    has_read_state: bool,
    /// Troubles that the operator has been told of.
    told: Memory,
    /// The first file that this listing has had to leave, and why.
    left_behind: Option<String>,
}

#[derive(Default)]
struct Batch {
    sources: Vec<Source>,
    identities: HashSet<(u64, u64)>,
}

fn bad_directory(cause: impl Display) -> ProcessError {
    ProcessError::property(DIRECTORY, Escaped(cause))
}

impl GetFile {
    fn start(context: Arc<dyn ProcessContext>, disk: Disk) -> Result<Self, ProcessError> {
        let settings = Settings::read(&*context)?;
        let root = &settings.directory;
        if disk.metadata(root).map_err(bad_directory)?.kind != EntryKind::Directory {
            return Err(bad_directory(format_args!("{} is not a directory", root.display())));
        }
        if listing::is_within(&disk, root, &listing::identities(&disk, &context.node_directories()))
        {
            return Err(bad_directory(format_args!(
                "{} holds the node's own data",
                root.display()
            )));
        }
        let importer = Importer::new(disk.clone(), root, context.size_limits());
        let (undeletable, told) = Default::default();
        let (listing, has_read_state) = (None, false);
        Ok(Self {
            context,
            disk,
            settings,
            importer,
            listing,
            undeletable,
            has_read_state,
            told,
            left_behind: None,
        })
    }

    fn trigger(&mut self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        if !self.has_read_state {
            let stored = session.state(StateScope::Own, UNDELETABLE)?.unwrap_or_default();
            (self.undeletable, self.has_read_state) = (Memory::decode(&stored), true);
        }
        let mut batch = Batch::default();
        // Files that were read before a failure are still delivered, so that one file on which
        // the node always fails does not hold back its neighbours.
        let filled = self.fill(session, &mut batch);
        if !batch.sources.is_empty() && !self.settings.keep {
            session.commit_durably()?;
            batch.sources.iter().for_each(|source| self.delete(source));
        }
        if let Some(digests) = self.undeletable.take_changes() {
            let value = Some(&digests[..]).filter(|digests| !digests.is_empty());
            session.set_state(StateScope::Own, UNDELETABLE, value)?;
        }
        session.commit()?;
        filled?;
        match self.settings.interval {
            _ if !batch.sources.is_empty() => {}
            interval if interval.is_zero() => self.context.yield_now(),
            interval => self.context.yield_for(interval),
        }
        Ok(())
    }

    /// Leaves the batch empty only if there is nothing more to take. For files that are deleted,
    /// only a fresh listing can show that; for files that are kept, the end of any listing does.
    fn fill(
        &mut self,
        session: &mut dyn ProcessSession,
        batch: &mut Batch,
    ) -> Result<(), ProcessError> {
        let mut is_fresh = false;
        while batch.sources.is_empty()
            || batch.sources.len() < self.settings.batch_size && !session.is_full()
        {
            let Some(listing) = &mut self.listing else {
                self.listing = Some(self.list().map_err(bad_directory)?);
                is_fresh = true;
                continue;
            };
            match listing.next() {
                Some(Found::File(relative)) => self.offer(session, &relative, batch)?,
                Some(Found::Trouble(trouble)) => self.tell(trouble),
                None if !batch.sources.is_empty() => break,
                None => {
                    self.listing = None;
                    self.undeletable.end_listing();
                    self.told.end_listing();
                    self.context.set_left_behind(self.left_behind.take());
                    if is_fresh || self.settings.keep {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn list(&self) -> Result<Listing, StorageError> {
        let Settings { directory, keep, recurse, .. } = &self.settings;
        if !keep {
            self.disk.check_writable(directory)?;
        }
        let own = listing::identities(&self.disk, &self.context.node_directories());
        Listing::begin(&self.disk, directory, *recurse, own)
    }

    fn offer(
        &mut self,
        session: &mut dyn ProcessSession,
        relative: &Path,
        batch: &mut Batch,
    ) -> Result<(), ProcessError> {
        match self.take(session, relative, batch) {
            Ok(()) | Err(Setback::Changed) => {}
            Err(Setback::File(reason)) => {
                let path = self.settings.directory.join(relative);
                let trouble = format!("{path:?} is left where it is: {reason}");
                self.left_behind.get_or_insert_with(|| trouble.clone());
                self.tell(trouble);
            }
            Err(Setback::Node(cause)) => return Err(cause),
        }
        Ok(())
    }

    fn take(
        &mut self,
        session: &mut dyn ProcessSession,
        relative: &Path,
        batch: &mut Batch,
    ) -> Result<(), Setback> {
        let text = relative.to_string_lossy();
        let (subdirectory, name) = text.rsplit_once('/').unwrap_or(("", &text));
        if !self.settings.selects_name(subdirectory, name)? {
            return Ok(());
        }
        if relative.to_str().is_none() {
            return Err(Setback::File("its name is not UTF-8; rename it".to_owned()));
        }
        let path = self.settings.directory.join(relative);
        let source = Source { metadata: self.disk.metadata(&path)?, path };
        if source.metadata.kind != EntryKind::File
            || !self.settings.keep && !self.may_move(&source, batch)?
        {
            return Ok(());
        }
        if self.settings.selects_file(&source.metadata) {
            self.importer.import(session, &source, subdirectory, name)?;
            batch.identities.insert(source.metadata.identity);
            batch.sources.push(source);
        }
        Ok(())
    }

    /// Whether taking the file now would take it just once.
    fn may_move(&mut self, source: &Source, batch: &Batch) -> Result<bool, Setback> {
        if self.undeletable.recalls(source.digest()) {
            self.delete(source);
            return Ok(false);
        }
        if self.undeletable.is_full() {
            let count = Memory::CAPACITY;
            self.tell(format!("nothing is taken while {count} taken files cannot be deleted"));
            return Ok(false);
        }
        if let Some(directory) = source.path.parent() {
            self.disk.check_writable(directory)?;
        }
        // Through a link, one name may turn up twice before it is deleted.
        Ok(!batch.identities.contains(&source.metadata.identity))
    }

    fn delete(&mut self, source: &Source) {
        if let Err(cause) = source.delete(&self.disk) {
            self.undeletable.remember(source.digest());
            self.tell(format!("{cause}; the file is not taken again unless it changes"));
        }
    }

    /// Logs a trouble once for as long as it lasts.
    fn tell(&mut self, trouble: String) {
        let digest = digest(&trouble);
        if self.told.recalls(digest) || self.told.is_full() {
            return;
        }
        self.told.remember(digest);
        let more = if self.told.is_full() { " (further such files are not named)" } else { "" };
        self.context.log(LogLevel::Warn, &format_args!("{}{more}", Escaped(trouble)));
    }
}
