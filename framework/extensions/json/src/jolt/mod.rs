//! JoltTransformJSON: restructuring JSON by a specification in Jolt's language.

mod chain;
mod functions;
mod modify;
mod shift;
mod simple;
mod syntax;
mod tree;

use std::io::{Read, Write};
use std::sync::Arc;

use stoplog_api::PropertyKind::{Text, Unsupported};
use stoplog_api::{
    Configuration, FlowFile, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property,
};
use stoplog_expression::MAX_LENGTH;
use stoplog_kit::property::{choice, template, without_effect};
use stoplog_kit::{
    Compiled, Context, FAILURE, Lines, Route, SUCCESS, Transform, Value, bad_input, relationships,
    rewrite, without_bom,
};

use self::chain::Chain;
use crate::document::{self, LARGEST, MEDIA_TYPE, PRETTY, STRING_LENGTH};

const TRANSFORM: &str = "Jolt Transform";
const PREFIX: &str = "jolt-transform-";
const SPEC: &str = "Jolt Specification";
const SOURCE: &str = "JSON Source";
const LINES: &str = "JSON_LINES";
const ATTRIBUTE: &str = "JSON Source Attribute";
const NO_JAVA: &str = "Java classes cannot be run";

const PROPERTIES: &[Property] = &[
    choice(TRANSFORM, &[
        "jolt-transform-chain", "jolt-transform-shift", "jolt-transform-default", "jolt-transform-remove",
        "jolt-transform-card", "jolt-transform-sort", "jolt-transform-modify-default",
        "jolt-transform-modify-overwrite", "jolt-transform-modify-define",
    ], "The operation, or a chain of them.").formerly(&["jolt-transform", "Jolt Transformation DSL"]),
    template(SPEC,
        "The specification, which may have comments; or, without expressions, the path of a file that \
         has it and is read at the start. It may have 4 MB and 100,000 rules. Sorting needs none.")
        .formerly(&["jolt-spec"])
        .checked_with(check),
    Property::new("Custom Transformation Class Name", Unsupported(NO_JAVA), "A transformation in Java.").formerly(&["jolt-custom-class"]),
    Property::new("Custom Module Directory", Unsupported(NO_JAVA), "Where that is.").formerly(&["jolt-custom-modules"]),
    without_effect("Transform Cache Size", "Has no effect: the latest four specifications stay compiled."),
    choice(SOURCE, &["FLOW_FILE", "ATTRIBUTE", LINES], "What is transformed: the content, an attribute, or each line of content of any size."),
    Property::new(ATTRIBUTE, Text, "That attribute, which also gets the result.")
        .checked_with(|all, name| all.require_when(name, SOURCE, "ATTRIBUTE")),
    PRETTY,
    STRING_LENGTH,
    Property::new("Retain Unicode Escape Sequences", Unsupported("text is written as UTF-8"), "Keeps `\\u` escapes.").default("false"),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    Jolt::describe(
        "org.apache.nifi.processors.jolt.JoltTransformJSON",
        "Restructures JSON with Jolt's operations and all its functions, and sets `mime.type`. \
         Numbers that no function touches stay as they were written. Unlike in Jolt, an unknown \
         function is an error, a whole number never wraps around, and an object that is made text \
         is JSON.\n\n\
         A document is read into memory. It may have 32 MB, 1,048,576 values and 256 levels. A \
         transformation may make 128 MB, at 80 bytes a value plus its text.",
        PROPERTIES,
        |_| {
            relationships(&[
                (SUCCESS, "Transformed FlowFiles."),
                (
                    FAILURE,
                    "FlowFiles that are not JSON, are over a limit, or give a specification that is not valid.",
                ),
            ])
        },
    )
}

fn is_path(text: &str) -> bool {
    let text = text.trim();
    !text.is_empty() && !text.contains(['{', '[', '\n'])
}

fn check(all: &Configuration<'_>, name: &str) -> Result<(), String> {
    match (all.value(TRANSFORM).map(|it| it.trim_start_matches(PREFIX)), all.value(name)) {
        (None | Some("sort"), _) => Ok(()),
        _ if !all.is_set(name) => Err("it is required, except for sorting".to_owned()),
        (Some(operation), Some(text)) if !is_path(text) => parse(operation, text).map(drop),
        _ => Ok(()),
    }
}

