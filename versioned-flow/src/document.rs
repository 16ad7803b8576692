//! The one way in for a flow file of any format.
//!
//! Every format becomes a [`tree`](crate::tree) of nodes that know their places. Those of NiFi and
//! MiNiFi are then rearranged into the shape of Stoplog's YAML, so that one reader serves them all.

use std::collections::HashMap;
use std::fmt;
use std::io::Read;

use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::{FlowSnapshot, PropertyValues};

use crate::diagnostics::{Report, Span};
use crate::input::{Refusal, is_json, read_text};
use crate::places::{Lines, Location, Places};
use crate::tree::Node;
use crate::verdict::{Judge, Verdict};
use crate::{Diagnostics, minifi, nifi, yaml};

/// The kinds of flow file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// Stoplog's own.
    Yaml,
    /// NiFi's flow definition, or a Registry snapshot in any of its wrappings.
    FlowDefinition,
    /// The `flow.json` in which a NiFi node keeps all its flows.
    FlowJson,
    /// MiNiFi's `config.yml`.
    Minifi,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Yaml => "Stoplog YAML",
            Self::FlowDefinition => "NiFi flow definition",
            Self::FlowJson => "NiFi flow.json",
            Self::Minifi => "MiNiFi config.yml",
        })
    }
}

/// A flow, and where in its file each part was.
pub struct FlowDocument {
    /// Every component has its identifier and its group's, known types are full class names,
    /// their properties have their current names, and references are identifiers.
    pub flow: FlowSnapshot,
    /// What kind of file it was.
    pub format: Format,
    file_name: String,
    text: String,
    lines: Lines,
    places: HashMap<String, Places>,
    former_names: FormerNames,
    /// What there was to say about reading it.
    report: Report,
}

/// By component and current name, the properties that a file has under a former one.
pub(crate) type FormerNames = HashMap<String, HashMap<&'static str, String>>;

/// Reads a flow file, whose content tells its format. `file_name` is only for messages.
///
/// The flow may hold unknown types, or anything else that cannot run: see [`FlowDocument::check`].
/// If the file cannot be read as a flow, the error also has what that check would find.
pub fn read_flow(
    file_name: &str,
    input: impl Read,
    registry: &ExtensionRegistry,
) -> Result<FlowDocument, Diagnostics> {
    read(file_name, input, registry, false)
}

/// Reads a flow that may have no mistake and no unknown type, as one inside a program should not.
pub fn read_yaml(
    file_name: &str,
    text: &str,
    registry: &ExtensionRegistry,
) -> Result<FlowSnapshot, Diagnostics> {
    read(file_name, text.as_bytes(), registry, true).map(|document| document.flow)
}

/// [`read_flow`], for a text and the flow alone.
pub fn parse_yaml(
    file_name: &str,
    text: &str,
    registry: &ExtensionRegistry,
) -> Result<FlowSnapshot, Diagnostics> {
    read_flow(file_name, text.as_bytes(), registry).map(|document| document.flow)
}

fn read(
    file_name: &str,
    input: impl Read,
    registry: &ExtensionRegistry,
    is_strict: bool,
) -> Result<FlowDocument, Diagnostics> {
    let mut report = Report::new(registry);
    let text = match read_text(input) {
        Ok(text) => text,
        Err(Refusal(message, help)) => {
            report.add(Span::default(), message, help.map(str::to_owned));
            return Err(report.finish(file_name, ""));
        }
    };
    let read = load(&text, registry, &mut report).and_then(|(tree, format)| {
        let draft = yaml::read(&tree, registry, &mut report)?;
        let (places, former_names) = (draft.places(registry), draft.former_names(registry));
        if is_strict || report.has_errors() {
            let (components, envelope) = (&draft.components[..], &draft.envelope);
            Judge { components, envelope, places: &places, registry, format, is_strict }
                .report_problems(&mut report);
        }
        Some((draft.assemble(&mut report)?, format, places, former_names))
    });
    let Some((mut flow, format, places, former_names)) = read else {
        return Err(report.finish(file_name, &text));
    };
    if format != Format::Yaml {
        nifi::inherit_limits(&mut flow.flow_contents);
    }
    let (file_name, lines) = (file_name.to_owned(), Lines::new(&text));
    Ok(FlowDocument { flow, format, file_name, text, lines, places, former_names, report })
}

/// The text as a tree in the shape of Stoplog's YAML.
fn load<'t>(
    text: &'t str,
    registry: &ExtensionRegistry,
    report: &mut Report,
) -> Option<(Node<'t>, Format)> {
    let (mut tree, format) = if is_json(text.as_bytes()) {
        // A line of JSON may hold any part of the flow, secrets included.
        report.conceal_all();
        nifi::unwrap(nifi::load(text, report)?, report)?
    } else {
        match yaml::load(text, report)? {
            tree if minifi::is_config(&tree) => {
                (minifi::to_nifi(tree, registry, report), Format::Minifi)
            }
            tree => return Some((tree, Format::Yaml)),
        }
    };
    nifi::adapt(&mut tree, format, registry);
    Some((tree, format))
}

impl FlowDocument {
    /// Where the file has a field of the component with this identifier, or a property or
    /// relationship within that field. If it has no such thing, where the component is.
    pub fn locate(&self, component: &str, field: &str, item: Option<&str>) -> Option<Location> {
        let span = self.places.get(component)?.find(field, item);
        Some(self.lines.locate(&self.text, span.start))
    }

    /// Finds what keeps the flow, or parts of it, from running. `loopback` is the address that
    /// listening processors will bind to, if other machines cannot reach it.
    pub fn check(&self, registry: &ExtensionRegistry, loopback: Option<&str>) -> Verdict {
        let judge = Judge {
            components: &self.flow.clone().into_components(),
            envelope: &self.flow,
            places: &self.places,
            registry,
            format: self.format,
            is_strict: false,
        };
        let mut report = self.report.clone();
        let left_out = judge.report_problems(&mut report);
        judge.report_remarks(loopback, &mut report);
        Verdict { left_out, diagnostics: report.finish(&self.file_name, &self.text) }
    }

    /// The flow with its properties under the names that the file has, for a conversion: a NiFi
    /// of the version that wrote a former name does not know the current one.
    pub fn into_flow_as_written(mut self) -> FlowSnapshot {
        let restore = |identifier: &String, properties: &mut PropertyValues| {
            let Some(former) = self.former_names.get(identifier) else { return };
            let as_written = |name| former.get(name).map_or(name, String::as_str);
            *properties = properties.iter().map(|(name, to)| (as_written(name), to)).collect();
        };
        let mut groups = vec![&mut self.flow.flow_contents];
        while let Some(group) = groups.pop() {
            group.processors.iter_mut().for_each(|it| restore(&it.identifier, &mut it.properties));
            for it in &mut group.controller_services {
                restore(&it.identifier, &mut it.properties);
            }
            groups.extend(&mut group.process_groups);
        }
        self.flow
    }
}
