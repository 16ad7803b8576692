//! What running components are made from, and the controller services that they share.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use stoplog_api::flow::{Component, PropertyValues};
use stoplog_api::{ExtensionRegistry, ProcessError, Properties, Service, ServiceHandle};
use stoplog_versioned_flow::sensitive::Sensitivity;
use stoplog_versioned_flow::{Binder, Bound};

use super::flow::Flow;
use crate::engine::Engine;
use crate::monitor::Voice;
use crate::run::Configuration;
use crate::secrets::Redactor;

/// By identifier.
pub(super) type Recipes = HashMap<String, Arc<Recipe>>;

/// All that a component is made from. An edit that changes none of it leaves it the same `Arc`,
/// so a component is restarted exactly when that is another.
pub(super) struct Recipe {
    pub(super) label: String,
    pub(super) bound: Bound,
    pub(super) redactor: Redactor,
    services: Vec<Arc<Recipe>>,
    /// A service, from its first use until it is [disabled](Self::disable). Each has a lock of its
    /// own, so that one that hangs holds up only those that use it.
    instance: Mutex<Option<Arc<dyn Service>>>,
}

/// Makes the recipes of one revision of a flow.
pub(super) struct RecipeBook<'a> {
    pub(super) flow: &'a Flow,
    /// With their secrets opened.
    pub(super) components: HashMap<&'a str, &'a Component>,
    pub(super) binder: Binder<'a>,
    pub(super) registry: &'a ExtensionRegistry,
    pub(super) earlier: &'a Recipes,
    pub(super) made: Recipes,
}

impl RecipeBook<'_> {
    /// For a valid component, whose services are therefore valid and form only short chains.
    pub(super) fn add(&mut self, identifier: &str) -> Option<Arc<Recipe>> {
        if let Some(made) = self.made.get(identifier) {
            return Some(Arc::clone(made));
        }
        let label = self.flow.label(self.flow.get(identifier)?);
        let mut bound = self.binder.bind(self.components.get(identifier)?);
        // Moving a component on the canvas, or commenting on it, is no reason to restart it.
        match &mut bound.component {
            Component::Processor(it) => (it.position, it.comments) = Default::default(),
            Component::InputPort(it) | Component::OutputPort(it) => {
                (it.position, it.comments) = Default::default();
            }
            Component::Funnel(it) => (it.position, it.comments) = Default::default(),
            Component::Service(it) => it.comments.clear(),
            _ => {}
        }
        let services: Vec<_> =
            bound.services.iter().map(|it| self.add(it)).collect::<Option<_>>()?;
        let is_same = |earlier: &&Arc<Recipe>| {
            (&earlier.label, &earlier.bound) == (&label, &bound)
                && earlier.services.iter().zip(&services).all(|(a, b)| Arc::ptr_eq(a, b))
        };
        let recipe = self.earlier.get(identifier).filter(is_same).cloned();
        let recipe = recipe.unwrap_or_else(|| {
            let sensitivity = Sensitivity::of(&bound.component, self.registry);
            let values = properties_of(&bound.component, self.registry).map(|(_, values)| values);
            let values = values.into_iter().flat_map(PropertyValues::iter);
            let own = values.filter(|(name, value)| sensitivity.is_secret(name, value));
            let own = own.map(|(_, value)| value).chain(bound.sensitive_parameters());
            let redactor = Redactor::new(own, services.iter().map(|service| &service.redactor));
            Arc::new(Recipe { label, bound, redactor, services, instance: Mutex::default() })
        });
        self.made.insert(identifier.to_owned(), Arc::clone(&recipe));
        Some(recipe)
    }
}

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
    /// Compiles the properties and enables the services that they name.
    pub(super) fn configure(&self, engine: &Engine) -> Result<Configuration, ProcessError> {
        let Some(properties) = properties_of(&self.bound.component, &engine.registry) else {
            return Ok(Configuration::default());
        };
        let enable = |identifier: &str| {
            let is_it = |it: &&Arc<Self>| it.bound.component.identifier() == identifier;
            let service = self.services.iter().find(is_it).map(|it| it.enable(engine));
            let missing = || ProcessError::Failed(format!("there is no service '{identifier}'"));
            let service = service.transpose()?.flatten().ok_or_else(missing)?;
            Ok(ServiceHandle::new(identifier, service))
        };
        let voice = Voice::of(&self.bound.component, &engine.monitor.board);
        Configuration::new((&self.label, &self.redactor, voice), &self.bound, properties, enable)
            .map_err(|cause| self.redactor.error(cause))
    }

    fn enable(&self, engine: &Engine) -> Result<Option<Arc<dyn Service>>, ProcessError> {
        let Component::Service(service) = &self.bound.component else { return Ok(None) };
        let Some(descriptor) = engine.registry.service(&service.type_name) else { return Ok(None) };
        let mut instance = self.instance.lock();
        if instance.is_none() {
            let enabled = self.configure(engine).and_then(|it| (descriptor.enable)(Arc::new(it)));
            let failed = |cause| ProcessError::Failed(format!("service {}: {cause}", self.label));
            *instance = Some(enabled.map_err(failed)?);
        }
        Ok(instance.clone())
    }

    /// Lets go of a service, so that its successor can have its port or its files. One that is
    /// still being enabled goes with the last run that waits for it.
    pub(super) fn disable(&self) {
        drop(self.instance.try_lock().and_then(|mut instance| instance.take()));
    }
}
