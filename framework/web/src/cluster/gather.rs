//! Which requests a cluster's node answers with the help of the others, and how.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Weak};

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::Value;
use stoplog_api::flow::{Component, ExecutionNode};
use stoplog_framework::cluster::{ApiHandler, Member, Membership};

use super::merge::{self, Merge};
use super::nodes::member;
use super::relay::{Errand, Relay, Reply};
use crate::error::ApiResult;
use crate::extract::Json;
use crate::{ApiError, Role, State};

/// More than a node keeps of all kinds of request together.
const REQUESTS_KEPT: usize = 256;

/// What is done with a request.
#[derive(Clone, Copy)]
enum Way {
    /// One node answers.
    Forward,
    /// The first that has what is asked for does.
    Find,
    /// All do it, and this node's answer is given.
    Everywhere,
    /// The answers of those that can be reached are merged.
    Sum(Merge),
    /// The gathered status is given, with each node's own beside it.
    Nodewise,
    /// It starts an asynchronous request on all nodes, or on one if there is nothing to merge.
    Submit(Option<Merge>),
    /// It is about such a request.
    Follow(Option<Merge>),
    Page,
    Export,
    Lineage,
}

/// For each node, the path of its part of an asynchronous request.
type Parts = Vec<(Member, String)>;

pub(crate) struct Gatherer {
    pub(super) relay: Arc<Relay>,
    state: State,
    /// By id, the oldest first.
    requests: Mutex<VecDeque<(String, Parts)>>,
}

pub(super) fn parameter(errand: &Errand, name: &str) -> Option<String> {
    let query = errand.uri.split_once('?')?.1;
    form_urlencoded::parse(query.as_bytes()).find(|it| it.0 == name).map(|it| it.1.into_owned())
}

fn way(errand: &Errand, route: &str) -> Option<Way> {
    let route = route.strip_prefix("/nifi-api/")?;
    let is_for_one = parameter(errand, "clusterNodeId").is_some();
    let is_nodewise =
        parameter(errand, "nodewise").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let (collection, is_member) = match route.strip_suffix("/{request}") {
        Some(collection) => (collection, true),
        None if ["provenance/{id}", "provenance/lineage/{id}"].contains(&route) => {
            (route.trim_end_matches("/{id}"), true)
        }
        None => (route, false),
    };
    let asynchronous =
        |merge| Some(if is_member { Way::Follow(merge) } else { Way::Submit(merge) });
    match (&*errand.method, collection) {
        (_, "flowfile-queues/{id}/listing-requests") => asynchronous(Some(merge::listing)),
        (_, "flowfile-queues/{id}/drop-requests" | "flowfile-queues/{id}/requeue-requests") => {
            asynchronous(Some(merge::removal))
        }
        (_, "provenance") => asynchronous(Some(merge::provenance)),
        (_, "provenance/lineage") => asynchronous(None),
        ("POST", "provenance-events/replays") | ("GET", "processors/{id}/state") => {
            Some(Way::Forward)
        }
        (method, _)
            if is_for_one
                && (method == "GET"
                    || route.ends_with("/search")
                    || route == "provenance/records") =>
        {
            Some(Way::Forward)
        }
        ("GET", "system-diagnostics") if is_nodewise => Some(Way::Sum(merge::diagnostics_by_node)),
        ("GET", "system-diagnostics") => Some(Way::Sum(merge::diagnostics)),
        ("GET", _) if is_nodewise && route.ends_with("/{id}/status") => Some(Way::Nodewise),
        ("GET", "flow/outlook") if is_nodewise => Some(Way::Sum(merge::outlook)),
        ("GET", "flow/bulletin-board") if is_nodewise => Some(Way::Sum(merge::bulletins)),
        ("GET", "flowfile-queues") => Some(Way::Sum(merge::queues)),
        ("GET", _) if route.starts_with("flowfile-queues/{id}/flowfiles/") => Some(Way::Find),
        ("POST", "flowfile-queues/{id}/search") => Some(Way::Page),
        ("GET", "flowfile-queues/{id}/export") => Some(Way::Export),
        ("GET", "provenance/records/lineage") => Some(Way::Lineage),
        ("DELETE", "processors/{id}/threads") => Some(Way::Everywhere),
        ("POST", _) if route.ends_with("/state/clear-requests") => Some(Way::Everywhere),
        _ => None,
    }
}

