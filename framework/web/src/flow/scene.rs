//! What one request sees: the flow at one moment, and who is asking.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::Write;

use axum::extract::FromRequestParts;
use axum::http::header::HOST;
use axum::http::request::Parts;
use axum::response::Response;
use serde_json::{Value, json};
use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::{Component, ComponentKind};
use stoplog_framework::{Author, Edit, FlowView, Node, Part};

use super::properties::values_of;
use crate::error::ApiResult;
use crate::login::Username;
use crate::observe::{Statuses, bulletin_entity};
use crate::{ApiError, Role, State};

/// A request's caller, and the node that it has called.
pub(super) struct Call {
    state: State,
    role: Role,
    user: Option<String>,
    /// The API's address, as the caller knows it.
    base: String,
}

impl FromRequestParts<State> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &State) -> ApiResult<Self> {
        let role = Role::from_request_parts(parts, state).await?;
        let host = parts.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let scheme = if state.node.settings().https_port.is_some() { "https" } else { "http" };
        let user = parts.extensions.get().map(|Username(name)| name.clone());
        Ok(Self { state: state.clone(), role, user, base: format!("{scheme}://{host}/nifi-api") })
    }
}

impl Call {
    pub(super) async fn read<T: Send + 'static>(
        self,
        call: impl FnOnce(&Scene<'_>) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.state.clone().read(move |state| call(&self.scene(state.node.view()))).await
    }

    /// Answers with the JSON that `write` makes of a group, of which it is given the identifier.
    pub(super) async fn overview(
        self,
        group: &str,
        write: impl FnOnce(&Scene<'_>, &str, &mut dyn Write) -> serde_json::Result<()> + Send + 'static,
    ) -> ApiResult<Response> {
        let (state, view) = (self.state.clone(), self.node().view());
        let group = self.scene(view.clone()).group(group)?.to_owned();
        let write =
            move |_: &State, out: &mut dyn Write| Ok(write(&self.scene(view), &group, out)?);
        state.overview("application/json", write).await
    }

    pub(super) async fn edit<T: Send + 'static>(
        self,
        call: impl FnOnce(&Self) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.state.clone().edit(move |_| call(&self)).await
    }

    /// Makes the edits that `decide` chooses, with no other in between, and returns what is then.
    pub(super) fn commit(
        &self,
        client: Option<String>,
        decide: impl FnOnce(&Scene<'_>) -> ApiResult<Vec<Edit>>,
    ) -> ApiResult<Scene<'_>> {
        let decide = |view: &FlowView| decide(&self.scene(view.clone()));
        Ok(self.scene(self.node().edit_with(&self.author(client), decide)?))
    }

    pub(super) fn author(&self, client: Option<String>) -> Author {
        Author { user: self.user.clone(), client }
    }

    pub(super) fn node(&self) -> &Node {
        &self.state.node
    }

    pub(super) fn shared(&self) -> &super::Shared {
        &self.state.flow
    }

    pub(super) fn uri(&self, path: std::fmt::Arguments<'_>) -> String {
        format!("{}/{path}", self.base)
    }

    pub(super) fn permissions(&self) -> Value {
        json!({"canRead": true, "canWrite": self.role == Role::Operator})
    }

    pub(super) fn scene(&self, view: FlowView) -> Scene<'_> {
        Scene { call: self, view, service_users: OnceCell::new(), observed: OnceCell::new() }
    }
}

pub(super) struct Scene<'a> {
    pub(super) call: &'a Call,
    pub(super) view: FlowView,
    service_users: OnceCell<HashMap<String, Vec<String>>>,
    /// Also the bulletins, by their source.
    observed: OnceCell<(Statuses, HashMap<String, Vec<Value>>)>,
}

impl Scene<'_> {
    pub(super) fn registry(&self) -> &ExtensionRegistry {
        self.call.node().extensions()
    }

    pub(super) fn part(&self, kind: ComponentKind, id: &str) -> ApiResult<&Part> {
        let is_root = kind == ComponentKind::Group && id == "root";
        let part = if is_root { self.view.root() } else { self.view.get(id) };
        part.filter(|it| it.component.kind() == kind).ok_or_else(|| ApiError::not_found(kind, id))
    }

    /// The identifier of a group, which may be given as `root`.
    pub(super) fn group(&self, id: &str) -> ApiResult<&str> {
        Ok(self.part(ComponentKind::Group, id)?.component.identifier())
    }

    /// 409, with the part as the subject of `predicate`.
    pub(super) fn conflict(&self, part: &Part, predicate: impl std::fmt::Display) -> ApiError {
        let (kind, label) = (part.component.kind(), self.view.label(part));
        ApiError::conflict(format!("the {kind} '{label}' {predicate}"))
    }

    /// The processors and services that have a property with this service as its value.
    pub(super) fn users_of(&self, service: &str) -> impl Iterator<Item = &Part> {
        let all = self.service_users.get_or_init(|| {
            let mut all = HashMap::<_, Vec<_>>::new();
            for user in self.view.parts().map(|part| &part.component) {
                for service in self.services_of(user) {
                    let users = all.entry(service.identifier().to_owned()).or_default();
                    users.push(user.identifier().to_owned());
                    users.dedup();
                }
            }
            all
        });
        all.get(service).into_iter().flatten().filter_map(|user| self.view.get(user))
    }

    pub(super) fn services_of<'s>(&'s self, user: &Component) -> Vec<&'s Component> {
        let named = values_of(user).filter_map(|(_, value)| Some(&self.view.get(value)?.component));
        named.filter(|it| it.kind() == ComponentKind::Service).collect()
    }

    /// The services that the components of a group can use, nearest first.
    pub(super) fn services_around(&self, group: &str) -> Vec<&Part> {
        let outer =
            self.view.get(group).into_iter().flat_map(|it| self.view.groups_around(&it.component));
        let groups = std::iter::once(group).chain(outer.map(|it| it.identifier.as_str()));
        let parts = groups.flat_map(|group| self.view.children(group));
        parts.filter(|it| it.component.kind() == ComponentKind::Service).collect()
    }

    pub(super) fn validation(&self, id: &str) -> (Option<String>, Option<Vec<String>>) {
        match self.view.problems(id) {
            [] => (Some("VALID".to_owned()), None),
            problems => (Some("INVALID".to_owned()), Some(problems.to_vec())),
        }
    }

    /// An entity's `status` and `bulletins`.
    pub(super) fn observed(&self, part: &Part) -> (Value, Value) {
        let (node, id) = (self.call.node(), part.component.identifier());
        let (statuses, bulletins) = self.observed.get_or_init(|| {
            let mut bulletins = HashMap::<_, Vec<_>>::new();
            for it in node.bulletins() {
                let entity = json!(bulletin_entity(node, &it, self.call.role));
                bulletins.entry(it.source.to_string()).or_default().push(entity);
            }
            (Statuses::new(self.call.state.glance()), bulletins)
        });
        let status = match part.component.kind() {
            ComponentKind::Group => json!(statuses.group(id, 0)),
            ComponentKind::Processor => json!(statuses.processor(id)),
            ComponentKind::Connection => json!(statuses.connection(id)),
            _ => json!(statuses.port(id)),
        };
        (status, json!(bulletins.get(id).map_or(&[][..], Vec::as_slice)))
    }
}
