//! Provenance in the form of its export, a page at a time and with no limit on the number of pages.
//!
//! The command line asks a running node for these over REST, and calls the same functions on the
//! data of a stopped one.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use axum::http::StatusCode;
use axum::response::Response;
use crossbeam_channel::{Sender, bounded};
use serde::{Deserialize, Serialize};
use stoplog_api::Millis;
use stoplog_provenance::{Event, ProvenanceStore, Query};
use stoplog_provenance_export::{Export, ExportError, Record, Target};
use utoipa::ToSchema;

use super::download;
use super::requests::Cancellation;
use crate::error::ApiResult;
use crate::extract::{self, Json, Path};
use crate::{ApiError, State};

/// The most events on a page.
pub const PAGE: usize = 1000;
const LISTED_GAPS: usize = 5;

/// Which events are wanted. One must meet every condition.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Criteria {
    /// The `rest` of the page before: the ids from `start` and below `end`.
    #[schema(value_type = Option<Object>)]
    pub ids: Option<Range<u64>>,
    /// From this time on, in milliseconds since 1970.
    pub since: Option<Millis>,
    /// Before this time.
    pub until: Option<Millis>,
    /// Any of these types, if there are some.
    pub types: Vec<String>,
    /// The identifier or the name of the component.
    pub component: Option<String>,
    /// The uuid of the FlowFile or of its parent.
    pub uuid: Option<String>,
    /// Pairs of a name and a whole value.
    #[schema(value_type = Vec<Vec<String>>)]
    pub attributes: Vec<(String, String)>,
    /// Where the FlowFile went.
    pub relationship: Option<String>,
    /// Whether to start at the newest.
    pub newest_first: bool,
    /// The most events on the page: up to 1,000, which is the default.
    pub limit: Option<usize>,
}

/// Events, with what is known of those that are not there.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Records {
    /// As the lines of an export.
    #[schema(value_type = Vec<Object>)]
    pub records: Vec<Record>,
    /// Whether the limit left some out.
    pub has_more: bool,
    /// The ids that a search has left for its next page.
    #[schema(value_type = Option<Object>)]
    pub rest: Option<Range<u64>>,
    /// What the repository holds.
    pub extent: Extent,
}

/// Where the history starts, and where it has gaps.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Extent {
    /// The id and the time of the oldest event.
    #[schema(value_type = Option<Vec<u64>>)]
    pub oldest: Option<(u64, Millis)>,
    /// The events that the limits of age and size have removed.
    pub removed_events: u64,
    /// The time of the oldest event of the source whose history is shortest.
    #[schema(value_type = Option<u64>)]
    pub shortest_since: Option<Millis>,
    /// The events in all gaps there have ever been.
    pub lost_events: u64,
    /// The last few gaps, the newest first.
    pub gaps: Vec<Gap>,
}

/// Events that should be there and are not.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Gap {
    pub first_id: u64,
    pub last_id: u64,
    pub events: u64,
    pub cause: String,
}

/// What an export has written, and how many events had left the repository before.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Totals {
    pub events: u64,
    pub files: u64,
    pub missed: u64,
}

/// A line of JSON in the stream of an export.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Heading {
    /// A file follows.
    File {
        /// Its name.
        name: String,
        /// Its length in bytes.
        size: u64,
    },
    /// The export is complete.
    Totals(Totals),
}

impl Criteria {
    fn query(&self) -> Result<Query, ApiError> {
        let (ids, limit) = (self.ids.clone().unwrap_or(0..u64::MAX), self.limit.unwrap_or(PAGE));
        let times = self.since.unwrap_or(0)..self.until.unwrap_or(Millis::MAX);
        if !(1..=PAGE).contains(&limit) {
            return Err(ApiError::bad_field("limit", format!("it is not from 1 to {PAGE}")));
        } else if times.is_empty() {
            return Err(ApiError::bad_field("until", "it is not after since"));
        } else if ids.start > ids.end {
            return Err(ApiError::bad_field("ids", "they end before they start"));
        }
        let types = self.types.iter().map(|name| name.parse()).collect::<Result<_, _>>();
        Ok(Query {
            ids,
            times,
            types: types.map_err(|cause| ApiError::bad_field("types", cause))?,
            component: self.component.clone(),
            uuid: self.uuid.clone(),
            attributes: self.attributes.clone(),
            relationship: self.relationship.clone(),
            newest_first: self.newest_first,
            limit,
            ..Query::default()
        })
    }
}

impl Extent {
    pub(super) fn of(store: &ProvenanceStore) -> Self {
        let stats = store.stats();
        let gaps = stats.gaps.into_iter().rev().take(LISTED_GAPS).map(|gap| Gap {
            first_id: gap.first_id,
            last_id: gap.last_id,
            events: gap.events,
            cause: gap.cause,
        });
        let oldest = stats.histories.iter().map(|it| (it.oldest_id, it.oldest_time)).min();
        let kept: u64 = stats.histories.iter().map(|it| it.events).sum();
        Self {
            oldest,
            removed_events: stats.next_id.saturating_sub(kept + stats.lost_events),
            shortest_since: stats.histories.iter().map(|it| it.oldest_time).max(),
            lost_events: stats.lost_events,
            gaps: gaps.collect(),
        }
    }
}

/// The event with this id, or why there is none.
pub fn event(store: &ProvenanceStore, id: u64) -> Result<Event, ApiError> {
    let missing = if id < store.cursor() { "is no longer kept" } else { "has not happened" };
    store
        .event(id)?
        .ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, format!("event {id} {missing}")))
}

