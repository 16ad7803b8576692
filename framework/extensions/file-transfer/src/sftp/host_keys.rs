//! What `known_hosts` files say of one server. The format is in OpenSSH's sshd(8).

use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use russh::keys::{HashAlg, PublicKey, parse_public_key_base64};

pub(super) struct HostKeys {
    /// As the files would have it.
    name: String,
    files: String,
    pub(super) known: Vec<PublicKey>,
    revoked: Vec<PublicKey>,
}

/// The files that OpenSSH's client reads.
pub(super) fn usual_files() -> Vec<PathBuf> {
    let own = |name| Some(std::env::home_dir()?.join(".ssh").join(name));
    let system = PathBuf::from("/etc/ssh/ssh_known_hosts");
    ["known_hosts", "known_hosts2"].into_iter().filter_map(own).chain([system]).collect()
}

/// `*` stands for any text and `?` for one character.
fn is_match(pattern: &[u8], name: &[u8]) -> bool {
    let mut ends = vec![false; name.len() + 1];
    ends[0] = true;
    for &symbol in pattern {
        if symbol == b'*' {
            (1..ends.len()).for_each(|end| ends[end] |= ends[end - 1]);
            continue;
        }
        for (place, letter) in name.iter().enumerate().rev() {
            ends[place + 1] =
                ends[place] && (symbol == b'?' || symbol.eq_ignore_ascii_case(letter));
        }
        ends[0] = false;
    }
    ends[name.len()]
}

fn names(hosts: &str, name: &str) -> bool {
    if let Some((salt, hash)) = hosts.strip_prefix("|1|").and_then(|it| it.split_once('|')) {
        let [Ok(salt), Ok(hash)] = [salt, hash].map(|it| BASE64_STANDARD.decode(it)) else {
            return false;
        };
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt);
        return hmac::verify(&key, name.as_bytes(), &hash).is_ok();
    }
    let fits = |pattern: &str| is_match(pattern.as_bytes(), name.as_bytes());
    hosts.split(',').any(fits) && !hosts.split(',').filter_map(|it| it.strip_prefix('!')).any(fits)
}

impl HostKeys {
    /// A file that cannot be read is an error only if it is the only one.
    pub(super) fn read(files: &[PathBuf], host: &str, port: u16) -> Result<Self, String> {
        let host = host.to_ascii_lowercase();
        let shown: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        let mut this = Self {
            name: if port == 22 { host } else { format!("[{host}]:{port}") },
            files: shown.join(" or "),
            known: Vec::new(),
            revoked: Vec::new(),
        };
        for file in files {
            let read = std::fs::File::open(file).and_then(|file| {
                let mut lines = BufReader::new(file).split(b'\n');
                lines.try_for_each(|line| line.map(|line| this.add(&line)))
            });
            if let (Err(cause), [_]) = (read, files) {
                return Err(format!("the host keys in {} cannot be read: {cause}", this.files));
            }
        }
        Ok(this)
    }

    fn add(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(stoplog_kit::without_bom(line));
        let (list, hosts, key) = match line.split_whitespace().take(4).collect::<Vec<_>>()[..] {
            ["@revoked", hosts, _, key] => (&mut self.revoked, hosts, key),
            [hosts, _, key, ..] if !hosts.starts_with(['#', '@']) => (&mut self.known, hosts, key),
            _ => return,
        };
        if names(hosts, &self.name) {
            list.extend(parse_public_key_base64(key));
        }
    }

    pub(super) fn judge(&self, key: &PublicKey) -> Result<(), String> {
        let is_in = |list: &[PublicKey]| list.iter().any(|it| it.key_data() == key.key_data());
        let Self { name, files, .. } = self;
        let verdict = if is_in(&self.revoked) {
            format!("is revoked in {files}")
        } else if is_in(&self.known) {
            return Ok(());
        } else if self.known.is_empty() {
            format!("is unknown; check it with the server's owner and add it for {name} to {files}")
        } else {
            format!(
                "is not the one for {name} in {files}; it has changed, or this is another server"
            )
        };
        let (kind, fingerprint) = (key.algorithm(), key.fingerprint(HashAlg::Sha256));
        Err(format!("the host key {kind} {fingerprint} {verdict}"))
    }
}

#[test]
fn hosts_are_named_as_openssh_names_them() {
    assert!(names("a.example,sftp?.EXAMPLE", "sftp1.example"));
    assert!(names("[*.example]:22*", "[a.b.example]:2222"));
    assert!(!names("*.example,!old.*", "old.example"));
    assert!(!names("example", "[example]:2222") && !names("*.example", "a.example.org"));
}
