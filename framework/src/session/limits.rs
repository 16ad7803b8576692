//! What a process session is charged while it grows, and what it adds to its flow.

use stoplog_api::{FlowFile, ProcessError, TooLarge};

use super::Session;
use super::work::{Birth, Fate, Work};
use crate::guard::Pile;

/// The node's budget is told of a session's growth in steps of this size.
const CHARGE_STEP: usize = 64 * 1024;

impl Session {
    /// Charges the session's growth to the node's budget, and refuses it past half of that.
    #[inline]
    pub(super) fn account(&self, work: &mut Work) -> Result<(), ProcessError> {
        let is_heavy = work.taken_heap as u64 > self.large_heap();
        match is_heavy || work.heap.abs_diff(work.charge.bytes()) >= CHARGE_STEP {
            true => self.charge(work),
            false => Ok(()),
        }
    }

    #[inline]
    fn large_heap(&self) -> u64 {
        self.run.engine.settings.memory_budget.bytes() / 16
    }

    fn charge(&self, work: &mut Work) -> Result<(), ProcessError> {
        let (engine, size) = (&self.run.engine, (work.heap + work.taken_heap) as u64);
        // Every flow can always work on one FlowFile.
        if size > self.large_heap() && work.records.len() > 1 {
            let limit = engine.settings.memory_budget.bytes() / 2;
            if size > limit {
                let what = "the FlowFiles of one process session take";
                let setting = "half of stoplog.memory.budget";
                return Err(TooLarge { what, size, limit, setting }.into());
            }
            self.content_log(work).admit_memory(size)?;
        }
        if work.taken == 0 && !work.records.is_empty() {
            // The heap counts each FlowFile twice.
            let added = work.heap.saturating_sub(work.charge.bytes()) / 2;
            self.content_log(work).admit_attributes(added as u64)?;
        }
        work.charge.set(work.heap);
        let _waiting = engine.scheduler.in_repositories();
        let room = engine.repository.swap().wait_for_room();
        room.inspect_err(|_| engine.guard.alarm()).map_err(ProcessError::repository)
    }

    /// Adds a new FlowFile. If it is refused, the session can go on as though it had never been.
    #[inline]
    pub(super) fn adopt(
        &self,
        work: &mut Work,
        flowfile: FlowFile,
        birth: Birth,
        heap: usize,
    ) -> Result<FlowFile, ProcessError> {
        work.add(&flowfile, birth, heap);
        match self.account(work) {
            Ok(()) => Ok(flowfile),
            Err(refusal) => work.decide(flowfile, Fate::Remove).and(Err(refusal)),
        }
    }

    /// The content that the session would have written, had the guard not refused it.
    pub(crate) fn refused_content(&self) -> u64 {
        self.work.0.lock().content.as_ref().map_or(0, |content| content.wanted())
    }

    /// What the next commit will add to each connection, by number, if the guard wants to know.
    #[inline]
    pub(super) fn piles(&self) -> Vec<(u32, Pile)> {
        if !self.run.account.growth.is_watched() {
            return Vec::new();
        }
        let (work, wiring) = (self.work.0.lock(), self.run.wiring());
        let weight = |flowfile: &FlowFile| flowfile.size() + flowfile.heap_size() as u64;
        let mut piles = vec![Pile::default(); wiring.routes.len()];
        for decision in &work.decisions {
            let Fate::Transfer(relationship) = decision.fate else { continue };
            let Some(pile) = piles.get_mut(relationship) else { continue };
            // Where a relationship has several connections, each gets what is as good as a copy.
            let input = work.records[decision.record].input();
            let input = input.filter(|_| wiring.routes[relationship].len() == 1);
            let before = input.map_or(0, |input| weight(&input.flowfile));
            pile.count += 1;
            pile.bytes += weight(&decision.flowfile).saturating_sub(before);
        }
        let routes = wiring.routes.iter().zip(piles);
        routes.flat_map(|(route, pile)| route.iter().map(move |to| (to.number(), pile))).collect()
    }
}