/// One page of a search, which ends if `cancelled` is set.
pub fn search(
    store: &ProvenanceStore,
    criteria: &Criteria,
    cancelled: Arc<AtomicBool>,
) -> Result<Records, ApiError> {
    let page = store.search(&Query { cancelled, ..criteria.query()? })?;
    let (records, rest) = (page.events.iter().map(Record::from).collect(), page.rest);
    Ok(Records { records, has_more: rest.is_some(), rest, extent: Extent::of(store) })
}

/// Up to `limit` events of a FlowFile, its ancestors and its descendants, the oldest first.
pub fn lineage(
    store: &ProvenanceStore,
    uuid: &str,
    limit: usize,
    cancelled: &Arc<AtomicBool>,
) -> Result<Records, ApiError> {
    trace(store, uuid, limit, cancelled, |event| event.into())
}

fn trace(
    store: &ProvenanceStore,
    uuid: &str,
    limit: usize,
    cancelled: &Arc<AtomicBool>,
    record: impl Fn(&Event) -> Record,
) -> Result<Records, ApiError> {
    let lineage = store.lineage_until(uuid, limit, cancelled)?;
    let records = lineage.events.iter().map(record).collect();
    Ok(Records { records, has_more: lineage.is_partial, rest: None, extent: Extent::of(store) })
}

/// Gives `target` the events that match, as files.
pub fn export(
    store: &ProvenanceStore,
    criteria: &Criteria,
    target: Box<dyn Target>,
) -> Result<Totals, ApiError> {
    let done = Export::once(store.clone(), criteria.query()?, target).run();
    let done = done.map_err(ApiError::internal)?;
    Ok(Totals { events: done.events, files: done.files, missed: done.missed })
}

/// Gives a page of the events that match.
#[utoipa::path(post, path = "/provenance/records", tag = "provenance", request_body = Criteria,
    responses((status = 200, body = Records)))]
pub(super) async fn search_records(
    state: State,
    Json(criteria): Json<Criteria>,
) -> ApiResult<Json<Records>> {
    let cancellation = Cancellation::default();
    let cancelled = Arc::clone(&cancellation.0);
    state.scan(move |state| search(state.node.provenance(), &criteria, cancelled).map(Json)).await
}

/// Gives one event as a line of an export.
#[utoipa::path(get, path = "/provenance-events/{id}/record", tag = "provenance", params(("id" = u64, Path)),
    responses((status = 200, body = Object)))]
pub(super) async fn get_record(state: State, Path(id): Path<u64>) -> ApiResult<Json<Record>> {
    state.scan(move |state| Ok(Json(Record::from(&event(state.node.provenance(), id)?)))).await
}

#[derive(Deserialize)]
pub(super) struct Trace {
    uuid: String,
    limit: Option<usize>,
    #[serde(default)]
    summarize: bool,
}

/// Gives the events of a FlowFile, its ancestors and its descendants; with `summarize`, without attributes.
#[utoipa::path(get, path = "/provenance/records/lineage", tag = "provenance",
    params(("uuid" = String, Query), ("limit" = Option<usize>, Query), ("summarize" = Option<bool>, Query)),
    responses((status = 200, body = Records)))]
pub(super) async fn trace_records(
    state: State,
    extract::Query(Trace { uuid, limit, summarize }): extract::Query<Trace>,
) -> ApiResult<Json<Records>> {
    let (cancellation, limit) = (Cancellation::default(), limit.unwrap_or(PAGE));
    let cancelled = Arc::clone(&cancellation.0);
    let record = move |event: &Event| match Record::from(event) {
        whole if !summarize => whole,
        whole => Record { attributes: Default::default(), previous_attributes: None, ..whole },
    };
    state
        .scan(move |state| {
            trace(state.node.provenance(), &uuid, limit, &cancelled, record).map(Json)
        })
        .await
}

/// Hands files to the thread that writes the reply.
struct Relay(Sender<(String, Vec<u8>)>);

impl Target for Relay {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), ExportError> {
        let sent = self.0.send((name.to_owned(), bytes));
        sent.map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe).into())
    }
}

#[derive(Deserialize)]
pub(super) struct ExportQuery {
    criteria: Option<String>,
}

/// Streams the files of an export, each after a line of JSON with its name and size, and then a
/// line with the totals.
#[utoipa::path(get, path = "/provenance/records/export", tag = "provenance",
    params(("criteria" = Option<String>, Query, description = "The conditions of a search, as JSON")),
    responses((status = 200, content_type = "application/octet-stream")))]
pub(super) async fn export_records(
    state: State,
    extract::Query(query): extract::Query<ExportQuery>,
) -> ApiResult<Response> {
    let criteria = serde_json::from_str::<Criteria>(query.criteria.as_deref().unwrap_or("{}"));
    let criteria = criteria.map_err(|cause| ApiError::bad_field("criteria", cause))?;
    criteria.query()?;
    let body = state.stream(move |state, out| relay(state.node.provenance(), &criteria, out));
    download::attachment("provenance", None, body.await?)
}

fn relay(store: &ProvenanceStore, criteria: &Criteria, out: &mut dyn Write) -> io::Result<()> {
    let mut write = |heading: Heading, bytes: &[u8]| {
        writeln!(out, "{}", serde_json::to_string(&heading)?)?;
        out.write_all(bytes)
    };
    std::thread::scope(|scope| {
        let (sender, files) = bounded(0);
        let run = move || export(store, criteria, Box::new(Relay(sender)));
        let exporter = std::thread::Builder::new().spawn_scoped(scope, run)?;
        for (name, bytes) in files {
            write(Heading::File { name, size: bytes.len() as u64 }, &bytes)?;
        }
        let totals = exporter.join().map_err(|_| io::Error::other("the export panicked"))?;
        write(Heading::Totals(totals.map_err(io::Error::other)?), &[])
    })
}
