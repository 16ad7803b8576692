//! NiFi's form of a parameter context. No secret leaves through here.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Value, json};
use stoplog_api::flow::{VersionedParameter, VersionedParameterContext};
use stoplog_framework::{ContextMark, Edit};

use super::usage::{Bindings, lineage};
use crate::ApiError;
use crate::error::ApiResult;
use crate::flow::dto::{Entity, MASK, RevisionDto, dto, fields, required, set, text};
use crate::flow::scene::Scene;
use crate::flow::scheduling::is_on;

dto! {
    /// A parameter context. A change names only the parameters that it is about.
    ParameterContextDto {
        id: String,
        name: String,
        description: String,
        parameters: Vec<ParameterEntity>,
        inherited_parameter_contexts: Vec<ContextReference>,
    }
    reply {
        bound_process_groups: Vec<Value>,
    }
}

dto! {
    /// One entry in the list of parameters.
    ParameterEntity {
        parameter: ParameterDto,
    }
    reply {
        can_write: Value,
    }
}

dto! {
    /// A parameter. One that is given by its name alone is deleted.
    ParameterDto {
        name: String,
        description: String,
        sensitive: bool,
        value: String,
        /// Unsets the value.
        value_removed: bool,
        /// One that is marked so is ignored in a request.
        inherited: bool,
    }
    reply {
        from_environment: String,
        from_file: String,
        parameter_context: ContextReference,
        referencing_components: Vec<Value>,
    }
}

dto! {
    /// Names a parameter context.
    ContextReference {
        id: String,
    }
    reply {
        permissions: Value,
        component: Value,
    }
}

impl ContextReference {
    pub(in crate::flow) fn name(
        &self,
        scene: &Scene<'_>,
        field: &str,
    ) -> ApiResult<Option<String>> {
        let found = self.id.as_ref().map(|id| scene.context(id)).transpose();
        Ok(found.map_err(|cause| ApiError::bad_field(field, cause))?.map(|(_, it)| it.name.clone()))
    }
}

pub(super) type Context<'a> = (&'a ContextMark, &'a VersionedParameterContext);

impl Scene<'_> {
    pub(super) fn context(&self, id: &str) -> ApiResult<Context<'_>> {
        let found = self.view.contexts().find(|(mark, _)| mark.identifier == id);
        found.ok_or_else(|| ApiError::not_found("parameter context", id))
    }

    pub(in crate::flow) fn context_reference(
        &self,
        name: Option<&str>,
    ) -> Option<ContextReference> {
        let id = &self.view.context(name?)?.0.identifier;
        let component = Some(json!({"id": id, "name": name}));
        Some(ContextReference {
            id: text(id),
            permissions: Some(self.call.permissions()),
            component,
        })
    }

    pub(super) fn context_entity(
        &self,
        (mark, context): Context<'_>,
        bindings: &Bindings<'_>,
        with_inherited: bool,
    ) -> Entity<ParameterContextDto> {
        let (id, permissions) = (&mark.identifier, self.call.permissions());
        let (users, mut seen) = (bindings.users(&context.name), HashSet::new());
        let owners = if with_inherited { lineage(&self.view, context) } else { vec![context] };
        let all =
            owners.iter().flat_map(|owner| owner.parameters.iter().map(move |it| (owner, it)));
        let parameters = all.filter(|(_, it)| seen.insert(&it.name)).map(|(owner, it)| {
            let users = users.get(&*it.name).into_iter().flatten();
            let users = users.map(|user| self.user(user, ["PROCESSOR", "CONTROLLER_SERVICE"]));
            let parameter = ParameterDto {
                name: text(&it.name),
                description: text(&it.description),
                sensitive: Some(it.sensitive),
                value: it
                    .value
                    .as_deref()
                    .and_then(|value| text(if it.sensitive { MASK } else { value })),
                value_removed: None,
                inherited: Some(owner.name != context.name),
                from_environment: it.from_environment.clone(),
                from_file: it.from_file.clone(),
                parameter_context: self.context_reference(Some(&owner.name)),
                referencing_components: Some(users.collect()),
            };
            ParameterEntity {
                parameter: Some(parameter),
                can_write: Some(permissions["canWrite"].clone()),
            }
        });
        let groups = bindings.groups(&context.name).iter().map(|group| {
            let (id, name) = (group.component.identifier(), group.component.name());
            let revision = RevisionDto::of(group.revision, &group.client);
            json!({"id": id, "revision": revision, "permissions": permissions, "component": {"id": id, "name": name}})
        });
        let inherited = context.inherited_parameter_contexts.iter();
        let component = ParameterContextDto {
            id: text(id),
            name: text(&context.name),
            description: text(&context.description),
            parameters: Some(parameters.collect()),
            inherited_parameter_contexts: Some(
                inherited.filter_map(|it| self.context_reference(Some(it))).collect(),
            ),
            bound_process_groups: Some(groups.collect()),
        };
        Entity {
            revision: RevisionDto::of(mark.revision, &mark.client),
            id: id.clone(),
            uri: self.call.uri(format_args!("parameter-contexts/{id}")),
            component,
            more: fields(json!({"permissions": permissions})),
        }
    }

    /// Refuses to take a parameter from what runs with it. `new` is what `old` becomes, if anything.
    pub(super) fn check_still_supplied(
        &self,
        old: &VersionedParameterContext,
        new: Option<&VersionedParameterContext>,
    ) -> ApiResult<()> {
        let supplied =
            |context| lineage(&self.view, context).into_iter().flat_map(|it| &it.parameters);
        let kept: HashSet<_> = new.into_iter().flat_map(supplied).map(|it| &it.name).collect();
        let users = Bindings::new(&self.view).users(&old.name);
        for name in supplied(old).map(|it| &it.name).filter(|name| !kept.contains(name)) {
            if let Some(user) = users.get(&**name).into_iter().flatten().find(|it| is_on(it)) {
                return Err(
                    self.conflict(user, format!("uses the parameter '{name}': stop it first"))
                );
            }
        }
        Ok(())
    }
}

