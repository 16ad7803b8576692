use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stoplog_api::PropertyKind::OneOf;
use stoplog_api::{
    Activation, FlowFile, LogLevel, ProcessError, ProcessSession, Processor, ProcessorDescriptor,
    Properties, PropertyDescriptor as Property, Transit,
};
use stoplog_kit::files::confined;
use stoplog_kit::property::{choice, level, template};
use stoplog_kit::{
    Context, Escaped, FAILURE, SUCCESS, Value, bad_input, fragments, is_input_fault, reject,
    relationships, uuid,
};
use stoplog_storage::{Disk, EntryKind, MetadataChange, OpenMode, StorageError};

use crate::files::source::{Setback, Source};
use crate::files::{listing, text};

const FILE: &str = "File to Fetch";
const COMPLETION: &str = "Completion Strategy";
const MOVE: &str = "Move File";
const DELETE: &str = "Delete File";
const DESTINATION: &str = "Move Destination Directory";
const CONFLICT: &str = "Move Conflict Strategy";
const REPLACE: &str = "Replace File";
const KEEP: &str = "Keep Existing";
const FAIL: &str = "Fail";
const NOT_FOUND: (&str, &str) = ("not.found", "File not Found Log Level");
const DENIED: (&str, &str) = ("permission.denied", "Permission Denied Log Level");
const LEVELS: &[&str] = &["ERROR", "WARN", "INFO", "DEBUG", "TRACE", "FATAL", "NONE"];
/// How many files share one wait for the journal.
const BATCH: usize = 256;

const PROPERTIES: &[Property] = &[
    template(FILE, "The file's path. An expression may not bring `..` into it.")
        .required()
        .default("${absolute.path}/${filename}"),
    choice(COMPLETION, &["None", MOVE, DELETE], "What becomes of the file."),
    template(
        DESTINATION,
        "Where it is moved to, again without `..` from an expression. The directory is created if need be.",
    )
        .checked_with(|all, name| all.require_when(name, COMPLETION, MOVE)),
    choice(
        CONFLICT,
        &["Rename", REPLACE, KEEP, FAIL],
        "If that name is taken: moving under a random name, replacing, deleting the fetched file, or `failure`.",
    ),
    Property::new(NOT_FOUND.1, OneOf(LEVELS), "How a missing file is logged.")
        .required()
        .default("ERROR")
        .formerly(&["Log level when file not found"]),
    Property::new(DENIED.1, OneOf(LEVELS), "How a forbidden one is.")
        .required()
        .default("ERROR")
        .formerly(&["Log level when permission denied"]),
];

pub(crate) fn descriptor(disk: Disk) -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.FetchFile",
        description: "Replaces the content with that of a file, which is streamed. The file is \
            moved or deleted only after the FlowFile is durable, and only if it has not changed. A \
            file that changes while it is read is tried again after the penalty. The node's own \
            data cannot be fetched.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        relationships: |_| {
            relationships(&[
                (SUCCESS, "FlowFiles with the file's content."),
                (NOT_FOUND.0, "FlowFiles whose file does not exist, penalized."),
                (DENIED.0, "FlowFiles whose file may not be read, penalized."),
                (
                    FAILURE,
                    "FlowFiles whose file cannot be read, moved or deleted for another reason, penalized.",
                ),
            ])
        },
        activation: Activation::Input,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(move |context| {
            Ok(Box::new(FetchFile::start(Context(context), disk.clone())?))
        }),
    }
}

struct FetchFile {
    context: Context,
    disk: Disk,
    file: Value,
    destination: Option<Value>,
    removes: bool,
    own: Vec<(u64, u64)>,
}

enum Miss {
    /// The relationship, the property with its log level, and the cause.
    Routed((&'static str, &'static str), StorageError),
    Changed,
    Error(ProcessError),
}

impl From<ProcessError> for Miss {
    fn from(cause: ProcessError) -> Self {
        Self::Error(cause)
    }
}

