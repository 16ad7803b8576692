//! One search over the histories of several nodes, in the order of their clocks.

use std::collections::VecDeque;

use anyhow::Result;
use stoplog_framework::repository::Repository;
use stoplog_provenance_export::Record;
use stoplog_web::records::{Criteria, Extent, PAGE, Records};

use super::history::History;
use crate::cluster::Member;

/// One node's part. The member is `None` outside a cluster.
struct Source<'a> {
    member: Option<&'a Member>,
    /// For its next page, if there is one.
    criteria: Option<Criteria>,
    ready: VecDeque<Record>,
    extent: Option<Extent>,
}

pub(super) struct Search<'a> {
    history: &'a History<Repository>,
    sources: Vec<Source<'a>>,
    newest_first: bool,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        history: &'a History<Repository>,
        members: &'a [Option<Member>],
        criteria: &Criteria,
    ) -> Self {
        let sources = members.iter().map(|member| Source {
            member: member.as_ref(),
            criteria: Some(criteria.clone()),
            ready: VecDeque::new(),
            extent: None,
        });
        Self { history, sources: sources.collect(), newest_first: criteria.newest_first }
    }

    /// The next events: a page, but no more than `wanted`.
    pub(super) fn next_page(&mut self, wanted: usize) -> Result<Vec<Record>> {
        let mut page = Vec::new();
        while page.len() < wanted.min(PAGE) {
            for source in &mut self.sources {
                source.fill(self.history, (wanted - page.len()).min(PAGE))?;
            }
            let queues = self.sources.iter_mut().map(|source| &mut source.ready);
            let next = queues.filter(|ready| !ready.is_empty()).min_by_key(|ready| {
                let time = ready[0].event_timestamp;
                if self.newest_first { !time } else { time }
            });
            let Some(record) = next.and_then(VecDeque::pop_front) else { break };
            page.push(record);
        }
        Ok(page)
    }

    pub(super) fn has_more(&self) -> bool {
        self.sources.iter().any(|it| it.criteria.is_some() || !it.ready.is_empty())
    }

    pub(super) fn extents(&self) -> impl Iterator<Item = (Option<&Member>, &Extent)> {
        self.sources.iter().filter_map(|it| Some((it.member, it.extent.as_ref()?)))
    }
}

impl Source<'_> {
    fn fill(&mut self, history: &History<Repository>, limit: usize) -> Result<()> {
        while let Some(criteria) = self.criteria.take_if(|_| self.ready.is_empty()) {
            let criteria = Criteria { limit: Some(limit), ..criteria };
            let Records { records, rest, extent, .. } = history.search(self.member, &criteria)?;
            self.ready.extend(records);
            self.criteria = rest.map(|ids| Criteria { ids: Some(ids), ..criteria });
            self.extent = Some(extent);
        }
        Ok(())
    }
}
