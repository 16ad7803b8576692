//! What a processor or a service is shown of its configuration and of the engine.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use stoplog_api::flow::PropertyValues;
use stoplog_api::{
    ComponentContext, FlowFile, LogLevel, ProcessContext, ProcessError, ProcessSession, Properties,
    PropertyKind, PropertyValue, ServiceHandle, SizeLimits,
};
use stoplog_expression::Template;

use super::{Intake, Run};
use crate::session::Session;

type Named<T> = Vec<(String, T)>;

/// A component's properties, compiled, and the services that they refer to.
#[derive(Default)]
pub(crate) struct Configuration {
    identifier: String,
    label: String,
    declared: Named<Arc<dyn PropertyValue>>,
    dynamic: Named<Arc<dyn PropertyValue>>,
    services: Named<ServiceHandle>,
}

impl Configuration {
    pub(crate) fn new(
        (identifier, label): (&str, &str),
        properties: &Properties,
        values: &PropertyValues,
        mut enable: impl FnMut(&str) -> Result<ServiceHandle, ProcessError>,
    ) -> Result<Self, ProcessError> {
        let mut configuration =
            Self { identifier: identifier.to_owned(), label: label.to_owned(), ..Self::default() };
        for property in properties.declared {
            let set = values.iter().find(|(name, _)| property.is_named(name)).map(|(_, text)| text);
            let Some(text) = set.or(property.default) else { continue };
            let text = match property.kind {
                PropertyKind::Service(_) => {
                    configuration.services.push((property.name.to_owned(), enable(text)?));
                    Cow::from(text)
                }
                PropertyKind::Boolean if !text.contains("${") => text.trim().to_lowercase().into(),
                PropertyKind::Integer(..) => text.trim().into(),
                _ => text.into(),
            };
            configuration.declared.push(compile(property.name, &text, property.expressions)?);
        }
        for (name, text) in values.iter().filter(|(name, _)| properties.find(name).is_none()) {
            configuration.dynamic.push(compile(name, text, true)?);
        }
        Ok(configuration)
    }
}

fn compile(
    name: &str,
    text: &str,
    expressions: bool,
) -> Result<(String, Arc<dyn PropertyValue>), ProcessError> {
    let value: Arc<dyn PropertyValue> = match expressions {
        true => {
            let template = Template::compile(text).map_err(|e| ProcessError::property(name, e))?;
            Arc::new(Expression { name: name.to_owned(), template })
        }
        false => Arc::new(Literal(text.to_owned())),
    };
    Ok((name.to_owned(), value))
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

struct Expression {
    name: String,
    template: Template,
}

impl PropertyValue for Expression {
    fn constant(&self) -> Option<&str> {
        self.template.constant()
    }

    fn evaluate<'a>(
        &'a self,
        flowfile: Option<&'a FlowFile>,
    ) -> Result<Cow<'a, str>, ProcessError> {
        self.template.evaluate(flowfile).map_err(|cause| ProcessError::property(&self.name, cause))
    }
}

fn find<T: Clone>(list: &Named<T>, name: &str) -> Option<T> {
    list.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone())
}

impl ComponentContext for Configuration {
    fn identifier(&self) -> &str {
        &self.identifier
    }

    fn property(&self, name: &str) -> Option<Arc<dyn PropertyValue>> {
        find(&self.declared, name)
    }

    fn dynamic_properties(&self) -> Named<Arc<dyn PropertyValue>> {
        self.dynamic.clone()
    }

    fn service(&self, property: &str) -> Option<ServiceHandle> {
        find(&self.services, property)
    }

    fn log(&self, level: LogLevel, message: &dyn Display) {
        let label = &self.label;
        match level {
            LogLevel::Trace => tracing::trace!("{label}: {message}"),
            LogLevel::Debug => tracing::debug!("{label}: {message}"),
            LogLevel::Info => tracing::info!("{label}: {message}"),
            LogLevel::Warn => tracing::warn!("{label}: {message}"),
            LogLevel::Error => tracing::error!("{label}: {message}"),
        }
    }
}

pub(super) struct RunContext {
    pub(super) run: Arc<Run>,
    pub(super) configuration: Configuration,
}

impl ComponentContext for RunContext {
    fn identifier(&self) -> &str {
        &self.run.identifier
    }

    fn property(&self, name: &str) -> Option<Arc<dyn PropertyValue>> {
        self.configuration.property(name)
    }

    fn dynamic_properties(&self) -> Named<Arc<dyn PropertyValue>> {
        self.configuration.dynamic_properties()
    }

    fn service(&self, property: &str) -> Option<ServiceHandle> {
        self.configuration.service(property)
    }

    fn log(&self, level: LogLevel, message: &dyn Display) {
        match level {
            LogLevel::Warn | LogLevel::Error => self.run.complain(level, message),
            _ => self.configuration.log(level, message),
        }
    }
}

impl ProcessContext for RunContext {
    fn new_session(&self) -> Box<dyn ProcessSession> {
        Box::new(Session::new(&self.run, Intake::default()))
    }

    fn back_pressure(&self) -> Option<String> {
        self.run.back_pressure()
    }

    fn yield_now(&self) {
        self.run.yield_for(self.run.config.yield_duration);
    }

    fn yield_for(&self, duration: Duration) {
        self.run.yield_for(duration);
    }

    fn size_limits(&self) -> SizeLimits {
        self.run.engine.size_limits
    }

    fn listen_host(&self) -> &str {
        let settings = &self.run.engine.settings;
        settings.listen_host.as_ref().unwrap_or(&settings.web_host)
    }

    fn announce(&self, url: &str) {
        tracing::info!("{} listens on {url}", self.run.label);
        self.run.control.lock().urls.push(url.to_owned());
    }
}
