//! ExecuteStreamCommand: a program as a step of the flow.

mod child;

use std::borrow::Cow;
use std::io::{self, BufReader, ErrorKind};
use std::process::Command;

use stoplog_api::PropertyKind::Text;
use stoplog_api::{
    DynamicProperties, FlowFile, LogLevel, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, Subject, ValuePart,
};
use stoplog_expression::is_node_credential;
use stoplog_kit::fragments::ORIGINAL;
use stoplog_kit::property::{COUNT, choice, flag, given, template, with_default};
use stoplog_kit::{Context, Escaped, Route, Transform, Value, copy, relationships, uuid};

use self::child::{Children, Ending, start_of};

const DIRECTORY: &str = "Working Directory";
const PROGRAM: &str = "Command Path";
const STRATEGY: &str = "Command Arguments Strategy";
const NUMBERED: &str = "Dynamic Property Arguments";
const ARGUMENTS: &str = "Command Arguments";
const DELIMITER: &str = "Argument Delimiter";
const IGNORE_INPUT: &str = "Ignore STDIN";
const ATTRIBUTE: &str = "Output Destination Attribute";
const ATTRIBUTE_LENGTH: &str = "Max Attribute Length";
const MIME_TYPE: &str = "Output MIME Type";
const OUTPUT: &str = "output stream";
const NONZERO: &str = "nonzero status";

const PROPERTIES: &[Property] = &[
    template(DIRECTORY, "Where the program runs. It is created if need be."),
    template(PROGRAM, "The program, as a path or as a name in `PATH`.").required(),
    choice(STRATEGY, &["Command Arguments Property", NUMBERED],
        "Whether the arguments are in the next property, or in added ones named `command.argument.1` and so on.")
        .formerly(&["argumentsStrategy"]),
    template(ARGUMENTS,
        "The arguments, with the delimiter, a tab or a line break between them, which double quotes protect. Unlike in \
         NiFi, none of these means anything in the result of an expression."),
    with_default(DELIMITER, Text, ";", "One character.")
        .checked(|text| if text.chars().count() == 1 { Ok(()) } else { Err("it must be one character".to_owned()) }),
    flag(IGNORE_INPUT, false, "Whether the program gets no input in place of the content."),
    Property::new(ATTRIBUTE, Text, "The attribute of the original that gets the output, in place of a new FlowFile."),
    with_default(ATTRIBUTE_LENGTH, COUNT, "256", "How many bytes of the output that attribute gets."),
    Property::new(MIME_TYPE, Text, "The `mime.type` of the output."),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let mut descriptor = ExecuteStreamCommand::describe(
        "org.apache.nifi.processors.standard.ExecuteStreamCommand",
        "Runs a program for each FlowFile, streaming the content to its input and its output to a \
         new FlowFile. This is the way to run what was a script in NiFi. No shell is involved, and \
         an attribute's value never becomes more than one argument. To give one to `sh -c`, make it \
         an argument after the script, or an environment variable.\n\n\
         `execution.command`, `execution.command.args`, `execution.status` and `execution.error` \
         are set; the last has the first 4,000 bytes of standard error. A program that a signal \
         ends has the status 128 plus its number. One that cannot be started is tried again after \
         the penalty. A FlowFile is done when the program has ended \
         and its output is closed, so what it leaves running must redirect that. \
         Terminating the processor kills its programs and their process groups. The \
         node's own credentials are left out of the environment. After a crash, a program may run \
         again for the same FlowFile.",
        PROPERTIES,
        |set| {
            let all = [
                (ORIGINAL, "The incoming FlowFile."),
                (OUTPUT, "The output of a program that ended with 0."),
                (NONZERO, "The output of any other, penalized."),
            ];
            relationships(&all[..if given(set, ATTRIBUTE).is_some() { 1 } else { 3 }])
        },
    );
    let dynamic = DynamicProperties::new("An environment variable, or a numbered argument.");
    descriptor.properties.dynamic = Some(DynamicProperties { may_be_sensitive: true, ..dynamic });
    ProcessorDescriptor { supports_batching: false, ..descriptor }
}

enum Arguments {
    Listed(Option<Value>, char),
    Numbered(Vec<Value>),
}

impl Arguments {
    /// Each of them, and all as one text for an attribute.
    fn evaluate(&self, flowfile: &FlowFile) -> Result<(Vec<String>, String), ProcessError> {
        let (parts, delimiter) = match self {
            Self::Listed(None, _) => return Ok(Default::default()),
            Self::Listed(Some(list), delimiter) => (list.parts(Subject::of(flowfile))?, *delimiter),
            Self::Numbered(values) => {
                let each =
                    values.iter().map(|value| Ok(value.evaluate(Some(flowfile))?.into_owned()));
                let each: Vec<_> = each.collect::<Result<_, ProcessError>>()?;
                return Ok((each.clone(), each.join("\t")));
            }
        };
        let (mut each, mut last, mut whole, mut is_quoted) =
            (Vec::new(), String::new(), String::new(), false);
        for part in parts {
            match part {
                ValuePart::Evaluated(text) => {
                    [&mut last, &mut whole].into_iter().for_each(|it| it.push_str(&text))
                }
                ValuePart::Written(text) => {
                    whole.push_str(text);
                    for letter in text.chars() {
                        match letter {
                            _ if !is_quoted && [delimiter, '\t', '\r', '\n'].contains(&letter) => {
                                each.push(std::mem::take(&mut last))
                            }
                            '"' if letter != delimiter => is_quoted = !is_quoted,
                            _ => last.push(letter),
                        }
                    }
                }
            }
        }
        each.push(last);
        Ok((if whole.trim().is_empty() { Vec::new() } else { each }, whole))
    }
}

