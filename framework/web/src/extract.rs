//! Extractors that answer bad input with 400 and the name of the field.

use std::fmt::Display;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::ApiResult;
use crate::{ApiError, State};

/// A JSON body, of a request or a reply.
pub(crate) struct Json<T>(pub(crate) T);

/// The query string.
pub(crate) struct Query<T>(pub(crate) T);

/// The parameters in the path: one value, or a tuple.
pub(crate) struct Path<T>(pub(crate) T);

fn misread(error: &serde_path_to_error::Error<impl Display>, whole: &str) -> ApiError {
    match error.path().to_string().as_str() {
        "." | "?" => ApiError::bad_field(whole, error.inner()),
        field => ApiError::bad_field(field, error.inner()),
    }
}

pub(crate) fn url_encoded<T: DeserializeOwned>(bytes: &[u8], whole: &str) -> ApiResult<T> {
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(bytes));
    serde_path_to_error::deserialize(pairs).map_err(|error| misread(&error, whole))
}

async fn body(request: Request) -> ApiResult<Bytes> {
    let bytes = Bytes::from_request(request, &()).await;
    bytes.map_err(|refusal| ApiError::new(refusal.status(), refusal.body_text()))
}

impl<T: DeserializeOwned> FromRequest<State> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &State) -> ApiResult<Self> {
        let bytes = body(request).await?;
        let mut json = serde_json::Deserializer::from_slice(&bytes);
        let value = serde_path_to_error::deserialize(&mut json);
        let value = value.map_err(|error| misread(&error, "the JSON body"))?;
        json.end().map_err(|error| ApiError::bad_field("the JSON body", error))?;
        Ok(Self(value))
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: DeserializeOwned> FromRequestParts<State> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &State) -> ApiResult<Self> {
        url_encoded(parts.uri.query().unwrap_or_default().as_bytes(), "the query").map(Self)
    }
}

impl<T: DeserializeOwned + Send> FromRequestParts<State> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &State) -> ApiResult<Self> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(value)) => Ok(Self(value)),
            Err(refusal) => Err(ApiError::new(refusal.status(), refusal.body_text())),
        }
    }
}
