//! NiFi's cluster endpoints.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use stoplog_framework::cluster::{Member, Membership, Roster, Standing, Waiting};
use utoipa::ToSchema;

use crate::error::ApiResult;
use crate::extract::{Json, Path};
use crate::observe::dto::objects;
use crate::{ApiError, State, format};

const ANY: [Standing; 4] =
    [Standing::Connected, Standing::Disconnected, Standing::Offloading, Standing::Offloaded];

objects! {
    ClusterSummaryEntity {
        cluster_summary: ClusterSummaryDto,
    }

    ClusterSummaryDto {
        clustered: bool,
        /// Whether this node is in touch with ZooKeeper.
        connected_to_cluster: bool,
        connected_node_count: usize,
        total_node_count: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        connected_nodes: Option<String>,
        /// That of the node that answers.
        #[serde(skip_serializing_if = "Option::is_none")]
        node_id: Option<String>,
    }

    ClusterEntity {
        cluster: ClusterDto,
    }

    ClusterDto {
        nodes: Vec<NodeDto>,
        generated: String,
    }

    NodeEntity {
        node: NodeDto,
    }

    NodeDto {
        node_id: String,
        address: String,
        api_port: u16,
        /// `CONNECTED`, `DISCONNECTED`, `OFFLOADING` or `OFFLOADED`.
        status: &'static str,
        /// Whether it has a session with ZooKeeper.
        live: bool,
        roles: Vec<&'static str>,
        /// Absent if it is not live or does not answer.
        #[serde(flatten)]
        holdings: Option<NodeHoldings>,
        /// Why it does not answer.
        #[serde(skip_serializing_if = "Option::is_none")]
        problem: Option<String>,
    }

    NodeHoldings {
        active_thread_count: usize,
        queued: String,
        flow_files_queued: u64,
        bytes_queued: u64,
        flow_revision: u64,
        /// The FlowFiles that wait to leave it, by connection and node, with what holds them up.
        #[schema(value_type = Vec<Object>)]
        waiting: Vec<Waiting>,
    }
}

#[derive(Deserialize, ToSchema)]
pub(super) struct NodeOrderEntity {
    node: NodeOrderDto,
}

#[derive(Deserialize, ToSchema)]
struct NodeOrderDto {
    status: NodeOrder,
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
enum NodeOrder {
    Connecting,
    Disconnecting,
    Offloading,
}

fn membership(state: &State) -> ApiResult<Membership> {
    let alone = || ApiError::conflict("this node is not one of a cluster (nifi.cluster.is.node)");
    state.node.membership().ok_or_else(alone)
}

pub(super) fn member<'a>(roster: &'a Roster, id: &str) -> ApiResult<&'a Member> {
    roster.member(id).ok_or_else(|| ApiError::not_found("node", id))
}

fn describe(member: &Member, roster: &Roster) -> NodeDto {
    let is_primary = roster.primary.as_ref() == Some(&member.id);
    NodeDto {
        node_id: member.id.clone(),
        address: member.host.clone(),
        api_port: member.api_port,
        status: match (member.standing, member.is_live) {
            (Standing::Offloaded, _) => "OFFLOADED",
            (Standing::Offloading, true) => "OFFLOADING",
            (Standing::Connected, true) => "CONNECTED",
            _ => "DISCONNECTED",
        },
        live: member.is_live,
        roles: Vec::from_iter(is_primary.then_some("Primary Node")),
        holdings: None,
        problem: None,
    }
}

fn nodes(membership: &Membership) -> Vec<NodeDto> {
    let roster = membership.roster();
    let mut nodes = Vec::from_iter(roster.members.iter().map(|member| describe(member, &roster)));
    nodes.sort_by(|a, b| (&a.address, a.api_port).cmp(&(&b.address, b.api_port)));
    for (id, answer) in membership.holdings() {
        let Some(node) = nodes.iter_mut().find(|node| node.node_id == id) else { continue };
        node.problem = answer.as_ref().err().map(ToString::to_string);
        node.holdings = answer.ok().map(|it| NodeHoldings {
            active_thread_count: it.active_tasks,
            queued: format!("{} / {}", format::count(it.count), format::size(it.bytes)),
            flow_files_queued: it.count,
            bytes_queued: it.bytes,
            flow_revision: it.revision,
            waiting: it.waiting,
        });
    }
    nodes
}

/// Whether the node is one of a cluster, and how many of that are connected.
#[utoipa::path(get, path = "/flow/cluster/summary", tag = "cluster",
    responses((status = 200, body = ClusterSummaryEntity)))]
pub(super) async fn summary(state: State) -> Json<ClusterSummaryEntity> {
    let membership = state.node.membership();
    let roster = membership.as_ref().map(Membership::roster).unwrap_or_default();
    let connected = roster.members.iter().filter(|member| member.is_available()).count();
    let cluster_summary = ClusterSummaryDto {
        clustered: membership.is_some(),
        connected_to_cluster: roster.is_current,
        connected_node_count: connected,
        total_node_count: roster.members.len(),
        connected_nodes: membership
            .as_ref()
            .map(|_| format!("{connected} / {}", roster.members.len())),
        node_id: membership.map(|membership| membership.id().to_owned()),
    };
    Json(ClusterSummaryEntity { cluster_summary })
}

