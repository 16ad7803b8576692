//! Three nodes whose membership the test decides, with a flow that they share in memory.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use stoplog_api::FlowFile;
use stoplog_cluster::{Credential, Transport};
use stoplog_framework::cluster::{
    ClusterError, Condition, Coordinator, Fetched, Member, Membership, Roster, Stamp, Standing,
};
use stoplog_framework::{ApplyOptions, Bookmark};
use stoplog_scenarios::cluster::{Gate, SECRET};
use stoplog_scenarios::{Item, Rig, eventually};
use stoplog_storage::sim::Survival;

static CREDENTIAL: LazyLock<Arc<Credential>> =
    LazyLock::new(|| Arc::new(Credential::derive(SECRET).unwrap()));

/// `link` has these settings, and `other` the same source but for `failure`.
pub(crate) fn flow(link: &str) -> String {
    format!(
        "
flowContents:
  defaultBackPressureObjectThreshold: 0
  processors:
    - {{name: In, type: Door, autoTerminatedRelationships: [failure]}}
    - {{name: Side, type: Door, autoTerminatedRelationships: [failure]}}
    - {{name: Out, type: Hand, autoTerminatedRelationships: [success]}}
  funnels: [{{name: Failed}}, {{name: Aside}}]
  connections:
    - {{name: link, source: In, destination: Out, selectedRelationships: [success], {link}}}
    - {{name: failed, source: Out, destination: Failed, selectedRelationships: [failure]}}
    - name: other
      source: Side
      destination: Aside
      selectedRelationships: [success]
      loadBalanceStrategy: ROUND_ROBIN
"
    )
}

pub(crate) const ROUND_ROBIN: &str = "loadBalanceStrategy: ROUND_ROBIN";
pub(crate) const SINGLE_NODE: &str = "loadBalanceStrategy: SINGLE_NODE";
pub(crate) const BY_KEY: &str =
    "loadBalanceStrategy: PARTITION_BY_ATTRIBUTE, partitioningAttribute: key";

#[derive(Default)]
struct Board(Mutex<HashMap<String, (i64, Vec<u8>)>>);

impl Coordinator for Board {
    fn read(&self, name: &str, known: Option<Stamp>) -> Result<Fetched, ClusterError> {
        Ok(match self.0.lock().get(name) {
            None => Fetched::Missing,
            Some((version, _)) if known == Some(Stamp(*version)) => Fetched::Unchanged,
            Some((version, bytes)) => Fetched::Changed(Stamp(*version), bytes.clone()),
        })
    }

    fn write(&self, name: &str, bytes: &[u8], _: Condition) -> Result<Stamp, ClusterError> {
        let mut documents = self.0.lock();
        let document = documents.entry(name.to_owned()).or_default();
        *document = (document.0 + 1, bytes.to_vec());
        Ok(Stamp(document.0))
    }

    fn check_epoch(&self, _: u64) -> Result<(), ClusterError> {
        Err(ClusterError::Deposed)
    }

    fn set_standing(
        &self,
        _: &str,
        _: &[Standing],
        _: Option<Standing>,
    ) -> Result<(), ClusterError> {
        Err(ClusterError::Refused("the test keeps the roster".to_owned()))
    }

    fn call(&self, _: &Member, _: &[u8], _: Duration) -> io::Result<Box<dyn Read + Send>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

pub(crate) struct Trio {
    /// Before the rigs, so that they stop first.
    transports: [Option<Transport>; 3],
    pub(crate) rigs: [Rig; 3],
    pub(crate) gates: [Gate; 3],
    /// It takes effect with [`announce`](Self::announce).
    pub(crate) members: Vec<Member>,
    board: Arc<Board>,
    has_links: bool,
}

pub(crate) fn cluster_rig(seed: u64, zookeeper: &str) -> Rig {
    let mut rig = Rig::new(seed);
    rig.set("nifi.cluster.is.node", "true");
    rig.set("stoplog.cluster.secret", SECRET);
    rig.set("nifi.cluster.load.balance.port", "0");
    rig.set("nifi.zookeeper.connect.string", zookeeper);
    rig
}

/// The FlowFiles that a node holds in a queue, in any partition.
pub(crate) fn held(rig: &Rig, queue: &str) -> Vec<FlowFile> {
    let queues = rig.node().queues().into_iter().filter(|it| it.name == queue);
    let listed = queues.flat_map(|queue| queue.browse(Bookmark::default(), 1000));
    listed.filter_map(|it| Some(it.unwrap()?.flowfile)).collect()
}

impl Trio {
    /// Without links, the test has to carry what the nodes send.
    pub(crate) fn new(link: &str, has_links: bool, prepare: impl Fn(usize, &mut Rig)) -> Self {
        let (transports, gates, members, board) = Default::default();
        let rigs = [0, 1, 2].map(|node| cluster_rig(node, "unused"));
        let mut trio = Self { transports, rigs, gates, members, board, has_links };
        for (node, rig) in trio.rigs.iter_mut().enumerate() {
            prepare(node, rig);
            let membership = rig.open().unwrap().membership().unwrap();
            membership.attach(trio.board.clone()).unwrap();
            trio.members.push(Member {
                id: membership.id().to_owned(),
                host: "127.0.0.1".to_owned(),
                port: trio.gates[node].port(),
                api_port: node as u16,
                standing: Standing::Connected,
                is_live: true,
            });
        }
        trio.rigs[0].apply(&flow(link));
        (0..3).for_each(|node| trio.enter(node));
        trio
    }