impl From<StorageError> for Miss {
    fn from(cause: StorageError) -> Self {
        match cause.io_kind() {
            Some(ErrorKind::NotFound | ErrorKind::NotADirectory) => Self::Routed(NOT_FOUND, cause),
            Some(ErrorKind::PermissionDenied) => Self::Routed(DENIED, cause),
            _ => Self::Error(bad_input(cause)),
        }
    }
}

impl FetchFile {
    fn start(context: Context, disk: Disk) -> Result<Self, ProcessError> {
        let destination =
            context.is(COMPLETION, MOVE).then(|| context.required(DESTINATION)).transpose()?;
        let (file, removes) =
            (context.required(FILE)?, destination.is_some() || context.is(COMPLETION, DELETE));
        let own = listing::identities(&disk, &context.node_directories());
        Ok(Self { context, disk, file, destination, removes, own })
    }

    /// `cleared` is a directory that was lately found not to be the node's.
    fn check_not_own(&self, path: &Path, cleared: &mut PathBuf) -> Result<(), ProcessError> {
        let resolved = if path.is_symlink() { path.canonicalize().ok() } else { None };
        let mut directory = text::absolute(resolved.as_deref().unwrap_or(path));
        directory.pop();
        if directory != *cleared && listing::is_within(&self.disk, &directory, &self.own) {
            return Err(bad_input(format!("{} is among the node's own data", path.display())));
        }
        *cleared = directory;
        Ok(())
    }

    /// Returns the file, and where it is to be moved.
    fn fetch(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
        cleared: &mut PathBuf,
    ) -> Result<(Source, Option<PathBuf>), Miss> {
        let path = PathBuf::from(confined(FILE, &self.file, flowfile, &['/'])?);
        let source = Source { metadata: self.disk.metadata(&path)?, path };
        if source.metadata.kind != EntryKind::File {
            return Err(
                bad_input(format!("{} is not a regular file", source.path.display())).into()
            );
        }
        self.check_not_own(&source.path, cleared)?;
        self.context
            .size_limits()
            .check(&flowfile.attributes, source.metadata.len)
            .map_err(ProcessError::from)?;
        let absolute = text::absolute(&source.path);
        if let Some(directory) = absolute.parent().filter(|_| self.removes) {
            self.disk.check_writable(directory).map_err(bad_input)?;
        }
        let target =
            self.destination.as_ref().map(|it| self.prepare_move(it, flowfile, &source.path));
        let target = target.transpose()?;
        let file = self.disk.open(&source.path, OpenMode::Read)?;
        let content = match crate::files::source::copy(session, &file, 0..source.metadata.len) {
            Ok(writer) if source.is_unchanged(&self.disk)? => writer.finish()?,
            Ok(_) | Err(Setback::Changed) => return Err(Miss::Changed),
            Err(Setback::File(reason)) => return Err(bad_input(reason).into()),
            Err(Setback::Node(cause)) => return Err(cause.into()),
        };
        session.set_content(flowfile, content)?;
        session.report(flowfile, Transit::Fetch, &text::uri(&absolute));
        Ok((source, target))
    }

    fn prepare_move(
        &self,
        destination: &Value,
        flowfile: &FlowFile,
        path: &Path,
    ) -> Result<PathBuf, ProcessError> {
        let directory = PathBuf::from(confined(DESTINATION, destination, flowfile, &['/'])?);
        let target = directory.join(path.file_name().unwrap_or_default());
        self.check_not_own(&target, &mut PathBuf::new())?;
        self.disk
            .create_directories(&directory)
            .and_then(|()| self.disk.check_writable(&directory))
            .map_err(bad_input)?;
        if self.context.is(CONFLICT, FAIL) && self.disk.metadata(&target).is_ok() {
            return Err(bad_input(format!("{} exists already", target.display())));
        }
        Ok(target)
    }

