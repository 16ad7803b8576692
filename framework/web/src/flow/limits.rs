//! The limits that a connection or a group takes from the groups around it, or from the node.

use std::fmt::Display;
use std::str::FromStr;

use stoplog_api::flow::{Component, VersionedProcessGroup};
use stoplog_api::{DataSize, TimePeriod};

use super::dto::{dto, set_optional, text};
use super::scene::Scene;
use crate::error::ApiResult;

dto! {
    /// What a setting is when it is not set, and who says so.
    InheritedDto {
        value: String,
        /// GROUP or NODE.
        source: String,
        group_id: String,
        group_name: String,
    }
}

dto! {
    /// A connection's limits, or a group's defaults for them. One that is absent or empty is not set.
    LimitsDto {
        object_threshold: u64,
        data_size_threshold: String,
        expiration: String,
    }
}

/// The object threshold, the size threshold and the expiration.
pub(super) type Limits = (Option<u64>, Option<DataSize>, Option<TimePeriod>);

impl LimitsDto {
    pub(super) fn of((count, size, expiration): Limits) -> Option<Self> {
        Some(Self {
            object_threshold: count,
            data_size_threshold: size.and_then(text),
            expiration: expiration.and_then(text),
        })
    }

    /// The limits that a request's `ownLimits` give, unless they are the present ones. Those may
    /// only have been sent back beside a change to one of NiFi's fields.
    pub(super) fn other_than(given: Option<Self>, own: Limits) -> ApiResult<Option<Limits>> {
        let Some(given) = given else { return Ok(None) };
        let mut new = (given.object_threshold, None, None);
        set_optional(&mut new.1, "ownLimits.dataSizeThreshold", given.data_size_threshold)?;
        set_optional(&mut new.2, "ownLimits.expiration", given.expiration)?;
        Ok((new != own).then_some(new))
    }
}

pub(super) struct Inherited<'a> {
    pub(super) count: u64,
    pub(super) size: DataSize,
    pub(super) expiration: TimePeriod,
    pub(super) budget: DataSize,
    /// `None` if the budget is the node's.
    pub(super) budget_from: Option<&'a VersionedProcessGroup>,
}

impl Scene<'_> {
    pub(super) fn inherited<'a>(&'a self, component: &'a Component) -> Inherited<'a> {
        let (node, groups) = (self.call.node().settings(), || self.view.groups_around(component));
        let count = groups().find_map(|it| it.default_back_pressure_object_threshold);
        let size = groups().find_map(|it| it.default_back_pressure_data_size_threshold);
        let expiration = groups().find_map(|it| it.default_flow_file_expiration);
        let budget_from = groups().find(|it| it.default_metadata_heap_swap_budget.is_some());
        let budget = budget_from.and_then(|it| it.default_metadata_heap_swap_budget);
        Inherited {
            count: count.unwrap_or(node.back_pressure_count),
            size: size.unwrap_or(node.back_pressure_size),
            expiration: expiration.unwrap_or(TimePeriod::ZERO),
            budget: budget.unwrap_or(node.swap_budget),
            budget_from,
        }
    }
}

impl Inherited<'_> {
    pub(super) fn limits_dto(&self) -> Option<LimitsDto> {
        LimitsDto::of((Some(self.count), Some(self.size), Some(self.expiration)))
    }

    pub(super) fn budget_dto(&self) -> Option<InheritedDto> {
        Some(InheritedDto {
            value: text(self.budget),
            source: text(if self.budget_from.is_some() { "GROUP" } else { "NODE" }),
            group_id: self.budget_from.and_then(|it| text(&it.identifier)),
            group_name: self.budget_from.and_then(|it| text(&it.name)),
        })
    }
}

/// NiFi's limits are always shown, so one that is given back as it was shown stays inherited.
pub(super) fn set_limit<T: PartialEq>(own: &mut Option<T>, new: Option<T>, inherited: Option<T>) {
    if own.is_some() || new != inherited {
        *own = new;
    }
}

pub(super) fn set_parsed_limit<T: Copy + PartialEq + FromStr<Err: Display>>(
    own: &mut Option<T>,
    inherited: Option<T>,
    field: &str,
    given: Option<String>,
) -> ApiResult<()> {
    let mut new = *own;
    set_optional(&mut new, field, given)?;
    set_limit(own, new, inherited);
    Ok(())
}
