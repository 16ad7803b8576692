//! PutSFTP and PutFTP: write FlowFiles to a server.

use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

use parking_lot::Mutex;
use stoplog_api::{
    FlowFile, LogLevel, Millis, ProcessError, ProcessSession, Processor, ProcessorDescriptor,
    PropertyDescriptor as Property, Transit,
};
use stoplog_kit::files::{parse_mode, parse_time};
use stoplog_kit::property::{COUNT, choice, flag, template, with_default};
use stoplog_kit::{
    Context, Escaped, FAILURE, REASON_ATTRIBUTE, SUCCESS, Value, bad_input, digest, evaluate,
    is_input_fault, reject, relationships, unbatched, uuid,
};

use crate::path;
use crate::remote::{Connection, Fault, Kind, Login, Protocol, Stamp, unless_lost};
use crate::server::{BATCH_BYTES, BATCH_TIME, Link, Server};

const DIRECTORY: Property = template(
    "Remote Path",
    "The directory, or else where the login starts. An expression may not bring `..` into it.",
);
const CREATE: Property = flag("Create Directory", false, "Whether it is created if it is missing.");
const BATCH_SIZE: Property =
    with_default("Batch Size", COUNT, "500", "The most files in one commit.");
const CONFLICT: Property = choice(
    "Conflict Resolution",
    &["NONE", "REPLACE", "IGNORE", "RENAME", "REJECT", "FAIL"],
    "What to do if the name is taken. `NONE` replaces without looking, `IGNORE` goes to `success`, \
     and `RENAME` tries `1.name` to `99.name`.",
);
const REJECT_EMPTY: Property =
    flag("Reject Zero-Byte Files", true, "Whether empty FlowFiles go to `reject`.");
const DOT_RENAME: Property =
    flag("Dot Rename", true, "Whether a file has a dot before its name until it is complete.");
const TEMPORARY: Property = template("Temporary Filename", "Another name to use until then.");
const MODIFIED: Property =
    template("Last Modified Time", "The file's time, like `2026-01-31T23:59:00+0100`.")
        .checked(|text| parse_time(text).map(drop));
const PERMISSIONS: Property = template("Permissions", "Like `rw-r-----` or `640`.")
    .checked(|text| parse_mode(text).map(drop));
const OWNER: Property = template("Remote Owner", "The number of the file's owner.")
    .checked(|text| parse_account(text).map(drop));
const GROUP: Property = template("Remote Group", "The number of its group.")
    .checked(|text| parse_account(text).map(drop));

const REJECT: &str = "reject";

pub(crate) fn descriptor(protocol: &'static Protocol) -> ProcessorDescriptor {
    let names = [DIRECTORY, CREATE, BATCH_SIZE, CONFLICT, REJECT_EMPTY, DOT_RENAME, TEMPORARY];
    unbatched(
        protocol.type_name("Put"),
        "Writes each FlowFile's content to the file on a server that its `filename` names. See \
         [file transfer](../file-transfer.md).",
        protocol.with(&[&names, stamps(protocol), protocol.blind()]),
        |_| {
            relationships(&[
                (SUCCESS, "FlowFiles whose file the server has."),
                (FAILURE, "FlowFiles that could not be written, penalized."),
                (REJECT, "FlowFiles that are empty, or whose name is taken."),
            ])
        },
        move |context| Put::start(context, protocol),
    )
}

fn stamps(protocol: &Protocol) -> &'static [Property] {
    if protocol.is_ssh { &[MODIFIED, PERMISSIONS, OWNER, GROUP] } else { &[MODIFIED, PERMISSIONS] }
}

fn parse_account(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| format!("'{text}' is not a number"))
}

