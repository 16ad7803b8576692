//! NiFi's FlowFile v3 packages: FlowFiles with their attributes, one after another in a stream.
//!
//! A record is `NiFiFF3`, the number of attributes, each name and value after its length, the
//! content's length in eight bytes, and the content. Numbers are big-endian. A count or length
//! below 65,535 takes two bytes, and any other `FF FF` and four more.
//!
//! ```
//! use std::io::Read;
//! use stoplog_api::package::{PackageReader, PackageWriter};
//! use stoplog_api::{Attributes, SizeLimits};
//!
//! let mut writer = PackageWriter::new(Vec::new());
//! writer.write_record(&Attributes::from_iter([("filename", "a.txt")]), 5, &b"hello"[..])?;
//! let package = writer.into_inner();
//!
//! let mut reader = PackageReader::new(&package[..], SizeLimits::default());
//! while let Some(record) = reader.next_record()? {
//!     assert_eq!(record.attributes, [("filename", "a.txt")]);
//!     let mut content = String::new();
//!     reader.read_to_string(&mut content)?;
//!     assert_eq!(content, "hello");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::io;

pub use reader::{PackageReader, Record};
pub use writer::PackageWriter;

use crate::TooLarge;

/// The media type of a package.
pub const MEDIA_TYPE: &str = "application/flowfile-v3";

/// The most attributes that one record may have. Empty ones weigh nothing under the size rule,
/// but they do take memory.
pub const MAX_ATTRIBUTES: u64 = 100_000;

const MAGIC: &[u8; 7] = b"NiFiFF3";
/// In place of a two-byte length, says that a four-byte one follows.
const LONG_LENGTH: u16 = u16::MAX;

/// Why a package cannot be read, and where.
#[derive(Debug, thiserror::Error)]
#[error("FlowFile v3 package, record {record}, byte {offset}: {cause}")]
pub struct PackageError {
    /// The record, counted from 1.
    pub record: u64,
    /// Where the faulty field starts or the input ended, counted from the start of the package.
    pub offset: u64,
    /// What is wrong there.
    pub cause: PackageFault,
}

/// What can be wrong in a package.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PackageFault {
    /// Something else stands where a record should begin.
    #[error("the record does not begin with 'NiFiFF3'")]
    NotARecord,
    /// The input ends in this part of a record.
    #[error("the package ends in the middle of {0}")]
    EndsEarly(&'static str),
    /// The record has no attribute, which NiFi refuses too.
    #[error("the record has no attributes")]
    NoAttributes,
    /// The record claims this many attributes, more than [`MAX_ATTRIBUTES`].
    #[error("the record has {0} attributes, over the fixed limit of {MAX_ATTRIBUTES}")]
    TooManyAttributes(u64),
    /// This part of a record is not text.
    #[error("{0} is not UTF-8")]
    NotUtf8(&'static str),
    /// The lengths that the record claims are over a limit.
    #[error(transparent)]
    TooLarge(TooLarge),
    /// The input failed.
    #[error(transparent)]
    Io(io::Error),
}
