//! The environment variables that an expression may read.

use std::sync::LazyLock;

use foldhash::HashMap;

/// Every variable under these is the node's own, or its login's.
const HIDDEN_FAMILIES: [&str; 3] = ["SINGLE_USER_CREDENTIALS", "NIFI_SENSITIVE", "NIFI_SECURITY"];
/// The node's settings, and the names that NiFi's container image reads.
const NODE_FAMILIES: [&str; 5] = ["STOPLOG_", "NIFI_", "MINIFI_", "LDAP_MANAGER_", "LDAP_TLS_"];
const SECRET_WORDS: [&str; 6] = ["PASS", "PWD", "SECRET", "KEY", "TOKEN", "CREDENTIAL"];
const HIDDEN_NAMES: [&str; 6] = [
    "KEYSTORE_PASSWORD",
    "KEY_PASSWORD",
    "TRUSTSTORE_PASSWORD",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
];

/// Read once: the process does not change its environment, and lookups then borrow.
static READABLE: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| !is_node_credential(name))
        .collect()
});

pub(crate) fn variable(name: &str) -> Option<&'static str> {
    READABLE.get(name).map(String::as_str)
}

/// Whether an environment variable may hold one of the node's own credentials. Expressions read
/// such a variable as unset.
pub fn is_node_credential(name: &str) -> bool {
    let name = name.to_ascii_uppercase().replace(['.', '-'], "_");
    let is_under = |families: &[&str]| families.iter().any(|family| name.starts_with(family));
    is_under(&HIDDEN_FAMILIES)
        || HIDDEN_NAMES.contains(&name.as_str())
        || is_under(&NODE_FAMILIES) && SECRET_WORDS.iter().any(|word| name.contains(word))
}
