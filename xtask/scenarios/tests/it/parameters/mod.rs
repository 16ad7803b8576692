//! Parameters, controller services and secrets on a running node.

mod pools;
mod secrets;
mod values;

use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::flow::{Component, VersionedParameter};
use stoplog_api::{
    Activation, ComponentContext, DynamicProperties, ProcessError, ProcessSession, Processor,
    ProcessorDescriptor, Properties, PropertyDescriptor, PropertyKind as Kind, Service,
    ServiceDescriptor,
};
use stoplog_framework::{Applied, Edit, EditError, ProcessorState};
use stoplog_scenarios::{Rig, eventually};
use stoplog_storage::OpenMode;

const PROPERTIES: Properties = Properties {
    declared: &[
        PropertyDescriptor::new("Host", Kind::Text, "").expressions().formerly(&["host-name"]),
        PropertyDescriptor::new("Plain", Kind::Text, ""),
        PropertyDescriptor::new("Secure", Kind::Boolean, "").expressions(),
        PropertyDescriptor::new("Password", Kind::Text, "").sensitive(),
        PropertyDescriptor::new("Pool", Kind::Service("Pool"), "").formerly(&["pool-service"]),
    ],
    dynamic: Some(DynamicProperties { description: "", may_be_sensitive: true }),
};

type Events = Arc<Mutex<Vec<String>>>;

/// A rig with the processor `Client` and the service `Pool`, which report what they start with.
/// One whose `Host` is `refusing` fails to start, and a `Client` whose `Host` is `failing` fails
/// when it runs; both then quote every value that they know.
struct Site {
    rig: Rig,
    events: Events,
}

struct Part {
    identifier: String,
    values: String,
    events: Events,
}

impl Part {
    fn start(context: &dyn ComponentContext, events: &Events) -> Result<Self, ProcessError> {
        let declared = ["Host", "Plain", "Secure", "Password"].map(|name| context.property(name));
        let added = context.dynamic_properties().into_iter().map(|(_, value)| value);
        let values = declared.into_iter().flatten().chain(added);
        let mut values = Vec::from_iter(values.map(|it| it.evaluate(None).unwrap().into_owned()));
        let pool = context.service("Pool");
        values.extend(pool.map(|pool| format!("({})", pool.get::<Self>().unwrap().values)));
        let (identifier, values) = (context.identifier().to_owned(), values.join(" "));
        if values.starts_with("refusing") {
            return Err(ProcessError::Failed(format!("cannot log in with {values:?}")));
        }
        events.lock().push(format!("{identifier}: {values}"));
        Ok(Self { identifier, values, events: Arc::clone(events) })
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.events.lock().push(format!("{} ends", self.identifier));
    }
}

impl Service for Part {}

impl Processor for Part {
    fn on_trigger(&self, _: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        match self.values.starts_with("failing") {
            true => Err(std::io::Error::other(format!("lost {}", self.values)).into()),
            false => Ok(()),
        }
    }
}

impl Site {
    fn new() -> Self {
        let (mut rig, events) = (Rig::new(1), Events::default());
        let (of_clients, of_pools) = (Arc::clone(&events), Arc::clone(&events));
        rig.registry.add_processor(ProcessorDescriptor {
            type_name: "Client",
            description: "",
            properties: PROPERTIES,
            relationships: |_| Vec::new(),
            activation: Activation::Poll,
            supports_batching: false,
            serial: false,
            routes: false,
            start: Arc::new(move |context| Ok(Box::new(Part::start(&*context, &of_clients)?))),
        });
        rig.registry.add_service(ServiceDescriptor {
            type_name: "Pool",
            description: "",
            properties: PROPERTIES,
            provides: &["Pool"],
            enable: Arc::new(move |context| Ok(Arc::new(Part::start(&*context, &of_pools)?))),
        });
        Self { rig, events }
    }

    /// What has started and ended since the last call, in order, once nothing is starting.
    fn history(&self) -> Vec<String> {
        let is_starting = |it: &stoplog_framework::ProcessorStatus| {
            matches!(it.state, ProcessorState::Starting | ProcessorState::Stopping)
        };
        eventually("all has started", || {
            !self.rig.node().status().processors.iter().any(is_starting)
        });
        std::mem::take(&mut self.events.lock())
    }

    /// What has started since the last call, sorted.
    fn started(&self) -> Vec<String> {
        let mut events = self.history();
        events.retain(|event| !event.ends_with(" ends"));
        events.sort();
        events
    }

    fn apply(&self, yaml: &str) -> Result<Applied, EditError> {
        self.rig.node().apply(self.rig.flow(yaml), Default::default())
    }

    /// Changes or adds a parameter as a caller would: by putting back what the node gave.
    fn parameter(&self, context: &str, name: &str, change: impl FnOnce(&mut VersionedParameter)) {
        let mut context = self.rig.node().flow().parameter_contexts[context].clone();
        if context.parameters.iter().all(|parameter| parameter.name != name) {
            context.parameters.push(VersionedParameter { name: name.into(), ..Default::default() });
        }
        change(context.parameters.iter_mut().find(|parameter| parameter.name == name).unwrap());
        self.rig.node().edit([Edit::put_context(context)]).unwrap();
    }

    fn set(&self, context: &str, name: &str, value: &str) {
        self.parameter(context, name, |parameter| parameter.value = Some(value.into()));
    }

    fn change(&self, identifier: &str, change: impl FnOnce(&mut Component)) {
        let mut components = self.rig.node().flow().into_components().into_iter();
        let mut component = components.find(|it| it.identifier() == identifier).unwrap();
        change(&mut component);
        self.rig.node().edit([Edit::put(component)]).unwrap();
    }

    fn set_property(&self, identifier: &str, name: &str, value: &str) {
        self.change(identifier, |component| {
            match component {
                Component::Processor(it) => it.properties.insert(name, value),
                Component::Service(it) => it.properties.insert(name, value),
                _ => panic!("{identifier} has no properties"),
            };
        });
    }

    /// Why the processor with this name is invalid.
    #[track_caller]
    fn invalidity(&self, name: &str) -> String {
        eventually("it is invalid", || self.rig.processor(name).state == ProcessorState::Invalid);
        self.rig.processor(name).problem.unwrap()
    }

    fn write(&self, path: &str, text: &str) {
        let (disk, path) = (&self.rig.settings.disk, std::path::Path::new(path));
        disk.create_directories(path.parent().unwrap()).unwrap();
        disk.remove_file(path).unwrap();
        disk.open(path, OpenMode::CreateNew).unwrap().write_all_at(text.as_bytes(), 0).unwrap();
    }
}

/// A `Client` or a `Pool` in YAML, whose name is also its identifier.
fn part(type_name: &str, name: &str, properties: &str) -> String {
    format!("{{type: {type_name}, name: {name}, identifier: {name}, properties: {{{properties}}}}}")
}

fn client(name: &str, properties: &str) -> String {
    part("Client", name, properties)
}

fn pool(name: &str, properties: &str) -> String {
    part("Pool", name, properties)
}

/// A flow whose root uses the context `Site`, which inherits the empty context `Base`.
fn flow(processors: &[String], services: &[String], parameters: &str) -> String {
    let (processors, services) = (processors.join(", "), services.join(", "));
    format!(
        "flowContents:
  identifier: root
  parameterContextName: Site
  processors: [{processors}]
  controllerServices: [{services}]
parameterContexts:
  Base: {{}}
  Site: {{inheritedParameterContexts: Base, parameters: [{parameters}]}}"
    )
}
