//! Standard error: log lines and, on a terminal, a panel below them that is redrawn in place.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use stoplog_framework::Progress;
use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

/// A recovery says nothing until it has taken this long, and then logs at this interval.
const PROGRESS_LOG_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Screen {
    panel: Option<ProgressBar>,
}

impl Screen {
    /// Sends all logging, and the messages of panics, here.
    pub(crate) fn install(level: Level) -> Self {
        let is_terminal = io::stderr().is_terminal() && !console::is_dumb();
        let style = ProgressStyle::with_template("{msg}").ok().filter(|_| is_terminal);
        let screen = Self { panel: style.map(|style| ProgressBar::no_length().with_style(style)) };
        let time: fn(&mut Writer<'_>) -> std::fmt::Result =
            |out| write!(out, "{:.3}", jiff::Timestamp::now());
        let writer = screen.clone();
        let logger = tracing_subscriber::fmt().with_max_level(level).with_target(false);
        // It would report each of its attempts to connect, of which the node says enough itself.
        let quiet =
            filter_fn(move |it| level >= Level::DEBUG || !it.target().starts_with("zookeeper"));
        logger.with_timer(time).with_writer(move || writer.clone()).finish().with(quiet).init();
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!("{}", panic.to_string().replace('\n', " "))
        }));
        screen
    }

    pub(crate) fn has_panel(&self) -> bool {
        self.panel.is_some()
    }

    pub(crate) fn show(&self, text: String) {
        if let Some(panel) = &self.panel {
            panel.set_message(text);
        }
    }

    pub(crate) fn clear(&self) {
        if let Some(panel) = &self.panel {
            panel.finish_and_clear();
        }
    }

    /// Shows how a recovery goes.
    pub(crate) fn recovery_progress(&self) -> impl FnMut(Progress) {
        let pause = if self.has_panel() { PROGRESS_LOG_PAUSE / 10 } else { PROGRESS_LOG_PAUSE };
        let mut shown = Instant::now();
        move |progress| {
            if shown.elapsed() < pause {
                return;
            }
            shown = Instant::now();
            let text = match progress {
                Progress::Reading { bytes } => {
                    format!("recovering: {} of the journal read", HumanBytes(bytes))
                }
                Progress::Restoring { done, total } => {
                    let (done, total) = (HumanCount(done as u64), HumanCount(total as u64));
                    format!("recovering: {done} of {total} records restored")
                }
            };
            if self.has_panel() { self.show(text) } else { tracing::info!("{text}") }
        }
    }
}

impl Write for Screen {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // A log that cannot be written, say on a full volume, is no reason to stop the flow.
        let write = || drop(io::stderr().write_all(line));
        match &self.panel {
            Some(panel) => panel.suspend(write),
            None => write(),
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
