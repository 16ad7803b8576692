//! `stoplog run`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use crossbeam_channel::Receiver;
use signal_hook::consts::{SIGINT, SIGTERM};
use stoplog_api::flow::FlowSnapshot;
use stoplog_framework::cluster::ClusterError;
use stoplog_framework::{
    Applied, ApplyOptions, EditError, Node, NodeError, NodeStatus, ProcessorState, ProcessorStatus,
    Settings,
};
use stoplog_web::{Login, Logins, Server};
use tracing::{Level, error, info, warn};

use crate::allocator::Allocator;
use crate::flow::load_to_run;
use crate::node_args::NodeArgs;
use crate::provenance::{check_export, schedule_export};
use crate::screen::Screen;
use crate::{extensions, table};

/// The exit code of a batch job that has left work undone.
const UNFINISHED: u8 = 3;
/// The pauses between looks at the running node.
const QUICK_LOOK: Duration = Duration::from_millis(25);
const SLOW_LOOK: Duration = Duration::from_secs(1);
const SETTLING: Duration = Duration::from_secs(3);
const REOPEN_PAUSE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The flow, in any supported format. Without it, the node resumes the flow that it has, or
    /// starts with an empty one
    flow: Option<PathBuf>,
    #[command(flatten)]
    node: NodeArgs,
    /// Exit once the polling sources find nothing new and nothing more can move; with code 3 if
    /// FlowFiles remain
    #[arg(long)]
    until_idle: bool,
    /// Apply FLOW even if that undoes edits that were made on the node
    #[arg(long, requires = "flow")]
    overwrite_edits: bool,
    /// Apply FLOW even if it lacks components that hold FlowFiles or state, which are then kept
    /// until those components return
    #[arg(long, requires = "flow")]
    allow_orphans: bool,
    /// The least important messages to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

enum Ending {
    Signal,
    Idle,
    Failure(NodeError),
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let screen = Screen::install(args.log_level);
    let result = supervise(args, &screen);
    screen.clear();
    result.map_err(|error| crate::repo::point_to_verify(error, &args.node))
}

fn supervise(args: &Args, screen: &Screen) -> Result<ExitCode> {
    let mut settings = args.node.settings_to_write()?;
    if args.until_idle && settings.is_cluster_node {
        bail!("--until-idle is not for a cluster's node, which others may send to at any time");
    } else if args.until_idle {
        // A batch job leaves the usual port to the nodes that stay.
        settings.http_port.get_or_insert(0);
    }
    let logins = Logins::from_environment()?;
    Server::check(&settings)?;
    let flow = args
        .flow
        .as_deref()
        .map(|path| load_to_run(path, &settings).map(|flow| (path, flow)))
        .transpose()?;
    let directory = settings.data_directory.display();
    let no_flow = || anyhow!("{directory} holds no flow to resume; name one: stoplog run FLOW");
    if args.until_idle && flow.is_none() && !settings.flowfile_path().exists() {
        return Err(no_flow());
    }
    check_export(&settings)?;
    let signals = catch_signals()?;
    let interrupted = if args.until_idle { UNFINISHED } else { 0 };
    let open = || open(&settings, screen, &signals, interrupted);
    let mut allocator = Allocator::new();
    let mut node = open()?;
    let (server, made) = Server::start(&settings, &logins)?;
    show_logins(made, screen);
    let mut cluster = crate::cluster::join(&node, &server)?;
    match flow {
        Some((path, flow)) => apply(&node, path, flow, args)?,
        None if node.revision() > 0 => {}
        None if args.until_idle => return Err(no_flow()),
        None => {
            let flow = empty_flow()?;
            if despite_conflicts(|| node.apply_first(flow.clone()))? {
                info!("{directory} held no flow, so the node starts with an empty one");
            }
        }
    }
    let lost_before = node.status().lost;
    loop {
        let export = schedule_export(&node)?;
        if signals.is_empty() {
            node.resume();
            server.serve(Some(Arc::clone(&node)));
            info!("the web UI is at {}/nifi/", server.url());
            info!("the REST API is at {}/nifi-api", server.url());
            announce(&node.status());
        }
        let ending = watch(&node, args.until_idle, screen, &signals, &mut allocator);
        allocator.adapt(false, 0);
        let processors = node.status().processors;
        screen.show(String::new());
        let last_export = export.as_ref().filter(|_| matches!(ending, Ending::Idle));
        let export_failure = last_export.and_then(|export| export.catch_up().failure);
        server.serve(None);
        drop((export, cluster));
        let closed = node.shut_down();
        match ending {
            Ending::Signal => {
                closed?;
                info!("stopped, with {} queued", table::flowfiles(node.status().flowfiles()));
                return Ok(ExitCode::from(interrupted));
            }
            Ending::Idle => {
                closed?;
                // Counted now, as a listener takes posts until it has stopped.
                return Ok(report_idle(&node.status(), &processors, lost_before, export_failure));
            }
            Ending::Failure(cause) if args.until_idle => return Err(cause.into()),
            Ending::Failure(cause) => {
                error!("{cause}; recovering from what is durable");
                drop(node);
                node = reopen(open, &signals)?;
                cluster = crate::cluster::join(&node, &server)?;
                let message = format!("the journal stopped, and the node has recovered: {cause}");
                node.post_bulletin(stoplog_api::LogLevel::Error, &message);
            }
        }
    }
}

