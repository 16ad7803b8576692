//! Queues and the FlowFiles in them: paging, searching, downloading and exporting.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use stoplog_api::FlowFile;
use stoplog_api::codec::{Decoder, Encode};
use stoplog_framework::{Bookmark, Listed, Queue, QueueKind, Selection};
use utoipa::ToSchema;

use super::requests::Cancellation;
use super::selection::{OptionalJson, SelectionDTO, SelectionQuery};
use super::{download, queue_uri};
use crate::error::ApiResult;
use crate::extract::{Json, Path};
use crate::{ApiError, State};

const MOST_ON_A_PAGE: usize = 1000;
/// A page ends early once its attributes are this large, or it has taken this long.
const PAGE_BYTES: usize = 2 << 20;
const PAGE_TIME: Duration = Duration::from_secs(2);
/// What a summary keeps of a filename or a media type.
const LONGEST_TEXT: usize = 1024;

#[derive(Serialize, ToSchema)]
pub(super) struct QueuesEntity {
    queues: Vec<QueueDTO>,
}

#[derive(Serialize, ToSchema)]
struct QueueDTO {
    /// That of the connection, or of the processor whose dead letters these are.
    id: String,
    name: String,
    /// `connection`, `deadLetters` or `orphans`.
    kind: &'static str,
    count: u64,
    bytes: u64,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct FlowFileDTO {
    uri: String,
    uuid: String,
    filename: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mime_type: Option<String>,
    /// From 1.
    position: u64,
    size: u64,
    queued_duration: u64,
    lineage_duration: u64,
    penalized: bool,
    penalty_expires_in: u64,
    /// Not in a listing's summaries.
    #[serde(skip_serializing_if = "Option::is_none")]
    attributes: Option<BTreeMap<String, String>>,
}

impl FlowFileDTO {
    pub(super) fn summary(queue: &Queue, flowfile: &FlowFile, position: u64) -> Self {
        let start = |text: &str| text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned();
        let (text, now) = (|name| flowfile.attribute(name).map(start), stoplog_api::now());
        let uuid = text(FlowFile::UUID).unwrap_or_default();
        Self {
            uri: queue_uri(&queue.identifier, "flowfiles", &uuid),
            uuid,
            filename: text(FlowFile::FILENAME).unwrap_or_default(),
            mime_type: text(FlowFile::MIME_TYPE),
            position,
            size: flowfile.size(),
            queued_duration: now.saturating_sub(flowfile.placement.date),
            lineage_duration: now.saturating_sub(flowfile.lineage_start_date),
            penalized: flowfile.placement.penalized_until > now,
            penalty_expires_in: flowfile.placement.penalized_until.saturating_sub(now),
            attributes: None,
        }
    }

