//! The table of queues, which `stoplog run` keeps live and `stoplog status` prints.

use std::cmp::Reverse;

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};
use indicatif::HumanCount;
use stoplog_api::DataSize;
use stoplog_framework::{
    ConnectionStatus, HeldStatus, NodeStatus, ProcessorState, ProcessorStatus,
};

use crate::status::LONG_TASK_SECONDS;
use crate::text::printable;

const HEADINGS: [&str; 6] = ["QUEUE", "COUNT", "BYTES", "HEAP / BUDGET", "SWAPPED", "PRESSURE"];
/// The columns that a narrow terminal does without, in that order, to leave this much for names.
const DISPENSABLE: [usize; 3] = [3, 2, 4];
const LEAST_NAME: usize = 20;
const GAP: usize = 2;
/// The blank line, the headings, the count of queues that are left out, and two lines of the log.
const OTHER_ROWS: usize = 5;
const MOST_NOTES: usize = 5;

pub(crate) fn size(bytes: impl TryInto<u64>) -> String {
    DataSize::from_bytes(bytes.try_into().unwrap_or(u64::MAX)).approximate()
}

/// What is drawn.
pub(crate) struct Panel {
    pub(crate) queues: Vec<Row>,
    pub(crate) totals: Totals,
    pub(crate) notes: Vec<String>,
}

/// One connection, under the REST API's names.
#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Row {
    name: String,
    flow_files_queued: u64,
    bytes_queued: u64,
    estimated_heap_bytes: usize,
    metadata_heap_swap_budget_bytes: usize,
    flow_files_swapped: u64,
    back_pressure: bool,
    percent_use_count: Option<u64>,
    percent_use_bytes: Option<u64>,
}

/// The node's bytes.
pub(crate) struct Totals {
    /// What is used, and the budget.
    pub(crate) memory: (u64, u64),
    pub(crate) journal: u64,
    pub(crate) swap: u64,
    pub(crate) content: u64,
    /// On the fullest volume.
    pub(crate) free: u64,
}

impl From<&ConnectionStatus> for Row {
    fn from(connection: &ConnectionStatus) -> Self {
        let [percent_use_count, percent_use_bytes] = connection.percent_used();
        Self {
            name: connection.name.clone(),
            flow_files_queued: connection.count,
            bytes_queued: connection.bytes,
            estimated_heap_bytes: connection.queue.active_heap,
            metadata_heap_swap_budget_bytes: connection.queue.budget,
            flow_files_swapped: connection.queue.swapped_items,
            back_pressure: connection.back_pressure,
            percent_use_count,
            percent_use_bytes,
        }
    }
}

pub(crate) fn render(status: &NodeStatus, terminal: (usize, usize)) -> String {
    let totals = Totals {
        memory: (status.swap.memory_used as u64, status.swap.memory_budget as u64),
        journal: status.journal.journal_file_bytes,
        swap: status.swap.disk_bytes,
        content: status.content_bytes,
        free: status.repositories.iter().map(|volume| volume.free()).min().unwrap_or(0),
    };
    let queues = status.connections.iter().map(Row::from).collect();
    draw(&Panel { queues, totals, notes: notes(status) }, terminal)
}

/// Fits the table to a terminal. If there are too many queues, it shows the fullest.
pub(crate) fn draw(panel: &Panel, (rows, columns): (usize, usize)) -> String {
    // Some terminals wrap a line that reaches the last column.
    let columns = columns.saturating_sub(1);
    let (summary, notes) = (summary(&panel.totals, columns), &panel.notes);
    let mut shown: Vec<_> = panel.queues.iter().collect();
    let room = rows.saturating_sub(summary.len() + notes.len() + OTHER_ROWS).max(1);
    let left_out = shown.len().saturating_sub(room);
    if left_out > 0 {
        shown.sort_by_key(|queue| Reverse((queue.back_pressure, queue.flow_files_queued)));
        shown.truncate(room);
    }
    let cells = shown.iter().map(|queue| cells(queue));
    let cells: Vec<_> = [HEADINGS.map(String::from)].into_iter().chain(cells).collect();
    let widths = widths(&cells, columns);

    let mut lines = vec![String::new()];
    for (place, row) in cells.iter().enumerate() {
        let mut line =
            pad_str(&shorten(&row[0], widths[0]), widths[0], Alignment::Left, None).into_owned();
        for (cell, width) in row.iter().zip(widths).skip(1).filter(|(_, width)| *width > 0) {
            line += &pad_str(cell, GAP + width, Alignment::Right, None);
        }
        let line = style(line).for_stderr();
        lines.push(match place.checked_sub(1) {
            None => line.bold().to_string(),
            Some(queue) if shown[queue].back_pressure => line.yellow().to_string(),
            Some(_) => line.to_string(),
        });
    }
    lines.extend((left_out > 0).then(|| format!("and {left_out} more")));
    lines.extend(summary.into_iter().map(|line| style(line).for_stderr().dim().to_string()));
    lines.extend(notes.iter().map(|note| style(note).for_stderr().yellow().to_string()));
    lines.iter().map(|line| truncate_str(line, columns, "…")).collect::<Vec<_>>().join("\n")
}

