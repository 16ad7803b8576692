//! Refuses, before it is loaded, a file that is too much or that would be misread.

use std::collections::HashSet;
use std::ops::ControlFlow::{Break, Continue};

use unsafe_libyaml::yaml_token_type_t::*;

use super::scanner::scan;
use crate::diagnostics::{Report, Span};
use crate::wording::Quoted;

/// The most keys, values, lists and mappings, with aliases expanded.
pub(super) const MAX_NODES: usize = 2_000_000;
/// The most lists and mappings inside one another. Each nested group takes two.
pub(crate) const MAX_DEPTH: usize = 120;

pub(crate) fn too_deep() -> String {
    format!("the file is nested more than {MAX_DEPTH} levels deep")
}

pub(super) fn too_many() -> String {
    format!("the file holds more than {MAX_NODES} keys and values")
}

/// What the loader needs to know of a text that is within the limits.
pub(super) struct Admitted {
    pub has_anchors: bool,
    /// The length of the longest scalar that may be a number.
    pub longest_number: usize,
}

/// Admits a text for loading. Mistakes of syntax are left for the loader to report.
pub(super) fn check(text: &str, report: &mut Report) -> Option<Admitted> {
    if let Some((at, character)) = text.char_indices().find(|&(_, c)| is_forbidden(c)) {
        let message = format!("the file holds the character U+{:04X}", u32::from(character));
        let help = "save it as UTF-8; inside double quotes, a control character is written \\uXXXX";
        report.add(Span::at(at), message, Some(help.to_owned()));
        return None;
    }
    let (mut depth, mut nodes, mut entries) = (0usize, 0, 0);
    let mut longest_number = 0;
    let mut anchors = HashSet::new();
    let refusal = scan(text, |token, span| {
        let typed = text.get(span.start..span.end).unwrap_or_default();
        match token {
            YAML_BLOCK_SEQUENCE_START_TOKEN
            | YAML_BLOCK_MAPPING_START_TOKEN
            | YAML_FLOW_SEQUENCE_START_TOKEN
            | YAML_FLOW_MAPPING_START_TOKEN => (depth, nodes) = (depth + 1, nodes + 1),
            YAML_BLOCK_END_TOKEN | YAML_FLOW_SEQUENCE_END_TOKEN | YAML_FLOW_MAPPING_END_TOKEN => {
                depth = depth.saturating_sub(1);
            }
            YAML_SCALAR_TOKEN | YAML_ALIAS_TOKEN => {
                nodes += 1;
                if typed.bytes().all(|byte| byte.is_ascii_hexdigit() || b"+-.xo".contains(&byte)) {
                    longest_number = longest_number.max(typed.len());
                }
            }
            // An empty key or value has no token of its own.
            YAML_BLOCK_ENTRY_TOKEN | YAML_KEY_TOKEN | YAML_VALUE_TOKEN => entries += 1,
            // serde_yaml would point later aliases at the wrong value.
            YAML_ANCHOR_TOKEN if !anchors.insert(typed) => {
                return Break((
                    span,
                    format!("the anchor {} is defined twice", Quoted(typed)),
                    None,
                ));
            }
            YAML_TAG_TOKEN if typed != "!!str" => {
                let message = "a value that starts with '!' is a YAML tag, which flows do not use";
                return Break((span, message.to_owned(), Some("put the value in quotes")));
            }
            YAML_TAG_DIRECTIVE_TOKEN => {
                return Break((span, "flows do not use YAML tags".to_owned(), None));
            }
            YAML_DOCUMENT_START_TOKEN if nodes > 0 => {
                let message = "a flow is one YAML document, but a second starts here";
                return Break((span, message.to_owned(), None));
            }
            _ => {}
        }
        match (depth > MAX_DEPTH, nodes.max(entries) > MAX_NODES) {
            (true, _) => Break((span, too_deep(), None)),
            (_, true) => Break((span, too_many(), None)),
            _ => Continue(()),
        }
    });
    if let Some((span, message, help)) = refusal {
        report.add(span, message, help.map(str::to_owned));
        return None;
    }
    Some(Admitted { has_anchors: !anchors.is_empty(), longest_number })
}

/// The characters that YAML does not allow in a file.
fn is_forbidden(character: char) -> bool {
    (character.is_control() && !matches!(character, '\t' | '\n' | '\u{85}'))
        || matches!(character, '\u{fffe}' | '\u{ffff}')
}
