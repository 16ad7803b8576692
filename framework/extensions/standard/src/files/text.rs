//! A file's times, permissions, owner and address, as NiFi spells them.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use nix::unistd::{Group, User};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%S%z";
const ALL_PERMISSIONS: &str = "rwxrwxrwx";
const ESCAPED_IN_URI: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn format_time(time: SystemTime, zone: &TimeZone) -> Option<String> {
    Some(
        Timestamp::try_from(time)
            .ok()?
            .to_zoned_datetime(zone.clone())
            .strftime(TIME_FORMAT)
            .to_string(),
    )
}

pub(crate) fn parse_time(text: &str) -> Result<SystemTime, String> {
    let time = text.parse::<Timestamp>().and_then(SystemTime::try_from);
    time.map_err(|_| format!("'{text}' is not like 2026-01-31T23:59:00+0100"))
}

pub(crate) fn format_mode(mode: u32) -> String {
    let letter = |(place, letter): (usize, char)| {
        if mode & (0o400_u32 >> place) == 0 { '-' } else { letter }
    };
    ALL_PERMISSIONS.char_indices().map(letter).collect()
}

pub(crate) fn parse_mode(text: &str) -> Result<u32, String> {
    let from_letters = || {
        let mode =
            text.bytes().take(9).fold(0, |mode, letter| mode << 1 | u32::from(letter != b'-'));
        (format_mode(mode) == text).then_some(mode)
    };
    let octal = u32::from_str_radix(text, 8).ok().filter(|mode| text.len() >= 3 && *mode <= 0o777);
    octal.or_else(from_letters).ok_or_else(|| format!("'{text}' is not like rw-r----- or 640"))
}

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
    format!("file:{}", percent_encode(absolute.as_os_str().as_bytes(), ESCAPED_IN_URI))
}
