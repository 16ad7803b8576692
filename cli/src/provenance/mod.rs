//! `stoplog provenance`: what happened to FlowFiles.

mod filter;
mod print;
mod target;
mod tree;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use stoplog_framework::repository::Repository;
use stoplog_framework::{Node, Settings, Side};
use stoplog_provenance::{Event, ProvenanceStore, Query};
use stoplog_provenance_export::{Export, Record};

use crate::extensions;
use crate::node_args::NodeArgs;
use crate::text::{count, with_output, write_json};
use filter::Filter;
pub(crate) use target::{check_export, schedule_export};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List events, the newest first
    Search {
        #[command(flatten)]
        filter: Filter,
        /// The most events to list; 0 for all
        #[arg(long, default_value_t = 100)]
        limit: usize,
        /// Start at the oldest
        #[arg(long)]
        oldest_first: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Show one event, with its attributes before and after
    Show {
        /// The event's id
        id: u64,
        #[command(flatten)]
        common: Common,
    },
    /// Draw what happened to a FlowFile, its ancestors and its descendants
    Lineage {
        /// The FlowFile's uuid
        uuid: String,
        /// The most events to draw
        #[arg(long, default_value_t = 1000)]
        limit: usize,
        #[command(flatten)]
        common: Common,
    },
    /// Write events as zstd JSON Lines
    Export {
        /// A directory, or s3://bucket/prefix
        #[arg(long, value_name = "TARGET")]
        to: String,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        common: Common,
    },
    /// Write the content that an event left to standard output
    Download {
        /// The event's id
        id: u64,
        /// The content that it took, instead
        #[arg(long)]
        input: bool,
        #[command(flatten)]
        node: NodeArgs,
    },
    /// Queue a copy of an event's input where it came from
    Replay {
        /// The event's id
        id: u64,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub(crate) struct Common {
    #[command(flatten)]
    node: NodeArgs,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(command: &Command) -> Result<ExitCode> {
    with_output(|out| {
        match command {
            Command::Search { filter, limit, oldest_first, common } => {
                let query = Query { newest_first: !oldest_first, ..filter.query()? };
                search(query, if *limit == 0 { usize::MAX } else { *limit }, common, out)?;
            }
            Command::Show { id, common } => {
                let record = Record::from(&find(open(&common.node)?.provenance(), *id)?);
                if common.json { write_json(out, &record) } else { print::event(out, &record) }?;
            }
            Command::Lineage { uuid, limit, common } => {
                lineage(&uuid.trim().to_lowercase(), *limit, common, out)?
            }
            Command::Export { to, filter, common } => export(to, filter.query()?, common, out)?,
            Command::Download { id, input, node } => {
                let (node, side) =
                    (open_node(node)?, if *input { Side::Input } else { Side::Output });
                let event = find(node.provenance(), *id)?;
                io::copy(&mut node.download(&event, side, "stoplog provenance download")?, out)?;
            }
            Command::Replay { id, common } => {
                let node = open_node(&common.node)?;
                let uuid = node.replay(&find(node.provenance(), *id)?);
                let uuid = uuid.with_context(|| format!("event {id} cannot be replayed"))?;
                match common.json {
                    true => write_json(out, &json!({ "flowFileUuid": uuid })),
                    false => writeln!(out, "queued as {uuid}"),
                }?;
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// Looking must not cost history, as it would if the node's own limits are not the defaults.
fn settings(node: &NodeArgs) -> Result<Settings> {
    let settings = node.settings()?.keeping_all_history();
    let path = settings.provenance_path();
    ensure!(path.exists(), "{} does not exist; name the node's with --data-dir", path.display());
    Ok(settings)
}

/// After a crash this recovers the node's data, as the last events are only in its journal.
fn open(node: &NodeArgs) -> Result<Repository> {
    Ok(Repository::open(&settings(node)?, |_| {})?)
}

fn open_node(node: &NodeArgs) -> Result<Node> {
    Ok(Node::open(settings(node)?, extensions(), |_| {})?)
}

fn find(store: &ProvenanceStore, id: u64) -> Result<Event> {
    let missing = if id < store.cursor() { "is no longer kept" } else { "has not happened" };
    store.event(id)?.with_context(|| format!("event {id} {missing}"))
}

fn search(mut query: Query, limit: usize, common: &Common, out: &mut impl Write) -> Result<()> {
    let (repository, mut listed, mut table) = (open(&common.node)?, 0, print::Table::default());
    let mut rest = Some(query.ids.clone());
    while let Some(ids) = rest.clone().filter(|_| listed < limit) {
        (query.ids, query.limit) = (ids, (limit - listed).min(1000));
        let page = repository.provenance().search(&query)?;
        let records: Vec<_> = page.events.iter().map(Record::from).collect();
        match common.json {
            true => records.iter().try_for_each(|record| write_json(out, record)),
            false => table.write(out, &records),
        }?;
        (listed, rest) = (listed + records.len(), page.rest);
    }
    out.flush()?;
    if rest.is_some() {
        eprintln!("That is not all; --limit 0 lists every event that matches.");
    } else if listed == 0 {
        eprintln!("No event matches. Values are compared whole and exactly.");
    }
    print::limits(&repository.provenance().stats(), listed == 0);
    Ok(())
}

fn lineage(uuid: &str, limit: usize, common: &Common, out: &mut impl Write) -> Result<()> {
    let repository = open(&common.node)?;
    let lineage = repository.provenance().lineage(uuid, limit)?;
    let records: Vec<_> = lineage.events.iter().map(Record::from).collect();
    match common.json {
        true => records.iter().try_for_each(|record| write_json(out, record)),
        false => tree::write(out, &records, uuid),
    }?;
    out.flush()?;
    if lineage.is_partial {
        eprintln!(
            "There is more than these {}; raise --limit.",
            count(records.len() as u64, "event")
        );
    }
    print::limits(&repository.provenance().stats(), records.is_empty());
    ensure!(lineage.is_partial || !records.is_empty(), "no event of a FlowFile {uuid:?} is kept");
    Ok(())
}

fn export(to: &str, query: Query, common: &Common, out: &mut impl Write) -> Result<()> {
    let target = target::open(to, &settings(&common.node)?)?;
    let repository = open(&common.node)?;
    let done = Export::once(repository.provenance().clone(), query, target).run()?;
    let (events, files, missed) = (done.events, done.files, done.missed);
    if common.json {
        return Ok(write_json(
            out,
            &json!({ "events": events, "files": files, "missed": missed }),
        )?);
    }
    writeln!(out, "exported {} in {}", count(events, "event"), count(files, "file"))?;
    if missed > 0 {
        writeln!(
            out,
            "{} since the oldest had already left the repository",
            count(missed, "event")
        )?;
    }
    Ok(())
}
