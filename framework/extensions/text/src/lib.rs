#![doc = include_str!("../README.md")]

mod decoded;
mod extract_text;
mod replace_text;
mod route_on_content;
mod route_text;
mod split_text;

use stoplog_api::ExtensionRegistry;

const MATCHED: &str = "matched";
const UNMATCHED: &str = "unmatched";

/// Adds this crate's processors.
pub fn register(registry: &mut ExtensionRegistry) {
    registry.add_processor(extract_text::descriptor());
    registry.add_processor(replace_text::descriptor());
    registry.add_processor(route_on_content::descriptor());
    registry.add_processor(route_text::descriptor());
    registry.add_processor(split_text::descriptor());
}
