//! Damage and its repair, in words.

use std::io::{self, Write};

use stoplog_api::counted;
use stoplog_framework::offline::{Cost, Finding, Repaired, Report, Verdict};

use crate::table::size;
use crate::text::printable;

/// Writes what a check has found. `next` says how to repair it.
pub(super) fn write(out: &mut impl Write, report: &Report, next: &str) -> io::Result<()> {
    write_findings(out, report)?;
    if report.verdict == Verdict::Repairable {
        let (kept, copied) =
            (counted(report.flowfiles(), "FlowFile"), size(report.quarantine_bytes));
        writeln!(out, "A repair would keep {kept} and lose {}.", loss(report))?;
        writeln!(out, "It would copy {copied} to a quarantine. Nothing has been changed.\n{next}")?;
    }
    Ok(())
}

pub(super) fn write_repaired(out: &mut impl Write, repaired: &Repaired) -> io::Result<()> {
    let report = &repaired.report;
    write_findings(out, report)?;
    if report.verdict == Verdict::Repairable {
        writeln!(
            out,
            "Repaired: kept {} and lost {}.",
            counted(report.flowfiles(), "FlowFile"),
            loss(report)
        )?;
        writeln!(out, "The files as they were, which you may delete, are in:")?;
    }
    repaired.quarantines.iter().try_for_each(|path| writeln!(out, "  {}", printable(path)))
}

fn loss(report: &Report) -> String {
    match (report.lost, report.loses_uncounted) {
        (0, false) => "none".to_owned(),
        (lost, false) => lost.to_string(),
        (0, true) => "those that only the unreadable records tell of".to_owned(),
        (lost, true) => format!("{lost}, besides those that only the unreadable records tell of"),
    }
}

fn write_findings(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for finding in &report.damage {
        let (file, reason) = (printable(&finding.file), printable(&finding.reason));
        match finding.cost {
            Cost::Miscount => writeln!(out, "{file}: {reason}")?,
            _ => writeln!(out, "{file} is damaged at offset {}: {reason}", finding.offset)?,
        }
        writeln!(out, "  {}", consequence(finding, report))?;
        for example in &finding.examples {
            let place =
                example.offset.map(|offset| format!("  (offset {offset})")).unwrap_or_default();
            writeln!(
                out,
                "    {}  {}{place}",
                printable(&example.uuid),
                printable(&example.filename)
            )?;
        }
        let unnamed = finding.flowfiles - finding.examples.len() as u64;
        if unnamed > 0 && !finding.examples.is_empty() {
            writeln!(out, "    and {unnamed} more")?;
        }
        writeln!(out)?;
    }
    if report.unlisted_damage > 0 {
        writeln!(out, "Not shown: damage in {}.\n", counted(report.unlisted_damage, "more place"))?;
    }
    match report.verdict {
        Verdict::Clean => writeln!(
            out,
            "No damage found in {} and their content.",
            counted(report.flowfiles(), "FlowFile")
        ),
        Verdict::Repairable => Ok(()),
        Verdict::NeedsBackup => writeln!(
            out,
            "This cannot be repaired, and nothing has been changed. Restore the data directory from a\n\
             backup, or move it aside and start anew. The content files can still be read."
        ),
    }
}

fn consequence(finding: &Finding, report: &Report) -> String {
    let queues: Vec<_> =
        finding.queues.iter().map(|queue| printable(&report.queue_name(*queue))).collect();
    let place =
        if queues.is_empty() { String::new() } else { format!(" in {}", queues.join(", ")) };
    let flowfiles = format!("{}{place}", counted(finding.flowfiles, "FlowFile"));
    match finding.cost {
        Cost::Nothing => "That is the file's header, and costs nothing.".to_owned(),
        Cost::Miscount => {
            "The node has probably given up damaged swap batches and kept their content. \
            A repair sets that aside, and costs nothing more."
                .to_owned()
        }
        Cost::Content => format!("It takes the content of {flowfiles}:"),
        Cost::Swapped => format!("It takes the attributes of {flowfiles}."),
        Cost::Commits { later } => format!(
            "It takes that commit and {} after it. What they did is undone, so what they delivered \
             may be delivered again. Those that can be read brought in {flowfiles}{}",
            counted(later, "commit"),
            if finding.flowfiles == 0 { '.' } else { ':' }
        ),
        Cost::Journal => {
            "No commit in that file can be verified, so any since the last checkpoint are undone."
                .to_owned()
        }
        Cost::Records { bytes } => format!(
            "It takes {} of the snapshot's compressed records: FlowFiles, whole swap batches or keys of state.",
            size(bytes)
        ),
        Cost::Flow => {
            "It takes the flow, without which no FlowFile can be given to its connection."
                .to_owned()
        }
        Cost::Everything => {
            "Without that, nothing tells which records are out of date, and those could \
            deliver old attributes or the wrong content."
                .to_owned()
        }
    }
}
