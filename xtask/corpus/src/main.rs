//! Converts every flow in a folder with the real program, and checks what comes back against the
//! original with code that shares nothing with the converter. No flow is ever run.

mod meaning;
mod minifi;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::Value;
use stoplog_framework::Settings;

const FLOW_ENDINGS: [&str; 5] = ["json", "gz", "snapshot", "yml", "yaml"];
const BLOCKERS_SHOWN: usize = 25;

#[derive(Parser)]
struct Args {
    /// The program to try
    #[arg(long)]
    stoplog: PathBuf,
    /// Searched for flows and .properties files, at any depth
    directory: PathBuf,
}

fn main() -> Result<ExitCode> {
    let Args { stoplog, directory } = Args::parse();
    let program = Program { stoplog, scratch: tempfile::tempdir()? };
    let (mut flows, mut settings, mut failures) = (Vec::new(), 0, 0);
    for path in files(&directory)? {
        let outcome = match path.extension().and_then(|ending| ending.to_str()) {
            Some("properties") => load_settings(&path).map(|()| settings += 1),
            Some(ending) if FLOW_ENDINGS.contains(&ending) => {
                program.try_flow(&path).map(|blockers| flows.push(blockers))
            }
            _ => continue,
        };
        if let Err(failure) = outcome {
            println!("FAILED {}: {failure:#}", path.display());
            failures += 1;
        }
    }
    ensure!(flows.len() + settings + failures > 0, "{} holds no flows", directory.display());
    let runnable = flows.iter().filter(|blockers| blockers.is_empty()).count();
    println!("{} flows round-tripped, of which {runnable} are runnable in full", flows.len());
    println!("{settings} properties files loaded\n{failures} failures");
    print_blockers(&flows);
    Ok(ExitCode::from(u8::from(failures > 0)))
}

fn files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let unreadable = || format!("cannot read {}", directory.display());
    for entry in std::fs::read_dir(directory).with_context(unreadable)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => found.extend(files(&entry.path())?),
            false => found.push(entry.path()),
        }
    }
    found.sort();
    Ok(found)
}

fn load_settings(path: &Path) -> Result<()> {
    let text = std::fs::read_to_string(path)?;
    Ok(Settings::new("data").read_properties(&path.display().to_string(), &text)?)
}

fn print_blockers(flows: &[BTreeSet<String>]) {
    let mut counts = BTreeMap::<_, (usize, usize)>::new();
    for blockers in flows {
        for blocker in blockers {
            let (blocked, alone) = counts.entry(blocker).or_default();
            (*blocked, *alone) = (*blocked + 1, *alone + usize::from(blockers.len() == 1));
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    if !counts.is_empty() {
        println!("\nflows  alone  blocked by");
    }
    for (blocker, (blocked, alone)) in counts.iter().take(BLOCKERS_SHOWN) {
        println!("{blocked:5}  {alone:5}  {}", blocker.replace(char::is_control, " "));
    }
    if let Some(more @ 1..) = counts.len().checked_sub(BLOCKERS_SHOWN) {
        println!("and {more} more");
    }
}

struct Program {
    stoplog: PathBuf,
    scratch: tempfile::TempDir,
}

impl Program {
    /// The standard output of a `stoplog flow` command that found no error.
    fn flow(&self, command: &str, file: &Path, options: &[&str]) -> Result<String> {
        let mut program = Command::new(&self.stoplog);
        let output = program.args(["flow", command]).args(options).arg("--").arg(file).output()?;
        let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        let said = if errors.is_empty() { &out } else { &errors };
        ensure!(matches!(output.status.code(), Some(0 | 3)), "{command} failed:\n{said}");
        Ok(out.into_owned())
    }

    /// The converted text, and a file that holds it.
    fn convert(&self, file: &Path, to: &str) -> Result<(String, PathBuf)> {
        let text = self.flow("convert", file, &["--to", to])?;
        let path = self.scratch.path().join(format!("converted.{to}"));
        std::fs::write(&path, &text)?;
        Ok((text, path))
    }

    /// Returns what keeps the flow from running in full.
    fn try_flow(&self, original: &Path) -> Result<BTreeSet<String>> {
        let (direct, _) = self.convert(original, "json")?;
        let (yaml, yaml_file) = self.convert(original, "yaml")?;
        ensure!(self.flow("convert", &yaml_file, &[])? == yaml, "its YAML changes when rewritten");
        let (json, json_file) = self.convert(&yaml_file, "json")?;
        ensure!(json == direct, "its JSON differs when it has been through YAML");
        let rewritten = self.flow("convert", &json_file, &["--to", "json"])?;
        ensure!(rewritten == json, "its JSON changes when rewritten");

        let (text, converted) = (read_original(original)?, serde_json::from_str(&json)?);
        let differences = match serde_json::from_str(&text) {
            Ok(original) => meaning::differences(&original, &converted),
            Err(_) => minifi::differences(&serde_yaml::from_str(&text)?, &converted),
        };
        ensure!(differences.is_empty(), "the round trip differs:\n  {}", differences.join("\n  "));
        self.flow("validate", &yaml_file, &[]).context("its YAML would start nothing")?;
        blockers(&serde_json::from_str(&self.flow("validate", original, &["--json"])?)?)
    }
}

fn read_original(path: &Path) -> Result<String> {
    let (bytes, mut text) = (std::fs::read(path)?, String::new());
    match &bytes[..] {
        [0x1f, 0x8b, ..] => flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_string(&mut text),
        mut plain => plain.read_to_string(&mut text),
    }?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn blockers(verdict: &Value) -> Result<BTreeSet<String>> {
    let findings = verdict["findings"].as_array().context("validate lists no findings")?;
    let blockers = findings.iter().filter(|finding| finding["severity"] != "note").map(|finding| {
        let [of, field, item] =
            ["type", "field", "item"].map(|key| finding[key].as_str().unwrap_or_default());
        let of = of.rsplit('.').next().unwrap_or(of);
        match field {
            "type" => format!("the type {of}"),
            "properties" if !item.is_empty() => format!("the property '{item}' of {of}"),
            "otherFields" => item.to_owned(),
            "name" => "a processor with no incoming connection".to_owned(),
            "autoTerminatedRelationships" => "a relationship that leads nowhere".to_owned(),
            _ => format!("the {field} of {of}"),
        }
    });
    Ok(blockers.collect())
}
