#![doc = include_str!("../README.md")]

mod cache;
mod command;
mod control_rate;
mod duplicate_flowfile;
mod fetch_file;
mod files;
mod generate_flowfile;
mod get_file;
mod list_file;
mod log_attribute;
mod log_message;
mod lookup;
mod put_file;
mod retry_flowfile;
mod route_on_attribute;
mod tail_file;
mod update_attribute;

use stoplog_api::ExtensionRegistry;
use stoplog_storage::Disk;

/// How many FlowFiles a processor that works on attributes takes in one trigger.
const ATTRIBUTE_BATCH: usize = 256;

/// Adds this crate's processors and services.
pub fn register(registry: &mut ExtensionRegistry) {
    register_on(registry, Disk::real());
}

/// Like [`register`], with the file processors doing all their I/O on `disk`.
pub fn register_on(registry: &mut ExtensionRegistry, disk: Disk) {
    let processors = [
        command::descriptor(),
        control_rate::descriptor(),
        duplicate_flowfile::descriptor(),
        fetch_file::descriptor(disk.clone()),
        generate_flowfile::descriptor(),
        get_file::descriptor(disk.clone()),
        list_file::descriptor(disk.clone()),
        log_attribute::descriptor(),
        log_message::descriptor(),
        lookup::descriptor(),
        put_file::descriptor(disk.clone()),
        retry_flowfile::descriptor(),
        route_on_attribute::descriptor(),
        tail_file::descriptor(disk),
        update_attribute::descriptor(),
    ];
    processors.into_iter().for_each(|processor| registry.add_processor(processor));
    registry.add_service(lookup::service());
    cache::register(registry);
}
