//! A rig on a small volume, with listeners, and with sinks that can hang or be down.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use stoplog_api::{Activation, FlowFile, ProcessError, ProcessSession};
use stoplog_framework::{Node, VolumeStatus};
use stoplog_scenarios::{Item, Rig, eventually};
use stoplog_storage::OpenMode;

use super::sender::Sender;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Health {
    #[default]
    Well,
    /// It blocks, with a batch in hand.
    Hung,
    /// It sends everything to `failure`.
    Rejecting,
    /// It returns an error.
    Down,
}

#[derive(Default)]
struct Ward {
    health: HashMap<String, Health>,
    /// How many FlowFiles each has taken, whatever became of them.
    taken: HashMap<String, u64>,
    arrived: Vec<u64>,
}

/// All processors of the type `Outlet`, by identifier. One that is well verifies and drops items,
/// but sends one whose attribute `bad` names it to `failure`.
#[derive(Default)]
pub(super) struct Outlets(Mutex<Ward>, Condvar);

impl Outlets {
    pub(super) fn set(&self, outlet: &str, health: Health) {
        self.0.lock().health.insert(outlet.to_owned(), health);
        self.1.notify_all();
    }

    pub(super) fn heal(&self) {
        self.0.lock().health.clear();
        self.1.notify_all();
    }

    pub(super) fn health(&self, outlet: &str) -> Health {
        self.0.lock().health.get(outlet).copied().unwrap_or_default()
    }

    pub(super) fn taken(&self, outlet: &str) -> u64 {
        self.0.lock().taken.get(outlet).copied().unwrap_or(0)
    }

    /// Blocks for as long as the processor with this identifier is hung.
    pub(super) fn outlast(&self, outlet: &str) -> Health {
        let mut ward = self.0.lock();
        self.1.wait_while(&mut ward, |ward| ward.health.get(outlet) == Some(&Health::Hung));
        ward.health.get(outlet).copied().unwrap_or_default()
    }

    fn trigger(
        self: &Arc<Self>,
        outlet: &str,
        session: &mut dyn ProcessSession,
    ) -> Result<(), ProcessError> {
        let (flowfiles, mut numbers) = (session.get_batch(100)?, Vec::new());
        *self.0.lock().taken.entry(outlet.to_owned()).or_default() += flowfiles.len() as u64;
        let health = self.outlast(outlet);
        for flowfile in flowfiles {
            if health == Health::Down {
                return Err(ProcessError::Failed("connection refused".to_owned()));
            } else if health == Health::Rejecting || flowfile.attribute("bad") == Some(outlet) {
                session.transfer(flowfile, "failure")?;
            } else {
                numbers.push(Item::verify(session, &flowfile)?);
                session.remove(flowfile)?;
            }
        }
        let outlets = Arc::clone(self);
        session.on_durable(Box::new(move |durable| {
            outlets.0.lock().arrived.extend(durable.map_or(Vec::new(), |()| numbers));
        }));
        Ok(())
    }
}

pub(super) struct Site {
    rig: Rig,
    pub(super) outlets: Arc<Outlets>,
}

impl Site {
    /// One whose simulated volume has this size, and whose node has not been started.
    pub(super) fn new(capacity: u64) -> Self {
        let (mut rig, outlets) = (Rig::new(1), Arc::<Outlets>::default());
        rig.disk.set_capacity(capacity);
        stoplog_http::register(&mut rig.registry);
        let shared = Arc::clone(&outlets);
        rig.define("Outlet", Activation::Input, move |context, session| {
            shared.trigger(context.identifier(), session)
        });
        Self { rig, outlets }
    }

    /// Moves the data directory to the real file system.
    pub(super) fn use_real_disk(&mut self, directory: &Path) {
        self.settings.disk = stoplog_storage::Disk::real();
        self.settings.data_directory = directory.to_owned();
    }

    pub(super) fn sender(&self, listener: &str) -> Sender {
        eventually("the processor listens", || !self.processor(listener).urls.is_empty());
        Sender::new(&self.processor(listener).urls[0])
    }

    /// Sizes a file that is not the node's, so that this much of the volume stays free.
    pub(super) fn leave_free(&self, bytes: u64) {
        let (disk, path) = (&self.settings.disk, Path::new("/foreign"));
        let file =
            disk.open(path, OpenMode::Write).or_else(|_| disk.open(path, OpenMode::CreateNew));
        let file = file.unwrap();
        eventually("the foreign file is sized", || {
            let (len, free) = (file.size().unwrap(), disk.space(path).unwrap().available);
            let wanted = (len + free).saturating_sub(bytes);
            if wanted < len { file.set_size(wanted) } else { file.allocate(wanted) }.is_ok()
        });
    }

