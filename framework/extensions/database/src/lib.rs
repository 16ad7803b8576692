#![doc = include_str!("../README.md")]

mod address;
mod arguments;
mod driver;
mod error;
mod execute;
mod fit;
mod pool;
mod put_record;
mod put_sql;
mod sink;
mod sql;
mod table;
mod time;

use stoplog_api::ExtensionRegistry;

/// Adds this crate's processors and services.
pub fn register(registry: &mut ExtensionRegistry) {
    pool::descriptors().into_iter().for_each(|service| registry.add_service(service));
    execute::descriptors().into_iter().for_each(|processor| registry.add_processor(processor));
    registry.add_processor(put_record::descriptor());
    registry.add_processor(put_sql::descriptor());
}
