//! NiFi's JSON.
//!
//! [`load`](mod@load) makes a tree of the text and [`envelope`] finds the flow in it.
//! [`adapt`](mod@adapt) gives that the shape of Stoplog's YAML, with the help of [`references`],
//! and [`limits`] leaves out what a connection would inherit. [`write`](mod@write) undoes it all.

mod adapt;
mod envelope;
pub(crate) mod fields;
mod limits;
mod load;
mod references;
mod write;

pub(crate) use adapt::adapt;
pub(crate) use envelope::unwrap;
pub(crate) use limits::inherit_limits;
pub(crate) use load::load;
pub use write::write_json;
