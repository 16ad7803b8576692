//! Avro: its schema language, AvroReader and AvroRecordSetWriter.
//!
//! The binary encoding is read straight into records and written straight from them. The
//! `apache-avro` crate first builds its own tree, with a copy of every field's name, and so takes
//! twice as long to copy a file. Its limit on memory is also one for the whole process.

mod codec;
mod decode;
mod encode;
mod parse;
mod print;
pub(crate) mod reader;
pub(crate) mod writer;

use stoplog_api::PropertyDescriptor as Property;
use stoplog_api::PropertyKind::Integer;

const MAGIC: &[u8; 4] = b"Obj\x01";
const SCHEMA_KEY: &str = "avro.schema";
const CODEC_KEY: &str = "avro.codec";
const SECONDS_A_DAY: i64 = 86_400;

/// What ends each block of a file.
type Marker = [u8; 16];

const CACHE_SIZE: Property =
    Property::new("Cache Size", Integer(0, i64::MAX), "No effect: the cache is bounded by size.")
        .default("1000")
        .formerly(&["cache-size"]);
