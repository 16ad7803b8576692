//! Flows of the rig's processors, written in few words.

use std::fmt::Write;
use std::ops::Range;

use stoplog_scenarios::{Item, Rig};

/// A processor is `NAME: TYPE`, where the type may be `Funnel`. A connection is `FROM > TO` for
/// `success`, or `FROM !> TO` for `failure`. Further fields may follow either, after a comma.
/// Relationships that are not connected are auto-terminated.
pub(crate) fn flow(processors: &[impl AsRef<str>], connections: &[impl AsRef<str>]) -> String {
    let connections: Vec<_> = connections.iter().map(|text| link(text.as_ref())).collect();
    let (mut yaml, mut funnels) = ("flowContents:\n  processors:\n".to_owned(), Vec::new());
    for (name, rest) in processors.iter().map(|text| text.as_ref().split_once(": ").unwrap()) {
        if rest == "Funnel" {
            funnels.push(format!("{{name: {name}}}"));
            continue;
        }
        let is_free = |way: &&str| !connections.iter().any(|c| (c.0, c.1) == (name, *way));
        let free: Vec<_> = ["success", "failure"].into_iter().filter(is_free).collect();
        let ends = format!("autoTerminatedRelationships: {free:?}");
        writeln!(yaml, "    - {{name: {name}, {ends}, type: {rest}}}").unwrap();
    }
    let connections = connections.iter().map(|(from, way, rest)| {
        format!("{{source: {from}, selectedRelationships: [{way}], destination: {rest}}}")
    });
    let (funnels, connections) = (funnels.join(", "), connections.collect::<Vec<_>>().join(", "));
    format!("{yaml}  funnels: [{funnels}]\n  connections: [{connections}]\n")
}

fn link(text: &str) -> (&str, &'static str, &str) {
    let on = |arrow, way| text.split_once(arrow).map(|(from, rest)| (from, way, rest));
    on(" !> ", "failure").or(on(" > ", "success")).unwrap()
}

/// The queue of [`one_queue`].
pub(crate) const QUEUE: &str = "In → Out";

/// A `Door` named `In` and a `Hand` named `Out`, with these fields on the connection between them.
pub(crate) fn one_queue(fields: &str) -> String {
    flow(&["In: Door", "Out: Hand"], &[format!("In > Out, {fields}")])
}

/// A rig with the default settings, but for a reserve whose ballast is quick to write.
pub(crate) fn plain_rig() -> Rig {
    let mut rig = Rig::new(1);
    rig.set("stoplog.storage.reserve", "1 MB");
    rig
}

/// A rig whose queues swap after a few dozen items, and which frees space without delay.
pub(crate) fn small_rig() -> Rig {
    let mut rig = plain_rig();
    rig.set("nifi.queue.metadata.heap.swap.budget", "8 KB");
    rig.settings.swap_batch_size = stoplog_api::DataSize::from_kb(16);
    rig.settings.reclaim_interval = std::time::Duration::from_millis(5);
    rig
}

pub(crate) fn items(numbers: Range<u64>) -> impl Iterator<Item = Item> {
    numbers.map(Item::new)
}

/// Waits until sinks have delivered this many items, and returns their numbers in rising order.
#[track_caller]
pub(crate) fn await_delivery(rig: &Rig, count: usize) -> Vec<u64> {
    stoplog_scenarios::eventually("all is delivered", || rig.delivered().len() >= count);
    let mut numbers = rig.delivered();
    numbers.sort_unstable();
    numbers
}
