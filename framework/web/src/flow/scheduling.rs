//! Starting, stopping, enabling and disabling: one component, or all in a group.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use stoplog_api::flow::{Component, ComponentKind as Kind, ConnectableComponent, ScheduledState};
use stoplog_framework::{Edit, EditError, Part};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::canvas::PortDto;
use super::components::{Dto, Reply};
use super::dto::{Entity, RevisionDto, check_id};
use super::processors::ProcessorDto;
use super::scene::{Call, Scene};
use super::services::ControllerServiceDto;
use crate::error::ApiResult;
use crate::extract::{Json, Path};
use crate::{ApiError, State};

/// `None` for a kind that cannot be disabled.
pub(super) fn is_disabled(component: &Component) -> Option<bool> {
    let state = match component {
        Component::Processor(it) => it.scheduled_state,
        Component::Service(it) => it.scheduled_state,
        Component::InputPort(it) | Component::OutputPort(it) => it.scheduled_state,
        _ => return None,
    };
    Some(state == ScheduledState::Disabled)
}

pub(super) fn set_disabled(component: &mut Component, disabled: bool) {
    let state = match component {
        Component::Processor(it) => &mut it.scheduled_state,
        Component::Service(it) => &mut it.scheduled_state,
        Component::InputPort(it) | Component::OutputPort(it) => &mut it.scheduled_state,
        _ => return,
    };
    if disabled != (*state == ScheduledState::Disabled) {
        *state = if disabled { ScheduledState::Disabled } else { ScheduledState::Enabled };
    }
}

fn is_service(part: &Part) -> bool {
    part.component.kind() == Kind::Service
}

/// Whether it is a started processor or port, or an enabled service.
pub(super) fn is_on(part: &Part) -> bool {
    part.started || is_service(part) && is_disabled(&part.component) == Some(false)
}

impl Scene<'_> {
    /// NiFi's name for the state of a processor, a port or a service.
    pub(super) fn state(&self, part: &Part) -> &'static str {
        let is_valid = self.view.problems(part.component.identifier()).is_empty();
        match (is_service(part), is_on(part)) {
            (true, true) if is_valid => "ENABLED",
            (true, true) => "ENABLING",
            (false, true) => "RUNNING",
            _ if is_disabled(&part.component) == Some(true) => "DISABLED",
            _ if self.view.is_running_once(part) => "RUN_ONCE",
            _ => "STOPPED",
        }
    }

    /// A funnel always is, as it cannot be stopped.
    pub(super) fn check_at_rest(&self, part: &Part) -> ApiResult<()> {
        Err(self.conflict(
            part,
            match is_on(part) {
                true if is_service(part) => "is enabled: disable it first",
                true => "is running: stop it first",
                false if part.component.kind() == Kind::Funnel || self.view.has_stopped(part) => {
                    return Ok(());
                }
                false => "still has active threads: wait for them, or terminate it",
            },
        ))
    }

    pub(super) fn check_end_at_rest(&self, end: &ConnectableComponent) -> ApiResult<()> {
        self.view.get(&end.id).map_or(Ok(()), |end| self.check_at_rest(end))
    }

    /// `spared` are the users that are disabled together with it.
    fn check_unused(&self, service: &Part, spared: &HashSet<&str>) -> ApiResult<()> {
        let mut users = self.users_of(service.component.identifier());
        match users.find(|it| is_on(it) && !spared.contains(it.component.identifier())) {
            Some(user) => {
                let label = self.view.label(user);
                Err(self.conflict(service, format!("is in use: stop or disable '{label}' first")))
            }
            None => Ok(()),
        }
    }
}

fn unknown_state(known: &str) -> ApiError {
    ApiError::bad_field("state", format!("it must be one of {known}"))
}

/// Enables or disables `new`, which is to replace `old`, and returns the start or stop to follow.
pub(super) fn transition(
    scene: &Scene<'_>,
    old: &Part,
    new: &mut Component,
    state: &str,
) -> ApiResult<Option<Edit>> {
    let id = old.component.identifier().to_owned();
    match (is_service(old), state) {
        _ if state == scene.state(old) => return Ok(None),
        (true, "ENABLED") | (false, "STOPPED") => {}
        (true, "DISABLED") => scene.check_unused(old, &HashSet::new())?,
        (true, _) => return Err(unknown_state("ENABLED and DISABLED")),
        (false, "DISABLED") => scene.check_at_rest(old)?,
        (false, "RUNNING") => {
            return match scene.view.problems(&id) {
                _ if is_disabled(new) == Some(true) => Err(scene.conflict(old, "is disabled")),
                [_, ..] if *new == old.component => {
                    Err(ApiError::conflict(scene.view.problems(&id).join("\n")))
                }
                _ => Ok(Some(Edit::Start(id))),
            };
        }
        (false, _) => return Err(unknown_state("RUNNING, STOPPED and DISABLED")),
    }
    set_disabled(new, state == "DISABLED");
    Ok(old.started.then_some(Edit::Stop(id)))
}

