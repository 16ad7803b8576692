//! `stoplog cluster`, and joining one for `stoplog run`.

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use stoplog_api::{DataSize, TimePeriod};
use stoplog_cluster::Cluster;
use stoplog_framework::Node;
use stoplog_framework::cluster::Waiting;
use stoplog_web::Server;

use crate::client::{Client, ClientArgs, encode};
use crate::table::flowfiles;
use crate::text::{printable, with_output, write_json};

/// The exit code of an offload that has not ended with the node empty.
const BLOCKED: u8 = 3;
const LOOK: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the nodes, what they hold, and what waits to go from one to another
    Status {
        #[command(flatten)]
        client: ClientArgs,
        /// Write the nodes as JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop a node's processors and move all its FlowFiles to the others; exit with code 3, naming
    /// the cause, if that is blocked
    Offload {
        #[command(flatten)]
        target: Target,
        /// How long nothing may move before it counts as blocked
        #[arg(long, value_name = "PERIOD", default_value = "30 sec")]
        patience: TimePeriod,
    },
    /// Let a node that is offloaded, or is being offloaded, take its part again
    Connect(Target),
    /// Take a node that is offloaded or dead out of the cluster, so that nothing waits for it
    Remove(Target),
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// Its address as `stoplog cluster status` shows it, or its id [default: the node that is asked]
    #[arg(value_name = "NODE")]
    name: Option<String>,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Member {
    pub(crate) node_id: String,
    address: String,
    api_port: u16,
    status: String,
    live: bool,
    roles: Vec<String>,
    flow_files_queued: Option<u64>,
    bytes_queued: Option<u64>,
    flow_revision: Option<u64>,
    #[serde(default)]
    active_thread_count: usize,
    #[serde(default)]
    waiting: Vec<Waiting>,
    problem: Option<String>,
}

impl Member {
    /// Why it cannot be asked, if that is so.
    pub(crate) fn absence(&self) -> Option<String> {
        let dead = || (!self.live).then(|| format!("node {} is not running", self.name()));
        self.problem.as_deref().map(printable).or_else(dead)
    }

    pub(crate) fn name(&self) -> String {
        let (host, api_port) = (self.address.clone(), self.api_port);
        printable(
            &stoplog_framework::cluster::Member { host, api_port, ..Default::default() }.name(),
        )
    }

    fn path(&self) -> String {
        format!("/controller/cluster/nodes/{}", encode(&self.node_id))
    }

    fn order(&self, client: &Client, status: &str) -> Result<()> {
        let order = json!({ "node": { "nodeId": self.node_id, "status": status } });
        client.upload(Method::PUT, &self.path(), "application/json", order.to_string()).map(drop)
    }

    /// What waits to leave it, in words.
    fn notes(&self) -> impl Iterator<Item = String> {
        let waiting =
            self.waiting.iter().map(|Waiting { connection, node, count, obstacle, .. }| {
                let node =
                    node.as_ref().map_or("any node".to_owned(), |node| format!("node {node}"));
                let obstacle = obstacle.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
                format!(
                    "node {} holds {} in {connection} for {node}{obstacle}",
                    self.name(),
                    flowfiles(*count)
                )
            });
        waiting.chain(self.problem.clone()).map(|note| printable(&note))
    }
}

fn members(client: &Client) -> Result<Vec<Member>> {
    let cluster = client.get("/controller/cluster")?;
    Vec::deserialize(&cluster["cluster"]["nodes"]).context("cannot read the cluster's nodes")
}

/// The members, or `None` if the node is not one of a cluster.
pub(crate) fn members_if_any(client: &Client) -> Result<Option<Vec<Member>>> {
    let summary = client.get("/flow/cluster/summary")?;
    (summary["clusterSummary"]["clustered"] == true).then(|| members(client)).transpose()
}

pub(crate) fn member(client: &Client, name: &str) -> Result<Member> {
    let mut found = members(client)?;
    found.retain(|it| [&it.node_id, &it.name(), &it.address].iter().any(|known| *known == name));
    let ids = Vec::from_iter(found.iter().map(|member| printable(&member.node_id)));
    ensure!(ids.len() < 2, "several nodes are {name:?}; give one of {}", ids.join(", "));
    found.pop().with_context(|| format!("no node is {name:?}; `stoplog cluster status` lists them"))
}

impl Target {
    fn find(&self) -> Result<(Client, Member)> {
        let client = Client::connect(&self.client)?;
        let own = client.get("/flow/cluster/summary")?["clusterSummary"]["nodeId"].take();
        let member = member(&client, self.name.as_deref().or(own.as_str()).unwrap_or_default())?;
        Ok((client, member))
    }
}

pub(crate) fn run(command: &Command) -> Result<ExitCode> {
    with_output(|out| match command {
        Command::Status { client, json } => status(&Client::connect(client)?, *json, out),
        Command::Offload { target, patience } => offload(target, patience.duration(), out),
        Command::Connect(target) => {
            let (client, member) = target.find()?;
            member.order(&client, "CONNECTING")?;
            writeln!(out, "node {} takes its part again", member.name())?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Remove(target) => {
            let (client, member) = target.find()?;
            client.delete(&member.path())?;
            writeln!(out, "node {} is removed from the cluster", member.name())?;
            Ok(ExitCode::SUCCESS)
        }
    })
}

fn status(client: &Client, json: bool, out: &mut impl Write) -> Result<ExitCode> {
    if json {
        write_json(out, &client.get("/controller/cluster")?["cluster"])?;
        return Ok(ExitCode::SUCCESS);
    }
    let members = members(client)?;
    let width = members.iter().map(|member| member.name().len()).max().unwrap_or(0).max(4);
    let mut line = |[node, status, role, count, bytes, flow, id]: [&str; 7]| {
        writeln!(
            out,
            "{node:width$}  {status:12}  {role:7}  {count:>13}  {bytes:>9}  {flow:>4}  {id}"
        )
    };
    line(["NODE", "STATUS", "ROLE", "FLOWFILES", "CONTENT", "FLOW", "ID"])?;
    for it in &members {
        let known = |figure: Option<String>| figure.unwrap_or_else(|| "?".to_owned());
        line([
            &it.name(),
            &printable(&it.status),
            if it.roles.is_empty() { "" } else { "primary" },
            &known(it.flow_files_queued.map(stoplog_web::format::count)),
            &known(it.bytes_queued.map(|bytes| DataSize::from_bytes(bytes).approximate())),
            &known(it.flow_revision.map(|revision| revision.to_string())),
            &printable(&it.node_id),
        ])?;
    }
    let notes = members.iter().flat_map(Member::notes).chain(warning(client)?);
    notes.into_iter().try_for_each(|note| writeln!(out, "{note}"))?;
    Ok(ExitCode::SUCCESS)
}

/// Why what a cluster's node says may not be the whole truth, if that is so.
pub(crate) fn warning(client: &Client) -> Result<Option<String>> {
    let summary = &client.get("/flow/cluster/summary")?["clusterSummary"];
    let (connected, all) = (&summary["connectedNodeCount"], &summary["totalNodeCount"]);
    Ok(if summary["clustered"] != true {
        None
    } else if summary["connectedToCluster"] != true {
        Some("this node is not in touch with ZooKeeper: data moves, but the flow cannot be edited and no primary-only processor runs here".to_owned())
    } else {
        (connected != all).then(|| format!("{connected} of {all} nodes are connected"))
    })
}

fn offload(target: &Target, patience: Duration, out: &mut impl Write) -> Result<ExitCode> {
    let (client, member) = target.find()?;
    member.order(&client, "OFFLOADING")?;
    let (mut least, mut moved) = (u64::MAX, Instant::now());
    loop {
        std::thread::sleep(LOOK);
        let now = Member::deserialize(&client.get(&member.path())?["node"])?;
        let name = now.name();
        match now.flow_files_queued {
            Some(0) if now.status == "OFFLOADED" => {
                writeln!(out, "node {name} is offloaded, and holds nothing")?;
                return Ok(ExitCode::SUCCESS);
            }
            Some(count) if count < least => (least, moved) = (count, Instant::now()),
            _ => {}
        }
        // One large FlowFile, or a processor's grace period, may take longer than the patience.
        let is_under_way = now.status == "OFFLOADING"
            && now.problem.is_none()
            && (now.active_thread_count > 0
                || now.waiting.iter().all(|waiting| waiting.obstacle.is_none()));
        if !is_under_way && moved.elapsed() >= patience {
            let held = now.flow_files_queued.map_or("what it had".to_owned(), flowfiles);
            writeln!(out, "node {name} is {} and still holds {held}", printable(&now.status))?;
            now.notes().try_for_each(|note| writeln!(out, "{note}"))?;
            writeln!(out, "it keeps trying; `stoplog cluster connect {name}` ends the offload")?;
            return Ok(ExitCode::from(BLOCKED));
        }
    }
}

/// Joins the cluster that the settings name, if they name one.
pub(crate) fn join(node: &Node, server: &Server) -> Result<Option<Cluster>> {
    let Some(membership) = node.membership() else {
        if node.former_peers() > 0 && !node.settings().leaves_cluster {
            bail!(
                "{} is the data directory of a cluster's node; start it with the cluster's \
                 settings, or with --set stoplog.cluster.leave=true to take it out for good",
                node.settings().data_directory.display()
            );
        }
        return Ok(None);
    };
    let port = server.url().rsplit(':').next().and_then(|port| port.parse().ok());
    Cluster::join(membership, port.unwrap_or(0)).context("cannot join the cluster").map(Some)
}
