//! `stoplog queue`: the FlowFiles that a running node holds.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::client::{Client, ClientArgs, Common, encode};
use crate::provenance::attribute;
use crate::table::{flowfiles, size};
use crate::text::{Table, printable, with_output, write_json};

const PAGE: usize = 1000;
const POLL_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the queues, or the FlowFiles of one in their order
    List {
        /// The name or identifier of a connection, or of a processor with dead letters
        queue: Option<String>,
        #[command(flatten)]
        filter: Filter,
        /// The most FlowFiles to list; 0 for all
        #[arg(long, default_value_t = 100)]
        limit: usize,
        #[command(flatten)]
        common: Common,
    },
    /// Write a queue's FlowFiles to standard output as FlowFile v3; they stay queued
    Export {
        /// The name or identifier of a connection, or of a processor with dead letters
        queue: String,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Drop FlowFiles from a queue
    Drop {
        /// The name or identifier of a connection, or of a processor with dead letters
        queue: String,
        #[command(flatten)]
        filter: Filter,
        /// Drop them; without it, only say what would be dropped
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Return dead letters or orphans to the flow
    Requeue {
        /// The name or identifier of a processor with dead letters, or of a removed connection
        queue: String,
        /// The connection to put them in [default: the one that dead letters came from]
        #[arg(long, value_name = "CONNECTION")]
        to: Option<String>,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub(crate) struct Filter {
    /// Only the FlowFile with this uuid; may be repeated
    #[arg(long = "uuid", value_name = "UUID", requires = "queue")]
    uuids: Vec<String>,
    /// Only FlowFiles with this attribute; may be repeated
    #[arg(long = "attribute", value_name = "NAME=VALUE", value_parser = attribute, requires = "queue")]
    attributes: Vec<(String, String)>,
}

impl Filter {
    fn is_empty(&self) -> bool {
        self.uuids.is_empty() && self.attributes.is_empty()
    }

    fn selection(&self) -> Result<Value> {
        let mut attributes = BTreeMap::new();
        for (name, value) in &self.attributes {
            let is_single = attributes.insert(name, value).is_none_or(|other| other == value);
            ensure!(is_single, "--attribute gives {name:?} two values, and no FlowFile has both");
        }
        let mut selection = json!({ "attributes": attributes });
        if !self.uuids.is_empty() {
            selection["uuids"] = self.uuids.iter().map(|uuid| uuid.trim()).collect();
        }
        Ok(selection)
    }

    fn query(&self) -> Result<String> {
        self.selection()?;
        let uuids = self.uuids.iter().map(|uuid| format!("uuid={}", encode(uuid.trim())));
        let pair =
            |(name, value): &(_, _)| format!("attribute={}", encode(&format!("{name}={value}")));
        Ok(Vec::from_iter(uuids.chain(self.attributes.iter().map(pair))).join("&"))
    }
}

#[derive(Serialize, Deserialize)]
struct Queue {
    id: String,
    name: String,
    kind: String,
    count: u64,
    bytes: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    flow_files: Vec<Value>,
    count: u64,
    bytes: u64,
    next: Option<String>,
}

impl Queue {
    fn all(client: &Client) -> Result<Vec<Self>> {
        Ok(serde_json::from_value(client.get("/flowfile-queues")?["queues"].take())?)
    }

    /// The arrow in the name of a connection may be typed as `->`.
    fn find(client: &Client, text: &str, is_wanted: impl Fn(&Self) -> bool) -> Result<Self> {
        let spelled = |name: &str| {
            Vec::from_iter(name.replace("->", "→").split('→').map(|end| end.trim().to_owned()))
        };
        let mut all = Self::all(client)?;
        if let Some(place) = all.iter().position(|queue| queue.id == text) {
            return Ok(all.swap_remove(place));
        }
        all.retain(|queue| spelled(&queue.name) == spelled(text));
        if all.iter().any(&is_wanted) {
            all.retain(is_wanted);
        }
        let ids =
            Vec::from_iter(all.iter().map(|it| printable(&format!("{} ({})", it.id, it.kind()))));
        ensure!(ids.len() < 2, "several queues are named {text:?}; give one of {}", ids.join(", "));
        all.pop().with_context(|| {
            format!("no connection, dead letters or orphans are named {text:?}; `stoplog queue list` shows all")
        })
    }

    fn is_connection(&self) -> bool {
        self.kind == "connection"
    }

    fn kind(&self) -> &str {
        if self.kind == "deadLetters" { "dead letters" } else { &self.kind }
    }

    fn label(&self) -> String {
        let of =
            if self.is_connection() { String::new() } else { format!("the {} of ", self.kind()) };
        printable(&(of + &self.name))
    }

    fn path(&self, rest: &str) -> String {
        format!("/flowfile-queues/{}/{rest}", encode(&self.id))
    }

    fn page(&self, client: &Client, search: &Value) -> Result<Page> {
        Ok(serde_json::from_value(client.post(&self.path("search"), search)?)?)
    }

    /// The selected FlowFiles, and the bytes of their content.
    fn measure(&self, client: &Client, filter: &Filter) -> Result<(u64, u64)> {
        if filter.is_empty() {
            return Ok((self.count, self.bytes));
        }
        let (mut search, mut sum) =
            (json!({ "select": filter.selection()?, "countOnly": true }), (0, 0));
        loop {
            let page = self.page(client, &search)?;
            sum = (sum.0 + page.count, sum.1 + page.bytes);
            let Some(next) = page.next else { return Ok(sum) };
            search["after"] = next.into();
        }
    }

    /// Runs a drop or requeue request to its end, and returns the FlowFiles and bytes that are `done`.
    fn remove(
        &self,
        client: &Client,
        (verb, done): (&str, &str),
        order: &Value,
    ) -> Result<(u64, u64)> {
        let (path, entity) = (self.path(&format!("{verb}-requests")), format!("{verb}Request"));
        let mut request = client.post(&path, order)?[&entity].take();
        let path = format!("{path}/{}", encode(request["id"].as_str().unwrap_or_default()));
        while request["finished"] == false {
            std::thread::sleep(POLL_PAUSE);
            request = client.get(&path)?[&entity].take();
        }
        // The node forgets it anyway in time.
        let _ = client.delete(&path);
        let figure = |name: &str| request[format!("{done}{name}")].as_u64().unwrap_or(0);
        if request["state"] != "Completed successfully" {
            let reason = request["failureReason"].as_str().unwrap_or("it was cancelled");
            bail!("the {verb} ended after {}: {}", flowfiles(figure("Count")), printable(reason));
        }
        Ok((figure("Count"), figure("Size")))
    }
}

pub(crate) fn run(command: &Command) -> Result<ExitCode> {
    with_output(|out| {
        match command {
            Command::List { queue: None, common, .. } => list_queues(common, out)?,
            Command::List { queue: Some(name), filter, limit, common } => {
                list(name, filter, if *limit == 0 { usize::MAX } else { *limit }, common, out)?;
            }
            Command::Export { queue, filter, client } => {
                ensure!(
                    !io::stdout().is_terminal(),
                    "the export is binary; send it to a file with `> FILE`"
                );
                let client = Client::connect(client)?;
                let path = Queue::find(&client, queue, |_| true)?
                    .path(&format!("export?{}", filter.query()?));
                io::copy(&mut client.download(&path)?, out).context("the export is incomplete")?;
            }
            Command::Drop { queue, filter, yes, common } => {
                return drop(queue, filter, *yes, common, out);
            }
            Command::Requeue { queue, to, filter, common } => {
                requeue(queue, to.as_deref(), filter, common, out)?
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn list_queues(common: &Common, out: &mut impl Write) -> Result<()> {
    let queues = Queue::all(&Client::connect(&common.client)?)?;
    let rows = queues.iter().map(|it| {
        [it.name.clone(), it.kind().to_owned(), it.count.to_string(), size(it.bytes), it.id.clone()]
    });
    Ok(match common.json {
        true => queues.iter().try_for_each(|queue| write_json(out, queue)),
        false => Table::new(["QUEUE", "KIND", "COUNT", "BYTES", "ID"]).write(out, rows),
    }?)
}

fn list(
    name: &str,
    filter: &Filter,
    limit: usize,
    common: &Common,
    out: &mut impl Write,
) -> Result<()> {
    let client = Client::connect(&common.client)?;
    let (queue, mut search) =
        (Queue::find(&client, name, |_| true)?, json!({ "select": filter.selection()? }));
    let (mut table, mut listed) =
        (Table::new(["POSITION", "FLOWFILE", "SIZE", "QUEUED", "FILENAME", "NOTE"]), 0);
    loop {
        search["limit"] = (limit - listed).min(PAGE).into();
        let page = queue.page(&client, &search)?;
        match common.json {
            true => page.flow_files.iter().try_for_each(|flowfile| write_json(out, flowfile)),
            false => table.write(out, page.flow_files.iter().map(row)),
        }?;
        out.flush()?;
        listed += page.flow_files.len();
        match page.next {
            Some(next) if listed < limit => search["after"] = next.into(),
            Some(_) if !filter.is_empty() || queue.count > listed as u64 => {
                break eprintln!("It holds {}; --limit 0 lists all.", flowfiles(queue.count));
            }
            None if listed == 0 => break eprintln!("No FlowFile matches."),
            _ => break,
        }
    }
    Ok(())
}

fn row(flowfile: &Value) -> [String; 6] {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let figure = |name: &str| flowfile[name].as_u64().unwrap_or(0);
    let time =
        |name| format!("{:#}", indicatif::HumanDuration(Duration::from_millis(figure(name))));
    let note = match flowfile["penalized"] == true {
        true => format!("penalized for {}", time("penaltyExpiresIn")),
        false => text(&flowfile["attributes"][stoplog_framework::Node::FAILURE_REASON]),
    };
    let (uuid, filename) = (text(&flowfile["uuid"]), text(&flowfile["filename"]));
    [
        figure("position").to_string(),
        uuid,
        size(figure("size")),
        time("queuedDuration"),
        filename,
        note,
    ]
}

/// Writes a sentence or, for scripts, the count under the name `key`.
fn tell(
    (verb, key): (&str, &str),
    (count, bytes): (u64, u64),
    queue: &Queue,
    common: &Common,
    out: &mut impl Write,
) -> io::Result<()> {
    match common.json {
        true => write_json(out, &json!({ "queue": queue.id, key: count, "bytes": bytes })),
        false => {
            writeln!(out, "{verb} {} ({}) from {}.", flowfiles(count), size(bytes), queue.label())
        }
    }
}

fn drop(
    name: &str,
    filter: &Filter,
    yes: bool,
    common: &Common,
    out: &mut impl Write,
) -> Result<ExitCode> {
    let client = Client::connect(&common.client)?;
    let queue = Queue::find(&client, name, |_| true)?;
    if !yes {
        tell(
            ("This would drop", "wouldDrop"),
            queue.measure(&client, filter)?,
            &queue,
            common,
            out,
        )?;
        out.flush()?;
        eprintln!(
            "Nothing was dropped. Add --yes to drop them; `stoplog queue export` saves a copy."
        );
        return Ok(ExitCode::FAILURE);
    }
    let dropped =
        queue.remove(&client, ("drop", "dropped"), &json!({ "select": filter.selection()? }))?;
    tell(("Dropped", "dropped"), dropped, &queue, common, out)?;
    Ok(ExitCode::SUCCESS)
}

fn requeue(
    name: &str,
    to: Option<&str>,
    filter: &Filter,
    common: &Common,
    out: &mut impl Write,
) -> Result<()> {
    let client = Client::connect(&common.client)?;
    let queue = Queue::find(&client, name, |queue| !queue.is_connection())?;
    let to = to.map(|to| Queue::find(&client, to, Queue::is_connection)).transpose()?;
    ensure!(
        to.is_some() || queue.kind != "orphans",
        "orphans need a connection to go to; name it with --to"
    );
    let order = json!({ "select": filter.selection()?, "connectionId": to.map(|to| to.id) });
    let moved = queue.remove(&client, ("requeue", "requeued"), &order)?;
    Ok(tell(("Requeued", "requeued"), moved, &queue, common, out)?)
}
