//! A program that adds a processor of its own to Stoplog, and runs a flow inside itself.
//!
//! It moves each file in `DIRECTORY/in` to `DIRECTORY/out/N`, where N is its number of words.

mod count_words;

use std::error::Error;
use std::time::Duration;

use stoplog_api::ExtensionRegistry;
use stoplog_framework::{ApplyOptions, Node, Settings};

fn main() -> Result<(), Box<dyn Error>> {
    run(&std::env::args().nth(1).ok_or("give a directory that has the folder 'in'")?)
}

fn run(directory: &str) -> Result<(), Box<dyn Error>> {
    let mut registry = ExtensionRegistry::default();
    stoplog_standard::register(&mut registry);
    registry.add_processor(count_words::descriptor());

    let mut flow =
        stoplog_versioned_flow::read_yaml("flow.yaml", include_str!("flow.yaml"), &registry)?;
    let places = flow.parameter_contexts.get_mut("Places").ok_or("the flow has no parameters")?;
    places.parameters[0].value = Some(directory.to_owned());

    let node = Node::open(Settings::new(format!("{directory}/data")), registry, |_progress| {})?;
    node.apply(flow, ApplyOptions::default())?;
    node.resume();
    while !node.is_idle() && node.failure().is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(node.shut_down()?)
}

#[test]
fn the_flow_runs_with_the_added_processor() -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let path = directory.path();
    std::fs::create_dir(path.join("in"))?;
    std::fs::write(path.join("in/a.txt"), "to be or not")?;
    std::fs::write(path.join("in/b.txt"), " ")?;
    run(&path.to_string_lossy())?;
    assert_eq!(std::fs::read_to_string(path.join("out/4/a.txt"))?, "to be or not");
    assert!(path.join("out/none/b.txt").exists());
    Ok(())
}
