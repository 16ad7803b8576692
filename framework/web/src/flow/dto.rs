//! What NiFi's entities have in common. In a request, a field that is absent or null changes nothing.

use std::fmt::Display;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};
use stoplog_api::flow::{OtherFields, Position};
use utoipa::ToSchema;

use crate::ApiError;
use crate::error::ApiResult;

/// What stands in a reply for a secret. Sent back, it leaves the secret as it is.
pub(super) const MASK: &str = "********";
const LONGEST_CLIENT_ID: usize = 256;

/// Declares an object whose fields are all optional. Those under `reply` are ignored in requests.
macro_rules! dto {
    ($(#[$about:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* }
     $(reply { $($(#[$shown_meta:meta])* $shown:ident: $shown_type:ty,)* })?) => {
        $(#[$about])*
        #[derive(Default, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub(in crate::flow) struct $name {
            $($(#[$meta])*
            #[serde(skip_serializing_if = "Option::is_none")]
            pub(in crate::flow) $field: Option<$type>,)*
            $($($(#[$shown_meta])*
            #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "crate::flow::dto::ignored")]
            #[schema(read_only)]
            pub(in crate::flow) $shown: Option<$shown_type>,)*)?
        }
    };
}
pub(super) use dto;

pub(super) fn ignored<'de, D: Deserializer<'de>, T>(input: D) -> Result<Option<T>, D::Error> {
    serde::de::IgnoredAny::deserialize(input).map(|_| None)
}

/// For Stoplog's own settings, of which NiFi's clients send no null by accident.
pub(super) fn null_clears<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Some(Option::deserialize(input)?.unwrap_or_default()))
}

dto! {
    /// A change is accepted if it names the present version, or comes from the last writer.
    RevisionDto {
        version: u64,
        client_id: String,
    }
}

impl RevisionDto {
    pub(super) fn of(version: u64, client: &Option<String>) -> Self {
        Self { version: Some(version), client_id: client.clone() }
    }

    pub(super) fn client(&self) -> ApiResult<Option<String>> {
        match self.client_id.clone().filter(|client| !client.is_empty()) {
            Some(long) if long.len() > LONGEST_CLIENT_ID => Err(ApiError::bad_field(
                "clientId",
                format!("it is over {LONGEST_CLIENT_ID} bytes"),
            )),
            client => Ok(client),
        }
    }

    pub(super) fn check(&self, version: u64, writer: &Option<String>) -> ApiResult<()> {
        let given = required("revision.version", self.version)?;
        if given == version || writer.is_some() && self.client_id == *writer {
            return Ok(());
        }
        Err(ApiError::bad_request(format!(
            "{given} is not the most up-to-date revision, which is {version}: read it again"
        )))
    }

    pub(super) fn check_new(&self, id: &Option<String>) -> ApiResult<()> {
        match (self.version, id) {
            (Some(0), None) => Ok(()),
            (Some(0), Some(_)) => Err(ApiError::bad_field("component.id", "the node chooses it")),
            _ => Err(ApiError::bad_field("revision.version", "it must be 0 for what is new")),
        }
    }
}

/// The body of a request that creates or changes something.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Change<D> {
    pub(super) revision: RevisionDto,
    pub(super) component: D,
    /// With `CURRENT_GROUP_WITH_CHILDREN`, the groups inside a group get its parameter context.
    pub(super) process_group_update_strategy: Option<String>,
}

/// Something in the flow, with its revision. Each kind adds NiFi's fields for it, such as `status`.
#[derive(Serialize, ToSchema)]
pub(super) struct Entity<D> {
    pub(super) revision: RevisionDto,
    pub(super) id: String,
    pub(super) uri: String,
    pub(super) component: D,
    #[serde(flatten)]
    #[schema(ignore)]
    pub(super) more: Fields,
}

pub(super) type Fields = Map<String, Value>;

/// The fields of an object, without those that are null.
pub(super) fn fields(object: Value) -> Fields {
    let Value::Object(mut fields) = object else { return Fields::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

/// A point on the canvas.
#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(super) struct PositionDto {
    x: f64,
    y: f64,
    /// True in a reply if the component has no place. False in a request makes the origin one.
    #[serde(skip_serializing_if = "Option::is_none")]
    unplaced: Option<bool>,
}

impl PositionDto {
    /// NiFi's clients count on every component having one.
    pub(super) fn of(position: Option<Position>) -> Option<Self> {
        Some(position.map_or(Self { unplaced: Some(true), ..Self::default() }, Self::from))
    }

    /// Leaves a component that has no place without one, if it is given back the one it was shown.
    pub(super) fn write(given: Option<Self>, position: &mut Option<Position>) {
        let shown = position.unwrap_or_default();
        let moved = given.filter(|it| it.unplaced == Some(false) || Position::from(*it) != shown);
        *position = moved.map(Position::from).or(*position);
    }
}

impl From<Position> for PositionDto {
    fn from(Position { x, y }: Position) -> Self {
        Self { x, y, unplaced: None }
    }
}

impl From<PositionDto> for Position {
    fn from(PositionDto { x, y, .. }: PositionDto) -> Self {
        Self { x, y }
    }
}

pub(super) type Style = std::collections::BTreeMap<String, String>;

pub(super) fn style_of(other: &OtherFields) -> Option<Style> {
    Some(other.get("style").and_then(|it| Style::deserialize(it).ok()).unwrap_or_default())
}

pub(super) fn write_style(given: Option<Style>, other: &mut OtherFields) {
    match given {
        Some(style) if style.is_empty() => drop(other.remove("style")),
        Some(style) => drop(other.insert("style".to_owned(), json!(style))),
        None => {}
    }
}

pub(super) fn required<T>(field: &str, value: Option<T>) -> ApiResult<T> {
    value.ok_or_else(|| ApiError::bad_field(field, "it is required"))
}

pub(super) fn check_id(field: &str, given: &Option<String>, in_path: &str) -> ApiResult<()> {
    match given {
        Some(given) if given != in_path => {
            Err(ApiError::bad_field(field, format!("it must be that in the path, '{in_path}'")))
        }
        _ => Ok(()),
    }
}

pub(super) fn text(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

pub(super) fn set<T>(target: &mut T, given: Option<T>) {
    given.into_iter().for_each(|value| *target = value);
}

pub(super) fn parse<T: FromStr<Err: Display>>(field: &str, text: &str) -> ApiResult<T> {
    text.parse().map_err(|cause| ApiError::bad_field(format_args!("component.{field}"), cause))
}

pub(super) fn set_parsed<T: FromStr<Err: Display>>(
    target: &mut T,
    field: &str,
    given: Option<String>,
) -> ApiResult<()> {
    set(target, given.map(|text| parse(field, &text)).transpose()?);
    Ok(())
}

/// An empty text unsets it.
pub(super) fn set_optional<T: FromStr<Err: Display>>(
    target: &mut Option<T>,
    field: &str,
    given: Option<String>,
) -> ApiResult<()> {
    let read = |text: String| (!text.trim().is_empty()).then(|| parse(field, &text)).transpose();
    set(target, given.map(read).transpose()?);
    Ok(())
}
