//! FTP, with TLS from the start or after `AUTH TLS` (RFC 4217), or without.

mod control;
mod lines;
mod listing;

use stoplog_api::PropertyKind::{OneOf, Unsupported};
use stoplog_api::{ProcessError, PropertyDescriptor as Property};
use stoplog_http::SslContext;
use stoplog_kit::Context;
use stoplog_kit::property::{choice, without_effect};

use self::control::Control;
use crate::remote::{Protocol, Timeouts};

const TLS: Property = Property::new(
    "TLS Mode",
    OneOf(&["Explicit", "Implicit"]),
    "Turns on FTPS, which NiFi does not have: after `AUTH TLS`, or from the first byte. With an \
     `SSL Context Service` the default is `Explicit`.",
);
const CONNECTION_MODE: Property = choice(
    "Connection Mode",
    &["Passive", "Active"],
    "With `Active`, the server connects back for each transfer.",
);
const TRANSFER_MODE: Property = choice(
    "Transfer Mode",
    &["Binary", "ASCII"],
    "With `ASCII`, lines end in LF in the flow, and as is usual there on the server.",
);

pub(crate) static FTP: Protocol = Protocol {
    scheme: "ftp",
    port: "21",
    is_ssh: false,
    properties: &[
        TLS,
        SslContext::PROPERTY,
        CONNECTION_MODE,
        TRANSFER_MODE,
        without_effect("Internal Buffer Size", "Has no effect."),
        without_effect("Use UTF-8 Encoding", "Has no effect, as names are always UTF-8.")
            .formerly(&["ftp-use-utf8"]),
        Property::new(
            "Use Compression",
            Unsupported("transfers are not compressed"),
            "For `MODE Z`.",
        )
        .default("false"),
    ],
    connector: |context, timeouts| {
        let settings = Settings::read(context, timeouts)?;
        Ok(Box::new(move |login| Ok(Box::new(Control::open(&settings, login)?))))
    },
};

struct Settings {
    timeouts: Timeouts,
    tls: Option<SslContext>,
    is_implicit: bool,
    is_active: bool,
    is_text: bool,
}

impl Settings {
    fn read(context: &Context, timeouts: Timeouts) -> Result<Self, ProcessError> {
        let by_default = || context.property(TLS.name).map(|_| SslContext::default());
        Ok(Self {
            timeouts,
            tls: SslContext::of(&**context)?.or_else(by_default),
            is_implicit: context.is(TLS.name, "Implicit"),
            is_active: context.is(CONNECTION_MODE.name, "Active"),
            is_text: context.is(TRANSFER_MODE.name, "ASCII"),
        })
    }
}
