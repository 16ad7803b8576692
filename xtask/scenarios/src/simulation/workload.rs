//! Random work through real process sessions, with the same changes made to the model.

use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use stoplog_api::{FlowFile, ProcessSession, StateScope};
use stoplog_provenance::EventType;

use super::files;
use super::model::{Expected, HANDS, KEYS, SORTED, State};
use super::node::TestNode;
use super::recorder::Recorder;
use crate::Item;

/// Every cut reads all FlowFiles back, so there are seldom more than this.
const MOST_FLOWFILES: usize = 48;
const MOST_FILES: usize = 16;
/// Content of this size gets a file of its own.
const LARGE: usize = 256 * 1024 + 1;
const MIDDLE: usize = 0;
const SIDE: usize = 2;

/// A wrong result, which no failure of the disk excuses.
#[derive(Debug)]
pub(super) struct Broken(String);

impl fmt::Display for Broken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// What a story's workload leans towards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Load {
    Mixed,
    /// Attributes that fill the node's memory budget, so that even a recovery swaps.
    Fat,
    /// A long prioritized queue, whose batches overlap enough to be merged.
    Crowded,
}

pub(super) struct Workload<'a> {
    pub(super) node: &'a TestNode,
    pub(super) recorder: &'a Recorder,
    pub(super) rng: Rng,
    pub(super) load: Load,
}

/// An open session, and the state that its commit will lead to.
struct Draft {
    session: Box<dyn ProcessSession>,
    next: State,
}

/// A FlowFile in a session, and what it should be.
type Pair = (FlowFile, Expected);

