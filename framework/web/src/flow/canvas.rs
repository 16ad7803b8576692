//! NiFi's forms of ports, funnels and labels.

use serde_json::{Value, json};
use stoplog_api::flow::{
    Component, ComponentKind as Kind, VersionedFunnel, VersionedLabel, VersionedPort,
};
use stoplog_framework::Part;

use super::components::Dto;
use super::dto::{PositionDto, Style, dto, required, set, style_of, text, write_style};
use super::scene::Scene;
use crate::ApiError;
use crate::error::ApiResult;

dto! {
    /// An input or output port. While it runs, only its position and state can change.
    PortDto {
        id: String,
        parent_group_id: String,
        name: String,
        comments: String,
        position: PositionDto,
        state: String,
        concurrently_schedulable_task_count: u32,
        /// Site-to-Site is not supported, so it cannot be set.
        allow_remote_access: bool,
    }
    reply {
        #[serde(rename = "type")]
        kind: String,
        validation_errors: Vec<String>,
    }
}

const REMOTE: &str = "allowRemoteAccess";

impl Dto for PortDto {
    fn read(scene: &Scene<'_>, part: &Part) -> Option<(Self, Value)> {
        let (Component::InputPort(it) | Component::OutputPort(it)) = &part.component else {
            return None;
        };
        let dto = Self {
            name: text(&it.name),
            comments: text(&it.comments),
            position: PositionDto::of(it.position),
            state: text(scene.state(part)),
            concurrently_schedulable_task_count: Some(it.concurrently_schedulable_task_count),
            allow_remote_access: Some(it.other.get(REMOTE) == Some(&Value::Bool(true))),
            kind: part.component.kind().connectable().and_then(text),
            validation_errors: scene.validation(&it.identifier).1,
            ..Self::default()
        };
        let more = json!({"position": dto.position, "portType": dto.kind});
        Some((dto, more))
    }

    fn write(self, scene: &Scene<'_>, kind: Kind, old: Option<&Part>) -> ApiResult<Component> {
        let mut it = match old.map(|part| &part.component) {
            Some(Component::InputPort(it) | Component::OutputPort(it)) => it.clone(),
            _ => VersionedPort {
                name: required("component.name", self.name.clone())?,
                ..Default::default()
            },
        };
        PositionDto::write(self.position, &mut it.position);
        let only_moved = it.clone();
        set(&mut it.name, self.name);
        set(&mut it.comments, self.comments);
        set(&mut it.concurrently_schedulable_task_count, self.concurrently_schedulable_task_count);
        match self.allow_remote_access {
            Some(false) => drop(it.other.remove(REMOTE)),
            Some(true) if !it.other.contains_key(REMOTE) => {
                return Err(ApiError::bad_field(
                    "component.allowRemoteAccess",
                    "Site-to-Site is not supported",
                ));
            }
            _ => {}
        }
        old.filter(|_| it != only_moved).map_or(Ok(()), |old| scene.check_at_rest(old))?;
        Ok(if kind == Kind::InputPort {
            Component::InputPort(it)
        } else {
            Component::OutputPort(it)
        })
    }

    fn ids(&mut self) -> [&mut Option<String>; 2] {
        [&mut self.id, &mut self.parent_group_id]
    }

    fn take_state(&mut self) -> Option<String> {
        self.state.take()
    }
}

dto! {
    /// A funnel.
    FunnelDto {
        id: String,
        parent_group_id: String,
        name: String,
        position: PositionDto,
    }
}

impl Dto for FunnelDto {
    fn read(_: &Scene<'_>, part: &Part) -> Option<(Self, Value)> {
        let Component::Funnel(it) = &part.component else { return None };
        let position = PositionDto::of(it.position);
        Some((
            Self { name: text(&it.name), position, ..Self::default() },
            json!({"position": position}),
        ))
    }

    fn write(self, _: &Scene<'_>, _: Kind, old: Option<&Part>) -> ApiResult<Component> {
        let mut it = match old.map(|part| &part.component) {
            Some(Component::Funnel(it)) => it.clone(),
            _ => VersionedFunnel::default(),
        };
        set(&mut it.name, self.name);
        PositionDto::write(self.position, &mut it.position);
        Ok(Component::Funnel(it))
    }

    fn ids(&mut self) -> [&mut Option<String>; 2] {
        [&mut self.id, &mut self.parent_group_id]
    }
}

dto! {
    /// A note on the canvas.
    LabelDto {
        id: String,
        parent_group_id: String,
        label: String,
        position: PositionDto,
        width: f64,
        height: f64,
        style: Style,
        z_index: i64,
        /// nipyapi's name for `zIndex`.
        getz_index: i64,
    }
}

/// A client gives back both names of the field, having changed at most one.
pub(super) fn write_z_index(target: &mut i64, given: [Option<i64>; 2]) {
    let changed = given.into_iter().flatten().find(|given| given != target);
    set(target, changed);
}

impl Dto for LabelDto {
    fn read(_: &Scene<'_>, part: &Part) -> Option<(Self, Value)> {
        let Component::Label(it) = &part.component else { return None };
        let dto = Self {
            label: text(&it.label),
            position: PositionDto::of(it.position),
            width: it.width,
            height: it.height,
            style: style_of(&it.other),
            z_index: Some(it.z_index),
            getz_index: Some(it.z_index),
            ..Self::default()
        };
        let more = json!({
            "position": dto.position,
            "dimensions": {"width": it.width.unwrap_or(150.0), "height": it.height.unwrap_or(150.0)},
            "zIndex": it.z_index,
            "getzIndex": it.z_index,
        });
        Some((dto, more))
    }

    fn write(self, _: &Scene<'_>, _: Kind, old: Option<&Part>) -> ApiResult<Component> {
        let mut it = match old.map(|part| &part.component) {
            Some(Component::Label(it)) => it.clone(),
            _ => VersionedLabel::default(),
        };
        set(&mut it.label, self.label);
        (it.width, it.height) = (self.width.or(it.width), self.height.or(it.height));
        PositionDto::write(self.position, &mut it.position);
        write_style(self.style, &mut it.other);
        write_z_index(&mut it.z_index, [self.z_index, self.getz_index]);
        Ok(Component::Label(it))
    }

    fn ids(&mut self) -> [&mut Option<String>; 2] {
        [&mut self.id, &mut self.parent_group_id]
    }
}
