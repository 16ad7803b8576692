//! Finds what in a flow will run, and then fill a disk, loop for ever or store a row twice.
//!
//! The rules go by NiFi's names, so they also judge processors that Stoplog does not have.
//!
//! ```
//! use stoplog_api::{DataSize, ExtensionRegistry};
//! use stoplog_versioned_flow::lint::{NodeBudgets, Rule, lint};
//!
//! let registry = ExtensionRegistry::default();
//! let text = "flowContents:
//!   processors: {type: PutFile}
//!   connections: {source: PutFile, destination: PutFile, selectedRelationships: failure}";
//! let flow = stoplog_versioned_flow::parse_yaml("flow.yaml", text, &registry)?;
//! let node = NodeBudgets {
//!     memory: DataSize::from_mb(256),
//!     disk: None,
//!     swap_budget: DataSize::from_mb(10),
//!     back_pressure_count: 10_000,
//!     back_pressure_size: DataSize::from_gb(1),
//! };
//! assert_eq!(lint(&flow, &registry, &node, &[]).findings[0].rule, Rule::EndlessRetry);
//! # Ok::<(), stoplog_versioned_flow::Diagnostics>(())
//! ```

mod attributes;
mod budgets;
mod databases;
mod graph;
mod kafka;
mod queues;
mod retries;

use std::collections::{HashMap, HashSet};
use std::fmt;

use serde::Serialize;
use stoplog_api::flow::{Component, FlowSnapshot};
use stoplog_api::{DataSize, ExtensionRegistry};

use crate::index::Index;
use crate::outline::{path, printable};
use crate::wording::{Quoted, Speller};
use crate::{Binder, Surroundings, strip_secrets};
pub use budgets::WorstCase;
use graph::Graph;

/// What a flow has to fit in, and the node's defaults for its connections.
#[derive(Debug, Clone, Copy)]
pub struct NodeBudgets {
    /// The FlowFile metadata in memory over all queues.
    pub memory: DataSize,
    /// The room for content, if it is known.
    pub disk: Option<DataSize>,
    /// The default `metadataHeapSwapBudget`.
    pub swap_budget: DataSize,
    /// The default `backPressureObjectThreshold`.
    pub back_pressure_count: u64,
    /// The default `backPressureDataSizeThreshold`.
    pub back_pressure_size: DataSize,
}

macro_rules! rules {
    ($($(#[$about:meta])* $rule:ident = $name:literal,)+) => {
        /// One kind of danger.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
        #[non_exhaustive]
        pub enum Rule {
            $($(#[$about])* #[serde(rename = $name)] $rule,)+
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule),+];

            /// The name by which it is shown and silenced.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$rule => $name,)+
                }
            }
        }
    };
}

rules! {
    /// A connection with no limit.
    UnlimitedConnection = "unlimited-connection",
    /// The default limits behind a source that takes data in from outside.
    DefaultEdgeLimits = "default-edge-limits",
    /// A failure loop with no cap on retries.
    EndlessRetry = "endless-retry",
    /// FlowFiles that are dropped once their retries are used up.
    NoDeadLetter = "no-dead-letter",
    /// Content that is copied into attributes.
    ContentInAttributes = "content-in-attributes",
    /// A database sink with no key to make a replay safe.
    UnsafeReplay = "unsafe-replay",
    /// Kafka to Kafka with nothing between.
    KafkaToKafka = "kafka-to-kafka",
    /// Connections that may ask for more memory than the node has for them.
    HeapBudget = "heap-budget",
    /// Connections that may hold more than the volume does.
    DiskBudget = "disk-budget",
    /// A `lint: allow` comment that names no rule.
    UnknownRule = "unknown-rule",
}

impl Rule {
    /// The rule with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.name().eq_ignore_ascii_case(name))
    }
}

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    /// It should be fixed.
    Warning,
    /// It is worth knowing, and often meant.
    Note,
}

/// One danger in one place. It quotes no property's value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// What found it.
    pub rule: Rule,
    /// How much it matters.
    pub severity: Severity,
    /// The component's kind, in words.
    pub kind: String,
    /// The component's name, after those of its groups.
    pub path: String,
    /// The component's identifier.
    pub identifier: String,
    /// The field to look at.
    pub field: &'static str,
    /// The property or relationship in that field.
    pub item: Option<String>,
    /// What goes wrong.
    pub cause: String,
    /// What to change.
    pub fix: String,
}

/// The first line of a message: severity, rule and component.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Warning { "warning" } else { "note" };
        write!(f, "{severity}[{}]: ", self.rule.name())?;
        match self.path.strip_prefix('(').and_then(|path| path.strip_suffix(')')) {
            Some(unnamed) if unnamed == self.kind => write!(f, "the {unnamed}"),
            _ => write!(f, "{} '{}'", self.kind, printable(&self.path)),
        }
    }
}

/// What [`lint`] found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LintReport {
    /// The findings that are not silenced, rule by rule.
    pub findings: Vec<Finding>,
    /// How many are silenced.
    pub silenced: usize,
    /// What the flow holds when every connection is full.
    pub worst_case: WorstCase,
}

