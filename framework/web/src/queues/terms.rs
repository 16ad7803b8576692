//! NiFi's search terms, as a query of the store and a sieve for what a query cannot say.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde::{Deserialize, Serialize};
use stoplog_api::{DataSize, FlowFile, Millis};
use stoplog_provenance::{Event, EventType, Query};
use utoipa::ToSchema;

use crate::error::ApiResult;
use crate::extract::Json;
use crate::{ApiError, State};

const MOST_TERMS: usize = 64;
const LONGEST_PATTERN: usize = 1024;
const LONGEST_VALUE: usize = 64 << 10;

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ProvenanceRequestDTO {
    /// By a field of `/provenance/search-options`, or by the name of any attribute.
    #[serde(skip_serializing_if = "Option::is_none")]
    search_terms: Option<BTreeMap<String, ProvenanceSearchValueDTO>>,
    /// `12/31/2026 14:30:05 UTC`, or RFC 3339.
    #[serde(skip_serializing_if = "Option::is_none")]
    start_date: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_date: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    minimum_file_size: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    maximum_file_size: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) max_results: Option<usize>,
    /// Leaves out attributes and content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) summarize: Option<bool>,
}

#[derive(Clone, Deserialize, Serialize, ToSchema)]
struct ProvenanceSearchValueDTO {
    /// `*` stands for any text, and `?` for any character.
    value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    inverse: Option<bool>,
}

#[derive(Clone)]
enum Field {
    Type,
    Uuid,
    Filename,
    Component,
    Relationship,
    TransitUri,
    Details,
    Attribute(String),
}

/// NiFi's two names for each, and its label.
const FIELDS: [(Field, [&str; 3]); 7] = [
    (Field::Type, ["EventType", "eventType", "Event Type"]),
    (Field::Uuid, ["FlowFileUUID", "uuid", "FlowFile UUID"]),
    (Field::Filename, ["Filename", "filename", "Filename"]),
    (Field::Component, ["ProcessorID", "processorId", "Component ID"]),
    (Field::Relationship, ["Relationship", "relationship", "Relationship"]),
    (Field::TransitUri, ["TransitURI", "transitUri", "Transit URI"]),
    (Field::Details, ["Details", "details", "Details"]),
];

impl Field {
    fn named(name: &str) -> Self {
        let known = FIELDS
            .into_iter()
            .find(|(_, names)| names[..2].iter().any(|it| it.eq_ignore_ascii_case(name)));
        known.map_or_else(|| Self::Attribute(name.to_owned()), |(field, _)| field)
    }

    fn values<'a>(&self, event: &'a Event) -> [Option<&'a str>; 2] {
        let detail = |is_transit| (event.kind.is_transit() == is_transit).then_some(&*event.detail);
        match self {
            Self::Type => [Some(event.kind.name()), None],
            Self::Uuid => [Some(event.uuid()), event.parent_uuid()],
            Self::Filename => [event.after.attribute(FlowFile::FILENAME), None],
            Self::Component => [Some(&event.component.identifier), Some(&event.component.name)],
            Self::Relationship => [Some(&event.relationship), None],
            Self::TransitUri => [detail(true), None],
            Self::Details => [detail(false), None],
            Self::Attribute(name) => [event.after.attribute(name), None],
        }
    }
}

/// All conditions of a request. The query holds those that the store can use to skip events.
pub(super) struct Terms {
    pub(super) query: Query,
    terms: Vec<(Field, String, bool)>,
    sizes: RangeInclusive<u64>,
}

impl Terms {
    pub(super) fn new(request: &ProvenanceRequestDTO) -> ApiResult<Self> {
        let since = parsed("startDate", request.start_date.as_deref(), time)?.unwrap_or(0);
        let until = parsed("endDate", request.end_date.as_deref(), time)?;
        let times = since..until.map_or(Millis::MAX, |until| until + 1);
        if times.is_empty() {
            return Err(ApiError::bad_field("endDate", "it is before startDate"));
        }
        let size =
            |text: &str| text.parse().map(DataSize::bytes).map_err(|cause| format!("{cause}"));
        let least = parsed("minimumFileSize", request.minimum_file_size.as_deref(), size)?;
        let most = parsed("maximumFileSize", request.maximum_file_size.as_deref(), size)?;
        let mut all = Self {
            query: Query { times, newest_first: true, ..Query::default() },
            terms: Vec::new(),
            sizes: least.unwrap_or(0)..=most.unwrap_or(u64::MAX),
        };
        for (name, term) in request.search_terms.iter().flatten() {
            let added = all.add(Field::named(name), term.value.clone(), term.inverse == Some(true));
            added.map_err(|problem| ApiError::bad_field(format!("searchTerms.{name}"), problem))?;
        }
        Ok(all)
    }

