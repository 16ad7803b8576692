#![doc = include_str!("../README.md")]

mod credential;
mod transport;
mod zookeeper;

use std::sync::Arc;

use stoplog_framework::cluster::{ClusterError, Member, Membership};

pub use credential::Credential;
pub use transport::Transport;
use zookeeper::{Ensemble, Keeper};

/// A node's presence in its cluster. Dropping it stops the node's flow and leaves, so that the
/// others need not wait for a timeout. The node stays a member.
pub struct Cluster {
    membership: Membership,
    transport: Arc<Transport>,
    keeper: Option<Keeper>,
}

impl Cluster {
    /// Listens for the other nodes, joins them, and takes over their flow.
    ///
    /// Without ZooKeeper, a node that has been a member goes on with the flow and the members that
    /// it knew, and joins when it can. Any other is refused.
    pub fn join(membership: Membership, api_port: u16) -> Result<Self, ClusterError> {
        let settings = membership.settings();
        let credential = Arc::new(Credential::of(settings)?);
        let transport = Arc::new(Transport::listen(membership.clone(), Arc::clone(&credential))?);
        let own = Member {
            id: membership.id().to_owned(),
            host: settings.cluster_host().to_owned(),
            port: settings.advertised_port.unwrap_or(transport.port()),
            api_port,
            ..Member::default()
        };
        let ensemble = Arc::new(Ensemble::new(settings, credential, Arc::clone(&transport))?);
        let mut cluster = Self { membership: membership.clone(), transport, keeper: None };
        membership.attach(ensemble.clone())?;

        let is_known = membership.roster().member(membership.id()).is_some();
        let (keeper, outcome) = Keeper::start(ensemble, membership, own)?;
        cluster.keeper = Some(keeper);
        match outcome {
            Err(ClusterError::Unavailable(_)) if is_known => {}
            outcome => outcome?,
        }
        cluster.transport.start_senders();
        Ok(cluster)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.membership.detach();
        drop(self.keeper.take());
        self.transport.stop();
    }
}
