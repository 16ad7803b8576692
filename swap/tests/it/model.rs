//! Seeded random use of a store, held to sorted vectors.

use std::time::Duration;

use fastrand::Rng;
use stoplog_storage::sim::{Fault, OpKind, Survival, Verdict};
use stoplog_swap::{Item, Limit, Millis, Order, Readiness, Taken};

use crate::rig::{Job, Rig, Setup, eventually};

const ORDERS: u32 = 6;
const STEPS: usize = 400;

/// What the order with this number sorts by. Summaries keep only 32 bytes of a key.
fn key(order: u32, job: &Job) -> Vec<u8> {
    let priority = job.priority.to_be_bytes();
    match order {
        0 => Vec::new(),
        1 => priority.into(),
        2 => (!job.id).to_be_bytes().into(),
        3 => [&[7; 100][..], &priority].concat(),
        4 => [&[u8::MAX; 30][..], &[priority[3] | 0xfc; 3]].concat(),
        _ => [vec![1; job.priority as usize % 40], vec![0]].concat(),
    }
}

fn order(number: u32) -> Order<Job> {
    match number {
        0 => Order::fifo(),
        _ => Order::by_key(number, move |job, out| out.extend_from_slice(&key(number, job))),
    }
}

#[derive(Default)]
struct ModelQueue {
    order: u32,
    lifetime: Option<Millis>,
    waiting: Vec<Job>,
    taken: Vec<Taken<Job>>,
}

impl ModelQueue {
    fn insert(&mut self, job: Job) {
        let rank = |job: &Job| (key(self.order, job), job.id);
        let place = self.waiting.partition_point(|other| rank(other) < rank(&job));
        self.waiting.insert(place, job);
    }

    fn first(&self, now: Millis) -> Option<usize> {
        self.waiting.iter().position(|job| job.hidden_until <= now)
    }

    fn is_expired(&self, job: &Job, now: Millis) -> bool {
        self.lifetime.is_some_and(|lifetime| job.created + lifetime <= now)
    }
}

struct Trial {
    seed: u64,
    rng: Rng,
    rig: Rig,
    models: Vec<ModelQueue>,
    now: Millis,
    next_id: u64,
    /// Whether the disk may have failed, so that errors are to be expected.
    has_failed: bool,
}

/// Says how to repeat a trial that fails.
struct Rerun(u64, Setup);

impl Drop for Rerun {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed with seed {}: {:?}", self.0, self.1);
        }
    }
}

impl Trial {
    fn run(seed: u64, durable: bool) {
        let mut rng = Rng::with_seed(seed);
        let setup = Setup {
            memory_budget: rng.choice([0, 20_000, 100_000, 1 << 20, 256 << 20]).unwrap(),
            batch_bytes: rng.choice([1, 600, 2_000, 10_000, 200_000]).unwrap(),
            queue_budget: rng.choice([0, 3_000, 10 << 20]).unwrap(),
            queues: rng.usize(1..=3),
            durable,
            ..Setup::default()
        };
        let _rerun = Rerun(seed, setup);
        let models = (0..setup.queues).map(|_| ModelQueue::default()).collect();
        let rig = setup.open();
        let mut trial = Self { seed, rng, rig, models, now: 1_000, next_id: 0, has_failed: false };
        for _ in 0..STEPS {
            trial = trial.step();
            trial.check_counts();
        }
        trial.drain();
    }

    fn step(mut self) -> Self {
        let queue = self.rng.usize(..self.models.len());
        match self.rng.u32(..100) {
            0..30 => self.add(queue),
            30..55 => self.take(queue),
            55..67 => self.acknowledge(queue),
            67..77 => self.requeue(queue),
            77..84 => self.now += self.rng.u64(..60),
            84..87 => {
                let budget = self.rng.choice([0, 1, 2_000, 30_000, usize::MAX]).unwrap();
                self.rig.queues[queue].set_budget(budget);
            }
            87..91 => self.change_order(queue),
            91..93 => {
                self.models[queue].lifetime = self.rng.bool().then(|| self.rng.u64(200..900));
                self.configure(queue);
            }
            93..96 => self.take_expired(queue),
            96..98 => self.check_settled(queue),
            98 if self.rig.setup.durable => return self.restart(),
            99 if self.seed.is_multiple_of(8) && !self.has_failed => self.break_disk(),
            _ => {}
        }
        self
    }

