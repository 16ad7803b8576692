//! ListenHTTP: takes data in over HTTP, and says "received" only once it is durable.
//!
//! A few async threads serve the connections and never touch the disk. A small plain body goes to
//! the [`committer`], and any other becomes an [`upload`] on a thread of its own.

mod body;
mod committer;
mod connection;
mod envelope;
pub(crate) mod exchange;
mod intake;
mod limits;
mod multipart;
mod refusal;
mod routes;
mod settings;
mod upload;
mod wire;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;
use stoplog_api::{
    Activation, ProcessContext, ProcessError, ProcessSession, Processor, ProcessorDescriptor,
    Properties, RelationshipDescriptor,
};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use self::connection::Port;
use self::intake::{Intake, Phase};
pub use self::limits::ListenLimits;
use self::limits::{HEALTH_CHECK_CONNECTIONS, UNPACKERS};
use self::routes::Routes;
use self::settings::{HEALTH_PORT, PORT, PROPERTIES, Settings};

const SUCCESS: &str = "success";
const THREAD_NAME: &str = "listen-http";
/// How long the answers get to reach their senders once the grace of a stop is over.
const LAST_ANSWERS: Duration = Duration::from_secs(2);
const BACKLOG: i32 = 1024;

pub(crate) fn descriptor(limits: ListenLimits) -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.ListenHTTP",
        description: "Makes FlowFiles of HTTP posts, and answers once they are safely stored.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        relationships: |_| vec![RelationshipDescriptor::new(SUCCESS, "Everything received.")],
        activation: Activation::Listen,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(move |context| {
            let settings = Settings::read(&*context)?;
            Listener::start(context, settings, limits, take_posts)
        }),
    }
}

/// What answers on the port, and on that for health checks.
type Routers = (Router, Option<Router>);

fn take_posts(intake: &Arc<Intake>, running: Sender<()>) -> io::Result<Routers> {
    let committer = committer::start(intake, running)?;
    let routes = Arc::new(Routes { intake: intake.clone(), committer });
    Ok((routes.router(true), Some(routes.router(false))))
}

/// ListenHTTP or HandleHttpRequest.
struct Listener(Mutex<Option<Server>>);

impl Listener {
    /// What `serve` sets up drops the sender when it has no more to do, which a stop waits for.
    fn start(
        context: Arc<dyn ProcessContext>,
        settings: Settings,
        limits: ListenLimits,
        serve: impl FnOnce(&Arc<Intake>, Sender<()>) -> io::Result<Routers>,
    ) -> Result<Box<dyn Processor>, ProcessError> {
        Ok(Box::new(Self(Mutex::new(Some(Server::start(context, settings, limits, serve)?)))))
    }
}

impl Processor for Listener {
    fn on_trigger(&self, _: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        Err(ProcessError::Misuse("a listener runs on requests and is not triggered".to_owned()))
    }

    fn on_stop(&self) {
        drop(self.0.lock().take());
    }
}

/// Stops when it is dropped.
struct Server {
    runtime: Option<Runtime>,
    intake: Arc<Intake>,
    /// Disconnects after the last connection has ended, and the committer with it.
    finished: Receiver<()>,
}

fn bind(host: &str, port: u16, property: &str) -> Result<(TcpListener, SocketAddr), ProcessError> {
    let listen = || -> io::Result<_> {
        let listener = std::net::TcpListener::bind((host, port))?;
        rustix::net::listen(&listener, BACKLOG)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        Ok((TcpListener::from_std(listener)?, address))
    };
    listen().map_err(|cause| {
        ProcessError::property(property, format!("cannot listen on {host}:{port}: {cause}"))
    })
}

impl Server {
    fn start(
        context: Arc<dyn ProcessContext>,
        settings: Settings,
        limits: ListenLimits,
        serve: impl FnOnce(&Arc<Intake>, Sender<()>) -> io::Result<Routers>,
    ) -> Result<Self, ProcessError> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads((cores / 2).clamp(1, 4))
            .max_blocking_threads(settings.threads + limits.packages + UNPACKERS)
            .thread_name(THREAD_NAME)
            .enable_all()
            .build()?;
        let entered = runtime.enter();
        let (host, scheme) =
            (settings.host.as_deref().unwrap_or(context.listen_host()), settings.scheme());
        let (listener, address) = bind(host, settings.port, PORT)?;
        let health = settings.health_port.map(|port| bind(host, port, HEALTH_PORT)).transpose()?;
        let url = format!("{scheme}://{address}{}", settings.path);
        let intake = Arc::new(Intake::new(context, settings, limits, url));

        let (running, finished) = bounded(0);
        let (router, health_router) = serve(&intake, running)?;
        open(&intake, (listener, router), intake.settings.tls.clone(), limits.connections);
        intake.context.announce(&intake.url);
        if let Some(((listener, address), router)) = health.zip(health_router) {
            open(
                &intake,
                (listener, router),
                intake.settings.health_tls.clone(),
                HEALTH_CHECK_CONNECTIONS,
            );
            intake
                .context
                .announce(&format!("{scheme}://{address}{}", intake.settings.health_path()));
        }
        drop(entered);
        Ok(Self { runtime: Some(runtime), intake, finished })
    }
}

fn open(
    intake: &Arc<Intake>,
    (listener, router): (TcpListener, Router),
    tls: Option<TlsAcceptor>,
    connections: usize,
) {
    let intake = intake.clone();
    let port = Arc::new(Port { intake: intake.clone(), router, tls, is_crowded: false.into() });
    tokio::spawn(async move {
        tokio::select! {
            () = port.accept(listener, connections) => {}
            () = intake.reaches(Phase::Draining) => {}
        }
    });
}

impl Drop for Server {
    fn drop(&mut self) {
        let grace = self.intake.limits.stop_grace;
        for (phase, time) in [(Phase::Draining, grace), (Phase::Closing, LAST_ANSWERS)] {
            self.intake.phase.send_replace(phase);
            let _ = self.finished.recv_timeout(time);
        }
        // Without waiting: a thread may be stuck on a disk that does not answer.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
