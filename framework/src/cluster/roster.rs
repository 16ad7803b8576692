//! Who is in the cluster.

use serde::{Deserialize, Serialize};

/// What has been asked of a member.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// It takes its part.
    #[default]
    Connected,
    /// It keeps its keys and its data, but is not primary and gets no turn in round robin.
    Disconnected,
    /// It runs no processor, and hands all that it holds to the others.
    Offloading,
    /// The same, after it has been found empty.
    Offloaded,
}

impl Standing {
    /// Whether it is to keep no FlowFiles.
    pub fn is_leaving(self) -> bool {
        matches!(self, Self::Offloading | Self::Offloaded)
    }
}

/// A node that has joined the cluster and has not been removed, whether or not it runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// Made with its data directory, and the same for as long as that lasts.
    pub id: String,
    /// The host at which the others reach it.
    pub host: String,
    /// The port at which they do.
    pub port: u16,
    /// The port of its REST API.
    pub api_port: u16,
    /// What has been asked of it.
    pub standing: Standing,
    /// Whether it has a session with ZooKeeper.
    #[serde(skip)]
    pub is_live: bool,
}

impl Member {
    /// What messages call it: its host and the port of its REST API, as NiFi does.
    pub fn name(&self) -> String {
        match self.host.contains(':') {
            true => format!("[{}]:{}", self.host, self.api_port),
            false => format!("{}:{}", self.host, self.api_port),
        }
    }

    /// The error for a failure to reach it.
    pub fn unreachable(&self, cause: &dyn std::fmt::Display) -> super::ClusterError {
        super::ClusterError::Unreachable { node: self.name(), cause: cause.to_string() }
    }

    /// Whether it can be given work.
    pub fn is_available(&self) -> bool {
        self.is_live && self.standing == Standing::Connected
    }
}

/// The cluster as one node last saw it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Roster {
    /// In any order.
    pub members: Vec<Member>,
    /// The id of the primary node.
    pub primary: Option<String>,
    /// Grows with each election, from 1.
    pub epoch: u64,
    /// Whether it is in touch with ZooKeeper, so that all this is up to date.
    pub is_current: bool,
}

impl Roster {
    /// The member with this id.
    pub fn member(&self, id: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }
}
