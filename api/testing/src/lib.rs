//! Runs one processor in memory, for its tests.
//!
//! A [`TestRunner`] stands in for the engine. Its process sessions hold the processor to their
//! contract and to the size limits, and a test can make them fail, stall or push back.
//!
//! ```
//! use std::sync::Arc;
//! use stoplog_api::*;
//! use stoplog_testing::TestRunner;
//!
//! struct Stamp;
//!
//! impl Processor for Stamp {
//!     fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
//!         let Some(mut flowfile) = session.get()? else { return Ok(()) };
//!         session.put_attribute(&mut flowfile, "seen", "yes")?;
//!         session.transfer(flowfile, "success")
//!     }
//! }
//!
//! let descriptor = ProcessorDescriptor {
//!     type_name: "org.example.Stamp",
//!     description: "Marks each FlowFile as seen.",
//!     properties: Properties { declared: &[], dynamic: None },
//!     relationships: |_| vec![RelationshipDescriptor::new("success", "Every FlowFile.")],
//!     activation: Activation::Input,
//!     supports_batching: true,
//!     serial: false,
//!     routes: false,
//!     start: Arc::new(|_| Ok(Box::new(Stamp))),
//! };
//! let runner = TestRunner::start(&descriptor, &[])?;
//! runner.enqueue(&[("filename", "a.txt")], b"hello");
//! runner.run()?;
//! assert_eq!(runner.take("success")[0].attribute("seen"), Some("yes"));
//! # Ok::<(), ProcessError>(())
//! ```

mod content;
mod context;
mod node;
#[cfg(unix)]
mod programs;
mod runner;
mod server;
mod session;
mod setup;

pub use node::{Conditions, Observed, Output};
#[cfg(unix)]
pub use programs::{OpenSsh, Postgres};
pub use runner::{TestRunner, assert_has};
pub use server::{Relay, Server, certify, eventually};
pub use setup::Setup;
