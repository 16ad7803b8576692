#![doc = include_str!("../README.md")]

mod about;
mod access;
mod cluster;
mod error;
mod extract;
mod flow;
pub mod format;
mod login;
mod observe;
mod queues;
mod routes;
mod server;
mod state;

pub use access::Role;
pub use error::ApiError;
pub use login::{Login, Logins};
pub use queues::records;
pub use routes::{openapi, router};
pub use server::files::LocalAccess;
pub use server::{Server, ServerError, cryptography};
pub use state::State;
