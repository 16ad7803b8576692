//! NiFi's form of a connection, with its swap budget.

use serde_json::{Value, json};
use stoplog_api::flow::{
    Component, ComponentKind as Kind, ConnectableComponent, LoadBalanceStrategy,
    VersionedConnection,
};
use stoplog_framework::Part;

use super::canvas::write_z_index;
use super::components::Dto;
use super::dto::{
    PositionDto, dto, null_clears, parse, required, set, set_optional, set_parsed, text,
};
use super::limits::{InheritedDto, Limits, LimitsDto, set_limit, set_parsed_limit};
use super::processors::relationships;
use super::scene::Scene;
use crate::ApiError;
use crate::error::ApiResult;

dto! {
    /// A connection. Its limits, budget and order can change while the flow runs.
    ConnectionDto {
        id: String,
        parent_group_id: String,
        name: String,
        source: ConnectableDto,
        destination: ConnectableDto,
        selected_relationships: Vec<String>,
        back_pressure_object_threshold: u64,
        back_pressure_data_size_threshold: String,
        flow_file_expiration: String,
        /// Those of the last three that it sets itself. One that is left out is inherited again.
        own_limits: LimitsDto,
        /// The FlowFile metadata that it keeps in memory, such as `2 MB`. It is absent while it is
        /// inherited, and null or an empty text makes it so again.
        #[serde(deserialize_with = "null_clears")]
        metadata_heap_swap_budget: String,
        prioritizers: Vec<String>,
        load_balance_strategy: String,
        load_balance_partition_attribute: String,
        load_balance_compression: String,
        bends: Vec<PositionDto>,
        label_index: i64,
        z_index: i64,
        /// nipyapi's name for `zIndex`.
        getz_index: i64,
    }
    reply {
        effective_metadata_heap_swap_budget: String,
        inherited_metadata_heap_swap_budget: InheritedDto,
        inherited_limits: LimitsDto,
        available_relationships: Vec<String>,
        retried_relationships: Vec<String>,
        load_balance_status: String,
    }
}

dto! {
    /// One end of a connection. The identifier alone says which.
    ConnectableDto {
        id: String,
    }
    reply {
        #[serde(rename = "type")]
        kind: String,
        group_id: String,
        name: String,
        running: bool,
    }
}

impl ConnectableDto {
    fn of(scene: &Scene<'_>, end: &ConnectableComponent) -> Option<Self> {
        let part = scene.view.get(&end.id);
        Some(Self {
            id: text(&end.id),
            kind: text(end.kind),
            group_id: text(&end.group_id),
            name: part.and_then(|it| text(it.component.name())),
            running: part.map(|it| it.started || it.component.kind() == Kind::Funnel),
        })
    }

    /// The end that is named, unless it is `own` already.
    fn other_than(
        given: Option<Self>,
        own: &ConnectableComponent,
        scene: &Scene<'_>,
        field: &str,
    ) -> ApiResult<Option<ConnectableComponent>> {
        let id = given.and_then(|it| it.id);
        let id = if own.id.is_empty() {
            Some(required(field, id.filter(|it| !it.is_empty()))?)
        } else {
            id
        };
        let find = |id: String| {
            let end = scene.view.get(&id).and_then(|it| it.component.as_end());
            end.ok_or_else(|| {
                ApiError::bad_field(field, format!("there is no processor, funnel or port '{id}'"))
            })
        };
        id.filter(|id| *id != own.id).map(find).transpose()
    }
}

/// `None` unless the source is a processor of a known type.
fn available(scene: &Scene<'_>, source: &ConnectableComponent) -> Option<Vec<String>> {
    let Component::Processor(it) = &scene.view.get(&source.id)?.component else { return None };
    Some(relationships(it, scene.registry())?.into_iter().map(|it| it.name).collect())
}

fn limits(it: &VersionedConnection) -> Limits {
    (
        it.back_pressure_object_threshold,
        it.back_pressure_data_size_threshold,
        it.flow_file_expiration,
    )
}

impl Dto for ConnectionDto {
    fn read(scene: &Scene<'_>, part: &Part) -> Option<(Self, Value)> {
        let Component::Connection(it) = &part.component else { return None };
        let inherited = scene.inherited(&part.component);
        let retried = match scene.view.get(&it.source.id).map(|source| &source.component) {
            Some(Component::Processor(source)) => Some(source.retried_relationships.clone()),
            _ => None,
        };
        let is_sending = || {
            let (status, _) = scene.observed(part);
            status["aggregateSnapshot"]["flowFilesForOtherNodes"].as_u64() > Some(0)
        };
        let dto = Self {
            name: text(&it.name),
            source: ConnectableDto::of(scene, &it.source),
            destination: ConnectableDto::of(scene, &it.destination),
            selected_relationships: Some(it.selected_relationships.clone()),
            back_pressure_object_threshold: it
                .back_pressure_object_threshold
                .or(Some(inherited.count)),
            back_pressure_data_size_threshold: text(
                it.back_pressure_data_size_threshold.unwrap_or(inherited.size),
            ),
            flow_file_expiration: text(it.flow_file_expiration.unwrap_or(inherited.expiration)),
            metadata_heap_swap_budget: it.metadata_heap_swap_budget.and_then(text),
            prioritizers: it.prioritizers.iter().map(text).collect(),
            load_balance_strategy: text(it.load_balance_strategy),
            load_balance_partition_attribute: it.partitioning_attribute.clone(),
            load_balance_compression: text(it.load_balance_compression),
            bends: Some(it.bends.iter().copied().map(Into::into).collect()),
            label_index: it.label_index.or(Some(0)),
            z_index: Some(it.z_index),
            getz_index: Some(it.z_index),
            effective_metadata_heap_swap_budget: text(
                it.metadata_heap_swap_budget.unwrap_or(inherited.budget),
            ),
            inherited_metadata_heap_swap_budget: inherited.budget_dto(),
            own_limits: LimitsDto::of(limits(it)),
            inherited_limits: inherited.limits_dto(),
            available_relationships: available(scene, &it.source),
            retried_relationships: retried,
            load_balance_status: text(match it.load_balance_strategy {
                LoadBalanceStrategy::DoNotLoadBalance => "LOAD_BALANCE_NOT_CONFIGURED",
                _ if is_sending() => "LOAD_BALANCE_ACTIVE",
                _ => "LOAD_BALANCE_INACTIVE",
            }),
            ..Self::default()
        };
        let more = json!({
            "bends": dto.bends,
            "labelIndex": dto.label_index,
            "zIndex": it.z_index,
            "getzIndex": it.z_index,
            "sourceId": it.source.id,
            "sourceGroupId": it.source.group_id,
            "sourceType": it.source.kind,
            "destinationId": it.destination.id,
            "destinationGroupId": it.destination.group_id,
            "destinationType": it.destination.kind,
        });
        Some((dto, more))
    }

