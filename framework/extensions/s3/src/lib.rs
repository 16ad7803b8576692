//! Stoplog's processors for Amazon S3 and the stores that imitate it, under NiFi's names:
//! PutS3Object, ListS3 and FetchS3Object, with the service that holds their credentials.
//!
//! ```
//! let mut registry = stoplog_api::ExtensionRegistry::default();
//! stoplog_s3::register(&mut registry);
//! assert!(registry.processor("PutS3Object").is_some());
//! ```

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
