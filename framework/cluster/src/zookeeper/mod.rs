//! The cluster's znodes, under `nifi.zookeeper.root.node` and `stoplog`. Only who has the cluster's
//! login can see them, and all their data is sealed.
//!
//! | Path | Holds |
//! |---|---|
//! | `roster/members/ID` | A [`Member`], from its first start until it is removed |
//! | `roster/live/ID` | Where it runs, for as long as its session lasts |
//! | `roster/primary` | The id and session of the primary node. Its version is the epoch |
//! | `documents/NAME` | The flow, or a primary-only processor's state |

mod documents;
mod keeper;
mod roster;

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stoplog_framework::Settings;
use stoplog_framework::cluster::{
    ClusterError, Condition, Coordinator, Fetched, Member, Stamp, Standing,
};
use tokio::runtime::Runtime;
use zookeeper_client::{Acls, Client, CreateMode, CreateOptions, Error, SessionState};

use crate::{Credential, Transport};
pub(crate) use keeper::Keeper;

const ROSTER: &str = "/roster";
const MEMBERS: &str = "/roster/members";
const LIVE: &str = "/roster/live";
const PRIMARY: &str = "/roster/primary";
const DOCUMENTS: &str = "/documents";

const PERSISTENT: CreateOptions<'static> = CreateMode::Persistent.with_acls(Acls::creator_all());

/// ZooKeeper as the engine sees it.
pub(crate) struct Ensemble {
    /// Its one thread keeps the session alive, whatever the engine is waiting for.
    runtime: Option<Runtime>,
    handle: tokio::runtime::Handle,
    credential: Arc<Credential>,
    transport: Arc<Transport>,
    patience: Duration,
    /// The present session, or why there is none.
    client: Mutex<Result<Client, String>>,
}

/// One session, with the cluster's node as its root.
struct Session<'a> {
    client: Client,
    ensemble: &'a Ensemble,
}

/// For a request that has changed nothing that matters.
fn failure(error: Error) -> ClusterError {
    match error {
        Error::NoAuth | Error::AuthFailed => ClusterError::Refused(
            "ZooKeeper refuses this node: its stoplog.cluster.secret is not that of the cluster \
             at nifi.zookeeper.root.node (with key and trust stores, its nifi.sensitive.props.key), \
             or that path is closed to it"
                .to_owned(),
        ),
        Error::Unimplemented => {
            ClusterError::Refused("a cluster needs ZooKeeper 3.6 or later".to_owned())
        }
        Error::BadArguments(cause) => {
            ClusterError::Refused(format!("nifi.zookeeper.connect.string or root.node: {cause}"))
        }
        other => ClusterError::Unavailable(other.to_string()),
    }
}

impl Ensemble {
    pub(crate) fn new(
        settings: &Settings,
        credential: Arc<Credential>,
        transport: Arc<Transport>,
    ) -> Result<Self, ClusterError> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("zookeeper").enable_time().build();
        let runtime = runtime.map_err(|cause| ClusterError::Refused(cause.to_string()))?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            credential,
            transport,
            patience: settings.zookeeper_timeout.duration(),
            client: Mutex::new(Err("it has not connected yet".to_owned())),
        })
    }

    fn session(&self) -> Result<Session<'_>, ClusterError> {
        let client = self.client.lock().clone().map_err(ClusterError::Unavailable)?;
        match client.state() {
            SessionState::SyncConnected => Ok(Session { client, ensemble: self }),
            _ => Err(ClusterError::Unavailable("the connection is lost".to_owned())),
        }
    }
}

impl Drop for Ensemble {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Session<'_> {
    /// Waits for the answer to a request, but not for ever, nor for a lost connection to return.
    fn wait<T, E: From<Error>>(&self, answer: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let mut state = self.client.state_watcher();
        let lost = async {
            while self.client.state() == SessionState::SyncConnected {
                state.changed().await;
            }
        };
        self.ensemble.handle.block_on(async {
            tokio::select! {
                biased;
                answer = answer => answer,
                () = lost => Err(Error::ConnectionLoss.into()),
                () = tokio::time::sleep(self.ensemble.patience) => Err(Error::Timeout.into()),
            }
        })
    }

    fn ask<T>(&self, answer: impl Future<Output = Result<T, Error>>) -> Result<T, ClusterError> {
        self.wait(answer).map_err(failure)
    }

    /// Like [`ask`](Self::ask), with `None` for an error that is expected.
    fn ask_unless<T>(
        &self,
        expected: &[Error],
        answer: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>, ClusterError> {
        match self.wait(answer) {
            Err(error) if expected.contains(&error) => Ok(None),
            answer => answer.map(Some).map_err(failure),
        }
    }

    /// Has the server catch up with the leader, so that what is read next is not stale.
    fn catch_up(&self, path: &str) -> Result<(), ClusterError> {
        self.ask(Client::sync(&self.client, path))
    }

    fn create_empty(&self, path: &str) -> Result<(), ClusterError> {
        self.ask_unless(&[Error::NodeExists], self.client.create(path, &[], &PERSISTENT)).map(drop)
    }
}

impl Coordinator for Ensemble {
    fn read(&self, name: &str, known: Option<Stamp>) -> Result<Fetched, ClusterError> {
        self.session()?.read_document(&format!("{DOCUMENTS}/{name}"), known)
    }

    fn write(&self, name: &str, bytes: &[u8], only_if: Condition) -> Result<Stamp, ClusterError> {
        self.session()?.write_document(&format!("{DOCUMENTS}/{name}"), bytes, only_if)
    }

    fn check_epoch(&self, epoch: u64) -> Result<(), ClusterError> {
        let session = self.session()?;
        session.catch_up(PRIMARY)?;
        let stat = session.ask(session.client.check_stat(PRIMARY))?;
        stat.filter(|stat| stat.version as u64 == epoch).map(drop).ok_or(ClusterError::Deposed)
    }

    fn set_standing(
        &self,
        id: &str,
        from: &[Standing],
        to: Option<Standing>,
    ) -> Result<(), ClusterError> {
        self.session()?.set_standing(id, from, to)
    }

    fn call(
        &self,
        member: &Member,
        request: &[u8],
        patience: Duration,
    ) -> io::Result<Box<dyn Read + Send>> {
        self.transport.call(member, request, patience)
    }
}
