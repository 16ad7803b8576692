//! `stoplog flow validate`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use stoplog_versioned_flow::{Diagnostics, Severity, Verdict};

use super::counted;
use crate::extensions;
use crate::node_args::NodeArgs;

/// The exit code of a flow that runs only in part.
const PARTIAL: u8 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The flow, in any supported format
    file: PathBuf,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let (registry, settings) = (extensions(), args.node.unchecked()?);
    let (format, Verdict { diagnostics, left_out }) = match super::load(&args.file, &registry) {
        Ok(document) => (Some(document.format), super::check(&document, &settings, &registry)),
        Err(error) => {
            let diagnostics = error.downcast::<Diagnostics>()?;
            (None, Verdict { diagnostics, left_out: Default::default() })
        }
    };
    let [errors, warnings] = [Severity::Error, Severity::Warning].map(|it| diagnostics.count(it));
    let (outcome, code, summary) = match (errors, warnings, left_out.len()) {
        (1.., ..) => ("refused", 1, format!("{}; nothing would start", counted(errors, "error"))),
        (_, 0, _) => ("runs", 0, "the whole flow can run".to_owned()),
        (.., 0) => {
            ("partial", PARTIAL, format!("{}; the rest can run", counted(warnings, "warning")))
        }
        (.., invalid) => {
            let (warnings, invalid) = (counted(warnings, "warning"), counted(invalid, "component"));
            ("partial", PARTIAL, format!("{warnings}; {invalid} cannot start, and the rest can"))
        }
    };
    let text = if args.json {
        serde_json::to_string_pretty(&json!({
            "file": diagnostics.file_name(),
            "format": format,
            "outcome": outcome,
            "leftOut": left_out,
            "findings": diagnostics.list(),
            "notListed": diagnostics.not_listed(),
        }))?
    } else {
        let findings: String = diagnostics.rendered().map(|finding| finding + "\n\n").collect();
        let more = match diagnostics.not_listed() {
            0 => String::new(),
            more => format!("and at least {more} more\n\n"),
        };
        format!("{findings}{more}{}: {summary}", diagnostics.file_name())
    };
    super::print(&(text + "\n"))?;
    Ok(ExitCode::from(code))
}
