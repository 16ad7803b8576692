//! PutFile's properties, and what they make of one FlowFile.

use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use stoplog_api::PropertyKind::{Boolean, Integer, OneOf, Text};
use stoplog_api::{ComponentContext, FlowFile, ProcessError, PropertyDescriptor as Property};
use stoplog_kit::files::{parse_mode, parse_time};
use stoplog_kit::{Value, evaluate, uuid};
use stoplog_storage::MetadataChange;

use crate::files::text::{parse_group, parse_owner};

const DIRECTORY: &str = "Directory";
const CONFLICT: &str = "Conflict Resolution Strategy";
pub(super) const CREATE: &str = "Create Missing Directories";
pub(super) const MOST_FILES: &str = "Maximum File Count";
const MODIFIED: &str = "Last Modified Time";
const PERMISSIONS: &str = "Permissions";
const OWNER: &str = "Owner";
const GROUP: &str = "Group";

const LONGEST_NAME: usize = 255;
const LONGEST_PATH: usize = 4095;
const TEMPORARY: (&str, &str) = (".stoplog-", ".tmp");

pub(super) const PROPERTIES: &[Property] = &[
    Property::new(DIRECTORY, Text, "The directory to write into.").required().expressions(),
    Property::new(
        CONFLICT,
        OneOf(&["replace", "ignore", "fail"]),
        "What to do if the file exists.",
    )
    .required()
    .default("fail"),
    Property::new(CREATE, Boolean, "Whether the directory is created if need be.")
        .required()
        .default("true"),
    Property::new(MOST_FILES, Integer(0, i32::MAX as i64), "The most names in the directory."),
    Property::new(MODIFIED, Text, "The file's time, such as 2026-01-31T23:59:00+0100.")
        .expressions()
        .checked(|text| check_detail(text, parse_time)),
    Property::new(PERMISSIONS, Text, "The file's permissions, such as rw-r----- or 640.")
        .expressions()
        .checked(|text| check_detail(text, parse_mode)),
    Property::new(OWNER, Text, "The name or number of the file's owner.").expressions(),
    Property::new(GROUP, Text, "The name or number of the file's group.").expressions(),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Conflict {
    Replace,
    Ignore,
    Fail,
}

/// An optional property, parsed only once unless it holds an expression. Blank means unset.
enum Detail<T> {
    Fixed(Option<T>),
    PerFlowFile(&'static str, Value, Parser<T>),
}

type Parser<T> = fn(&str) -> Result<T, String>;

fn check_detail<T>(text: &str, parse: Parser<T>) -> Result<(), String> {
    if text.trim().is_empty() { Ok(()) } else { parse(text.trim()).map(drop) }
}

fn parse_detail<T>(name: &str, text: &str, parse: Parser<T>) -> Result<Option<T>, ProcessError> {
    let text = Some(text.trim()).filter(|text| !text.is_empty());
    text.map(parse).transpose().map_err(|reason| ProcessError::property(name, reason))
}

impl<T: Copy> Detail<T> {
    fn read(
        context: &dyn ComponentContext,
        name: &'static str,
        parse: Parser<T>,
    ) -> Result<Self, ProcessError> {
        let Some(value) = context.property(name) else { return Ok(Self::Fixed(None)) };
        match value.constant() {
            Some(text) => parse_detail(name, text, parse).map(Self::Fixed),
            None => Ok(Self::PerFlowFile(name, value, parse)),
        }
    }

    fn of(&self, flowfile: &FlowFile) -> Result<Option<T>, ProcessError> {
        match self {
            Self::Fixed(detail) => Ok(*detail),
            Self::PerFlowFile(name, value, parse) => {
                parse_detail(name, &evaluate(name, value, Some(flowfile))?, *parse)
            }
        }
    }
}

pub(super) struct Settings {
    pub(super) conflict: Conflict,
    pub(super) create_directories: bool,
    pub(super) most_files: Option<usize>,
    directory: Value,
    modified: Detail<SystemTime>,
    mode: Detail<u32>,
    owner: Detail<u32>,
    group: Detail<u32>,
}

/// Where and how one FlowFile is to be written.
pub(super) struct Target {
    pub(super) directory: PathBuf,
    pub(super) path: PathBuf,
    /// The same for each delivery of the FlowFile, so that one clears up after another.
    pub(super) temporary: PathBuf,
    pub(super) metadata: MetadataChange,
}

impl Settings {
    pub(super) fn read(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        Ok(Self {
            conflict: match &*context.parse_required::<String>(CONFLICT)? {
                "replace" => Conflict::Replace,
                "ignore" => Conflict::Ignore,
                _ => Conflict::Fail,
            },
            create_directories: context.parse_required(CREATE)?,
            most_files: context.parse(MOST_FILES)?,
            directory: context.required(DIRECTORY)?,
            modified: Detail::read(context, MODIFIED, parse_time)?,
            mode: Detail::read(context, PERMISSIONS, parse_mode)?,
            owner: Detail::read(context, OWNER, parse_owner)?,
            group: Detail::read(context, GROUP, parse_group)?,
        })
    }

    pub(super) fn target(&self, flowfile: &FlowFile) -> Result<Target, ProcessError> {
        let name = flowfile.attribute(FlowFile::FILENAME).unwrap_or_default();
        check_filename(name).map_err(ProcessError::Failed)?;
        let directory = self.directory(flowfile)?;
        let (prefix, suffix) = TEMPORARY;
        Ok(Target {
            path: directory.join(name),
            temporary: directory.join([prefix, uuid(flowfile), suffix].concat()),
            directory,
            metadata: MetadataChange {
                mode: self.mode.of(flowfile)?,
                owner: self.owner.of(flowfile)?,
                group: self.group.of(flowfile)?,
                modified: self.modified.of(flowfile)?,
            },
        })
    }

    fn directory(&self, flowfile: &FlowFile) -> Result<PathBuf, ProcessError> {
        let text = evaluate(DIRECTORY, &self.directory, Some(flowfile))?;
        let reason = match Path::new(&*text) {
            _ if text.is_empty() => "it is empty for this FlowFile".to_owned(),
            _ if text.len() > LONGEST_PATH => {
                format!("it takes {} bytes, over the limit of {LONGEST_PATH}", text.len())
            }
            path if self.climbs_by_attribute(path) => {
                format!("in '{text}', '..' comes from or after an attribute")
            }
            // One spelling for one directory, so that `out/./` and `out` share a sync.
            path => return Ok(path.components().collect()),
        };
        Err(ProcessError::property(DIRECTORY, reason))
    }

    /// The flow's author may climb with `..`, in the part of the path that is the same without
    /// any FlowFile. A FlowFile's sender may not.
    fn climbs_by_attribute(&self, path: &Path) -> bool {
        let climbs = |component| component == Component::ParentDir;
        path.components().any(climbs) && {
            let authored = self.directory.evaluate(None).unwrap_or_default();
            let mut authored = Path::new(&*authored).components();
            path.components().skip_while(|step| authored.next() == Some(*step)).any(climbs)
        }
    }
}

pub(super) fn is_temporary(name: &[u8]) -> bool {
    name.starts_with(TEMPORARY.0.as_bytes()) && name.ends_with(TEMPORARY.1.as_bytes())
}

fn check_filename(name: &str) -> Result<(), String> {
    let fault = match name {
        "" => return Err("the filename is empty".to_owned()),
        _ if name.len() > LONGEST_NAME => {
            let size = name.len();
            return Err(format!(
                "the filename takes {size} bytes, over the limit of {LONGEST_NAME}"
            ));
        }
        "." | ".." => "stands for a directory",
        _ if name.contains('/') => "holds a '/'; subdirectories belong in the Directory property",
        _ if name.contains('\0') => "holds a NUL character",
        _ if is_temporary(name.as_bytes()) => "has the form of PutFile's temporary files",
        _ => return Ok(()),
    };
    Err(format!("the filename '{name}' {fault}"))
}
