//! Which FlowFiles a request is about. What is not understood is refused, since to ignore a
//! condition would be to drop more than was meant.

use std::collections::{BTreeMap, BTreeSet};

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use stoplog_framework::Selection;
use utoipa::ToSchema;

use crate::error::ApiResult;
use crate::extract::{Json, Query};
use crate::{ApiError, State};

/// What NiFi's clients may add to any query.
const CLUSTER_PARAMETERS: [&str; 2] = ["clusterNodeId", "disconnectedNodeAcknowledged"];

/// A FlowFile must meet every condition. With none, all are meant.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SelectionDTO {
    /// It has one of these uuids. An empty list selects nothing.
    #[serde(deserialize_with = "never_null", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    uuids: Option<BTreeSet<String>>,
    /// It has each of these attributes with exactly that value.
    attributes: BTreeMap<String, String>,
}

fn never_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<BTreeSet<String>>, D::Error> {
    BTreeSet::deserialize(input).map(Some)
}

impl From<SelectionDTO> for Selection {
    fn from(SelectionDTO { uuids, attributes }: SelectionDTO) -> Self {
        Self { uuids, attributes: attributes.into_iter().collect() }
    }
}

async fn parameters(parts: &mut Parts, state: &State) -> ApiResult<Vec<(String, String)>> {
    let Query(mut pairs) = Query::<Vec<(String, String)>>::from_request_parts(parts, state).await?;
    pairs.retain(|(name, _)| !CLUSTER_PARAMETERS.contains(&name.as_str()));
    Ok(pairs)
}

/// A JSON body that may be left out, of a request that takes nothing in its query.
pub(super) struct OptionalJson<T>(pub(super) T);

impl<T: DeserializeOwned + Default> FromRequest<State> for OptionalJson<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &State) -> ApiResult<Self> {
        let (mut parts, body) = request.into_parts();
        if let Some((name, _)) = parameters(&mut parts, state).await?.first() {
            return Err(ApiError::bad_field(name, "this request takes its conditions in the body"));
        }
        let bytes = Bytes::from_request(Request::from_parts(parts.clone(), body), state).await;
        let bytes =
            bytes.map_err(|refusal| ApiError::new(refusal.status(), refusal.body_text()))?;
        if bytes.is_empty() {
            return Ok(Self(T::default()));
        }
        // Serde would take an empty list for an object with no conditions.
        let shape = serde_json::from_slice::<Value>(&bytes).unwrap_or_default();
        if shape.is_array() || shape["select"].is_array() {
            return Err(ApiError::bad_field("select", r#"write {"select": {"uuids": […]}}"#));
        }
        let Json(value) =
            Json::from_request(Request::from_parts(parts, bytes.into()), state).await?;
        Ok(Self(value))
    }
}

/// `?uuid=…&attribute=NAME=VALUE`, each of which may be repeated.
pub(super) struct SelectionQuery(pub(super) Selection);

impl FromRequestParts<State> for SelectionQuery {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &State) -> ApiResult<Self> {
        let mut selection = Selection::default();
        for (name, text) in parameters(parts, state).await? {
            match (name.as_str(), text.split_once('=')) {
                ("uuid", _) => drop(selection.uuids.get_or_insert_default().insert(text)),
                ("attribute", Some((name, value))) => {
                    selection.attributes.push((name.to_owned(), value.to_owned()));
                }
                _ => {
                    return Err(ApiError::bad_field(
                        name,
                        "write uuid=UUID or attribute=NAME=VALUE",
                    ));
                }
            }
        }
        Ok(Self(selection))
    }
}
