#![doc = include_str!("../README.md")]

mod attributes_to_json;
mod document;
mod evaluate_json_path;
mod jolt;
mod split_json;

use stoplog_api::ExtensionRegistry;

/// Adds this crate's processors.
pub fn register(registry: &mut ExtensionRegistry) {
    registry.add_processor(attributes_to_json::descriptor());
    registry.add_processor(evaluate_json_path::descriptor());
    let jolt = jolt::descriptor();
    registry
        .add_former_name("org.apache.nifi.processors.standard.JoltTransformJSON", jolt.type_name);
    registry.add_processor(jolt);
    registry.add_processor(split_json::descriptor());
}