/// Every member of the cluster, with what it holds.
#[utoipa::path(get, path = "/controller/cluster", tag = "cluster",
    responses((status = 200, body = ClusterEntity), (status = 409)))]
pub(super) async fn cluster(state: State) -> ApiResult<Json<ClusterEntity>> {
    let nodes = state.read(|state| Ok(nodes(&membership(state)?))).await?;
    let cluster = ClusterDto { nodes, generated: format::time(Timestamp::now()) };
    Ok(Json(ClusterEntity { cluster }))
}

/// One member.
#[utoipa::path(get, path = "/controller/cluster/nodes/{id}", tag = "cluster",
    params(("id" = String, Path)), responses((status = 200, body = NodeEntity), (status = 404)))]
pub(super) async fn get_node(state: State, Path(id): Path<String>) -> ApiResult<Json<NodeEntity>> {
    let nodes = state.read(|state| Ok(nodes(&membership(state)?))).await?;
    let node = nodes.into_iter().find(|node| node.node_id == id);
    Ok(Json(NodeEntity { node: node.ok_or_else(|| ApiError::not_found("node", id))? }))
}

/// Connects, disconnects or offloads a member.
#[utoipa::path(put, path = "/controller/cluster/nodes/{id}", tag = "cluster",
    params(("id" = String, Path)), request_body = NodeOrderEntity,
    responses((status = 200, body = NodeEntity), (status = 404), (status = 409)))]
pub(super) async fn put_node(
    state: State,
    Path(id): Path<String>,
    Json(order): Json<NodeOrderEntity>,
) -> ApiResult<Json<NodeEntity>> {
    let change = move |state: &State| {
        let membership = membership(state)?;
        let roster = membership.roster();
        let member = member(&roster, &id)?;
        let refuse = |why| Err(ApiError::conflict(format!("node {} {why}", member.name())));
        let has_heir = roster.members.iter().any(|other| other.id != id && other.is_available());
        let standing = match order.node.status {
            NodeOrder::Connecting => Standing::Connected,
            NodeOrder::Disconnecting if member.standing.is_leaving() => member.standing,
            NodeOrder::Disconnecting => Standing::Disconnected,
            NodeOrder::Offloading if !member.is_live => {
                return refuse("is not running, and only it can hand its data over");
            }
            NodeOrder::Offloading if !has_heir => {
                return refuse("has no other connected node to hand its data to");
            }
            NodeOrder::Offloading => Standing::Offloading,
        };
        membership.set_standing(&id, &ANY, Some(standing))?;
        Ok(describe(&Member { standing, ..member.clone() }, &roster))
    };
    Ok(Json(NodeEntity { node: state.edit(change).await? }))
}

/// Only a member can tell a sender which of its last batches have arrived. Without that word they
/// are sent to the others, who may already have them from the offload.
fn await_settlement(membership: &Membership, name: &str) -> ApiResult<()> {
    const PATIENCE: Duration = Duration::from_secs(3);
    let began = Instant::now();
    loop {
        let holdings = membership.holdings().into_iter().filter_map(|(_, it)| it.ok());
        let mut waiting = holdings.flat_map(|it| it.waiting);
        let Some(doubt) = waiting.find(|it| it.node.as_deref() == Some(name)) else {
            return Ok(());
        };
        if began.elapsed() > PATIENCE {
            return Err(ApiError::conflict(format!(
                "another node has yet to hear whether node {name} got its last FlowFiles of {}; \
                 mend that link, or stop the node and then remove it, which may deliver them twice",
                doubt.connection
            )));
        }
        std::thread::sleep(PATIENCE / 20);
    }
}

/// Removes a member that is offloaded, disconnected or not running. Its keys go to the others.
#[utoipa::path(delete, path = "/controller/cluster/nodes/{id}", tag = "cluster",
    params(("id" = String, Path)),
    responses((status = 200, body = NodeEntity), (status = 404), (status = 409)))]
pub(super) async fn delete_node(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<NodeEntity>> {
    let remove = move |state: &State| {
        let membership = membership(state)?;
        let roster = membership.roster();
        let member = member(&roster, &id)?;
        if member.is_live && matches!(member.standing, Standing::Connected | Standing::Offloading) {
            let name = member.name();
            return Err(ApiError::conflict(format!("node {name} is running; offload it first")));
        } else if roster.members.len() == 1 {
            return Err(ApiError::conflict("the last member of a cluster cannot be removed"));
        } else if member.is_live && member.standing == Standing::Offloaded {
            await_settlement(&membership, &member.name())?;
        }
        membership.set_standing(&id, &ANY, None)?;
        Ok(describe(member, &roster))
    };
    Ok(Json(NodeEntity { node: state.edit(remove).await? }))
}
