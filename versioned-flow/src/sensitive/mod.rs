//! Which values of a flow are secret.
//!
//! A property is sensitive if its type declares it so, if its component lists it in
//! `sensitiveDynamicPropertyNames` or has a descriptor of NiFi's that says so, if its value is
//! encrypted, or if no known type declares it and its name is that of a password. Its value is a
//! secret unless it is just a reference to a parameter.

mod excerpts;

use std::collections::HashSet;

use serde_json::Value;
use stoplog_api::flow::{
    Component, FlowSnapshot, OtherFields, PropertyValues, VersionedParameterContext,
    VersionedProcessGroup,
};
use stoplog_api::{ExtensionRegistry, Properties};
use stoplog_expression::parameter_references;

pub(crate) use excerpts::Censor;

pub(crate) const MARKED: &str = "sensitiveDynamicPropertyNames";
const DESCRIPTORS: &str = "propertyDescriptors";

/// Gives what is to stand in a secret's place, or `None` to leave the value out.
pub type Rewrite<'a> = dyn FnMut(&str) -> Option<String> + 'a;

/// The flow without its secrets, for an export or a diff. As in NiFi's exports, a sensitive
/// property is left out unless it refers to a parameter, and a sensitive parameter has no value.
///
/// ```
/// use stoplog_versioned_flow::{parse_yaml, strip_secrets, write_yaml};
///
/// let registry = stoplog_api::ExtensionRegistry::default();
/// let text = "flowContents: {processors: {type: Put, properties: {User: me, Password: hunter2}}}";
/// let flow = strip_secrets(parse_yaml("flow.yaml", text, &registry)?, &registry);
/// let export = write_yaml(&flow, &registry);
/// assert!(export.contains("User: me") && !export.contains("hunter2"));
/// # Ok::<(), stoplog_versioned_flow::Diagnostics>(())
/// ```
pub fn strip_secrets(mut flow: FlowSnapshot, registry: &ExtensionRegistry) -> FlowSnapshot {
    flow.rewrite_secrets(registry, &mut |_| None);
    flow
}

/// A flow, or a part of one, in which there may be secrets.
pub trait Secrets {
    /// Puts something else in the place of each secret.
    fn rewrite_secrets(&mut self, registry: &ExtensionRegistry, rewrite: &mut Rewrite<'_>);
}

impl Secrets for FlowSnapshot {
    fn rewrite_secrets(&mut self, registry: &ExtensionRegistry, rewrite: &mut Rewrite<'_>) {
        self.flow_contents.rewrite_secrets(registry, rewrite);
        for context in self.parameter_contexts.values_mut() {
            context.rewrite_secrets(registry, rewrite);
        }
        self.other.rewrite_secrets(registry, rewrite);
    }
}

/// Rewrites the properties and the other fields of a processor or a service.
macro_rules! rewrite_configuration {
    ($it:expr, $descriptor:expr, $registry:expr, $rewrite:expr) => {{
        let known = $descriptor.map(|descriptor| descriptor.properties);
        let marked = &$it.sensitive_dynamic_property_names;
        let sensitivity = Sensitivity::new(known, marked, $it.other.get(DESCRIPTORS));
        $it.properties = sensitivity.rewritten(&$it.properties, $rewrite);
        $it.other.rewrite_secrets($registry, $rewrite);
    }};
}

impl Secrets for VersionedProcessGroup {
    fn rewrite_secrets(&mut self, registry: &ExtensionRegistry, rewrite: &mut Rewrite<'_>) {
        for it in &mut self.processors {
            rewrite_configuration!(it, registry.processor(&it.type_name), registry, rewrite);
        }
        for it in &mut self.controller_services {
            rewrite_configuration!(it, registry.service(&it.type_name), registry, rewrite);
        }
        self.process_groups.iter_mut().for_each(|group| group.rewrite_secrets(registry, rewrite));
        self.other.rewrite_secrets(registry, rewrite);
    }
}

impl Secrets for Component {
    fn rewrite_secrets(&mut self, registry: &ExtensionRegistry, rewrite: &mut Rewrite<'_>) {
        match self {
            Self::Group(group) => group.rewrite_secrets(registry, rewrite),
            Self::Processor(it) => {
                rewrite_configuration!(it, registry.processor(&it.type_name), registry, rewrite)
            }
            Self::Service(it) => {
                rewrite_configuration!(it, registry.service(&it.type_name), registry, rewrite)
            }
            _ => {}
        }
    }
}

impl Secrets for VersionedParameterContext {
    fn rewrite_secrets(&mut self, registry: &ExtensionRegistry, rewrite: &mut Rewrite<'_>) {
        for parameter in &mut self.parameters {
            parameter.sensitive |= parameter.value.as_deref().is_some_and(is_encrypted);
            if parameter.sensitive {
                parameter.value = parameter.value.as_deref().and_then(&mut *rewrite);
            }
        }
        self.other.rewrite_secrets(registry, rewrite);
    }
}

/// NiFi's reporting tasks, controller-level services, parameter providers, registry clients and
/// remote process groups are kept as they came, and may all hold passwords.
impl Secrets for OtherFields {
    fn rewrite_secrets(&mut self, _: &ExtensionRegistry, rewrite: &mut Rewrite<'_>) {
        self.retain(|name, value| rewrite_json(name, value, rewrite));
    }
}

/// Returns whether the field is to be kept.
fn rewrite_json(name: &str, value: &mut Value, rewrite: &mut Rewrite<'_>) -> bool {
    match value {
        Value::String(text) if Sensitivity::default().is_secret(name, text) => {
            return rewrite(text).map(|rewritten| *text = rewritten).is_some();
        }
        Value::Array(items) => items.retain_mut(|item| rewrite_json("", item, rewrite)),
        Value::Object(fields) => {
            let mut properties = fields.get_mut("properties").map(Value::take);
            if let Some(Value::Object(properties)) = &mut properties {
                let marked = fields.get(MARKED).and_then(Value::as_array).into_iter().flatten();
                let marked = Vec::from_iter(marked.filter_map(Value::as_str));
                let sensitivity = Sensitivity::new(None, &marked, fields.get(DESCRIPTORS));
                properties.retain(|name, value| match value {
                    Value::String(text) if sensitivity.is_secret(name, text) => {
                        rewrite(text).map(|rewritten| *text = rewritten).is_some()
                    }
                    _ => true,
                });
            }
            fields.retain(|name, value| rewrite_json(name, value, rewrite));
            fields.extend(properties.map(|properties| ("properties".to_owned(), properties)));
        }
        _ => {}
    }
    true
}

/// Which properties of one processor or service are sensitive.
#[derive(Default)]
pub struct Sensitivity<'a> {
    known: Option<Properties>,
    marked: HashSet<&'a str>,
    descriptors: Option<&'a Value>,
}

