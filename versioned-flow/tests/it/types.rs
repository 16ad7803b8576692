//! Types of processor and service that between them use every kind of property.

use std::sync::Arc;

use stoplog_api::{
    Activation, DynamicProperties, ExtensionRegistry, ProcessError, ProcessorDescriptor,
    Properties, PropertyDescriptor, PropertyKind as Kind, RelationshipDescriptor,
    ServiceDescriptor,
};

const fn property(name: &'static str, kind: Kind) -> PropertyDescriptor {
    PropertyDescriptor::new(name, kind, "")
}

const LISTEN: &[PropertyDescriptor] = &[
    property("Port", Kind::Integer(0, 65535)).required().expressions().formerly(&["listen-port"]),
    property("Headers", Kind::Regex),
    property("Largest Request", Kind::DataSize).default("1 MB"),
    property("Timeout", Kind::TimePeriod),
    property("Keys", Kind::Service("KeyStore")),
    property("Protocols", Kind::Unsupported("both are always offered")).default("ANY"),
];
const STORE: &[PropertyDescriptor] = &[
    property("Directory", Kind::Text).required().expressions(),
    property("On Conflict", Kind::OneOf(&["fail", "replace", "ignore"])).default("fail").required(),
    property("Create Directories", Kind::Boolean).checked_with(|all, name| {
        match all.is(name, "false") && all.is("Directory", "/new") {
            true => Err("that directory has to be created".to_owned()),
            false => Ok(()),
        }
    }),
    property("PIN", Kind::Integer(0, 9999)).sensitive(),
];
const KEYS: &[PropertyDescriptor] = &[
    property("Password", Kind::Text).sensitive(),
    property("Fallback", Kind::Service("KeyStore")),
];

fn named<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<RelationshipDescriptor> {
    names.into_iter().map(|name| RelationshipDescriptor::new(name, "")).collect()
}

pub(crate) fn registry() -> ExtensionRegistry {
    let fixed = |declared| Properties { declared, dynamic: None };
    let open = Properties { declared: &[], dynamic: Some(DynamicProperties::new("")) };
    let processor = |type_name, properties, activation| ProcessorDescriptor {
        type_name,
        description: "",
        properties,
        relationships: |_| named(["success"]),
        activation,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(|_| Err(ProcessError::Failed("only described".into()))),
    };
    let service = |type_name, declared, provides| ServiceDescriptor {
        type_name,
        description: "",
        properties: fixed(declared),
        provides,
        enable: Arc::new(|_| Err(ProcessError::Failed("only described".into()))),
    };
    let mut registry = ExtensionRegistry::default();
    registry.add_processor(processor("org.example.Listen", fixed(LISTEN), Activation::Listen));
    registry.add_processor(processor("org.example.Stamp", open, Activation::InputOrSchedule));
    registry.add_processor(ProcessorDescriptor {
        relationships: |set| named(set.iter().map(|(name, _)| *name).chain(["unmatched"])),
        ..processor("org.example.Route", open, Activation::Input)
    });
    registry.add_processor(ProcessorDescriptor {
        relationships: |_| named(["success", "failure"]),
        ..processor("org.example.Store", fixed(STORE), Activation::Input)
    });
    registry.add_service(service("org.example.FileKeys", KEYS, &["KeyStore"]));
    registry.add_service(service("org.example.MapCache", &[], &["Cache"]));
    registry
}
