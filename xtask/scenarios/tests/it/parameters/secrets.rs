//! Sensitive values.

use stoplog_framework::{Applied, Edit, EditError};
use stoplog_scenarios::eventually;
use stoplog_storage::sim::{SimDisk, Survival};
use stoplog_versioned_flow::write_yaml;

use super::{Site, client, flow, pool};

const KEY: &str = "nifi.sensitive.props.key";
const KEY_FILE: &str = "/data/secrets/sensitive.key";

fn holds(disk: &SimDisk, text: &str) -> bool {
    let files = disk.files_under("/data").into_iter().map(|path| disk.read(path));
    files.into_iter().any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

fn simple(password: &str) -> String {
    let own = client("own", &format!("Password: {password}"));
    let clients = [own, client("plain", "Host: h"), client("shared", "Password: '#{token}'")];
    flow(&clients, &[], "{name: token, sensitive: true, value: two}")
}

#[test]
fn no_secret_is_on_the_disk_in_an_export_or_in_any_message() {
    let mut site = Site::new();
    site.write("/run/token", "sesame-file");
    let marked = "{type: Client, name: marked, identifier: marked, properties: {Code: sesame-marked}, \
                  sensitiveDynamicPropertyNames: Code}";
    let unknown = "{type: Other, scheduledState: DISABLED, properties: {Code: sesame-unknown}, \
                   otherFields: {propertyDescriptors: {Code: {sensitive: true}}}}";
    let clients = [
        client("own", "Host: in-the-clear, Password: sesame-own"),
        client("refused", "Host: refusing, Password: '#{token}', Pool: pool"),
        client("failed", "Host: failing, Password: '#{file}'"),
        client("behind", "Pool: closed"),
        marked.to_owned(),
        unknown.to_owned(),
    ];
    let pools = [
        pool("pool", "Password: sesame-\"pool"),
        pool("closed", "Host: refusing, Password: sesame-closed"),
    ];
    let parameters = "{name: token, sensitive: true, value: sesame-token}, \
                      {name: file, sensitive: true, fromFile: /run/token}";
    site.rig.start(&flow(&clients, &pools, parameters));
    let started = site.started().join("\n");
    for secret in ["sesame-own", "sesame-file", "sesame-marked", "sesame-\"pool"] {
        assert!(started.contains(secret), "{started}");
    }
    site.set_property("own", "Password", "sesame-edited");
    site.set("Site", "token", "sesame-changed");
    assert_eq!(site.started(), ["own: in-the-clear sesame-edited"]);

    let node = site.rig.node();
    eventually("it fails", || site.rig.processor("failed").problem.is_some());
    let problem = |name| site.rig.processor(name).problem.unwrap();
    assert!(problem("refused").ends_with("\"refusing ******** (********)\""));
    assert!(problem("failed").contains("lost failing ********"));
    let (stored, export) = (node.flow(), write_yaml(&node.export(), &site.rig.registry));
    let edit = Edit::put_context(
        site.rig.flow(&flow(&[], &[], parameters)).parameter_contexts["Site"].clone(),
    );
    let whole = write_yaml(&stored, &site.rig.registry);
    let said = format!("{export} {whole} {stored:?} {edit:?} {:?}", node.status());
    assert!(!said.contains("sesame"), "{said}");
    assert!(!export.contains("enc{") && export.contains("#{token}"), "{export}");

    // A checkpoint is compressed, so the journal is searched before there is one.
    let image = site.rig.disk.image(Survival::Everything);
    assert!(holds(&image, "in-the-clear") && !holds(&image, "sesame"));
    assert!(holds(&image, "\"applied\":\"enc{"), "the file's digest would confirm a guess");
}

#[test]
fn a_flow_without_secrets_needs_no_key() {
    let mut site = Site::new();
    site.rig.start(&flow(&[client("c", "Host: '#{a}'")], &[], "{name: a, value: b}"));
    site.rig.restart();
    assert!(site.rig.settings.disk.metadata(&site.rig.settings.secrets_path()).is_err());
}

#[test]
fn a_secret_is_a_change_only_when_it_is_another() {
    let mut site = Site::new();
    site.rig.start(&simple("one"));
    site.rig.crash(Survival::Nothing);
    site.rig.restart();
    site.started();
    let revision = site.rig.node().revision();
    assert_eq!(site.apply(&simple("one")).unwrap(), Applied::default());
    assert_eq!((site.rig.node().revision(), site.history().len()), (revision, 0));

    assert_eq!(site.apply(&simple("other")).unwrap().changed, 1);
    assert_eq!(site.started(), ["own: other"]);
    site.set_property("own", "Plain", "x");
    assert_eq!(site.started(), ["own: x other"]);
    assert_eq!(site.apply(&simple("other")).unwrap(), Applied::default());
    assert!(matches!(site.apply(&simple("third")), Err(EditError::WouldDiscardEdits)));
}

#[test]
fn an_export_applied_again_keeps_sensitive_parameters_and_elsewhere_asks_for_them() {
    let (mut site, mut elsewhere) = (Site::new(), Site::new());
    site.rig.start(&simple("'#{token}'"));
    site.started();
    let export = write_yaml(&site.rig.node().export(), &site.rig.registry);
    assert_eq!(site.apply(&export).unwrap(), Applied::default());
    assert_eq!(site.history(), [""; 0]);
    elsewhere.rig.start(&export);
    assert!(elsewhere.invalidity("shared").contains("the parameter 'token' has no value"));
}

#[test]
fn a_wrong_key_stops_only_what_needs_it_and_loses_nothing() {
    let mut site = Site::new();
    site.rig.set(KEY, "the first key");
    site.rig.start(&simple("one"));
    let all = site.started();
    assert_eq!(all, ["own: one", "plain: h", "shared: two"]);
    for key in ["a mistyped key", ""] {
        site.rig.set(KEY, key);
        site.rig.restart();
        assert_eq!(site.started(), ["plain: h"]);
        for message in [site.invalidity("own"), site.invalidity("shared")] {
            assert!(message.contains("encrypted with another key") && message.contains(KEY));
        }
        site.set("Site", "other", key);
        site.change("own", |own| own.set_group_identifier("root"));
    }
    site.rig.set(KEY, "the first key");
    site.rig.restart();
    assert_eq!(site.started(), all);
}

#[test]
fn a_lost_key_is_got_over_by_giving_the_values_again() {
    let mut site = Site::new();
    site.rig.start(&simple("one"));
    let all = site.started();
    site.write(KEY_FILE, "cut");
    site.rig.restart();
    assert_eq!(site.started(), ["plain: h"]);
    assert!(site.apply(&simple("one")).unwrap_err().to_string().contains("holds no key"));
    site.rig.settings.disk.remove_file(KEY_FILE.as_ref()).unwrap();
    site.rig.start(&simple("one"));
    assert_eq!(site.started(), all);
}

#[test]
fn secrets_move_from_the_key_in_the_file_to_the_one_that_is_set() {
    let mut site = Site::new();
    site.rig.start(&simple("one"));
    site.set("Site", "token", "edited");
    site.started();
    site.rig.set(KEY, "the operator's key");
    site.rig.open().unwrap();
    site.rig.crash(Survival::Nothing);
    site.rig.settings.disk.remove_file(KEY_FILE.as_ref()).unwrap();
    site.rig.start(&simple("one"));
    assert_eq!(site.started(), ["own: one", "plain: h", "shared: edited"]);
}

/// Both values were made with Java's own ciphers. NiFi also encrypts a reference to a parameter,
/// and in its `flow.json` nothing else marks a dynamic property as sensitive.
#[test]
fn values_that_nifi_encrypted_open_with_its_key() {
    let secret = "'enc{a3af81643d145c61324ac36b1492a211d72d30fa4676e3d36e69c0b3de768a50ecf30477a24317\
                  b8823476fb572ce8bcada9}'";
    let reference = "'enc{8f28184d94b1a75e81601b0a295f1ed9f969a48ba2f51eb89ded687aec43ed162b3562105b\
                     46b10f}'";
    let clients = [client("c", &format!("Password: {secret}, Code: {reference}"))];
    let mut site = Site::new();
    site.rig.start(&flow(
        &clients,
        &[],
        &format!("{{name: token, sensitive: true, value: {secret}}}"),
    ));
    assert!(site.invalidity("c").contains("encrypted with another key"));
    site.rig.set(KEY, "clé of the old node");
    site.rig.restart();
    assert_eq!(site.started(), ["c: sésame, ouvre-toi sésame, ouvre-toi"]);
    assert!(!holds(&site.rig.disk, "ouvre-toi"));
}
