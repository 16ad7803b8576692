//! `stoplog provenance`: what happened to FlowFiles.

mod filter;
mod history;
mod merge;
mod print;
mod target;
mod tree;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use stoplog_api::counted;
use stoplog_framework::Side;
use stoplog_web::records::{Criteria, Records, Totals};

use crate::client::{ClientArgs, Common};
use crate::text::{Table, with_output, write_json};
use filter::Filter;
pub(crate) use filter::attribute;
use history::{EventName, History};
use merge::Search;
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
        /// The event's id; in a cluster, as ID@NODE
        id: EventName,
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
        /// The event's id; in a cluster, as ID@NODE
        id: EventName,
        /// The content that it took, instead
        #[arg(long)]
        input: bool,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Queue a copy of an event's input where it came from
    Replay {
        /// The event's id; in a cluster, as ID@NODE
        id: EventName,
        #[command(flatten)]
        common: Common,
    },
}

pub(crate) fn run(command: &Command) -> Result<ExitCode> {
    with_output(|out| {
        match command {
            Command::Search { filter, limit, oldest_first, common } => {
                let criteria = Criteria { newest_first: !oldest_first, ..filter.criteria()? };
                search(&criteria, if *limit == 0 { usize::MAX } else { *limit }, common, out)?;
            }
            Command::Show { id, common } => {
                let record = History::for_events(&common.client)?.record(id)?;
                if common.json { write_json(out, &record) } else { print::event(out, &record) }?;
            }
            Command::Lineage { uuid, limit, common } => {
                lineage(&uuid.trim().to_lowercase(), *limit, common, out)?
            }
            Command::Export { to, filter, common } => export(to, &filter.criteria()?, common, out)?,
            Command::Download { id, input, client } => {
                let side = if *input { Side::Input } else { Side::Output };
                History::for_content(client)?.download(id, side, out)?;
            }
            Command::Replay { id, common } => {
                let uuid = History::for_content(&common.client)?.replay(id);
                let uuid = uuid.with_context(|| format!("event {} cannot be replayed", id.id))?;
                match common.json {
                    true => write_json(out, &json!({ "flowFileUuid": uuid })),
                    false => writeln!(out, "queued as {uuid}"),
                }?;
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn search(criteria: &Criteria, limit: usize, common: &Common, out: &mut impl Write) -> Result<()> {
    let (history, mut listed) = (History::for_events(&common.client)?, 0);
    let (members, _) = history.members()?;
    let mut search = Search::new(&history, &members, criteria);
    let mut table = Table::new(print::HEADINGS);
    while listed < limit && search.has_more() {
        let page = search.next_page(limit - listed)?;
        match common.json {
            true => page.iter().try_for_each(|record| write_json(out, record)),
            false => table.write(out, page.iter().map(print::row)),
        }?;
        listed += page.len();
    }
    out.flush()?;
    if search.has_more() {
        eprintln!("That is not all; --limit 0 lists every event that matches.");
    } else if listed == 0 {
        eprintln!("No event matches. Values are compared whole and exactly.");
    }
    for (member, extent) in search.extents() {
        let place = member.map(|member| format!("Node {}: ", member.name()));
        print::limits(&place.unwrap_or_default(), extent, listed == 0);
    }
    Ok(())
}

fn lineage(uuid: &str, limit: usize, common: &Common, out: &mut impl Write) -> Result<()> {
    let history = History::for_events(&common.client)?;
    // The node gathers a lineage itself. This only names those that it cannot ask.
    history.members()?;
    let Records { records, has_more, extent, .. } = history.lineage(uuid, limit)?;
    match common.json {
        true => records.iter().try_for_each(|record| write_json(out, record)),
        false => tree::write(out, &records, uuid),
    }?;
    out.flush()?;
    if has_more {
        eprintln!(
            "There is more than these {}; raise --limit.",
            counted(records.len() as u64, "event")
        );
    }
    print::limits("", &extent, records.is_empty());
    ensure!(has_more || !records.is_empty(), "no event of a FlowFile {uuid:?} is kept");
    Ok(())
}

fn export(to: &str, criteria: &Criteria, common: &Common, out: &mut impl Write) -> Result<()> {
    let settings = common.client.node.settings()?;
    // A target that is wrong is refused before a stopped node's data is opened.
    target::open(to, &settings)?;
    let history = History::for_events(&common.client)?;
    let ((members, is_whole), mut sum) = (history.members()?, Totals::default());
    for member in members {
        let totals = history.export(member.as_ref(), criteria, target::open(to, &settings)?)?;
        sum.events += totals.events;
        sum.files += totals.files;
        sum.missed += totals.missed;
    }
    report_export(sum, common, out)?;
    ensure!(is_whole, "the export lacks the events of the nodes that could not be asked");
    Ok(())
}

fn report_export(totals: Totals, common: &Common, out: &mut impl Write) -> Result<()> {
    if common.json {
        return Ok(write_json(out, &totals)?);
    }
    let Totals { events, files, missed } = totals;
    writeln!(out, "exported {} in {}", counted(events, "event"), counted(files, "file"))?;
    if missed > 0 {
        writeln!(
            out,
            "{} since the oldest had already left the repository",
            counted(missed, "event")
        )?;
    }
    Ok(())
}
