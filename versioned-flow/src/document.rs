//! The one way in for a flow file of any format.

use std::collections::HashMap;
use std::io::Read;

use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::FlowSnapshot;

use crate::diagnostics::{Report, Span};
use crate::places::{Lines, Location, Places};
use crate::{Diagnostics, MAX_FILE_SIZE, yaml};

/// A flow, and where in its file each part was.
pub struct FlowDocument {
    /// Every component has its identifier and its group's, known types are full class names,
    /// their properties have their current names, and references are identifiers.
    pub flow: FlowSnapshot,
    text: String,
    lines: Lines,
    places: HashMap<String, Places>,
}

/// Reads a flow file, whose content tells its format. `file_name` is only for messages.
///
/// The flow is not [validated](crate::validate()): it may hold unknown types, or anything else
/// that cannot run.
pub fn read_flow(
    file_name: &str,
    input: impl Read,
    registry: &ExtensionRegistry,
) -> Result<FlowDocument, Diagnostics> {
    let mut text = String::new();
    if let Err(cause) = input.take(MAX_FILE_SIZE.bytes() + 1).read_to_string(&mut text) {
        let mut report = Report::default();
        report.add(Span::default(), format!("cannot read the file as UTF-8: {cause}"), None);
        return Err(report.finish(file_name, ""));
    }
    let (flow, places) = yaml::read_file(file_name, &text, registry, false)?;
    let text = yaml::with_plain_lines(&text).into_owned();
    Ok(FlowDocument { flow, lines: Lines::new(&text), text, places })
}

impl FlowDocument {
    /// Where the file has a field of the component with this identifier, or a property or
    /// relationship within that field. If it has no such thing, where the component is.
    pub fn locate(&self, component: &str, field: &str, item: Option<&str>) -> Option<Location> {
        let span = self.places.get(component)?.find(field, item);
        Some(self.lines.locate(&self.text, span.start))
    }
}
