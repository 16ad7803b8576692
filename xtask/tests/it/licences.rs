//! The licences of all that goes into the crates and the program.

use std::collections::BTreeSet;

use crate::cargo;

/// None of these puts terms on the program that uses the code, beyond keeping a notice.
const PERMISSIVE: &[&str] = &[
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
    "Unicode-3.0",
    "Zlib",
    "bzip2-1.0.6",
];

fn is_permissive(expression: &str) -> bool {
    expression.replace('/', " OR ").split(" AND ").all(|choices| {
        choices.split(" OR ").any(|it| PERMISSIVE.contains(&it.trim_matches([' ', '(', ')'])))
    })
}

#[test]
fn one_choice_of_each_part_must_be_permissive() {
    let expressions = ["GPL-2.0 OR MIT", "(ISC OR MIT) AND Zlib", "MIT AND GPL-2.0", ""];
    assert_eq!(expressions.map(is_permissive), [true, true, false, false]);
}

#[test]
fn every_dependency_has_a_permissive_licence() {
    let tree = cargo(
        "tree --locked --workspace --all-features --edges no-dev --prefix none --format {l}|{p}",
    );
    let all: BTreeSet<_> = tree.lines().filter_map(|line| line.split_once('|')).collect();
    assert!(all.iter().any(|(_, package)| package.starts_with("rdkafka-sys ")), "{tree}");
    let others: Vec<_> = all.iter().filter(|(licence, _)| !is_permissive(licence)).collect();
    assert!(others.is_empty(), "{others:#?}");
}
