//! Status history, under NiFi's names for the figures.

use std::collections::BTreeMap;

use jiff::Timestamp;
use stoplog_api::flow::ComponentKind;
use stoplog_framework::{Activity, Figure};

use super::dto::objects;
use crate::error::ApiResult;
use crate::extract::{Json, Path};
use crate::{ApiError, State, format};

objects! {
    StatusHistoryEntity {
        can_read: bool,
        status_history: StatusHistory,
    }

    StatusHistory {
        generated: String,
        component_details: BTreeMap<String, String>,
        field_descriptors: Vec<StatusDescriptor>,
        aggregate_snapshots: Vec<StatusSnapshot>,
    }

    StatusDescriptor {
        field: &'static str,
        label: &'static str,
        description: &'static str,
        formatter: &'static str,
    }

    StatusSnapshot {
        /// In milliseconds since 1970.
        timestamp: u64,
        status_metrics: BTreeMap<String, u64>,
    }
}

/// A field's name, label, formatter and value.
type Field = (&'static str, &'static str, &'static str, fn(&Activity) -> u64);

const THROUGHPUT: &[Field] = &[
    ("inputCount", "FlowFiles In (5 mins)", "COUNT", |it| it[Figure::In]),
    ("inputBytes", "Bytes In (5 mins)", "DATA_SIZE", |it| it[Figure::BytesIn]),
    ("outputCount", "FlowFiles Out (5 mins)", "COUNT", |it| it[Figure::Out]),
    ("outputBytes", "Bytes Out (5 mins)", "DATA_SIZE", |it| it[Figure::BytesOut]),
];
const WORK: &[Field] = &[
    ("bytesRead", "Bytes Read (5 mins)", "DATA_SIZE", |it| it[Figure::BytesRead]),
    ("bytesWritten", "Bytes Written (5 mins)", "DATA_SIZE", |it| it[Figure::BytesWritten]),
    ("bytesTransferred", "Bytes Transferred (5 mins)", "DATA_SIZE", |it| {
        it[Figure::BytesRead] + it[Figure::BytesWritten]
    }),
    ("flowFilesRemoved", "FlowFiles Removed (5 mins)", "COUNT", |it| it[Figure::Removed]),
    ("taskCount", "Tasks (5 mins)", "COUNT", |it| it[Figure::Tasks]),
    ("taskMillis", "Total Task Duration (5 mins)", "DURATION", |it| {
        it[Figure::TaskNanos] / 1_000_000
    }),
];
const BACKLOG: &[Field] = &[
    ("queuedCount", "Queued Count", "COUNT", |it| it[Figure::Queued]),
    ("queuedBytes", "Queued Bytes", "DATA_SIZE", |it| it[Figure::BytesQueued]),
];

async fn history(
    state: State,
    (kind, id): (ComponentKind, String),
    fields: &'static [&[Field]],
) -> ApiResult<Json<StatusHistoryEntity>> {
    let look = move |State { node, .. }: &State| {
        let is_alias = id == "root" && node.whereabouts(&id).is_none();
        let root = is_alias.then(|| node.glance().groups.into_iter().next()).flatten();
        let identifier = root.map_or_else(|| id.clone(), |root| root.identifier);
        let place = node.whereabouts(&identifier).filter(|place| place.kind == kind);
        let place = place.ok_or_else(|| ApiError::not_found(kind, &id))?;
        let fields = || fields.iter().copied().flatten();
        let snapshots = node.status_history(&identifier).into_iter().map(|it| StatusSnapshot {
            timestamp: it.time,
            status_metrics: fields().map(|f| (f.0.to_owned(), f.3(&it.recent))).collect(),
        });
        let describe = |&(field, label, formatter, _): &Field| StatusDescriptor {
            field,
            label,
            description: label,
            formatter,
        };
        let details = [("Id", identifier), ("Group Id", place.group), ("Name", place.name)];
        Ok(StatusHistory {
            generated: format::time(Timestamp::now()),
            component_details: details.map(|(key, value)| (key.to_owned(), value)).into(),
            field_descriptors: fields().map(describe).collect(),
            aggregate_snapshots: snapshots.collect(),
        })
    };
    Ok(Json(StatusHistoryEntity { can_read: true, status_history: state.read(look).await? }))
}

/// The past figures of a process group, or of `root`.
#[utoipa::path(get, path = "/flow/process-groups/{id}/status/history", tag = "status",
    operation_id = "getProcessGroupStatusHistory", params(("id" = String, Path)),
    responses((status = 200, body = StatusHistoryEntity), (status = 404)))]
pub(super) async fn group(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<StatusHistoryEntity>> {
    history(state, (ComponentKind::Group, id), &[THROUGHPUT, WORK, BACKLOG]).await
}

/// The past figures of a processor.
#[utoipa::path(get, path = "/flow/processors/{id}/status/history", tag = "status",
    operation_id = "getProcessorStatusHistory", params(("id" = String, Path)),
    responses((status = 200, body = StatusHistoryEntity), (status = 404)))]
pub(super) async fn processor(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<StatusHistoryEntity>> {
    history(state, (ComponentKind::Processor, id), &[THROUGHPUT, WORK]).await
}

/// The past figures of a connection.
#[utoipa::path(get, path = "/flow/connections/{id}/status/history", tag = "status",
    operation_id = "getConnectionStatusHistory", params(("id" = String, Path)),
    responses((status = 200, body = StatusHistoryEntity), (status = 404)))]
pub(super) async fn connection(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<StatusHistoryEntity>> {
    history(state, (ComponentKind::Connection, id), &[THROUGHPUT, BACKLOG]).await
}
