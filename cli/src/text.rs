//! Output in which users' text cannot act on a terminal.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::process::ExitCode;

use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str};
use stoplog_framework::offline::OfflineError;

/// Runs a command that writes to standard output.
pub(crate) fn with_output(
    command: impl FnOnce(&mut BufWriter<StdoutLock<'_>>) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let out = &mut BufWriter::new(io::stdout().lock());
    match command(out).and_then(|code| Ok(out.flush().map(|()| code)?)) {
        // A reader such as `head` has had enough, and needs no message.
        Err(error) if is_broken_pipe(&error) => Ok(ExitCode::FAILURE),
        result => result,
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref() {
        Some(OfflineError::Visitor(cause)) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// Control characters, and those that break a line or turn its direction.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, escape: impl Fn(char) -> String) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) { out.push_str(&escape(character)) } else { out.push(character) }
    }
    out
}

pub(crate) fn printable(text: &str) -> String {
    escaped(text, |character| character.escape_default().to_string())
}

/// Writes a value as one line. JSON itself asks for only some of these escapes.
pub(crate) fn write_json(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    writeln!(
        out,
        "{}",
        escaped(&serde_json::to_string(value)?, |character| format!("\\u{:04x}", character as u32))
    )
}

/// Rows that come a page at a time, under headings. A column never narrows.
pub(crate) struct Table<const N: usize> {
    /// Until they are written.
    headings: Option<[&'static str; N]>,
    widths: [usize; N],
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(headings: [&'static str; N]) -> Self {
        Self { headings: Some(headings), widths: [0; N] }
    }

    pub(crate) fn write(
        &mut self,
        out: &mut impl Write,
        rows: impl Iterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let mut rows = Vec::from_iter(rows.map(|row| row.map(|cell| printable(&cell))));
        if let Some(headings) = self.headings.take_if(|_| !rows.is_empty()) {
            rows.insert(0, headings.map(String::from));
        }
        for (cell, column) in rows.iter().flat_map(|row| row.iter().zip(0..N - 1)) {
            self.widths[column] = self.widths[column].max(measure_text_width(cell));
        }
        rows.iter().try_for_each(|row| {
            let cells = row.iter().zip(self.widths);
            let cells = cells.map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
            writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())
        })
    }
}

/// Writes a name and figures in each row, under headings.
pub(crate) fn write_table<const N: usize>(
    out: &mut impl Write,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = rows.map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(rows).collect();
    let widest = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max();
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    writeln!(out)?;
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            pad_str(cell, width, if column == 0 { Alignment::Left } else { Alignment::Right }, None)
        });
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  "))
    })
}
