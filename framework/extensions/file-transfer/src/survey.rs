//! How Get and List find the files that their properties choose, and that nobody is writing.

use std::collections::{BinaryHeap, HashMap, HashSet};
use std::time::{Duration, Instant};

use stoplog_api::PropertyKind::{Regex, TimePeriod};
use stoplog_api::{Millis, ProcessError, PropertyDescriptor as Property, now};
use stoplog_kit::listing::search_size;
use stoplog_kit::property::{flag, template, with_default};
use stoplog_kit::{Context, Memory, Pattern, digest, fingerprint};

use crate::path;
use crate::remote::{Connection, Fault, Kind, Listed, Login, Stat, unless_lost};

const ROOT: Property =
    template("Remote Path", "The directory to search.").default(".").checked(path::check);
const RECURSE: Property =
    flag("Search Recursively", false, "Whether subdirectories are searched too.");
const FOLLOW: Property =
    flag("Follow Symbolic Links", false, "Whether links count as what they point to.")
        .formerly(&["follow-symlink"]);
const FILE_FILTER: Property =
    Property::new("File Filter Regex", Regex, "Only files whose whole name matches are chosen.");
const PATH_FILTER: Property = Property::new(
    "Path Filter Regex",
    Regex,
    "Files in a subdirectory are chosen only if its path below `Remote Path` matches.",
);
const IGNORE_DOTTED: Property =
    flag("Ignore Dotted Files", true, "Whether names that begin with a dot are passed over.");
const SETTLING: Property = with_default(
    "Settling Time",
    TimePeriod,
    "5 sec",
    "How long a file must be seen unchanged. NiFi does not wait.",
);
/// Those that decide which files there are.
pub(crate) const CHOOSERS: &[Property] =
    &[ROOT, RECURSE, FOLLOW, FILE_FILTER, PATH_FILTER, IGNORE_DOTTED];
pub(crate) const PATIENCE: &[Property] = &[SETTLING];

const DEEPEST: usize = 100;
/// Ends a loop of links on a server that does not say where they lead.
const MOST_LINKS: usize = 4;
/// A file this much older than its directory is not being written. The node's own clock cannot
/// tell, as a device's may be years behind.
const CERTAINLY_OLD: Millis = 24 * 60 * 60 * 1000;
/// A longer wait is left to the schedule, since it would hold up a stop.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// From this age a file cannot change again within the minute that a rough listing shows.
const PAST_ITS_MINUTE: Millis = 120_000;
/// What a listing may have in place of a name's odd bytes, so that no file has the name it shows.
const STAND_INS: [char; 2] = [char::REPLACEMENT_CHARACTER, '?'];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) stat: Stat,
}

/// What becomes of the files that a survey finds.
pub(crate) trait Collector {
    /// Forgets what it has been given, as the search begins again.
    fn begin(&mut self);

    /// Whether the file is of any interest, once it has settled.
    fn wants(&mut self, file: &File, digest: u64) -> bool;

    /// Returns whether it has room for more.
    fn take(&mut self, file: File, digest: u64) -> bool;
}

/// Values by digest, which last for as long as each complete search asks for them.
struct Notes<V> {
    values: HashMap<u64, (V, bool)>,
    most: usize,
}

impl<V: Copy> Notes<V> {
    fn get(&mut self, digest: u64) -> Option<V> {
        let (value, met) = self.values.get_mut(&digest)?;
        *met = true;
        Some(*value)
    }

    fn insert(&mut self, digest: u64, value: V) {
        if self.values.len() < self.most {
            self.values.insert(digest, (value, true));
        }
    }

    fn end_search(&mut self) {
        self.values.retain(|_, (_, met)| std::mem::take(met));
    }
}

struct Directory {
    /// Its path below the root.
    relative: String,
    links: usize,
    /// If it has been listed already, the last name that there was room to keep.
    after: Option<String>,
}

pub(crate) struct Survey {
    context: Context,
    /// The server and the user, whose files are not those of another.
    pub(crate) origin: String,
    pub(crate) root: String,
    recurse: bool,
    follow: bool,
    file_filter: Option<Pattern>,
    path_filter: Option<Pattern>,
    dotted: bool,
    pub(crate) settling: Duration,
    /// In the directory that is being searched, files from before this time need not settle.
    long_ago: Millis,
    first_seen: Notes<Instant>,
    /// The exact times of files in rough listings.
    times: Notes<Millis>,
    /// The oldest time among the files that the last search found unsettled.
    pub(crate) unsettled: Option<Millis>,
    told: Memory,
}

