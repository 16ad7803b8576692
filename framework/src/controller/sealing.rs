//! A flow is held and stored with its secrets sealed. They are opened only to check and run it.

use std::borrow::Cow;
use std::collections::HashMap;

use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::{Component, FlowSnapshot, VersionedParameter, VersionedParameterContext};
use stoplog_versioned_flow::sensitive::{Secrets, Sensitivity, is_encrypted};

use super::history::Record;
use super::{Edit, Flow, Part};
use crate::NodeError;
use crate::secrets::{Keyring, SecretsError};

/// The keys, and the types that say what is secret.
pub(super) struct Sealer<'a> {
    pub(super) keyring: &'a mut Keyring,
    pub(super) registry: &'a ExtensionRegistry,
}

impl Sealer<'_> {
    pub(super) fn edit(&mut self, edit: &mut Edit, flow: &Flow) -> Result<(), SecretsError> {
        match edit {
            Edit::Put(component) => self.component(component, flow),
            Edit::PutParameterContext(context) => {
                let stored = flow.head.rest.parameter_contexts.get(&context.name);
                self.context(context, stored)
            }
            Edit::SetParameterContext(context) => {
                let stored = flow.head.rest.parameter_contexts.get(&context.name);
                self.keyring.seal_like(&mut **context, stored, self.registry)
            }
            _ => Ok(()),
        }
    }

    fn component(&mut self, it: &mut Component, flow: &Flow) -> Result<(), SecretsError> {
        let stored = flow.get(it.identifier()).map(|part| &part.component);
        self.keyring.seal_like(it, stored, self.registry)
    }

    /// Seals a file, takes its components out of it, and returns them after its digest.
    pub(super) fn file(
        &mut self,
        file: &mut FlowSnapshot,
        flow: &Flow,
    ) -> Result<(String, Vec<Component>), SecretsError> {
        let (digest, stored) = (self.digest(file, flow)?, &flow.head.rest);
        let flow_contents = std::mem::take(&mut file.flow_contents);
        let mut components = FlowSnapshot { flow_contents, ..Default::default() }.into_components();
        components.iter_mut().try_for_each(|component| self.component(component, flow))?;
        for (name, context) in &mut file.parameter_contexts {
            self.context(context, stored.parameter_contexts.get(name))?;
        }
        self.keyring.seal_like(&mut file.other, Some(&stored.other), self.registry)?;
        Ok((digest, components))
    }

    /// A sensitive parameter that comes without a value, as from an export, keeps the stored one.
    fn context(
        &mut self,
        context: &mut VersionedParameterContext,
        stored: Option<&VersionedParameterContext>,
    ) -> Result<(), SecretsError> {
        let known = stored.iter().flat_map(|it| &it.parameters).filter(|it| it.sensitive);
        let known: HashMap<_, _> = known.map(|it| (&it.name, &it.value)).collect();
        let lacks_value = |it: &&mut VersionedParameter| {
            it.sensitive && [&it.value, &it.from_environment, &it.from_file] == [&None; 3]
        };
        for parameter in context.parameters.iter_mut().filter(lacks_value) {
            parameter.value = known.get(&parameter.name).and_then(|value| Option::clone(value));
        }
        self.keyring.seal_like(context, stored, self.registry)
    }

    /// What tells this file from others. Guesses at its secrets could be tried against a plain
    /// digest, so that of a file with secrets is sealed.
    fn digest(&mut self, file: &FlowSnapshot, flow: &Flow) -> Result<String, SecretsError> {
        let json = serde_json::to_vec(file).unwrap_or_default();
        let digest = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, &json).to_string();
        if let Some(stored) = &flow.head.applied
            && self.keyring.open_value(stored) == digest
        {
            return Ok(stored.clone());
        }
        let mut has_secrets = false;
        file.clone().rewrite_secrets(self.registry, &mut |_| {
            has_secrets = true;
            None
        });
        if has_secrets { self.keyring.seal_value(&digest) } else { Ok(digest) }
    }

    /// A stored flow with all that can be opened sealed under the current key.
    pub(super) fn renewed(&mut self, stored: &Flow) -> Result<Flow, NodeError> {
        let mut flow = stored.clone();
        for part in stored.parts.values() {
            let component = self.keyring.sealed(&part.component, self.registry)?;
            if component != part.component {
                flow.set(Part { component, ..Part::clone(part) });
            }
        }
        let head = &mut flow.head;
        head.rest = self.keyring.sealed(&head.rest, self.registry)?;
        if let Some(digest) = head.applied.as_mut().filter(|digest| is_encrypted(digest)) {
            *digest = self.keyring.seal_value(digest)?;
        }
        for json in flow.versions.values_mut().filter(|json| json.contains("enc{")) {
            let mut record: Record = Record::read(json)?;
            for part in record.undo.parts.iter_mut().filter_map(|(_, part)| part.as_mut()) {
                part.component = self.keyring.sealed(&part.component, self.registry)?;
            }
            if let Some(rest) = &mut record.undo.rest {
                *rest = self.keyring.sealed(rest, self.registry)?;
            }
            let renewed = record.write()?;
            if renewed != *json {
                *json = renewed;
            }
        }
        Ok(flow)
    }

    /// How many of a flow's secrets no key opens.
    pub(super) fn count_closed(&mut self, flow: &Flow) -> usize {
        let mut closed = 0;
        flow.snapshot().rewrite_secrets(self.registry, &mut |value| {
            closed += usize::from(is_encrypted(&self.keyring.open_value(value)));
            None
        });
        closed
    }

    /// A component as it is checked and run. A property that was sealed stays marked as sensitive.
    pub(super) fn opened<'c>(&mut self, it: &'c Component) -> Cow<'c, Component> {
        let values = match it {
            Component::Processor(processor) => &processor.properties,
            Component::Service(service) => &service.properties,
            _ => return Cow::Borrowed(it),
        };
        let sealed: Vec<_> = values.iter().filter(|(_, value)| is_encrypted(value)).collect();
        if sealed.is_empty() {
            return Cow::Borrowed(it);
        }
        let sensitivity = Sensitivity::of(it, self.registry);
        let unmarked = sealed.into_iter().filter(|(name, _)| !sensitivity.is_sensitive(name));
        let unmarked = unmarked.map(|(name, _)| name.to_owned());
        let mut opened = self.keyring.opened(it, self.registry);
        match &mut opened {
            Component::Processor(it) => it.sensitive_dynamic_property_names.extend(unmarked),
            Component::Service(it) => it.sensitive_dynamic_property_names.extend(unmarked),
            _ => {}
        }
        Cow::Owned(opened)
    }
}
