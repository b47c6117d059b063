//! The `hookonce` command.

mod check;
mod dev;
mod init;
mod lag;
mod output;
mod prune;
mod send;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use hookonce_core::process::{self, Flags};

/// Receives webhooks, never loses one that it acknowledged, and runs each once
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Global options")]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Run NATS, Redis, ingest and a worker on this machine
    Dev,
    /// Write a config to start from
    Init(init::Init),
    /// Check the config, its secrets and the servers
    Check(check::Check),
    /// Post a correctly signed event to ingest
    Send(send::Send),
    /// Show each destination's backlog
    Lag(lag::Lag),
    /// Delete the consumers of destinations that the config no longer names
    Prune(prune::Prune),
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { command, flags } = Arguments::parse();
    hookonce_core::telemetry::init(flags.log_format);
    process::exit(match command {
        Command::Dev => dev::run(&flags).await,
        Command::Init(init) => init.run(&flags),
        Command::Check(check) => check.run(&flags).await,
        Command::Send(send) => send.run(&flags).await,
        Command::Lag(lag) => lag.run(&flags).await,
        Command::Prune(prune) => prune.run(&flags).await,
    })
}
