use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::Arc;

use stoplog_api::PropertyKind::{OneOf, Regex};
use stoplog_api::{
    Configuration, ContentRange, ContentWriter, DynamicProperties, FlowFile, ProcessError,
    ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property, RelationshipDescriptor,
    Subject,
};
use stoplog_kit::fragments::ORIGINAL;
use stoplog_kit::property::{CHARACTER_SET, added, check_condition, choice, flag, given};
use stoplog_kit::{
    Compiled, Context, Lines, Pattern, Route, Transform, Value, relationships, without_bom,
};

use crate::decoded::{lossy, refuse_utf16};
use crate::{MATCHED, UNMATCHED};

const ROUTING: &str = "Routing Strategy";
const BY_NAME: &str = "Route to each matching Property Name";
const IF_ALL: &str = "Route to 'matched' if line matches all conditions";
const IF_ANY: &str = "Route to 'matched' if lines matches any condition";
const MATCHING: &str = "Matching Strategy";
const EXPRESSION: &str = "Satisfies Expression";
const MATCHES: &str = "Matches Regular Expression";
const FINDS: &str = "Contains Regular Expression";
const TRIMS: &str = "Ignore Leading/Trailing Whitespace";
const IGNORES_CASE: &str = "Ignore Case";
const GROUPING: &str = "Grouping Regular Expression";
const LONGEST_LINE: usize = 16 << 20;
const LONGEST_GROUP: usize = 1024;
const MOST_OUTPUTS: usize = 10_000;
/// Each open output has a buffer, so any further ones wait for another pass over the content.
const OPEN_OUTPUTS: usize = 128;

const PROPERTIES: &[Property] = &[
    choice(
        ROUTING,
        &[BY_NAME, IF_ALL, IF_ANY],
        "Whether each condition has its own relationship, or all or any of them lead to `matched`.",
    ),
    Property::new(
        MATCHING,
        OneOf(&[EXPRESSION, "Starts With", "Ends With", "Contains", "Equals", MATCHES, FINDS]),
        "What a condition is. An expression can read `line` and `lineNo`.",
    )
    .required(),
    CHARACTER_SET,
    flag(TRIMS, true, "Whether a line is trimmed before it is tested."),
    flag(IGNORES_CASE, false, "Whether case is ignored, except by expressions."),
    Property::new(
        GROUPING,
        Regex,
        "Lines go in one FlowFile only if this matches them with the same groups, which may have 1 KB.",
    ),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let mut descriptor = RouteText::describe(
        "org.apache.nifi.processors.standard.RouteText",
        "Sorts the lines of the content into new FlowFiles, which get `RouteText.Route` and \
         `RouteText.Group`. Content of any size is streamed, and read once for each 128 outputs. A \
         FlowFile with a line over 16 MB, or with over 10,000 outputs, becomes a dead letter.",
        PROPERTIES,
        |set| {
            let names = match given(set, ROUTING).unwrap_or(BY_NAME) {
                BY_NAME => added(set, PROPERTIES)
                    .filter(|name| ![ORIGINAL, UNMATCHED].contains(name))
                    .collect(),
                _ => vec![MATCHED],
            };
            let named = names
                .into_iter()
                .map(|name| RelationshipDescriptor::new(name, "Lines that match."));
            named
                .chain(relationships(&[
                    (UNMATCHED, "All other lines."),
                    (ORIGINAL, "The incoming FlowFile."),
                ]))
                .collect()
        },
    );
    let dynamic = DynamicProperties::new("A condition on a line.");
    descriptor.properties.dynamic = Some(DynamicProperties { joint_check: Some(check), ..dynamic });
    descriptor
}

fn check(all: &Configuration<'_>, name: &str) -> Result<(), String> {
    match (all.value(MATCHING), all.value(name)) {
        (Some(MATCHES | FINDS), Some(pattern)) => Pattern::check(pattern),
        (Some(EXPRESSION), Some(text)) => check_condition(text),
        _ => Ok(()),
    }
}

