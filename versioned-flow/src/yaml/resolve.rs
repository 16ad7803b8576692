//! Turns the names by which a file refers to components into identifiers.

use std::mem::take;

use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::{Component, ComponentKind, ConnectableComponent, PropertyValues};

use super::fields::{Place, read_record};
use super::read::Draft;
use crate::diagnostics::Report;
use crate::index::{properties_of, service_references, set_properties};
use crate::names::{End, Found, Names};
use crate::tree::Body;
use crate::wording::{Quoted, describe};

pub(super) fn resolve(draft: &mut Draft<'_>, registry: &ExtensionRegistry, report: &mut Report) {
    let mut connections = take(&mut draft.unresolved);
    let names = Names::new(&draft.components);
    for (component, place) in &mut connections {
        let Component::Connection(it) = component else { continue };
        let mut end = |end| resolve_end(&names, &it.group_identifier, end, place, report);
        [it.source, it.destination] = End::BOTH.map(|which| end(which).unwrap_or_default());
        // NiFi writes one nameless relationship for a port or a funnel.
        if it.selected_relationships == [""] {
            it.selected_relationships.clear();
        }
    }
    let resolved = Vec::from_iter(draft.components.iter().map(|user| {
        resolve_services(&names, user, draft.places.get(user.identifier())?, registry, report)
    }));
    for (user, properties) in draft.components.iter_mut().zip(resolved) {
        if let Some(properties) = properties {
            set_properties(user, properties);
        }
    }
    for (mut component, place) in connections {
        if let Component::Connection(it) = &mut component
            && (it.source.id.is_empty() || it.destination.id.is_empty())
        {
            // Two connections whose ends are unknown need not be the same connection.
            it.identifier = draft.stand_in_identifier();
        }
        draft.add(component, place, report);
    }
}

/// The end that a connection names. After a mistake, the one most likely meant.
fn resolve_end(
    names: &Names<'_>,
    group: &str,
    end: End,
    place: &Place<'_>,
    report: &mut Report,
) -> Option<ConnectableComponent> {
    let role = end.field();
    let Some(node) = place.get(role).map(|entry| &entry.value).filter(|node| !node.is_blank())
    else {
        report.add(place.of_field(role), format!("the connection needs a {role}"), None);
        return None;
    };
    if let Body::Map(_) = node.body {
        let (mut typed, place) = read_record::<ConnectableComponent>(node, report)?;
        if typed.id.is_empty() {
            report.add(node.span, format!("the {role} needs an id"), None);
        } else if let Some(found) = names.index.get(&typed.id).and_then(Component::as_end) {
            typed.kind = place.get("type").map_or(found.kind, |_| typed.kind);
            typed.group_id = place.get("groupId").map_or(found.group_id, |_| typed.group_id);
        }
        return Some(typed);
    }
    let text = node.text(report)?;
    let found = match names.end(group, end, text) {
        Found::One(found) => found,
        Found::Several(first, second) => {
            report.add(node.span, ambiguity(text, first, second), Some(DISAMBIGUATE.to_owned()));
            first
        }
        Found::Nothing if report.is_full() => return None,
        Found::Nothing => {
            let known = names.end_names(group, end).iter().map(String::as_str);
            let message = match names.first_named(text) {
                Some(it) if it.kind() == ComponentKind::Group => {
                    format!("{} is a process group; name one of its ports", Quoted(text))
                }
                Some(it) if it.kind().connectable().is_some() => {
                    format!("{} is not in the same group as this connection", describe(it))
                }
                _ => format!("there is no processor, funnel or port {}", Quoted(text)),
            };
            let help = report.speller.help(text, known.clone());
            report.add(node.span, message, help);
            match names.end(group, end, report.speller.nearest(text, known)?) {
                Found::One(meant) | Found::Several(meant, _) => meant,
                Found::Nothing => return None,
            }
        }
    };
    found.as_end()
}

/// The properties with identifiers for the names of services, if there are any such names.
fn resolve_services<'a>(
    names: &Names<'a>,
    user: &'a Component,
    place: &Place<'_>,
    registry: &ExtensionRegistry,
    report: &mut Report,
) -> Option<PropertyValues> {
    let (values, known) = properties_of(user, registry)?;
    let mut resolved = None;
    for (name, value) in service_references(values, known) {
        match names.service(user, value) {
            Found::One(service) => {
                resolved.get_or_insert_with(|| values.clone()).insert(name, service.identifier());
            }
            Found::Several(first, second) => {
                let help = Some(DISAMBIGUATE.to_owned());
                report.add(place.of_property(known, name), ambiguity(value, first, second), help);
            }
            Found::Nothing => {}
        }
    }
    resolved
}

const DISAMBIGUATE: &str = "rename one of them, or refer to it by its identifier";

fn ambiguity(text: &str, first: &Component, second: &Component) -> String {
    let (text, first, second) = (Quoted(text), first.kind(), second.kind());
    match first == second {
        true => format!("{text} is the name of more than one {first}"),
        false => format!("{text} is ambiguous: it names both the {first} and the {second}"),
    }
}
