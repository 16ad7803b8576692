//! The options that say which node a command is about.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use stoplog_api::DataSize;
use stoplog_framework::Settings;

const LARGEST_PROPERTIES: u64 = 1 << 20;
const ROOT: u32 = 0;

#[derive(clap::Args)]
pub(crate) struct NodeArgs {
    /// The directory that holds the node's repositories [default: data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A nifi.properties file to take settings from
    #[arg(long, value_name = "FILE")]
    properties: Option<PathBuf>,
    /// A setting, which overrides the file's; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

impl NodeArgs {
    /// How to name the same node to another command. Settings may be secret, so none is repeated.
    pub(crate) fn as_advice(&self) -> String {
        let has_settings = self.properties.is_some() || !self.overrides.is_empty();
        let settings = if has_settings { " (with the same settings)" } else { "" };
        format!("--data-dir {}{settings}", self.data_dir().display())
    }

    /// The settings, if a node may start with them.
    pub(crate) fn settings(&self) -> Result<Settings> {
        let settings = self.unchecked()?;
        settings.check()?;
        Ok(settings)
    }

    /// The same, unless this would leave root's files among those of a node that runs as another
    /// user, who could then not start it.
    pub(crate) fn settings_to_write(&self) -> Result<Settings> {
        let settings = self.settings()?;
        let repository = settings.flowfile_path();
        let lock = repository.join("lock");
        let Ok(owner) = lock.metadata().map(|found| found.uid()) else { return Ok(settings) };
        // Tried, as some network volumes give root's files to another user.
        let writes_as_root = || {
            let trial = tempfile::tempfile_in(&repository).and_then(|file| file.metadata());
            trial.is_ok_and(|made| made.uid() == ROOT)
        };
        ensure!(
            owner == ROOT || !writes_as_root(),
            "{} belongs to user {owner}, who could not use files that root writes there; run this \
             as that user, as with: runuser -u \"$(id -nu {owner})\" -- stoplog …",
            repository.display()
        );
        Ok(settings)
    }

    pub(crate) fn unchecked(&self) -> Result<Settings> {
        let mut settings = Settings::new(self.data_dir());
        if let Some(path) = &self.properties {
            settings
                .read_properties(&path.display().to_string(), read(path, LARGEST_PROPERTIES)?)?;
        }
        for setting in &self.overrides {
            let (key, value) = setting.split_once('=').with_context(|| {
                // What follows the key may be a secret.
                let key = setting.split([' ', ':']).next().unwrap_or_default();
                format!("--set {key:?}: a setting is written KEY=VALUE")
            })?;
            settings.set(key, value, "--set")?;
        }
        Ok(settings)
    }

    fn data_dir(&self) -> &Path {
        self.data_dir.as_deref().unwrap_or(Path::new("data"))
    }

    pub(crate) fn names_a_data_directory(&self) -> bool {
        self.data_dir.is_some()
    }
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    let limit_text = DataSize::from_bytes(limit);
    ensure!(bytes.len() as u64 <= limit, "{name} is larger than the limit of {limit_text}");
    Ok(bytes)
}