struct Put {
    context: Context,
    server: Arc<Server>,
    directory: Option<Value>,
    temporary: Option<Value>,
    stamps: Vec<(&'static str, Value)>,
    creates: bool,
    batch_size: usize,
    conflict: String,
    rejects_empty: bool,
    dot_renames: bool,
    /// By digest of a name, so that two tasks never write into one temporary file.
    writing: [Mutex<()>; 64],
}

struct Target {
    login: Login,
    directory: String,
    name: String,
    temporary: Option<String>,
    stamp: Stamp,
}

enum Outcome {
    Written(String),
    Ignored,
    Rejected(String),
}

impl Put {
    fn start(context: Context, protocol: &Protocol) -> Result<Self, ProcessError> {
        let stamps = stamps(protocol).iter();
        Ok(Self {
            server: Server::read(&context, protocol)?,
            directory: context.property(DIRECTORY.name),
            temporary: context.property(TEMPORARY.name),
            stamps: stamps.filter_map(|it| Some((it.name, context.property(it.name)?))).collect(),
            creates: context.get(CREATE.name)?,
            batch_size: context.get(BATCH_SIZE.name)?,
            conflict: context.get(CONFLICT.name)?,
            rejects_empty: context.get(REJECT_EMPTY.name)?,
            dot_renames: context.get(DOT_RENAME.name)?,
            writing: [const { Mutex::new(()) }; 64],
            context,
        })
    }

