//! Events for people to read.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use stoplog_api::Millis;
use stoplog_api::counted;
use stoplog_provenance_export::Record;
use stoplog_web::records::Extent;

use crate::table::size;
use crate::text::printable;

pub(super) const HEADINGS: [&str; 8] =
    ["ID", "TIME", "TYPE", "COMPONENT", "FLOWFILE", "SIZE", "FILENAME", "DETAILS"];

/// In the local zone.
pub(super) fn time(time: Millis) -> String {
    let time = i64::try_from(time).ok().and_then(|time| Timestamp::from_millisecond(time).ok());
    format!("{:.3}", TimeZone::system().to_datetime(time.unwrap_or(Timestamp::MAX)))
        .replace('T', " ")
}

/// As the commands for one event take it.
pub(super) fn name(record: &Record) -> String {
    match &record.cluster_node_address {
        Some(node) => format!("{}@{node}", record.event_id),
        None => record.event_id.to_string(),
    }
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

pub(super) fn row(record: &Record) -> [String; 8] {
    [
        name(record),
        time(record.event_timestamp),
        record.event_type.clone(),
        record.component_name.clone(),
        record.flow_file_uuid.clone(),
        size(record.file_size_bytes),
        filename(record).to_owned(),
        details(record),
    ]
}

pub(super) fn event(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let Record { event_type, component_name, component_type, .. } = record;
    let former_size = record.previous_file_size_bytes.filter(|it| *it != record.file_size_bytes);
    let former_size = former_size.map_or(String::new(), |it| format!("{} → ", size(it)));
    let fields = [
        ("Event", format!("{} {event_type}", name(record))),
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
pub(super) fn limits(place: &str, extent: &Extent, found_nothing: bool) {
    if let Some((id, oldest)) = extent.oldest.filter(|_| found_nothing) {
        eprintln!("{place}The oldest event kept is {id}, of {}.", time(oldest));
    }
    if extent.removed_events > 0 {
        let start = extent.shortest_since.map(time);
        let start = start.map(|it| format!("; the shortest history of a source begins at {it}"));
        let removed = counted(extent.removed_events, "event");
        eprintln!(
            "{place}The limits of age and size have removed {removed}{}.",
            start.unwrap_or_default()
        );
    }
    if extent.lost_events > 0 {
        eprintln!(
            "{place}The history has gaps of {} in all. The last:",
            counted(extent.lost_events, "event")
        );
    }
    for gap in &extent.gaps {
        let (events, cause) = (counted(gap.events, "event"), printable(&gap.cause));
        eprintln!("  {events} from {} to {}: {cause}", gap.first_id, gap.last_id);
    }
}
