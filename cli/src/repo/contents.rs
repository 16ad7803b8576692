//! What a data directory holds, in words.

use std::io::{self, Write};

use indicatif::HumanCount;
use stoplog_api::FlowFile;
use stoplog_api::counted;
use stoplog_framework::offline::{Report, Role};

use crate::table::size;
use crate::text::{printable, write_table};

const LONGEST_VALUE: usize = 1024;

pub(super) fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let flow = match report.flow_name.as_str() {
        "" => "The node".to_owned(),
        name => format!("The flow '{}'", printable(name)),
    };
    let (flowfiles, keys) =
        (counted(report.flowfiles(), "FlowFile"), counted(report.state_keys, "key"));
    writeln!(out, "{flow} holds {flowfiles} and {keys} of state.")?;
    let [journal, swap, content] =
        [report.journal_bytes, report.swap_bytes, report.content_bytes].map(size);
    writeln!(out, "On disk: journal {journal}, swap {swap}, content {content}.")?;
    if report.lost_earlier > 0 {
        writeln!(out, "Lost to earlier damage: {}.", counted(report.lost_earlier, "FlowFile"))?;
    }
    let number = |number| HumanCount(number).to_string();
    let kinds = [
        (Role::Connection, "QUEUE"),
        (Role::DeadLetters, "DEAD LETTERS OF"),
        (Role::Orphans, "ORPHANS OF"),
    ];
    for (role, heading) in kinds {
        let mut queues = report.queues.iter().filter(|queue| queue.role == role).peekable();
        if queues.peek().is_some() {
            let rows = queues.map(|queue| {
                let [attributes, content, pins] =
                    [queue.attribute_bytes, queue.content_bytes, queue.pinned_bytes].map(size);
                [
                    queue.name.clone(),
                    number(queue.flowfiles),
                    number(queue.swapped),
                    attributes,
                    content,
                    pins,
                ]
            });
            write_table(out, [heading, "COUNT", "SWAPPED", "ATTRIBUTES", "CONTENT", "PINS"], rows)?;
        }
    }
    if !report.attributes.is_empty() {
        let rows = report.attributes.iter().map(|weight| {
            [
                weight.name.clone(),
                number(weight.flowfiles),
                size(weight.bytes),
                size(weight.largest),
            ]
        });
        write_table(out, ["ATTRIBUTE", "FLOWFILES", "WEIGHT", "LARGEST"], rows)?;
    }
    if report.attributes_are_approximate {
        writeln!(out, "There are too many names to count all, so these may weigh more.")?;
    }
    Ok(())
}

pub(super) fn write_flowfile(out: &mut impl Write, flowfile: &FlowFile) -> io::Result<()> {
    let shown = |text: &str| match text.len() > LONGEST_VALUE {
        true => format!(
            "{}… ({})",
            printable(&text[..text.floor_char_boundary(LONGEST_VALUE)]),
            size(text.len())
        ),
        false => printable(text),
    };
    let uuid = shown(flowfile.attribute(FlowFile::UUID).unwrap_or_default());
    writeln!(out, "{uuid}  {}", size(flowfile.size()))?;
    let mut others = flowfile.attributes.iter().filter(|(name, _)| *name != FlowFile::UUID);
    others.try_for_each(|(name, value)| writeln!(out, "  {} = {}", shown(name), shown(value)))
}
