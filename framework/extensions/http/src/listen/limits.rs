use std::time::Duration;

use rustix::process::{Resource, getrlimit};

/// A body of at most this many bytes is gathered in memory. Any other is streamed.
pub(super) const SMALL_BODY: usize = 64 * 1024;
/// A record whose attributes take more than this counts against [`ListenLimits::heavy_packages`].
pub(super) const HEAVY_ATTRIBUTES: u64 = 1 << 20;
/// How many small bodies are inflated or unpacked at once. No sender can make that take long.
pub(super) const UNPACKERS: usize = 16;
pub(super) const HEALTH_CHECK_CONNECTIONS: usize = 32;
pub(super) const MOST_HEADERS: usize = 1000;

/// What one ListenHTTP allows its senders, beyond what its properties say.
#[derive(Debug, Clone, Copy)]
pub struct ListenLimits {
    /// Open connections: 1,024, or half of the files that the process may open if that is fewer.
    /// While more are waiting, idle ones are closed and none is kept alive.
    pub connections: usize,
    /// Packages that are being streamed: 16. Each may hold a commit's worth of FlowFiles.
    pub packages: usize,
    /// Packages with more than 1 MB of attributes in a record: 4.
    pub heavy_packages: usize,
    /// How long a request's head may take, and how far its body may fall behind 1,000 bytes a
    /// second: 30 seconds.
    pub sender_timeout: Duration,
    /// How long an upload waits for its turn, or once under way for back pressure to ease, before
    /// it gets a 503: 5 seconds.
    pub patience: Duration,
    /// How long requests may go on after the processor was told to stop: 3 seconds.
    pub stop_grace: Duration,
}

impl Default for ListenLimits {
    fn default() -> Self {
        let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self {
            connections: (open_files / 2).min(1024) as usize,
            packages: 16,
            heavy_packages: 4,
            sender_timeout: Duration::from_secs(30),
            patience: Duration::from_secs(5),
            stop_grace: Duration::from_secs(3),
        }
    }
}
