//! The processor that fills bins with held FlowFiles and merges each in a commit of its own.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;
use stoplog_api::{FlowFile, ProcessError, ProcessSession, Processor, now};

use crate::bins::Bins;
use crate::fragments::ORIGINAL;
use crate::{Bin, BinLimits, Context, Placing, Reason, copy, is_input_fault, reject, uuid};

const TAKEN_AT_ONCE: usize = 1000;

/// What is particular to one kind of merging. After an error that is
/// [the input's fault](is_input_fault), the FlowFile or the whole bin goes to `failure`.
pub trait Merger: Send + Sync {
    /// Which bin a FlowFile is for.
    fn place(&self, flowfile: &FlowFile) -> Result<Placing, ProcessError>;

    /// Makes the FlowFile that goes to `merged`. The bin's members are in the session.
    fn merge(
        &self,
        session: &mut dyn ProcessSession,
        bin: &mut Bin,
        reason: Reason,
    ) -> Result<FlowFile, ProcessError>;
}

/// A serial processor, without batching, whose relationships are `merged`, `original` and `failure`.
pub struct Binning<M> {
    context: Context,
    merger: M,
    work: Mutex<Work>,
}

struct Work {
    bins: Bins,
    /// Held FlowFiles that are for no bin, and why; without a reason, one that may be damaged.
    loners: VecDeque<(FlowFile, Option<ProcessError>)>,
    /// The members of bins that failed for good, by id. The engine can take only a lone FlowFile
    /// out of the way, so they return to their queues and are dealt with one by one.
    marked: HashMap<u64, Option<String>>,
}

impl<M: Merger> Binning<M> {
    /// With no bins yet.
    pub fn new(context: Context, merger: M, limits: BinLimits) -> Self {
        let work =
            Work { bins: Bins::new(limits), loners: VecDeque::new(), marked: HashMap::new() };
        Self { context, merger, work: Mutex::new(work) }
    }

    fn fill(&self, session: &mut dyn ProcessSession, work: &mut Work) -> Result<(), ProcessError> {
        let Work { bins, loners, marked } = work;
        while !bins.has_plenty() && loners.is_empty() {
            if session.holds_too_much() {
                if bins.closed.is_empty() {
                    bins.close_oldest(Reason::TooManyHeld);
                }
                break;
            }
            let (batch, now) = (session.hold_batch(TAKEN_AT_ONCE)?, now());
            if batch.is_empty() {
                bins.close_sufficient();
                break;
            }
            for flowfile in batch {
                match marked.remove(&flowfile.id).ok_or_else(|| self.merger.place(&flowfile)) {
                    Ok(reason) => loners.push_back((flowfile, reason.map(ProcessError::OverLimit))),
                    Err(Ok(placing)) => bins.add(flowfile, placing, now),
                    Err(Err(cause)) => loners.push_back((flowfile, Some(cause))),
                }
            }
            bins.close_expired(now);
        }
        bins.close_expired(now());
        Ok(())
    }

    fn merge(
        &self,
        session: &mut dyn ProcessSession,
        bin: &mut Bin,
        reason: Reason,
    ) -> Result<(), ProcessError> {
        // All are resumed whatever happens, so that a rollback returns them all.
        let resumed: Vec<_> = bin.members.iter().map(|member| session.resume(member)).collect();
        resumed.into_iter().collect::<Result<(), _>>()?;
        self.context.size_limits().check_sizes(0, 0, bin.bytes)?;
        match self.merger.merge(session, bin, reason) {
            Ok(merged) => {
                for mut member in bin.members.iter().cloned() {
                    session.put_attribute(&mut member, "merge.uuid", uuid(&merged))?;
                    session.transfer(member, ORIGINAL)?;
                }
                session.transfer(merged, "merged")?;
            }
            Err(cause) if is_input_fault(&cause) => {
                for member in bin.members.iter().cloned() {
                    reject(&*self.context, session, member, &cause)?;
                }
            }
            Err(cause) => return Err(cause),
        }
        session.commit()
    }

    fn work_off(
        &self,
        session: &mut dyn ProcessSession,
        work: &mut Work,
    ) -> Result<(), ProcessError> {
        while let Some((flowfile, cause)) = work.loners.pop_front() {
            session.resume(&flowfile)?;
            match cause {
                Some(cause) if is_input_fault(&cause) => {
                    reject(&*self.context, session, flowfile, &cause)?
                }
                Some(cause) => return Err(cause),
                None => {
                    copy(&mut session.read(&flowfile)?, &mut std::io::sink())?;
                    session.put_back(flowfile)?;
                }
            }
            session.commit()?;
        }
        while let Some((mut bin, reason)) = work.bins.closed.pop_front() {
            let Err(cause) = self.merge(session, &mut bin, reason) else { continue };
            session.rollback();
            let mark = match &cause {
                ProcessError::Damaged(_) => None,
                ProcessError::TooLarge(_) | ProcessError::OverLimit(_) => {
                    Some(format!("its bin cannot be merged: {cause}"))
                }
                _ => return Err(cause),
            };
            work.marked.extend(bin.members.iter().map(|member| (member.id, mark.clone())));
        }
        Ok(())
    }
}

impl<M: Merger> Processor for Binning<M> {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let work = &mut *self.work.lock();
        let filled = self.fill(session, work);
        // A trigger that stopped taking before its input ran dry may have left a sufficient bin.
        let is_unfinished = !work.bins.closed.is_empty() || !work.loners.is_empty();
        let result = filled.and_then(|()| self.work_off(session, work));
        if let Some(time) = is_unfinished.then(now).or(work.bins.next_expiry()) {
            self.context.wake_at(time);
        }
        result
    }
}
