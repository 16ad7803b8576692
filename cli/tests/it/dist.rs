//! The `nifi.properties` of the release archive. `cargo xtask docs` writes it.

use stoplog_framework::{Setting, Settings};

const HEAD: &str = "\
# Stoplog's settings, each with its default. To change one, remove the # in front of its key.
# A blank value means the default, and a relative path starts from the data directory.
# `stoplog config check --properties FILE` shows what is in force; docs/settings.md has the rules.
";

fn without_markdown(text: &str) -> String {
    let mut text = text.replace(['`', '['], "");
    while let Some((before, link)) = text.split_once("](") {
        text = format!("{before}{}", link.split_once(')').unwrap().1);
    }
    text
}

fn properties() -> String {
    let entry = |Setting { key, description, value, .. }| {
        format!("\n# {}\n#{key}={}\n", without_markdown(description), value.unwrap_or_default())
    };
    Settings::new("data").list().map(entry).fold(HEAD.to_owned(), |text, entry| text + &entry)
}

#[test]
fn the_properties_file_has_the_settings_of_the_manual() {
    expect_test::expect_file!["../../dist/nifi.properties"].assert_eq(&properties());
}

#[test]
fn uncommenting_every_key_changes_nothing() {
    let text = properties().replace("\n#nifi.", "\nnifi.").replace("\n#stoplog.", "\nstoplog.");
    let mut settings = Settings::new("data");
    settings.read_properties("nifi.properties", text).unwrap();
    settings.check().unwrap();
    for (read, default) in settings.list().zip(Settings::new("data").list()) {
        assert_eq!(read.value, default.value, "{}", read.key);
        assert!(read.value.is_none() || read.source.is_some(), "{} was not read", read.key);
    }
}
