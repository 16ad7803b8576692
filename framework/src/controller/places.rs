//! What provenance records of a flow's components.

use std::time::Duration;

use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::{Component, VersionedProcessGroup};

use super::Flow;
use crate::repository::Place;

fn retention(group: &VersionedProcessGroup) -> Option<Duration> {
    group.provenance_retention.map(|time| time.duration()).filter(|time| !time.is_zero())
}

impl Flow {
    /// The component with this number, as its events will name it.
    pub(crate) fn place(&self, number: u32) -> Place {
        let Some(part) = self.parts.get(&number) else {
            return Place { number, ..Place::default() };
        };
        let retaining =
            self.groups_around(&part.component).find(|group| retention(group).is_some());
        let type_name = match &part.component {
            Component::Processor(processor) => ExtensionRegistry::short_name(&processor.type_name),
            Component::Connection(_) => "Connection",
            Component::InputPort(_) => "Input Port",
            Component::OutputPort(_) => "Output Port",
            Component::Funnel(_) => "Funnel",
            _ => "Process Group",
        };
        let name = part.component.name();
        let component = stoplog_provenance::Component {
            identifier: part.component.identifier().to_owned(),
            name: if name.is_empty() { self.label(part) } else { name.to_owned() },
            type_name: type_name.to_owned(),
            group: part.component.group_identifier().unwrap_or_default().to_owned(),
            retained_by: retaining
                .and_then(|it| self.get(&it.identifier))
                .map_or(0, |it| it.number),
        };
        Place { number, component: component.into() }
    }

    /// The groups that say for how long their events are kept, by number.
    pub(super) fn retentions(&self) -> impl Iterator<Item = (u32, Duration)> {
        self.present().filter_map(|part| match &part.component {
            Component::Group(group) => Some((part.number, retention(group)?)),
            _ => None,
        })
    }
}
