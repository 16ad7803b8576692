//! What lint and diff both need to know of a flow: what to call a component, and its limits.

use stoplog_api::flow::{Component, VersionedConnection, VersionedProcessGroup};
use stoplog_api::{DataSize, TimePeriod};

use crate::index::Index;

/// The limits of a connection that nobody has set any for, in NiFi and in Stoplog.
pub(crate) const DEFAULT_COUNT: u64 = 10_000;
pub(crate) const DEFAULT_SIZE: DataSize = DataSize::from_gb(1);

/// The settings that a connection takes from the groups around it, as far as the flow has them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Limits {
    pub count: Option<u64>,
    pub size: Option<DataSize>,
    pub expiration: Option<TimePeriod>,
    pub budget: Option<DataSize>,
}

impl Limits {
    /// Those of a connection, or the defaults of a group.
    pub(crate) fn of<'a>(component: &'a Component, index: &Index<'a>) -> Self {
        let around = index.ancestors(component).filter_map(|group| index.get(group));
        around.map(Self::own).fold(Self::own(component), |near, far| Self {
            count: near.count.or(far.count),
            size: near.size.or(far.size),
            expiration: near.expiration.or(far.expiration),
            budget: near.budget.or(far.budget),
        })
    }

    fn own(component: &Component) -> Self {
        match *component {
            Component::Connection(VersionedConnection {
                back_pressure_object_threshold: count,
                back_pressure_data_size_threshold: size,
                flow_file_expiration: expiration,
                metadata_heap_swap_budget: budget,
                ..
            })
            | Component::Group(VersionedProcessGroup {
                default_back_pressure_object_threshold: count,
                default_back_pressure_data_size_threshold: size,
                default_flow_file_expiration: expiration,
                default_metadata_heap_swap_budget: budget,
                ..
            }) => Self { count, size, expiration, budget },
            _ => Self::default(),
        }
    }
}

/// Such as `Orders/Store`, or `Orders/Receive → Store` for a connection. The root is in no path.
pub(crate) fn path<'a>(component: &'a Component, index: &Index<'a>) -> String {
    let groups = index.ancestors(component).filter_map(|group| index.get(group));
    let mut names = Vec::from_iter(groups.filter(|it| it.group_identifier().is_some()).map(name));
    names.reverse();
    names.push(match component {
        Component::Connection(connection) => {
            let end = |identifier: &str| match index.get(identifier) {
                Some(end) if end.group_identifier() == component.group_identifier() => name(end),
                Some(end) => {
                    let group = end.group_identifier().and_then(|group| index.get(group));
                    format!("{}/{}", group.map(name).unwrap_or_default(), name(end))
                }
                None => shortened(identifier),
            };
            let ends =
                format!("{} → {}", end(&connection.source.id), end(&connection.destination.id));
            match connection.name.as_str() {
                "" => ends,
                name => format!("{ends} ({})", shortened(name)),
            }
        }
        _ => name(component),
    });
    names.join("/")
}

fn name(component: &Component) -> String {
    match (component.name(), component) {
        ("", Component::Label(label)) => shortened(label.label.lines().next().unwrap_or_default()),
        ("", _) => format!("({})", component.kind()),
        (name, _) => shortened(name),
    }
}

/// A name is repeated for all that lies inside it, which must not make memory quadratic.
pub(crate) fn shortened(name: &str) -> String {
    const LONGEST: usize = 100;
    match name.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.to_owned(),
    }
}

/// A user's text, whole, with nothing in it that a terminal would act on.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\'' | '"' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}
