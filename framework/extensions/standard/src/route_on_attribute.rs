use std::sync::Arc;

use stoplog_api::{
    Activation, ComponentContext, DynamicProperties, FlowFile, ProcessContext, ProcessError,
    ProcessSession, Processor, ProcessorDescriptor, Properties, PropertyDescriptor, PropertyKind,
    RelationshipDescriptor,
};
use stoplog_kit::property::check_condition;
use stoplog_kit::{Value, evaluate, try_later};

use crate::ATTRIBUTE_BATCH;

const STRATEGY: &str = "Routing Strategy";
const ROUTE_ATTRIBUTE: &str = "RouteOnAttribute.Route";
const MATCHED: &str = "matched";
const UNMATCHED: &str = "unmatched";

const BY_NAME: &str = "Route to Property name";
// NiFi stores the first of each pair and shows the second.
const IF_ALL: [&str; 2] = ["Route to 'match' if all match", "Route to 'matched' if all match"];
const IF_ANY: [&str; 2] = ["Route to 'match' if any matches", "Route to 'matched' if any matches"];

const PROPERTIES: &[PropertyDescriptor] = &[PropertyDescriptor::new(
    STRATEGY,
    PropertyKind::OneOf(&[BY_NAME, IF_ALL[0], IF_ANY[0], IF_ALL[1], IF_ANY[1]]),
    "Whether each condition has its own relationship, or all or any of them lead to 'matched'.",
)
.required()
.default(BY_NAME)];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.RouteOnAttribute",
        description: "Routes FlowFiles by conditions on their attributes.",
        properties: Properties {
            declared: PROPERTIES,
            dynamic: Some(DynamicProperties {
                check: Some(check_condition),
                ..DynamicProperties::new("A condition: an expression that gives true or false.")
            }),
        },
        relationships,
        activation: Activation::Input,
        supports_batching: true,
        serial: false,
        routes: true,
        start: Arc::new(|context| Ok(Box::new(RouteOnAttribute::start(context)?))),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Strategy {
    ByName,
    IfAll,
    IfAny,
}

impl Strategy {
    fn named(name: &str) -> Self {
        match name {
            _ if IF_ALL.contains(&name) => Self::IfAll,
            _ if IF_ANY.contains(&name) => Self::IfAny,
            _ => Self::ByName,
        }
    }
}

fn relationships(properties: &[(&str, &str)]) -> Vec<RelationshipDescriptor> {
    let chosen = properties.iter().find(|(name, _)| *name == STRATEGY);
    let names = match Strategy::named(chosen.map_or(BY_NAME, |(_, value)| value)) {
        Strategy::ByName => properties.iter().map(|(name, _)| *name).collect(),
        Strategy::IfAll | Strategy::IfAny => vec![MATCHED],
    };
    (names.into_iter().filter(|name| ![STRATEGY, UNMATCHED].contains(name)))
        .map(|name| RelationshipDescriptor::new(name, "FlowFiles that match."))
        .chain([RelationshipDescriptor::new(UNMATCHED, "All other FlowFiles.")])
        .collect()
}

struct RouteOnAttribute {
    context: Arc<dyn ProcessContext>,
    strategy: Strategy,
    conditions: Vec<(String, Value)>,
}

fn is(text: &str, word: &str) -> bool {
    text.trim().eq_ignore_ascii_case(word)
}

impl RouteOnAttribute {
    fn start(context: Arc<dyn ProcessContext>) -> Result<Self, ProcessError> {
        let properties: &dyn ComponentContext = &*context;
        let strategy = Strategy::named(&properties.parse_required::<String>(STRATEGY)?);
        let conditions = context.dynamic_properties();
        Ok(Self { context, strategy, conditions })
    }

    /// Returns the FlowFile's last route, and leaves any before it in `others`.
    fn routes<'a>(
        &'a self,
        flowfile: &FlowFile,
        others: &mut Vec<&'a str>,
    ) -> Result<&'a str, ProcessError> {
        others.clear();
        for (name, condition) in &self.conditions {
            match (self.strategy, is(&evaluate(name, condition, Some(flowfile))?, "true")) {
                (Strategy::ByName, true) => others.push(name),
                (Strategy::IfAny, true) => return Ok(MATCHED),
                (Strategy::IfAll, false) => return Ok(UNMATCHED),
                _ => {}
            }
        }
        let otherwise = if self.strategy == Strategy::IfAll { MATCHED } else { UNMATCHED };
        Ok(others.pop().unwrap_or(otherwise))
    }
}

fn send(
    session: &mut dyn ProcessSession,
    mut flowfile: FlowFile,
    route: &str,
) -> Result<(), ProcessError> {
    session.put_attribute(&mut flowfile, ROUTE_ATTRIBUTE, route)?;
    session.transfer(flowfile, route)
}

impl Processor for RouteOnAttribute {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let mut others = Vec::new();
        for flowfile in session.get_batch(ATTRIBUTE_BATCH)? {
            match self.routes(&flowfile, &mut others) {
                Ok(last) => {
                    for route in &others {
                        let clone = session.clone_flowfile(&flowfile)?;
                        send(session, clone, route)?;
                    }
                    send(session, flowfile, last)?;
                }
                Err(cause) => try_later(&*self.context, session, flowfile, cause)?,
            }
        }
        Ok(())
    }
}
