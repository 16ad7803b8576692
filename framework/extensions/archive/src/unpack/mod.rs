//! UnpackContent: a FlowFile for each file in an archive.

mod entries;
mod input;

use std::cell::RefCell;

use stoplog_api::PropertyKind::{Regex, Text, Unsupported};
use stoplog_api::{
    FlowFile, LogLevel, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, package,
};
use stoplog_kit::fragments::{self, ORIGINAL};
use stoplog_kit::property::{choice, with_default, without_effect};
use stoplog_kit::{
    Context, FAILURE, Pattern, Route, SUCCESS, Transform, Watch, bad_input, is_input_fault,
    relationships, uuid,
};

use self::entries::Unpacking;
use crate::guards::{Inflation, RATIO};
use crate::{TAR_TYPE, ZIP_TYPE};

const FORMAT: &str = "Packaging Format";
const FILTER: &str = "File Filter";
const PASSWORD: &str = "Password";

const PROPERTIES: &[Property] = &[
    choice(
        FORMAT,
        &["use mime.type attribute", "tar", "zip", "flowfile-stream-v3"],
        "By `mime.type`, content of any other type goes to `success` unchanged. NiFi's older FlowFile formats are not supported.",
    ),
    Property::new(
        "Filename Character Set",
        Unsupported("names are UTF-8, or in a zip what it says they are"),
        "The encoding of names.",
    )
    .default("UTF-8"),
    with_default(
        FILTER,
        Regex,
        ".*",
        "Only the files of a tar or zip whose whole path matches are unpacked.",
    ),
    Property::new(PASSWORD, Text, "For a zip with AES or the traditional encryption.").sensitive(),
    without_effect(
        "Allow Stored Entries With Data Descriptor",
        "Has no effect, as a zip is read by its directory.",
    )
    .formerly(&["allow-stored-entries-wdd"]),
    RATIO,
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    UnpackContent::describe(
        "org.apache.nifi.processors.standard.UnpackContent",
        "Streams each file of an archive into a FlowFile, all in one commit or not at all. It gets \
         `fragment.identifier`, `fragment.index` (from 1), `fragment.count` and \
         `segment.original.filename`. From a package it gets its own attributes back; from a tar or \
         zip, `filename`, `path`, `file.size`, `file.lastModifiedTime`, `file.creationTime` and \
         `file.permissions`; from a tar, `file.owner` and `file.group`; from a zip, \
         `file.encryptionMethod`.\n\n\
         Directories and devices are passed over, and so are links, with a warning. \
         A leading `/` is dropped, and a name with \
         `..` fails the whole archive. An archive may have 100,000 files, if their attributes fit \
         half of `stoplog.memory.budget`. A zip's directory may have 16 MB and a tar's header 1 MB. \
         A zip's entries must be stored or deflated, and differ in name.",
        PROPERTIES,
        |_| {
            relationships(&[
                (SUCCESS, "The files."),
                (ORIGINAL, "The archive, with `fragment.identifier` and `fragment.count`."),
                (
                    FAILURE,
                    "Archives that are damaged, cut short, over a limit, unsafe or without a matching file.",
                ),
            ])
        },
    )
}

#[derive(Clone, Copy)]
enum Format {
    Tar,
    Zip,
    Package,
}

struct UnpackContent {
    /// `None` to go by the type.
    format: Option<Format>,
    filter: Pattern,
    password: Option<String>,
    ratio: u64,
    context: Context,
}

fn format_of(flowfile: &FlowFile) -> Result<Option<Format>, ProcessError> {
    let name = flowfile
        .attribute(FlowFile::MIME_TYPE)
        .ok_or_else(|| bad_input("there is no mime.type to tell the format"))?;
    Ok(match name.to_ascii_lowercase().as_str() {
        TAR_TYPE | "application/tar" | "application/x-gtar" => Some(Format::Tar),
        ZIP_TYPE => Some(Format::Zip),
        package::MEDIA_TYPE => Some(Format::Package),
        old if old.starts_with("application/flowfile-v") => {
            return Err(bad_input(format!("the format {old} is not supported")));
        }
        _ => None,
    })
}

fn send(
    session: &mut dyn ProcessSession,
    parent: &mut FlowFile,
    children: Vec<FlowFile>,
) -> Result<(), ProcessError> {
    let (identifier, count) = (fragments::new_identifier(), children.len().to_string());
    let name = parent.attribute(FlowFile::FILENAME).unwrap_or_default();
    let name = [".tar", ".zip", ".pkg"]
        .iter()
        .find_map(|extension| name.strip_suffix(extension))
        .unwrap_or(name);
    let totals = [(fragments::COUNT, Some(&*count)), (fragments::IDENTIFIER, Some(&*identifier))];
    for (mut child, index) in children.into_iter().zip(1_u64..) {
        // A fragment that travelled in a package stays part of its own set.
        if child.attribute(fragments::IDENTIFIER).is_none() {
            let place = [
                (fragments::INDEX, Some(&*index.to_string())),
                (fragments::ORIGINAL_FILENAME, Some(name)),
            ];
            session.change_attributes(&mut child, &[totals, place].concat())?;
        }
        session.transfer(child, SUCCESS)?;
    }
    session.change_attributes(parent, &totals)
}

impl Transform for UnpackContent {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let formats =
            [("tar", Format::Tar), ("zip", Format::Zip), ("flowfile-stream-v3", Format::Package)];
        Ok(Self {
            format: formats.into_iter().find(|(name, _)| context.is(FORMAT, name)).map(|it| it.1),
            filter: Pattern::new(FILTER, &format!("(?s){}", context.get::<String>(FILTER)?))?,
            password: context.optional(PASSWORD)?,
            ratio: context.get(RATIO.name)?,
            context: context.clone(),
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let format = self.format.map_or_else(|| format_of(flowfile), |format| Ok(Some(format)))?;
        let Some(format) = format else { return Ok(Route::To(SUCCESS)) };
        let (shared, watch) =
            (RefCell::new(&mut *session as &mut dyn ProcessSession), Watch::default());
        let (inflation, children) = (Inflation::new(flowfile, self.ratio), Vec::new());
        let mut unpacking = Unpacking {
            session: &shared,
            parent: flowfile,
            filter: &self.filter,
            watch: &watch,
            inflation,
            children,
            nested: Vec::new(),
            links: 0,
        };
        let outcome = match format {
            Format::Tar => unpacking.tar(),
            Format::Zip => unpacking.zip(self.password.as_deref()),
            Format::Package => unpacking.package(self.context.size_limits()),
        };
        let outcome = outcome.and_then(|()| unpacking.share_limit());
        if let (Ok(()), links @ 1..) = (&outcome, unpacking.links) {
            let warning = format_args!(
                "FlowFile {}: links are not unpacked, and it has {links}",
                uuid(flowfile)
            );
            self.context.log(LogLevel::Warn, &warning);
        }
        match (outcome, unpacking.children) {
            (Ok(()), children) if children.is_empty() => {
                Err(bad_input("the archive has no file that matches"))
            }
            (Ok(()), children) => send(session, flowfile, children).map(|()| Route::To(ORIGINAL)),
            (Err(cause), children) if is_input_fault(&cause) => {
                children.into_iter().try_for_each(|it| session.remove(it)).and(Err(cause))
            }
            (Err(cause), _) => Err(cause),
        }
    }
}
