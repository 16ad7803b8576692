//! The options that say which node a command is about.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use stoplog_api::DataSize;
use stoplog_framework::Settings;

const LARGEST_PROPERTIES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct NodeArgs {
    /// The directory that holds the node's repositories
    #[arg(long, value_name = "DIR", default_value = "data")]
    data_dir: PathBuf,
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
        format!("--data-dir {}{settings}", self.data_dir.display())
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::new(&self.data_dir);
        if let Some(path) = &self.properties {
            let text = read_text(path, LARGEST_PROPERTIES)?;
            settings.read_properties(&path.display().to_string(), &text)?;
        }
        for setting in &self.overrides {
            let (key, value) = (setting.split_once('='))
                .with_context(|| format!("--set {setting:?}: a setting is written KEY=VALUE"))?;
            settings.set(key, value, "--set")?;
        }
        settings.check()?;
        Ok(settings)
    }
}

/// Reads a UTF-8 file of at most `limit` bytes.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    let limit_text = DataSize::from_bytes(limit);
    ensure!(bytes.len() as u64 <= limit, "{name} is larger than the limit of {limit_text}");
    String::from_utf8(bytes).with_context(|| format!("{name} must be saved as UTF-8"))
}
