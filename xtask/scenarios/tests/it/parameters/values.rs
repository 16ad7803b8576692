//! Parameters and variables.

use stoplog_api::flow::{Component, VersionedParameter, VersionedParameterContext};
use stoplog_framework::{Applied, Edit, EditError};
use stoplog_storage::sim::Survival;

use super::{Site, client, flow, pool};

const NOTHING: [&str; 0] = [];

fn sample(host: &str) -> String {
    let clients = [
        client("direct", "Host: '#{host}'"),
        client("inside", "Host: '${#{host}:toUpper()}'"),
        client("pooled", "Plain: '#{port}', Pool: pool"),
        client("escaped", "Host: '##{host}', Plain: '##{host}', Secure: '#{secure}'"),
    ];
    let parameters = format!(
        "{{name: host, value: {host}}}, {{name: port, value: 1}}, {{name: secure, value: TRUE}}"
    );
    flow(&clients, &[pool("pool", "Plain: '#{host}'")], &parameters)
}

#[test]
fn a_changed_parameter_restarts_exactly_its_users_and_is_durable() {
    let mut site = Site::new();
    site.rig.start(&sample("a"));
    let all =
        ["direct: a", "escaped: #{host} #{host} true", "inside: A", "pool: a", "pooled: 1 (a)"];
    assert_eq!(site.started(), all);

    site.set("Site", "host", "b");
    assert_eq!(site.started(), ["direct: b", "inside: B", "pool: b", "pooled: 1 (b)"]);
    site.set("Site", "port", "2");
    assert_eq!(site.history(), ["pooled ends", "pooled: 2 (b)"]);
    site.set("Site", "unused", "x");
    site.set("Base", "host", "overridden");
    site.parameter("Site", "host", |it| it.description = "where".into());
    assert_eq!(site.history(), NOTHING);

    site.rig.crash(Survival::Nothing);
    site.rig.restart();
    assert_eq!(site.started()[3..], ["pool: b", "pooled: 2 (b)"]);
}

#[test]
fn a_file_and_the_edits_of_its_parameters_do_not_undo_each_other() {
    let mut site = Site::new();
    site.rig.start(&sample("a"));
    site.started();
    assert_eq!(site.apply(&sample("b")).unwrap(), Applied { changed: 1, ..Applied::default() });
    assert_eq!(site.started().len(), 4);
    site.set("Site", "port", "2");
    site.started();
    assert_eq!(site.apply(&sample("b")).unwrap(), Applied::default());
    assert!(matches!(site.apply(&sample("c")), Err(EditError::WouldDiscardEdits)));
    assert_eq!(site.history(), NOTHING);
}

#[test]
fn only_what_lacks_a_usable_parameter_waits_for_it() {
    let mut site = Site::new();
    let lacking = client("lacking", "Secure: '#{secure}'");
    site.rig.start(&flow(&[lacking, client("other", "Host: a")], &[], ""));
    assert_eq!(site.started(), ["other: a"]);
    assert!(site.invalidity("lacking").contains("the parameter 'secure' is not defined in 'Site'"));
    assert!(site.rig.node().edit([Edit::Start("lacking".into())]).is_err());

    site.set("Base", "secure", "false");
    assert_eq!(site.history(), ["lacking: false"]);
    site.set("Site", "secure", "maybe");
    assert!(site.invalidity("lacking").contains("'maybe' is neither true nor false"));
    assert_eq!(site.history(), ["lacking ends"]);
}

#[test]
fn parameters_set_schedules_and_relationships() {
    let mut site = Site::new();
    site.rig.start(
        "
flowContents:
  parameterContextName: Site
  processors:
    - {name: In, type: Door, autoTerminatedRelationships: failure}
    - name: Route
      type: RouteOnAttribute
      schedulingPeriod: '#{pause}'
      properties: {Routing Strategy: '#{strategy}', all: '${literal(true)}'}
      autoTerminatedRelationships: unmatched
    - {name: Out, type: Sink, autoTerminatedRelationships: [success, failure]}
  connections:
    - {source: In, destination: Route, selectedRelationships: success}
    - {source: Route, destination: Out, selectedRelationships: matched}
parameterContexts:
  Site:
    parameters:
      - {name: pause, value: 1 ms}
      - {name: strategy, value: Route to 'matched' if all match}",
    );
    site.rig.feed("In", [stoplog_scenarios::Item::new(7)]);
    stoplog_scenarios::eventually("it is routed", || site.rig.delivered() == [7]);
}