/// The width of each column; 0 for those that there is no room for.
fn widths(cells: &[[String; 6]], columns: usize) -> [usize; 6] {
    let width = |column: usize| cells.iter().map(|row| measure_text_width(&row[column])).max();
    let mut widths: [usize; 6] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let left_for_names = |widths: &[usize; 6]| {
        let figures = widths[1..].iter().filter(|width| **width > 0).map(|width| GAP + width);
        columns.saturating_sub(figures.sum())
    };
    for column in DISPENSABLE {
        if left_for_names(&widths) < widths[0].min(LEAST_NAME) {
            widths[column] = 0;
        }
    }
    widths[0] = widths[0].min(left_for_names(&widths)).max(1);
    widths
}

/// Cuts a name so that both ends of a connection still show.
fn shorten(name: &str, width: usize) -> String {
    match name.split_once(" → ").zip(width.checked_sub(3).filter(|room| *room > 1)) {
        Some(((from, to), room)) => {
            let from = truncate_str(from, room - measure_text_width(to).min(room / 2), "…");
            format!("{from} → {}", truncate_str(to, room - measure_text_width(&from), "…"))
        }
        None => truncate_str(name, width, "…").into_owned(),
    }
}

fn cells(queue: &Row) -> [String; 6] {
    let pressure = match queue.percent_use_count.max(queue.percent_use_bytes) {
        _ if queue.back_pressure => "FULL".to_owned(),
        Some(percent) => format!("{percent}%"),
        None => "no limit".to_owned(),
    };
    let (heap, budget) = (queue.estimated_heap_bytes, queue.metadata_heap_swap_budget_bytes);
    [
        printable(&queue.name),
        HumanCount(queue.flow_files_queued).to_string(),
        size(queue.bytes_queued),
        format!("{} / {}", size(heap), size(budget)),
        HumanCount(queue.flow_files_swapped).to_string(),
        pressure,
    ]
}

/// The node's memory and disk, in as many lines as that takes.
fn summary(totals: &Totals, columns: usize) -> Vec<String> {
    let parts = [
        format!("memory {} / {}", size(totals.memory.0), size(totals.memory.1)),
        format!("journal {}", size(totals.journal)),
        format!("swap {}", size(totals.swap)),
        format!("content {}", size(totals.content)),
        format!("free {}", size(totals.free)),
    ];
    let mut lines = Vec::<String>::new();
    for part in parts {
        match lines.last_mut().filter(|line| measure_text_width(line) + 3 + part.len() <= columns) {
            Some(line) => *line += &format!(" · {part}"),
            None => lines.push(part),
        }
    }
    lines
}

/// What an operator should know that the queues do not show.
fn notes(status: &NodeStatus) -> Vec<String> {
    let full: Vec<_> = status.connections.iter().filter(|queue| queue.back_pressure).collect();
    let is_shown = |reason: &String| full.iter().any(|queue| reason.contains(&queue.name));
    let processors = status.processors.iter().filter_map(|processor| {
        match processor.tasks.iter().max().map_or(0, |time| time.as_secs()) {
            ..LONG_TASK_SECONDS if processor.waiting.as_ref().is_some_and(is_shown) => None,
            ..LONG_TASK_SECONDS => hindrance(processor),
            long => Some(format!("{}: {}", processor.name, long_task(long))),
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

pub(crate) fn long_task(seconds: u64) -> String {
    format!("a task has been running for {seconds} s")
}

/// What keeps a processor from its work, if anything does.
pub(crate) fn hindrance(processor: &ProcessorStatus) -> Option<String> {
    let reason = match processor.state {
        ProcessorState::Invalid | ProcessorState::FailedToStart => &processor.problem,
        _ => &processor.waiting,
    };
    let (reason, start) =
        (reason.as_ref()?.replace(char::is_control, " "), format!("{}: ", processor.name));
    Some(format!("{start}{}", reason.strip_prefix(&start).unwrap_or(&reason)))
}

pub(crate) fn flowfiles(count: u64) -> String {
    stoplog_api::counted(count, "FlowFile")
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

#[cfg(test)]
mod tests {
    use stoplog_scenarios::{Item, Rig};

    use super::*;

    const FLOW: &str = "
flowContents:
  processors:
    - {name: In, type: Door, autoTerminatedRelationships: [failure]}
  funnels: [{name: 日本語の名前がとても長いもの}, {name: The first of two}, {name: The second of two}]
  connections:
    - {source: The first of two, destination: The second of two}
    - source: In
      destination: 日本語の名前がとても長いもの
      selectedRelationships: [success]
      backPressureObjectThreshold: 1200
";

    #[test]
    fn the_table_fits_any_terminal_and_keeps_what_matters_most() {
        let mut rig = Rig::new(1);
        rig.start(FLOW);
        rig.feed("In", (0..1200).map(Item::new));
        let status = rig.node().status();
        let drawn = |size| console::strip_ansi_codes(&render(&status, size)).into_owned();
        for columns in 2..120 {
            assert!(drawn((24, columns)).lines().all(|line| measure_text_width(line) < columns));
        }
        let wide = drawn((24, 80));
        assert!(HEADINGS.iter().chain(&["free "]).all(|word| wide.contains(word)), "{wide}");
        let narrow = drawn((24, 40));
        let expected = [
            "QUEUE                   COUNT  PRESSURE",
            "The first… → The seco…      0        0%",
            "In → 日本語の名前がと…  1,200      FULL",
        ];
        assert_eq!(Vec::from_iter(narrow.lines().skip(1).take(3)), expected);
        let low = drawn((5, 80));
        assert!(low.contains("FULL") && low.contains("and 1 more"), "{low}");
    }
}
