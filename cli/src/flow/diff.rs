//! `stoplog flow diff`.

use std::path::PathBuf;

use anyhow::Result;
use stoplog_versioned_flow::diff::diff;

use crate::check::{print, print_json};
use crate::extensions;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The flow as it was
    before: PathBuf,
    /// The flow as it is now, in any format
    after: PathBuf,
    /// Also list moves on the canvas and new identifiers, and count them as differences
    #[arg(long)]
    all: bool,
    /// Write JSON
    #[arg(long)]
    json: bool,
}

/// Whether the flows are the same.
pub(crate) fn run(args: &Args) -> Result<bool> {
    let registry = extensions();
    let before = super::load(&args.before, &registry)?.flow;
    let after = super::load(&args.after, &registry)?.flow;
    let diff = diff(&before, &after, &registry);
    match (args.json, args.all) {
        (true, _) => print_json(&diff),
        (false, true) => print(format_args!("{diff:#}")),
        (false, false) => print(&diff),
    }?;
    let looks_the_same = diff.canvas.is_empty() && diff.identifiers.is_empty();
    Ok(diff.is_same() && (looks_the_same || !args.all))
}