impl Workload<'_> {
    /// Does one thing, and names it.
    pub(super) fn step(&mut self) -> (&'static str, Result<()>) {
        let state = self.state();
        let is_crowded = self.load == Load::Crowded;
        let has_room = state.flowfiles() < MOST_FLOWFILES * if is_crowded { 2 } else { 1 };
        match self.rng.u8(..20) {
            _ if !state.has_flow => ("applying the flow", self.apply_flow()),
            0..5 if has_room => ("feeding", self.feed()),
            0..9 => ("passing on", self.work(MIDDLE, 12)),
            9..16 if is_crowded && !state.queues[MIDDLE].is_empty() => {
                ("passing on", self.work(MIDDLE, 12))
            }
            9..16 if is_crowded && has_room => ("feeding", self.feed()),
            9..11 => ("taking by priority", self.work(SORTED, 6)),
            11 => ("taking from the side", self.work(SIDE, 6)),
            12..14 => ("GetFile", self.get_files()),
            14..16 => ("PutFile", self.put_files()),
            16 => ("a checkpoint", self.checkpoint()),
            _ => ("reclaim", self.reclaim()),
        }
    }

    /// Empties the input directory and every queue.
    pub(super) fn drain(&mut self) -> Result<()> {
        if !self.state().has_flow {
            self.apply_flow()?;
        }
        for (hand, name) in HANDS.into_iter().enumerate() {
            while !self.state().queues[hand].is_empty() {
                let mut draft = self.draft(name);
                for (flowfile, taken) in self.take(&mut draft, hand, 6)? {
                    draft.next.events.add(HANDS[hand], EventType::Drop, Some(&taken), &taken);
                    draft.session.remove(flowfile)?;
                }
                self.commit(draft)?;
                self.recorder.end_step("draining");
            }
        }
        for _ in 0..MOST_FILES * 4 {
            self.node.trigger("GetFile")?;
            while self.node.node().status().flowfiles() > 0 {
                self.node.trigger("PutFile")?;
            }
            if files::visible(&self.node.rig.disk, files::INPUT).is_empty() {
                return Ok(());
            }
        }
        bail!("GetFile leaves files behind")
    }

    fn state(&self) -> State {
        self.recorder.lock().history.current().clone()
    }

    fn draft(&self, processor: &str) -> Draft {
        Draft { session: self.node.rig.session(processor), next: self.state() }
    }

    /// Tells the history of a commit, which may survive from the moment that it begins.
    fn attempt(&self, next: State, commit: impl FnOnce() -> Result<()>) -> Result<()> {
        self.recorder.lock().history.begin(next);
        commit()?;
        self.recorder.lock().history.succeed();
        Ok(())
    }

    fn acknowledge(&self) {
        self.recorder.lock().history.acknowledge();
    }

    fn apply_flow(&mut self) -> Result<()> {
        let mut rng = self.rng.fork();
        self.attempt(State { has_flow: true, ..self.state() }, || self.node.apply_flow(&mut rng))?;
        self.acknowledge();
        Ok(())
    }

    fn commit(&mut self, Draft { mut session, next }: Draft) -> Result<()> {
        // What an open session has taken or written must outlast the background's work.
        match self.rng.u8(..24) {
            0 => self.checkpoint()?,
            1 => self.reclaim()?,
            _ => {}
        }
        match self.rng.u8(..16) {
            0 => session.rollback(),
            1..4 => {
                self.attempt(next, || Ok(session.commit_durably()?))?;
                self.acknowledge();
            }
            4..6 => {
                let (sender, durable) = std::sync::mpsc::channel();
                session.on_durable(Box::new(move |result| _ = sender.send(result.is_ok())));
                self.attempt(next, || Ok(session.commit()?))?;
                ensure!(durable.recv()?, "the commit did not become durable");
                self.acknowledge();
            }
            _ => self.attempt(next, || Ok(session.commit()?))?,
        }
        Ok(())
    }

    fn size(&mut self) -> usize {
        match self.rng.u8(..200) {
            0 => LARGE + self.rng.usize(..70_000),
            1 => self.rng.usize(60_000..80_000),
            2..20 => 0,
            20..100 => self.rng.usize(1..100),
            _ => self.rng.usize(100..4000),
        }
    }

    fn write(&mut self, draft: &mut Draft, (flowfile, expected): &mut Pair) -> Result<()> {
        expected.content = Arc::new(Item::content(self.rng.u64(..), self.size()));
        Ok(draft.session.write(flowfile, &expected.content)?)
    }

    /// Gives a FlowFile a new name and priority, and sets or removes its padding.
    fn relabel(&mut self, draft: &mut Draft, (flowfile, expected): &mut Pair) -> Result<()> {
        let (name, priority) = (format!("{:x}", self.rng.u32(..)), self.rng.digit(10).to_string());
        let mut changes = vec![(FlowFile::FILENAME, Some(name)), ("priority", Some(priority))];
        let padding = match self.rng.u8(..12) {
            0..9 if self.load == Load::Fat => Some(self.rng.usize(20_000..40_000)),
            0 => Some(self.rng.usize(1000..5000)),
            1..4 => Some(self.rng.usize(1..200)),
            _ => None,
        };
        if padding.is_some() || self.rng.u8(..4) == 0 {
            changes.push(("padding", padding.map(|len| Item::padding(self.rng.u64(..), len))));
        }
        for (name, value) in &changes {
            match value {
                Some(value) => expected.attributes.insert((*name).to_owned(), (**value).into()),
                None => expected.attributes.remove(*name),
            };
        }
        let changes: Vec<_> =
            changes.iter().map(|(name, value)| (*name, value.as_deref())).collect();
        Ok(draft.session.change_attributes(flowfile, &changes)?)
    }

    fn feed(&mut self) -> Result<()> {
        let mut draft = self.draft("In");
        for _ in 0..self.rng.usize(1..if self.load == Load::Fat { 8 } else { 12 }) {
            let flowfile = draft.session.create(&[])?;
            let mut pair = (flowfile.clone(), Expected::new(&flowfile, Vec::new()));
            self.relabel(&mut draft, &mut pair)?;
            self.write(&mut draft, &mut pair)?;
            draft.session.transfer(pair.0, "success")?;
            draft.next.events.add("In", EventType::Create, None, &pair.1);
            draft.next.enqueue(MIDDLE, pair.1);
        }
        self.commit(draft)
    }

    /// Takes up to `most` FlowFiles, which must be the next of the model.
    fn take(&mut self, draft: &mut Draft, hand: usize, most: usize) -> Result<Vec<Pair>> {
        // Of fat FlowFiles, one session may hold only so many.
        let most = if self.load == Load::Fat { most.min(4) } else { most };
        let count = self.rng.usize(1..=most).min(draft.next.queues[hand].len());
        let taken = self.node.take(&mut *draft.session, count, || self.recorder.lock().heal())?;
        for ((_, seen), expected) in taken.iter().zip(draft.next.queues[hand].drain(..count)) {
            let (hand, names) = (HANDS[hand], [seen.name(), expected.name()]);
            let text = || format!("{hand} is handed {} and not {}, unchanged", names[0], names[1]);
            ensure!(*seen == *expected, Broken(text()));
        }
        Ok(taken)
    }

    fn work(&mut self, hand: usize, most: usize) -> Result<()> {
        let mut draft = self.draft(HANDS[hand]);
        for mut pair in self.take(&mut draft, hand, most)? {
            let (taken, content) = (pair.1.clone(), pair.0.content);
            let mut kinds = Vec::new();
            match self.rng.u8(..8) {
                0 | 1 => {
                    self.relabel(&mut draft, &mut pair)?;
                    kinds.push(EventType::AttributesModified);
                }
                2 => {
                    self.write(&mut draft, &mut pair)?;
                    kinds.extend((pair.0.content != content).then_some(EventType::ContentModified));
                }
                _ => {}
            }
            if hand == MIDDLE && self.rng.u8(..5) == 0 {
                let (kind, child) = self.derive(&mut draft, &pair)?;
                draft.next.events.add(HANDS[hand], kind, Some(&taken), &child.1);
                self.pass_on(&mut draft, child)?;
            }
            let left = pair.1.clone();
            match self.rng.u8(..8) {
                0 => {
                    draft.session.requeue(pair.0)?;
                    draft.next.enqueue(hand, pair.1);
                }
                2.. if hand == MIDDLE => {
                    self.pass_on(&mut draft, pair)?;
                    kinds.extend(kinds.is_empty().then_some(EventType::Route));
                }
                _ => {
                    draft.session.remove(pair.0)?;
                    kinds.push(EventType::Drop);
                }
            }
            kinds
                .into_iter()
                .for_each(|kind| draft.next.events.add(HANDS[hand], kind, Some(&taken), &left));
        }
        if self.rng.u8(..3) == 0 {
            let key = KEYS[self.rng.usize(..KEYS.len())];
            let value = Item::content(self.rng.u64(..), self.rng.usize(..300));
            let value = Some(value).filter(|_| self.rng.u8(..4) > 0);
            draft.session.set_state(StateScope::Own, key, value.as_deref())?;
            match value {
                Some(value) => draft.next.keyed.insert((hand, key), value),
                None => draft.next.keyed.remove(&(hand, key)),
            };
        }
        self.commit(draft)
    }

    /// A clone of a part of a FlowFile, or a child with content of its own.
    fn derive(
        &mut self,
        draft: &mut Draft,
        (parent, expected): &Pair,
    ) -> Result<(EventType, Pair)> {
        let mut kind = EventType::Fork;
        let mut pair;
        if self.rng.bool() {
            let start = self.rng.usize(..=expected.content.len());
            let end = self.rng.usize(start..=expected.content.len());
            let clone = draft.session.clone_range(parent, start as u64..end as u64)?;
            let content = Arc::new(expected.content[start..end].to_vec());
            if (start..end) == (0..expected.content.len()) {
                kind = EventType::Clone;
            }
            pair = (clone, Expected { content, ..expected.clone() });
        } else {
            pair = (draft.session.create_child(parent)?, expected.clone());
            self.write(draft, &mut pair)?;
        }
        if self.rng.bool() {
            self.relabel(draft, &mut pair)?;
        }
        Ok((kind, pair))
    }

    /// `failure` has two connections, so the engine clones what goes there.
    fn pass_on(&mut self, draft: &mut Draft, (flowfile, expected): Pair) -> Result<()> {
        let to_both = self.rng.u8(..6) == 0;
        draft.session.transfer(flowfile, if to_both { "failure" } else { "success" })?;
        if to_both {
            draft.next.events.add(HANDS[MIDDLE], EventType::Clone, Some(&expected), &expected);
            draft.next.enqueue(SIDE, expected.clone());
        }
        draft.next.enqueue(SORTED, expected);
        Ok(())
    }

    fn get_files(&mut self) -> Result<()> {
        for _ in 0..self.rng.usize(1..3) {
            let count = self.recorder.lock().history.files.len();
            if count < MOST_FILES {
                let name = files::name(count / 4, self.size(), &mut self.rng);
                files::leave(&self.node.rig.disk, &name)?;
                self.recorder.lock().history.files.push(name.into());
            }
        }
        self.node.trigger("GetFile")
    }

    fn put_files(&mut self) -> Result<()> {
        self.node.trigger("PutFile")?;
        if self.rng.bool() {
            // Only once the drop is durable do the files stand alone.
            self.node.rig.session("In").commit_durably()?;
            self.acknowledge();
        }
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.node.node().repository().journal().checkpoint()?;
        self.acknowledge();
        Ok(())
    }

    /// A pack is compacted in the second or third round that finds it sparse.
    fn reclaim(&mut self) -> Result<()> {
        for _ in 0..self.rng.u8(1..4) {
            self.node.node().repository().tidy()?;
        }
        Ok(())
    }
}
