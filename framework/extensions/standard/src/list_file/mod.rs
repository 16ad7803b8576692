//! ListFile: an empty FlowFile for each new or changed file.

mod ledger;

use std::collections::BinaryHeap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use stoplog_api::PropertyKind::{TimePeriod, Unsupported};
use stoplog_api::{
    FlowFile, Millis, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, now,
};
use stoplog_kit::property::{choice, flag, with_default, without_effect};
use stoplog_kit::{Context, SUCCESS, relationships};
use stoplog_storage::{Disk, EntryKind, Metadata};

use self::ledger::{Entry, Ledger};
use crate::files::listing::Found;
use crate::files::memory::Memory;
use crate::files::selection::{self, Selection};
use crate::files::source::{Describer, Setback};
use crate::files::{Poller, fingerprint, text};

const STRATEGY: &str = "Listing Strategy";
const WITH_ATTRIBUTES: &str = "Include File Attributes";
const WINDOW: &str = "Entity Tracking Time Window";
const INITIAL: &str = "Entity Tracking Initial Listing Target";
const IN_STATE: &str = "Has no effect, as what was listed is always the processor's own state.";
const UNTRACKED: &str = "Has no effect, as the time of disk operations is not tracked.";
/// Of the node's budget, for each file that is remembered and for each that waits to be listed.
const BUDGET_SHARES: (u64, u64) = (1024, 4096);
/// A file's time may be this far behind the clock when it appears.
const SETTLING: Millis = 60_000;

const PROPERTIES: &[Property] = &[
    selection::DIRECTORY,
    choice(
        STRATEGY,
        &["timestamps", "entities", "none"],
        "`none` lists every file each time. The other two both work as described above.",
    )
    .formerly(&["listing-strategy"]),
    selection::RECURSE,
    Property::new(
        "Record Writer",
        Unsupported("each file gets a FlowFile of its own"),
        "Writes a listing as records.",
    )
    .formerly(&["record-writer"]),
    without_effect("Input Directory Location", IN_STATE),
    selection::FILE_FILTER,
    selection::PATH_FILTER,
    flag(
        WITH_ATTRIBUTES,
        true,
        "Whether `file.{creationTime,lastAccessTime,owner,group,permissions}` are set too.",
    ),
    selection::MIN_AGE,
    selection::MAX_AGE,
    selection::MIN_SIZE,
    selection::MAX_SIZE,
    selection::IGNORE_HIDDEN,
    without_effect(
        "Target System Timestamp Precision",
        "Has no effect, as files are told apart by name.",
    )
    .formerly(&["target-system-timestamp-precision"]),
    without_effect("Entity Tracking State Cache", IN_STATE)
        .formerly(&["et-state-cache", "Distributed Cache Service"]),
    with_default(
        WINDOW,
        TimePeriod,
        "3 hours",
        "How far back the first listing goes, with the target `window`.",
    )
    .expressions()
    .formerly(&["et-time-window"]),
    choice(INITIAL, &["all", "window"], "Which files the first listing of `entities` has.")
        .formerly(&["et-initial-listing-target"]),
    without_effect("Entity Tracking Node Identifier", IN_STATE).formerly(&["et-node-identifier"]),
    without_effect("Track Performance", UNTRACKED).formerly(&["track-performance"]),
    without_effect("Maximum Number of Files to Track", UNTRACKED)
        .formerly(&["max-performance-metrics"]),
    without_effect("Max Disk Operation Time", UNTRACKED).formerly(&["max-operation-time"]),
    without_effect("Max Directory Listing Time", UNTRACKED).formerly(&["max-listing-time"]),
];

