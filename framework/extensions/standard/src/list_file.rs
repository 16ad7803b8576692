//! ListFile: an empty FlowFile for each new or changed file.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use stoplog_api::{
    FlowFile, Millis, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property,
};
use stoplog_kit::files::format_time;
use stoplog_kit::listing::{self, Entry, IN_STATE, Lister, Search, Tracker};
use stoplog_kit::property::{flag, without_effect};
use stoplog_kit::{Context, Memory, SUCCESS, borrowed, fingerprint, relationships};
use stoplog_storage::{Disk, EntryKind, Metadata};

use crate::files::listing::Found;
use crate::files::selection::{self, Selection};
use crate::files::source::{Describer, Setback};
use crate::files::{Poller, text};

const WITH_ATTRIBUTES: &str = "Include File Attributes";
const UNTRACKED: &str = "Has no effect, as the time of disk operations is not tracked.";

const PROPERTIES: &[Property] = &[
    selection::DIRECTORY,
    listing::STRATEGY,
    selection::RECURSE,
    listing::RECORD_WRITER,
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
    listing::PRECISION,
    listing::CACHE,
    listing::WINDOW,
    listing::INITIAL,
    without_effect("Entity Tracking Node Identifier", IN_STATE).formerly(&["et-node-identifier"]),
    without_effect("Track Performance", UNTRACKED).formerly(&["track-performance"]),
    without_effect("Maximum Number of Files to Track", UNTRACKED)
        .formerly(&["max-performance-metrics"]),
    without_effect("Max Disk Operation Time", UNTRACKED).formerly(&["max-operation-time"]),
    without_effect("Max Directory Listing Time", UNTRACKED).formerly(&["max-listing-time"]),
];

pub(crate) fn descriptor(disk: Disk) -> ProcessorDescriptor {
    Tracker::<ListFile>::describe(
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

struct ListFile {
    context: Context,
    disk: Disk,
    selection: Selection,
    absolute_root: PathBuf,
    describer: Option<Describer>,
    told: Memory,
}

fn since_epoch(time: SystemTime) -> std::time::Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl ListFile {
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

    fn create(
        &mut self,
        session: &mut dyn ProcessSession,
        relative: &Path,
        file: &Metadata,
    ) -> Result<(), ProcessError> {
        let mut attributes = match &mut self.describer {
            Some(describer) => describer.describe(file),
            None => {
                let time = format_time(file.modified, &jiff::tz::TimeZone::system());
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
        let flowfile = session.create(&borrowed(&attributes))?;
        session.transfer(flowfile, SUCCESS)
    }
}

impl Lister for ListFile {
    type Item = PathBuf;

    fn search(&mut self, search: &mut Search<'_, PathBuf>) -> Result<(), ProcessError> {
        for found in self.selection.list(&*self.context, &self.disk)? {
            let trouble = match found {
                Found::Trouble(trouble) => trouble,
                Found::File(relative) => match self.examine(&relative) {
                    Ok(Some((entry, file))) => {
                        if search.meet(entry) && self.selection.selects_file(&file) {
                            search.offer(entry, relative);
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
        Ok(())
    }

    fn emit(
        &mut self,
        session: &mut dyn ProcessSession,
        (_, relative): (Entry, PathBuf),
        is_new: &dyn Fn(Entry) -> bool,
    ) -> Result<Option<Entry>, ProcessError> {
        // What has gone or changed since the search is judged afresh.
        match self.examine(&relative) {
            Ok(Some((entry, file))) if is_new(entry) && self.selection.selects_file(&file) => {
                self.create(session, &relative, &file).map(|()| Some(entry))
            }
            _ => Ok(None),
        }
    }
}

impl Poller for Tracker<ListFile> {
    fn start(context: Context, disk: Disk) -> Result<Self, ProcessError> {
        let mut selection = Selection::read(&*context, &disk)?;
        selection.filters_top = true;
        let mut absolute_root = text::absolute(&selection.directory);
        // FetchFile takes no `..` from an attribute.
        if absolute_root.components().any(|step| step == Component::ParentDir) {
            absolute_root = absolute_root.canonicalize().map_err(selection::bad_directory)?;
        }
        let describer = context.get::<bool>(WITH_ATTRIBUTES)?.then(Describer::new);
        use selection::*;
        let choosers =
            [FILE_FILTER, PATH_FILTER, RECURSE, IGNORE_HIDDEN, MAX_AGE, MIN_SIZE, MAX_SIZE]
                .map(|property| property.name);
        let place = absolute_root.as_os_str().as_bytes().to_vec();
        let least_age = *selection.ages.start();
        let (own, told) = (context.clone(), Memory::default());
        let lister = ListFile { context: own, disk, selection, absolute_root, describer, told };
        Self::new(context, lister, (&place, &choosers), least_age)
    }

    fn trigger(&mut self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        Tracker::trigger(self, session)
    }
}
