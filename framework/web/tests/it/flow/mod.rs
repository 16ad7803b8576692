//! The flow: its components, parameters and versions.

mod budgets;
mod editing;
mod secrets;
mod versions;

use std::sync::Arc;

use serde_json::{Value, json};
use stoplog_api::{
    Activation, DynamicProperties, ProcessError, ProcessSession, Processor, ProcessorDescriptor,
    Properties, PropertyDescriptor, PropertyKind, Service, ServiceDescriptor,
};
use stoplog_scenarios::Rig;

use crate::harness::{Api, Reply};

const ONE_QUEUE: &str = "
flowContents:
  processGroups:
    - name: Intake
      processors:
        - {name: In, identifier: in, type: Door, autoTerminatedRelationships: [failure]}
        - {name: Out, identifier: out, type: Hand, autoTerminatedRelationships: [success, failure]}
      identifier: intake
      connections:
        - {name: Backlog, identifier: backlog, source: In, destination: Out, selectedRelationships: [success]}
";
const BACKLOG: &str = "Intake/Backlog";

const PROPERTIES: Properties = Properties {
    declared: &[
        PropertyDescriptor::new("Host", PropertyKind::Text, "").default("localhost"),
        PropertyDescriptor::new("Password", PropertyKind::Text, "").sensitive(),
        PropertyDescriptor::new("Pool", PropertyKind::Service("Pool"), ""),
    ],
    dynamic: Some(DynamicProperties { description: "", may_be_sensitive: true }),
};

struct Idle;

impl Service for Idle {}

impl Processor for Idle {
    fn on_trigger(&self, _: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        Ok(())
    }
}

/// What each `Client` has started with, as `host password`.
type Logins = Arc<parking_lot::Mutex<Vec<String>>>;

/// A rig that also has the processor `Client` and the service `Pool`.
fn rig_with_clients() -> (Rig, Logins) {
    let (mut rig, logins) = (Rig::new(1), Logins::default());
    let seen = Arc::clone(&logins);
    rig.registry.add_processor(ProcessorDescriptor {
        type_name: "Client",
        description: "",
        properties: PROPERTIES,
        relationships: |_| Vec::new(),
        activation: Activation::Listen,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(move |context| {
            let values = ["Host", "Password"].into_iter().filter_map(|name| context.property(name));
            let values = Vec::from_iter(values.map(|it| it.evaluate(None).unwrap().into_owned()));
            seen.lock().push(values.join(" "));
            Ok(Box::new(Idle))
        }),
    });
    rig.registry.add_service(ServiceDescriptor {
        type_name: "Pool",
        description: "",
        properties: PROPERTIES,
        provides: &["Pool"],
        enable: Arc::new(|_| Ok(Arc::new(Idle))),
    });
    (rig, logins)
}

fn started(yaml: &str) -> (Rig, Api) {
    let mut rig = rig_with_clients().0;
    rig.start(yaml);
    let api = Api::new(&rig);
    (rig, api)
}

/// What a client does that always reads the revision first.
impl Api {
    #[track_caller]
    fn read(&self, path: &str) -> Value {
        self.get(path).json(200)
    }

    fn add(&self, path: &str, component: Value) -> Reply {
        self.post(path, json!({"revision": {"version": 0}, "component": component}))
    }

    /// Returns the path of what was added, and its identifier.
    #[track_caller]
    fn added(&self, path: &str, component: Value) -> (String, String) {
        let entity = self.add(path, component).json(201);
        let path = entity["uri"].as_str().unwrap().strip_prefix("http://localhost/nifi-api");
        (path.unwrap().to_owned(), entity["id"].as_str().unwrap().to_owned())
    }

    fn change(&self, path: &str, component: Value) -> Reply {
        self.put(path, json!({"revision": self.read(path)["revision"], "component": component}))
    }

    fn schedule(&self, path: &str, state: &str) -> Reply {
        let wish = json!({"revision": self.read(path)["revision"], "state": state});
        self.put(&format!("{path}/run-status"), wish)
    }

    fn remove(&self, path: &str) -> Reply {
        self.delete(&format!("{path}?version={}", self.read(path)["revision"]["version"]))
    }

    #[track_caller]
    fn schedule_all(&self, group: &str, state: &str) {
        self.put(&format!("/flow/process-groups/{group}"), json!({"id": group, "state": state}))
            .json(200);
    }

    fn upload(&self, parent: &str, name: &str, file: &str) -> Reply {
        let fields =
            [("groupName", name), ("positionX", "10.0"), ("positionY", "20"), ("file", file)];
        let parts = fields.map(|(name, value)| {
            format!("--cut\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
        });
        let path = format!("/process-groups/{parent}/process-groups/upload");
        self.send(
            "POST",
            &path,
            "multipart/form-data; boundary=cut",
            parts.concat() + "--cut--\r\n",
        )
    }

    fn import(&self, query: &str, file: &str) -> Reply {
        self.send("PUT", &format!("/flow/definition?{query}"), "application/yaml", file.to_owned())
    }
}

impl Reply {
    #[track_caller]
    fn refuses(&self, status: u16, words: &str) {
        let text = self.text(status);
        assert!(text.contains(words), "{text}");
    }
}