impl<'a> Sensitivity<'a> {
    /// That of a component. One of another kind has no properties.
    pub fn of(component: &'a Component, registry: &ExtensionRegistry) -> Self {
        let known = crate::index::properties_of(component, registry).and_then(|(_, known)| known);
        let (marked, other) = match component {
            Component::Processor(it) => (&it.sensitive_dynamic_property_names, &it.other),
            Component::Service(it) => (&it.sensitive_dynamic_property_names, &it.other),
            _ => return Self::default(),
        };
        Self::new(known, marked, other.get(DESCRIPTORS))
    }

    fn new(
        known: Option<Properties>,
        marked: &'a [impl AsRef<str>],
        descriptors: Option<&'a Value>,
    ) -> Self {
        Self { known, marked: marked.iter().map(AsRef::as_ref).collect(), descriptors }
    }

    /// Whether the property of this name is sensitive, whatever its value.
    pub fn is_sensitive(&self, name: &str) -> bool {
        let described = self.descriptors.and_then(|all| all.get(name)?.get("sensitive")?.as_bool());
        let presumed = match self.known.map(|known| (known.find(name), known.dynamic)) {
            Some((Some(declared), _)) => declared.sensitive,
            Some((None, Some(_))) => false,
            _ => described.is_none() && names_a_password(name),
        };
        presumed || described == Some(true) || self.marked.contains(name)
    }

    /// Whether this value of the property must not be shown.
    pub fn is_secret(&self, name: &str, value: &str) -> bool {
        is_encrypted(value) || self.is_sensitive(name) && !is_one_reference(value)
    }

    fn rewritten(&self, values: &PropertyValues, rewrite: &mut Rewrite<'_>) -> PropertyValues {
        let rewritten =
            values.iter().filter_map(|(name, value)| match self.is_secret(name, value) {
                true => Some((name, rewrite(value)?)),
                false => Some((name, value.to_owned())),
            });
        rewritten.collect()
    }
}

/// Whether a value has the form of one that NiFi or a node has encrypted: `enc{…}` around hex.
pub fn is_encrypted(value: &str) -> bool {
    let inside = value.strip_prefix("enc{").and_then(|rest| rest.strip_suffix('}'));
    inside.is_some_and(|hex| hex.len() >= 32 && hex.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// Whether a value is one `#{parameter}` and nothing else.
pub(crate) fn is_one_reference(value: &str) -> bool {
    let inside = value.strip_prefix("#{").and_then(|rest| rest.strip_suffix('}'));
    inside.is_some_and(|inside| parameter_references(value) == [inside.trim_matches('\'')])
}

/// Hand-written and MiNiFi flows do not say which properties of an unknown type are sensitive.
fn names_a_password(name: &str) -> bool {
    const ENDINGS: [&str; 10] = [
        "password",
        "passwd",
        "passphrase",
        "secret",
        "secretkey",
        "secretaccesskey",
        "token",
        "accountkey",
        "apikey",
        "privatekey",
    ];
    let letters = name.chars().filter(char::is_ascii_alphabetic);
    let name = String::from_iter(letters).to_ascii_lowercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}
