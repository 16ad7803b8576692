//! NiFi's properties for a proxy, none of which is supported.

use stoplog_api::{PropertyDescriptor as Property, PropertyKind};

/// The service that holds a proxy's settings.
pub const SERVICE: Property =
    setting("Proxy Configuration Service").formerly(&["proxy-configuration-service"]);

/// One of the settings that a processor had before there was that service.
pub const fn setting(name: &'static str) -> Property {
    Property::new(name, PropertyKind::Unsupported("connections are made directly"), "For a proxy.")
}
