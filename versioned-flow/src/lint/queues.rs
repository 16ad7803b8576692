//! The limits of connections.

use stoplog_api::flow::ConnectableType;
use stoplog_api::{Activation, DataSize, ExtensionRegistry};

use super::graph::{Graph, Processor, Queue};
use super::{Found, Rule};
use crate::outline::{DEFAULT_COUNT, DEFAULT_SIZE};

const COUNT: &str = "backPressureObjectThreshold";
const SIZE: &str = "backPressureDataSizeThreshold";

pub(super) fn check<'a>(
    graph: &Graph<'a>,
    registry: &ExtensionRegistry,
    found: &mut Vec<Found<'a>>,
) {
    found.extend(graph.queues.iter().filter_map(unlimited));
    let sources = graph.processors.iter().filter(|it| takes_content_in(it, graph, registry));
    let remote = |queue: &&Queue<'_>| queue.model.source.kind == ConnectableType::RemoteOutputPort;
    let edges = sources.flat_map(|source| graph.out_of(source.identifier()));
    for queue in edges.chain(graph.queues.iter().filter(remote)) {
        if (queue.count, queue.size) == (DEFAULT_COUNT, DEFAULT_SIZE)
            && !queue.carries_only_failures()
        {
            found.push(Rule::DefaultEdgeLimits.warn(
                queue.component,
                "data enters the flow here under the default limits, so a stuck sink lets in \
                 10,000 FlowFiles or 1 GB before the source pauses",
                format!("set {COUNT}: 500 and {SIZE}: 256 MB, then adjust them to your file size"),
            ));
        }
    }
}

fn unlimited<'a>(queue: &Queue<'a>) -> Option<Found<'a>> {
    let warn =
        |cause: &str, fix: String| Rule::UnlimitedConnection.warn(queue.component, cause, fix);
    let found = match (queue.count, queue.size) {
        (0, DataSize::ZERO) => warn(
            "it has no limit, so it never pauses its source and grows until the disk is short",
            format!("set {COUNT}: {DEFAULT_COUNT} and {SIZE}: {DEFAULT_SIZE}, or less"),
        ),
        (_, DataSize::ZERO) => warn(
            "it limits the count of FlowFiles but not their size, so large ones can fill the disk",
            format!("set {SIZE}: {DEFAULT_SIZE}, or less"),
        )
        .note(),
        (0, _) => warn(
            "it limits content but not the count of FlowFiles, so their attributes have no limit",
            format!("set {COUNT}: {DEFAULT_COUNT}, or as many as it should hold"),
        )
        .note(),
        _ => return None,
    };
    let own_zeros = [
        (COUNT, queue.model.back_pressure_object_threshold == Some(0)),
        (SIZE, queue.model.back_pressure_data_size_threshold == Some(DataSize::ZERO)),
    ];
    Some(match own_zeros.into_iter().find(|(_, is_zero)| *is_zero) {
        Some((field, _)) => found.at(field, None),
        None => Found {
            fix: format!("{}; the 0 is a group's or the node's default", found.fix),
            ..found
        },
    })
}

/// Whether a processor brings content in from outside. One that only lists it does not.
fn takes_content_in(
    processor: &Processor<'_>,
    graph: &Graph<'_>,
    registry: &ExtensionRegistry,
) -> bool {
    const FETCHERS: [&str; 9] = [
        "FetchFile",
        "FetchFTP",
        "FetchSFTP",
        "FetchSmb",
        "FetchHDFS",
        "FetchS3Object",
        "FetchGCSObject",
        "FetchAzure",
        "FetchGoogleDrive",
    ];
    const SOURCES: [&str; 11] = [
        "Get",
        "Listen",
        "Consume",
        "Tail",
        "HandleHttpRequest",
        "CaptureChange",
        "QueryDatabase",
        "QueryCassandra",
        "ExecuteProcess",
        "ExecuteSQL",
        "InvokeHTTP",
    ];
    let name = processor.type_name;
    let is_among = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let activation = registry.processor(&processor.model.type_name).map(|known| known.activation);
    let only_lists = name.strip_prefix("List").is_some_and(|it| it.starts_with(char::is_uppercase));
    let is_fed = graph.leading_to(processor.identifier()).any(|it| it.source() != it.destination());
    let is_source =
        is_among(&SOURCES) || matches!(activation, Some(Activation::Poll | Activation::Listen));
    is_among(&FETCHERS) || is_source && !is_fed && !only_lists
}
