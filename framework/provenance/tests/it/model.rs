//! Random steps, queries and power cuts, against a list.

use fastrand::Rng;
use stoplog_api::{ContentClaim, ContentRange};
use stoplog_storage::sim::Survival;

use crate::*;

#[derive(Debug, Clone, PartialEq)]
struct Known {
    kind: EventType,
    time: Millis,
    component: String,
    before: Option<FlowFile>,
    after: FlowFile,
    texts: (String, String),
}

impl From<Event> for Known {
    fn from(
        Event { kind, time, component, before, mut after, relationship, detail, .. }: Event,
    ) -> Self {
        after.edit().placement.queue = 0;
        Self {
            kind,
            time,
            component: component.name.clone(),
            before,
            after,
            texts: (relationship, detail),
        }
    }
}

fn random_event(rng: &mut Rng, live: &mut Vec<FlowFile>, start: Millis) -> Known {
    let number = rng.u64(..);
    let (kind, before, mut after) = match rng.u8(..if live.is_empty() { 1 } else { 5 }) {
        0 => {
            let mut made = flowfile(number % 50, rng.usize(..3000));
            made = with(&made, "uuid", &format!("u{number}"));
            let record = made.edit();
            (record.source, record.entry_date) = (rng.u32(..3), rng.u64(..));
            (EventType::Receive, None, made)
        }
        choice => {
            let before = live.swap_remove(rng.usize(..live.len()));
            let (kind, after) = match choice {
                1 => (EventType::Route, before.clone()),
                2 => (EventType::Fork, with(&before, "uuid", &format!("u{number}"))),
                _ => {
                    let (name, value) =
                        (format!("k{}", rng.u8(..4)), text(number % 3, rng.usize(..3) * 200));
                    (EventType::AttributesModified, with(&before, &name, &value))
                }
            };
            (kind, Some(before), after)
        }
    };
    if rng.u8(..4) == 0 {
        let claim = ContentClaim {
            pack: number,
            index: rng.u32(..),
            offset: rng.u32(..),
            length: rng.u64(..),
        };
        after.edit().content = Some(ContentRange { claim, start: rng.u64(..), size: rng.u64(1..) });
    }
    after.edit().placement.queue = 0;
    let mut queued = after.clone();
    queued.edit().placement.queue = rng.u32(..5);
    live.push(queued);
    let texts = (["", "success"][rng.usize(..2)].to_owned(), text(number % 2, rng.usize(..2) * 9));
    Known {
        kind,
        time: start + rng.u64(..3),
        component: format!("P{}", rng.u8(..3)),
        before,
        after,
        texts,
    }
}

fn record(rig: &Rig, id: usize, known: &Known) {
    let Known { kind, time, before, after, texts: (relationship, detail), .. } = known;
    let mut steps = Steps::new(component(&known.component), *time);
    steps.push(Step { kind: *kind, before: before.as_ref(), after, relationship, detail });
    rig.store.record(id as u64, steps);
}

fn check_a_query(rng: &mut Rng, rig: &Rig, model: &[Known]) {
    let like = &model[rng.usize(..model.len())];
    let value =
        |name: &str| like.after.attribute(name).map(|value| (name.to_owned(), value.to_owned()));
    let (limit, newest_first) = (rng.usize(20..400), rng.bool());
    let mut query = Query { limit, newest_first, ..Query::default() };
    match rng.u8(..7) {
        0 => query.uuid = value("uuid").map(|uuid| uuid.1),
        1 => query.attributes.extend(value("filename")),
        2 => query.attributes.extend(value("k1").into_iter().chain(value("k2"))),
        3 => query.types = vec![like.kind],
        4 => query.component = Some(format!("{}{}", ["", "id-"][rng.usize(..2)], like.component)),
        5 => query.times = like.time..like.time + 1,
        _ => query.ids = rng.u64(..100)..rng.u64(100..2000),
    }
    let is_found = |(id, event): &(u64, &Known)| {
        let parent = event.before.as_ref().filter(|_| event.kind == EventType::Fork);
        let mut uuids = parent.into_iter().chain([&event.after]).map(|it| it.attribute("uuid"));
        query.ids.contains(id)
            && query.times.contains(&event.time)
            && query.types.iter().all(|kind| *kind == event.kind)
            && query.component.iter().all(|name| name.ends_with(&event.component))
            && (query.uuid.is_none() || uuids.any(|uuid| uuid == query.uuid.as_deref()))
            && query
                .attributes
                .iter()
                .all(|(name, value)| event.after.attribute(name) == Some(value))
    };
    let mut expected: Vec<_> =
        (0..).zip(model).filter(is_found).map(|(id, it)| (id, it.clone())).collect();
    if newest_first {
        expected.reverse();
    }
    let found: Vec<_> =
        rig.find(query.clone()).into_iter().map(|it| (it.id, Known::from(it))).collect();
    assert!(found == expected, "{query:?} finds {} and not {}", found.len(), expected.len());
}

#[test]
fn searches_find_what_a_list_does_across_power_cuts() {
    for seed in 0..6 {
        let (mut rng, mut disk, start) = (Rng::with_seed(seed), SimDisk::new(seed), now());
        let (mut model, mut live, mut released) = (Vec::<Known>::new(), Vec::new(), 0);
        for _ in 0..4 {
            let mut options = options(&disk);
            options.max_size = 8 << 20;
            options.indexed_attributes.extend(rng.bool().then(|| "k1".to_owned()));
            let rig = Rig::open(options);
            let cursor = rig.store.cursor() as usize;
            assert!((released..=model.len()).contains(&cursor));
            // The journal may have lost the last commits, and has the others again.
            model.truncate(rng.usize(cursor..=model.len()));
            model.iter().enumerate().skip(cursor).for_each(|(id, known)| record(&rig, id, known));
            for _ in 0..3 {
                let first = model.len();
                model.extend(
                    (0..rng.usize(1..700)).map(|_| random_event(&mut rng, &mut live, start)),
                );
                let mut order = Vec::from_iter(first..model.len());
                rng.shuffle(&mut order);
                order.into_iter().for_each(|id| record(&rig, id, &model[id]));
                rig.store.settle(rng.u64(..=model.len() as u64));
                (0..3).for_each(|_| check_a_query(&mut rng, &rig, &model));
            }
            assert_eq!(rig.store.stats().lost_events, 0);
            released = rig.journal.released.load(SeqCst) as usize;
            disk =
                disk.power_cut([Survival::Nothing, Survival::Random(rng.u64(..))][rng.usize(..2)]);
        }
    }
}
