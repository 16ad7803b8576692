//! LookupAttribute, and the service that it looks in.

use std::sync::Arc;

use foldhash::HashMap;
use stoplog_api::{
    DynamicProperties, FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, Properties,
    PropertyDescriptor as Property, PropertyKind, Service, ServiceDescriptor, ServiceHandle,
};
use stoplog_kit::property::flag;
use stoplog_kit::{Context, FAILURE, Route, Transform, Value, relationships};

const INTERFACE: &str = "StringLookupService";
const SERVICE: &str = "Lookup Service";
const INCLUDE_EMPTY: &str = "Include Empty Values";

const PROPERTIES: &[Property] = &[
    Property::new(SERVICE, PropertyKind::Service(INTERFACE), "Where to look.")
        .required()
        .formerly(&["lookup-service"]),
    flag(
        INCLUDE_EMPTY,
        true,
        "Whether a missing or blank value sets the attribute to `null`, or leaves it alone.",
    )
    .formerly(&["include-empty-values"]),
];

struct Table(HashMap<String, String>);

impl Service for Table {}

pub(crate) fn service() -> ServiceDescriptor {
    ServiceDescriptor {
        type_name: "org.apache.nifi.lookup.SimpleKeyValueLookupService",
        description: "A table of keys and values, which are its added properties.",
        properties: Properties {
            declared: &[],
            dynamic: Some(DynamicProperties::new("The value for the key of this name.")),
        },
        provides: &[INTERFACE, "LookupService"],
        enable: Arc::new(|context| {
            let entry =
                |(key, value): (String, Value)| Ok((key, value.evaluate(None)?.into_owned()));
            let entries = context.dynamic_properties().into_iter().map(entry);
            Ok(Arc::new(Table(entries.collect::<Result<_, ProcessError>>()?)))
        }),
    }
}

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let mut descriptor = LookupAttribute::describe(
        "org.apache.nifi.processors.standard.LookupAttribute",
        "Sets attributes to the values that a lookup service has for their keys.",
        PROPERTIES,
        |_| {
            relationships(&[
                ("matched", "FlowFiles for which every key was found."),
                ("unmatched", "FlowFiles for which a key was not."),
                (FAILURE, "FlowFiles for which a key cannot be evaluated."),
            ])
        },
    );
    descriptor.properties.dynamic =
        Some(DynamicProperties::new("The key whose value goes in the attribute of this name."));
    descriptor
}

struct LookupAttribute {
    service: Option<ServiceHandle>,
    includes_empty: bool,
    keys: Vec<(String, Value)>,
}

impl LookupAttribute {
    fn table(&self) -> Result<&Table, ProcessError> {
        let table = self.service.as_ref().and_then(ServiceHandle::get);
        table.ok_or_else(|| ProcessError::property(SERVICE, "it is no SimpleKeyValueLookupService"))
    }
}

impl Transform for LookupAttribute {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let (service, keys) = (context.service(SERVICE), context.dynamic_properties());
        let processor = Self { service, includes_empty: context.get(INCLUDE_EMPTY)?, keys };
        processor.table()?;
        Ok(processor)
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let (table, mut changes, mut route) = (self.table()?, Vec::new(), "matched");
        for (name, key) in &self.keys {
            let found = table.0.get(&*key.evaluate(Some(flowfile))?).map(String::as_str);
            if found.is_none() {
                route = "unmatched";
            }
            let value = found.filter(|value| !value.trim().is_empty());
            let value = value.or(self.includes_empty.then_some("null"));
            changes.extend(value.map(|value| (name.as_str(), Some(value))));
        }
        session.change_attributes(flowfile, &changes).map(|()| Route::To(route))
    }
}
