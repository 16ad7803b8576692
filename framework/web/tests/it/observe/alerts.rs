//! Each alert is raised by what it is for, and ends with it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};
use stoplog_api::{Activation, ProcessError};
use stoplog_framework::{ApplyOptions, Edit, ExportStatus};
use stoplog_scenarios::{Item, Rig, eventually};
use stoplog_storage::OpenMode;
use stoplog_storage::sim::{Fault, OpKind, Verdict};

use super::{assert_has, bulletins, snapshot, watchful};
use crate::harness::Api;

const CHAIN: &str = "
flowContents:
  processors:
    - {identifier: in, name: In, type: Door, autoTerminatedRelationships: [failure]}
    - {name: Pass, type: Pass, autoTerminatedRelationships: [failure]}
    - {identifier: out, name: Out, type: Hand, autoTerminatedRelationships: [success, failure]}
  connections:
    - {identifier: first, source: In, destination: Pass, selectedRelationships: [success], backPressureObjectThreshold: 10}
    - {source: Pass, destination: Out, selectedRelationships: [success], backPressureObjectThreshold: 10}
";

fn raised(api: &Api) -> Vec<Value> {
    api.get("/flow/alerts").json(200)["alerts"].as_array().unwrap().clone()
}

#[track_caller]
fn await_alert(api: &Api, kind: &str, is_it: impl Fn(&Value) -> bool) -> Value {
    let mut found = None;
    eventually(&format!("{kind} is raised"), || {
        found = raised(api).into_iter().find(|alert| alert["kind"] == kind && is_it(alert));
        found.is_some()
    });
    found.unwrap()
}

fn started(mut rig: Rig, flow: &str) -> (Rig, Api) {
    rig.start(flow);
    let api = Api::new(&rig);
    (rig, api)
}

/// Has another program's file take this much of the provenance repository's volume.
fn occupy(rig: &Rig, bytes: u64) {
    let path = std::path::Path::new("/data/provenance_repository/filler");
    let disk = rig.disk.disk();
    let file = disk.open(path, OpenMode::Write).or_else(|_| disk.open(path, OpenMode::CreateNew));
    let file = file.unwrap();
    let size = file.size().unwrap();
    file.write_all_at(&vec![1; bytes.saturating_sub(size) as usize], size).unwrap();
    file.set_size(bytes).unwrap();
}

/// What operators' scripts for NiFi do: the repositories that are less than 25% free.
fn lacking_headroom(api: &Api) -> Vec<&'static str> {
    let diagnostics = api.get("/system-diagnostics").json(200);
    let snapshot = &diagnostics["systemDiagnostics"]["aggregateSnapshot"];
    let is_low = |usage: &Value| {
        assert!(usage["usedSpace"].is_string());
        let used = usage["utilization"].as_str().unwrap().trim_end_matches('%');
        100.0 - used.parse::<f64>().unwrap() < 25.0
    };
    let lacks = |name: &&str| match &snapshot[format!("{name}RepositoryStorageUsage")] {
        Value::Array(items) => items.iter().any(is_low),
        item => is_low(item),
    };
    ["content", "provenance", "flowFile"].into_iter().filter(lacks).collect()
}

#[test]
fn a_script_for_nifi_passes_on_a_healthy_node_and_raises_on_a_nearly_full_volume() {
    const VOLUME: u64 = 20 << 20;
    let rig = watchful();
    rig.disk.mount("/data/provenance_repository", VOLUME);
    let (rig, api) = started(rig, CHAIN);
    assert_eq!((lacking_headroom(&api), raised(&api)), (vec![], vec![]));

    let fill = |percent| occupy(&rig, VOLUME * percent / 100);
    fill(80);
    let alert = await_alert(&api, "low_space", |_| true);
    assert_has(&alert, json!({"subject": "provenance", "severity": "warning"}));
    assert_eq!(lacking_headroom(&api), ["provenance"]);
    fill(95);
    await_alert(&api, "low_space", |alert| alert["severity"] == "critical");
    eventually("it is on the board", || !bulletins(&api, "message=provenance+repo").is_empty());
    fill(0);
    eventually("its end is on the board", || !bulletins(&api, "message=no+longer").is_empty());
    eventually("all is well", || raised(&api).is_empty() && lacking_headroom(&api).is_empty());
}

