use std::borrow::Cow;

use stoplog_api::PropertyKind::{DataSize, Unsupported};
use stoplog_api::{
    Configuration, DynamicProperties, FlowFile, LogLevel, ProcessError, ProcessSession,
    ProcessorDescriptor, PropertyDescriptor as Property,
};
use stoplog_kit::property::{CHARACTER_SET, COUNT, flag, with_default};
use stoplog_kit::{
    Context, Pattern, Route, Transform, read_start, relationships, uuid, without_bom,
};

use crate::{MATCHED, UNMATCHED};

const BUFFER: &str = "Maximum Buffer Size";
const LENGTH: &str = "Maximum Capture Group Length";
const LITERAL: &str = "Enable Literal Parsing of the Pattern";
const GROUP_ZERO: &str = "Include Capture Group 0";
const REPEATS: &str = "Enable Repeating Capture Group";
const NAMED: &str = "Enable Named Groups";
const FLAGS: [(&str, char); 7] = [
    ("Enable Case-insensitive Matching", 'i'),
    ("Enable Unicode-aware Case Folding", 'u'),
    ("Permit Whitespace and Comments in Pattern", 'x'),
    ("Enable DOTALL Mode", 's'),
    ("Enable Multiline Mode", 'm'),
    ("Enable Unicode Predefined Character Classes", 'U'),
    ("Enable Unix Lines Mode", 'd'),
];
const MOST_ATTRIBUTES: usize = 100_000;

const PROPERTIES: &[Property] = &[
    CHARACTER_SET,
    with_default(BUFFER, DataSize, "1 MB", "How much of the content is searched. The rest is not looked at."),
    with_default(LENGTH, COUNT, "1024", "How many characters of a group an attribute gets."),
    Property::new("Enable Canonical Equivalence", Unsupported("characters are compared as they are written"),
        "Lets composed and decomposed accents match.").default("false"),
    flag(FLAGS[0].0, false, "As `(?i)`."),
    flag(FLAGS[2].0, false, "As `(?x)`."),
    flag(FLAGS[3].0, false, "As `(?s)`."),
    flag(LITERAL, false, "Whether the patterns are plain text."),
    flag(FLAGS[4].0, false, "As `(?m)`."),
    flag(FLAGS[1].0, false, "As `(?u)`."),
    flag(FLAGS[5].0, false, "As `(?U)`."),
    flag(FLAGS[6].0, false, "As `(?d)`."),
    flag(GROUP_ZERO, true, "Whether the whole match goes in `name.0`, or with named groups in `name`."),
    flag(REPEATS, false, "Whether later matches count too. Their groups continue the numbering, up to 100,000 attributes.")
        .formerly(&["extract-text-enable-repeating-capture-group", "Enable repeating capture group"]),
    flag(NAMED, false, "Whether a pattern whose groups all have names sets `name.group`, and for later matches `name.group.1`.")
        .formerly(&["extract-text-enable-named-groups", "Enable named group support"]),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let mut descriptor = ExtractText::describe(
        "org.apache.nifi.processors.standard.ExtractText",
        "Puts what regular expressions find in the content into attributes. A byte order mark is \
         passed over. Bytes that are not UTF-8 reach an attribute as U+FFFD, with a warning.",
        PROPERTIES,
        |_| {
            relationships(&[
                (MATCHED, "FlowFiles that got an attribute."),
                (UNMATCHED, "All others."),
            ])
        },
    );
    descriptor.properties.dynamic = Some(DynamicProperties {
        expressions: false,
        joint_check: Some(check),
        ..DynamicProperties::new(
            "A regular expression. Its first group goes in the attribute of this name, and each \
             group that is not empty in `name.1`, `name.2` and so on.",
        )
    });
    descriptor
}

/// A pattern with the flags that are on.
fn source(text: &str, is_on: impl Fn(&str) -> bool) -> String {
    let in_force = if is_on(LITERAL) { &FLAGS[..2] } else { &FLAGS };
    let flags: String = in_force.iter().filter(|(name, _)| is_on(name)).map(|it| it.1).collect();
    let mut source = if flags.is_empty() { String::new() } else { format!("(?{flags})") };
    match is_on(LITERAL) {
        true => Pattern::quote(text, &mut source),
        false => source.push_str(text),
    }
    source
}