    fn configure(&self, queue: usize) {
        let (model, queue) = (&self.models[queue], &self.rig.queues[queue]);
        queue.set_order(order(model.order));
        queue.set_expiration(model.lifetime.map(Duration::from_millis));
    }

    fn penalty(&mut self) -> Millis {
        if self.rng.u8(..5) == 0 { self.now + self.rng.u64(..300) } else { 0 }
    }

    fn add(&mut self, queue: usize) {
        let mut jobs = Vec::new();
        for _ in 0..self.rng.choice([1, 1, 5, 40]).unwrap() {
            let len = if self.rng.u8(..100) == 0 { 40_000 } else { self.rng.usize(..200) };
            let job = Job { hidden_until: self.penalty(), ..Job::new(self.next_id, len) };
            let (priority, created) = (job.priority % 50, self.now - self.rng.u64(..300));
            jobs.push(Job { priority, created, ..job });
            self.next_id += 1;
        }
        jobs.iter().for_each(|job| self.models[queue].insert(job.clone()));
        // The queue gives a pushed item a number of its own, which the journal would not know.
        if jobs.len() == 1 && !self.has_failed && !self.rig.setup.durable {
            self.rig.queues[queue].push(jobs.remove(0)).unwrap();
        } else {
            self.rng.shuffle(&mut jobs);
            self.rig.add(queue, jobs);
            assert!(self.rig.store.wait_for_room().is_ok() || self.has_failed);
        }
    }

    fn take(&mut self, queue: usize) {
        let (items, heap) = (self.rng.usize(1..30), self.rng.choice([0, 2_000, 1 << 30]).unwrap());
        let (limit, mut taken) = (Limit { items, heap, wait: self.rng.u8(..4) > 0 }, Vec::new());
        let result = self.rig.queues[queue].take(self.now, limit, &mut taken);
        let model = &mut self.models[queue];
        if let Err(error) = result {
            assert!(self.has_failed, "{error}");
            self.heal_disk();
        } else if taken.is_empty() && limit.wait {
            assert_eq!(model.first(self.now), None);
        }
        assert!(taken.len() <= if heap == 0 { 1 } else { items });
        let model = &mut self.models[queue];
        for one in taken {
            let expected = model.waiting.remove(model.first(self.now).unwrap());
            assert!(one.item == expected, "took {} instead of {}", one.item.id, expected.id);
            assert_eq!(one.expired, model.is_expired(&expected, self.now));
            model.taken.push(one);
        }
    }

    fn some_taken(&mut self, queue: usize) -> Vec<Taken<Job>> {
        self.models[queue].taken.extract_if(.., |_| self.rng.u8(..4) > 0).collect()
    }

    fn acknowledge(&mut self, queue: usize) {
        let taken = self.some_taken(queue);
        self.rig.acknowledge(queue, &taken);
    }

    fn requeue(&mut self, queue: usize) {
        let mut taken = self.some_taken(queue);
        for Taken { item, receipt, .. } in &mut taken {
            let hidden_until = self.penalty();
            if hidden_until > 0 {
                // The journal takes over the changed item.
                if self.rig.setup.durable {
                    self.rig.ledger.book.lock().remove(queue as u64, item, receipt.origin.take());
                }
                item.hidden_until = hidden_until;
                self.rig.journal(queue, item);
            }
            self.models[queue].insert(item.clone());
        }
        self.rig.queues[queue].requeue(taken.into_iter().map(|one| (one.item, one.receipt)));
    }

    fn change_order(&mut self, queue: usize) {
        let (former, new) = (self.models[queue].order, self.rng.u32(..ORDERS));
        self.rig.queues[queue].set_order(order(new));
        let model = &mut self.models[queue];
        model.order = if self.rng.u8(..3) == 0 { former } else { new };
        model.waiting.sort_by_cached_key(|job| (key(model.order, job), job.id));
        self.configure(queue);
    }