    /// One of the [`stamps`], unless it is unset or blank.
    fn stamp<T>(
        &self,
        Property { name, .. }: Property,
        flowfile: &FlowFile,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ProcessError> {
        let Some((_, value)) = self.stamps.iter().find(|it| it.0 == name) else { return Ok(None) };
        let text = evaluate(name, value, Some(flowfile))?;
        let parsed = Some(text.trim()).filter(|text| !text.is_empty()).map(parse);
        parsed.transpose().map_err(|why| ProcessError::property(name, why))
    }

    fn target(&self, flowfile: &FlowFile) -> Result<Target, ProcessError> {
        let name = flowfile.attribute(FlowFile::FILENAME).unwrap_or_default();
        path::check_name(name).map_err(|why| bad_input(format!("the filename '{name}': {why}")))?;
        let evaluate = |name, value: &Option<Value>| {
            value.as_ref().map(|value| path::evaluate(name, value, flowfile)).transpose()
        };
        let temporary = evaluate(TEMPORARY.name, &self.temporary)?.filter(|it| !it.is_empty());
        let checked = temporary.as_deref().map_or(Ok(()), path::check_name);
        checked.map_err(|why| ProcessError::property(TEMPORARY.name, why))?;
        let modified = self.stamp(MODIFIED, flowfile, parse_time)?;
        let since_epoch = modified.map(|it| it.duration_since(UNIX_EPOCH).unwrap_or_default());
        Ok(Target {
            login: self.server.login(Some(flowfile))?,
            directory: evaluate(DIRECTORY.name, &self.directory)?.unwrap_or_default(),
            name: name.to_owned(),
            temporary: temporary.or_else(|| self.dot_renames.then(|| format!(".{name}"))),
            stamp: Stamp {
                modified: since_epoch.map(|it| it.as_millis() as Millis),
                mode: self.stamp(PERMISSIONS, flowfile, parse_mode)?,
                owner: self.stamp(OWNER, flowfile, parse_account)?,
                group: self.stamp(GROUP, flowfile, parse_account)?,
            },
        })
    }

    /// Says under which path the file is to be written, if at all.
    fn resolve_conflict(
        &self,
        connection: &mut dyn Connection,
        target: &Target,
    ) -> Result<Outcome, Fault> {
        let path = path::join(&target.directory, &target.name);
        let other = if self.conflict == "NONE" { None } else { connection.find(&path)? };
        let Some(other) = other else { return Ok(Outcome::Written(path)) };
        let taken = format!("'{path}' exists");
        match &*self.conflict {
            _ if other.kind == Kind::Directory => Ok(Outcome::Rejected(taken + " as a directory")),
            "REPLACE" => Ok(Outcome::Written(path)),
            "IGNORE" => Ok(Outcome::Ignored),
            "FAIL" => Err(Fault::Refused(taken)),
            "RENAME" => {
                for number in 1..100 {
                    let path = path::join(&target.directory, &format!("{number}.{}", target.name));
                    if connection.find(&path)?.is_none() {
                        return Ok(Outcome::Written(path));
                    }
                }
                Ok(Outcome::Rejected(taken + ", also with each number up to 99"))
            }
            _ => Ok(Outcome::Rejected(taken)),
        }
    }

    fn write(
        &self,
        session: &mut dyn ProcessSession,
        connection: &mut dyn Connection,
        (flowfile, target): (&FlowFile, &Target),
        path: &str,
    ) -> Result<(), Fault> {
        let temporary = target.temporary.as_ref().map(|name| path::join(&target.directory, name));
        let temporary = temporary.filter(|temporary| temporary != path);
        let first = temporary.as_deref().unwrap_or(path);
        let mut write = || {
            connection.upload(first, target.stamp.mode, &mut session.read(flowfile)?)?;
            // As in NiFi, since many servers let no user set these.
            if target.stamp != Stamp::default()
                && let Err(fault) = unless_lost(connection.stamp(first, &target.stamp))?
            {
                let message =
                    format!("the time, permissions or owner of '{path}' cannot be set: {fault}");
                self.context.log(LogLevel::Warn, &Escaped(message));
            }
            match &*self.conflict {
                _ if temporary.is_none() => Ok(()),
                "NONE" | "REPLACE" => connection.replace(first, path),
                _ => connection.rename(first, path, false),
            }
        };
        let written = write();
        if let (Err(fault), Some(temporary)) = (&written, &temporary)
            && !fault.is_of_the_server()
        {
            let _ = connection.remove(temporary);
        }
        written.map_err(|fault| fault.about(path))
    }

    /// `places` are the directories that this batch has written to.
    fn put(
        &self,
        session: &mut dyn ProcessSession,
        link: &mut Link,
        flowfile: &FlowFile,
        places: &mut Vec<(Login, String)>,
    ) -> Result<Outcome, Fault> {
        if self.rejects_empty && flowfile.size() == 0 {
            return Ok(Outcome::Rejected("it is empty".to_owned()));
        }
        let target = self.target(flowfile)?;
        let Target { login, directory, .. } = &target;
        let is_known = places.iter().any(|place| place.1 == *directory && place.0 == *login);
        let stripe = digest(target.temporary.as_ref().unwrap_or(&target.name)) as usize;
        let _writing = self.writing[stripe % self.writing.len()].lock();
        let outcome = link.with(login, |connection| {
            let outcome = self.resolve_conflict(connection, &target)?;
            if let Outcome::Written(path) = &outcome {
                if self.creates && !is_known {
                    connection.make_directories(directory)?;
                }
                self.write(session, connection, (flowfile, &target), path)?;
            }
            Ok(outcome)
        })?;
        if let Outcome::Written(path) = &outcome {
            session.report(flowfile, Transit::Send, &login.uri(path));
            places.extend((!is_known).then_some((target.login, target.directory)));
        }
        Ok(outcome)
    }
}

impl Processor for Put {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let (mut link, mut places) = (self.server.link(), Vec::new());
        let (mut bytes, began) = (0, Instant::now());
        for _ in 0..self.batch_size {
            let Some(mut flowfile) = session.get()? else { break };
            bytes += flowfile.size();
            match self.put(session, &mut link, &flowfile, &mut places) {
                Ok(Outcome::Rejected(why)) => {
                    let message = format!("FlowFile {} goes to reject: {why}", uuid(&flowfile));
                    self.context.log(LogLevel::Warn, &Escaped(message));
                    session.put_attribute(&mut flowfile, REASON_ATTRIBUTE, &why)?;
                    session.transfer(flowfile, REJECT)?;
                }
                Ok(_) => {
                    if flowfile.attribute(REASON_ATTRIBUTE).is_some() {
                        session.change_attributes(&mut flowfile, &[(REASON_ATTRIBUTE, None)])?;
                    }
                    session.transfer(flowfile, SUCCESS)?;
                }
                Err(Fault::Node(cause)) if !is_input_fault(&cause) => return Err(cause),
                Err(fault) => {
                    session.penalize(&mut flowfile);
                    reject(&*self.context, session, flowfile, &fault)?;
                    if fault.is_of_the_server() {
                        self.context.yield_now();
                        return Ok(());
                    }
                }
            }
            if bytes >= BATCH_BYTES || began.elapsed() >= BATCH_TIME || session.is_full() {
                // On a slow schedule, a run is not to end with its first large file.
                self.context.carry_on();
                break;
            }
        }
        for (login, directory) in places {
            // The files are in place, so a failure here is no reason to send them again.
            let synced = link.with(&login, |it| it.sync_directory(path::or_home(&directory)));
            if synced.is_err_and(|fault| fault.is_of_the_server()) {
                break;
            }
        }
        Ok(())
    }
}