/// The only member of an entity, such as its `listingRequest`.
pub(super) fn inner(entity: &mut Value) -> Option<&mut Value> {
    entity.as_object_mut()?.values_mut().find(|value| value.is_object())
}

impl Gatherer {
    /// `alone` answers for this node alone. It must be called within the server's runtime.
    pub(crate) fn new(membership: Membership, alone: Router, state: State) -> Option<Arc<Self>> {
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        let relay = Arc::new(Relay { membership, alone, runtime });
        relay.membership.serve_api(Arc::downgrade(&relay) as Weak<dyn ApiHandler>);
        Some(Arc::new(Self { relay, state, requests: Mutex::default() }))
    }

    /// The layer around the routes.
    pub(crate) async fn intercept(
        self: Arc<Self>,
        request: Request,
        next: Next,
    ) -> ApiResult<Response> {
        let mut errand = Errand {
            method: request.method().to_string(),
            uri: request.uri().path_and_query().map(ToString::to_string).unwrap_or_default(),
            is_operator: request.extensions().get() == Some(&Role::Operator),
            body: Default::default(),
        };
        let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
        let Some(way) = way(&errand, route) else { return Ok(next.run(request).await) };
        let (head, body) = request.into_parts();
        errand.body =
            axum::body::to_bytes(body, usize::MAX).await.map_err(ApiError::bad_request)?;

        let (own, status) = (Arc::clone(&self), StatusCode::OK);
        let (status, json) = match way {
            Way::Forward | Way::Find | Way::Export => {
                let reply = self.state.gather(move |_| own.reply(way, &errand)).await?;
                return self.pass_on(reply).await;
            }
            Way::Nodewise => {
                let whole = next.run(Request::from_parts(head, Default::default())).await;
                if !whole.status().is_success() {
                    return Ok(whole);
                }
                let whole = axum::body::to_bytes(whole.into_body(), usize::MAX).await;
                let whole = serde_json::from_slice(&whole.map_err(ApiError::internal)?);
                let whole = whole.map_err(ApiError::internal)?;
                let by_node =
                    move |_: &State| Ok(merge::nodewise(whole, own.relay.ask_all(&errand)));
                (status, self.state.gather(by_node).await?)
            }
            _ => {
                let status = match (way, errand.uri.starts_with("/nifi-api/provenance")) {
                    (Way::Submit(_), true) => StatusCode::CREATED,
                    (Way::Submit(_), false) => StatusCode::ACCEPTED,
                    _ => status,
                };
                (status, self.state.gather(move |_| own.json(way, &errand)).await?)
            }
        };
        Ok((status, Json(json)).into_response())
    }

    async fn pass_on(&self, Reply { head, mut body }: Reply) -> ApiResult<Response> {
        let body =
            self.state.stream_gathered(move |out| io::copy(&mut body, out).map(drop)).await?;
        let mut reply = Response::builder().status(head.status);
        for (name, value) in head.headers {
            reply = reply.header(name, value);
        }
        reply.body(body).map_err(ApiError::internal)
    }

    /// The node that a request names, in its query or where NiFi has that in its body.
    fn named(&self, errand: &Errand) -> ApiResult<Option<Member>> {
        let body = serde_json::from_slice::<Value>(&errand.body).unwrap_or_default();
        let places = [&body, &body["provenance"]["request"], &body["lineage"]["request"]];
        let in_body =
            places.into_iter().find_map(|it| Some(it["clusterNodeId"].as_str()?.to_owned()));
        let id = parameter(errand, "clusterNodeId").or(in_body);
        id.map(|id| member(&self.relay.membership.roster(), &id).cloned()).transpose()
    }

    /// The primary node, if the request is for the state of a processor that runs only there.
    fn keeper_of_state(&self, errand: &Errand) -> Option<Member> {
        let path = errand.uri.strip_prefix("/nifi-api/processors/")?;
        let (id, _) = form_urlencoded::parse(path.split('/').next()?.as_bytes()).next()?;
        let (view, roster) = (self.state.node.view(), self.relay.membership.roster());
        let Component::Processor(processor) = &view.get(&id)?.component else { return None };
        let primary = roster.member(roster.primary.as_ref()?).cloned();
        primary.filter(|_| processor.execution_node == ExecutionNode::Primary)
    }

