//! What `cargo package` makes of the published crates. To compile them all again would take too
//! long, so this looks for the files that the compiler would ask for.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{output, packages, root};

fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The files that a source file embeds, outside its unit tests.
fn embedded(source: &Path) -> Vec<PathBuf> {
    let text = fs::read_to_string(source).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let calls = ["include_str!(", "include_bytes!("].iter().flat_map(|it| code.split(it).skip(1));
    calls.map(|call| source.with_file_name(call.split('"').nth(1).unwrap())).collect()
}

#[test]
fn each_package_has_its_licence_its_readme_and_what_it_embeds() {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packaging");
    let _ = fs::remove_dir_all(&target);
    let published: Vec<_> = packages().into_iter().filter(|it| it["publish"].is_null()).collect();
    let names: Vec<_> = published.iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert!(names.contains(&"stoplog"), "{names:?}");
    let mut package = Command::new(env!("CARGO"));
    package.args(["package", "--no-verify", "--exclude-lockfile", "--allow-dirty", "--offline"]);
    package.args(names.iter().flat_map(|name| ["--package", name]));
    output(package.arg("--target-dir").arg(&target));

    let licence = fs::read(root().join("LICENSE")).unwrap();
    for name in names {
        let stem = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        let archive = target.join(format!("package/{stem}.crate"));
        output(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(&target));
        let unpacked = target.join(stem).canonicalize().unwrap();
        let has = |path: &Path| path.canonicalize().is_ok_and(|it| it.starts_with(&unpacked));

        assert!(
            fs::read(unpacked.join("LICENSE")).is_ok_and(|it| it == licence),
            "{name}: LICENSE"
        );
        assert!(has(&unpacked.join("README.md")), "{name} lacks a README.md");
        assert!(!has(&unpacked.join("tests")), "{name} has tests, which need the checkout");
        for path in files(&unpacked.join("src")).iter().flat_map(|source| embedded(source)) {
            assert!(has(&path), "{name} lacks {}", path.display());
        }
    }
}
