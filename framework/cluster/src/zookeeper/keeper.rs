//! The thread that keeps a session with ZooKeeper, and the node in line with what it says.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use stoplog_framework::cluster::{ClusterError, Member, Membership, Roster, Standing};
use tokio::sync::watch;
use zookeeper_client::{
    Acls, AddWatchMode, Client, CreateMode, Error, PersistentWatcher, SessionState,
};

use super::roster::Presence;
use super::{DOCUMENTS, Ensemble, LIVE, MEMBERS, PRIMARY, ROSTER, Session, failure};

const RETRY: Duration = Duration::from_millis(500);
/// How often a node that is being offloaded looks whether it is empty.
const OFFLOAD_LOOK: Duration = Duration::from_millis(100);
const FAREWELL: Duration = Duration::from_secs(2);

type Outcome = Result<(), ClusterError>;

/// Dropping it ends the session.
pub(crate) struct Keeper {
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

struct Work {
    ensemble: Arc<Ensemble>,
    membership: Membership,
    own: Member,
    stop: watch::Receiver<bool>,
    /// Hears how the first attempts to join have ended.
    first: Option<mpsc::Sender<Outcome>>,
    began: Instant,
    /// A node that is removed while it runs stays out until it is started again.
    has_registered: bool,
    complaint: Option<String>,
}

impl Keeper {
    /// Returns once the node has joined, has been refused, or has tried for long enough.
    pub(crate) fn start(
        ensemble: Arc<Ensemble>,
        membership: Membership,
        own: Member,
    ) -> Result<(Self, Outcome), ClusterError> {
        let ((stop, stopped), (first, outcome)) = (watch::channel(false), mpsc::channel());
        let (first, began, has_registered, complaint) = (Some(first), Instant::now(), false, None);
        let work = Work {
            ensemble,
            membership,
            own,
            stop: stopped,
            first,
            began,
            has_registered,
            complaint,
        };
        let failed = |cause: &dyn std::fmt::Display| ClusterError::Refused(cause.to_string());
        let thread = std::thread::Builder::new().name("cluster".to_owned()).spawn(|| work.run());
        let keeper = Self { stop, thread: Some(thread.map_err(|cause| failed(&cause))?) };
        Ok((keeper, outcome.recv().map_err(|cause| failed(&cause))?))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        self.thread.take().into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl Work {
    fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }

    /// `None` if the keeper is stopped first.
    fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut stop = self.stop.clone();
        self.ensemble.handle.block_on(async {
            tokio::select! {
                _ = stop.wait_for(|stop| *stop) => None,
                done = work => Some(done),
            }
        })
    }

    fn pause(&self) {
        self.until_stopped(async { tokio::time::sleep(RETRY).await });
    }

    fn run(mut self) {
        let ensemble = Arc::clone(&self.ensemble);
        while !self.is_stopping() && !ensemble.transport.is_stopped() {
            let outcome = self.connect().and_then(|client| {
                *ensemble.client.lock() = Ok(client.clone());
                let session = Session { client, ensemble: &ensemble };
                let outcome = self.keep(&session);
                self.close(session);
                outcome
            });
            if let Err(error) = outcome {
                *ensemble.client.lock() = Err(match &error {
                    ClusterError::Unavailable(cause) => cause.clone(),
                    other => other.to_string(),
                });
                self.report(Err(error));
                self.lose_touch();
                self.pause();
            }
        }
    }

    fn report(&mut self, outcome: Outcome) {
        let complaint = outcome.as_ref().err().map(ToString::to_string);
        let is_fatal = self.first.is_some() && matches!(outcome, Err(ClusterError::Refused(_)));
        let is_early = self.first.is_some() && self.began.elapsed() < self.ensemble.patience;
        if is_early && outcome.is_err() && !is_fatal {
            return;
        }
        match (&complaint, &self.complaint) {
            _ if complaint == self.complaint || is_fatal || self.is_stopping() => {}
            (Some(complaint), _) if self.ensemble.transport.is_stopped() => {
                tracing::error!("{complaint}")
            }
            (Some(complaint), _) => tracing::warn!("{complaint}; it keeps trying"),
            (None, _) => tracing::info!("the node is in touch with ZooKeeper again"),
        }
        self.complaint = complaint;
        self.first.take().into_iter().for_each(|first| drop(first.send(outcome.clone())));
    }

