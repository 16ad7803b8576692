mod rules;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use stoplog_api::PropertyKind::{Regex, Text};
use stoplog_api::{
    Activation, DynamicProperties, FlowFile, ProcessError, ProcessSession, Processor,
    ProcessorDescriptor, Properties, PropertyDescriptor as Property, StateScope, Subject,
};
use stoplog_kit::property::{choice, given, without_effect};
use stoplog_kit::{Compiled, Context, Pattern, SUCCESS, Value, relationships, try_later};

use crate::ATTRIBUTE_BATCH;

const DELETE: &str = "Delete Attributes Expression";
const STORE: &str = "Store State";
const LOCALLY: &str = "Store state locally";
const INITIAL: &str = "Stateful Variables Initial Value";
const MATCHED_RULE: &str = "UpdateAttribute.matchedRule";
const LARGEST_STORED: usize = 64 << 10;

const PROPERTIES: &[Property] = &[
    Property::new(
        DELETE,
        Regex,
        "Incoming attributes whose whole name matches are removed, even if they are also set.",
    )
    .expressions(),
    choice(
        STORE,
        &["Do not store state", LOCALLY],
        "Whether each value that is set is also kept, for `getStateValue` to read at the next \
         FlowFile. The state commits with the FlowFiles. A kept value may have 64 KB.",
    ),
    Property::new(INITIAL, Text, "What each kept value is at first. It is required with state.")
        .checked_with(|all, name| all.require_when(name, STORE, LOCALLY)),
    without_effect(
        "Cache Value Lookup Cache Size",
        "Has no effect, as attributes are shared anyway.",
    )
    .formerly(&["canonical-value-lookup-cache-size"]),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let dynamic = DynamicProperties::new("Sets the attribute of this name.");
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.attributes.UpdateAttribute",
        description: "Sets and removes attributes. Every expression sees the attributes as they \
            came in, and `uuid` never changes.\n\n\
            The rules of NiFi's advanced editor are read from `annotationData`. The actions of a \
            rule whose conditions all hold override the added properties, and the rule's name goes \
            in `UpdateAttribute.matchedRule`. Where several rules hold, `USE_CLONE` gives each a \
            FlowFile of its own, and `USE_ORIGINAL` applies them in turn.\n\n\
            A FlowFile on which an expression fails is logged, penalized and put back. One whose \
            result would be too large becomes a dead letter.",
        properties: Properties {
            declared: PROPERTIES,
            dynamic: Some(DynamicProperties { rules: Some(rules::expressions), ..dynamic }),
        },
        relationships: |set| {
            let all = [
                (SUCCESS, "Every updated FlowFile."),
                (
                    "set state fail",
                    "Nothing: where tasks collide on the state, the work is done again.",
                ),
            ];
            relationships(&all[..if given(set, STORE) == Some(LOCALLY) { 2 } else { 1 }])
        },
        activation: Activation::Input,
        supports_batching: true,
        serial: false,
        routes: false,
        start: Arc::new(|context| Ok(Box::new(UpdateAttribute::start(Context(context))?))),
    }
}

type Action = (String, Value);
type State = BTreeMap<String, String>;

struct Rule {
    conditions: Vec<Value>,
    /// The last one notes the rule's name.
    actions: Vec<Action>,
}

struct UpdateAttribute {
    context: Context,
    /// In order of name, which saves sorting for each FlowFile. A deletion is among them.
    actions: Vec<Action>,
    rules: Vec<Rule>,
    clones: bool,
    deletions: Compiled<Pattern>,
    /// What the state is before the first FlowFile; empty if none is kept.
    initial_state: State,
}

/// One FlowFile's changes. They are copied out of it so that it can be changed in place.
#[derive(Default)]
struct Changes<'a> {
    text: String,
    /// Each action, and where its value is in `text`; nowhere if that is a constant.
    values: Vec<(&'a Action, Range<usize>)>,
    removed_names: Vec<Range<usize>>,
}

fn append(text: &mut String, more: &str) -> Range<usize> {
    text.push_str(more);
    text.len() - more.len()..text.len()
}

impl Changes<'_> {
    fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|((name, value), range)| {
            (name.as_str(), value.constant().unwrap_or_else(|| &self.text[range.clone()]))
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        mut flowfile: FlowFile,
    ) -> Result<(), ProcessError> {
        let set = self.values().map(|(name, value)| (name, Some(value)));
        // Removals come last, so that they win.
        let removed = self.removed_names.iter().map(|range| (&self.text[range.clone()], None));
        let all: SmallVec<[_; 16]> = set.chain(removed).collect();
        if !all.is_empty() {
            session.change_attributes(&mut flowfile, &all)?;
        }
        session.transfer(flowfile, SUCCESS)
    }

    fn store(
        &self,
        session: &mut dyn ProcessSession,
        state: &mut State,
    ) -> Result<(), ProcessError> {
        for (name, value) in self.values() {
            let Some(stored) = state.get_mut(name).filter(|stored| *stored != value) else {
                continue;
            };
            if value.len() > LARGEST_STORED {
                let reason =
                    format!("the value of '{name}' is over 64 KB, the most that is kept as state");
                return Err(ProcessError::OverLimit(reason));
            }
            value.clone_into(stored);
            session.set_state(StateScope::Own, name, Some(value.as_bytes()))?;
        }
        Ok(())
    }
}

