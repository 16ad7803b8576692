mod edit;
mod replacement;

use std::borrow::Cow;
use std::io::{BufRead, Read, Write};

use memchr::memmem::Finder;
use stoplog_api::PropertyKind::DataSize;
use stoplog_api::{
    Configuration, FlowFile, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, ValuePart,
};
use stoplog_kit::property::{CHARACTER_SET, choice, template, with_default};
use stoplog_kit::{
    Compiled, Context, FAILURE, Lines, Pattern, Route, SUCCESS, Transform, Value, bad_input, copy,
    relationships, rewrite,
};

use self::edit::{BOM, Edit};
use crate::decoded::refuse_utf16;

const STRATEGY: &str = "Replacement Strategy";
const STRATEGIES: &[&str] = &[
    "Regex Replace",
    "Literal Replace",
    "Prepend",
    "Append",
    "Surround",
    "Always Replace",
    "Substitute Variables",
];
const SEARCH: &str = "Search Value";
const REPLACEMENT: &str = "Replacement Value";
const BEFORE: &str = "Text to Prepend";
const AFTER: &str = "Text to Append";
const BUFFER: &str = "Maximum Buffer Size";
const MODE: &str = "Evaluation Mode";
const ENTIRE: &str = "Entire text";
const LINES: &str = "Line-by-Line Evaluation Mode";

const PROPERTIES: &[Property] = &[
    choice(STRATEGY, STRATEGIES, "What is done. `Substitute Variables` fills in each `${name}` of the content from the attributes."),
    template(SEARCH, "A regular expression, in which the result of an expression is literal, or else the literal text.")
        .required()
        .default("(?s)(^.*$)")
        .formerly(&["Regular Expression"])
        .checked_with(check_search),
    template(REPLACEMENT,
        "The new text. For a regular expression, `$1` is a group, `${'$1'}` is that group in an \
         expression, and a backslash protects the next character, unless the text has a `$` before \
         a non-digit. Unlike in NiFi, the result of an expression keeps its backslashes.")
        .required()
        .default("$1"),
    template(BEFORE, "What `Surround` puts first.")
        .checked_with(|all, name| all.require_when(name, STRATEGY, "Surround")),
    template(AFTER, "What `Surround` puts last.")
        .checked_with(|all, name| all.require_when(name, STRATEGY, "Surround")),
    CHARACTER_SET,
    with_default(BUFFER, DataSize, "1 MB",
        "The longest line, or the largest entire text that is searched. Prepending, appending and \
         replacing an entire text have no limit."),
    choice(MODE, &["Line-by-Line", ENTIRE],
        "Whether each line, with its ending, is changed by itself. Empty content has no lines."),
    choice(LINES, &["All", "First-Line", "Last-Line", "Except-First-Line", "Except-Last-Line"], "Which lines are changed."),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    ReplaceText::describe(
        "org.apache.nifi.processors.standard.ReplaceText",
        "Changes the content's text. Line by line, content of any size is streamed. A byte that is \
         not UTF-8 counts as one character and comes through as it was, where NiFi would replace it.\n\n\
         A byte order mark is not part of the text, so `^` matches after it and nothing is put \
         before it. It is dropped if the whole text is replaced, or the search would remove it.",
        PROPERTIES,
        |_| {
            relationships(&[
                (SUCCESS, "FlowFiles that were changed, or had nothing to change."),
                (
                    FAILURE,
                    "FlowFiles with a line or text over the buffer size, or on which an expression fails, unchanged.",
                ),
            ])
        },
    )
}

fn check_search(all: &Configuration<'_>, name: &str) -> Result<(), String> {
    match (all.value(STRATEGY), all.value(name)) {
        (Some("Regex Replace"), Some(pattern)) => Pattern::check(pattern),
        (Some("Literal Replace"), Some("")) => Err("it is empty".to_owned()),
        _ => Ok(()),
    }
}

enum Strategy {
    Wrap(Option<Value>, bool, Option<Value>),
    Literal(Value, Value),
    Regex(Value, Value),
    Substitute,
}

struct ReplaceText {
    strategy: Strategy,
    patterns: Compiled<Pattern>,
    buffer: usize,
    /// Whether a line is changed, given whether it is the first and the last. `None` is entire text.
    changes_line: Option<fn(bool, bool) -> bool>,
    is_first_only: bool,
}

