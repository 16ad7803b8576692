//! Parameter values from the node's environment and from its files.

use std::env::VarError;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use stoplog_api::DataSize;
use stoplog_api::flow::{FlowSnapshot, VersionedParameterContext};
use stoplog_expression::is_node_credential;
use stoplog_storage::{EntryKind, OpenMode, StorageError};
use stoplog_versioned_flow::{Source, Surroundings};

use crate::Settings;

const LARGEST_FILE: DataSize = DataSize::from_mb(1);
const LARGEST_TOTAL: DataSize = DataSize::from_mb(16);

/// The values that have been read. They are kept, so that a file that has changed on disk does not
/// make an unrelated edit restart its users.
#[derive(Default)]
pub(super) struct Sources(HashMap<Source, Arc<str>>);

impl Sources {
    /// Has the files of this context read again.
    pub(super) fn forget(&mut self, context: &VersionedParameterContext) {
        for path in context.parameters.iter().filter_map(|parameter| parameter.from_file.clone()) {
            self.0.remove(&Source::File(path));
        }
    }

    pub(super) fn surroundings(
        &mut self,
        flow: &FlowSnapshot,
        settings: &Settings,
    ) -> Surroundings {
        let (mut earlier, mut total) = (std::mem::take(&mut self.0), 0);
        Surroundings::on_node(flow, |source| {
            if let Some(value) = self.0.get(source) {
                return Ok(Arc::clone(value));
            } else if total > LARGEST_TOTAL.bytes() {
                return Err(format!("such values are over {LARGEST_TOTAL} together"));
            }
            let value = earlier.remove(source).map_or_else(|| read(source, settings), Ok)?;
            total += value.len() as u64;
            self.0.insert(source.clone(), Arc::clone(&value));
            Ok(value)
        })
    }
}

fn read(source: &Source, settings: &Settings) -> Result<Arc<str>, String> {
    let value = match source {
        Source::Environment(name) => std::env::var(name).map_err(|cause| match cause {
            VarError::NotPresent => "it is not set",
            VarError::NotUnicode(_) => "it is not UTF-8",
        })?,
        Source::File(path) => read_file(Path::new(path), settings)?,
    };
    Ok(value.into())
}

fn read_file(path: &Path, settings: &Settings) -> Result<String, String> {
    const OWN: &str = "it holds the node's own credentials";
    let failed = |cause: StorageError| match cause {
        StorageError::Io { cause, .. } => format!("it cannot be read: {cause}"),
        other => other.to_string(),
    };
    let metadata = settings.disk.metadata(path).map_err(failed)?;
    // What lies under /proc, such as the node's environment, also has no length.
    if metadata.kind != EntryKind::File || metadata.len == 0 {
        return Err("it is empty or not a regular file".to_owned());
    } else if metadata.len > LARGEST_FILE.bytes() {
        return Err(format!("it is larger than {LARGEST_FILE}"));
    } else if is_among_secrets(metadata.identity, settings) {
        return Err(OWN.to_owned());
    }
    let mut bytes = vec![0; metadata.len as usize];
    let file = settings.disk.open(path, OpenMode::Read).map_err(failed)?;
    file.read_exact_at(&mut bytes, 0).map_err(failed)?;
    let text = String::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    if text.lines().any(sets_a_credential) {
        return Err(OWN.to_owned());
    }
    let line = text.strip_suffix("\r\n").or_else(|| text.strip_suffix('\n'));
    Ok(line.unwrap_or(text).to_owned())
}

/// By identity, so that no link or other spelling of a path leads there.
fn is_among_secrets(identity: (u64, u64), settings: &Settings) -> bool {
    let (disk, directory) = (&settings.disk, settings.secrets_path());
    let mut entries = disk.list(&directory).into_iter().flatten().flatten();
    entries
        .any(|it| disk.metadata(&directory.join(it.name)).is_ok_and(|it| it.identity == identity))
}

/// Whether this is a line of `nifi.properties`, or of a file of environment variables, with one.
fn sets_a_credential(line: &str) -> bool {
    let line = line.trim_start();
    let setting = line.strip_prefix("export ").unwrap_or(line).split_once(['=', ':', ' ', '\t']);
    setting.is_some_and(|(name, _)| is_node_credential(name))
}