enum Test<'a> {
    Expression(&'a Value),
    Text(fn(&str, &str) -> bool, Cow<'a, str>),
    Matches(Arc<Pattern>),
    Finds(Arc<Pattern>),
}

struct RouteText {
    conditions: Vec<(String, Value, Compiled<Pattern>)>,
    routing: String,
    matching: String,
    trims: bool,
    ignores_case: bool,
    grouping: Option<Pattern>,
}

/// The number of each output, by its group and its relationship.
#[derive(Default)]
struct Outputs<'a> {
    by_group: HashMap<String, Vec<(&'a str, usize)>>,
    /// Those without a group, which most lines have, need no hashing.
    ungrouped: Vec<(&'a str, usize)>,
    all: Vec<(&'a str, String)>,
}

impl<'a> Outputs<'a> {
    fn number(&mut self, route: &'a str, group: &str) -> Result<usize, ProcessError> {
        let known = if group.is_empty() { Some(&self.ungrouped) } else { self.by_group.get(group) };
        let known = known.into_iter().flatten().find(|it| it.0 == route);
        if let Some((_, number)) = known {
            return Ok(*number);
        } else if self.all.len() == MOST_OUTPUTS || group.len() > LONGEST_GROUP {
            let reason = format!(
                "the lines fall into over {MOST_OUTPUTS} groups, or one has a name over 1 KB"
            );
            return Err(ProcessError::OverLimit(reason));
        }
        let known = match group.is_empty() {
            true => &mut self.ungrouped,
            false => self.by_group.entry(group.to_owned()).or_default(),
        };
        known.push((route, self.all.len()));
        self.all.push((route, group.to_owned()));
        Ok(self.all.len() - 1)
    }
}

impl RouteText {
    fn test<'a>(
        &self,
        (name, value, compiled): &'a (String, Value, Compiled<Pattern>),
        flowfile: &'a FlowFile,
    ) -> Result<Test<'a>, ProcessError> {
        if self.matching == EXPRESSION {
            return Ok(Test::Expression(value));
        }
        let (text, flags) =
            (value.evaluate(Some(flowfile))?, if self.ignores_case { "(?i)" } else { "" });
        let pattern =
            || compiled.get(&text, |source| Pattern::new(name, &format!("{flags}{source}")));
        let compare: fn(&str, &str) -> bool = match self.matching.as_str() {
            MATCHES => return pattern().map(Test::Matches),
            FINDS => return pattern().map(Test::Finds),
            "Starts With" => |line, text| line.starts_with(text),
            "Ends With" => |line, text| line.ends_with(text),
            "Contains" => |line, text| line.contains(text),
            _ => |line, text| line == text,
        };
        Ok(Test::Text(compare, if self.ignores_case { text.to_lowercase().into() } else { text }))
    }

    fn route<'a>(
        &'a self,
        (flowfile, tests): (&FlowFile, &[Test<'_>]),
        (line, number): (&str, u64),
        routes: &mut Vec<&'a str>,
    ) -> Result<(), ProcessError> {
        routes.clear();
        let line = if self.trims { line.trim_matches(|letter| letter <= ' ') } else { line };
        let mut folded = None;
        for (test, (name, ..)) in tests.iter().zip(&self.conditions) {
            let holds = match test {
                Test::Text(compare, text) if self.ignores_case => {
                    compare(folded.get_or_insert_with(|| line.to_lowercase()), text)
                }
                Test::Text(compare, text) => compare(line, text),
                Test::Matches(pattern) => pattern.matches(line)?,
                Test::Finds(pattern) => pattern.is_found(line)?,
                Test::Expression(value) => {
                    let values = &[("line", line), ("lineNo", &number.to_string())];
                    let result = value.evaluate_in(Subject {
                        flowfile: Some(flowfile),
                        values,
                        state: None,
                    })?;
                    result.trim().eq_ignore_ascii_case("true")
                }
            };
            routes.extend(holds.then_some(name.as_str()));
        }
        let is_matched =
            if self.routing == IF_ALL { routes.len() == tests.len() } else { !routes.is_empty() };
        if !is_matched || self.routing != BY_NAME {
            routes.clear();
            routes.push(if is_matched { MATCHED } else { UNMATCHED });
        }
        Ok(())
    }

    fn group(&self, line: &str) -> Result<String, ProcessError> {
        let Some(pattern) = &self.grouping else { return Ok(String::new()) };
        let found = pattern.regex.find(line).map_err(|cause| pattern.gave_up(cause))?;
        let groups = found.iter().flat_map(|it| {
            (1..=pattern.regex.group_count()).map(|number| it.group(number).unwrap_or_default())
        });
        Ok(groups.collect::<Vec<_>>().join(", "))
    }

    /// Writes the next outputs after those that `contents` has.
    fn pass<'a>(
        &'a self,
        session: &mut dyn ProcessSession,
        (flowfile, tests): (&FlowFile, &[Test<'_>]),
        outputs: &mut Outputs<'a>,
        contents: &mut Vec<Option<ContentRange>>,
    ) -> Result<(), ProcessError> {
        let turn = contents.len()..contents.len() + OPEN_OUTPUTS;
        let mut writers = BTreeMap::<usize, Box<dyn ContentWriter>>::new();
        let (mut lines, mut number, mut routes) =
            (Lines::new(session.read(flowfile)?), 0, Vec::new());
        refuse_utf16(lines.rest().fill_buf()?)?;
        while let Some(line) = lines.read(LONGEST_LINE)? {
            number += 1;
            if line.length > LONGEST_LINE as u64 {
                return Err(ProcessError::OverLimit(format!(
                    "line {number} has {} bytes, over the limit of 16 MB",
                    line.length
                )));
            }
            let bytes = &lines.kept()[..(line.length - line.ending) as usize];
            let text = lossy(if number == 1 { without_bom(bytes) } else { bytes });
            self.route((flowfile, tests), (&text, number), &mut routes)?;
            let group = self.group(&text)?;
            for route in &routes {
                let output = outputs.number(route, &group)?;
                if turn.contains(&output) && !writers.contains_key(&output) {
                    writers.insert(output, session.new_content()?);
                }
                writers.get_mut(&output).map_or(Ok(()), |writer| writer.write_all(lines.kept()))?;
            }
        }
        for output in turn.start..turn.end.min(outputs.all.len()) {
            contents.push(writers.remove(&output).map_or(Ok(None), |writer| writer.finish())?);
        }
        Ok(())
    }
}

impl Transform for RouteText {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let conditions = context.dynamic_properties().into_iter();
        let whole = |text: String| Pattern::new(GROUPING, &format!(r"\A(?:{text})\z"));
        Ok(Self {
            conditions: conditions
                .map(|(name, value)| (name, value, Compiled::default()))
                .collect(),
            routing: context.get(ROUTING)?,
            matching: context.get(MATCHING)?,
            trims: context.get(TRIMS)?,
            ignores_case: context.get(IGNORES_CASE)?,
            grouping: context.optional(GROUPING)?.map(whole).transpose()?,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let tests = self.conditions.iter().map(|condition| self.test(condition, flowfile));
        let tests = tests.collect::<Result<Vec<_>, _>>()?;
        let (mut outputs, mut contents) = (Outputs::default(), Vec::new());
        while contents.len() < outputs.all.len() || contents.is_empty() && flowfile.size() > 0 {
            self.pass(session, (flowfile, &tests), &mut outputs, &mut contents)?;
        }
        for ((route, group), content) in outputs.all.iter().zip(contents) {
            let mut child = session.create_child(flowfile)?;
            session.set_content(&mut child, content)?;
            session.change_attributes(
                &mut child,
                &[("RouteText.Group", Some(group)), ("RouteText.Route", Some(route))],
            )?;
            session.transfer(child, route)?;
        }
        Ok(Route::To(ORIGINAL))
    }
}
