//! Makes components of a document's nodes, and remembers where each came from.

use std::collections::{HashMap, HashSet};

use stoplog_api::flow::{Component, ComponentKind as Kind, FlowSnapshot, PropertyValues};
use stoplog_api::{ExtensionRegistry, Properties};

use super::fields::{CHILDREN, Place, Record, read_record};
use super::resolve::resolve;
use crate::diagnostics::{Report, Span};
use crate::document::FormerNames;
use crate::identity;
use crate::index::{full_type_name, properties_of, set_properties};
use crate::nifi::fields::OTHER;
use crate::places::Places;
use crate::sensitive::MARKED;
use crate::tree::{Body, Entry, Node};
use crate::verdict::ENVELOPE;
use crate::wording::{Quoted, describe, did_you_mean};

/// A flow that is being read.
pub(crate) struct Draft<'n> {
    /// All but the components.
    pub envelope: FlowSnapshot,
    pub root: String,
    /// No two have the same identifier. Connections join them once their ends are known.
    pub components: Vec<Component>,
    pub(super) places: HashMap<String, Place<'n>>,
    /// Connections whose ends are still names.
    pub(super) unresolved: Vec<(Component, Place<'n>)>,
}

pub(crate) fn read<'n>(
    document: &'n Node<'n>,
    registry: &ExtensionRegistry,
    report: &mut Report,
) -> Option<Draft<'n>> {
    let missing = |report: &mut Report| {
        let help = "a flow file starts with 'flowContents:', with its processors indented below";
        report.add(document.span, "the file holds no flow", Some(help.to_owned()));
    };
    if !matches!(document.body, Body::Map(_)) {
        missing(report);
        return None;
    }
    let (envelope, place) = read_record(document, report)?;
    let Some(contents) = place.get("flowContents").filter(|entry| !entry.value.is_null()) else {
        if !report.has_errors() {
            missing(report);
        }
        return None;
    };
    let (root, components, places, unresolved) = Default::default();
    let mut draft = Draft { envelope, root, components, places, unresolved };
    Reader { draft: &mut draft, registry, report }.group(&contents.value, None);
    resolve(&mut draft, registry, report);
    draft.places.insert(ENVELOPE.to_owned(), place);
    Some(draft)
}

struct Reader<'a, 'n> {
    draft: &'a mut Draft<'n>,
    registry: &'a ExtensionRegistry,
    report: &'a mut Report,
}

