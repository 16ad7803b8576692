//! Who may call which route.
//!
//! The read-only credential may use every `GET` outside [`FLOWFILE_PATHS`], and nothing else. A
//! route that differs says so: `.routes(routes!(handler).operator_only())`.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use utoipa::openapi::PathItem;
use utoipa::openapi::path::Operation;
use utoipa_axum::router::UtoipaMethodRouter;

use crate::{ApiError, State};

/// The paths that start like this show FlowFiles' attributes or content.
const FLOWFILE_PATHS: [&str; 2] = ["/nifi-api/flowfile-queues", "/nifi-api/provenance"];
/// The OpenAPI extension that holds an operation's [`Access`].
const EXTENSION: &str = "x-stoplog-access";

/// Which credential a caller has shown. Handlers can take it as an argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// May do anything.
    Operator,
    /// May change nothing, and read neither content nor attributes.
    ReadOnly,
}

impl FromRequestParts<State> for Role {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &State) -> Result<Self, ApiError> {
        let role = parts.extensions.get().copied();
        role.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "log in first"))
    }
}

/// The least that a route asks of its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Open,
    ReadOnly,
    Operator,
}

impl Access {
    fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::ReadOnly => "read-only",
            Self::Operator => "operator",
        }
    }

    pub(crate) fn of(method: &Method, path: &str, operation: &Operation) -> Self {
        let marked = operation.extensions.as_ref().and_then(|all| all.get(EXTENSION)?.as_str());
        let all = [Self::Open, Self::ReadOnly, Self::Operator];
        let is_harmless =
            method == Method::GET && !FLOWFILE_PATHS.iter().any(|start| path.starts_with(start));
        let default = if is_harmless { Self::ReadOnly } else { Self::Operator };
        all.into_iter().find(|access| Some(access.name()) == marked).unwrap_or(default)
    }

    pub(crate) fn mark(self, operation: &mut Operation) {
        let extensions = operation.extensions.get_or_insert_default();
        extensions.insert(EXTENSION.to_owned(), self.name().into());
    }
}

pub(crate) fn operations(item: &mut PathItem) -> impl Iterator<Item = (Method, &mut Operation)> {
    [
        (Method::GET, &mut item.get),
        (Method::POST, &mut item.post),
        (Method::PUT, &mut item.put),
        (Method::PATCH, &mut item.patch),
        (Method::DELETE, &mut item.delete),
    ]
    .into_iter()
    .filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

/// Overrides the default for all the handlers of one `routes!`.
pub(crate) trait Restrict: Sized {
    fn with_access(self, access: Access) -> Self;

    /// For a `GET` that shows content, attributes or anything else that monitoring must not see.
    fn operator_only(self) -> Self {
        self.with_access(Access::Operator)
    }

    /// For a route that changes nothing and shows neither content nor attributes.
    fn allow_read_only(self) -> Self {
        self.with_access(Access::ReadOnly)
    }
}

impl<S> Restrict for UtoipaMethodRouter<S> {
    fn with_access(mut self, access: Access) -> Self {
        let all = self.1.paths.values_mut().flat_map(operations);
        all.for_each(|(_, operation)| access.mark(operation));
        self
    }
}
