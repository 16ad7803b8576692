#![doc = include_str!("../README.md")]

mod access;
mod avro;
mod csv;
mod error;
mod json;
mod limits;
mod model;
mod path;
mod processors;
mod query;
mod registry;
mod service;
mod splice;
mod window;

#[doc(hidden)]
pub use csv::Verbatim;
pub use error::{Quoted, RecordError};
pub use model::number::Digits;
pub use model::{
    DataType, Enumeration, Field, Fixed, Formats, Record, Schema, Text, TimeUnit, Value,
};
pub use service::{
    Place, ReaderFactory, ReaderService, RecordEncoder, RecordOutput, RecordReader, Stream,
    WriterFactory, WriterService, Written,
};
use stoplog_api::ExtensionRegistry;

/// Adds this crate's processors and services.
pub fn register(registry: &mut ExtensionRegistry) {
    registry.add_service(avro::reader::descriptor());
    registry.add_service(avro::writer::descriptor());
    registry.add_service(csv::reader::descriptor());
    registry.add_service(csv::writer::descriptor());
    registry.add_service(json::reader::descriptor());
    registry.add_service(json::writer::descriptor());
    registry.add_service(registry::descriptor());
    registry.add_processor(processors::convert::descriptor());
    registry.add_processor(processors::merge::descriptor());
    registry.add_processor(processors::query::descriptor());
    registry.add_processor(processors::split::descriptor());
    registry.add_processor(processors::update::descriptor());
}
