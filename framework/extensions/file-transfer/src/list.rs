//! ListSFTP and ListFTP: an empty FlowFile for each new or changed file on a server.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::tz::TimeZone;
use stoplog_api::PropertyKind::OneOf;
use stoplog_api::{
    FlowFile, Millis, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, now,
};
use stoplog_kit::files::{self, MAX_AGE, MAX_SIZE, MIN_AGE, MIN_SIZE};
use stoplog_kit::listing::{self, Entry, Lister, Search, Tracker};
use stoplog_kit::property::without_effect;
use stoplog_kit::{Context, SUCCESS, borrowed, poller, relationships};

use crate::path;
use crate::remote::{Fault, Login, Protocol};
use crate::server::Server;
use crate::survey::{self, Collector, File, Survey};

const BOUNDS: &[Property] = &[MIN_AGE, MAX_AGE, MIN_SIZE, MAX_SIZE];
const TRACKING: &[Property] = &[
    Property {
        kind: OneOf(&["timestamps", "entities", "time-window", "none"]),
        description: "`none` lists every file each time. The others all work as described above.",
        ..listing::STRATEGY
    },
    listing::WINDOW,
    listing::INITIAL,
    listing::CACHE,
    listing::PRECISION,
    listing::RECORD_WRITER,
    without_effect("Remote Poll Batch Size", "Has no effect, as every file is listed."),
];

pub(crate) fn descriptor(protocol: &'static Protocol) -> ProcessorDescriptor {
    poller(
        protocol.type_name("List"),
        "Makes an empty FlowFile for each new or changed file on a server, oldest first. It sets \
         `filename`, `path`, `file.{size,lastModifiedTime,owner,group,permissions}` as far as the \
         server tells, and `remote.host`, `remote.port` and `listing.user` after `sftp.` or \
         `ftp.`. Files are remembered as by [ListFile](ListFile.md). See \
         [file transfer](../file-transfer.md).",
        protocol.with(&[survey::CHOOSERS, survey::PATIENCE, BOUNDS, TRACKING]),
        |_| relationships(&[(SUCCESS, "A FlowFile for each file.")]),
        move |context| start(context, protocol),
        Tracker::trigger,
    )
}

struct List {
    server: Arc<Server>,
    login: Login,
    survey: Survey,
    ages: RangeInclusive<Millis>,
    sizes: RangeInclusive<u64>,
    zone: TimeZone,
    origin: [(String, String); 3],
}

fn start(context: Context, protocol: &Protocol) -> Result<Tracker<List>, ProcessError> {
    let server = Server::read(&context, protocol)?;
    let login = server.login(None)?;
    let (ages, sizes) = files::bounds(&*context)?;
    let origin = [
        ("remote.host", login.host.clone()),
        ("remote.port", login.port.to_string()),
        ("listing.user", login.user.clone()),
    ];
    let survey = Survey::read(&context, &login)?;
    let (place, least_age) = (survey.origin.clone(), *ages.start());
    let choosers: Vec<_> = survey::CHOOSERS.iter().chain(&BOUNDS[1..]).map(|it| it.name).collect();
    let list = List {
        server,
        login,
        survey,
        ages,
        sizes,
        zone: TimeZone::system(),
        origin: origin.map(|(name, value)| (format!("{}.{name}", protocol.scheme), value)),
    };
    Tracker::new(context, list, (place.as_bytes(), &choosers), least_age)
}

struct Chooser<'a, 'b> {
    search: &'a mut Search<'b, File>,
    ages: &'a RangeInclusive<Millis>,
    sizes: &'a RangeInclusive<u64>,
}

impl Collector for Chooser<'_, '_> {
    fn begin(&mut self) {
        self.search.begin_again();
    }

    fn wants(&mut self, File { stat, .. }: &File, digest: u64) -> bool {
        self.search.meet((stat.modified, digest))
            && self.sizes.contains(&stat.size)
            && self.ages.contains(&now().saturating_sub(stat.modified))
    }

    fn take(&mut self, file: File, digest: u64) -> bool {
        self.search.offer((file.stat.modified, digest), file);
        true
    }
}

impl Lister for List {
    type Item = File;

    fn search(&mut self, search: &mut Search<'_, File>) -> Result<(), ProcessError> {
        let Self { survey, login, ages, sizes, .. } = self;
        let mut chooser = Chooser { search, ages, sizes };
        let searched = self.server.link().with(login, |connection| {
            // Fetch takes no `..` from an attribute.
            if survey.root.split('/').any(|step| step == "..") {
                survey.root =
                    connection.resolve(&survey.root).map_err(|it| it.about(&survey.root))?;
            }
            survey.search(connection, &mut chooser)
        });
        searched.map_err(Fault::into_error)?;
        survey.unsettled.into_iter().for_each(|time| search.expect(time));
        Ok(())
    }

    fn emit(
        &mut self,
        session: &mut dyn ProcessSession,
        (entry, file): (Entry, File),
        _: &dyn Fn(Entry) -> bool,
    ) -> Result<Option<Entry>, ProcessError> {
        let (directory, name) = path::split(&file.path);
        let mut own = file.stat.attributes(&self.zone);
        own.push(("file.size", file.stat.size.to_string()));
        let mut attributes = borrowed(&own);
        attributes.extend(borrowed(&self.origin));
        attributes.extend([(FlowFile::FILENAME, name), (FlowFile::PATH, directory)]);
        let flowfile = session.create(&attributes)?;
        session.transfer(flowfile, SUCCESS).map(|()| Some(entry))
    }
}