impl ParameterContextDto {
    /// The edits that change `old` as asked, or else make a new context.
    pub(super) fn edits(
        self,
        scene: &Scene<'_>,
        old: Option<&VersionedParameterContext>,
    ) -> ApiResult<Vec<Edit>> {
        let mut it = old.cloned().unwrap_or_default();
        set(&mut it.name, self.name);
        set(&mut it.description, self.description);
        let is_renamed = old.is_none_or(|old| old.name != it.name);
        if it.name.trim().is_empty() {
            return Err(ApiError::bad_field("component.name", "it is required"));
        } else if is_renamed && scene.view.context(&it.name).is_some() {
            return Err(ApiError::conflict(format!(
                "there is a parameter context '{}' already",
                it.name
            )));
        }
        if let Some(references) = self.inherited_parameter_contexts {
            const FIELD: &str = "component.inheritedParameterContexts";
            let names = references.iter().map(|it| required(FIELD, it.name(scene, FIELD)?));
            it.inherited_parameter_contexts = names.collect::<Result<_, _>>()?;
        }
        let own = std::mem::take(&mut it.parameters).into_iter();
        let mut own: IndexMap<_, _> = own.map(|it| (it.name.clone(), Some(it))).collect();
        let given = self.parameters.into_iter().flatten().filter_map(|it| it.parameter);
        for given in given.filter(|it| it.inherited != Some(true)) {
            let name = required("component.parameters.parameter.name", given.name.clone())?;
            let slot = own.entry(name.clone()).or_default();
            *slot = given.write(name, slot.take())?;
        }
        it.parameters = own.into_values().flatten().collect();
        let mut edits = Vec::new();
        if let Some(old) = old {
            scene.check_still_supplied(old, Some(&it))?;
            edits.extend(
                is_renamed.then(|| Edit::RenameParameterContext(old.name.clone(), it.name.clone())),
            );
        }
        edits.push(Edit::SetParameterContext(Box::new(it)));
        Ok(edits)
    }
}

impl ParameterDto {
    /// `None` if it is deleted.
    fn write(
        self,
        name: String,
        old: Option<VersionedParameter>,
    ) -> ApiResult<Option<VersionedParameter>> {
        let unsets = self.value_removed == Some(true);
        if !unsets && self.sensitive.is_none() && self.value.is_none() && self.description.is_none()
        {
            return Ok(None);
        }
        let sensitive = self.sensitive.unwrap_or_default();
        let mut it =
            old.unwrap_or_else(|| VersionedParameter { name, sensitive, ..Default::default() });
        if self.sensitive.is_some_and(|sensitive| sensitive != it.sensitive) {
            return Err(ApiError::conflict(format!(
                "whether the parameter '{}' is sensitive cannot change: delete it and add it again",
                it.name
            )));
        }
        set(&mut it.description, self.description);
        let value = self.value.filter(|value| !(it.sensitive && value == MASK));
        if unsets || value.is_some() {
            (it.value, it.from_environment, it.from_file) = (value, None, None);
        }
        Ok(Some(it))
    }
}
