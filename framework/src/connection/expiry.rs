//! Dropping FlowFiles that have outlived their connection's expiration.

use std::sync::Arc;
use std::time::Duration;

use stoplog_provenance::EventType;
use stoplog_swap::Taken;

use super::{Address, Connection, Partition};
use crate::engine::Engine;
use crate::repository::{Queued, Transaction};
use crate::scheduler::{Next, Task, TaskHandle};
use crate::{NodeError, clock};

const SWEEP_PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(30));

/// Drops taken FlowFiles, or returns them to the queue if that cannot be committed.
pub(crate) fn expire(
    engine: &Engine,
    connection: &Connection,
    from: &Partition,
    expired: Vec<Taken<Queued>>,
) -> Result<(), NodeError> {
    let (mut transaction, time) = (Transaction::default(), clock::now());
    let (settings, detail) = (connection.settings(), "it outlived the connection's expiration");
    for Taken { item: Queued(flowfile), receipt, .. } in &expired {
        transaction.discard(
            (&settings.place, time),
            flowfile,
            *receipt,
            (EventType::Expire, detail),
        );
    }
    let result = engine.commit(&mut transaction);
    match result {
        Ok(_) => connection.acknowledge_in(from, expired.iter().map(|taken| taken.receipt)),
        Err(_) => connection.requeue_in(from, expired.into_iter().map(|t| (t.item.0, t.receipt))),
    }
    result.map(drop)
}

/// Expires what no destination comes to take. It sleeps while the connection is empty.
pub(crate) struct Sweeper {
    pub(crate) engine: Arc<Engine>,
    pub(crate) connection: Arc<Connection>,
}

impl Task for Sweeper {
    fn run(self: Arc<Self>, handle: &TaskHandle) -> Next {
        let Self { engine, connection } = &*self;
        let Some(lifetime) = connection.settings().queue.expiration else {
            return Next::Sleep(None);
        };
        for partition in connection.partitions().iter().filter(|it| !Address::is_outbox(it.number))
        {
            let mut committed = Ok(());
            let read = partition.queue.take_expired(clock::now(), |expired| {
                committed = expire(engine, connection, partition, expired);
                committed.is_ok()
            });
            if let Err(error) = committed.and(read.map_err(NodeError::from)) {
                tracing::warn!("{}: cannot expire FlowFiles: {error}", connection.settings().label);
                break;
            }
        }
        if connection.is_empty() {
            connection.arrivals.register(handle);
            if connection.is_empty() {
                return Next::Sleep(None);
            }
        }
        Next::Sleep(Some(clock::after((lifetime / 2).clamp(SWEEP_PAUSES.0, SWEEP_PAUSES.1))))
    }
}
