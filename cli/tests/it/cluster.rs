//! Three real nodes on a real ZooKeeper.

use crate::place::Place;

#[test]
fn a_node_says_what_it_lacks_to_be_one_of_a_cluster() {
    let (place, node) = (Place::new(), "run --set nifi.cluster.is.node=true");
    assert!(place.run(node, 1).contains("nifi.zookeeper.connect.string: a cluster's node needs"));
    // It accepts connections and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let node =
        format!("{node} --set nifi.zookeeper.connect.string={}", silent.local_addr().unwrap());
    assert!(
        place.run(&node, 1).contains("stoplog.cluster.secret: a cluster's nodes need the same")
    );
    let node = node
        + " --set stoplog.cluster.secret=sixteen-characters --set nifi.cluster.load.balance.port=0 \
           --set nifi.zookeeper.connect.timeout=100ms";
    assert!(place.run(&format!("{node} --until-idle"), 1).contains("is not for a cluster's node"));
    assert!(place.run(&node, 1).contains("cannot join the cluster: the node is not in touch"));

    let alone = place.start("run");
    alone.wait_for(&["is running"]);
    assert!(place.output("cluster status", 1)[1].contains("this node is not one of a cluster"));
}

mod services {
    use std::collections::BTreeMap;
    use std::path::PathBuf;
    use std::process::Command;

    use reqwest::Method;
    use serde_json::{Value, json};
    use stoplog_framework::Settings;
    use stoplog_scenarios::cluster::{Passage, Site, post, torture};
    use stoplog_scenarios::{Item, Process, eventually};
    use stoplog_web::LocalAccess;

    use crate::place::Place;

    const ROUND_ROBIN: &str = "loadBalanceStrategy: ROUND_ROBIN";
    const SINGLE_NODE: &str = "loadBalanceStrategy: SINGLE_NODE";
    const BY_KEY: &str = "loadBalanceStrategy: PARTITION_BY_ATTRIBUTE, partitioningAttribute: key";

    /// What is posted to `Listen` stays in `link`, and what is posted to `Side` in `other`.
    fn flow(link: &str, other: &str) -> String {
        format!(
            "
flowContents:
  defaultBackPressureObjectThreshold: 0
  processors:
    - {{name: Listen, type: ListenHTTP, properties: {{Listening Port: 0}}}}
    - {{name: Side, type: ListenHTTP, properties: {{Listening Port: 0}}}}
  funnels: [{{name: Park}}]
  connections:
    - {{identifier: link, name: link, source: Listen, destination: Park, selectedRelationships: [success], {link}}}
    - {{identifier: other, name: other, source: Side, destination: Park, selectedRelationships: [success], {other}}}
"
        )
    }

