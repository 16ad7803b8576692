//! Going through the nodes one after another, and following a FlowFile from node to node.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::sync::Arc;

use axum::http::StatusCode;
use serde_json::{Value, json};
use stoplog_framework::cluster::Member;

use super::gather::{Gatherer, parameter};
use super::merge::{marked, number, on};
use super::relay::{Errand, Relay, Reply};
use crate::ApiError;
use crate::error::ApiResult;
use crate::records::PAGE;

/// How many FlowFiles a lineage follows onto other nodes.
const MOST_CROSSINGS: usize = 64;

/// The bodies of the nodes' replies, each asked for when the one before it has ended.
struct Succession {
    body: Box<dyn Read + Send>,
    relay: Arc<Relay>,
    errand: Errand,
    rest: std::vec::IntoIter<Member>,
}

impl Read for Succession {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.body.read(buffer)?;
            let Some(member) = (count == 0).then(|| self.rest.next()).flatten() else {
                return Ok(count);
            };
            match self.relay.ask(&member, &self.errand).and_then(Reply::success) {
                Ok(reply) => self.body = reply.body,
                Err(error) if error.status == StatusCode::NOT_FOUND => {}
                Err(error) => return Err(io::Error::other(on(&member)(error))),
            }
        }
    }
}

impl Gatherer {
    /// FlowFile v3 packages can follow each other.
    pub(super) fn export(&self, errand: &Errand) -> ApiResult<Reply> {
        let (relay, mut members) = (Arc::clone(&self.relay), self.relay.members());
        let Reply { head, body } = relay.ask(&members.remove(0), errand)?.success()?;
        let body = Succession { body, relay, errand: errand.clone(), rest: members.into_iter() };
        Ok(Reply { head, body: Box::new(body) })
    }

    /// A page is from one node. Its cursor is that node's id, a dot, and the node's own cursor.
    pub(super) fn page(&self, errand: &Errand) -> ApiResult<Value> {
        let mut members = self.relay.members();
        members.sort_by(|a, b| a.id.cmp(&b.id));
        let mut errand = errand.clone();
        if let Ok(Value::Object(mut search)) = serde_json::from_slice(&errand.body)
            && let Some((id, cursor)) =
                search.get("after").and_then(|it| it.as_str()?.split_once('.'))
        {
            members.retain(|member| *member.id >= *id);
            if members.first().is_none_or(|member| member.id != id) {
                return Err(ApiError::unavailable("the node that this page is on has gone"));
            }
            search.insert("after".to_owned(), json!(Some(cursor).filter(|it| !it.is_empty())));
            errand.body = Value::Object(search).to_string().into();
        }
        let mut page = self.relay.ask(&members[0], &errand)?.json()?;
        page["flowFiles"] = json!(marked(&mut page["flowFiles"], &members[0]));
        let own = page["next"].as_str().map(|cursor| format!("{}.{cursor}", members[0].id));
        if let Some(next) = own.or_else(|| Some(format!("{}.", members.get(1)?.id))) {
            page["next"] = json!(next);
        }
        Ok(page)
    }

    /// A FlowFile keeps its uuid from node to node. So each one that is seen to leave or to arrive
    /// is asked for on all nodes in turn.
    pub(super) fn lineage(&self, errand: &Errand) -> ApiResult<Value> {
        let mut whole = self.relay.ask(&self.relay.members()[0], errand)?.json()?;
        let limit = parameter(errand, "limit").and_then(|it| it.parse().ok()).unwrap_or(PAGE);
        let mut due = Vec::from_iter(parameter(errand, "uuid"));
        let (mut seen, mut records) = (BTreeSet::from_iter(due.clone()), BTreeMap::new());
        let (mut has_more, summarize) =
            (false, parameter(errand, "summarize").is_some_and(|it| it == "true"));
        while let Some(uuid) = due.pop().filter(|_| records.len() <= limit) {
            let uuid = String::from_iter(form_urlencoded::byte_serialize(uuid.as_bytes()));
            let uri = format!(
                "/nifi-api/provenance/records/lineage?uuid={uuid}&limit={limit}&summarize={summarize}"
            );
            for (member, answer) in self.relay.ask_all(&Errand { uri, ..errand.clone() }) {
                let mut answer = answer.map_err(on(&member))?;
                has_more |= answer["hasMore"] == true;
                for record in marked(&mut answer["records"], &member) {
                    let text = |field| record[field].as_str().unwrap_or_default().to_owned();
                    let crosses = text("transitUri").starts_with("stoplog://");
                    if crosses && seen.insert(text("flowFileUuid")) {
                        has_more |= seen.len() > MOST_CROSSINGS;
                        due.extend((seen.len() <= MOST_CROSSINGS).then(|| text("flowFileUuid")));
                    }
                    let place = (number(&record["eventTimestamp"]), member.id.clone());
                    records.insert((place, number(&record["eventId"])), record);
                }
            }
        }
        whole["hasMore"] = json!(has_more || records.len() > limit);
        let mut records = Vec::from_iter(records.into_values().take(limit));
        put_sends_first(&mut records);
        whole["records"] = json!(records);
        Ok(whole)
    }
}

/// A node records a SEND once the other has answered, which is after that one's RECEIVE.
fn put_sends_first(records: &mut [Value]) {
    // The place, uuid and node of each RECEIVE whose SEND has not come yet.
    let mut arrivals = Vec::<(usize, String, String)>::new();
    for place in 0..records.len() {
        let text = |field| records[place][field].as_str().unwrap_or_default().to_owned();
        let (uuid, node) = (text("flowFileUuid"), text("clusterNodeId"));
        if !text("transitUri").starts_with("stoplog://") {
            continue;
        } else if text("eventType") == "RECEIVE" {
            arrivals.push((place, uuid, node));
        } else if let Some(own) = arrivals.iter().position(|it| it.1 == uuid && it.2 != node) {
            records[arrivals.remove(own).0..=place].rotate_right(1);
            arrivals[own..].iter_mut().for_each(|later| later.0 += 1);
        }
    }
}
