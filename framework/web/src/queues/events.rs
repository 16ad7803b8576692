//! One provenance event as NiFi shows it, its content, and its replay.

use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use stoplog_framework::{Node, Side};
use stoplog_provenance::{Event, EventType, Query};
use stoplog_provenance_export::Record;
use utoipa::ToSchema;

use super::{download, records};
use crate::error::ApiResult;
use crate::extract::{Json, Path};
use crate::{State, format};

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProvenanceEventDTO {
    id: String,
    event_id: u64,
    event_time: String,
    /// RFC 3339.
    event_timestamp: String,
    event_type: String,
    flow_file_uuid: String,
    file_size: String,
    file_size_bytes: u64,
    lineage_duration: u64,
    group_id: String,
    component_id: String,
    component_type: String,
    component_name: String,
    parent_uuids: Vec<String>,
    child_uuids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    transit_uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    relationship: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<String>,
    /// Not in a summary.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    rest: Option<Particulars>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Particulars {
    attributes: Vec<AttributeDTO>,
    content_equal: bool,
    input_content_available: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_content_claim_file_size: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_content_claim_file_size_bytes: Option<u64>,
    output_content_available: bool,
    output_content_claim_file_size: String,
    output_content_claim_file_size_bytes: u64,
    replay_available: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    replay_explanation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_connection_identifier: Option<String>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct AttributeDTO {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_value: Option<String>,
}

impl Particulars {
    fn new(node: &Node, event: &Event, record: &Record) -> Self {
        let attributes = record.changes().map(|(name, before, after)| AttributeDTO {
            name: name.to_owned(),
            value: after.map(str::to_owned),
            previous_value: before.map(str::to_owned),
        });
        let refusal = node.check_replay(event).err();
        Self {
            attributes: attributes.collect(),
            content_equal: event
                .before
                .as_ref()
                .is_some_and(|it| it.content == event.after.content),
            input_content_available: node.check_content(event, Side::Input).is_ok(),
            input_content_claim_file_size: record.previous_file_size_bytes.map(format::size),
            input_content_claim_file_size_bytes: record.previous_file_size_bytes,
            output_content_available: node.check_content(event, Side::Output).is_ok(),
            output_content_claim_file_size: format::size(record.file_size_bytes),
            output_content_claim_file_size_bytes: record.file_size_bytes,
            replay_available: refusal.is_none(),
            replay_explanation: refusal.map(|refusal| refusal.to_string()),
            source_connection_identifier: node.source_connection(event),
        }
    }
}

impl ProvenanceEventDTO {
    pub(super) fn new(node: &Node, event: &Event, is_summary: bool) -> Self {
        let record = Record::from(event);
        Self {
            rest: (!is_summary).then(|| Particulars::new(node, event, &record)),
            id: event.id.to_string(),
            event_id: event.id,
            event_time: format::date_time_millis(format::from_millis(event.time)),
            event_timestamp: record.event_time,
            event_type: record.event_type,
            child_uuids: record.parent_uuid.iter().map(|_| event.uuid().to_owned()).collect(),
            parent_uuids: record.parent_uuid.into_iter().collect(),
            flow_file_uuid: record.flow_file_uuid,
            file_size: format::size(record.file_size_bytes),
            file_size_bytes: record.file_size_bytes,
            lineage_duration: record.lineage_duration,
            group_id: record.group_id,
            component_id: record.component_id,
            component_type: record.component_type,
            component_name: record.component_name,
            transit_uri: record.transit_uri,
            relationship: record.relationship,
            details: record.details,
        }
    }

    /// About the memory that it takes.
    pub(super) fn weight(&self) -> usize {
        let len = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        let attributes = self.rest.iter().flat_map(|rest| &rest.attributes);
        let attributes = attributes.map(|it| {
            size_of::<AttributeDTO>() + it.name.len() + len(&it.value) + len(&it.previous_value)
        });
        2 * size_of::<Self>()
            + len(&self.details)
            + len(&self.transit_uri)
            + attributes.sum::<usize>()
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProvenanceEventEntity {
    provenance_event: ProvenanceEventDTO,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SubmitReplayRequestEntity {
    event_id: u64,
}

/// Gives an event, with its attributes before and after.
#[utoipa::path(get, path = "/provenance-events/{id}", tag = "provenance", params(("id" = u64, Path)),
    responses((status = 200, body = ProvenanceEventEntity)))]
pub(super) async fn get_event(
    state: State,
    Path(id): Path<u64>,
) -> ApiResult<Json<ProvenanceEventEntity>> {
    let event = state.scan(move |State { node, .. }| {
        Ok(ProvenanceEventDTO::new(node, &records::event(node.provenance(), id)?, false))
    });
    Ok(Json(ProvenanceEventEntity { provenance_event: event.await? }))
}

async fn download(state: State, id: u64, side: Side) -> ApiResult<Response> {
    let found = state.scan(move |State { node, .. }| {
        let event = records::event(node.provenance(), id)?;
        let name = if side == Side::Input { "input" } else { "output" };
        let uri = format!("/nifi-api/provenance-events/{id}/content/{name}");
        let reader = node.download(&event, side, &uri)?;
        Ok((event.before.filter(|_| side == Side::Input).unwrap_or(event.after), reader))
    });
    download::content(&state, found.await?).await
}

/// Streams the content that an event took.
#[utoipa::path(get, path = "/provenance-events/{id}/content/input", tag = "provenance", params(("id" = u64, Path)),
    responses((status = 200, content_type = "application/octet-stream")))]
pub(super) async fn download_input(state: State, Path(id): Path<u64>) -> ApiResult<Response> {
    download(state, id, Side::Input).await
}

/// Streams the content that an event left.
#[utoipa::path(get, path = "/provenance-events/{id}/content/output", tag = "provenance", params(("id" = u64, Path)),
    responses((status = 200, content_type = "application/octet-stream")))]
pub(super) async fn download_output(state: State, Path(id): Path<u64>) -> ApiResult<Response> {
    download(state, id, Side::Output).await
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReplayEntity {
    /// That of the copy.
    flow_file_uuid: String,
    /// Absent if the history has a gap there.
    #[serde(skip_serializing_if = "Option::is_none")]
    provenance_event: Option<ProvenanceEventDTO>,
}

/// Queues a copy of an event's input where it came from, and gives the REPLAY event.
#[utoipa::path(post, path = "/provenance-events/replays", tag = "provenance",
    request_body = SubmitReplayRequestEntity, responses((status = 201, body = ReplayEntity)))]
pub(super) async fn submit_replay(
    state: State,
    Json(request): Json<SubmitReplayRequestEntity>,
) -> ApiResult<(StatusCode, Json<ReplayEntity>)> {
    let replayed = state.edit(move |State { node, .. }| {
        let store = node.provenance();
        let (event, ids) = (records::event(store, request.event_id)?, store.cursor()..u64::MAX);
        let uuid = node.replay(&event)?;
        let query = Query { ids, uuid: Some(uuid.clone()), limit: 1, ..Query::default() };
        // The copy is queued whatever the search says, and an error would invite another.
        let recorded = store.search(&query).ok().and_then(|mut page| page.events.pop());
        let recorded = recorded.filter(|event| event.kind == EventType::Replay);
        let provenance_event = recorded.map(|event| ProvenanceEventDTO::new(node, &event, false));
        Ok(ReplayEntity { flow_file_uuid: uuid, provenance_event })
    });
    Ok((StatusCode::CREATED, Json(replayed.await?)))
}
