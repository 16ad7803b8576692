//! What surrounds the processors of a test.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::{
    ProcessError, ProcessorDescriptor, ServiceDescriptor, ServiceHandle, SizeLimits,
};

use crate::TestRunner;
use crate::context::Context;
use crate::node::StateKey;

/// A node's settings, services and state. The processors that it starts share the last two.
#[derive(Clone)]
pub struct Setup {
    /// The limits on a FlowFile's size.
    pub limits: SizeLimits,
    /// The node's memory budget, in bytes.
    pub memory_budget: u64,
    /// The `annotationData` of the processors that are started.
    pub annotation_data: Option<String>,
    /// What the components find hidden when they ask for a text to be redacted.
    pub secrets: Vec<String>,
    services: Vec<ServiceHandle>,
    pub(crate) state: Arc<Mutex<BTreeMap<StateKey, Vec<u8>>>>,
}

impl Default for Setup {
    fn default() -> Self {
        let (limits, annotation_data, secrets, services, state) = Default::default();
        Self { limits, memory_budget: 256 << 20, annotation_data, secrets, services, state }
    }
}

impl Setup {
    /// Enables a service, which a property refers to by having `identifier` as its value.
    pub fn enable(
        &mut self,
        identifier: &str,
        descriptor: &ServiceDescriptor,
        properties: &[(&str, &str)],
    ) -> Result<(), ProcessError> {
        let context = Context::new(self, identifier, (descriptor.properties, properties), vec![])?;
        self.services.push(ServiceHandle::new(identifier, (descriptor.enable)(context)?));
        Ok(())
    }

    /// The service that was enabled under this identifier.
    pub fn service(&self, identifier: &str) -> Option<ServiceHandle> {
        self.services.iter().rfind(|service| service.identifier() == identifier).cloned()
    }

    /// Starts a processor with these properties, under their current or former names.
    pub fn start(
        &self,
        descriptor: &ProcessorDescriptor,
        properties: &[(&str, &str)],
    ) -> Result<TestRunner, ProcessError> {
        let relationships = (descriptor.relationships)(properties).into_iter();
        let relationships = relationships.map(|relationship| relationship.name).collect();
        let properties = (descriptor.properties, properties);
        let context = Context::new(self, "processor-under-test", properties, relationships)?;
        TestRunner::new(descriptor, context)
    }

    /// The bytes of all keys and values in the state.
    pub fn state_size(&self) -> usize {
        self.state.lock().iter().map(|((_, key), value)| key.len() + value.len()).sum()
    }
}
