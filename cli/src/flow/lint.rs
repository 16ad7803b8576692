//! `stoplog flow lint`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use stoplog_api::DataSize;
use stoplog_versioned_flow::Location;
use stoplog_versioned_flow::lint::{Finding, NodeBudgets, Rule, Severity, WorstCase, lint};

use crate::check::{exit_code, print, print_json};
use crate::extensions;
use crate::node_args::NodeArgs;
use crate::table::size;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The flows, each judged alone
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    node: NodeArgs,
    /// The node's room for content; with --data-dir, it is measured
    #[arg(long, value_name = "SIZE")]
    disk: Option<DataSize>,
    /// Silence a rule; may be repeated
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = rule())]
    allow: Vec<Rule>,
    /// Fail on notes as well as on warnings
    #[arg(long)]
    strict: bool,
    /// Write JSON, an object for each file
    #[arg(long)]
    json: bool,
}

fn rule() -> impl TypedValueParser<Value = Rule> {
    let names = PossibleValuesParser::new(Rule::ALL.iter().map(|rule| rule.name()));
    names.try_map(|name| Rule::named(&name).ok_or("there is no such rule"))
}

pub(crate) fn run(args: &Args) -> ExitCode {
    let node = match budgets(args) {
        Ok(node) => node,
        Err(error) => return exit_code([Err(error)]),
    };
    exit_code(args.files.iter().map(|file| lint_file(file, &node, args)))
}

fn budgets(args: &Args) -> Result<NodeBudgets> {
    // A file of NiFi's that no node would start with still says what the limits are.
    let (mut settings, mut room) = (args.node.unchecked()?, None);
    // Unasked, the verdict must not depend on the machine that it is made on.
    if args.node.names_a_data_directory() {
        let survey = settings.survey()?;
        settings = survey.fitted;
        let volume = survey.volumes.iter().find(|volume| volume.repositories.contains(&"content"));
        room = volume.map(|it| DataSize::from_bytes(it.total.saturating_sub(it.reserve)));
    }
    Ok(NodeBudgets {
        memory: settings.memory_budget,
        disk: args.disk.or(room),
        swap_budget: settings.swap_budget,
        back_pressure_count: settings.back_pressure_count,
        back_pressure_size: settings.back_pressure_size,
    })
}

/// Whether the flow passes.
fn lint_file(path: &Path, node: &NodeBudgets, args: &Args) -> Result<bool> {
    let registry = extensions();
    let document = super::load(path, &registry)?;
    let found = lint(&document.flow, &registry, node, &args.allow);
    let mut findings = Vec::from_iter(found.findings.into_iter().map(|finding| {
        let location = document.locate(&finding.identifier, finding.field, finding.item.as_deref());
        Located { finding, location }
    }));
    findings.sort_by_key(|it| it.location);
    let (file, silenced, worst_case) =
        (path.display().to_string(), found.silenced, found.worst_case);
    let report = Report { file, findings, silenced, worst_case };
    if args.json { print_json(&report) } else { print(&report) }?;
    Ok(report.count(Severity::Warning) == 0 && (report.findings.is_empty() || !args.strict))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    file: String,
    findings: Vec<Located>,
    silenced: usize,
    worst_case: WorstCase,
}

#[derive(Serialize)]
struct Located {
    #[serde(flatten)]
    finding: Finding,
    #[serde(flatten)]
    location: Option<Location>,
}

impl Report {
    fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|it| it.finding.severity == severity).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.replace(char::is_control, " ");
        for Located { finding, location } in &self.findings {
            let place = location.map(|Location { line, column }| format!(":{line}:{column}"));
            writeln!(f, "{finding}\n  --> {file}{}", place.unwrap_or_default())?;
            writeln!(f, "   = cause: {}\n   = fix: {}\n", finding.cause, finding.fix)?;
        }
        let counted = |severity, noun| super::counted(self.count(severity), noun);
        let (warnings, notes) =
            (counted(Severity::Warning, "warning"), counted(Severity::Note, "note"));
        writeln!(f, "{file}: {warnings}, {notes}, {} silenced", self.silenced)?;
        let WorstCase { heap, heap_budget, disk, disk_budget } = self.worst_case;
        let (heap, budget) = (size(heap), size(heap_budget));
        let disk = disk.map_or("unlimited".to_owned(), size);
        let room =
            disk_budget.map(|room| format!(" (room for {})", size(room))).unwrap_or_default();
        writeln!(f, "with every connection full: heap {heap} (budget {budget}), disk {disk}{room}")
    }
}
