//! The outage: sinks hang while every flow is fed without end, under default settings.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::ScopedJoinHandle;
use std::time::Duration;

use stoplog_scenarios::{Item, eventually};

use super::sender::assert_answer;
use super::site::{Health, Site, chains};
use super::{KB, MB};

/// A sender whose sink is well keeps this many items ahead of it, however slow the machine is.
const AHEAD: u64 = 4;
/// How many of its items fail into the shared funnel. They count toward its share, so their number
/// must not depend on how long the other flows take to get stuck.
const FAILURES: u64 = 6;

#[derive(Clone, Copy)]
struct Outage {
    volume: u64,
    /// This many flows get stuck, one after another. One more stays well.
    stuck: usize,
    /// The bytes of content and of attributes in each item.
    content: usize,
    padding: usize,
    /// Whether the stuck sinks fail everything into a funnel that all flows share, behind which
    /// another sink hangs.
    shares_funnel: bool,
}

/// Its items are small enough for all flows to share content files.
const TWO_FLOWS: Outage =
    Outage { volume: 256 * MB, stuck: 1, content: 60 * KB, padding: 0, shares_funnel: false };
const FIVE_IN_A_ROW: Outage = Outage { volume: 128 * MB, stuck: 5, ..TWO_FLOWS };
const SHARED_FUNNEL: Outage =
    Outage { volume: 64 * MB, stuck: 2, shares_funnel: true, ..TWO_FLOWS };
const HUGE_ATTRIBUTES: Outage =
    Outage { volume: 64 * MB, content: 0, padding: 100 * KB, ..TWO_FLOWS };

#[derive(Default)]
struct Feed {
    taken: AtomicU64,
    refused: AtomicU64,
    is_over: AtomicBool,
}

/// Stops the senders, even if the test fails.
struct Ending<'a>(&'a [Feed]);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|feed| feed.is_over.store(true, SeqCst));
    }
}

impl Outage {
    fn on_simulated_disk(self) {
        let mut site = Site::new(self.volume);
        self.run(&mut site);
        assert_eq!(site.disk.no_space_count(), 0);
        site.assert_back_at_baseline();
    }

    fn flow(self) -> String {
        let ending = if self.shares_funnel { " ! Failed" } else { "" };
        let flows = (0..=self.stuck).map(|n| format!("In{n}:Listen > Out{n}:Outlet{ending}"));
        let funnel = self.shares_funnel.then(|| "Failed:Funnel > Errors:Outlet".to_owned());
        chains(&Vec::from_iter(flows.chain(funnel)))
    }

    fn run(self, site: &mut Site) {
        site.start(&self.flow());
        site.outlets.set("Errors", Health::Hung);
        let (site, feeds) = (&*site, &Vec::from_iter((0..=self.stuck).map(|_| Feed::default())));
        std::thread::scope(|scope| {
            let _ending = Ending(feeds);
            let feed = |(flow, feed)| scope.spawn(move || self.feed(site, flow, feed));
            let senders: Vec<_> = feeds.iter().enumerate().map(feed).collect();
            // Each sender has its own patience, and ends only by failing.
            let wait = |count: &AtomicU64, more| {
                let wanted = count.load(SeqCst) + more;
                while count.load(SeqCst) < wanted {
                    let has_failed = senders.iter().any(ScopedJoinHandle::is_finished);
                    assert!(!has_failed, "{:#?}", site.node().status());
                    std::thread::sleep(Duration::from_millis(5));
                }
            };
            for (flow, feed) in feeds[..self.stuck].iter().enumerate() {
                let health = if self.shares_funnel { Health::Rejecting } else { Health::Hung };
                site.outlets.set(&format!("Out{flow}"), health);
                wait(&feed.refused, 10);
                site.await_pause(&format!("In{flow}"), "its flow holds its share");
            }
            let volume_of_items = self.volume / (self.content + self.padding) as u64;
            wait(&feeds[self.stuck].taken, volume_of_items);
            site.node().repository().journal().checkpoint().unwrap();
            // It is refused for its share, not as soon as its sink hangs.
            assert!(site.processor("In0").charged > self.volume / 5);
        });
        site.outlets.heal();
        let numbers = |(flow, feed): (usize, &Feed)| {
            (0..feed.taken.load(SeqCst)).map(move |index| number(flow, index))
        };
        site.assert_arrived(feeds.iter().enumerate().flat_map(numbers));
        let is_paused = || site.node().status().processors.iter().any(|p| p.waiting.is_some());
        eventually("every source resumes", || !is_paused());
        assert_eq!(site.dead_letters(), 0);
    }