/// Judges a flow, which need not be valid, in time linear in its size.
///
/// The rules in `allowed` are silenced, and so are those after `lint: allow` in the comments of the
/// component, of a connection's source, or of a group around them.
pub fn lint(
    flow: &FlowSnapshot,
    registry: &ExtensionRegistry,
    node: &NodeBudgets,
    allowed: &[Rule],
) -> LintReport {
    let components = with_parameters(strip_secrets(flow.clone(), registry), registry);
    let graph = Graph::new(Index::new(&components), node);
    let mut found = Vec::new();
    let silences = silences(&components, &mut found);
    queues::check(&graph, registry, &mut found);
    retries::check(&graph, &mut found);
    attributes::check(&graph, &mut found);
    databases::check(&graph, &mut found);
    kafka::check(&graph, &mut found);
    let worst_case = budgets::check(&graph, node, &mut found);

    let (index, all) = (&graph.index, found.len());
    found.retain(|Found { rule, component, .. }| {
        let source = match component {
            Component::Connection(connection) => Some(connection.source.id.as_str()),
            _ => None,
        };
        let mut scope = index.ancestors(component).chain(source).chain([component.identifier()]);
        let is_silent = |identifier| silences.get(identifier).is_some_and(|it| it.contains(rule));
        !allowed.contains(rule) && !scope.any(is_silent)
    });
    let silenced = all - found.len();
    let findings = found.into_iter().map(|found| found.finish(index)).collect();
    LintReport { findings, silenced, worst_case }
}

/// The components, with the parameters that the flow has values for in their properties.
fn with_parameters(flow: FlowSnapshot, registry: &ExtensionRegistry) -> Vec<Component> {
    let surroundings = Surroundings::of(&flow);
    let components = flow.into_components();
    let binder = Binder::new(&components, &surroundings, registry);
    let filled = components.iter().map(|component| {
        let (mut filled, lookup) = (component.clone(), binder.lookup(component));
        if let Component::Processor(processor) = &mut filled {
            let properties = processor.properties.iter();
            processor.properties =
                properties.map(|(name, it)| (name, lookup.fill_in(it))).collect();
        }
        filled
    });
    filled.collect()
}

/// A finding as a rule makes it.
struct Found<'a> {
    rule: Rule,
    severity: Severity,
    component: &'a Component,
    field: &'static str,
    item: Option<&'a str>,
    cause: String,
    fix: String,
}

impl Rule {
    fn warn(self, component: &Component, cause: impl ToString, fix: impl ToString) -> Found<'_> {
        let (cause, fix) = (cause.to_string(), fix.to_string());
        let field = if let Component::Connection(_) = component { "source" } else { "name" };
        Found { rule: self, severity: Severity::Warning, component, field, item: None, cause, fix }
    }
}

impl<'a> Found<'a> {
    fn at(self, field: &'static str, item: Option<&'a str>) -> Self {
        Self { field, item, ..self }
    }

    fn note(self) -> Self {
        Self { severity: Severity::Note, ..self }
    }

    fn finish(self, index: &Index<'a>) -> Finding {
        let Self { rule, severity, component, field, item, cause, fix } = self;
        let (kind, path) = (component.kind().to_string(), path(component, index));
        let (identifier, item) = (component.identifier().to_owned(), item.map(str::to_owned));
        Finding { rule, severity, kind, path, identifier, field, item, cause, fix }
    }
}

/// The rules that each component's comments allow. Comments survive a trip through NiFi.
fn silences<'a>(
    components: &'a [Component],
    found: &mut Vec<Found<'a>>,
) -> HashMap<&'a str, HashSet<Rule>> {
    let (mut silences, speller) = (HashMap::<_, HashSet<_>>::new(), Speller::default());
    for component in components {
        let comments = match component {
            Component::Group(it) => &it.comments,
            Component::Processor(it) => &it.comments,
            Component::Connection(it) => &it.comments,
            Component::Funnel(it) => &it.comments,
            Component::InputPort(it) | Component::OutputPort(it) => &it.comments,
            Component::Service(_) | Component::Label(_) => continue,
        };
        for list in comments.split("lint: allow").skip(1) {
            // The list ends with its line, or at the first word that has no comma after it.
            let names = list.lines().next().unwrap_or_default().split(',').map(str::trim);
            for name in names {
                let is_part = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
                let word = name.split(|c| !is_part(c)).next().unwrap_or_default();
                match Rule::named(word) {
                    Some(rule) => {
                        _ = silences.entry(component.identifier()).or_default().insert(rule)
                    }
                    None => found.push(unknown_rule(component, word, &speller)),
                }
                if word != name {
                    break;
                }
            }
        }
    }
    silences
}

fn unknown_rule<'a>(component: &'a Component, name: &str, speller: &Speller) -> Found<'a> {
    let known = Rule::ALL.iter().map(|rule| rule.name());
    let fix = speller.help(name, known).unwrap_or_default();
    let cause = format!("there is no rule {} to allow", Quoted(name));
    Rule::UnknownRule.warn(component, cause, fix).at("comments", None)
}
