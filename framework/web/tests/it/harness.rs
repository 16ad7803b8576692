//! Calls to the router, in the test's own process.

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, Request};
use http_body_util::BodyExt;
use serde_json::Value;
use stoplog_scenarios::Rig;
use stoplog_web::{Role, State};
use tower_service::Service;

/// The API of a rig's open node; make another after a restart. Paths are those under `/nifi-api`.
pub(crate) struct Api {
    /// Who calls; at first, the operator.
    pub(crate) role: Role,
    router: Router,
    runtime: tokio::runtime::Runtime,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl Api {
    pub(crate) fn new(rig: &Rig) -> Self {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        let router = stoplog_web::router(State::new(rig.shared_node()));
        Self { role: Role::Operator, router, runtime }
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "application/json", Vec::new())
    }

    pub(crate) fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "application/json", Vec::new())
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, "application/json", body.to_string())
    }

    pub(crate) fn put(&self, path: &str, body: Value) -> Reply {
        self.send("PUT", path, "application/json", body.to_string())
    }

    pub(crate) fn send(
        &self,
        method: &str,
        path: &str,
        kind: &str,
        body: impl Into<Body>,
    ) -> Reply {
        let request = Request::builder().method(method).uri(format!("/nifi-api{path}"));
        let request = request.header("host", "localhost").header("content-type", kind);
        let request = request.extension(self.role).body(body.into()).unwrap();
        self.runtime.block_on(async {
            let (head, body) = self.router.clone().call(request).await.unwrap().into_parts();
            let body = body.collect().await.unwrap().to_bytes().to_vec();
            Reply { status: head.status.as_u16(), headers: head.headers, body }
        })
    }
}

impl Reply {
    /// The JSON of a reply that must have this status.
    #[track_caller]
    pub(crate) fn json(&self, status: u16) -> Value {
        serde_json::from_str(&self.text(status)).unwrap()
    }

    /// The text of a reply that must have this status.
    #[track_caller]
    pub(crate) fn text(&self, status: u16) -> String {
        let text = String::from_utf8_lossy(&self.body).into_owned();
        assert_eq!(self.status, status, "{text}");
        text
    }
}
