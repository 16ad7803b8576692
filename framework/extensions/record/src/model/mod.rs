//! Records, their values and their schemas.

mod convert;
mod infer;
pub(crate) mod number;
mod schema;
mod value;

pub use convert::Formats;
pub(crate) use infer::Scalars;
pub use schema::{DataType, Enumeration, Field, Fixed, Schema, TimeUnit};
pub use value::{Record, Text, Value};