    pub(super) fn volume(&self) -> VolumeStatus {
        self.node().status().volumes.remove(0)
    }

    /// Waits until a processor is held back for a reason with these words.
    #[track_caller]
    pub(super) fn await_pause(&self, processor: &str, words: &str) {
        let says = || self.processor(processor).waiting.is_some_and(|why| why.contains(words));
        eventually(&format!("{processor} waits because of '{words}'"), says);
    }

    /// Waits until as many items have arrived as are expected, and checks that they are those.
    #[track_caller]
    pub(super) fn assert_arrived(&self, expected: impl IntoIterator<Item = u64>) {
        let mut expected = Vec::from_iter(expected);
        eventually("all items arrive", || self.outlets.0.lock().arrived.len() >= expected.len());
        let mut arrived = self.outlets.0.lock().arrived.clone();
        expected.sort_unstable();
        arrived.sort_unstable();
        assert!(arrived == expected, "{} arrived of {}", arrived.len(), expected.len());
    }

    pub(super) fn dead_letters(&self) -> u64 {
        self.node().status().dead_letters.iter().map(|held| held.count).sum()
    }

    /// The FlowFiles in a connection, or a processor's dead letters, by number.
    pub(super) fn held(&self, identifier: &str) -> Vec<FlowFile> {
        let mut flowfiles = Vec::new();
        self.node().visit_flowfiles(identifier, |f| flowfiles.push(f.clone())).unwrap();
        flowfiles.sort_by_key(Item::number_of);
        flowfiles
    }
}

impl Deref for Site {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.rig
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.outlets.heal();
    }
}

pub(super) fn reason(flowfile: &FlowFile) -> &str {
    flowfile.attribute(Node::FAILURE_REASON).unwrap()
}

/// A flow made of chains such as `In:Listen > Out:Outlet`, where `>` connects `success` and `!`
/// connects `failure`. A name is also the identifier, and needs its type only once. After the type
/// may come more fields, with `_` for a space: `Out:Outlet,penaltyDuration:_5_ms`.
pub(super) fn chains(chains: &[impl AsRef<str>]) -> String {
    let (mut processors, mut funnels, mut links) = (Vec::new(), Vec::new(), Vec::new());
    for chain in chains {
        let words: Vec<_> = chain.as_ref().split(' ').collect();
        let name = |word: &str| word.split(':').next().unwrap().to_owned();
        for (name, kind) in words.iter().filter_map(|word| word.split_once(':')) {
            match kind {
                "Funnel" => funnels.push(name),
                _ => processors.push((name, kind.replace('_', " "))),
            }
        }
        for link in words.windows(3).step_by(2) {
            let relationship = if link[1] == "!" { "failure" } else { "success" };
            links.push((name(link[0]), relationship, name(link[2])));
        }
    }
    let processors = processors.iter().map(|(name, kind)| {
        let is_open = |way: &&str| !links.iter().any(|link| link.0 == *name && link.1 == *way);
        let open = Vec::from_iter(["success", "failure"].into_iter().filter(is_open)).join(", ");
        let rest = match kind.as_str() {
            "Listen" => LISTEN.to_owned(),
            _ => format!("{kind}, autoTerminatedRelationships: [{open}]"),
        };
        format!("{{name: {name}, identifier: {name}, type: {rest}}}")
    });
    let connections = links.iter().map(|(from, way, to)| {
        let way = if funnels.contains(&from.as_str()) { "" } else { way };
        let ends = format!("identifier: {from}-{to}, source: {from}, destination: {to}");
        format!("{{{ends}, selectedRelationships: [{way}]}}")
    });
    let funnels = funnels.iter().map(|name| format!("{{name: {name}}}"));
    let lists = [Vec::from_iter(processors), funnels.collect(), connections.collect()];
    let [processors, funnels, connections] = lists.map(|list| list.join(", "));
    format!(
        "flowContents:\n  processors: [{processors}]\n  funnels: [{funnels}]\n  \
         connections: [{connections}]\n"
    )
}

const LISTEN: &str = "ListenHTTP, properties: {Listening Port: 0, \
    Request Header Maximum Size: 128 KB, HTTP Headers for Attributes: 'n|size|padding|bad'}";
