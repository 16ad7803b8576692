//! Noticing a panic on any thread, a huge allocation and a hang.

use std::alloc::{GlobalAlloc, Layout, System};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// Far more than the fixture needs, and far less than a length field can ask for.
const HUGE: usize = 32 << 20;
const HUNG: Duration = Duration::from_secs(60);

static LARGEST: AtomicUsize = AtomicUsize::new(0);
static SEED: AtomicU64 = AtomicU64::new(0);
static FAULTS: AtomicU64 = AtomicU64::new(0);

struct Measuring;

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

#[allow(unsafe_code)]
// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.fetch_max(layout.size(), Relaxed);
        // SAFETY: the caller's contract is that of `System`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn report(fault: &dyn std::fmt::Display) {
    FAULTS.fetch_add(1, Relaxed);
    eprintln!("seed {}: {}", SEED.load(Relaxed), fault.to_string().replace('\n', " "));
}

/// Runs a case for each seed, and returns the number of faults.
pub(crate) fn each_seed(seeds: std::ops::Range<u64>, mut case: impl FnMut(u64)) -> u64 {
    std::panic::set_hook(Box::new(|panic| report(panic)));
    SEED.store(seeds.start, Relaxed);
    std::thread::spawn(|| {
        loop {
            let seed = SEED.load(Relaxed);
            std::thread::sleep(HUNG);
            if SEED.load(Relaxed) == seed {
                report(&"it hangs");
                std::process::exit(1);
            }
        }
    });
    for seed in seeds {
        SEED.store(seed, Relaxed);
        LARGEST.store(0, Relaxed);
        let _reported = catch_unwind(AssertUnwindSafe(|| case(seed)));
        if let largest @ HUGE.. = LARGEST.load(Relaxed) {
            report(&format_args!("it allocates {largest} bytes at once"));
        }
    }
    FAULTS.load(Relaxed)
}
