//! The parts of a flow.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    BackoffMechanism, BulletinLevel, ConnectableType, ExecutionNode, LoadBalanceCompression,
    LoadBalanceStrategy, Prioritizer, PropertyValues, ScheduledState, SchedulingStrategy,
};
use crate::{DataSize, TimePeriod};

/// Fields that are kept only so that an export loses nothing. No key is the name of a known field.
pub type OtherFields = BTreeMap<String, serde_json::Value>;

/// A point on the canvas. Both numbers are finite.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    /// Rightwards.
    pub x: f64,
    /// Downwards.
    pub y: f64,
}

/// The coordinates of a NiFi archive.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bundle {
    /// Such as `org.apache.nifi`.
    pub group: String,
    /// Such as `nifi-standard-nar`.
    pub artifact: String,
    /// Such as `2.6.0`.
    pub version: String,
}

/// A group of components. A default that it leaves unset follows its parent's, then the node's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionedProcessGroup {
    /// Unique in the whole flow.
    pub identifier: String,
    /// The group that holds it; `None` for the root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_identifier: Option<String>,
    /// Its name.
    pub name: String,
    /// The author's notes.
    pub comments: String,
    /// Its place on the canvas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// The parameter context that its components use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameter_context_name: Option<String>,
    /// NiFi 1.x variables, which expressions in this group and in those inside it can read.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    /// The count limit of connections that set none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_back_pressure_object_threshold: Option<u64>,
    /// The size limit of connections that set none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_back_pressure_data_size_threshold: Option<DataSize>,
    /// The expiration of connections that set none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_flow_file_expiration: Option<TimePeriod>,
    /// The swap budget of connections that set none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_metadata_heap_swap_budget: Option<DataSize>,
    /// The most attributes and content that the sources in this group, and in those inside it,
    /// may have queued together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_quota: Option<DataSize>,
    /// How long the provenance events in this group, and in those inside it, are kept, if that is
    /// less than the node keeps them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provenance_retention: Option<TimePeriod>,
    /// Its processors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub processors: Vec<VersionedProcessor>,
    /// Its services, which its descendants may use too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub controller_services: Vec<VersionedControllerService>,
    /// Its ways in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub input_ports: Vec<VersionedPort>,
    /// Its ways out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output_ports: Vec<VersionedPort>,
    /// Its funnels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub funnels: Vec<VersionedFunnel>,
    /// Its labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<VersionedLabel>,
    /// Its child groups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub process_groups: Vec<VersionedProcessGroup>,
    /// Its connections, including those to and from the ports of its child groups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub connections: Vec<VersionedConnection>,
    /// Fields of NiFi's that this model does not name.
    #[serde(flatten)]
    pub other: OtherFields,
}

/// A processor.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionedProcessor {
    /// Unique in the whole flow.
    pub identifier: String,
    /// The group that holds it.
    pub group_identifier: String,
    /// Its name.
    pub name: String,
    /// The author's notes.
    pub comments: String,
    /// Its place on the canvas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// The full class name of its type.
    #[serde(rename = "type")]
    pub type_name: String,
    /// The NiFi archive that the type came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<Bundle>,
    /// The properties that the flow sets.
    pub properties: PropertyValues,
    /// The properties that are secret although no known type declares them so.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive_dynamic_property_names: Vec<String>,
    /// Settings made in a type's own editor in NiFi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotation_data: Option<String>,
    /// Whether it may run.
    pub scheduled_state: ScheduledState,
    /// The least serious message that becomes a bulletin.
    pub bulletin_level: BulletinLevel,
    /// What the scheduling period means.
    pub scheduling_strategy: SchedulingStrategy,
    /// A time period or a CRON expression.
    pub scheduling_period: String,
    /// Which nodes of a cluster run it.
    pub execution_node: ExecutionNode,
    /// The most tasks that run at once.
    pub concurrently_schedulable_task_count: u32,
    /// How long a penalized FlowFile is left alone.
    pub penalty_duration: TimePeriod,
    /// How long the processor is left alone when it yields.
    pub yield_duration: TimePeriod,
    /// How long triggers may share one commit.
    pub run_duration_millis: u64,
    /// Relationships whose FlowFiles are dropped, unless a connection selects them.
    pub auto_terminated_relationships: Vec<String>,
    /// Relationships whose FlowFiles are tried again before they are routed.
    pub retried_relationships: Vec<String>,
    /// How many times they are tried again.
    pub retry_count: u32,
    /// What waits before a retry.
    pub backoff_mechanism: BackoffMechanism,
    /// The longest wait before a retry.
    pub max_backoff_period: TimePeriod,
    /// Fields of NiFi's that this model does not name.
    #[serde(flatten)]
    pub other: OtherFields,
}

impl Default for VersionedProcessor {
    fn default() -> Self {
        Self {
            identifier: String::new(),
            group_identifier: String::new(),
            name: String::new(),
            comments: String::new(),
            position: None,
            type_name: String::new(),
            bundle: None,
            properties: PropertyValues::default(),
            sensitive_dynamic_property_names: Vec::new(),
            annotation_data: None,
            scheduled_state: ScheduledState::default(),
            bulletin_level: BulletinLevel::default(),
            scheduling_strategy: SchedulingStrategy::default(),
            scheduling_period: TimePeriod::ZERO.to_string(),
            execution_node: ExecutionNode::default(),
            concurrently_schedulable_task_count: 1,
            penalty_duration: TimePeriod::from_secs(30),
            yield_duration: TimePeriod::from_secs(1),
            run_duration_millis: 0,
            auto_terminated_relationships: Vec::new(),
            retried_relationships: Vec::new(),
            retry_count: 10,
            backoff_mechanism: BackoffMechanism::default(),
            max_backoff_period: TimePeriod::from_secs(600),
            other: OtherFields::new(),
        }
    }
}

