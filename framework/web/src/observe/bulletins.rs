//! The bulletin board, and the alerts that are raised.

use jiff::Timestamp;
use serde::Deserialize;
use stoplog_api::LogLevel;
use stoplog_api::flow::ComponentKind;
use stoplog_framework::{Alert, Bulletin, Node};
use utoipa::IntoParams;

use super::dto::objects;
use crate::error::ApiResult;
use crate::extract::{Json, Query};
use crate::{Role, State, format};

/// What a processor logs may quote a FlowFile, which the read-only credential may not see.
const WITHHELD: &str = "(only the operator may read what a component logs)";

objects! {
    BulletinBoardEntity {
        bulletin_board: BulletinBoard,
    }

    BulletinBoard {
        generated: String,
        bulletins: Vec<BulletinEntity>,
    }

    BulletinEntity {
        #[serde(flatten)]
        heading: BulletinHeading,
        can_read: bool,
        bulletin: BulletinDto,
    }

    BulletinHeading {
        id: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        group_id: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        source_id: Option<String>,
        timestamp: String,
        timestamp_iso: String,
    }

    BulletinDto {
        #[serde(flatten)]
        heading: BulletinHeading,
        category: &'static str,
        level: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        source_name: Option<String>,
        source_type: &'static str,
        message: String,
    }

    AlertsEntity {
        /// Each has `kind`, `severity`, `subject`, `subjectName`, `message` and perhaps `cause`.
        #[schema(value_type = Vec<Object>)]
        alerts: Vec<Alert>,
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// Only those with a higher id.
    after: Option<u64>,
    /// Only those of this component.
    source_id: Option<String>,
    /// Only those of components that are directly in this group.
    group_id: Option<String>,
    /// Only those whose source's name has this text in it.
    source_name: Option<String>,
    /// Only those whose message has this text in it.
    message: Option<String>,
    /// Only so many of the newest.
    limit: Option<usize>,
}

impl Selection {
    fn takes(&self, BulletinEntity { heading, bulletin, .. }: &BulletinEntity) -> bool {
        let is = |wanted: &Option<String>, found| wanted.is_none() || wanted == found;
        let has =
            |part: &Option<String>, text: &str| part.as_ref().is_none_or(|p| text.contains(p));
        self.after.is_none_or(|after| heading.id > after)
            && is(&self.source_id, &heading.source_id)
            && is(&self.group_id, &heading.group_id)
            && has(&self.source_name, bulletin.source_name.as_deref().unwrap_or_default())
            && has(&self.message, &bulletin.message)
    }
}

pub(crate) fn entity(node: &Node, bulletin: &Bulletin, role: Role) -> BulletinEntity {
    let (place, time) = (node.whereabouts(&bulletin.source), format::from_millis(bulletin.time));
    let heading = BulletinHeading {
        id: bulletin.id,
        group_id: place.as_ref().map(|place| place.group.clone()),
        source_id: Some(bulletin.source.to_string()).filter(|source| !source.is_empty()),
        timestamp: format::time(time),
        timestamp_iso: time.to_string(),
    };
    let can_read = role == Role::Operator || bulletin.category != Bulletin::LOGGED;
    let bulletin = BulletinDto {
        heading: heading.clone(),
        category: bulletin.category,
        level: match bulletin.level {
            LogLevel::Trace => "TRACE",
            LogLevel::Debug => "DEBUG",
            LogLevel::Info => "INFO",
            LogLevel::Warn => "WARNING",
            LogLevel::Error => "ERROR",
        },
        source_type: match place.as_ref().map(|place| place.kind) {
            Some(ComponentKind::Processor) => "PROCESSOR",
            Some(ComponentKind::Service) => "CONTROLLER_SERVICE",
            Some(ComponentKind::InputPort) => "INPUT_PORT",
            Some(ComponentKind::OutputPort) => "OUTPUT_PORT",
            _ => "FLOW_CONTROLLER",
        },
        source_name: place.map(|place| place.name),
        message: if can_read { &bulletin.message } else { WITHHELD }.to_owned(),
    };
    BulletinEntity { heading, can_read, bulletin }
}

/// The bulletins of the last five minutes, the oldest first.
#[utoipa::path(get, path = "/flow/bulletin-board", tag = "status",
    operation_id = "getBulletinBoard", params(Selection),
    responses((status = 200, body = BulletinBoardEntity)))]
pub(super) async fn board(
    state: State,
    role: Role,
    Query(selection): Query<Selection>,
) -> ApiResult<Json<BulletinBoardEntity>> {
    let look = move |State { node, .. }: &State| {
        let all = node.bulletins().into_iter().map(|bulletin| entity(node, &bulletin, role));
        let mut bulletins: Vec<_> = all.filter(|it| selection.takes(it)).collect();
        bulletins.drain(..bulletins.len().saturating_sub(selection.limit.unwrap_or(usize::MAX)));
        Ok(BulletinBoard { generated: format::time(Timestamp::now()), bulletins })
    };
    Ok(Json(BulletinBoardEntity { bulletin_board: state.read(look).await? }))
}

/// What is wrong just now, the worst first.
#[utoipa::path(get, path = "/flow/alerts", tag = "status", operation_id = "getAlerts",
    responses((status = 200, body = AlertsEntity)))]
pub(super) async fn alerts(state: State) -> ApiResult<Json<AlertsEntity>> {
    let alerts = state.read(|State { node, .. }| Ok(node.glance().alerts(node.settings()))).await?;
    Ok(Json(AlertsEntity { alerts }))
}
