//! The Expression Language, through its public API.
#![allow(clippy::unwrap_used)]

mod dates;
mod encoding;
mod functions;
mod json;
mod limits;
mod parameters;
mod regex;
mod syntax;

use stoplog_api::{FlowFile, FlowFileRecord};
use stoplog_expression::Template;

fn flowfile(attributes: &[(&str, &str)]) -> FlowFile {
    let attributes = attributes.iter().copied().collect();
    FlowFileRecord { id: 7, entry_date: 1_700_000_000_000, attributes, ..Default::default() }.into()
}

/// The result, or the message of the error from compiling or evaluating.
fn run(text: &str, attributes: &[(&str, &str)]) -> Result<String, String> {
    let template = Template::compile(text).map_err(|error| error.to_string())?;
    let flowfile = flowfile(attributes);
    template.evaluate(Some(&flowfile)).map(String::from).map_err(|error| error.to_string())
}

/// Checks lines of the form `value => result`, or `value !! part of the error`.
#[track_caller]
fn check(attributes: &[(&str, &str)], cases: &str) {
    let mut wrong = Vec::new();
    for case in cases.lines().map(str::trim).filter(|case| !case.is_empty()) {
        let (text, holds) = match (case.split_once(" =>"), case.split_once(" !! ")) {
            (Some((text, wanted)), _) => (text, run(text, attributes) == Ok(wanted.trim().into())),
            (_, Some((text, part))) => {
                (text, run(text, attributes).is_err_and(|e| e.contains(part)))
            }
            _ => panic!("not a case: {case}"),
        };
        if !holds {
            wrong.push(format!("{case}\n    gave {:?}", run(text, attributes)));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}
