//! `stoplog flow import`, `export`, `history` and `rollback`, which talk to a running node.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use stoplog_framework::{Applied, FlowVersion};

use crate::client::{Client, Common, Refusal};
use crate::text::{printable, with_output, write_json};

#[derive(clap::Args)]
struct Replacing {
    /// Also remove what holds FlowFiles or state, which are kept until it returns
    #[arg(long)]
    allow_orphans: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Import {
    /// A flow file of any supported format
    file: PathBuf,
    #[command(flatten)]
    replacing: Replacing,
}

#[derive(clap::Args)]
pub(crate) struct Export {
    /// An earlier version, as `stoplog flow history` lists them
    #[arg(value_name = "VERSION")]
    earlier: Option<u32>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct History {
    /// Compare two versions, or one with the present flow
    #[arg(long, value_name = "VERSION", num_args = 1..=2, action = clap::ArgAction::Set)]
    diff: Vec<u32>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Rollback {
    /// The version to return to, as `stoplog flow history` lists them
    #[arg(value_name = "VERSION")]
    earlier: u32,
    #[command(flatten)]
    replacing: Replacing,
}

pub(crate) fn import(Import { file: path, replacing }: &Import) -> Result<ExitCode> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let send = |client: &Client, query: &str| {
        let route = format!("/flow/definition?{query}");
        client.upload(Method::PUT, &route, "application/octet-stream", file)
    };
    replacing.run(send).with_context(|| format!("{} was not imported", path.display()))
}

pub(crate) fn rollback(Rollback { earlier, replacing }: &Rollback) -> Result<ExitCode> {
    replacing.run(|client, query| {
        client.post(&format!("/flow/versions/{earlier}/rollback?{query}"), &json!({}))
    })
}

impl Replacing {
    fn run(&self, send: impl FnOnce(&Client, &str) -> Result<Value>) -> Result<ExitCode> {
        let client = Client::connect(&self.common.client)?;
        let outcome = send(&client, &format!("allowOrphans={}", self.allow_orphans));
        let outcome = outcome.map_err(|mut error| {
            if let Some(Refusal { status: 409, message }) = error.downcast_mut() {
                message.push_str("\nempty them first, or keep what they hold with --allow-orphans");
            }
            error
        })?;
        with_output(|out| {
            if self.common.json {
                write_json(out, &outcome)?;
                return Ok(ExitCode::SUCCESS);
            }
            let (version, applied) = (&outcome["version"], Applied::deserialize(&outcome)?);
            match applied == Applied::default() {
                true => {
                    writeln!(out, "the flow was like that already; it is at version {version}")?
                }
                false => {
                    writeln!(out, "the flow is now at version {version}: {}", counts(applied))?
                }
            }
            for problem in outcome["problems"].as_array().into_iter().flatten() {
                writeln!(out, "cannot start: {}", printable(problem.as_str().unwrap_or_default()))?;
            }
            Ok(ExitCode::SUCCESS)
        })
    }
}

fn counts(Applied { added, changed, removed }: Applied) -> String {
    format!("{added} added, {changed} changed, {removed} removed")
}

pub(crate) fn export(Export { earlier, common }: &Export) -> Result<ExitCode> {
    let format = if common.json { "json" } else { "yaml" };
    let version = earlier.map(|version| format!("&version={version}")).unwrap_or_default();
    let client = Client::connect(&common.client)?;
    let mut flow = client.download(&format!("/flow/definition?format={format}{version}"))?;
    with_output(|out| Ok(std::io::copy(&mut flow, out).map(|_| ExitCode::SUCCESS)?))
}

pub(crate) fn history(History { diff, common }: &History) -> Result<ExitCode> {
    let client = Client::connect(&common.client)?;
    let mut reply = client.get("/flow/versions")?;
    let versions = Vec::<FlowVersion>::deserialize(&reply["versions"])?;
    if let Some(before) = diff.first() {
        let after = diff.get(1).or(versions.last().map(|it| &it.version)).unwrap_or(before);
        reply = client.get(&format!("/flow/versions/{before}/diff/{after}"))?;
    }
    let difference = reply.as_object_mut().and_then(|reply| reply.remove("text"));
    with_output(|out| {
        match difference.as_ref().and_then(Value::as_str) {
            _ if common.json => write_json(out, &reply)?,
            Some(text) => text.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?,
            None => versions.iter().rev().try_for_each(|version| write_version(out, version))?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn write_version(out: &mut impl Write, it: &FlowVersion) -> Result<()> {
    let time = Timestamp::from_second(i64::try_from(it.time / 1000)?)?;
    let by = it.user.as_ref().map(|user| format!(" by {user}")).unwrap_or_default();
    let what = printable(&format!("{}{by} ({})", it.summary, counts(it.counts)));
    Ok(writeln!(out, "{:>4}  {time}  {what}", it.version)?)
}
