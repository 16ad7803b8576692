//! NiFi writes the limits of every connection; in YAML, most follow from the groups around them.

use stoplog_api::flow::VersionedProcessGroup;
use stoplog_api::{DataSize, TimePeriod};

/// A connection's count limit, size limit and expiration.
#[derive(Clone, Copy)]
pub(super) struct Limits(u64, DataSize, TimePeriod);

impl Limits {
    /// Those of a NiFi whose settings are as shipped.
    pub(super) const NIFI: Self = Self(10_000, DataSize::from_mb(1024), TimePeriod::ZERO);
}

/// Unsets each limit that would be inherited with the same value.
pub(crate) fn inherit_limits(root: &mut VersionedProcessGroup) {
    let Limits(count, size, _) = visit(root, Limits::NIFI, Direction::Unset);
    // Without these the node's settings would decide, and could change what the flow says.
    root.default_back_pressure_object_threshold = Some(count);
    root.default_back_pressure_data_size_threshold = Some(size);
}

/// Sets each limit that is inherited, as NiFi applies no default on import.
pub(super) fn spell_out_limits(root: &mut VersionedProcessGroup) {
    visit(root, Limits::NIFI, Direction::Set);
}

#[derive(Clone, Copy)]
enum Direction {
    Unset,
    Set,
}

impl Direction {
    /// Returns the value that is in effect.
    fn apply<T: Copy + PartialEq>(self, own: &mut Option<T>, inherited: T) -> T {
        let effective = own.unwrap_or(inherited);
        *own = (matches!(self, Self::Set) || effective != inherited).then_some(effective);
        effective
    }
}

fn visit(group: &mut VersionedProcessGroup, inherited: Limits, direction: Direction) -> Limits {
    let limits = Limits(
        direction.apply(&mut group.default_back_pressure_object_threshold, inherited.0),
        direction.apply(&mut group.default_back_pressure_data_size_threshold, inherited.1),
        direction.apply(&mut group.default_flow_file_expiration, inherited.2),
    );
    for connection in &mut group.connections {
        direction.apply(&mut connection.back_pressure_object_threshold, limits.0);
        direction.apply(&mut connection.back_pressure_data_size_threshold, limits.1);
        direction.apply(&mut connection.flow_file_expiration, limits.2);
    }
    for child in &mut group.process_groups {
        visit(child, limits, direction);
    }
    limits
}
