//! HandleHttpRequest and HandleHttpResponse: a request waits for the answer that the flow makes.
//!
//! They serve connections as ListenHTTP does, with its limits.

mod attributes;
pub(crate) mod map;
pub(crate) mod request;
pub(crate) mod response;

/// The attribute that ties a FlowFile to its waiting request.
const IDENTIFIER: &str = "http.context.identifier";
