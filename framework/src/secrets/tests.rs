use stoplog_api::flow::{VersionedParameter, VersionedParameterContext};
use stoplog_storage::sim::{SimDisk, Survival};

use super::*;

const KEY: &str = "clé of the old node";
const PLAIN: &str = "sésame, ouvre-toi";
/// Made with Java's `PBKDF2WithHmacSHA512` and `AES/GCM/NoPadding`, which are what NiFi calls.
const BY_JAVA: &str = "enc{a3af81643d145c61324ac36b1492a211d72d30fa4676e3d36e69c0b3de768a50ecf3\
                       0477a24317b8823476fb572ce8bcada9}";
/// Made with the `Argon2id` and `AESGCM` of Python's `cryptography`.
const BY_PYTHON: &str = "enc{28a80c765695edf214de2fbee61e92a303bdb21d961f359c4f3c24e7f16336ffbb\
                         c9a49d6e66d9c6a4fa5d83823f56cf73c2}";

fn settings(disk: &SimDisk) -> Settings {
    let mut settings = Settings::new("/data");
    settings.disk = disk.disk();
    settings
}

#[test]
fn values_of_both_algorithms_open_and_only_those_of_the_other_are_sealed_anew() {
    let mut settings = settings(&SimDisk::new(1));
    settings.set("nifi.sensitive.props.key", KEY, "").unwrap();
    settings.set("nifi.sensitive.props.algorithm", "NIFI_ARGON2_AES_GCM_256", "").unwrap();
    let mut keyring = Keyring::new(&settings);
    assert_eq!(keyring.try_keys(BY_PYTHON), Some((PLAIN.to_owned(), 0)));
    assert_eq!(keyring.try_keys(BY_JAVA), Some((PLAIN.to_owned(), 1)));
    assert_eq!(keyring.seal_value(BY_PYTHON).unwrap(), BY_PYTHON);
    let anew = keyring.seal_value(BY_JAVA).unwrap();
    assert_eq!(keyring.try_keys(&anew), Some((PLAIN.to_owned(), 0)));
    assert_ne!(keyring.seal_value(PLAIN).unwrap(), keyring.seal_value(PLAIN).unwrap());

    let altered = BY_JAVA.replace("ada9}", "ada8}");
    assert_eq!(keyring.open_value(&altered), altered);
    assert_eq!(keyring.seal_value(&altered).unwrap(), altered);
    assert!(!format!("{settings:?}").contains("old node"));
}

#[test]
fn without_secrets_no_key_is_read_made_or_derived() {
    let (settings, registry) = (settings(&SimDisk::new(1)), ExtensionRegistry::default());
    let plain = VersionedParameter { value: Some("a".into()), ..Default::default() };
    let context = VersionedParameterContext { parameters: vec![plain], ..Default::default() };
    let mut keyring = Keyring::new(&settings);
    assert_eq!(keyring.sealed(&context, &registry).unwrap(), context);
    assert_eq!(keyring.opened(&context, &registry), context);
    assert!(keyring.keys.is_empty());
    assert!(settings.disk.metadata(&settings.secrets_path()).is_err());
}

#[test]
fn a_new_key_is_private_and_durable_before_it_is_used() {
    let disk = SimDisk::new(1);
    let key = Keyring::new(&settings(&disk)).file.create().unwrap();
    let file = Keyring::new(&settings(&disk.power_cut(Survival::Nothing))).file;
    assert_eq!(file.read().unwrap(), Some(key.clone()));
    assert_eq!(file.disk.metadata(&file.path()).unwrap().mode & 0o777, 0o600);
    assert!(file.create().is_err());
    assert_eq!(file.read().unwrap(), Some(key));
}

#[test]
fn a_key_file_that_is_cut_short_is_reported_and_not_replaced() {
    let mut keyring = Keyring::new(&settings(&SimDisk::new(1)));
    keyring.file.create().unwrap();
    let file = keyring.file.disk.open(&keyring.file.path(), stoplog_storage::OpenMode::Write);
    file.unwrap().set_size(0).unwrap();
    let message = keyring.seal_value(PLAIN).unwrap_err().to_string();
    assert!(message.starts_with("/data/secrets/sensitive.key holds no key"), "{message}");
}

#[test]
fn a_short_key_is_refused_unseen() {
    let error = Settings::new("").set("nifi.sensitive.props.key", "eleven-long", "").unwrap_err();
    assert_eq!(error.problem, "nifi.sensitive.props.key: it needs at least 12 characters");
}