impl Survey {
    pub(crate) fn read(context: &Context, login: &Login) -> Result<Self, ProcessError> {
        let root: String = context.get(ROOT.name)?;
        path::check(&root).map_err(|why| ProcessError::property(ROOT.name, why))?;
        let most = search_size(context);
        Ok(Self {
            context: context.clone(),
            origin: format!("{login} {}\0", login.user),
            root: path::or_home(&root).to_owned(),
            recurse: context.get(RECURSE.name)?,
            follow: context.get(FOLLOW.name)?,
            file_filter: Pattern::of(&**context, FILE_FILTER.name)?,
            path_filter: Pattern::of(&**context, PATH_FILTER.name)?,
            dotted: !context.get::<bool>(IGNORE_DOTTED.name)?,
            settling: Duration::from_millis(context.millis(SETTLING.name)?.unwrap_or_default()),
            long_ago: 0,
            first_seen: Notes { values: HashMap::new(), most },
            times: Notes { values: HashMap::new(), most: 4 * most },
            unsettled: None,
            told: Memory::default(),
        })
    }

    /// Stands for this version of the file under this name.
    pub(crate) fn digest(&self, File { path, stat }: &File) -> u64 {
        let version = [stat.size, stat.modified].map(u64::to_le_bytes);
        fingerprint(&[self.origin.as_bytes(), path.as_bytes(), version.as_flattened()])
    }

    /// Logs a trouble once for as long as it lasts.
    pub(crate) fn tell(&mut self, trouble: String) {
        self.told.tell(&*self.context, trouble);
    }

    /// Returns whether it has seen every file.
    pub(crate) fn search(
        &mut self,
        connection: &mut dyn Connection,
        collector: &mut dyn Collector,
    ) -> Result<bool, Fault> {
        let mut is_complete = self.walk(connection, collector)?;
        if is_complete && self.unsettled.is_some() && self.settling <= LONGEST_WAIT {
            // On a slow schedule, a file would otherwise wait for the next run.
            std::thread::sleep(self.settling);
            is_complete = self.walk(connection, collector)?;
        }
        if is_complete {
            self.told.end_listing();
        }
        Ok(is_complete)
    }

    /// Makes room, once a file has been dealt with.
    pub(crate) fn forget(&mut self, digest: u64) {
        self.first_seen.values.remove(&digest);
    }

    fn walk(
        &mut self,
        connection: &mut dyn Connection,
        collector: &mut dyn Collector,
    ) -> Result<bool, Fault> {
        collector.begin();
        self.unsettled = None;
        let mut ahead = vec![Directory { relative: String::new(), links: 0, after: None }];
        let mut visited = HashSet::new();
        while let Some(directory) = ahead.pop() {
            let is_root = directory.relative.is_empty();
            let path = if is_root {
                self.root.clone()
            } else {
                path::join(&self.root, &directory.relative)
            };
            let mut visit = || {
                let may_recur = self.follow && self.recurse && directory.after.is_none();
                if may_recur && !visited.insert(digest(connection.resolve(&path)?)) {
                    return Ok(true);
                }
                self.visit(connection, (&path, &directory), &mut ahead, collector)
            };
            match visit() {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(Fault::NotFound(_)) if !is_root => {}
                Err(Fault::Denied(why) | Fault::Refused(why)) if !is_root => {
                    self.tell(format!("'{path}' is not searched: {why}"));
                }
                Err(fault) => return Err(fault.about(&path)),
            }
        }
        self.first_seen.end_search();
        self.times.end_search();
        Ok(true)
    }

