//! GetSFTP and GetFTP: move files from a server into the flow.

use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use stoplog_api::PropertyKind::TimePeriod;
use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
    Transit,
};
use stoplog_kit::listing::search_size;
use stoplog_kit::property::{COUNT, flag, with_default};
use stoplog_kit::{Context, Memory, SUCCESS, borrowed, poller, receive, relationships, weigh};

use crate::path;
use crate::remote::{Fault, Login, Protocol};
use crate::server::{BATCH_BYTES, BATCH_TIME, Link, Server};
use crate::survey::{self, Collector, File, Survey};

const INTERVAL: Property =
    with_default("Polling Interval", TimePeriod, "60 sec", "The pause when nothing more is found.");
const DELETE: Property = flag(
    "Delete Original",
    true,
    "Whether files are deleted. Those that stay are taken again by every listing.",
);
const MAX_SELECTS: Property =
    with_default("Max Selects", COUNT, "100", "The most files in one run, and in one commit.");
const POLL_SIZE: Property =
    with_default("Remote Poll Batch Size", COUNT, "5000", "The most files from one listing.");
const ORDERED: Property = flag(
    "Use Natural Ordering",
    false,
    "Whether a listing has the first files in the order of their paths, not just any.",
);

/// The key of state that keeps [`Listing::undeleted`] across restarts.
const UNDELETED: &str = "undeletable";

pub(crate) fn descriptor(protocol: &'static Protocol) -> ProcessorDescriptor {
    let own = [INTERVAL, DELETE, MAX_SELECTS, POLL_SIZE, ORDERED];
    poller(
        protocol.type_name("Get"),
        "Takes files from a server, and deletes each once it is safely stored. It sets `filename`, \
         `path`, `absolute.path`, `file.{lastModifiedTime,owner,group,permissions}` as far as the \
         server tells, and the host in `getsftp.remote.source` or `getftp.remote.source`. See \
         [file transfer](../file-transfer.md).",
        protocol.with(&[survey::CHOOSERS, survey::PATIENCE, &own]),
        |_| relationships(&[(SUCCESS, "A FlowFile for each file.")]),
        move |context| Get::start(context, protocol),
        Get::trigger,
    )
}

struct Get {
    context: Context,
    server: Arc<Server>,
    login: Login,
    survey: Survey,
    source_attribute: String,
    zone: TimeZone,
    interval: Duration,
    deletes: bool,
    run_size: usize,
    /// How many more files this run may take.
    allowance: usize,
    listing: Listing,
    /// What the last listing found and is still to be taken. The first is last.
    pending: Vec<File>,
    /// Whether there has been a listing since the last pause.
    has_listed: bool,
    has_read_state: bool,
    /// The first file that has had to be left since the last listing, and why.
    left_behind: Option<String>,
}

#[derive(Default)]
struct Listing {
    most: usize,
    is_ordered: bool,
    found: BinaryHeap<File>,
    /// Files that were taken but may still be there.
    undeleted: Memory,
    /// Those of them that this listing has met.
    owed: Vec<File>,
    /// Files that could not be taken, which must not crowd out the others.
    troubled: Memory,
    retried: Vec<File>,
}

impl Collector for Listing {
    fn begin(&mut self) {
        (self.found, self.owed, self.retried) = Default::default();
    }

    fn wants(&mut self, file: &File, digest: u64) -> bool {
        let list = match self.undeleted.recalls(digest) {
            true => &mut self.owed,
            false if self.troubled.recalls(digest) => &mut self.retried,
            false => return true,
        };
        list.push(file.clone());
        false
    }

    fn take(&mut self, file: File, _: u64) -> bool {
        self.found.push(file);
        if self.found.len() > self.most {
            self.found.pop();
        }
        self.is_ordered || self.found.len() < self.most
    }
}

impl Get {
    fn start(context: Context, protocol: &Protocol) -> Result<Self, ProcessError> {
        let server = Server::read(&context, protocol)?;
        let login = server.login(None)?;
        let most = context.get::<usize>(POLL_SIZE.name)?.min(search_size(&context));
        Ok(Self {
            survey: Survey::read(&context, &login)?,
            login,
            server,
            source_attribute: format!("get{}.remote.source", protocol.scheme),
            zone: TimeZone::system(),
            interval: Duration::from_millis(context.millis(INTERVAL.name)?.unwrap_or_default()),
            deletes: context.get(DELETE.name)?,
            run_size: context.get(MAX_SELECTS.name)?,
            allowance: 0,
            listing: Listing { most, is_ordered: context.get(ORDERED.name)?, ..Listing::default() },
            pending: Vec::new(),
            has_listed: false,
            has_read_state: false,
            left_behind: None,
            context,
        })
    }

