//! `stoplog flow schema`.

use std::process::ExitCode;

use anyhow::Result;
use stoplog_versioned_flow::json_schema;

use crate::check::print_json;
use crate::extensions;

pub(crate) fn run() -> Result<ExitCode> {
    print_json(&json_schema(&extensions()))?;
    Ok(ExitCode::SUCCESS)
}