    fn complete(&self, source: &Source, target: Option<&Path>) -> Result<(), StorageError> {
        let Some(target) = target else { return source.delete(&self.disk) };
        // A file that already lies at its destination must not be taken for a conflict.
        let is_there =
            self.disk.metadata(target).is_ok_and(|it| it.identity == source.metadata.identity);
        if is_there || !source.is_unchanged(&self.disk)? {
            return Ok(());
        }
        match self.rename(&source.path, target) {
            Err(cause) if cause.io_kind() == Some(ErrorKind::CrossesDevices) => {
                let copy =
                    target.with_file_name(format!(".stoplog-{}.tmp", fragments::new_identifier()));
                let moved = self.duplicate(source, &copy).and_then(|()| self.rename(&copy, target));
                moved.inspect_err(|_| drop(self.disk.remove_file(&copy)))?;
                target.parent().map_or(Ok(()), |directory| self.disk.sync_directory(directory))?;
                source.delete(&self.disk)
            }
            moved => moved,
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<(), StorageError> {
        if self.context.is(CONFLICT, REPLACE) {
            return self.disk.rename(from, to);
        }
        match self.disk.rename_new(from, to) {
            Err(cause)
                if cause.io_kind() != Some(ErrorKind::AlreadyExists)
                    || self.context.is(CONFLICT, FAIL) =>
            {
                Err(cause)
            }
            Err(_) if self.context.is(CONFLICT, KEEP) => self.disk.remove_file(from),
            Err(_) => {
                let other = to.with_file_name(fragments::new_identifier());
                self.disk
                    .rename_new(from, &other.with_extension(to.extension().unwrap_or_default()))
            }
            Ok(()) => Ok(()),
        }
    }

    fn duplicate(&self, source: &Source, path: &Path) -> Result<(), StorageError> {
        let (from, to) = (
            self.disk.open(&source.path, OpenMode::Read)?,
            self.disk.open(path, OpenMode::CreateNew)?,
        );
        to.change_metadata(&MetadataChange {
            mode: Some(source.metadata.mode & 0o777),
            ..Default::default()
        })?;
        let (mut block, mut offset) = (vec![0; 256 << 10], 0);
        while let length @ 1.. = from.read_at(&mut block, offset)? {
            to.write_all_at(&block[..length], offset)?;
            offset += length as u64;
        }
        to.sync()
    }

    fn miss(
        &self,
        session: &mut dyn ProcessSession,
        mut flowfile: FlowFile,
        miss: Miss,
    ) -> Result<(), ProcessError> {
        session.penalize(&mut flowfile);
        match miss {
            Miss::Routed((relationship, property), cause) => {
                if !self.context.is(property, "NONE") {
                    let level =
                        level(&self.context.get::<String>(property)?).unwrap_or(LogLevel::Error);
                    let (uuid, cause) = (uuid(&flowfile), Escaped(cause));
                    self.context.log(
                        level,
                        &format_args!("FlowFile {uuid} goes to {relationship}: {cause}"),
                    );
                }
                session.transfer(flowfile, relationship)
            }
            Miss::Changed => {
                let uuid = uuid(&flowfile);
                self.context.log(
                    LogLevel::Warn,
                    &format_args!("FlowFile {uuid} will be tried again: its file is changing"),
                );
                session.requeue(flowfile)
            }
            Miss::Error(cause) if is_input_fault(&cause) => {
                reject(&*self.context, session, flowfile, &cause)
            }
            Miss::Error(cause) => Err(cause),
        }
    }
}

impl Processor for FetchFile {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let (mut fetched, mut cleared) = (Vec::new(), PathBuf::new());
        for _ in 0..BATCH {
            let Some(mut flowfile) = session.get()? else { break };
            match self.fetch(session, &mut flowfile, &mut cleared) {
                Ok(file) => {
                    fetched.push(file);
                    session.transfer(flowfile, SUCCESS)?;
                }
                Err(miss) => self.miss(session, flowfile, miss)?,
            }
            if session.is_full() {
                break;
            }
        }
        if self.removes && !fetched.is_empty() {
            session.commit_durably()?;
            for (source, target) in fetched {
                if let Err(cause) = self.complete(&source, target.as_deref()) {
                    self.context.log(
                        LogLevel::Warn,
                        &format_args!("a fetched file stays: {}", Escaped(cause)),
                    );
                }
            }
        }
        Ok(())
    }
}
