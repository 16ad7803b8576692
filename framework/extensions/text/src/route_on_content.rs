use stoplog_api::PropertyKind::DataSize;
use stoplog_api::{
    DynamicProperties, FlowFile, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, RelationshipDescriptor,
};
use stoplog_kit::property::{CHARACTER_SET, added, choice, with_default};
use stoplog_kit::{Compiled, Context, Pattern, Route, Transform, Value, read_start, without_bom};

use crate::UNMATCHED;
use crate::decoded::lossy;

const BUFFER: &str = "Content Buffer Size";
const REQUIREMENT: &str = "Match Requirement";
const EXACTLY: &str = "content must match exactly";
const ROUTE: &str = "RouteOnContent.Route";

const PROPERTIES: &[Property] = &[
    choice(
        REQUIREMENT,
        &[EXACTLY, "content must contain match"],
        "Whether a pattern must match all that is read.",
    ),
    CHARACTER_SET,
    with_default(
        BUFFER,
        DataSize,
        "1 MB",
        "How much of the content is read. The rest is not looked at.",
    ),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let mut descriptor = RouteOnContent::describe(
        "org.apache.nifi.processors.standard.RouteOnContent",
        "Sends a FlowFile to the relationship of each pattern that its content matches, as clones \
         if there are several, and names that in `RouteOnContent.Route`. A byte order mark is \
         passed over.",
        PROPERTIES,
        |set| {
            let named = added(set, PROPERTIES).filter(|name| *name != UNMATCHED);
            let named =
                named.map(|name| RelationshipDescriptor::new(name, "FlowFiles that match."));
            named.chain([RelationshipDescriptor::new(UNMATCHED, "All other FlowFiles.")]).collect()
        },
    );
    let dynamic = DynamicProperties::new(
        "A regular expression, in which the result of an expression is literal, for the relationship of this name.",
    );
    descriptor.properties.dynamic =
        Some(DynamicProperties { check: Some(Pattern::check), ..dynamic });
    ProcessorDescriptor { routes: true, ..descriptor }
}

struct RouteOnContent {
    routes: Vec<(String, Value, Compiled<Pattern>)>,
    buffer: usize,
    is_exact: bool,
}

impl Transform for RouteOnContent {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let routes = context.dynamic_properties().into_iter();
        Ok(Self {
            routes: routes.map(|(name, value)| (name, value, Compiled::default())).collect(),
            buffer: context.buffer_size(BUFFER)?,
            is_exact: context.is(REQUIREMENT, EXACTLY),
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let bytes = read_start(session, flowfile, self.buffer)?;
        let (text, mut matched) = (lossy(without_bom(&bytes)), Vec::new());
        for (name, value, compiled) in &self.routes {
            let pattern = compiled
                .get(&Pattern::source(&**value, flowfile)?, |source| Pattern::new(name, source))?;
            if if self.is_exact { pattern.matches(&text)? } else { pattern.is_found(&text)? } {
                matched.push(name.as_str());
            }
        }
        let last = matched.pop().unwrap_or(UNMATCHED);
        for route in matched {
            let mut clone = session.clone_flowfile(flowfile)?;
            session.put_attribute(&mut clone, ROUTE, route)?;
            session.transfer(clone, route)?;
        }
        session.put_attribute(flowfile, ROUTE, last).map(|()| Route::To(last))
    }
}
