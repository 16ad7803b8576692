//! `stoplog flow`.

mod convert;
mod diff;
mod lint;
mod remote;
mod schema;
mod validate;

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::FlowSnapshot;
use stoplog_framework::Settings;
use stoplog_versioned_flow::{
    Diagnostic, FlowDocument, MAX_JSON_SIZE, Severity, Verdict, read_flow,
};
use tracing::{info, warn};

use crate::check::{exit_code, print};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write any supported flow file as YAML or as NiFi's JSON, on standard output
    Convert(convert::Args),
    /// Say what in a flow file cannot run; exit with 1 if nothing would, and 3 if only a part
    Validate(validate::Args),
    /// Find what in a flow can fill a disk, loop for ever or store a record twice
    Lint(lint::Args),
    /// Compare two flows by what they mean
    Diff(diff::Args),
    /// Write the JSON Schema of flow files, for editors
    Schema,
    /// Turn a running node's flow into that of a file
    Import(remote::Import),
    /// Write a running node's flow, without its secrets, as YAML or as NiFi's JSON
    Export(remote::Export),
    /// List the versions of a running node's flow, or compare two
    History(remote::History),
    /// Return a running node's flow to an earlier version
    Rollback(remote::Rollback),
}

pub(crate) fn run(command: &Command) -> Result<ExitCode> {
    match command {
        Command::Convert(args) => convert::run(args),
        Command::Validate(args) => validate::run(args),
        Command::Lint(args) => Ok(lint::run(args)),
        Command::Diff(args) => Ok(exit_code([diff::run(args)])),
        Command::Schema => schema::run(),
        Command::Import(args) => remote::import(args),
        Command::Export(args) => remote::export(args),
        Command::History(args) => remote::history(args),
        Command::Rollback(args) => remote::rollback(args),
    }
}

/// Reads a flow file of any supported format, whether or not the flow can run.
pub(crate) fn load(path: &Path, registry: &ExtensionRegistry) -> Result<FlowDocument> {
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let is_too_large = file.metadata().is_ok_and(|it| it.len() > MAX_JSON_SIZE.bytes());
    ensure!(!is_too_large, "{name} is over {MAX_JSON_SIZE}, the limit for any flow file");
    Ok(read_flow(&name, file, registry)?)
}

/// Reads a flow that has no mistake, and logs what of it will not run as it would in NiFi.
pub(crate) fn load_to_run(path: &Path, settings: &Settings) -> Result<FlowSnapshot> {
    let registry = crate::extensions();
    let document = load(path, &registry)?;
    let Verdict { diagnostics, left_out } = check(&document, settings, &registry);
    if diagnostics.count(Severity::Error) > 0 {
        return Err(diagnostics.into());
    }
    // The node itself names what it does not start, but for services.
    let mut named_later = left_out.clone();
    let mut groups = vec![&document.flow.flow_contents];
    while let Some(group) = groups.pop() {
        for service in &group.controller_services {
            named_later.remove(&service.identifier);
        }
        groups.extend(&group.process_groups);
    }
    let file = diagnostics.file_name();
    for Diagnostic { severity, line, message, suggestion, subject, .. } in diagnostics.list() {
        let component = subject.as_ref().and_then(|subject| subject.component.as_ref());
        let help = suggestion.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        match severity {
            Severity::Note => info!("{file}:{line}: {message}{help}"),
            _ if component.is_some_and(|it| named_later.contains(it)) => {}
            _ => warn!("{file}:{line}: {message}{help}"),
        }
    }
    if !left_out.is_empty() {
        warn!("{} of {file} cannot start; the rest will", counted(left_out.len(), "component"));
    }
    Ok(document.flow)
}

/// What a node with these settings would make of a flow.
fn check(document: &FlowDocument, settings: &Settings, registry: &ExtensionRegistry) -> Verdict {
    let host = settings.listeners_host();
    document.check(registry, Settings::is_loopback(host).then_some(host))
}

fn counted(count: usize, noun: &str) -> String {
    stoplog_api::counted(count as u64, noun)
}
