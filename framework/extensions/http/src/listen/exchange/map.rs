//! StandardHttpContextMap: the requests that wait for their answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use hyper::body::Bytes;
use parking_lot::Mutex;
use stoplog_api::{
    ComponentContext, ProcessError, Properties, PropertyDescriptor as Property, PropertyKind,
    Service, ServiceDescriptor, TimePeriod,
};
use stoplog_kit::property::{COUNT, with_default};
use tokio::sync::{mpsc, oneshot};

use crate::listen::refusal::Refusal;

const INTERFACE: &str = "HttpContextMap";
pub(super) const PROPERTY: Property =
    Property::new("HTTP Context Map", PropertyKind::Service(INTERFACE), "Where requests wait.")
        .required();
const MOST: Property =
    with_default("Maximum Outstanding Requests", COUNT, "5000", "Further requests get a 503.");
pub(super) const EXPIRATION: Property = with_default(
    "Request Expiration",
    PropertyKind::TimePeriod,
    "1 min",
    "How long a request waits before it gets a 503.",
);

pub(crate) fn descriptor() -> ServiceDescriptor {
    ServiceDescriptor {
        type_name: "org.apache.nifi.http.StandardHttpContextMap",
        description: "Keeps the requests of HandleHttpRequest until HandleHttpResponse answers them.",
        properties: Properties { declared: &[MOST, EXPIRATION], dynamic: None },
        provides: &[INTERFACE],
        enable: Arc::new(|context| {
            Ok(Arc::new(ContextMap {
                waiting: Arc::default(),
                most: context.parse_required(MOST.name)?,
                expiration: context.parse_required::<TimePeriod>(EXPIRATION.name)?.duration(),
            }))
        }),
    }
}

pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) length: u64,
    /// The start of the body, and the way for any more.
    pub(super) start: Bytes,
    pub(super) rest: Option<mpsc::Receiver<Bytes>>,
}

#[derive(Clone)]
pub(super) struct ContextMap {
    waiting: Arc<Mutex<HashMap<String, oneshot::Sender<Answer>>>>,
    most: usize,
    pub(super) expiration: Duration,
}

impl Service for ContextMap {}

/// A request's place in the map, which it leaves when this is dropped.
pub(super) struct Ticket<'a> {
    map: &'a ContextMap,
    pub(super) identifier: String,
    pub(super) answer: oneshot::Receiver<Answer>,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.map.take(&self.identifier);
    }
}

impl ContextMap {
    pub(super) fn of(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        let map = context.service(PROPERTY.name).and_then(|it| it.get::<Self>().cloned());
        map.ok_or_else(|| {
            ProcessError::property(PROPERTY.name, "it must refer to a StandardHttpContextMap")
        })
    }

    pub(super) fn enter(&self) -> Result<Ticket<'_>, Refusal> {
        let (identifier, (sender, answer)) = (uuid::Uuid::new_v4().to_string(), oneshot::channel());
        let mut waiting = self.waiting.lock();
        if waiting.len() >= self.most {
            return Err(Refusal::unavailable(format!(
                "{} requests are waiting ({})",
                self.most, MOST.name
            )));
        }
        waiting.insert(identifier.clone(), sender);
        Ok(Ticket { map: self, identifier, answer })
    }

    pub(super) fn take(&self, identifier: &str) -> Option<oneshot::Sender<Answer>> {
        self.waiting.lock().remove(identifier)
    }
}
