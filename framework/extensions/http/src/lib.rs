#![doc = include_str!("../README.md")]

mod headers;
mod invoke;
mod listen;
mod tls;

pub use listen::ListenLimits;
use stoplog_api::ExtensionRegistry;
pub use tls::{ClientCertificates, Pem, SslContext};

/// Adds this crate's processors and services.
pub fn register(registry: &mut ExtensionRegistry) {
    register_with(registry, ListenLimits::default());
}

/// Like [`register`], with other limits for each ListenHTTP and HandleHttpRequest.
pub fn register_with(registry: &mut ExtensionRegistry, limits: ListenLimits) {
    registry.add_processor(invoke::descriptor());
    registry.add_processor(listen::descriptor(limits));
    registry.add_processor(listen::exchange::request::descriptor(limits));
    registry.add_processor(listen::exchange::response::descriptor());
    registry.add_service(listen::exchange::map::descriptor());
    tls::descriptors().into_iter().for_each(|service| registry.add_service(service));
}
