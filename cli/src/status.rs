//! `stoplog status`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use stoplog_framework::Alert;

use crate::client::{Client, ClientArgs};
use crate::table::{Panel, Row, Totals, draw};
use crate::text::{printable, with_output, write_json};

/// A task that has run this long is worth a note.
pub(crate) const LONG_TASK_SECONDS: u64 = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    client: ClientArgs,
    /// Write the flow's status, the diagnostics and the alerts as one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let client = Client::connect(&args.client)?;
    let flow = client.get("/flow/process-groups/root/status?recursive=true")?;
    let (flow, alerts) = (&flow["processGroupStatus"], alerts(&client)?);
    let diagnostics = &client.get("/system-diagnostics")?["systemDiagnostics"];
    with_output(|out| {
        if args.json {
            let all = json!({
                "processGroupStatus": flow, "systemDiagnostics": diagnostics, "alerts": alerts
            });
            write_json(out, &all)?;
            return Ok(ExitCode::SUCCESS);
        }
        let totals = totals(&diagnostics["aggregateSnapshot"]);
        let mut panel = Panel { queues: Vec::new(), totals, notes: Vec::new() };
        let mut notes = Vec::from_iter(alerts.iter().map(crate::health::line));
        notes.extend(crate::cluster::warning(&client)?);
        gather(&flow["aggregateSnapshot"], "", &mut panel.queues, &mut notes)?;
        let columns = console::Term::stdout().size_checked().map_or(usize::MAX, |it| it.1.into());
        let mut table = draw(&panel, (usize::MAX, columns));
        if !console::colors_enabled() {
            table = console::strip_ansi_codes(&table).into_owned();
        }
        writeln!(out, "{}", table.trim_start_matches('\n'))?;
        notes.iter().try_for_each(|note| writeln!(out, "{}", printable(note)))?;
        Ok(ExitCode::SUCCESS)
    })
}

pub(crate) fn alerts(client: &Client) -> Result<Vec<Alert>> {
    Vec::deserialize(&client.get("/flow/alerts")?["alerts"])
        .context("cannot read the node's alerts")
}

/// The usage of each repository's volume, by name.
pub(crate) fn volumes(diagnostics: &Value) -> [(&'static str, &Value); 3] {
    [
        ("flowfile", &diagnostics["flowFileRepositoryStorageUsage"]),
        ("content", &diagnostics["contentRepositoryStorageUsage"][0]),
        ("provenance", &diagnostics["provenanceRepositoryStorageUsage"][0]),
    ]
}

fn totals(diagnostics: &Value) -> Totals {
    let bytes = |value: &Value| value.as_u64().unwrap_or(0);
    let free = volumes(diagnostics).map(|(_, usage)| {
        bytes(&usage["freeSpaceBytes"]).saturating_add(bytes(&usage["archivedBytes"]))
    });
    Totals {
        memory: (bytes(&diagnostics["usedHeapBytes"]), bytes(&diagnostics["maxHeapBytes"])),
        journal: bytes(&diagnostics["journal"]["sizeBytes"]),
        swap: bytes(&diagnostics["swapBytes"]),
        content: bytes(&diagnostics["contentBytes"]),
        free: free.into_iter().min().unwrap_or(0),
    }
}

/// Collects the queues of a group and of those in it, and what holds its processors up.
fn gather(group: &Value, path: &str, queues: &mut Vec<Row>, notes: &mut Vec<String>) -> Result<()> {
    let members = |kind: &str| {
        let key = format!("{kind}StatusSnapshot");
        let all = group[format!("{key}s")].as_array().into_iter().flatten();
        all.map(move |entity| &entity[&key])
    };
    let name = |member: &Value| format!("{path}{}", member["name"].as_str().unwrap_or_default());
    for queue in members("connection") {
        queues.push(Row::deserialize(queue).context("cannot read a connection's status")?);
    }
    for processor in members("processor") {
        let tasks = processor["runningTaskMillis"].as_array().into_iter().flatten();
        let longest = tasks.filter_map(Value::as_u64).max().unwrap_or(0) / 1000;
        let task = (longest >= LONG_TASK_SECONDS).then(|| crate::table::long_task(longest));
        let reason = processor["problem"].as_str().or(processor["waiting"].as_str());
        let note = task.or(reason.map(str::to_owned));
        notes.extend(note.map(|note| format!("{}: {note}", name(processor))));
    }
    members("processGroup").try_for_each(|it| gather(it, &(name(it) + "/"), queues, notes))
}