    fn connect(&self) -> Result<Client, ClusterError> {
        let (settings, ensemble) = (self.membership.settings(), &*self.ensemble);
        let servers = settings.zookeeper.as_deref().unwrap_or_default().replace(' ', "");
        let root = settings.zookeeper_root.trim_end_matches('/');
        let connect = async {
            let client = Client::connector()
                .with_session_timeout(settings.zookeeper_session_timeout.duration())
                .with_auth("digest", ensemble.credential.login.as_bytes())
                .connect(&servers)
                .await?;
            if !root.is_empty() && client.check_stat(root).await?.is_none() {
                // Others, such as NiFi itself, may use it too.
                client.mkdir(root, &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
            }
            let own = format!("{root}/stoplog");
            match client.create(&own, &[], &super::PERSISTENT).await {
                Ok(_) | Err(Error::NodeExists) => {}
                Err(error) => return Err(error),
            }
            let path = format!("{}{own}", client.path().trim_end_matches('/'));
            client.chroot(path).map_err(|_| Error::BadArguments(&"it is no path"))
        };
        let connected =
            self.until_stopped(async { tokio::time::timeout(ensemble.patience, connect).await });
        match connected {
            Some(Ok(Err(Error::Timeout | Error::NoHosts)) | Err(_)) | None => {
                Err(ClusterError::Unavailable(format!("no server answers at {servers}")))
            }
            Some(Ok(connected)) => connected.map_err(failure),
        }
    }

    fn close(&self, Session { client, ensemble }: Session<'_>) {
        let mut state = client.state_watcher();
        *ensemble.client.lock() = Err("its session has ended".to_owned());
        let is_connected = client.state() == SessionState::SyncConnected;
        drop(client);
        let closed = async { while !state.changed().await.is_terminated() {} };
        if is_connected {
            let _ =
                ensemble.handle.block_on(async { tokio::time::timeout(FAREWELL, closed).await });
        }
    }

    /// The node goes on with the members that it knew, but cannot be sure that it is primary.
    fn lose_touch(&self) {
        let roster = Roster { is_current: false, ..Roster::clone(&self.membership.roster()) };
        if roster != *self.membership.roster() && !self.is_stopping() {
            let _ = self.membership.set_roster(roster);
        }
    }

    /// Returns when the session has ended or the keeper is stopped.
    fn keep(&mut self, session: &Session<'_>) -> Outcome {
        let (client, mut state) = (&session.client, session.client.state_watcher());
        self.join(session)?;
        let watch = || -> Result<_, ClusterError> {
            let path = format!("{DOCUMENTS}/flow");
            let flow = client.watch(&path, AddWatchMode::Persistent);
            let roster = client.watch(ROSTER, AddWatchMode::PersistentRecursive);
            Ok([session.ask(flow)?, session.ask(roster)?])
        };
        let (mut watchers, mut has_reconnected) = (watch()?, false);
        let (mut flow_is_due, mut roster_is_due) = (true, true);
        loop {
            let outcome = match client.state() {
                // This client does not set persistent watches again on its new connection.
                SessionState::SyncConnected if has_reconnected => match watch() {
                    Ok(again) => {
                        (watchers, has_reconnected) = (again, false);
                        continue;
                    }
                    Err(error) => Err(error),
                },
                SessionState::SyncConnected => {
                    let flow = if flow_is_due { self.membership.follow_flow() } else { Ok(()) };
                    let roster = if roster_is_due { self.follow_roster(session) } else { Ok(()) };
                    (flow_is_due, roster_is_due) = (flow.is_err(), roster.is_err());
                    flow.and(roster).and_then(|()| self.finish_offload(session))
                }
                ended if ended.is_terminated() => return Err(expired()),
                _ => {
                    self.lose_touch();
                    Err(ClusterError::Unavailable("the connection is lost".to_owned()))
                }
            };
            let standing = self.membership.roster().member(&self.own.id).map(|own| own.standing);
            let pause = match (&outcome, standing) {
                (Err(_), _) => RETRY,
                (_, Some(Standing::Offloading)) => OFFLOAD_LOOK,
                _ => Duration::MAX,
            };
            self.report(outcome);
            let [of_flow, of_roster] = &mut watchers;
            let change = self.until_stopped(async {
                tokio::select! {
                    biased;
                    _ = state.changed() => Change::Connection,
                    change = burst(of_flow, Change::Flow) => change,
                    change = burst(of_roster, Change::Roster) => change,
                    () = tokio::time::sleep(pause) => Change::Nothing,
                }
            });
            match change {
                None => return Ok(()),
                Some(Change::End) => return Err(expired()),
                Some(Change::Connection) => {
                    (has_reconnected, flow_is_due, roster_is_due) = (true, true, true);
                }
                Some(Change::Flow) => flow_is_due = true,
                Some(Change::Roster) => roster_is_due = true,
                Some(Change::Nothing) => {}
            }
        }
    }

    fn join(&mut self, session: &Session<'_>) -> Outcome {
        let paths = [ROSTER, MEMBERS, LIVE, PRIMARY, DOCUMENTS];
        paths.into_iter().try_for_each(|path| session.create_empty(path))?;
        session.restore_members(&self.membership.roster().members)?;
        // Before it is a member, as it may hold FlowFiles that the cluster's flow has no place for.
        self.membership.follow_flow()?;

        let settings = self.membership.settings();
        let directory = std::path::absolute(&settings.data_directory).unwrap_or_default();
        let (host, port) = (&self.own.host, settings.load_balance_port);
        let place = format!("{host}, port {port}, in {}", directory.display());
        let deadline = Instant::now() + 2 * session.client.session_timeout();
        while let Presence::TakenBy(other) = session.mark_live(&self.own.id, &place)? {
            // One that has only been moved is let in once its earlier session has expired.
            if Instant::now() > deadline || self.is_stopping() {
                // Two senders with one id would take each other's batches for their own.
                self.ensemble.transport.stop();
                return Err(ClusterError::Refused(format!(
                    "a node with the same id runs on {other}; a data directory cannot be copied \
                     to make another node, and this one stays out until it is started again"
                )));
            }
            self.pause();
        }
        if !self.has_registered {
            session.register(&self.own)?;
            self.has_registered = true;
        }
        Ok(())
    }

    fn follow_roster(&self, session: &Session<'_>) -> Outcome {
        let (earlier, roster) = (self.membership.roster(), session.roster(&self.own.id)?);
        if roster != *earlier {
            announce(&earlier, &roster, &self.own.id);
            self.membership.set_roster(roster)?;
            self.ensemble.transport.start_senders();
        }
        Ok(())
    }

    fn finish_offload(&self, session: &Session<'_>) -> Outcome {
        let (id, from) = (&self.own.id, Standing::Offloading);
        let is_offloading =
            self.membership.roster().member(id).is_some_and(|it| it.standing == from);
        if is_offloading && self.membership.is_offloaded()? {
            session.set_standing(id, &[from], Some(Standing::Offloaded))?;
        }
        Ok(())
    }
}

enum Change {
    Nothing,
    Flow,
    Roster,
    Connection,
    /// A watcher may tell this before the client's state does, and panics if it is asked again.
    End,
}

fn expired() -> ClusterError {
    ClusterError::Unavailable("its session has expired".to_owned())
}

/// Waits for an event, and takes those that have come with it.
async fn burst(watcher: &mut PersistentWatcher, change: Change) -> Change {
    let mut event = watcher.changed().await;
    while !event.session_state.is_terminated() {
        tokio::select! {
            biased;
            next = watcher.changed() => event = next,
            () = std::future::ready(()) => return change,
        }
    }
    Change::End
}

fn announce(earlier: &Roster, roster: &Roster, own_id: &str) {
    let words = |member: &Member| match (member.standing, member.is_live) {
        (Standing::Connected, true) => "connected",
        (Standing::Offloading, true) => "being offloaded",
        (Standing::Offloaded, _) => "offloaded",
        _ => "disconnected",
    };
    for member in &roster.members {
        let before = earlier.member(&member.id).filter(|_| earlier.epoch > 0);
        if before.map(words) != Some(words(member)) {
            let own = if member.id == own_id { ", this one," } else { "" };
            tracing::info!("node {}{own} is {}", member.name(), words(member));
        }
    }
    for gone in earlier.members.iter().filter(|member| roster.member(&member.id).is_none()) {
        tracing::info!("node {} has been removed from the cluster", gone.name());
    }
    let primary = roster.primary.as_ref().filter(|_| roster.epoch != earlier.epoch);
    if let Some(primary) = primary.and_then(|id| roster.member(id)) {
        tracing::info!("node {} is the primary node, in epoch {}", primary.name(), roster.epoch);
    }
}
