//! Prometheus metrics: NiFi's, whose amounts are those of the last five minutes, and Stoplog's.

use std::io::{self, Write};

use axum::response::IntoResponse;
use stoplog_api::flow::ComponentKind::{self, Connection, Group, InputPort, OutputPort, Processor};
use stoplog_framework::{
    Activity, Alert, ConnectionStatus, Figure, NodeStatus, RepositoryStatus, Severity,
};

use super::Statuses;
use super::diagnostics::{CAUSES, resident_bytes};
use super::exposition::{self, Page, labels};
use crate::State;
use crate::error::ApiResult;

const ALL: &[ComponentKind] = &[Group, Processor, InputPort, OutputPort, Connection];
const WORKERS: &[ComponentKind] = &[Group, Processor];
const QUEUES: &[ComponentKind] = &[Group, Connection];

/// A metric's name and help, its figure, and the components that have it.
type Amount = (&'static str, &'static str, Figure, &'static [ComponentKind]);

#[rustfmt::skip]
const RECENT: &[Amount] = &[
    ("nifi_amount_items_queued", "FlowFiles queued.", Figure::Queued, QUEUES),
    ("nifi_size_content_queued_total", "Bytes of content queued.", Figure::BytesQueued, QUEUES),
    ("nifi_amount_items_input", "FlowFiles in, over five minutes.", Figure::In, ALL),
    ("nifi_amount_items_output", "FlowFiles out, over five minutes.", Figure::Out, ALL),
    ("nifi_size_content_input_total", "Bytes in, over five minutes.", Figure::BytesIn, ALL),
    ("nifi_size_content_output_total", "Bytes out, over five minutes.", Figure::BytesOut, ALL),
    ("nifi_amount_flowfiles_sent", "FlowFiles sent, over five minutes.", Figure::Sent, WORKERS),
    ("nifi_amount_flowfiles_received", "FlowFiles received, over five minutes.", Figure::Received, WORKERS),
    ("nifi_amount_flowfiles_removed", "FlowFiles dropped, over five minutes.", Figure::Removed, WORKERS),
    ("nifi_amount_flowfiles_transferred", "FlowFiles that left a connection, over five minutes.", Figure::Transferred, &[Group]),
    ("nifi_amount_bytes_sent", "Bytes sent, over five minutes.", Figure::BytesSent, WORKERS),
    ("nifi_amount_bytes_received", "Bytes received, over five minutes.", Figure::BytesReceived, WORKERS),
    ("nifi_amount_bytes_transferred", "Bytes that left a connection, over five minutes.", Figure::BytesTransferred, &[Group]),
    ("nifi_amount_bytes_read", "Bytes of content read, over five minutes.", Figure::BytesRead, WORKERS),
    ("nifi_amount_bytes_written", "Bytes of content written, over five minutes.", Figure::BytesWritten, WORKERS),
];

#[rustfmt::skip]
const TOTALS: &[Amount] = &[
    ("stoplog_flowfiles_in_total", "FlowFiles in.", Figure::In, ALL),
    ("stoplog_flowfiles_out_total", "FlowFiles out.", Figure::Out, ALL),
    ("stoplog_read_bytes_total", "Bytes of content read.", Figure::BytesRead, &[Processor]),
    ("stoplog_written_bytes_total", "Bytes of content written.", Figure::BytesWritten, &[Processor]),
];

type OfConnection = (&'static str, &'static str, fn(&ConnectionStatus) -> f64);

#[rustfmt::skip]
const OF_CONNECTIONS: &[OfConnection] = &[
    ("nifi_backpressure_enabled", "1 if the connection is full.", |it| it.back_pressure.into()),
    ("nifi_backpressure_object_threshold", "The count that fills it.", |it| it.max_count as f64),
    ("nifi_backpressure_bytes_threshold", "The bytes that fill it.", |it| it.max_bytes as f64),
    ("nifi_percent_used_count", "How full it is by count.", |it| it.percent_used()[0].unwrap_or(0) as f64),
    ("nifi_percent_used_bytes", "How full it is by bytes.", |it| it.percent_used()[1].unwrap_or(0) as f64),
    ("stoplog_connection_heap_bytes", "The estimated heap of the active queue.", |it| it.queue.active_heap as f64),
    ("stoplog_connection_heap_budget_bytes", "The budget in force for it.", |it| it.queue.budget as f64),
    ("stoplog_connection_swapped_flowfiles", "FlowFiles on disk.", |it| it.queue.swapped_items as f64),
    ("stoplog_connection_swap_batches", "The batches that hold them.", |it| it.queue.swapped_batches as f64),
    ("stoplog_connection_backpressure_seconds", "The length of the present spell of back pressure.", |it| it.pressed_for.unwrap_or_default().as_secs_f64()),
    ("stoplog_connection_full_seconds_total", "The time that it has been full.", |it| it.full_time.as_secs_f64()),
];

type OfNode = (&'static str, &'static str, fn(&NodeStatus) -> Option<u64>);

#[rustfmt::skip]
const OF_THE_NODE: &[OfNode] = &[
    ("stoplog_memory_used_bytes", "FlowFile metadata in memory.", |it| Some(it.swap.memory_used as u64)),
    ("stoplog_memory_budget_bytes", "The budget for it.", |it| Some(it.swap.memory_budget as u64)),
    ("process_resident_memory_bytes", "The memory of the whole process.", |_| resident_bytes()),
    ("stoplog_journal_bytes", "The size of the journal files.", |it| Some(it.journal.journal_file_bytes)),
    ("stoplog_journal_written_bytes_total", "Bytes journaled.", |it| Some(it.journal.journal_bytes_written)),
    ("stoplog_journal_syncs_total", "Syncs of the journal.", |it| Some(it.journal.syncs)),
    ("stoplog_journal_stopped", "1 if nothing can be committed.", |it| Some(it.failure.is_some().into())),
    ("stoplog_checkpoint_failing", "1 if the last checkpoint failed.", |it| Some(it.journal.is_checkpoint_failing.into())),
    ("stoplog_swap_files", "Swap files.", |it| Some(it.swap.files as u64)),
    ("stoplog_swap_bytes", "Bytes of swapped batches.", |it| Some(it.swap.disk_bytes)),
    ("stoplog_content_bytes", "Bytes of content files.", |it| Some(it.content_bytes)),
    ("stoplog_content_archived_bytes", "Bytes of archived content.", |it| Some(it.archived_bytes)),
    ("stoplog_provenance_bytes", "Bytes of provenance.", |it| Some(it.provenance.bytes)),
    ("stoplog_provenance_lost_events_total", "Events in gaps, ever.", |it| Some(it.provenance.lost_events)),
    ("stoplog_provenance_export_failing", "1 if the last export failed.", |it| Some(it.export.as_ref()?.failure.is_some().into())),
    ("stoplog_provenance_export_missed_events_total", "Events that expired before their export.", |it| Some(it.export.as_ref()?.missed)),
    ("stoplog_lost_flowfiles_total", "FlowFiles lost to damage, ever.", |it| Some(it.lost)),
    ("stoplog_dead_letters", "Dead letters.", |it| Some(it.dead_letters.iter().map(|lot| lot.count).sum())),
    ("stoplog_orphaned_flowfiles", "FlowFiles of removed connections.", |it| Some(it.orphans.iter().map(|lot| lot.count).sum())),
    ("stoplog_measurement_age_seconds", "The time since the repositories were measured.", |it| Some(it.measured_ago.as_secs())),
];

struct Series<'a> {
    kind: ComponentKind,
    labels: String,
    recent: &'a Activity,
    total: &'a Activity,
    active_tasks: usize,
}