fn open(
    settings: &Settings,
    screen: &Screen,
    signals: &Receiver<()>,
    interrupted: u8,
) -> Result<Arc<Node>, NodeError> {
    let (began, mut show) = (Instant::now(), screen.recovery_progress());
    let node = Node::open(settings.clone(), extensions(), |progress| {
        if !signals.is_empty() {
            screen.clear();
            std::process::exit(interrupted.into());
        }
        show(progress);
    })?;
    screen.show(String::new());
    let flowfiles = node.status().flowfiles();
    if flowfiles > 0 {
        info!("recovered {} in {:.1?}", table::flowfiles(flowfiles), began.elapsed());
    }
    Ok(Arc::new(node))
}

fn empty_flow() -> Result<FlowSnapshot> {
    let yaml = "flowContents: {name: Stoplog Flow}";
    stoplog_versioned_flow::read_yaml("the empty flow", yaml, &extensions())
        .map_err(|mistakes| anyhow!("{mistakes}"))
}

fn show_logins(made: Logins, screen: &Screen) {
    for (role, login) in [("operator's", made.operator), ("read-only", made.read_only)] {
        let Some(Login { username, password }) = login else { continue };
        let line =
            format!("the {role} login, shown this once: username {username}, password {password}");
        if tracing::enabled!(Level::INFO) {
            info!("{line}");
        } else {
            let _ = screen.clone().write_all(format!("{line}\n").as_bytes());
        }
    }
}

/// Keeps trying for as long as the disk is only full.
fn reopen(
    open: impl Fn() -> Result<Arc<Node>, NodeError>,
    signals: &Receiver<()>,
) -> Result<Arc<Node>> {
    loop {
        if signals.recv_timeout(REOPEN_PAUSE).is_ok() {
            bail!("stopped before the node had recovered");
        }
        match open() {
            Err(cause) if cause.is_full() => warn!("{cause}; trying again"),
            opened => return Ok(opened?),
        }
    }
}

/// The nodes of a cluster may all start at once. Each conflict is another node's success.
fn despite_conflicts<T>(edit: impl Fn() -> Result<T, EditError>) -> Result<T, EditError> {
    loop {
        match edit() {
            Err(EditError::Cluster(ClusterError::Conflict)) => {}
            outcome => return outcome,
        }
    }
}

fn apply(node: &Node, path: &Path, flow: FlowSnapshot, args: &Args) -> Result<()> {
    let Args { overwrite_edits, allow_orphans, .. } = *args;
    let path = path.display();
    let options = ApplyOptions { overwrite_edits, allow_orphans };
    match despite_conflicts(|| node.apply(flow.clone(), options)) {
        Err(EditError::Cluster(cause @ ClusterError::Unavailable(_))) if node.revision() > 0 => {
            warn!("{path} was not applied, and the node runs the flow that it had: {cause}");
        }
        Ok(applied) if applied == Applied::default() => {}
        Ok(Applied { added, changed, removed }) => {
            info!("applied {path}: {added} components added, {changed} changed, {removed} removed");
        }
        Err(refusal @ EditError::WouldDiscardEdits) => bail!(
            "{path} was not applied: {refusal}\nRun without FLOW to keep those edits, or with \
             --overwrite-edits to undo them."
        ),
        Err(refusal @ EditError::WouldStrand(_)) => bail!(
            "{path} was not applied: {refusal}\nPut them back under their former names, or run \
             without FLOW until they have drained, or run with --allow-orphans to keep what they \
             hold until they return."
        ),
        Err(other) => bail!("{path} was not applied: {other}"),
    }
    Ok(())
}