impl<'n> Reader<'_, 'n> {
    fn group(&mut self, node: &'n Node<'n>, parent: Option<&str>) {
        let Some((group, place)) = read_record(node, self.report) else { return };
        let lists = CHILDREN.map(|(list, kind)| (place.get(list), kind));
        let mut group = Component::Group(group);
        parent.inspect(|parent| group.set_group_identifier(parent));
        let identifier = self.draft.add(group, place, self.report);
        if parent.is_none() {
            self.draft.root.clone_from(&identifier);
        }
        for (list, kind) in lists {
            for node in list.map_or(&[][..], |entry| entry.value.items()) {
                match kind {
                    _ if self.report.is_full() => return,
                    Kind::Group => self.group(node, Some(&identifier)),
                    Kind::Service => self.child(node, &identifier, Component::Service),
                    Kind::Processor => self.child(node, &identifier, Component::Processor),
                    Kind::InputPort => self.child(node, &identifier, Component::InputPort),
                    Kind::OutputPort => self.child(node, &identifier, Component::OutputPort),
                    Kind::Funnel => self.child(node, &identifier, Component::Funnel),
                    Kind::Label => self.child(node, &identifier, Component::Label),
                    Kind::Connection => self.child(node, &identifier, Component::Connection),
                }
            }
        }
    }

    fn child<T: Record>(&mut self, node: &'n Node<'n>, group: &str, wrap: fn(T) -> Component) {
        let Some((record, place)) = read_record(node, self.report) else { return };
        let mut component = wrap(record);
        component.set_group_identifier(group);
        if let Component::Connection(_) = component {
            self.draft.unresolved.push((component, place));
        } else {
            self.expand_type(&mut component, &place);
            self.rename_properties(&mut component, &place);
            self.check_marks(&place);
            self.draft.add(component, place, self.report);
        }
    }

    /// Gives a processor or service its type's full name, and the short one if it has no name.
    fn expand_type(&self, component: &mut Component, place: &Place<'_>) {
        let kind = component.kind();
        let Some((name, type_name)) = name_and_type(component) else { return };
        // A full name that the type once had stays, as the NiFi that wrote it knows no other.
        let is_short = ExtensionRegistry::short_name(type_name) == type_name;
        if let Some(full) = full_type_name(kind, type_name, self.registry).filter(|_| is_short) {
            full.clone_into(type_name);
        }
        if place.get("name").is_none() {
            ExtensionRegistry::short_name(type_name).clone_into(name);
        }
    }

    fn rename_properties(&mut self, component: &mut Component, place: &Place<'_>) {
        let Some((values, known)) = properties_of(component, self.registry) else { return };
        for entry in place.properties().iter().filter(|entry| may_be_secret(known, &entry.key)) {
            self.report.conceal(entry.value.span);
        }
        let Some(known) = known else { return };
        let mut renamed = PropertyValues::default();
        for (name, value) in values.iter() {
            // With both names set, both are kept, for validation to report.
            let is_free = |name: &&str| values.get(name).is_none() && renamed.get(name).is_none();
            let name = known.find(name).map(|known| known.name).filter(is_free).unwrap_or(name);
            renamed.insert(name, value);
        }
        set_properties(component, renamed);
    }

    /// A misspelt name would leave the secret that it was meant for in the open.
    fn check_marks(&mut self, place: &Place<'_>) {
        let Some(marks) = place.get(MARKED).map(|entry| entry.value.items()) else { return };
        let marked: HashSet<_> = marks.iter().filter_map(Node::as_str).collect();
        let names = || place.properties().iter().map(|entry| &*entry.key);
        let listed: HashSet<_> = names().collect();
        for mark in marks {
            let Some(name) = mark.as_str().filter(|name| !listed.contains(name)) else { continue };
            let unmarked = names().filter(|name| !marked.contains(name));
            if let Some(near) = self.report.speller.nearest(name, unmarked) {
                let (name, near) = (Quoted(name), did_you_mean(near));
                let help = format!("{near} If not, list {name} under 'properties', with no value");
                let message =
                    format!("{name} is marked as sensitive, but is none of the properties");
                self.report.add(mark.span, message, Some(help));
            }
        }
    }
}

/// The name and the type of a processor or service.
pub(super) fn name_and_type(component: &mut Component) -> Option<(&mut String, &mut String)> {
    match component {
        Component::Processor(it) => Some((&mut it.name, &mut it.type_name)),
        Component::Service(it) => Some((&mut it.name, &mut it.type_name)),
        _ => None,
    }
}

/// Whether a property is sensitive, or unknown and so perhaps a sensitive one misspelt.
fn may_be_secret(known: Option<Properties>, name: &str) -> bool {
    known.is_none_or(|known| known.find(name).map_or(known.dynamic.is_none(), |it| it.sensitive))
}

impl<'n> Place<'n> {
    fn properties(&self) -> &'n [Entry<'n>] {
        match self.get("properties").map(|entry| &entry.value.body) {
            Some(Body::Map(entries)) => entries,
            _ => &[],
        }
    }

    /// The place of a field's value, or else of the component.
    pub(super) fn of_field(&self, field: &str) -> Span {
        self.get(field).or(self.get("name")).map_or(self.span, |entry| entry.value.span)
    }

    /// The place of a property's value, or of its name if the value must not be shown.
    pub(super) fn of_property(&self, known: Option<Properties>, name: &str) -> Span {
        let descriptor = known.and_then(|known| known.find(name));
        let named = |is_it: &dyn Fn(&str) -> bool| self.properties().iter().find(|e| is_it(&e.key));
        match named(&|key| key == name)
            .or_else(|| named(&|key| descriptor.is_some_and(|it| it.is_named(key))))
        {
            Some(entry) if may_be_secret(known, name) => entry.key_span,
            Some(entry) => entry.value.span,
            None => self.of_field("name"),
        }
    }

    fn to_owned(&self, known: Option<Properties>) -> Places {
        let mut parts = Vec::new();
        for (field, entry) in &self.fields {
            parts.push((*field, None, entry.value.span));
            for item in entry.value.items().iter().filter(|_| field.ends_with("Relationships")) {
                if let Body::Scalar(text, _) = &item.body {
                    parts.push((*field, Some(text.as_ref().into()), item.span));
                }
            }
        }
        if let Some(Body::Map(others)) = self.get(OTHER).map(|entry| &entry.value.body) {
            parts
                .extend(others.iter().map(|it| (OTHER, Some(it.key.as_ref().into()), it.key_span)));
        }
        // A property is found by its current name too, unless another entry has that name.
        for as_typed in [false, true] {
            for Entry { key, key_span, value } in self.properties() {
                let current = known.and_then(|known| known.find(key)).map(|it| it.name);
                let name = if as_typed { Some(&**key) } else { current.filter(|it| it != key) };
                let span = if may_be_secret(known, key) { *key_span } else { value.span };
                parts.extend(name.map(|name| ("properties", Some(name.into()), span)));
            }
        }
        Places::new(self.span, parts)
    }
}

