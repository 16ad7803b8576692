//! Records and HTTP exchanges in the real engine.

use crate::place::Place;

const SERVICES: &str = "flowContents:
  controllerServices:
    - {name: CSV in, type: CSVReader}
    - {name: CSV out, type: CSVRecordSetWriter}
    - {name: Avro in, type: AvroReader}
    - {name: Avro out, type: AvroRecordSetWriter}
    - {name: JSON out, type: JsonRecordSetWriter}
    - {name: Waiting, type: StandardHttpContextMap, properties: {Request Expiration: 5 min}}
";

#[test]
fn a_file_is_split_under_back_pressure_and_merged_again_as_it_was() {
    let flow = "  processors:
    - {name: Take, type: GetFile, properties: {Input Directory: in}}
    - name: Split
      type: SplitRecord
      properties: {Record Reader: CSV in, Record Writer: Avro out, Records Per Split: 2}
      autoTerminatedRelationships: [original]
    - name: Merge
      type: MergeRecord
      properties: {Record Reader: Avro in, Record Writer: CSV out, Merge Strategy: Defragment}
      autoTerminatedRelationships: [original, failure]
    - {name: Write, type: PutFile, properties: {Directory: out}, autoTerminatedRelationships: [success, failure]}
    - {name: Reject, type: PutFile, properties: {Directory: bad}, autoTerminatedRelationships: [success, failure]}
  connections:
    - {source: Take, destination: Split, selectedRelationships: [success]}
    - {source: Split, destination: Merge, selectedRelationships: [splits], backPressureObjectThreshold: 100}
    - {source: Split, destination: Reject, selectedRelationships: [failure]}
    - {source: Merge, destination: Write, selectedRelationships: [merged]}
";
    let rows = (0..7000).map(|n| format!("{n:05},\"Zoë\n{n}, \"\"the\"\" {n}th\"\n"));
    let (place, csv) = (Place::new(), format!("zip,name\n{}", String::from_iter(rows)));
    place.write("flow.yaml", [SERVICES, flow].concat());
    place.write("in/good.csv", &csv);
    place.write("in/ragged.csv", format!("{csv}1,2,3\n"));
    let log = place.run("run flow.yaml --until-idle", 0);
    assert!(std::fs::read_to_string(place.path("out/good.csv")).unwrap() == csv);
    assert!(
        log.contains("line 14002: the row has 3 fields") && place.path("bad/ragged.csv").exists()
    );
}

#[test]
fn a_request_is_answered_with_what_a_query_makes_of_it() {
    let flow = "  processors:
    - {name: Ask, type: HandleHttpRequest, properties: {Listening Port: 0, HTTP Context Map: Waiting}}
    - name: Sum
      type: QueryRecord
      properties: {Record Reader: CSV in, Record Writer: JSON out, total: SELECT SUM(n) AS total FROM FLOWFILE}
      autoTerminatedRelationships: [original]
    - name: Answer
      type: HandleHttpResponse
      properties:
        HTTP Context Map: Waiting
        HTTP Status Code: ${stoplog.failure.reason:isNull():ifElse(200, 400)}
      autoTerminatedRelationships: [success, failure]
  connections:
    - {source: Ask, destination: Sum, selectedRelationships: [success]}
    - {source: Sum, destination: Answer, selectedRelationships: [total, failure]}
";
    let place = Place::new();
    place.write("flow.yaml", [SERVICES, flow].concat());
    let mut process = place.start("run flow.yaml");
    let mut client = process.connect("Ask");
    for (csv, expected) in [("n\n1\n2\n", (200, r#"[{"total":3}]"#)), ("m\n1\n", (400, "m\n1\n"))] {
        let answer = client.post(&[], csv.as_bytes()).unwrap();
        assert_eq!((answer.status, answer.text.as_str()), expected);
    }
    assert!(process.stop().success());
}
