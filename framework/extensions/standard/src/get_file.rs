//! GetFile: moves files from a directory into the flow.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use stoplog_api::{
    ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
    PropertyKind, RelationshipDescriptor, TimePeriod,
};
use stoplog_kit::property::{COUNT, flag, with_default};
use stoplog_kit::{Context, Memory, SUCCESS};
use stoplog_storage::{Disk, EntryKind};

use crate::files::Poller;
use crate::files::listing::{Found, Listing};
use crate::files::selection::{self, Selection, bad_directory};
use crate::files::source::{Importer, Setback, Source};

const BATCH_SIZE: &str = "Batch Size";
const KEEP: &str = "Keep Source File";
const INTERVAL: &str = "Polling Interval";

const PROPERTIES: &[Property] = &[
    selection::DIRECTORY,
    selection::FILE_FILTER,
    selection::PATH_FILTER,
    with_default(BATCH_SIZE, COUNT, "10", "The most files in one commit."),
    flag(KEEP, false, "Whether files stay, to be taken again by every listing."),
    selection::RECURSE,
    with_default(
        INTERVAL,
        PropertyKind::TimePeriod,
        "30 sec",
        "The pause when nothing more is found.",
    ),
    selection::IGNORE_HIDDEN,
    selection::MIN_AGE,
    selection::MAX_AGE,
    selection::MIN_SIZE,
    selection::MAX_SIZE,
];

/// The key of state that keeps [`GetFile::undeletable`] across restarts.
const UNDELETABLE: &str = "undeletable";

pub(crate) fn descriptor(disk: Disk) -> ProcessorDescriptor {
    GetFile::describe(
        disk,
        "org.apache.nifi.processors.standard.GetFile",
        "Takes files from a directory, and deletes each once it is safely stored.",
        PROPERTIES,
        |_| vec![RelationshipDescriptor::new(SUCCESS, "A FlowFile for each file.")],
    )
}

struct GetFile {
    context: Context,
    disk: Disk,
    selection: Selection,
    batch_size: usize,
    keep: bool,
    interval: Duration,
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

impl Poller for GetFile {
    fn start(context: Context, disk: Disk) -> Result<Self, ProcessError> {
        let selection = Selection::read(&*context, &disk)?;
        let importer = Importer::new(disk.clone(), &selection.directory, context.size_limits());
        let (undeletable, told) = Default::default();
        let (listing, has_read_state) = (None, false);
        Ok(Self {
            batch_size: context.get(BATCH_SIZE)?,
            keep: context.get(KEEP)?,
            interval: context.get::<TimePeriod>(INTERVAL)?.duration(),
            context,
            disk,
            selection,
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
            (self.undeletable, self.has_read_state) = (Memory::load(session, UNDELETABLE)?, true);
        }
        let mut batch = Batch::default();
        // Files that were read before a failure are still delivered, so that one file on which
        // the node always fails does not hold back its neighbours.
        let filled = self.fill(session, &mut batch);
        if !batch.sources.is_empty() && !self.keep {
            session.commit_durably()?;
            batch.sources.iter().for_each(|source| self.delete(source));
        }
        self.undeletable.save(session, UNDELETABLE)?;
        session.commit()?;
        filled?;
        match self.interval {
            _ if !batch.sources.is_empty() => {}
            interval if interval.is_zero() => self.context.yield_now(),
            interval => self.context.yield_for(interval),
        }
        Ok(())
    }
}

impl GetFile {
    /// Leaves the batch empty only if there is nothing more to take. For files that are deleted,
    /// only a fresh listing can show that; for files that are kept, the end of any listing does.
    fn fill(
        &mut self,
        session: &mut dyn ProcessSession,
        batch: &mut Batch,
    ) -> Result<(), ProcessError> {
        let mut is_fresh = false;
        while batch.sources.is_empty()
            || batch.sources.len() < self.batch_size && !session.is_full()
        {
            let Some(listing) = &mut self.listing else {
                self.listing = Some(self.list()?);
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
                    if is_fresh || self.keep {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn list(&self) -> Result<Listing, ProcessError> {
        if !self.keep {
            self.disk.check_writable(&self.selection.directory).map_err(bad_directory)?;
        }
        self.selection.list(&*self.context, &self.disk)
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
                let path = self.selection.directory.join(relative);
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
        let Some((subdirectory, name)) = self.selection.choose(relative)? else { return Ok(()) };
        let path = self.selection.directory.join(relative);
        let source = Source { metadata: self.disk.metadata(&path)?, path };
        if source.metadata.kind != EntryKind::File
            || !self.keep && !self.may_move(&source, batch)?
        {
            return Ok(());
        }
        if self.selection.selects_file(&source.metadata) {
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

    fn tell(&mut self, trouble: String) {
        self.told.tell(&*self.context, trouble);
    }
}