/// NiFi's labels for a component, and more.
fn about(instance: &str, [kind, name, id, parent]: [&str; 4], more: &[(&str, &str)]) -> String {
    let names = ["instance", "component_type", "component_name", "component_id", "parent_id"];
    labels(names.into_iter().zip([instance, kind, name, id, parent]).chain(more.iter().copied()))
}

fn components(page: &mut Page<'_>, all: &Statuses, instance: &str) {
    let NodeStatus { groups, processors, connections, .. } = &all.node;
    let groups = groups.iter().map(|it| {
        let kind = if it.group.is_empty() { "RootProcessGroup" } else { "ProcessGroup" };
        let labels = about(instance, [kind, &it.name, &it.identifier, &it.group], &[]);
        let (recent, total) = (&it.recent, &it.total);
        Series { kind: Group, labels, recent, total, active_tasks: it.active_tasks }
    });
    let runnable = processors.iter().map(|it| {
        let kind = format!("{:?}", it.kind);
        let labels = about(instance, [&kind, &it.own_name, &it.identifier, &it.group], &[]);
        let (recent, total) = (&it.recent, &it.total);
        Series { kind: it.kind, labels, recent, total, active_tasks: it.task_counts().0 }
    });
    let queues = connections.iter().map(|it| {
        let ends = [
            ("source_id", it.source.as_str()),
            ("source_name", all.end_name(&it.source)),
            ("destination_id", &it.destination),
            ("destination_name", all.end_name(&it.destination)),
        ];
        let labels = about(instance, ["Connection", &it.name, &it.identifier, &it.group], &ends);
        Series { kind: Connection, labels, recent: &it.recent, total: &it.total, active_tasks: 0 }
    });
    let series: Vec<_> = runnable.chain(queues).chain(groups).collect();
    let of = |kinds: &'static [ComponentKind]| series.iter().filter(|it| kinds.contains(&it.kind));
    for &(name, help, figure, kinds) in RECENT {
        page.metric((name, help), of(kinds).map(|it| (&it.labels, it.recent[figure])));
    }
    for &(name, help, figure, kinds) in TOTALS {
        page.metric((name, help), of(kinds).map(|it| (&it.labels, it.total[figure])));
    }
    let tasks = of(&[Group, Processor, InputPort, OutputPort]);
    let tasks = tasks.map(|it| (&it.labels, it.active_tasks));
    page.metric(("nifi_amount_threads_active", "Tasks that are running."), tasks);
    for &(name, help, value) in OF_CONNECTIONS {
        let queues = series[processors.len()..].iter().zip(connections);
        page.metric((name, help), queues.map(|(series, it)| (&series.labels, value(it))));
    }
    let proper = || series.iter().zip(processors).filter(|(_, it)| it.kind == Processor);
    let longest = proper().map(|(series, it)| {
        (&series.labels, it.tasks.iter().max().copied().unwrap_or_default().as_secs_f64())
    });
    page.metric(("stoplog_longest_task_seconds", "How long its oldest task has run."), longest);
    let paused = proper().map(|(series, it)| (&series.labels, u8::from(it.paused)));
    page.metric(("stoplog_paused", "1 if it is paused for lack of room."), paused);
}

