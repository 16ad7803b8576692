//! `stoplog config`.

use std::fmt;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use stoplog_framework::{IgnoredKey, Setting, SurveyedVolume};

use crate::check::{exit_code, print, print_json};
use crate::node_args::NodeArgs;
use crate::table::size;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the settings that a node would run with, and whether it would start
    Check {
        #[command(flatten)]
        node: NodeArgs,
        /// Write JSON
        #[arg(long)]
        json: bool,
    },
}

pub(crate) fn run(Command::Check { node, json }: &Command) -> ExitCode {
    exit_code([Report::new(node).and_then(|report| {
        if *json { print_json(&report) } else { print(&report) }?;
        Ok(report.problems.is_empty())
    })])
}

#[derive(Serialize)]
struct Report {
    settings: Vec<Effective>,
    ignored: Vec<IgnoredKey>,
    volumes: Vec<SurveyedVolume>,
    warnings: Vec<String>,
    problems: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Effective {
    #[serde(flatten)]
    setting: Setting,
    lowered_from: Option<String>,
}

impl Report {
    fn new(node: &NodeArgs) -> Result<Self> {
        let given = node.unchecked()?;
        let survey = given.survey()?;
        let settings = given.list().zip(survey.fitted.list()).map(|(given, setting)| {
            let lowered_from = given.value.filter(|given| Some(given) != setting.value.as_ref());
            Effective { setting, lowered_from }
        });
        let keys = stoplog_web::Server::check(&given).err().map(|problem| problem.to_string());
        Ok(Self {
            settings: settings.collect(),
            ignored: given.ignored().collect(),
            warnings: survey.volumes.iter().flat_map(warnings).collect(),
            problems: given
                .problems()
                .chain(survey.problem)
                .map(|problem| problem.to_string())
                .chain(crate::provenance::check_export(&given).err().map(|it| format!("{it:#}")))
                .chain(keys)
                .collect(),
            volumes: survey.volumes,
        })
    }
}

fn warnings(volume: &SurveyedVolume) -> impl Iterator<Item = String> {
    let shared = volume.repositories.split_last().filter(|(_, others)| !others.is_empty());
    let shared = shared.map(|(last, others)| {
        format!(
            "the {} and {last} repositories share a volume, so they compete for its space and its \
             speed; on a busy node, give each its own",
            others.join(", ")
        )
    });
    let full = (volume.available <= volume.reserve).then(|| {
        let (directory, reserve) = (&volume.directories[0], size(volume.reserve));
        format!(
            "the volume of {directory} is down to its reserve of {reserve}, which pauses sources"
        )
    });
    shared.into_iter().chain(full)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = || self.settings.iter().map(|it| &it.setting);
        let keys = settings().map(|it| it.key.len()).max().unwrap_or(0);
        let values = settings().filter_map(|it| Some(it.value.as_ref()?.chars().count()));
        let values = values.filter(|width| *width <= 40).max().unwrap_or(0);
        writeln!(f, "Settings")?;
        for Effective { setting: Setting { key, value, source, .. }, lowered_from } in
            &self.settings
        {
            let (value, source) = (value.as_deref().unwrap_or("-"), source.as_deref());
            write!(f, "  {key:keys$}  {value:values$}  {}", source.unwrap_or("default"))?;
            match lowered_from {
                Some(given) => writeln!(f, ", lowered from {given} to fit the volume")?,
                None => writeln!(f)?,
            }
        }
        if !self.ignored.is_empty() {
            writeln!(f, "\nKeys with no effect")?;
        }
        for IgnoredKey { key, source, .. } in &self.ignored {
            writeln!(f, "  {:keys$}  {source}", key.escape_debug().to_string())?;
        }
        writeln!(f, "\nVolumes")?;
        for volume in &self.volumes {
            let [free, total, reserve] = [volume.available, volume.total, volume.reserve].map(size);
            writeln!(f, "  {free} free of {total}, with a reserve of {reserve}")?;
            volume.directories.iter().try_for_each(|directory| writeln!(f, "    {directory}"))?;
        }
        writeln!(f)?;
        for IgnoredKey { key, source, advice } in &self.ignored {
            if let Some(advice) = advice {
                writeln!(f, "warning: {source}: {} is ignored; {advice}", key.escape_debug())?;
            }
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        self.problems.iter().try_for_each(|problem| writeln!(f, "error: {problem}"))?;
        let verdict = if self.problems.is_empty() { "accepts" } else { "refuses" };
        writeln!(f, "A node {verdict} these settings.")
    }
}
