//! `stoplog provenance`, and the export of a running node.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;
use stoplog_scenarios::{Process, eventually};

use crate::place::Place;

/// Seven events for each file, as it is cloned on the way.
const COPY: &str = "
flowContents:
  processors:
    - {name: Get, type: GetFile, properties: {Input Directory: in}}
    - {name: Tag, type: UpdateAttribute, properties: {site: north}}
    - name: Put
      type: PutFile
      properties: {Directory: 'out/${uuid}'}
      autoTerminatedRelationships: [success, failure]
  connections:
    - {source: Get, destination: Put, selectedRelationships: [success]}
    - {source: Get, destination: Tag, selectedRelationships: [success]}
    - {source: Tag, destination: Put, selectedRelationships: [success]}
";

fn place_with_history() -> Place {
    let place = Place::new();
    place.write("flow.yaml", COPY);
    place.write("in/orders.csv", "7,bolts");
    place.write("in/stock.csv", "bolts,0");
    place.run("run flow.yaml --until-idle", 0);
    place
}

fn parse(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn search(place: &Place, options: &str) -> Vec<Value> {
    parse(&place.output(&format!("provenance search --json --oldest-first {options}"), 0)[0])
}

fn unpack(file: &[u8]) -> Vec<Value> {
    parse(&String::from_utf8(zstd::decode_all(file).unwrap()).unwrap())
}

/// The events in the finished files of a directory, in the order of their names.
fn exported(place: &Place, directory: &str) -> Vec<Value> {
    let entries = fs::read_dir(place.path(directory)).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.to_string_lossy().ends_with(".jsonl.zst"));
    paths.sort();
    paths.iter().flat_map(|path| unpack(&fs::read(path).unwrap())).collect()
}

#[test]
fn a_search_finds_by_each_option() {
    let place = place_with_history();
    let counts = [
        "",
        "--filename orders.csv",
        "--type send,DROP",
        "--component Tag",
        "--attribute site=north --type SEND",
        "--since 1hour",
        "--until 2001-01-01",
        "--limit 3",
    ]
    .map(|options| search(&place, options).len());
    assert_eq!(counts, [14, 7, 8, 2, 2, 14, 0, 3]);

    let [table, remark] = place.output("provenance search --limit 2", 0);
    let ids: Vec<_> = table.lines().map(|row| row.split(' ').next().unwrap()).collect();
    assert_eq!(ids, ["ID", "13", "12"]);
    assert!(remark.contains("not all"), "{remark}");
}

#[test]
fn a_bad_query_is_told_its_cause() {
    let place = place_with_history();
    for (arguments, code, cause) in [
        ("search --since yesterday", 2, "write 2027-01-31"),
        ("search --since 2027-02-30", 2, "day"),
        ("search --since 2027-02-01 --until 2027-01-01", 1, "is not after --since"),
        ("search --type SENT", 2, "SEND"),
        ("search --attribute site", 2, "NAME=VALUE"),
        ("search --data-dir elsewhere", 1, "does not exist"),
        ("lineage nobody", 1, "no event of a FlowFile \"nobody\""),
        ("show 99", 1, "event 99 has not happened"),
        ("export --to ftp://audit", 1, "not to ftp://"),
    ] {
        let [_, message] = place.output(&format!("provenance {arguments}"), code);
        assert!(message.contains(cause), "{arguments}: {message}");
    }
}

#[test]
fn a_lineage_is_drawn_as_a_tree_from_any_of_its_flowfiles() {
    let place = place_with_history();
    let clone = &search(&place, "--filename orders.csv --type CLONE")[0];
    for uuid in ["parentUuid", "flowFileUuid"].map(|field| clone[field].as_str().unwrap()) {
        let [tree, _] = place.output(&format!("provenance lineage {uuid}"), 0);
        let lines: Vec<_> = tree.lines().collect();
        assert_eq!(lines.len(), 8, "{tree}");
        assert!(lines[0].contains("orders.csv") && !tree.contains("stock.csv"), "{tree}");
        assert!(lines[1].starts_with("├─ ") && lines[1].contains("RECEIVE at Get"), "{tree}");
        assert!(lines[2].contains("CLONE") && lines[3].starts_with("│  ├─ "), "{tree}");
        assert!(lines.iter().any(|line| line.contains(uuid) && line.ends_with('◀')), "{tree}");
    }
}

#[test]
fn what_was_dropped_can_be_downloaded_and_replayed() {
    let place = place_with_history();
    let id = &search(&place, "--filename orders.csv --component Tag")[0]["eventId"];
    assert_eq!(place.output(&format!("provenance download {id}"), 0)[0], "7,bolts");
    let [queued, _] = place.output(&format!("provenance replay {id}"), 0);
    place.run("run --until-idle", 0);
    let uuid = queued.trim().strip_prefix("queued as ").unwrap();
    assert_eq!(fs::read(place.path(&format!("out/{uuid}/orders.csv"))).unwrap(), b"7,bolts");
}

