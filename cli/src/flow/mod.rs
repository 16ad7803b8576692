//! `stoplog flow`.

mod convert;

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use stoplog_api::ExtensionRegistry;
use stoplog_versioned_flow::{FlowDocument, read_flow};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write any supported flow file as YAML, on standard output
    Convert(convert::Args),
}

pub(crate) fn run(command: &Command) -> Result<ExitCode> {
    match command {
        Command::Convert(args) => convert::run(args),
    }
}

/// Reads a flow file of any supported format, whether or not the flow can run.
pub(crate) fn load(path: &Path, registry: &ExtensionRegistry) -> Result<FlowDocument> {
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    Ok(read_flow(&name, file, registry)?)
}
