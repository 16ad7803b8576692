//! TailFile: the lines that are added to log files.

mod follow;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use stoplog_api::PropertyKind::{self, Text, Unsupported};
use stoplog_api::{
    FlowFile, LogLevel, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, StateScope, TimePeriod, Transit,
};
use stoplog_kit::property::{choice, flag, template, with_default, without_effect};
use stoplog_kit::{Context, Escaped, Memory, Pattern, SUCCESS, relationships};
use stoplog_storage::Disk;

use self::follow::{Chunk, Log, Mark};
use crate::files::listing::{self, Found, Listing};
use crate::files::source::{Setback, copy};
use crate::files::{Poller, text};

const MODE: &str = "Tailing Mode";
const MULTIPLE: &str = "Multiple files";
const FILES: &str = "Files to Tail";
const ROLLED: &str = "Rolling Filename Pattern";
const LINGER: &str = "Post-Rollover Tail Period";
const BASE: &str = "Base Directory";
const START: &str = "Initial Start Position";
const ALL_TIME: &str = "Beginning of Time";
const NOW: &str = "Current Time";
const RECURSE: &str = "Recursive Lookup";
const LOOKUP: &str = "Lookup Frequency";
const MAX_AGE: &str = "Maximum Age";
/// The key of state that lists the paths. Each path is the key of its own mark.
const INDEX: &str = "files";
const MOST_FILES: usize = 10_000;
const LARGEST: u64 = 64 << 20;

const PROPERTIES: &[Property] = &[
    choice(
        MODE,
        &["Single file", MULTIPLE],
        "Whether one path is followed, or up to 10,000 that match.",
    )
    .formerly(&["tail-mode"]),
    template(
        FILES,
        "The path, or a regular expression for the whole path below the base directory.",
    )
    .required()
    .formerly(&["File to Tail"])
    .checked_with(|all, name| {
        all.value(name).filter(|_| all.is(MODE, MULTIPLE)).map_or(Ok(()), Pattern::check)
    }),
    Property::new(
        ROLLED,
        Text,
        "The names of rolled files in the same directory, with `*`, `?`, and `${filename}` for the \
         log's name without its extension. Unset, they are the log's whole name with a number or \
         a date after it, like `app.log.1` or `app.log-20260131`. Compressed files are passed over.",
    ),
    with_default(
        LINGER,
        PropertyKind::TimePeriod,
        "0 sec",
        "How long a rolled file must be unchanged before the next is begun.",
    ),
    template(BASE, "Where multiple files are looked for.")
        .formerly(&["tail-base-directory"])
        .checked_with(|all, name| all.require_when(name, MODE, MULTIPLE)),
    choice(
        START,
        &["Beginning of File", ALL_TIME, NOW],
        "Where the first run begins: at the live file, at the oldest that a rolling pattern matches, or after the last line.",
    ),
    without_effect(
        "State Location",
        "Has no effect, as positions are always the processor's own state.",
    )
    .formerly(&["File Location"]),
    flag(RECURSE, false, "Whether subdirectories are searched too.")
        .formerly(&["tailfile-recursive-lookup"]),
    with_default(
        LOOKUP,
        PropertyKind::TimePeriod,
        "10 minutes",
        "How often new files are looked for.",
    )
    .formerly(&["tailfile-lookup-frequency"]),
    with_default(
        MAX_AGE,
        PropertyKind::TimePeriod,
        "24 hours",
        "A file that was modified longer ago is not begun.",
    )
    .formerly(&["tailfile-maximum-age"]),
    Property::new(
        "Reread on NUL Encountered",
        Unsupported("NUL is taken as any other byte"),
        "Waits for holes to be filled.",
    )
    .default("false")
    .formerly(&["reread-on-nul"]),
    Property::new(
        "Line Start Pattern",
        Unsupported("a FlowFile may end after any line"),
        "Keeps messages of several lines together.",
    ),
    without_effect("Max Buffer Size", "Has no effect, as lines are streamed."),
    without_effect("Preallocated Buffer Size", "Has no effect, as lines are streamed.")
        .formerly(&["pre-allocated-buffer-size"]),
];

pub(crate) fn descriptor(disk: Disk) -> ProcessorDescriptor {
    TailFile::describe(
        disk,
        "org.apache.nifi.processors.standard.TailFile",
        "Takes the whole lines that have been added to a file, up to 64 MB in one FlowFile, or \
         half of the node's limit on its size if that is less; a \
         longer line is cut there. `filename` is like `app.0-512.log`, `tailfile.original.path` is \
         the path, and `mime.type` is `text/plain`. The position commits with the lines, so a crash \
         neither loses nor repeats any. With nothing new, it rests for its yield duration.\n\n\
         A file is known by its inode, its start and the bytes before the position. One that is \
         renamed within its directory is read to its end, and left only once a newer one has \
         content. Among the rolled files, a copy made before a truncation is found too, and so \
         are those that were rolled while the node was down. If the old file is gone, a warning \
         says that lines may be missing.",
        PROPERTIES,
        |_| relationships(&[(SUCCESS, "The new lines.")]),
    )
}

