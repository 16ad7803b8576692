//! The properties of processors and services. No secret leaves through here.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stoplog_api::flow::{Component, PropertyValues};
use stoplog_api::{ExtensionRegistry, Properties, PropertyDescriptor, PropertyKind};
use stoplog_versioned_flow::sensitive::Sensitivity;
use utoipa::ToSchema;

use super::dto::{MASK, fields};
use super::scene::Scene;

/// Values by name, in order. Null unsets one, and a secret is shown as `********`.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[schema(value_type = BTreeMap<String, Option<String>>)]
pub(super) struct PropertiesDto(IndexMap<String, Option<String>>);

pub(super) fn values_of(component: &Component) -> impl Iterator<Item = (&str, &str)> {
    let values = match component {
        Component::Processor(it) => Some(&it.properties),
        Component::Service(it) => Some(&it.properties),
        _ => None,
    };
    values.into_iter().flat_map(PropertyValues::iter)
}

pub(super) fn values_mut(component: &mut Component) -> Option<&mut PropertyValues> {
    match component {
        Component::Processor(it) => Some(&mut it.properties),
        Component::Service(it) => Some(&mut it.properties),
        _ => None,
    }
}

/// Those of its type. A type that the node lacks declares none.
pub(super) fn declared(component: &Component, registry: &ExtensionRegistry) -> Properties {
    let known = match component {
        Component::Processor(it) => registry.processor(&it.type_name).map(|it| it.properties),
        Component::Service(it) => registry.service(&it.type_name).map(|it| it.properties),
        _ => None,
    };
    known.unwrap_or(Properties { declared: &[], dynamic: None })
}

impl PropertiesDto {
    /// Every declared property, with its default if it is not set, and then the others.
    pub(super) fn of(component: &Component, registry: &ExtensionRegistry) -> Self {
        let (known, sensitivity) =
            (declared(component, registry), Sensitivity::of(component, registry));
        let defaults = known.declared.iter().map(|it| (it.name, it.default));
        let set = values_of(component).map(|(name, value)| {
            let shown = if sensitivity.is_secret(name, value) { MASK } else { value };
            (known.find(name).map_or(name, |it| it.name), Some(shown))
        });
        Self(
            defaults.chain(set).map(|(name, value)| (name.into(), value.map(Into::into))).collect(),
        )
    }

    /// What a caller only gives back as it was shown stays as it is: a secret, or an unset default.
    pub(super) fn write(self, component: &mut Component, registry: &ExtensionRegistry) {
        let (known, shown) = (declared(component, registry), Self::of(component, registry).0);
        let sensitivity = Sensitivity::of(component, registry);
        let own =
            values_of(component).map(|(name, value)| (name.to_owned(), Some(value.to_owned())));
        let mut values: IndexMap<_, _> = own.collect();
        for (name, value) in self.0 {
            let name = known.find(&name).map_or(name, |it| it.name.to_owned());
            let is_masked = value.as_deref() == Some(MASK) && sensitivity.is_sensitive(&name);
            if !is_masked && shown.get(&name) != Some(&value) {
                values.insert(name, value);
            }
        }
        if let Some(own) = values_mut(component) {
            *own = values.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        }
    }
}

impl Scene<'_> {
    /// NiFi's descriptors of all the properties that a component has or may have.
    pub(super) fn descriptors(&self, component: &Component) -> BTreeMap<String, Value> {
        let sensitivity = Sensitivity::of(component, self.registry());
        let known = declared(component, self.registry()).declared.iter();
        let known = known.map(|it| (it.name, it.sensitive));
        let set = values_of(component).map(|(name, value)| {
            (name, sensitivity.is_sensitive(name) || sensitivity.is_secret(name, value))
        });
        let described = |(name, sensitive): (&str, bool)| {
            (name.to_owned(), self.descriptor(component, name, sensitive))
        };
        known.chain(set).map(described).collect()
    }

    pub(super) fn descriptor(&self, component: &Component, name: &str, sensitive: bool) -> Value {
        let known = declared(component, self.registry());
        let dynamic = PropertyDescriptor { sensitive: false, ..known.added() };
        let it = known.find(name).unwrap_or(&dynamic);
        let choice = |value: &str, name: &str| json!({"allowableValue": {"value": value, "displayName": name}, "canRead": true});
        let plain = |values: &[&str]| values.iter().map(|it| choice(it, it)).collect();
        let (choices, service): (Option<Vec<_>>, _) = match it.kind {
            PropertyKind::Boolean if !it.expressions => (Some(plain(&["true", "false"])), None),
            PropertyKind::OneOf(values) => (Some(plain(values)), None),
            PropertyKind::Service(interface) => {
                let near = self.services_around(component.group_identifier().unwrap_or_default());
                let fitting = near.iter().filter_map(|part| {
                    let Component::Service(service) = &part.component else { return None };
                    let provides = self.registry().service(&service.type_name)?.provides;
                    provides
                        .contains(&interface)
                        .then(|| choice(&service.identifier, &service.name))
                });
                (Some(fitting.collect()), Some(interface))
            }
            _ => (None, None),
        };
        let scope = if it.expressions {
            "Environment variables and FlowFile Attributes"
        } else {
            "Not Supported"
        };
        fields(json!({
            "name": name,
            "displayName": name,
            "description": it.description,
            "defaultValue": it.default,
            "allowableValues": choices,
            "required": it.required,
            "sensitive": it.sensitive || sensitive && it.name.is_empty(),
            "dynamic": it.name.is_empty(),
            "supportsEl": it.expressions,
            "expressionLanguageScope": scope,
            "identifiesControllerService": service,
            "dependencies": [],
        }))
        .into()
    }
}
