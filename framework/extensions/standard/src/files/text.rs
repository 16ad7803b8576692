//! A file's owner and address, as NiFi spells them.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::{Group, User};
use stoplog_kit::files::in_uri;

/// A number that is no one's name stands for itself.
fn parse_account(kind: &str, text: &str, found: nix::Result<Option<u32>>) -> Result<u32, String> {
    match (found, text.parse()) {
        (Ok(Some(number)), _) | (_, Ok(number)) => Ok(number),
        (Ok(None), _) => Err(format!("there is no {kind} '{text}'")),
        (Err(cause), _) => Err(format!("cannot look up the {kind} '{text}': {cause}")),
    }
}

pub(crate) fn parse_owner(text: &str) -> Result<u32, String> {
    parse_account("user", text, User::from_name(text).map(|user| Some(user?.uid.as_raw())))
}

pub(crate) fn parse_group(text: &str) -> Result<u32, String> {
    parse_account("group", text, Group::from_name(text).map(|group| Some(group?.gid.as_raw())))
}

/// Remembers the names of users and groups, since a look-up may cross the network.
#[derive(Default)]
pub(crate) struct AccountNames(HashMap<(u32, u32), (String, String)>);

impl AccountNames {
    const MOST: usize = 1024;

    pub(crate) fn of(&mut self, owner: u32, group: u32) -> &(String, String) {
        if self.0.len() >= Self::MOST {
            self.0.clear();
        }
        self.0.entry((owner, group)).or_insert_with(|| {
            let user = User::from_uid(owner.into()).ok().flatten().map(|user| user.name);
            let name = Group::from_gid(group.into()).ok().flatten().map(|group| group.name);
            (user.unwrap_or(owner.to_string()), name.unwrap_or(group.to_string()))
        })
    }
}

/// For showing only: I/O uses paths as they were given.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components().collect()
}

pub(crate) fn uri(absolute: &Path) -> String {
    format!("file:{}", in_uri(absolute.as_os_str().as_bytes()))
}