fn parse(operation: &str, text: &str) -> Result<Chain, String> {
    let spec = if operation == "sort" { tree::Tree::Null } else { chain::parse(text)? };
    Chain::compile(operation, &spec)
}

fn compile(operation: &str, text: &str) -> Result<Chain, ProcessError> {
    parse(operation, text).map_err(|fault| ProcessError::property(SPEC, fault))
}

fn read_file(path: &str) -> Result<String, ProcessError> {
    let mut text = String::new();
    match std::fs::File::open(path)
        .and_then(|file| file.take(MAX_LENGTH as u64 + 1).read_to_string(&mut text))
    {
        Ok(..=MAX_LENGTH) => Ok(text),
        Ok(_) => Err(ProcessError::property(SPEC, format!("{path} is over 4 MB"))),
        Err(cause) => Err(ProcessError::property(
            SPEC,
            format!("it is not JSON, and cannot be read as a file: {cause}"),
        )),
    }
}

enum Spec {
    Fixed(Arc<Chain>),
    PerFlowFile(Value, Compiled<Chain>),
}

struct Jolt {
    operation: String,
    spec: Spec,
    attribute: Option<String>,
    is_by_line: bool,
    is_pretty: bool,
}

fn transform(chain: &Chain, bytes: &[u8], is_pretty: bool) -> Result<String, ProcessError> {
    Ok(document::write(&chain.apply(document::parse(bytes)?)?, is_pretty))
}

fn by_line(
    chain: &Chain,
    session: &mut dyn ProcessSession,
    flowfile: &mut FlowFile,
) -> Result<(), ProcessError> {
    let (mut lines, mut number) = (Lines::new(session.read(flowfile)?), 0_u64);
    let content = rewrite(session.new_content()?, flowfile.size(), |output| {
        while let Some(line) = lines.read(LARGEST)? {
            number += 1;
            if line.length > LARGEST as u64 {
                return Err(document::too_large(line.length));
            } else if !without_bom(lines.kept()).trim_ascii().is_empty() {
                let text = transform(chain, lines.kept(), false).map_err(|cause| match cause {
                    ProcessError::Failed(reason) => bad_input(format!("line {number}: {reason}")),
                    cause => cause,
                })?;
                writeln!(output, "{text}")?;
            }
        }
        Ok(())
    })?;
    session.set_content(flowfile, content)?;
    session.put_attribute(flowfile, FlowFile::MIME_TYPE, "application/jsonl")
}

impl Transform for Jolt {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let operation = context.get::<String>(TRANSFORM)?.replace(PREFIX, "");
        let value =
            if operation == "sort" { Arc::new(String::new()) } else { context.required(SPEC)? };
        let spec = match value.constant() {
            Some(path) if is_path(path) => {
                Spec::Fixed(compile(&operation, &read_file(path.trim())?)?.into())
            }
            Some(text) => Spec::Fixed(compile(&operation, text)?.into()),
            None => Spec::PerFlowFile(value, Compiled::default()),
        };
        let attribute =
            context.is(SOURCE, "ATTRIBUTE").then(|| context.get(ATTRIBUTE)).transpose()?;
        Ok(Self {
            operation,
            spec,
            attribute,
            is_by_line: context.is(SOURCE, LINES),
            is_pretty: context.get(PRETTY.name)?,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let chain = match &self.spec {
            Spec::Fixed(chain) => Arc::clone(chain),
            Spec::PerFlowFile(value, compiled) => compiled
                .get(&value.evaluate(Some(flowfile))?, |text| compile(&self.operation, text))?,
        };
        if let Some(name) = &self.attribute {
            let text = flowfile
                .attribute(name)
                .ok_or_else(|| bad_input(format!("there is no attribute '{name}'")))?;
            session.put_attribute(
                flowfile,
                name,
                &transform(&chain, text.as_bytes(), self.is_pretty)?,
            )?;
        } else if self.is_by_line {
            by_line(&chain, session, flowfile)?;
        } else {
            let text = transform(&chain, &document::read(session, flowfile)?, self.is_pretty)?;
            session.write(flowfile, text.as_bytes())?;
            session.put_attribute(flowfile, FlowFile::MIME_TYPE, MEDIA_TYPE)?;
        }
        Ok(Route::To(SUCCESS))
    }
}
