mod files;
mod nifi;

use stoplog_framework::Settings;

fn read(content: impl AsRef<[u8]>) -> Result<Settings, String> {
    let mut settings = Settings::new("/data");
    settings.disk = stoplog_storage::sim::SimDisk::new(0).disk();
    let checked = settings.read_properties("n.properties", content).and_then(|()| settings.check());
    checked.map(|()| settings).map_err(|error| error.to_string())
}

#[test]
fn the_manual_lists_every_key() {
    const HEAD: &str = "| Key | Default | Meaning |\n|---|---|---|\n";
    let manual = expect_test::expect_file!["../../../../docs/settings.md"];
    let text = manual.data();
    let (before, table) = text.split_once(HEAD).unwrap();
    let (_, after) = table.split_once("\n\n").unwrap();
    let defaults = Settings::new("data");
    let rows = defaults.list().map(|setting| {
        let default = setting.value.map(|value| format!("`{value}`")).unwrap_or_default();
        format!("| `{}` | {default} | {} |\n", setting.key, setting.description)
    });
    manual.assert_eq(&format!("{before}{HEAD}{}\n{after}", rows.collect::<String>()));
}