    fn whole(queue: &Queue, flowfile: &FlowFile, position: u64) -> Self {
        let attributes =
            flowfile.attributes.iter().map(|(name, value)| (name.into(), value.into()));
        Self { attributes: Some(attributes.collect()), ..Self::summary(queue, flowfile, position) }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct FlowFileEntity {
    flow_file: FlowFileDTO,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct QueueSearchDTO {
    select: SelectionDTO,
    /// The `next` of the page before.
    after: Option<String>,
    /// From 1 to 1,000; by default 100.
    limit: Option<usize>,
    /// Lists nothing, and counts as far as it gets.
    count_only: bool,
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct QueuePageEntity {
    /// There may be fewer than the limit, or none, although more follow.
    flow_files: Vec<FlowFileDTO>,
    /// The FlowFiles that matched on this page, and the bytes of their content.
    count: u64,
    bytes: u64,
    /// Absent at the end of the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

fn write_cursor(passed: u64, bookmark: &Bookmark) -> String {
    let mut bytes = Vec::new();
    bytes.put_varint(passed);
    bookmark.encode(&mut bytes);
    URL_SAFE_NO_PAD.encode(bytes)
}

fn read_cursor(text: &str) -> Option<(u64, Bookmark)> {
    let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
    let input = &mut Decoder::new(&bytes);
    Some((input.varint().ok()?, Bookmark::decode(input).ok()?)).filter(|_| input.is_empty())
}

/// Lists every connection, and the dead letters and orphans wherever there are some.
#[utoipa::path(get, path = "/flowfile-queues", tag = "queues", responses((status = 200, body = QueuesEntity)))]
pub(super) async fn list_queues(state: State) -> ApiResult<Json<QueuesEntity>> {
    let describe = |queue: Queue| {
        let (count, bytes) = queue.size();
        let kind = match queue.kind {
            QueueKind::Connection => "connection",
            QueueKind::DeadLetters => "deadLetters",
            QueueKind::Orphans => "orphans",
        };
        QueueDTO { id: queue.identifier, name: queue.name, kind, count, bytes }
    };
    let queues =
        state.read(move |state| Ok(state.node.queues().into_iter().map(describe).collect()));
    Ok(Json(QueuesEntity { queues: queues.await? }))
}

/// Gives a page of a queue's FlowFiles in their order, swapped or not, with their attributes.
#[utoipa::path(post, path = "/flowfile-queues/{id}/search", tag = "queues", params(("id" = String, Path)),
    request_body = QueueSearchDTO, responses((status = 200, body = QueuePageEntity)))]
pub(super) async fn search_queue(
    state: State,
    Path(id): Path<String>,
    OptionalJson(search): OptionalJson<QueueSearchDTO>,
) -> ApiResult<Json<QueuePageEntity>> {
    state.scan(move |state| page(&state.node.queue(&id)?, search).map(Json)).await
}

fn page(queue: &Queue, search: QueueSearchDTO) -> ApiResult<QueuePageEntity> {
    let (selection, limit) = (Selection::from(search.select), search.limit.unwrap_or(100));
    if !(1..=MOST_ON_A_PAGE).contains(&limit) {
        return Err(ApiError::bad_field("limit", format!("it is not from 1 to {MOST_ON_A_PAGE}")));
    }
    let cursor = search.after.as_deref().map_or_else(|| Some(Default::default()), read_cursor);
    let (mut passed, from) =
        cursor.ok_or_else(|| ApiError::bad_field("after", "it is not the `next` of a page"))?;
    let (mut page, mut weight, began) = (QueuePageEntity::default(), 0, Instant::now());
    let mut browser = queue.browse(from, limit);
    while page.flow_files.len() < limit && weight < PAGE_BYTES {
        let flowfile = match browser.next().transpose()? {
            Some(Some(listed)) => listed.flowfile,
            Some(None) if began.elapsed() < PAGE_TIME => continue,
            _ => break,
        };
        passed = passed.saturating_add(1);
        if selection.matches(&flowfile) {
            (page.count, page.bytes) = (page.count + 1, page.bytes + flowfile.size());
            if !search.count_only {
                weight += flowfile.heap_size();
                page.flow_files.push(FlowFileDTO::whole(queue, &flowfile, passed));
            }
            if selection.is_exhausted_by(page.count) {
                return Ok(page);
            }
        }
    }
    page.next = browser.bookmark().map(|bookmark| write_cursor(passed, bookmark));
    Ok(page)
}

/// Streams a queue's FlowFiles in their order as FlowFile v3. They stay queued.
#[utoipa::path(get, path = "/flowfile-queues/{id}/export", tag = "queues",
    params(("id" = String, Path), ("uuid" = Option<Vec<String>>, Query),
        ("attribute" = Option<Vec<String>>, Query, description = "NAME=VALUE")),
    responses((status = 200, content_type = "application/octet-stream")))]
pub(super) async fn export_queue(
    state: State,
    Path(id): Path<String>,
    SelectionQuery(selection): SelectionQuery,
) -> ApiResult<Response> {
    let queue = state.node.queue(&id)?;
    let body = state.stream(move |_, out| {
        let count = queue.export(&selection, out).map_err(io::Error::other)?;
        tracing::info!("{count} FlowFiles of {} were exported", queue.name);
        Ok(())
    });
    download::attachment(&format!("{id}.flowfile-v3"), None, body.await?)
}

/// No index leads to a queued FlowFile, so this reads the queue as far as its place.
fn find(queue: &Queue, uuid: &str, cancelled: &AtomicBool) -> ApiResult<(u64, Listed)> {
    let seen = queue.browse(Bookmark::default(), 100).take_while(|_| !cancelled.load(Relaxed));
    for (position, listed) in (1..).zip(seen.filter_map(Result::transpose)) {
        let listed = listed?;
        if listed.flowfile.attribute(FlowFile::UUID) == Some(uuid) {
            return Ok((position, listed));
        }
    }
    Err(ApiError::not_found("queued FlowFile", uuid))
}

async fn with_flowfile<T: Send + 'static>(
    state: &State,
    (id, uuid): (String, String),
    call: impl FnOnce(&Queue, u64, Listed) -> ApiResult<T> + Send + 'static,
) -> ApiResult<T> {
    let (queue, cancellation) = (state.node.queue(&id)?, Cancellation::default());
    let cancelled = Arc::clone(&cancellation.0);
    let found = state.scan(move |_| {
        let (position, listed) = find(&queue, &uuid, &cancelled)?;
        call(&queue, position, listed)
    });
    found.await
}

/// Gives a queued FlowFile with its attributes.
#[utoipa::path(get, path = "/flowfile-queues/{id}/flowfiles/{uuid}", tag = "queues",
    params(("id" = String, Path), ("uuid" = String, Path)), responses((status = 200, body = FlowFileEntity)))]
pub(super) async fn get_flowfile(
    state: State,
    Path(names): Path<(String, String)>,
) -> ApiResult<Json<FlowFileEntity>> {
    let found = with_flowfile(&state, names, |queue, position, listed| {
        Ok(FlowFileDTO::whole(queue, &listed.flowfile, position))
    });
    Ok(Json(FlowFileEntity { flow_file: found.await? }))
}

/// Streams the content of a queued FlowFile.
#[utoipa::path(get, path = "/flowfile-queues/{id}/flowfiles/{uuid}/content", tag = "queues",
    params(("id" = String, Path), ("uuid" = String, Path)),
    responses((status = 200, content_type = "application/octet-stream")))]
pub(super) async fn download_flowfile(
    state: State,
    Path(names): Path<(String, String)>,
) -> ApiResult<Response> {
    let uri = queue_uri(&names.0, "flowfiles", &names.1) + "/content";
    let found = with_flowfile(&state, names, move |queue, _, listed| {
        let reader = queue.download(&listed, &uri)?;
        Ok((listed.flowfile, reader))
    });
    download::content(&state, found.await?).await
}
