//! The thread that stores small requests, all that are waiting in one commit.

use axum::body::Bytes;
use crossbeam_channel::Receiver;
use stoplog_api::{ProcessError, ProcessSession};

use super::envelope::{Envelope, deliver};
use super::intake::{Intake, Reply, verdict};

/// Keeps a steady stream of requests from putting off the answer to the first.
const MOST_IN_A_COMMIT: usize = 256;

pub(super) struct Submission {
    pub(super) envelope: Envelope,
    pub(super) content: Bytes,
    pub(super) reply: Reply,
}

/// Returns when no request can come any more. A reply that cannot be sent has lost its sender.
pub(super) fn run(intake: &Intake, submissions: &Receiver<Submission>) {
    while let Ok(first) = submissions.recv() {
        let (mut session, mut replies) = (intake.context.new_session(), Vec::new());
        let waiting = std::iter::once(first).chain(submissions.try_iter());
        for Submission { envelope, content, reply } in waiting.take(MOST_IN_A_COMMIT) {
            match store(intake, &mut *session, &envelope, content) {
                Ok(()) => replies.push(reply),
                Err(cause) => drop(reply.send(Err(cause.into()))),
            }
            if session.is_full() {
                break;
            }
        }
        if replies.is_empty() {
            continue;
        }
        session.on_durable(Box::new(move |durable| {
            let verdict = verdict(durable);
            replies.into_iter().for_each(|reply| drop(reply.send(verdict.clone())));
        }));
        // A failure reaches the senders, and through them the log, by way of the callback.
        let _ = session.commit();
    }
}

/// After an error the session holds nothing of this request, and serves the others.
fn store(
    intake: &Intake,
    session: &mut dyn ProcessSession,
    envelope: &Envelope,
    content: Bytes,
) -> Result<(), ProcessError> {
    let mut flowfile = envelope.create(intake, session, Vec::new())?;
    match session.write(&mut flowfile, &content) {
        Ok(()) => deliver(intake, session, flowfile),
        Err(cause) => session.remove(flowfile).and(Err(cause)),
    }
}
