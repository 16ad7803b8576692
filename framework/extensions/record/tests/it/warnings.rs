use std::fmt::Display;
use std::sync::{Arc, Mutex};

use stoplog_api::{ComponentContext, LogLevel, PropertyValue, ServiceDescriptor, ServiceHandle};

use crate::*;

/// Keeps a service's log, which the test runner does not show.
struct Overheard(Arc<dyn ComponentContext>, Arc<Mutex<Vec<String>>>);

impl ComponentContext for Overheard {
    fn identifier(&self) -> &str {
        self.0.identifier()
    }

    fn property(&self, name: &str) -> Option<Arc<dyn PropertyValue>> {
        self.0.property(name)
    }

    fn dynamic_properties(&self) -> Vec<(String, Arc<dyn PropertyValue>)> {
        self.0.dynamic_properties()
    }

    fn service(&self, property: &str) -> Option<ServiceHandle> {
        self.0.service(property)
    }

    fn log(&self, _: LogLevel, message: &dyn Display) {
        self.1.lock().unwrap().push(message.to_string());
    }
}

#[test]
fn a_field_that_a_given_schema_lacks_is_warned_of_once() {
    let (schema, mut registry) =
        (schema(r#"{"name":"a","type":"long"}"#), ExtensionRegistry::default());
    stoplog_record::register(&mut registry);
    let given = [BY_TEXT, ("Schema Text", &schema), ("Skip Header Line", "true")];
    for (reader, writer, content) in [
        (("CSVReader", &given[..]), JSON_OUT, "a,b\n1,2\n"),
        (("JsonTreeReader", &given[..2]), JSON_OUT, r#"{"a":1,"b":2}"#),
        (CSV_IN, ("JsonRecordSetWriter", &given[..2]), "a,b\n1,2\n"),
    ] {
        let (mut setup, log) = (Setup::default(), Arc::new(Mutex::default()));
        for (name, (kind, properties)) in [("reader", reader), ("writer", writer)] {
            let (service, log) = (registry.service(kind).unwrap(), log.clone());
            let enable = service.enable.clone();
            let overheard = ServiceDescriptor {
                enable: Arc::new(move |context| enable(Arc::new(Overheard(context, log.clone())))),
                ..service.clone()
            };
            setup.enable(name, &overheard, properties).unwrap();
        }
        let services = [("Record Reader", "reader"), ("Record Writer", "writer")];
        let runner = setup.start(registry.processor("ConvertRecord").unwrap(), &services).unwrap();
        for _ in 0..2 {
            let output = outcome(&runner, content.as_bytes(), "success").unwrap();
            assert_eq!(text(&output), r#"[{"a":1}]"#);
        }
        assert_eq!(*log.lock().unwrap(), ["the schema has no field 'b', so it is left out"]);
    }
}