fn repositories(page: &mut Page<'_>, status: &NodeStatus, instance: &str) {
    let root = status.groups.first().cloned().unwrap_or_default();
    let root = ["RootProcessGroup", &root.name, &root.identifier, ""];
    let measured = || status.repositories.iter().filter(|it| it.problem.is_none());
    for it in measured() {
        let (prefix, identifier) = match it.name {
            "flowfile" => ("flow_file", "flowfile"),
            name => (name, "default"),
        };
        let labels = about(instance, root, &[("repo_identifier", identifier)]);
        for (part, bytes) in [("free", it.available), ("used", it.used()), ("total", it.total)] {
            let name = format!("nifi_{prefix}_repo_{part}_space_bytes");
            page.metric((&name, "Of the repository's whole volume."), [(&labels, bytes)]);
        }
    }
    let named = |it: &RepositoryStatus| labels([("repository", it.name)]);
    let help = "What is free on its volume, counting archived content as free.";
    page.metric(("stoplog_repository_free_bytes", help), measured().map(|r| (named(r), r.free())));
    let sizes = measured().map(|it| (named(it), it.total));
    page.metric(("stoplog_repository_size_bytes", "The size of its volume."), sizes);
}

fn alerts(page: &mut Page<'_>, alerts: &[Alert]) {
    let word = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    let grade = |severity: Severity| word(serde_json::json!(severity));
    let raised = alerts.iter().map(|it| {
        let (kind, severity) = (word(serde_json::json!(it.kind)), grade(it.severity));
        let cause = it.cause.as_ref().map_or("", |cause| &cause.name);
        let values = [kind.as_str(), &severity, &it.subject, &it.subject_name, cause];
        (
            labels(
                ["kind", "severity", "subject", "subject_name", "cause"].into_iter().zip(values),
            ),
            1,
        )
    });
    page.metric(("stoplog_alert", "1 for each alert that is raised."), raised);
    let counts = [Severity::Warning, Severity::Critical].map(|severity| {
        let count = alerts.iter().filter(|it| it.severity == severity).count();
        (labels([("severity", grade(severity).as_str())]), count)
    });
    page.metric(("stoplog_alerts", "The number of alerts that are raised."), counts);
}

fn page(state: &State, out: &mut dyn Write) -> io::Result<()> {
    let (all, mut page) = (Statuses::new(state.node.glance()), Page(out));
    let (status, instance) = (&all.node, &state.observe.instance);
    components(&mut page, &all, instance);
    repositories(&mut page, status, instance);
    for &(name, help, value) in OF_THE_NODE {
        page.metric((name, help), value(status).map(|value| ("", value)));
    }
    let checkpoints =
        CAUSES.map(|(name, cause)| (labels([("cause", name)]), status.journal.checkpoints(cause)));
    page.metric(("stoplog_checkpoints_total", "Checkpoints completed."), checkpoints);
    alerts(&mut page, &status.alerts(state.node.settings()));
    Ok(())
}

/// Metrics in Prometheus's text format.
#[utoipa::path(get, path = "/flow/metrics/prometheus", tag = "status",
    operation_id = "getFlowMetrics",
    responses((status = 200, body = String, content_type = "text/plain")))]
pub(super) async fn prometheus(state: State) -> ApiResult<impl IntoResponse> {
    state.overview(exposition::CONTENT_TYPE, page).await
}
