//! `stoplog check`, which is a monitoring plugin.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use stoplog_framework::{Alert, Severity};

use crate::check::print;
use crate::client::{Client, ClientArgs, Refusal};
use crate::status;
use crate::text::printable;

/// Monitoring systems keep only the first few kilobytes.
const MOST_LINES: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    client: ClientArgs,
    /// A node that takes longer to answer is critical
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

/// The discriminant is the exit code.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Grade {
    Ok,
    Warning,
    Critical,
    Unknown,
}

struct Report {
    grade: Grade,
    summary: String,
    figures: Vec<String>,
    details: Vec<String>,
}

impl Report {
    fn plain(grade: Grade, summary: String) -> Self {
        Self { grade, summary, figures: Vec::new(), details: Vec::new() }
    }
}

impl Grade {
    fn of(alert: &Alert) -> Self {
        match alert.severity {
            Severity::Warning => Self::Warning,
            Severity::Critical => Self::Critical,
        }
    }

    fn word(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}

pub(crate) fn line(alert: &Alert) -> String {
    format!("{}: {}", Grade::of(alert).word(), alert.message)
}

pub(crate) fn run(Args { client, timeout }: Args) -> ExitCode {
    let (sender, answer) = crossbeam_channel::bounded(1);
    std::thread::spawn(move || sender.send(examine(&client)));
    let Report { grade, summary, figures, details } =
        match answer.recv_timeout(Duration::from_secs(timeout.into())) {
            Ok(report) => report.unwrap_or_else(|error| failure(&error)),
            Err(_) => Report::plain(Grade::Critical, format!("no answer within {timeout} s")),
        };
    // A bar would begin the performance data.
    let text = |line: &String| printable(line).replace('|', "¦");
    let mut out = format!("STOPLOG {} - {}", grade.word(), text(&summary));
    if !figures.is_empty() {
        out += &format!(" | {}", figures.join(" "));
    }
    out.extend(details.iter().take(MOST_LINES).map(|line| format!("\n{}", text(line))));
    ExitCode::from(print(out + "\n").map_or(Grade::Unknown, |()| grade) as u8)
}

/// A node that is down or failing is critical. A check that is set up wrongly knows nothing.
fn failure(error: &anyhow::Error) -> Report {
    let is_down = error.downcast_ref::<reqwest::Error>().is_some_and(|cause| !cause.is_builder());
    let is_failing = error.downcast_ref::<Refusal>().is_some_and(|it| it.status >= 500);
    let grade = if is_down || is_failing { Grade::Critical } else { Grade::Unknown };
    Report::plain(grade, format!("{error:#}"))
}

fn examine(args: &ClientArgs) -> Result<Report> {
    let Some(client) = Client::find(args)? else {
        let summary = format!("no node runs with {}", args.node.as_advice());
        return Ok(Report::plain(Grade::Critical, summary));
    };
    let alerts = status::alerts(&client)?;
    let mut report = match &alerts[..] {
        [] => Report::plain(Grade::Ok, "no alerts".to_owned()),
        [only] => Report::plain(Grade::of(only), only.message.clone()),
        [worst, rest @ ..] => {
            Report::plain(Grade::of(worst), format!("{} (and {} more)", worst.message, rest.len()))
        }
    };
    if alerts.len() > 1 {
        report.details = alerts.iter().map(line).collect();
    }
    report.figures.push(format!("alerts={}", alerts.len()));
    // They fail for a volume that cannot be measured, of which an alert has told.
    if let Ok(diagnostics) = client.get("/system-diagnostics") {
        let node = &diagnostics["systemDiagnostics"]["aggregateSnapshot"];
        let figure = |name: &str, [value, most]: [&serde_json::Value; 2]| {
            Some(format!("{name}={}B;;;0;{}", value.as_u64()?, most.as_u64()?))
        };
        report.figures.extend(figure("memory", [&node["usedHeapBytes"], &node["maxHeapBytes"]]));
        report.figures.extend(status::volumes(node).iter().filter_map(|(name, usage)| {
            figure(&format!("{name}_used"), [&usage["usedSpaceBytes"], &usage["totalSpaceBytes"]])
        }));
    }
    Ok(report)
}