    fn write(mut self, scene: &Scene<'_>, _: Kind, old: Option<&Part>) -> ApiResult<Component> {
        let mut it = match old.map(|part| &part.component) {
            Some(Component::Connection(it)) => it.clone(),
            _ => VersionedConnection::default(),
        };
        self.write_wiring(scene, &mut it, old.is_some())?;
        let own_limits = LimitsDto::other_than(self.own_limits, limits(&it))?;
        let inherited = old.map(|old| scene.inherited(&old.component));
        let inherited = inherited.as_ref();
        let count = self.back_pressure_object_threshold.or(it.back_pressure_object_threshold);
        set_limit(&mut it.back_pressure_object_threshold, count, inherited.map(|it| it.count));
        set_parsed_limit(
            &mut it.back_pressure_data_size_threshold,
            inherited.map(|it| it.size),
            "backPressureDataSizeThreshold",
            self.back_pressure_data_size_threshold,
        )?;
        set_parsed_limit(
            &mut it.flow_file_expiration,
            inherited.map(|it| it.expiration),
            "flowFileExpiration",
            self.flow_file_expiration,
        )?;
        if let Some(own) = own_limits {
            (
                it.back_pressure_object_threshold,
                it.back_pressure_data_size_threshold,
                it.flow_file_expiration,
            ) = own;
        }
        set_optional(
            &mut it.metadata_heap_swap_budget,
            "metadataHeapSwapBudget",
            self.metadata_heap_swap_budget,
        )?;
        if let Some(names) = self.prioritizers {
            it.prioritizers =
                names.iter().map(|name| parse("prioritizers", name)).collect::<Result<_, _>>()?;
        }
        set_parsed(
            &mut it.load_balance_strategy,
            "loadBalanceStrategy",
            self.load_balance_strategy,
        )?;
        set_parsed(
            &mut it.load_balance_compression,
            "loadBalanceCompression",
            self.load_balance_compression,
        )?;
        set_optional(
            &mut it.partitioning_attribute,
            "loadBalancePartitionAttribute",
            self.load_balance_partition_attribute,
        )?;
        set(&mut it.name, self.name);
        set(&mut it.bends, self.bends.map(|bends| bends.into_iter().map(Into::into).collect()));
        let label_index = self.label_index.or(it.label_index);
        set_limit(&mut it.label_index, label_index, Some(0));
        write_z_index(&mut it.z_index, [self.z_index, self.getz_index]);
        Ok(Component::Connection(it))
    }

    fn ids(&mut self) -> [&mut Option<String>; 2] {
        [&mut self.id, &mut self.parent_group_id]
    }
}

impl ConnectionDto {
    fn write_wiring(
        &mut self,
        scene: &Scene<'_>,
        it: &mut VersionedConnection,
        exists: bool,
    ) -> ApiResult<()> {
        const SOURCE: &str = "component.source.id";
        const SELECTED: &str = "component.selectedRelationships";
        match ConnectableDto::other_than(self.source.take(), &it.source, scene, SOURCE)? {
            Some(_) if exists => return Err(ApiError::bad_field(SOURCE, "it cannot be changed")),
            source => set(&mut it.source, source),
        }
        let given = self.destination.take();
        if let Some(end) =
            ConnectableDto::other_than(given, &it.destination, scene, "component.destination.id")?
        {
            scene.check_end_at_rest(&it.destination)?;
            it.destination = end;
        }
        let selected = self.selected_relationships.take();
        let mut selected = selected.unwrap_or_else(|| it.selected_relationships.clone());
        // NiFi's name for the one relationship of a port or a funnel.
        selected.retain(|name| !name.is_empty());
        if exists && selected == it.selected_relationships {
            return Ok(());
        } else if exists {
            scene.check_end_at_rest(&it.source)?;
        }
        if let Some(known) = available(scene, &it.source)
            && (selected.is_empty() || selected.iter().any(|name| !known.contains(name)))
        {
            return Err(ApiError::bad_field(SELECTED, format!("choose one or more of {known:?}")));
        }
        it.selected_relationships = selected;
        Ok(())
    }
}