    /// Searches one directory, and returns whether the collector has room for more.
    fn visit(
        &mut self,
        connection: &mut dyn Connection,
        (path, directory): (&str, &Directory),
        ahead: &mut Vec<Directory>,
        collector: &mut dyn Collector,
    ) -> Result<bool, Fault> {
        let is_chosen = match &self.path_filter {
            Some(filter) if !directory.relative.is_empty() => {
                filter.matches(&directory.relative)?
            }
            _ => true,
        };
        if !self.settling.is_zero() {
            self.long_ago = connection.last_change(path)?.min(now()).saturating_sub(CERTAINLY_OLD);
        }
        // These need a request of their own, which FTP cannot make during a listing.
        let (mut later, most, mut has_room) = (BinaryHeap::new(), self.first_seen.most, true);
        connection.list(path, self.dotted, &mut |listed| {
            let Some((name, mut stat, rough)) = self.admit(path, listed) else { return Ok(true) };
            let rough = rough.filter(|_| stat.kind == Kind::File).map(|line| digest((path, line)));
            match stat.kind {
                Kind::Directory if self.recurse => {}
                Kind::Link if self.follow => {}
                Kind::File if is_chosen && self.chooses(name)? => {
                    let exact = Some(stat.modified).filter(|_| !name.contains(STAND_INS));
                    if let Some(time) = rough.map_or(exact, |it| self.times.get(it)) {
                        stat.modified = time;
                        has_room = directory.after.is_some()
                            || self.offer(File { path: path::join(path, name), stat }, collector);
                        return Ok(has_room);
                    }
                }
                _ => return Ok(true),
            }
            if Some(name) > directory.after.as_deref() {
                later.push((name.to_owned(), stat, rough));
                if later.len() > most {
                    later.pop();
                }
            }
            Ok(true)
        })?;
        if let Some((last, ..)) = later.peek().filter(|_| later.len() == most) {
            let relative = directory.relative.clone();
            ahead.push(Directory { relative, links: directory.links, after: Some(last.clone()) });
        }
        for (name, listed, rough) in later.into_sorted_vec() {
            if !has_room {
                break;
            }
            let path = path::join(path, &name);
            let found = match listed.kind {
                Kind::Directory => Ok(listed.clone()),
                _ => unless_lost(connection.stat(&path))?,
            };
            match found {
                Ok(stat) if stat.kind == Kind::Directory && self.recurse => {
                    let relative = path::join(&directory.relative, &name);
                    let links = directory.links + usize::from(listed.kind != Kind::Directory);
                    if relative.split('/').count() > DEEPEST || links > MOST_LINKS {
                        self.tell(format!("'{relative}' is not searched: it lies too deep"));
                    } else {
                        ahead.push(Directory { relative, links, after: None });
                    }
                }
                Ok(stat) if stat.kind == Kind::File && is_chosen && self.chooses(&name)? => {
                    let Stat { size, modified, .. } = stat;
                    if let Some(line) = rough.filter(|_| modified + PAST_ITS_MINUTE < now()) {
                        self.times.insert(line, modified);
                    }
                    let stat =
                        if rough.is_some() { Stat { size, modified, ..listed } } else { stat };
                    has_room = self.offer(File { path, stat }, collector);
                }
                Err(Fault::NotFound(_)) if name.contains(STAND_INS) => {
                    self.tell(format!(
                        "'{path}' is passed over: its name is not UTF-8, or not printable"
                    ));
                }
                Ok(_) | Err(Fault::NotFound(_)) => {}
                Err(fault) => self.tell(format!("'{path}' is passed over: {fault}")),
            }
        }
        Ok(has_room)
    }

    /// The parts of an entry whose name is safe and not ignored.
    fn admit<'a>(
        &mut self,
        directory: &str,
        listed: Listed<'a>,
    ) -> Option<(&'a str, Stat, Option<u64>)> {
        let (name, known) = match listed {
            Listed::Exact(name, stat) => (name, Some((stat, None))),
            Listed::Rough(name, stat, line) => (name, Some((stat, Some(line)))),
            Listed::Unreadable(line) => (line, None),
        };
        if matches!(name, b"." | b"..") || !self.dotted && name.starts_with(b".") {
            return None;
        }
        let verdict = match (str::from_utf8(name), known) {
            (_, None) => Err("that line of the listing has an unknown format".to_owned()),
            (Err(_), _) => Err("its name is not UTF-8".to_owned()),
            (Ok(name), Some((stat, rough))) => path::check_name(name).map(|()| (name, stat, rough)),
        };
        let name = String::from_utf8_lossy(name);
        verdict
            .map_err(|why| self.tell(format!("'{name}' in '{directory}' is passed over: {why}")))
            .ok()
    }

    fn chooses(&self, name: &str) -> Result<bool, ProcessError> {
        self.file_filter.as_ref().map_or(Ok(true), |filter| filter.matches(name))
    }

    /// Returns whether the collector has room for more.
    fn offer(&mut self, file: File, collector: &mut dyn Collector) -> bool {
        let (digest, modified) = (self.digest(&file), file.stat.modified);
        if !collector.wants(&file, digest) {
            self.forget(digest);
            return true;
        }
        if self.settling.is_zero() || (1..self.long_ago).contains(&modified) {
            return collector.take(file, digest);
        }
        match self.first_seen.get(digest) {
            Some(since) if since.elapsed() >= self.settling => return collector.take(file, digest),
            Some(_) => {}
            None => self.first_seen.insert(digest, Instant::now()),
        }
        self.unsettled = Some(self.unsettled.map_or(modified, |oldest| oldest.min(modified)));
        true
    }
}