impl UpdateAttribute {
    fn start(context: Context) -> Result<Self, ProcessError> {
        let mut actions = context.dynamic_properties();
        actions.extend(context.property(DELETE).map(|value| (DELETE.to_owned(), value)));
        actions.sort_by(|a, b| a.0.cmp(&b.0));
        let deletions = Compiled::default();
        if let Some(text) = context.property(DELETE).as_ref().and_then(|value| value.constant()) {
            deletions.get(text, |text| Pattern::new(DELETE, text))?;
        }
        let (xml, expressions) = context.advanced_rules().unwrap_or_default();
        let criteria = rules::parse(&xml).map_err(ProcessError::Failed)?;
        let mut expressions = expressions.into_iter();
        let compile = |rule: rules::Rule| {
            let conditions = expressions.by_ref().take(rule.conditions.len()).collect();
            let names = rule.actions.into_iter().map(|action| action.attribute);
            let note = (MATCHED_RULE.to_owned(), Arc::new(rule.name) as Value);
            Rule { conditions, actions: names.zip(expressions.by_ref()).chain([note]).collect() }
        };
        let rules: Vec<_> = criteria.rules.into_iter().map(compile).collect();
        let mut initial_state = State::new();
        if context.is(STORE, LOCALLY) {
            let initial: String = context.get(INITIAL)?;
            let all = actions.iter().chain(rules.iter().flat_map(|rule| &rule.actions));
            let names = all
                .map(|(name, _)| name)
                .filter(|name| ![DELETE, MATCHED_RULE].contains(&name.as_str()));
            initial_state.extend(names.map(|name| (name.clone(), initial.clone())));
        }
        let clones = criteria.flow_file_policy == rules::Policy::UseClone;
        Ok(Self { context, actions, rules, clones, deletions, initial_state })
    }

    /// Leaves the FlowFile's own changes in `own`, and returns those of its clones.
    fn plan<'a>(
        &'a self,
        (flowfile, state): (&FlowFile, &State),
        own: &mut Changes<'a>,
    ) -> Result<Vec<Changes<'a>>, ProcessError> {
        let stored = |name: &str| state.get(name).map(|value| Cow::Borrowed(value.as_str()));
        let subject = Subject { state: Some(&stored), ..Subject::of(flowfile) };
        let mut matched = Vec::new();
        'rules: for rule in &self.rules {
            for condition in &rule.conditions {
                if !condition.evaluate_in(subject)?.trim().eq_ignore_ascii_case("true") {
                    continue 'rules;
                }
            }
            matched.push(rule);
        }
        let (first, others) =
            matched.split_at(if self.clones { matched.len().min(1) } else { matched.len() });
        self.plan_one(subject, first, own)?;
        let for_clone = |rule| {
            let mut changes = Changes::default();
            self.plan_one(subject, std::slice::from_ref(rule), &mut changes).map(|()| changes)
        };
        others.iter().map(for_clone).collect()
    }

    fn plan_one<'a: 's, 's>(
        &'a self,
        subject: Subject<'s>,
        rules: &[&'a Rule],
        changes: &mut Changes<'a>,
    ) -> Result<(), ProcessError> {
        let Changes { text, values, removed_names } = changes;
        text.clear();
        values.clear();
        removed_names.clear();
        // Of the actions on one attribute, only the last is evaluated.
        let ruled = rules.iter().flat_map(|rule| &rule.actions);
        let ruled: BTreeMap<_, _> = ruled.map(|action| (&action.0, action)).collect();
        let plain = self.actions.iter().filter(|action| !ruled.contains_key(&action.0));
        for action @ (name, value) in plain.chain(ruled.values().copied()) {
            if name == DELETE {
                let source = value.evaluate_in(subject)?;
                let pattern = self.deletions.get(&source, |text| Pattern::new(DELETE, text))?;
                for (name, _) in subject.flowfile.into_iter().flat_map(|it| it.attributes.iter()) {
                    if pattern.matches(name)? {
                        removed_names.push(append(text, name));
                    }
                }
            } else if value.constant().is_some() {
                values.push((action, 0..0));
            } else {
                values.push((action, append(text, &value.evaluate_in(subject)?)));
            }
        }
        Ok(())
    }
}

impl Processor for UpdateAttribute {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let batch = session.get_batch(ATTRIBUTE_BATCH)?;
        let (mut own, mut state) = (Changes::default(), self.initial_state.clone());
        for (name, value) in state.iter_mut().filter(|_| !batch.is_empty()) {
            if let Some(stored) = session.state(StateScope::Own, name)? {
                *value = String::from_utf8_lossy(&stored).into_owned();
            }
        }
        for flowfile in batch {
            let for_clones = match self.plan((&flowfile, &state), &mut own) {
                Ok(for_clones) => for_clones,
                Err(cause) => {
                    try_later(&*self.context, session, flowfile, cause)?;
                    continue;
                }
            };
            if !state.is_empty() {
                [&own]
                    .into_iter()
                    .chain(&for_clones)
                    .try_for_each(|it| it.store(session, &mut state))?;
            }
            let clones = for_clones.iter().map(|_| session.clone_flowfile(&flowfile));
            let clones = clones.collect::<Result<Vec<_>, _>>()?;
            own.apply(session, flowfile)?;
            for_clones
                .iter()
                .zip(clones)
                .try_for_each(|(changes, clone)| changes.apply(session, clone))?;
        }
        Ok(())
    }
}
