//! The shared flow, elections and shared state, on a real ZooKeeper.

mod services {
    use stoplog_api::flow::Component;
    use stoplog_api::{Activation, ProcessError, StateScope};
    use stoplog_cluster::Cluster;
    use stoplog_framework::cluster::{ClusterError, Standing};
    use stoplog_framework::{ApplyOptions, Edit, EditError, ProcessorState};
    use stoplog_scenarios::cluster::{Gate, Passage, ZooKeeper};
    use stoplog_scenarios::{Item, Rig, eventually};
    use tempfile::TempDir;

    use crate::trio::{ROUND_ROBIN, cluster_rig, flow, held};

    fn rig(zookeeper: &str) -> Rig {
        let mut rig = cluster_rig(1, zookeeper);
        rig.set("nifi.zookeeper.session.timeout", "60 sec");
        rig.set("nifi.zookeeper.connect.timeout", "60 sec");
        rig
    }

    fn join(rig: &mut Rig) -> Result<Cluster, ClusterError> {
        let cluster = Cluster::join(rig.open().unwrap().membership().unwrap(), 0)?;
        rig.node().resume();
        Ok(cluster)
    }

    fn comment(rig: &Rig, text: String) -> Result<(), EditError> {
        let mut root = rig.node().view().root().unwrap().component.clone();
        if let Component::Group(group) = &mut root {
            group.comments = text;
        }
        rig.node().edit([Edit::put(root)])
    }

    #[test]
    fn edits_on_any_node_reach_all_whatever_their_size_and_are_refused_without_zookeeper() {
        let directory = TempDir::new().unwrap();
        let mut zookeeper = ZooKeeper::start(directory.path()).unwrap();
        let mut rigs = [(); 3].map(|()| rig(&zookeeper.address()));
        // The first has run alone, and brings its flow and its data.
        rigs[0].set("nifi.cluster.is.node", "false");
        rigs[0].start(&flow(""));
        rigs[0].feed("In", (0..10).map(Item::new));
        rigs[0].set("nifi.cluster.is.node", "true");
        let mut clusters = rigs.each_mut().map(|rig| Some(join(rig).unwrap()));
        let agree = |rigs: &[Rig]| {
            eventually("they have one flow", || {
                rigs.iter().all(|it| it.node().revision() == rigs[0].node().revision())
            });
            assert!(rigs.iter().all(|rig| rig.node().flow() == rigs[0].node().flow()));
        };
        agree(&rigs);

        let before = rigs[0].node().revision();
        std::thread::scope(|scope| {
            for (node, rig) in rigs.iter().enumerate() {
                let is_lost = |it| matches!(it, Err(EditError::Cluster(ClusterError::Conflict)));
                scope.spawn(move || {
                    (0..5).for_each(|edit| while is_lost(comment(rig, format!("{node} {edit}"))) {})
                });
            }
        });
        agree(&rigs);
        assert_eq!(rigs[0].node().revision(), before + 15);

        clusters[0] = None;
        for seed in 0..2 {
            let mut rng = fastrand::Rng::with_seed(seed);
            comment(
                &rigs[1],
                std::iter::repeat_with(|| rng.alphanumeric()).take(1_500_000).collect(),
            )
            .unwrap();
        }
        clusters[0] = Some(join(&mut rigs[0]).unwrap());
        agree(&rigs);
        assert_eq!((rigs[0].node().revision(), held(&rigs[0], "link").len()), (before + 17, 10));
        assert_eq!(rigs[0].node().versions().unwrap(), rigs[2].node().versions().unwrap());

        let roster = |rig: &Rig| rig.node().membership().unwrap().roster();
        eventually("all are seen where they now are", || {
            let members = &roster(&rigs[0]).members;
            members.iter().filter(|member| member.is_live).count() == 3
                && rigs.iter().all(|rig| roster(rig).members == *members)
        });
        zookeeper.kill();
        eventually("it is missed", || !roster(&rigs[1]).is_current);
        let refusal = comment(&rigs[1], String::new()).unwrap_err().to_string();
        assert!(refusal.contains("not in touch with ZooKeeper"), "{refusal}");
        clusters[2] = None;
        rigs[2].set("nifi.zookeeper.connect.timeout", "100 ms");
        clusters[2] = Some(join(&mut rigs[2]).unwrap());
        rigs[2].feed("Side", (0..30).map(Item::new));
        eventually("data still moves", || rigs.iter().all(|rig| held(rig, "other").len() == 10));

        zookeeper.restart().unwrap();
        let options = ApplyOptions { overwrite_edits: true, ..ApplyOptions::default() };
        eventually("edits work again", || {
            rigs[1].node().apply(rigs[1].flow(&flow(ROUND_ROBIN)), options).is_ok()
        });
        agree(&rigs[..2]);

        // Under another root it is as though ZooKeeper had lost its data.
        let revision = rigs[1].node().revision();
        drop(clusters);
        let _clusters = [1, 0].map(|node| {
            rigs[node].set("nifi.zookeeper.root.node", "/another/root");
            let cluster = join(&mut rigs[node]).unwrap();
            assert_eq!(
                (rigs[node].node().revision(), roster(&rigs[node]).members.len()),
                (revision, 3)
            );
            cluster
        });
    }

