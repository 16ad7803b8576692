//! The machinery behind the table of keys: how an entry is declared, read and shown.

use std::fmt;
use std::path::PathBuf;

use stoplog_api::{DataSize, TimePeriod};

use super::Settings;

pub(super) struct Key {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) set: fn(&mut Settings, &str) -> Result<(), String>,
    pub(super) show: fn(&Settings) -> Option<String>,
}

/// Declares [`Settings`] and `ALL`, the table of its keys.
macro_rules! settings {
    ($(#[doc = $description:literal] $name:expr => $field:ident: $type:ty = $default:expr,)+) => {
        /// A node's settings. `docs/settings.md` lists the keys that set them.
        #[derive(Debug, Clone)]
        #[non_exhaustive]
        pub struct Settings {
            /// The file system that the repositories are on.
            pub disk: stoplog_storage::Disk,
            /// What relative repository paths start from.
            pub data_directory: PathBuf,
            /// How long after a commit that nobody waits for a sync begins. It has no key.
            pub sync_interval: Option<std::time::Duration>,
            /// The least time between the background's rounds of freeing space. It has no key.
            pub reclaim_interval: std::time::Duration,
            /// The heap of the FlowFiles that are swapped out together. It has no key.
            pub swap_batch_size: DataSize,
            $(#[doc = $description] pub $field: $type,)+
            pub(super) given: super::Given,
        }

        impl Settings {
            /// The defaults, with the repositories in `data_directory`.
            pub fn new(data_directory: impl Into<PathBuf>) -> Self {
                Self {
                    disk: stoplog_storage::Disk::real(),
                    data_directory: data_directory.into(),
                    // Half of the promised 100 ms, which leaves the other half to the sync itself.
                    sync_interval: Some(std::time::Duration::from_millis(50)),
                    reclaim_interval: std::time::Duration::from_millis(200),
                    swap_batch_size: DataSize::from_mb(1),
                    $($field: $default,)+
                    given: super::Given::default(),
                }
            }
        }

        pub(super) const ALL: &[super::table::Key] = &[$(super::table::Key {
            name: $name,
            description: $description.trim_ascii(),
            set: |settings, text| {
                settings.$field = match text {
                    "" => $default,
                    text => super::table::Value::read(text)?,
                };
                Ok(())
            },
            show: |settings| super::table::Value::show(&settings.$field),
        }),+];
    };
}

pub(super) use settings;

/// A type that a setting can have.
pub(super) trait Value: Sized {
    /// Reads text that is trimmed and not empty.
    fn read(text: &str) -> Result<Self, String>;
    /// The text that anyone may see; `None` if it is unset.
    fn show(&self) -> Option<String>;
}

macro_rules! values {
    ($($($type:ty),+ => $problem:expr;)+) => {$($(
        impl Value for $type {
            fn read(text: &str) -> Result<Self, String> {
                text.parse().map_err(|cause| $problem(text, cause))
            }

            fn show(&self) -> Option<String> {
                Some(self.to_string())
            }
        }
    )+)+};
}

values! {
    DataSize, TimePeriod => |_, cause| format!("{cause}");
    u16, u32, u64, usize => not_a_number;
}

fn not_a_number(text: &str, cause: std::num::ParseIntError) -> String {
    match cause.kind() {
        std::num::IntErrorKind::PosOverflow => format!("{text:?} is too large"),
        _ => format!("{text:?} is not a whole number written in digits alone"),
    }
}

impl Value for bool {
    fn read(text: &str) -> Result<Self, String> {
        text.to_lowercase().parse().map_err(|_| format!("{text:?} is neither true nor false"))
    }

    fn show(&self) -> Option<String> {
        Some(self.to_string())
    }
}

impl Value for String {
    fn read(text: &str) -> Result<Self, String> {
        if text.contains("${") {
            Err(format!("{text:?} holds a placeholder that nothing has filled in"))
        } else if text.starts_with(['"', '\'']) && text.ends_with(['"', '\'']) {
            Err(format!("{text} must be written without quotes"))
        } else {
            Ok(text.to_owned())
        }
    }

    fn show(&self) -> Option<String> {
        Some(self.clone())
    }
}

impl Value for PathBuf {
    fn read(text: &str) -> Result<Self, String> {
        String::read(text).map(Self::from)
    }

    fn show(&self) -> Option<String> {
        Some(self.display().to_string())
    }
}

impl<T: Value> Value for Option<T> {
    fn read(text: &str) -> Result<Self, String> {
        T::read(text).map(Some)
    }

    fn show(&self) -> Option<String> {
        self.as_ref()?.show()
    }
}

/// A server's address. It has no login in it, since messages show it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UrlSetting(pub String);

impl Value for UrlSetting {
    fn read(text: &str) -> Result<Self, String> {
        match text.contains('@') {
            true => Err("the address must not hold a user name or a password".to_owned()),
            false => String::read(text).map(Self),
        }
    }

    fn show(&self) -> Option<String> {
        self.0.show()
    }
}

/// The value of a setting that is never shown or logged.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretSetting(String);

impl SecretSetting {
    const HIDDEN: &str = "(hidden)";

    /// The secret itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for SecretSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::HIDDEN)
    }
}

impl Value for SecretSetting {
    fn read(text: &str) -> Result<Self, String> {
        Ok(Self(text.to_owned()))
    }

    fn show(&self) -> Option<String> {
        Some(Self::HIDDEN.to_owned())
    }
}
