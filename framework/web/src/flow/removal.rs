//! What may be deleted, and what goes with it.

use std::collections::HashSet;

use stoplog_api::flow::{Component, ComponentKind};
use stoplog_framework::Part;

use super::scene::Scene;
use crate::error::ApiResult;

/// The identifiers of a part, of what is inside it and of the connections that leave it.
pub(super) fn removal(scene: &Scene<'_>, part: &Part) -> ApiResult<Vec<String>> {
    let Some(group) = part.component.group_identifier() else {
        return Err(scene.conflict(part, "is the root, which cannot be deleted"));
    };
    let mut parts = scene.view.descendants(part.component.identifier());
    parts.push(part);
    let going: HashSet<_> = parts.iter().map(|it| it.component.identifier()).collect();
    // A port's connections may lie in its own group, or in the one around that.
    let outer = scene.view.get(group).and_then(|it| it.component.group_identifier());
    let has_ports = part.component.kind() == ComponentKind::Group;
    for near in [group].into_iter().chain(outer).flat_map(|group| scene.view.children(group)) {
        let Component::Connection(connection) = &near.component else { continue };
        match [&connection.source, &connection.destination].map(|end| going.contains(&*end.id)) {
            [false, false] => {}
            [true, to_itself] if to_itself || !has_ports => parts.push(near),
            _ => {
                let label = scene.view.label(near);
                return Err(scene
                    .conflict(part, format!("has the connection '{label}': delete that first")));
            }
        }
    }
    for part in &parts {
        check_removable(scene, part)?;
    }
    Ok(parts.iter().map(|it| it.component.identifier().to_owned()).collect())
}

fn check_removable(scene: &Scene<'_>, part: &Part) -> ApiResult<()> {
    scene.check_at_rest(part)?;
    let mut held = "dead letters: requeue or drop them first";
    if let Component::Connection(connection) = &part.component {
        scene.check_end_at_rest(&connection.source)?;
        scene.check_end_at_rest(&connection.destination)?;
        held = "FlowFiles: empty it first";
    }
    match scene.call.node().queued(part) {
        0 => Ok(()),
        count => Err(scene.conflict(part, format!("holds {count} {held}"))),
    }
}
