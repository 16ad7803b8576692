//! ListFile: an empty FlowFile for each new or changed file.

mod ledger;

use std::collections::BinaryHeap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use stoplog_api::PropertyKind::{TimePeriod, Unsupported};
use stoplog_api::{
    FlowFile, LogLevel, Millis, ProcessError, ProcessSession, ProcessorDescriptor,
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
const BUDGET_SHARES: [u64; 2] = [1024, 4096];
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
         `stoplog.memory.budget`, those that are gone are forgotten. If most are still there, so is \
         the older half, with a warning, and files of their age are passed over from then on.\n\n\
         A run lists all that is new, whatever its schedule: it pauses at back pressure, and goes \
         on when there is room.",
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
    /// Whether the run needs another search once those are listed.
    may_have_more: bool,
    told: Memory,
}

fn since_epoch(time: SystemTime) -> Duration {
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

    fn is_wanted(&self, ledger: &Ledger, (entry, file): &(Entry, Metadata)) -> bool {
        self.selection.selects_file(file) && !(self.tracks && ledger.knows(*entry))
    }

    /// A file whose name the filters choose.
    fn examine(&self, relative: &Path) -> Result<Option<(Entry, Metadata)>, Setback> {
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
        Ok((file.kind == EntryKind::File).then_some((entry, file)))
    }

    /// Finds the oldest files that are to be listed, and keeps the ledger within its share.
    fn search(
        &mut self,
        session: &mut dyn ProcessSession,
        ledger: &mut Ledger,
    ) -> Result<(), ProcessError> {
        let youngest = self.selection.ages.start().as_millis() as Millis;
        let settled = now().saturating_sub(youngest).saturating_sub(SETTLING);
        let [capacity, most] =
            BUDGET_SHARES.map(|share| (self.context.memory_budget() / share).max(1) as usize);
        let (mut oldest, cursor) = (BinaryHeap::new(), self.cursor.take());
        let (mut still_there, is_crowded) = (Vec::new(), ledger.len() > capacity);
        for found in self.selection.list(&*self.context, &self.disk)? {
            let trouble = match found {
                Found::Trouble(trouble) => trouble,
                Found::File(relative) => match self.examine(&relative) {
                    Ok(Some(found @ (entry, _))) => {
                        if self.is_wanted(ledger, &found) {
                            oldest.extend(
                                Some((entry.0, relative)).filter(|it| Some(it) > cursor.as_ref()),
                            );
                        } else if is_crowded && ledger.has(entry) {
                            still_there.push(entry);
                        }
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
        self.may_have_more = oldest.len() == most || self.cursor.is_some();
        self.pending = oldest.into_sorted_vec();
        self.pending.reverse();
        if !is_crowded {
            return Ok(());
        }
        let settled = self.pending.last().map_or(settled, |first| first.0.min(settled));
        if let Some(floor) = ledger.trim(session, still_there, capacity, settled)? {
            let time = UNIX_EPOCH + Duration::from_millis(floor);
            let time = text::format_time(time, &jiff::tz::TimeZone::system()).unwrap_or_default();
            let warning = format_args!(
                "too many listed files are still there to be remembered, so from now on any that was modified before {time} is passed over"
            );
            self.context.log(LogLevel::Warn, &warning);
        }
        Ok(())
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
        let mut selection = Selection::read(&*context, &disk)?;
        selection.filters_top = true;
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
            may_have_more: false,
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
            self.search(session, &mut ledger)?;
            if self.pending.is_empty() {
                self.context.yield_now();
            }
        }
        let mut has_listed = false;
        while let Some((_, relative)) = self.pending.pop() {
            // What has gone or changed since the search is judged afresh.
            let found = self.examine(&relative).ok().flatten();
            let Some((entry, file)) = found.filter(|it| self.is_wanted(&ledger, it)) else {
                continue;
            };
            self.emit(session, &relative, &file)?;
            if self.tracks {
                ledger.add(session, entry)?;
                has_listed = true;
            }
            if session.is_full() {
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
        if self.may_have_more || !self.pending.is_empty() {
            self.context.carry_on();
        }
        Ok(())
    }
}
