//! The `stoplog` command.

mod allocator;
mod check;
mod client;
mod cluster;
#[cfg(test)]
mod command_reference;
mod config;
mod extensions;
mod flow;
mod health;
mod node_args;
mod provenance;
mod queue;
#[cfg(test)]
#[cfg(all(feature = "archive", feature = "http", feature = "json"))]
#[cfg(all(feature = "file-transfer", feature = "s3"))]
#[cfg(all(feature = "record", feature = "standard", feature = "text"))]
#[cfg(all(feature = "database", feature = "kafka"))]
mod reference;
mod repo;
mod run;
mod screen;
mod status;
mod table;
mod text;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::extensions::extensions;

// FlowFiles are made on one thread and freed on another, which glibc's arenas do slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs NiFi flows with bounded memory, bounded disk and no acknowledged data lost.
#[derive(Parser)]
#[command(name = "stoplog", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node
    Run(run::Args),
    /// Show a running node's queues, and what is wrong
    Status(status::Args),
    /// Report a running node's alerts as a monitoring plugin: 0 OK, 1 warning, 2 critical, 3 unknown
    Check(health::Args),
    /// Work with flows
    #[command(subcommand)]
    Flow(flow::Command),
    /// Work with settings
    #[command(subcommand)]
    Config(config::Command),
    /// List, export, drop or requeue the FlowFiles that a running node holds
    #[command(subcommand)]
    Queue(queue::Command),
    /// Find out what happened to FlowFiles
    #[command(subcommand)]
    Provenance(provenance::Command),
    /// Show a cluster's nodes, or offload, connect or remove one
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Look into, check or repair the data of a stopped node
    #[command(subcommand)]
    Repo(repo::Command),
    /// Print the script that lets a shell complete these commands
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|mistake| {
        // To a monitoring system, the usual code for wrong arguments means a critical node.
        if mistake.use_stderr() && std::env::args_os().nth(1).is_some_and(|it| it == "check") {
            let _ = mistake.print();
            std::process::exit(health::Grade::Unknown as i32);
        }
        mistake.exit()
    });
    let result = match cli.command {
        Command::Run(args) => run::run(&args),
        Command::Status(args) => status::run(&args),
        Command::Check(args) => Ok(health::run(args)),
        Command::Flow(command) => flow::run(&command),
        Command::Config(command) => Ok(config::run(&command)),
        Command::Queue(command) => queue::run(&command),
        Command::Provenance(command) => provenance::run(&command),
        Command::Cluster(command) => cluster::run(&command),
        Command::Repo(command) => repo::run(&command),
        Command::Completions { shell } => completions(shell),
    };
    result.inspect_err(report).unwrap_or(ExitCode::FAILURE)
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // Into memory first, as the generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "stoplog", &mut script);
    text::with_output(|out| Ok(out.write_all(&script).map(|()| ExitCode::SUCCESS)?))
}

fn report(error: &anyhow::Error) {
    let message = format!("{error:#}");
    let start = if message.starts_with("error") { "" } else { "error: " };
    // The exit code still tells, where standard error takes nothing.
    let _ = writeln!(std::io::stderr(), "{start}{message}");
}