    fn trigger(&mut self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        if !self.has_read_state {
            (self.listing.undeleted, self.has_read_state) =
                (Memory::load(session, UNDELETED)?, true);
        }
        if self.allowance == 0 {
            self.allowance = self.run_size;
        }
        let (mut link, mut taken) = (self.server.link(), Vec::new());
        // Files that were read before a failure are still delivered.
        let filled = self.fill(session, &mut link, &mut taken);
        if !taken.is_empty() && self.deletes {
            session.commit_durably()?;
            self.delete(&mut link, &taken);
        }
        self.listing.undeleted.save(session, UNDELETED)?;
        session.commit()?;
        filled.map_err(Fault::into_error)?;
        self.allowance = if self.pending.is_empty() { 0 } else { self.allowance - taken.len() };
        if self.allowance > 0 {
            self.context.carry_on();
        }
        if taken.is_empty() {
            self.has_listed = false;
            self.context.set_left_behind(self.left_behind.take());
            let is_waiting = self.survey.unsettled.is_some();
            match if is_waiting { self.interval.min(self.survey.settling) } else { self.interval } {
                Duration::ZERO => self.context.yield_now(),
                pause => self.context.yield_for(pause),
            }
        }
        Ok(())
    }

    /// Takes nothing only if there is nothing more to take. For files that are deleted, only a
    /// fresh listing can show that; for files that are kept, the end of any listing does.
    fn fill(
        &mut self,
        session: &mut dyn ProcessSession,
        link: &mut Link,
        taken: &mut Vec<File>,
    ) -> Result<(), Fault> {
        let (mut is_fresh, mut bytes, mut began) = (false, 0, Instant::now());
        while taken.is_empty()
            || taken.len() < self.allowance
                && bytes < BATCH_BYTES
                && began.elapsed() < BATCH_TIME
                && !session.is_full()
                && self.context.back_pressure().is_none()
        {
            let Some(file) = self.pending.pop() else {
                if is_fresh || !taken.is_empty() || self.has_listed && !self.deletes {
                    break;
                }
                self.list(link)?;
                (is_fresh, self.has_listed, began) = (true, true, Instant::now());
                continue;
            };
            let digest = self.survey.digest(&file);
            self.survey.forget(digest);
            match self.take(session, link, &file) {
                Ok(()) => {
                    bytes += file.stat.size;
                    taken.push(file);
                }
                Err(Fault::NotFound(_)) => {}
                Err(fault @ (Fault::Lost(_) | Fault::Login(_))) => return Err(fault),
                Err(Fault::Node(cause)) if !matches!(cause, ProcessError::TooLarge(_)) => {
                    return Err(cause.into());
                }
                Err(fault) => {
                    let trouble = format!("'{}' is left where it is: {fault}", file.path);
                    self.left_behind.get_or_insert_with(|| trouble.clone());
                    self.survey.tell(trouble);
                    if !self.listing.troubled.is_full() {
                        self.listing.troubled.remember(digest);
                    }
                }
            }
        }
        Ok(())
    }

    fn list(&mut self, link: &mut Link) -> Result<(), Fault> {
        let Self { survey, listing, login, .. } = self;
        if link.with(login, |connection| survey.search(connection, listing))? {
            listing.undeleted.end_listing();
            listing.troubled.end_listing();
        }
        let owed = std::mem::take(&mut listing.owed);
        self.pending = std::mem::take(&mut listing.found).into_sorted_vec();
        self.pending.append(&mut listing.retried);
        self.pending.reverse();
        self.left_behind = None;
        if self.deletes && !owed.is_empty() {
            self.delete(link, &owed);
        }
        if self.listing.undeleted.is_full() && !std::mem::take(&mut self.pending).is_empty() {
            let count = Memory::CAPACITY;
            let trouble = format!("nothing is taken while {count} taken files cannot be deleted");
            self.left_behind = Some(trouble.clone());
            self.survey.tell(trouble);
        }
        Ok(())
    }

    fn take(
        &self,
        session: &mut dyn ProcessSession,
        link: &mut Link,
        file: &File,
    ) -> Result<(), Fault> {
        let (directory, name) = path::split(&file.path);
        let directory = path::join(directory, "");
        let mut attributes = file.stat.attributes(&self.zone);
        attributes.extend([
            (FlowFile::FILENAME, name.to_owned()),
            (FlowFile::PATH, directory.clone()),
            ("absolute.path", directory),
        ]);
        let mut attributes = borrowed(&attributes);
        attributes.push((&self.source_attribute, &self.login.host));
        weigh(self.context.size_limits(), &attributes, file.stat.size)?;

        let mut content = session.new_content()?;
        link.with(&self.login, |connection| {
            connection.download(&file.path, &file.stat, &mut content)
        })?;
        let flowfile = receive(session, &attributes, content)?;
        session.report(&flowfile, Transit::Receive, &self.login.uri(&file.path));
        Ok(session.transfer(flowfile, SUCCESS)?)
    }

    fn delete(&mut self, link: &mut Link, files: &[File]) {
        let known: Vec<_> = files.iter().map(|file| (&*file.path, &file.stat)).collect();
        for (place, why) in link.remove(&self.login, &known) {
            let path = &files[place].path;
            self.listing.undeleted.remember(self.survey.digest(&files[place]));
            self.survey.tell(format!(
                "'{path}' cannot be deleted: {why}; it is not taken again unless it changes"
            ));
        }
    }
}
