//! AvroSchemaRegistry: schemas by name.

use std::sync::Arc;

use foldhash::HashMap;
use stoplog_api::PropertyKind::{Boolean, OneOf};
use stoplog_api::{
    DynamicProperties, ProcessError, Properties, PropertyDescriptor as Property, Service,
    ServiceDescriptor,
};

use crate::Schema;
use crate::error::Quoted;

const PROPERTIES: &[Property] = &[
    Property::new(
        "Validation Strategy",
        OneOf(&["VALIDATE", "NONE"]),
        "No effect: any name is taken.",
    )
    .default("VALIDATE"),
    Property::new("Validate Field Names", Boolean, "No effect: any name is taken.")
        .formerly(&["avro-reg-validated-field-names"]),
];

#[derive(Clone)]
pub(crate) struct SchemaRegistry(Arc<HashMap<String, Arc<Schema>>>);

impl Service for SchemaRegistry {}

impl SchemaRegistry {
    pub(crate) const INTERFACE: &str = "SchemaRegistry";

    pub(crate) fn get(&self, name: &str) -> Result<Arc<Schema>, String> {
        let unknown = || format!("the registry has no schema {}", Quoted(name));
        self.0.get(name).cloned().ok_or_else(unknown)
    }
}

pub(crate) fn descriptor() -> ServiceDescriptor {
    ServiceDescriptor {
        type_name: "org.apache.nifi.schemaregistry.services.AvroSchemaRegistry",
        description: "Keeps Avro schemas by name, for record readers and writers.",
        properties: Properties {
            declared: PROPERTIES,
            dynamic: Some(DynamicProperties::new("A schema, under the property's name.")),
        },
        provides: &[SchemaRegistry::INTERFACE],
        enable: Arc::new(|context| {
            let mut schemas = HashMap::default();
            for (name, text) in context.dynamic_properties() {
                let mut schema = Schema::from_avro(&text.evaluate(None)?)
                    .map_err(|cause| ProcessError::property(&name, cause))?;
                schema.registered_as = Some(name.clone());
                schemas.insert(name, Arc::new(schema));
            }
            Ok(Arc::new(SchemaRegistry(Arc::new(schemas))))
        }),
    }
}
