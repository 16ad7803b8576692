use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use stoplog_api::PropertyKind::{Regex, Unsupported};
use stoplog_api::{
    Activation, DynamicProperties, FlowFile, ProcessContext, ProcessError, ProcessSession,
    Processor, ProcessorDescriptor, Properties, PropertyDescriptor as Property,
    RelationshipDescriptor,
};

use crate::common::{ATTRIBUTE_BATCH, Pattern, SUCCESS, Value, evaluate, try_later};

const DELETE: &str = "Delete Attributes Expression";
const NO_STATE: &str = "UpdateAttribute keeps no state";

const PROPERTIES: &[Property] = &[
    Property::new(DELETE, Regex, "Incoming attributes whose whole name matches are removed.")
        .expressions(),
    Property::new("Store State", Unsupported(NO_STATE), "Whether values outlast a FlowFile.")
        .default("Do not store state"),
    Property::new(
        "Stateful Variables Initial Value",
        Unsupported(NO_STATE),
        "What a stored value starts as.",
    ),
    Property::new(
        "Cache Value Lookup Cache Size",
        Unsupported("there is no such cache"),
        "How many attribute values NiFi shares between FlowFiles.",
    )
    .default("100")
    .formerly(&["canonical-value-lookup-cache-size"]),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.attributes.UpdateAttribute",
        description: "Sets and removes attributes.",
        properties: Properties {
            declared: PROPERTIES,
            dynamic: Some(DynamicProperties::new("Sets the attribute of this name.")),
        },
        relationships: |_| vec![RelationshipDescriptor::new(SUCCESS, "Every updated FlowFile.")],
        activation: Activation::Input,
        supports_batching: true,
        serial: false,
        routes: false,
        start: Arc::new(|context| Ok(Box::new(UpdateAttribute::start(context)?))),
    }
}

enum Deletion {
    Nothing,
    Fixed(Pattern),
    PerFlowFile(Value),
}

struct UpdateAttribute {
    context: Arc<dyn ProcessContext>,
    /// In order of name, which saves sorting for each FlowFile.
    updates: Vec<(String, Value)>,
    deletion: Deletion,
}

/// One FlowFile's changes. They are copied out of it so that it can be changed in place.
#[derive(Default)]
struct Changes {
    text: String,
    /// For each update, where its value is in `text`; nowhere if it is a constant.
    values: Vec<Range<usize>>,
    removed_names: Vec<Range<usize>>,
    /// The latest [`Deletion::PerFlowFile`], which the next FlowFile will most likely share.
    compiled: Option<(String, Pattern)>,
}

fn append(text: &mut String, more: &str) -> Range<usize> {
    text.push_str(more);
    text.len() - more.len()..text.len()
}

impl UpdateAttribute {
    fn start(context: Arc<dyn ProcessContext>) -> Result<Self, ProcessError> {
        let mut updates = context.dynamic_properties();
        updates.sort_by(|a, b| a.0.cmp(&b.0));
        let deletion = match context.property(DELETE) {
            None => Deletion::Nothing,
            Some(value) => match value.constant() {
                Some(text) => Deletion::Fixed(Pattern::new(DELETE, text)?),
                None => Deletion::PerFlowFile(value),
            },
        };
        Ok(Self { context, updates, deletion })
    }

    fn plan(&self, flowfile: &FlowFile, changes: &mut Changes) -> Result<(), ProcessError> {
        let Changes { text, values, removed_names, compiled } = changes;
        text.clear();
        values.clear();
        removed_names.clear();
        for (name, value) in &self.updates {
            values.push(match value.constant() {
                Some(_) => 0..0,
                None => append(text, &evaluate(name, value, Some(flowfile))?),
            });
        }
        let pattern = match &self.deletion {
            Deletion::Nothing => return Ok(()),
            Deletion::Fixed(pattern) => pattern,
            Deletion::PerFlowFile(value) => {
                let source = evaluate(DELETE, value, Some(flowfile))?;
                let entry = match compiled.take().filter(|(known, _)| *known == source) {
                    Some(entry) => entry,
                    None => (source.to_string(), Pattern::new(DELETE, &source)?),
                };
                &compiled.insert(entry).1
            }
        };
        for (name, _) in flowfile.attributes.iter() {
            if pattern.matches(name)? {
                removed_names.push(append(text, name));
            }
        }
        Ok(())
    }
}

impl Processor for UpdateAttribute {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let mut changes = Changes::default();
        for mut flowfile in session.get_batch(ATTRIBUTE_BATCH)? {
            if let Err(cause) = self.plan(&flowfile, &mut changes) {
                try_later(&*self.context, session, flowfile, cause)?;
                continue;
            }
            let text = |range: &Range<usize>| &changes.text[range.clone()];
            let set = self.updates.iter().zip(&changes.values).map(|((name, value), range)| {
                (name.as_str(), Some(value.constant().unwrap_or_else(|| text(range))))
            });
            // Removals come last, so that they win.
            let removed = changes.removed_names.iter().map(|range| (text(range), None));
            let all: SmallVec<[_; 16]> = set.chain(removed).collect();
            if !all.is_empty() {
                session.change_attributes(&mut flowfile, &all)?;
            }
            session.transfer(flowfile, SUCCESS)?;
        }
        Ok(())
    }
}
