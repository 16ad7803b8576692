//! A processor's configuration and surroundings.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use stoplog_api::{
    ComponentContext, FlowFile, LogLevel, ProcessContext, ProcessError, ProcessSession,
    ProcessorDescriptor, PropertyDescriptor, PropertyKind, PropertyValue, ServiceHandle,
    SizeLimits,
};
use stoplog_expression::Template;

use crate::node::Node;
use crate::session::Session;

type Values = Vec<(String, Arc<dyn PropertyValue>)>;

pub(crate) struct Context {
    pub(crate) node: Mutex<Node>,
    /// Signalled when the conditions change.
    pub(crate) changed: Condvar,
    pub(crate) limits: SizeLimits,
    pub(crate) relationships: Vec<String>,
    properties: &'static [PropertyDescriptor],
    declared: Values,
    dynamic: Values,
    this: Weak<Self>,
}

struct Literal(String);

impl PropertyValue for Literal {
    fn constant(&self) -> Option<&str> {
        Some(&self.0)
    }

    fn evaluate<'a>(&'a self, _: Option<&'a FlowFile>) -> Result<Cow<'a, str>, ProcessError> {
        Ok(Cow::Borrowed(&self.0))
    }
}

struct Compiled {
    name: String,
    template: Template,
}

impl PropertyValue for Compiled {
    fn constant(&self) -> Option<&str> {
        self.template.constant()
    }

    fn evaluate<'a>(&'a self, of: Option<&'a FlowFile>) -> Result<Cow<'a, str>, ProcessError> {
        self.template.evaluate(of).map_err(|cause| cause.in_property(&self.name))
    }
}

fn template(name: &str, text: &str) -> Result<Arc<dyn PropertyValue>, ProcessError> {
    let template = Template::compile(text).map_err(|cause| ProcessError::property(name, cause))?;
    Ok(Arc::new(Compiled { name: name.to_owned(), template }))
}

/// Refuses what a processor counts on never being given. It parses the other kinds itself.
fn compile(
    property: &PropertyDescriptor,
    text: &str,
) -> Result<Arc<dyn PropertyValue>, ProcessError> {
    let refuse = |reason| Err(ProcessError::property(property.name, reason));
    match property.kind {
        PropertyKind::Unsupported(reason) if Some(text) != property.default => refuse(reason),
        PropertyKind::OneOf(values) if !values.contains(&text) => refuse("not an allowed value"),
        _ if property.expressions => template(property.name, text),
        PropertyKind::Integer(least, most)
            if !text.parse().is_ok_and(|number| (least..=most).contains(&number)) =>
        {
            refuse("not a whole number in the allowed range")
        }
        PropertyKind::Boolean => Ok(Arc::new(Literal(text.to_lowercase()))),
        _ => Ok(Arc::new(Literal(text.to_owned()))),
    }
}

impl Context {
    pub(crate) fn new(
        descriptor: &ProcessorDescriptor,
        given: &[(&str, &str)],
        limits: SizeLimits,
    ) -> Result<Arc<Self>, ProcessError> {
        let (mut declared, mut dynamic) = (Values::new(), Values::new());
        for property in descriptor.properties.declared {
            let set = given.iter().rfind(|(name, _)| property.is_named(name));
            match set.map(|(_, text)| *text).or(property.default) {
                Some(text) => declared.push((property.name.to_owned(), compile(property, text)?)),
                None if property.required => {
                    return Err(ProcessError::property(property.name, "a value is required"));
                }
                None => {}
            }
        }
        for (name, text) in given.iter().filter(|set| descriptor.properties.find(set.0).is_none()) {
            if descriptor.properties.dynamic.is_none() {
                return Err(ProcessError::property(name, "the processor has no such property"));
            }
            dynamic.push(((*name).to_owned(), template(name, text)?));
        }
        let relationships = (descriptor.relationships)(given).into_iter();
        Ok(Arc::new_cyclic(|this| Self {
            node: Mutex::default(),
            changed: Condvar::new(),
            limits,
            relationships: relationships.map(|relationship| relationship.name).collect(),
            properties: descriptor.properties.declared,
            declared,
            dynamic,
            this: this.clone(),
        }))
    }
}

impl ComponentContext for Context {
    fn identifier(&self) -> &str {
        "processor-under-test"
    }

    fn property(&self, name: &str) -> Option<Arc<dyn PropertyValue>> {
        let is_declared = self.properties.iter().any(|property| property.name == name);
        assert!(is_declared, "the processor asked for '{name}', which it does not declare");
        self.declared.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone())
    }

    fn dynamic_properties(&self) -> Values {
        self.dynamic.clone()
    }

    fn service(&self, _property: &str) -> Option<ServiceHandle> {
        None
    }

    fn log(&self, level: LogLevel, message: &dyn Display) {
        let message = message.to_string();
        self.node.lock().observed.logs.push((level, message));
    }
}

impl ProcessContext for Context {
    fn new_session(&self) -> Box<dyn ProcessSession> {
        let this = self.this.upgrade();
        Box::new(Session::new(this.unwrap_or_else(|| unreachable!("a context lives in an Arc"))))
    }

    fn back_pressure(&self) -> Option<String> {
        self.node.lock().conditions.back_pressure.clone()
    }

    fn yield_now(&self) {
        self.node.lock().observed.yields.push(None);
    }

    fn yield_for(&self, duration: Duration) {
        self.node.lock().observed.yields.push(Some(duration));
    }

    fn size_limits(&self) -> SizeLimits {
        self.limits
    }

    fn listen_host(&self) -> &str {
        "127.0.0.1"
    }

    fn announce(&self, url: &str) {
        self.node.lock().observed.urls.push(url.to_owned());
    }
}
