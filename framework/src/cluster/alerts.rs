//! What is wrong with the cluster, as this node sees it.

use super::Standing;
use crate::engine::Engine;
use crate::{Alert, AlertKind, Severity};

impl Engine {
    pub(crate) fn cluster_alerts(&self) -> Vec<Alert> {
        use {AlertKind::*, Severity::*};
        let (seat, mut alerts) = (&self.cluster, Vec::new());
        if seat.coordinator.read().is_none() {
            return alerts;
        }
        let roster = seat.roster.read().clone();
        if !roster.is_current {
            let message = "the node is not in touch with ZooKeeper, so the flow cannot be edited \
                           and no primary-only processor runs here";
            alerts.push(Alert::new(ZookeeperLost, Critical, ("node", "node"), message));
        }
        // By then a node that has died is known to be dead.
        let patience = self.settings.zookeeper_session_timeout.duration();
        let peers = seat.peers.lock().clone();
        for member in &roster.members {
            let peer = peers.values().find(|peer| peer.id == member.id && peer.is_available());
            let fault = peer.and_then(|peer| peer.fault_since_longer_than(patience));
            let (kind, severity, state) = match (member.standing, member.is_live, fault) {
                (.., Some(cause)) => {
                    (NodeUnreachable, Critical, format!("cannot be sent to: {cause}"))
                }
                (Standing::Offloaded, ..) => continue,
                (_, false, _) => {
                    let state = "is not running, and its FlowFiles wait for it to return";
                    (NodeDisconnected, Critical, state.to_owned())
                }
                (Standing::Disconnected, ..) => {
                    (NodeDisconnected, Warning, "has been disconnected".to_owned())
                }
                _ => continue,
            };
            let name = member.name();
            let message = format!("node {name} {state}");
            alerts.push(Alert::new(kind, severity, (&member.id, &name), &message));
        }
        alerts
    }
}