    pub(crate) fn membership(&self, node: usize) -> Membership {
        self.rigs[node].node().membership().unwrap()
    }

    /// Each node is told the members in another order.
    fn tell(&self, node: usize) {
        let mut members = self.members.clone();
        members.rotate_left(node % self.members.len());
        let roster = Roster { members, is_current: true, ..Roster::default() };
        self.membership(node).set_roster(roster).unwrap();
    }

    pub(crate) fn announce(&self) {
        (0..3).for_each(|node| self.tell(node));
    }

    fn enter(&mut self, node: usize) {
        let membership = self.membership(node);
        membership.attach(self.board.clone()).unwrap();
        membership.follow_flow().unwrap();
        self.tell(node);
        self.rigs[node].node().resume();
        if self.has_links {
            let credential = match membership.settings().cluster_secret {
                Some(_) => Arc::clone(&CREDENTIAL),
                None => Arc::new(Credential::of(membership.settings()).unwrap()),
            };
            let transport = Transport::listen(membership, credential).unwrap();
            self.gates[node].lead_to(Some(transport.port()));
            self.transports[node].insert(transport).start_senders();
        }
    }

    pub(crate) fn crash(&mut self, node: usize, survival: Survival) {
        self.gates[node].lead_to(None);
        let image = self.rigs[node].disk.power_cut(survival);
        self.transports[node] = None;
        self.rigs[node].move_to(image);
        self.rigs[node].open().unwrap();
        self.enter(node);
    }

    /// Edits the flow on one node, and has these follow.
    pub(crate) fn apply(&self, flow: &str, on: usize, followers: &[usize]) {
        let (rig, options) =
            (&self.rigs[on], ApplyOptions { allow_orphans: true, overwrite_edits: true });
        rig.node().apply(rig.flow(flow), options).unwrap();
        followers.iter().for_each(|node| self.membership(*node).follow_flow().unwrap());
    }

    /// The node that a connection sends everything to, found by sending it the item 0.
    pub(crate) fn single_node(&self) -> usize {
        self.rigs[0].feed("In", [Item::new(0)]);
        self.settled("link").iter().position(|items| *items == [0]).unwrap()
    }

    /// Waits until nothing of a connection waits for another node, and returns each node's items.
    #[track_caller]
    pub(crate) fn settled(&self, queue: &str) -> [Vec<u64>; 3] {
        let mut found = <[Vec<u64>; 3]>::default();
        eventually("nothing waits for another node", || {
            let positions =
                || self.rigs.each_ref().map(|rig| rig.node().repository().journal().position());
            let before = positions();
            if self.rigs.iter().any(|rig| rig.connection(queue).for_other_nodes > 0) {
                return false;
            }
            found = self
                .rigs
                .each_ref()
                .map(|rig| held(rig, queue).iter().map(Item::number_of).collect());
            let counts = self.rigs.each_ref().map(|rig| rig.connection(queue).count as usize);
            positions() == before && counts == found.each_ref().map(Vec::len)
        });
        found
    }

    /// What holds up a node's FlowFiles.
    pub(crate) fn obstacles(&self, node: usize) -> String {
        let (_, own) = self.membership(node).holdings().pop().unwrap();
        Vec::from_iter(own.unwrap().waiting.into_iter().filter_map(|it| it.obstacle)).join("\n")
    }
}

pub(crate) fn sorted(items: &[Vec<u64>]) -> Vec<u64> {
    let mut all = items.concat();
    all.sort_unstable();
    all
}
