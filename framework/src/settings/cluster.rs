//! The settings of a cluster's node.

use std::net::IpAddr;

use super::{Settings, SettingsError, keys};

const SHORTEST_SECRET: usize = 16;

impl Settings {
    /// The host at which the other nodes reach this one, and that it listens on for them.
    pub fn cluster_host(&self) -> &str {
        let host = self.load_balance_host.as_ref().or(self.node_address.as_ref());
        host.map_or(self.api_host(), String::as_str).trim_matches(['[', ']'])
    }

    /// What all nodes know. With key and trust stores, that is the key for sensitive values, which
    /// NiFi's nodes must share too.
    pub fn cluster_key(&self) -> Option<&str> {
        let secret = self.cluster_secret.as_ref().map(|secret| secret.expose());
        secret.or(self.sensitive_key.as_ref().map(|key| key.expose()))
    }

    pub(super) fn cluster_problems(&self) -> impl Iterator<Item = SettingsError> {
        let secret = self.cluster_secret.as_ref().map(|it| it.expose().chars().count());
        let has_stores = (self.keystore.is_some() || self.certificate_file.is_some())
            && (self.truststore.is_some() || self.trusted_certificates_file.is_some());
        let root = self.zookeeper_root.strip_prefix('/').map(|path| path.trim_end_matches('/'));
        let is_name = |name| !["", ".", ".."].contains(&name);
        let faults = [
            (
                self.zookeeper.is_none(),
                keys::ZOOKEEPER,
                "a cluster's node needs the addresses of ZooKeeper, as host:port with commas between",
            ),
            (
                secret.map_or(!has_stores, |length| length < SHORTEST_SECRET),
                keys::CLUSTER_SECRET,
                "a cluster's nodes need the same secret of at least 16 characters, such as \
                 `openssl rand -hex 32` makes, or else nifi.security.keystore and \
                 nifi.security.truststore",
            ),
            (
                has_stores && self.cluster_key().is_none(),
                keys::SENSITIVE_KEY,
                "a cluster's nodes need the same one, unless they have stoplog.cluster.secret",
            ),
            (
                !root.is_some_and(|path| path.is_empty() || path.split('/').all(is_name)),
                keys::ZOOKEEPER_ROOT,
                "it must be a path such as /nifi",
            ),
            (
                self.cluster_host().parse::<IpAddr>().is_ok_and(|host| host.is_unspecified()),
                keys::NODE_ADDRESS,
                "it must be a name or an address at which the other nodes reach this one",
            ),
            (
                !(1..=16).contains(&self.links_per_node),
                keys::LINKS_PER_NODE,
                "it must be from 1 to 16",
            ),
            (
                self.cluster_timeout.millis() < 1000,
                keys::CLUSTER_TIMEOUT,
                "it must be at least 1 sec",
            ),
            (
                self.zookeeper_session_timeout.millis() < 1000,
                keys::SESSION_TIMEOUT,
                "it must be at least 1 sec",
            ),
            (
                !self.auto_resume,
                keys::AUTO_RESUME,
                "a cluster's node runs what the cluster's flow says, so this cannot be false",
            ),
            (self.leaves_cluster, keys::LEAVE, "it is for a start without nifi.cluster.is.node"),
        ];
        let faults = faults.into_iter().filter(|(is_so, ..)| *is_so && self.is_cluster_node);
        faults.map(|(_, key, problem)| self.refusal(key, problem.to_owned()))
    }
}
