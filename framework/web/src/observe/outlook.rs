//! What the web UI asks beyond NiFi's status: what is stuck, and where the volumes are heading.

use stoplog_api::TimePeriod;
use stoplog_framework::{Alert, AlertKind, Reading, RepositoryStatus};

use super::diagnostics::CAUSES;
use super::dto::objects;
use super::statuses::millis;
use crate::State;
use crate::error::ApiResult;
use crate::extract::Json;

objects! {
    OutlookEntity {
        /// Grows with each change to the flow, also with a start, a stop or a move on the canvas.
        flow_revision: u64,
        /// As `/flow/alerts` gives them.
        #[schema(value_type = Vec<Object>)]
        alerts: Vec<Alert>,
        /// An alert for each connection that is full now, however briefly it has been.
        #[schema(value_type = Vec<Object>)]
        stalls: Vec<Alert>,
        repositories: Vec<RepositoryOutlook>,
    }

    RepositoryOutlook {
        /// `flowfile`, `content` or `provenance`.
        name: &'static str,
        /// Equal for repositories that share a volume.
        volume: String,
        total_bytes: u64,
        /// With the archive.
        free_bytes: u64,
        /// When it will be full, if it has been filling steadily.
        #[serde(skip_serializing_if = "Option::is_none")]
        full_in_millis: Option<u64>,
        /// Why it cannot be measured.
        #[serde(skip_serializing_if = "Option::is_none")]
        problem: Option<String>,
    }

    ReadingsEntity {
        readings: Vec<ReadingDto>,
    }

    ReadingDto {
        /// In milliseconds since 1970.
        timestamp: u64,
        /// Both files.
        journal_bytes: u64,
        journal_bytes_since_checkpoint: u64,
        /// Since the node started.
        checkpoints: u64,
        /// Of the FlowFile, content and provenance repositories; null if one could not be measured.
        free_bytes: Vec<Option<u64>>,
    }
}

/// The alerts, the cause of each full connection, and the time left on each volume.
#[utoipa::path(get, path = "/flow/outlook", tag = "status", responses((status = 200, body = OutlookEntity)))]
pub(super) async fn outlook(state: State) -> ApiResult<Json<OutlookEntity>> {
    let describe = |it: &RepositoryStatus| RepositoryOutlook {
        name: it.name,
        volume: it.volume.to_string(),
        total_bytes: it.total,
        free_bytes: it.free(),
        full_in_millis: it.full_in.map(millis),
        problem: it.problem.clone(),
    };
    let look = move |State { node, .. }: &State| {
        let (flow_revision, status) = (node.revision(), node.glance());
        let mut impatient = node.settings().clone();
        impatient.alert_back_pressure_time = TimePeriod::ZERO;
        let mut stalls = status.alerts(&impatient);
        stalls.retain(|it| it.kind == AlertKind::BackPressure);
        let repositories = status.repositories.iter().map(describe).collect();
        let alerts = status.alerts(node.settings());
        Ok(Json(OutlookEntity { flow_revision, alerts, stalls, repositories }))
    };
    state.read(look).await
}

/// The last 720 measurements of the journal and the volumes, the oldest first.
#[utoipa::path(get, path = "/system-diagnostics/history", tag = "status",
    responses((status = 200, body = ReadingsEntity)))]
pub(super) async fn readings(state: State) -> ApiResult<Json<ReadingsEntity>> {
    let describe = |Reading { time, journal, free, .. }| ReadingDto {
        timestamp: time,
        journal_bytes: journal.journal_file_bytes,
        journal_bytes_since_checkpoint: journal.bytes_since_checkpoint,
        checkpoints: CAUSES.iter().map(|(_, cause)| journal.checkpoints(*cause)).sum(),
        free_bytes: free.into(),
    };
    let readings = state.read(|state| Ok(state.node.readings())).await?;
    Ok(Json(ReadingsEntity { readings: readings.into_iter().map(describe).collect() }))
}
