//! A lineage as a tree: each FlowFile with its events, and each child where it was made.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use stoplog_provenance_export::Record;

use super::print::{details, filename, time};
use crate::text::printable;

/// Deeper generations are drawn no further in, so that a long chain stays readable.
const DEEPEST: usize = 20;

fn owner(record: &Record) -> &str {
    record.parent_uuid.as_ref().unwrap_or(&record.flow_file_uuid)
}

pub(super) fn write(out: &mut impl Write, records: &[Record], asked: &str) -> io::Result<()> {
    // A descent is among the events of the parent.
    let mut events = HashMap::<_, Vec<_>>::new();
    records.iter().for_each(|record| events.entry(owner(record)).or_default().push(record));
    let descents = records.iter().filter(|record| record.parent_uuid.is_some());
    // A FlowFile with several parents is drawn under the last.
    let births: HashMap<_, _> = descents.map(|it| (&*it.flow_file_uuid, it.event_id)).collect();
    let heading = |uuid: &str, record: &Record| {
        let name = if record.flow_file_uuid == uuid { filename(record) } else { "" };
        let name = if name == uuid { "" } else { name };
        [uuid, name, if uuid == asked { "◀" } else { "" }]
            .into_iter()
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join("  ")
    };

    let mut drawn = HashSet::new();
    for root in
        records.iter().filter(|it| !births.contains_key(owner(it)) && drawn.insert(owner(it)))
    {
        writeln!(out, "{}", printable(&heading(owner(root), root)))?;
        let mut open = vec![events.remove(owner(root)).unwrap_or_default().into_iter()];
        while let Some(siblings) = open.last_mut() {
            let Some(record) = siblings.next() else {
                open.pop();
                continue;
            };
            let (shown, last) = (&open[..open.len().min(DEEPEST)], open.len().min(DEEPEST) - 1);
            let branches = shown.iter().enumerate().map(|(depth, rest)| {
                match (depth == last, rest.len() > 0) {
                    (true, true) => "├─ ",
                    (true, false) => "└─ ",
                    (false, true) => "│  ",
                    (false, false) => "   ",
                }
            });
            let Record { event_id, event_type, component_name, flow_file_uuid: child, .. } = record;
            let is_birth = births.get(&**child) == Some(event_id);
            let what = match record.parent_uuid {
                Some(_) if is_birth => format!("⇒ {}", heading(child, record)),
                Some(_) => format!("⇒ {child} (drawn under another parent)"),
                None => details(record),
            };
            let line = format!(
                "{} #{} {event_type} at {component_name}  {what}",
                time(record.event_timestamp),
                super::print::name(record)
            );
            writeln!(out, "{}{}", branches.collect::<String>(), printable(line.trim_end()))?;
            open.extend(is_birth.then(|| events.remove(&**child)).flatten().map(Vec::into_iter));
        }
    }
    Ok(())
}
