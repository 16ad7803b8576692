//! The forms of a processor have the same properties under different names. The code uses the
//! present name, and the name in the `_2_6` forms is the first of the former ones.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use stoplog_api::PropertyKind::Unsupported;
use stoplog_api::{ComponentContext, ProcessError, PropertyDescriptor as Property, TimePeriod};
use stoplog_kit::{Context, Pattern, Setting};

/// The properties as the `_2_6` forms name them.
pub(crate) fn for_2_6(properties: &[&[Property]]) -> Vec<Property> {
    let rename = |property: Property| match property.former_names {
        [name, former_names @ ..] => Property { name, former_names, ..property },
        [] => property,
    };
    properties.concat().into_iter().map(rename).collect()
}

pub(crate) const fn unsupported(name: &'static str, reason: &'static str) -> Property {
    Property::new(name, Unsupported(reason), "An option of NiFi's.")
}

/// A component's properties. One that its form lacks has its default.
#[derive(Clone, Copy)]
pub(crate) struct Form<'a> {
    pub(crate) context: &'a dyn ComponentContext,
    pub(crate) declared: &'static [Property],
}

impl Form<'_> {
    pub(crate) fn find(&self, property: &Property) -> Option<&'static Property> {
        self.declared.iter().find(|it| property.is_named(it.name))
    }

    pub(crate) fn name(&self, property: &Property) -> &'static str {
        self.find(property).map_or(property.name, |it| it.name)
    }

    pub(crate) fn refuse(&self, property: &Property, reason: impl ToString) -> ProcessError {
        ProcessError::property(self.name(property), reason)
    }

    pub(crate) fn optional<T: FromStr<Err: Display>>(
        &self,
        property: &Property,
    ) -> Result<Option<T>, ProcessError> {
        let text = match self.find(property) {
            Some(found) => self.context.parse::<String>(found.name)?,
            None => property.default.map(str::to_owned),
        };
        let parsed = text.filter(|it| !it.is_empty()).map(|it| it.parse::<T>());
        parsed.transpose().map_err(|cause| self.refuse(property, cause))
    }

    pub(crate) fn get<T: FromStr<Err: Display>>(
        &self,
        property: &Property,
    ) -> Result<T, ProcessError> {
        self.optional(property)?.ok_or_else(|| self.refuse(property, "a value is required"))
    }

    pub(crate) fn period(&self, property: &Property) -> Result<Duration, ProcessError> {
        self.get(property).map(TimePeriod::duration)
    }

    pub(crate) fn pattern(&self, property: &Property) -> Result<Option<Pattern>, ProcessError> {
        let text = self.optional::<String>(property)?;
        text.map(|text| Pattern::new(self.name(property), &text)).transpose()
    }

    pub(crate) fn setting(&self, context: &Context, property: &Property) -> Setting {
        self.find(property).map(|found| context.setting(found)).unwrap_or_default()
    }
}
