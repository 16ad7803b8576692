//! An operator's work on queues: looking, exporting, dropping and requeuing.

use std::io::Read;
use std::ops::ControlFlow::{Break, Continue};

use stoplog_api::package::PackageReader;
use stoplog_api::{FlowFile, SizeLimits};
use stoplog_framework::{
    ApplyOptions, Bookmark, Listed, Queue, QueueError, QueueKind, Removed, Selection,
};
use stoplog_provenance::{EventType, Query};
use stoplog_scenarios::{Item, Rig, take_one};
use stoplog_storage::sim::Survival;

use crate::sketch::{QUEUE, flow, items, one_queue, small_rig};

fn queue(rig: &Rig, name: &str) -> Queue {
    rig.node().queues().into_iter().find(|queue| queue.name == name).unwrap()
}

fn listed(queue: &Queue) -> Vec<Listed> {
    queue.browse(Bookmark::default(), 10).filter_map(Result::unwrap).collect()
}

fn numbers(queue: &Queue) -> Vec<u64> {
    listed(queue).iter().map(|listed| Item::number_of(&listed.flowfile)).collect()
}

fn recorded(rig: &Rig, kind: EventType) -> Vec<u64> {
    let page = rig.node().provenance().search(&Query { types: vec![kind], ..Query::default() });
    page.unwrap().events.iter().map(|event| Item::number_of(&event.after)).collect()
}

#[test]
fn s7_dropping_from_the_second_of_ten_batches_keeps_order_and_counts() {
    for ending in [None, Some(Survival::Nothing), Some(Survival::Everything)] {
        let (mut rig, mut count) = (small_rig(), 0);
        rig.start(&one_queue(""));
        while rig.connection(QUEUE).queue.swapped_batches < 10 {
            rig.feed("In", items(count..count + 5));
            count += 5;
            rig.swapped(QUEUE);
        }
        let (repository, mut batches) = (rig.node().repository(), Vec::new());
        repository
            .queues()
            .values()
            .for_each(|it| it.inspect(|_| {}, |batch| batches.push(batch.clone())));
        let mut second = Vec::new();
        repository.swap().read_batch(&batches[1], |queued| second.push(queued.0)).unwrap();
        let doomed = Vec::from_iter(second.iter().step_by(3));
        let uuids = doomed.iter().map(|it| it.attribute(FlowFile::UUID).unwrap().to_owned());
        let selection = Selection { uuids: Some(uuids.collect()), ..Selection::default() };
        let doomed = Vec::from_iter(doomed.into_iter().map(Item::number_of));
        assert!(batches.len() == 10 && doomed.len() > 5, "{doomed:?}");

        let (swapped, written) = (rig.swapped(QUEUE), repository.swap().stats().bytes_written);
        let dropped = queue(&rig, QUEUE).drop_flowfiles(&selection, "a test", |_| Continue(()));
        let gone = doomed.len() as u64;
        assert_eq!(dropped.unwrap(), Removed { count: gone, bytes: gone * 20 });
        assert_eq!(
            (rig.swapped(QUEUE), repository.swap().stats().bytes_written),
            (swapped - gone, written)
        );
        if let Some(survival) = ending {
            rig.crash(survival);
            rig.restart();
        }

        let survivors = Vec::from_iter((0..count).filter(|number| !doomed.contains(number)));
        assert_eq!(queue(&rig, QUEUE).size(), (count - gone, (count - gone) * 20));
        assert_eq!(recorded(&rig, EventType::Drop), doomed);
        assert_eq!(numbers(&queue(&rig, QUEUE)), survivors);
        assert_eq!(rig.drain("Out", survivors.len()), survivors);
        rig.assert_back_at_baseline();
    }
}

#[test]
fn a_drop_takes_the_penalized_and_spares_the_taken_and_the_late() {
    let mut rig = small_rig();
    rig.start(&flow(&["In: Door, penaltyDuration: 1 hour", "Out: Hand"], &["In > Out"]));
    let mut session = rig.session("In");
    for item in items(9000..9300) {
        let mut flowfile = item.create(&mut *session).unwrap();
        session.penalize(&mut flowfile);
        session.transfer(flowfile, "success").unwrap();
    }
    session.commit().unwrap();
    rig.feed("In", items(0..3000));
    let (queue, mut session) = (queue(&rig, QUEUE), rig.session("Out"));
    assert_eq!(numbers(&queue), Vec::from_iter((0..3000).chain(9000..9300)));

    take_one(&mut *session);
    let stop = |sum: Removed| if sum.count > 0 { Break(()) } else { Continue(()) };
    let first = queue.drop_flowfiles(&Selection::default(), "", stop).unwrap().count;
    assert!((1..2999).contains(&first), "{first}");
    let mut late = Some(items(5000..5200));
    let rest = queue.drop_flowfiles(&Selection::default(), "", |sum| {
        late.take_if(|_| sum.count > 0).into_iter().for_each(|late| rig.feed("In", late));
        Continue(())
    });
    assert_eq!(first + rest.unwrap().count, 3299);
    session.rollback();
    assert_eq!(rig.drain("Out", 201), Vec::from_iter([0].into_iter().chain(5000..5200)));
    rig.assert_back_at_baseline();
}

