//! Stoplog's REST API: NiFi's `/nifi-api`, its login and its metrics.

mod access;
mod error;
mod extract;
mod flow;
pub mod format;
mod observe;
mod queues;
mod routes;
mod state;

pub use access::Role;
pub use error::ApiError;
pub use routes::{openapi, router};
pub use state::State;