    fn feed(self, site: &Site, flow: usize, feed: &Feed) {
        let (mut sender, sink) = (site.sender(&format!("In{flow}")), format!("Out{flow}"));
        let (is_well, volume) = (|| site.outlets.health(&sink) == Health::Well, site.volume());
        while !feed.is_over.load(SeqCst) {
            let index = feed.taken.load(SeqCst);
            eventually("the sink keeps up", || {
                !is_well() || index < site.outlets.taken(&sink) + AHEAD
            });
            let number = number(flow, index);
            let is_bad = self.shares_funnel && index.is_multiple_of(200) && index / 200 < FAILURES;
            let bad = if is_bad { &sink } else { "no" };
            let headers =
                format!("bad: {bad}\r\npadding: {}\r\n", Item::padding(number, self.padding));
            let answer = sender.post_item(number, self.content, &headers);
            if answer.status == 200 {
                feed.taken.fetch_add(1, SeqCst);
            } else {
                assert!(!is_well(), "flow {flow} is well and was refused: {answer:?}");
                assert_answer(&answer, 503, "its flow holds its share");
                feed.refused.fetch_add(1, SeqCst);
                std::thread::sleep(Duration::from_millis(20));
            }
            // With the reserve untouched, no write can have lacked room.
            let free = site.settings.disk.space(&volume.directory).unwrap().available;
            assert!(free + volume.ballast > volume.reserve, "{free} bytes are free");
        }
    }
}

fn number(flow: usize, index: u64) -> u64 {
    (flow as u64) << 32 | index
}

#[test]
fn d1_a_hung_sink_closes_its_own_source_and_no_other() {
    TWO_FLOWS.on_simulated_disk();
}

#[test]
fn five_flows_that_get_stuck_one_after_another_leave_room_for_a_sixth() {
    FIVE_IN_A_ROW.on_simulated_disk();
}

#[test]
fn what_waits_behind_a_shared_failure_funnel_is_charged_to_where_it_came_from() {
    SHARED_FUNNEL.on_simulated_disk();
}

#[test]
fn empty_flowfiles_with_huge_attributes_count_toward_the_share() {
    HUGE_ATTRIBUTES.on_simulated_disk();
}

/// The same on a real volume, which needs root.
mod services {
    use std::path::Path;
    use std::process::Command;

    use super::*;

    struct Tmpfs<'a>(&'a Path);

    impl<'a> Tmpfs<'a> {
        fn mount(directory: &'a Path, size: u64) -> Self {
            let options = ["-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"];
            let output = Command::new("mount").args(options).arg(directory).output().unwrap();
            let complaint = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "cannot mount a tmpfs: {complaint}");
            Self(directory)
        }
    }

    impl Drop for Tmpfs<'_> {
        fn drop(&mut self) {
            // Lazily, as a thread of a test that has failed may still hold a file.
            let status = Command::new("umount").arg("--lazy").arg(self.0).status();
            assert!(status.is_ok_and(|status| status.success()) || std::thread::panicking());
        }
    }

    fn on_tmpfs(outage: Outage) {
        let directory = tempfile::tempdir().unwrap();
        let _mounted = Tmpfs::mount(directory.path(), outage.volume);
        let mut site = Site::new(0);
        site.use_real_disk(&directory.path().join("data"));
        outage.run(&mut site);
        assert_eq!(site.volume().total, outage.volume);
        site.assert_back_at_baseline();
    }

    #[test]
    fn d1_a_hung_sink_closes_its_own_source_and_no_other() {
        on_tmpfs(TWO_FLOWS);
    }

    #[test]
    fn five_flows_that_get_stuck_one_after_another_leave_room_for_a_sixth() {
        on_tmpfs(FIVE_IN_A_ROW);
    }

    #[test]
    fn what_waits_behind_a_shared_failure_funnel_is_charged_to_where_it_came_from() {
        on_tmpfs(SHARED_FUNNEL);
    }

    #[test]
    fn empty_flowfiles_with_huge_attributes_count_toward_the_share() {
        on_tmpfs(HUGE_ATTRIBUTES);
    }
}