impl ReplaceText {
    fn edit<'a>(&'a self, flowfile: &'a FlowFile) -> Result<Edit<'a>, ProcessError> {
        let text = |value: &'a Option<Value>| {
            value.as_ref().map_or(Ok(Cow::Borrowed("")), |it| it.evaluate(Some(flowfile)))
        };
        Ok(match &self.strategy {
            Strategy::Wrap(before, keeps, after) => Edit::Wrap(text(before)?, *keeps, text(after)?),
            Strategy::Substitute => Edit::Substitute,
            Strategy::Literal(search, replacement) => {
                let finder = match search.evaluate(Some(flowfile))? {
                    text if text.is_empty() => {
                        return Err(ProcessError::property(SEARCH, "it is empty"));
                    }
                    Cow::Borrowed(text) => Finder::new(text),
                    Cow::Owned(text) => Finder::new(&text).into_owned(),
                };
                Edit::Literal(Box::new(finder), replacement.evaluate(Some(flowfile))?)
            }
            Strategy::Regex(search, replacement) => {
                let source = Pattern::source(&**search, flowfile)?;
                let pattern = self.patterns.get(&source, |text| Pattern::new(SEARCH, text))?;
                let groups = pattern.regex.group_count();
                match replacement.constant() {
                    Some(text) => Edit::Regex(
                        pattern,
                        replacement::tokens(vec![ValuePart::Written(text)], groups),
                    ),
                    None => Edit::Evaluated(
                        pattern,
                        replacement,
                        (0..=groups).map(|it| format!("${it}")).collect(),
                    ),
                }
            }
        })
    }

    fn by_line(
        &self,
        (flowfile, edit): (&FlowFile, &Edit<'_>),
        changes_line: fn(bool, bool) -> bool,
        input: impl BufRead,
        output: &mut impl Write,
    ) -> Result<(), ProcessError> {
        let (mut lines, mut number) = (Lines::new(input), 0_u64);
        while let Some(line) = lines.read(self.buffer)? {
            number += 1;
            if line.length > self.buffer as u64 {
                return Err(bad_input(format!(
                    "line {number} has {} bytes, over the '{BUFFER}' of {}",
                    line.length, self.buffer
                )));
            }
            if !changes_line(number == 1, lines.is_at_end()?) {
                output.write_all(lines.kept())?;
                continue;
            }
            edit.write(flowfile, (lines.kept(), line.ending as usize), output).map_err(
                |cause| match cause {
                    ProcessError::Property { .. } => bad_input(format!("line {number}: {cause}")),
                    cause => cause,
                },
            )?;
            if self.is_first_only {
                copy(lines.rest(), output)?;
            }
        }
        Ok(())
    }
}

impl Transform for ReplaceText {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let (search, replacement) = (context.required(SEARCH)?, context.required(REPLACEMENT)?);
        let strategy = match context.get::<String>(STRATEGY)?.as_str() {
            "Prepend" => Strategy::Wrap(Some(replacement), true, None),
            "Append" => Strategy::Wrap(None, true, Some(replacement)),
            "Surround" => Strategy::Wrap(
                Some(context.required(BEFORE)?),
                true,
                Some(context.required(AFTER)?),
            ),
            "Always Replace" => Strategy::Wrap(Some(replacement), false, None),
            "Substitute Variables" => Strategy::Substitute,
            "Literal Replace" => Strategy::Literal(search, replacement),
            _ => Strategy::Regex(search, replacement),
        };
        let changes_line: fn(bool, bool) -> bool = match context.get::<String>(LINES)?.as_str() {
            "Last-Line" => |_, last| last,
            "Except-First-Line" => |first, _| !first,
            "Except-Last-Line" => |_, last| !last,
            _ => |_, _| true,
        };
        Ok(Self {
            strategy,
            patterns: Compiled::default(),
            buffer: context.buffer_size(BUFFER)?,
            changes_line: Some(changes_line).filter(|_| !context.is(MODE, ENTIRE)),
            is_first_only: context.is(LINES, "First-Line"),
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let (edit, size) = (self.edit(flowfile)?, flowfile.size());
        let content = rewrite(session.new_content()?, size, |output| {
            let mut input = session.read(flowfile)?;
            let mut start = Vec::new();
            copy(&mut input.by_ref().take(BOM.len() as u64), &mut start)?;
            if self.changes_line.is_some() || !matches!(edit, Edit::Wrap(_, false, _)) {
                refuse_utf16(&start)?;
            }
            if start == BOM {
                start.clear();
                if self.changes_line.is_some_and(|changes| !changes(true, false))
                    || edit.spares_bom(flowfile)
                {
                    output.write_all(BOM)?;
                }
            }
            let mut input = start.as_slice().chain(input);
            match (self.changes_line, &edit) {
                (Some(changes_line), _) => {
                    self.by_line((flowfile, &edit), changes_line, input, output)
                }
                (None, Edit::Wrap(before, keeps, after)) => {
                    output.write_all(before.as_bytes())?;
                    if *keeps {
                        copy(&mut input, output)?;
                    }
                    Ok(output.write_all(after.as_bytes())?)
                }
                _ if size > self.buffer as u64 => Err(bad_input(format!(
                    "the content has {size} bytes, over the '{BUFFER}' of {}",
                    self.buffer
                ))),
                _ => {
                    let mut text = Vec::with_capacity(size as usize);
                    copy(&mut input, &mut text)?;
                    edit.write(flowfile, (&text, 0), output)
                }
            }
        })?;
        drop(edit);
        session.set_content(flowfile, content).map(|()| Route::To(SUCCESS))
    }
}
