//! The live table of queues.

use std::cmp::Reverse;

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};
use indicatif::HumanCount;
use stoplog_api::DataSize;
use stoplog_framework::{ConnectionStatus, NodeStatus, ProcessorState};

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
        let longest = processor.tasks.iter().max().map_or(0, |time| time.as_secs());
        let note = match processor.state {
            ProcessorState::Invalid | ProcessorState::FailedToStart => processor.problem.clone()?,
            _ if longest >= 10 => format!("a task has been running for {longest} s"),
            _ => processor.waiting.clone()?,
        };
        Some(format!("{}: {}", processor.name, note.replace(char::is_control, " ")))
    });
    processors.chain(held(status)).take(MOST_NOTES).collect()
}

/// A line for each lot of FlowFiles that is outside the flow.
pub(crate) fn held(status: &NodeStatus) -> impl Iterator<Item = String> {
    let orphans = status.orphans.iter().map(|held| {
        let (count, name) = (HumanCount(held.count), &held.name);
        format!("{count} FlowFiles are kept for the connection '{name}', which has left the flow")
    });
    let letters = status.dead_letters.iter();
    let letters =
        letters.map(|held| format!("{}: {} dead letters", held.name, HumanCount(held.count)));
    let lost = format!("{} FlowFiles have been lost to damage", HumanCount(status.lost));
    orphans.chain(letters).chain((status.lost > 0).then_some(lost))
}
