#![doc = include_str!("../README.md")]

mod compress;
mod guards;
mod gzip;
mod hash;
mod identify;
mod merge;
mod unpack;

use stoplog_api::ExtensionRegistry;

const TAR_TYPE: &str = "application/x-tar";
const ZIP_TYPE: &str = "application/zip";
const UNKNOWN_TYPE: &str = "application/octet-stream";

/// Adds this crate's processors.
pub fn register(registry: &mut ExtensionRegistry) {
    registry.add_processor(compress::descriptor());
    registry.add_processor(hash::descriptor());
    registry.add_processor(identify::descriptor());
    registry.add_processor(merge::descriptor());
    registry.add_processor(unpack::descriptor());
}