/// Starting and stopping leave the design alone, so they do not count as edits of a flow's file.
fn edits_for(scene: &Scene<'_>, part: &Part, state: &str) -> ApiResult<Vec<Edit>> {
    let mut new = part.component.clone();
    let then = transition(scene, part, &mut new, state)?;
    Ok((new != part.component).then(|| Edit::put(new)).into_iter().chain(then).collect())
}

/// What the engine calls invalid is here a matter of the component's state.
pub(super) fn as_conflict(error: EditError) -> ApiError {
    match error {
        EditError::Invalid(_) => ApiError::conflict(error),
        other => other.into(),
    }
}

#[derive(Deserialize, ToSchema)]
struct RunStatus {
    revision: RevisionDto,
    /// RUNNING, STOPPED or DISABLED, and for a processor RUN_ONCE; for a service, ENABLED or DISABLED.
    state: String,
}

fn run_status<D: Dto>(call: &Call, kind: Kind, id: &str, wish: &RunStatus) -> Reply<D> {
    let once = kind == Kind::Processor && wish.state == "RUN_ONCE";
    let scene = call.commit(wish.revision.client()?, |scene| {
        let part = scene.part(kind, id)?;
        wish.revision.check(part.revision, &part.client)?;
        if once { Ok(Vec::new()) } else { edits_for(scene, part, &wish.state) }
    })?;
    if !once {
        return scene.entity(kind, id);
    }
    call.node().run_once(id).map_err(as_conflict)?;
    call.scene(call.node().view()).entity(kind, id)
}

macro_rules! run_status {
    ($($name:ident: $kind:ident, $dto:ident, $tag:literal, $path:literal;)*) => {$(
        /// Changes its state.
        #[utoipa::path(put, path = $path, tag = $tag, params(("id" = String, Path)),
            request_body = RunStatus, responses((status = 200, body = Entity<$dto>)))]
        async fn $name(call: Call, Path(id): Path<String>, Json(wish): Json<RunStatus>) -> Reply<$dto> {
            call.edit(move |call| run_status(call, Kind::$kind, &id, &wish)).await
        }
    )*};
}

run_status! {
    schedule_processor: Processor, ProcessorDto, "processors", "/processors/{id}/run-status";
    schedule_input_port: InputPort, PortDto, "inputPorts", "/input-ports/{id}/run-status";
    schedule_output_port: OutputPort, PortDto, "outputPorts", "/output-ports/{id}/run-status";
    schedule_service: Service, ControllerServiceDto, "controllerServices", "/controller-services/{id}/run-status";
}

#[derive(Serialize, Deserialize, ToSchema)]
struct GroupSchedule {
    id: Option<String>,
    /// RUNNING, STOPPED, ENABLED or DISABLED; for services, only the last two.
    state: String,
    /// Revisions by identifier. Without it, all in the group that the state applies to are meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    components: Option<BTreeMap<String, RevisionDto>>,
}

