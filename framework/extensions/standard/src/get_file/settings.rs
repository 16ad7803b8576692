//! GetFile's properties, and which files they select.

use std::path::PathBuf;
use std::time::Duration;

use stoplog_api::PropertyKind::{self, Boolean, Regex, Text};
use stoplog_api::{
    ComponentContext, DataSize, ProcessError, PropertyDescriptor as Property, TimePeriod,
};
use stoplog_storage::Metadata;

use crate::common::{COUNT, Pattern};

pub(super) const DIRECTORY: &str = "Input Directory";
const FILE_FILTER: &str = "File Filter";
const PATH_FILTER: &str = "Path Filter";
const BATCH_SIZE: &str = "Batch Size";
const KEEP: &str = "Keep Source File";
const RECURSE: &str = "Recurse Subdirectories";
const INTERVAL: &str = "Polling Interval";
const IGNORE_HIDDEN: &str = "Ignore Hidden Files";
const MIN_AGE: &str = "Minimum File Age";
const MAX_AGE: &str = "Maximum File Age";
const MIN_SIZE: &str = "Minimum File Size";
const MAX_SIZE: &str = "Maximum File Size";

pub(super) const PROPERTIES: &[Property] = &[
    Property::new(DIRECTORY, Text, "The directory to take files from.").required().expressions(),
    Property::new(FILE_FILTER, Regex, "Only files whose whole name matches are taken.")
        .required()
        .default(r"[^\.].*"),
    Property::new(PATH_FILTER, Regex, "Only files in subdirectories whose path matches are taken."),
    Property::new(BATCH_SIZE, COUNT, "The most files in one commit.").required().default("10"),
    Property::new(KEEP, Boolean, "Whether files stay, to be taken again by every listing.")
        .required()
        .default("false"),
    Property::new(RECURSE, Boolean, "Whether subdirectories are searched too.")
        .required()
        .default("true"),
    Property::new(INTERVAL, PropertyKind::TimePeriod, "The pause when nothing more is found.")
        .required()
        .default("30 sec"),
    Property::new(IGNORE_HIDDEN, Boolean, "Whether names that begin with a dot are passed over.")
        .required()
        .default("true"),
    Property::new(MIN_AGE, PropertyKind::TimePeriod, "Files modified more recently are left.")
        .required()
        .default("0 sec"),
    Property::new(MAX_AGE, PropertyKind::TimePeriod, "Files modified longer ago are left."),
    Property::new(MIN_SIZE, PropertyKind::DataSize, "Smaller files are left.")
        .required()
        .default("0 B"),
    Property::new(MAX_SIZE, PropertyKind::DataSize, "Larger files are left."),
];

pub(super) struct Settings {
    pub(super) directory: PathBuf,
    pub(super) batch_size: usize,
    pub(super) keep: bool,
    pub(super) recurse: bool,
    pub(super) interval: Duration,
    ignore_hidden: bool,
    file_filter: Option<Pattern>,
    path_filter: Option<Pattern>,
    ages: std::ops::RangeInclusive<Duration>,
    sizes: std::ops::RangeInclusive<u64>,
}

impl Settings {
    pub(super) fn read(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        let period = |name| context.parse(name).map(|p: Option<TimePeriod>| Some(p?.duration()));
        let size = |name| context.parse(name).map(|size: Option<DataSize>| Some(size?.bytes()));
        let ages = period(MIN_AGE)?.unwrap_or_default()..=period(MAX_AGE)?.unwrap_or(Duration::MAX);
        let sizes = size(MIN_SIZE)?.unwrap_or_default()..=size(MAX_SIZE)?.unwrap_or(u64::MAX);
        if ages.is_empty() || sizes.is_empty() {
            let (most, least) =
                if ages.is_empty() { (MAX_AGE, MIN_AGE) } else { (MAX_SIZE, MIN_SIZE) };
            return Err(ProcessError::property(most, format!("it is less than '{least}'")));
        }
        let recurse = context.parse_required(RECURSE)?;
        Ok(Self {
            directory: context.parse_required(DIRECTORY)?,
            batch_size: context.parse_required(BATCH_SIZE)?,
            keep: context.parse_required(KEEP)?,
            recurse,
            interval: period(INTERVAL)?.unwrap_or_default(),
            ignore_hidden: context.parse_required(IGNORE_HIDDEN)?,
            file_filter: Pattern::of(context, FILE_FILTER)?,
            path_filter: Pattern::of(context, PATH_FILTER)?.filter(|_| recurse),
            ages,
            sizes,
        })
    }

    /// `subdirectory` is empty for the input directory itself.
    pub(super) fn selects_name(
        &self,
        subdirectory: &str,
        name: &str,
    ) -> Result<bool, ProcessError> {
        let passes = |filter: &Option<Pattern>, text: &str| match filter {
            Some(filter) => Ok(!text.is_empty() && filter.matches(text)?),
            None => Ok::<_, ProcessError>(true),
        };
        Ok(!(self.ignore_hidden && name.starts_with('.'))
            && passes(&self.file_filter, name)?
            && passes(&self.path_filter, subdirectory)?)
    }

    pub(super) fn selects_file(&self, file: &Metadata) -> bool {
        let age = file.modified.elapsed().unwrap_or_default();
        self.sizes.contains(&file.len) && self.ages.contains(&age)
    }
}