struct Tailed {
    rolled: Pattern,
    /// Whether the last lookup found it.
    is_present: bool,
}

struct TailFile {
    context: Context,
    disk: Disk,
    /// The file, or else the directory in which the pattern finds them.
    root: PathBuf,
    pattern: Option<Pattern>,
    linger: Duration,
    files: BTreeMap<String, Tailed>,
    /// The file that had the last turn before a commit was full.
    last_served: String,
    next_lookup: Option<Instant>,
    told: Memory,
}

fn load<T: serde::de::DeserializeOwned>(
    session: &mut dyn ProcessSession,
    key: &str,
) -> Result<Option<T>, ProcessError> {
    let stored = session.state(StateScope::Own, key)?;
    stored.map(|bytes| serde_json::from_slice(&bytes).map_err(ProcessError::repository)).transpose()
}

fn store(
    session: &mut dyn ProcessSession,
    key: &str,
    value: &impl serde::Serialize,
) -> Result<(), ProcessError> {
    session.set_state(
        StateScope::Own,
        key,
        Some(&serde_json::to_vec(value).map_err(ProcessError::repository)?),
    )
}

fn rolled_pattern(glob: Option<&str>, path: &Path) -> Result<Pattern, ProcessError> {
    let (mut regex, stem) = (String::new(), path.file_stem().unwrap_or_default().to_string_lossy());
    let Some(glob) = glob else {
        Pattern::quote(&path.file_name().unwrap_or_default().to_string_lossy(), &mut regex);
        return Pattern::new(ROLLED, &(regex + "[._-][0-9][0-9._-]*"));
    };
    for (place, piece) in glob.split("${filename}").enumerate() {
        Pattern::quote(if place > 0 { &stem } else { "" }, &mut regex);
        for letter in piece.chars() {
            match letter {
                '*' => regex.push_str(".*"),
                '?' => regex.push('.'),
                _ => Pattern::quote(letter.encode_utf8(&mut [0; 4]), &mut regex),
            }
        }
    }
    Pattern::new(ROLLED, &regex)
}

impl TailFile {
    fn period(&self, name: &str) -> Result<Duration, ProcessError> {
        self.context.get(name).map(TimePeriod::duration)
    }

    /// The paths that match, of those that are `known` or young enough.
    fn search(&mut self, known: &[String]) -> Result<Vec<String>, ProcessError> {
        let Some(pattern) = &self.pattern else { return Ok(vec![self.root.display().to_string()]) };
        let (own, max_age) = (
            listing::identities(&self.disk, &self.context.node_directories()),
            self.period(MAX_AGE)?,
        );
        let listing = Listing::begin(&self.disk, &self.root, self.context.get(RECURSE)?, own);
        let mut paths = Vec::new();
        for found in listing.map_err(|cause| ProcessError::property(BASE, Escaped(cause)))? {
            let trouble = match found {
                Found::Trouble(trouble) => trouble,
                Found::File(relative) if !pattern.matches(&relative.to_string_lossy())? => continue,
                Found::File(relative) => {
                    let path = self.root.join(relative).display().to_string();
                    let age = self
                        .disk
                        .metadata(path.as_ref())
                        .map(|it| it.modified.elapsed().unwrap_or_default());
                    match age {
                        _ if known.binary_search(&path).is_ok() => paths.push(path),
                        Ok(age) if age > max_age => {}
                        Ok(_) if paths.len() < MOST_FILES => paths.push(path),
                        Ok(_) => self.told.tell(
                            &*self.context,
                            format!("only {MOST_FILES} of the matching files are tailed"),
                        ),
                        Err(cause) => self.told.tell(&*self.context, cause.to_string()),
                    }
                    continue;
                }
            };
            self.told.tell(&*self.context, trouble);
        }
        Ok(paths)
    }

