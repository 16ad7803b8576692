//! NiFi's lineage requests: a graph of FlowFiles and their events.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use stoplog_provenance::Event;
use utoipa::ToSchema;

use super::records;
use super::requests::Status;
use super::search::ProvenanceProgressDTO;
use crate::error::ApiResult;
use crate::extract::{Json, Path};
use crate::{ApiError, State, format};

const MOST_EVENTS: usize = 1000;

#[derive(Clone)]
pub(super) struct Graph {
    request: LineageRequestDTO,
    results: LineageResultsDTO,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
enum LineageRequestType {
    /// The FlowFile with the uuid, or that of the event.
    Flowfile,
    /// What led up to a FORK, JOIN, CLONE or REPLAY.
    Parents,
    /// What followed from one.
    Children,
}

#[derive(Clone, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct LineageRequestDTO {
    lineage_request_type: LineageRequestType,
    #[serde(skip_serializing_if = "Option::is_none")]
    event_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uuid: Option<String>,
}

#[derive(Deserialize, ToSchema)]
pub(super) struct LineageSubmissionEntity {
    lineage: LineageSubmissionDTO,
}

#[derive(Deserialize, ToSchema)]
struct LineageSubmissionDTO {
    request: LineageRequestDTO,
}

#[derive(Serialize, ToSchema)]
pub(super) struct LineageEntity {
    lineage: LineageDTO,
}

#[derive(Serialize, ToSchema)]
struct LineageDTO {
    #[serde(flatten)]
    progress: ProvenanceProgressDTO,
    request: LineageRequestDTO,
    results: LineageResultsDTO,
}

#[derive(Clone, Default, Serialize, ToSchema)]
struct LineageResultsDTO {
    nodes: Vec<ProvenanceNodeDTO>,
    links: Vec<ProvenanceLinkDTO>,
    errors: Vec<String>,
    /// Whether the limit left out the more distant relatives.
    partial: bool,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ProvenanceNodeDTO {
    /// An event's id, or a FlowFile's uuid.
    id: String,
    /// `EVENT` or `FLOWFILE`.
    r#type: &'static str,
    flow_file_uuid: String,
    parent_uuids: Vec<String>,
    child_uuids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    component_type: Option<String>,
    millis: u64,
    timestamp: String,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ProvenanceLinkDTO {
    source_id: String,
    target_id: String,
    flow_file_uuid: String,
    millis: u64,
    timestamp: String,
}

/// Each event hangs from the last node of its FlowFile, or of the parent. A FlowFile's own node
/// hangs from the event that made it, or from all of them if it was joined.
fn draw<'a>(events: impl Iterator<Item = &'a Event>) -> LineageResultsDTO {
    let (mut graph, mut last) = (LineageResultsDTO::default(), HashMap::<&str, String>::new());
    for event in events {
        let (id, uuid, parent) = (event.id.to_string(), event.uuid(), event.parent_uuid());
        let (millis, timestamp) =
            (event.time, format::date_time_millis(format::from_millis(event.time)));
        let link = |source: &str, target: &str| ProvenanceLinkDTO {
            source_id: source.to_owned(),
            target_id: target.to_owned(),
            flow_file_uuid: uuid.to_owned(),
            millis,
            timestamp: timestamp.clone(),
        };
        let flowfile = ProvenanceNodeDTO {
            id: uuid.to_owned(),
            r#type: "FLOWFILE",
            flow_file_uuid: uuid.to_owned(),
            parent_uuids: Vec::new(),
            child_uuids: Vec::new(),
            event_type: None,
            component_type: None,
            millis,
            timestamp: timestamp.clone(),
        };
        graph.nodes.push(ProvenanceNodeDTO {
            id: id.clone(),
            r#type: "EVENT",
            parent_uuids: parent.iter().map(|&parent| parent.to_owned()).collect(),
            child_uuids: parent.iter().map(|_| uuid.to_owned()).collect(),
            event_type: Some(event.kind.name()),
            component_type: Some(event.component.type_name.clone()),
            ..flowfile.clone()
        });
        graph.links.extend(last.get(parent.unwrap_or(uuid)).map(|source| link(source, &id)));
        let is_new = !last.contains_key(uuid);
        if is_new || parent.is_some() {
            graph.nodes.extend(is_new.then_some(flowfile));
            graph.links.push(link(&id, uuid));
            last.entry(uuid).or_insert_with(|| uuid.to_owned());
        } else {
            last.insert(uuid, id);
        }
    }
    graph
}

fn entity(status: Status<Graph>) -> Json<LineageEntity> {
    let progress = ProvenanceProgressDTO::new(&status, "provenance/lineage");
    let Graph { request, mut results } = status.value;
    results.errors.extend(status.failure);
    Json(LineageEntity { lineage: LineageDTO { progress, request, results } })
}

/// Starts to trace a FlowFile, its ancestors and its descendants.
#[utoipa::path(post, path = "/provenance/lineage", tag = "provenance", request_body = LineageSubmissionEntity,
    responses((status = 201, body = LineageEntity)))]
