//! A processor's configuration and surroundings.

use std::fmt::Display;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use stoplog_api::{
    ComponentContext, Configuration, LogLevel, Millis, ProcessContext, ProcessError,
    ProcessSession, Properties, PropertyDescriptor, PropertyKind, PropertyValue, ServiceHandle,
    SizeLimits,
};
use stoplog_expression::Template;

use crate::Setup;
use crate::node::Node;
use crate::session::Session;

type Value = Arc<dyn PropertyValue>;
type Values = Vec<(String, Value)>;

pub(crate) struct Context {
    pub(crate) node: Mutex<Node>,
    /// Signalled when the conditions change.
    pub(crate) changed: Condvar,
    pub(crate) setup: Setup,
    pub(crate) relationships: Vec<String>,
    identifier: String,
    properties: &'static [PropertyDescriptor],
    declared: Values,
    dynamic: Values,
    rules: Option<(String, Vec<Value>)>,
    this: Weak<Self>,
}

fn template(name: &str, text: &str) -> Result<Value, ProcessError> {
    let template = Template::compile(text).map_err(|cause| ProcessError::property(name, cause))?;
    Ok(template.into_property(name))
}

/// Refuses what a processor counts on never being given. It parses the other kinds itself.
fn compile(name: &str, property: &PropertyDescriptor, text: &str) -> Result<Value, ProcessError> {
    let refuse = |reason| Err(ProcessError::property(name, reason));
    let value = match property.kind {
        PropertyKind::Unsupported(reason) if Some(text) != property.default => refuse(reason),
        PropertyKind::OneOf(values) if !values.contains(&text) => refuse("not an allowed value"),
        _ if property.expressions => template(name, text),
        PropertyKind::Integer(least, most)
            if !text.parse().is_ok_and(|number| (least..=most).contains(&number)) =>
        {
            refuse("not a whole number in the allowed range")
        }
        PropertyKind::Boolean => Ok(Arc::new(text.to_lowercase()) as Value),
        _ => Ok(Arc::new(text.to_owned()) as Value),
    }?;
    if let (Some(check), Some(text)) = (property.check, value.constant()) {
        check(text).map_err(|reason| ProcessError::property(name, reason))?;
    }
    Ok(value)
}

impl Context {
    pub(crate) fn new(
        setup: &Setup,
        identifier: &str,
        (properties, given): (Properties, &[(&str, &str)]),
        relationships: Vec<String>,
    ) -> Result<Arc<Self>, ProcessError> {
        let (mut declared, mut dynamic) = (Values::new(), Values::new());
        for property @ PropertyDescriptor { name, .. } in properties.declared {
            let set = given.iter().rfind(|(name, _)| property.is_named(name));
            match set.map(|(_, text)| *text).or(property.default) {
                Some(text) => declared.push(((*name).to_owned(), compile(name, property, text)?)),
                None if property.required => {
                    return Err(ProcessError::property(name, "a value is required"));
                }
                None => {}
            }
        }
        for (name, text) in given.iter().filter(|set| properties.find(set.0).is_none()) {
            if properties.dynamic.is_none() {
                return Err(ProcessError::property(name, "the processor has no such property"));
            }
            dynamic.push(((*name).to_owned(), compile(name, &properties.added(), text)?));
        }
        let is_given =
            |name| given.iter().any(|set| properties.find(set.0).is_some_and(|it| it.name == name));
        let set = declared.iter().filter(|(name, _)| is_given(name)).chain(&dynamic);
        let set = Vec::from_iter(set.map(|(name, value)| (name.as_str(), value.constant())));
        if let Some((name, reason)) = Configuration::new(properties, &set).faults().next() {
            return Err(ProcessError::property(name, reason));
        }
        let mut rules = None;
        if let Some(data) = &setup.annotation_data
            && let Some(expressions) = properties.rule_expressions(data)
        {
            let expressions = expressions.map_err(ProcessError::Failed)?;
            let compiled = expressions.iter().map(|text| template("advanced rules", text));
            rules = Some((data.clone(), compiled.collect::<Result<_, _>>()?));
        }
        Ok(Arc::new_cyclic(|this| Self {
            node: Mutex::default(),
            changed: Condvar::new(),
            setup: setup.clone(),
            relationships,
            identifier: identifier.to_owned(),
            properties: properties.declared,
            declared,
            dynamic,
            rules,
            this: this.clone(),
        }))
    }
}

impl ComponentContext for Context {
    fn identifier(&self) -> &str {
        &self.identifier
    }

    fn property(&self, name: &str) -> Option<Value> {
        let is_declared = self.properties.iter().any(|property| property.name == name);
        assert!(is_declared, "the processor asked for '{name}', which it does not declare");
        self.declared.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone())
    }

    fn dynamic_properties(&self) -> Values {
        self.dynamic.clone()
    }

    fn advanced_rules(&self) -> Option<(String, Vec<Value>)> {
        self.rules.clone()
    }

    fn service(&self, property: &str) -> Option<ServiceHandle> {
        self.setup.service(self.property(property)?.constant()?)
    }

    fn redact(&self, text: &str) -> String {
        self.setup.secrets.iter().fold(text.to_owned(), |text, it| text.replace(it, "********"))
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

    fn is_fed(&self) -> bool {
        self.node.lock().conditions.is_fed
    }

    fn wake_at(&self, time: Millis) {
        let alarm = &mut self.node.lock().observed.alarm;
        *alarm = Some(alarm.map_or(time, |earlier| earlier.min(time)));
    }

    fn carry_on(&self) {
        self.node.lock().observed.is_unfinished = true;
    }

    fn memory_budget(&self) -> u64 {
        self.setup.memory_budget
    }

    fn size_limits(&self) -> SizeLimits {
        self.setup.limits
    }

    fn listen_host(&self) -> &str {
        "127.0.0.1"
    }

    fn announce(&self, url: &str) {
        self.node.lock().observed.urls.push(url.to_owned());
    }
}
