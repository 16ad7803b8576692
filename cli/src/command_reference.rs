//! `docs/options.md`, made from the definition of the command line. `cargo xtask docs` writes it.

use clap::builder::StyledStr;
use clap::{Arg, Command, CommandFactory};

const HEAD: &str = "\
<!-- Made from the program's help by `cargo xtask docs`. -->
# Options

Every command with its arguments, as `stoplog help COMMAND` gives them. [Commands](commands.md) has \
their behaviour and exit codes.
";
const TABLE: &str = "\n| Argument | Meaning |\n|---|---|\n";
/// Most commands have these, so they are described once.
const NODE_OPTIONS: [&str; 5] = ["data-dir", "properties", "set", "url", "ca-certificate"];

fn names_the_node(argument: &&Arg) -> bool {
    argument.get_long().is_some_and(|name| NODE_OPTIONS.contains(&name))
}

fn prose(help: Option<&StyledStr>) -> String {
    help.map(ToString::to_string).unwrap_or_default().replace('|', "\\|")
}

fn row(argument: &Arg) -> String {
    let mut meaning = vec![prose(argument.get_help())];
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values();
        let choices = Vec::from_iter(choices.iter().map(|it| it.get_name()));
        if !choices.is_empty() {
            meaning.push(format!("[one of: {}]", choices.join(", ")));
        }
        let defaults = argument.get_default_values().iter();
        meaning.extend(defaults.map(|it| format!("[default: {}]", it.display())));
    }
    format!("| `{argument}` | {} |\n", meaning.join(" ").trim())
}

fn sections(command: &mut Command) -> String {
    if command.has_subcommands() {
        let own = command.get_subcommands_mut().filter(|it| it.get_name() != "help");
        return own.map(sections).collect();
    }
    let usage = command.render_usage().to_string().replace("Usage: ", "");
    let (name, about) = (command.get_bin_name().unwrap(), prose(command.get_about()));
    let shown = command.get_arguments().filter(|it| it.get_id() != "help" && !it.is_hide_set());
    let (shared, own): (Vec<_>, Vec<_>) = shown.partition(names_the_node);
    let mut rows: String = own.into_iter().map(row).collect();
    if !shared.is_empty() {
        let names =
            Vec::from_iter(shared.iter().map(|it| format!("`--{}`", it.get_long().unwrap())));
        rows += &format!("| {} | [Which node](#which-node) |\n", names.join(", "));
    }
    let head = if rows.is_empty() { "" } else { TABLE };
    format!("\n## {name}\n\n{about}.\n\n`{usage}`\n{head}{rows}")
}

#[test]
fn the_options_in_the_manual_are_the_programs() {
    let mut command = crate::Cli::command();
    command.build();
    let status = command.find_subcommand("status").unwrap();
    let shared: String = status.get_arguments().filter(names_the_node).map(row).collect();
    let page = format!("{HEAD}\n## Which node\n{TABLE}{shared}{}", sections(&mut command));
    expect_test::expect_file!["../../docs/options.md"].assert_eq(&page);
}