    fn take_expired(&mut self, queue: usize) {
        let must_find_all = self.rng.bool();
        if must_find_all {
            self.settle();
        }
        let mut found = Vec::new();
        let deliver = |lot| {
            found.extend(lot);
            must_find_all || self.rng.bool()
        };
        self.rig.queues[queue].take_expired(self.now, deliver).unwrap();
        let model = &mut self.models[queue];
        for one in found {
            assert!(one.expired && model.is_expired(&one.item, self.now));
            model.waiting.remove(model.waiting.iter().position(|job| *job == one.item).unwrap());
            model.taken.push(one);
        }
        let missed = model.waiting.iter().find(|job| model.is_expired(job, self.now));
        assert!(!must_find_all || missed.is_none(), "missed {:?}", missed.map(|job| job.id));
    }

    fn break_disk(&mut self) {
        let (kind, every) = (self.rng.choice([OpKind::Write, OpKind::Sync]), self.rng.u64(1..20));
        self.has_failed = true;
        self.rig.sim.set_hook(move |operation| {
            let fails = Some(operation.kind) == kind && operation.number.is_multiple_of(every);
            if fails { Verdict::PartialWrite(100, Fault::NoSpace) } else { Verdict::Proceed }
        });
    }

    fn heal_disk(&self) {
        self.rig.sim.clear_hook();
        self.rig.store.flush();
        eventually("swapping resumes", || self.rig.store.failure().is_none());
    }

    fn settle(&self) {
        if self.has_failed {
            self.heal_disk();
        }
        self.rig.settle();
    }

    fn restart(mut self) -> Self {
        self.rig = self.rig.restart(Survival::Random(self.rng.u64(..)));
        for queue in 0..self.models.len() {
            let model = &mut self.models[queue];
            std::mem::take(&mut model.taken).into_iter().for_each(|one| model.insert(one.item));
            self.configure(queue);
        }
        self
    }

    fn check_counts(&self) {
        for (model, queue) in self.models.iter().zip(&self.rig.queues) {
            let jobs = || model.waiting.iter().chain(model.taken.iter().map(|one| &one.item));
            let stats = queue.stats();
            assert_eq!(stats.items, jobs().count() as u64);
            assert_eq!(stats.payload, jobs().map(Job::payload_size).sum::<u64>());
            assert_eq!((stats.taken_items, stats.lost_items), (model.taken.len() as u64, 0));
        }
    }

    fn check_settled(&self, queue: usize) {
        self.settle();
        let (model, queue) = (&self.models[queue], &self.rig.queues[queue]);
        let (mut resident, mut batches) = (Vec::new(), Vec::new());
        queue.inspect(|job| resident.push(job.id), |batch| batches.push(batch.clone()));
        let mut swapped = Vec::new();
        for batch in &batches {
            self.rig.store.read_batch(batch, |job| swapped.push(job)).unwrap();
        }
        let stats = queue.stats();
        assert_eq!(stats.swapped_batches, batches.len());
        assert_eq!(stats.swapped_items, swapped.len() as u64);
        assert_eq!(stats.swapped_payload, swapped.iter().map(Job::payload_size).sum::<u64>());

        let mut ids = [resident, swapped.iter().map(|job| job.id).collect()].concat();
        let mut expected = Vec::from_iter(model.waiting.iter().map(|job| job.id));
        ids.sort_unstable();
        expected.sort_unstable();
        assert_eq!(ids, expected);

        let first_due = model.waiting.iter().map(|job| job.hidden_until).min();
        match queue.readiness(self.now) {
            Readiness::Empty => assert_eq!(first_due, None),
            Readiness::HiddenUntil(time) => assert!(self.now < time && Some(time) <= first_due),
            Readiness::Ready => assert!(first_due.is_some()),
            Readiness::Sorting => panic!("a settled queue is sorting"),
        }
    }

    fn drain(mut self) {
        self.settle();
        self.now += 1_000;
        for (queue, model) in self.models.iter().enumerate() {
            self.rig.acknowledge(queue, &model.taken);
            let expected = Vec::from_iter(model.waiting.iter().map(|job| job.id));
            assert_eq!(self.rig.drain(queue, self.now), expected);
        }
        self.rig.assert_empty();
    }
}

/// `STOPLOG_SEEDS=FROM..TO` runs other seeds.
fn seeds() -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("STOPLOG_SEEDS") else { return 0..24 };
    let (from, to) = range.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn queues_with_a_ledger_match_the_model() {
    seeds().for_each(|seed| Trial::run(seed, true));
}

#[test]
fn queues_without_a_ledger_match_the_model() {
    seeds().for_each(|seed| Trial::run(seed + (1 << 32), false));
}
