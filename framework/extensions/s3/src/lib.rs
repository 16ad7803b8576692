#![doc = include_str!("../README.md")]

mod batch;
mod bucket;
mod client;
mod credentials;
mod fault;
mod fetch;
mod list;
mod put;

use stoplog_api::ExtensionRegistry;

/// Adds this crate's processors and its service.
pub fn register(registry: &mut ExtensionRegistry) {
    registry.add_processor(put::descriptor());
    registry.add_processor(list::descriptor());
    registry.add_processor(fetch::descriptor());
    registry.add_service(credentials::descriptor());
}
