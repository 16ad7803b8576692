//! What keeps reclaim away from a pack, and what calls it back.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use stoplog_api::{ContentClaim, ContentRange};

use crate::blocks::SMALL_ITEM;

/// A finished item that no commit refers to yet. While it lives, its pack is neither deleted nor
/// compacted. Drop it after the commit that counts the reference, or to abandon the item.
pub struct Written {
    claim: ContentClaim,
    _pin: Pin,
}

impl Written {
    pub(crate) fn new(pin: Pin, index: u32, offset: u32, length: u64) -> Self {
        Self { claim: ContentClaim { pack: pin.pack(), index, offset, length }, _pin: pin }
    }

    /// Where the item is.
    #[inline]
    pub fn claim(&self) -> ContentClaim {
        self.claim
    }

    /// The whole of the item.
    #[inline]
    pub fn range(&self) -> ContentRange {
        ContentRange { claim: self.claim, start: 0, size: self.claim.length }
    }

    /// Whether the item was synced as it was finished, and so needs no flush and no verifying.
    #[inline]
    pub fn is_durable(&self) -> bool {
        self.claim.length > SMALL_ITEM
    }
}

impl fmt::Debug for Written {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Written").field(&self.claim).finish()
    }
}

/// The pins on one pack.
pub(crate) struct Pins {
    pub(crate) pack: u64,
    count: AtomicUsize,
    /// Spares all but the first pin of a round the candidates' lock.
    noted: AtomicBool,
    candidates: Arc<Candidates>,
}

impl Pins {
    pub(crate) fn new(pack: u64, candidates: Arc<Candidates>) -> Arc<Self> {
        Arc::new(Self { pack, count: AtomicUsize::new(0), noted: false.into(), candidates })
    }

    pub(crate) fn pin(self: &Arc<Self>) -> Pin {
        self.count.fetch_add(1, SeqCst);
        Pin(self.clone())
    }

    /// Whether a pin is alive. If so, the last one to go makes the pack a candidate again.
    pub(crate) fn check(&self) -> bool {
        self.noted.store(false, SeqCst);
        self.count.load(SeqCst) > 0
    }
}

pub(crate) struct Pin(Arc<Pins>);

impl Pin {
    pub(crate) fn pack(&self) -> u64 {
        self.0.pack
    }

    pub(crate) fn pins(&self) -> Arc<Pins> {
        self.0.clone()
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let Pins { pack, count, noted, candidates } = &*self.0;
        if count.fetch_sub(1, SeqCst) == 1 && !noted.load(SeqCst) {
            noted.store(true, SeqCst);
            candidates.note(*pack);
        }
    }
}

type Waker = Arc<dyn Fn() + Send + Sync>;

/// The packs that the next round of reclaim should look at.
pub(crate) struct Candidates(Mutex<(BTreeSet<u64>, Option<Waker>)>);

impl Candidates {
    pub(crate) fn new(packs: BTreeSet<u64>) -> Arc<Self> {
        Arc::new(Self(Mutex::new((packs, None))))
    }

    pub(crate) fn set_waker(&self, waker: Waker) {
        let mut guard = self.0.lock();
        let (waiting, _former) = (!guard.0.is_empty(), guard.1.replace(waker.clone()));
        drop(guard);
        if waiting {
            waker();
        }
    }

    pub(crate) fn note(&self, pack: u64) {
        let waker = {
            let (packs, waker) = &mut *self.0.lock();
            if packs.insert(pack) && packs.len() == 1 { waker.clone() } else { None }
        };
        if let Some(waker) = waker {
            waker();
        }
    }

    pub(crate) fn take(&self) -> BTreeSet<u64> {
        std::mem::take(&mut self.0.lock().0)
    }
}
