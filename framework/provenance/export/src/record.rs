//! An event as JSON, under NiFi's field names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stoplog_api::Millis;
use stoplog_provenance::Event;

/// One line of an export.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Record {
    pub event_id: u64,
    /// RFC 3339, in UTC.
    pub event_time: String,
    /// Milliseconds since the Unix epoch.
    pub event_timestamp: Millis,
    pub event_type: String,
    /// The child's, where there is a parent.
    pub flow_file_uuid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_uuid: Option<String>,
    pub file_size_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_file_size_bytes: Option<u64>,
    /// Milliseconds since the FlowFile's oldest ancestor came in.
    pub lineage_duration: u64,
    pub component_id: String,
    pub component_name: String,
    pub component_type: String,
    pub group_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relationship: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transit_uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<String>,
    /// All of them, as the event left them.
    pub attributes: BTreeMap<String, String>,
    /// Those that were different before: their former values, or null if they were not set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_attributes: Option<BTreeMap<String, Option<String>>>,
    /// Those whose values were cut.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shortened_attributes: Vec<String>,
    /// The node that it is from, where the events of a cluster's nodes have been gathered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_node_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_node_address: Option<String>,
}

/// An attribute's name, and its values before and after an event.
pub type Change<'a> = (&'a str, Option<&'a str>, Option<&'a str>);

impl Record {
    /// Every attribute that the FlowFile had before or after, in order of name.
    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        let previous = self.previous_attributes.as_ref();
        let mut all: BTreeMap<_, _> = (self.attributes.iter())
            .map(|(name, value)| (&**name, (previous.map(|_| &**value), Some(&**value))))
            .collect();
        for (name, value) in previous.into_iter().flatten() {
            all.entry(name).or_default().0 = value.as_deref();
        }
        all.into_iter().map(|(name, (before, after))| (name, before, after))
    }
}

impl From<&Event> for Record {
    fn from(event: &Event) -> Self {
        let Event { before, after, component, .. } = event;
        let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let time = jiff::Timestamp::from_millisecond(event.time as i64).unwrap_or_default();
        let previous = before.as_ref().map(|before| {
            let changes = before.attributes.changes_since(&after.attributes).into_iter();
            changes.map(|(name, value)| (name.to_owned(), value.map(str::to_owned))).collect()
        });
        Self {
            event_id: event.id,
            event_time: format!("{time:.3}"),
            event_timestamp: event.time,
            event_type: event.kind.to_string(),
            flow_file_uuid: event.uuid().to_owned(),
            parent_uuid: event.parent_uuid().map(str::to_owned),
            file_size_bytes: after.size(),
            previous_file_size_bytes: before.as_ref().map(|before| before.size()),
            lineage_duration: event.time.saturating_sub(after.lineage_start_date),
            component_id: component.identifier.clone(),
            component_name: component.name.clone(),
            component_type: component.type_name.clone(),
            group_id: component.group.clone(),
            relationship: text(&event.relationship),
            transit_uri: text(&event.detail).filter(|_| event.kind.is_transit()),
            details: text(&event.detail).filter(|_| !event.kind.is_transit()),
            attributes: after
                .attributes
                .iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            previous_attributes: previous,
            shortened_attributes: event.shortened.clone(),
            cluster_node_id: None,
            cluster_node_address: None,
        }
    }
}
