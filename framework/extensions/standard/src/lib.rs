//! Stoplog's file, attribute and routing processors, under NiFi's names: GetFile, PutFile,
//! GenerateFlowFile, UpdateAttribute, RouteOnAttribute and LogAttribute.
//!
//! ```
//! use stoplog_api::ExtensionRegistry;
//! use stoplog_testing::TestRunner;
//!
//! let mut registry = ExtensionRegistry::default();
//! stoplog_standard::register(&mut registry);
//!
//! let update = registry.processor("UpdateAttribute").ok_or("not registered")?;
//! let runner = TestRunner::start(update, &[("filename", "${filename}.json")])?;
//! runner.enqueue(&[("filename", "order")], b"{}");
//! runner.run()?;
//! assert_eq!(runner.take("success")[0].attribute("filename"), Some("order.json"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod common;
mod file_text;
mod generate_flowfile;
mod get_file;
mod log_attribute;
mod put_file;
mod route_on_attribute;
mod update_attribute;

use stoplog_api::ExtensionRegistry;
use stoplog_storage::Disk;

/// Adds this crate's processors.
pub fn register(registry: &mut ExtensionRegistry) {
    register_on(registry, Disk::real());
}

/// Like [`register`], with GetFile and PutFile doing all their I/O on `disk`.
pub fn register_on(registry: &mut ExtensionRegistry, disk: Disk) {
    registry.add_processor(generate_flowfile::descriptor());
    registry.add_processor(get_file::descriptor(disk.clone()));
    registry.add_processor(log_attribute::descriptor());
    registry.add_processor(put_file::descriptor(disk));
    registry.add_processor(route_on_attribute::descriptor());
    registry.add_processor(update_attribute::descriptor());
}