#[test]
fn archived_content_counts_as_free() {
    let mut rig = watchful();
    rig.disk.mount("/data/content_repository", 20 << 20);
    rig.set("nifi.content.repository.archive.enabled", "true");
    rig.set("stoplog.alert.free.space.warning", "70%");
    let (rig, api) = started(rig, CHAIN);
    rig.feed("In", (0..8).map(|number| Item::new(number).sized(1 << 20)));
    await_alert(&api, "low_space", |alert| alert["subject"] == "content");
    eventually("all have passed", || rig.connection("Pass → Out").count == 8);
    rig.drain("Out", 8);
    eventually("all is archived", || {
        let all = api.get("/system-diagnostics").json(200);
        let usage = &all["systemDiagnostics"]["aggregateSnapshot"]["contentRepositoryStorageUsage"];
        ["archivedBytes", "usedSpaceBytes"]
            .iter()
            .all(|key| usage[0][key].as_u64() >= Some(8 << 20))
    });
    assert_eq!(raised(&api), [] as [Value; 0]);
}

#[test]
fn a_volume_that_fills_steadily_is_foreseen() {
    let mut rig = watchful();
    rig.disk.mount("/data/provenance_repository", 20 << 20);
    rig.set("stoplog.alert.fill.time", "24 sec");
    let (rig, api) = started(rig, CHAIN);
    let began = std::time::Instant::now();
    // It is filled by the clock, a sixteenth each second and then anew, however slow the machine.
    eventually("the filling is foreseen", || {
        occupy(&rig, (began.elapsed().as_millis() % 14_000) as u64 * 1280);
        std::thread::sleep(std::time::Duration::from_millis(50));
        raised(&api)
            .iter()
            .any(|it| it["kind"] == "volume_filling" && it["subject"] == "provenance")
    });
}

#[test]
fn back_pressure_is_blamed_on_the_processor_at_its_end() {
    let (patient, api) = started(watchful(), CHAIN);
    patient.feed("In", (0..30).map(Item::new));
    eventually("time is counted", || {
        snapshot(&api, "connections/first")["backPressureMillis"].as_u64() > Some(0)
    });
    assert_eq!(raised(&api), [] as [Value; 0]);

    let mut rig = watchful();
    rig.set("stoplog.alert.backpressure.time", "50 ms");
    let (rig, api) = started(rig, CHAIN);
    rig.node().edit([Edit::Stop("out".to_owned())]).unwrap();
    rig.feed("In", (0..30).map(Item::new));
    let alert = await_alert(&api, "back_pressure", |alert| {
        let is_explained = alert["message"].as_str().unwrap().ends_with("is Out, which is stopped");
        alert["subject"] == "first" && is_explained
    });
    assert_has(&alert, json!({"cause": {"id": "out", "name": "Out"}, "severity": "critical"}));
    let line = r#"stoplog_alert{kind="back_pressure",severity="critical",subject="first",subject_name="In → Pass",cause="Out"} 1"#;
    assert!(api.get("/flow/metrics/prometheus").text(200).contains(line));
}

#[test]
fn a_paused_source_is_raised_though_nobody_sends() {
    let (rig, api) = started(watchful(), CHAIN);
    rig.context("In");
    rig.disk.set_capacity(rig.disk.used_bytes());
    let alert = await_alert(&api, "source_paused", |alert| alert["subject"] == "in");
    assert!(alert["message"].as_str().unwrap().contains("reserve"), "{alert}");
    rig.disk.set_capacity(1 << 40);
    eventually("it is over", || raised(&api).is_empty());
}

