//! Prometheus's text format, version 0.0.4.
//!
//! Client libraries add suffixes by a metric's type, which NiFi's names do not follow.

use std::fmt::Display;
use std::io::Write;

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Labels, written out once for all the metrics of a component. An empty one is left out, which
/// to Prometheus is the same.
pub(super) fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    let pairs: Vec<_> =
        pairs.map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}

/// A write fails only when the client has left, so that is passed over.
pub(super) struct Page<'a>(pub(super) &'a mut dyn Write);

impl Page<'_> {
    /// One metric with all its samples. Its type follows from its name.
    pub(super) fn metric(
        &mut self,
        (name, help): (&str, &str),
        samples: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        let kind = match (name.starts_with("nifi_"), name.rsplit('_').next()) {
            // Gauges with suffixes that Prometheus keeps for other types.
            (true, Some("total" | "count")) => "untyped",
            (false, Some("total")) => "counter",
            _ => "gauge",
        };
        let _ = write!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}\n");
        for (labels, value) in samples {
            let _ = writeln!(self.0, "{name}{labels} {value}");
        }
    }
}
