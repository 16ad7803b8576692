//! A node's history, whether the node runs or not. Either way the same code answers.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stoplog_framework::repository::Repository;
use stoplog_framework::{Node, Settings, Side};
use stoplog_provenance_export::{Record, Target};
use stoplog_web::records::{self, Criteria, Heading, Records, Totals};

use crate::client::{Client, ClientArgs, Refusal, encode};
use crate::cluster::{self, Member};
use crate::extensions;

/// `ID`, or `ID@NODE`: each node of a cluster numbers its own events.
#[derive(Clone)]
pub(crate) struct EventName {
    pub(super) id: u64,
    node: Option<String>,
}

impl FromStr for EventName {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (id, node) = text.split_once('@').map_or((text, None), |(id, node)| (id, Some(node)));
        Ok(Self { id: id.parse()?, node: node.map(str::to_owned) })
    }
}

/// Has a request answered by this member.
fn at(path: &str, member: Option<&Member>) -> String {
    let Some(member) = member else { return path.to_owned() };
    let joint = if path.contains('?') { '&' } else { '?' };
    format!("{path}{joint}clusterNodeId={}", encode(&member.node_id))
}

fn mark(record: &mut Record, member: Option<&Member>) {
    record.cluster_node_id = member.map(|member| member.node_id.clone());
    record.cluster_node_address = member.map(Member::name);
}

pub(super) enum History<T> {
    Running(Client),
    Stopped(T),
}

/// Looking must not cost history, as it would if the node's own limits are not the defaults.
fn settings(args: &ClientArgs) -> Result<Settings> {
    let settings = args.node.settings_to_write()?.keeping_all_history();
    let path = settings.provenance_path();
    ensure!(path.exists(), "{} does not exist; name the node's with --data-dir", path.display());
    Ok(settings)
}

/// A refusal in the words that a stopped node has for it.
fn plain(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<Refusal>() {
        Some(Refusal { status: 400 | 404 | 409, message }) => anyhow!("{message}"),
        _ => error,
    }
}

fn read<T: DeserializeOwned>(reply: Result<Value>) -> Result<T> {
    serde_json::from_value(reply.map_err(plain)?).context("the node's reply is not understood")
}

impl<T> History<T> {
    fn reach(args: &ClientArgs, open: impl FnOnce(Settings) -> Result<T>) -> Result<Self> {
        match Client::find(args)? {
            Some(client) => Ok(Self::Running(client)),
            None => open(settings(args)?).map(Self::Stopped),
        }
    }

    /// The nodes that can be asked, and whether that is all. Outside a cluster, there is one `None`.
    pub(super) fn members(&self) -> Result<(Vec<Option<Member>>, bool)> {
        let Self::Running(client) = self else { return Ok((vec![None], true)) };
        let Some(members) = cluster::members_if_any(client)? else { return Ok((vec![None], true)) };
        let absences = Vec::from_iter(members.iter().filter_map(Member::absence));
        absences.iter().for_each(|absence| eprintln!("Events may be missing: {absence}."));
        let present = members.into_iter().filter(|member| member.absence().is_none());
        Ok((present.map(Some).collect(), absences.is_empty()))
    }

    /// The member that has an event, if it is named.
    fn keeper(&self, event: &EventName) -> Result<Option<Member>> {
        match (self, &event.node) {
            (_, None) => Ok(None),
            (Self::Running(client), Some(name)) => cluster::member(client, name).map(Some),
            (Self::Stopped(_), Some(_)) => {
                bail!("a stopped node has only its own events; give the id without the node")
            }
        }
    }
}

impl History<Repository> {
    /// After a crash this recovers the node's data, as the last events are only in its journal.
    pub(super) fn for_events(args: &ClientArgs) -> Result<Self> {
        Self::reach(args, |settings| Ok(Repository::open(&settings, |_| {})?))
    }