#[test]
fn an_export_has_the_queue_in_its_order_and_leaves_it_as_it_was() {
    let mut rig = small_rig();
    rig.start(&one_queue("prioritizers: [PriorityAttributePrioritizer]"));
    let size = |number: u64| if number == 7 { 600_000 } else { number as usize % 50 };
    rig.feed(
        "In",
        (0..600).map(|n| Item::new(n).sized(size(n)).with("priority", n % 7).padded(100)),
    );
    let (mut expected, mut package) = (Vec::from_iter(0..600), Vec::new());
    expected.sort_by_key(|number| number % 7);
    assert_eq!(queue(&rig, QUEUE).export(&Selection::default(), &mut package).unwrap(), 600);

    let limits = SizeLimits { attributes: 1 << 20, total: None, total_setting: "" };
    let mut reader = PackageReader::new(&package[..], limits);
    for number in &expected {
        let (record, mut content) = (reader.next_record().unwrap().unwrap(), Vec::new());
        assert!(record.attributes.contains(&("padding", &Item::padding(*number, 100))));
        reader.read_to_end(&mut content).unwrap();
        assert!(content == Item::content(*number, size(*number)));
    }
    assert!(reader.next_record().unwrap().is_none());
    let sample = rig.node().heaviest_attributes(&queue(&rig, QUEUE).identifier);
    assert_eq!(
        (&*sample.heaviest[0].name, sample.heaviest[0].bytes),
        ("padding", sample.flowfiles * 107)
    );
    assert_eq!(rig.drain("Out", 600), expected);
}

#[test]
fn content_outlasts_its_flowfile_once_it_is_being_read_and_damage_is_no_departure() {
    let mut rig = small_rig();
    rig.start(&one_queue(""));
    rig.feed("In", (0..2).map(|number| Item::new(number).sized(1 << 20)));
    let (queue, mut content) = (queue(&rig, QUEUE), Vec::new());
    let listed = listed(&queue);
    let mut reader = queue.download(&listed[0], "a test").unwrap();
    rig.drain("Out", 1);
    let packs = || {
        rig.disk
            .files_under(rig.settings.content_path())
            .into_iter()
            .filter(|it| it.extension().is_some_and(|it| it == "pack"))
    };
    stoplog_scenarios::eventually("its content is freed", || {
        (rig.reclaim(), packs().count()).1 == 1
    });
    reader.read_to_end(&mut content).unwrap();
    assert!(content == Item::content(0, 1 << 20));
    assert!(matches!(queue.download(&listed[0], "").err(), Some(QueueError::Left)));
    assert_eq!(recorded(&rig, EventType::Download), [0]);

    rig.disk.flip_bit(packs().next().unwrap(), 80_000);
    let error = queue.export(&Selection::default(), Vec::new()).unwrap_err();
    assert!(matches!(&error, QueueError::Node(cause) if cause.is_damage()), "{error}");
}

#[test]
fn orphans_go_to_the_chosen_connection_in_their_order() {
    let (mut rig, processors) = (small_rig(), ["In: Door", "Out: Hand", "Other: Hand"]);
    rig.start(&flow(&processors, &["In > Out", "In !> Other"]));
    rig.feed(
        "In",
        items(0..900).zip((0..3).cycle()).map(|(item, third)| item.with("third", third)),
    );
    let options = ApplyOptions { allow_orphans: true, ..Default::default() };
    rig.node()
        .apply(rig.flow(&flow(&["In: Door", "Other: Hand"], &["In !> Other"])), options)
        .unwrap();
    {
        let (orphans, other) = (queue(&rig, QUEUE), queue(&rig, "In → Other"));
        assert_eq!((orphans.kind, other.kind), (QueueKind::Orphans, QueueKind::Connection));
        for (from, to) in [(&orphans, None), (&orphans, Some(&orphans)), (&other, Some(&other))] {
            let refusal = rig.node().check_requeue(from, to.map(|to| &*to.identifier));
            assert!(matches!(refusal, Err(QueueError::Unsuitable(_))));
        }
        let ones = Selection { attributes: vec![("third".into(), "1".into())], uuids: None };
        let moved = rig.node().requeue(&orphans, &ones, Some(&other.identifier), |_| Continue(()));
        assert_eq!(moved.unwrap().count, 300);
    }
    rig.crash(Survival::Nothing);
    rig.restart();

    let expected = Vec::from_iter((1..900).step_by(3));
    assert_eq!(recorded(&rig, EventType::Route), expected);
    assert_eq!(rig.drain("Other", 300), expected);
    let dropped = queue(&rig, QUEUE).drop_flowfiles(&Selection::default(), "", |_| Continue(()));
    assert_eq!(dropped.unwrap().count, 600);
    rig.assert_back_at_baseline();
}
