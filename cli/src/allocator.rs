//! When the allocator gives freed memory back to the system.
//!
//! Left to itself it waits for seconds, which saves a flow that keeps up many page faults. But
//! under a large backlog what it holds that way grows to rival the budget.

use libmimalloc_sys::{mi_collect, mi_option_purge_delay, mi_option_set};

/// Up to this much live metadata, what the allocator holds back fits the allowance over the budget.
const LITTLE: usize = 32 << 20;
/// The allocator's own default.
const DELAY_MILLIS: std::ffi::c_long = 1000;

pub(crate) struct Allocator {
    is_lazy: bool,
}

impl Allocator {
    /// Begins with freed memory given back at once.
    pub(crate) fn new() -> Self {
        set_lazy(false);
        Self { is_lazy: false }
    }

    /// Lets it hold freed memory only while the node is at work with little in memory. While
    /// [it does](Self::is_lazy), call this again before the node can have filled its budget.
    pub(crate) fn adapt(&mut self, is_at_work: bool, memory_used: usize) {
        let is_lazy = is_at_work && memory_used < LITTLE;
        if std::mem::replace(&mut self.is_lazy, is_lazy) != is_lazy {
            set_lazy(is_lazy);
        }
    }

    pub(crate) fn is_lazy(&self) -> bool {
        self.is_lazy
    }
}

#[allow(unsafe_code)]
fn set_lazy(is_lazy: bool) {
    // SAFETY: neither takes a pointer, and mimalloc keeps its options in atomics, so they may be
    // changed while other threads allocate.
    unsafe {
        if !is_lazy {
            mi_collect(true);
        }
        mi_option_set(mi_option_purge_delay, if is_lazy { DELAY_MILLIS } else { 0 });
    }
}
