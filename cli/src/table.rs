//! The live table of queues.

use std::cmp::Reverse;

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};
use indicatif::HumanCount;
use stoplog_api::DataSize;
use stoplog_framework::{
    ConnectionStatus, HeldStatus, NodeStatus, ProcessorState, ProcessorStatus,
};

const HEADINGS: [&str; 6] =
    ["QUEUE", "COUNT", "BYTES", "HEAP / BUDGET", "SWAPPED", "BACK PRESSURE"];
const MOST_NOTES: usize = 5;

pub(crate) fn size(bytes: impl TryInto<u64>) -> String {
    DataSize::from_bytes(bytes.try_into().unwrap_or(u64::MAX)).approximate()
}

/// Fits the table to a terminal. If there are too many queues, it shows the fullest.
pub(crate) fn render(status: &NodeStatus, (rows, columns): (usize, usize)) -> String {
    let notes = notes(status);
    let mut shown: Vec<_> = status.connections.iter().collect();
    let room = rows.saturating_sub(notes.len() + 6).max(1);
    let left_out = shown.len().saturating_sub(room);
    if left_out > 0 {
        shown.sort_by_key(|queue| Reverse((queue.back_pressure, queue.count)));
        shown.truncate(room);
    }
    let cells = shown.iter().map(|queue| cells(queue));
    let cells: Vec<_> = [HEADINGS.map(String::from)].into_iter().chain(cells).collect();
    let width = |column: usize| cells.iter().map(|row| measure_text_width(&row[column])).max();
    let mut widths: [usize; 6] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let figures: usize = widths[1..].iter().map(|width| width + 2).sum();
    widths[0] = widths[0].min(columns.saturating_sub(figures + 1).max(12));

    let mut lines = vec![String::new()];
    for (place, row) in cells.iter().enumerate() {
        let padded = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            let alignment = if column == 0 { Alignment::Left } else { Alignment::Right };
            pad_str(cell, width, alignment, Some("…"))
        });
        let line = style(padded.collect::<Vec<_>>().join("  ")).for_stderr();
        lines.push(match place.checked_sub(1) {
            None => line.bold().to_string(),
            Some(queue) if shown[queue].back_pressure => line.yellow().to_string(),
            Some(_) => line.to_string(),
        });
    }
    lines.extend((left_out > 0).then(|| format!("and {left_out} more queues")));
    lines.push(style(summary(status)).for_stderr().dim().to_string());
    lines.extend(notes.into_iter().map(|note| style(note).for_stderr().yellow().to_string()));
    let fitted = lines.iter().map(|line| truncate_str(line, columns.saturating_sub(1), "…"));
    fitted.collect::<Vec<_>>().join("\n")
}

fn cells(connection: &ConnectionStatus) -> [String; 6] {
    let queue = &connection.queue;
    let share = |used: u64, limit: u64| (u128::from(used) * 100).checked_div(limit.into());
    let used = share(connection.count, connection.max_count);
    let pressure = match used.max(share(connection.bytes, connection.max_bytes)) {
        _ if connection.back_pressure => "FULL".to_owned(),
        Some(percent) => format!("{percent}%"),
        None => "no limit".to_owned(),
    };
    [
        connection.name.clone(),
        HumanCount(connection.count).to_string(),
        size(connection.bytes),
        format!("{} / {}", size(queue.active_heap), size(queue.budget)),
        HumanCount(queue.swapped_items).to_string(),
        pressure,
    ]
}

fn summary(status: &NodeStatus) -> String {
    let free = status.volumes.iter().map(|volume| volume.available).min().unwrap_or(0);
    format!(
        "memory {} / {} · journal {} · swap {} · content {} · free {}",
        size(status.swap.memory_used),
        size(status.swap.memory_budget),
        size(status.journal.journal_file_bytes),
        size(status.swap.disk_bytes),
        size(status.content_bytes),
        size(free),
    )
}

/// What an operator should know that the queues do not show.
fn notes(status: &NodeStatus) -> Vec<String> {
    let processors = status.processors.iter().filter_map(|processor| {
        match processor.tasks.iter().max().map_or(0, |time| time.as_secs()) {
            ..10 => hindrance(processor),
            long => Some(format!("{}: a task has been running for {long} s", processor.name)),
        }
    });
    let mut notes: Vec<_> = lost(status.lost).into_iter().chain(held(status)).collect();
    notes.extend(processors);
    if notes.len() > MOST_NOTES {
        let left_out = notes.drain(MOST_NOTES - 1..).count();
        notes.push(format!("and {left_out} more notes"));
    }
    notes
}

/// What keeps a processor from its work, if anything does.
pub(crate) fn hindrance(processor: &ProcessorStatus) -> Option<String> {
    let reason = match processor.state {
        ProcessorState::Invalid | ProcessorState::FailedToStart => &processor.problem,
        _ => &processor.waiting,
    };
    Some(format!("{}: {}", processor.name, reason.as_ref()?.replace(char::is_control, " ")))
}

pub(crate) fn flowfiles(count: u64) -> String {
    format!("{} FlowFile{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// A line for each lot of FlowFiles that is outside the flow.
pub(crate) fn held(status: &NodeStatus) -> impl Iterator<Item = String> {
    let orphans = status.orphans.iter().map(|HeldStatus { count, name, .. }| {
        let (count, verb) = (flowfiles(*count), if *count == 1 { "is" } else { "are" });
        format!("{count} {verb} kept for the connection '{name}', which has left the flow")
    });
    let letters = status.dead_letters.iter();
    orphans.chain(
        letters.map(|held| format!("{}: dead letters: {}", held.name, HumanCount(held.count))),
    )
}

pub(crate) fn lost(count: u64) -> Option<String> {
    (count > 0).then(|| format!("lost to damage: {}", flowfiles(count)))
}
