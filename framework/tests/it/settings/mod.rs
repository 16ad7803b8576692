use stoplog_framework::Settings;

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