pub(super) async fn submit_lineage(
    state: State,
    Json(submission): Json<LineageSubmissionEntity>,
) -> ApiResult<(StatusCode, Json<LineageEntity>)> {
    use LineageRequestType::{Children, Flowfile, Parents};
    let (node, request) = (Arc::clone(&state.node), submission.lineage.request);
    let (uuid, ids) = match (request.lineage_request_type, &request.uuid, request.event_id) {
        (Flowfile, Some(uuid), _) => (uuid.clone(), 0..=u64::MAX),
        (_, _, None) => {
            return Err(ApiError::bad_field("eventId", "it is needed, unless FLOWFILE has a uuid"));
        }
        (kind, _, Some(id)) => {
            let event =
                state.scan(move |state| records::event(state.node.provenance(), id)).await?;
            match (kind, event.parent_uuid()) {
                (Flowfile, _) => (event.uuid().to_owned(), 0..=u64::MAX),
                (Parents, Some(_)) => (event.uuid().to_owned(), 0..=id),
                (Children, Some(_)) => (event.uuid().to_owned(), id..=u64::MAX),
                (_, None) => {
                    let problem =
                        format!("a {} event has neither parents nor children", event.kind);
                    return Err(ApiError::bad_field("eventId", problem));
                }
            }
        }
    };
    let is_upward = request.lineage_request_type == Parents;
    let graph = Graph { request, results: LineageResultsDTO::default() };
    let status = state.queues.lineages.submit("", graph, move |job| {
        let lineage = node.provenance().lineage_until(&uuid, MOST_EVENTS, &job.cancelled)?;
        // A JOIN has an event for each parent, and the one that was named need not be the last.
        let is_birth = |event: &Event| is_upward && event.kind.is_descent() && event.uuid() == uuid;
        let events = lineage.events.iter().filter(|it| ids.contains(&it.id) || is_birth(it));
        let results = LineageResultsDTO { partial: lineage.is_partial, ..draw(events) };
        job.update(|graph| graph.results = results);
        Ok(())
    });
    Ok((StatusCode::CREATED, entity(status.await?)))
}

/// Gives a lineage, once it has been traced.
#[utoipa::path(get, path = "/provenance/lineage/{id}", tag = "provenance", params(("id" = String, Path)),
    responses((status = 200, body = LineageEntity)))]
pub(super) async fn get_lineage(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<LineageEntity>> {
    state.queues.lineages.get("", &id).map(entity)
}

/// Cancels a lineage request, and forgets it.
#[utoipa::path(delete, path = "/provenance/lineage/{id}", tag = "provenance", params(("id" = String, Path)),
    responses((status = 200, body = LineageEntity)))]
pub(super) async fn delete_lineage(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<LineageEntity>> {
    state.queues.lineages.delete("", &id).await.map(entity)
}
