//! `stoplog flow convert`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use stoplog_versioned_flow::sensitive::Secrets;
use stoplog_versioned_flow::{MAX_FILE_SIZE, MAX_JSON_SIZE, write_json, write_yaml};

use crate::extensions;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Stoplog's YAML, NiFi's flow definition or flow.json.gz, a Registry snapshot, or MiNiFi's
    /// config.yml
    file: PathBuf,
    /// The format to write
    #[arg(long, value_name = "FORMAT", default_value = "yaml")]
    to: Target,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// Stoplog's YAML
    Yaml,
    /// The flow definition that NiFi imports
    Json,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let registry = extensions();
    let mut flow = super::load(&args.file, &registry)?.into_flow_as_written();
    let mut secrets = 0;
    flow.rewrite_secrets(&registry, &mut |_| {
        secrets += 1;
        None
    });
    let (text, limit) = match args.to {
        Target::Yaml => (write_yaml(&flow, &registry), MAX_FILE_SIZE),
        Target::Json => (write_json(&flow, &registry), MAX_JSON_SIZE),
    };
    super::print(&text)?;
    if secrets > 0 {
        let values = super::counted(secrets, "sensitive value");
        eprintln!("note: left out {values}; supply secrets through parameters");
    }
    if text.len() as u64 > limit.bytes() {
        eprintln!(
            "warning: the result is over {limit}, the most that Stoplog reads in that format"
        );
    }
    Ok(ExitCode::SUCCESS)
}
