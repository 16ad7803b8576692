//! The stored formats: writing their fixture, and fuzzing their decoders.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod fuzz;
mod layout;
mod mutate;
mod recipe;
mod watch;

use std::process::ExitCode;

const USAGE: &str = "usage: cargo xtask formats fixture [DIR]
       cargo xtask formats fuzz CASES [FIRST_SEED]";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["fixture"] => recipe::write(&stoplog_scenarios::fixture::current()),
        ["fixture", directory] => recipe::write(directory.as_ref()),
        ["fuzz", cases] if let Ok(cases) = cases.parse() => fuzz::run(0, cases),
        ["fuzz", cases, first] if let (Ok(cases), Ok(first)) = (cases.parse(), first.parse()) => {
            fuzz::run(first, cases)
        }
        _ => {
            eprintln!("{USAGE}");
            ExitCode::from(2)
        }
    }
}
