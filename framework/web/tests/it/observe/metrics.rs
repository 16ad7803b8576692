//! The metrics, and the rules that are shipped for them.

use super::{NESTED, nested, watchful};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples");

/// The metrics of a busy flow, in which one name is made of all that needs escaping.
fn page() -> String {
    let mut rig = watchful();
    let api = nested(&mut rig);
    rig.apply(&NESTED.replace("name: Top", r#"name: "a\\\"} 1\nb""#));
    let reply = api.get("/flow/metrics/prometheus");
    assert!(reply.headers["content-type"].to_str().unwrap().contains("version=0.0.4"));
    reply.text(200)
}

#[test]
fn the_metrics_have_nifis_names_and_all_that_the_rules_use() {
    let page = page();
    let value = |name: &str, label: &str| {
        let is_it = |line: &&str| line.starts_with(&format!("{name}{{")) && line.contains(label);
        page.lines().find(is_it).unwrap_or_else(|| panic!("{name}")).rsplit(' ').next().unwrap()
    };
    assert_eq!(value("nifi_amount_items_queued", r#"component_id="last""#), "60");
    assert_eq!(value("nifi_percent_used_count", r#"destination_name="Out""#), "30");
    assert_eq!(value("nifi_amount_bytes_written", "RootProcessGroup"), "100000");
    assert_eq!(value("nifi_amount_items_queued", r#"component_name="a\\\"} 1\nb""#), "60");
    assert_eq!(value("stoplog_connection_heap_budget_bytes", r#""last""#), "65536");
    assert_eq!(value("stoplog_checkpoints_total", r#"cause="size""#), "0");
    assert_ne!(value("nifi_flow_file_repo_total_space_bytes", "repo_identifier"), "0");

    let rules = std::fs::read_to_string(format!("{EXAMPLES}/prometheus-rules.yaml")).unwrap();
    let words = rules.split(|it: char| !it.is_alphanumeric() && it != '_');
    let used: Vec<_> = words.filter(|word| word.starts_with("stoplog_")).collect();
    assert!(used.len() > 5);
    used.iter().for_each(|name| assert!(page.contains(&format!("# TYPE {name} ")), "{name}"));
}

mod services {
    use std::process::{Command, Stdio};

    fn promtool(arguments: &str, input: Stdio) {
        let mut command = Command::new("promtool");
        command.args(arguments.split(' ')).current_dir(super::EXAMPLES).stdin(input);
        let output = command.output().expect("promtool, of the package prometheus, is installed");
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "promtool {arguments}: {said}");
    }

    #[test]
    fn promtool_accepts_the_rules_and_the_metrics() {
        promtool("check rules prometheus-rules.yaml", Stdio::null());
        promtool("test rules prometheus-rules-test.yaml", Stdio::null());
        let page = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&page, super::page()).unwrap();
        promtool("check metrics", page.reopen().unwrap().into());
    }
}