    fn add(&mut self, field: Field, mut value: String, is_inverse: bool) -> Result<(), String> {
        let is_pattern = value.contains(['*', '?']);
        if self.terms.len() == MOST_TERMS {
            return Err(format!("a search has at most {MOST_TERMS} terms"));
        } else if is_pattern && value.len() > LONGEST_PATTERN {
            return Err(format!("a pattern has at most {LONGEST_PATTERN} bytes"));
        } else if value.len() > LONGEST_VALUE {
            return Err(format!("a value has at most {LONGEST_VALUE} bytes"));
        }
        let (query, exact) = (&mut self.query, value.clone());
        match &field {
            Field::Type if !is_pattern => {
                let kind = value.parse::<EventType>().map_err(|cause| cause.to_string())?;
                query.types.extend((!is_inverse).then_some(kind));
                value = kind.name().to_owned();
            }
            _ if is_pattern || is_inverse => {}
            Field::Uuid => query.uuid = Some(exact),
            Field::Filename => query.attributes.push((FlowFile::FILENAME.to_owned(), exact)),
            Field::Component => query.component = Some(exact),
            Field::Relationship => query.relationship = Some(exact),
            Field::Attribute(name) => query.attributes.push((name.clone(), exact)),
            Field::Type | Field::TransitUri | Field::Details => {}
        }
        self.terms.push((field, value, is_inverse));
        Ok(())
    }

    pub(super) fn matches(&self, event: &Event) -> bool {
        self.sizes.contains(&event.after.size())
            && self.terms.iter().all(|(field, pattern, is_inverse)| {
                field.values(event).into_iter().flatten().any(|it| fits(pattern, it)) != *is_inverse
            })
    }
}

fn parsed<T>(
    field: &str,
    text: Option<&str>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> ApiResult<Option<T>> {
    let parsed = text.map(str::trim).filter(|text| !text.is_empty()).map(parse).transpose();
    parsed.map_err(|problem| ApiError::bad_field(field, problem))
}

/// An abbreviation such as CEST names no zone, so only the node's own is understood.
fn time(text: &str) -> Result<Millis, String> {
    let as_nifi_writes = || {
        let (civil, zone) = text.rsplit_once(' ')?;
        let civil = civil::DateTime::strptime("%m/%d/%Y %H:%M:%S%.f", civil).ok()?;
        let local = civil.to_zoned_datetime(TimeZone::system()).ok();
        let local = local.filter(|local| local.strftime("%Z").to_string() == zone);
        let zone = || if zone == "UTC" { Some(TimeZone::UTC) } else { TimeZone::get(zone).ok() };
        local.or_else(|| civil.to_zoned_datetime(zone()?).ok()).map(|time| time.timestamp())
    };
    let time = text.parse::<Timestamp>().ok().or_else(as_nifi_writes).ok_or(
        "write 12/31/2026 14:30:05 UTC, with UTC, the node's zone or one like Europe/Paris, or \
         2026-12-31T14:30:05Z",
    )?;
    Ok(time.as_millisecond().try_into().unwrap_or(0))
}

/// Whether a whole text fits a pattern. Only the last `*` is ever tried again.
fn fits(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text, mut retry) = (pattern.chars(), text.chars(), None);
    loop {
        let rest = text.clone();
        match (pattern.next(), text.next()) {
            (Some('*'), _) => (retry, text) = (Some((pattern.clone(), rest.clone())), rest),
            (None, None) => return true,
            (Some(wanted), Some(found)) if wanted == found || wanted == '?' => {}
            _ => {
                let Some((after_star, skipped)) = &mut retry else { return false };
                if skipped.next().is_none() {
                    return false;
                }
                (pattern, text) = (after_star.clone(), skipped.clone());
            }
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProvenanceOptionsEntity {
    provenance_options: ProvenanceOptionsDTO,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ProvenanceOptionsDTO {
    searchable_fields: Vec<ProvenanceSearchableFieldDTO>,
}

#[derive(Serialize, ToSchema)]
struct ProvenanceSearchableFieldDTO {
    id: String,
    field: String,
    label: String,
    r#type: &'static str,
}

/// Lists the fields of a search, and the attributes that are indexed.
#[utoipa::path(get, path = "/provenance/search-options", tag = "provenance",
    responses((status = 200, body = ProvenanceOptionsEntity)))]
pub(super) async fn get_search_options(state: State) -> Json<ProvenanceOptionsEntity> {
    let indexed = state.node.provenance().options().indexed_attributes.iter();
    let names = FIELDS.map(|(_, names)| names).into_iter().chain(indexed.map(|name| [&**name; 3]));
    let fields = names.map(|names| {
        let [id, field, label] = names.map(str::to_owned);
        ProvenanceSearchableFieldDTO { id, field, label, r#type: "STRING" }
    });
    let provenance_options = ProvenanceOptionsDTO { searchable_fields: fields.collect() };
    Json(ProvenanceOptionsEntity { provenance_options })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_cover_the_whole_text() {
        for pattern in ["*", "é?b.csv", "*.csv", "é*b*", "**a*v", "éab.csv*"] {
            assert!(fits(pattern, "éab.csv"), "{pattern}");
        }
        for pattern in ["", "?", "*.cs", "ab*", "éab.csv?", "*x*"] {
            assert!(!fits(pattern, "éab.csv"), "{pattern}");
        }
    }

    #[test]
    fn times_need_a_zone() {
        for text in
            ["01/02/1970 00:00:01 UTC", "01/02/1970 00:00:01.000 UTC", "1970-01-02T01:00:01+01:00"]
        {
            assert_eq!(time(text), Ok(86_401_000), "{text}");
        }
        assert!(time("01/02/1970 00:00:01").is_err() && time("01/02/1970 00:00:01 XYZ").is_err());
    }
}
