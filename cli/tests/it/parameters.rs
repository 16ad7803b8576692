//! Parameters and secrets through `stoplog run`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use stoplog_scenarios::Process;

use crate::place::Place;

/// Moves `in/item` to a directory whose name is made of the flow's parameters.
fn flow(directory: &str, parameters: &str) -> String {
    format!(
        "flowContents:
  parameterContextName: Site
  variables: {{region: north}}
  processors:
    - {{name: Get, type: GetFile, properties: {{Input Directory: in}}}}
    - name: Put
      type: PutFile
      properties: {{Directory: '{directory}'}}
      autoTerminatedRelationships: [success, failure]
    - {{type: Other, scheduledState: DISABLED, properties: {{Password: sesame-property}}}}
  connections: {{source: Get, destination: Put, selectedRelationships: success}}
parameterContexts:
  Site: {{parameters: [{{name: word, sensitive: true, value: sesame-parameter}}, {parameters}]}}"
    )
}

fn run(place: &Place, arguments: &str, code: i32) -> String {
    let mut command = place.command(&format!("run --until-idle --log-level trace {arguments}"));
    command.env("OUTBOX", "out").env_remove("ABSENT");
    command.env("SINGLE_USER_CREDENTIALS_USERNAME", "operator");
    for own in ["SINGLE_USER_CREDENTIALS_PASSWORD", "STOPLOG_CLUSTER_SECRET"] {
        command.env(own, "sesame-of-the-node");
    }
    let mut process = Process::start(&mut command);
    assert_eq!(process.wait().code(), Some(code), "{}", process.log());
    assert!(!process.log().contains("sesame"), "{}", process.log());
    process.log()
}

fn holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| holds(&entry.unwrap().path(), text)),
        Err(_) => fs::read(path).unwrap().windows(text.len()).any(|it| it == text.as_bytes()),
    }
}

#[test]
fn values_come_from_the_environment_files_and_variables_and_secrets_stay_in() {
    let place = Place::new();
    place.write("in/item", "content");
    place.write("shelf.txt", "top\n");
    let own = "${SINGLE_USER_CREDENTIALS_PASSWORD}${STOPLOG_CLUSTER_SECRET}";
    let parameters = "{name: outbox, fromEnvironment: OUTBOX}, {name: shelf, fromFile: shelf.txt}";
    place.write("flow.yaml", flow(&format!("#{{outbox}}/#{{shelf}}/${{region}}{own}"), parameters));
    run(&place, "flow.yaml", 0);
    assert_eq!(fs::read_to_string(place.path("out/top/north/item")).unwrap(), "content");

    assert!(!holds(&place.path("data"), "sesame"));
    let mode = |name| fs::metadata(place.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("data/secrets"), mode("data/secrets/sensitive.key")), (0o700, 0o600));
    let export = place.command("flow convert flow.yaml").output().unwrap().stdout;
    let export = String::from_utf8(export).unwrap();
    assert!(export.contains("fromFile: shelf.txt") && !export.contains("sesame"), "{export}");

    fs::remove_file(place.path("data/secrets/sensitive.key")).unwrap();
    let log = run(&place, "--set nifi.sensitive.props.key=sesame-wrong-key", 0);
    assert!(log.contains("2 of the flow's sensitive values cannot be decrypted"), "{log}");
}

#[test]
fn a_parameter_that_cannot_be_had_is_named_and_its_data_waits() {
    let place = Place::new();
    place.write("in/item", "content");
    symlink("data/secrets/sensitive.key", place.path("link")).unwrap();
    for (parameter, reason) in [
        ("name: other", "the parameter 'outbox' is not defined in 'Site'"),
        ("name: outbox, fromEnvironment: ABSENT", "'ABSENT', but it is not set"),
        ("name: outbox, fromEnvironment: STOPLOG_CLUSTER_SECRET", "for the node's own use"),
        ("name: outbox, fromFile: link", "'link', but it holds the node's own credentials"),
    ] {
        place.write("flow.yaml", flow("#{outbox}", &format!("{{{parameter}}}")));
        let log = run(&place, "flow.yaml", 3);
        assert!(log.contains(reason) && log.contains("1 FlowFile remains"), "{log}");
    }
    place.write("flow.yaml", flow("#{outbox}", "{name: outbox, value: out}"));
    run(&place, "flow.yaml", 0);
    assert!(place.path("out/item").exists());
}
