//! Events for people to read.

use std::io::{self, Write};

use console::{Alignment, measure_text_width, pad_str};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use stoplog_api::Millis;
use stoplog_provenance::Stats;
use stoplog_provenance_export::Record;

use crate::table::size;
use crate::text::{count, printable};

const HEADINGS: [&str; 8] =
    ["ID", "TIME", "TYPE", "COMPONENT", "FLOWFILE", "SIZE", "FILENAME", "DETAILS"];
const LISTED_GAPS: usize = 5;

/// In the local zone.
pub(super) fn time(time: Millis) -> String {
    let time = i64::try_from(time).ok().and_then(|time| Timestamp::from_millisecond(time).ok());
    format!("{:.3}", TimeZone::system().to_datetime(time.unwrap_or(Timestamp::MAX)))
        .replace('T', " ")
}

pub(super) fn filename(record: &Record) -> &str {
    record.attributes.get("filename").map_or("", String::as_str)
}

/// Where it went, and why.
pub(super) fn details(record: &Record) -> String {
    let relationship = record.relationship.as_ref().map(|name| format!("→ {name}"));
    let parts = [
        record.transit_uri.clone(),
        relationship,
        record.details.as_ref().map(|it| format!("({it})")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// Rows that come a page at a time. A column never narrows.
#[derive(Default)]
pub(super) struct Table {
    widths: [usize; 8],
}

impl Table {
    pub(super) fn write(&mut self, out: &mut impl Write, records: &[Record]) -> io::Result<()> {
        let is_first = self.widths[0] == 0 && !records.is_empty();
        let rows = records.iter().map(|record| {
            let Record { event_id, event_type, component_name, flow_file_uuid, .. } = record;
            let (id, time, size) =
                (event_id.to_string(), time(record.event_timestamp), size(record.file_size_bytes));
            [
                &id,
                &time,
                event_type,
                component_name,
                flow_file_uuid,
                &size,
                filename(record),
                &details(record),
            ]
            .map(printable)
        });
        let rows: Vec<_> =
            is_first.then(|| HEADINGS.map(String::from)).into_iter().chain(rows).collect();
        for (cell, column) in rows.iter().flat_map(|row| row.iter().zip(0..7)) {
            self.widths[column] = self.widths[column].max(measure_text_width(cell));
        }
        rows.iter().try_for_each(|row| {
            let cells = row
                .iter()
                .zip(self.widths)
                .map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
            writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())
        })
    }
}

pub(super) fn event(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let Record { event_id, event_type, component_name, component_type, .. } = record;
    let former_size = record.previous_file_size_bytes.filter(|it| *it != record.file_size_bytes);
    let former_size = former_size.map_or(String::new(), |it| format!("{} → ", size(it)));
    let fields = [
        ("Event", format!("{event_id} {event_type}")),
        ("Time", time(record.event_timestamp)),
        ("Component", format!("{component_name} ({component_type}, {})", record.component_id)),
        ("FlowFile", record.flow_file_uuid.clone()),
        ("Parent", record.parent_uuid.clone().unwrap_or_default()),
        ("Size", former_size + &size(record.file_size_bytes)),
        ("Details", details(record)),
    ];
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
        writeln!(out, "{name:<10}{}", printable(value))?;
    }
    writeln!(out)?;
    for (name, before, after) in record.changes() {
        let cut =
            if record.shortened_attributes.iter().any(|it| it == name) { "… (cut)" } else { "" };
        let lines =
            if before == after { vec![(' ', after)] } else { vec![('-', before), ('+', after)] };
        for (mark, value) in lines.into_iter().filter_map(|(mark, value)| Some((mark, value?))) {
            writeln!(out, "{mark} {} = {}{cut}", printable(name), printable(value))?;
        }
    }
    Ok(())
}

/// Says, on standard error, why an event might not have been found.
pub(super) fn limits(stats: &Stats, found_nothing: bool) {
    let oldest = stats.histories.iter().min_by_key(|history| history.oldest_id);
    if let Some(oldest) = oldest.filter(|_| found_nothing) {
        eprintln!(
            "The oldest event kept is {}, of {}.",
            oldest.oldest_id,
            time(oldest.oldest_time)
        );
    }
    let kept: u64 = stats.histories.iter().map(|history| history.events).sum();
    let gone = stats.next_id.saturating_sub(kept + stats.lost_events);
    if gone > 0 {
        eprint!("The limits of age and size have removed {}", count(gone, "event"));
        match stats.histories.iter().map(|history| history.oldest_time).max() {
            Some(start) => {
                eprintln!("; the shortest history of a source begins at {}.", time(start))
            }
            None => eprintln!("."),
        }
    }
    if stats.lost_events > 0 {
        eprintln!(
            "The history has gaps of {} in all. The last:",
            count(stats.lost_events, "event")
        );
    }
    for gap in stats.gaps.iter().rev().take(LISTED_GAPS) {
        let (events, cause) = (count(gap.events, "event"), printable(&gap.cause));
        eprintln!("  {events} from {} to {}: {cause}", gap.first_id, gap.last_id);
    }
}
