//! The runner holds a processor to the contract of a process session.
#![allow(clippy::unwrap_used)]

use std::sync::{Arc, mpsc};

use stoplog_api::*;
use stoplog_testing::TestRunner;

type Outcome = Result<(), ProcessError>;
type Work = fn(&dyn ProcessContext, &mut dyn ProcessSession, FlowFile) -> Outcome;

struct Doing(Arc<dyn ProcessContext>, Work);

impl Processor for Doing {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Outcome {
        let flowfile = session.get()?.unwrap();
        self.1(&*self.0, session, flowfile)
    }
}

/// Triggers a processor that does `work` with the one FlowFile in its queue.
fn trigger(work: Work) -> (TestRunner, Outcome) {
    let descriptor = ProcessorDescriptor {
        type_name: "Doing",
        description: "",
        properties: Properties { declared: &[], dynamic: None },
        relationships: |_| vec![RelationshipDescriptor::new("out", "")],
        activation: Activation::Input,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(move |context| Ok(Box::new(Doing(context, work)))),
    };
    let limits = SizeLimits { attributes: 200, total: Some(300), ..SizeLimits::default() };
    let runner = TestRunner::start_within(limits, &descriptor, &[]).unwrap();
    runner.enqueue(&[("a", "1")], b"content");
    let outcome = runner.trigger();
    (runner, outcome)
}

#[test]
fn each_breach_fails_the_trigger_and_undoes_its_work() {
    let breaches: [(Work, &str); 8] = [
        (|_, _, _| Ok(()), "neither transferred nor removed"),
        (|_, session, it| session.transfer(it, "other"), "unknown 'other'"),
        (|_, session, it| session.remove(it.clone()).and(session.remove(it)), "no longer"),
        (
            |_, session, it| {
                session.put_attribute(&mut it.clone(), "a", "2")?;
                session.transfer(it, "out")
            },
            "outdated",
        ),
        (
            |_, session, it| {
                session.transfer(it.clone(), "out")?;
                session.report(&it, Transit::Send, "late:");
                Ok(())
            },
            "no longer",
        ),
        (|_, session, _| session.create(&[]).and_then(|new| session.requeue(new)), "no queue"),
        (|_, session, mut it| session.write(&mut it, &[0; 300]), SizeLimits::TOTAL_SETTING),
        (
            |context, session, it| {
                session.state(StateScope::Own, "key")?;
                let mut other = context.new_session();
                other.set_state(StateScope::Own, "key", Some(b"theirs"))?;
                other.commit()?;
                session.transfer(it, "out")
            },
            "changed by another task",
        ),
    ];
    for (work, expected) in breaches {
        let (runner, outcome) = trigger(work);
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
        assert_eq!((runner.queued(), runner.take("out").len()), (1, 0));
    }
}

#[test]
fn children_and_clones_inherit_all_but_the_uuid() {
    let (runner, outcome) = trigger(|_, session, mut it| {
        assert!(session.put_attribute(&mut it, "a", &"x".repeat(200)).is_err());
        let made = [session.create_child(&it)?, session.clone_range(&it, 3..6)?, it];
        made.into_iter().try_for_each(|flowfile| session.transfer(flowfile, "out"))
    });
    outcome.unwrap();
    let outputs = runner.take("out");
    let seen: Vec<_> =
        outputs.iter().map(|it| (it.attribute("a").unwrap(), &*it.content)).collect();
    assert_eq!(seen, [("1", &b""[..]), ("1", b"ten"), ("1", b"content")]);
    assert_ne!(outputs[1].attribute("uuid"), outputs[2].attribute("uuid"));
}

#[test]
fn a_durability_callback_hears_of_a_rollback_too() {
    let (_, outcome) = trigger(|_, session, _| {
        let (sender, heard) = mpsc::channel();
        let ends: [fn(&mut dyn ProcessSession); 2] =
            [|it| it.rollback(), |it| it.commit().unwrap()];
        for end in ends {
            let sender = sender.clone();
            session.on_durable(Box::new(move |durable| sender.send(durable.is_ok()).unwrap()));
            end(session);
        }
        assert_eq!(Vec::from_iter(heard.try_iter()), [false, true]);
        Ok(())
    });
    outcome.unwrap();
}
