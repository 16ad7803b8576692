//! The YAML form of a flow.
//!
//! Text passes [`limits`], and [`load`] makes it a [`tree`] of nodes that know their places. [`read`] makes
//! components of those, and [`resolve`] turns names into identifiers. The tables in [`fields`] say
//! what each kind of component has, for reading and for [`write`](mod@write) alike.

mod fields;
mod limits;
mod load;
mod read;
mod resolve;
mod scanner;
mod tree;
mod values;
mod write;

use std::borrow::Cow;
use std::collections::HashMap;

use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::FlowSnapshot;

pub use limits::MAX_FILE_SIZE;
pub use write::write_yaml;

use crate::Diagnostics;
use crate::diagnostics::Report;
use crate::places::Places;

/// Reads a flow that is ready to run, or says all that is wrong with it.
///
/// In the result every component has its identifier and its group's, types are full class names,
/// properties have their current names, and connections and properties refer to components by
/// identifier. `file_name` is only for messages.
pub fn read_yaml(
    file_name: &str,
    text: &str,
    registry: &ExtensionRegistry,
) -> Result<FlowSnapshot, Diagnostics> {
    read_file(file_name, text, registry, true).map(|(flow, _)| flow)
}

/// Like [`read_yaml`], but does not [`validate`](crate::validate()) the flow, which may then hold
/// unknown types or anything else that cannot run.
pub fn parse_yaml(
    file_name: &str,
    text: &str,
    registry: &ExtensionRegistry,
) -> Result<FlowSnapshot, Diagnostics> {
    read_file(file_name, text, registry, false).map(|(flow, _)| flow)
}

pub(crate) fn read_file(
    file_name: &str,
    text: &str,
    registry: &ExtensionRegistry,
    validate: bool,
) -> Result<(FlowSnapshot, HashMap<String, Places>), Diagnostics> {
    let mut report = Report::new(registry);
    if !limits::check_size(text, &mut report) {
        return Err(report.finish(file_name, ""));
    }
    let text = with_plain_lines(text);
    let flow = load::load(&text, &mut report).and_then(|document| {
        let mut draft = read::read(&document, registry, &mut report)?;
        resolve::resolve(&mut draft, registry, &mut report);
        if validate {
            draft.validate(registry, &mut report);
        }
        let places = draft.places(registry);
        Some((draft.assemble(&mut report)?, places))
    });
    flow.ok_or_else(|| report.finish(file_name, &text))
}

/// Drops a byte order mark and ends every line with `\n`, neither of which changes the YAML.
pub(crate) fn with_plain_lines(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}
