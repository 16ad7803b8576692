//! How a file refers to components by name. Reading and writing share these rules.

use std::collections::HashMap;

use stoplog_api::flow::{Component, ComponentKind};

use crate::index::Index;

/// One end of a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum End {
    Source,
    Destination,
}

impl End {
    pub(crate) const BOTH: [Self; 2] = [Self::Source, Self::Destination];

    /// The connection's field for this end.
    pub(crate) const fn field(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Destination => "destination",
        }
    }

    /// The kind of port that can be at this end: one of the connection's own group, or of a child.
    pub(crate) fn port(self, in_child: bool) -> ComponentKind {
        match (self, in_child) {
            (Self::Source, false) | (Self::Destination, true) => ComponentKind::InputPort,
            (Self::Source, true) | (Self::Destination, false) => ComponentKind::OutputPort,
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Source => Self::Destination,
            Self::Destination => Self::Source,
        }
    }
}

/// What a name leads to.
pub(crate) enum Found<'a> {
    One(&'a Component),
    Several(&'a Component, &'a Component),
    Nothing,
}

impl<'a> Found<'a> {
    pub(crate) fn among(candidates: &[&'a Component]) -> Self {
        match candidates {
            [] => Self::Nothing,
            [one] => Self::One(one),
            [first, second, ..] => Self::Several(first, second),
        }
    }

    pub(crate) fn is(&self, identifier: &str) -> bool {
        matches!(self, Self::One(found) if found.identifier() == identifier)
    }
}

/// What can be at one end of one group's connections.
#[derive(Default)]
struct Ends<'a> {
    by_name: HashMap<String, Vec<&'a Component>>,
    names: Vec<String>,
}

pub(crate) struct Names<'a> {
    pub index: Index<'a>,
    ends: HashMap<(&'a str, End), Ends<'a>>,
    /// By group and name.
    services: HashMap<(&'a str, &'a str), Vec<&'a Component>>,
}

impl<'a> Names<'a> {
    pub(crate) fn new(components: impl IntoIterator<Item = &'a Component>) -> Self {
        let index = Index::new(components);
        let mut ends = HashMap::<_, Ends<'_>>::new();
        let mut services = HashMap::<_, Vec<_>>::new();
        for &component in index.all.iter().filter(|component| !component.name().is_empty()) {
            let Some(group) = component.group_identifier() else { continue };
            let kind = component.kind();
            if kind == ComponentKind::Service {
                services.entry((group, component.name())).or_default().push(component);
            }
            for end in End::BOTH {
                let seen_from = match kind {
                    ComponentKind::Processor | ComponentKind::Funnel => Some(group),
                    _ if kind == end.port(false) => Some(group),
                    _ if kind == end.port(true) => index.parent(group),
                    _ => None,
                };
                let Some(from) = seen_from else { continue };
                let Some(name) = end_name(&index, from, component) else { continue };
                let ends = ends.entry((from, end)).or_default();
                ends.by_name.entry(name.clone()).or_default().push(component);
                ends.names.push(name);
            }
        }
        Self { index, ends, services }
    }

    /// What a name, or else an identifier, means at one end of a connection in `group`.
    pub(crate) fn end(&self, group: &str, end: End, text: &str) -> Found<'a> {
        let named = |end| self.ends.get(&(group, end))?.by_name.get(text).map(|c| Found::among(c));
        let identified = || self.index.get(text).filter(|it| it.kind().connectable().is_some());
        // A port that faces the wrong way is found too, so that the check can say so.
        (named(end).or_else(|| identified().map(Found::One)).or_else(|| named(end.other())))
            .unwrap_or(Found::Nothing)
    }

    /// Every name that can be at one end of a connection in `group`.
    pub(crate) fn end_names<'s>(&'s self, group: &'s str, end: End) -> &'s [String] {
        self.ends.get(&(group, end)).map_or(&[], |ends| &ends.names)
    }

    /// A component with this name anywhere in the flow. It takes a search, so it is for messages.
    pub(crate) fn first_named(&self, name: &str) -> Option<&'a Component> {
        self.index.all.iter().copied().find(|component| component.name() == name)
    }

    /// The service that an identifier, or else a name, means to `user`. The nearest group wins.
    pub(crate) fn service(&self, user: &'a Component, text: &str) -> Found<'a> {
        if let Some(service @ Component::Service(_)) = self.index.get(text) {
            return Found::One(service);
        }
        let named = self.index.ancestors(user).find_map(|group| self.services.get(&(group, text)));
        named.map_or(Found::Nothing, |services| Found::among(services))
    }
}

/// How connections in `group` name a component: `Name` there, `Child/port` in a child group.
pub(crate) fn end_name(index: &Index<'_>, group: &str, component: &Component) -> Option<String> {
    // Each port repeats its group's name, which must not make memory quadratic.
    const LONGEST_GROUP_NAME: usize = 256;
    let home = component.group_identifier()?;
    if home == group {
        return Some(component.name().to_owned());
    }
    let child = index.get(home)?.name();
    (child.len() <= LONGEST_GROUP_NAME).then(|| format!("{child}/{}", component.name()))
}
