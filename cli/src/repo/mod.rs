//! `stoplog repo`: the data of a stopped node.

mod contents;
mod damage;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::json;
use stoplog_api::counted;
use stoplog_framework::offline::{DataDirectory, QueueReport, Report, Role, Verdict};
use stoplog_framework::{Node, NodeError};

use crate::extensions;
use crate::node_args::NodeArgs;
use crate::text::{printable, with_output, write_json};

const REPAIRABLE: u8 = 3;
const NEEDS_BACKUP: u8 = 4;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what each queue holds and pins, and which attributes weigh most
    Inspect {
        #[command(flatten)]
        common: Common,
        /// List the FlowFiles of one connection, or the dead letters of one processor
        #[arg(long, value_name = "NAME")]
        list: Option<String>,
    },
    /// Check every checksum; exits with 3 if a repair is needed, and 4 if a backup is
    Verify(Common),
    /// Say what setting the damage aside would lose and, with --yes, do it
    Repair {
        #[command(flatten)]
        common: Common,
        /// Accept the loss. The damaged files are kept in a quarantine
        #[arg(long)]
        yes: bool,
    },
    /// Return a processor's dead letters to the connections that they came from
    Requeue {
        /// The processor's name or identifier
        name: String,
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
        let verdict = match command {
            Command::Inspect { common, list: None } => inspect(common, out),
            Command::Inspect { common, list: Some(name) } => list(common, name, out),
            Command::Verify(common) => verify(common, out),
            Command::Repair { common, yes } => repair(common, *yes, out),
            Command::Requeue { name, common } => requeue(common, name, out),
        };
        Ok(match verdict? {
            Verdict::Clean => ExitCode::SUCCESS,
            Verdict::Repairable => ExitCode::from(REPAIRABLE),
            Verdict::NeedsBackup => ExitCode::from(NEEDS_BACKUP),
        })
    })
}

/// Adds the way on to an error that damage has caused.
pub(crate) fn point_to_verify(error: anyhow::Error, node: &NodeArgs) -> anyhow::Error {
    match error.downcast_ref::<NodeError>().is_some_and(NodeError::is_damage) {
        true => anyhow!("{error:#}\n{}", advice_to_verify(node)),
        false => error,
    }
}

fn advice_to_verify(node: &NodeArgs) -> String {
    format!(
        "To see what is damaged and what a repair would lose, run: stoplog repo verify {}",
        node.as_advice()
    )
}

impl Common {
    fn open(&self) -> Result<DataDirectory> {
        Ok(DataDirectory::open(&self.node.settings()?)?)
    }
}

fn inspect(common: &Common, out: &mut impl Write) -> Result<Verdict> {
    let report = common.open()?.inspect()?;
    if common.json {
        write_json(out, &report)?;
        return Ok(report.verdict);
    }
    if report.verdict != Verdict::NeedsBackup {
        contents::write(out, &report)?;
    }
    if report.verdict != Verdict::Clean {
        writeln!(out, "\nThere is damage, and what it has taken is not shown.")?;
        writeln!(out, "{}", advice_to_verify(&common.node))?;
    }
    Ok(report.verdict)
}

fn list(common: &Common, name: &str, out: &mut impl Write) -> Result<Verdict> {
    let data = common.open()?;
    let report = data.inspect()?;
    if report.verdict != Verdict::Clean {
        eprintln!(
            "There is damage, and what it has taken is not listed.\n{}",
            advice_to_verify(&common.node)
        );
    }
    if report.verdict == Verdict::NeedsBackup {
        return Ok(report.verdict);
    }
    let queue = find(&report, name, "queue", |_| true)?;
    data.list(queue.number, |flowfile| {
        if !common.json {
            return contents::write_flowfile(out, flowfile);
        }
        let attributes: BTreeMap<_, _> = flowfile.attributes.iter().collect();
        let (size, queued) = (flowfile.size(), flowfile.placement.date);
        write_json(out, &json!({ "size": size, "queuedAt": queued, "attributes": attributes }))
    })?;
    Ok(report.verdict)
}

/// The one queue of those that are `wanted` with this name or identifier.
fn find<'a>(
    report: &'a Report,
    name: &str,
    kind: &str,
    wanted: impl Fn(&&QueueReport) -> bool,
) -> Result<&'a QueueReport> {
    let typed = name.replace("->", "→");
    let queues: Vec<_> = report.queues.iter().filter(wanted).collect();
    let is_named =
        |queue: &&QueueReport| [name, &typed].contains(&&*queue.name) || queue.identifier == name;
    let lines = |queues: &[&QueueReport]| -> String {
        let line = |queue: &&QueueReport| {
            format!("\n  {} ({})", printable(&queue.name), printable(&queue.identifier))
        };
        queues.iter().map(line).collect()
    };
    match queues.iter().copied().filter(is_named).collect::<Vec<_>>()[..] {
        [queue] => Ok(queue),
        [] if queues.is_empty() => bail!("there is no {kind}"),
        [] => bail!("no {kind} is called {name:?}; there are:{}", lines(&queues)),
        ref several => bail!("{name:?} names several; give an identifier:{}", lines(several)),
    }
}

fn verify(common: &Common, out: &mut impl Write) -> Result<Verdict> {
    let report = common.open()?.verify()?;
    let next =
        format!("To accept that, run: stoplog repo repair --yes {}", common.node.as_advice());
    match common.json {
        true => write_json(out, &report)?,
        false => damage::write(out, &report, &next)?,
    }
    Ok(report.verdict)
}

fn repair(common: &Common, yes: bool, out: &mut impl Write) -> Result<Verdict> {
    if !yes {
        return verify(common, out);
    }
    let repaired = DataDirectory::open(&common.node.settings_to_write()?)?.repair()?;
    match common.json {
        true => write_json(out, &repaired)?,
        false => damage::write_repaired(out, &repaired)?,
    }
    Ok(match repaired.report.verdict {
        Verdict::Repairable => Verdict::Clean,
        other => other,
    })
}

fn requeue(common: &Common, name: &str, out: &mut impl Write) -> Result<Verdict> {
    let report = common.open()?.inspect()?;
    ensure!(!report.loses_uncounted, "the journal is damaged\n{}", advice_to_verify(&common.node));
    let is_wanted = |queue: &&QueueReport| queue.role == Role::DeadLetters;
    let letters = find(&report, name, "processor with dead letters", is_wanted)?;
    let node = Node::open(common.node.settings_to_write()?, extensions(), |_| {});
    let node = node.map_err(|error| point_to_verify(error.into(), &common.node))?;
    let requeued = node.requeue_dead_letters(&letters.identifier)?;
    node.shut_down()?;
    match common.json {
        true => write_json(out, &json!({ "requeued": requeued }))?,
        false => writeln!(
            out,
            "Requeued {} for {}.",
            counted(requeued, "dead letter"),
            printable(&letters.name)
        )?,
    }
    Ok(Verdict::Clean)
}
