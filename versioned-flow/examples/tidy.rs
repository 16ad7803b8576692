//! Prints a flow file in its shortest form: `cargo run --example tidy -- flow.yaml`.

use std::error::Error;
use std::process::ExitCode;

use stoplog_api::ExtensionRegistry;
use stoplog_versioned_flow::{parse_yaml, write_yaml};

fn tidy() -> Result<String, Box<dyn Error>> {
    let file = std::env::args().nth(1).ok_or("usage: tidy FILE")?;
    // With no types registered, types and properties stay as they were typed.
    let registry = ExtensionRegistry::default();
    let flow = parse_yaml(&file, &std::fs::read_to_string(&file)?, &registry)?;
    Ok(write_yaml(&flow, &registry))
}

fn main() -> ExitCode {
    match tidy() {
        Ok(yaml) => {
            print!("{yaml}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
