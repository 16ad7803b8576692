//! Records for Stoplog, under NiFi's names: readers and writers of CSV, JSON and Avro, and
//! ConvertRecord, SplitRecord, MergeRecord, UpdateRecord and QueryRecord.
//!
//! A processor of another crate asks for a [`ReaderService`] or a [`WriterService`] in its
//! properties. It reads each [`Record`] from a [`RecordReader`] into one buffer, and writes
//! through a [`RecordOutput`]. A new format implements [`ReaderFactory`] or [`WriterFactory`].
//!
//! ```
//! use stoplog_api::{FlowFile, ProcessSession};
//! use stoplog_record::{ReaderService, Record, RecordError, Value};
//!
//! fn total(
//!     service: &ReaderService,
//!     session: &mut dyn ProcessSession,
//!     flowfile: &FlowFile,
//! ) -> Result<f64, RecordError> {
//!     let schema = service.schema_in(session, flowfile)?;
//!     let mut reader = service.open_in(session, flowfile, &schema)?;
//!     let (mut record, mut total) = (Record::new(schema), 0.0);
//!     while reader.read(&mut record)? {
//!         let amount = record.get("amount").and_then(Value::as_f64);
//!         total += amount.ok_or_else(|| format!("{}: there is no amount", reader.place()))?;
//!     }
//!     Ok(total)
//! }
//! ```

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