pub(crate) fn descriptor(disk: Disk) -> ProcessorDescriptor {
    ListFile::describe(
        disk,
        "org.apache.nifi.processors.standard.ListFile",
        "Makes an empty FlowFile for each new or changed file, oldest first, with `filename`, \
         `path` (`./` at the top, else like `a/b/`), `absolute.path`, `file.size` and \
         `file.lastModifiedTime`. Directories and links are searched as by GetFile.\n\n\
         Each file is remembered by its path, size and modification time, in the commit of its \
         FlowFile. So none is listed twice after a crash, and unlike in NiFi one that arrives late \
         with an old time is listed too. Past 262,144 files, or one for each KB of \
         `stoplog.memory.budget`, the older half is forgotten, and files of their age are passed \
         over from then on. One search finds at most a quarter of that number, and the next \
         follows at once.",
        PROPERTIES,
        |_| relationships(&[(SUCCESS, "A FlowFile for each file.")]),
    )
}

/// In the order of listing.
type Candidate = (Millis, PathBuf);

struct ListFile {
    context: Context,
    disk: Disk,
    selection: Selection,
    absolute_root: PathBuf,
    describer: Option<Describer>,
    tracks: bool,
    /// A copy of the state, which is read again after a failure.
    ledger: Option<Ledger>,
    /// What the last search found and is still to be listed. The first is last.
    pending: Vec<Candidate>,
    /// Without tracking, where the last search had to stop.
    cursor: Option<Candidate>,
    told: Memory,
}

fn since_epoch(time: SystemTime) -> std::time::Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl ListFile {
    fn load(&self, session: &mut dyn ProcessSession) -> Result<Ledger, ProcessError> {
        use selection::*;
        let mut settings = self.absolute_root.as_os_str().as_bytes().to_vec();
        for property in
            [FILE_FILTER, PATH_FILTER, RECURSE, IGNORE_HIDDEN, MAX_AGE, MIN_SIZE, MAX_SIZE]
        {
            settings.push(0);
            settings.extend(
                self.context.optional::<String>(property.name)?.unwrap_or_default().bytes(),
            );
        }
        let is_windowed =
            self.context.is(STRATEGY, "entities") && self.context.is(INITIAL, "window");
        let window = self.context.millis(WINDOW)?.filter(|_| is_windowed);
        Ledger::load(
            session,
            fingerprint(&[&settings]),
            window.map_or(0, |it| now().saturating_sub(it)),
        )
    }

    /// A file that is to be listed now.
    fn examine(
        &self,
        ledger: &Ledger,
        relative: &Path,
    ) -> Result<Option<(Entry, Metadata)>, Setback> {
        if self.selection.choose(relative)?.is_none() {
            return Ok(None);
        }
        let path = self.absolute_root.join(relative);
        let file = self.disk.metadata(&path)?;
        let modified = since_epoch(file.modified);
        let version = [
            path.as_os_str().as_bytes(),
            &file.len.to_le_bytes(),
            &modified.subsec_nanos().to_le_bytes(),
        ];
        let entry = (modified.as_millis() as Millis, fingerprint(&version));
        let is_wanted = file.kind == EntryKind::File && self.selection.selects_file(&file);
        Ok((is_wanted && !(self.tracks && ledger.knows(entry))).then_some((entry, file)))
    }

    /// Finds the oldest files that are to be listed, and returns the time before which none is.
    fn search(&mut self, ledger: &Ledger) -> Result<Millis, ProcessError> {
        let youngest = self.selection.ages.start().as_millis() as Millis;
        let settled = now().saturating_sub(youngest).saturating_sub(SETTLING);
        let most = (self.context.memory_budget() / BUDGET_SHARES.1).max(1) as usize;
        let (mut oldest, cursor) = (BinaryHeap::new(), self.cursor.take());
        for found in self.selection.list(&*self.context, &self.disk)? {
            let trouble = match found {
                Found::Trouble(trouble) => trouble,
                Found::File(relative) => match self.examine(ledger, &relative) {
                    Ok(Some(((time, _), _))) => {
                        oldest
                            .extend(Some((time, relative)).filter(|it| Some(it) > cursor.as_ref()));
                        if oldest.len() > most {
                            oldest.pop();
                        }
                        continue;
                    }
                    Ok(None) | Err(Setback::Changed) => continue,
                    Err(Setback::File(reason)) => format!("{relative:?} is not listed: {reason}"),
                    Err(Setback::Node(cause)) => return Err(cause),
                },
            };
            self.told.tell(&*self.context, trouble);
        }
        self.told.end_listing();
        self.cursor = oldest.peek().filter(|_| !self.tracks).cloned();
        self.pending = oldest.into_sorted_vec();
        self.pending.reverse();
        Ok(self.pending.last().map_or(settled, |first| first.0.min(settled)))
    }

    fn emit(
        &mut self,
        session: &mut dyn ProcessSession,
        relative: &Path,
        file: &Metadata,
    ) -> Result<(), ProcessError> {
        let mut attributes = match &mut self.describer {
            Some(describer) => describer.describe(file),
            None => {
                let time = text::format_time(file.modified, &jiff::tz::TimeZone::system());
                Vec::from_iter(time.map(|time| ("file.lastModifiedTime", time)))
            }
        };
        let text = relative.to_string_lossy();
        let (subdirectory, name) = text.rsplit_once('/').unwrap_or(("", &text));
        attributes.extend([
            (FlowFile::FILENAME, name.to_owned()),
            (
                FlowFile::PATH,
                format!("{}/", if subdirectory.is_empty() { "." } else { subdirectory }),
            ),
            ("absolute.path", self.absolute_root.join(subdirectory).join("").display().to_string()),
            ("file.size", file.len.to_string()),
        ]);
        let attributes: Vec<_> = attributes.iter().map(|(name, value)| (*name, &**value)).collect();
        let flowfile = session.create(&attributes)?;
        session.transfer(flowfile, SUCCESS)
    }
}

