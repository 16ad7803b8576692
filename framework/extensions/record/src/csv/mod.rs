//! CSVReader and CSVRecordSetWriter.

mod bytes;
mod dialect;
pub(crate) mod reader;
mod row;
pub(crate) mod writer;

pub use dialect::Verbatim;
