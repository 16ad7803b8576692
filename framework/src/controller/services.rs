//! Controller services, each enabled while a running processor uses it.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use stoplog_api::flow::{
    Component, PropertyValues, VersionedControllerService, VersionedProcessor,
};
use stoplog_api::{
    ExtensionRegistry, ProcessError, Properties, PropertyKind, Service, ServiceHandle,
};

use super::flow::Flow;
use crate::run::Configuration;

/// All that a running component was made from. If it changes, the component is restarted.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Recipe {
    pub(super) label: String,
    pub(super) component: Component,
    /// The services that its properties refer to.
    services: Vec<Arc<Recipe>>,
}

type Instance = Arc<Mutex<Option<Weak<dyn Service>>>>;

#[derive(Default)]
pub(super) struct Services(Mutex<HashMap<String, (Arc<Recipe>, Instance)>>);

fn properties_of<'a>(
    component: &'a Component,
    registry: &ExtensionRegistry,
) -> Option<(Properties, &'a PropertyValues)> {
    match component {
        Component::Processor(p) => {
            Some((registry.processor(&p.type_name)?.properties, &p.properties))
        }
        Component::Service(s) => Some((registry.service(&s.type_name)?.properties, &s.properties)),
        _ => None,
    }
}

impl Recipe {
    /// For a valid component, whose services therefore form no ring.
    pub(super) fn of(
        flow: &Flow,
        identifier: &str,
        registry: &ExtensionRegistry,
    ) -> Option<Arc<Self>> {
        let part = flow.get(identifier)?;
        let mut services = Vec::new();
        if let Some((properties, values)) = properties_of(&part.component, registry) {
            let is_reference = |(name, _): &(&str, &str)| {
                properties.find(name).is_some_and(|p| matches!(p.kind, PropertyKind::Service(_)))
            };
            let references = values.iter().filter(is_reference);
            services
                .extend(references.filter_map(|(_, service)| Self::of(flow, service, registry)));
        }
        // Moving a component on the canvas, or commenting on it, is no reason to restart it.
        let (position, comments) = (None, String::new());
        let component = match part.component.clone() {
            Component::Processor(p) => {
                Component::Processor(VersionedProcessor { position, comments, ..p })
            }
            Component::Service(s) => {
                Component::Service(VersionedControllerService { comments, ..s })
            }
            other => other,
        };
        Some(Arc::new(Self { label: flow.label(part), component, services }))
    }
}

impl Services {
    pub(super) fn configure(
        &self,
        recipe: &Recipe,
        registry: &ExtensionRegistry,
    ) -> Result<Configuration, ProcessError> {
        let Some((properties, values)) = properties_of(&recipe.component, registry) else {
            return Ok(Configuration::default());
        };
        let names = (recipe.component.identifier(), &*recipe.label);
        Configuration::new(names, &properties, values, |identifier| {
            let service = recipe.services.iter().find(|s| s.component.identifier() == identifier);
            let missing = || ProcessError::Failed(format!("there is no service '{identifier}'"));
            let service = self.enable(service.ok_or_else(missing)?, registry)?;
            Ok(ServiceHandle::new(identifier, service.ok_or_else(missing)?))
        })
    }

    fn enable(
        &self,
        recipe: &Arc<Recipe>,
        registry: &ExtensionRegistry,
    ) -> Result<Option<Arc<dyn Service>>, ProcessError> {
        let Component::Service(service) = &recipe.component else { return Ok(None) };
        let Some(descriptor) = registry.service(&service.type_name) else { return Ok(None) };
        let mut all = self.0.lock();
        let fresh = || (Arc::clone(recipe), Instance::default());
        let known = all.entry(service.identifier.clone()).or_insert_with(fresh);
        if known.0 != *recipe {
            *known = fresh();
        }
        // Each has a lock of its own, so that one that hangs holds up only those that use it.
        let instance = Arc::clone(&known.1);
        drop(all);
        let mut instance = instance.lock();
        if let Some(enabled) = instance.as_ref().and_then(Weak::upgrade) {
            return Ok(Some(enabled));
        }
        let enabled = (descriptor.enable)(Arc::new(self.configure(recipe, registry)?))
            .map_err(|cause| ProcessError::Failed(format!("service {}: {cause}", recipe.label)))?;
        *instance = Some(Arc::downgrade(&enabled));
        Ok(Some(enabled))
    }
}
