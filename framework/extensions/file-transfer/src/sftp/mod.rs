//! SFTP, in version 3, which every server speaks.

mod host_keys;
mod session;
mod ssh;

use stoplog_api::PropertyDescriptor as Property;
use stoplog_api::PropertyKind::{OneOf, Text};
use stoplog_kit::property::{flag, template, without_effect};

use self::session::Session;
use self::ssh::Settings;
use crate::remote::Protocol;

pub(crate) const KEY: Property = template(
    "Private Key Path",
    "A key to log in with, in OpenSSH's, PuTTY's or a PEM format. It is tried before the password.",
);
pub(crate) const PASSPHRASE: Property =
    template("Private Key Passphrase", "Its passphrase.").sensitive();
const HOST_KEY_FILE: Property = Property::new(
    "Host Key File",
    Text,
    "A `known_hosts` file with the server's key. Without one, the user's and the system's are read.",
);
const STRICT: Property = flag(
    "Strict Host Key Checking",
    true,
    "If false, and without `Host Key File`, any server is believed. That is NiFi's default.",
);
const COMPRESSION: Property =
    flag("Use Compression", false, "Whether the connection is compressed.");
const NEGOTIATION: Property = Property::new(
    "Algorithm Negotiation",
    OneOf(&["DEFAULT", "CUSTOM"]),
    "With `DEFAULT`, the following lists have no effect.",
);
const CIPHERS: Property = template("Ciphers Allowed", "Their names in SSH, with commas between.");
const HOST_KEYS: Property = template("Key Algorithms Allowed", "The same for host keys.");
const EXCHANGES: Property =
    template("Key Exchange Algorithms Allowed", "The same for key exchange.");
const MACS: Property = template("Message Authentication Codes Allowed", "The same for MACs.");

pub(crate) static SFTP: Protocol = Protocol {
    scheme: "sftp",
    port: "22",
    is_ssh: true,
    properties: &[
        KEY,
        PASSPHRASE,
        HOST_KEY_FILE,
        STRICT,
        COMPRESSION,
        NEGOTIATION,
        CIPHERS,
        HOST_KEYS,
        EXCHANGES,
        MACS,
        without_effect(
            "Send Keep Alive On Timeout",
            "Has no effect, as a kept connection is checked before it is used.",
        ),
    ],
    connector: |context, timeouts| {
        let settings = Settings::read(context, timeouts)?;
        Ok(Box::new(move |login| Ok(Box::new(Session::open(&settings, login)?))))
    },
};