fn check(all: &Configuration<'_>, name: &str) -> Result<(), String> {
    let are_flags_known =
        FLAGS.iter().map(|it| it.0).chain([LITERAL]).all(|it| all.value(it).is_some());
    match all.value(name).filter(|_| are_flags_known) {
        Some(text) => Pattern::check(&source(text, |flag| all.is(flag, "true"))),
        None => Ok(()),
    }
}

struct ExtractText {
    context: Context,
    patterns: Vec<(String, Pattern)>,
    buffer: usize,
    length: usize,
    has_group_zero: bool,
    matches: usize,
    uses_names: bool,
}

impl ExtractText {
    fn extract<'t>(
        &self,
        (name, pattern): &(String, Pattern),
        text: &'t str,
        found: &mut Vec<(String, &'t str)>,
    ) -> Result<(), ProcessError> {
        let regex = &pattern.regex;
        let (groups, is_named) =
            (regex.group_count(), self.uses_names && regex.group_names().all(|it| !it.is_empty()));
        for (round, each) in regex.find_all(text).take(self.matches).enumerate() {
            let each = each.map_err(|cause| pattern.gave_up(cause))?;
            let mut keep = |number, attribute: &dyn Fn() -> String| {
                if let Some(value) = each.group(number).filter(|value| !value.is_empty()) {
                    let end =
                        value.char_indices().nth(self.length).map_or(value.len(), |(end, _)| end);
                    found.push((attribute(), &value[..end]));
                }
            };
            if round == 0 && self.has_group_zero {
                keep(0, &|| if is_named { name.clone() } else { format!("{name}.0") });
            }
            if round == 0 && !is_named {
                keep(1, &|| name.clone());
            }
            for (number, group) in (1..).zip(regex.group_names()) {
                keep(number, &|| match round {
                    0 if is_named => format!("{name}.{group}"),
                    _ if is_named => format!("{name}.{group}.{round}"),
                    _ => format!("{name}.{}", round * groups + number),
                });
            }
            if found.len() > MOST_ATTRIBUTES {
                return Err(
                    pattern.gave_up(format!("it would set more than {MOST_ATTRIBUTES} attributes"))
                );
            }
        }
        Ok(())
    }
}

impl Transform for ExtractText {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let mut patterns = Vec::new();
        for (name, value) in context.dynamic_properties() {
            let source = source(&value.evaluate(None)?, |flag| context.is(flag, "true"));
            patterns.push((name.clone(), Pattern::new(&name, &source)?));
        }
        Ok(Self {
            context: context.clone(),
            patterns,
            buffer: context.buffer_size(BUFFER)?,
            length: context.get(LENGTH)?,
            has_group_zero: context.get(GROUP_ZERO)?,
            matches: if context.get(REPEATS)? { usize::MAX } else { 1 },
            uses_names: context.get(NAMED)?,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let bytes = read_start(session, flowfile, self.buffer)?;
        let (text, mut found) = (crate::decoded::lossy(without_bom(&bytes)), Vec::new());
        self.patterns.iter().try_for_each(|pattern| self.extract(pattern, &text, &mut found))?;
        if matches!(text, Cow::Owned(_))
            && found.iter().any(|(_, value)| value.contains('\u{fffd}'))
        {
            let warning =
                format_args!("FlowFile {}: what was extracted is not all UTF-8", uuid(flowfile));
            self.context.log(LogLevel::Warn, &warning);
        }
        // Overlapping groups can be far larger than the text, so they are weighed before copying.
        let size = found.iter().map(|(name, value)| (name.len() + value.len()) as u64).sum();
        if size > self.buffer as u64 {
            self.context.size_limits().check_sizes(0, size, 0)?;
        }
        let changes: Vec<_> =
            found.iter().map(|(name, value)| (name.as_str(), Some(*value))).collect();
        session.change_attributes(flowfile, &changes)?;
        Ok(Route::To(if changes.is_empty() { UNMATCHED } else { MATCHED }))
    }
}
