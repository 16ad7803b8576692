//! Every answer but "received".

use std::error::Error;
use std::fmt::Display;
use std::io::{self, ErrorKind};

use axum::http::StatusCode;
use axum::http::header::{CONNECTION, HeaderValue, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use stoplog_api::package::{PackageError, PackageFault};
use stoplog_api::{ProcessError, TooLarge};

use super::intake::Intake;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) message: String,
    /// A failure of the node's own. It may name files, so it is for the log and not the sender.
    pub(super) fault: Option<String>,
}

/// An error and all that led to it. `source` alone steps over what an [`io::Error`] wraps.
fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> + Clone {
    std::iter::successors(Some(error), |&error| {
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(ProcessError::Io(inner)), _) => Some(inner),
            (Some(ProcessError::TooLarge(inner)), _) => Some(inner),
            (Some(ProcessError::Repository(inner)), _) => Some(&**inner),
            (_, Some(wrapper)) => io::Error::get_ref(wrapper).map(|inner| inner as _),
            _ => error.source(),
        }
    })
}

impl Refusal {
    pub(super) fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string(), fault: None }
    }

    pub(super) fn malformed(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub(super) fn stopping() -> Self {
        Self::unavailable("the listener is stopping")
    }

    /// A connection whose body was not read cannot be kept.
    pub(super) fn answer(self, intake: &Intake, is_body_read: bool) -> Response {
        if let Some(fault) = &self.fault {
            intake.log_fault(fault);
        }
        let mut response = self.into_response();
        if !is_body_read {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    /// For an error from a process session or from a writer of content.
    pub(super) fn not_stored(error: &(dyn Error + 'static)) -> Self {
        if let Some(too_large) = causes(error).find_map(<dyn Error>::downcast_ref::<TooLarge>) {
            return too_large.clone().into();
        }
        if let Some(ProcessError::NoRoom(reason)) =
            causes(error).find_map(<dyn Error>::downcast_ref)
        {
            return Self::unavailable(reason);
        }
        let mut kinds = causes(error).filter_map(<dyn Error>::downcast_ref).map(io::Error::kind);
        let refusal = if kinds
            .any(|kind| matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
        {
            Self::new(StatusCode::INSUFFICIENT_STORAGE, "the node's disk is full")
        } else {
            Self::unavailable("the node could not store the data; its log says why")
        };
        Self { fault: Some(error.to_string()), ..refusal }
    }

    /// For an error from reading a body, through gzip or a package or neither.
    pub(super) fn not_read(error: io::Error) -> Self {
        let error = match error.downcast::<PackageError>() {
            Ok(malformed) => return malformed.into(),
            Err(error) => error,
        };
        error.downcast().unwrap_or_else(Self::malformed)
    }
}

impl From<TooLarge> for Refusal {
    fn from(cause: TooLarge) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
    }
}

impl From<ProcessError> for Refusal {
    fn from(cause: ProcessError) -> Self {
        Self::not_stored(&cause)
    }
}

impl From<PackageError> for Refusal {
    fn from(error: PackageError) -> Self {
        match error.cause {
            PackageFault::Io(cause) => Self::not_read(cause),
            PackageFault::TooLarge(_) | PackageFault::TooManyAttributes(_) => {
                Self::new(StatusCode::PAYLOAD_TOO_LARGE, error)
            }
            _ => Self::malformed(error),
        }
    }
}

/// Lets a refusal pass through readers, for [`Refusal::not_read`] to find.
impl From<Refusal> for io::Error {
    fn from(refusal: Refusal) -> Self {
        Self::other(refusal)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, self.message + "\n").into_response();
        let headers = response.headers_mut();
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if self.status.is_server_error() {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}