/// The start of an output as text, without a last character that was cut in two.
fn text_of(start: &[u8]) -> Cow<'_, str> {
    match std::str::from_utf8(start) {
        Err(cause) if cause.error_len().is_none() => text_of(&start[..cause.valid_up_to()]),
        _ => String::from_utf8_lossy(start),
    }
}

struct ExecuteStreamCommand {
    context: Context,
    program: Value,
    arguments: Arguments,
    environment: Vec<(String, Value)>,
    hidden_variables: Vec<std::ffi::OsString>,
    directory: Option<Value>,
    has_input: bool,
    /// With its length.
    attribute: Option<(String, u64)>,
    mime_type: Option<String>,
    children: Children,
}

impl ExecuteStreamCommand {
    fn command(&self, flowfile: &FlowFile, program: &str) -> Result<Command, ProcessError> {
        let mut command = Command::new(program);
        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        for (name, value) in &self.environment {
            command.env(name, &*value.evaluate(Some(flowfile))?);
        }
        let directory =
            self.directory.as_ref().map(|it| it.evaluate(Some(flowfile))).transpose()?;
        if let Some(directory) = directory.filter(|it| !it.trim().is_empty()) {
            std::fs::create_dir_all(&*directory)
                .map_err(|cause| ProcessError::property(DIRECTORY, cause))?;
            command.current_dir(&*directory);
        }
        Ok(command)
    }

    fn note(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
        (program, arguments): (&str, &str),
        Ending { status, errors }: &Ending,
    ) -> Result<(), ProcessError> {
        let errors = self.context.redact(&text_of(errors));
        if *status != 0 {
            let (uuid, program, errors) =
                (uuid(flowfile), Escaped(program), Escaped(errors.trim_end()));
            self.context.log(
                LogLevel::Error,
                &format_args!("FlowFile {uuid}: {program} ended with {status}: {errors}"),
            );
        }
        let notes = [
            ("execution.command", Some(program)),
            ("execution.command.args", Some(&*self.context.redact(arguments))),
            ("execution.error", Some(&errors)),
            ("execution.status", Some(&status.to_string())),
        ];
        session.change_attributes(flowfile, &notes)
    }
}

impl Transform for ExecuteStreamCommand {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let number = |name: &str| name.strip_prefix("command.argument.")?.parse::<u64>().ok();
        let (mut numbered, environment): (Vec<_>, _) =
            context.dynamic_properties().into_iter().partition(|(name, _)| number(name).is_some());
        numbered.sort_by_key(|(name, _)| number(name));
        let arguments = match context.is(STRATEGY, NUMBERED) {
            true => Arguments::Numbered(numbered.into_iter().map(|(_, value)| value).collect()),
            false => Arguments::Listed(context.property(ARGUMENTS), context.get(DELIMITER)?),
        };
        let variables = std::env::vars_os().map(|(name, _)| name);
        Ok(Self {
            context: context.clone(),
            program: context.required(PROGRAM)?,
            arguments,
            environment,
            hidden_variables: variables
                .filter(|name| is_node_credential(&name.to_string_lossy()))
                .collect(),
            directory: context.property(DIRECTORY),
            has_input: !context.get::<bool>(IGNORE_INPUT)?,
            attribute: context.optional(ATTRIBUTE)?.zip(Some(context.get(ATTRIBUTE_LENGTH)?)),
            mime_type: context.optional(MIME_TYPE)?,
            children: Children::default(),
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let program = self.program.evaluate(Some(flowfile))?.into_owned();
        let (arguments, shown) = self.arguments.evaluate(flowfile)?;
        let size = if self.has_input { flowfile.size() } else { 0 };
        let input = session.read_range(flowfile, 0..size)?;
        let child = child::spawn(self.command(flowfile, &program)?.args(arguments), size > 0)
            .map_err(|cause| {
                let error =
                    ProcessError::property(PROGRAM, format!("cannot run '{program}': {cause}"));
                match cause.kind() {
                    ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong => {
                        ProcessError::OverLimit(error.to_string())
                    }
                    _ => error,
                }
            })?;
        if let Some((name, length)) = &self.attribute {
            let (start, ending) =
                self.children.attend(child, input, |output| Ok(start_of(output, *length)?))?;
            session.put_attribute(flowfile, name, &text_of(&start))?;
            return self
                .note(session, flowfile, (&program, &shown), &ending)
                .map(|()| Route::To(ORIGINAL));
        }
        let (writer, ending) =
            self.children.attend(child, input, |output: &mut dyn io::Read| {
                let mut writer = session.new_content()?;
                copy(&mut BufReader::with_capacity(64 << 10, output), &mut writer)?;
                Ok(writer)
            })?;
        self.note(session, flowfile, (&program, &shown), &ending)?;
        let mut output = session.create_child(flowfile)?;
        session.set_content(&mut output, writer.finish()?)?;
        if let Some(mime_type) = &self.mime_type {
            session.put_attribute(&mut output, FlowFile::MIME_TYPE, mime_type)?;
        }
        if ending.status != 0 {
            session.penalize(&mut output);
        }
        session.transfer(output, if ending.status == 0 { OUTPUT } else { NONZERO })?;
        Ok(Route::To(ORIGINAL))
    }

    fn stop(&self) {
        self.children.kill_all();
    }
}
