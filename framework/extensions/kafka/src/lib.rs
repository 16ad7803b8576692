#![doc = include_str!("../README.md")]

mod connection;
mod consume;
mod form;
mod publish;

use stoplog_api::ExtensionRegistry;

/// The attribute that holds a message's key.
const KEY: &str = "kafka.key";
/// The attribute that is `true` for a message without a value.
const TOMBSTONE: &str = "kafka.tombstone";

/// Adds this crate's processors and its service.
pub fn register(registry: &mut ExtensionRegistry) {
    registry.add_service(connection::descriptor());
    for processor in publish::descriptors().into_iter().chain(consume::descriptors()) {
        registry.add_processor(processor);
    }
}