#[test]
fn an_export_holds_what_a_search_finds_and_a_running_node_sends_each_event_once() {
    let place = place_with_history();
    place.output("provenance export --to once --type SEND", 0);
    assert_eq!(exported(&place, "once"), search(&place, "--type SEND"));

    place.write(
        "nifi.properties",
        "stoplog.provenance.export.target=audit\nstoplog.provenance.export.interval=1 sec",
    );
    for events in [21, 28] {
        place.write("in/more.csv", "more");
        let mut node = place.start("run --properties nifi.properties");
        eventually("the events are exported", || exported(&place, "audit").len() >= events);
        assert!(node.stop().success());
    }
    assert_eq!(exported(&place, "audit"), search(&place, ""));
}

#[test]
fn a_batch_job_ends_with_its_events_exported_or_says_why_not() {
    let place = place_with_history();
    let job = "run --until-idle --set stoplog.provenance.export.target=audit";
    place.write("audit", "a file in the way");
    place.write("in/more.csv", "more");
    let log = place.run(job, 3);
    assert!(log.contains("provenance is still to be exported: cannot create"), "{log}");

    fs::remove_file(place.path("audit")).unwrap();
    (0..100).for_each(|number| place.write(&format!("in/{number}.csv"), "more"));
    place.run(job, 0);
    assert_eq!(exported(&place, "audit").len(), 7 * 103);
}

/// These need `minio` and `curl` on the path.
mod services {
    use super::*;

    const KEY: &str = "auditor";
    const SECRET: &str = "a-secret-of-the-test";

    fn start_server(place: &Place, address: &str) -> Process {
        let mut minio = Command::new("minio");
        minio.args(["server", "--quiet", "--address", address]).arg(place.path("objects"));
        minio.env("HOME", place.path("")).env("MINIO_UPDATE", "off").env("MINIO_BROWSER", "off");
        let server =
            Process::start(minio.env("MINIO_ROOT_USER", KEY).env("MINIO_ROOT_PASSWORD", SECRET));
        eventually("the server answers", || request("GET", &format!("{address}/")).is_some());
        server
    }

    /// Through a client that shares nothing with the one under test.
    fn request(method: &str, url: &str) -> Option<Vec<u8>> {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--noproxy", "*", "--request", method]);
        curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{KEY}:{SECRET}")]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        let output = curl.arg(format!("http://{url}")).output().unwrap();
        output.status.success().then_some(output.stdout)
    }

    fn stored(address: &str, prefix: &str) -> Vec<Value> {
        let listing = request("GET", &format!("{address}/audit")).unwrap();
        let listing = String::from_utf8(listing).unwrap();
        let keys = listing.split("<Key>").skip(1).map(|rest| rest.split_once('<').unwrap().0);
        let files = keys.filter(|key| key.starts_with(prefix));
        files
            .flat_map(|key| unpack(&request("GET", &format!("{address}/audit/{key}")).unwrap()))
            .collect()
    }

    #[test]
    fn events_reach_a_bucket_and_its_outage_costs_neither_flow_nor_events() {
        let place = place_with_history();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let settings = [
            "interval=1 sec",
            "target=s3://audit/node",
            &format!("s3.endpoint=http://{address}"),
            &format!("s3.access.key={KEY}"),
            &format!("s3.secret.key={SECRET}"),
        ];
        let settings = settings.map(|setting| format!("stoplog.provenance.export.{setting}\n"));
        place.write("nifi.properties", settings.concat());
        let mut server = start_server(&place, &address);

        let export = "provenance export --properties nifi.properties --to s3://audit/once";
        let [_, refusal] = place.output(export, 1);
        assert!(refusal.contains("NoSuchBucket"), "{refusal}");
        request("PUT", &format!("{address}/audit")).unwrap();
        let wrong_key = "--set stoplog.provenance.export.s3.secret.key=another-secret";
        let [_, refusal] = place.output(&format!("{export} {wrong_key}"), 1);
        assert!(refusal.contains("SignatureDoesNotMatch") && !refusal.contains("another-secret"));
        place.output(export, 0);
        assert_eq!(stored(&address, "once/"), search(&place, ""));

        server.kill();
        let mut node = place.start("run --properties nifi.properties");
        node.wait_for(&["provenance cannot be exported"]);
        place.write("in/.more.csv", "more");
        fs::rename(place.path("in/.more.csv"), place.path("in/more.csv")).unwrap();
        eventually("the flow goes on", || fs::read_dir(place.path("out")).unwrap().count() == 6);
        let _server = start_server(&place, &address);
        eventually("the export catches up", || stored(&address, "node/").len() >= 21);
        assert!(node.stop().success() && !node.log().contains(SECRET));
        assert_eq!(stored(&address, "node/"), search(&place, ""));
    }
}
