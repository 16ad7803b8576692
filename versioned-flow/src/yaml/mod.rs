//! The YAML form of a flow.
//!
//! Text passes [`limits`], and [`load`](mod@load) makes it a tree of nodes that know their places.
//! [`read`](mod@read) makes components of those, and [`resolve`] turns names into identifiers. The
//! tables in [`fields`] say what each kind of component has, for reading and for
//! [`write`](mod@write) alike.

mod emit;
mod fields;
mod limits;
mod load;
mod read;
mod resolve;
mod scanner;
mod schema;
mod values;
mod write;

pub(crate) use fields::{CHILDREN, Record, has_field};
pub(crate) use limits::{MAX_DEPTH, too_deep};
pub(crate) use load::load;
pub(crate) use read::read;
pub use schema::json_schema;
pub use write::write_yaml;