    fn look_up(&mut self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let known: Option<Vec<String>> = load(session, INDEX)?;
        let (is_first_run, known) = (known.is_none(), known.unwrap_or_default());
        self.told.end_listing();
        let (found, glob) = (self.search(&known)?, self.context.optional::<String>(ROLLED)?);
        // One that has vanished is followed until the next lookup, as it may have been rolled.
        let is_lingering = |path: &&String| {
            self.pattern.is_some()
                && self.files.get(*path).is_none_or(|it| it.is_present)
                && self.disk.metadata(path.as_ref()).is_err()
        };
        let (mut files, lingering) =
            (BTreeMap::new(), known.iter().filter(is_lingering).map(|path| (path.clone(), false)));
        for (path, is_present) in lingering.chain(found.into_iter().map(|path| (path, true))) {
            let rolled = rolled_pattern(glob.as_deref(), path.as_ref())?;
            if known.binary_search(&path).is_err() {
                let mark = match self.context.get::<String>(START)?.as_str() {
                    ALL_TIME if glob.is_some() => Ok(Mark::default()),
                    // A file that appears later was written after the start.
                    NOW if is_first_run || self.pattern.is_none() => {
                        self.log(&path, &rolled).mark_at_end()
                    }
                    _ => Ok(Mark::before_live()),
                };
                let unreadable = |_| {
                    ProcessError::property(
                        FILES,
                        format!("{} cannot be read just now", Escaped(&path)),
                    )
                };
                store(session, &path, &mark.map_err(unreadable)?)?;
            }
            files.insert(path, Tailed { rolled, is_present });
        }
        for path in known.iter().filter(|path| !files.contains_key(*path)) {
            session.set_state(StateScope::Own, path, None)?;
        }
        if is_first_run || !files.keys().eq(&known) {
            store(session, INDEX, &Vec::from_iter(files.keys()))?;
        }
        session.commit()?;
        self.files = files;
        self.next_lookup =
            Some(Instant::now() + self.period(LOOKUP)?.min(Duration::from_hours(24 * 365)));
        Ok(())
    }

    fn log<'a>(&'a self, path: &'a str, rolled: &'a Pattern) -> Log<'a> {
        let largest =
            self.context.size_limits().total.map_or(LARGEST, |most| (most / 2).clamp(1, LARGEST));
        Log { disk: &self.disk, path: path.as_ref(), rolled, linger: self.linger, largest }
    }

    /// Whether there were new lines.
    fn tail(
        &self,
        session: &mut dyn ProcessSession,
        path: &str,
        tailed: &Tailed,
    ) -> Result<bool, Setback> {
        let stored: Mark = load(session, path)?.unwrap_or_else(Mark::before_live);
        let lost = || {
            let warning = format_args!(
                "{} was truncated or replaced, and lines at its end may be missing",
                Escaped(path)
            );
            self.context.log(LogLevel::Warn, &warning);
        };
        let mut mark = stored.clone();
        let chunk = self.log(path, &tailed.rolled).next(&mut mark, lost)?;
        let has_lines = chunk.is_some();
        if let Some(Chunk { file, range, after, is_last }) = chunk {
            let writer = copy(session, &file, range.clone())?;
            if !after.fits(&file)? {
                return Err(Setback::Changed);
            }
            let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
            let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
            let filename = format!("{stem}.{}-{}{extension}", range.start, range.end);
            let attributes = [
                (FlowFile::FILENAME, &*filename),
                (FlowFile::MIME_TYPE, "text/plain"),
                ("tailfile.original.path", path),
            ];
            let (content, mut flowfile) = (writer.finish()?, session.create(&attributes)?);
            session.set_content(&mut flowfile, content).map_err(Setback::Node)?;
            session.report(&flowfile, Transit::Receive, &text::uri(file.path()));
            session.transfer(flowfile, SUCCESS)?;
            mark = after;
            if !is_last {
                self.context.carry_on();
            }
        }
        if mark != stored {
            store(session, path, &mark).map_err(Setback::Node)?;
        }
        Ok(has_lines)
    }
}

impl Poller for TailFile {
    fn start(context: Context, disk: Disk) -> Result<Self, ProcessError> {
        let is_multiple = context.is(MODE, MULTIPLE);
        let root =
            text::absolute(&context.get::<PathBuf>(if is_multiple { BASE } else { FILES })?);
        let pattern = if is_multiple { Pattern::of(&*context, FILES)? } else { None };
        let directory = if is_multiple { &root } else { root.parent().unwrap_or(&root) };
        if listing::is_within(
            &disk,
            directory,
            &listing::identities(&disk, &context.node_directories()),
        ) {
            return Err(ProcessError::property(FILES, "it is among the node's own data"));
        }
        let (linger, (files, last_served, next_lookup, told)) =
            (context.get::<TimePeriod>(LINGER)?.duration(), Default::default());
        Ok(Self { context, disk, root, pattern, linger, files, last_served, next_lookup, told })
    }

    fn trigger(&mut self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        if self.next_lookup.is_none_or(|time| time <= Instant::now()) {
            self.look_up(session)?;
        }
        let (mut has_lines, last) = (false, std::mem::take(&mut self.last_served));
        let (served, waiting): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|(path, _)| **path <= last);
        for (path, tailed) in waiting.into_iter().chain(served) {
            match self.tail(session, path, tailed) {
                Ok(found) => has_lines |= found,
                Err(Setback::Changed) => {}
                Err(Setback::File(reason)) => {
                    self.told.tell(&*self.context, format!("{path} cannot be tailed: {reason}"))
                }
                Err(Setback::Node(cause)) => return Err(cause),
            }
            if has_lines && session.is_full() {
                self.last_served.clone_from(path);
                if self.files.len() > 1 {
                    self.context.carry_on();
                }
                break;
            }
        }
        if !has_lines {
            self.context.yield_now();
        }
        Ok(())
    }
}