#[test]
fn dead_letters_orphans_and_a_failing_export_are_raised() {
    let mut rig = watchful();
    rig.define("Choke", Activation::Input, |_, session| match session.get()? {
        Some(flowfile) if Item::number_of(&flowfile) == 0 => Err(ProcessError::Damaged("".into())),
        other => other.map_or(Ok(()), |flowfile| session.transfer(flowfile, "success")),
    });
    let flow = CHAIN.replace("type: Pass", "type: Choke");
    let (rig, api) = started(rig, &flow);
    rig.feed("In", (0..4).map(Item::new));
    let alert = await_alert(&api, "dead_letters", |_| true);
    assert_eq!(alert["message"], "Pass has dead letters: 1");
    eventually("the rest have passed", || rig.connection("Pass → Out").count == 3);
    let replaced = flow.replace("{source: Pass", "{identifier: another, source: Pass");
    let options = ApplyOptions { allow_orphans: true, ..ApplyOptions::default() };
    rig.node().apply(rig.flow(&replaced), options).unwrap();
    let alert = await_alert(&api, "orphans", |_| true);
    assert_eq!(alert["message"], "the removed connection Pass → Out has orphaned FlowFiles: 3");

    let fails = Arc::new(AtomicBool::new(true));
    let asked = fails.clone();
    rig.node().watch_export(move || {
        Some(ExportStatus { missed: 0, failure: asked.load(SeqCst).then(|| "no\nbucket".into()) })
    });
    let alert = await_alert(&api, "export_failing", |_| true);
    assert_eq!(alert["message"], "provenance cannot be exported: no bucket");
    fails.store(false, SeqCst);
    eventually("it is over", || raised(&api).len() == 2);
}

#[test]
fn a_failing_checkpoint_is_raised_until_one_succeeds() {
    let (rig, api) = started(watchful(), CHAIN);
    rig.disk.set_hook(|operation| match operation.path.ends_with("checkpoint.tmp") {
        true => Verdict::Fail(Fault::Io),
        false => Verdict::Proceed,
    });
    rig.node().repository().journal().checkpoint().unwrap_err();
    assert_eq!(await_alert(&api, "checkpoint_failing", |_| true)["severity"], "critical");
    rig.disk.clear_hook();
    eventually("it is over", || raised(&api).is_empty());
}

#[test]
fn a_failed_sync_is_raised() {
    let (rig, api) = started(watchful(), CHAIN);
    let mut session = rig.session("In");
    rig.disk.set_hook(|operation| match operation.kind {
        OpKind::Sync => Verdict::Fail(Fault::Io),
        _ => Verdict::Proceed,
    });
    let flowfile = Item::new(0).create(&mut *session).unwrap();
    session.transfer(flowfile, "success").unwrap();
    session.commit().unwrap();
    assert_eq!(await_alert(&api, "journal_stopped", |_| true)["severity"], "critical");
}

#[test]
fn losses_are_raised_for_a_while() {
    let mut rig = watchful();
    rig.set("nifi.queue.metadata.heap.swap.budget", "1 KB");
    rig.settings.swap_batch_size = stoplog_api::DataSize::from_kb(16);
    rig.start(&CHAIN.replace("Threshold: 10", "Threshold: 0"));
    rig.feed("In", (0..500).map(|number| Item::new(number).padded(500)));
    eventually("they are swapped", || {
        let (first, second) = (rig.connection("In → Pass"), rig.connection("Pass → Out"));
        first.count == 0 && second.queue.swapped_items > 400 && !second.queue.busy
    });
    rig.stop();
    for directory in ["/data/flowfile_repository/swap", "/data/provenance_repository"] {
        for file in rig.disk.files_under(directory) {
            let len = rig.disk.read(&file).len() as u64;
            if len > 2000 {
                rig.disk.overwrite(&file, 200, &vec![0x55; len as usize / 2]);
            }
        }
    }
    rig.restart();
    let (api, mut session) = (Api::new(&rig), rig.session("Out"));
    eventually("the damage is found", || {
        let _ =
            session.get_batch(100).map(|all| all.into_iter().try_for_each(|f| session.remove(f)));
        let _ = session.commit();
        rig.node().status().lost > 0
    });
    let _ = rig
        .node()
        .provenance()
        .search(&stoplog_provenance::Query { limit: 9999, ..Default::default() });
    assert_eq!(await_alert(&api, "lost_flowfiles", |_| true)["severity"], "critical");
    await_alert(&api, "provenance_gap", |_| true);
    let mut settings = rig.settings.clone();
    settings.set("stoplog.alert.loss.time", "0 sec", "the test").unwrap();
    assert!(rig.node().glance().alerts(&settings).is_empty());
}
