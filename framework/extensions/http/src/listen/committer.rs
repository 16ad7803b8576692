//! The thread that stores small requests, all that are waiting in one commit.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use axum::body::Bytes;
use crossbeam_channel::Sender;
use parking_lot::Mutex;
use stoplog_api::{FlowFile, ProcessError, ProcessSession};

use super::THREAD_NAME;
use super::envelope::{Envelope, deliver};
use super::intake::{Intake, Reply, verdict};
use super::refusal::Refusal;

/// Keeps a crowd of requests from putting off the answer to the first.
const MOST_IN_A_COMMIT: usize = 256;

/// What a request's head gives its FlowFile.
pub(super) trait Head: Send + 'static {
    fn flowfile(
        &self,
        intake: &Intake,
        session: &mut dyn ProcessSession,
    ) -> Result<FlowFile, ProcessError>;
}

impl Head for Envelope {
    fn flowfile(
        &self,
        intake: &Intake,
        session: &mut dyn ProcessSession,
    ) -> Result<FlowFile, ProcessError> {
        self.create(intake, session, Vec::new())
    }
}

pub(super) struct Submission<E = Envelope> {
    pub(super) envelope: E,
    pub(super) content: Bytes,
    pub(super) reply: Reply,
}

/// The way to the committer, which ends when this is dropped.
pub(super) struct Counter<E = Envelope> {
    waiting: Arc<Waiting<E>>,
    /// Not crossbeam's, whose receiver yields its core before it sleeps and so wakes late.
    bell: SyncSender<()>,
}

struct Waiting<E> {
    submissions: Mutex<Vec<Submission<E>>>,
    most: usize,
}

/// Wakes the committer when it is dropped, and so also if the request is given up.
struct Ring<'a>(&'a SyncSender<()>);

impl Drop for Ring<'_> {
    fn drop(&mut self) {
        let _ = self.0.try_send(());
    }
}

/// Starts a committer, which drops `running` when it ends.
pub(super) fn start<E: Head>(intake: &Arc<Intake>, running: Sender<()>) -> io::Result<Counter<E>> {
    let (intake, most) = (intake.clone(), intake.limits.connections);
    let (waiting, (bell, rung)) =
        (Arc::new(Waiting { submissions: Mutex::default(), most }), sync_channel(1));
    let counter = Counter { waiting: Arc::clone(&waiting), bell };
    std::thread::Builder::new().name(format!("{THREAD_NAME}-commit")).spawn(move || {
        while rung.recv().is_ok() {
            let mut submissions = std::mem::take(&mut *waiting.submissions.lock()).into_iter();
            while submissions.len() > 0 {
                commit_some(&intake, &mut submissions);
            }
        }
        drop(running);
    })?;
    Ok(counter)
}

impl<E> Counter<E> {
    /// The first to arrive lets the other requests that are ready follow before it wakes the
    /// committer. A wake-up and a commit for each would cost more than the requests themselves.
    pub(super) async fn submit(&self, submission: Submission<E>) -> Result<(), Refusal> {
        let ring = {
            let mut submissions = self.waiting.submissions.lock();
            if submissions.len() >= self.waiting.most {
                return Err(Refusal::unavailable("the node is behind with storing requests"));
            }
            submissions.push(submission);
            (submissions.len() == 1).then(|| Ring(&self.bell))
        };
        if ring.is_some() {
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

/// A reply that cannot be sent has lost its sender.
fn commit_some(intake: &Intake, submissions: impl Iterator<Item = Submission<impl Head>>) {
    let (mut session, mut replies) = (intake.context.new_session(), Vec::new());
    for Submission { envelope, content, reply } in submissions.take(MOST_IN_A_COMMIT) {
        match store(intake, &mut *session, &envelope, content) {
            Ok(()) => replies.push(reply),
            Err(cause) => drop(reply.send(Err(cause.into()))),
        }
        if session.is_full() {
            break;
        }
    }
    if replies.is_empty() {
        return;
    }
    session.on_durable(Box::new(move |durable| {
        let verdict = verdict(durable);
        replies.into_iter().for_each(|reply| drop(reply.send(verdict.clone())));
    }));
    // A failure reaches the senders, and through them the log, by way of the callback.
    let _ = session.commit();
}

/// After an error the session holds nothing of this request, and serves the others.
fn store(
    intake: &Intake,
    session: &mut dyn ProcessSession,
    envelope: &impl Head,
    content: Bytes,
) -> Result<(), ProcessError> {
    let mut flowfile = envelope.flowfile(intake, session)?;
    match session.write(&mut flowfile, &content) {
        Ok(()) => deliver(intake, session, flowfile),
        Err(cause) => session.remove(flowfile).and(Err(cause)),
    }
}
