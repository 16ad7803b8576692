//! Requests that schemathesis generates from the OpenAPI document.

mod services {
    use std::path::{Path, PathBuf};
    use std::process::Command;

    use stoplog_scenarios::{Item, Rig};
    use stoplog_web::{LocalAccess, Logins, Server};
    use tempfile::TempDir;

    use crate::server::{FLOW, settings};

    const VERSION: &str = "4.32.5";
    /// The operations that start processors, which might be generated ones.
    const STARTING: &str = "^put_(.*_run_status|flow_process_groups_id(_controller_services)?)$";

    fn succeed(command: &mut Command) {
        let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
        let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(output.status.success(), "{out}{errors}");
        println!("{out}");
    }

    fn schemathesis() -> PathBuf {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("schemathesis-{VERSION}"));
        if !home.join("bin/st").exists() {
            succeed(Command::new("python3").args(["-m", "venv"]).arg(&home));
            let package = format!("schemathesis=={VERSION}");
            succeed(Command::new(home.join("bin/pip")).args(["install", "--quiet", &package]));
        }
        home.join("bin/st")
    }

    /// Real identifiers, without which nearly every request would end at 404.
    fn configuration(rig: &Rig) -> String {
        let known = [
            ("/process-groups/", "root".to_owned()),
            ("/processors/", rig.processor("In").identifier),
            ("/(connections|flowfile-queues)/", rig.connection("In → Out").identifier),
            ("/provenance-events/", "1".to_owned()),
        ];
        let table = |(path, id): (&str, String)| {
            format!(
                "[[operations]]\ninclude-path-regex = '{path}\\{{id'\nparameters.'path.id' = '{id}'\n"
            )
        };
        known.map(table).concat()
    }

    #[test]
    fn schemathesis_finds_no_server_error() {
        let (scratch, mut rig) = (TempDir::new().unwrap(), Rig::new(1));
        rig.start(FLOW);
        rig.feed("In", (0..20).map(Item::new));
        // Its disk is simulated and it is never resumed, so no flow that is generated can act.
        rig.open().unwrap();
        let settings = settings(&scratch, &[]);
        let (server, _) = Server::start(&settings, &Logins::default()).unwrap();
        server.serve(Some(rig.shared_node()));
        let token = LocalAccess::find(&settings).unwrap().unwrap().token;
        std::fs::write(scratch.path().join("schemathesis.toml"), configuration(&rig)).unwrap();
        let examples = std::env::var("STOPLOG_FUZZ_CASES").unwrap_or_else(|_| "8".to_owned());
        succeed(
            Command::new(schemathesis())
                .current_dir(&scratch)
                .env("NO_PROXY", "127.0.0.1")
                .args(["run", &format!("{}/nifi-api/openapi.json", server.url())])
                .args(["--header", &format!("Authorization: Bearer {token}")])
                .args(["--checks", "not_a_server_error", "--phases", "fuzzing"])
                .args(["--max-examples", &examples, "--seed", "1", "--no-shrink"])
                .args(["--exclude-operation-id-regex", STARTING, "--max-redirects", "0"])
                .args(["--generation-with-security-parameters", "false"])
                .args(["--suppress-health-check", "all", "--request-timeout", "120"]),
        );
    }
}

#[test]
fn the_document_defines_every_schema_that_it_refers_to() {
    let document = serde_json::to_value(stoplog_web::openapi()).unwrap();
    let text = document.to_string();
    let names =
        text.split("\"#/components/schemas/").skip(1).map(|it| it.split('"').next().unwrap());
    let (defined, missing): (Vec<_>, Vec<_>) =
        names.partition(|name| document["components"]["schemas"].get(name).is_some());
    assert!(defined.contains(&"AboutEntity") && missing.is_empty(), "{missing:?}");
}
