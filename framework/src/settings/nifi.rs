//! What Stoplog makes of NiFi's keys that it does not have, and of NiFi's own repositories.

use std::path::Path;

use stoplog_storage::{Disk, EntryKind, OpenMode};

/// Something that a key asks for, and that nobody should believe they have when they do not.
#[derive(Debug, Clone, Copy)]
pub(super) struct Protection {
    pub(super) what: &'static str,
    /// The key without which NiFi does not give it either.
    pub(super) only_with: Option<&'static str>,
}

/// The protection that this key asks for with this value, which is not blank.
pub(super) fn protection(key: &str, value: &str) -> Option<Protection> {
    const HTTPS: Option<&str> = Some("nifi.web.https.port");
    const CLUSTER: Option<&str> = Some("nifi.cluster.is.node");
    let is_encrypting = key.ends_with(".implementation") && value.contains(".Encrypted");
    let (what, only_with) = match key.strip_prefix("nifi.")? {
        "security.user.login.identity.provider" if value != "single-user-provider" => {
            ("a login provider such as LDAP or Kerberos", None)
        }
        "security.user.authorizer" if value != "single-user-authorizer" => {
            ("an authorizer's access policies", HTTPS)
        }
        "security.user.oidc.discovery.url" => ("login by OpenID Connect", None),
        "security.user.saml.idp.metadata.url" => ("login by SAML", None),
        "security.user.knox.url" => ("login by Apache Knox", None),
        "kerberos.spnego.principal" | "kerberos.spnego.keytab.location" => {
            ("login by Kerberos", None)
        }
        "security.ocsp.responder.url" => ("checks of certificates by OCSP", None),
        name if name.starts_with("web.https.network.interface.") => {
            ("the API to be limited to a network interface", HTTPS)
        }
        "cluster.firewall.file" => ("a list of the hosts that may join the cluster", CLUSTER),
        "zookeeper.client.secure" if value.eq_ignore_ascii_case("true") => {
            ("TLS to ZooKeeper", CLUSTER)
        }
        "zookeeper.auth.type" if value.eq_ignore_ascii_case("sasl") => {
            ("login to ZooKeeper by Kerberos", CLUSTER)
        }
        _ if is_encrypting || key.contains(".repository.encryption.") => {
            ("encryption of the repositories", None)
        }
        _ => return None,
    };
    Some(Protection { what, only_with })
}

/// What to do about a key that has no effect, where its author may well count on one.
pub(super) fn advice(key: &str) -> Option<String> {
    if key == "nifi.queue.swap.threshold" {
        return Some(format!("queues swap by size, set by {}", super::keys::SWAP_BUDGET));
    }
    let (repository, name) = key.split_once(".repository.directory.")?;
    (name != "default").then(|| {
        format!("a repository has one directory, set by {repository}.repository.directory.default")
    })
}

/// A file or directory in one of the node's repositories that shows it to be NiFi's.
/// What cannot be read is left for the repository itself to report.
pub(super) fn trace(disk: &Disk, repository: &str, directory: &Path) -> Option<String> {
    use EntryKind::{Directory, File};
    let has =
        |name: &str, kind| disk.metadata(&directory.join(name)).is_ok_and(|it| it.kind == kind);
    let marks: &[_] = match repository {
        // The last two are from the log of NiFi 1.5 and before.
        "flowfile" => &[("checkpoint", File), ("wali.lock", File), ("partition-0", Directory)],
        // NiFi makes all 1,024 sections when it starts.
        "content" => &[("1023", Directory), ("0", Directory)],
        _ => &[("toc", Directory)],
    };
    let mark = marks.iter().find(|(name, kind)| has(name, *kind));
    mark.map(|(name, _)| (*name).to_owned()).or_else(|| journal(disk, directory))
}

/// NiFi's journals have names like Stoplog's, but start with a Java class name.
fn journal(disk: &Disk, directory: &Path) -> Option<String> {
    const HEADER: &[u8] = b"org.apache.nifi.wali.";
    let journals = directory.join("journals");
    let files = disk.list(&journals).ok()?.map_while(Result::ok);
    let found = files.filter(|entry| entry.kind == EntryKind::File).find(|entry| {
        let mut start = [0; HEADER.len()];
        let file = disk.open(&journals.join(&entry.name), OpenMode::Read);
        file.and_then(|file| file.read_exact_at(&mut start, 2)).is_ok() && start == HEADER
    })?;
    Some(format!("journals/{}", found.name.display().to_string().escape_debug()))
}