    #[test]
    fn a_node_with_another_secret_or_with_another_flows_data_cannot_join() {
        let directory = TempDir::new().unwrap();
        let zookeeper = ZooKeeper::start(directory.path()).unwrap();
        let [mut first, mut other] = [(); 2].map(|()| rig(&zookeeper.address()));
        let _cluster = join(&mut first).unwrap();
        first.apply(&flow(""));

        other.set("nifi.cluster.is.node", "false");
        other.start(&flow("").replace("name: link", "name: own"));
        other.feed("In", [Item::new(1)]);
        other.set("nifi.cluster.is.node", "true");
        let refusal = join(&mut other).err().unwrap().to_string();
        assert!(refusal.contains("holds 1 FlowFiles in own"), "{refusal}");
        other.set("stoplog.cluster.secret", "not the cluster's secret");
        let refusal = join(&mut other).err().unwrap().to_string();
        assert!(refusal.contains("stoplog.cluster.secret is not that of the cluster"), "{refusal}");
        assert_eq!(held(&other, "own").len(), 1);
        assert_eq!(first.node().membership().unwrap().roster().members.len(), 1);
    }

    #[test]
    fn a_primary_only_processor_fails_over_with_its_state_and_a_deposed_one_cannot_commit_it() {
        const FLOW: &str = "
flowContents:
  processors:
    - {name: List, type: Door, executionNode: PRIMARY, autoTerminatedRelationships: [failure]}
    - {name: Fed, type: Fed, executionNode: PRIMARY, autoTerminatedRelationships: [success, failure]}
  connections: [{name: listed, source: List, destination: Fed, selectedRelationships: [success]}]
";
        let (directory, gate) = (TempDir::new().unwrap(), Gate::default());
        let zookeeper = ZooKeeper::start(directory.path()).unwrap();
        gate.lead_to(zookeeper.address().rsplit(':').next().unwrap().parse().ok());
        let mut rigs = [rig(&format!("127.0.0.1:{}", gate.port())), rig(&zookeeper.address())];
        rigs.iter_mut().for_each(|rig| rig.define("Fed", Activation::Input, |_, _| Ok(())));
        let [first, second] = rigs.each_mut().map(|rig| join(rig).unwrap());
        rigs[1].apply(FLOW);
        assert!(rigs[1].processor("Fed").problem.unwrap().contains("SINGLE_NODE"));
        eventually("the first has the flow", || rigs[0].node().revision() > 0);
        let runs = |rig: &Rig| rig.processor("List").state == ProcessorState::Running;
        // Lists the item after the last one, and says which that was.
        let list = |rig: &Rig| -> Result<u8, ProcessError> {
            let mut session = rig.session("List");
            let next = session.state(StateScope::Own, "last")?.map_or(1, |last| last[0] + 1);
            let flowfile = Item::new(next.into()).create(&mut *session)?;
            session.transfer(flowfile, "success")?;
            session.set_state(StateScope::Own, "last", Some(&[next]))?;
            session.commit().map(|()| next)
        };
        assert_eq!([list(&rigs[0]).unwrap(), list(&rigs[0]).unwrap()], [1, 2]);
        assert!(!runs(&rigs[1]));

        // The first does not hear that it is deposed before it comes to commit.
        let mut stale = rigs[0].session("List");
        stale.set_state(StateScope::Own, "last", Some(&[99])).unwrap();
        gate.set(Passage::LosesAnswersAfter(0));
        let (id, membership) = (
            rigs[0].node().membership().unwrap().id().to_owned(),
            rigs[1].node().membership().unwrap(),
        );
        membership.set_standing(&id, &[Standing::Connected], Some(Standing::Disconnected)).unwrap();
        assert_eq!(list(&rigs[1]).unwrap(), 3);
        std::thread::scope(|scope| {
            let commit = scope.spawn(|| stale.commit());
            gate.set(Passage::Open);
            assert!(commit.join().unwrap().is_err());
        });
        eventually("it stops there", || !runs(&rigs[0]));
        assert_eq!(list(&rigs[1]).unwrap(), 4);

        membership.set_standing(&id, &[Standing::Disconnected], Some(Standing::Connected)).unwrap();
        drop(second);
        eventually("it runs on the first again", || runs(&rigs[0]));
        assert_eq!(list(&rigs[0]).unwrap(), 5);

        let processor = rigs[0].processor("List").identifier;
        rigs[0].node().edit([Edit::Stop(processor.clone())]).unwrap();
        eventually("its state is cleared", || rigs[0].node().clear_state(&processor).is_ok());
        rigs[0].node().edit([Edit::Start(processor)]).unwrap();
        drop(first);
        let _second = join(&mut rigs[1]).unwrap();
        assert_eq!(list(&rigs[1]).unwrap(), 1);
    }
}
