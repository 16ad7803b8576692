//! The properties by which GetFile and ListFile choose files.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use stoplog_api::PropertyKind::Regex;
use stoplog_api::{
    ComponentContext, Millis, ProcessContext, ProcessError, PropertyDescriptor as Property,
};
use stoplog_kit::files::bounds;
pub(crate) use stoplog_kit::files::{MAX_AGE, MAX_SIZE, MIN_AGE, MIN_SIZE};
use stoplog_kit::property::{flag, template, with_default};
use stoplog_kit::{Escaped, Pattern};
use stoplog_storage::{Disk, EntryKind, Metadata};

use super::listing::{self, Listing};
use super::source::Setback;

pub(crate) const DIRECTORY: Property =
    template("Input Directory", "The directory to search.").required();
pub(crate) const FILE_FILTER: Property = with_default(
    "File Filter",
    Regex,
    r"[^\.].*",
    "Only files whose whole name matches are chosen.",
);
pub(crate) const PATH_FILTER: Property = Property::new(
    "Path Filter",
    Regex,
    "Only files in subdirectories whose path matches are chosen.",
);
pub(crate) const RECURSE: Property =
    flag("Recurse Subdirectories", true, "Whether subdirectories are searched too.");
pub(crate) const IGNORE_HIDDEN: Property =
    flag("Ignore Hidden Files", true, "Whether names that begin with a dot are passed over.");

pub(crate) struct Selection {
    pub(crate) directory: PathBuf,
    pub(crate) ages: RangeInclusive<Millis>,
    /// Whether a path filter is tried on the input directory itself, whose path is empty. NiFi's
    /// ListFile does so, while its GetFile passes those files over.
    pub(crate) filters_top: bool,
    recurse: bool,
    ignore_hidden: bool,
    file_filter: Option<Pattern>,
    path_filter: Option<Pattern>,
    sizes: RangeInclusive<u64>,
}

pub(crate) fn bad_directory(cause: impl std::fmt::Display) -> ProcessError {
    ProcessError::property(DIRECTORY.name, Escaped(cause))
}

impl Selection {
    fn parse(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        let (ages, sizes) = bounds(context)?;
        let recurse = context.parse_required(RECURSE.name)?;
        Ok(Self {
            directory: context.parse_required(DIRECTORY.name)?,
            filters_top: false,
            recurse,
            ignore_hidden: context.parse_required(IGNORE_HIDDEN.name)?,
            file_filter: Pattern::of(context, FILE_FILTER.name)?,
            path_filter: Pattern::of(context, PATH_FILTER.name)?.filter(|_| recurse),
            ages,
            sizes,
        })
    }

    pub(crate) fn read(context: &dyn ProcessContext, disk: &Disk) -> Result<Self, ProcessError> {
        let selection = Self::parse(context)?;
        let root = &selection.directory;
        if disk.metadata(root).map_err(bad_directory)?.kind != EntryKind::Directory {
            return Err(bad_directory(format_args!("{} is not a directory", root.display())));
        }
        if listing::is_within(disk, root, &listing::identities(disk, &context.node_directories())) {
            return Err(bad_directory(format_args!(
                "{} holds the node's own data",
                root.display()
            )));
        }
        Ok(selection)
    }

    pub(crate) fn list(
        &self,
        context: &dyn ProcessContext,
        disk: &Disk,
    ) -> Result<Listing, ProcessError> {
        let own = listing::identities(disk, &context.node_directories());
        Listing::begin(disk, &self.directory, self.recurse, own).map_err(bad_directory)
    }

    /// The subdirectory and the name of a file that the filters choose.
    pub(crate) fn choose<'a>(
        &self,
        relative: &'a Path,
    ) -> Result<Option<(&'a str, &'a str)>, Setback> {
        let text = relative.to_string_lossy();
        let (subdirectory, name) = text.rsplit_once('/').unwrap_or(("", &text));
        if !self.selects_name(subdirectory, name)? {
            return Ok(None);
        }
        let not_text = || Setback::File("its name is not UTF-8; rename it".to_owned());
        let text = relative.to_str().ok_or_else(not_text)?;
        Ok(Some(text.rsplit_once('/').unwrap_or(("", text))))
    }

    /// `subdirectory` is empty for the input directory itself.
    fn selects_name(&self, subdirectory: &str, name: &str) -> Result<bool, ProcessError> {
        let passes = |filter: &Option<Pattern>, text: &str| match filter {
            Some(filter) => Ok((self.filters_top || !text.is_empty()) && filter.matches(text)?),
            None => Ok::<_, ProcessError>(true),
        };
        Ok(!(self.ignore_hidden && name.starts_with('.'))
            && passes(&self.file_filter, name)?
            && passes(&self.path_filter, subdirectory)?)
    }

    pub(crate) fn selects_file(&self, file: &Metadata) -> bool {
        let age = file.modified.elapsed().unwrap_or_default().as_millis() as Millis;
        self.sizes.contains(&file.len) && self.ages.contains(&age)
    }
}
