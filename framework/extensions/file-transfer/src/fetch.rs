//! FetchSFTP and FetchFTP: a remote file becomes the content of the FlowFile that names it.

use std::sync::Arc;
use std::time::Instant;

use stoplog_api::PropertyKind::OneOf;
use stoplog_api::{
    FlowFile, LogLevel, ProcessError, ProcessSession, Processor, ProcessorDescriptor,
    PropertyDescriptor as Property, Transit,
};
use stoplog_kit::property::{choice, flag, level, template, with_default};
use stoplog_kit::{
    Context, Escaped, REASON_ATTRIBUTE, SUCCESS, Value, is_input_fault, relationships, unbatched,
    uuid,
};

use crate::path;
use crate::remote::{Connection, Fault, Kind, Login, Protocol};
use crate::server::{BATCH_BYTES, BATCH_TIME, Link, Server};
use crate::survey::File;

const FILE: Property =
    template("Remote File", "The file's path. An expression may not bring `..` into it.")
        .required();
const MOVE: &str = "Move File";
const DELETE: &str = "Delete File";
const COMPLETION: Property = choice(
    "Completion Strategy",
    &["None", MOVE, DELETE],
    "What becomes of the file once it is safely stored, unless it has changed.",
);
const DESTINATION: Property = template(
    "Move Destination Directory",
    "Where it is moved to, again without `..` from an expression.",
)
.checked_with(|all, name| all.require_when(name, COMPLETION.name, MOVE));
const CREATE: Property =
    flag("Create Directory", false, "Whether that directory is created if it is missing.");
