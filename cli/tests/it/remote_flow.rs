//! Editing a running node's flow: from the command line, and with nipyapi.

use serde_json::Value;

use crate::place::Place;

const FLOW: &str = "
flowContents:
  funnels: [{name: Gather}, {name: Parked}]
  processors:
    - {name: Make, type: GenerateFlowFile, schedulingPeriod: 1 hour}
  connections:
    - {source: Make, destination: Gather, selectedRelationships: [success]}
    - {name: Backlog, source: Gather, destination: Parked, metadataHeapSwapBudget: 2 MB}
";

#[track_caller]
fn output(place: &Place, arguments: &str) -> String {
    let output = place.command(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_flow_is_exported_imported_compared_and_rolled_back() {
    let place = Place::new();
    place.write("flow.yaml", FLOW);
    assert!(place.run("flow history", 1).contains("no node runs"));
    let node = place.start("run flow.yaml");
    node.wait_for(&["the REST API is at"]);
    let export = output(&place, "flow export");
    place.write("next.yaml", export.replace("2 MB", "64 KB"));
    let imported = output(&place, "flow import next.yaml");
    assert_eq!(imported, "the flow is now at version 2: 0 added, 1 changed, 0 removed\n");
    assert!(output(&place, "flow import next.yaml").contains("like that already"));
    assert_eq!(output(&place, "flow export 1"), export);
    assert!(output(&place, "flow export --json").contains(r#""metadataHeapSwapBudget": "64 KB""#));

    let history = output(&place, "flow history");
    assert!(history.lines().next().unwrap().contains("imported a flow by admin"), "{history}");
    let diff = output(&place, "flow history --diff 1");
    assert!(diff.contains("Backlog") && diff.contains("64 KB"), "{diff}");
    let diff: Value =
        serde_json::from_str(&output(&place, "flow history --diff 2 1 --json")).unwrap();
    assert_eq!(diff["changes"][0]["fields"][0]["after"]["text"], "2 MB");

    place.write("typo.yaml", export.replace("destination: Parked", "destination: Praked"));
    let refusal = place.run("flow import typo.yaml", 1);
    assert!(
        refusal.contains("typo.yaml was not imported")
            && refusal.contains("did you mean 'Parked'?"),
        "{refusal}"
    );
    let outcome: Value = serde_json::from_str(&output(&place, "flow rollback 1 --json")).unwrap();
    assert_eq!(outcome["version"], 3);
    assert_eq!(output(&place, "flow export"), export);
    assert!(place.run("flow rollback 9", 1).contains("no version '9'"));
}

mod services {
    use std::path::{Path, PathBuf};
    use std::process::Command;

    use stoplog_scenarios::Process;

    use crate::place::Place;

    const NIPYAPI: &str = "nipyapi==1.8.1";
    const PASSWORD: &str = "correct-horse-battery";

    #[track_caller]
    fn succeed(command: &mut Command) {
        let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
        let said = [output.stdout, output.stderr].concat();
        assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&said));
    }

    /// A Python that has nipyapi, which is fetched from PyPI unless an earlier run has done so.
    fn python() -> PathBuf {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nipyapi");
        let python = home.join("bin/python");
        if !home.join("bin/pip").exists() {
            succeed(Command::new("python3").args(["-m", "venv"]).arg(&home));
        }
        let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", NIPYAPI];
        succeed(Command::new(&python).args(install));
        python
    }

    #[test]
    fn nipyapi_builds_runs_and_copies_a_flow_over_https() {
        let (python, place) = (python(), Place::new());
        let login = [
            ("SINGLE_USER_CREDENTIALS_USERNAME", "operator"),
            ("SINGLE_USER_CREDENTIALS_PASSWORD", PASSWORD),
        ];
        let mut node = Process::start(place.command("run --set nifi.web.https.port=0").envs(login));
        let url = node.wait_for(&["the REST API is at"]);
        let url = url.split(' ').find(|word| word.starts_with("https://")).unwrap();
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/nipyapi_client.py");
        let mut client = Command::new(python);
        succeed(client.arg(script).arg(url).arg(place.path("data/certificate.pem")).envs(login));
        assert!(node.stop().success() && !node.log().contains("ERROR"), "{}", node.log());
    }
}