impl<'n> Draft<'n> {
    /// Adds a component, and returns its identifier, which is derived if it has none.
    pub(super) fn add(
        &mut self,
        mut component: Component,
        place: Place<'n>,
        report: &mut Report,
    ) -> String {
        // Every child repeats its group's identifier, which must not make memory quadratic.
        const LONGEST_IDENTIFIER: usize = 256;
        let is_derived = component.identifier().is_empty();
        let mut identifier = match is_derived {
            true => identity::derive(&component, &self.root),
            false => component.identifier().to_owned(),
        };
        let mistake = if identifier.len() > LONGEST_IDENTIFIER {
            Some((format!("the identifier is longer than {LONGEST_IDENTIFIER} bytes"), None))
        } else if !self.places.contains_key(&identifier) {
            None
        } else if is_derived {
            let same =
                if let Component::Connection(_) = component { "ends and name" } else { "name" };
            let message = format!("{} has the same {same} as an earlier one", describe(&component));
            Some((message, Some("give it a name or an identifier of its own".to_owned())))
        } else {
            Some((format!("the identifier {} is used twice", Quoted(&identifier)), None))
        };
        if let Some((message, help)) = mistake {
            report.add(place.of_field("identifier"), message, help);
            identifier = self.stand_in_identifier();
        }
        component.set_identifier(&identifier);
        self.components.push(component);
        self.places.insert(identifier.clone(), place);
        identifier
    }

    /// An identifier that lets the next component be checked in spite of a mistake.
    pub(super) fn stand_in_identifier(&self) -> String {
        format!("\0{}", self.components.len())
    }

    /// Where each component is, by identifier.
    pub(crate) fn places(&self, registry: &ExtensionRegistry) -> HashMap<String, Places> {
        let known = self.components.iter().map(|component| {
            (component.identifier(), properties_of(component, registry).and_then(|(_, it)| it))
        });
        let places = known.chain([(ENVELOPE, None)]).filter_map(|(identifier, known)| {
            Some((identifier.to_owned(), self.places.get(identifier)?.to_owned(known)))
        });
        places.collect()
    }

    pub(crate) fn former_names(&self, registry: &ExtensionRegistry) -> FormerNames {
        let renamed = self.components.iter().filter_map(|component| {
            let (values, known) = properties_of(component, registry)?;
            let typed = self.places.get(component.identifier())?.properties().iter();
            let former = typed.filter(|it| !it.value.is_blank() && values.get(&it.key).is_none());
            let names =
                former.filter_map(|it| Some((known?.find(&it.key)?.name, it.key.to_string())));
            let names: HashMap<_, _> = names.collect();
            (!names.is_empty()).then(|| (component.identifier().to_owned(), names))
        });
        renamed.collect()
    }

    /// The flow, if there was no mistake.
    pub(crate) fn assemble(self, report: &mut Report) -> Option<FlowSnapshot> {
        if report.has_errors() {
            return None;
        }
        let tree = FlowSnapshot::from_components(self.components);
        let tree = tree.map_err(|cause| report.add(Span::default(), cause, None)).ok()?;
        Some(FlowSnapshot { flow_contents: tree.flow_contents, ..self.envelope })
    }
}