impl GroupSchedule {
    /// The parts that it names, or else those of the right kind for which `applies`.
    fn parts<'s>(
        &self,
        scene: &'s Scene<'_>,
        (group, services): (&str, bool),
        applies: impl Fn(&Part) -> bool,
    ) -> ApiResult<Vec<&'s Part>> {
        let id = scene.group(group)?;
        check_id("id", &self.id.clone().filter(|given| given != group), id)?;
        let mut parts = scene.view.descendants(id);
        parts.retain(|it| is_disabled(&it.component).is_some() && is_service(it) == services);
        let Some(named) = &self.components else {
            return Ok(parts.into_iter().filter(|part| applies(part)).collect());
        };
        let parts: BTreeMap<_, _> =
            parts.iter().map(|it| (it.component.identifier(), *it)).collect();
        let checked = named.iter().map(|(id, revision)| {
            let part = parts.get(id.as_str());
            let part = part.ok_or_else(|| {
                ApiError::bad_field(
                    "components",
                    format!("'{id}' is not one that this group can schedule"),
                )
            })?;
            revision.check(part.revision, &part.client).map(|()| *part)
        });
        checked.collect()
    }

    fn of_runnables(&self, scene: &Scene<'_>, group: &str) -> ApiResult<Vec<Edit>> {
        let (from, to): (&[&str], _) = match self.state.as_str() {
            "RUNNING" => (&["STOPPED", "RUN_ONCE"], "RUNNING"),
            "STOPPED" => (&["RUNNING"], "STOPPED"),
            "ENABLED" => (&["DISABLED"], "STOPPED"),
            "DISABLED" => (&["STOPPED"], "DISABLED"),
            _ => return Err(unknown_state("RUNNING, STOPPED, ENABLED and DISABLED")),
        };
        let is_valid = |part: &Part| scene.view.problems(part.component.identifier()).is_empty();
        let applies =
            |part: &Part| from.contains(&scene.state(part)) && (to != "RUNNING" || is_valid(part));
        let mut edits = Vec::new();
        for part in self.parts(scene, (group, false), applies)? {
            if to != "STOPPED" || applies(part) {
                edits.extend(edits_for(scene, part, to)?);
            }
        }
        Ok(edits)
    }

    fn of_services(&self, scene: &Scene<'_>, group: &str) -> ApiResult<Vec<Edit>> {
        let disable = match self.state.as_str() {
            "ENABLED" => false,
            "DISABLED" => true,
            _ => return Err(unknown_state("ENABLED and DISABLED")),
        };
        let services = self.parts(scene, (group, true), |_| true)?;
        let together = services.iter().map(|it| it.component.identifier()).collect();
        let edit = |part: &Part| {
            if disable {
                scene.check_unused(part, &together)?;
            }
            let mut service = part.component.clone();
            set_disabled(&mut service, disable);
            Ok(Edit::put(service))
        };
        services.iter().copied().filter(|part| is_on(part) == disable).map(edit).collect()
    }
}

type Scheduled = ApiResult<Json<GroupSchedule>>;

/// Starts, stops, enables or disables the processors and ports in a group and in those inside it.
#[utoipa::path(put, path = "/flow/process-groups/{id}", tag = "processGroups", params(("id" = String, Path)),
    request_body = GroupSchedule, responses((status = 200, body = GroupSchedule)))]
async fn schedule_group(
    call: Call,
    Path(id): Path<String>,
    Json(wish): Json<GroupSchedule>,
) -> Scheduled {
    call.edit(move |call| call.commit(None, |it| wish.of_runnables(it, &id)).map(|_| Json(wish)))
        .await
}

/// Enables or disables the services in a group and in those inside it.
#[utoipa::path(put, path = "/flow/process-groups/{id}/controller-services", tag = "controllerServices",
    params(("id" = String, Path)), request_body = GroupSchedule, responses((status = 200, body = GroupSchedule)))]
async fn schedule_services(
    call: Call,
    Path(id): Path<String>,
    Json(wish): Json<GroupSchedule>,
) -> Scheduled {
    call.edit(move |call| call.commit(None, |it| wish.of_services(it, &id)).map(|_| Json(wish)))
        .await
}

/// Rolls back the work of a stopped processor whose tasks have not returned, and fences them.
#[utoipa::path(delete, path = "/processors/{id}/threads", tag = "processors", params(("id" = String, Path)),
    responses((status = 200, body = Entity<ProcessorDto>)))]
async fn terminate_processor(call: Call, Path(id): Path<String>) -> Reply<ProcessorDto> {
    call.edit(move |call| {
        let scene = call.scene(call.node().view());
        let part = scene.part(Kind::Processor, &id)?;
        if part.started {
            scene.check_at_rest(part)?;
        }
        call.node().terminate(&id)?;
        call.scene(call.node().view()).entity(Kind::Processor, &id)
    })
    .await
}

pub(super) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new()
        .routes(routes!(schedule_processor))
        .routes(routes!(schedule_input_port))
        .routes(routes!(schedule_output_port))
        .routes(routes!(schedule_service))
        .routes(routes!(schedule_group))
        .routes(routes!(schedule_services))
        .routes(routes!(terminate_processor))
}