/// One end of a connection.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConnectableComponent {
    /// The component's identifier.
    pub id: String,
    /// What it is.
    #[serde(rename = "type")]
    pub kind: ConnectableType,
    /// The group that holds it.
    pub group_id: String,
}

/// A queue between two components. A limit that it leaves unset follows its group's default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionedConnection {
    /// Unique in the whole flow.
    pub identifier: String,
    /// The group that holds it.
    pub group_identifier: String,
    /// Its name, which may be empty.
    pub name: String,
    /// The author's notes.
    pub comments: String,
    /// Where FlowFiles come from.
    pub source: ConnectableComponent,
    /// Where they go.
    pub destination: ConnectableComponent,
    /// The source's relationships that lead here; empty unless the source is a processor.
    pub selected_relationships: Vec<String>,
    /// The count of FlowFiles at which the source is paused; 0 for no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub back_pressure_object_threshold: Option<u64>,
    /// The size of content at which the source is paused; 0 for no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub back_pressure_data_size_threshold: Option<DataSize>,
    /// The age at which a FlowFile is dropped; 0 for never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow_file_expiration: Option<TimePeriod>,
    /// The FlowFile metadata kept in memory before the rest is swapped to disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata_heap_swap_budget: Option<DataSize>,
    /// The rules for its order, the strongest first.
    pub prioritizers: Vec<Prioritizer>,
    /// How it spreads FlowFiles over a cluster.
    pub load_balance_strategy: LoadBalanceStrategy,
    /// The attribute for [`LoadBalanceStrategy::PartitionByAttribute`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitioning_attribute: Option<String>,
    /// What is compressed on the way to another node.
    pub load_balance_compression: LoadBalanceCompression,
    /// The corners of its line on the canvas.
    pub bends: Vec<Position>,
    /// The corner that carries its label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_index: Option<i64>,
    /// Its layer on the canvas.
    pub z_index: i64,
    /// Fields of NiFi's that this model does not name.
    #[serde(flatten)]
    pub other: OtherFields,
}

/// A way into or out of a group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionedPort {
    /// Unique in the whole flow.
    pub identifier: String,
    /// The group that holds it.
    pub group_identifier: String,
    /// Its name.
    pub name: String,
    /// The author's notes.
    pub comments: String,
    /// Its place on the canvas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// Whether it may run.
    pub scheduled_state: ScheduledState,
    /// The most tasks that run at once.
    pub concurrently_schedulable_task_count: u32,
    /// Fields of NiFi's that this model does not name.
    #[serde(flatten)]
    pub other: OtherFields,
}

impl Default for VersionedPort {
    fn default() -> Self {
        Self {
            identifier: String::new(),
            group_identifier: String::new(),
            name: String::new(),
            comments: String::new(),
            position: None,
            scheduled_state: ScheduledState::default(),
            concurrently_schedulable_task_count: 1,
            other: OtherFields::new(),
        }
    }
}

/// Joins several connections into one. With no way out, it parks FlowFiles in them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionedFunnel {
    /// Unique in the whole flow.
    pub identifier: String,
    /// The group that holds it.
    pub group_identifier: String,
    /// Its name, which may be empty.
    pub name: String,
    /// The author's notes.
    pub comments: String,
    /// Its place on the canvas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// Fields of NiFi's that this model does not name.
    #[serde(flatten)]
    pub other: OtherFields,
}

/// A note on the canvas.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionedLabel {
    /// Unique in the whole flow.
    pub identifier: String,
    /// The group that holds it.
    pub group_identifier: String,
    /// Its name, which may be empty.
    pub name: String,
    /// The author's notes.
    pub comments: String,
    /// Its place on the canvas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// Its text.
    pub label: String,
    /// Its width on the canvas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<f64>,
    /// Its height on the canvas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub height: Option<f64>,
    /// Its layer on the canvas.
    pub z_index: i64,
    /// Fields of NiFi's that this model does not name.
    #[serde(flatten)]
    pub other: OtherFields,
}

/// Something that processors share, such as a pool or a cache.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionedControllerService {
    /// Unique in the whole flow.
    pub identifier: String,
    /// The group that holds it.
    pub group_identifier: String,
    /// Its name.
    pub name: String,
    /// The author's notes.
    pub comments: String,
    /// The full class name of its type.
    #[serde(rename = "type")]
    pub type_name: String,
    /// The NiFi archive that the type came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<Bundle>,
    /// The properties that the flow sets.
    pub properties: PropertyValues,
    /// The properties that are secret although no known type declares them so.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive_dynamic_property_names: Vec<String>,
    /// Settings made in a type's own editor in NiFi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotation_data: Option<String>,
    /// Whether it may run.
    pub scheduled_state: ScheduledState,
    /// The least serious message that becomes a bulletin.
    pub bulletin_level: BulletinLevel,
    /// Fields of NiFi's that this model does not name.
    #[serde(flatten)]
    pub other: OtherFields,
}
