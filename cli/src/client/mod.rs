//! The command line's way to a running node's REST API.

mod pinned;

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::blocking::{Body, ClientBuilder, RequestBuilder, Response};
use reqwest::{Certificate, Method, Url, redirect};
use serde_json::Value;
use stoplog_framework::Settings;
use stoplog_web::LocalAccess;

use crate::node_args::NodeArgs;
use crate::text::printable;

/// How long a node has to show that it is alive. The work that it is then given takes what it takes.
const FIRST_ANSWER: Duration = Duration::from_secs(30);
const LONGEST_REFUSAL: u64 = 1 << 20;

/// The options that say which running node a command talks to.
#[derive(clap::Args)]
pub(crate) struct ClientArgs {
    #[command(flatten)]
    pub(crate) node: NodeArgs,
    /// The address of a node, such as https://host:8443, in place of its data directory. The login
    /// is taken from STOPLOG_USERNAME and STOPLOG_PASSWORD, or from STOPLOG_TOKEN
    #[arg(long, value_name = "URL", conflicts_with = "data_dir")]
    url: Option<String>,
    /// A PEM file with the certificates to trust for --url, in place of the system's
    #[arg(long, value_name = "FILE", requires = "url")]
    ca_certificate: Option<PathBuf>,
}

/// The options of a command that talks to a node and prints what it says.
#[derive(clap::Args)]
pub(crate) struct Common {
    #[command(flatten)]
    pub(crate) client: ClientArgs,
    /// Print JSON, for scripts
    #[arg(long)]
    pub(crate) json: bool,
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
    url: String,
    proof: Proof,
}

enum Proof {
    Token(String),
    Password(String, String),
}

/// Makes any text safe as one segment of a path or one value in a query.
pub(crate) fn encode(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string()
}

impl Client {
    /// Connects to the node, or says that none runs.
    pub(crate) fn connect(args: &ClientArgs) -> Result<Self> {
        Self::find(args)?.with_context(|| format!("no node runs with {}", args.node.as_advice()))
    }

    /// `None` if no node runs in the data directory.
    pub(crate) fn find(args: &ClientArgs) -> Result<Option<Self>> {
        let _ = stoplog_web::cryptography().install_default();
        let http = ClientBuilder::new().timeout(None).redirect(redirect::Policy::none());
        let client = match &args.url {
            Some(url) => Self::remote(http, url, args)?,
            None => match LocalAccess::find(&args.node.unchecked()?)? {
                Some(LocalAccess { url, token, certificate }) => {
                    let http =
                        http.no_proxy().tls_backend_preconfigured(pinned::config(certificate)?);
                    Self { http: http.build()?, url, proof: Proof::Token(token) }
                }
                None => return Ok(None),
            },
        };
        let answer = client.request(Method::GET, "/health").timeout(FIRST_ANSWER).send();
        answer
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("cannot reach {}", client.url))?;
        Ok(Some(client))
    }

    fn remote(mut http: ClientBuilder, url: &str, args: &ClientArgs) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("--url is written like https://host:8443")?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "--url takes no login; set STOPLOG_USERNAME and STOPLOG_PASSWORD"
        );
        if url.host_str().is_some_and(Settings::is_loopback) {
            http = http.no_proxy();
        } else {
            ensure!(
                url.scheme() == "https",
                "--url: plain HTTP would show the login to the network"
            );
        }
        if let Some(path) = &args.ca_certificate {
            let name = path.display();
            let pem = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
            let trusted = Certificate::from_pem_bundle(&pem).ok().filter(|all| !all.is_empty());
            http = http.tls_certs_only(
                trusted.with_context(|| format!("{name} holds no PEM certificate"))?,
            );
        } else if url.scheme() == "http" {
            // A machine with no certificates of its own can still call loopback.
            http = http.tls_certs_only([]);
        }
        let variable = |name| {
            let value = std::env::var(name).ok()?;
            Some(value.trim_end_matches(['\r', '\n']).to_owned()).filter(|value| !value.is_empty())
        };
        let password = variable("STOPLOG_USERNAME").zip(variable("STOPLOG_PASSWORD"));
        let password = password.map(|(username, password)| Proof::Password(username, password));
        let proof = variable("STOPLOG_TOKEN").map(Proof::Token).or(password).context(
            "--url needs a login: set STOPLOG_USERNAME and STOPLOG_PASSWORD, or STOPLOG_TOKEN",
        )?;
        let prefix = url.path().trim_end_matches('/').trim_end_matches("/nifi-api");
        Ok(Self { http: http.build()?, url: url.origin().ascii_serialization() + prefix, proof })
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
        let request = self.http.request(method, format!("{}/nifi-api{path}", self.url));
        match &self.proof {
            Proof::Token(token) => request.bearer_auth(token),
            Proof::Password(username, password) => request.basic_auth(username, Some(password)),
        }
    }
}

fn send(request: RequestBuilder) -> Result<Response> {
    let reply = request.send()?;
    if !reply.status().is_success() {
        let (status, mut body) = (reply.status().as_u16(), Vec::new());
        reply.take(LONGEST_REFUSAL).read_to_end(&mut body)?;
        let lines: Vec<_> = String::from_utf8_lossy(&body).lines().map(printable).collect();
        bail!(Refusal { status, message: lines.join("\n") });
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
