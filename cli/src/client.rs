//! The command line's way to a running node's REST API.

use std::io::Read;

use anyhow::{Context, Result, bail};
use reqwest::Method;
use reqwest::blocking::{Body, RequestBuilder, Response};
use serde_json::Value;

use crate::node_args::NodeArgs;

/// The options that say which running node a command talks to.
#[derive(clap::Args)]
pub(crate) struct ClientArgs {
    #[command(flatten)]
    pub(crate) node: NodeArgs,
    /// The address of a node, such as https://host:8443, in place of its data directory
    #[arg(long, value_name = "URL")]
    url: Option<String>,
}

/// A node's answer other than success. Errors of [`Client`] can be downcast to it.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) status: u16,
    pub(crate) message: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} (HTTP {})", self.message, self.status)
    }
}

impl std::error::Error for Refusal {}

/// A logged-in client. Paths are those under `/nifi-api`, with their query.
pub(crate) struct Client {
    http: reqwest::blocking::Client,
    base: String,
}

/// Makes any text safe as one segment of a path or one value in a query.
pub(crate) fn encode(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}

impl Client {
    /// Connects to the node, or says that none runs.
    pub(crate) fn connect(args: &ClientArgs) -> Result<Self> {
        Self::find(args)?.with_context(|| format!("no node runs with {}", args.node.as_advice()))
    }

    /// `None` if no node runs in the data directory.
    pub(crate) fn find(args: &ClientArgs) -> Result<Option<Self>> {
        let Some(url) = &args.url else { return Ok(None) };
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::blocking::Client::builder().build()?;
        Ok(Some(Self { http, base: format!("{url}/nifi-api") }))
    }

    pub(crate) fn get(&self, path: &str) -> Result<Value> {
        json(self.request(Method::GET, path))
    }

    pub(crate) fn delete(&self, path: &str) -> Result<Value> {
        json(self.request(Method::DELETE, path))
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.upload(Method::POST, path, "application/json", body.to_string())
    }

    pub(crate) fn put(&self, path: &str, body: &Value) -> Result<Value> {
        self.upload(Method::PUT, path, "application/json", body.to_string())
    }

    /// Sends bytes, text or a file, and returns the JSON of the reply.
    pub(crate) fn upload(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: impl Into<Body>,
    ) -> Result<Value> {
        json(self.request(method, path).header("content-type", content_type).body(body))
    }

    /// The body of a `GET`, as it arrives. Reading fails if the node breaks it off.
    pub(crate) fn download(&self, path: &str) -> Result<impl Read + use<>> {
        send(self.request(Method::GET, path))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base))
    }
}

fn send(request: RequestBuilder) -> Result<Response> {
    let reply = request.send()?;
    if !reply.status().is_success() {
        bail!(Refusal { status: reply.status().as_u16(), message: reply.text()? });
    }
    Ok(reply)
}

fn json(request: RequestBuilder) -> Result<Value> {
    let body = send(request)?.bytes()?;
    if body.is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_slice(&body).context("the node's reply is not JSON")
}
