//! What a commit adds to the counters. It is summed first, so each counter is touched once.

use stoplog_api::{FlowFile, Transit};

use super::work::{Record, Work};
use crate::connection::Connection;
use crate::{Activity, Figure};

pub(super) fn sum<'a>(flowfiles: impl Iterator<Item = &'a FlowFile>) -> (u64, u64) {
    flowfiles.fold((0, 0), |(count, bytes), flowfile| (count + 1, bytes + flowfile.size()))
}

impl Work {
    /// Counts what was taken from the connection at this place in `sources`.
    pub(super) fn count_taken(&self, place: usize, source: &Connection, done: &mut Activity) {
        let inputs = self.records.iter().filter_map(Record::input);
        let taken = sum(inputs.filter(|input| input.source == place).map(|it| &it.flowfile));
        source.meter.add_pair(Figure::Out, taken);
        done.add(Figure::In, taken);
    }

    pub(super) fn count_content(&self, done: &mut Activity) {
        done[Figure::BytesRead] = self.read_bytes;
        done[Figure::BytesWritten] = self.content.as_ref().map_or(0, |content| content.bytes());
        for report in &self.reports {
            let figure = match report.transit {
                Transit::Receive | Transit::Fetch => Figure::Received,
                Transit::Send => Figure::Sent,
            };
            done.add(figure, (1, self.records[report.record].content.map_or(0, |it| it.size)));
        }
    }
}
