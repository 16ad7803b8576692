//! JsonTreeReader and JsonRecordSetWriter.
//!
//! `serde_json` is not used because it gives a number's digits only under a feature that would
//! change it for the whole program.

mod lexer;
pub(crate) mod reader;
mod shape;
mod values;
pub(crate) mod writer;

pub(crate) use values::from_text;
pub(crate) use writer::to_text;