const CONFLICT: Property = choice(
    "Move Conflict Resolution",
    &["FAIL", "REPLACE"],
    "If its name is taken there: whether it stays, with a warning, or replaces the other.",
);
const LEVEL: Property = with_default(
    "Log Level When File Not Found",
    OneOf(&["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "NONE"]),
    "ERROR",
    "How a missing file is reported.",
)
.formerly(&["fetchfiletransfer-notfound-loglevel", "Log level when file not found"]);

const NOT_FOUND: &str = "not.found";
const DENIED: &str = "permission.denied";
const COMMS_FAILURE: &str = "comms.failure";
const FAILURE_ATTRIBUTE: &str = "fetch.failure.reason";
const BATCH_FILES: usize = 100;

pub(crate) fn descriptor(protocol: &'static Protocol) -> ProcessorDescriptor {
    let own = [FILE, COMPLETION, DESTINATION, CREATE, CONFLICT, LEVEL];
    unbatched(
        protocol.type_name("Fetch"),
        "Replaces a FlowFile's content with a file from a server. It sets `filename`, `path`, and \
         `remote.host`, `remote.port` and `remote.filename` after `sftp.` or `ftp.`. A FlowFile \
         that fails has its relationship in `fetch.failure.reason` and the cause in \
         `stoplog.failure.reason`. See [file transfer](../file-transfer.md).",
        protocol.with(&[&own, protocol.blind()]),
        |_| {
            relationships(&[
                (SUCCESS, "FlowFiles that now hold their file."),
                (COMMS_FAILURE, "The connection or the login failed, or the file was changing."),
                (NOT_FOUND, "There is no such file."),
                (
                    DENIED,
                    "The file may not be read, or the FlowFile names it in a way that is refused.",
                ),
            ])
        },
        move |context| Fetch::start(context, protocol),
    )
}

struct Fetch {
    context: Context,
    server: Arc<Server>,
    file: Value,
    destination: Option<Value>,
    deletes: bool,
    creates: bool,
    replaces: bool,
    level: Option<LogLevel>,
}

/// A file that is in the session.
struct Fetched {
    login: Login,
    file: File,
    destination: Option<String>,
}

impl Fetch {
    fn start(context: Context, protocol: &Protocol) -> Result<Self, ProcessError> {
        let moves = context.is(COMPLETION.name, MOVE);
        Ok(Self {
            server: Server::read(&context, protocol)?,
            file: context.required(FILE.name)?,
            destination: moves.then(|| context.required(DESTINATION.name)).transpose()?,
            deletes: context.is(COMPLETION.name, DELETE),
            creates: context.get(CREATE.name)?,
            replaces: context.is(CONFLICT.name, "REPLACE"),
            level: level(&context.get::<String>(LEVEL.name)?.replace("FATAL", "ERROR")),
            context,
        })
    }

    fn fetch(
        &self,
        session: &mut dyn ProcessSession,
        link: &mut Link,
        flowfile: &mut FlowFile,
    ) -> Result<Fetched, Fault> {
        let login = self.server.login(Some(flowfile))?;
        let path = path::evaluate(FILE.name, &self.file, flowfile)?;
        let destination = self.destination.as_ref();
        let destination =
            destination.map(|it| path::evaluate(DESTINATION.name, it, flowfile)).transpose()?;

        let port = login.port.to_string();
        for (name, value) in [("host", &login.host), ("port", &port), ("filename", &path)] {
            session.put_attribute(flowfile, &format!("{}.remote.{name}", login.scheme), value)?;
        }

        let mut content = session.new_content()?;
        let stat = link.with(&login, |connection| {
            let stat = connection.stat(&path)?;
            if stat.kind != Kind::File {
                return Err(Fault::NotFound("it is not a file".to_owned()));
            }
            let fits = self.context.size_limits().check(&flowfile.attributes, stat.size);
            fits.map_err(ProcessError::from)?;
            connection.download(&path, &stat, &mut content).map(|()| stat)
        });
        let stat = stat.map_err(|fault| fault.about(&path))?;
        session.set_content(flowfile, content.finish()?)?;
        // Only now, so that a FlowFile that is tried again names the same file.
        let (directory, name) = path::split(&path);
        let mut changes = vec![
            (FlowFile::FILENAME, Some(name)),
            (FAILURE_ATTRIBUTE, None),
            (REASON_ATTRIBUTE, None),
        ];
        changes.extend((!directory.is_empty()).then_some((FlowFile::PATH, Some(directory))));
        session.change_attributes(flowfile, &changes)?;
        session.report(flowfile, Transit::Fetch, &login.uri(&path));
        Ok(Fetched { login, file: File { path, stat }, destination })
    }

    fn fail(
        &self,
        session: &mut dyn ProcessSession,
        mut flowfile: FlowFile,
        fault: Fault,
    ) -> Result<(), ProcessError> {
        let (relationship, level) = match fault {
            Fault::Node(cause) if !is_input_fault(&cause) => return Err(cause),
            Fault::NotFound(_) => (NOT_FOUND, self.level),
            Fault::Denied(_) | Fault::Node(_) => (DENIED, Some(LogLevel::Error)),
            _ => (COMMS_FAILURE, Some(LogLevel::Error)),
        };
        let reason = self.context.redact(&fault.to_string());
        if let Some(level) = level {
            let (uuid, reason) = (uuid(&flowfile), Escaped(&reason));
            self.context
                .log(level, &format_args!("FlowFile {uuid} goes to {relationship}: {reason}"));
        }
        let changes = [(FAILURE_ATTRIBUTE, Some(relationship)), (REASON_ATTRIBUTE, Some(&*reason))];
        session.change_attributes(&mut flowfile, &changes)?;
        session.penalize(&mut flowfile);
        session.transfer(flowfile, relationship)
    }

    fn relocate(
        &self,
        connection: &mut dyn Connection,
        file: &File,
        directory: &str,
    ) -> Result<(), Fault> {
        if !connection.find(&file.path)?.is_some_and(|now| now.is_like(&file.stat)) {
            return Ok(());
        }
        let (home, name) = path::split(&file.path);
        let target = path::join(directory, name);
        if connection.find(&target)?.is_none() {
            if self.creates {
                connection.make_directories(directory)?;
            }
            connection.rename(&file.path, &target, false).map_err(|fault| fault.about(&target))
        } else if !self.replaces {
            Err(Fault::Refused(format!("'{target}' exists")))
        } else if connection.resolve(path::or_home(home))?
            == connection.resolve(path::or_home(directory))?
        {
            Ok(())
        } else {
            connection.replace(&file.path, &target).map_err(|fault| fault.about(&target))
        }
    }

    /// Deletes or moves files of one server.
    fn complete(&self, link: &mut Link, login: &Login, batch: &[Fetched]) {
        let (verb, failures) = if self.deletes {
            let files: Vec<_> = batch.iter().map(|it| (&*it.file.path, &it.file.stat)).collect();
            ("deleted", link.remove(login, &files))
        } else {
            let (mut failures, mut lost) = (Vec::new(), None);
            for (place, Fetched { file, destination, .. }) in batch.iter().enumerate() {
                let directory = destination.as_deref().unwrap_or_default();
                let why = lost.clone().or_else(|| {
                    let fault = link.with(login, |it| self.relocate(it, file, directory)).err()?;
                    lost = fault.is_of_the_server().then(|| fault.to_string());
                    Some(fault.to_string())
                });
                failures.extend(why.map(|why| (place, why)));
            }
            ("moved", failures)
        };
        for (place, why) in failures {
            let path = &batch[place].file.path;
            let message = format!("'{path}' was fetched but cannot be {verb}: {why}");
            self.context.log(LogLevel::Warn, &Escaped(message));
        }
    }
}

impl Processor for Fetch {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let (mut link, mut batch) = (self.server.link(), Vec::new());
        let (mut bytes, began) = (0, Instant::now());
        for _ in 0..BATCH_FILES {
            let Some(mut flowfile) = session.get()? else { break };
            match self.fetch(session, &mut link, &mut flowfile) {
                Ok(fetched) => {
                    bytes += fetched.file.stat.size;
                    batch.push(fetched);
                    session.transfer(flowfile, SUCCESS)?;
                }
                Err(fault) if fault.is_of_the_server() => {
                    self.fail(session, flowfile, fault)?;
                    self.context.yield_now();
                    break;
                }
                Err(fault) => self.fail(session, flowfile, fault)?,
            }
            if bytes >= BATCH_BYTES || began.elapsed() >= BATCH_TIME || session.is_full() {
                break;
            }
        }
        if !batch.is_empty() && (self.deletes || self.destination.is_some()) {
            session.commit_durably()?;
            for files in batch.chunk_by(|a, b| a.login == b.login) {
                self.complete(&mut link, &files[0].login, files);
            }
        }
        Ok(())
    }
}