    fn reply(&self, way: Way, errand: &Errand) -> ApiResult<Reply> {
        let (relay, mut members) = (&self.relay, self.relay.members());
        match way {
            Way::Export => self.export(errand),
            Way::Find => {
                let mut reply = relay.ask(&members.remove(0), errand)?;
                for member in members {
                    if reply.head.status == StatusCode::NOT_FOUND {
                        reply = relay.ask(&member, errand)?;
                    }
                }
                Ok(reply)
            }
            _ => {
                let named = self.named(errand)?.or_else(|| self.keeper_of_state(errand));
                relay.ask(named.as_ref().unwrap_or(&members[0]), errand)
            }
        }
    }

    fn json(&self, way: Way, errand: &Errand) -> ApiResult<Value> {
        match way {
            Way::Sum(merge) => merge::merged(self.relay.ask_all(errand), merge),
            Way::Submit(merge) => self.submit(errand, merge),
            Way::Follow(merge) => self.follow(errand, merge),
            Way::Page => self.page(errand),
            Way::Lineage => self.lineage(errand),
            _ => {
                // This node first, as what it refuses is not to be done anywhere.
                let mut members = self.relay.members();
                let own = self.relay.ask(&members.remove(0), errand)?.json()?;
                let errands = members.into_iter().map(|member| (member, errand.clone()));
                let answers = self.relay.ask_each(errands.collect());
                answers
                    .into_iter()
                    .try_for_each(|(member, it)| it.map(drop).map_err(merge::on(&member)))?;
                Ok(own)
            }
        }
    }

    fn submit(&self, errand: &Errand, merge: Option<Merge>) -> ApiResult<Value> {
        let mut members = self.named(errand)?.map_or_else(|| self.relay.members(), |it| vec![it]);
        members.truncate(if merge.is_some() { usize::MAX } else { 1 });
        let errands = members.into_iter().map(|member| (member, errand.clone()));
        let mut answers = self.relay.ask_each(errands.collect());
        // Orphans and dead letters may be on some nodes only.
        if answers.iter().any(|(_, answer)| answer.is_ok()) {
            answers
                .retain(|(_, it)| !it.as_ref().is_err_and(|it| it.status == StatusCode::NOT_FOUND));
        }
        let path = |(member, answer): &mut (Member, ApiResult<Value>)| {
            let request = answer.as_mut().ok().and_then(inner);
            // A node that has not begun has no path, and fails the request each time it is asked for.
            (
                member.clone(),
                request.and_then(|it| it["uri"].as_str()).unwrap_or_default().to_owned(),
            )
        };
        let parts = Parts::from_iter(answers.iter_mut().map(path));
        let mut entity = merge::merged(answers, merge.unwrap_or(|_, _| {}))?;
        let id = inner(&mut entity).and_then(|it| it["id"].as_str()).unwrap_or_default().to_owned();
        let mut requests = self.requests.lock();
        if requests.len() == REQUESTS_KEPT {
            requests.pop_front();
        }
        requests.push_back((id, parts));
        Ok(entity)
    }

    fn follow(&self, errand: &Errand, merge: Option<Merge>) -> ApiResult<Value> {
        let path = errand.uri.split('?').next().unwrap_or_default();
        let id = path.rsplit('/').next().unwrap_or_default();
        let known = self.requests.lock().iter().find(|(known, _)| known == id).cloned();
        let (_, parts) = known.ok_or_else(|| ApiError::not_found("request", id))?;
        let (begun, missed): (Parts, Parts) =
            parts.into_iter().partition(|(_, uri)| !uri.is_empty());
        let errands =
            begun.into_iter().map(|(member, uri)| (member, Errand { uri, ..errand.clone() }));
        let mut answers = self.relay.ask_each(errands.collect());
        let never_begun = || Err(ApiError::unavailable("it could not be begun"));
        answers.extend(missed.into_iter().map(|(member, _)| (member, never_begun())));
        merge::merged(answers, merge.unwrap_or(|_, _| {}))
    }
}
