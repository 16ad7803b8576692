//! CSVReader and CSVRecordSetWriter.

mod dialect;
pub(crate) mod reader;
mod row;
pub(crate) mod writer;
