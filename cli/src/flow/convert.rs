//! `stoplog flow convert`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use stoplog_versioned_flow::write_yaml;

use crate::extensions;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The flow
    file: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let registry = extensions();
    let document = super::load(&args.file, &registry)?;
    std::io::stdout().write_all(write_yaml(&document.flow, &registry).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
