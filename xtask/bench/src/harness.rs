//! Running contenders in interleaved rounds, each in a process of its own, and judging them.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The figures of one trial, by name.
pub type Sample = Vec<(&'static str, f64)>;
type Trial = Box<dyn Fn(&Path) -> Result<Sample>>;

pub struct Contender {
    pub name: &'static str,
    /// Run first, in a process that is killed when it returns.
    pub before_kill: Option<Trial>,
    pub trial: Trial,
}

impl Contender {
    pub fn new(name: &'static str, trial: impl Fn(&Path) -> Result<Sample> + 'static) -> Self {
        Self { name, before_kill: None, trial: Box::new(trial) }
    }

    pub fn after_kill(self, first: impl Fn(&Path) -> Result<Sample> + 'static) -> Self {
        Self { before_kill: Some(Box::new(first)), ..self }
    }
}

type Judge = dyn Fn(&Results) -> Vec<Verdict>;

pub struct Benchmark {
    pub name: String,
    pub contenders: Vec<Contender>,
    pub judge: Box<Judge>,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Verdict {
    pub text: String,
    pub value: f64,
    pub target: f64,
    pub met: bool,
}

impl Verdict {
    pub fn at_least(what: &str, value: f64, target: f64) -> Self {
        let text = format!("{what}: {value:.2}, target at least {target}");
        Self { text, value, target, met: value >= target }
    }

    pub fn at_most(what: &str, value: f64, target: f64) -> Self {
        let text = format!("{what}: {value:.2}, target at most {target}");
        Self { text, value, target, met: value <= target }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            text: format!("{}; or {}", self.text, other.text),
            met: self.met || other.met,
            ..self
        }
    }
}

/// For each round, the figures by contender and name.
pub struct Results(Vec<Round>);
pub struct Round(BTreeMap<(String, String), f64>);

impl Round {
    /// Not a number, which meets no target, if it was not measured.
    pub fn get(&self, contender: &str, figure: &str) -> f64 {
        self.0.get(&(contender.to_owned(), figure.to_owned())).copied().unwrap_or(f64::NAN)
    }
}

impl Results {
    pub fn median(&self, of: impl Fn(&Round) -> f64) -> f64 {
        let mut values: Vec<_> = self.0.iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    }

    pub fn ratio(&self, figure: &str, above: &str, below: &str) -> f64 {
        self.median(|round| round.get(above, figure) / round.get(below, figure))
    }

    pub fn highest(&self, contender: &str, figure: &str) -> f64 {
        self.0.iter().map(|round| round.get(contender, figure)).fold(f64::NAN, f64::max)
    }
}

impl Benchmark {
    /// Prints the medians and the verdicts, and returns how many targets were missed.
    pub fn run(&self, directory: &Path, rounds: usize) -> Result<usize> {
        println!("\n{}", self.name);
        let rounds = (0..rounds).map(|_| self.round(directory));
        let results = Results(rounds.collect::<Result<_>>()?);
        for Contender { name, .. } in &self.contenders {
            let figures = results.0[0].0.keys().filter(|(contender, _)| contender == name);
            let figures = figures.map(|(_, figure)| {
                let value = results.median(|round| round.get(name, figure));
                format!(
                    "{value:.*} {figure}",
                    if value < 100.0 && value.fract() != 0.0 { 2 } else { 0 }
                )
            });
            println!("  {name:<16}{}", figures.collect::<Vec<_>>().join(", "));
        }
        let verdicts = (self.judge)(&results);
        for Verdict { text, met, .. } in &verdicts {
            println!("  {} {text}", if *met { "met   " } else { "MISSED" });
        }
        let missed = verdicts.iter().filter(|verdict| !verdict.met).count();
        crate::plots::keep(directory, &self.name, verdicts).map(|()| missed)
    }

    fn round(&self, directory: &Path) -> Result<Round> {
        let mut figures = BTreeMap::new();
        for contender in &self.contenders {
            let data = directory.join("trial");
            let _ = std::fs::remove_dir_all(&data);
            std::fs::create_dir_all(&data)?;
            // Nobody pays for the writeback of the one before.
            Command::new("sync").arg("--file-system").arg(&data).status()?;
            if contender.before_kill.is_some() {
                self.spawn(contender, "before-kill", &data)?;
            }
            for (figure, value) in self.spawn(contender, "trial", &data)? {
                figures.insert((contender.name.to_owned(), figure), value);
            }
            std::fs::remove_dir_all(&data)?;
        }
        Ok(Round(figures))
    }

    fn spawn(&self, contender: &Contender, part: &str, data: &Path) -> Result<Vec<(String, f64)>> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("--dir").arg(data).args([&self.name, "--child", contender.name, part]);
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let (mut figures, mut done) = (Vec::new(), false);
        for line in BufReader::new(child.stdout.take().context("no output")?).lines() {
            match line?.split_once('=') {
                Some((figure, value)) => figures.push((figure.to_owned(), value.parse()?)),
                None => {
                    done = true;
                    child.kill()?;
                }
            }
        }
        child.wait()?;
        ensure!(done, "{} failed in {}", contender.name, self.name);
        Ok(figures)
    }

    /// The other side of [`spawn`](Self::spawn).
    pub fn run_child(&self, contender: &str, part: &str, data: &Path) -> Result<()> {
        let found = self.contenders.iter().find(|known| known.name == contender);
        let contender = found.context("there is no such contender")?;
        let before_kill = contender.before_kill.as_ref().filter(|_| part == "before-kill");
        let sample = before_kill.unwrap_or(&contender.trial)(data)?;
        sample.iter().for_each(|(figure, value)| println!("{figure}={value}"));
        println!("done");
        if before_kill.is_some() {
            std::thread::sleep(std::time::Duration::from_secs(60));
        }
        Ok(())
    }
}

pub fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// The most memory that this process has had resident.
pub fn peak_rss() -> Result<(&'static str, f64)> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(("MB RSS", megabytes(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)))
}

/// The space that the files under `path` take.
pub fn disk_use(path: &Path) -> u64 {
    use std::os::unix::fs::MetadataExt;
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    let sizes = entries.filter_map(|entry| match entry.metadata().ok()? {
        file if file.is_file() => Some(file.blocks() * 512),
        _ => Some(disk_use(&entry.path())),
    });
    sizes.sum()
}
