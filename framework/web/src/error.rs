//! Refusals and failures, as plain text under NiFi's status codes.

use std::fmt::Display;

use axum::extract::multipart::MultipartError;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use stoplog_framework::cluster::ClusterError;
use stoplog_framework::{EditError, NodeError, PastError};
use stoplog_provenance::ProvenanceError;

pub(crate) type ApiResult<T> = Result<T, ApiError>;

/// Why a request was not carried out.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The status of the reply.
    pub status: StatusCode,
    /// Its body.
    pub message: String,
}

impl ApiError {
    /// An error with any status.
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    /// 400: a bad argument, or a stale revision.
    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// 400, naming the field or parameter.
    pub fn bad_field(field: impl Display, problem: impl Display) -> Self {
        Self::bad_request(format_args!("{field}: {problem}"))
    }

    /// 404: there is no `kind` of thing, such as a processor, with this identifier.
    pub fn not_found(kind: impl Display, identifier: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, format_args!("there is no {kind} '{identifier}'"))
    }

    /// 409: not in this state.
    pub fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    /// 503: not now.
    pub fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// 500: the node's fault, which is also logged.
    pub fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        if self.status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::error!("a request to the REST API failed: {self}");
        }
        (self.status, self.message).into_response()
    }
}

impl From<NodeError> for ApiError {
    fn from(error: NodeError) -> Self {
        if error.is_full() { Self::unavailable(error) } else { Self::internal(error) }
    }
}

impl From<ProvenanceError> for ApiError {
    fn from(error: ProvenanceError) -> Self {
        NodeError::from(error).into()
    }
}

impl From<EditError> for ApiError {
    fn from(error: EditError) -> Self {
        match error {
            EditError::NotFound { .. } => Self::new(StatusCode::NOT_FOUND, error),
            EditError::Invalid(_) => Self::bad_request(error),
            EditError::Node(cause) => cause.into(),
            EditError::Cluster(ref cause) => Self::new(Self::from(cause.clone()).status, error),
            _ => Self::conflict(error),
        }
    }
}

impl From<ClusterError> for ApiError {
    fn from(error: ClusterError) -> Self {
        match error {
            ClusterError::Conflict | ClusterError::Refused(_) => Self::conflict(error),
            ClusterError::Node(cause) => cause.into(),
            _ => Self::unavailable(error),
        }
    }
}

impl From<PastError> for ApiError {
    fn from(error: PastError) -> Self {
        match error {
            PastError::NoInput | PastError::ContentGone => Self::new(StatusCode::NOT_FOUND, error),
            PastError::NoRoom(_) => Self::unavailable(error),
            PastError::Node(cause) => cause.into(),
            _ => Self::conflict(error),
        }
    }
}

impl From<MultipartError> for ApiError {
    fn from(error: MultipartError) -> Self {
        Self::new(error.status(), error.body_text())
    }
}
