//! JsonTreeReader and JsonRecordSetWriter.
//!
//! `serde_json` is not used because it cannot be asked for an array's next element, only push them
//! all into a visitor, and has no limit on a string and no comments. It also rounds long numbers,
//! unless each level is parsed again as raw text or a feature changes it for the whole program.

mod lexer;
pub(crate) mod reader;
mod shape;
mod values;
pub(crate) mod writer;

pub(crate) use values::from_text;
pub(crate) use writer::to_text;