#[test]
fn a_changed_variable_restarts_what_has_expressions() {
    let mut site = Site::new();
    let clients = [client("reads", "Host: '${region}'"), client("fixed", "Plain: '${region}'")];
    let with_variable = "  variables: {region: north}\n  processors";
    site.rig.start(&flow(&clients, &[], "").replace("  processors", with_variable));
    assert_eq!(site.started(), ["fixed: ${region}", "reads: north"]);
    site.change("root", |root| {
        let Component::Group(root) = root else { panic!() };
        root.variables.insert("region".into(), "south".into());
        (root.processors, root.controller_services) = Default::default();
    });
    assert_eq!(site.started(), ["reads: south"]);
}

#[test]
fn a_flawed_context_and_the_removal_of_one_in_use_are_refused() {
    let mut site = Site::new();
    site.rig.start(&sample("a"));
    let (node, before) = (site.rig.node(), site.rig.node().flow());
    let base = |inherits: &[&str], names: &[&str]| {
        let parameter =
            |name: &&str| VersionedParameter { name: (*name).into(), ..Default::default() };
        Edit::put_context(VersionedParameterContext {
            name: "Base".into(),
            inherited_parameter_contexts: inherits.iter().map(|&name| name.into()).collect(),
            parameters: names.iter().map(parameter).collect(),
            ..Default::default()
        })
    };
    for (edit, reason) in [
        (base(&["Site"], &[]), "'Base' inherits from itself"),
        (base(&["Gone"], &[]), "there is no parameter context 'Gone'"),
        (base(&[], &["a", "a"]), "is defined twice"),
        (base(&[], &["a}"]), "needs a name of letters"),
        (Edit::RemoveParameterContext("Base".into()), "context \"Site\" uses \"Base\""),
        (Edit::RemoveParameterContext("Site".into()), "the process group"),
        (Edit::RemoveParameterContext("Gone".into()), "has no parameter context 'Gone'"),
    ] {
        let message = node.edit([edit]).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
    assert_eq!(node.flow(), before);
    let spare = VersionedParameterContext { name: "Spare".into(), ..Default::default() };
    node.edit([Edit::put_context(spare)]).unwrap();
    node.edit([Edit::RemoveParameterContext("Spare".into())]).unwrap();
    assert_eq!(node.flow(), before);
}

#[test]
fn a_file_is_read_again_when_its_context_is_put_and_not_for_other_edits() {
    let mut site = Site::new();
    site.write("/run/host", "\u{feff}a\r\n");
    let clients = [client("c", "Plain: '[#{host}]'")];
    site.rig.start(&flow(&clients, &[], "{name: host, fromFile: /run/host}"));
    assert_eq!(site.started(), ["c: [a]"]);
    site.write("/run/host", " b\n\n");
    site.set("Base", "other", "x");
    assert_eq!(site.history(), NOTHING);
    site.parameter("Site", "host", |_| {});
    assert_eq!(site.started(), ["c: [ b\n]"]);
}

#[test]
fn a_file_that_is_unfit_or_the_nodes_own_is_named_and_not_read() {
    let mut site = Site::new();
    site.write("/data/secrets/sensitive.key", "the node's own key");
    site.write(
        "/etc/nifi.properties",
        "# settings\n  nifi.sensitive.props.key = the node's own key",
    );
    site.write("/etc/node.env", "export SINGLE_USER_CREDENTIALS_PASSWORD=the node's own");
    site.write("/etc/empty", "");
    site.write("/etc/large", &"x".repeat((1 << 20) + 1));
    site.rig.start(&flow(&[client("c", "Plain: '#{it}'")], &[], ""));
    for (path, reason) in [
        ("/data/secrets/sensitive.key", "the node's own credentials"),
        ("/etc/nifi.properties", "the node's own credentials"),
        ("/etc/node.env", "the node's own credentials"),
        ("/etc/empty", "empty or not a regular file"),
        ("/etc", "empty or not a regular file"),
        ("/etc/large", "larger than 1 MB"),
        ("/etc/absent", "it cannot be read"),
    ] {
        site.parameter("Site", "it", |it| it.from_file = Some(path.into()));
        let message = site.invalidity("c");
        assert!(message.contains(path) && message.contains(reason), "{message}");
    }
    assert_eq!(site.history(), NOTHING);
}
