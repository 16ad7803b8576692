//! What a processor or a service is shown of its configuration and of the engine.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use stoplog_api::flow::{Component, PropertyValues};
use stoplog_api::{
    ComponentContext, LogLevel, Millis, ProcessContext, ProcessError, ProcessSession, Properties,
    PropertyDescriptor, PropertyKind, PropertyValue, ServiceHandle, SizeLimits,
};
use stoplog_expression::Template;
use stoplog_versioned_flow::Bound;

use super::{Intake, Run};
use crate::monitor::Voice;
use crate::secrets::Redactor;
use crate::session::Session;

type Named<T> = Vec<(String, T)>;
type Rules = (String, Vec<Arc<dyn PropertyValue>>);

/// A component's properties, compiled, and the services that they refer to.
#[derive(Default)]
pub(crate) struct Configuration {
    identifier: String,
    label: String,
    redactor: Redactor,
    voice: Voice,
    declared: Named<Arc<dyn PropertyValue>>,
    dynamic: Named<Arc<dyn PropertyValue>>,
    rules: Option<Rules>,
    services: Named<ServiceHandle>,
}

impl Configuration {
    /// `values` are those of `bound`.
    pub(crate) fn new(
        (label, redactor, voice): (&str, &Redactor, Voice),
        bound: &Bound,
        (properties, values): (Properties, &PropertyValues),
        mut enable: impl FnMut(&str) -> Result<ServiceHandle, ProcessError>,
    ) -> Result<Self, ProcessError> {
        let mut configuration = Self {
            identifier: bound.component.identifier().to_owned(),
            label: label.to_owned(),
            redactor: redactor.clone(),
            voice,
            ..Self::default()
        };
        for property in properties.declared {
            let PropertyDescriptor { name, kind, expressions, .. } = *property;
            let Some(text) = values.get(name).or(property.default) else { continue };
            if let PropertyKind::Service(_) | PropertyKind::PortOf(_) = kind {
                configuration.services.push((name.to_owned(), enable(text)?));
            }
            let value =
                if expressions { compile(name, text, kind, bound)? } else { literal(text, kind) };
            configuration.declared.push((name.to_owned(), value));
        }
        for (name, text) in values.iter().filter(|(name, _)| properties.find(name).is_none()) {
            let value = match properties.added().expressions {
                true => compile(name, text, PropertyKind::Text, bound)?,
                false => literal(text, PropertyKind::Text),
            };
            configuration.dynamic.push((name.to_owned(), value));
        }
        if let Component::Processor(processor) = &bound.component
            && let Some(rules) = &processor.annotation_data
            && let Some(expressions) = properties.rule_expressions(rules)
        {
            let compile =
                |text: &String| compile("advanced rules", text, PropertyKind::Text, bound);
            let compiled: Result<_, _> =
                expressions.map_err(ProcessError::Failed)?.iter().map(compile).collect();
            configuration.rules = Some((rules.clone(), compiled?));
        }
        Ok(configuration)
    }
}

fn compile(
    name: &str,
    text: &str,
    kind: PropertyKind,
    bound: &Bound,
) -> Result<Arc<dyn PropertyValue>, ProcessError> {
    let template =
        Template::compile_with(text, bound).map_err(|cause| ProcessError::property(name, cause))?;
    Ok(match template.constant() {
        Some(text) => literal(text, kind),
        None => template.into_property(name),
    })
}

fn literal(text: &str, kind: PropertyKind) -> Arc<dyn PropertyValue> {
    Arc::new(match kind {
        PropertyKind::Boolean => text.trim().to_lowercase(),
        PropertyKind::Integer(..) => text.trim().to_owned(),
        _ => text.to_owned(),
    })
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

    fn redact(&self, text: &str) -> String {
        self.redactor.text(text)
    }

    fn service(&self, property: &str) -> Option<ServiceHandle> {
        find(&self.services, property)
    }

    fn log(&self, level: LogLevel, message: &dyn Display) {
        let label = &self.label;
        // Written out only if the level is logged.
        let message = std::fmt::from_fn(|f| f.write_str(&self.redactor.text(message)));
        self.voice.say(level, &message);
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

    fn redact(&self, text: &str) -> String {
        self.configuration.redact(text)
    }

    fn advanced_rules(&self) -> Option<Rules> {
        self.configuration.rules.clone()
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

    fn is_fed(&self) -> bool {
        self.run.wiring().is_fed
    }

    fn wake_at(&self, time: Millis) {
        self.run.alarm.fetch_min(time, Relaxed);
        self.run.wake();
    }

    fn log_every(&self, level: LogLevel, message: &dyn Display) {
        self.configuration.log(level, message);
    }

    fn carry_on(&self) {
        self.run.control.lock().carries_on = true;
    }

    fn memory_budget(&self) -> u64 {
        self.run.engine.settings.memory_budget.bytes()
    }

    fn size_limits(&self) -> SizeLimits {
        let Run { engine, account, .. } = &*self.run;
        engine.guard.size_limits(engine.size_limits, Some(account))
    }

    fn node_directories(&self) -> Vec<std::path::PathBuf> {
        let it = &self.run.engine.settings;
        vec![it.flowfile_path(), it.content_path(), it.provenance_path(), it.secrets_path()]
    }

    fn set_left_behind(&self, what: Option<String>) {
        self.run.control.lock().left_behind = what;
    }

    fn listen_host(&self) -> &str {
        self.run.engine.settings.listeners_host()
    }

    fn announce(&self, url: &str) {
        tracing::info!("{} listens on {url}", self.run.label);
        self.run.control.lock().urls.push(url.to_owned());
    }
}
