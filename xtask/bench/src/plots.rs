//! The latest verdicts of each benchmark, kept between runs and drawn as bars.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use crate::harness::Verdict;

const FILE: &str = "results.json";
/// Each plot's file, its title, and how the names of its benchmarks start.
const PLOTS: [(&str, &str, &str); 5] = [
    ("hop", "The journal: times the best peer's rate", "hop/"),
    ("processors-small", "Processors on 1 KiB: share of the limit's rate", "processors/small/"),
    ("processors-large", "Processors on 1 GB: share of the limit's rate", "processors/large/"),
    ("connectors", "Connectors: times the tool's rate", "connectors/"),
    ("growth", "At ten times the size: share of the rate", "growth/"),
];
const MET: RGBColor = RGBColor(0x2b, 0x7b, 0xba);
const MISSED: RGBColor = RGBColor(0xd9, 0x5f, 0x02);

fn latest(directory: &Path) -> Result<BTreeMap<String, Vec<Verdict>>> {
    match directory.join(FILE) {
        file if file.exists() => Ok(serde_json::from_slice(&fs::read(file)?)?),
        _ => Ok(BTreeMap::new()),
    }
}

pub fn keep(directory: &Path, benchmark: &str, verdicts: Vec<Verdict>) -> Result<()> {
    let mut all = latest(directory)?;
    all.insert(benchmark.to_owned(), verdicts);
    Ok(fs::write(directory.join(FILE), serde_json::to_vec(&all)?)?)
}

/// Draws each plot that has results, with the first verdict of each of its benchmarks.
pub fn draw(directory: &Path, out: &Path) -> Result<()> {
    let all = latest(directory)?;
    fs::create_dir_all(out)?;
    for (file, title, prefix) in PLOTS {
        let bars = all.iter().rev().filter_map(|it| it.0.strip_prefix(prefix).zip(it.1.first()));
        let bars = Vec::from_iter(bars);
        if !bars.is_empty() {
            draw_bars(&out.join(format!("{file}.svg")), title, &bars)?;
        }
    }
    Ok(())
}

fn draw_bars(file: &Path, title: &str, bars: &[(&str, &Verdict)]) -> Result<()> {
    let area = SVGBackend::new(file, (760, 70 + 20 * bars.len() as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let longest = bars.iter().map(|(_, it)| it.value.max(it.target)).fold(0.0, f64::max);
    let mut chart = ChartBuilder::on(&area)
        .caption(format!("{title}; the mark is the target"), ("sans-serif", 18))
        .margin(10)
        .margin_left(200)
        .build_cartesian_2d(0.0..longest * 1.2, 0.0..bars.len() as f64)?;
    let font = ("sans-serif", 15).into_font();
    for (row, (name, verdict)) in (0..).map(f64::from).zip(bars) {
        let (&Verdict { value, target, met, .. }, top) = (*verdict, row + 0.85);
        let (colour, word) = if met { (MET, "") } else { (MISSED, " missed") };
        chart.draw_series([Rectangle::new([(0.0, row + 0.15), (value, top)], colour.filled())])?;
        chart.draw_series([PathElement::new([(target, row), (target, row + 1.0)], BLACK)])?;
        let labels =
            [(0.0, -190, name.to_string()), (value.max(target), 6, format!("{value:.2}{word}"))];
        chart.draw_series(labels.map(|(place, shift, text)| {
            EmptyElement::at((place, top)) + Text::new(text, (shift, 2), font.clone())
        }))?;
    }
    Ok(area.present()?)
}