    /// `STOPLOG_PROGRAM` puts another build, such as a release, through these tests.
    fn stoplog() -> PathBuf {
        std::env::var_os("STOPLOG_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_stoplog").into()).into()
    }

    fn site(place: &Place) -> Site {
        Site::new(&stoplog(), &place.path("")).unwrap()
    }

    #[track_caller]
    fn feed(
        node: &Process,
        listener: &str,
        items: std::ops::Range<u64>,
        size: usize,
        padding: &str,
    ) {
        let mut client = node.connect(listener);
        for lot in Vec::from_iter(items).chunks(100) {
            let answer =
                post(&mut client, lot.iter().map(|number| (*number, size)), padding).unwrap();
            assert_eq!(answer.status, 200, "{answer:?}");
        }
    }

    #[track_caller]
    fn call(site: &Site, node: usize, method: Method, path: &str, body: Value) -> (u16, Value) {
        let access = LocalAccess::find(&Settings::new(site.data(node))).unwrap().unwrap();
        let request =
            crate::serving::client().request(method, format!("{}/nifi-api{path}", access.url));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let reply = request.bearer_auth(access.token).body(body).send().unwrap();
        let (status, text) = (reply.status().as_u16(), reply.text().unwrap());
        (status, serde_json::from_str(&text).unwrap_or(json!(text)))
    }

    #[track_caller]
    fn get(site: &Site, node: usize, path: &str) -> Value {
        let (status, answer) = call(site, node, Method::GET, path, Value::Null);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    /// Submits an asynchronous request, and returns it once it has finished.
    fn request(site: &Site, path: &str, name: &str, body: Value) -> Value {
        let (status, mut entity) = call(site, 0, Method::POST, path, body);
        assert!([201, 202].contains(&status), "{entity}");
        let uri = entity[name]["uri"].as_str().unwrap().replace("/nifi-api", "");
        eventually("the request finishes", || {
            entity = get(site, 0, &uri);
            entity[name]["finished"] == true
        });
        entity[name].take()
    }

    fn id(site: &Site, node: usize) -> String {
        let summary = get(site, node, "/flow/cluster/summary");
        summary["clusterSummary"]["nodeId"].as_str().unwrap().to_owned()
    }

    /// A node's own FlowFiles in a queue, and how many of them wait for other nodes.
    fn own(site: &Site, node: usize, queue: &str) -> [u64; 2] {
        let path = format!("/flow/connections/{queue}/status?clusterNodeId={}", id(site, node));
        let status = &get(site, node, &path)["connectionStatus"]["aggregateSnapshot"];
        ["flowFilesQueued", "flowFilesForOtherNodes"].map(|it| status[it].as_u64().unwrap())
    }

    /// Waits until these nodes hold that many and none waits for another, and returns their parts.
    #[track_caller]
    fn settled<const N: usize>(site: &Site, nodes: [usize; N], queue: &str, all: u64) -> [u64; N] {
        let mut counts = [[0; 2]; N];
        eventually("all have arrived", || {
            let earlier = std::mem::replace(&mut counts, nodes.map(|node| own(site, node, queue)));
            let sums = [0, 1].map(|figure| counts.iter().map(|it| it[figure]).sum::<u64>());
            sums == [all, 0] && earlier == counts
        });
        counts.map(|[count, _]| count)
    }

    fn numbers(site: &Site, node: usize, queue: &str) -> Vec<u64> {
        let mut numbers = Vec::from_iter(site.export(node, queue).into_iter().map(|it| it.0));
        numbers.sort_unstable();
        numbers
    }

    /// The node that `link` sends everything to, found by sending it the item 0, and the others.
    fn single_node(site: &Site) -> [usize; 3] {
        feed(site.process(0), "Listen", 0..1, 10, "");
        let owner = settled(site, [0, 1, 2], "link", 1).iter().position(|it| *it == 1).unwrap();
        [owner, (owner + 1) % 3, (owner + 2) % 3]
    }

    fn remove(site: &Site, node: usize) {
        let attempt = || site.command(node, &["cluster", "remove"]).output().unwrap();
        eventually("it is removed", || attempt().status.success());
    }

    /// Edits the flow on one node, and waits until all have it.
    fn import(site: &Site, node: usize, flow: &str) {
        let output = site.import(node, flow).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        site.await_nodes(node, "all have the flow", |all| {
            all.iter().all(|it| it["flowRevision"] == all[0]["flowRevision"])
        });
    }

    #[test]
    fn k1_a_lost_answer_and_two_kills_leave_one_copy_whose_history_spans_both_nodes() {
        let place = Place::new();
        let mut site = site(&place);
        site.start_all(&flow(SINGLE_NODE, ""));
        let [owner, sender, _] = single_node(&site);
        site.hosts[owner].gate.set(Passage::LosesAnswersAfter(40_000));
        feed(site.process(sender), "Listen", 1..2, 50_000, "");
        eventually("the receiver commits", || own(&site, owner, "link") == [2, 0]);
        assert_eq!(own(&site, sender, "link"), [1, 1]);

        [sender, owner].into_iter().for_each(|node| drop(site.end(node, true)));
        site.hosts[owner].gate.set(Passage::Open);
        site.start(&[owner, sender], None);
        site.await_members(&[0, 1, 2]);
        assert_eq!(settled(&site, [owner, sender], "link", 2), [2, 0]);
        let items = site.export(sender, "link");
        assert_eq!(Vec::from_iter(items.iter().map(|it| it.0)), [0, 1]);
        let tree = site.text(0, &["provenance", "lineage", items[1].1.get("uuid").unwrap()], 0);
        let steps = Vec::from_iter(tree.lines().skip(1).map(|line| {
            let words = line.split_whitespace().skip_while(|word| !word.starts_with('#'));
            Vec::from_iter(words.skip(1).take(3)).join(" ")
        }));
        assert_eq!(steps, ["RECEIVE at Listen", "SEND at link", "RECEIVE at link"], "{tree}");
    }

    #[test]
    fn an_offloaded_node_is_not_removed_while_a_batch_for_it_is_in_doubt() {
        let place = Place::new();
        let mut site = site(&place);
        site.set("nifi.cluster.load.balance.comms.timeout=5 sec");
        site.start_all(&flow(SINGLE_NODE, ""));
        let [owner, sender, third] = single_node(&site);
        site.hosts[owner].gate.set(Passage::LosesAnswersAfter(40_000));
        feed(site.process(sender), "Listen", 1..2, 50_000, "");
        eventually("the receiver commits", || own(&site, owner, "link") == [2, 0]);
        site.hosts[owner].gate.set(Passage::Cut);
        site.text(owner, &["cluster", "offload", "--patience", "2 min"], 0);
        let refusal = site.text(owner, &["cluster", "remove"], 1);
        assert!(refusal.contains("has yet to hear"), "{refusal}");

        site.hosts[owner].gate.set(Passage::Open);
        remove(&site, owner);
        settled(&site, [sender, third], "link", 2);
        assert_eq!(numbers(&site, sender, "link"), [0, 1]);
    }

    #[test]
    fn k2_a_full_connection_and_one_that_is_removed_in_a_transfer_hold_up_no_other() {
        let place = Place::new();
        let mut site = site(&place);
        site.set("nifi.cluster.load.balance.connections.per.node=1");
        site.start_all(&flow(
            &format!("{SINGLE_NODE}, backPressureObjectThreshold: 5"),
            SINGLE_NODE,
        ));
        let [owner, sender, _] = single_node(&site);
        feed(site.process(sender), "Listen", 1..5, 10, "");
        settled(&site, [owner, sender], "link", 5);
        feed(site.process(sender), "Listen", 5..9, 500_000, "");
        feed(site.process(sender), "Side", 0..20, 10, "");
        assert_eq!(settled(&site, [owner, sender], "other", 20), [20, 0]);
        let status = || site.text(owner, &["cluster", "status"], 0);
        eventually("the cause is shown", || status().contains("the connection is full there"));

        let gate = &site.hosts[owner].gate;
        gate.set(Passage::HoldsAfter(200_000));
        import(&site, owner, &flow(SINGLE_NODE, SINGLE_NODE));
        eventually("a batch is half sent", || gate.is_holding());
        let whole = flow("", SINGLE_NODE);
        let without = whole
            .lines()
            .filter(|line| !line.contains("name: link") && !line.contains("name: Listen"));
        import(&site, owner, &Vec::from_iter(without).join("\n"));
        gate.set(Passage::Open);
        feed(site.process(sender), "Side", 20..40, 10, "");
        assert_eq!(settled(&site, [owner, sender], "other", 40), [40, 0]);
        import(&site, sender, &whole);
        settled(&site, [0, 1, 2], "link", 9);
        assert_eq!(numbers(&site, sender, "link"), Vec::from_iter(0..9));
        assert_eq!(numbers(&site, sender, "other"), Vec::from_iter(0..40));
    }

    #[test]
    fn k3_a_dead_nodes_keys_wait_visibly_while_round_robin_goes_on() {
        let place = Place::new();
        let mut site = site(&place);
        // Each learns of the others in another order.
        [2, 0, 1]
            .into_iter()
            .for_each(|node| site.start(&[node], Some(&flow(BY_KEY, ROUND_ROBIN))));
        site.await_members(&[0, 1, 2]);
        (0..3)
            .for_each(|n| feed(site.process(n as usize), "Listen", n * 160..n * 160 + 160, 10, ""));
        let counts = settled(&site, [0, 1, 2], "link", 480);
        let (mut owners, mut search) = (BTreeMap::new(), json!({ "limit": 70 }));
        while let (200, mut page) =
            call(&site, 1, Method::POST, "/flowfile-queues/link/search", search.clone())
        {
            for it in page["flowFiles"].as_array().unwrap() {
                let (key, node) =
                    (it["attributes"]["key"].to_string(), it["clusterNodeId"].to_string());
                *owners.entry((key, node)).or_insert(0) += 1;
            }
            search["after"] = page["next"].take();
            if search["after"].is_null() {
                break;
            }
        }
        assert_eq!(Vec::from_iter(owners.into_values()), [30; 16]);
        let sends = json!({ "provenance": { "request": { "searchTerms": { "EventType": { "value": "SEND" } } } } });
        let sends = request(&site, "/provenance", "provenance", sends);
        assert_eq!(sends["results"]["totalCount"], 320, "nothing bounces");

        let dead = (0..3).max_by_key(|node| counts[*node]).unwrap();
        let (live, dead_id) = ([(dead + 1) % 3, (dead + 2) % 3], id(&site, dead));
        site.end(dead, false);
        site.await_members(&live);
        feed(site.process(live[0]), "Listen", 480..640, 10, "");
        feed(site.process(live[0]), "Side", 0..100, 10, "");
        assert_eq!(settled(&site, live, "other", 100), [50, 50]);
        eventually("its keys wait", || own(&site, live[0], "link")[1] == counts[dead] / 3);
        let status = site.text(live[1], &["cluster", "status"], 0);
        let waiting = format!("holds {} FlowFiles in link for node", counts[dead] / 3);
        assert!(
            [&*waiting, "DISCONNECTED", "2 of 3 nodes"].iter().all(|it| status.contains(it)),
            "{status}"
        );
        let alerts = get(&site, live[0], "/flow/alerts")["alerts"].take();
        let is_about_it =
            |it: &Value| it["kind"] == "node_disconnected" && it["subject"] == dead_id;
        assert!(alerts.as_array().unwrap().iter().any(is_about_it), "{alerts}");
        let partial = site.text(live[0], &["provenance", "export", "--to", "history"], 1);
        assert!(partial.contains("is not running") && partial.contains("lacks"), "{partial}");
        let refusal = site.text(live[0], &["cluster", "offload", &dead_id], 1);
        assert!(refusal.contains("is not running"), "{refusal}");
        let mut alone =
            Process::start(&mut site.command(dead, &["run", "--set", "nifi.web.http.port=0"]));
        assert!(!alone.wait().success() && alone.log().contains("stoplog.cluster.leave"));

        site.start(&[dead], None);
        assert_eq!(settled(&site, [0, 1, 2], "link", 640), counts.map(|count| count / 3 * 4));
    }

    #[test]
    fn k4_what_is_swapped_for_peers_is_reassigned_when_the_strategy_changes() {
        let place = Place::new();
        let mut site = site(&place);
        site.set("nifi.queue.metadata.heap.swap.budget=100 KB");
        site.start_all(&flow(ROUND_ROBIN, ""));
        // They do not refuse, so round robin goes on giving them their turns.
        (1..3).for_each(|node| site.hosts[node].gate.set(Passage::HoldsAfter(20_000)));
        feed(site.process(0), "Listen", 0..1500, 10, &"padding ".repeat(500));
        eventually("they are swapped", || {
            let status = get(&site, 0, "/flow/connections/link/status");
            status["connectionStatus"]["aggregateSnapshot"]["flowFilesSwapped"].as_u64() > Some(750)
        });
        assert!(own(&site, 0, "link")[1] > 900);
        import(&site, 1, &flow("", ""));
        site.end(0, true);
        (1..3).for_each(|node| site.hosts[node].gate.set(Passage::Open));
        site.start(&[0], None);
        site.await_members(&[0, 1, 2]);
        assert!(
            settled(&site, [0, 1, 2], "link", 1500)[0] > 1400,
            "only the first batches had left"
        );
        assert_eq!(numbers(&site, 2, "link"), Vec::from_iter(0..1500));
    }

    struct Tmpfs(PathBuf);

    impl Drop for Tmpfs {
        fn drop(&mut self) {
            let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
        }
    }

    #[test]
    fn k5_an_offload_names_what_blocks_it_and_then_ends_with_the_node_empty() {
        let place = Place::new();
        let mut site = site(&place);
        site.set("nifi.queue.metadata.heap.swap.budget=100 KB");
        std::fs::create_dir(site.data(1)).unwrap();
        let mount = Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=64m", "tmpfs"])
            .arg(site.data(1))
            .status();
        let _small = Tmpfs(site.data(1));
        assert!(mount.unwrap().success());
        let merging = "
    - {name: Third, type: ListenHTTP, properties: {Listening Port: 0}}
    - name: Merge
      type: MergeContent
      properties: {Minimum Number of Entries: 1000}
      autoTerminatedRelationships: [merged, original, failure]
  funnels:";
        site.start_all(&(flow(SINGLE_NODE, "").replace("\n  funnels:", merging)
            + "    - {name: binned, source: Third, destination: Merge, selectedRelationships: [success]}"));
        feed(site.process(0), "Third", 0..20, 10, "");
        feed(site.process(0), "Listen", 0..50, 10, "");
        feed(site.process(0), "Side", 0..600, 10, &"padding ".repeat(500));
        (600..607).for_each(|n| feed(site.process(0), "Side", n..n + 1, 10 << 20, ""));
        settled(&site, [0, 1, 2], "link", 50);

        site.hosts[2].gate.set(Passage::Cut);
        eventually("the full disk is named", || {
            let blocked = site.text(0, &["cluster", "offload", "--patience", "200 ms"], 3);
            blocked.contains("in other for") && blocked.contains("holds its share")
        });
        site.hosts[2].gate.set(Passage::Open);
        let leaver = id(&site, 0);
        let done = site.text(1, &["cluster", "offload", &leaver, "--patience", "2 min"], 0);
        assert!(done.contains("holds nothing"), "{done}");
        remove(&site, 0);
        site.end(0, false);
        site.await_nodes(1, "two are left", |all| all.len() == 2);
        settled(&site, [1, 2], "link", 50);
        assert_eq!(numbers(&site, 1, "link"), Vec::from_iter(0..50));
        assert_eq!(numbers(&site, 1, "other"), Vec::from_iter(0..607));
        let status = get(&site, 1, "/flowfile-queues");
        let binned = status["queues"].as_array().unwrap().iter().find(|it| it["name"] == "binned");
        assert_eq!(binned.unwrap()["count"], 20);
    }

    #[test]
    fn l2_a_flowfile_that_outgrows_a_peers_limit_goes_to_failure_and_the_rest_pass() {
        const FLOW: &str = "
flowContents:
  processors:
    - {name: Listen, type: ListenHTTP, properties: {Listening Port: 0}}
    - {name: Grow, type: UpdateAttribute, properties: {grown: '${padding:repeat(100)}'}}
    - name: Write
      type: PutFile
      scheduledState: DISABLED
      properties: {Directory: out}
      autoTerminatedRelationships: [success]
  funnels: [{name: Failed}]
  connections:
    - {source: Listen, destination: Grow, selectedRelationships: [success]}
    - {identifier: link, source: Grow, destination: Write, selectedRelationships: [success], loadBalanceStrategy: SINGLE_NODE}
    - {name: failed, source: Write, destination: Failed, selectedRelationships: [failure]}
";
        let place = Place::new();
        let mut site = site(&place);
        site.start_all(FLOW);
        let [owner, sender, _] = single_node(&site);
        site.end(owner, false);
        site.hosts[owner].settings.push("stoplog.flowfile.max.size=64 KB".to_owned());
        feed(site.process(sender), "Listen", 1..2, 10, &"x".repeat(1000));
        feed(site.process(sender), "Listen", 2..20, 10, "");
        site.start(&[owner], None);
        assert_eq!(settled(&site, [owner, sender], "link", 19), [19, 0]);
        let [(1, attributes)] = &site.export(sender, "failed")[..] else {
            panic!("another has failed")
        };
        let reason = attributes.get("stoplog.failure.reason").unwrap();
        assert!(reason.contains("over the limit of 65536 bytes"), "{reason}");
    }

    #[test]
    fn any_node_answers_for_the_whole_cluster() {
        let place = Place::new();
        let mut site = site(&place);
        site.start_all(&flow(ROUND_ROBIN, ""));
        feed(site.process(0), "Listen", 0..150, 10, "");
        assert_eq!(settled(&site, [0, 1, 2], "link", 150), [50; 3]);
        let nodes = site.nodes(2);
        assert_eq!(nodes.iter().filter(|node| node["roles"][0] == "Primary Node").count(), 1);
        assert_eq!(get(&site, 1, "/flow/status")["controllerStatus"]["flowFilesQueued"], 150);
        let status =
            &get(&site, 1, "/flow/connections/link/status?nodewise=true")["connectionStatus"];
        let parts = status["nodeSnapshots"].as_array().unwrap().iter();
        assert_eq!(
            Vec::from_iter(parts.map(|it| &it["statusSnapshot"]["flowFilesQueued"])),
            [50; 3]
        );
        let all = &get(&site, 1, "/system-diagnostics?nodewise=true")["systemDiagnostics"];
        assert_eq!(
            [&all["aggregateSnapshot"]["maxHeap"], &all["nodeSnapshots"][2]["snapshot"]["maxHeap"]],
            ["768 MB", "256 MB"]
        );
        assert_eq!(get(&site, 2, "/flowfile-queues")["queues"][0]["count"], 150);

        let listing =
            request(&site, "/flowfile-queues/link/listing-requests", "listingRequest", Value::Null);
        let summaries = listing["flowFileSummaries"].as_array().unwrap();
        assert_eq!((summaries.len(), &listing["queueSize"]["objectCount"]), (100, &json!(150)));
        let far = summaries.iter().find(|it| it["clusterNodeId"] == id(&site, 2)).unwrap();
        let path = format!("/flowfile-queues/link/flowfiles/{}", far["uuid"].as_str().unwrap());
        assert_eq!(get(&site, 0, &path)["flowFile"]["size"], 10);
        let elsewhere = format!("{path}?clusterNodeId={}", id(&site, 1));
        assert_eq!(call(&site, 0, Method::GET, &elsewhere, Value::Null).0, 404);
        let running = format!("/controller/cluster/nodes/{}", id(&site, 1));
        assert_eq!(call(&site, 0, Method::DELETE, &running, Value::Null).0, 409);

        // The command line gathers provenance, and names an event by its node.
        let search = |options: &[&str]| {
            let lines = site.text(1, &[&["provenance", "search", "--json"], options].concat(), 0);
            Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()))
        };
        let time = |event: &Value| event["eventTimestamp"].as_u64();
        let events = search(&["--limit", "0"]);
        assert_eq!(events.len(), 150 + 100 + 100);
        let arrivals = search(&["--type", "RECEIVE", "--limit", "240", "--oldest-first"]);
        assert_eq!((arrivals.len(), arrivals[0]["clusterNodeId"] == id(&site, 0)), (240, true));
        assert!(arrivals.is_sorted_by_key(time));
        let far = events.iter().find(|it| it["clusterNodeId"] == id(&site, 2)).unwrap();
        let name = format!("{}@{}", far["eventId"], far["clusterNodeAddress"].as_str().unwrap());
        assert!(site.text(1, &["provenance", "search", "--limit", "0"], 0).contains(&name));
        let shown = site.text(0, &["provenance", "show", &name, "--json"], 0);
        assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), *far);
        let number = far["attributes"]["n"].as_str().unwrap().parse().unwrap();
        assert_eq!(
            site.output(0, &["provenance", "download", &name], 0),
            Item::content(number, 10)
        );
        let export = site.text(2, &["provenance", "export", "--to", "history"], 0);
        assert_eq!(export, "exported 351 events in 3 files\n");

        // What only another node holds keeps a connection from being removed.
        feed(site.process(2), "Side", 0..3, 10, "");
        place.write("empty.yaml", "flowContents: {}");
        let refusal = site.text(0, &["flow", "import", "empty.yaml"], 1);
        assert!(refusal.contains("'other', which holds 3 FlowFiles"), "{refusal}");
        let dropped =
            request(&site, "/flowfile-queues/link/drop-requests", "dropRequest", Value::Null);
        assert_eq!([&dropped["droppedCount"], &dropped["currentCount"]], [150, 0]);
        assert!(site.text(1, &["status"], 0).contains("other"));
        let drop = &search(&["--type", "DROP", "--uuid", far["flowFileUuid"].as_str().unwrap()])[0];
        site.text(
            0,
            &["provenance", "replay", &format!("{}@{}", drop["eventId"], id(&site, 2))],
            0,
        );
        settled(&site, [0, 1, 2], "link", 1);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn two_gigabytes_of_attributes_wait_for_a_dead_peer_within_the_budget() {
        const COUNT: u64 = 32_768;
        let place = Place::new();
        let mut site = site(&place);
        site.set("stoplog.memory.budget=64 MB");
        site.start_all(&flow(SINGLE_NODE, ""));
        let [owner, sender, _] = single_node(&site);
        site.end(owner, false);
        feed(site.process(sender), "Listen", 1..1 + COUNT, 10, &"padding ".repeat(8 << 10));
        assert_eq!(own(&site, sender, "link"), [COUNT; 2]);

        site.start(&[owner], None);
        for left in (0..8).rev().map(|eighths| COUNT * eighths / 8) {
            eventually("more arrive", || own(&site, sender, "link")[0] <= left);
        }
        assert_eq!(own(&site, owner, "link"), [COUNT + 1, 0]);
        let peaks = [sender, owner].map(|node| site.process(node).peak_memory() >> 20);
        println!("the sender and the receiver had at most {peaks:?} MB resident");
        assert!(peaks.iter().all(|peak| *peak <= 64 + 64), "{peaks:?} MB");
    }

    #[test]
    fn each_kind_of_fault_leaves_every_acknowledged_flowfile_queued_once() {
        let place = Place::new();
        let report = torture::run(&stoplog(), &place.path(""), 7, 1, |_| {}).unwrap();
        assert!(report.acknowledged > 0);
    }
}
