//! The web UI in a real browser. The tests themselves are in `framework/web/ui/tests`.

mod services {
    use std::process::Command;

    #[test]
    fn the_web_ui_works_in_chromium() {
        let mut playwright = Command::new("npm");
        playwright.arg("test").env("STOPLOG", env!("CARGO_BIN_EXE_stoplog"));
        playwright.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../framework/web/ui"));
        let status = playwright.status().expect("npm is needed");
        assert!(status.success(), "Playwright's report is above");
    }
}