/// The first SIGINT or SIGTERM is passed on. The second ends the process, which loses nothing.
/// Nothing is printed here, as whoever reads the log may have stalled.
fn catch_signals() -> Result<Receiver<()>> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let (sender, receiver) = crossbeam_channel::bounded(1);
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        let _ = sender.send(());
        let second = signals.next().unwrap_or(SIGTERM);
        std::process::exit(128 + second);
    })?;
    Ok(receiver)
}

fn announce(status: &NodeStatus) {
    let invalid = status.processors.iter().filter(|p| p.state == ProcessorState::Invalid);
    invalid.filter_map(|p| p.problem.as_ref()).for_each(|problem| warn!("not started: {problem}"));
    table::held(status).chain(table::lost(status.lost)).for_each(|line| warn!("{line}"));
    match status.flow_name.as_str() {
        "" => info!("the flow is running"),
        name => info!("the flow {name:?} is running"),
    }
}

/// A source that the storage guard has turned away gets in once what was delivered is reclaimed.
fn has_settled(node: &Node, last_commit: Option<Instant>) -> bool {
    last_commit.is_none_or(|time| time.elapsed() >= SETTLING)
        || node.status().processors.iter().all(|processor| processor.waiting.is_none())
}

fn watch(
    node: &Node,
    until_idle: bool,
    screen: &Screen,
    signals: &Receiver<()>,
    allocator: &mut Allocator,
) -> Ending {
    let (repository, mut drawn) = (node.repository(), None::<Instant>);
    let mut moved = (repository.journal().position(), None);
    loop {
        let position = repository.journal().position();
        if position != moved.0 {
            moved = (position, Some(Instant::now()));
        }
        let is_at_work = moved.1.is_some_and(|time| time.elapsed() < SLOW_LOOK);
        allocator.adapt(is_at_work, repository.swap().memory_used());
        let pause = if until_idle || allocator.is_lazy() { QUICK_LOOK } else { SLOW_LOOK };
        if screen.has_panel() && drawn.is_none_or(|time| time.elapsed().as_millis() >= 500) {
            let (rows, columns) = console::Term::stderr().size();
            screen.show(table::render(&node.glance(), (rows.into(), columns.into())));
            drawn = Some(Instant::now());
        }
        if let Some(cause) = node.failure() {
            return Ending::Failure(cause);
        } else if until_idle && node.is_idle() && has_settled(node, moved.1) {
            return Ending::Idle;
        } else if signals.recv_timeout(pause).is_ok() {
            info!("stopping; a second signal ends the process at once");
            return Ending::Signal;
        }
    }
}

/// `processors` are as they were before the node stopped.
fn report_idle(
    status: &NodeStatus,
    processors: &[ProcessorStatus],
    lost_before: u64,
    export_failure: Option<String>,
) -> ExitCode {
    let queued = status.connections.iter().filter(|queue| queue.count > 0).map(|queue| {
        let verb = if queue.count == 1 { "remains" } else { "remain" };
        format!("{}: {} {verb}", queue.name, table::flowfiles(queue.count))
    });
    let lost = table::lost(status.lost.saturating_sub(lost_before));
    let held_back = processors.iter().filter_map(table::hindrance);
    let export = export_failure.map(|cause| format!("provenance is still to be exported: {cause}"));
    let undone: Vec<_> =
        queued.chain(table::held(status)).chain(lost).chain(held_back).chain(export).collect();
    undone.iter().for_each(|line| warn!("{line}"));
    if undone.is_empty() {
        info!("nothing is left to do");
    }
    ExitCode::from(if undone.is_empty() { 0 } else { UNFINISHED })
}
