//! Decides which component of one flow is which of the other.
//!
//! Identifiers decide where they agree. Two exports of one flow may share none, and a rename
//! changes one that is derived, so the rest are paired within paired groups by what they are like.

use std::collections::HashMap;

use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::{Component, ComponentKind};

use crate::index::Index;

#[derive(Default)]
pub(super) struct Pairs<'a> {
    /// From identifiers of the first flow to those of the second.
    pub forward: HashMap<&'a str, &'a str>,
    pub backward: HashMap<&'a str, &'a str>,
    /// Paired groups whose children have not been looked at.
    groups: Vec<(&'a str, &'a str)>,
}

type Children<'a> = HashMap<&'a str, Vec<&'a Component>>;

pub(super) fn pair<'a>(old: &Index<'a>, new: &Index<'a>) -> Pairs<'a> {
    let mut pairs = Pairs::default();
    // The roots come first.
    old.all.iter().zip(&new.all).take(1).for_each(|(old, new)| pairs.join(old, new));
    for component in &old.all {
        if let Some(same) =
            new.get(component.identifier()).filter(|it| it.kind() == component.kind())
        {
            pairs.join(component, same);
        }
    }
    let children = [old, new].map(|index| {
        let mut children = Children::new();
        for &component in &index.all {
            if let Some(group) = component.group_identifier() {
                children.entry(group).or_default().push(component);
            }
        }
        children
    });
    let of = |side: usize, group| children[side].get(group).map_or(&[][..], Vec::as_slice);
    let set = |side: usize, component| properties(component, [old, new][side]);
    let mut done = Vec::new();
    while let Some((old, new)) = pairs.groups.pop() {
        let members = [of(0, old), of(1, new)];
        pairs.by(members, Repeats::InOrder, |_, _, it| {
            Some((name(it)?, type_name(it), position(it)?))
        });
        pairs.by(members, Repeats::InOrder, |_, side, it| {
            Some((name(it)?, type_name(it), set(side, it)))
        });
        pairs.by(members, Repeats::InOrder, |_, _, it| Some((name(it)?, type_name(it))));
        pairs.by(members, Repeats::Left, |_, _, it| name(it));
        // What is left has been renamed, if it is alone in being like this.
        pairs.by(members, Repeats::Left, |_, side, it| {
            let mut inside = Vec::from_iter(of(side, it.identifier()).iter().map(|it| it.name()));
            inside.sort_unstable();
            name(it).map(|_| (type_name(it), set(side, it), inside))
        });
        done.push(members);
    }
    // Connections come last, as their ends may be the ports of child groups.
    for members in done {
        let route = |pairs: &Pairs<'a>, side, it: &'a Component| {
            let Component::Connection(it) = it else { return None };
            let end = |id: &'a str| match pairs.forward.get(id).filter(|_| side == 0) {
                Some(partner) => *partner,
                None => id,
            };
            let mut relationships = Vec::from_iter(&it.selected_relationships);
            relationships.sort_unstable();
            Some((end(&it.source.id), end(&it.destination.id), relationships))
        };
        pairs.by(members, Repeats::InOrder, |p, side, it| Some((route(p, side, it)?, it.name())));
        pairs.by(members, Repeats::InOrder, route);
        pairs.by(members, Repeats::Left, |p, side, it| route(p, side, it).map(|it| (it.0, it.1)));
        pairs.by(members, Repeats::Left, |p, side, it| route(p, side, it).map(|it| (it.0, it.2)));
    }
    pairs
}

/// What is done with several components that are alike.
#[derive(Clone, Copy, PartialEq)]
enum Repeats {
    InOrder,
    Left,
}

impl<'a> Pairs<'a> {
    fn join(&mut self, old: &'a Component, new: &'a Component) {
        let (kind, old, new) = (old.kind(), old.identifier(), new.identifier());
        if !self.forward.contains_key(old) && !self.backward.contains_key(new) {
            self.forward.insert(old, new);
            self.backward.insert(new, old);
            self.groups.extend((kind == ComponentKind::Group).then_some((old, new)));
        }
    }

    /// Pairs those of two groups' members that have no partner, are of one kind and have one key.
    fn by<K: std::hash::Hash + Eq>(
        &mut self,
        members: [&[&'a Component]; 2],
        repeats: Repeats,
        key: impl Fn(&Self, usize, &'a Component) -> Option<K>,
    ) {
        let mut alike = HashMap::<_, [Vec<_>; 2]>::new();
        for (side, paired) in [&self.forward, &self.backward].into_iter().enumerate() {
            for &member in members[side].iter().filter(|it| !paired.contains_key(it.identifier())) {
                if let Some(key) = key(self, side, member) {
                    alike.entry((member.kind(), key)).or_default()[side].push(member);
                }
            }
        }
        for [old, new] in alike.into_values() {
            if repeats == Repeats::InOrder || (old.len(), new.len()) == (1, 1) {
                old.into_iter().zip(new).for_each(|(old, new)| self.join(old, new));
            }
        }
    }
}

/// `None` for a connection, which is known by its ends.
fn name(component: &Component) -> Option<(&str, &str)> {
    match component {
        Component::Connection(_) => None,
        Component::Label(label) => Some((&label.name, &label.label)),
        _ => Some((component.name(), "")),
    }
}

fn type_name(component: &Component) -> &str {
    match component {
        Component::Processor(it) => ExtensionRegistry::short_name(&it.type_name),
        Component::Service(it) => ExtensionRegistry::short_name(&it.type_name),
        _ => "",
    }
}

/// Without references to services, whose identifiers may differ too.
fn properties<'a>(component: &'a Component, index: &Index<'_>) -> Vec<(&'a str, &'a str)> {
    let mut properties = match component {
        Component::Processor(it) => Vec::from_iter(it.properties.iter()),
        Component::Service(it) => Vec::from_iter(it.properties.iter()),
        _ => Vec::new(),
    };
    properties.retain(|(_, value)| !matches!(index.get(value), Some(Component::Service(_))));
    properties.sort_unstable();
    properties
}

fn position(component: &Component) -> Option<(u64, u64)> {
    let position = match component {
        Component::Processor(it) => it.position,
        Component::Funnel(it) => it.position,
        Component::Group(it) => it.position,
        Component::Label(it) => it.position,
        Component::InputPort(it) | Component::OutputPort(it) => it.position,
        Component::Service(_) | Component::Connection(_) => None,
    }?;
    Some((position.x.to_bits(), position.y.to_bits()))
}
