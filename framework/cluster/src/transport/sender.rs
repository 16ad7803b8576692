//! Sending one peer its FlowFiles.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use stoplog_api::codec::Encode;
use stoplog_api::flow::LoadBalanceCompression::*;
use stoplog_framework::cluster::{Batch, Dispatch, Grant, Peer};

use super::link::{Link, Message, malformed};
use super::{IDLE, Shared, explain};

/// The batches that may await their answer. The next is made ready and sent while the peer commits.
const WINDOW: usize = 2;

impl Shared {
    pub(super) fn send_to(&self, peer: &Peer) {
        let (stop, mut link, mut complaint) = (&self.sockets.is_stopping, None, None);
        while !stop.load(SeqCst) {
            let deadline = link.as_ref().map(|_| Instant::now() + IDLE);
            let turn = self.membership.next_turn(peer, deadline, stop);
            let (Some(mut dispatch), Some(member)) = (turn, peer.member()) else {
                link = None;
                continue;
            };
            let open = link.take().map_or_else(|| self.connect(&member, self.timeout), Ok);
            match open.and_then(|mut open| take_turn(&mut open, &mut dispatch).map(|()| open)) {
                Ok(open) => {
                    peer.note_fault(None);
                    (link, complaint) = (Some(open), None);
                }
                Err(error) => {
                    let cause = explain(error).to_string();
                    if complaint.as_ref() != Some(&cause) && !stop.load(SeqCst) {
                        tracing::warn!("cannot send to node {}: {cause}", member.name());
                    }
                    peer.note_fault(Some(&cause));
                    dispatch.fail(complaint.insert(cause).clone());
                }
            }
        }
    }
}

fn take_turn(link: &mut Link, dispatch: &mut Dispatch) -> io::Result<()> {
    link.put_message(&Message::Offer(dispatch.offer()))?;
    link.flush()?;
    dispatch.begin(read_grant(link)?).map_err(io::Error::other)?;
    loop {
        let has_room = dispatch.in_flight() < WINDOW;
        let batch = has_room.then(|| dispatch.next_batch()).transpose();
        match batch.map_err(io::Error::other)?.flatten() {
            Some(batch) => send(link, dispatch, &batch)?,
            None if dispatch.in_flight() == 0 => return Ok(()),
            None => {
                dispatch.answered(read_grant(link)?).map_err(io::Error::other)?;
                if dispatch.is_over() {
                    return Ok(());
                }
            }
        }
    }
}

fn read_grant(link: &mut Link) -> io::Result<Grant> {
    match link.read_message()? {
        Message::Grant(grant) => Ok(grant),
        _ => Err(malformed("a request in place of an answer")),
    }
}

fn send(link: &mut Link, dispatch: &mut Dispatch, batch: &Batch) -> io::Result<()> {
    let (packs_attributes, packs_content) = match dispatch.compression() {
        DoNotCompress => (false, false),
        CompressAttributesOnly => (true, false),
        CompressAttributesAndContent => (true, true),
    };
    let mut heading = Vec::new();
    for it in &batch.flowfiles {
        let numbers = [it.entry_date, it.lineage_start_date, it.lineage_start_index, it.size()];
        numbers.into_iter().for_each(|number| heading.put_varint(number));
        it.attributes.encode(&mut heading);
    }
    let Batch { previous, last, .. } = *batch;
    link.put_message(&Message::Batch { previous, last, heading: heading.len() })?;
    link.put(&heading, packs_attributes)?;
    drop(heading);
    link.end_section(packs_attributes)?;
    for flowfile in &batch.flowfiles {
        if !dispatch.stream(flowfile, |bytes| link.put(bytes, packs_content))? {
            link.break_off("the sender cannot read a FlowFile's content");
            return link.flush();
        }
    }
    link.end_section(packs_content)?;
    link.flush()
}