    pub(super) fn search(&self, member: Option<&Member>, criteria: &Criteria) -> Result<Records> {
        match self {
            Self::Running(client) => {
                let path = at("/provenance/records", member);
                let mut page: Records = read(client.post(&path, &json!(criteria)))?;
                page.records.iter_mut().for_each(|record| mark(record, member));
                Ok(page)
            }
            Self::Stopped(data) => {
                Ok(records::search(data.provenance(), criteria, Arc::default())?)
            }
        }
    }

    pub(super) fn record(&self, event: &EventName) -> Result<Record> {
        let (id, member) = (event.id, self.keeper(event)?);
        match self {
            Self::Running(client) => {
                let path = at(&format!("/provenance-events/{id}/record"), member.as_ref());
                let mut record = read(client.get(&path))?;
                mark(&mut record, member.as_ref());
                Ok(record)
            }
            Self::Stopped(data) => Ok(Record::from(&records::event(data.provenance(), id)?)),
        }
    }

    pub(super) fn lineage(&self, uuid: &str, limit: usize) -> Result<Records> {
        let path = format!("/provenance/records/lineage?uuid={}&limit={limit}", encode(uuid));
        match self {
            Self::Running(client) => read(client.get(&path)),
            Self::Stopped(data) => {
                Ok(records::lineage(data.provenance(), uuid, limit, &Arc::default())?)
            }
        }
    }

    /// The files are stored from here, with this user's rights, and not by the node.
    pub(super) fn export(
        &self,
        member: Option<&Member>,
        criteria: &Criteria,
        target: Box<dyn Target>,
    ) -> Result<Totals> {
        let path =
            format!("/provenance/records/export?criteria={}", encode(&json!(criteria).to_string()));
        match self {
            Self::Running(client) => receive(
                BufReader::new(client.download(&at(&path, member)).map_err(plain)?),
                &*target,
            ),
            Self::Stopped(data) => Ok(records::export(data.provenance(), criteria, target)?),
        }
    }
}

fn receive(mut stream: impl BufRead, target: &dyn Target) -> Result<Totals> {
    let broken = "the node broke the export off; its log says why";
    loop {
        let (mut line, mut bytes) = (String::new(), Vec::new());
        stream.read_line(&mut line).context(broken)?;
        let (name, size) = match serde_json::from_str(&line).context(broken)? {
            Heading::File { name, size } => (name, size),
            Heading::Totals(totals) => return Ok(totals),
        };
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-.".contains(it);
        let is_expected = name.starts_with("provenance-") && name.chars().all(is_plain);
        ensure!(is_expected, "the node sent a file named {name:?}");
        let received = stream.by_ref().take(size).read_to_end(&mut bytes).context(broken)?;
        ensure!(received as u64 == size, broken);
        target.put(&name, bytes)?;
    }
}

impl History<Node> {
    pub(super) fn for_content(args: &ClientArgs) -> Result<Self> {
        Self::reach(args, |settings| Ok(Node::open(settings, extensions(), |_| {})?))
    }

    pub(super) fn download(
        &self,
        event: &EventName,
        side: Side,
        out: &mut impl Write,
    ) -> Result<()> {
        let (id, member) = (event.id, self.keeper(event)?);
        let mut content: Box<dyn Read> = match self {
            Self::Running(client) => {
                let side = if side == Side::Input { "input" } else { "output" };
                let path = format!("/provenance-events/{id}/content/{side}");
                Box::new(client.download(&at(&path, member.as_ref())).map_err(plain)?)
            }
            Self::Stopped(node) => {
                let event = records::event(node.provenance(), id)?;
                node.download(&event, side, "stoplog provenance download")?
            }
        };
        Ok(io::copy(&mut content, out).map(drop)?)
    }

    /// Returns the copy's uuid.
    pub(super) fn replay(&self, event: &EventName) -> Result<String> {
        let (id, member) = (event.id, self.keeper(event)?);
        match self {
            Self::Running(client) => {
                let path = at("/provenance-events/replays", member.as_ref());
                let reply = client.post(&path, &json!({ "eventId": id }));
                read(reply.map(|mut reply| reply["flowFileUuid"].take()))
            }
            Self::Stopped(node) => Ok(node.replay(&records::event(node.provenance(), id)?)?),
        }
    }
}