impl Poller for ListFile {
    fn start(context: Context, disk: Disk) -> Result<Self, ProcessError> {
        let selection = Selection::read(&*context, &disk)?;
        let mut absolute_root = text::absolute(&selection.directory);
        // FetchFile takes no `..` from an attribute.
        if absolute_root.components().any(|step| step == Component::ParentDir) {
            absolute_root = absolute_root.canonicalize().map_err(selection::bad_directory)?;
        }
        let describer = context.get::<bool>(WITH_ATTRIBUTES)?.then(Describer::new);
        let (tracks, (ledger, pending, cursor, told)) =
            (!context.is(STRATEGY, "none"), Default::default());
        Ok(Self {
            context,
            disk,
            selection,
            absolute_root,
            describer,
            tracks,
            ledger,
            pending,
            cursor,
            told,
        })
    }

    fn trigger(&mut self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let mut ledger = match self.ledger.take() {
            Some(ledger) => ledger,
            None => {
                (self.pending, self.cursor) = Default::default();
                self.load(session)?
            }
        };
        if self.pending.is_empty() {
            let settled = self.search(&ledger)?;
            ledger.trim(
                session,
                (self.context.memory_budget() / BUDGET_SHARES.0) as usize,
                settled,
            )?;
            if self.pending.is_empty() {
                self.context.yield_now();
            }
        }
        let mut has_listed = false;
        while let Some((_, relative)) = self.pending.pop() {
            // What has gone or changed since the search is judged afresh.
            let Ok(Some((entry, file))) = self.examine(&ledger, &relative) else { continue };
            self.emit(session, &relative, &file)?;
            if self.tracks {
                ledger.add(session, entry)?;
                has_listed = true;
            }
            if session.is_full() {
                // On a slow schedule, one run still lists all that it found and that fits.
                if has_listed {
                    ledger.save(session)?;
                }
                session.commit()?;
                if self.context.back_pressure().is_some() {
                    break;
                }
            }
        }
        if has_listed {
            ledger.save(session)?;
        }
        session.commit()?;
        self.ledger = Some(ledger);
        Ok(())
    }
}
